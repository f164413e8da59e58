"""The scenarios of a repository's other runs, so that a build cannot quietly break their goals.

One applies if it passed before this run's work. Only a failure costs a model call.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from cosaw.acceptance.answers import GivenVerdict
from cosaw.acceptance.job import open_job
from cosaw.acceptance.rulings import quotation, rule
from cosaw.acceptance.tester import Tester
from cosaw.context.density import fit
from cosaw.context.query import Tool, ToolError
from cosaw.context.shell import report
from cosaw.errors import InputError
from cosaw.lenient import Listed
from cosaw.plan.model import Line, Prose, Requirement
from cosaw.prompts import render
from cosaw.record import Record
from cosaw.report.figures import counted
from cosaw.run.run import Run
from cosaw.store import runs
from cosaw.store.acceptance import Ruling, Scenario, extend_verdicts, load_suite, load_verdicts
from cosaw.store.decisions import decisions, decisions_text
from cosaw.store.store import Store
from cosaw.store.undos import load_undos
from cosaw.text import clip, digest, one_line

_RETIRED = "retired scenarios"
SHOWN = 15  # failures, in one prompt


@dataclass(frozen=True)
class Inherited:
    """Another run's scenario and its requirement, whose ids begin with the end of that run's."""

    run: str
    scenario: Scenario
    requirement: Requirement


class Outcome(Record):
    """How the other runs' scenarios fare on one tree."""

    unmet: list[Ruling] = []
    failing: list[str] = []
    summary: str = ""


class Retirement(BaseModel):
    ids: Annotated[list[Line], Listed] = Field(min_length=1)
    goal_says: Prose = Field(description="The exact words of the goal or a decision against them")
    reason: Prose


def inherited(run: Run) -> list[Inherited]:
    """Those that passed at the end of their own run, and that no landed work has retired."""
    found: list[Inherited] = []
    retired = _retired(run.store)
    for name in runs.run_ids(run.store.repo):
        if name != run.id:
            try:
                store = runs.find(run.store.repo, name)
            except InputError as error:
                run.warn(f"The scenarios of run {name} were not run. {error}")
                continue
            with closing(store):
                found += _scenarios_of(store)
                tip, theirs = store.run.tip, _retired(store)
                # Where that run was undone or lies on another branch, the old goal still holds.
                if theirs and tip and not load_undos(store) and run.git.has(tip):
                    retired |= theirs if run.git.contains(run.base, tip) else set()
    return [each for each in found if each.scenario.id not in retired]


def try_earlier(run: Run, tester: Tester, commit: str) -> Outcome:
    """Run them on `commit`. The tester retires those that the goal contradicts; others bind."""
    if not (every := inherited(run)):
        return Outcome()

    def failing(some: Sequence[Inherited], at: str) -> list[Inherited]:
        results = tester.runner.results([each.scenario for each in some], at, run.stop)
        return [each for each in some if not results[each.scenario.id].ok]

    stale = failed = failing(every, commit)
    for before in _before(run):
        stale = failing(stale, before)
    broken = [each for each in failed if each not in stale]
    unmet = _rule(run, tester, commit, broken) if broken else []
    broken = [each for each in broken if each.scenario.id not in _retired(run.store)]
    parts = {
        "passed": len(every) - len(failed),
        "failed": len(broken),
        "had failed before this run": len(stale),
    }
    tally = ", ".join(f"{count} {words}" for words, count in parts.items() if count)
    summary = f"Of {counted(sum(parts.values()), 'scenario')} from other runs, {tally}."
    ids = [each.scenario.id for each in broken]
    return Outcome(unmet=unmet, failing=ids, summary=summary if tally else "")


