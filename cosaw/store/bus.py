"""The run's messages: one append-only file of JSON lines, written under flock.

Only the standard library is used, because a process is started for each line typed into tmux.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from cosaw.errors import InputError
from cosaw.files import locked
from cosaw.plan.ids import ALL, USER, is_safe

UserKind = Literal["message", "answer", "comment", "hint", "cancel"]
KINDS = ("progress", "blocker", "interface", "assumption", "trap", *get_args(UserKind))
MAX_TEXT = 4_000
MAX_COMMENT = 20_000
_NOT_MAIL = ("comment", "hint", "cancel")  # agents find these in their briefs


class Message(NamedTuple):
    """Words from the user, the orchestrator or a phase, to one of them or to all."""

    at: float  # seconds since the epoch
    sender: str
    to: str
    kind: str
    text: str
    question: str = ""  # that an answer or an assumption is about


class Bus:
    """A run's file of messages, which any process may add to and read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file = folder / "messages.jsonl"

    def post(
        self, sender: str, to: str, text: str, kind: str = "message", question: str = ""
    ) -> Message:
        _check_name(sender)
        _check_name(to)
        if kind not in KINDS:
            raise InputError(f"A message's kind is one of {', '.join(KINDS)}, not {kind[:80]!r}.")
        if not text.strip():
            raise InputError("The message is empty. Give it some text.")
        if len(text) > (limit := MAX_COMMENT if kind in _NOT_MAIL else MAX_TEXT):
            raise InputError(
                f"The message has {len(text):,} characters, and the limit is {limit:,}. Shorten it."
            )
        text = text.encode(errors="replace").decode()
        return self.append(Message(time.time(), sender, to, kind, text, question))

    def append(self, message: Message) -> Message:
        """Add a message as it is. One that is delivered again keeps its time, which names it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.file) as file:
            size = file.seek(0, os.SEEK_END)
            # A writer that died may have left half a line, which must not swallow this one.
            torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * torn + json.dumps(message._asdict()).encode() + b"\n")
        return message

    def read(self) -> list[Message]:
        return self.since(0)[0]

    def since(self, position: int) -> tuple[list[Message], int]:
        """The whole messages after a byte position, and the position after them."""
        try:
            with self.file.open("rb") as file:
                file.seek(position)
                data = file.read()
        except FileNotFoundError:
            return [], position
        whole = data[: data.rfind(b"\n") + 1]
        return list(filter(None, map(_parse, whole.splitlines()))), position + len(whole)

    def mailbox(self, name: str) -> "Mailbox":
        return Mailbox(self, name)


class Mailbox:
    """One name's end of the bus. Each message is collected once, also across restarts."""

    def __init__(self, bus: Bus, name: str) -> None:
        _check_name(name)
        self.name = name
        self.folder = bus.folder
        self._bus = bus
        self._seen = 0
        self._bookmark = bus.folder / f"{name}.position"

    def collect(self) -> list[Message]:
        """New messages for this name, and those from others to everyone."""
        with self.collecting() as messages:
            return messages

    @contextmanager
    def collecting(self) -> Iterator[list[Message]]:
        """The same messages, which come again unless the block ends without an error or a crash."""
        if not self._bus.file.exists() or self._bus.file.stat().st_size == self._seen:
            yield []
            return
        self._bookmark.touch()
        with locked(self._bookmark, "r+b") as file:
            messages, position = self._after(file.read())
            yield messages
            file.seek(0)
            file.write(b"%020d" % position)
        self._seen = position

    def unread(self) -> list[Message]:
        """What `collect` would give. It stays in the mailbox."""
        return self._after(self._bookmark.read_bytes() if self._bookmark.exists() else b"")[0]

    def send(self, to: str, text: str, kind: str = "message", question: str = "") -> Message:
        return self._bus.post(self.name, to, text, kind, question)

    def _after(self, bookmark: bytes) -> tuple[list[Message], int]:
        messages, position = self._bus.since(int(bookmark) if bookmark.isdigit() else 0)
        own = (m for m in messages if m.to == self.name or (m.to == ALL and m.sender != self.name))
        return [message for message in own if message.kind not in _NOT_MAIL], position


def _check_name(name: str) -> None:
    if not is_safe(name):
        raise InputError(
            f"{name[:80]!r} is not an address. Use a phase's id, user, orchestrator or all."
        )


def _parse(line: bytes) -> Message | None:
    try:
        return Message(**json.loads(line))
    except (ValueError, TypeError):
        return None


if __name__ == "__main__":
    # A phase's tmux session runs this for each typed line: FOLDER PHASE TEXT.
    try:
        Bus(Path(sys.argv[1])).post(USER, sys.argv[2], sys.argv[3])
    except InputError as error:
        sys.exit(str(error))
    print("[sent: the agent reads it at its next turn]")
