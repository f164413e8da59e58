"""The workspaces and checks of a plan, which are proved on the base before any agent starts."""

import json
import os
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from cosaw import paths
from cosaw.context.brief import Briefs
from cosaw.errors import InputError
from cosaw.merge.checks import Checked, CheckRunner, Key
from cosaw.merge.tally import passed_tests
from cosaw.run.leftovers import salvage
from cosaw.run.run import Run
from cosaw.sandbox.base import Completed, Sandboxes
from cosaw.sandbox.choose import second_choice
from cosaw.stop import Stop
from cosaw.store.notes import notes_text
from cosaw.text import clip, digest, one_line
from cosaw.workspace.workspaces import SETUP_FAILED, Workspaces

BASE_TIMEOUT = 3600
# Later checks share the machine with agents and with each other, and the suite grows.
SLOWDOWN, LEAST_TIMEOUT = 10, 600


@dataclass(frozen=True)
class CheckTrial:
    """The workspaces of one sandbox and set-up, and the checks that planning has tried in them."""

    workspaces: Workspaces
    results: dict[str, Completed] = field(default_factory=dict)
    best_for: set[str | None] = field(default_factory=set)  # checks that fare no better elsewhere


def try_check(run: Run, setup: str | None, verify: str) -> Completed:
    """Run a check on the base. A build with the same commands takes the result over."""
    for earlier in run.once(_latest_trial).values():
        if verify in earlier.results and not earlier.results[verify].ok:
            del earlier.results[verify]  # a failure may be the network's
    return _result(run, _best_trial(run, _hint(run, setup, verify), setup, verify), verify)


def try_hooks(run: Run, setup: str | None, verify: str | None) -> None:
    """Raise `InputError` if the user's commit hooks cannot run after this set-up."""
    _try_hooks(run, _best_trial(run, _hint(run, setup, verify), setup, verify).workspaces)


def _try_hooks(run: Run, workspaces: Workspaces) -> list[str]:
    try:
        return workspaces.try_hooks(run.stop)
    except InputError as error:
        raise InputError(f"{error}\n{run.describe_sandbox()}") from error


def _result(run: Run, trial: CheckTrial, verify: str) -> Completed:
    if verify not in trial.results:
        run.info(f"Trying the check on the base: {one_line(verify, 200)}")
        timeout = run.settings.check_timeout or BASE_TIMEOUT
        done = trial.workspaces.check(run.base, verify, timeout=timeout, stop=run.stop)
        trial.results[verify] = done
    return trial.results[verify]


def _best_trial(run: Run, hint: str, setup: str | None, verify: str | None) -> CheckTrial:
    """Where the base fares worse in the image than in bubblewrap, the run moves to bubblewrap."""
    first = run.sandboxes(hint)
    trial = _trial(run, first, setup)
    check = verify or (setup and "true")
    settled = check in trial.best_for or run.store.run.followed is not None
    other = None if settled else second_choice(first, run.settings, run.git)
    trial.best_for.add(check)
    if not other or not (fault := _fault(run, trial, check)):
        return trial
    if _fault(run, _trial(run, other, setup), check) < fault:
        run.prefer_bwrap()
        run.warn(
            f"The base's set-up, check or hooks fail in {first.description}, so bubblewrap is "
            "used, with this machine's tools."
        )
        return _trial(run, run.sandboxes(hint), setup)
    again = _trial(run, first, setup)
    again.results.update(trial.results)
    again.best_for.update(trial.best_for)
    return again


def _fault(run: Run, trial: CheckTrial, check: str | None) -> int:
    """0 if all is well, 1 if the check fails, and 2 if it or the hooks cannot even run."""
    try:
        trial.workspaces.try_hooks(run.stop)
    except InputError:
        return 2
    if not check or (done := _result(run, trial, check)).ok:
        return 0
    return 2 if done.code in (126, 127) or done.output.startswith(SETUP_FAILED) else 1


def _hint(run: Run, setup: str | None, verify: str | None) -> str:
    return f"{setup or ''}\n{verify or ''}\n{run.store.run.goal}"


def is_tested(run: Run, tree: str, commands: Iterable[str]) -> bool:
    """Whether one of the checks has passed on the tree, and did not show that it ran no test."""
    passes = (_recall_pass(run, (tree, command)) for command in commands)
    return any(found and found["tests"] != 0 for found in passes)


def _recall_pass(run: Run, key: Key) -> dict[str, Any] | None:
    stored = json.loads(run.store.recall(run.check_name(*key)) or "null")
    # A bare number is a pass from a version that shared one set-up between commits.
    return stored if isinstance(stored, dict) else None


def planning_trial(run: Run, setup: str | None, verify: str | None) -> CheckTrial:
    """The workspaces for these commands. Those of other commands are closed."""
    return _trial(run, run.sandboxes(_hint(run, setup, verify)), setup)


