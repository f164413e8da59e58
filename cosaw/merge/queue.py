"""The merge queue. A change is checked on top of those ahead, and lands as that very commit."""

import threading
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, Protocol

from cosaw.clock import awake
from cosaw.git.change import Change, Changes, Replay
from cosaw.merge.checks import Checked, CheckRunner, Key, Verdict
from cosaw.merge.integration import IntegrationBranch
from cosaw.plan.model import Plan
from cosaw.stop import Stop


@dataclass(frozen=True)
class QueueOutcome:
    """How an entry left the queue. `replay` is its change on the tip of that moment."""

    kind: Literal["landed", "conflict", "changed", "red", "overtaken"]
    replay: Replay
    red: Checked | None = None


@dataclass(eq=False)
class QueueEntry:
    """A phase's finished change, from its first check until it lands or leaves."""

    phase: str
    change: Change
    message: str
    decisions: int = 0  # how many the user had made for the phase when its reviews began
    approved: float | None = None  # when
    outcome: Future[QueueOutcome] = field(default_factory=Future)
    # The first results of its checks in the queue. There are none if it cannot be checked yet.
    checked: Future[list[Checked]] = field(default_factory=Future)

    def report(self, results: list[Checked]) -> None:
        if not self.checked.done():
            self.checked.set_result(results)


class Progress(Protocol):
    """What the queue needs to know of the build. It asks at every step, and keeps no copy."""

    @property
    def plan(self) -> Plan: ...

    @property
    def enforced(self) -> bool:
        """False while a project that started red has not yet passed its check."""

    def has_landed(self, phase: str) -> bool: ...

    def is_wanted(self, phase: str) -> bool:
        """False once an amendment has removed the phase, or changed its words."""

    def holding_decisions(self) -> AbstractContextManager[object]:
        """During the block, the user can add no decision."""

    def is_overtaken(self, entry: QueueEntry) -> bool:
        """Whether the user has made a decision that the entry's reviewers did not know."""

    def record_landing(self, phase: str, change: Change) -> None: ...


