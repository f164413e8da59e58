"""What every coding agent is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic import BaseModel

from cosaw.context.query import Tool
from cosaw.errors import CosawError
from cosaw.stop import Stop

if TYPE_CHECKING:
    from cosaw.agents.supervisor import Supervisor
    from cosaw.store.bus import Mailbox
    from cosaw.workspace.workspace import Workspace


class AgentRequest(BaseModel, frozen=True):
    """One stretch of an agent's work. It holds all that another host would need."""

    phase: str
    session: int  # a new number means a fresh agent
    round: int  # 0 for the brief, then one more for each `feedback`
    base: str  # the commit that the work is measured against
    start: str  # the commit whose files the worktree holds when this stretch begins
    shared: str  # the part of the brief that every phase of the run has in common
    brief: str
    subject: str = ""  # of the commit, unless the agent gives one
    summary: str = ""  # of the commit, as the previous round left it
    feedback: str = ""  # findings or a failed check, for the agent that did the work
    strong: bool = False  # use the advisor's model
    draft: bool = False  # it is sure to be called back, to test against the work that it uses
    follow_up: int = 0  # counts cosaw's further questions within one round

    @property
    def key(self) -> int | str:
        """What tells this request from the session's others."""
        return f"{self.round}.{self.follow_up}" if self.follow_up else self.round


Cause = Literal[
    "no_progress",  # it went round in a loop, also after it was told so
    "turn_limit",
    "cut_off",  # its replies kept passing the output limit
    "no_completion",  # it kept stopping without saying that it was done
    "error",  # the model or the agent's program failed
]


class AttemptFailed(CosawError):
    """The agent cannot go on. It ends the attempt, and not the run."""

    def __init__(self, message: str, cause: Cause = "error") -> None:
        super().__init__(message)
        self.cause: Cause = cause


class Outcome(BaseModel, frozen=True):
    """How an agent's work on one request ended."""

    status: Literal["complete", "asking", "blocked", "failed"]
    message: str  # its final words without the completion line, its question, or why it ended
    dispute: str = ""  # its argument against blocking findings that it did not act on
    cause: Cause = "error"  # why it failed; without meaning for another status


@dataclass(frozen=True)
class AgentContext:
    """The surroundings of one agent."""

    phase: str
    workspace: "Workspace"
    folder: Path  # this session's own folder in the store, for its transcript
    log: Path  # the phase's readable log, which `cosaw logs` and `cosaw attach` show
    mailbox: "Mailbox"
    consult: Callable[[str, str], str]  # (persona, question) -> the advisor's answer
    stop: Stop
    external_tools: Sequence[Tool[Any]] = ()  # the user's MCP servers, and `fetch`
    attachments: Path | None = None  # the folder with the files that came with the goal


class AgentFactory(Protocol):
    """One kind of agent, ready to serve one run."""

    @property
    def mounts(self) -> tuple[Path, ...]:
        """What its sandbox must be able to read."""

    @property
    def socket(self) -> Path | None:
        """The gateway, for an agent that runs inside the sandbox."""

    def create(self, agent_context: AgentContext) -> "Supervisor": ...

    def close(self) -> None: ...
