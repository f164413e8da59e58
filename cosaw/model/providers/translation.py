"""What the translations to OpenAI's two APIs share."""

import json
import re
import uuid
from collections.abc import Iterator

from cosaw.model.messages import ATTRIBUTION, FAILED, Json, blocks_of

DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
}


class EventWriter:
    """Writes a reply as Messages API events, one block after another."""

    def __init__(self) -> None:
        self._index = -1
        self._open = ""
        self._calls = False

    def start(self, model: str) -> Json:
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
        usage = {"input_tokens": 0, "output_tokens": 0}
        message_start = {**message, "model": model, "content": [], "usage": usage}
        return {"type": "message_start", "message": message_start}

    def write(self, kind: str, piece: str) -> Iterator[Json]:
        """Add to the open block of text or thinking, or begin one."""
        if self._open != kind:
            yield from self._begin({"type": kind, kind: ""})
        yield self._grow(piece)

    def carry(self, api: str, state: Json) -> Iterator[Json]:
        """End a block of thinking, with what the provider needs back as its signature."""
        yield from self.write("thinking", "")
        delta = {"type": "signature_delta", "signature": f"{api}:{json.dumps(state)}"}
        yield {"type": "content_block_delta", "index": self._index, "delta": delta}
        yield from self.end_block()

    def call(self, id: str | None, name: str | None, arguments: str) -> Iterator[Json]:
        self._calls = True
        yield from self._begin({"type": "tool_use", "id": id, "name": name, "input": {}})
        yield self._grow(arguments)
        yield from self.end_block()

    def end_block(self) -> Iterator[Json]:
        if self._open:
            self._open = ""
            yield {"type": "content_block_stop", "index": self._index}

    def finish(self, stop_reason: str, prompt: int, details: Json, output: int) -> Iterator[Json]:
        """`prompt` includes the cached tokens, which `details` lists."""
        yield from self.end_block()
        read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
        usage = {
            "input_tokens": max(0, prompt - read - written),
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": output,
        }
        reason = stop_reason or ("tool_use" if self._calls else "end_turn")
        delta = {"stop_reason": reason, "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": usage}
        yield {"type": "message_stop"}

    def _begin(self, block: Json) -> Iterator[Json]:
        yield from self.end_block()
        self._index, self._open = self._index + 1, block["type"]
        yield {"type": "content_block_start", "index": self._index, "content_block": block}

    def _grow(self, piece: str) -> Json:
        kind, field = DELTAS[self._open]
        delta = {"type": kind, field: piece}
        return {"type": "content_block_delta", "index": self._index, "delta": delta}


def carried(api: str, block: Json) -> Json:
    """What `carry` put in a block. Another API's thinking means nothing here."""
    tag, _, state = str(block.get("signature")).partition(":")
    return dict(json.loads(state)) if block["type"] == "thinking" and tag == api else {}


def system_text(body: Json) -> str:
    texts = (block.get("text", "") for block in blocks_of(body.get("system", [])))
    return "\n\n".join(text for text in texts if not text.startswith(ATTRIBUTION))


def functions(body: Json) -> list[Json]:
    return [
        {
            "name": tool["name"],
            "description": tool.get("description", ""),
            "parameters": {"properties": {}, **tool["input_schema"]},
        }
        for tool in body.get("tools", ())
    ]


def tool_output(result: Json) -> tuple[str, list[Json]]:
    """A tool result's text, and its images and documents."""
    blocks = blocks_of(result.get("content") or [])
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    files = [block for block in blocks if "source" in block]
    return FAILED * bool(result.get("is_error")) + text, files


def data_url(block: Json) -> str:
    return f"data:{block['source']['media_type']};base64,{block['source']['data']}"


def plain_text(block: Json) -> str:
    """The words of a text block, or of a document that is text."""
    source = block.get("source") or {}
    return str(source["data"] if source.get("type") == "text" else block.get("text", ""))


def is_openai_reasoner(model: str) -> bool:
    """Whether this is one of OpenAI's reasoning models, which refuse some older parameters."""
    return bool(re.match(r"gpt-[5-9]|o\d", model))


def sampling(body: Json) -> Json:
    names = () if is_openai_reasoner(body["model"]) else ("temperature", "top_p")
    return {name: body[name] for name in names if name in body}


def json_schema(body: Json) -> Json | None:
    wanted = body.get("output_config", {}).get("format")
    return {"name": "reply", "schema": wanted["schema"]} if wanted else None
