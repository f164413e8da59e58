"""One phase's files, and the sandbox around them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cosaw.errors import SandboxError
from cosaw.git.worktree import Worktree
from cosaw.sandbox.base import Completed, Sandbox
from cosaw.stop import Stop
from cosaw.workspace import left_out
from cosaw.workspace.files import folders_of, parents
from cosaw.workspace.seeds import Seeds
from cosaw.workspace.services import WorkspaceServices
from cosaw.workspace.slots import Owner, Slot, tick
from cosaw.workspace.snapshot import Snapshot, Survey

HOOKS_TIMEOUT = 600


class Workspace:
    """An agent's worktree and its sandbox, made by `Workspaces.open`. Calls take turns."""

    sandbox: Sandbox

    def __init__(
        self,
        services: WorkspaceServices,
        seeds: Seeds,
        name: str,
        slot: Slot,
        stop: Stop,
        on_close: Callable[["Workspace"], None],
    ) -> None:
        self.name = name
        self.settings = services.settings
        self.path: Path = slot.tree
        self.private: Path = slot.private  # the host's path of the sandbox's private folder
        self.setup_failure: Completed | None = None  # the agent can work all the same
        self._services, self._seeds, self._slot, self._stop = services, seeds, slot, stop
        self._owner: Owner | None = None
        self._on_close = on_close
        self._lock = threading.RLock()
        self._closed = False

    def checkout(self, base: str, start: str | None = None) -> None:
        """Make the files those of `start`, dropping other work. Inside, HEAD is `base`."""
        services, slot = self._services, self._slot
        with self._lock:
            if self._closed:
                raise SandboxError(f"The workspace of {self.name} is closed.")
            self._own(None)
            result = self._seeds.fill(slot, start or base, self._stop)
            products, self.setup_failure = result.products, result.failure
            if result.displaced:  # set-up's edits are not the agent's work
                slot.worktree.checkout(start or base)
            lay_out(services, slot, products, self.name, base)
            since = tick(slot.folder.path)
            self._own(Owner(name=self.name, base=base, since=since).making(products))

    def snapshot(self) -> Snapshot:
        """The work so far, as a tree in the user's repository. It needs no sandbox."""
        with self._staging() as (worktree, owner):
            return stage(self._services, worktree, owner)

    def keep_on(self, ref: str) -> None:
        """Put back the left-out files that the ref holds, and keep them there from now on."""
        services, worktree = self._services, self._slot.worktree
        with self._lock:
            if (owner := self._checked_out()).kept_on == ref:
                return
            if kept := services.git.resolve(ref):
                with services.scratch_index(worktree) as scratch:
                    start = scratch.write_tree([], [])
                    scratch.index.unlink()
                    scratch.checkout(kept)
                worktree.checkout(start)  # A path may have become a tracked file's meanwhile.
            self._own(owner.model_copy(update={"kept_on": ref}))

    def restage(self, message: str = "") -> None:
        """Renew the repository inside: the work is staged, and what is left out is ignored."""
        services = self._services
        with self._staging() as (worktree, owner):
            found = stage(services, worktree, owner)
            hidden = [*owner.made(), *services.included.names, *found.reasons, *found.forced]
            services.inner.write(self.path, self.name, owner.base, worktree.index, hidden, message)

    def hooks(self, message: str) -> Completed | None:
        """Run the user's commit hooks with the work staged. They may edit files."""
        services = self._services
        if not services.hooks.names:
            return None
        with self._lock:
            self.restage(message)
            return self.sandbox.run(
                services.hooks.command,
                timeout=services.settings.check_timeout or HOOKS_TIMEOUT,
                stop=self._stop,
                env={"GIT_EDITOR": ":"},
            )

    def install(self, command: str, stop: Stop) -> Completed:
        """Run a package manager with the network, while the user's ignored files are away."""
        services, slot = self._services, self._slot
        with self._lock:
            owner, tracked = self._checked_out(), slot.worktree.tracked()
            services.included.withdraw(self.path, tracked)
            before = new_files(services, slot.worktree, owner)
            try:
                return services.online("install", slot, command, stop, self.name)
            finally:
                services.included.place(self.path)
                # What it adds to a folder of set-up's is a product too.
                folders = folders_of(set(owner.made())) - folders_of(tracked)
                added = set(new_files(services, slot.worktree, owner)).difference(before)
                made = (name for name in added if not folders.isdisjoint(parents(name)))
                self._own(owner.making({n: (self.path / n).lstat().st_mtime_ns for n in made}))

    def close(self, keep: bool = False) -> None:
        """End the sandbox. With `keep`, the files stay for `Workspaces.leftover`."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._on_close(self)
            slots, slot = self._services.slots, self._slot
            try:
                self.sandbox.close()
            except BaseException:
                slots.keep(self.name, slot)
                raise
            if keep and self._owner:
                slots.keep(self.name, slot)
            else:
                self._services.checkouts.recycle(slot)
                slots.discard(slot)

    def _own(self, owner: Owner | None) -> None:
        self._slot.own(owner)
        self._owner = owner

    @contextmanager
    def _staging(self) -> Iterator[tuple[Worktree, Owner]]:
        with self._lock:
            owner = self._checked_out()  # first, since a closed workspace's index may be gone
            with self._services.scratch_index(self._slot.worktree) as worktree:
                yield worktree, owner

    def _checked_out(self) -> Owner:
        if self._owner is None or self._closed:
            raise SandboxError(f"The workspace of {self.name} is closed or half checked out.")
        return self._owner


def lay_out(
    services: WorkspaceServices,
    slot: Slot,
    products: Iterable[str],
    name: str,
    base: str,
    message: str = "",
) -> None:
    """Give a checkout its repository, with HEAD at `base`, and the user's ignored files."""
    hidden = [*products, *services.included.names]
    services.inner.write(slot.tree, name, base, slot.worktree.index, hidden, message)
    services.included.place(slot.tree)


def new_files(services: WorkspaceServices, worktree: Worktree, owner: Owner) -> list[str]:
    return Survey(worktree, owner.made(), owner.since, services.included).changes(compare=False).new


def stage(services: WorkspaceServices, worktree: Worktree, owner: Owner) -> Snapshot:
    found = Survey(worktree, owner.made(), owner.since, services.included).changes(compare=True)
    written = found.edited + found.new
    reasons = found.left_out
    for name in left_out.too_large(services.git, worktree, owner.base, written, services.settings):
        reasons[name] = "too large"
    for name in worktree.filtered(written, services.host_git.encrypting):
        reasons[name] = "encrypted"
    tree = worktree.write_tree([name for name in written if name not in reasons], found.gone)
    kept = None
    if owner.kept_on:
        with services.scratch_index(worktree) as empty:
            empty.index.unlink()
            unique = (name for name, why in reasons.items() if why not in ("set-up", "included"))
            kept = left_out.keep(services.git, owner.kept_on, empty, unique)
    return Snapshot(tree, reasons, found.forced, kept)
