"""The host's side of an agent that runs whole inside its sandbox: its ticket and its tools."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cosaw.agents.safe_dir import SafeDir
from cosaw.agents.supervisor import Supervisor
from cosaw.agents.tools.audit import Audit
from cosaw.agents.tools.server import ToolServer
from cosaw.context.query import Tool
from cosaw.errors import SandboxError
from cosaw.files import write_atomically
from cosaw.model.gateway.endpoint import Gateway, Route, Ticket
from cosaw.model.gateway.http_server import Exchange
from cosaw.model.ledger import Caller
from cosaw.stop import Stop

TOOLS_PATH = "/cosaw/mcp"


def address_file(log: Path) -> Path:
    """Where `cosaw mcp --role agent` learns how to reach the tools of the phase with this log."""
    return log.with_suffix(".address")


class ToolEndpoint:
    """What one agent reaches through the gateway's socket, apart from the model."""

    def __init__(
        self, gateway: Gateway, supervisor: Supervisor, extra: Sequence[Tool[Any]]
    ) -> None:
        self._gateway, self._limit = gateway, supervisor.settings.context
        self._context = context = supervisor.context
        self._errors: list[Exception] = []
        self._calling: set[Exchange] = set()
        self.tools = ToolServer(
            [*supervisor.tools.tools, *extra],
            Audit(context.folder / "audit.jsonl", context.phase),
            min(self._limit // 16, 6_000),
            self._errors.append,
        )

    @property
    def url(self) -> str:
        if (url := self._context.workspace.sandbox.url) is None:
            raise SandboxError(f"The sandbox of {self._context.phase} has no way to the gateway.")
        return url

    @property
    def busy(self) -> bool:
        """A tool is running for the agent, whose silence is then no stall."""
        return bool(self._calling)

    def admit(self, caller: Caller, stop: Stop, route: Route) -> Ticket:
        ticket = self._gateway.admit(caller, stop, self._limit, route)
        address = {"socket": str(self._gateway.socket), "token": ticket.token}
        write_atomically(address_file(self._context.log), json.dumps(address), mode=0o600)
        return ticket

    def safe_dir(self, name: str) -> SafeDir:
        workspace = self._context.workspace
        return SafeDir(workspace.private, workspace.sandbox.private, name)

    def route(self, exchange: Exchange) -> None:
        if exchange.route != TOOLS_PATH:
            exchange.read_body()
            exchange.send_json({}, 404)
            return
        self._calling.add(exchange)
        try:
            self.tools.answer(exchange)
        finally:
            self._calling.discard(exchange)

    def check(self, ticket: Ticket) -> None:
        """Raise what the agent could not be left to deal with, such as a spent budget."""
        if self._errors:
            raise self._errors.pop()
        if ticket.refusal:
            raise ticket.refusal

    def close(self) -> None:
        address_file(self._context.log).unlink(missing_ok=True)
