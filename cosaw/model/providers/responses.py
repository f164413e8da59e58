"""A Messages API request as one to the Responses API, and that API's stream read back."""

import hashlib
import json
from collections.abc import Iterable, Iterator

from cosaw.model.messages import Json, blocks_of, encode
from cosaw.model.providers.translation import (
    EventWriter,
    carried,
    data_url,
    functions,
    json_schema,
    plain_text,
    sampling,
    system_text,
    tool_output,
)

_API = "openai"
_FEWEST_TOKENS = 16


def responses_request(body: Json) -> Json:
    """Nothing is stored at the provider, so reasoning comes back encrypted and is sent again."""
    request: Json = {
        "model": body["model"],
        "input": [item for message in body["messages"] for item in _items(message)],
        "max_output_tokens": max(body["max_tokens"], _FEWEST_TOKENS),
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        **sampling(body),
    }
    if system := system_text(body):
        request["instructions"] = system
    if tools := functions(body):
        # Unless told otherwise, the API makes every optional argument a required one.
        request["tools"] = [{"type": "function", **tool, "strict": False} for tool in tools]
        match body.get("tool_choice"):
            case {"type": "tool", "name": name}:
                request["tool_choice"] = {"type": "function", "name": name}
            case {"type": kind}:
                request["tool_choice"] = "required" if kind == "any" else kind
    if effort := body.get("output_config", {}).get("effort"):
        request["reasoning"] = {"effort": effort}
    if schema := json_schema(body):
        request["text"] = {"format": {"type": "json_schema", **schema}}
    request["prompt_cache_key"] = hashlib.sha256(encode([system, tools])).hexdigest()[:32]
    return request


def _items(message: Json) -> Iterator[Json]:
    blocks = blocks_of(message["content"])
    if message["role"] == "assistant":
        yield from _reply_items(blocks)
        return
    for block in blocks:
        if block["type"] == "tool_result":
            text, files = tool_output(block)
            output = [{"type": "input_text", "text": text}, *map(_part, files)] if files else text
            yield {
                "type": "function_call_output",
                "call_id": block["tool_use_id"],
                "output": output,
            }
    if parts := [_part(block) for block in blocks if "source" in block or "text" in block]:
        yield {"type": "message", "role": message["role"], "content": parts}


def _reply_items(blocks: list[Json]) -> Iterator[Json]:
    reasoned = any(carried(_API, block).get("encrypted_content") for block in blocks)
    acts = any(block["type"] == "tool_use" for block in blocks)
    phase = {"phase": "commentary" if acts else "final_answer"} if reasoned else {}
    for block in blocks:
        if item := carried(_API, block):
            yield item
        elif block["type"] == "text":
            content = [{"type": "output_text", "text": block["text"]}]
            yield {"type": "message", "role": "assistant", "content": content, **phase}
        elif block["type"] == "tool_use":
            yield {
                "type": "function_call",
                "call_id": block["id"],
                "name": block["name"],
                "arguments": json.dumps(block["input"], ensure_ascii=False),
            }


def _part(block: Json) -> Json:
    if block.get("source", {}).get("type") != "base64":
        return {"type": "input_text", "text": plain_text(block)}
    if block["type"] == "image":
        return {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
    return {"type": "input_file", "filename": "document.pdf", "file_data": data_url(block)}


def read_responses(events: Iterable[Json], allowed: int) -> Iterator[Json]:
    """A reply that uses all `allowed` tokens was cut short, though llama.cpp calls it complete."""
    writer, refused, streamed = EventWriter(), False, set()
    for number, event in enumerate(events):
        if not number:
            yield writer.start((event.get("response") or {}).get("model", ""))
        match event["type"], event.get("item") or {}:
            case "response.output_text.delta", _:
                streamed.add(event.get("item_id"))
                yield from writer.write("text", event["delta"])
            case "response.refusal.delta", _:
                refused = True
            case "response.output_item.done", {"type": "reasoning"} as item:
                yield from writer.carry(_API, _reasoning(item))
            case "response.output_item.done", {"type": "function_call"} as item:
                yield from writer.call(item.get("call_id"), item["name"], item["arguments"])
            case "response.output_item.done", {"type": "message"} as item:
                if not streamed & {None, item.get("id")}:
                    text = "".join(part.get("text", "") for part in item["content"])
                    yield from writer.write("text", text)
                yield from writer.end_block()
            case "response.completed" | "response.incomplete", _:
                yield from _finish(writer, event, allowed, refused)
            case _:
                # An item is passed on once it is whole. Until then, this shows that it grows.
                yield {"type": "ping", "progress": event["type"].endswith(".delta")}


def _finish(writer: EventWriter, event: Json, allowed: int, refused: bool) -> Iterator[Json]:
    usage = event["response"].get("usage") or {}
    why = (event["response"].get("incomplete_details") or {}).get("reason")
    prompt, output = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
    reason = "max_tokens" if event["type"] == "response.incomplete" or output >= allowed else ""
    if refused or why == "content_filter":
        reason = "refusal"
    return writer.finish(reason, prompt, usage.get("input_tokens_details") or {}, output)


def _reasoning(item: Json) -> Json:
    """With an id, the provider would look for a stored item, and for the one that followed it."""
    kept = ("encrypted_content",) if item.get("encrypted_content") else ("id", "content")
    names = (name for name in kept if item.get(name))
    return {"type": "reasoning", "summary": item.get("summary") or []} | {n: item[n] for n in names}
