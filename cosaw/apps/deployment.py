"""One app's containers, network and volumes on the engine. Every step here can be repeated."""

from contextlib import suppress
from typing import Any

from docker.errors import NotFound
from docker.types import Mount

from cosaw.apps.record import App
from cosaw.errors import InputError, SandboxError
from cosaw.sandbox.engine import Engine, failing
from cosaw.stop import Stop
from cosaw.text import one_line, plain

LABEL = "cosaw.app"
PORT, DATA, USER = 8080, "/data", "10001:10001"
PROCESSES, SCRATCH = 512, "256m"
GRACE = 10  # seconds between SIGTERM and SIGKILL
OUTSIDE = "bridge"
VOLUME_JOB = "chore"  # the role of a container that fills a volume, as engines have stored it
RESTARTS = {"Name": "unless-stopped"}

_LOGS = {"type": "json-file", "config": {"max-size": "10m", "max-file": "3"}}


def connect() -> Engine:
    try:
        return Engine()
    except SandboxError as error:
        raise InputError(
            f"Apps run in Docker, and {error}. Install or start Docker, check that `docker ps` "
            "works, and try again."
        ) from error


def host_name(role: str) -> str:
    """How the proxy finds a container, whose address may change at every start."""
    return f"{role}.cosaw.invalid"


