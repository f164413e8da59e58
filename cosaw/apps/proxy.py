"""The nginx container that holds an app's address while its versions come and go."""

import http.client
import io
import ipaddress
import random
import socket
import tarfile
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from cosaw.apps.deployment import OUTSIDE, PORT, RESTARTS, AppDeployment, host_name
from cosaw.clock import awake
from cosaw.errors import InputError, SandboxError
from cosaw.sandbox.engine import failing
from cosaw.stop import Stop
from cosaw.text import one_line

IMAGE = "nginx:stable-alpine"
ROLE = "proxy"
DRAIN = 30  # seconds for requests to the old version to finish
PORTS = range(20_000, 30_000)  # below those that the system hands to outgoing connections

_FILE, _LINK = "/cosaw.conf", "/cosaw.live"
_NGINX = ["nginx", "-e", "stderr", "-c", _FILE]
_START, _PAGE = 30, 20  # seconds for nginx to start, and for an app to answer one request
_CONFIG = """\
daemon off;
pid /tmp/nginx.pid;
worker_processes 1;
worker_shutdown_timeout {drain}s;
events {{ worker_connections 2048; }}
http {{
    access_log off;
    server_tokens off;
    server_names_hash_bucket_size 128;
    # A reload closes idle connections, which would lose a request that is just being sent on one.
    keepalive_timeout 0;
    client_header_timeout 10s;
    client_max_body_size 100m;
    client_body_temp_path /tmp/body;
    proxy_temp_path /tmp/proxy;
    fastcgi_temp_path /tmp/fastcgi;
    uwsgi_temp_path /tmp/uwsgi;
    scgi_temp_path /tmp/scgi;
    # Docker's own DNS. An upstream in a variable is looked up late, so either may start first.
    resolver 127.0.0.11 valid=2s ipv6=off;
    resolver_timeout 3s;
    map $http_upgrade $upgrading {{ default upgrade; "" close; }}
    # During a reload the old worker and the new both take requests. Each follows one link to a
    # folder named after the live version, so they change over at the same moment.
    root {link};
    map $realpath_root $live {{ default {host}; "~^/(?<linked>.+)$" $linked; }}
    proxy_http_version 1.1;
    proxy_buffering off;
    proxy_read_timeout 1h;
    server {{
        listen {port} default_server;
        proxy_set_header Host $http_host;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection $upgrading;
        proxy_set_header X-Forwarded-For $remote_addr;
        proxy_set_header X-Forwarded-Proto $scheme;
        location / {{ {serve} }}
    }}
    # Docker Desktop has no route to a container, so health checks come this way too.
    server {{
        listen {port};
        server_name "~^(?<role>[a-z0-9-]+)\\.{id}\\.probe$";
        proxy_set_header Host {address};
        proxy_connect_timeout 2s;
        location = / {{ proxy_pass http://{probed}:{port}; }}
        location = /routes/{role} {{ return 204; }}
        location / {{ return 404; }}
    }}
}}
"""


def claimable(host: str, port: int | None, taken: Collection[int]) -> int:
    """`port` if nothing listens on it, or with None a free one. A stopped app keeps its own."""
    try:
        ipaddress.IPv4Address(host)
        socket.create_server((host, 0)).close()
    except (ValueError, OSError):
        raise InputError(
            "The host must be an IPv4 address of this machine, such as 127.0.0.1, or 0.0.0.0 for "
            "all of them."
        ) from None
    if port is not None and not 0 < port < 2**16:
        raise InputError("A port is a number from 1 to 65535.")
    for each in [port] if port else random.sample(PORTS, 100):
        if each not in taken and _is_free(host, each):
            return each
    raise InputError(f"Port {port or 'after port'} is in use. Choose another with --port.")


def _is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        return isinstance(error, PermissionError)  # the engine may bind what the user may not
    return True


