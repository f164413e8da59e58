"""The executor for a work pool. Each request to an agent is one worker run there."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from cosaw.agents.base import AgentRequest
from cosaw.config.providers import qualified
from cosaw.config.settings import TUNING
from cosaw.config.trust import FREE
from cosaw.errors import CosawError, InputError, ProviderDown, SandboxError, Stopped
from cosaw.executor.base import AgentServices, AgentSession
from cosaw.executor.hand_in import AgentResult, commit_words, hand_in, inherit_left_out
from cosaw.git.change import Changes
from cosaw.git.submodules import submodules
from cosaw.remote.dispatch import Dispatch, WorkerLost
from cosaw.remote.messages import Assignment, Hello, PhaseInputs, WorkerResult
from cosaw.remote.packs import BuildRepository
from cosaw.remote.pool import OpenPool, Pool
from cosaw.remote.records import Offer, Progress, RemoteRecord, RequestKey, read_memory
from cosaw.remote.waiting import PickupWatch, in_thread, stoppably
from cosaw.stop import Stop
from cosaw.store.bus import Bus
from cosaw.text import clip, one_line, plain
from cosaw.workspace.left_out import kept_ref
from cosaw.workspace.workspaces import Workspaces

LOSSES = 3  # in a row, for one request
# The rest are each worker's own: its sandbox, its limits, its programs, its endpoint and key.
TRAVELLING = {*FREE, "network", "own_login", "prices", "pool_wait", "pool_timeout"}
TRAVELLING |= {"change_size", "change_text"}

_TROUBLES: dict[str, type[CosawError]] = {
    "input": InputError,
    "provider": ProviderDown,
    "fault": SandboxError,
}


def require_portable(services: AgentServices) -> None:
    """Refuse a repository whose files cannot be sent to workers."""
    attributes = services.git.run(
        *("grep", "-qE", r"^[^#].*filter=lfs", services.base, "--", ":(glob)**/.gitattributes"),
        env={"GIT_LITERAL_PATHSPECS": "0"},
        ok=(0, 1),
    )
    if attributes.returncode == 0 or submodules(services.git, services.base):
        raise InputError(
            "This repository uses submodules or Git LFS, whose files cannot be sent to workers. "
            "Build it without `pool`."
        )
    if services.settings.include_ignored:
        services.note("Your ignored files stay on this host: checks see them, and workers do not.")


def recall(
    services: AgentServices, phases: Iterable[str], open_pool: OpenPool
) -> dict[str, Progress]:
    """End the worker runs that a dead build left. Returns the last files from each phase's."""
    records = {name: RemoteRecord(services.store, name) for name in phases}
    if left := {name: offer for name, each in records.items() if (offer := each.stored.offer)}:
        services.emit("info", f"Recalling the work on {', '.join(left)} from the workers", None)
        with closing(open_pool(None)) as pool:
            dispatches = [
                Dispatch(services, name, records[name], offer, pool.messages(offer.id))
                for name, offer in left.items()
            ]
            for thread in [in_thread(dispatch.recall) for dispatch in dispatches]:
                thread.join()
    for name, record in records.items():
        if record.stored.mail and not services.settings.pool:  # Agents on this host read the bus.
            for message in record.stored.mail:
                Bus(services.store.bus).append(message._replace(to=name))
            record.update(mail=[])
    return {name: last for name, record in records.items() if (last := record.stored.progress)}


class RemoteExecutor:
    """The executor that has a pool's workers run the agents."""

    def __init__(
        self,
        services: AgentServices,
        workspaces: Workspaces,
        pool: Pool,
        inputs: Callable[[str], PhaseInputs],
    ) -> None:
        self.services, self.workspaces = services, workspaces
        self.pool, self.inputs, self.tmux = pool, inputs, services.tmux()
        self.repository = BuildRepository(services.git, services.base)
        self.pickup_watch = PickupWatch(services)

    def session(
        self, phase: str, number: int, mounts: tuple[Path, ...], stop: Stop
    ) -> AgentSession:
        return RemoteSession(self, phase, RemoteRecord(self.services.store, phase), stop)

    def close(self) -> None:
        self.pool.close()
        if self.tmux:
            self.tmux.close()


