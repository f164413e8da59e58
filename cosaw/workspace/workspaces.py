"""A run's workspaces: one for each phase, and a clean one for each check."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cosaw.config.settings import Settings
from cosaw.errors import InputError
from cosaw.git.change import Changes
from cosaw.git.repository import Git
from cosaw.sandbox.base import Completed, Sandbox, Sandboxes
from cosaw.stop import Stop
from cosaw.workspace.seeds import Seeds
from cosaw.workspace.services import WorkspaceServices
from cosaw.workspace.slots import owner_of
from cosaw.workspace.workspace import HOOKS_TIMEOUT, Workspace, lay_out, stage

SETUP_FAILED = "The set-up command failed:"
TRIAL_MESSAGE = "chore: try the commit hooks"


@dataclass(frozen=True)
class Throwaway:
    """A sandbox on a freshly set-up commit, of which nothing is kept."""

    sandbox: Sandbox
    setup_failure: Completed | None


class Workspaces:
    """The source of a run's workspaces, for any thread. Commits are object names, not refs."""

    def __init__(
        self,
        git: Git,
        run: str,
        sandboxes: Sandboxes,
        settings: Settings,
        *,
        base: str,
        setup: str | None,
        logs: Path | None = None,
    ) -> None:
        self._services = WorkspaceServices(git, run, sandboxes, settings, base, logs)
        self._seeds = Seeds(self._services, lambda: setup)
        self._open: set[Workspace] = set()
        self._closed = False

    def follow(self, setup: Callable[[], str | None]) -> None:
        """From now on, ask for the set-up command each time, since a plan may change it."""
        self._seeds.setup = setup

    def open(
        self,
        name: str,
        commit: str,
        stop: Stop,
        *,
        mounts: Iterable[Path] = (),
        socket: Path | None = None,
    ) -> Workspace:
        """A workspace with the files of `commit`. Any that were left under its name are dropped."""
        self.forget(name)
        services, slot = self._services, self._services.slots.new()
        try:
            workspace = Workspace(services, self._seeds, name, slot, stop, self._open.discard)
            workspace.checkout(commit)
            workspace.sandbox = services.sandbox(name, slot, stop, mounts=mounts, socket=socket)
        except BaseException:
            services.slots.discard(slot)
            raise
        self._open.add(workspace)
        return workspace

    def leftover(self, name: str) -> str | None:
        """The tree of the files that a crash or `close(keep=True)` left under `name`."""
        services = self._services
        folder = services.slots.kept(name)
        owner = owner_of(folder) if folder else None
        if not folder or not owner:
            return None
        with services.scratch_index(
            services.host_git.worktree(folder / "tree", folder / "index")
        ) as files:
            return stage(services, files, owner).tree

    def rebuild_base(self, name: str, changes: Changes) -> str | None:
        """Commit anew the base of the files that were left under `name`, where git has lost it."""
        services = self._services
        if not (slot := services.slots.claim(name)):
            return None
        try:
            owner = owner_of(slot.folder.path)
            assert owner
            slot.worktree.index.with_suffix(".lock").unlink(missing_ok=True)
            tree = slot.worktree.indexed_tree()
            base = changes.make(services.base, tree, "The work of earlier phases\n").commit
            slot.own(owner.model_copy(update={"base": base}))
        finally:
            services.slots.keep(name, slot)
        return base

    def forget(self, name: str) -> None:
        """Drop the files that were left under `name`, if there are any."""
        if slot := self._services.slots.claim(name):
            self._services.slots.discard(slot)

    @contextmanager
    def throwaway(self, commit: str, stop: Stop) -> Iterator[Throwaway]:
        """A sandbox in which `commit` is as a fresh clone would be after set-up."""
        services = self._services
        with services.slots.temporary() as slot:
            result = self._seeds.fill(slot, commit, stop)
            lay_out(services, slot, result.products, "check", commit, TRIAL_MESSAGE)
            with closing(services.sandbox(services.unique("check"), slot, stop)) as sandbox:
                yield Throwaway(sandbox, result.failure)
            services.checkouts.recycle(slot)

    def check(self, commit: str, command: str, *, timeout: float, stop: Stop) -> Completed:
        """Run `command` in a throwaway sandbox of its own. A failed set-up fails it."""
        with self.throwaway(commit, stop) as copy:
            if failure := copy.setup_failure:
                output = f"{SETUP_FAILED} {self._seeds.setup()}\n{failure.output}"
                return replace(failure, output=output)
            return copy.sandbox.run(command, timeout=timeout, stop=stop)

    @property
    def has_hooks(self) -> bool:
        return bool(self._services.hooks.names)

    def try_hooks(self, stop: Stop) -> list[str]:
        """Run the user's commit hooks on the base. Gives notes, or raises if they cannot run."""
        services = self._services
        if not services.hooks.names:
            return []
        with self.throwaway(services.base, stop) as copy:
            done = copy.sandbox.run(services.hooks.command, timeout=HOOKS_TIMEOUT, stop=stop)
        try:
            return services.hooks.judge(done)
        except InputError as error:
            # In a new project, set-up brings the hooks' tools only once there is a manifest.
            if copy.setup_failure:
                return [str(error)]
            raise

    def close(self) -> None:
        """Remove everything but the files of workspaces that were kept or are still open."""
        if self._closed:
            return
        self._closed = True
        try:
            for workspace in list(self._open):
                workspace.close(keep=True)
        finally:
            self._seeds.close()
            self._services.close()