class AppDeployment:
    """An app's containers and volumes, each known by a role such as `proxy`, `v3` or `data`."""

    def __init__(self, engine: Engine, app: App) -> None:
        self.engine = engine
        self.api = engine.api
        self.app = app
        self.network = f"cosaw-app-{app.name}-{app.id}"
        self.labels = {LABEL: app.id}
        self._own = {"label": f"{LABEL}={app.id}"}

    def name(self, role: str) -> str:
        return f"{self.network}-{role}"

    def states(self) -> dict[str, str]:
        """Docker's word for the state of each of the app's containers, by role."""
        with failing("cannot list containers"):
            found = self.api.containers(all=True, filters=self._own)
        return {one["Labels"][f"{LABEL}.role"]: one["State"] for one in found}

    def ensure_network(self) -> None:
        with failing("cannot make the app's network"):
            if not self.api.networks(filters=self._own):
                # With no address on the bridge, the user's machine is out of the app's reach.
                options = {"com.docker.network.bridge.inhibit_ipv4": "true"}
                self.api.create_network(
                    self.network, internal=True, options=options, labels=self.labels
                )

    def create(self, role: str, image: str, host: dict[str, Any], **config: Any) -> str:
        """A container with no privileges and bounded logs. Returns its name."""
        confined = {"init": True, "cap_drop": ["ALL"], "security_opt": ["no-new-privileges"]}
        self.api.create_container(
            image,
            name=self.name(role),
            labels={**self.labels, f"{LABEL}.role": role},
            host_config=self.api.create_host_config(
                **confined, pids_limit=PROCESSES, log_config=_LOGS, **host
            ),
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,  # the client's proxies may hold a password
            **config,
        )
        return self.name(role)

    def create_version(self, role: str, image: str, volume: str, memory: int) -> None:
        """It does not restart until `keep_up` says so."""
        host = {
            "network_mode": self.network,
            "read_only": True,
            "tmpfs": {"/tmp": f"size={SCRATCH},mode=1777,exec"},
            "mounts": [self._mount(volume, DATA)],
            "mem_limit": memory,
            "memswap_limit": memory,
            "nano_cpus": 10**9 if self.engine.info.get("CpuCfsQuota") else None,
        }
        endpoint = self.api.create_endpoint_config(aliases=[host_name(role)])
        name = self.create(
            role,
            image,
            host,
            user=USER,
            environment={"PORT": str(PORT), "DATA_DIR": DATA, "HOME": "/tmp"},
            networking_config=self.api.create_networking_config({self.network: endpoint}),
        )
        if self.app.internet:
            self.api.connect_container_to_network(name, OUTSIDE)

    def keep_up(self, role: str) -> None:
        with failing(f"cannot set the restart policy of {self.name(role)}"):
            self.api.update_container(self.name(role), restart_policy=RESTARTS)

    def inspect(self, role: str) -> dict[str, Any]:
        with failing(f"cannot inspect {self.name(role)}"):
            return dict(self.api.inspect_container(self.name(role)))

    def logs(self, role: str, lines: int) -> str:
        with failing(f"cannot read the logs of {self.name(role)}"):
            return plain(self.api.logs(self.name(role), tail=lines).decode(errors="replace"))

    def halt(self, role: str) -> None:
        with failing(f"cannot stop {self.name(role)}"), suppress(NotFound):
            self.api.stop(self.name(role), timeout=GRACE)

    def discard(self, role: str) -> None:
        with failing(f"cannot remove {self.name(role)}"), suppress(NotFound):
            self.api.remove_container(self.name(role), force=True, v=True)

    def volumes(self) -> list[str]:
        with failing("cannot list volumes"):
            found = self.api.volumes(filters=self._own)["Volumes"] or []
        return [volume["Name"].removeprefix(self.name("")) for volume in found]

    def ensure_volume(self, volume: str, stop: Stop) -> None:
        """Make the volume, for the app's user. A job that is still there may not have run."""
        if volume not in self.volumes() or VOLUME_JOB in self.states():
            self._volume_job(
                "prepare the volume", f"chown {USER} /to", [self._mount(volume, "/to")], stop
            )

    def copy_volume(self, source: str, copy: str, stop: Stop) -> None:
        """The app may be writing, so a copy during which a file changed is made again, twice."""
        script = (
            "for try in 1 2 3; do rm -rf /to/* /to/.[!.]* /to/..?*; touch /tmp/began; "
            f"cp -a /from/. /to && chown {USER} /to; code=$?; "
            '[ $code = 0 ] && [ -z "$(find /from -newer /tmp/began)" ] && break; done; exit $code'
        )
        mounts = [self._mount(source, "/from", read_only=True), self._mount(copy, "/to")]
        self._volume_job("copy the app's data", script, mounts, stop)

    def drop_volume(self, volume: str) -> None:
        with failing(f"cannot remove {self.name(volume)}"), suppress(NotFound):
            self.api.remove_volume(self.name(volume))

    def clear(self) -> None:
        """Remove every container and volume, and the network."""
        for role in self.states():
            self.discard(role)
        for volume in self.volumes():
            self.drop_volume(volume)
        with failing(f"cannot remove {self.network}"), suppress(NotFound):
            self.api.remove_network(self.network)

    def _mount(self, volume: str, target: str, read_only: bool = False) -> Mount:
        """The engine makes a volume that is missing."""
        # Without `no_copy`, an image could fill an empty volume and choose its owner.
        name = self.name(volume)
        return Mount(target, name, read_only=read_only, no_copy=True, labels=self.labels)

    def _volume_job(self, what: str, script: str, mounts: list[Mount], stop: Stop) -> None:
        """Run a script in the proxy's image. The app's image is a model's, and may lack a shell."""
        host = {
            "network_mode": "none",
            "mounts": mounts,
            "tmpfs": {"/tmp": "mode=1777"},
            "cap_add": ["CHOWN", "DAC_OVERRIDE", "FOWNER"],
        }
        shell = {"entrypoint": ["sh", "-c"], "command": [script], "user": "0"}
        self.discard(VOLUME_JOB)
        with failing(f"cannot {what}"):
            self.api.start(self.create(VOLUME_JOB, self.app.proxy_image, host, **shell))
        while (state := self.inspect(VOLUME_JOB)["State"])["Running"]:
            stop.sleep(0.05)
        if state["ExitCode"]:
            raise SandboxError(f"cannot {what}: {one_line(self.logs(VOLUME_JOB, 5), 400)}")
        self.discard(VOLUME_JOB)
