"""`undo`: an amendment that adds one phase, whose change is the revert of landed ones."""

import itertools
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosaw.errors import InputError
from cosaw.git.branches import RunRefs, position
from cosaw.git.change import Change
from cosaw.git.commit_message import commit_message
from cosaw.git.repository import Git
from cosaw.plan.amend import Amendment
from cosaw.plan.model import Phase, Plan, Requirement
from cosaw.prompts import render
from cosaw.report.result import command
from cosaw.request import BuildRequest
from cosaw.run.recovery import reconcile
from cosaw.run.run import Run
from cosaw.state import events as ev
from cosaw.state.records import ENDED, Files, PhaseRecord
from cosaw.store import runs
from cosaw.store.acceptance import Suite, extend_verdicts, load_suite, save_suite
from cosaw.store.store import Store
from cosaw.store.undos import Undo, is_mixed, load_undos, save_undo, undone
from cosaw.text import one_line


def undo_request(
    repo: Path, run: str | None, phases: Sequence[str], flags: Mapping[str, Any]
) -> BuildRequest:
    """It raises where that undo cannot be done, before the run is opened and so changed."""
    with closing(runs.find(repo, run or _newest_with_work(repo))) as store:
        _refuse_other_runs_phases(store, phases)
        if not _may_be_behind(store):  # otherwise opening it decides
            _choose(store, phases)
        return BuildRequest(repo, run=store.id, flags=flags, undo=phases)


def _newest_with_work(repo: Path) -> str | None:
    for name in reversed(runs.run_ids(repo)):
        with closing(runs.find(repo, name)) as store:
            if any(phase.landed for phase in store.phases()) or _may_be_behind(store):
                return name
    return None


def _may_be_behind(store: Store) -> bool:
    """Whether the run is running, or was killed between a landing and its record."""
    git, record = Git(store.repo), store.run
    tips = [tip for tip in (record.tip, position(git, record.into).commit) if tip and git.has(tip)]
    refs, unlanded = RunRefs(git, store.id), {p.id for p in store.phases() if not p.landed}
    began = record.followed and git.has(record.base)
    return runs.is_driven(store) or any(
        unlanded & {*refs.landed(record.base, tip)} for tip in tips if began
    )


def _refuse_other_runs_phases(store: Store, asked: Sequence[str]) -> None:
    own = {phase.id for phase in store.phases()}
    for name in (each for each in asked if each not in own):
        for other in reversed(runs.run_ids(store.repo)):
            with closing(runs.find(store.repo, other)) as theirs:
                if any(phase.id == name and phase.landed for phase in theirs.phases()):
                    raise InputError(
                        f"Run {store.id} has no phase {name}, but run {other} landed one. "
                        f"To revert that: {command(theirs, 'undo', other, '--phase', name)}"
                    )


def _choose(store: Store, asked: Sequence[str]) -> list[str]:
    """The phases to revert: those asked for, or all. It raises if that cannot be done now."""
    phases = {phase.id: phase for phase in store.phases()}
    reverts = {each.phase for each in load_undos(store)} & phases.keys()
    if waiting := [name for name in sorted(reverts) if not phases[name].landed]:
        raise InputError(
            f"An earlier undo has not landed. Carry on with `cosaw resume {store.id}`, or drop it "
            f"with `cosaw cancel {store.id} --phase {waiting[0]}`."
        )
    gone = undone(store, list(phases.values()))
    if mixed := [name for name in asked or phases if name not in gone and is_mixed(store, name)]:
        raise InputError(
            f"The work of {one_line(', '.join(mixed), 200)} was squashed or edited after it "
            "landed, so no commit holds exactly that work. Take it out with `git revert` or by "
            "hand, or ask for that in a new build. Other phases can be undone with --phase."
        )
    for name in asked:
        if not store.phase(name).landed:
            raise InputError(f"Phase {name} has not landed. Drop it: cosaw cancel --phase {name}")
        if name in gone:
            raise InputError(f"Phase {name} has been undone already.")
        if name in reverts:
            raise InputError(f"Phase {name} is itself an undo. Ask for the work in a new build.")
    if asked and (unfinished := [p.id for p in phases.values() if p.state not in ENDED]):
        raise InputError(
            f"Run {store.id} has unfinished phases: {one_line(', '.join(unfinished), 200)}. Finish "
            "them with `cosaw resume`, or drop them with `cosaw cancel --phase`, and then undo."
        )
    left = [name for name, p in phases.items() if p.landed and name not in gone | reverts]
    chosen = [name for name in left if not asked or name in asked]
    if all(not (change := phases[name].delivered) or change.empty for name in chosen):
        if asked and all(phases[name].delivered for name in chosen):
            raise InputError(f"There is nothing to undo: {', '.join(chosen)} needed no change.")
        raise InputError(f"There is nothing to undo: no such change of run {store.id} is left.")
    return chosen


