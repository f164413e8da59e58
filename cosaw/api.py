"""The Python interface. The command line and MCP call these same functions."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cosaw.errors import InputError
from cosaw.git.location import locate
from cosaw.report.result import Result, report
from cosaw.request import BuildRequest
from cosaw.store import notes, runs
from cosaw.store.location import runs_folder
from cosaw.store.records import Event
from cosaw.store.store import Store

if TYPE_CHECKING:
    from cosaw.run.run import Run

Listener = Callable[[Event], None]


def build(
    goal: str | Path | None = None,
    repo: str | Path = ".",
    *,
    plan: str | Path | None = None,
    plan_only: bool = False,
    attach: Sequence[str | Path] = (),
    tag: str = "",
    tasks: Sequence[str] = (),
    stories: Sequence[str] = (),
    on_event: Listener | None = None,
    **settings: Any,
) -> Result:
    """Plan `goal`, or take `plan`, and build it. Any setting may be given by name.

    A goal is its text, a file's path or an issue's URL. `attach` adds screenshots and documents.
    `tag`, `tasks` and `stories` choose a part of `plan`.

    Bad input or set-up raises `InputError`. Every other ending is in the result.
    """
    request = BuildRequest(
        repo,
        _goal_text(goal) if goal else None,
        plan,
        plan_only=plan_only,
        attach=listed(attach),
        tag=tag,
        tasks=listed(tasks),
        stories=listed(stories),
        flags=settings,
    )
    return drive(request, on_event)


def resume(
    run: str | None = None,
    repo: str | Path = ".",
    *,
    plan: str | Path | None = None,
    retry: Sequence[str] = (),
    hint: str = "",
    on_event: Listener | None = None,
    **settings: Any,
) -> Result:
    """Carry on with a run, by default the newest. `retry` names failed phases to try again."""
    from cosaw.run.leftovers import make_room
    from cosaw.run.live_plan import has_edits

    make_room(runs.folder_of(locate(repo), run))
    with opened(run, repo) as store:
        if not plan and not retry and store.run.ending == "landed" and not has_edits(store):
            return report(store)
        request = BuildRequest(
            store.repo, None, plan, store.id, retry=listed(retry), hint=hint, flags=settings
        )
    return drive(request, on_event)


def follow(
    run: str | None = None,
    repo: str | Path = ".",
    *,
    once: bool = False,
    interval: float | None = None,
    on_event: Listener | None = None,
    **settings: Any,
) -> Result:
    """Deal with comments and failed CI on a run's pull request, until it is merged or closed.

    It looks every `interval` seconds. With `once`, it deals with what is there now and returns.
    """
    from cosaw.following.follower import Follower

    with opened(run, repo) as store:
        request = BuildRequest(repo, run=store.id, flags=settings)

        def notify(text: str) -> None:
            if on_event:
                on_event(Event(run=store.id, at=time.time(), phase=None, kind="info", text=text))

        follower = Follower(store, request, notify)
        return follower.follow(lambda: _drive_round(request, on_event), interval, once=once)


def status(run: str | None = None, repo: str | Path = ".") -> Result:
    with opened(run, repo) as store:
        return report(store)


def list_runs(repo: str | Path = ".", *, limit: int = 0) -> list[Result]:
    """The repository's runs, newest first: at most `limit`, or all of them with 0."""
    if limit < 0:
        raise InputError("The limit cannot be negative. Give 0 to list every run.")
    return [status(run, repo) for run in runs.run_ids(locate(repo))[::-1][: limit or None]]


def write_report(
    run: str | None = None, repo: str | Path = ".", file: str | Path | None = None
) -> Path:
    """Write the report as one HTML page, by default into the run's folder. Returns its path."""
    from cosaw.report.html import page

    with opened(run, repo) as store:
        text = page(store, report(store))
        if file is None:
            return store.write("report.html", text)
    try:
        Path(file).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Name another file.") from error
    return Path(file)


def notes_file(repo: str | Path = ".") -> Path:
    """The file with what the repository's builds have learnt. You may edit it, or make it."""
    if (home := runs_folder(locate(repo))) is None:
        raise InputError(f"{repo} is not a git repository. Check --repo.")
    home.mkdir(exist_ok=True)
    return home / notes.FILE


