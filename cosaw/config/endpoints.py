"""Each role's endpoint, from the layers. A key or a header goes only where it was given for."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from cosaw.config.layers import EVERY_ROLE, Layer, clean_url, route_key
from cosaw.config.providers import PROVIDERS, KnownProvider, from_environment, split_model
from cosaw.config.settings import DEFAULT_MODELS, TUNING, Endpoint, Role
from cosaw.errors import InputError

_CHOOSING = {"provider", "api"}
_ANTHROPIC_VARIABLES = ("API_KEY", "AUTH_TOKEN", "BASE_URL")


class _Route(NamedTuple):
    """What one layer says for one role, or for every role."""

    layer: Layer
    scope: str
    values: dict[str, str]


class _Place(NamedTuple):
    """Where a role's calls go, and the routes that speak of that provider."""

    provider: KnownProvider
    api: str
    url: str
    routes: list[_Route]


def endpoints(layers: Sequence[Layer], own_login: bool) -> dict[Role, Endpoint]:
    roles: list[Role] = [*DEFAULT_MODELS]
    if any(layer.routes.get("tester") for layer in layers):
        roles.append("tester")
    return {role: _endpoint(role, layers, own_login) for role in roles}


def source_of(role: Role, key: str, layers: Sequence[Layer]) -> tuple[Layer, str]:
    """The layer and the scope that give the role this key, or else the strongest."""
    routes = _routes(role, layers)
    route = (_saying(routes, {key}) or routes)[0]
    return route.layer, route.scope


def _endpoint(role: Role, layers: Sequence[Layer], own_login: bool) -> Endpoint:
    routes, place = _routes(role, layers), _place(role, layers, own_login)
    known, key, headers = place.provider, "", {}
    mine = [
        route
        for route in place.routes
        if route.values.get("base_url", _place(route.scope, layers, own_login).url) == place.url
    ]
    if place.url == _usual_url(known):
        key, headers = from_environment(known.key_variable), known.headers()
    for route in reversed(mine):
        headers |= json.loads(route.values.get("headers", "{}"))
    if keyed := next((r for r in mine if r.values.keys() & {"api_key", "api_key_env"}), None):
        key = keyed.values.get("api_key") or from_environment(keyed.values["api_key_env"])
        if not key:
            problem = f"the variable {keyed.values['api_key_env']} is not set. Put the key in it."
            raise keyed.layer.error(route_key(keyed.scope, "api_key_env"), problem)
        if headers.get("authorization") == known.headers().get("authorization"):
            headers.pop("authorization", None)  # a key in the settings beats a variable's token

    model = _strongest(routes, "model") or known.models.get("planner" if role == "tester" else role)
    if not model:
        raise InputError(f"The {role} has no model at {place.url}. Name one, as with --model.")
    values: dict[str, Any] = {name: _strongest(routes, name) for name in TUNING}
    named, values["fallback"] = split_model(values["fallback"])
    if named and PROVIDERS[named] is not known:
        raise InputError(f"The {role}'s `fallback` must be a model at its endpoint, {place.url}.")
    values |= {"api": place.api, "base_url": place.url, "api_key": key, "headers": headers}
    return Endpoint(model=model, **{name: value for name, value in values.items() if value})


def _routes(scope: str, layers: Sequence[Layer]) -> list[_Route]:
    """Strongest first. The planner's fill in what the tester's leave unset."""
    scopes = dict.fromkeys((scope, "planner" if scope == "tester" else scope, EVERY_ROLE))
    return [_Route(layer, s, layer.routes.get(s, {})) for layer in layers for s in scopes]


def _saying(routes: Sequence[_Route], keys: set[str]) -> list[_Route]:
    saying = [route for route in routes if route.values.keys() & keys]
    own = any(route.scope == "tester" for route in saying)
    return [route for route in saying if not (own and route.scope == "planner")]


def _strongest(routes: Sequence[_Route], key: str) -> str:
    return next((route.values[key] for route in _saying(routes, {key})), "")


def _place(scope: str, layers: Sequence[Layer], own_login: bool) -> _Place:
    routes = _routes(scope, layers)
    if choosing := _saying(routes, _CHOOSING):
        at = next(index for index, route in enumerate(routes) if route is choosing[0])
        routes = routes[: at + 1] + [r for r in routes[at + 1 :] if _agrees(r, choosing[0])]
    api = _strongest(routes, "api")
    name = _strongest(routes, "provider") or api or _default(routes, own_login)
    known = PROVIDERS[name]
    url = _strongest(routes, "base_url") or _usual_url(known)
    return _Place(known, api or known.api, url, routes)


def _agrees(weaker: _Route, choice: _Route) -> bool:
    """Whether a weaker route's address and key can be meant for the chosen provider."""
    given, named = weaker.values, choice.values.get("provider")
    api = choice.values.get("api") or PROVIDERS[choice.values["provider"]].api
    if "provider" in given:
        family = PROVIDERS[given["provider"]].api.removesuffix("-chat")
        return given["provider"] == named if named else api.startswith(family)
    if "api" in given:
        return given["api"] == api or (not named and "base_url" in given)
    if "base_url" not in given:
        return (named or api) == "anthropic"  # a key alone was meant for the default provider
    broader = weaker.scope == EVERY_ROLE != choice.scope
    return not named or not (broader or "model" in given)


def _default(routes: Sequence[_Route], own_login: bool) -> str:
    """Anthropic, unless OpenAI's key is all that there is."""
    pointed = (
        own_login
        or _saying(routes, {"base_url", "api_key", "api_key_env"})
        or _strongest(routes, "model").startswith("claude")
        or any(from_environment(f"ANTHROPIC_{name}") for name in _ANTHROPIC_VARIABLES)
    )
    return "openai" if from_environment("OPENAI_API_KEY") and not pointed else "anthropic"


def _usual_url(known: KnownProvider) -> str:
    variable = f"{known.prefix}_BASE_URL"
    return clean_url(from_environment(variable) or known.url, variable)
