"""The texts of a run that an overseer can page through."""

from typing import Literal

from cosaw.deployments import approve
from cosaw.errors import InputError
from cosaw.plan.load import load_plan
from cosaw.planning.stages import FILES
from cosaw.prompts import render
from cosaw.report.result import report
from cosaw.report.text import whole
from cosaw.store.approval import is_waiting
from cosaw.store.bus import Bus
from cosaw.store.notes import read_notes
from cosaw.store.records import Event
from cosaw.store.store import Store

Subject = Literal[
    "report",
    "notes",
    "plan",
    "analysis",
    "architecture",
    "design",
    "story",
    "bus",
    "phase",
    "agent",
]
LOGS = ("story", "bus", "agent")


def text_of(store: Store, subject: Subject, phase: str | None) -> str:
    if subject == "report":
        return "".join(f"{line.plain}\n" for line in whole(report(store)))
    if subject == "notes":
        return read_notes(store.folder.parent)
    if subject == "story":
        events = (event for event in store.events() if phase in (None, event.phase))
        return "".join(f"{story_line(event)}\n" for event in events)
    if subject == "bus":
        messages = (m for m in Bus(store.bus).read() if phase in (None, m.sender, m.to))
        return "".join(f"{m.sender} to {m.to} ({m.kind}): {_hung(m.text)}\n" for m in messages)
    if subject in ("phase", "agent"):
        if phase is None:
            raise InputError("Name the `phase`. cosaw_task_phases lists them.")
        facts = store.phase(phase)
        if subject == "agent":
            return store.read(str(store.log(facts.id))) or ""
        briefs = {each.id: each.brief for each in load_plan(store.plan_file).plan.phases}
        return render("mcp/phase", facts=facts, brief=briefs.get(phase, ""))
    text = store.read(store.plan_file.name if subject == "plan" else FILES[subject])
    if text is None:
        raise InputError(f"Run {store.id} has no {subject}: it is not written yet, or not needed.")
    return text


def story_line(event: Event) -> str:
    where = f"[{event.phase}] " if event.phase else ""
    return f"{where}{event.kind}: {_hung(event.text)}".removesuffix(": ")


def is_asking(store: Store) -> bool:
    """A question that has its answer is open for an instant longer."""
    return approve.stored_answer(store) is None and is_waiting(store)


def _hung(text: str) -> str:
    """Indented, so that an agent's words cannot pass for another's line."""
    return text.replace("\n", "\n    ")
