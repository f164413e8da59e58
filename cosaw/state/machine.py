"""A phase's state machine: what it does next, and what each event makes of it."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar, assert_never

from cosaw.git.change import Change
from cosaw.record import Record
from cosaw.state import events as ev
from cosaw.state.events import PhaseEvent
from cosaw.state.records import ENDED, AttemptRecord, PhaseRecord, PhaseState
from cosaw.text import one_line

Step = Literal["prepare", "work", "take used work", "review", "replan", "stop"]
R = TypeVar("R", bound=Record)

_STEPS: dict[PhaseState, Step] = {
    "waiting": "prepare",
    "preparing": "prepare",
    "ready": "work",
    "working": "work",
    "drafted": "take used work",
    "reviewing": "review",
    "queued": "review",
    "stuck": "replan",
}
_AFTER_PREPARING: dict[str, PhaseState] = {
    "writing": "ready",
    "drafted": "drafted",
    "finished": "reviewing",
}
# The events that can change the state of a phase that has ended.
_REOPENING = (ev.Resumed, ev.Retried, ev.Redefined, ev.Superseded, ev.Adopted)


@dataclass(frozen=True)
class Limits:
    """How often a phase may go wrong in each way."""

    attempts: int = 3
    rounds: int = 3
    repairs: int = 6  # a collision is not the agent's fault, so it costs no attempt
    faults: int = 2


def next_step(phase: PhaseRecord) -> Step:
    """What the phase's task does now."""
    return "stop" if phase.amended else _STEPS.get(phase.state, "stop")


def apply(phase: PhaseRecord, event: PhaseEvent, limits: Limits, now: float) -> PhaseRecord:
    """The phase after the event.

    A task can outlive its phase by a moment. What it then reports is kept, but reopens nothing.
    """
    after = _transition(phase, event, limits)
    may_change = ev.Unlanded if phase.landed else (ev.Landed, *_REOPENING)
    if phase.state in ENDED and not isinstance(event, may_change):
        after = _with(after, state=phase.state, reason=phase.reason)
    begun = after.state in ("working", "reviewing")
    return _with(
        after,
        started=after.started or (now if begun else None),
        ended=(phase.ended or now) if after.state in ENDED else None,
    )


