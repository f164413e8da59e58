"""The end of an agent's work: it hears what is left out, and its files and message are taken."""

from pathlib import Path

from pydantic import BaseModel, ByteSize

from cosaw.agents.base import AgentRequest, Outcome
from cosaw.agents.supervisor import Supervisor
from cosaw.files import write_atomically
from cosaw.git.commit_message import commit_message, split_claim
from cosaw.git.repository import Git
from cosaw.prompts import render
from cosaw.text import clip, one_line, plain
from cosaw.workspace.left_out import kept_ref
from cosaw.workspace.snapshot import Snapshot, by_folder
from cosaw.workspace.workspace import Workspace

FOLLOW_UPS = 2  # in one round, since a build may give its output a new name each time


class AgentResult(BaseModel, frozen=True):
    """The result of one request to an agent."""

    outcome: Outcome
    tree: str
    left_out: list[str] = []  # files that are not in the tree, though someone might expect them
    kept: str | None = None  # the ref that holds them
    refused: str = ""  # feedback for the agent, if the work cannot be committed as it is
    subject: str = ""  # with `summary`, the commit message that the user's hooks saw
    summary: str = ""


class _FollowUp(BaseModel, frozen=True):
    """The last time that an agent was told of left-out files. It is stored before it is sent."""

    round: int = -1
    number: int = 0
    feedback: str = ""
    told: list[str] = []  # in this round and earlier ones
    outcome: Outcome | None = None  # what the agent had said by then
    tree: str = ""  # and written


def inherit_left_out(git: Git, run: str, request: AgentRequest) -> str:
    """The agent's ref for left-out files. One that goes on from another's work gets those too."""
    ref, last = (kept_ref(run, request.phase, request.session - back) for back in (0, 1))
    goes_on = request.round == 0 and request.start != request.base
    if goes_on and not git.resolve(ref) and (kept := git.resolve(last)):
        git("update-ref", ref, kept)
    return ref


def work_and_follow_up(
    agent: Supervisor, workspace: Workspace, request: AgentRequest, folder: Path
) -> Outcome:
    """Let the agent work, then tell it of files that would be left out, so that it can insist."""
    file = folder / "follow-up.json"
    last = _FollowUp.model_validate_json(file.read_bytes() if file.exists() else "{}")
    if last.round != request.round:
        last = _FollowUp(round=request.round, told=last.told)
    if last.told:
        workspace.restage()  # A checkout forgets which files need `git add -f`.
    while True:
        more = {"follow_up": last.number, "feedback": last.feedback} if last.number else {}
        outcome = agent.work(request.model_copy(update=more))
        if outcome.status != "complete":
            return outcome
        snapshot = workspace.snapshot()
        if before := last.outcome:
            message = before.message if snapshot.tree == last.tree else outcome.message
            dispute = outcome.dispute or before.dispute
            outcome = Outcome(status="complete", message=message or before.message, dispute=dispute)
        news = _news(snapshot, set(last.told))
        if not news or last.number == FOLLOW_UPS or "too large" in snapshot.reasons.values():
            return outcome
        last = _FollowUp(
            round=request.round,
            number=last.number + 1,
            feedback=render("run/left_out", files=news),
            told=sorted({*last.told, *map(_shown, snapshot.reasons)}),
            outcome=outcome,
            tree=snapshot.tree,
        )
        workspace.restage()
        write_atomically(file, last.model_dump_json())


def hand_in(workspace: Workspace, run: str, request: AgentRequest, outcome: Outcome) -> AgentResult:
    """Take the workspace's files. Finished work must be within the limits, and pass the hooks."""
    snapshot, refused = workspace.snapshot(), ""
    subject, summary = commit_words(request, outcome)
    if outcome.status == "complete":
        message = commit_message(run, request.phase, subject, summary)
        refused = _size_refusal(workspace, snapshot)
        if not refused and (done := workspace.hooks(message)):
            if not done.ok:
                done = workspace.hooks(message) or done  # A formatter fails when it mends files.
            snapshot = workspace.snapshot()
            refused = _size_refusal(workspace, snapshot)
            if not done.ok:
                output = clip(plain(done.output), 3000) or "(no output)"
                refused = render("run/hook", output=output, message=message.strip())
    return AgentResult(
        outcome=outcome,
        tree=snapshot.tree,
        left_out=list(map(_shown, snapshot.left_out)),
        kept=snapshot.kept,
        refused=refused,
        subject=subject,
        summary=summary,
    )


def commit_words(request: AgentRequest, outcome: Outcome) -> tuple[str, str]:
    """The subject and the summary. The newest account of the change replaces earlier ones."""
    subject, summary = split_claim(outcome.message if outcome.status == "complete" else "")
    return subject or request.subject, summary or request.summary


def _news(snapshot: Snapshot, told: set[str]) -> dict[str, list[str]]:
    """The agent's left-out files of which it has not heard, by their reason."""
    files: dict[str, list[str]] = {}
    for name, reason in snapshot.reasons.items():
        if reason != "set-up" and _shown(name) not in told:
            files.setdefault(reason, []).append(_shown(name))
    return {reason: by_folder(names) for reason, names in files.items()}


def _size_refusal(workspace: Workspace, snapshot: Snapshot) -> str:
    names = [name for name, reason in snapshot.reasons.items() if reason == "too large"]
    if not names:
        return ""
    sizes = sorted((((workspace.path / n).lstat().st_size, n) for n in names), reverse=True)
    return render(
        "run/too_large",
        files=[(_shown(name), _bytes(size)) for size, name in sizes],
        size=_bytes(workspace.settings.change_size),
        text=_bytes(workspace.settings.change_text),
    )


def _bytes(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")


def _shown(name: str) -> str:
    return one_line(name, 4096)
