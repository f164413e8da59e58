"""What a build keeps about a phase's work on other hosts, so that it can die at any moment."""

import re
import threading
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field

from cosaw.agents.base import AgentRequest, Outcome
from cosaw.files import write_atomically
from cosaw.model.budget import Unit
from cosaw.remote.messages import MEMORY_NAME
from cosaw.store.bus import Bus, Message
from cosaw.store.store import Store


class RequestKey(BaseModel, frozen=True):
    """What identifies a request to an agent, among those of its phase."""

    session: int
    round: int
    base: str
    start: str

    @classmethod
    def of(cls, request: AgentRequest) -> "RequestKey":
        return cls.model_validate(request, from_attributes=True)


# Stores of version 1 have the second names.
_Key = Annotated[RequestKey, Field(validation_alias=AliasChoices("request", "stretch"))]


class Offer(BaseModel, frozen=True):
    """A worker run that has been offered to the pool, and has not ended."""

    id: str
    request: _Key
    assigned: bool = False  # a worker has been sent the request
    balances: dict[Unit, float] = {}  # of its allowance; never less than the truth


class Progress(BaseModel, frozen=True):
    """The last files that a worker sent back. The session's folder holds no later memory."""

    request: _Key
    tree: str
    outcome: Outcome | None = None
    left_out: list[str] = []
    refused: str = ""


class _Stored(BaseModel):
    offer: Offer | None = Field(None, validation_alias=AliasChoices("offer", "posting"))
    progress: Progress | None = None
    mail: list[Message] = []  # taken from the bus, and not yet known to have been read


class RemoteRecord:
    """A phase's stored dealings with workers: the open offer, the last files and unread mail."""

    def __init__(self, store: Store, phase: str) -> None:
        self._store, self._key = store, f"remote:{phase}"
        self._mailbox = Bus(store.bus).mailbox(phase)
        self._lock = threading.Lock()
        self.stored = _Stored.model_validate_json(store.recall(self._key) or "{}")

    def update(self, **changes: object) -> None:
        with self._lock:
            stored = self.stored.model_copy(update=changes)
            self._store.remember(self._key, stored.model_dump_json())
            self.stored = stored

    def collect(self) -> list[Message]:
        """New mail. It is kept until a worker that has read it sends the agent's memory back."""
        with self._mailbox.collecting() as mail:
            if new := [message for message in mail if message not in self.stored.mail]:
                self.update(mail=[*self.stored.mail, *new])
        return new


def read_memory(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.glob("*.*") if re.match(MEMORY_NAME, path.name))
    return {path.name: path.read_bytes() for path in files}


def write_memory(folder: Path, memory: dict[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in memory.items():
        write_atomically(folder / name, data)