def _transition(phase: PhaseRecord, event: PhaseEvent, limits: Limits) -> PhaseRecord:
    attempt = phase.attempt
    match event:
        case ev.Dispatched():
            return _with(phase, state="preparing")
        case ev.Prepared():
            return _with(phase, state=_AFTER_PREPARING[attempt.stage])
        case ev.SlotGranted():
            return _with(phase, state="working")
        case ev.SlotReturned():
            return _with(phase, state="ready")
        case ev.Briefed() | ev.Described():
            return _in_attempt(phase, **vars(event))
        case ev.FilesSaved(commit):
            return _in_attempt(_with(phase, commits=[*phase.commits, commit]), start=commit)
        case ev.Finished():
            return _finished(phase, event)
        case ev.UsedWorkArrived(change, feedback, promised, assumed):
            phase = _on_base(phase, change)
            phase = _in_attempt(phase, promised=promised, assumed=assumed, lacks_used_work=False)
            return _next_round(phase, feedback, free=True)
        case ev.Reviewed(reviews):
            return _in_attempt(phase, reviews=reviews)
        case ev.Approved(verdict):
            return _with(phase, state="queued", verdict=verdict)
        case ev.Moved():
            return _moved(phase, event)
        case ev.Landed(change, tested):
            delivered = replace(change, commit=change.base) if change.empty else change
            phase = _with(phase, landed=delivered.commit, delivered=delivered, tested=tested)
            return _with(phase, state="landed", reason="", amended=None)

        case ev.Rejected() | ev.Collided() | ev.GaveUp():
            return _set_back(phase, event, limits)
        case ev.Blocked(reason):
            return _with(_stuck(phase, f"Its agent is blocked: {reason}"), blocked=True)
        case ev.ParentsCorrected():
            return _new_attempt(phase, "continued", "The work that it builds on has changed since.")
        case ev.Reworked(cost):
            known = phase.cost_before_rework
            return _with(phase, cost_before_rework=cost if known is None else known)
        case ev.Faulted(reason) if phase.faults >= limits.faults:
            return _with(_stuck(phase, reason), state="failed", fault=True)
        case ev.Faulted():
            state = "stuck" if phase.state == "stuck" else "waiting"
            return _with(phase, state=state, faults=phase.faults + 1)
        case ev.Replanned(keep_files) if phase.state == "stuck":
            return _with(
                phase, state="waiting", amended="keep files" if keep_files else "clean tree"
            )
        case ev.Abandoned(why) if phase.state == "stuck":
            reason = one_line(f"{phase.reason} {why}", 900)
            return _with(phase, state="failed", reason=reason, detail=f"{phase.detail}\n\n{why}")
        case ev.Asked(question):
            return _in_attempt(_with(phase, state="asking", reason=question), question=question)

        case ev.Answered(feedback) if attempt.question:
            return _with(_next_round(phase, feedback, free=True), state="waiting", reason="")
        case ev.Decided(feedback) if attempt.base:
            return _next_round(_with(phase, setbacks=[]), feedback, free=True)
        case ev.Decided():  # no agent did the work, so only the reviewers can hear it
            return _with(phase, state="reviewing")
        case ev.ParentFailed(parent):
            return _with(phase, state="skipped", reason=f"It needs {parent}, which did not land.")
        case ev.Resumed():
            return _resumed(phase)
        case ev.Retried(hint):
            origin = "fresh" if phase.amended == "clean tree" else "continued"
            return _with(_full_set(_new_attempt(phase, origin, phase.detail)), hint=hint)
        case ev.Redefined():
            return _redefined(phase, event)
        case ev.Restarted() if phase.amended:
            why = f"The plan has been amended since.\n\n{phase.detail}".strip()
            origin = "continued" if phase.amended == "keep files" else "fresh"
            return _full_set(_new_attempt(phase, origin, why))
        case ev.Inherited(files, situation):
            return _in_attempt(phase, origin="continued", inherits=files, situation=situation)
        case ev.Superseded(reason):
            return _with(phase, state="superseded", reason=reason)
        case ev.Adopted(change, head, summary):
            phase = _in_attempt(_new_attempt(phase, "continued", ""), summary=summary)
            phase = _with(phase, change=change, commits=[*phase.commits, head], amended=None)
            return _in_attempt(phase, stage="finished")
        case ev.Unlanded():
            return _in_attempt(_with(phase, state="waiting", landed=None), stage="finished")
        case ev.Replanned() | ev.Abandoned() | ev.Answered() | ev.Restarted():
            return phase  # it no longer waits for this
        case _:
            assert_never(event)


def _finished(phase: PhaseRecord, event: ev.Finished) -> PhaseRecord:
    change = event.change
    said = {"dispute": event.dispute, "left_out": event.left_out}
    phase = _in_attempt(_on_base(phase, change), **said, rereview_reason="")
    if phase.attempt.lacks_used_work:
        return _in_attempt(_with(phase, state="drafted"), stage="drafted")
    return _in_attempt(_with(phase, state="reviewing", change=change), stage="finished")


def _moved(phase: PhaseRecord, event: ev.Moved) -> PhaseRecord:
    """Finished work is reviewed again. Work that is with its agent goes on from the new base."""
    promised = phase.attempt.promised if event.promised is None else event.promised
    phase = _in_attempt(phase, rereview_reason=event.reason, dispute="", promised=promised)
    phase = _with(_on_base(phase, event.change), change=event.change)
    return _with(phase, state="reviewing") if phase.attempt.stage == "finished" else phase


def _set_back(phase: PhaseRecord, event: ev.Setback, limits: Limits) -> PhaseRecord:
    """The manual's table "When a phase goes wrong": each way out gives way to the next."""
    attempt, account = phase.attempt, f"{event.reason}\n\n{event.detail}".strip()
    if event.fingerprint in phase.setbacks:
        reason = f"It makes no progress: this has now happened twice. {event.reason}"
        return _stuck(phase, reason, event.detail)
    phase = _with(phase, setbacks=[*phase.setbacks, event.fingerprint])

    has_rounds = attempt.round - attempt.free_rounds < limits.rounds
    if isinstance(event, ev.Rejected) and has_rounds and attempt.base:
        return _next_round(phase, event.feedback, free=False)
    # Work that no agent did has none to go back to, so it is repaired like a collision.
    repairable = isinstance(event, ev.Collided) or (isinstance(event, ev.Rejected) and has_rounds)
    if repairable and phase.repairs < limits.repairs:
        return _with(_new_attempt(phase, "repair", event.detail), repairs=phase.repairs + 1)
    if phase.attempts - phase.attempts_before_retry < limits.attempts:
        fresh = _new_attempt(phase, "continued", account)
        return _with(fresh, attempts=phase.attempts + 1, repairs=0)
    return _stuck(phase, event.reason, event.detail)


