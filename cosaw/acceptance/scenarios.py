"""Running scenarios, with no model: each on a freshly set-up tree, in a sandbox of its own."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from difflib import unified_diff
from pathlib import PurePosixPath

from cosaw.run.run import Run
from cosaw.sandbox.base import Completed
from cosaw.stop import Stop
from cosaw.store.acceptance import Scenario
from cosaw.text import clip, digest
from cosaw.workspace.workspaces import Workspaces

TIMEOUT = 300


class ScenarioRunner:
    """Runs a run's scenarios. No scenario runs twice on one tree, also across a restart."""

    def __init__(self, run: Run, workspaces: Workspaces) -> None:
        self._run, self._workspaces = run, workspaces

    def results(
        self, scenarios: Sequence[Scenario], commit: str, stop: Stop
    ) -> dict[str, Completed]:
        """How each scenario ends on `commit`, by id."""
        settings = self._run.settings
        with ThreadPoolExecutor(settings.checks or 4, "scenario") as pool:
            found = pool.map(lambda scenario: self._result(scenario, commit, stop), scenarios)
            return {scenario.id: done for scenario, done in zip(scenarios, found, strict=True)}

    def _result(self, scenario: Scenario, commit: str, stop: Stop) -> Completed:
        run, command = self._run, "\n".join([*writing(scenario.files), scenario.command])
        key = f"scenario:{digest(run.changes.tree(commit), command, run.plan.setup)}"
        if stored := run.store.recall(key):
            return Completed(**json.loads(stored))
        stop.check()
        with self._workspaces.throwaway(commit, stop) as copy:
            timeout = run.settings.check_timeout or TIMEOUT
            done = copy.sandbox.run(command, timeout=timeout, stop=stop)
        done = replace(done, output=clip(done.output, 1000))
        if done.ok or not copy.setup_failure:  # that may have been the network's fault
            run.store.remember(key, json.dumps(asdict(done)))
        return done


def file_diffs(before: Scenario, after: Scenario) -> Iterator[str]:
    """What a correction changes in each of a scenario's files."""
    for path in before.files | after.files:
        old, new = (each.files.get(path, "").splitlines() for each in (before, after))
        if old != new:
            yield "\n".join(unified_diff(old, new, path, path, n=10, lineterm=""))


def writing(files: Mapping[str, str]) -> list[str]:
    """Commands that write the files inside a sandbox, where a link in the tree leads nowhere."""
    return [
        f"mkdir -p -- {shlex.quote(str(PurePosixPath(path).parent))} && "
        f"printf %s {shlex.quote(text)} > {shlex.quote(path)}"
        for path, text in files.items()
    ]
