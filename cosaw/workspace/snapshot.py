"""Snapshots: which of a worktree's files are work, which are left out, and why."""

import os
import stat
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cosaw.git.worktree import Worktree
from cosaw.workspace import artifacts
from cosaw.workspace.dependencies import is_dependency_file
from cosaw.workspace.files import entries, folders_of, grant, inside, parents, remove, walk
from cosaw.workspace.included import Included
from cosaw.workspace.inner import Staged

NAMED_AT_MOST = 50

# Why a file is left out. The prompt run/left_out explains each to the agent.
Reason = Literal[
    "ignored", "secret", "output", "set-up", "submodule", "included", "encrypted", "too large"
]


@dataclass(frozen=True)
class Snapshot:
    """A worktree's work as a git tree, and what is not in that tree."""

    tree: str
    reasons: dict[str, Reason]  # for each file that a person might have expected in the tree
    forced: list[str]  # files that are in the tree because the agent insisted
    kept: str | None  # the ref that holds the left-out files

    @property
    def left_out(self) -> list[str]:
        return by_folder(self.reasons)


@dataclass
class FileChanges:
    """How the files differ from the last checkout."""

    edited: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    forced: list[str] = field(default_factory=list)  # these are in `new` too
    left_out: dict[str, Reason] = field(default_factory=dict)


