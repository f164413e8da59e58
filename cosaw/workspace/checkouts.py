"""Checking commits out, with the files of earlier checkouts that nothing has touched since.

Writing and deleting every file is most of what a large workspace costs. So files are stamped before
any sandbox sees them: no program can write, move or link one and keep its inode and change time.
"""

import mmap
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cosaw.git.repository import Git, GitError
from cosaw.git.submodules import submodules
from cosaw.git.worktree import HostGit, records
from cosaw.workspace.files import entries, folders_of, inside, is_folder, remove
from cosaw.workspace.slots import Slot, Slots, Stamp, tick

SPARES_AT_MOST = 8


@dataclass
class Wear:
    """What has become of a worktree's paths since they were stamped."""

    intact: set[str] = field(default_factory=set)  # with all that lies below them
    worn: set[str] = field(default_factory=set)  # the other folders of the checkout, and its top
    strays: set[str] = field(default_factory=set)  # whatever else those folders hold


class Checkouts:
    """Fills worktrees, and keeps the intact files of finished ones as spares for the next."""

    def __init__(self, git: Git, host_git: HostGit, slots: Slots, scratch: Path) -> None:
        self._git, self._host_git, self._slots = git, host_git, slots
        self._stamps_tell = _notices_every_write(scratch)
        self._lock = threading.Lock()
        self._spares: list[Slot] = []

    def check_out(self, slot: Slot, commit: str, *, fresh: bool = False) -> None:
        """Fill a slot's worktree, stamp it, and add the submodules' files."""
        self.fill(slot, commit, fresh=fresh)
        self.stamp(slot)
        if not (slot.tree / ".gitmodules").exists():
            return
        index = slot.folder.path / "submodule-index"
        for submodule in submodules(self._git, commit):
            path = inside(slot.tree, submodule.path)
            if submodule.common and path and is_folder(path):
                self._host_git.worktree(path, index, submodule.common).checkout(submodule.commit)
                index.unlink()

    def fill(self, slot: Slot, commit: str, *, fresh: bool = False) -> None:
        """Make a slot's worktree hold only the files of `commit`. `fresh` takes no spare."""
        if not (slot.used or fresh):
            self._take_spare(slot)
        earlier, slot.commit = slot.commit, None
        changed = self._changed(earlier, commit) if earlier else None
        if changed is None:
            for entry in entries(slot.tree):
                remove(Path(entry.path))
            slot.worktree.index.unlink(missing_ok=True)
            slot.stamps.clear()
        for name in changed or ():  # or a folder that was put aside could bring the old file back
            slot.stamps.pop(name, None)
        for name in self.wear(slot).strays if slot.used else ():
            remove(slot.tree / name)
        slot.worktree.checkout(commit)
        slot.commit = commit

    def stamp(self, slot: Slot) -> None:
        """Record the files as git's own, unless a sandbox may have been writing meanwhile."""
        if slot.used:
            return
        pending = [("", True)]
        while pending:
            prefix, changed = pending.pop()
            for entry in entries(f"{slot.tree}/{prefix}"):
                name = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    earlier, slot.stamps[name] = slot.stamps.get(name), Stamp.of(entry)
                    pending.append((f"{name}/", slot.stamps[name] != earlier))
                elif changed:  # git replaces a file, and so changes its folder too
                    slot.stamps[name] = Stamp.of(entry)
        tick(slot.folder.path)

    def wear(self, slot: Slot) -> Wear:
        """Compare the worktree with its stamps."""
        wear, pending = Wear(), [""]
        while pending:
            prefix = pending.pop()
            for entry in entries(f"{slot.tree}/{prefix}"):
                name = prefix + entry.name
                stamp = slot.stamps.get(name)
                if folder := stamp and stamp.folder and entry.is_dir(follow_symlinks=False):
                    pending.append(f"{name}/")
                if stamp and self._stamps_tell and stamp == Stamp.of(entry):
                    wear.intact.add(name)
                else:
                    (wear.worn if folder else wear.strays).add(name)
        wear.worn |= {"", *folders_of(wear.worn | wear.strays)}
        wear.intact -= wear.worn
        return wear

    def recycle(self, slot: Slot) -> None:
        """Keep the intact files of a slot whose last sandbox has ended."""
        slot.own(None)  # or after a crash, those would look deleted by the agent
        with suppress(OSError):  # a spare only saves time
            self.take_intact(slot, self.wear(slot))

    def take_intact(self, slot: Slot, wear: Wear) -> None:
        """Move a slot's intact files to a spare."""
        if not (slot.commit and wear.intact):
            return
        spare = self._slots.new()
        try:
            for name in wear.intact:
                if (parent := name.rpartition("/")[0]) in wear.worn:
                    (spare.tree / parent).mkdir(parents=True, exist_ok=True)
                    moved = (slot.tree / name).rename(spare.tree / name)
                    slot.stamps[name] = Stamp.of(moved)
            slot.worktree.index.rename(spare.worktree.index)
        except BaseException:
            self._slots.discard(spare)
            raise
        spare.commit, spare.stamps = slot.commit, slot.stamps
        with self._lock:
            self._spares.append(spare)
            if len(self._spares) > SPARES_AT_MOST:
                self._slots.discard(self._spares.pop(0))

    def close(self) -> None:
        with self._lock:
            while self._spares:
                self._slots.discard(self._spares.pop())

    def _take_spare(self, slot: Slot) -> None:
        with self._lock:
            if not self._spares:
                return
            spare = self._spares.pop()
        try:
            spare.tree.rename(slot.tree)
            spare.worktree.index.rename(slot.worktree.index)
        finally:
            self._slots.discard(spare)
        slot.commit, slot.stamps = spare.commit, spare.stamps
        slot.worktree.refresh()  # or git would write anew each file that was moved

    def _changed(self, one: str, other: str) -> list[str] | None:
        """The paths that differ. None if any file may be written otherwise, by new attributes."""
        if one == other:
            return []
        try:
            paths = records(self._git("diff-tree", "-r", "-z", "--name-only", one, other))
        except GitError:  # the user's `git gc` has taken the earlier commit
            return None
        return None if any(path.lower().endswith(".gitattributes") for path in paths) else paths


def _notices_every_write(folder: Path) -> bool:
    """Whether even a write through mapped memory moves the change time. On tmpfs it does not."""
    probe = folder / "probe"
    probe.write_bytes(b"\0")
    before = probe.stat().st_ctime_ns
    tick(folder)
    with suppress(OSError), probe.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        data[0] += 1
    return probe.stat().st_ctime_ns != before