def _resumed(phase: PhaseRecord) -> PhaseRecord:
    phase = _with(phase, faults=0)
    if phase.state in ("landed", "superseded", "stuck") or (
        phase.state == "failed" and not phase.fault
    ):
        return phase
    if phase.attempt.question and not phase.amended:
        return _with(phase, state="asking", reason=phase.attempt.question)
    return _with(phase, state="waiting", reason="", fault=False)


def _redefined(phase: PhaseRecord, event: ev.Redefined) -> PhaseRecord:
    """New words call for a fresh agent. New checks only call for checking the work again."""
    old, new = phase.definition, event.definition
    phase = _with(phase, definition=new)
    if phase.landed:
        return phase
    if phase.state == "superseded":
        phase = _with(phase, state="waiting", reason="")
    given_up = phase.state in ("stuck", "failed")
    if old.words == new.words:
        if given_up and old.conditions != new.conditions and phase.attempt.stage == "finished":
            return _with(phase, state="waiting", reason="", setbacks=[])
        return phase
    if phase.state in ("waiting", "skipped") and not phase.started:
        return phase
    amended = "keep files" if event.keep_files and phase.amended != "clean tree" else "clean tree"
    idle = given_up or phase.state == "asking"
    return _with(phase, amended=amended, state="waiting" if idle else phase.state)


def _next_round(phase: PhaseRecord, feedback: str, *, free: bool) -> PhaseRecord:
    """The same agent goes on, with its context and its files."""
    attempt = phase.attempt
    return _in_attempt(
        _with(phase, state="ready"),
        stage="writing",
        round=attempt.round + 1,
        free_rounds=attempt.free_rounds + free,
        feedback=feedback,
        question="",
        dispute="",
    )


def _new_attempt(phase: PhaseRecord, origin: str, situation: str) -> PhaseRecord:
    """A fresh agent takes over. Unless `origin` is "fresh", it starts from the files so far."""
    old = phase.attempt
    attempt = _with(AttemptRecord(id=old.id + 1), situation=situation if phase.started else "")
    if origin != "fresh" and phase.files:
        kept = {"subject": old.subject, "summary": old.summary, "inherits": phase.files}
        attempt = _with(attempt, origin=origin, **kept)
    cleared = {"reason": "", "detail": "", "blocked": False, "fault": False}
    return _with(phase, state="waiting", attempt=attempt, **cleared)


def _full_set(phase: PhaseRecord) -> PhaseRecord:
    """With all of its attempts ahead of it. The count itself never goes back."""
    used = phase.attempts if phase.started else 0
    counts = {"attempts": used + 1, "attempts_before_retry": used, "repairs": 0}
    return _with(phase, **counts, setbacks=[], amended=None, hint="")


def _stuck(phase: PhaseRecord, reason: str, detail: str = "") -> PhaseRecord:
    detail = f"{reason}\n\n{detail}".strip()
    return _with(phase, state="stuck", reason=one_line(reason, 600), detail=detail)


def _on_base(phase: PhaseRecord, change: Change) -> PhaseRecord:
    phase = _with(phase, commits=[*phase.commits, change.commit])
    if phase.attempt.base is None:
        return phase
    return _in_attempt(phase, base=change.base, start=change.commit)


def _in_attempt(phase: PhaseRecord, **changes: object) -> PhaseRecord:
    return _with(phase, attempt=_with(phase.attempt, **changes))


def _with(record: R, **changes: object) -> R:
    """A validated copy. A misspelt field or a value of the wrong type raises."""
    return record.model_validate(vars(record) | changes, extra="forbid")