@dataclass
class RemoteSession:
    """An agent on a pool. Its memory is on this host, and goes out with each request."""

    executor: RemoteExecutor
    phase: str
    record: RemoteRecord
    stop: Stop
    _key: RequestKey | None = None

    def prepare(self, commit: str) -> None:
        """Does nothing: reserving a worker early could starve this phase's dependencies."""

    def work(self, request: AgentRequest, ready: Callable[[], object]) -> AgentResult:
        services, tmux = self.executor.services, self.executor.tmux
        if tmux and not self._key:
            with suppress(CosawError, OSError):  # it is only a view
                tmux.watch(self.phase, services.store.log(self.phase), services.store.bus)
        self._key, losses = RequestKey.of(request), 0
        ref = inherit_left_out(services.git, services.run, request)
        ready()
        while not ((progress := self._progress()) and progress.outcome):
            try:
                self._dispatch(request)
            except WorkerLost as lost:
                losses += 1
                if losses == LOSSES:
                    raise Stopped(
                        f"Phase {self.phase} lost {LOSSES} workers in a row. The last was {lost}. "
                        "See the workers' logs, then resume."
                    ) from lost
                services.emit("retry", f"to another worker, after losing {lost}", self.phase)
        subject, summary = commit_words(request, progress.outcome)
        work = AgentResult(
            outcome=progress.outcome,
            tree=progress.tree,
            left_out=progress.left_out,
            kept=ref if services.git.resolve(ref) else None,
            refused=progress.refused,
            subject=subject,
            summary=summary,
        )
        if work.refused or work.outcome.status != "complete":
            return work
        return self._hooks(request, work) if self.executor.workspaces.has_hooks else work

    def unfinished(self) -> str | None:
        progress = self._progress()
        return progress.tree if progress else None

    def close(self, keep: bool = False) -> None:
        if self.executor.tmux and self._key:
            with suppress(CosawError, OSError):
                self.executor.tmux.end(self.phase)

    def _progress(self) -> Progress | None:
        progress = self.record.stored.progress
        return progress if progress and progress.request == self._key else None

    def _dispatch(self, request: AgentRequest) -> None:
        executor, services = self.executor, self.executor.services
        self.stop.check()
        name = f"{self.phase}: agent {request.session}, round {request.round + 1}"
        pool, patience = executor.pool, services.settings.pool_timeout
        start = partial(pool.start, name, services.run, executor.repository.key, patience)
        offer = Offer(id=stoppably(start, self.stop), request=RequestKey.of(request))
        self.record.update(offer=offer)
        dispatch = Dispatch(services, self.phase, self.record, offer, pool.messages(offer.id))
        try:
            assign = partial(self._assign, request)
            result = dispatch.carry_out(assign, executor.pickup_watch, self.stop)
        except WorkerLost as lost:
            worker = dispatch.worker or "a worker that never answered"
            raise WorkerLost(f"{worker}: {lost}") from lost
        if not (result.outcome and result.files):
            raise _trouble(result, dispatch.worker)

    def _assign(self, request: AgentRequest, hello: Hello) -> Assignment:
        services, settings = self.executor.services, self.executor.services.settings
        if hello.version != version("cosaw"):
            raise InputError(
                f"{one_line(hello.worker)} has cosaw {one_line(hello.version)}, and this host "
                f"has {version('cosaw')}. Install the same on both, then resume."
            )
        if progress := self._progress():
            request = request.model_copy(update={"start": self._commit(request, progress.tree)})
        inputs = self.executor.inputs(self.phase)
        commits = [request.base, request.start, *inputs.commits]
        if kept := services.git.resolve(kept_ref(services.run, self.phase, request.session)):
            commits.append(kept)
        models = {
            role: each.model_dump(include={*TUNING}, exclude_none=True) | {"model": qualified(each)}
            for role, each in settings.models.items()
        }
        self.record.collect()
        return Assignment(
            request=request,
            code=self.executor.repository.code(commits, hello.has),
            run_base=services.base,
            inputs=inputs,
            settings=settings.model_dump(mode="json", include=TRAVELLING) | {"models": models},
            prices={role: price for role in models if (price := services.model_client.price(role))},
            memory=read_memory(services.store.session(self.phase, request.session)),
            kept=kept,
            mail=self.record.stored.mail,
        )

    def _hooks(self, request: AgentRequest, work: AgentResult) -> AgentResult:
        """Run the user's commit hooks on this host, since they are a gate."""
        executor = self.executor
        name = f"{self.phase} hooks"  # after a crash, one with the phase's name is taken for work
        with closing(executor.workspaces.open(name, request.base, self.stop)) as workspace:
            workspace.checkout(request.base, self._commit(request, work.tree))
            hooked = hand_in(workspace, executor.services.run, request, work.outcome)
        left_out = sorted({*work.left_out, *hooked.left_out})
        return hooked.model_copy(update={"left_out": left_out, "kept": work.kept})

    def _commit(self, request: AgentRequest, tree: str) -> str:
        changes = Changes(self.executor.services.git)
        return changes.make(request.base, tree, f"Unfinished: {self.phase}\n").commit


def _trouble(result: WorkerResult, worker: str) -> Exception:
    reason = clip(plain(result.reason), 1000)
    if kind := _TROUBLES.get(result.trouble):
        return kind(f"On {worker}: {reason}")
    return WorkerLost(f"{worker}: it left ({one_line(reason, 200)})")
