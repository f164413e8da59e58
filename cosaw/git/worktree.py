"""The host's side of a worktree: git fills it and reads it, and trusts nothing in it.

Git runs from a scratch directory of its own that shares only the user's objects. So the user's
filters, sparse checkout, split index and line-ending settings never meet a model's files.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cosaw.git.keeping import Env, write_kept
from cosaw.git.repository import Git

GITLINK = "160000"
_ENCRYPTS = re.compile(r"crypt|sops|vault|secret|openssl|gpg|\br?age\b", re.IGNORECASE)
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


def records(output: str) -> list[str]:
    """The items in the output of a command that was given `-z`."""
    return output.split("\0")[:-1]


def joined(paths: Iterable[str]) -> str:
    return "".join(f"{path}\0" for path in paths)


def user_config(git: Git) -> dict[str, str]:
    """The user's settings, without those that `Git` forces on each command."""
    items = records(git("config", "--list", "--show-scope", "-z"))
    pairs = zip(items[::2], items[1::2], strict=True)
    settings = (item.partition("\n") for scope, item in pairs if scope != "command")
    return {key: value if newline else "true" for key, newline, value in settings}


def encrypting_filters(config: Mapping[str, str]) -> set[str]:
    """Workspaces run no filter, so a file that one of these guards would be stored in the clear."""
    cleaners = (
        (re.fullmatch(r"filter\.(.+)\.(clean|process)", key), how) for key, how in config.items()
    )
    return {found[1] for found, how in cleaners if found and _ENCRYPTS.search(f"{found[1]} {how}")}


def lfs_storage(common: Path, config: Mapping[str, str]) -> Path:
    return common / config.get("lfs.storage", "lfs")


def ignored(git: Git, paths: Iterable[str], env: Mapping[str, str] | None = None) -> set[str]:
    """Those of `paths` that an ignore rule matches."""
    # This command refuses literal pathspecs; the "./" keeps a leading colon from being magic.
    asked = joined(f"./{path}" for path in paths)
    if not asked:
        return set()
    done = git.run(
        *("check-ignore", "--no-index", "-z", "--stdin"),
        input=os.fsencode(asked),
        env={**(env or {}), "GIT_LITERAL_PATHSPECS": "0"},
        ok=(0, 1),
    )
    return {path.removeprefix("./") for path in records(os.fsdecode(done.stdout))}


@dataclass(frozen=True)
class Listing:
    """What an index holds, and which of it differs on disk."""

    files: set[str]
    submodules: set[str]
    changed: set[str]


class Worktree:
    """A folder of files, and an index that lies outside it."""

    def __init__(self, git: Git, path: Path, index: Path, repository: Git) -> None:
        self.path = path
        self.index = index
        self._git = git
        self._repository = repository  # where its trees are kept
        self._env = {"GIT_INDEX_FILE": str(index)}

    def with_index(self, index: Path) -> "Worktree":
        return Worktree(self._git, self.path, index, self._repository)

    def checkout(self, commit: str) -> None:
        """Write what differs from `commit`. Files that the index never knew stay."""
        self._git("read-tree", "--reset", "-u", commit, env=self._env)

    def assume(self, commit: str) -> None:
        """Record that the files are those of `commit`, so that a checkout leaves them alone."""
        self.index.unlink(missing_ok=True)
        self._git("read-tree", "--reset", commit, env=self._env)
        self.refresh()

    def refresh(self) -> None:
        """Record the files that are as the index says, though git did not write them."""
        self._git("update-index", "-q", "--ignore-submodules", "--refresh", env=self._env)

    def tracked(self) -> set[str]:
        return set(records(self._git("ls-files", "-z", env=self._env)))

    def listing(self, compare: bool = True) -> Listing:
        """Without `compare`, no file is looked at and none counts as changed."""
        listing = Listing(set(), set(), set())
        flags = "-zstcm" if compare else "-zstc"
        for record in records(self._git("ls-files", flags, env=self._env)):
            facts, _, path = record.partition("\t")
            if facts[0] == "C":
                listing.changed.add(path)
            elif facts.startswith(GITLINK, 2):
                listing.submodules.add(path)
            else:
                listing.files.add(path)
        return listing

    def ignored(self, paths: Iterable[str]) -> set[str]:
        return ignored(self._git, paths, self._env)

    def filtered(self, paths: list[str], filters: set[str]) -> set[str]:
        """Those of `paths` that the checked-out commit's attributes give to one of `filters`."""
        if not filters:
            return set()
        command = ("check-attr", "--cached", "-z", "--stdin", "filter")
        found = records(self._git(*command, input=joined(paths), env=self._env))
        return {path for path, name in zip(found[::3], found[2::3], strict=True) if name in filters}

    def indexed_tree(self) -> str:
        """The tree of the last checkout. Files whose content git has lost leave the index."""
        entries = (
            each.partition("\t") for each in records(self._git("ls-files", "-zs", env=self._env))
        )
        blobs = {path: facts.split()[1] for facts, _, path in entries if GITLINK not in facts[:6]}
        return self.write_tree([], [p for p, blob in blobs.items() if not self._git.has(blob)])

    def write_tree(self, add: list[str], remove: list[str]) -> str:
        """Stage exactly these paths. Unlike `git add`, it never enters a nested repository."""

        def write(objects: Env) -> str:
            env = self._env | objects
            for paths, flags in (
                (remove, ["--force-remove"]),
                (add, ["--add", "--remove", "--replace"]),
            ):
                if paths:
                    self._git("update-index", *flags, "-z", "--stdin", input=joined(paths), env=env)
            return self._git("write-tree", env=env)

        return write_kept(self._repository, write)


