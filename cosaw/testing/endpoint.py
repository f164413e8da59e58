"""An endpoint on loopback, for every API that cosaw speaks, whose model is a Python function."""

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from cosaw.config.providers import PROVIDERS
from cosaw.config.settings import Api, Settings
from cosaw.model.gateway.http_server import Exchange, HttpError, HttpServer
from cosaw.model.messages import Json
from cosaw.model.prices import Usage
from cosaw.testing import rules
from cosaw.testing.apis import Served, served
from cosaw.testing.meter import BYTES_PER_TOKEN, Cache, Prefix, prefixes
from cosaw.testing.request import Request
from cosaw.testing.script import Answer, Script, empty
from cosaw.testing.wire import Response

_PATHS = {"bedrock": "/bedrock", "vertex": "/vertex/v1", "foundry": "/foundry/anthropic"}
_CHAT_MODEL = "gpt-5.1"  # OpenAI's newer models call tools only in the Responses API
_VARIABLES = {
    "bedrock": {"AWS_REGION": "us-east-1"},
    "vertex": {"CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "scripted"},
    "openai-chat": {"COSAW_MODEL": _CHAT_MODEL},
}


@dataclass(eq=False, repr=False)
class ScriptedModel:
    """The scripted endpoint. It serves while its `with` block lasts.

    It then raises what the script raised, if anything.
    The script runs on a thread for each connection, and may be replaced at any time.
    """

    script: Script
    _: KW_ONLY
    key: str = "scripted-key"
    port: int = 0
    models: Collection[str] | None = None
    barred: dict[str, str] = field(default_factory=dict)  # model: why it may not be used
    window: int = 1_000_000
    shared_window: bool = False
    overflow: str = "prompt is too long: {size} tokens > {window} maximum"
    max_tokens: int = 128_000
    bytes_per_token: float = BYTES_PER_TOKEN
    min_cached: int = 1024
    clock: Callable[[], float] = time.monotonic
    keep_bodies: bool = True
    deepseek: bool = False

    def __post_init__(self) -> None:
        self.requests: list[Request] = []  # those that kept the rules, in order of arrival
        self.probes: list[Request] = []  # for one token, to see that a model may be used at all
        self.refused: list[str] = []  # why each of the others was turned away
        self.barred = dict(self.barred)
        self._cache = Cache(self.clock, self.min_cached)
        self._errors: list[BaseException] = []
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._server = HttpServer(("127.0.0.1", self.port), self._serve)
        self.port = self._server.server_address[1]
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._server.close()
        if self._errors:
            raise self._errors[0]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def units(self) -> float:
        """The bill for all prompts so far, in the price of one uncached input token."""
        return sum(request.usage.units for request in self.requests)

    def url_for(self, api: Api) -> str:
        return self.url + ("" if api == "anthropic" else _PATHS.get(api, "/v1"))

    def env(self, api: Api = "anthropic") -> dict[str, str]:
        """The variables that point a process at this endpoint, with every role on that API."""
        known = PROVIDERS[api]
        found = {f"{known.prefix}_BASE_URL": self.url_for(api), known.key_variable: self.key}
        return found if api == "anthropic" else found | {"COSAW_API": api} | _VARIABLES.get(api, {})

    def settings(self, *, priced: bool = True, api: Api = "anthropic", **values: Any) -> Settings:
        """Settings with every role on this endpoint. Unless `priced`, no model has a known name."""
        route = {"api": api, "base_url": self.url_for(api), "api_key": self.key}
        every = _CHAT_MODEL if api == "openai-chat" else None
        models = {
            role: {"model": (every or model) if priced else f"unlisted-{role}", **route}
            for role, model in PROVIDERS[api].models.items()
        }
        return Settings.model_validate({"models": models, **values})

    def _serve(self, exchange: Exchange) -> None:
        if exchange.command != "POST":
            raise HttpError(404, "Not found")
        try:
            body, how = exchange.read_json(), served(exchange.route)
            exchange.dialect = how.dialect
            request, prompt = self._admit(exchange, body, how)
        except HttpError as refusal:
            self.refused.append(str(refusal))
            raise
        if how.counting:
            name = "inputTokens" if how.api == "bedrock" else "input_tokens"
            exchange.send_json({name: prompt[-1].tokens})
            return
        is_probe = request.refresh and not request.system and not request.tools
        (self.probes if is_probe else self.requests).append(request)
        try:
            self._answer(exchange, request, prompt)
        finally:
            request.ended = time.time()
            if not self.keep_bodies:
                request.forget()

    def _admit(self, exchange: Exchange, sent: Json, how: Served) -> tuple[Request, list[Prefix]]:
        counting = how.counting
        signed = how.api == "bedrock" and f" Credential={self.key}/" in exchange.key
        if not signed and self.key not in (exchange.key, exchange.headers.get("x-api-key")):
            raise HttpError(401, "invalid x-api-key")
        if how.api in ("anthropic", "foundry") and "anthropic-version" not in exchange.headers:
            raise HttpError(400, "anthropic-version: header is required")
        body = how.dialect.request(sent)
        how.check(sent)
        if sent.get("max_output_tokens") == 16:  # the least that this API allows
            body["max_tokens"] = 1
        rules.check(body, counting=counting)
        if self.models is not None and body["model"] not in self.models:
            raise HttpError(404, f"model: {body['model']}")
        if reason := self.barred.get(body["model"]):
            raise HttpError(400, reason)
        prompt = prefixes(body, self.bytes_per_token)
        if not counting:
            self._check_size(prompt[-1].tokens, body["max_tokens"])
        request = Request(body, {k.lower(): v for k, v in exchange.headers.items()})
        request.api, request.sent = how.api, sent
        return request, prompt

    def _check_size(self, size: int, reply: int) -> None:
        if reply > self.max_tokens:
            raise HttpError(400, f"max_tokens: {reply} > {self.max_tokens}, which is the maximum")
        if size > self.window:
            raise HttpError(400, self.overflow.format(size=size, window=self.window))
        if self.shared_window and size + reply > self.window:
            raise HttpError(
                400,
                f"This model's maximum context length is {self.window} tokens. However, you "
                f"requested {size + reply} ({size} in the messages, {reply} in the completion).",
            )

    def _answer(self, exchange: Exchange, request: Request, prompt: list[Prefix]) -> None:
        request.usage = Usage(prompt[-1].tokens) if self.deepseek else self._cache.bill(prompt)
        answer = self._run_script(request)
        self._pause(answer.latency)
        request.status = answer.status
        if answer.status != 200:
            request.usage = Usage()
            raise HttpError(answer.status, answer.message, answer.headers)

        self._cache.store(prompt)
        response = Response(request, answer, late_usage=self.deepseek)
        frame = exchange.dialect.frames
        if request.body.get("stream"):
            exchange.stream(frame(response.opening()))
            self._pause(answer.delay)
            exchange.stream(b"".join(map(frame, response.events())), last=not answer.fault)
        else:
            self._pause(answer.delay)
            if not answer.fault:
                exchange.send_json(exchange.dialect.whole(response.message()))

        if answer.fault == "error":
            raise HttpError(529, "Overloaded")
        if answer.fault == "stall":
            exchange.rfile.read(1)
        if answer.fault:
            exchange.close_connection = True

    def _run_script(self, request: Request) -> Answer:
        if request.refresh:
            return empty().ending("max_tokens")
        try:
            answer = self.script(request)
            if not isinstance(answer, Answer):
                raise TypeError(f"A script returns an Answer, such as say(...), not {answer!r}")
        except BaseException as error:  # pytest's own failures are not Exceptions
            error.add_note(f"The script raised this on {request!r}.")
            self._errors.append(error)
            return Answer(status=400, message=f"The script raised {error!r}")
        return answer

    def _pause(self, delay: float | threading.Event) -> None:
        if isinstance(delay, threading.Event):
            while not delay.wait(0.2) and not self._closed.is_set():
                pass
        elif delay:
            self._closed.wait(delay)
