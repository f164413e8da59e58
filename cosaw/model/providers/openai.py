"""The provider for OpenAI's Responses and Chat Completions APIs, at any endpoint that has them."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from cosaw.config.providers import PROVIDERS, header_lines
from cosaw.config.settings import Endpoint
from cosaw.model.errors import explain
from cosaw.model.messages import Json, encode
from cosaw.model.providers.chat import chat_request, read_chat
from cosaw.model.providers.http import explained, http_client, own_headers, server_events
from cosaw.model.providers.responses import read_responses, responses_request
from cosaw.model.providers.translation import is_openai_reasoner
from cosaw.stop import Stop

_COUNTED = ("model", "input", "instructions", "tools")
_STATUSES = {"rate_limit_exceeded": 429, "server_is_overloaded": 503, "invalid_request_error": 400}
_STATUSES |= {"context_length_exceeded": 413}
_LASTING = re.compile(r"invalid_prompt|image|_policy|data_residency")  # codes that no retry mends


class OpenAIProvider:
    """Translates Messages API requests, and sends them through the openai SDK."""

    def __init__(self, endpoint: Endpoint, key: str, silence: float) -> None:
        self._endpoint, url = endpoint, endpoint.base_url
        self._client = openai.OpenAI(
            api_key=key or "unused",
            base_url=url if urlsplit(url).path else f"{url}/v1",
            max_retries=0,
            http_client=http_client(url, silence),
        )
        foreign = [
            *header_lines(os.environ.get("OPENAI_CUSTOM_HEADERS", "")),
            *PROVIDERS["openai"].header_variables,
        ]
        auth = {"authorization": key and f"Bearer {key}"}
        self._headers = own_headers(endpoint, auth, foreign, openai.omit)
        # OpenAI's reasoning models refuse the old name, and other servers ignore the new one.
        new = is_openai_reasoner(endpoint.model)
        self._limit_name = "max_completion_tokens" if new else "max_tokens"
        self._api = endpoint.api

    def stream(self, body: Json, headers: Mapping[str, str], dropped: Stop) -> Iterator[Json]:
        with explained(self._endpoint, openai, ValueError, LookupError, TypeError, AttributeError):
            yield from self._send(body, dropped)

    def count(self, body: Json) -> int:
        if self._api == "openai":
            request = responses_request(body | {"max_tokens": 1})
            counted = {name: request[name] for name in _COUNTED if name in request}
            with suppress(openai.APIError, ValueError, KeyError, TypeError):
                response = self._post("/responses/input_tokens", counted, timeout=10)
                return int(response.json()["input_tokens"])
        return 0

    def close(self) -> None:
        self._client.close()

    def _send(self, body: Json, dropped: Stop) -> Iterator[Json]:
        """Where the Chat Completions API's refusal says what to do instead, that is done."""
        if self._api == "openai":
            request = responses_request(body)
            events = self._events(self._post("/responses", request), dropped)
            return read_responses(events, request["max_output_tokens"])
        name = self._limit_name
        try:
            response = self._post("/chat/completions", chat_request(body, name))
        except openai.BadRequestError as error:
            if "use /v1/responses" in str(error):  # newer models call tools only there
                self._api = "openai"
            elif name == "max_tokens" and "Use 'max_completion_tokens'" in str(error):
                self._limit_name = "max_completion_tokens"
            else:
                raise
            return self._send(body, dropped)
        return read_chat(self._events(response, dropped))

    def _post(self, path: str, body: Json, **options: Any) -> httpx2.Response:
        given: Any = {"headers": self._headers, **options}
        response: httpx2.Response = self._client.post(
            path,
            cast_to=httpx2.Response,
            content=encode(body),
            options=given,
            stream="stream" in body,
        )
        return response

    def _events(self, response: httpx2.Response, dropped: Stop) -> Iterator[Json]:
        for sent in server_events(response, dropped):
            event: Any = sent.json()
            error = event.get("error") or (event.get("response") or {}).get("error")
            if error or event.get("type") in ("error", "response.failed"):
                raise explain(self._endpoint, _status(error or event), error or event)
            yield event


def _status(error: Any) -> int:
    """The HTTP status that an error inside a stream stands for."""
    match error:
        case {"code": int(status)}:
            return status
        case {"code": str(kind)} if kind in _STATUSES:
            return _STATUSES[kind]
        case {"code": str(kind)} if _LASTING.search(kind):
            return 400
        case {"type": str(kind)}:
            return _STATUSES.get(kind, 500)
    return 500
