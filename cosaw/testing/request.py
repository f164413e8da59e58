"""A request to the scripted model, in the words of the manual."""

import re
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cosaw.model.messages import Json, blocks_of
from cosaw.model.prices import Usage

_CHECKPOINT = re.compile(r"^(?=Checkpoint: \w+$)", re.MULTILINE)
_STAGE = re.compile(
    r"^Stage: (analysis|architecture|design|plan|replan|commands)[ \r]*$", re.MULTILINE
)


@dataclass(frozen=True)
class ToolResult:
    """A tool call of the conversation, and what came back."""

    name: str
    input: Json
    text: str
    error: bool


class Request:
    """A request as a script sees it. The endpoint fills in `usage`, `status` and `ended`."""

    def __init__(self, body: Json, headers: dict[str, str] | None = None) -> None:
        self.body = body
        self.headers = headers or {}
        self.api = "anthropic"
        self.sent = body  # as it came; `body` has the Messages API's shape on every API
        self.at = time.time()
        self.ended: float | None = None
        self.usage = Usage()
        self.status = 0

        self.model: str = body["model"]
        self.tools: list[str] = [tool["name"] for tool in body.get("tools", ())]
        self._plans = any(name.endswith(("submit_plan", "amend_plan")) for name in self.tools)
        self._replies = [n for n, each in enumerate(self.messages) if each["role"] == "assistant"]
        self._begun = max(self._questions(), default=0)
        self.turn = sum(place >= self._begun for place in self._replies)
        self.refresh: bool = body.get("max_tokens", 2) <= 1  # it only keeps the cache warm
        self.persona = _line(r"Persona: (\S+)", self.system)
        asked = re.split(_CHECKPOINT, self.first)[-1] if self.persona else self.first
        self.persona = self.persona and (
            _line(r"Checkpoint: \w+\nPersona: (\S+)", asked) or self.persona
        )
        self.phase = _line(r"# Phase (\S+?):(?: .*)?", asked, self.system)
        self.checkpoint = _line(r"Checkpoint: (\w+)", asked)
        # The phases that the architect is shown.
        self.phases: list[str] = (
            re.findall(r"(?m)^### Phase (\S+?): ", asked) if self.checkpoint == "architect" else []
        )
        stages = _STAGE.findall(f"{self.system}\n{self.first}")
        self.stage: str | None = stages[-1] if stages else None
        self.handover = _line(r"(?:#+ )?(Hand-over)", _words(self._latest())) is not None
        self.role = self._role()

    def __repr__(self) -> str:
        about = (self.role, self.persona, self.checkpoint, self.stage, self.phase)
        return f"<Request {' '.join(filter(None, about))} turn {self.turn}>"

    @property
    def messages(self) -> list[Json]:
        return list(self.body.get("messages", ()))

    @cached_property
    def system(self) -> str:
        return text_of(self.body.get("system", ""))

    @cached_property
    def first(self) -> str:
        """What the user said before the first reply: the brief, or the payload.

        Where a later checkpoint or stage continues the conversation, its question follows. A later
        round of the code review has a payload of its own.
        """
        opening = self.messages[: min(self._replies, default=None)]
        said = [text_of(m["content"]) for m in opening if m["role"] == "user"]
        for place in self._questions():
            question = _words(self.messages[place]["content"])
            if _line(r"Checkpoint: (\w+)", question) == "code":
                said = [question]
            elif place == self._begun:
                said.append(question)
        return "\n".join(said)

    @property
    def last(self) -> str:
        """What the user said since the last reply, with tool results."""
        return text_of(self._latest())

    @property
    def text(self) -> str:
        """Every word of the request, but for the tools' definitions."""
        return "\n".join([self.system, *(text_of(m["content"]) for m in self.messages)])

    @property
    def told(self) -> str:
        """All that the user said, without tool results: the brief, findings, messages."""
        return _words(_users_blocks(self.messages))

    @property
    def history(self) -> list[ToolResult]:
        """Every tool call that the request still holds, oldest first."""
        blocks = [block for message in self.messages for block in blocks_of(message["content"])]
        calls = {block["id"]: block for block in blocks if block["type"] == "tool_use"}
        return [
            ToolResult(call["name"], call["input"], text_of([block]), block.get("is_error", False))
            for block in blocks
            if block["type"] == "tool_result" and (call := calls[block["tool_use_id"]])
        ]

    @property
    def results(self) -> list[ToolResult]:
        """The tool calls of the last reply."""
        count = sum(block["type"] == "tool_result" for block in self._latest())
        return self.history[-count:] if count and self.turn else []

    def forget(self) -> None:
        """Drop the words, and keep the labels and figures."""
        self.sent = {}
        self.body, self.headers, self.system, self.first = {}, {}, "", ""

    def _questions(self) -> list[int]:
        """The places of the messages with which a checkpoint or a stage goes on."""
        if not (self._plans or _line(r"Persona: (\S+)", self.system)):
            return []
        opens = _STAGE if self._plans else _CHECKPOINT
        later = list(enumerate(self.messages))[min(self._replies, default=len(self.messages)) :]
        return [n for n, m in later if m["role"] == "user" and opens.search(_words(m["content"]))]

    def _latest(self) -> list[Json]:
        return _users_blocks(self.messages[max(self._replies, default=0) :])

    def _role(self) -> str:
        if self.persona:
            return "advisor"
        if named := _line(r"Role: (explorer|tester)", self.system):
            return named
        if self.stage and (self._plans or "bash" not in self.tools):
            return "planner"
        return "agent" if self.phase or {"bash", "Bash"} & set(self.tools) else "other"


def text_of(content: Any) -> str:
    """The words in a string, in content blocks, or in a tool call's input."""
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if not isinstance(content, dict):
        return str(content)
    match content.get("type"):
        case "text" | "thinking":
            return str(content.get(content["type"], ""))
        case "tool_result":
            return text_of(content.get("content", ""))
        case "tool_use":
            return text_of(content.get("input", {}))
        case "image" | "document" | "redacted_thinking":
            return ""
    return text_of(list(content.values()))


def _users_blocks(messages: list[Json]) -> list[Json]:
    return [block for m in messages if m["role"] == "user" for block in blocks_of(m["content"])]


def _words(content: str | list[Json]) -> str:
    """A message's text, without tool results."""
    return text_of([block for block in blocks_of(content) if block["type"] == "text"])


def _line(pattern: str, *texts: str) -> str | None:
    """The group of the first whole line that matches."""
    for text in texts:
        if found := re.search(rf"\n{pattern}[ \r]*$", "\n" + text, re.MULTILINE):
            return found[1]
    return None
