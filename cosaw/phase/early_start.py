"""Building on work that has not landed: the base that holds it, and following its changes."""

from dataclasses import dataclass

from cosaw.context.brief import Delivery
from cosaw.git.change import Change, Replay
from cosaw.phase.context import PhaseContext
from cosaw.prompts import render
from cosaw.state import events as ev
from cosaw.state.records import FINISHED, Files, PhaseRecord

_INDIRECT = 8  # phases that an agent is told of beyond those that it uses itself


@dataclass(frozen=True)
class Base:
    """The tip, with the finished work of a phase's unlanded ancestors on top."""

    commit: str
    promised: dict[str, str]  # the interface of each unlanded parent in it
    assumed: dict[str, str]  # and that parent's commit
    lacks_used_work: bool


def find_base(context: PhaseContext, *, drafting: bool) -> Base | None:
    """None if the ancestors' changes conflict, or one has just gone back to its agent.

    With `drafting`, the work of the phases that it uses is left out unless all of it is there.
    """
    build, phases = context.build, context.run.phases
    commit, early = build.position(context.id)
    lacking = drafting and any(phases[name].state not in FINISHED for name in early)
    if lacking:
        parents = [name for name in context.phase.depends_on if name in early]
        needed = {*parents, *build.plan.graph.unlanded_ancestors(parents, lambda n: n not in early)}
        lacking, early = needed != early, needed
    records = sorted(map(phases.__getitem__, early), key=lambda each: each.definition.position)
    for each in records:
        if each.change is None:
            return None
        replay = build.queue.replay(each.change, commit, context.message(each.id))
        if replay.conflicts:
            return None
        commit = commit if replay.change.empty else replay.change.commit
    changes = {e.id: e.change for e in records if e.change and e.id in context.phase.needs}
    return Base(
        commit,
        {name: build.briefs.interface(c.base, c.commit) for name, c in changes.items()},
        {name: change.commit for name, change in changes.items()},
        lacking,
    )


def replayed(context: PhaseContext, files: Files | Change, onto: str) -> Replay:
    change = context.run.changes.between(files.base, files.commit)
    return context.build.queue.replay(change, onto, context.message())


def delivery(parent: PhaseRecord) -> Delivery:
    """What a finished parent gives its dependants."""
    change = parent.delivered or parent.change
    assert change
    title, summary = parent.definition.title, parent.attempt.summary
    return Delivery(parent.id, title, summary, change.base, change.commit)


def follow_parents(context: PhaseContext) -> None:
    """Work that goes back to its agent is first moved onto what its parents have become."""
    change, attempt = context.record.change, context.record.attempt
    if not (change and attempt.start == change.commit and context.parents_changed()):
        return
    base = find_base(context, drafting=False)
    if base and base.commit != attempt.base:
        replay = replayed(context, change, base.commit)
        if not replay.conflicts:
            context.apply(ev.Moved(replay.change, "The work that it builds on has been corrected."))


def used_phases(context: PhaseContext) -> list[str]:
    """The phases whose work a draft waits for: those that it uses, then the nearest under them."""
    graph, phase = context.run.plan.graph, context.phase
    there = {*phase.depends_on, *(each for p in phase.depends_on for each in graph.ancestors(p))}
    below = graph.ancestors(phase.id) - there - set(phase.uses)
    return [*phase.uses, *[name for name in reversed(graph.order) if name in below][:_INDIRECT]]


def take_used_work(context: PhaseContext) -> None:
    """Wait, with no slot, for the phases that a draft uses. Then put it on top of their work."""
    scheduler = context.build.scheduler
    scheduler.wait_for_parents(context.id, context.stop, lambda parent: parent.state in FINISHED)
    while not (base := find_base(context, drafting=False)):
        scheduler.wait_for_parents(context.id, context.stop)
    draft = context.record.files
    assert draft
    replay = replayed(context, draft, base.commit)
    used = [delivery(context.run.phases[name]) for name in used_phases(context)]
    feedback = render("run/test_and_mend", used=used, conflicts=replay.conflicts[:50])
    context.apply(ev.UsedWorkArrived(replay.change, feedback, base.promised, base.assumed))
