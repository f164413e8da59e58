"""The steps of acceptance in a run: when the tester works, and what is stored."""

import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from cosaw.acceptance.earlier import try_earlier
from cosaw.acceptance.tester import Tester
from cosaw.errors import ModelError, SandboxError
from cosaw.plan.model import Plan, Requirement
from cosaw.run.run import Run
from cosaw.state.records import ENDED, FINISHED
from cosaw.store.acceptance import Verdict, extend_verdicts, load_verdicts

TRIES = 3
T = TypeVar("T")


def is_wanted(run: Run) -> bool:
    return run.settings.acceptance and bool(run.plan.requirements)


def write_scenarios(run: Run, tester: Tester) -> None:
    _persisting(run, tester.write_scenarios)
    run.emit("scenario", f"The tester has {len(tester.suite.scenarios)} scenarios.")


def early_failures(
    run: Run, tester: Tester, tip: Callable[[], str], built: threading.Event
) -> Iterator[tuple[str, list[Requirement]]]:
    """Run each requirement's scenarios as soon as its phases have landed, until `built` is set.

    Yields a commit and the requirements that fail on it, while other phases are still being
    written. After that, the verdict on the last tree is near, and says the same. On a skeleton
    nothing runs early, since a scenario would mostly meet the stubs of unlanded phases.
    """
    if any(phase.skeleton for phase in run.plan.phases):
        return
    seen = {ruling.id for each in load_verdicts(run.store).early for ruling in each.rulings}
    while not built.wait(0.25):
        run.stop.check()
        plan, written = run.plan, {each.requirement for each in tester.suite.scenarios}
        due = [each for each in plan.requirements if each.id in written - seen]
        if not (due := [each for each in due if _has_landed(run, plan, each)]):
            continue
        seen.update(each.id for each in due)
        commit = tip()
        if not run.phases.unlanded():
            return
        unmet = {ruling.id for ruling in tester.conclude(commit, due).unmet}
        for each in due:
            run.emit(
                "scenario", f"The scenarios of {each.id} {'fail' if each.id in unmet else 'pass'}."
            )
        if unmet and any(p.state not in (*FINISHED, *ENDED) for p in run.phases.unlanded()):
            yield commit, [each for each in due if each.id in unmet]


def early_verdict(run: Run, tester: Tester, commit: str, failing: list[Requirement]) -> Verdict:
    verdict = tester.verdict(commit, failing)
    extend_verdicts(run.store, "early", verdict)
    return verdict


def final_verdict(run: Run, tester: Tester, commit: str) -> Verdict:
    """The verdict on the last tree. If the build is not whole, only the scenarios are run."""
    requirements, version = run.plan.requirements, run.live_plan.version
    last = next(reversed(load_verdicts(run.store).whole), None)
    if run.phases.unlanded() or not requirements:
        verdict = tester.conclude(commit, requirements)
    elif stored := run.store.recall(f"verdict:{tester.subject(commit)}"):
        now = {"commit": commit, "plan_version": version}
        verdict = Verdict.model_validate_json(stored).model_copy(update=now)
    else:
        run.emit("stage", "The tester is trying the result")
        verdict = _persisting(run, lambda: tester.verdict(commit, requirements))
        run.store.remember(f"verdict:{verdict.subject}", verdict.model_dump_json())
    earlier = _persisting(run, lambda: try_earlier(run, tester, commit))
    own = {each.id for each in tester.suite.scenarios}
    verdict = verdict.model_copy(
        update={
            "rulings": [*(e for e in verdict.rulings if not e.earlier_run), *earlier.unmet],
            "failing": [*(id for id in verdict.failing if id in own), *earlier.failing],
            "subject": verdict.subject or (commit if earlier.unmet else ""),
            "earlier": earlier.summary,
        }
    )
    if verdict != last:
        extend_verdicts(run.store, "whole", verdict)
    for ruling in verdict.unmet:
        run.emit("unmet", f"{ruling.id}: {ruling.evidence}")
    met = sum(ruling.state == "met" for ruling in verdict.rulings)
    if verdict.rulings:
        run.emit("verdict", f"{met} of {len(verdict.rulings)} requirements are met.")
    return verdict


def _has_landed(run: Run, plan: Plan, requirement: Requirement) -> bool:
    covering = [phase.id for phase in plan.phases if requirement.id in phase.covers]
    return bool(covering) and all(run.phases[name].landed for name in covering)


def _persisting(run: Run, job: Callable[[], T]) -> T:
    """A tester with no usable answer is asked again, and in the end approves nothing."""
    tries = 0
    while True:
        try:
            return job()
        except (ModelError, SandboxError) as error:
            if (tries := tries + 1) == TRIES:
                raise ModelError(
                    f"There is no verdict, because the tester failed: {error}"
                ) from error
            run.emit("retry", f"the tester goes on after a fault: {error}")
