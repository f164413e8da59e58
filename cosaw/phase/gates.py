"""The three checkpoints. A verdict is stored under all that it depends on, and bought once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Literal

from cosaw.findings import Review, conclude
from cosaw.phase import notes
from cosaw.phase.context import PhaseContext
from cosaw.phase.merging import check
from cosaw.prompts import render
from cosaw.review.subject import CheckResult, EarlierRound, ReviewSubject
from cosaw.run.review_background import background
from cosaw.sandbox.base import Sandbox
from cosaw.stop import Stop
from cosaw.store.reviews import architect_key, keep_latest, review_key, share_key
from cosaw.store.undos import is_exact_revert
from cosaw.text import plain

Gate = Literal["code", "final"]
NAMES = {"architect": "architect", "code": "code review", "final": "final consult"}
_REVERT = conclude("An exact revert that the user asked for needs no review.", [])


def architect(context: PhaseContext) -> Review:
    """The phase's share of the plan's review or, if that did not see it, a review of its own."""
    run, key = context.run, architect_key(context.record)

    if is_exact_revert(run.store, context.record):
        return _REVERT

    def ask() -> Review:
        if share := run.store.recall(share_key(context.record)):
            return Review.model_validate_json(share)
        known, tip = background(run, context.phase), context.build.tip
        return run.advisor.architect(run.plan, context.phase, known, tip, context.stop)

    context.notes = _once(context, "architect", key, ask)
    return context.notes


def review(context: PhaseContext, gate: Gate, code: Review | None = None) -> Review:
    """The gate's verdict on the finished change. It raises where there is none.

    The final consult is given the `code` review, whose conversation it continues.
    """
    if is_exact_revert(context.run.store, context.record):
        return _REVERT
    found = _verdict(context, gate, code)
    keep_latest(context.run.store, context.id, gate, found)
    if gate == "final" and not found.blocking:
        notes.pass_on(context.run, context.id)
    return found


def _verdict(context: PhaseContext, gate: Gate, code: Review | None) -> Review:
    advisor, record, stop = context.run.advisor, context.record, context.stop
    change, attempt = record.change, record.attempt
    assert change
    case, copies = _subject(context, code), partial(_copy, context)
    subject = [
        gate,
        case.task + case.background.decisions,
        change.content,
        attempt.promised,
        attempt.summary if change.empty else "",
        context.run.settings.personas.get(gate, []),
    ]
    overruled: set[tuple[str, str]] = set()
    if judged := attempt.reviews.get(gate):
        last = Review.model_validate(judged.review)
        # A round that the code review blocked has no final consult, which then has not read it.
        rounds = [attempt.reviews.get(each) for each in ("code", "final")]
        settled = all(each and each.change == judged.change for each in rounds)
        if attempt.dispute and last.blocking and (gate == "code" or settled):
            disputed, argument = last, attempt.dispute
            last = _once(
                context,
                "tech-lead",
                review_key("tech-lead", *subject, judged.review, argument),
                lambda: advisor.settle(case, disputed, argument, stop, copies),
            )
            if judged.change.content == change.content:
                return last
            # The tech-lead may reword what it upholds, so a file with any such finding stays open.
            upheld = {finding.file for finding in last.blocking}
            overruled = {(f.file, f.title) for f in disputed.blocking if f.file not in upheld}
        earlier = EarlierRound(judged.change.base, judged.change.commit, last, settled)
        case = replace(case, earlier=earlier)

    def ask() -> Review:
        return advisor.review(gate, replace(case, results=_results(context)), stop, copies)

    found = _once(context, NAMES[gate], review_key(NAMES[gate], *subject), ask)
    if not overruled:
        return found
    return conclude(
        found.summary, (f for f in found.findings if (f.file, f.title) not in overruled)
    )


def _subject(context: PhaseContext, code: Review | None) -> ReviewSubject:
    run, record = context.run, context.record
    assert record.change
    task = context.build.briefs.task(context.phase, context.notes)
    known = background(run, context.phase)
    return ReviewSubject(
        phase=context.id,
        title=record.definition.title,
        task=task,
        base=record.change.base,
        commit=record.change.commit,
        claim=record.attempt.summary,
        note=f"{_note(context)}\n\n{notes.notes_for(run, context.phase)}".strip(),
        checks=tuple(record.definition.checks),
        background=replace(known, sandbox=run.describe_sandbox()),
        dependants=[f"{each.id} ({each.title})" for each in notes.dependants(run, context.id)],
        code_review=code,
    )


def _results(context: PhaseContext) -> list[CheckResult]:
    """The queue's results. A failure there may be another phase's, so it is tried alone."""
    queue = context.build.queue
    entry = queue.entry_of(context.id)
    queued = {each.command: each for each in context.stop.result(entry.checked)}
    results = []
    for command in context.record.definition.checks:
        required, checked = queue.required(entry, command), queued.get(command)
        if not checked or (required and not checked.ok):
            checked = check(context, entry.change.commit, command, retry=required)
        outcome = "passed" if checked.ok else checked.failure
        if not (checked.ok or required):
            outcome += ", and need not pass yet"
        results.append(CheckResult(command, outcome, plain(checked.run.output)))
    return results


@contextmanager
def _copy(context: PhaseContext, commit: str, stop: Stop) -> Iterator[Sandbox]:
    with context.build.environment.workspaces.throwaway(commit, stop) as copy:
        yield copy.sandbox


def _note(context: PhaseContext) -> str:
    """What cosaw itself has to tell the reviewers."""
    attempt = context.record.attempt
    collided = attempt.origin == "repair" and not context.phase.skeleton
    why = attempt.rereview_reason or (render("run/repaired") if collided else "")
    if attempt.left_out:
        why += f"\n\nFiles that the agent made and left out: {', '.join(attempt.left_out)}"
    return why.strip()


def _once(context: PhaseContext, who: str, key: str, ask: Callable[[], Review]) -> Review:
    store = context.run.store
    if stored := store.recall(key):
        return Review.model_validate_json(stored)
    found = ask()
    store.remember(key, found.model_dump_json())
    attempt = context.record.attempt
    name = f"{who.replace(' ', '-')}-{attempt.id}.{attempt.round}"
    store.write(f"phases/{context.id}/reviews/{name}.md", found.markdown() + "\n")
    context.run.emit("review", _outcome(who, found), context.id)
    return found


def _outcome(who: str, review: Review) -> str:
    """A review in one line of the log. Only one without findings is an approval."""
    if review.blocking:
        said, findings = "amends the brief" if who == "architect" else "blocks", review.blocking
    else:
        said, findings = "lets it pass, with notes", review.notes
    titles = "; ".join(finding.title for finding in findings)
    return f"{who} {said}: {titles}" if findings else f"{who} approves"
