"""A phase's work as one commit, and the replay of that commit on another base."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from cosaw.git.keeping import Env, write_kept
from cosaw.git.repository import Git, GitError


def stand_in_identity(git: Git) -> Env:
    """The variables that let git commit where it does not know the user; otherwise none."""
    roles = ("AUTHOR", "COMMITTER")
    if not any(git.run("var", f"GIT_{role}_IDENT", ok=(0, 128)).returncode for role in roles):
        return {}
    parts = {"NAME": "cosaw", "EMAIL": "cosaw@localhost"}
    return {f"GIT_{role}_{part}": value for role in roles for part, value in parts.items()}


@dataclass(frozen=True)
class Change:
    """A phase's work: the difference between `base` and its child, `commit`."""

    base: str
    base_tree: str
    commit: str
    tree: str

    @property
    def empty(self) -> bool:
        return self.tree == self.base_tree

    @property
    def content(self) -> tuple[str, str]:
        """What an approval binds to: every path, mode and byte, before and after."""
        return self.base_tree, self.tree


@dataclass(frozen=True)
class Replay:
    """A change that was moved to another base, and how that went."""

    change: Change  # with conflict markers in its files, if there are conflicts
    conflicts: tuple[str, ...]
    same: bool  # it adds and removes exactly the bytes that the original did


class Changes:
    """Makes commits without touching any index or checkout. A run's commits are kept on refs."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._trees: dict[str, str] = {}

    @cached_property
    def _identity(self) -> Env:
        return stand_in_identity(self._git)

    @cached_property
    def _signing(self) -> list[str]:
        return ["-S"] if self._git.config("commit.gpgsign", "bool") == "true" else []

    def tree(self, commit: str) -> str:
        if commit not in self._trees:
            if not (found := self._git.find(f"{commit}^{{tree}}")):
                raise GitError(f"{self._git.root} no longer has the commit {commit}.")
            self._trees[commit] = found.name
        return self._trees[commit]

    def root(self, message: str) -> str:
        """An empty first commit, for a new repository."""
        return self._commit(self._git("mktree"), [], message, self._signing, {})

    def make(self, base: str, tree: str, message: str) -> Change:
        write = partial(self._commit, tree, [base], message, self._signing)
        return self.between(base, write_kept(self._git, write))

    def between(self, base: str, commit: str) -> Change:
        return Change(base, self.tree(base), commit, self.tree(commit))

    def written(self, change: Change) -> dict[str, str]:
        """The mode and object of each path that the change writes, whatever its base."""
        asked = ("diff-tree", "-r", "-z", "--no-renames", change.base_tree, change.tree)
        found = self._git(*asked).split("\0")[:-1]
        entries = zip(found[::2], found[1::2], strict=True)
        return {path: " ".join(facts.split()[1:4:2]) for facts, path in entries}

    def part(self, change: Change, paths: Iterable[str], message: str) -> Change:
        """The change with only these of its paths."""
        written = self.written(change)
        return self._putting(change.base, paths, lambda path, _: written[path], message, [])

    def adding(self, base: str, files: Mapping[str, str], message: str) -> Change:
        """A change that writes these texts, by path. One that starts with `#!` is executable."""

        def entry(path: str, env: Env) -> str:
            blob = self._git("hash-object", "-w", "--stdin", input=files[path], env=env)
            return f"{100755 if files[path].startswith('#!') else 100644} {blob}"

        return self._putting(base, files, entry, message, self._signing)

    def _putting(
        self,
        base: str,
        paths: Iterable[str],
        entry: Callable[[str, Env], str],
        message: str,
        signing: list[str],
    ) -> Change:
        """`entry` gives the mode and object that a path is to have."""

        def write(env: Env) -> str:
            with tempfile.TemporaryDirectory() as folder:
                env = env | {"GIT_INDEX_FILE": f"{folder}/index"}
                entries = "".join(f"{entry(path, env)}\t{path}\0" for path in paths)
                self._git("read-tree", base, env=env)
                self._git("update-index", "-z", "--index-info", input=entries, env=env)
                tree = self._git("write-tree", env=env)
            return self._commit(tree, [base], message, signing, env)

        return self.between(base, write_kept(self._git, write))

    def replay(self, change: Change, onto: str, message: str) -> Replay:
        """The same change on top of `onto`, by a three-way merge from the change's own base."""
        if onto == change.base:
            return Replay(change, (), True)
        if self.tree(onto) == change.base_tree:
            return Replay(self.make(onto, change.tree, message), (), True)
        conflicts: list[str] = []

        def merge(env: Env) -> str:
            # A stand-in for `onto` whose parent is the change's base makes that the merge base.
            ours = self._commit(self.tree(onto), [change.base], "landed", [], env)
            asked = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z")
            done = self._git.run(*asked, ours, change.commit, env=env, ok=(0, 1))
            if not done.stdout:  # a missing commit has the exit code of a conflict
                raise GitError(f"git merge-tree failed: {os.fsdecode(done.stderr).strip()}")
            tree, *paths = os.fsdecode(done.stdout).rstrip("\0").split("\0")
            if done.returncode:
                conflicts.extend(dict.fromkeys(paths) or ["(a renamed folder)"])
            return self._commit(tree, [onto], message, self._signing, env)

        moved = self.between(onto, write_kept(self._git, merge))
        return Replay(moved, tuple(conflicts), not conflicts and self._alike(change, moved))

    def merge(self, ours: str, theirs: str, message: str) -> str | None:
        """A commit with both as its parents. None if they conflict."""
        if self._git.run("merge-tree", "--write-tree", ours, theirs, ok=(0, 1)).returncode:
            return None

        def write(env: Env) -> str:
            tree = self._git("merge-tree", "--write-tree", ours, theirs, env=env)
            return self._commit(tree, [ours, theirs], message, self._signing, env)

        return write_kept(self._git, write)

    def _commit(
        self, tree: str, parents: list[str], message: str, signing: list[str], env: Env
    ) -> str:
        links = (part for parent in parents for part in ("-p", parent))
        asked = ("commit-tree", *signing, *links, tree)
        commit = self._git(*asked, input=message, env=self._identity | env)
        self._trees[commit] = tree
        return commit

    def _alike(self, one: Change, other: Change) -> bool:
        pairs = "".join(f"{change.commit}\n" for change in (one, other))
        listing = self._git("diff-tree", "--stdin", "-r", "--raw", "--no-renames", input=pairs)
        first, _, second = listing.removeprefix(one.commit).partition(f"\n{other.commit}")
        return first == second or self._edits(one) == self._edits(other)

    def _edits(self, change: Change) -> list[bytes]:
        """Paths, modes, and added and removed lines, without their positions."""
        patch = self._git.run(
            *("diff-tree", "-r", "-p", "-U0", "--text", "--no-renames", "--no-textconv"),
            *("--no-ext-diff", change.base_tree, change.tree),
        )
        return [
            line for line in patch.stdout.split(b"\n") if not line.startswith((b"@@ ", b"index "))
        ]
