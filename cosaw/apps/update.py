"""One change to an app: its claim, its run, and the repairs that the run may be given."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from cosaw.apps import image, proxy, record
from cosaw.apps.deployment import DATA, PORT, USER, AppDeployment, connect
from cosaw.apps.record import LOOPBACK, App, AppChange
from cosaw.apps.release import Releaser
from cosaw.apps.unfit import Unfit
from cosaw.config.load import load_settings
from cosaw.config.settings import Settings
from cosaw.errors import InputError, SandboxError
from cosaw.git.repository import Git
from cosaw.plan.amend import Amendment
from cosaw.plan.model import Phase
from cosaw.prompts import render
from cosaw.remote.pool import OpenPool
from cosaw.request import BuildRequest
from cosaw.run import finish, leftovers
from cosaw.run.opening import open_run
from cosaw.run.run import Listener, Run
from cosaw.sandbox.engine import Engine
from cosaw.sandbox.stacks import mirrored
from cosaw.store import runs
from cosaw.text import clip
from cosaw.workspace.files import remove

Action = Literal["new", "change", "resume"]
REPAIR = "app-repair-"
_ADVICE = "If the port is taken, use --port. If the image is missing, set proxy_image or registry."


@dataclass(frozen=True)
class Exposure:
    """Where an app listens, and whether it may call out. None keeps what it has."""

    host: str | None = None
    port: int | None = None
    internet: bool | None = None


class AppUpdate:
    """One change to an app, from its run to its release."""

    def __init__(self, run: Run, deployment: AppDeployment) -> None:
        self.run = run
        self.releaser = Releaser(deployment, run.settings, run.stop, run.info)

    @property
    def app(self) -> App:
        return self.releaser.app

    @property
    def commit(self) -> str:
        """The last tree that the run has checked."""
        return self.run.store.run.tip or self.run.base

    def needs_release(self) -> bool:
        """False if the build has changed nothing. The run has then ended."""
        run, live = self.run, self.app.current
        if live and live.commit == self.commit:
            finish.end(run, "landed", f"Nothing had to change, so {live.branch} stays live.")
        return not run.store.run.ending

    def go_live(self, tag: str) -> None:
        version = self.app.changes[-1].model_copy(update={"commit": self.commit})
        self.releaser.switch(version, tag)
        finish.end(self.run, "landed", f"{version.branch} is live at {self.app.url}")

    def add_repair(self, unfit: Unfit) -> bool:
        """Add a phase to the run, with its budget and its gates. False if none is left to try."""
        run = self.run
        number = 1 + sum(name.startswith(REPAIR) for name in run.plan.graph.order)
        log = run.store.write(f"logs/release-{self.commit[:10]}.log", f"{unfit}\n\n{unfit.log}")
        if number > run.settings.app_repairs:
            tried = f" after {number - 1} repair{'s' * (number > 2)}" if number > 1 else ""
            stays = f" {live.branch} stays live." if (live := self.app.current) else ""
            finish.end(run, "failed", f"Not put live{tried}. {unfit}{stays} The log is in {log}.")
            return False
        brief = render(
            "apps/repair",
            problem=unfit,
            log=clip(unfit.log.strip(), min(2000, run.settings.brief_tokens // 5)),
            again=number > 1,
        )
        repair = Phase(
            id=f"{REPAIR}{number}",
            title="Make the app build and run in its container",
            brief=brief.replace("\0", ""),
            depends_on=run.plan.graph.leaves(),
        )
        run.live_plan.amend(Amendment(str(unfit), [repair]), "cosaw")
        run.emit("retry", f"{unfit} Adding repair {number} of {run.settings.app_repairs}.")
        return True


@contextmanager
def open_update(
    name: str,
    action: Action,
    request: BuildRequest,
    open_pool: OpenPool,
    listener: Listener | None = None,
    exposure: Exposure | None = None,
) -> Iterator[AppUpdate]:
    """Whatever can be refused is refused here, before any spend, and leaves nothing behind."""
    source = record.source_of(name)
    goal = (request.goal or "").strip().encode(errors="replace").decode()
    if action != "resume" and not goal:
        raise InputError(f'Say what to build: cosaw app {action} {name} "in a sentence"')
    if fixed := sorted(request.given.keys() & {"into", "pr"}):
        raise InputError(f"An app's versions have branches of their own. Leave out {fixed[0]}.")
    engine = connect()
    with record.claimed(name), ExitStack() as stack:
        settings = load_settings(source, request.given, blocks=request.blocks)
        with ExitStack() as undo:
            if action == "new":
                app = _create(name, goal, exposure or Exposure(), settings)
                undo.callback(erase, engine, app)
            else:
                app = record.load(name)
            if action == "resume":
                request = replace(request, repo=source, goal=None, run=_pending(app, request.run))
            else:
                request = _next_change(app, goal, request, settings)
            run = stack.enter_context(open_run(request, open_pool, listener))
            if action != "resume":
                change = AppChange(number=app.next_number, goal=goal, run=run.id, parent=app.live)
                app = app.saved(changes=[*app.changes, change])
            update = AppUpdate(run, AppDeployment(engine, app))
            try:
                update.releaser.settle()
            except BaseException as error:
                stack.close()
                if isinstance(error, SandboxError):
                    raise InputError(f"Docker cannot run {name}: {error}\n{_ADVICE}") from error
                raise
            undo.pop_all()
        try:
            yield update
        finally:
            # The proxy of a stopped app ran only for the health checks.
            if update.app.stopped:
                update.releaser.halt()


def erase(engine: Engine, app: App) -> None:
    """Delete the app with its data and its source. The record goes last, so it can be repeated."""
    for run in runs.run_ids(app.source):
        _tidy(app, run)
    deployment = AppDeployment(engine, app)
    deployment.clear()
    image.prune(deployment, keep=())
    remove(app.source)
    remove(record.folder_of(app.name))


def _create(name: str, goal: str, exposure: Exposure, settings: Settings) -> App:
    if name in record.names():
        raise InputError(
            f'There is an app {name} already. Use `cosaw app change {name} "..."`, or another name.'
        )
    if record.source_of(name).exists():
        raise InputError(f"{record.folder_of(name)} is in the way. Move it, or use another name.")
    host = exposure.host or LOOPBACK
    return App(
        name=name,
        id=secrets.token_hex(4),
        goal=goal,
        host=host,
        port=proxy.claimable(host, exposure.port, record.ports_of_others(name)),
        internet=bool(exposure.internet),
        proxy_image=settings.proxy_image or mirrored(proxy.IMAGE, settings.registry),
    ).saved()


def _next_change(app: App, wanted: str, request: BuildRequest, settings: Settings) -> BuildRequest:
    """A change builds on the live version, so one that failed or was rolled back stays out."""
    git, branch = Git(app.source), record.branch_of(app.next_number)
    if app.pending:
        _tidy(app, app.pending.run)
    base = app.current or app.pending
    if base and (start := git.resolve(f"refs/heads/{base.branch}") or base.commit):
        git("branch", "-f", "--no-track", branch, start)
    goal = render(
        "apps/goal",
        goal=wanted,
        first=clip(app.goal, 500) if wanted != app.goal else None,
        live=app.live is not None,
        port=PORT,
        data=DATA,
        user=USER.partition(":")[0],
        memory=settings.app_memory // 2**20,
        seconds=f"{settings.app_health_timeout:g}",
        internet=app.internet,
        mirror=mirrored("NAME", settings.registry) if settings.registry else None,
    )
    flags = {**request.flags, "into": branch, "pr": False}
    return replace(request, repo=app.source, goal=goal, run=None, flags=flags)


def _pending(app: App, wanted: str | None) -> str:
    """The run of the unfinished change. One that a later change has replaced cannot go on."""
    advice = f"See: cosaw app status {app.name}"
    if app.pending is None:
        raise InputError(f"{app.name} has no unfinished change. {advice}")
    if wanted not in (None, app.pending.run):
        raise InputError(f"Run {wanted} is not the last change to {app.name}. {advice}")
    return app.pending.run


def _tidy(app: App, run: str) -> None:
    """End what a crash of the run left behind. It is refused if the run is still going."""
    if run in runs.run_ids(app.source):
        with closing(runs.find(app.source, run)) as store:
            if store.run.ending != "landed":
                leftovers.clean(store)
