"""The user's file that a run's plan was read from. `resume` follows it, and never writes to it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from cosaw.errors import InputError
from cosaw.plan.amend import describe, difference
from cosaw.plan.load import load_plan
from cosaw.plan.model import Plan
from cosaw.plan.selection import select
from cosaw.plan.source import LoadedPlan
from cosaw.run import planning
from cosaw.run.run import Run
from cosaw.text import digest

_KEY = "plan-source"


class PlanSource(BaseModel, frozen=True):
    """Where the plan came from, and what the file said when it was last read."""

    path: Path  # from the top of the repository if it is inside, which may then be moved
    tag: str
    chosen: list[str] = []
    imported: bool = False
    plan: Plan
    documents: dict[str, str]  # the digest of each


def remember_source(run: Run, path: Path | None, loaded: LoadedPlan) -> None:
    """`path` is None for a plan that was given as text."""
    path, repo, text = path and path.resolve(), run.store.repo.resolve(), ""
    if path and path.is_file() and path != run.store.plan_file.resolve():
        path = path.relative_to(repo) if path.is_relative_to(repo) else path
        documents = {name: digest(each) for name, each in loaded.documents.items()}
        source = vars(loaded) | {"path": path, "documents": documents}
        text = PlanSource.model_validate(source).model_dump_json()
    run.store.remember(_KEY, text)


def is_imported(run: Run) -> bool:
    stored = run.store.recall(_KEY)
    return bool(stored and PlanSource.model_validate_json(stored).imported)


def follow_source(run: Run) -> None:
    """Amend the plan with what has changed in its file, and say what that is."""
    if not (stored := run.store.recall(_KEY)):
        return
    source = PlanSource.model_validate_json(stored)
    path = run.store.repo / source.path
    if not path.exists():
        run.warn(f"{source.path} is gone, so the run goes on with the plan that it has.")
        return
    try:
        loaded = select(load_plan(path, source.tag), source.chosen)
        _amend(run, source, loaded)
    except InputError as error:
        raise InputError(
            f"{source.path} has changed since the run read it, and cannot be followed. {error}\n"
            "Mend it, or move it away to go on with the plan that the run has."
        ) from None
    known = source.documents
    if edited := {n: text for n, text in loaded.documents.items() if known.get(n) != digest(text)}:
        planning.keep_documents(run, edited)
        run.warn(f"Briefs from now on draw on the new text of {', '.join(edited)}.")
    remember_source(run, path, loaded)


def _amend(run: Run, source: PlanSource, loaded: LoadedPlan) -> None:
    landed = {phase.id for phase in run.store.phases() if phase.landed}
    landed |= run.refs.landed(run.base, run.store.run.tip or run.base).keys()
    old, new = _comparable(source.plan, landed), _comparable(loaded.plan, landed)
    if _commands(source.plan, loaded.plan) != _commands(loaded.plan, source.plan):
        # An agent may have edited the file, and a check is the user's alone to change.
        run.warn(
            f"The commands in {source.path} have changed, and the run keeps its own. To take "
            f"them: cosaw resume --plan {source.path}"
        )
    if not (changes := describe(old, new)):
        return
    run.warn(f"{source.path} has changed since the run read it: it {changes}.")
    for note in loaded.notes:  # such as why a task is skipped now
        run.warn(note)
    amendment = difference(old, new, f"You edited {source.path}.")
    if kept := [id for id in amendment.remove if id in landed]:
        run.warn(f"No longer open in {source.path}, but landed already: {', '.join(kept)}.")
    current = {phase.id: phase for phase in run.plan.phases}
    phases = []
    for phase in (loaded.plan.phase(each.id) for each in amendment.phases):
        known = current.get(phase.id, phase)
        needs = [*(id for id in known.depends_on if id in landed), *phase.depends_on]
        phases.append(
            phase.model_copy(
                update={"verify": known.verify, "depends_on": list(dict.fromkeys(needs))}
            )
        )
    remove = [id for id in amendment.remove if id not in landed]
    run.live_plan.amend(replace(amendment, phases=phases, remove=remove, order=()), "user")


def _comparable(plan: Plan, landed: Collection[str]) -> Plan:
    """The plan without its commands, and without the order that landed phases have met.

    Ticking off a landed task then changes nothing for those that were built on it.
    """
    phases = [
        phase.model_copy(
            update={"verify": None, "depends_on": sorted(set(phase.depends_on) - set(landed))}
        )
        for phase in plan.phases
    ]
    bare = {"verify": None, "setup": None, "starts_red": False}
    return plan.model_copy(update=bare | {"phases": phases})


def _commands(plan: Plan, other: Plan) -> object:
    """The plan's commands, and those of the phases that the other plan has too."""
    shared = {phase.id for phase in other.phases}
    checks = {phase.id: phase.verify for phase in plan.phases if phase.id in shared}
    return plan.verify, plan.setup, plan.starts_red, checks