class HostGit:
    """The scratch git directory with which the host fills and reads a run's worktrees."""

    def __init__(self, git: Git, folder: Path) -> None:
        self.common = git.common_dir()
        self.config = user_config(git)
        self.encrypting = encrypting_filters(self.config)
        self.object_format = self.config.get("extensions.objectformat", "sha1")
        self.excludes = self._excludes(git)
        self._git = git
        self._folder = folder
        Git(folder.parent, _NO_CONFIG)(
            *("init", "-q", "--bare", "--template=", f"--object-format={self.object_format}"),
            str(folder),
        )
        (folder / "exclude").write_bytes(self.excludes)

    def worktree(self, path: Path, index: Path, common: Path | None = None) -> Worktree:
        """`common` is the git directory that holds the objects, if it is a submodule's."""
        settings = {
            "core.excludesFile": str(self._folder / "exclude"),
            "core.attributesFile": os.devnull,
            "checkout.workers": str(min(8, os.cpu_count() or 1)),
            "core.sharedRepository": self.config.get("core.sharedrepository", "false"),
        }
        if any(key.startswith("filter.lfs.") for key in self.config):
            settings |= {
                "filter.lfs.process": "git-lfs filter-process",
                "filter.lfs.required": "true",
                "lfs.storage": str(lfs_storage(common or self.common, self.config)),
                # Content comes from the user's store alone, whatever a .lfsconfig says.
                "lfs.url": (self._folder / "nowhere").as_uri(),
                "lfs.skipDownloadErrors": "true",
                "lfs.fetchInclude": "",
                "lfs.fetchExclude": "",
            }
        env = {
            **_NO_CONFIG,
            "GIT_DIR": str(self._folder),
            "GIT_WORK_TREE": str(path),
            "GIT_OBJECT_DIRECTORY": str((common or self.common) / "objects"),
            "GIT_LFS_SKIP_SMUDGE": "0",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return Worktree(Git(path, env), path, index, self._git)

    def object_folders(self) -> list[Path]:
        """The repository's objects, and those that it borrows."""
        folders = [(self.common / "objects").resolve()]
        for folder in folders:
            listed = folder / "info" / "alternates"
            for line in os.fsdecode(listed.read_bytes()).splitlines() if listed.exists() else ():
                other = (folder / line).resolve()
                if other.is_dir() and other not in folders:
                    folders.append(other)
        return folders

    def _excludes(self, git: Git) -> bytes:
        default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config") / "git" / "ignore"
        personal = git.root / Path(self.config.get("core.excludesfile", default)).expanduser()
        files = (personal, self.common / "info" / "exclude")
        return b"".join(file.read_bytes() + b"\n" for file in files if file.is_file())
