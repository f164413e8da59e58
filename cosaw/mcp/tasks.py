"""The overseer's tools for builds. Docstrings and descriptions here are read by a model."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from cosaw import api, detached
from cosaw.apps import record
from cosaw.config.load import load_settings
from cosaw.deployments import approve
from cosaw.detached import BuildJob, FollowJob
from cosaw.errors import InputError
from cosaw.git.location import locate
from cosaw.mcp import answers, reading
from cosaw.mcp.answers import Done, Phases, RunLine, Runs, RunStatus, Started, Text
from cosaw.mcp.typed import Input, TypedTool
from cosaw.plan.limits import MAX_BYTES
from cosaw.report.result import report
from cosaw.request import BuildRequest
from cosaw.run import user_input
from cosaw.run.undo import undo_request
from cosaw.state.records import PhaseState
from cosaw.store import runs
from cosaw.store.bus import MAX_TEXT
from cosaw.store.questions import open_questions
from cosaw.store.store import Store
from cosaw.text import one_line

MAX_WAIT = 50  # seconds; many clients give up on a call after 60
_WATCH = "Call cosaw_task_status with `wait` until it is no longer running."


class SpendingInput(Input):
    """Limits on a new run."""

    budget: float | None = Field(
        None, gt=0, description="Dollars for the whole run. At most, and by default, the user's."
    )
    approve: bool = Field(False, description="Pause after planning, for cosaw_task_approve.")


class PlanInput(Input):
    """A plan, as a file or as text."""

    plan: str | None = Field(
        None,
        description="A plan file in the repository: cosaw's YAML or JSON, Spec Kit's tasks.md or "
        "Task Master's tasks.json.",
    )
    plan_text: str | None = Field(
        None,
        max_length=MAX_BYTES,
        description="A plan as YAML: `goal`, `verify` (the project's check), and `phases`, each "
        "with `id`, `title`, a `brief` that stands alone, and optionally `depends_on`.",
    )


class LaunchInput(SpendingInput, PlanInput):
    """What to build."""

    goal: str | None = Field(
        None,
        description="What to build, and how to tell that it is done. The planner sees only this "
        "and the repository's last commit. Not needed with a plan.",
    )
    attach: list[str] = Field([], description="Screenshots and documents in the repository.")
    plan_only: bool = Field(False, description="Stop after planning.")
    into: str | None = Field(None, description="The branch to land on. By default, dev.")
    verify: str | None = Field(None, description="The project's check, such as `pytest -q`.")
    setup: str | None = Field(None, description="The command that installs its dependencies.")
    agents: int | None = Field(None, ge=1, le=256, description="How many work at once.")


class RunInput(Input):
    """Names a run."""

    run: str | None = Field(None, description="The run's id. By default, the newest.")
    app: str | None = Field(None, description="For a run that builds an app: the app's name.")


class StatusInput(RunInput):
    """A run, and how long to wait for it."""

    wait: float = Field(
        0, ge=0, le=MAX_WAIT, description="Seconds to wait for the run to end or to need you."
    )


class ListRunsInput(Input):
    """Which page of runs to list."""

    offset: int = Field(0, ge=0)


class ListPhasesInput(RunInput):
    """Which of a run's phases to list."""

    state: PhaseState | None = Field(None, description="Only the phases in this state.")
    offset: int = Field(0, ge=0)


class ReadTextInput(RunInput):
    """Which text of a run to read."""

    what: reading.Subject = Field(
        description="`report`, the whole outcome; `notes`, what earlier builds learnt; "
        "`plan`, or a planning document; `story`, the run's events; `bus`, the "
        "messages; `phase`, one phase's brief, summary and failure; `agent`, all its agent did."
    )
    phase: str | None = Field(None, description="The phase's id, for `phase` and `agent`.")
    offset: int | None = Field(
        None, ge=0, description="In characters. By default, a document's start or a log's end."
    )


class SendMessageInput(RunInput):
    """A message for agents."""

    to: str = Field(description="A phase's id, or `all`.")
    text: str = Field(max_length=MAX_TEXT)


class AnswerInput(RunInput):
    """The answer to one of a run's open questions."""

    phase: str = Field(description="As cosaw_task_status gives it with the question.")
    text: str = Field(max_length=MAX_TEXT)


class CancelInput(RunInput):
    """A run to stop, or one of its phases to drop."""

    phase: str | None = Field(
        None, description="Let the run go on, and drop only this phase and those that need it."
    )


