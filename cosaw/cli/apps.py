"""`cosaw app`: from one sentence to a running app."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

import cosaw
from cosaw.cli.options import Json, Options, flags, read_goal
from cosaw.cli.output import print_json, showing
from cosaw.errors import InputError
from cosaw.text import one_line

if TYPE_CHECKING:
    from cosaw.apps.status import AppResult, AppStatus

Name = Annotated[str, Parameter(help="The app.")]

commands = App(name="app", help="Build a web app from one sentence, and keep it running.")


@Parameter(name="*")
@dataclass(kw_only=True)
class AppOptions(Options):
    """The build's flags, without those that choose a branch: each version has its own."""

    into: Annotated[str | None, Parameter(show=False)] = None
    pr: Annotated[bool | None, Parameter(show=False)] = None


def new(
    name: str,
    goal: str,
    /,
    *,
    host: str | None = None,
    port: int | None = None,
    internet: bool = False,
    options: AppOptions | None = None,
    json: Json = False,
) -> int:
    """Build an app, start it in Docker, and print its URL.

    Args:
        name: Its name, such as clock.
        goal: What it does, or - to read that from standard input.
        host: The address to listen on (default: 127.0.0.1). 0.0.0.0 opens it to your network.
        port: The port to listen on (default: a free one).
        internet: Let the app call out.
    """
    exposure: dict[str, Any] = {"host": host, "port": port, "internet": internet}
    work = partial(cosaw.app.new, name, read_goal(goal) or "", **exposure, **flags(options))
    return show_work(name, work, json)


def change(
    name: Name, goal: str, /, *, options: AppOptions | None = None, json: Json = False
) -> int:
    """Change an app. It keeps its URL and its data, and serves throughout.

    Args:
        goal: What should change, or - to read that from standard input.
    """
    work = partial(cosaw.app.change, name, read_goal(goal) or "", **flags(options))
    return show_work(name, work, json)


def resume(
    name: Name,
    /,
    *,
    retry: tuple[str, ...] = (),
    hint: str = "",
    options: AppOptions | None = None,
    json: Json = False,
) -> int:
    """Carry on with a change that stopped, failed or crashed.

    Args:
        retry: A failed phase to try again. Repeat the flag for more.
        hint: What to tell the agent of a retried phase.
    """
    work = partial(cosaw.app.resume, name, retry=retry, hint=hint, **flags(options))
    return show_work(name, work, json)


def cancel(name: Name, /) -> int:
    """Stop the change that is being built. The live version goes on serving."""
    result = cosaw.app.cancel(name)
    print(f"Run {result.run}: {result.state}. {one_line(result.reason, 300)}".strip())
    return int(result.state == "running")


def rollback(name: Name, /, *, to: int | None = None, json: Json = False) -> None:
    """Put an earlier version live again, with today's data.

    Args:
        to: The version's number (default: the one that the live version replaced).
    """
    _show_state(cosaw.app.rollback(name, to, notify=_say), json)


def list_apps(*, json: Json = False) -> None:
    """Show every app."""
    found = cosaw.app.all_apps()
    if json:
        print_json(found)
    elif not found:
        print('There are no apps. Make one with: cosaw app new clock "a page that shows the time"')
    else:
        width = max(len(each.name) for each in found)
        for each in found:
            version = f"v{each.version}" if each.version else ""
            print(f"{each.name:{width}}  {_state(each):16}  {version:4}  {each.url}")


def status(name: Name, /, *, json: Json = False) -> None:
    """Show an app's versions, and where its source is."""
    found = cosaw.app.status(name)
    if not json:
        for each in found.changes:
            mark = "current" if each.number == found.version else "" if each.commit else "not live"
            print(f"{each.branch:4}  {mark:8}  {each.run}  {one_line(each.goal, 70)}")
        print(f"Source: {found.source}")
        if found.problem:
            print(f"The last command failed: {one_line(found.problem, 300)}")
    _show_state(found, json)


def logs(name: Name, /, *, lines: int = 200, follow: bool = False) -> None:
    """Show what an app has printed.

    Args:
        lines: How many lines to go back (default: 200).
        follow: Keep showing until this version stops.
    """
    for text in cosaw.app.follow_logs(name, lines) if follow else [cosaw.app.logs(name, lines)]:
        print(text, end="", flush=True)


def stop(name: Name, /, *, json: Json = False) -> None:
    """Stop an app. Its URL and its data are kept."""
    _show_state(cosaw.app.stop(name, notify=_say), json)


def start(
    name: Name,
    /,
    *,
    host: str | None = None,
    port: int | None = None,
    internet: bool = False,
    no_internet: bool = False,
    json: Json = False,
) -> None:
    """Start an app, or move it to another address.

    Args:
        host: A new address to listen on.
        port: A new port to listen on.
        internet: From now on, let the app call out.
        no_internet: From now on, do not.
    """
    calls_out = False if no_internet else internet or None
    _show_state(cosaw.app.start(name, host=host, port=port, internet=calls_out, notify=_say), json)


def remove(name: Name, /, *, yes: bool = False) -> None:
    """Delete an app with its data and its source, for good.

    Args:
        yes: Do not ask.
    """
    warning = f"This deletes {name}'s data, and its source in {cosaw.app.status(name).source}."
    if not yes and not sys.stdin.isatty():
        raise InputError(f"{warning} Confirm with --yes.")
    if not yes:
        print(f"{warning}\nType its name to go on: ", end="", flush=True)
    cosaw.app.remove(name, confirm=name if yes else sys.stdin.readline().strip())
    print(f"Removed {name}.")


_ALL: list[Callable[..., object]] = [new, change, resume, cancel, rollback, list_apps]
_ALL += [status, logs, stop, start, remove]
for position, command in enumerate(_ALL):
    commands.command(command, name=command.__name__.removesuffix("_apps"), sort_key=position)


def show_work(name: str, work: Callable[..., "AppResult"], as_json: bool, advice: str = "") -> int:
    """Show a build as it goes. If it went live, the URL is the last line."""
    from cosaw.apps.record import source_of

    with showing(source_of(name), as_json) as display:
        result = work(on_event=display)
        if as_json:
            display.close()
            print_json(result)
            return result.exit_code
        display.end(result.build)
    if result.ok:
        print(f"Source: {result.app.source}{advice}")
        _show_state(result.app, as_json)
    return result.exit_code


def _show_state(app: "AppStatus", as_json: bool) -> None:
    if as_json:
        print_json(app)
        return
    print(f"{app.name}{f' v{app.version}' if app.version else ''}: {_state(app)}")
    if app.state == "live":
        print(app.url)
    elif app.state in ("down", "stopped"):
        print(f"Start it with: cosaw app start {app.name}")


def _state(app: "AppStatus") -> str:
    return f"{app.state}, busy" if app.busy else app.state


def _say(text: str) -> None:
    print(one_line(text, 400), file=sys.stderr)
