"""The network of a run's set-up and `install`: what each command may reach, and why."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from cosaw import paths
from cosaw.config.settings import Settings
from cosaw.errors import Stopped
from cosaw.git.repository import Git
from cosaw.sandbox.allow_list import AllowList, Zone, places_in
from cosaw.sandbox.base import Completed, Sandboxes
from cosaw.sandbox.mirrors import own_hosts
from cosaw.sandbox.package_managers import PackageHosts
from cosaw.stop import Stop

Runner = Callable[[AllowList], Completed]

# Manifests, lock files, and the settings of package managers and of hook managers.
_NAMING_HOSTS = (
    *("*.lock", "*.lockfile", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "pylock*.toml"),
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "uv.toml", "pip.conf", "tox.ini"),
    *("*requirements*.txt", "*requirements*.in", "*constraints*.txt", "requirements/*"),
    *("package.json", ".npmrc", ".yarnrc*", "bunfig.toml", "deno.json*", "environment.y*ml"),
    *("Cargo.toml", ".cargo/config*", "go.mod", "Gemfile", "*.gemspec", ".bundle/config"),
    *("pom.xml", ".mvn/**", "*.gradle", "*.gradle.kts", "gradle-wrapper.properties"),
    *("composer.json", "mix.exs", "[Nn]u[Gg]et.[Cc]onfig", "Package.swift", "pubspec.yaml"),
    *(".gitmodules", ".pre-commit-config.y*ml", "prek.toml", "*lefthook.y*ml"),
)
# As in npm's "github:user/name". Archives of GitHub's repositories come from a second host.
_SHORTHANDS = {
    "github": ("github.com", "codeload.github.com"),
    "gitlab": ("gitlab.com",),
    "bitbucket": ("bitbucket.org",),
    "gist": ("gist.github.com", "codeload.github.com"),
}


class NetworkPolicy:
    """Gives each command its allow-list. Hosts are learnt only from what no model wrote."""

    def __init__(self, sandboxes: Sandboxes, settings: Settings, git: Git, base: str) -> None:
        self._settings, self._git, self._base = settings, git, base
        self._managers = PackageHosts(sandboxes, settings)
        self._enforced = settings.sandbox != "host" and not settings.network
        # A resumed run, or a worker, need not set the base up again to know its hosts.
        key = hashlib.sha256(os.fsencode(f"{base} {sandboxes.description} {settings.setup}"))
        self._record = paths.cache_dir() / f"hosts-{key.hexdigest()[:24]}"
        self._of_setup: set[str] | None = None
        with suppress(OSError):
            self._of_setup = set(self._record.read_text().split())
        self._lock = threading.Lock()

    def run(self, command: str, runner: Runner, *, given: bool = False) -> Completed:
        """`given`: it is the user's own set-up on the base, which may reach any public host."""
        probing = Stop()

        def others(host: str, zone: Zone) -> bool:
            known = given or host in (self._of_setup or ()) or host in self._named
            return (known and zone is Zone.PUBLIC) or self._managers.use(
                host, zone, command, probing
            )

        hosts = AllowList(own_hosts(self._settings), others)
        try:
            done = runner(hosts)
        finally:
            probing.set(Stopped("The command has ended."))
            self._managers.settle()
        if given:
            self._of_setup = {*(self._of_setup or ()), *hosts.reached}
            if done.ok and self._enforced:
                with suppress(OSError):
                    self._record.write_text("\n".join(self._of_setup))
        return replace(done, output=done.output + hosts.notes())

    def learn_setup(self, set_up_base: Callable[[str], object]) -> None:
        """Have the user's own set-up run on the base, unless its hosts are known."""
        with self._lock:
            if self._enforced and self._settings.setup and self._of_setup is None:
                set_up_base(self._settings.setup)

    @cached_property
    def _named(self) -> set[str]:
        """The hosts in the base's manifests and hook settings, and in the `env` setting."""
        files = [f":(top,glob)**/{name}" for name in _NAMING_HOSTS]
        pattern = rf"(https?|ssh)://[^/[:space:]]+|({'|'.join(_SHORTHANDS)}):"
        search = ("grep", "-IhoE", pattern, self._base, "--", *files)
        found = self._git.run(*search, env={"GIT_LITERAL_PATHSPECS": "0"}, ok=(0, 1))
        text = " ".join([found.stdout.decode(errors="replace"), *self._settings.env.values()])
        short = (host for name in _SHORTHANDS if f"{name}:" in text for host in _SHORTHANDS[name])
        # npm tries HTTPS first for what its lock file records as ssh.
        hosts = {*short, *(host for host, _ in places_in(text.replace("ssh://", "https://")))}
        return hosts | set(_SHORTHANDS["github"] if "github.com" in hosts else ())
