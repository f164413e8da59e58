"""Making, finding and claiming a repository's runs."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cosaw.errors import InputError
from cosaw.files import is_locked, try_lock
from cosaw.paths import state_dir
from cosaw.store.location import DATABASE, runs_folder, show, stored_runs
from cosaw.store.records import RunRecord
from cosaw.store.store import Store


def new_id() -> str:
    """The time, down to a 65,536th of a second, so that ids sort by age."""
    seconds, fraction = divmod(time.time(), 1)
    return f"{time.strftime('%y%m%d-%H%M%S', time.gmtime(seconds))}-{int(fraction * 2**16):04x}"


def create(repo: Path, facts: RunRecord) -> Store:
    """The run appears whole, with its facts, or not at all."""
    state_dir()  # a home folder that cannot be written leaves no empty run behind
    home = runs_folder(repo)
    if home is None:
        raise InputError(f"{repo} is not a git repository. Check --repo.")
    draft = home / f".{facts.id}"
    try:
        draft.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise InputError(f"Cannot keep a run in {home}: {error}. Make it writable.") from error
    store = Store(draft, repo)
    store.put_run(facts)
    store.close()
    return _open(draft.rename(home / facts.id), repo)


def run_ids(repo: Path) -> list[str]:
    """Oldest first."""
    return [folder.name for folder in _folders(repo)]


def find(repo: Path, run: str | None = None) -> Store:
    """Open a run by its id or the end of it; by default, the newest."""
    return _open(folder_of(repo, run), repo)


def folder_of(repo: Path, run: str | None) -> Path:
    """The folder that `find` would open. Looking it up needs no room on the disk."""
    folders = {folder.name: folder for folder in _folders(repo)}
    ids = list(folders)
    if not ids:
        raise InputError(f'There is no run in {repo}. Start one with: cosaw build "your goal"')
    matches = ids[-1:] if run is None else [name for name in ids if name.endswith(run)]
    if len(matches) != 1:
        raise InputError(f"{run!r} does not name one run. The newest are: {', '.join(ids[-5:])}.")
    return folders[matches[0]]


@contextmanager
def driving(store: Store) -> Iterator[None]:
    """Be the one process that drives the run. The kernel drops the claim if the process dies."""
    taken = "is already running. Watch it with `cosaw status`, or stop it with `cosaw cancel`."
    with _claim(store, "lock", taken):
        cancel_file(store).unlink(missing_ok=True)
        try:
            yield
        finally:
            _remove_stray(store)


@contextmanager
def following(store: Store) -> Iterator[None]:
    """Be the one process that watches the run's pull request."""
    taken = f"is followed already. End that with `cosaw cancel {store.id}`."
    with _claim(store, "following", taken):
        unfollow_file(store).unlink(missing_ok=True)
        yield


@contextmanager
def _claim(store: Store, name: str, taken: str) -> Iterator[None]:
    """`is_locked` holds the lock for an instant, so one refusal proves nothing."""
    with (store.folder / name).open("a") as file:
        for pause in (0, 0.02, 0.1, 0.3):
            time.sleep(pause)
            if try_lock(file):
                yield
                return
    raise InputError(f"Run {store.id} {taken}")


def _remove_stray(store: Store) -> None:
    """Writes that were under way when the repository moved have made its old path anew."""
    if store.folder.exists() and not any(
        (store.folder / own).exists() for own in ("lock", DATABASE)
    ):
        shutil.rmtree(store.folder)
        with suppress(OSError):
            for folder in store.folder.parents:
                if folder.is_relative_to(store.repo):
                    folder.rmdir()


def is_driven(store: Store) -> bool:
    return is_locked(store.folder / "lock")


def cancel_file(store: Store) -> Path:
    """Its existence asks the driving process to stop."""
    return store.folder / "cancel"


def is_followed(store: Store) -> bool:
    return is_locked(store.folder / "following")


def unfollow_file(store: Store) -> Path:
    """Its existence asks the process that watches the pull request to stop."""
    return store.folder / "unfollow"


def _folders(repo: Path) -> list[Path]:
    home = runs_folder(repo)
    return stored_runs(home) if home else []


def _open(folder: Path, repo: Path) -> Store:
    show(repo, folder.parent)
    return Store(folder, repo)