def _rule(run: Run, tester: Tester, commit: str, broken: list[Inherited]) -> list[Ruling]:
    results = tester.runner.results([each.scenario for each in broken], commit, run.stop)
    failures = {each.scenario.id: (each, report(results[each.scenario.id])) for each in broken}
    key = f"earlier:{digest(run.changes.tree(commit), list(failures), decisions_text(run.store))}"
    if not (stored := run.store.recall(key)):
        prompt = render(
            "tester/earlier",
            failures=[(e, clip(e.scenario.command, 400), out) for e, out in failures.values()][
                :SHOWN
            ],
            more=list(failures)[SHOWN:],
            wanted=list(dict.fromkeys(each.requirement.id for each in broken)),
            undos=_undos(run),
        )
        retire = Tool(
            "retire_scenarios",
            "Retire earlier scenarios that the goal contradicts. The advisor has to consent.",
            Retirement,
            lambda given: _retire(run, given, failures),
        )
        submit = Tool("submit_verdict", "Rule on each one.", GivenVerdict, lambda _: "Recorded.")
        with open_job(run, "earlier", commit, prompt, retire) as job:
            stored = run.query_runner.decide(job.query, submit).model_dump_json()
        run.store.remember(key, stored)
    said = {each.id: each for each in GivenVerdict.model_validate_json(stored).requirements}
    binding = [each for each in broken if each.scenario.id not in _retired(run.store)]
    scenarios = [each.scenario for each in binding]
    return [
        rule(requirement, said.get(requirement.id), scenarios, results).model_copy(
            update={"earlier_run": owner, "text": f"{requirement.text} (from run {owner})"}
        )
        for requirement, owner in {each.requirement: each.run for each in binding}.items()
    ]


def _retire(run: Run, given: Retirement, failures: dict[str, tuple[Inherited, str]]) -> str:
    if unknown := [id for id in given.ids if id not in failures]:
        raise ToolError(f"{unknown[0]} is not one of the failing scenarios.")
    words = [run.plan.goal, *(each.text for each in run.plan.requirements)]
    words += [each.text for each in decisions(run.store)]
    if not (quoted := quotation(given.goal_says, [*words, *_undos(run)])):
        raise ToolError("Quote the goal, a decision or an undo exactly in `goal_says`.")
    question = render(
        "tester/retire",
        goal=fit(run.plan.goal, run.settings.context // 2),
        decisions=decisions_text(run.store),
        undos=_undos(run),
        quoted=quoted,
        reason=given.reason,
        failures=[failures[id] for id in given.ids[:SHOWN]],
    )
    if (review := run.advisor.consent(question, run.base, run.stop)).blocking:
        raise ToolError(f"The advisor does not consent.\n\n{review.markdown()}")
    ids = given.ids[:SHOWN]
    run.store.remember(_RETIRED, json.dumps(sorted(_retired(run.store).union(ids))))
    for each, _ in (failures[id] for id in ids):
        text = (
            f"Retired {each.scenario.id} of run {each.run} ({one_line(each.requirement.text)}), "
            f'since you said "{one_line(quoted, 200)}": {one_line(given.reason, 400)}'
        )
        extend_verdicts(run.store, "scenario_changes", text)
        run.emit("scenario", text)
    return f"Retired {', '.join(ids)}."


def _scenarios_of(store: Store) -> Iterator[Inherited]:
    verdicts, suite, short = load_verdicts(store).whole, load_suite(store), store.id[-4:]
    if not verdicts:
        return
    plan = json.loads(store.plan_json(len(store.plan_versions())) or "{}")
    texts = {each["id"]: each["text"] for each in plan.get("requirements", ())}
    for each in suite.scenarios:
        text = texts.get(each.requirement)
        if text and text == suite.written_for.get(each.requirement):
            ids = {"id": f"{short}/{each.id}", "requirement": f"{short}/{each.requirement}"}
            if each.id not in verdicts[-1].failing:
                requirement = Requirement(id=ids["requirement"], text=text)
                yield Inherited(store.id, each.model_copy(update=ids), requirement)


def _retired(store: Store) -> set[str]:
    return set(json.loads(store.recall(_RETIRED) or "[]"))


def _before(run: Run) -> list[str]:
    """The base, and the tree that each undo began from, which may hold the work of later runs."""
    reverts = (run.phases.get(each.phase) for each in load_undos(run.store))
    return [run.base, *(each.delivered.base for each in reverts if each and each.delivered)]


def _undos(run: Run) -> list[str]:
    reverts = (run.phases.get(each.phase) for each in load_undos(run.store))
    return [each.definition.title for each in reverts if each and each.landed]
