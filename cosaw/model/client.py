"""The one way to a model. Every call meets the same limits, retries, budget and ledger."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from cosaw.config.prices import find_price
from cosaw.config.providers import CLOUDS, PROVIDERS, provider_name
from cosaw.config.settings import DEFAULT_URL, Endpoint, Price, Role, Settings
from cosaw.errors import InputError
from cosaw.model.budget import Allowance, Budget, Unit
from cosaw.model.errors import Transient
from cosaw.model.ledger import Call, Caller, Ledger
from cosaw.model.messages import Json
from cosaw.model.providers.base import Provider
from cosaw.model.rate_limiter import RateLimiter
from cosaw.model.reply import Reply
from cosaw.model.request import Connection, ModelRequest
from cosaw.model.sender import Sender
from cosaw.stop import Stop

MAX_TOKENS = 64_000

Blocks = Sequence[Mapping[str, Any]]


def require_usable_models(settings: Settings) -> None:
    """Refuse settings with which no call could succeed, without making one."""
    if not settings.own_login:
        for role, endpoint in settings.models.items():
            _key(role, endpoint)
    elif settings.agent == "codex":
        raise InputError("Codex cannot use your login. Add --agent claude.")
    elif other := next((e for e in settings.models.values() if e.api != "anthropic"), None):
        raise InputError(f"`own_login` reaches only Anthropic, and {other.model} is elsewhere.")
    require_prices(settings)


def require_prices(settings: Settings) -> None:
    """Refuse a budget that the user set and that cosaw could not hold."""
    given = settings.model_fields_set
    if "budget" not in given:
        return
    cannot = f"The budget of ${settings.budget:g} cannot be held"
    if settings.own_login:
        if "token_budget" not in given:
            raise InputError(
                f"{cannot}: calls on your own login have no price. Set `token_budget`."
            )
        return
    for role, endpoint in settings.models.items():
        for used in filter(None, (endpoint, endpoint.for_fallback())):
            if find_price(used, settings.prices) is None:
                raise InputError(
                    f"{cannot}: the {role}'s model {used.model} at {used.base_url} has no known "
                    "price. Give one under [[prices]] in your settings (0 for a local model), or "
                    "leave the budget unset, so that `token_budget` caps it."
                )


class ModelClient:
    """Makes all of a run's model calls, each with the model of its caller's role."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        notify: Callable[[str], None] = lambda _: None,
        budget: Budget | None = None,
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._notify = notify
        self._budget = budget or Budget(settings, ledger.calls())
        self._lock = threading.Lock()
        self._limiters: dict[tuple[str, str], RateLimiter] = {}
        self._senders: dict[Endpoint, Sender] = {}
        self._declined: set[tuple[str, Endpoint]] = set()  # conversations now on the fallback

    def endpoint(self, caller: Caller) -> Endpoint:
        return self._settings.endpoint(caller.model_role)

    def price(self, role: Role) -> Price | None:
        return find_price(self._settings.endpoint(role), self._settings.prices)

    def left(self) -> float:
        """Dollars that are not spent, held for a call in flight, or kept back."""
        return max(0, self._budget.dollars.free)

    def keep_back(self, dollars: float) -> None:
        """From now on, only the tester may use the last so many dollars of the budget."""
        self._budget.dollars.kept = dollars

    def spent(self) -> float:
        return self._budget.dollars.spent

    def allowance(self, balances: Mapping[Unit, float]) -> Allowance:
        """For calls on another host. `balances` is what that host holds already."""
        return Allowance(self._budget, self._ledger, balances)

    def warm(self) -> None:
        """Do the imports and make the clients now, which the first call would otherwise do."""
        for role, endpoint in self._settings.models.items():
            if endpoint.api_key:
                self._sender(role, endpoint)

    def close(self) -> None:
        with self._lock:
            while self._senders:
                self._senders.popitem()[1].connection.provider.close()

    def charge(self, call: Call) -> None:
        """Record a call that was made elsewhere, and stop if it used up the token budget."""
        self._budget.charge(call)
        self._ledger.record(call)
        self.require_tokens()

    def require_tokens(self) -> None:
        self._budget.require_tokens()

    def ask(
        self,
        caller: Caller,
        *,
        system: str | Blocks,
        messages: Blocks,
        tools: Blocks = (),
        max_tokens: int | None = None,
        stop: Stop,
        on_text: Callable[[str], object] | None = None,
        estimate: int | None = None,
        limit: int | None = None,
    ) -> Reply:
        """`estimate` is the caller's own measure of the prompt. After a retry, text comes again."""
        most = max_tokens or self.endpoint(caller).max_tokens or MAX_TOKENS
        body: Json = {"max_tokens": most, "messages": list(messages)}
        if system:
            body["system"] = system if isinstance(system, str) else list(system)
        if tools:
            body["tools"] = list(tools)
        return self._call(ModelRequest(caller, body, stop, limit, estimate, on_text=on_text))

    def refresh(
        self,
        caller: Caller,
        *,
        system: str | Blocks,
        messages: Blocks,
        tools: Blocks = (),
        stop: Stop,
    ) -> Call:
        """Keep a prompt's cache entries alive, for the price of reading them and of one token."""
        return self.ask(
            caller, system=system, messages=messages, tools=tools, max_tokens=1, stop=stop
        ).call

    def count(self, caller: Caller, text: str) -> int:
        """The text's tokens by the provider's count, which is free. 0 where it gives none."""
        endpoint = self.endpoint(caller)
        body = {"model": endpoint.model, "messages": [{"role": "user", "content": text}]}
        return self._sender(caller.role, endpoint).connection.provider.count(body)

    def relay(self, request: ModelRequest) -> Reply:
        """Send another program's request. A failure after events were forwarded is `Transient`."""
        asked = request.body["max_tokens"]
        most = min(asked, self.endpoint(request.caller).max_tokens or asked)
        return self._call(replace(request, body=request.body | {"max_tokens": most}, relayed=True))

    def check_access(self, stop: Stop) -> None:
        """Before planning is paid for, try the models that come after it, for one token each."""
        models = self._settings.models
        tried = {models["planner"]}
        for role, endpoint in models.items():
            if endpoint not in tried and not self._settings.own_login:
                tried.add(endpoint)
                self._sender(role, endpoint).require_access(Caller(role, "probe", "probe"), stop)

    def check_other_endpoints(self, stop: Stop) -> None:
        """Before agents are paid for, try the roles that have another endpoint or key."""
        models = self._settings.models
        places = {role: (each.api, each.base_url, each.api_key) for role, each in models.items()}
        for role, endpoint in models.items():
            untried = places[role] != places["agent"] and endpoint not in self._senders
            if untried and not self._settings.own_login:
                self._sender(role, endpoint).require_access(Caller(role, "probe", "probe"), stop)

    def _call(self, request: ModelRequest) -> Reply:
        """Ask the role's model, or its fallback once the model has declined this conversation."""
        caller, endpoint = request.caller, self.endpoint(request.caller)
        conversation, fallback = (caller.context, endpoint), endpoint.for_fallback()
        if fallback and conversation in self._declined:
            endpoint, fallback = fallback, None
        reply, last = self._sender(caller.role, endpoint).send(request)
        if not reply.refusal:
            return reply
        if not fallback:
            self._notify(f"{reply.refusal} Reword the task, or name another model as `fallback`.")
            return reply
        self._notify(f"{reply.refusal} The fallback, {fallback.model}, takes over.")
        self._declined.add(conversation)
        if last.forwarded:
            raise Transient("declined", reply.refusal)
        return self._call(request)

    def _sender(self, role: Role, endpoint: Endpoint) -> Sender:
        with self._lock:
            if endpoint not in self._senders:
                settings, url, key = self._settings, endpoint.base_url, _key(role, endpoint)
                limiter = self._limiters.setdefault(
                    (url, key), RateLimiter(url, settings.quota_wait)
                )
                provider = _provider(endpoint, key, silence=settings.stall_timeout / 2)
                accounts = (self._budget, self._ledger, self._notify)
                self._senders[endpoint] = Sender(
                    Connection(endpoint, provider, settings, *accounts), limiter
                )
                if find_price(endpoint, settings.prices) is None:
                    self._notify(
                        f"{endpoint.model} at {url} has no known price, so `token_budget` "
                        f"({settings.token_budget:,} tokens) caps it instead of the budget."
                    )
            return self._senders[endpoint]


