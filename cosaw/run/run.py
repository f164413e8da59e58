"""One open run: its store, its settings, and the things that its steps share."""

import logging
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any, TypeVar, cast

from cosaw.background import in_background
from cosaw.config.settings import Settings
from cosaw.context.query import QueryRunner
from cosaw.errors import as_stop
from cosaw.executor.base import query_runner
from cosaw.git.branches import RunRefs, Target
from cosaw.git.change import Changes
from cosaw.git.keeping import keep
from cosaw.git.repository import Git
from cosaw.model.client import ModelClient
from cosaw.plan.model import Plan
from cosaw.remote.pool import OpenPool
from cosaw.request import BuildRequest
from cosaw.review.advisor import Advisor
from cosaw.run.live_plan import LivePlan
from cosaw.run.phase_table import PhaseTable
from cosaw.sandbox.base import Sandboxes
from cosaw.sandbox.choose import choose
from cosaw.sandbox.inventory import describe
from cosaw.stop import Stop
from cosaw.store.records import Event
from cosaw.store.store import Store
from cosaw.text import digest

log = logging.getLogger(__name__)
Listener = Callable[[Event], None]
T = TypeVar("T")
_BWRAP_PREFERRED = "sandbox:bwrap"


class Run:
    """A run that this process drives: its store, its plan, its phases, and their services."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        request: BuildRequest,
        resources: ExitStack,
        open_pool: OpenPool,
    ) -> None:
        self.id = store.id
        self.store = store
        self.settings = settings
        self.request = request
        self.resources = resources  # closed when the run's process lets go of it
        self.open_pool = open_pool  # the core knows no Prefect, so its caller provides the pool
        self.stop = Stop()
        self.listeners: list[Listener] = []
        self.failure: Exception | None = None

        record = store.run
        self.base = record.base
        self.git = Git(store.repo, run=self.id)
        resources.callback(self.git.close)
        keep(self.git, self.base)
        self.changes = Changes(self.git)
        self.refs = RunRefs(self.git, self.id)
        self.target = Target(self.git, record.into)
        self.model_client = resources.enter_context(
            closing(ModelClient(settings, store, self.info))
        )
        self.phases = PhaseTable(store, settings, self.emit)
        self.live_plan = LivePlan(store, settings, self.phases, self.emit)
        self._sandboxes: Sandboxes | None = None
        self._made: dict[object, object] = {}
        self._background: list[Future[Any]] = []
        self._said: set[str] = set()
        self._lock = threading.Lock()

    @cached_property
    def query_runner(self) -> QueryRunner:
        transcripts = self.store.folder / "transcripts"
        return query_runner(self.model_client, self.settings, self.id, transcripts)

    @cached_property
    def advisor(self) -> Advisor:
        return Advisor(self.query_runner, self.git, self.settings, self.base)

    @property
    def plan(self) -> Plan:
        """The current version. It may be another after the next wait, so keep no copy."""
        return self.live_plan.current

    @property
    def planned(self) -> bool:
        return self.live_plan.version > 0

    @property
    def resumed(self) -> bool:
        return bool(self.request.run)

    def documents(self) -> dict[str, str]:
        return {name: self.store.read(name) or "" for name in self.store.run.documents}

    def check_name(self, tree: str, command: str) -> str:
        """The store's key for a check that has passed."""
        return f"check:{digest(tree, command, self.plan.setup)}"

    def sandboxes(self, hint: str) -> Sandboxes:
        """`hint` names the stack, for a repository that does not show it yet."""
        settings = self.settings
        if settings.sandbox == "auto" and self.store.recall(_BWRAP_PREFERRED):
            settings = settings.model_copy(update={"sandbox": "bwrap"})
        chosen = choose(settings, self.id, self.git, self.base, hint, self._info_once)
        if chosen.description != self.store.run.sandbox:
            self.store.update_run(sandbox=chosen.description)
            self.info(f"Sandbox: {chosen.description}")
        if not self._sandboxes or self._sandboxes.description != chosen.description:
            self._sandboxes = chosen
        return self._sandboxes

    def prefer_bwrap(self) -> None:
        """Have `auto` pass Docker over for the rest of the run, also after a resume."""
        self.store.remember(_BWRAP_PREFERRED, "yes")

    def describe_sandbox(self) -> str:
        """A few sentences, for a prompt or an error, on the run's sandbox and the tools in it."""
        return describe(self._sandboxes or self.sandboxes(self.store.run.goal))

    def once(self, make: Callable[["Run"], T]) -> T:
        """What `make` gives for this run. It is called the first time only."""
        with self._lock:
            if make not in self._made:
                self._made[make] = make(self)
            return cast("T", self._made[make])

    def in_background(self, name: str, work: Callable[[], T]) -> Future[T]:
        """In a thread that a stopped run can leave behind, as an image's download heeds no stop."""
        self._background.append(future := in_background(work, name))
        return future

    def settle(self) -> None:
        """Let background work heed the stop. Only an image's download takes longer."""
        wait(self._background, timeout=1.5)

    def emit(self, kind: str, text: str, phase: str | None = None) -> None:
        try:
            event = self.store.add_event(kind, text, phase)
        except sqlite3.Error as error:
            self.stop.set(as_stop(error) or error)
            return
        for listener in list(self.listeners):
            try:
                listener(event)
            except Exception:
                log.exception("A listener failed; the run goes on")

    def info(self, text: str) -> None:
        self.emit("info", text)

    def _info_once(self, text: str) -> None:
        """The sandbox is chosen anew as the plan takes shape, mostly with the same news."""
        if text not in self._said:
            self._said.add(text)
            self.info(text)

    def warn(self, text: str) -> None:
        """Say it now, and again in the report."""
        if self.store.note(text):
            self.emit("note", text)