class ApproveInput(RunInput):
    """A decision on a plan."""

    decision: Literal["approve", "revise", "reject"]
    comment: str = Field("", description="With `revise`: what the planner should change.")


class ResumeInput(RunInput, PlanInput):
    """How to go on with a run."""

    retry: list[str] = Field([], description="Failed phases to try again, by id.")
    hint: str = Field("", max_length=MAX_TEXT, description="What their agents should do otherwise.")
    budget: float | None = Field(
        None, gt=0, description="New dollars for the whole run, at most the user's setting."
    )


class UndoInput(RunInput):
    """What to revert."""

    phases: list[str] = Field([], description="Landed phases, by id. By default, the whole run.")


class BuildTools:
    """The tools that start, watch and steer one repository's builds."""

    def __init__(self, repo: str | Path) -> None:
        self._repo = locate(repo)

    def tools(self) -> list[TypedTool]:
        return [
            TypedTool("cosaw_task_launch", self.launch),
            TypedTool("cosaw_task_status", self.status, read_only=True),
            TypedTool("cosaw_task_list", self.runs, read_only=True),
            TypedTool("cosaw_task_phases", self.phases, read_only=True),
            TypedTool("cosaw_task_read", self.read, read_only=True),
            TypedTool("cosaw_task_approve", self.approve),
            TypedTool("cosaw_task_answer", self.answer),
            TypedTool("cosaw_task_resume", self.resume),
            TypedTool("cosaw_task_follow", self.follow),
            TypedTool("cosaw_task_cancel", self.cancel),
            TypedTool("cosaw_task_undo", self.undo),
            TypedTool("cosaw_bus_send", self.send),
        ]

    def launch(self, given: LaunchInput) -> Started:
        """Start building a goal or a plan in this repository. It spends the user's money, returns
        as soon as the input is accepted, and goes on if you disconnect."""
        if not (given.goal or "").strip() and given.plan is None and given.plan_text is None:
            raise InputError("Give a `goal`, a `plan` or a `plan_text`.")
        flags = given.model_dump(include={"into", "verify", "setup", "agents"})
        request = BuildRequest(
            repo=self._repo,
            goal=given.goal,
            plan_only=given.plan_only,
            attach=[_file_in(self._repo, each, "Each of `attach`") for each in given.attach],
            flags=flags | spending(self._repo, given.budget, given.approve),
            **_plan(self._repo, given),
        )
        return Started(run=detached.launch(BuildJob(request=request)), next=_WATCH)

    def status(self, given: StatusInput) -> RunStatus:
        """How a run stands, and what it needs from you. Only `landed` means that all is done."""
        with self._opened(given) as store:
            wait_while(lambda: _needs_nothing(store), given.wait)
            latest = next((reading.story_line(event) for event in store.events()[-1:]), "")
            return answers.status_of(report(store), reading.is_asking(store), latest)

    def runs(self, given: ListRunsInput) -> Runs:
        """This repository's runs, newest first."""
        ids, page = answers.page_of(runs.run_ids(self._repo)[::-1], given.offset)
        results = (api.status(run, self._repo) for run in ids)
        lines = [RunLine(run=r.run, state=r.state, goal=one_line(r.goal)) for r in results]
        return Runs(runs=lines, **page)

    def phases(self, given: ListPhasesInput) -> Phases:
        """A run's phases in the plan's order, a page at a time."""
        with self._opened(given) as store:
            found = report(store).phases
        wanted = [phase for phase in found if given.state in (None, phase.state)]
        shown, page = answers.page_of(wanted, given.offset)
        return Phases(phases=[answers.phase_line(phase) for phase in shown], **page)

    def read(self, given: ReadTextInput) -> Text:
        """One page of a run's plan, documents or logs."""
        with self._opened(given) as store:
            text = reading.text_of(store, given.what, given.phase)
        return answers.text_page(text, given.offset, tail=given.what in reading.LOGS)

    def send(self, given: SendMessageInput) -> Done:
        """Steer a phase's agent, or every agent. The message arrives at the agent's next turn, as
        the user's decision: it outranks the briefs, also for reviewers, and may change the plan."""
        with self._opened(given) as store:
            return Done(run=store.id, done=user_input.send(store, given.to, given.text))

    def answer(self, given: AnswerInput) -> Done:
        """Answer an open question. It counts as the user's decision, so ask them unless you know
        their answer. A run that has stopped acts on it at cosaw_task_resume."""
        with self._opened(given) as store:
            return Done(run=store.id, done=user_input.answer(store, given.phase, given.text))

    def approve(self, given: ApproveInput) -> Done:
        """Answer a run that is awaiting approval: build its plan, have it planned again, or stop.
        If the user wanted to see the plan, ask them first."""
        if given.decision == "approve" and given.comment.strip():
            raise InputError("Only the planner reads a comment: choose `revise`, or leave it out.")
        with self._opened(given) as store:
            done = approve.answer(store, given.decision, given.comment)
            then = _WATCH if runs.is_driven(store) else "cosaw_task_resume acts on it."
            return Done(run=store.id, done=f"{done} {then}")

    def resume(self, given: ResumeInput) -> Started:
        """Carry on with a run that is planned, stopped or failed; nothing is paid for twice. A
        failed phase runs again only if `retry` names it. A plan given here replaces the run's."""
        with self._opened(given) as store:
            # Its process tidies up for a moment after the ending is stored.
            wait_while(lambda: bool(store.run.ending) and runs.is_driven(store), 10)
        request = BuildRequest(
            repo=store.repo,
            run=store.id,
            retry=given.retry,
            hint=given.hint,
            flags=spending(store.repo, given.budget),
            **_plan(store.repo, given),
        )
        job = BuildJob(request=request, app=given.app, action="resume")
        return Started(run=detached.launch(job), next=_WATCH)

    def follow(self, given: RunInput) -> Started:
        """Watch the run's pull request until it is merged or closed. Failed CI, and comments by
        people with write access, are mended, pushed and answered within the run's budget."""
        with self._opened(given) as store:
            job = FollowJob(repo=store.repo, follow=store.id)
        return Started(run=detached.launch(job), next="It goes on until cosaw_task_cancel.")

    def cancel(self, given: CancelInput) -> Done:
        """Stop a run. What has landed stays, and the rest is kept for cosaw_task_resume."""
        with self._opened(given) as store:
            if given.phase is not None:
                user_input.drop(store, given.phase)
                return Done(run=store.id, done=f"Dropped {given.phase}, with those that need it.")
            followed = runs.is_followed(store)
            state = api.cancel(store.id, store.repo, wait=0).state
        told = state == "running" or followed
        done = "It was told to stop." if told else f"It is not running: {state}."
        return Done(run=store.id, done=done)

    def undo(self, given: UndoInput) -> Started:
        """Revert a run's landed work with one new commit, which has to pass the checks. The
        requirements and scenarios of that work go with it. Do this only if the user asks."""
        with self._opened(given) as store:
            wait_while(lambda: bool(store.run.ending) and runs.is_driven(store), 10)
        request = undo_request(store.repo, given.run, given.phases, {})
        job = BuildJob(request=request, app=given.app, action="resume")
        return Started(run=detached.launch(job), next=_WATCH)

    def _opened(self, given: RunInput) -> "closing[Store]":
        repo = record.load(given.app).source if given.app is not None else self._repo
        known = runs.run_ids(repo)
        if given.run and given.run not in known and (reason := detached.late_refusal(given.run)):
            raise InputError(f"Run {given.run} was refused. {reason}")
        if not known:
            raise InputError(f"There is no run in {repo}. Start one with cosaw_task_launch.")
        return api.opened(given.run, repo)


