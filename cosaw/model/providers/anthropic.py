"""The provider for the Messages API: at Anthropic, at a cloud, or at any endpoint that has it."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, cast

import anthropic
import httpx2

from cosaw.config.providers import CLOUDS, header_lines
from cosaw.config.settings import DEFAULT_URL, Endpoint
from cosaw.model.errors import explain
from cosaw.model.messages import ERROR_TYPES, Json, encode
from cosaw.model.providers.clouds import cloud_client, no_access
from cosaw.model.providers.http import explained, http_client, own_headers, server_events
from cosaw.stop import Stop

_COUNTED = ("model", "messages", "system", "tools", "tool_choice", "thinking")
_STATUSES = {kind: status for status, kind in ERROR_TYPES.items()}
_STATUSES |= {"validationException": 400, "throttlingException": 429}  # Bedrock's


class AnthropicProvider:
    """Sends requests through the anthropic SDK, as JSON, so that unknown fields pass unchanged."""

    def __init__(self, endpoint: Endpoint, key: str, silence: float) -> None:
        self._endpoint = endpoint
        options: dict[str, Any] = {
            "max_retries": 0,
            "open_telemetry": False,
            "http_client": http_client(endpoint.base_url, silence),
        }
        if endpoint.api in CLOUDS:
            self._client = cloud_client(endpoint, key, options)
            auth = {"x-api-key": key} if endpoint.api == "foundry" else {}
        else:
            # With a key of its own, the SDK looks for no other credential.
            url = endpoint.base_url
            self._client = anthropic.Anthropic(api_key=key or "unused", base_url=url, **options)
            auth = {"authorization": key and f"Bearer {key}"}
            if url != DEFAULT_URL:
                auth["x-api-key"] = key  # gateways differ in which of the two they read
        foreign = header_lines(os.environ.get("ANTHROPIC_CUSTOM_HEADERS", ""))
        self._headers = own_headers(endpoint, auth, foreign, anthropic.omit)
        if endpoint.base_url == DEFAULT_URL and key:
            self._headers |= auth  # as in the SDK, a key beats a token

    def stream(self, body: Json, headers: Mapping[str, str], dropped: Stop) -> Iterator[Json]:
        with explained(self._endpoint, anthropic, ValueError):
            options = {"headers": {**self._headers, **headers}}
            response = self._post("/v1/messages", body | {"stream": True}, options)
            for sent in server_events(response, dropped):
                match event := sent.json():
                    case {"error": {"type": str(kind)}}:
                        raise explain(self._endpoint, _STATUSES.get(kind, 500), event)
                    case {"type": str(kind)} if "error" not in (kind, sent.event):
                        yield cast(Json, event)
                    case _:
                        raise explain(self._endpoint, 500, event)

    def count(self, body: Json) -> int:
        with suppress(anthropic.APIError, ValueError, KeyError, TypeError, AttributeError):
            counted = self._post(
                "/v1/messages/count_tokens",
                {name: body[name] for name in _COUNTED if name in body},
                {"timeout": 10, "headers": self._headers},
            ).json()
            return int(counted.get("inputTokens") or counted["input_tokens"])
        return 0

    def close(self) -> None:
        self._client.close()

    def _post(self, path: str, body: Json, options: Any) -> httpx2.Response:
        cloud, data = self._endpoint.api in CLOUDS, encode(body)
        # A cloud's client moves the model from the body to the path.
        payload: Any = {"body": json.loads(data)} if cloud else {"content": data}
        try:
            response: httpx2.Response = self._client.post(
                path, cast_to=httpx2.Response, options=options, stream="stream" in body, **payload
            )
        except Exception as error:
            if cloud and not isinstance(error, anthropic.APIError):
                raise no_access(self._endpoint, error) from None  # each library has its own kinds
            raise
        return response
