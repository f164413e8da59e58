"""What an overseer is told. Every list and text has a bound, so no answer grows with the run."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypeVar

from pydantic import BaseModel, Field

from cosaw.report.result import PhaseResult, Result, RunState
from cosaw.state.records import PhaseState
from cosaw.store.questions import Question
from cosaw.text import clip, one_line, plain

T = TypeVar("T")

FEW = 5
PAGE = 20
PAGE_CHARACTERS = 6_000
_UNDER_WAY = ("working", "reviewing", "queued")

State = RunState | Literal["awaiting approval"]


class Started(BaseModel):
    """A run that has been accepted."""

    run: str
    next: str


class Done(BaseModel):
    """What a call has done to a run."""

    run: str
    done: str


class PhaseLine(BaseModel):
    """One phase, in short."""

    id: str
    state: PhaseState
    title: str
    attempts: int = 0
    reason: str = ""


class RunStatus(BaseModel):
    """How a run stands."""

    run: str
    state: State
    reason: str = ""
    next: str = ""
    phases: dict[str, int] = Field({}, description="How many phases are in each state.")
    under_way: list[PhaseLine] = Field([], description=f"The first {FEW}.")
    failed: list[PhaseLine] = Field([], description=f"The first {FEW}.")
    questions: list[Question] = Field([], description=f"The first {FEW} that wait for an answer.")
    requirements: dict[str, int] = Field({}, description="How many are met, unmet or unverified.")
    latest: str = Field("", description="The last line of the run's story.")
    notes: list[str] = Field([], description=f"The last {FEW}.")
    cost: float = Field(description="Dollars spent.")
    budget: float
    unpriced_tokens: int = 0
    seconds: int
    into: str = Field(description="The branch that work lands on.")
    commit: str | None = Field(None, description="The last commit that landed.")
    url: str | None = Field(None, description="The run's page in the Prefect UI.")
    pull_request: str | None = None


class RunLine(BaseModel):
    """One run, in short."""

    run: str
    state: RunState
    goal: str


class Page(BaseModel):
    """One page of a longer answer."""

    total: int
    next_offset: int | None = Field(None, description="Where the next page begins, if any does.")


class Runs(Page):
    """A page of runs."""

    runs: list[RunLine]


class Phases(Page):
    """A page of phases."""

    phases: list[PhaseLine]


class Text(Page):
    """A page of text."""

    offset: int
    text: str


def page_of(items: Sequence[T], offset: int) -> tuple[Sequence[T], dict[str, int | None]]:
    end = offset + PAGE
    return items[offset:end], {"total": len(items), "next_offset": end if items[end:] else None}


def text_page(text: str, offset: int | None, *, tail: bool) -> Text:
    """With no offset: the start, or with `tail` the end."""
    if offset is None:
        offset = max(0, len(text) - PAGE_CHARACTERS) if tail else 0
    end = offset + PAGE_CHARACTERS
    more = end if end < len(text) else None
    return Text(total=len(text), next_offset=more, offset=offset, text=plain(text[offset:end]))


def phase_line(phase: PhaseResult) -> PhaseLine:
    return PhaseLine(
        id=phase.id,
        state=phase.state,
        title=one_line(phase.title, 60),
        attempts=phase.attempts,
        reason=one_line(phase.reason, 200),
    )


def status_of(result: Result, waiting: bool, latest: str) -> RunStatus:
    questions = result.questions[:FEW]
    state: State = "awaiting approval" if waiting and result.state == "running" else result.state
    failed = [phase for phase in result.phases if phase.state == "failed"]
    step = _NO_PHASE_FAILED if state == "failed" and not failed else _NEXT[state]
    return RunStatus(
        run=result.run,
        state=state,
        reason=clip(plain(result.reason), 400),
        next=_ANSWER if questions else step,
        questions=[
            e.model_copy(update={"question": clip(plain(e.question), 600)}) for e in questions
        ],
        phases=Counter(phase.state for phase in result.phases),
        requirements=Counter(each.state for each in result.requirements),
        under_way=[phase_line(p) for p in result.phases if p.state in _UNDER_WAY][:FEW],
        failed=[phase_line(phase) for phase in failed[:FEW]],
        latest=one_line(latest, 200),
        notes=[one_line(note, 200) for note in result.notes[-FEW:]],
        cost=round(result.cost, 2),
        budget=result.budget,
        unpriced_tokens=result.unpriced_tokens,
        seconds=round(result.seconds),
        into=result.into,
        commit=result.commit,
        url=result.url,
        pull_request=result.pull_request,
    )


_ANSWER = "Call cosaw_task_answer for each question, and then cosaw_task_resume if it has stopped."
_NO_PHASE_FAILED = (
    "No phase is to blame. Read the `story`, then resume or ask for a further change."
)
_NEXT: dict[State, str] = {
    "running": "It needs nothing from you. Ask again with `wait`.",
    "awaiting approval": "Read the plan with cosaw_task_read, then call cosaw_task_approve.",
    "planned": "Read the plan with cosaw_task_read. cosaw_task_resume builds it.",
    "landed": "",
    "failed": "Read a failed phase with cosaw_task_read, then call cosaw_task_resume with `retry` "
    "and a `hint`.",
    "stopped": "Its work is kept. cosaw_task_resume carries on, once the reason is dealt with.",
    "refused": "Mend what the reason names, then launch again.",
}
