"""Running checks side by side up to a cap, and telling green from flaky and red."""

import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

from cosaw.errors import Stopped
from cosaw.sandbox.base import Completed
from cosaw.stop import Stop

Key = tuple[str, str]  # a tree and a command

# A pass is confirmed by a second run: afterwards if it is quick, else beside the first. A slow
# check gets that run only on the last tree.
QUICK_SECONDS, SLOW_SECONDS = 2, 120
TREE_RUNS = 5  # a tree with one failure in this many runs counts as green
BASE_RUNS = 8  # a base with no failure in this many runs has no flake


class CheckDropped(Stopped):
    """The check was ended because its tree will never land."""


@dataclass(frozen=True)
class Checked:
    """The verdict on one command and one tree, with the run that stands for it."""

    command: str
    run: Completed
    flaky: bool = False  # it both failed and passed on this tree

    @property
    def ok(self) -> bool:
        return self.run.ok

    @property
    def failure(self) -> str:
        if self.flaky:
            return "has become flaky, passing some runs and failing others"
        if self.run.killed:
            return f"was killed for {self.run.killed} after {self.run.seconds:.0f} s"
        return f"failed with exit code {self.run.code}"


class Passes(Protocol):
    """The lasting record of passed checks. A failure is looked at afresh after a restart."""

    def seconds(self, key: Key) -> float | None:
        """How long the check took, if it has passed."""

    def add(self, key: Key, checked: Checked) -> None: ...


class Verdict(Future[Checked]):
    """A check's coming verdict. Reviews need not wait for the run that confirms a pass."""

    def __init__(self) -> None:
        super().__init__()
        self.first_pass: Future[Checked] = Future()  # never comes if the first run fails

    def so_far(self) -> Checked | None:
        return next((each.result() for each in (self, self.first_pass) if each.done()), None)


@dataclass
class _Job:
    commit: str
    command: str
    retry: bool
    earlier: Completed | None = None  # a pass that is still to be confirmed
    stop: Stop = field(default_factory=Stop)
    future: Verdict = field(default_factory=Verdict)


class CheckRunner:
    """Gives one verdict for each tree and command, however many ask for it."""

    def __init__(
        self,
        execute: Callable[[str, str, Stop], Completed],
        passes: Passes,
        cap: int,
        stop: Stop,
        base: str | None = None,
    ) -> None:
        """`execute` runs a command on a fresh commit. A flake is compared with `base`."""
        self.cap = cap
        self._execute = execute
        self._passes = passes
        self._stop = stop
        self._base = base
        self._lock = threading.Lock()
        self._jobs: dict[Key, _Job] = {}
        self._seconds: dict[str, float] = {}  # each command's latest run
        self._base_flakes: dict[str, bool] = {}
        self._running = threading.Semaphore(cap)
        self._pool = ThreadPoolExecutor(cap, thread_name_prefix="check")

    def start(self, commit: str, tree: str, command: str, *, retry: bool = True) -> Verdict:
        """With `retry`, a failure gets a second run, to tell flaky from red."""
        key = (tree, command)
        with self._lock:
            job = self._jobs.get(key)
            if job is None or (retry and not job.retry and _red(job.future)):
                job = self._jobs[key] = _Job(commit, command, retry)
                if (seconds := self._passes.seconds(key)) is not None:
                    job.future.set_result(Checked(command, Completed(0, "", seconds)))
                else:
                    self._pool.submit(self._work, job, key)
            return job.future

    def check_last_tree(self, commit: str, tree: str, commands: Collection[str]) -> list[Checked]:
        """The verdicts on a run's last tree, where even a slow check's pass is confirmed."""
        futures = [self.start(commit, tree, command) for command in commands]
        for place, checked in enumerate([future.result() for future in futures]):
            if checked.ok and checked.run.seconds > SLOW_SECONDS and commit != self._base:
                key = (tree, checked.command)
                with self._lock:
                    job = self._jobs[key] = _Job(commit, checked.command, True, checked.run)
                self._pool.submit(self._work, job, key)
                futures[place] = job.future
        return [future.result() for future in futures]

    def passed(self, tree: str, command: str) -> bool:
        return self._passes.seconds((tree, command)) is not None

    def abandon(self, keys: Collection[Key]) -> None:
        """End unfinished checks of trees that will never land."""
        with self._lock:
            running = [
                key for key in keys if key in self._jobs and not self._jobs[key].future.done()
            ]
            jobs = [self._jobs.pop(key) for key in running]
        for job in jobs:
            job.stop.set(CheckDropped("This tree is no longer a candidate."))

    def close(self) -> None:
        self.abandon(list(self._jobs))
        self._pool.shutdown()

    def _work(self, job: _Job, key: Key) -> None:
        try:
            with self._stop.leading(job.stop):
                checked = self._judge(job)
            if checked.ok:
                self._passes.add(key, checked)
        except Exception as error:
            with self._lock:
                if self._jobs.get(key) is job:
                    del self._jobs[key]
            job.future.set_exception(error)
        else:
            job.future.set_result(checked)

    def _judge(self, job: _Job) -> Checked:
        """A flake is the tree's fault if it shows again, and the base does not have it."""
        command, runs = job.command, self._first_runs(job)
        if not _mixed(runs):
            return Checked(command, runs[-1])
        if job.commit == self._base or self._base is None:
            self._base_flakes[command] = True
        while not self._base_flakes.get(command):
            if len(failed := [run for run in runs if not run.ok]) > 1:
                if not self._base_is_flaky(job):
                    return Checked(command, failed[-1], flaky=True)
            elif len(runs) < TREE_RUNS:
                runs.append(self._run(job, job.commit))
            else:
                break
        return Checked(command, next(run for run in runs if run.ok), flaky=True)

    def _first_runs(self, job: _Job) -> list[Completed]:
        """One run, or two where a second is worth its time."""
        if job.earlier:
            return [job.earlier, self._run(job, job.commit)]
        confirm = self._base not in (None, job.commit)
        expected = self._seconds.get(job.command, 0)
        if confirm and job.retry and QUICK_SECONDS < expected <= SLOW_SECONDS:
            with ThreadPoolExecutor(1, thread_name_prefix="check") as beside:
                other = beside.submit(self._run, job, job.commit)
                time.sleep(0.1)  # runs in lockstep would meet the same clock and the same load
                return [self._first_run(job), other.result()]
        first = self._first_run(job)
        if first.ok:
            again = confirm and first.seconds <= SLOW_SECONDS
        else:
            again = job.retry and first.killed != "time"
        return [first, self._run(job, job.commit)] if again else [first]

    def _first_run(self, job: _Job) -> Completed:
        if (run := self._run(job, job.commit)).ok:
            job.future.first_pass.set_result(Checked(job.command, run))
        return run

    def _base_is_flaky(self, job: _Job) -> bool:
        if job.command not in self._base_flakes:
            assert self._base
            runs = [self._run(job, self._base) for _ in range(2)]
            while all(run.ok for run in runs) and len(runs) < BASE_RUNS:
                runs.append(self._run(job, self._base))
            self._base_flakes[job.command] = _mixed(runs)
        return self._base_flakes[job.command]

    def _run(self, job: _Job, commit: str) -> Completed:
        with self._running:
            job.stop.check()
            run = self._execute(commit, job.command, job.stop)
        self._seconds[job.command] = run.seconds
        return run


def _mixed(runs: list[Completed]) -> bool:
    return len({run.ok for run in runs}) > 1


def _red(future: Future[Checked]) -> bool:
    return future.done() and not future.result().ok
