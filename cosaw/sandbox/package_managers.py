"""Learns the hosts that package managers use, by letting each fetch one package by itself."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from cosaw.config.load import load_settings
from cosaw.config.settings import Settings
from cosaw.errors import SandboxError, Stopped
from cosaw.sandbox.allow_list import AllowList, Zone
from cosaw.sandbox.base import Completed, Sandboxes, run_alone
from cosaw.sandbox.mirrors import own_hosts
from cosaw.stop import Stop

_TIMEOUT = 60


class Probe(NamedTuple):
    """A command that downloads one small, well-known package, and runs none of its code."""

    words: str  # in a command that is likely to need the same hosts
    command: str


_PIP = "download --no-deps --only-binary :all: --no-cache-dir --retries 0 six"
_APT = (  # only the small files that list the indexes
    "-o Dir::State::lists=$PWD -o Dir::Cache=$PWD -o Acquire::Retries=0 -o Acquire::Languages=none "
    "-o Acquire::IndexTargets::deb::Packages::DefaultEnabled=false"
)
PROBES = (
    Probe(
        "pip pip3 poetry pdm pipenv hatch tox",
        f"pip {_PIP} || pip3 {_PIP} || {{ python3 -m venv v && v/bin/pip {_PIP}; }}",
    ),
    Probe("uv uvx", "UV_HTTP_RETRIES=0 uv pip install --target . --no-cache --no-build six"),
    Probe("npm npx pnpm corepack", "npm pack --fetch-retries 0 --ignore-scripts ms"),
    Probe("yarn", "echo {} >package.json && YARN_ENABLE_SCRIPTS=0 yarn add ms"),
    Probe("bun", "echo {} >package.json && bun add --ignore-scripts ms"),
    Probe(
        "cargo",
        "cargo init --vcs none --name probe && echo 'itoa = \"1\"' >>Cargo.toml && "
        "CARGO_NET_RETRY=0 cargo fetch",
    ),
    # No such release exists, but the request shows where toolchains come from.
    Probe("cargo rustup", "RUSTUP_HOME=$PWD rustup toolchain install --no-self-update 1.0.99"),
    # A module proxy may send a large archive from another host, so the second module is large.
    Probe(
        "go",
        "go mod init probe && go mod download rsc.io/quote@v1.5.2 && "
        "go mod download github.com/klauspost/compress@v1.17.11",
    ),
    Probe("mvn mvnw", "mvn -B org.apache.maven.plugins:maven-clean-plugin:3.2.0:help"),
    Probe(
        "gradle gradlew",
        'echo \'plugins { id "com.diffplug.spotless" version "6.25.0" apply false }\' '
        ">build.gradle && gradle --no-daemon help",
    ),
    Probe(
        "bundle gem",
        "bundle init && echo 'gem \"rake\"' >>Gemfile && BUNDLE_PATH=. bundle install --retry 0",
    ),
    Probe("composer", "composer require --no-interaction --no-scripts --no-plugins psr/log"),
    Probe("dotnet", "dotnet new classlib --no-restore -n p -o . && dotnet add package Polly.Core"),
    Probe("apt apt-get", f"mkdir partial && apt-get {_APT} update"),
    Probe("apk", "apk --no-cache fetch zlib"),
)


class PackageHosts:
    """The hosts that the package managers in one kind of sandbox use. Safe between threads."""

    def __init__(self, sandboxes: Sandboxes, settings: Settings) -> None:
        self._sandboxes, self._settings = sandboxes, settings
        self._hosts: dict[str, Zone] = {}
        self._untried = list(PROBES)
        self._lock = threading.Lock()

    def use(self, host: str, zone: Zone, command: str, stop: Stop) -> bool:
        """Whether a manager uses `host` in `zone`. Those that `command` names are tried first."""
        if host not in self._hosts and zone is not Zone.THIS_MACHINE and _is_name(host):
            words = set(re.findall(r"[\w-]+", command))
            with self._lock, suppress(SandboxError, Stopped):
                self._try(host, lambda probe: not words.isdisjoint(probe.words.split()), stop)
                self._try(host, lambda probe: True, stop)
        return zone <= self._hosts.get(host, 0)

    def settle(self) -> None:
        """Wait until no probe is running."""
        with self._lock:
            pass

    def _try(self, host: str, wanted: Callable[[Probe], bool], stop: Stop) -> None:
        probes = list(filter(wanted, self._untried))
        if host in self._hosts or not probes:
            return
        jobs = [f"(mkdir {n} && cd {n} && {{ {p.command}; }}) &" for n, p in enumerate(probes)]
        script = "\n".join([*jobs, "wait"])
        _, reached = download(self._sandboxes, self._settings, script, _TIMEOUT, stop)
        self._hosts |= reached
        self._untried = [probe for probe in self._untried if probe not in probes]


def download(
    sandboxes: Sandboxes, settings: Settings, script: str, timeout: float, stop: Stop
) -> tuple[Completed, dict[str, Zone]]:
    """Run a script of cosaw's own with the network, and give the hosts that it reached.

    No file or variable of the repository's takes part.
    """
    own = load_settings(None).env if settings.env else {}
    theirs = [name for name, value in settings.env.items() if own.get(name) != value]
    unset = "".join(f"unset {name}\n" for name in theirs if name != "PATH")
    # A company's own name service may lead to its mirror. A repository's image may not.
    furthest = Zone.LOCAL_NETWORK if sandboxes.own_tools else Zone.PUBLIC
    hosts = AllowList(own_hosts(settings), lambda host, zone: zone <= furthest)
    done = run_alone(sandboxes, unset + script, timeout, stop, hosts)
    return done, {name: min(zone, furthest) for name, zone in hosts.reached.items()}


def _is_name(host: str) -> bool:
    """A package manager goes to a bare address only if the user's own settings send it there."""
    try:
        ip_address(host)
    except ValueError:
        return host != "localhost"
    return False
