"""What every sandbox offers."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

from cosaw.sandbox.allow_list import AllowList
from cosaw.sandbox.label import Label, remove
from cosaw.stop import Stop

Limit = Literal["time", "memory", "disk"]


@dataclass(frozen=True)
class Spec:
    """What one sandbox is given: its folders, variables and connections."""

    name: str  # unique in the run; a leftover with this name is adopted or ended
    worktree: Path
    private: Path  # writable, and holds its HOME, temporary files and caches
    mounts: tuple[Path, ...] = ()  # read-only, at the same path inside
    env: Mapping[str, str] = field(default_factory=dict)
    hosts: AllowList | None = None  # what it may reach through the proxy; None is no network
    services: bool = False
    socket: Path | None = None  # a Unix socket on the host, reached inside at `Sandbox.url`


@contextmanager
def empty_spec(run: str, name: str) -> Iterator[Spec]:
    """The spec of a sandbox with no files, whose folders last until the block ends."""
    folder = Label.of(run, name).scratch()
    try:
        for part in ("work", "private"):
            (folder / part).mkdir()
        yield Spec(name, folder / "work", folder / "private")
    finally:
        remove(folder)


@dataclass(frozen=True)
class Completed:
    """The result of a command."""

    code: int
    output: str  # both streams, in order; the middle of a flood is left out
    seconds: float
    killed: Limit | None = None

    @property
    def ok(self) -> bool:
        return self.code == 0 and self.killed is None


class Sandbox(Protocol):
    """An isolated place in which commands run on one worktree."""

    workdir: str  # the worktree, as seen inside
    private: str  # the private folder, as seen inside
    url: str | None  # http://127.0.0.1:<port> inside, which leads to `Spec.socket`

    def run(
        self, command: str, *, timeout: float, stop: Stop, env: Mapping[str, str] | None = None
    ) -> Completed:
        """Run a shell command in the worktree. What it leaves in the background lives on."""

    def terminal(self, command: str, env: Mapping[str, str]) -> list[str]:
        """The arguments of a host program that runs `command` inside, on the caller's terminal."""

    def close(self) -> None:
        """End every process inside."""


class Sandboxes(Protocol):
    """One kind of sandbox, ready to serve one run."""

    run: str
    same_paths: bool  # every sandbox sees its worktree and private folder at the same two paths
    own_tools: bool  # the repository did not choose its programs

    @property
    def description(self) -> str:
        """For the user, such as "docker (python:3.12)"."""

    def open(self, spec: Spec, stop: Stop) -> Sandbox: ...


def run_alone(
    sandboxes: Sandboxes, command: str, timeout: float, stop: Stop, hosts: AllowList | None = None
) -> Completed:
    """Run a command in a sandbox of its own, which has no files."""
    with (
        empty_spec(sandboxes.run, f"alone {secrets.token_hex(4)}") as spec,
        closing(sandboxes.open(replace(spec, hosts=hosts), stop)) as sandbox,
    ):
        return sandbox.run(command, timeout=timeout, stop=stop)
