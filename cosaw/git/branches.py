"""The branch that the user named, and those that a run keeps for itself."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cosaw.errors import InputError
from cosaw.files import locked
from cosaw.git.change import Changes
from cosaw.git.keeping import object_refs, remove_unfinished
from cosaw.git.repository import Git, GitError
from cosaw.git.worktree import records

DEFAULT_TARGET = "dev"
TRAILER = "Cosaw-Phase"


def run_branch(run: str) -> str:
    return f"cosaw/{run}/work"


def phase_branch(run: str, phase: str) -> str:
    return f"cosaw/{run}/phase/{phase}"


def _branches(git: Git, folder: str) -> dict[str, str]:
    """The commit of each branch whose name starts with `folder`."""
    asked = ("--format=%(refname:lstrip=2) %(objectname)", f"refs/heads/{folder}")
    return dict(line.split(" ") for line in git("for-each-ref", *asked).split("\n") if line)


def choose_base(git: Git, into: str | None) -> tuple[str, str]:
    """The target's name and the commit to build on. No ref is changed."""
    name = into if into is not None else DEFAULT_TARGET
    valid = git.run("check-ref-format", f"refs/heads/{name}", ok=(0, 1)).returncode == 0
    if not valid or name.startswith(("-", "refs/")) or name in ("HEAD", "@"):
        raise InputError(f"{name!r} is not a branch name. Give --into a name such as dev.")
    branches = _branches(git, "")
    for other in branches:
        if other == "cosaw":
            raise InputError(
                "cosaw keeps its branches under cosaw/, and your branch `cosaw` is in the way. "
                "Rename it: git branch -m cosaw my-cosaw"
            )
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise InputError(
                f"The branch {other} leaves no room for {name}. Choose another --into."
            )
    target, head = branches.get(name), git.resolve("HEAD^{commit}")
    if target is None:
        return name, head or Changes(git).root("Start the project\n")
    if into is not None or head is None or git.contains(target, head):
        return name, target
    if git.contains(head, target):
        return name, head
    raise InputError(
        f"{name} and HEAD have diverged, so it is not clear what to build on. Pass `--into {name}` "
        f"to build on {name} as it is, or `--into NEW-BRANCH` to build on HEAD."
    )


@dataclass(frozen=True)
class Position:
    """Where a branch is."""

    commit: str | None
    checkout: Path | None  # the user's worktree that has the branch checked out


def position(git: Git, branch: str) -> Position:
    line = git("for-each-ref", "--format=%(objectname) %(worktreepath)", f"refs/heads/{branch}")
    commit, _, checkout = line.partition(" ")
    return Position(commit or None, Path(checkout) if checkout else None)


def uncommitted(git: Git, untracked: Literal["all", "normal"]) -> list[str]:
    """A checkout's changed and new paths. With "normal", a new folder stands for its files."""
    asked = ("status", "--porcelain", "-z", "--no-renames", f"-u{untracked}")
    status = os.fsdecode(git.run(*asked, ok=(0, 128)).stdout)  # a bare repository has none
    return [entry[3:] for entry in status.split("\0") if entry]


def _refusal(git: Git, *command: str) -> str | None:
    try:
        git(*command)
    except GitError as error:
        return " ".join(str(error).split())
    return None


def _update_files(git: Git, old: str, new: str) -> str | None:
    """Take a checkout's index and files from one commit to another, or say what is in the way."""
    folder = Path(git("rev-parse", "--absolute-git-dir"))
    for head, what in (("MERGE", "merge"), ("CHERRY_PICK", "cherry-pick"), ("REVERT", "revert")):
        if (folder / f"{head}_HEAD").exists():
            return f"a {what} is in progress in {git.root}"
    # `read-tree` spares edited and untracked files, but not ignored ones.
    added = records(git("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", old, new))
    above = {str(parent) for path in added for parent in Path(path).parents}
    there = [*added, *(path for path in above if not _is_folder(git.root / path))]
    there = [path for path in there if os.path.lexists(git.root / path)]
    if there and (lost := records(git("ls-files", "-zoi", "--exclude-standard", "--", *there))):
        return f"your ignored file {lost[0]} would be overwritten"
    git.run("update-index", "-q", "--refresh", ok=(0, 1, 128))
    return _refusal(git, "read-tree", "-m", "-u", "--no-recurse-submodules", old, new)


def _follow_head(git: Git, commit: str) -> None:
    """Take files that were moved to `commit` to wherever HEAD is."""
    if (head := git.resolve("HEAD")) and head != commit:
        _update_files(git, commit, head)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