def undo(
    run: str | None = None,
    repo: str | Path = ".",
    *,
    phase: str | Sequence[str] = (),
    on_event: Listener | None = None,
    **settings: Any,
) -> Result:
    """Revert a run, or only the phases named, with one commit that has to pass the checks."""
    from cosaw.run.undo import undo_request

    return drive(undo_request(locate(repo), run, listed(phase), settings), on_event)


def cancel(
    run: str | None = None, repo: str | Path = ".", *, phase: str | None = None, wait: float = 30
) -> Result:
    """Stop a run, keeping its work for `resume`. Waits at most `wait` seconds for it to end.

    With `phase`, the run goes on, and only that phase and those that need it are dropped.
    """
    from cosaw.run import user_input

    with opened(run, repo) as store:
        if phase is None and runs.is_followed(store):
            runs.unfollow_file(store).touch()
        if phase is not None:
            user_input.drop(store, phase)
        elif runs.is_driven(store):
            runs.cancel_file(store).touch()
        elif store.run.ending is None:
            from cosaw.executor.base import end_leftovers

            with runs.driving(store):
                end_leftovers(store.id)
        deadline = time.monotonic() + wait
        while runs.is_driven(store) and time.monotonic() < deadline:
            if phase is not None and phase not in (each.id for each in store.phases()):
                break
            time.sleep(0.02)
        return report(store)


def send(phase: str, text: str, run: str | None = None, repo: str | Path = ".") -> str:
    """Make a decision for one phase, or for "all". Returns a sentence on when it is heard."""
    from cosaw.run import user_input

    with opened(run, repo) as store:
        return user_input.send(store, phase, text)


def answer(phase: str, text: str, run: str | None = None, repo: str | Path = ".") -> str:
    """Answer a phase's open question. A run that has stopped acts on it when it is resumed."""
    from cosaw.run import user_input

    with opened(run, repo) as store:
        return user_input.answer(store, phase, text)


def clean(run: str | None = None, repo: str | Path = ".") -> list[str]:
    """End and remove what a run left behind, and say what that was. Unlanded work is kept."""
    from cosaw.run import leftovers

    leftovers.make_room(runs.folder_of(locate(repo), run))
    with opened(run, repo) as store:
        return leftovers.clean(store)


def opened(run: str | None, repo: str | Path) -> "closing[Store]":
    return closing(runs.find(locate(repo), run))


def drive(
    request: BuildRequest,
    on_event: Listener | None,
    accepted: Callable[[str], None] = lambda run: None,
) -> Result:
    """Run the build flow in this process. `accepted` gets the run's id once nothing refuses it."""
    from cosaw.deployments.pool import PrefectPool
    from cosaw.run.finish import result_of
    from cosaw.run.opening import open_run

    with open_run(request, PrefectPool, on_event) as run:
        accepted(run.id)
        with under_prefect(run):
            from cosaw.flows.build import build_here

            build_here(run)
        return result_of(run)


@contextmanager
def under_prefect(run: "Run") -> Iterator[None]:
    """The block in which to import a flow and run it. A refusal is raised, and any ending stored.

    Imported any earlier, Prefect would read settings from the working directory.
    """
    from cosaw.prefect_adapter.connection import connected
    from cosaw.run.finish import concluding

    with concluding(run), connected():
        yield
    if isinstance(run.failure, InputError):
        raise run.failure


def _goal_text(goal: str | Path) -> str:
    """A mistyped path is an error, and not a goal to pay for."""
    from cosaw.plan.source import read_text

    path = os.path.expanduser(goal)  # noqa: PTH111 - pathlib raises for much ordinary text
    is_path = os.path.isfile(path) or re.fullmatch(r"[^\s:]+\.(?:md|txt|rst)", path)  # noqa: PTH113
    return read_text(Path(path)) if is_path or isinstance(goal, Path) else goal


def listed(given: Sequence[object] | Path) -> list[str]:
    """One name or path stands for a list of it."""
    return [str(each) for each in ([given] if isinstance(given, str | Path) else given)]


def _drive_round(request: BuildRequest, on_event: Listener | None) -> None:
    """Run one round on a pull request in this process, as a flow run of its own."""
    from cosaw.deployments.pool import PrefectPool
    from cosaw.run.opening import open_run

    with open_run(request, PrefectPool, on_event) as run, under_prefect(run):
        from cosaw.flows.follow import round_here

        round_here(run)
