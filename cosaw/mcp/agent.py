"""`cosaw mcp --role agent`: one phase's reporting, bus, advisor and completion, over stdio."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import httpx2
from pydantic import BaseModel

from cosaw.agents.base import AgentContext
from cosaw.agents.tool_endpoint import TOOLS_PATH, address_file
from cosaw.agents.tools.audit import Audit
from cosaw.agents.tools.reporting import command_tools
from cosaw.agents.tools.server import ToolServer
from cosaw.agents.tools.shared import SharedTools
from cosaw.context.query import Tool, ToolError
from cosaw.stop import Stop
from cosaw.store import runs
from cosaw.store.bus import Bus

if TYPE_CHECKING:
    from cosaw.workspace.workspace import Workspace

_ANSWER_TOKENS = 6_000


def serve(repo: Path, run: str | None, phase: str) -> None:
    """Serve until standard input closes. An unknown run or phase raises `InputError`."""
    with closing(runs.find(repo, run)) as store:
        store.phase(phase)
    mailbox, log = Bus(store.bus).mailbox(phase), store.log(phase)
    # The bus takes any writer. The ledger and the outcome belong to the process that drives the
    # run, so the other calls go to it, and this one needs no workspace and no advisor.
    unused: Callable[..., Any] = lambda *_: None  # noqa: E731
    agent_context = AgentContext(
        phase, cast("Workspace", None), log.parent, log, mailbox, unused, Stop()
    )
    offered: list[Tool[Any]] = [
        *SharedTools(agent_context, unused).tools,
        *command_tools(mailbox, unused),
    ]
    tools = [
        tool
        if tool.name in ("send", "inbox")
        else replace(tool, run=partial(_forward, address_file(log), tool.name))
        for tool in offered
        if tool.name != "install"
    ]
    ToolServer(tools, Audit(store.folder / "audit.jsonl", phase), _ANSWER_TOKENS).serve_stdio()


def _forward(file: Path, tool: str, given: BaseModel) -> str:
    params = {"name": tool, "arguments": given.model_dump()}
    try:
        address = json.loads(file.read_bytes())
        with httpx2.Client(transport=httpx2.HTTPTransport(uds=address["socket"])) as client:
            response = client.post(
                f"http://cosaw{TOOLS_PATH}",
                json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
                headers={
                    "authorization": f"Bearer {address['token']}",
                    "accept": "application/json, text/event-stream",
                },
                timeout=None,
            )
        result = response.raise_for_status().json()["result"]
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise ToolError(
            f"`{tool}` works only while the phase's outside agent is at work, and none is. "
            "`cosaw status` shows the phase."
        ) from error
    text = str(result["content"][0]["text"])
    if result.get("isError"):
        raise ToolError(text)
    return text
