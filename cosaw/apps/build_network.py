"""The network of an app's image build: that of a container whose only way out is the proxy."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

from cosaw.apps.dockerfile import Dockerfile, registry_of
from cosaw.config.settings import Settings
from cosaw.errors import SandboxError, Stopped
from cosaw.sandbox import mirrors
from cosaw.sandbox.allow_list import AllowList, Zone
from cosaw.sandbox.base import empty_spec
from cosaw.sandbox.choose import look_for_python
from cosaw.sandbox.container import DockerSandboxes
from cosaw.sandbox.engine import Engine
from cosaw.sandbox.package_managers import PackageHosts
from cosaw.sandbox.ports import PROXY_PORT
from cosaw.sandbox.proxy import Proxy
from cosaw.sandbox.stacks import mirrored
from cosaw.stop import Stop


class BuildNetwork(NamedTuple):
    """The engine's options for a build, and what to say of its network if it fails."""

    options: dict[str, str]
    notes: Callable[[], str] = str


def passed_on() -> list[str]:
    """The build arguments that each stage must declare. The usual proxy variables need not be."""
    proxies = ("JAVA_TOOL_OPTIONS", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY", "NODE_USE_ENV_PROXY")
    return [*proxies, *mirrors.inherited(*mirrors.VARIABLES)]


def may_pull(engine: Engine, settings: Settings, image: str) -> bool:
    """Whether the user has the image, or has allowed its registry."""
    if settings.network or _is_official(image, settings) or engine.image(image) is not None:
        return True
    with suppress(PermissionError, ValueError):
        url = urlsplit(f"//{registry_of(image)}")
        place = url.hostname or "", url.port or 443
        AllowList(settings.allow_hosts).admit(place, lambda: Zone.PUBLIC)
        return True
    return False


@contextmanager
def build_network(
    engine: Engine, settings: Settings, run: str, dockerfile: Dockerfile, stop: Stop
) -> Iterator[BuildNetwork]:
    """Allows the user's hosts, and those of the package managers in the base images."""
    if settings.network or not dockerfile.runs:
        yield BuildNetwork({} if settings.network else {"networkmode": "none"})
        return
    settings = settings.model_copy(update={"env": {}, "mounts": [], "services": {}})
    usable, managers, probing = [], [], Stop()
    for image in dockerfile.images:
        with suppress(SandboxError):  # it may have no shell; if it is missing, the build says so
            engine.fetch(image, lambda note: None, patience=60)
            sandboxes = DockerSandboxes(settings, run, engine, image, lambda note: None)
            look_for_python(sandboxes)
            usable.append(sandboxes)
            # A model chose the image, so a stranger's has no say in the allowed hosts.
            if _is_official(image, settings) or registry_of(image):
                sandboxes.own_tools = True
                managers.append(PackageHosts(sandboxes, settings))

    def others(host: str, zone: Zone) -> bool:
        return any(each.use(host, zone, "", probing) for each in managers)

    hosts = AllowList(mirrors.own_hosts(settings), others)
    with ExitStack() as stack:
        try:
            if not usable:
                raise SandboxError("no base image has a shell")
            sandboxes = max(usable, key=lambda each: each.has_python)
            sandboxes.relay_image()
            spec = replace(stack.enter_context(empty_spec(run, "image build")), hosts=hosts)
            sandbox = stack.enter_context(closing(sandboxes.open(spec, stop)))
        except SandboxError as error:
            note = f"\n[The build had no network, since cosaw's proxy could not start: {error}]"
            network = BuildNetwork({"networkmode": "none"}, lambda: note)
        else:
            arguments = Proxy({}, hosts).variables(PROXY_PORT, {})
            arguments |= mirrors.inherited(*mirrors.VARIABLES)
            mode = f"container:{sandbox.container}"
            options = {"networkmode": mode, "buildargs": json.dumps(arguments)}
            network = BuildNetwork(options, hosts.notes)
        for each in managers:
            stack.callback(each.settle)
        stack.callback(probing.set, Stopped("The build has ended."))
        yield network


def _is_official(image: str, settings: Settings) -> bool:
    name = image.removeprefix("docker.io/").removeprefix("library/")
    return "/" not in name or mirrored(image.rpartition("/")[2], settings.registry) == image