def spending(repo: Path | None, budget: float | None, approve: bool = False) -> dict[str, Any]:
    """The client is a model, so it may only be more careful than the user's settings."""
    if budget is not None and budget > (most := load_settings(repo).budget):
        raise InputError(
            f"The user's settings allow a run at most ${most:g}. Only the user can raise that, "
            "with `budget` in their own cosaw.toml or with COSAW_BUDGET."
        )
    return {"budget": budget, "approve": approve or None}


def wait_while(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and condition():
        time.sleep(0.1)


def _needs_nothing(store: Store) -> bool:
    waits = reading.is_asking(store) or open_questions(store)
    return runs.is_driven(store) and not store.run.ending and not waits


def _plan(repo: Path, given: PlanInput) -> dict[str, Any]:
    if given.plan is None:
        return {"plan_text": given.plan_text}
    if given.plan_text is not None:
        raise InputError("Give `plan` or `plan_text`, not both.")
    return {"plan": _file_in(repo, given.plan, "`plan`", " Or give the plan as `plan_text`.")}


def _file_in(repo: Path, name: str, what: str, advice: str = "") -> Path:
    """The client is a model, so it cannot name a file of the user's outside the repository."""
    path = (repo / name).resolve()
    if not path.is_relative_to(repo) or not path.is_file():
        raise InputError(f"{what} must be a file in {repo}.{advice}")
    return path
