"""Picks a run's kind of sandbox, and proves that it works before any money is spent."""

import os
import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from cosaw.config.load import load_settings
from cosaw.config.settings import Settings
from cosaw.errors import InputError, SandboxError
from cosaw.git.repository import Git
from cosaw.paths import state_dir
from cosaw.sandbox.base import Sandboxes, empty_spec
from cosaw.sandbox.bwrap import BwrapSandboxes, remedy
from cosaw.sandbox.container import DockerSandboxes
from cosaw.sandbox.devcontainer import dev_image
from cosaw.sandbox.engine import Engine
from cosaw.sandbox.environment import exports
from cosaw.sandbox.extra_tools import with_tools
from cosaw.sandbox.forward import allow_many_connections
from cosaw.sandbox.host import HostSandboxes
from cosaw.sandbox.inventory import programs
from cosaw.sandbox.stacks import Needs, needs
from cosaw.sandbox.standard_image import standard_image
from cosaw.stop import Stop
from cosaw.text import one_line

Notify = Callable[[str], None]

_HAS_PYTHON = "python3 -ISc 'import sys; sys.version_info < (3, 8) or print(\"has python\")'"


def choose(
    settings: Settings,
    run: str,
    git: Git,
    commit: str,
    hint: str = "",
    notify: Notify = lambda message: None,
) -> Sandboxes:
    """`hint` is the goal, or the planned commands and files. It helps to pick an image."""
    exports(settings.env)
    allow_many_connections()
    if settings.services and settings.sandbox in ("host", "bwrap"):
        raise InputError(
            f"The {settings.sandbox} sandbox cannot run services ({', '.join(settings.services)}). "
            "Use --sandbox docker, or remove `services` and have the check start what it needs."
        )
    if settings.sandbox == "host":
        return HostSandboxes(settings, run, git.root)

    faults, ways = {}, []
    if settings.sandbox != "bwrap":
        try:
            return _docker_or_better(settings, run, git, commit, hint, notify)
        except SandboxError as error:
            faults["docker"] = str(error)
            ways.append("start Docker and name an image that it has or can pull (--image)")
    if settings.sandbox != "docker" and not settings.services:
        try:
            sandboxes = _bwrap(settings, run, git)
        except SandboxError as error:
            faults["bwrap"] = str(error)
            ways.append(remedy(str(error)))
        else:
            if faults:
                notify(f"Docker is not used: {faults['docker']}")
            return sandboxes

    reasons = "".join(f"\n  {kind}: {fault}" for kind, fault in faults.items())
    if settings.services:
        ways.append("remove `services`, which only Docker can run")
    else:
        ways.append("pass --sandbox host to run the agents' code with no isolation")
    raise InputError(f"No sandbox can be started.{reasons}\nTo go on, {', or '.join(ways)}.")


def second_choice(sandboxes: Sandboxes, settings: Settings, git: Git) -> Sandboxes | None:
    """bubblewrap, if it works here and may stand in for an image that cosaw chose itself."""
    free = settings.sandbox == "auto" and not (settings.image or settings.services)
    if free and isinstance(sandboxes, DockerSandboxes):
        with suppress(SandboxError):
            return _bwrap(settings, sandboxes.run, git)
    return None


def _bwrap(settings: Settings, run: str, git: Git) -> Sandboxes:
    sandboxes = BwrapSandboxes(settings, run, git)
    _try_out(sandboxes, "true")
    return sandboxes


def _docker_or_better(
    settings: Settings, run: str, git: Git, commit: str, hint: str, notify: Notify
) -> Sandboxes:
    """Docker, unless its image lacks needed programs of which this machine has some."""
    engine = Engine()
    if settings.agent == "claude" and not shutil.which("docker"):
        raise SandboxError("an agent on a terminal needs the `docker` command")
    can_fall_back = settings.sandbox == "auto" and not settings.services and shutil.which("bwrap")
    patience = 10 if can_fall_back else 60

    def start(image: str, *, own: bool, parts: list[str] | None = None) -> DockerSandboxes:
        for name in (image, *(service.image for service in settings.services.values())):
            engine.fetch(name, notify, patience)
        sandboxes = DockerSandboxes(settings, run, engine, image, notify)
        sandboxes.own_tools, sandboxes.parts = own, parts or [image]
        look_for_python(sandboxes)
        if settings.agent != "builtin":
            sandboxes.relay_image()
        return sandboxes

    if settings.image:
        return start(settings.image, own=settings.image == load_settings(None).image)
    needed, best, fault = needs(git, commit, hint), None, ""
    try:
        if image := dev_image(engine, git, commit, notify):
            best = with_tools(start(image, own=False), needed, notify)
    except SandboxError as error:
        fault = f"{error}; "
        notify(f"The dev container is not used: {error}")
    if not best or _lacking(best, needed):
        try:
            image, parts = standard_image(engine, needed, settings.registry, notify, patience)
            standard = with_tools(start(image, own=True, parts=parts), needed, notify)
        except SandboxError as error:
            if not best:
                raise SandboxError(f"{fault}{error}") from error
        else:
            if not best or _serves_better(standard, best, needed, notify):
                best = standard
    other = second_choice(best, settings, git) if _lacking(best, needed) else None
    return other if other and _serves_better(other, best, needed, notify) else best


def _lacking(sandboxes: Sandboxes, needed: Needs) -> set[str]:
    return needed.programs and needed.programs.difference(programs(sandboxes))


def _serves_better(other: Sandboxes, first: Sandboxes, needed: Needs, notify: Notify) -> bool:
    missing, still = _lacking(first, needed), _lacking(other, needed)
    if better := still < missing:
        gained = ", ".join(sorted(missing - still))
        notify(f"There is no {gained} in {first.description}, so {other.description} is used.")
    return better


def look_for_python(sandboxes: DockerSandboxes) -> None:
    """Try the image out, and note whether it can relay connections itself."""
    sandboxes.has_python = "has python" in _try_out(sandboxes, _HAS_PYTHON)


def _try_out(sandboxes: Sandboxes, command: str) -> str:
    """Run `command` in a sandbox, and make sure that what it writes is the user's own."""
    stop = Stop()
    with empty_spec(sandboxes.run, f"trial {os.getpid()}") as spec:
        with closing(sandboxes.open(replace(spec, services=True), stop)) as sandbox:
            output = sandbox.run(f"{command}; echo >proof", timeout=60, stop=stop).output
        proof = spec.worktree / "proof"
        if not proof.exists() or proof.stat().st_uid != os.getuid():
            raise SandboxError(
                f"it cannot write files of yours under {state_dir()}, as on a remote engine. "
                f"{one_line(output, 300)}".strip()
            )
        return output
