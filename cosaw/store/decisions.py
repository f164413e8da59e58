"""The user's decisions: all that they have said to a run, and whom each concerns.

They are the user's messages on the bus, so any process can add one, and none is ever removed.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cosaw.files import locked
from cosaw.plan.ids import ALL, USER
from cosaw.prompts import render
from cosaw.record import Record
from cosaw.store.bus import Bus, Message, UserKind
from cosaw.store.store import Store

_holders: set[tuple[int, str]] = set()  # threads, each with a run's id


class Decision(Record):
    """Something that the user said. It outranks the goal, the documents and every brief."""

    at: float
    kind: str  # one of `UserKind`
    to: str  # a phase's id, or "all"
    text: str
    question: str = ""  # that it answers


def decide(store: Store, kind: UserKind, to: str, text: str, question: str = "") -> None:
    Bus(store.bus).post(USER, to, text, kind, question)


def decisions(store: Store) -> list[Decision]:
    """Oldest first. A message that had to be delivered again is one decision."""
    first: dict[tuple[float, str], Message] = {}
    for each in Bus(store.bus).read():
        first.setdefault((each.at, each.text), each)
    return [
        Decision(at=each.at, kind=each.kind, to=each.to, text=each.text, question=each.question)
        for each in first.values()
        if each.sender == USER
    ]


def addressed_to(store: Store, phase: str) -> list[Decision]:
    """Those that the phase must have heard before it lands."""
    return [each for each in decisions(store) if each.to in (phase, ALL)]


def decisions_text(store: Store, phase: str | None = None) -> str:
    """A prompt's section with the decisions that concern a phase, or with all. "" for none."""
    found = decisions(store)
    if phase and any(each.to not in (phase, ALL) for each in found):
        related = _related(store, phase)
        found = [each for each in found if each.to in related]
    return render("run/decisions", decisions=found) if found else ""


@contextmanager
def holding_decisions(store: Store) -> Iterator[None]:
    """Whoever adds a decision holds this, and so does whatever must not overtake one.

    A thread may take it again: a listener that hears of a landing can send a message.
    """
    store.bus.mkdir(exist_ok=True)
    holder = threading.get_ident(), store.id
    if holder in _holders:
        yield
        return
    with locked(store.bus / "decisions.lock"):
        _holders.add(holder)
        try:
            yield
        finally:
            _holders.remove(holder)


def _related(store: Store, name: str) -> set[str]:
    """The phase, those that it builds on, and those whose work it may have taken over."""
    phases = {each.id: each for each in store.phases(superseded=True)}
    related = {ALL, name}
    for phase in reversed(phases.values()):
        if phase.id in related:
            related.update(phase.definition.depends_on)
    return related | {each.id for each in phases.values() if each.state == "superseded"}
