"""Following the transcript that Claude Code writes. Any line of it may be garbage."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, ValidationError

from cosaw.agents.safe_dir import SafeDir
from cosaw.stop import Stop

LONGEST_LINE = 16 * 2**20
LONGEST = 128 * 2**20
_OVERLAP = 64
_FLUSH_SECONDS = 3
_Count = Annotated[int, Field(ge=0, le=10**9)]


class TranscriptUsage(BaseModel):
    """The token counts of one reply."""

    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_input_tokens: _Count | None = 0
    cache_creation_input_tokens: _Count | None = 0

    @property
    def total(self) -> int:
        cached = (self.cache_read_input_tokens or 0) + (self.cache_creation_input_tokens or 0)
        return self.input_tokens + self.output_tokens + cached


class ReplyBlock(BaseModel):
    """A part of a reply: text, or a tool call, which has an id."""

    id: str = ""
    text: str = ""


class TranscriptReply(BaseModel):
    """One answer of the model. The transcript has a line for each of its blocks."""

    id: str
    model: str
    content: list[ReplyBlock]
    usage: TranscriptUsage
    stop_reason: str | None = None

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.content if block.text)

    @property
    def final(self) -> bool:
        """It ends the turn, rather than wait for a tool or be cut short."""
        return self.stop_reason == "end_turn" and not any(block.id for block in self.content)


class _Told(BaseModel):
    role: Literal["user"]
    content: JsonValue


class _Line(BaseModel):
    uuid: str
    message: _Told | TranscriptReply


class ClaudeTranscript:
    """The replies so far. `copy` keeps the whole lines, which are all that a resume needs."""

    def __init__(
        self, safe_dir: SafeDir, name: str, copy: Path, on_reply: Callable[[TranscriptReply], None]
    ) -> None:
        self.replies: list[TranscriptReply] = []
        self.length = 0
        self.unanswered = 0  # bytes of results and messages after the last reply
        self._safe_dir, self._name, self._copy, self._on_reply = safe_dir, name, copy, on_reply
        self._lock = threading.Lock()
        self._end = b""
        self._lines: set[str] = set()
        if copy.exists():
            self._take(_whole(copy.read_bytes()))
        self._reported = len(self.replies)

    @property
    def last(self) -> TranscriptReply | None:
        return self.replies[-1] if self.replies else None

    def restore(self) -> None:
        """Put the copy where Claude Code looks for the session."""
        self._safe_dir.write(self._name, self._copy.read_bytes()[: self.length])

    def sync(self) -> None:
        with self._lock:
            while self.length < LONGEST and (data := self._read()):
                start = self.length
                self._take(data)
                with self._copy.open("ab") as file:
                    file.truncate(start)
                    file.write(data)
            self._report(len(self.replies) - bool(self.last and not self.last.stop_reason))

    def wait_for(self, wanted: Callable[[TranscriptReply], bool], stop: Stop) -> bool:
        """A hook comes a moment before the reply that caused it is written."""
        deadline = time.monotonic() + _FLUSH_SECONDS
        while time.monotonic() < deadline and not stop.reason:
            self.sync()
            if self.last and self.last.stop_reason and wanted(self.last):
                return True
            time.sleep(0.02)
        return False

    def finish(self) -> None:
        """Report a last reply that was cut short, too."""
        self.sync()
        with self._lock:
            self._report(len(self.replies))

    def _read(self) -> bytes:
        data = self._safe_dir.read(self._name, self.length - len(self._end), LONGEST_LINE)
        if data.startswith(self._end):
            return _whole(data[len(self._end) :])
        # Claude Code removes the lines of a reply whose stream broke.
        if data := _whole(self._safe_dir.read(self._name, 0, LONGEST_LINE)):
            self.length, self._end = 0, b""
        return data

    def _take(self, data: bytes) -> None:
        self.length += len(data)
        self._end = data[-_OVERLAP:]
        for text in data.splitlines():
            try:
                line = _Line.model_validate_json(text)
            except ValidationError:
                continue
            reply = line.message
            if line.uuid in self._lines:
                continue
            self._lines.add(line.uuid)
            if isinstance(reply, _Told):
                self.unanswered += len(str(reply.content).encode())
                continue
            if reply.model == "<synthetic>":
                continue
            if self.last and self.last.id == reply.id:
                self.last.content += reply.content
                self.last.usage, self.last.stop_reason = reply.usage, reply.stop_reason
            else:
                self.replies.append(reply)
                self.unanswered = 0

    def _report(self, count: int) -> None:
        while self._reported < count:
            self._reported += 1
            self._on_reply(self.replies[self._reported - 1])


def _whole(data: bytes) -> bytes:
    return data[: data.rfind(b"\n") + 1]