class AppProxy:
    """The proxy in front of one app, which routes requests and asks for health."""

    def __init__(self, deployment: AppDeployment) -> None:
        self._deployment = deployment
        self._api = deployment.api
        self._name = deployment.name(ROLE)
        self._address = urlsplit(deployment.app.url).netloc

    def route(self, role: str | None, stop: Stop) -> None:
        """Send new requests to `role`, and return once those under way elsewhere have finished."""
        deployment = self._deployment
        state = deployment.states().get(ROLE)
        if state == "running" and self.probe("none", stop, f"/routes/{role}")[0] == 204:
            return  # a reload would end long-lived connections for nothing
        if state == "created":  # a crash may have left it half made
            deployment.discard(ROLE)
        with failing(f"cannot start the proxy on {self._address}"):
            if state in (None, "created"):
                self._create()
            self._put(role)
            if state == "running":
                self._reload(stop)
            else:
                self._api.start(self._name)
                self._await_start(stop)

    def probe(self, role: str, stop: Stop, path: str = "/") -> tuple[int, str]:
        """The status and the start of the body with which a container answers `GET /`."""
        connection = http.client.HTTPConnection(self._address, timeout=_PAGE)

        def hang_up() -> None:
            with suppress(OSError, AttributeError):
                connection.sock.shutdown(socket.SHUT_RDWR)

        try:
            connection.request(
                "GET", path, headers={"Host": f"{role}.{self._deployment.app.id}.probe"}
            )
            with stop.calling(hang_up):
                response = connection.getresponse()
                body = response.read(2000) if response.status >= 400 else b""
            return response.status, body.decode(errors="replace")
        except (OSError, http.client.HTTPException):
            stop.check()
            return 0, ""
        finally:
            connection.close()

    def _config(self, role: str | None) -> bytes:
        app = self._deployment.app
        serve = f'default_type text/plain; return 503 "{app.name} is not live yet.\\n";'
        if role:
            serve = f"proxy_pass http://$live:{PORT};"
        hosts = {"host": host_name(str(role)), "probed": host_name("$role")}
        names = {"id": app.id, "address": self._address, "link": _LINK, **hosts}
        return _CONFIG.format(drain=DRAIN, port=PORT, role=role, serve=serve, **names).encode()

    def _create(self) -> None:
        deployment, app = self._deployment, self._deployment.app
        host = {
            # A port cannot be published from the app's own network, which is internal.
            "network_mode": OUTSIDE,
            "port_bindings": {PORT: (app.host, app.port)},
            "dns": ["127.0.0.1"],  # a name that is not a container's goes no further
            "mem_limit": 256 * 2**20,
            "restart_policy": RESTARTS,
        }
        config = {"entrypoint": _NGINX, "user": "65534:65534", "ports": [PORT]}
        deployment.create(ROLE, app.proxy_image, host, stop_signal="SIGQUIT", **config)
        self._api.connect_container_to_network(self._name, deployment.network)

    def _put(self, role: str | None) -> None:
        """Into the container's own files, which outlast a restart and need no host folder."""
        archive, config = io.BytesIO(), self._config(role)
        with tarfile.open(fileobj=archive, mode="w") as tar:
            if role:
                folder, link = tarfile.TarInfo(host_name(role)), tarfile.TarInfo(_LINK.lstrip("/"))
                folder.type = tarfile.DIRTYPE
                link.type, link.linkname = tarfile.SYMTYPE, folder.name
                tar.addfile(folder)
                tar.addfile(link)
            entry = tarfile.TarInfo(_FILE.lstrip("/"))
            entry.size = len(config)
            tar.addfile(entry, io.BytesIO(config))
        self._api.put_archive(self._name, "/", archive.getvalue())

    def _await_start(self, stop: Stop) -> None:
        deadline = awake() + _START
        while not self.probe("none", stop, "/routes")[0]:
            if self._deployment.states().get(ROLE) != "running" or awake() > deadline:
                said = one_line(self._deployment.logs(ROLE, 5), 400)
                self._deployment.discard(ROLE)
                image = self._deployment.app.proxy_image
                raise SandboxError(
                    f"the proxy does not answer at {self._address}. It needs an engine on this "
                    f"machine, and nginx 1.20 or later in {image}. {said}"
                )
            stop.sleep(0.05)

    def _reload(self, stop: Stop) -> None:
        old = self._workers()
        # A signal sent with `docker kill` would count as a stop, and end the restarts.
        reload = self._api.exec_create(self._name, [*_NGINX, "-s", "reload"])
        said = self._api.exec_start(reload).decode(errors="replace")
        if self._api.exec_inspect(reload)["ExitCode"]:
            raise SandboxError(f"the proxy refused its configuration: {one_line(said, 400)}")
        deadline = awake() + DRAIN + _START
        while old & self._workers():
            if awake() > deadline:
                raise SandboxError("the proxy did not take up its new configuration")
            stop.sleep(0.1)

    def _workers(self) -> set[str]:
        table = self._api.top(self._name)
        pid = table["Titles"].index("PID")
        return {row[pid] for row in table["Processes"] if "worker process" in row[-1]}