class MergeQueue:
    """Lands approved changes one by one, and checks those behind them meanwhile.

    One thread runs `_step` whenever an entry, an approval or a check's result has changed. It
    holds `plan_lock` for a step, so a change lands under the plan that it was checked against.
    """

    def __init__(
        self,
        changes: Changes,
        checks: CheckRunner,
        branch: IntegrationBranch,
        progress: Progress,
        plan_lock: AbstractContextManager[object],
        stop: Stop,
    ) -> None:
        self._changes = changes
        self._checks = checks
        self._branch = branch
        self._progress = progress
        self._plan_lock = plan_lock
        self._stop = stop
        self._entries: list[QueueEntry] = []
        self._latest: dict[str, QueueEntry] = {}
        self._replays: dict[tuple[str, str], Replay] = {}
        self._watched: dict[Key, Verdict] = {}
        self._slowest = 0.0
        self._closed = False
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="queue", daemon=True)
        self._thread.start()

    def enter(self, entry: QueueEntry) -> None:
        """Start checking a change. It will not land until it is approved."""
        with self._lock:
            self._entries.append(entry)
            self._latest[entry.phase] = entry
        self._wake.set()

    def entry_of(self, phase: str) -> QueueEntry:
        """The phase's latest entry, also once it has left."""
        return self._latest[phase]

    def approve(self, entry: QueueEntry) -> None:
        entry.approved = awake()
        self._wake.set()

    def withdraw(self, entry: QueueEntry) -> None:
        with self._lock:
            if entry in self._entries:
                self._entries.remove(entry)
        self._wake.set()

    def replay(self, change: Change, onto: str, message: str) -> Replay:
        """Remembered, so that a line of candidates keeps its commits from step to step."""
        key = (change.commit, onto)
        if key not in self._replays:
            self._replays.setdefault(key, self._changes.replay(change, onto, message))
        return self._replays[key]

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join()

    def _serve(self) -> None:
        try:
            while not self._closed and self._stop.reason is None:
                self._wake.wait(1)
                self._wake.clear()
                with self._plan_lock:
                    if self._step():
                        self._wake.set()
        except Exception as error:
            self._stop.set(error)

    def _step(self) -> bool:
        """Settle the first entry if it can be settled, and start the checks of the others."""
        tip, plan, has_landed = self._branch.tip, self._progress.plan, self._progress.has_landed
        ahead: set[str] = set()
        watching: dict[Key, Verdict] = {}
        last: Change | None = None
        unjudged = dict.fromkeys(entries := self._in_order())
        for entry in entries:
            if len(ahead) > 2 * self._checks.cap + 2:
                break
            if not self._progress.is_wanted(entry.phase) or not all(
                parent in ahead or has_landed(parent) for parent in plan.phase(entry.phase).needs
            ):
                continue
            try:
                replay = self.replay(entry.change, tip, entry.message)
                outcome = self._judge(entry, replay, watching)
                del unjudged[entry]
            except Exception as error:
                self._stop.check()
                self.withdraw(entry)
                entry.report([])
                entry.outcome.set_exception(error)
                continue
            if outcome:
                entry.report([])
            # Behind others, a failure may be theirs: it stands only once they have landed.
            if outcome and not ahead and (outcome.kind != "landed" or entry.approved):
                with self._progress.holding_decisions():
                    if self._progress.is_overtaken(entry):
                        outcome = QueueOutcome("overtaken", replay)
                    self._settle(entry, outcome)
                return True
            if outcome is None or outcome.kind == "landed":
                last = replay.change
                tip = tip if last.empty else last.commit
                ahead.add(entry.phase)
        for entry in unjudged:
            entry.report([])
        if last and all(
            phase.id in ahead or has_landed(phase.id) for phase in reversed(plan.phases)
        ):
            for command in plan.checks:
                self._check(last, command, watching, retry=self.required(None, command))
        landed = self._changes.tree(self._branch.tip)  # the last tree's checks may still be running
        self._checks.abandon([key for key in self._watched.keys() - watching if key[0] != landed])
        self._watched = watching
        return False

    def _in_order(self) -> list[QueueEntry]:
        """First come, first served, until a slow review has cost more than a new check would."""
        with self._lock:
            entries = list(self._entries)
        if not entries or entries[0].approved:
            return entries
        deadline = awake() - 2 * self._slowest - 2
        entries.sort(key=lambda entry: not (entry.approved and entry.approved < deadline))
        rank = {entry: place for place, entry in enumerate(entries)}
        with self._lock:
            self._entries.sort(key=lambda entry: rank.get(entry, len(rank)))
        return entries

    def _judge(
        self, entry: QueueEntry, replay: Replay, watching: dict[Key, Verdict]
    ) -> QueueOutcome | None:
        """What would happen to the entry if it were first. None while its checks run."""
        if replay.conflicts:
            return QueueOutcome("conflict", replay)
        if not replay.same:
            return QueueOutcome("changed", replay)
        plan = self._progress.plan
        commands = plan.checks_of(entry.phase)
        if not commands or plan.phase(entry.phase).skeleton:
            commands += plan.setup_check
        futures = [
            self._check(replay.change, command, watching, retry=self.required(entry, command))
            for command in commands
        ]
        done = [future.result() for future in futures if future.done()]
        so_far = [checked for future in futures if (checked := future.so_far())]
        if len(so_far) == len(futures):
            entry.report(so_far)
        for checked in done:
            self._slowest = max(self._slowest, checked.run.seconds)
            if not checked.ok and self.required(entry, checked.command):
                return QueueOutcome("red", replay, checked)
        return QueueOutcome("landed", replay) if len(done) == len(futures) else None

    def required(self, entry: QueueEntry | None, command: str) -> bool:
        plan = self._progress.plan
        phase = plan.phase(entry.phase) if entry else None
        if phase and phase.skeleton:  # stubs may fail the project's check, but not its set-up
            return command != plan.verify
        own = phase is not None and command == phase.verify
        return own or command not in (plan.verify, *plan.setup_check) or self._progress.enforced

    def _check(
        self, change: Change, command: str, watching: dict[Key, Verdict], *, retry: bool
    ) -> Verdict:
        key = (change.tree, command)
        future = self._watched.get(key)
        if future and future.done() and future.exception():
            del self._watched[key]
            return future
        started = self._checks.start(change.commit, change.tree, command, retry=retry)
        if started is not future and not started.done():
            for news in (started, started.first_pass):
                news.add_done_callback(lambda _: self._wake.set())
        self._watched[key] = watching[key] = started
        return started

    def _settle(self, entry: QueueEntry, outcome: QueueOutcome) -> None:
        """The outcome stands unless the target has moved. Then the next step judges afresh."""
        change, landing = outcome.replay.change, outcome.kind == "landed"
        if landing and not change.empty:
            stands = self._branch.land(change.commit)
        else:
            stands = not self._branch.catch_up()
        if stands:
            if landing:
                self._progress.record_landing(entry.phase, change)
            self.withdraw(entry)
            entry.outcome.set_result(outcome)
