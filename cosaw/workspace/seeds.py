"""Running set-up once for each commit, and filling slots from the result."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from cosaw.sandbox.base import Completed
from cosaw.stop import Stop
from cosaw.workspace import artifacts
from cosaw.workspace.files import entries, folders_of, inside, is_folder, remove, walk
from cosaw.workspace.frozen import FrozenFolder
from cosaw.workspace.services import WorkspaceServices
from cosaw.workspace.slots import Slot

KEPT_AT_MOST = 6
LISTED_AT_MOST = 200
# All that one set-up takes from another: what is stored under its content or published version.
DOWNLOADS = (
    *(f"cache/{name}" for name in ("pip", "uv", "pypoetry/cache", "pypoetry/artifacts", "pdm")),
    *(f"cache/{name}" for name in ("yarn", "pnpm", "node/corepack", "deno/npm", "ms-playwright")),
    *(f"cache/{name}" for name in ("composer", "go-build", "ccache", "pre-commit", "hook-tools")),
    *(f"home/{name}" for name in (".npm/_cacache", ".local/share/pnpm/store", ".yarn/berry/cache")),
    *(f"home/{name}" for name in (".bun/install/cache", ".local/share/uv/python", "go/pkg/mod")),
    *(f"home/{name}" for name in (".cargo/registry", ".cargo/git", ".rustup/toolchains")),
    *(f"home/{name}" for name in (".m2/repository", ".gradle/caches/modules-2", ".gradle/wrapper")),
    *(f"home/{name}" for name in (".nuget/packages", ".bundle/cache", ".hex/packages")),
)

Key = tuple[str, str | None]  # a commit and a set-up command


@dataclass(frozen=True)
class SetupResult:
    """What came of a commit's set-up."""

    products: Mapping[str, int] = field(default_factory=dict)  # with their modification times
    failure: Completed | None = None
    displaced: Set[str] = frozenset()  # the commit's paths that it changed or deleted


@dataclass(frozen=True, eq=False)
class Seed:
    """What set-up did to a checkout of one commit, to be done again to each workspace's."""

    slot: Slot
    times: Mapping[str, int]  # of the paths that it left alone, since build tools compare them
    tree: FrozenFolder  # what it made or changed
    private: FrozenFolder
    result: SetupResult
    made: float = field(default_factory=time.monotonic)


