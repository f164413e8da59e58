"""The arguments that several commands share, with their help."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from cosaw.errors import InputError

RunId = Annotated[
    str | None, Parameter(help="The run's id, or the end of it (default: the newest).")
]
Repo = Annotated[str, Parameter(help="The repository's folder or git URL (default: here).")]
Json = Annotated[bool, Parameter(help="Print the result as JSON.")]


@Parameter(name="*")
@dataclass(kw_only=True)
class Options:
    """Settings that have a flag. The others are in docs/reference/settings.md.

    Args:
        into: The branch to land on (default: dev).
        verify: The project's check, such as "pytest -q".
        setup: The command that prepares a worktree, such as "npm ci".
        agents: The most agents that work at once (default: 16).
        agent: Which agent writes the code (default: builtin).
        sandbox: Where code that a model wrote runs (default: auto). host is no sandbox.
        image: The Docker image for the sandbox.
        pool: A Prefect work pool whose workers run the agents.
        model: One model for every role, as NAME or PROVIDER:NAME.
        effort: How hard every role's model thinks (default: each role's own).
        budget: The most that the run may spend, in dollars (default: 25).
        approve: Wait for your approval after planning.
        pr: Start from the remote, push one branch and open a pull request.
    """

    into: str | None = None
    verify: str | None = None
    setup: str | None = None
    agents: int | None = None
    agent: Literal["builtin", "claude", "codex", "command"] | None = None
    sandbox: Literal["auto", "docker", "bwrap", "host"] | None = None
    image: str | None = None
    pool: str | None = None
    model: str | None = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    budget: float | None = None
    approve: bool | None = None
    pr: bool | None = None


def flags(options: Options | None) -> dict[str, Any]:
    return asdict(options) if options else {}


def read_goal(goal: str | None, file: Path | None = None) -> str | None:
    from cosaw.plan.limits import MAX_BYTES
    from cosaw.plan.source import decode, read_text

    if goal and file:
        raise InputError("Give the goal as text or with --goal-file, not both.")
    if file:
        return read_text(file)
    return decode(sys.stdin.buffer.read(MAX_BYTES), "The goal") if goal == "-" else goal
