"""One source of settings, read and checked alone so that an error can name it."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_origin
from urllib.parse import urlsplit

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from cosaw.config.providers import header_lines, split_model
from cosaw.config.settings import APIS, EFFORTS, ROLES, TUNING, McpServer, Price, Service, Settings
from cosaw.errors import InputError
from cosaw.spelling import nearest, quoted, suggestion, unseen

MAX_BYTES = 64 * 1024
ROUTE_KEYS = ("model", "api", "base_url", "api_key", "api_key_env", "headers", *TUNING)
KEYS = (*Settings.model_fields, *ROUTE_KEYS)
EVERY_ROLE = "*"

Key = tuple[str | int, ...]

_CHOICES = {"api": APIS, "effort": EFFORTS}
_HEADER = re.compile(r"[\w-]+:[ -~]*", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Layer:
    """The settings from one source: `values` of `Settings`, and each role's `routes`."""

    name: Callable[[Key], str]  # a key, as its author would find it
    values: dict[str, Any] = field(default_factory=dict)
    routes: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)

    def error(self, key: Key, problem: str) -> InputError:
        return InputError(f"{self.name(key)}: {problem}")


def from_mapping(data: Mapping[str, object], source: str) -> Layer:
    return _layer(data, lambda key: f"In {source}, {quoted('.'.join(map(str, key)))}")


def from_file(path: Path) -> Layer:
    return from_mapping(_read_toml(path) if path.is_file() else {}, str(path))


def from_variables(environ: Mapping[str, str]) -> Layer:
    """Other COSAW_* names have other uses, so only a near miss is an error. Empty means unset."""
    keys: list[tuple[str, ...]] = [(key,) for key in KEYS if key != "models"]
    keys += [("models", role, key) for role in ROLES for key in ROUTE_KEYS]
    known = {variable(key).removeprefix("COSAW_"): key for key in keys}
    data: dict[str, Any] = {}
    for name, text in environ.items():
        if not name.startswith("COSAW_") or not text.strip():
            continue
        short = name.removeprefix("COSAW_")
        match known.get(short):
            case (_, role, key):
                data.setdefault("models", {}).setdefault(role, {})[key] = text
            case (key,):
                data[key] = _json(name, text) if _is_structured(key, text) else text
            case _ if near := nearest(short, known, cutoff=0.82):
                raise InputError(f"{quoted(name)} is not a setting. Did you mean COSAW_{near}?")
    return _layer(data, variable)


def route_key(scope: str, name: str) -> Key:
    """The whole key of a setting for one role, or for every role."""
    return (name,) if scope == EVERY_ROLE else ("models", scope, name)


def variable(key: Key) -> str:
    parts = key[1:] if key[0] == "models" else key[:1]
    return "_".join(map(str, ("COSAW", *parts))).upper()


def clean_url(text: str, name: str) -> str:
    """One spelling for each endpoint, since keys and prices are matched to it."""
    try:
        url = urlsplit(text.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            host = url.netloc if url.username else url.netloc.lower()
            return url._replace(netloc=host, path=url.path.rstrip("/")).geturl()
    except ValueError:
        pass
    raise InputError(f"{name}: expected a URL such as https://api.anthropic.com.")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 10} KB.")
        text = path.read_text(encoding="utf-8-sig")
        # tomllib's cost grows with the square of a dotted key's length.
        if any(line.count(".") > 1000 for line in text.split("\n")):
            raise RecursionError
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. A line looks like verify = "pytest -q".'
            + unseen(text)
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to hold settings.") from None


def _is_structured(key: str, text: str) -> bool:
    kind = get_origin(Settings.model_fields[key].annotation) if key not in ROUTE_KEYS else None
    return kind is dict or (kind is list and text.lstrip().startswith(("[", "{")))