class Seeds:
    """The seeds of the commits that were last asked for. No seed serves another commit."""

    def __init__(self, services: WorkspaceServices, setup: Callable[[], str | None]) -> None:
        self._services, self.setup = services, setup
        self._lock = threading.Condition()
        self._seeds: dict[Key, Seed] = {}  # the least recently used first
        self._users: Counter[Seed] = Counter()
        self._growing: set[Key] = set()

    def fill(self, slot: Slot, commit: str, stop: Stop) -> SetupResult:
        """Make a slot's worktree a fresh checkout of `commit` as set-up leaves it."""
        checkouts = self._services.checkouts
        if not (setup := self.setup()) and not self._services.hooks.install:
            checkouts.check_out(slot, commit)
            return SetupResult()
        with self._using(self._find((commit, setup), stop)) as seed:
            checkouts.fill(slot, commit)
            _set_times(slot.tree, seed.times)
            slot.stamps.clear()  # new times outdate them all
            checkouts.stamp(slot)
            for name in seed.result.displaced:
                if path := inside(slot.tree, name):
                    remove(path)
            seed.tree.copy_to(slot.tree, clear=True)
            seed.private.copy_to(slot.private)
        slot.worktree.assume(commit)
        return seed.result

    def close(self) -> None:
        with self._lock:
            for key in list(self._seeds):
                self._drop(key)

    def _find(self, key: Key, stop: Stop) -> Seed:
        """The seed, counted as in use."""
        asked = time.monotonic()
        with stop.calling(self._wake), self._lock:
            while key in self._growing:
                stop.check()
                self._lock.wait()
            stop.check()
            # A failure may be the network's, so it serves only those who waited for it.
            if (seed := self._seeds.get(key)) and (not seed.result.failure or seed.made > asked):
                self._seeds[key] = self._seeds.pop(key)
                self._users[seed] += 1
                return seed
            self._drop(key)
            self._growing.add(key)
        try:
            seed = self._grow(*key, stop)
            with self._lock:
                self._seeds[key] = seed
                self._users[seed] += 1
                for old in list(self._seeds)[:-KEPT_AT_MOST]:
                    self._drop(old)
            return seed
        finally:
            with self._lock:
                self._growing.remove(key)
                self._lock.notify_all()

    def _grow(self, commit: str, setup: str | None, stop: Stop) -> Seed:
        services, slot = self._services, self._services.slots.new()
        try:
            self._reuse_downloads(slot)
            services.ready_for_setup(slot, commit)
            failure, why = None, f"set-up of {commit[:10]}"
            given = commit == services.base and setup in (None, services.settings.setup)
            if setup:
                done = services.online("setup", slot, setup, stop, why, given)
                failure = None if done.ok else done
            if services.hooks.install:  # a failure shows when the hooks are tried
                services.online("hooks", slot, services.hooks.install, stop, why, given)
            remove(slot.tree / ".git")
            products = _products(slot)
            times, displaced = self._leave_only_changes(slot)
            relocate = not services.sandboxes.same_paths
            tree, private = (FrozenFolder(path, relocate) for path in (slot.tree, slot.private))
            return Seed(slot, times, tree, private, SetupResult(products, failure, displaced))
        except BaseException:
            services.slots.discard(slot)
            raise

    def _leave_only_changes(self, slot: Slot) -> tuple[dict[str, int], set[str]]:
        """Take away what set-up left alone. Gives the times of that, and what it displaced."""
        wear = self._services.checkouts.wear(slot)
        intact, worn = (_times(slot.tree, names) for names in (wear.intact, wear.worn))
        self._services.checkouts.take_intact(slot, wear)
        _set_times(slot.tree, worn)
        return intact, slot.stamps.keys() - wear.intact - wear.worn

    def _reuse_downloads(self, slot: Slot) -> None:
        with self._lock:
            good = [seed for seed in self._seeds.values() if not seed.result.failure]
            if not good:
                return
            self._users[good[-1]] += 1
        with self._using(good[-1]) as seed:
            for name in DOWNLOADS:
                seed.private.copy_to(slot.private, name)
        # Maven keeps the project's own modules among its downloads.
        if is_folder(maven := slot.private / "home/.m2/repository"):
            for marker in [e.path for _, e in walk(maven) if e.name == "maven-metadata-local.xml"]:
                remove(Path(marker).parent)

    @contextmanager
    def _using(self, seed: Seed) -> Iterator[Seed]:
        """End one counted use of a seed with the block."""
        try:
            yield seed
        finally:
            with self._lock:
                self._users -= Counter([seed])
                self._discard_if_unused(seed)

    def _drop(self, key: Key) -> None:
        if seed := self._seeds.pop(key, None):
            self._discard_if_unused(seed)

    def _discard_if_unused(self, seed: Seed) -> None:
        if not self._users[seed] and seed not in self._seeds.values():
            self._services.slots.discard(seed.slot)

    def _wake(self) -> None:
        with self._lock:
            self._lock.notify_all()


def _products(slot: Slot) -> dict[str, int]:
    """What set-up made. A small folder is listed by file, since source may be put beside them."""
    tracked = slot.worktree.tracked()
    folders = folders_of(tracked)
    names, pending = [], [""]
    while pending:
        prefix = pending.pop()
        for entry in entries(slot.tree / prefix):
            name, folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            if name in tracked:
                continue
            if folder and name in folders:
                pending.append(f"{name}/")
            elif entry.name == "__pycache__":
                # Python trusts bytecode whose source has the same size and the same second.
                remove(slot.tree / name)
            elif folder and not artifacts.by_name(entry.name):
                below = walk(slot.tree / name)
                files = (f"{name}/{n}" for n, e in below if not e.is_dir(follow_symlinks=False))
                few = list(islice(files, LISTED_AT_MOST + 1))
                names += few if len(few) <= LISTED_AT_MOST else [name]
            else:
                names.append(name)
    return _times(slot.tree, names)


def _times(root: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: os.lstat(f"{root}/{name}").st_mtime_ns for name in names}


def _set_times(root: Path, times: Mapping[str, int]) -> None:
    for name, mtime in times.items():
        os.utime(f"{root}/{name}", ns=(mtime, mtime), follow_symlinks=False)