def _trial(run: Run, sandboxes: Sandboxes, setup: str | None) -> CheckTrial:
    key = sandboxes.description, setup
    latest = run.once(_latest_trial)
    if key in latest:
        return latest[key]
    if latest:
        latest.popitem()[1].workspaces.close()
    logs = run.store.folder / "logs"
    workspaces = Workspaces(
        run.git, run.id, sandboxes, run.settings, base=run.base, setup=setup, logs=logs
    )
    latest[key] = CheckTrial(run.resources.enter_context(closing(workspaces)))
    return latest[key]


def _latest_trial(run: Run) -> dict[tuple[str, str | None], CheckTrial]:
    """At most one trial, under its sandbox and set-up."""
    return {}


def environment_of(run: Run) -> "BuildEnvironment":
    """The run's one environment. The first call makes it and proves it on the base."""
    return run.stop.result(run.once(_start_environment))


def _start_environment(run: Run) -> "Future[BuildEnvironment]":
    def prepare() -> BuildEnvironment:
        environment = run.resources.enter_context(closing(BuildEnvironment(run)))
        environment.prove()
        return environment

    return run.in_background("environment", prepare)


class BuildEnvironment:
    """The briefs, workspaces and check runner that the phases of one run share."""

    def __init__(self, run: Run) -> None:
        self._run = run
        plan = run.plan
        folder = paths.work_dir(run.id) / "documents"
        self.briefs = Briefs(
            run.git,
            run.base,
            lambda: run.plan,
            run.documents,
            run.settings,
            folder,
            run.describe_sandbox,
            lambda: notes_text(run.store),
        )
        files = [path for phase in plan.phases for path in phase.files]
        commands = [plan.setup, plan.verify, *(phase.verify for phase in plan.phases)]
        self.hint = "\n".join(filter(None, [*commands, *files, plan.goal]))
        trial = _best_trial(run, self.hint, plan.setup, plan.verify)
        run.once(_latest_trial).clear()  # a later trial must not close these workspaces
        self._tried, self.workspaces = trial.results, trial.workspaces
        self.workspaces.follow(lambda: run.plan.setup)
        cap = run.settings.checks or min(2 * run.settings.agents, max(4, os.cpu_count() or 1))
        self.checks = CheckRunner(self._execute, self, cap, run.stop, run.base)

    def prove(self) -> None:
        run, plan = self._run, self._run.plan
        for note in self.briefs.notes:
            run.warn(note)
        if run.resumed:
            salvage(run.phases, run.git, self.workspaces)
        if run.store.run.followed is not None or not plan.phases:
            return
        if plan.verify or plan.setup:
            self._check_base(plan.verify or "true")
        for note in _try_hooks(run, self.workspaces):
            run.warn(note)
        run.model_client.check_other_endpoints(run.stop)
        planned = {path for phase in plan.phases for path in phase.files}
        if edited := sorted(planned.intersection(run.target.edited() if planned else ())):
            run.warn(
                f"You have uncommitted changes to {', '.join(edited[:5])}, which the plan changes "
                f"too. Until you commit or stash them, {run.target.name} cannot follow that work."
            )

    def _check_base(self, command: str) -> None:
        run = self._run
        if run.plan.verify and command not in self._tried:
            run.info(f"Checking the base: {command}")
        red_is_fine = run.plan.starts_red
        tree = run.changes.tree(run.base)
        checked = self.checks.start(run.base, tree, command, retry=not red_is_fine).result()
        if not checked.ok and not red_is_fine:
            what = f"The project's check `{command}`" if run.plan.verify else "Set-up"
            raise InputError(
                f"{what} {checked.failure} on the base, {run.base[:10]}, so it cannot judge new "
                "work. Mend it, give a --verify that passes, or put `starts_red: true` in the plan "
                f"if making it pass is the job.\n\n{clip(checked.run.output, 700).strip()}"
                f"\n\n{run.describe_sandbox()} If a tool is missing there, install it with "
                "--setup, or choose another --image or --sandbox."
            )
        self._tried.clear()
        run.store.update_run(base_seconds=checked.run.seconds, enforced=checked.ok)

    def close(self) -> None:
        self.checks.close()

    def _execute(self, commit: str, command: str, stop: Stop) -> Completed:
        run = self._run
        seconds = run.store.run.base_seconds
        following = BASE_TIMEOUT if seconds is None else max(LEAST_TIMEOUT, SLOWDOWN * seconds)
        timeout = run.settings.check_timeout or following
        done = self._tried.pop(command, None) if commit == run.base else None
        done = done or self.workspaces.check(commit, command, timeout=timeout, stop=stop)
        if not done.ok:
            name = f"logs/check-{commit[:10]}-{digest(command)[:6]}.log"
            run.store.write(name, f"$ {command}\n{done.output}")
        return done

    # The record of passed checks

    def seconds(self, key: Key) -> float | None:
        found = _recall_pass(self._run, key)
        return found["seconds"] if found else None

    def add(self, key: Key, checked: Checked) -> None:
        found = {"seconds": checked.run.seconds, "tests": passed_tests(checked.run.output)}
        self._run.store.remember(self._run.check_name(*key), json.dumps(found))
        if checked.flaky:
            self._run.warn(f"Flaky: `{checked.command}` both failed and passed on the same tree.")