def _json(name: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: a list or a table is given as JSON ({error}).") from None


def _layer(data: Mapping[str, object], name: Callable[[Key], str]) -> Layer:
    layer = Layer(name)
    given = {key: value for key, value in data.items() if value not in (None, "")}
    shared = {key: given.pop(key) for key in ROUTE_KEYS if key in given}
    layer.routes[EVERY_ROLE] = _route(layer, EVERY_ROLE, shared)
    for role, route in _table(layer, ("models",), given.pop("models", {})).items():
        if role not in ROLES:
            hint = suggestion(role, ROLES, f"The roles are {', '.join(ROLES)}.")
            raise layer.error(("models", role), f"there is no such role. {hint}")
        table = {"model": route} if isinstance(route, str) else route
        layer.routes[role] = _route(layer, role, _table(layer, ("models", role), table))
    try:
        settings = Settings.model_validate({key: _as_meant(key, given[key]) for key in given})
    except ValidationError as error:
        detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
        raise layer.error(
            tuple(p for p in detail["loc"] if p != "[key]"), _problem(detail)
        ) from None
    layer.values.update({key: getattr(settings, key) for key in given})
    for key in settings.env:
        if not _VARIABLE.fullmatch(key):
            raise layer.error(("env", key), "a variable's name has only letters, digits and '_'.")
    for index, price in enumerate(settings.prices):
        url = clean_url(price.base_url, name(("prices", index, "base_url")))
        layer.values["prices"][index] = price.model_copy(update={"base_url": url})
    return layer


def _table(layer: Layer, key: Key, value: object) -> Mapping[str, object]:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if not isinstance(value, Mapping):
        raise layer.error(key, "expected a table, such as [models.advisor].")
    return value


def _route(layer: Layer, scope: str, table: Mapping[str, object]) -> dict[str, str]:
    """No message quotes a value from here: any of them could be a key pasted in the wrong place."""
    route: dict[str, str] = {}
    for key, value in table.items():
        at = route_key(scope, key)
        if key not in ROUTE_KEYS:
            raise layer.error(at, _unknown(key, ROUTE_KEYS))
        text = value.get_secret_value() if isinstance(value, SecretStr) else value
        if text is None or text == "":
            continue
        if key == "headers":
            route[key] = json.dumps(_headers(layer, at, text))
            continue
        if key == "max_tokens" and not re.fullmatch(r"[1-9][0-9]{2,6}", text := str(text).strip()):
            raise layer.error(at, "expected a whole number of tokens, 100 or more, such as 8192.")
        if not isinstance(text, str) or not text.strip():
            raise layer.error(at, "expected text in quotes.")
        if key in _CHOICES and text.strip() not in _CHOICES[key]:
            raise layer.error(at, f"expected one of {', '.join(_CHOICES[key])}.")
        if key == "api_key_env" and not _VARIABLE.fullmatch(text):
            raise layer.error(at, "expected the name of a variable. A key goes in api_key.")
        route[key] = clean_url(text, layer.name(at)) if key == "base_url" else text.strip()
    provider, model = split_model(route.get("model", ""))
    if provider:
        route |= {"provider": provider, "model": model}
    if "api_key" in route and "api_key_env" in route:
        raise layer.error(route_key(scope, "api_key_env"), "api_key is set too. Keep one of them.")
    return route


def _headers(layer: Layer, at: Key, given: object) -> dict[str, str]:
    """From a table, from JSON, or from lines of `Name: value`."""
    if isinstance(given, str) and given.lstrip().startswith("{"):
        given = _json(layer.name(at), given)
    lines = [line.strip() for line in str(given).splitlines() if line.strip()]
    if isinstance(given, Mapping):
        pairs = ((k, v.get_secret_value() if type(v) is SecretStr else v) for k, v in given.items())
        lines = [f"{name}: {value}" for name, value in pairs]
    if not isinstance(given, str | Mapping) or not all(map(_HEADER.fullmatch, lines)):
        raise layer.error(at, 'expected names with plain values, such as { x-team = "shop" }.')
    return header_lines("\n".join(lines))


def _as_meant(key: str, value: Any) -> object:
    """One name stands for a list, and a number or a truth value for a variable's text."""
    match key, value:
        case "mounts", str():
            return [value]
        case "allow_hosts", str():
            return value.replace(",", " ").split()
        case "personas", dict():
            return {k: [v] if isinstance(v, str) else v for k, v in value.items()}
        case "env", dict():
            return {k: json.dumps(v) if isinstance(v, int) else v for k, v in value.items()}
        case "services", dict():
            return {
                name: {k: _as_meant(k, v) for k, v in item.items()} if type(item) is dict else item
                for name, item in value.items()
            }
    return value


def _unknown(key: str, known: tuple[str, ...]) -> str:
    hint = suggestion(key, known, f"Use one of {', '.join(sorted(known))}.")
    return f"there is no such setting. {hint}"


def _problem(detail: ErrorDetails) -> str:
    top, key = detail["loc"][0], str(detail["loc"][-1])
    if detail["type"] == "extra_forbidden":
        inner = {
            "prices": Price.model_fields,
            "services": Service.model_fields,
            "mcp_servers": McpServer.model_fields,
        }
        return _unknown(key, tuple(inner.get(str(top), KEYS)))
    if detail["type"] == "missing":
        return "it is missing. Add it."
    found = "" if top in ("env", "services", "mcp_servers") else f", not {quoted(detail['input'])}"
    hint = ""
    if detail["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", detail["ctx"]["expected"])
        hint = suggestion(str(detail["input"]), choices, "")
    return f"{detail['msg']}{found}. {hint}".strip()
