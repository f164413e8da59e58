"""A script's answer as the API would send it: one message, or a stream of events."""

import json
import secrets
from collections.abc import Iterator
from dataclasses import replace

from cosaw.model.messages import Json
from cosaw.model.prices import Usage
from cosaw.model.providers.translation import DELTAS
from cosaw.testing.meter import BYTES_PER_TOKEN, count
from cosaw.testing.request import Request
from cosaw.testing.script import Answer
from cosaw.testing.signing import signature


class Response:
    """The answer, cut at `max_tokens` or by its fault. Making one bills the request's output."""

    def __init__(self, request: Request, answer: Answer, late_usage: bool) -> None:
        self._request = request
        self._late_usage = late_usage
        self._fault = answer.fault
        self._details = answer.stop_details
        self._parts: list[tuple[Json, str]] = []  # each block, and as much of it as was written
        calls = any(block["type"] == "tool_use" for block in answer.blocks)
        self._stop_reason = answer.stop_reason or ("tool_use" if calls else "end_turn")

        texts = [_written(block) for block in answer.blocks]
        room = most = request.body["max_tokens"]
        if answer.fault:
            room = most = min(room, sum(map(count, texts)) // 2)
        for block, text in zip(answer.blocks, texts, strict=True):
            fits = count(text) <= room
            if not fits:
                kept = text.encode(errors="replace")[: room * BYTES_PER_TOKEN]
                text = kept.decode(errors="ignore")
            if fits or text:
                self._parts.append((self._complete(block, text, fits), text))
            room -= count(text)
            if not fits:
                self._stop_reason = "max_tokens"
                break
        request.usage = replace(request.usage, output=most - room)

    def message(self) -> Json:
        content = [block for block, _ in self._parts]
        return self._message(content, self._stop_reason, self._request.usage)

    def opening(self) -> Json:
        usage = Usage() if self._late_usage else replace(self._request.usage, output=0)
        return {"type": "message_start", "message": self._message([], None, usage)}

    def events(self) -> Iterator[Json]:
        """What follows the opening."""
        yield {"type": "ping"}
        for index, (block, text) in enumerate(self._parts):
            kind, field = DELTAS[block["type"]]
            blank: Json = {"text": "", "thinking": "", "signature": "", "input": {}}
            start = {name: blank.get(name, value) for name, value in block.items()}
            yield {"type": "content_block_start", "index": index, "content_block": start}
            half = len(text) // 2
            deltas = [{"type": kind, field: piece} for piece in (text[:half], text[half:])]
            if "signature" in block:
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            if not self._fault or index < len(self._parts) - 1:
                yield {"type": "content_block_stop", "index": index}
        if not self._fault:
            usage = self._request.usage
            yield {
                "type": "message_delta",
                "delta": self._ending(self._stop_reason),
                "usage": _usage(usage) if self._late_usage else {"output_tokens": usage.output},
            }
            yield {"type": "message_stop"}

    def _complete(self, block: Json, text: str, whole: bool) -> Json:
        if block["type"] == "text":
            return {"type": "text", "text": text}
        if block["type"] == "thinking":
            signed = signature(self._request.body, text) if whole else ""
            return {"type": "thinking", "thinking": text, "signature": signed}
        return {
            "type": "tool_use",
            "id": block.get("id", f"toolu_{secrets.token_hex(12)}"),
            "name": _offered(block["name"], self._request.tools),
            "input": block["input"] if whole else {},
        }

    def _message(self, content: list[Json], stop_reason: str | None, usage: Usage) -> Json:
        return {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": self._request.model,
            "content": content,
            "usage": _usage(usage),
            **self._ending(stop_reason),
        }

    def _ending(self, stop_reason: str | None) -> Json:
        details = self._details if stop_reason == "refusal" else None
        return {"stop_reason": stop_reason, "stop_sequence": None, "stop_details": details}


def _written(block: Json) -> str:
    if block["type"] == "tool_use":
        return str(block.get("raw", json.dumps(block["input"])))
    return str(block[block["type"]])


def _offered(name: str, tools: list[str]) -> str:
    """The name by which Claude Code offers one of cosaw's tools."""
    if name in tools:
        return name
    return next((tool for tool in tools if tool.endswith(f"__{name}")), name)


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write - usage.cache_write_hour,
            "ephemeral_1h_input_tokens": usage.cache_write_hour,
        },
    }
