"""What is stored about each app. The engine is brought into line with it, never the reverse."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import Field

from cosaw.errors import InputError
from cosaw.files import write_atomically
from cosaw.paths import state_dir
from cosaw.record import Record
from cosaw.spelling import quoted

FORMAT = 1
FILE = "app.json"
LOOPBACK = "127.0.0.1"
# Safe as a folder, also where case is ignored, and in the name of an image or a container.
_NAME = re.compile(r"(?=.{1,32}\Z)[a-z0-9]+(-[a-z0-9]+)*")


class AppChange(Record):
    """One `new` or `change`. Its work lands on a branch of its own."""

    number: int
    goal: str
    run: str
    parent: int | None  # the version that was live when it began
    commit: str | None = None  # set when it first goes live, which makes it a version

    @property
    def branch(self) -> str:
        return branch_of(self.number)


class App(Record):
    """The stored record of an app: its address, its changes and which one is live."""

    format: int = FORMAT
    name: str
    id: str  # keeps its containers and data apart from those of any other app of this name
    goal: str
    host: str
    port: int
    internet: bool
    proxy_image: str
    changes: list[AppChange] = Field(default_factory=list)
    live: int | None = None
    stopped: bool = False
    problem: str = ""

    @property
    def source(self) -> Path:
        return source_of(self.name)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK if self.host == '0.0.0.0' else self.host}:{self.port}"

    @property
    def versions(self) -> dict[int, AppChange]:
        return {change.number: change for change in self.changes if change.commit}

    @property
    def current(self) -> AppChange | None:
        return None if self.live is None else self.versions[self.live]

    @property
    def pending(self) -> AppChange | None:
        """The last change, unless it has been live."""
        return next((change for change in self.changes[-1:] if not change.commit), None)

    @property
    def next_number(self) -> int:
        return len(self.changes) + 1

    def saved(self, **changes: Any) -> Self:
        """Replace the record in one step, so that a crash leaves the old one or the new."""
        app, path = self.model_copy(update=changes), folder_of(self.name) / FILE
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, app.model_dump_json(indent=2), sync=True)
        return app


def branch_of(number: int) -> str:
    return f"v{number}"


def folder_of(name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{quoted(name)} is not an app's name. Use up to 32 lower-case letters and digits, "
            "with single dashes between words, such as my-clock."
        )
    return _home() / name


def source_of(name: str) -> Path:
    return folder_of(name) / "source"


def names() -> list[str]:
    return sorted(path.parent.name for path in _home().glob(f"*/{FILE}"))


def load(name: str) -> App:
    path = folder_of(name) / FILE
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise InputError(f"The app {name} was written by a newer cosaw. Upgrade cosaw.")
        return App.model_validate(data)
    except FileNotFoundError:
        known = f"There {'are' if names()[1:] else 'is'}: {', '.join(names()[:20])}."
        advice = known if names() else 'Make one with: cosaw app new NAME "what it does"'
        raise InputError(f"There is no app {name}. {advice}") from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Mend it, or restore it from a backup.") from error


def ports_of_others(name: str) -> set[int]:
    return {load(other).port for other in names() if other != name}


@contextmanager
def claimed(name: str) -> Iterator[None]:
    """Be the one command that changes the app. The kernel drops the claim if the process dies."""
    try:
        # `is_busy` holds the lock for an instant, so one refusal proves nothing.
        held = _lock(name).acquire(timeout=0.5)
    except Timeout:
        raise InputError(
            f"Another command is at work on {name}. Wait for it, or if it is building, stop it "
            f"with: cosaw app cancel {name}"
        ) from None
    with held:
        yield


def is_busy(name: str) -> bool:
    try:
        with _lock(name).acquire(timeout=0.1, poll_interval=0.01):
            return False
    except Timeout:
        return True


def _lock(name: str) -> FileLock:
    """Beside the app's folder, so that removing the app does not remove the claim."""
    return FileLock(folder_of(name).with_suffix(".lock"))


def _home() -> Path:
    home = state_dir() / "apps"
    home.mkdir(exist_ok=True)
    return home
