"""The host's side of an agent that runs whole inside its sandbox: gateway, tools and log."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cosaw.agents.base import Desk
from cosaw.agents.desk_tools import DeskTools
from cosaw.agents.locker import Locker
from cosaw.agents.log import Log
from cosaw.agents.worktree_files import WorktreeFiles
from cosaw.context.question import Tool
from cosaw.errors import SandboxError
from cosaw.mcp.audit import Audit
from cosaw.mcp.serving import ToolServer
from cosaw.model.door import Door
from cosaw.model.gateway import Gateway, Route, Ticket
from cosaw.model.ledger import Caller
from cosaw.settings import Settings
from cosaw.stop import Stop

TOOLS_PATH = "/cosaw/mcp"


def address_file(log: Path) -> Path:
    """Where `cosaw mcp --role agent` learns how to reach the desk of the phase with this log."""
    return log.with_suffix(".address")


class Office:
    """A run's gateway, on a socket whose path is short enough to be one."""

    def __init__(self, door: Door, settings: Settings) -> None:
        self.door, self.settings = door, settings
        self.socket = Path(tempfile.mkdtemp(prefix="cosaw-gateway-")) / "socket"
        self.gateway = Gateway(door, self.socket)

    def close(self) -> None:
        self.gateway.close()
        shutil.rmtree(self.socket.parent, ignore_errors=True)


class Post:
    """What one agent reaches through the forwarded socket, apart from the model."""

    def __init__(
        self,
        office: Office,
        desk: Desk,
        remember: Callable[[str, str], None] | None = None,
        extra: Sequence[Tool[Any]] = (),
    ) -> None:
        desk.folder.mkdir(parents=True, exist_ok=True)
        self.desk = desk
        self.log = Log(desk.log)
        self.files = WorktreeFiles(desk.workspace.path, desk.workspace.sandbox.workdir)
        self._office = office
        self._desk_tools = DeskTools(desk, remember)
        self.said = self._desk_tools.said
        self._errors: list[Exception] = []
        self._calling: set[int] = set()
        self.tools = ToolServer(
            [*self._desk_tools.tools, *extra],
            Audit(desk.folder / "audit.jsonl", desk.phase),
            min(office.settings.context // 16, 6_000),
            self._errors.append,
        )

    @property
    def url(self) -> str:
        if (url := self.desk.workspace.sandbox.url) is None:
            raise SandboxError(f"The sandbox of {self.desk.phase} has no way to the gateway.")
        return url

    @property
    def busy(self) -> bool:
        """A tool is running for the agent, whose silence is then no stall."""
        return bool(self._calling)

    def admit(self, caller: Caller, stop: Stop, route: Route) -> Ticket:
        office = self._office
        ticket = office.gateway.admit(caller, stop, office.settings.context, route)
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        with os.fdopen(os.open(address_file(self.desk.log), flags, 0o600), "w") as file:
            json.dump({"socket": str(office.socket), "token": ticket.token}, file)
        return ticket

    def locker(self, name: str) -> Locker:
        workspace = self.desk.workspace
        return Locker(workspace.private, workspace.sandbox.private, name)

    def route(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, bytes]:
        if path != TOOLS_PATH:
            return 404, b"{}"
        self._calling.add(threading.get_ident())
        try:
            return self.tools.answer(method, headers, body)
        finally:
            self._calling.discard(threading.get_ident())

    def check(self) -> None:
        """Raise what a tool could not tell the agent to deal with, such as a spent budget."""
        if self._errors:
            raise self._errors.pop()

    def close(self) -> None:
        address_file(self.desk.log).unlink(missing_ok=True)
        self.log.close()