class Survey:
    """One look at a worktree. `products` maps what set-up made to its modification time."""

    def __init__(
        self, worktree: Worktree, products: Mapping[str, int], since: int, included: Included
    ) -> None:
        self._worktree, self._root = worktree, worktree.path
        self._products, self._since, self._included = products, since, included
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._skipped: set[str] = set()  # files and folders that a tool made
        self._outputs: set[str] = set()  # folders that a build tool writes to
        self._venvs: dict[str, Callable[[str], bool]] = {}  # by the prefix of their paths
        self._changes = FileChanges()

    def changes(self, compare: bool) -> FileChanges:
        """Without `compare`, tracked files are not looked at."""
        # Git would wait for ever on a pipe named .gitattributes, so the walk comes first.
        self._walk("", set())
        listing = self._worktree.listing(compare)
        known = listing.files | listing.changed | listing.submodules
        tracked = known | folders_of(known) if self._skipped else set()
        for name in self._skipped & tracked:
            self._skipped.remove(name)
            self._outputs.add(name)
            self._add(name, tracked)
        for name in {f"{prefix}.gitignore" for prefix in self._venvs} - known:
            if artifacts.ignores_everything(self._root, name):
                remove(self._root / name)  # It would hide the source beside the environment.
                self._files.discard(name)
        changes = self._changes
        for name in sorted(listing.changed):
            if name in self._files:
                grant(self._root / name, stat.S_IRUSR)
                changes.edited.append(name)
            elif name not in listing.submodules or name not in self._folders:
                changes.gone.append(name)
        self._sort(self._files - known, known, listing.submodules)
        return changes

    def _add(self, name: str, tracked: set[str]) -> None:
        path = self._root / name
        if path.is_symlink() or path.is_file():
            self._files.add(name)
        else:
            self._folders.add(name)
            self._walk(name, tracked)

    def _walk(self, top: str, tracked: set[str]) -> None:
        """Find the files. What a tool made is skipped, unless it holds tracked files."""
        pending = [top]
        while pending:
            folder = pending.pop()
            try:
                content = entries(f"{self._root}/{folder}")
            except (FileNotFoundError, NotADirectoryError):
                continue  # A process that the agent left running has removed it.
            prefix = f"{folder}/" if folder else ""
            made = self._tool_entries(folder, prefix, {entry.name for entry in content})
            for entry in content:
                name = prefix + entry.name
                if entry.name == ".git":
                    continue
                is_folder = entry.is_dir(follow_symlinks=False)
                if not (is_folder or entry.is_file(follow_symlinks=False) or entry.is_symlink()):
                    if entry.name.startswith((".git", ".lfs")):
                        remove(Path(entry.path))
                elif name not in tracked and (entry.name in made or self._is_artifact(name)):
                    self._skipped.add(name)
                elif is_folder:
                    self._folders.add(name)
                    pending.append(name)
                else:
                    self._files.add(name)

    def _tool_entries(self, folder: str, prefix: str, content: set[str]) -> set[str]:
        if "pyvenv.cfg" in content:
            self._venvs[prefix] = artifacts.venv_paths(self._root / folder)
        elif folder and (made := artifacts.tool_entries(self._root / folder, content)):
            self._outputs.add(folder)
            return made
        return set()

    def _is_artifact(self, name: str) -> bool:
        return artifacts.by_name(name.rpartition("/")[2]) or any(
            name.startswith(prefix) and owns(name.removeprefix(prefix))
            for prefix, owns in self._venvs.items()
        )

    def _sort(self, untracked: set[str], known: set[str], submodules: set[str]) -> None:
        """Each untracked file is new work, or is left out: with a reason if the agent wrote it."""
        staged, changes = Staged(self._root), self._changes
        fixtures = {name for each in self._skipped for name in self._fixtures(each)}
        unseen = set(filter(self._is_file, staged.names - known - untracked - fixtures))
        names = untracked | fixtures | unseen
        foreign = {name for name in names if not submodules.isdisjoint(parents(name))}
        ignored = self._worktree.ignored(names - foreign)
        for name in sorted(names):
            with suppress(FileNotFoundError):
                grant(self._root / name, stat.S_IRUSR)
                reason: Reason | None = "submodule"
                if name not in foreign:
                    reason = self._reason(name, name in ignored, name not in untracked)
                if reason is None:
                    changes.new.append(name)
                elif reason not in ("submodule", "included") and staged.forced(name, ignored):
                    changes.new.append(name)
                    changes.forced.append(name)
                elif name not in unseen and self._expected(name, reason, name in ignored):
                    changes.left_out[name] = reason

    def _reason(self, name: str, ignored: bool, skipped: bool) -> Reason | None:
        file, folders = self._root / name, set(parents(name))
        if self._included.holds(self._root, name):
            return "included"
        if self._products.get(name) == file.lstat().st_mtime_ns:
            return "set-up"
        if artifacts.secret(file):
            return "secret"
        if ignored:
            return "ignored"
        # What set-up began, such as a lock file, becomes work when the agent changes it.
        begun = is_dependency_file(name) or name.split("/")[0] in artifacts.SOURCE_FOLDERS
        output = (
            skipped
            or (name in self._products and not begun)
            or any(folder in self._outputs or folder in self._products for folder in folders)
            or artifacts.compiled(file)
        )
        return "output" if output else None

    def _expected(self, name: str, reason: Reason, ignored: bool) -> bool:
        """Whether a person might look for the file in the tree."""
        if reason == "set-up":
            return is_dependency_file(name) and not ignored
        if not self._outputs.isdisjoint(parents(name)) and artifacts.compiled(self._root / name):
            return False
        facts = (self._root / name).lstat()
        # `mv`, `cp -p` and `tar` keep the modification time. So does cosaw's copy of a user's file.
        placed = name in self._included.names
        return (facts.st_mtime_ns if placed else facts.st_ctime_ns) >= self._since

    def _fixtures(self, name: str) -> list[str]:
        """The files at a skipped path, if they may be no tool's after all."""
        named = artifacts.by_name(name.rpartition("/")[2])
        if not (named and artifacts.may_be_fixture(self._root, name)):
            return []
        path = self._root / name
        below = [f"{name}/{n}" for n, _ in walk(path)] if not self._is_file(name) else [name]
        return list(filter(self._is_file, below))

    def _is_file(self, name: str) -> bool:
        """Whether a path, which may come from the sandbox, names a file that git could hold."""
        if {"", ".", "..", ".git"}.intersection(name.lower().split("/")):
            return False
        path = inside(self._root, name)
        return path is not None and os.path.lexists(path) and (path.is_symlink() or path.is_file())


def by_folder(files: Collection[str]) -> list[str]:
    """The names in order, with the deepest folders standing for their files if there are many."""
    names = list(files)
    depth = max((name.count("/") for name in names), default=0)
    while len(names) > NAMED_AT_MOST and depth:
        cut = (name.split("/") for name in names)
        names = list({"/".join([*p[:depth], ""] if len(p) > depth else p) for p in cut})
        depth -= 1
    return sorted(names)
