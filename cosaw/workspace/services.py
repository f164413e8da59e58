"""What all the workspaces of one run share."""

import itertools
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cosaw import paths
from cosaw.config.settings import Settings
from cosaw.git.repository import Git
from cosaw.git.submodules import submodules
from cosaw.git.worktree import HostGit, Worktree
from cosaw.sandbox.allow_list import AllowList
from cosaw.sandbox.base import Completed, Sandbox, Sandboxes, Spec
from cosaw.sandbox.network import NetworkPolicy
from cosaw.stop import Stop
from cosaw.text import plain
from cosaw.workspace.checkouts import Checkouts
from cosaw.workspace.hooks import Hooks
from cosaw.workspace.included import Included
from cosaw.workspace.inner import InnerRepository
from cosaw.workspace.slots import LockedFolder, Slot, Slots

NETWORK_TIMEOUT = 1800


class WorkspaceServices:
    """The host's git, sandboxes, hooks and slots that all workspaces of one run use."""

    def __init__(
        self,
        git: Git,
        run: str,
        sandboxes: Sandboxes,
        settings: Settings,
        base: str,
        logs: Path | None,
    ) -> None:
        self.git, self.sandboxes, self.settings, self.base = git, sandboxes, settings, base
        root = paths.work_dir(run).resolve()
        self._folder = LockedFolder.make(root)
        self._logs = logs
        self._network = NetworkPolicy(sandboxes, settings, git, base)
        self._numbers = itertools.count(1)
        self.host_git = HostGit(git, self._folder.path / "git")
        self.inner = InnerRepository(git, self.host_git, submodules(git, base))
        self.hooks = Hooks(git, root / "hooks", settings.hooks)
        self.included = Included(git, settings.include_ignored)
        self.slots = Slots(root, self.host_git)
        self.checkouts = Checkouts(git, self.host_git, self.slots, self._folder.path)

    def unique(self, kind: str) -> str:
        """A name that no other sandbox of the run has, in this process or another."""
        return f"{kind}-{self._folder.path.name[-4:]}-{next(self._numbers)}"

    def sandbox(
        self,
        name: str,
        slot: Slot,
        stop: Stop,
        *,
        hosts: AllowList | None = None,
        mounts: Iterable[Path] = (),
        socket: Path | None = None,
    ) -> Sandbox:
        """`hosts` are for installing, which needs no services."""
        slot.used = True
        spec = Spec(
            name=name,
            worktree=slot.tree,
            private=slot.private,
            mounts=(*self.inner.mounts, *self.hooks.mounts, *mounts),
            env=self.settings.env,
            hosts=hosts,
            services=not hosts,
            socket=socket,
        )
        return self.sandboxes.open(spec, stop)

    def ready_for_setup(self, slot: Slot, commit: str) -> None:
        """Every file is new, or uv's cache would serve a project's build of another commit."""
        self.checkouts.check_out(slot, commit, fresh=True)
        self.inner.write(slot.tree, "setup", commit, slot.worktree.index, ())

    def online(
        self, kind: str, slot: Slot, command: str, stop: Stop, why: str, given: bool = False
    ) -> Completed:
        """Run a command with the network, in a sandbox that ends with it, and log it.

        `given`: no model wrote the command or the files, so it may reach any public host.
        """

        def run(hosts: AllowList) -> Completed:
            with closing(self.sandbox(self.unique(kind), slot, stop, hosts=hosts)) as sandbox:
                return sandbox.run(command, timeout=NETWORK_TIMEOUT, stop=stop)

        if not given:
            self._network.learn_setup(lambda setup: self._set_up_base(setup, stop))
        self._log(kind, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {why}\n$ {command}\n")
        done = self._network.run(command, run, given=given)
        ending = f"killed for {done.killed}" if done.killed else f"exit {done.code}"
        self._log(kind, f"{done.output.rstrip()}\n[{why}: {ending}, {done.seconds:.1f} s]\n\n")
        return done

    @contextmanager
    def scratch_index(self, worktree: Worktree) -> Iterator[Worktree]:
        """The worktree with a copy of its index, which no stale lock can block."""
        copy = self._folder.path / self.unique("index")
        shutil.copy2(worktree.index, copy)
        try:
            yield worktree.with_index(copy)
        finally:
            copy.unlink(missing_ok=True)

    def close(self) -> None:
        self.checkouts.close()
        self.slots.close()
        self._folder.delete().join()

    def _set_up_base(self, setup: str, stop: Stop) -> None:
        with self.slots.temporary() as slot:
            self.ready_for_setup(slot, self.base)
            self.online("setup", slot, setup, stop, f"set-up of {self.base[:10]}", given=True)

    def _log(self, kind: str, text: str) -> None:
        if self._logs:
            self._logs.mkdir(parents=True, exist_ok=True)
            with (self._logs / f"{kind}.log").open("ab") as file:
                file.write(plain(text).encode())
