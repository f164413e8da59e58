"""Copying a folder of one slot into another slot."""

import mmap
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

from cosaw.errors import SandboxError
from cosaw.workspace.files import entries, grant, inside, is_folder, remove, walk

# Both clone blocks where the file system can. Hard links would let one copy alter another.
_COPY = ("/bin/cp", "-ac") if sys.platform == "darwin" else ("cp", "-a")
# Changing a byte of a signed macOS program would stop it from starting.
_SIGNED = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


class FrozenFolder:
    """A folder directly inside a slot, which nothing writes to any more."""

    def __init__(self, root: Path, relocate: bool) -> None:
        """With `relocate`, a file that names this slot names its own slot in each copy."""
        self._root = root
        self._located: list[str] = []
        for name, entry in walk(root):
            path = Path(entry.path)
            if entry.is_symlink() or entry.is_file():
                grant(path, stat.S_IRUSR)
                if relocate and self._names_slot(path):
                    self._located.append(name)
            elif not entry.is_dir():
                path.unlink()

    def copy_to(self, root: Path, below: str = "", *, clear: bool = False) -> None:
        """Copy the folder, or its part `below`, with the file times. Other files in `root` stay.

        `clear`: the two have no path in common but real folders.
        """
        source = inside(self._root, below)
        if not source or not is_folder(source):
            return
        (root / below).mkdir(parents=True, exist_ok=True)
        # `cp` would follow the links that a sandbox has put there.
        if entries(root / below) and not clear:
            for name, entry in walk(source):
                self._copy(str(Path(below, name)), root, entry.is_dir(follow_symlinks=False))
        elif entries(source):
            command = [*_COPY, f"{source}/.", str(root / below)]
            done = subprocess.run(command, capture_output=True, start_new_session=True, check=False)
            if done.returncode:
                raise SandboxError(f"Cannot fill a workspace: {os.fsdecode(done.stderr)[-500:]}")
        for name in self._located:
            if Path(name).is_relative_to(below):
                self._copy(name, root, relocate=True)

    def _copy(self, name: str, root: Path, folder: bool = False, relocate: bool = False) -> None:
        source, target = self._root / name, inside(root, name)
        if not target or (folder and is_folder(target)):
            return
        if target.parent.is_dir():
            grant(target.parent, stat.S_IRWXU)
        remove(target)
        # All slots have names of one length, so offsets in a binary file stay right.
        theirs, ours = self._root.parent.name, root.parent.name
        if folder:
            target.mkdir()
        elif not relocate:
            shutil.copyfile(source, target, follow_symlinks=False)
        elif source.is_symlink():
            target.symlink_to(os.readlink(source).replace(theirs, ours))  # noqa: PTH115
        else:
            target.write_bytes(source.read_bytes().replace(theirs.encode(), ours.encode()))
        shutil.copystat(source, target, follow_symlinks=False)

    def _names_slot(self, path: Path) -> bool:
        slot = self._root.parent.name
        if path.is_symlink():
            return slot in str(path.readlink())
        if path.stat().st_size < len(slot):
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data[:4] not in _SIGNED and data.find(slot.encode()) >= 0
