"""Putting a version live: rehearse on a copy of the data, start beside the old one, switch."""

from collections.abc import Callable
from contextlib import suppress

from docker.errors import APIError

from cosaw.apps import image, proxy, record
from cosaw.apps.deployment import PORT, VOLUME_JOB, AppDeployment
from cosaw.apps.proxy import AppProxy
from cosaw.apps.record import App, AppChange
from cosaw.apps.unfit import Unfit
from cosaw.clock import awake
from cosaw.config.settings import Settings
from cosaw.git.repository import Git, GitError
from cosaw.sandbox.engine import failing
from cosaw.stop import Stop
from cosaw.text import one_line

DATA, COPY = "data", "trial-data"
STEADY = 1.0  # seconds for which a container must go on answering
KEPT_IMAGES = 5
LOG_LINES = 200


class Releaser:
    """Builds, rehearses and switches an app's versions. The caller holds the app's claim."""

    def __init__(
        self,
        deployment: AppDeployment,
        settings: Settings,
        stop: Stop,
        notify: Callable[[str], None],
    ) -> None:
        self._deployment = deployment
        self._settings = settings
        self._stop = stop
        self._notify = notify

    @property
    def app(self) -> App:
        return self._deployment.app

    @property
    def _proxy(self) -> AppProxy:
        return AppProxy(self._deployment)

    def save(self, **changes: object) -> None:
        self._deployment.app = self.app.saved(**changes)

    def settle(self) -> None:
        """Bring the engine into line with the record, whatever a crash or the user has left.

        The live version is started unless the app is stopped, but it need not be healthy.
        """
        deployment, live = self._deployment, self.app.current
        deployment.engine.fetch(self.app.proxy_image, self._notify, patience=60)
        deployment.ensure_network()
        if DATA not in deployment.volumes() and live:
            self._notify(
                f"The volume {deployment.name(DATA)} is gone, so the app starts with no data."
            )
        deployment.ensure_volume(DATA, self._stop)
        role = live.branch if live else None
        state = deployment.states().get(role or "")
        if live and live.commit and not self.app.stopped and state not in ("running", "restarting"):
            with suppress(Unfit):  # a change may be the cure; `require_health` says what is wrong
                self._revive(live.branch, live.commit, state)
        self._proxy.route(None if self.app.stopped else role, self._stop)
        self._sweep(role)

    def require_health(self) -> None:
        if (live := self.app.current) and live.commit:
            if live.branch not in self._deployment.states():
                self._revive(live.branch, live.commit, None)
            self._await(live.branch, live.branch)

    def halt(self) -> None:
        self.save(stopped=True)
        for role in sorted(self._deployment.states(), key=lambda role: role != proxy.ROLE):
            self._deployment.halt(role)

    def move(self, host: str | None, port: int | None, internet: bool | None) -> None:
        """Take up what is given, and the user's proxy image. That needs new containers."""
        app = self.app
        given = {"host": host, "port": port, "internet": internet}
        given["proxy_image"] = self._settings.proxy_image
        changes = {k: v for k, v in given.items() if v is not None and v != getattr(app, k)}
        if not changes:
            return
        wanted = app.model_copy(update=changes)
        taken = record.ports_of_others(app.name)
        proxy.claimable(wanted.host, None if wanted.port == app.port else wanted.port, taken)
        self._deployment.engine.fetch(wanted.proxy_image, self._notify, patience=60)
        self.halt()
        for role in self._deployment.states():
            self._deployment.discard(role)
        self.save(**changes)

    def build(self, commit: str) -> str:
        return image.build(self._deployment, commit, self._settings, self._stop)

    def rehearse(self, tag: str) -> None:
        """Play the switch through on a copy of the data, with the live version running beside.

        A first version runs beside itself, since its successor will have to share with it.
        """
        deployment, live = self._deployment, self.app.current
        beside, other = (tag, "another copy of itself") if live is None else (None, "")
        if live and live.commit and _is_healthy(self._proxy.probe(live.branch, self._stop)[0]):
            beside, other = self.build(live.commit), "the live version"
        try:
            deployment.copy_volume(DATA, COPY, self._stop)
            if beside:
                try:
                    self._start("trial-old", beside, COPY, "The app")
                except Unfit:
                    if live is None:
                        raise
                    beside = None  # that is no fault of the new version's
                    deployment.discard("trial-old")
            what = f"The app, started beside {other} on the same data," if beside else "The app"
            self._start("trial", tag, COPY, what)
            if beside:
                what = f"Once the app had started on the same data, {other}"
                self._await("trial-old", what, steady=0)
        finally:
            for role in (VOLUME_JOB, "trial", "trial-old"):
                deployment.discard(role)
            deployment.drop_volume(COPY)

    def switch(self, version: AppChange, tag: str) -> None:
        """The old version serves until this one is healthy on the real data."""
        deployment, role = self._deployment, version.branch
        try:
            self._start(role, tag, DATA, "The app, which had passed on a copy of the data,")
            deployment.keep_up(role)
        except BaseException:
            deployment.halt(role)
            deployment.discard(role)
            raise
        changes = [version if each.number == version.number else each for each in self.app.changes]
        # From here on, `settle` finishes the switch. A stop would leave two versions running.
        self.save(changes=changes, live=version.number, stopped=False, problem="")
        self._proxy.route(role, Stop())
        self._sweep(role)
        recent = [*list(self.app.versions.values())[-KEPT_IMAGES:], version]
        image.prune(deployment, [each.commit for each in recent if each.commit])
        try:
            Git(self.app.source)("switch", "-q", version.branch)
        except GitError as error:
            self._notify(f"The checkout still shows other files than {role}'s: {error}")

    def _revive(self, role: str, commit: str, state: str | None) -> None:
        deployment = self._deployment
        if state == "exited":
            with failing(f"cannot start {deployment.name(role)}"), suppress(APIError):
                deployment.api.start(deployment.name(role))
                return
        self._launch(role, self.build(commit), DATA)
        deployment.keep_up(role)

    def _launch(self, role: str, tag: str, volume: str) -> None:
        deployment = self._deployment
        deployment.discard(role)
        with failing(f"cannot start {deployment.name(role)}"):
            try:
                deployment.create_version(role, tag, volume, self._settings.app_memory)
                deployment.api.start(deployment.name(role))
            except APIError as error:
                if not error.is_client_error() and "No command" not in str(error.explanation):
                    raise
                raise Unfit(f"The image cannot be started: {error.explanation}") from error

    def _start(self, role: str, tag: str, volume: str, what: str) -> None:
        self._launch(role, tag, volume)
        self._await(role, what)

    def _await(self, role: str, what: str, steady: float = STEADY) -> None:
        deployment, seconds = self._deployment, self._settings.app_health_timeout
        deadline, since = awake() + seconds, None
        while True:
            status, body = self._proxy.probe(role, self._stop)
            now, state = awake(), deployment.inspect(role)["State"]
            since = (since or now) if _is_healthy(status) else None
            if not state["Running"] or state["Restarting"]:
                how = f"exited with code {state['ExitCode']}"
                problem = "was killed for using too much memory" if state["OOMKilled"] else how
                break
            if since and now - since >= steady:
                return
            if since is None and now > deadline:
                problem = f"did not answer `GET /` on 0.0.0.0:{PORT} within {seconds:g} s"
                if status not in (0, 502, 504):
                    problem = f"answered `GET /` with status {status}: {one_line(body, 300)}"
                break
            self._stop.sleep(0.2)
        raise Unfit(f"{what} {problem}".rstrip(": .") + ".", deployment.logs(role, LOG_LINES))

    def _sweep(self, live: str | None) -> None:
        deployment = self._deployment
        for role in deployment.states().keys() - {live, proxy.ROLE}:
            deployment.halt(role)
            deployment.discard(role)
        deployment.drop_volume(COPY)


def _is_healthy(status: int) -> bool:
    """A page that asks for a login has answered."""
    return 200 <= status < 400 or status == 401
