"""Slots: the folders on disk that hold a worktree and its sandbox's private folder."""

import os
import secrets
import stat
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from cosaw.files import try_lock, write_atomically
from cosaw.git.worktree import HostGit

# Removing large trees can take a minute, which the end of a run does not wait for.
CLOSING_SECONDS = 1
_DELETE = 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'


class Owner(BaseModel):
    """The record of whose work a slot holds. It is on disk only once the checkout is whole."""

    name: str
    base: str
    since: int  # a file modified after this time was written in the sandbox
    kept_on: str = ""  # the ref on which each snapshot puts the files that it leaves out
    products: list[tuple[bytes, int]] = []  # as bytes, since a file's name need not be text

    model_config = {"ser_json_bytes": "base64", "val_json_bytes": "base64", "defer_build": True}

    def made(self) -> dict[str, int]:
        return {os.fsdecode(name): mtime for name, mtime in self.products}

    def making(self, products: Mapping[str, int]) -> "Owner":
        more = [(os.fsencode(name), mtime) for name, mtime in products.items()]
        return self.model_copy(update={"products": self.products + more})


class LockedFolder:
    """A folder that is locked for as long as its process lives, and no longer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        self.locked = try_lock(self._descriptor)

    @classmethod
    def make(cls, parent: Path) -> "LockedFolder":
        # It takes the name that a sweep looks for only when it is locked.
        name = secrets.token_hex(6)
        (parent / name).mkdir()
        folder = cls(parent / name)
        folder.path = folder.path.rename(parent / f"slot{name}")
        return folder

    def release(self) -> None:
        os.close(self._descriptor)

    def delete(self) -> threading.Thread:
        """Start removing the folder, in a process that holds its lock and may outlive this one."""
        (self.path / "owner.json").unlink(missing_ok=True)
        process = subprocess.Popen(
            ["sh", "-c", _DELETE, self.path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[self._descriptor],
            start_new_session=True,
        )
        self.release()
        waiter = threading.Thread(target=process.wait, name="cosaw-delete", daemon=True)
        waiter.start()
        return waiter


class Stamp(NamedTuple):
    """What tells whether a path has been touched."""

    folder: bool
    inode: int
    changed: int

    @classmethod
    def of(cls, path: os.PathLike[str]) -> "Stamp":
        facts = os.lstat(path)
        return cls(stat.S_ISDIR(facts.st_mode), facts.st_ino, facts.st_ctime_ns)


class Slot:
    """A folder with `tree` and `private`, which a sandbox can write, and an index beside them."""

    def __init__(self, folder: LockedFolder, host_git: HostGit) -> None:
        self.folder = folder
        self.tree, self.private = folder.path / "tree", folder.path / "private"
        self.tree.mkdir(exist_ok=True)
        self.private.mkdir(exist_ok=True)
        self.worktree = host_git.worktree(self.tree, folder.path / "index")
        self.commit: str | None = None  # the last one that was checked out whole
        self.stamps: dict[str, Stamp] = {}
        self.used = False  # a sandbox has been opened on it

    def own(self, owner: Owner | None) -> None:
        file = self.folder.path / "owner.json"
        if owner is None:
            file.unlink(missing_ok=True)
        else:
            write_atomically(file, owner.model_dump_json())


def tick(folder: Path) -> int:
    """A file time that is later than all writes so far, and no later than any to come."""
    clock = folder / "clock"
    clock.touch()
    before = clock.stat().st_ctime_ns
    while True:
        clock.touch()
        if (now := clock.stat().st_ctime_ns) != before:
            return now
        time.sleep(0.001)


def owner_of(folder: Path) -> Owner | None:
    try:
        return Owner.model_validate_json((folder / "owner.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return None


class Slots:
    """The slots of one run: new ones, those kept for their work, and those being deleted."""

    def __init__(self, root: Path, host_git: HostGit) -> None:
        self._root, self._host_git = root, host_git
        self._lock = threading.Lock()
        self._deleting: list[threading.Thread] = []
        self._kept: dict[str, Path] = {}
        for path in root.glob("slot*"):
            if owner := owner_of(path):
                self._kept[owner.name] = path
                continue
            with suppress(FileNotFoundError):
                folder = LockedFolder(path)
                if folder.locked:
                    self._delete(folder)
                else:
                    folder.release()

    def new(self) -> Slot:
        return Slot(LockedFolder.make(self._root), self._host_git)

    @contextmanager
    def temporary(self) -> Iterator[Slot]:
        slot = self.new()
        try:
            yield slot
        finally:
            self.discard(slot)

    def discard(self, slot: Slot) -> None:
        self._delete(slot.folder)

    def _delete(self, folder: LockedFolder) -> None:
        waiter = folder.delete()
        with self._lock:
            self._deleting = [waiter, *(other for other in self._deleting if other.is_alive())]

    def keep(self, name: str, slot: Slot) -> None:
        self._kept[name] = slot.folder.path
        slot.folder.release()

    def kept(self, name: str) -> Path | None:
        return self._kept.get(name)

    def claim(self, name: str) -> Slot | None:
        path = self._kept.pop(name, None)
        return Slot(LockedFolder(path), self._host_git) if path and path.exists() else None

    def close(self) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        for waiter in self._deleting:
            waiter.join(max(0, deadline - time.monotonic()))
