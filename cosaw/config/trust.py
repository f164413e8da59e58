"""What a repository's cosaw.toml may set. It may be a stranger's, so all else is the user's."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from cosaw.config.endpoints import source_of
from cosaw.config.layers import Key, Layer, route_key, variable
from cosaw.config.prices import find_price
from cosaw.config.settings import TUNING, Settings

# These act inside the sandbox and within the budget, whatever their values.
FREE = (
    *("verify", "setup", "image", "env", "services", "personas", "tmux", "agent", "command"),
    *("agents", "attempts", "turns", "early_start", "stall_timeout", "rounds", "quota_wait"),
    *("follow_rounds", "replans"),
    *("checks", "check_timeout", "context", "planning_context", "brief_tokens", "review_tokens"),
)
ONLY_LOWER = ("change_size", "change_text", "budget", "token_budget", "memory", "disk", "processes")
ONLY_OFF = ("network", "include_ignored", "own_login", "pr")
ONLY_ON = ("acceptance", "approve", "hooks")

_REDIRECTS = re.compile(
    r"(ANTHROPIC|OPENAI)_\w*URL|(CLAUDE|CODEX)_\w+|(HTTPS?|ALL)_PROXY", re.IGNORECASE
)


def check_repository(layer: Layer, user: Settings, overridden: Collection[str], own: Path) -> None:
    """Refuse what the file may not set. `user` has every other layer; `own` is the user's file.

    A key that a stronger layer replaces has no effect, and is let pass.
    """
    refuse = partial(_refuse, layer, own)
    for role, route in layer.routes.items():
        for key in sorted(route.keys() - {"model", *TUNING}):
            if key == "provider":
                refuse(route_key(role, "model"), "choose a provider")
            refuse(route_key(role, key), "choose a model's endpoint, key or headers")
    for name in filter(_REDIRECTS.fullmatch, layer.values.get("env", {})):
        refuse(("env", name), "redirect an agent's requests")
    for key, value in layer.values.items():
        if key not in overridden and (what := _objection(key, value, user)):
            refuse((key,), what)


def check_models(layers: Sequence[Layer], user: Settings, chosen: Settings, own: Path) -> None:
    """A model with no price is not held to the budget, so a file cannot swap one in."""
    for role, endpoint in chosen.models.items():
        mine, prices = user.endpoint(role), user.prices
        for name, used in (("model", endpoint), ("fallback", endpoint.for_fallback())):
            swapped = getattr(endpoint, name) != getattr(mine, name)
            if used and swapped and find_price(mine, prices) and not find_price(used, prices):
                layer, scope = source_of(role, name, layers)
                _refuse(layer, own, route_key(scope, name), "choose a model with no known price")


def _refuse(layer: Layer, own: Path, key: Key, what: str) -> NoReturn:
    raise layer.error(
        key,
        f"a repository's file cannot {what}, because it may be a stranger's. Remove it there. "
        f"If you want it, set it in {own} or with {variable(key)}.",
    )


def _objection(key: str, value: Any, user: Settings) -> str | None:
    current = getattr(user, key)
    if value == current:
        return None
    if key in ("agent", "command") and user.own_login:
        return "choose the program that holds your own login"
    if key in FREE:
        return None
    if key in ONLY_LOWER:
        return f"raise this above {current:,}" if value > current else None
    if key in ONLY_OFF:
        return "switch this on" if value else None
    if key in ONLY_ON:
        return None if value else "switch this off"
    if key == "sandbox":
        return None if value != "host" and current in ("auto", "host") else "weaken the sandbox"
    if key == "into":
        return "choose the branch that work lands on"
    return "set this"