class Target:
    """The user's branch. It only ever moves forward, and never over the user's edits."""

    def __init__(self, git: Git, name: str) -> None:
        self.name = name
        self._git = git
        self._ref = f"refs/heads/{name}"
        self._common = git.common_dir()

    def position(self) -> Position:
        return position(self._git, self.name)

    def advance(self, at: Position, commit: str) -> str | None:
        """Move from `at` to `commit`. Returns what stood in the way, if anything did."""
        if self._rebasing():
            return None if at.commit == commit else f"a rebase of {self.name} is in progress"
        if at.commit and at.checkout and at.checkout.exists():
            obstacle = self._advance_checkout(Git(at.checkout), at.commit, commit)
        else:
            obstacle = self._move(self._git, at.commit or "", commit)
        if at.commit == commit:
            return None
        now = self.position()
        if now.checkout == at.checkout:
            return obstacle
        # The user has switched branch meanwhile.
        if obstacle and now.commit == at.commit:
            return self.advance(now, commit)
        if not obstacle and at.commit and now.checkout:
            _update_files(Git(now.checkout), at.commit, commit)
        return obstacle

    def _advance_checkout(self, git: Git, old: str, new: str) -> str | None:
        """As `git merge --ff-only`, but that moves whichever branch is checked out just then.

        The files move before the branch. A note names their commit meanwhile, so that they can be
        taken back after a crash, when another commit may be the next to land.
        """
        with locked(Path(git("rev-parse", "--absolute-git-dir"), "cosaw-moving")) as note:
            note.seek(0)
            if (cut_short := note.read().decode()) and git.resolve(f"{cut_short}^{{commit}}"):
                _follow_head(git, cut_short)
            note.truncate(0)
            if old == new:
                return None
            note.write(new.encode())
            note.flush()
            if not (obstacle := _update_files(git, old, new)):
                obstacle = self._move(git, old, new)
                _follow_head(git, new)
            note.truncate(0)
            return obstacle

    def _move(self, git: Git, old: str, new: str) -> str | None:
        if old == new:
            return None
        return _refusal(git, "update-ref", "-m", "cosaw", self._ref, new, old)

    def edited(self) -> list[str]:
        """The files with uncommitted changes where the branch is checked out."""
        checkout = self.position().checkout
        if checkout is None or not checkout.exists():
            return []
        return uncommitted(Git(checkout), "all")

    def remotes_ahead_of(self, commit: str) -> list[str]:
        """The remotes' branches of this name, as last fetched, that `commit` does not contain."""
        only = (f"--no-merged={commit}", f"refs/remotes/*/{self.name}")
        return self._git("for-each-ref", "--format=%(refname:lstrip=2)", *only).split()

    def _rebasing(self) -> bool:
        names = [
            *self._common.glob("rebase-*/head-name"),
            *self._common.glob("worktrees/*/rebase-*/head-name"),
        ]
        return any(os.fsdecode(name.read_bytes()).strip() == self._ref for name in names)


class RunRefs:
    """The refs that keep a run's work. One that the user has taken over is left as it is."""

    def __init__(self, git: Git, run: str) -> None:
        self._git = git
        self._run = run

    def point(self, branch: str, commit: str, ours: Collection[str]) -> None:
        """Move the branch, if it is new or at one of `ours`. Else keep the commit beside it."""
        at = position(self._git, branch)
        if at.commit == commit:
            return
        if at.checkout is None and (at.commit is None or at.commit in ours):
            update = ("update-ref", f"refs/heads/{branch}", commit, at.commit or "")
            if self._git.run(*update, ok=(0, 128)).returncode == 0:
                return
        self.keep(commit)

    def keep(self, commit: str) -> None:
        """Hold on to work that no branch leads to any more."""
        self._git("update-ref", f"refs/cosaw/{self._run}/{commit[:12]}", commit)

    def drop(self, branch: str, ours: Collection[str]) -> bool:
        """Delete the branch. False if it stays because the user has committed to it."""
        at = position(self._git, branch)
        if at.commit and at.commit in ours and at.checkout is None:
            self._git.run("update-ref", "-d", f"refs/heads/{branch}", at.commit, ok=(0, 1, 128))
        return at.commit is None or at.commit in ours

    def branches(self) -> dict[str, str]:
        return _branches(self._git, f"cosaw/{self._run}/")

    def drop_kept(self) -> int:
        """Delete the refs to abandoned work, and say how many there were."""
        self.drop_objects()
        return self._drop_all(f"refs/cosaw/{self._run}/")

    def drop_objects(self) -> None:
        """Let go of all that was kept as it was made. What has landed is on the target."""
        self._drop_all(object_refs(self._run))

    def _drop_all(self, folder: str) -> int:
        refs = self._git("for-each-ref", "--format=delete %(refname)", folder)
        self._git("update-ref", "--stdin", input=f"{refs}\n" if refs else "")
        return len(refs.splitlines())

    def unlock(self) -> None:
        """Remove the lock files and unfinished objects that a killed process left."""
        run, common = self._run, self._git.common_dir()
        for folder in (f"refs/heads/cosaw/{run}", f"refs/cosaw/{run}", object_refs(run)):
            for lock in (common / folder).rglob("*.lock"):
                lock.unlink(missing_ok=True)
        remove_unfinished(self._git, run)

    def landed(self, base: str, tip: str) -> dict[str, str]:
        """The commit of each of this run's phases in the history of `tip`."""
        log = self._git(
            "rev-list",
            "--no-commit-header",
            f"--format=%H %(trailers:key={TRAILER},valueonly,separator=%x20)",
            *(tip, f"^{base}", "--"),
        )
        prefix = f"{self._run}/"
        return {
            name.removeprefix(prefix): commit
            for commit, *names in map(str.split, filter(None, log.split("\n")))
            for name in names
            if name.startswith(prefix)
        }
