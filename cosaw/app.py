"""The Python interface to apps. The command line and MCP call these same functions."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from cosaw import api
from cosaw.apps import record
from cosaw.apps.deployment import AppDeployment, connect
from cosaw.apps.release import Releaser
from cosaw.apps.status import AppResult, AppStatus, result_of, status_of
from cosaw.apps.unfit import Unfit
from cosaw.config.load import load_settings
from cosaw.errors import CosawError, InputError, SandboxError
from cosaw.report.result import Result
from cosaw.request import BuildRequest
from cosaw.sandbox.engine import failing
from cosaw.stop import Stop
from cosaw.text import clip, plain

if TYPE_CHECKING:
    from cosaw.apps.update import Action, Exposure

Notify = Callable[[str], None]


def new(
    name: str,
    goal: str,
    *,
    host: str | None = None,
    port: int | None = None,
    internet: bool = False,
    on_event: api.Listener | None = None,
    **settings: Any,
) -> AppResult:
    """Build an app from `goal` and put it live. Any setting may be given by name.

    Bad input or set-up raises `InputError`. Every other ending is in the result.
    """
    from cosaw.apps.update import Exposure

    exposure = Exposure(host, port, internet)
    return drive(name, "new", BuildRequest(goal=goal, flags=settings), on_event, exposure)


def change(
    name: str, goal: str, *, on_event: api.Listener | None = None, **settings: Any
) -> AppResult:
    """Build on the live version, which serves until the new one is healthy."""
    return drive(name, "change", BuildRequest(goal=goal, flags=settings), on_event)


def resume(
    name: str,
    *,
    retry: Sequence[str] = (),
    hint: str = "",
    on_event: api.Listener | None = None,
    **settings: Any,
) -> AppResult:
    """Carry on with a `new` or a `change` that stopped, failed or crashed."""
    if (app := record.load(name)).pending is None and app.current and not retry:
        if not app.stopped:
            start(name)  # finishes a switch that a crash cut short
        return result_of(status(name), api.status(app.changes[-1].run, app.source))
    request = BuildRequest(retry=api.listed(retry), hint=hint, flags=settings)
    return drive(name, "resume", request, on_event)


def cancel(name: str, *, wait: float = 30) -> Result:
    """Stop the change that is being built. The live version goes on serving."""
    return api.cancel(None, record.load(name).source, wait=wait)


def status(name: str) -> AppStatus:
    return _statuses([name])[0]


def all_apps() -> list[AppStatus]:
    return _statuses(record.names())


def rollback(name: str, to: int | None = None, *, notify: Notify = lambda text: None) -> AppStatus:
    """Put an earlier version live, with today's data. By default, the one that this replaced."""
    with _releasing(name, notify) as releaser:
        app = releaser.app
        number = to if to is not None else app.current and app.current.parent
        version = app.versions.get(number or 0)
        if version is None or version.commit is None:
            known = ", ".join(map(str, app.versions)) or "none"
            wanted = "earlier version" if to is None else f"version {to}"
            raise InputError(f"{name} has no {wanted}. Its versions: {known}.")
        if version == app.current:
            raise InputError(f"{version.branch} is the current version of {name} already.")
        notify(f"Putting {version.branch} back")
        try:
            releaser.settle()
            tag = releaser.build(version.commit)
            releaser.rehearse(tag)
            releaser.switch(version, tag)
        finally:
            if releaser.app.stopped:
                releaser.halt()
    return status(name)


def stop(name: str, *, notify: Notify = lambda text: None) -> AppStatus:
    """It stays stopped, also when the engine restarts. Its URL and its data are kept."""
    with _releasing(name, notify) as releaser:
        notify(f"Stopping {name}")
        releaser.halt()
    return status(name)


def start(
    name: str,
    *,
    host: str | None = None,
    port: int | None = None,
    internet: bool | None = None,
    notify: Notify = lambda text: None,
) -> AppStatus:
    """Start the current version, and wait until it is healthy. What is given is kept."""
    with _releasing(name, notify) as releaser:
        releaser.move(host, port, internet)
        if releaser.app.current is None:
            raise InputError(f"{name} has never been live. Go on with: cosaw app resume {name}")
        notify(f"Starting {name}")
        releaser.save(stopped=False)
        releaser.settle()
        releaser.require_health()
    return status(name)


def logs(name: str, lines: int = 200) -> str:
    """The end of what the current version has printed."""
    deployment, role = _current(name, lines)
    return deployment.logs(role, lines)


def follow_logs(name: str, lines: int = 200) -> Iterator[str]:
    """`logs`, and then what follows, until that version stops."""
    deployment, role = _current(name, lines)
    with failing(f"cannot read the logs of {name}"):
        stream = deployment.api.logs(deployment.name(role), tail=lines, stream=True, follow=True)
        yield from map(plain, codecs.iterdecode(stream, "utf-8", errors="replace"))


def remove(name: str, *, confirm: str) -> None:
    """Delete the app with its data and its source, for good. `confirm` must repeat its name."""
    from cosaw.apps.update import erase

    record.load(name)
    if confirm != name:
        raise InputError(f"Nothing was removed. To delete {name}, confirm with its name.")
    with record.claimed(name):
        erase(connect(), record.load(name))


def drive(
    name: str,
    action: "Action",
    request: BuildRequest,
    on_event: api.Listener | None,
    exposure: "Exposure | None" = None,
    accepted: Callable[[str], None] = lambda run: None,
) -> AppResult:
    """Run the app flow in this process, as `api.drive` runs the build flow."""
    from cosaw.apps.update import open_update
    from cosaw.deployments.pool import PrefectPool
    from cosaw.run import finish

    with open_update(name, action, request, PrefectPool, on_event, exposure) as update:
        accepted(update.run.id)
        with api.under_prefect(update.run):
            from cosaw.flows.app import update_here

            update_here(update)
        build = finish.result_of(update.run)
    return result_of(status(name), build)


@contextmanager
def _releasing(name: str, notify: Notify) -> Iterator[Releaser]:
    """The outcome is recorded before the claim is given up, for whoever did not wait."""
    record.load(name)
    with record.claimed(name):
        deployment = AppDeployment(connect(), record.load(name))
        releaser = Releaser(deployment, load_settings(None), Stop(), notify)
        try:
            yield releaser
        except Unfit as unfit:
            releaser.save(problem=f"{unfit}\n\n{clip(unfit.log, 700)}".strip())
            raise CosawError(releaser.app.problem) from unfit
        except SandboxError as error:
            releaser.save(problem=f"Docker cannot run {name}: {error}")
            raise SandboxError(releaser.app.problem) from error
        releaser.save(problem="")


def _statuses(names: Sequence[str]) -> list[AppStatus]:
    apps = [record.load(name) for name in names]
    with suppress(InputError):
        engine = connect()
        return [status_of(app, AppDeployment(engine, app).states()) for app in apps]
    return [status_of(app, None) for app in apps]


def _current(name: str, lines: int) -> tuple[AppDeployment, str]:
    if lines < 1:
        raise InputError("Ask for at least one line.")
    deployment = AppDeployment(connect(), app := record.load(name))
    if app.current is None or app.current.branch not in deployment.states():
        raise InputError(f"{name} has no container, and so no logs. See: cosaw app status {name}")
    return deployment, app.current.branch