def _provider(endpoint: Endpoint, key: str, silence: float) -> Provider:
    """The provider for the endpoint's API. An SDK takes a second to import, so it loads here."""
    if endpoint.api.startswith("openai"):
        from cosaw.model.providers.openai import OpenAIProvider

        return OpenAIProvider(endpoint, key, silence)
    from cosaw.model.providers.anthropic import AnthropicProvider

    return AnthropicProvider(endpoint, key, silence)


def _key(role: Role, endpoint: Endpoint) -> str:
    url = urlsplit(endpoint.base_url)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise InputError(
            f"The {role}'s base URL {endpoint.base_url!r} must start with https:// or http://."
        )
    key = endpoint.api_key.get_secret_value().strip() if endpoint.api_key else ""
    in_header = {"authorization", "x-api-key", "api-key"} & set(map(str.lower, endpoint.headers))
    # A server of the user's own may want no key, and says so itself if it does.
    own_server = endpoint.api != "anthropic" and not endpoint.base_url.startswith("https://")
    if not (key or in_header or own_server or endpoint.api in CLOUDS):
        variable = PROVIDERS[provider_name(endpoint)].key_variable
        other = " or OPENAI_API_KEY" if endpoint.base_url == DEFAULT_URL else ""
        raise InputError(
            f"There is no API key for the {role}'s model at {endpoint.base_url}. Set "
            f"{variable}{other}, or `api_key_env` under [models.{role}] in your settings; a "
            "local server takes any value. `cosaw demo` needs no key."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The {role}'s API key holds characters that no key has. Copy it again.")
    return key