def add_revert(run: Run, asked: Sequence[str]) -> None:
    """The requirements and checks of what is undone go too, or the run would build it again."""
    reconcile(run)
    names, whole = _choose(run.store, asked), not asked
    plan, earlier = run.plan, [each.phase for each in load_undos(run.store)]
    ids = itertools.chain(["undo"], (f"undo-{number}" for number in itertools.count(2)))
    name = next(id for id in ids if id not in run.phases)
    what = f"run {run.id}" if whole else one_line(", ".join(names), 60)
    title = f"Undo {what}" if whole or names[1:] else f'Undo "{plan.phase(names[0]).title}"'
    summary = f"This reverts {one_line(', '.join(names), 1000)}, as the user asked."
    message = commit_message(run.id, name, title, summary)
    landed = [phase for phase in run.phases.values() if phase.landed]
    change, conflicts = _revert(run, [p for p in landed if whole or p.id in names], message)

    gone = {*names, *undone(run.store, landed)}
    kept = [p for p in plan.phases if run.phases[p.id].landed and p.id not in {*gone, *earlier}]
    built_on = plan.graph.descendants_of(names)
    checks = dict.fromkeys(p.verify for p in kept if p.id in built_on and p.verify)
    phase = Phase(
        id=name,
        title=title,
        brief=render("run/undo", phases=[plan.phase(id) for id in names[:30]], count=len(names)),
        verify=" && ".join(f"sh -c {shlex.quote(each)}" for each in list(checks)[:20]),
    )
    lost = plan.requirements if whole else _covered_by(plan, names)
    fields: dict[str, object] = {"requirements": [r for r in plan.requirements if r not in lost]}
    if whole and plan.starts_red and run.target.position().commit == change.base:
        fields |= {"verify": None, "setup": None}  # they need what is being taken out
    dropped = f" That drops {', '.join(each.id for each in lost)}." if lost else ""
    remove = [each.id for each in plan.phases] if whole else [*names, *earlier]
    event = (
        ev.Inherited(
            Files(base=change.base, commit=change.commit),
            render("run/undo_conflicts", paths=conflicts[:50]),
        )
        if conflicts
        else ev.Adopted(change, change.commit, summary)
    )
    content = None if conflicts else change.content
    retired, version = _scenarios_of(run, {each.id for each in lost}), run.live_plan.version
    undo = Undo(phase=name, undoes=names, content=content, plan_version=version, retired=retired)
    save_undo(run.store, undo)
    amendment = Amendment(f"You undid {what}.{dropped}", [phase], remove, fields)
    run.live_plan.amend(amendment, "user", events=[(name, event)])
    _retire_scenarios(run, [each.id for each in retired.scenarios], what)


def _revert(run: Run, phases: list[PhaseRecord], message: str) -> tuple[Change, list[str]]:
    """The revert on the run's last commit, and the files in which later work is in its way."""
    tip = run.store.run.tip or run.base
    changes = {
        p.delivered.commit: p.delivered for p in phases if p.delivered and not p.delivered.empty
    }
    stretches: list[Change] = []  # of commits that follow each other, newest first
    for commit in run.git("rev-list", "--topo-order", tip, f"^{run.base}", "--").split():
        if change := changes.get(commit):
            if stretches and stretches[-1].base == commit:
                change = replace(stretches.pop(), base=change.base, base_tree=change.base_tree)
            stretches.append(change)
    at, conflicts = tip, list[str]()
    for each in stretches:
        replay = run.changes.replay(
            run.changes.make(each.commit, each.base_tree, message), at, message
        )
        at = replay.change.commit
        conflicts += replay.conflicts
    return run.changes.make(tip, run.changes.tree(at), message), list(dict.fromkeys(conflicts))


def _covered_by(plan: Plan, names: list[str]) -> list[Requirement]:
    """A phase that names no requirement stands for all that no other phase names."""
    covers = [plan.phase(name).covers for name in names]
    own = {id for each in covers for id in each}
    named = {id for phase in plan.phases for id in phase.covers}
    return [r for r in plan.requirements if r.id in own or not (all(covers) or r.id in named)]


def _scenarios_of(run: Run, requirements: set[str]) -> Suite:
    suite = load_suite(run.store)
    return Suite(
        scenarios=[each for each in suite.scenarios if each.requirement in requirements],
        written_for={id: text for id, text in suite.written_for.items() if id in requirements},
    )


def _retire_scenarios(run: Run, retired: list[str], what: str) -> None:
    if retired:
        suite = load_suite(run.store)
        kept = [each for each in suite.scenarios if each.id not in retired]
        save_suite(run.store, suite.model_copy(update={"scenarios": kept}))
        text = f"Retired {', '.join(retired)}, since you undid {what}."
        extend_verdicts(run.store, "scenario_changes", text)
        run.emit("scenario", text)
