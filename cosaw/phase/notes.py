"""Reviewers' notes on a phase, on their way to the phases that build on it."""

from cosaw.findings import Finding
from cosaw.plan.ids import ORCHESTRATOR
from cosaw.plan.model import Phase
from cosaw.prompts import render
from cosaw.run.run import Run
from cosaw.store.bus import MAX_TEXT, Bus
from cosaw.store.reviews import let_pass
from cosaw.text import clip, digest

_MOST = 10


def dependants(run: Run, name: str) -> list[Phase]:
    return [phase for phase in run.plan.phases if name in phase.needs]


def notes_for(run: Run, phase: Phase) -> str:
    """What the reviewers of its parents have noted so far, as a section of a brief."""
    found = [(name, each.markdown()) for name in phase.needs for each in _from(run, name, phase)]
    return render("advisor/notes", notes=found[:_MOST])


def pass_on(run: Run, name: str) -> None:
    """Send the notes on a phase to the agents that began on its work before it was reviewed."""
    for phase in dependants(run, name):
        attempt = run.phases[phase.id].attempt
        if attempt.base is None or attempt.stage == "finished":
            continue  # the brief will have them, or the phase's own reviewer
        for note in _from(run, name, phase)[:_MOST]:
            if not run.store.recall(key := f"note:{digest(phase.id, name, note.title)}"):
                text = f"The review of {name}, which you build on, passed with a note:\n"
                text += clip(note.markdown(), MAX_TEXT // 5)
                text += "\nAllow for it where it bears on your phase. Mending it is not your job."
                Bus(run.store.bus).post(ORCHESTRATOR, phase.id, text)
                run.store.remember(key, "sent")


def _from(run: Run, parent: str, phase: Phase) -> list[Finding]:
    def concerns(note: Finding) -> bool:
        if named := note.addressees - {parent}:
            return phase.id in named
        mentioned = note.file and (note.file in phase.files or note.file in phase.brief)
        return note.severity == "MEDIUM" or bool(mentioned)

    return list(filter(concerns, let_pass(run.store, parent)))
