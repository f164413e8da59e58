"""A phase's time with its agent: a slot, a brief, a request, and the commit that results."""

import time

from cosaw.agents.base import AgentRequest
from cosaw.context.attachments import attachments_text
from cosaw.context.density import weight
from cosaw.executor.hand_in import AgentResult
from cosaw.git.commit_message import commit_message
from cosaw.phase.context import PhaseContext
from cosaw.phase.early_start import Base, delivery, find_base, follow_parents, replayed, used_phases
from cosaw.phase.notes import notes_for
from cosaw.prompts import render
from cosaw.run import ci_files
from cosaw.run.leftovers import save_unfinished, worktree_mark
from cosaw.run.planning import already_read
from cosaw.state import events as ev
from cosaw.state.records import PhaseRecord
from cosaw.store.decisions import decisions_text
from cosaw.store.notes import traps
from cosaw.text import clip, one_line

MAX_TRAPS = 8  # in a brief


def prepare(context: PhaseContext) -> None:
    """Do all that can be done before the phase's turn."""
    attempt = context.record.attempt
    if attempt.stage != "finished":
        context.session.prepare(attempt.base or context.build.tip)


def take_slot(context: PhaseContext) -> None:
    """Wait for the phase's parents and for a slot, and give a new attempt its base and brief."""
    scheduler, first = context.build.scheduler, not context.record.started
    patience = max(0.2, (time.monotonic() - context.opened) / 4) if first else 0
    while True:
        scheduler.wait_for_slot(context.id, context.stop, patience)
        if context.record.attempt.base:
            return follow_parents(context)
        if base := find_base(context, drafting=True):
            return _brief(context, base)
        # Parents whose early work conflicts give a usable base only once they have landed.
        context.apply(ev.SlotReturned())
        scheduler.wait_for_parents(context.id, context.stop)


def work(context: PhaseContext) -> None:
    """One round of the agent's work, and the event that comes of it."""
    run, record = context.run, context.record
    run.emit("working", _label(record), context.id)
    mark = worktree_mark(run.store, record)
    run.store.check_place()
    mark.parent.mkdir(parents=True, exist_ok=True)
    request = _request(context)
    result = context.session.work(request, mark.touch)
    if result.outcome.status == "complete" and not result.refused:
        refused = ci_files.refusal(run, request.base, result.tree)
        result = result.model_copy(update={"refused": refused})
    if result.outcome.status != "complete" or result.refused:
        save_unfinished(run.phases, run.changes, run.refs, context.id, result.tree)
    said = ev.Described(result.subject, result.summary)
    context.apply(said, _event(context, result))


def _brief(context: PhaseContext, base: Base) -> None:
    run, briefs, record = context.run, context.build.briefs, context.record
    attempt, start = record.attempt, None
    situation = attempt.situation
    if files := attempt.inherits:
        replay = replayed(context, files, base.commit)
        start = replay.change.commit
        since = ("rev-list", "-20", "--no-commit-header", "--format=%s", base.commit)
        situation = render(
            "run/repair" if attempt.origin == "repair" else "run/continue",
            conflicts=replay.conflicts[:50],
            failure=clip(situation, 3000),
            summary=attempt.summary,
            landed=clip(run.git(*since, f"^{files.base}"), 400).splitlines(),
            old_base=files.base,
        )
    elif situation:
        earlier = record.commits[-1] if record.commits else None
        situation = render("run/retry", detail=clip(situation, 1500), commit=earlier)

    parents = context.phase.depends_on if base.lacks_used_work else context.phase.needs
    delivered = [delivery(run.phases[name]) for name in parents]
    brief = briefs.brief(context.phase, context.notes, delivered, situation)
    if len(run.plan.phases) == 1 and not start and base.commit == run.base:
        room = run.settings.brief_tokens - weight(briefs.shared + brief)
        brief = f"{brief}\n\n{already_read(run, room)}".rstrip()
    if base.lacks_used_work:
        used = [run.plan.phase(name) for name in used_phases(context)]
        brief = f"{brief}\n\n{render('run/draft', used=used)}"
    brief = f"{brief}\n\n{notes_for(run, context.phase)}".rstrip()
    from_user = attachments_text(run.store.attachments), decisions_text(run.store, context.id)
    brief = "\n\n".join(filter(None, (brief, *from_user)))
    if attempt.id > 1 and (known := traps(run.store)[-MAX_TRAPS:]):  # earlier agents took the mail
        brief = f"{brief}\n\n{render('run/traps', traps=[one_line(e.text, 500) for e in known])}"
    run.store.remember(f"brief:{context.id}:{attempt.id}", brief)
    run.store.write(f"briefs/{context.id}.md", f"{briefs.shared}\n\n{brief}\n")
    context.apply(ev.Briefed(base.commit, start, base.promised, base.assumed, base.lacks_used_work))


def _request(context: PhaseContext) -> AgentRequest:
    record = context.record
    attempt, feedback = record.attempt, record.attempt.feedback
    assert attempt.base
    if attempt.rereview_reason:
        feedback = render("run/moved", why=attempt.rereview_reason, feedback=feedback)
    return AgentRequest(
        phase=context.id,
        session=attempt.id,
        round=attempt.round,
        base=attempt.base,
        start=attempt.start or attempt.base,
        shared=context.build.briefs.shared,
        brief=context.run.store.recall(f"brief:{context.id}:{attempt.id}") or "",
        subject=attempt.subject or record.definition.title,
        summary=attempt.summary,
        feedback=feedback,
        draft=attempt.lacks_used_work,
        strong=record.attempts - record.attempts_before_retry > 1,
    )


def _label(record: PhaseRecord) -> str:
    parts = [record.definition.title]
    parts += [f"attempt {record.attempts}"] if record.attempts > 1 else []
    parts += [f"repair {record.repairs}"] if record.attempt.origin == "repair" else []
    parts += [f"round {record.attempt.round + 1}"] if record.attempt.round else []
    return ", ".join(parts)


def _event(context: PhaseContext, result: AgentResult) -> ev.PhaseEvent:
    changes, record, outcome = context.run.changes, context.record, result.outcome
    attempt = record.attempt
    assert attempt.base
    if outcome.status == "asking":
        return ev.Asked(outcome.message)
    if outcome.status == "blocked":
        return ev.Blocked(outcome.message)
    if outcome.status == "failed" or result.refused:
        files = changes.between(attempt.base, attempt.start or attempt.base)
        if outcome.status == "failed":
            # Out of turns twice, the phase is too large, whatever was written meanwhile.
            counted = None if outcome.cause == "turn_limit" else files
            return ev.GaveUp(outcome.message, "", context.fingerprint(counted, outcome.cause))
        fingerprint = context.fingerprint(files, "refused", result.subject, result.summary)
        reason = "The work cannot be committed as it is."
        return ev.Rejected(reason, result.refused, fingerprint, result.refused)

    said = outcome.message.strip()
    if result.tree == changes.tree(attempt.base) and not said:
        reason = "The agent changed nothing and did not say why."
        return ev.GaveUp(reason, "", context.fingerprint(None, reason))
    dispute = outcome.dispute
    if record.change and record.change.tree == result.tree and attempt.reviews:
        dispute = dispute or said or "(The agent changed nothing and gave no reason.)"
    message = commit_message(context.run.id, context.id, result.subject, result.summary)
    change = changes.make(attempt.base, result.tree, message)
    return ev.Finished(change, dispute, result.left_out)
