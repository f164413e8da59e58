"""Tools that an image lacks: installed once into cosaw's cache, and mounted in each container."""

from collections.abc import Callable
from copy import copy

from cosaw import paths
from cosaw.files import locked
from cosaw.sandbox.container import DockerSandboxes
from cosaw.sandbox.inventory import programs
from cosaw.sandbox.package_managers import download
from cosaw.sandbox.shell import TOOLS
from cosaw.sandbox.stacks import PYTHON, Needs, Tool
from cosaw.stop import Stop
from cosaw.text import digest, one_line

_TIMEOUT = 900
_PROGRAMS = {"uv": "uv uvx", "cmake": "cmake ctest cpack"}


def with_tools(
    sandboxes: DockerSandboxes, needs: Needs, notify: Callable[[str], None]
) -> DockerSandboxes:
    """These sandboxes with the needed tools. One that cannot be installed is left out."""
    if not (needs.tools or needs.rustup):
        return sandboxes
    present = programs(sandboxes)
    commands = {
        f"{tool.name} {version}".strip(): _command(tool, version)
        for tool, version in needs.tools.items()
        if (version or tool.name not in present) and tool.stack.programs.split()[0] in present
    }
    if needs.rustup and "cargo" in present:
        install = f"rustup toolchain install --no-self-update {needs.rustup}"
        commands[f"Rust {needs.rustup.split()[0]}"] = f"RUSTUP_HOME={TOOLS}/rustup {install}"
    if not commands:
        return sandboxes

    extended = copy(sandboxes)
    key = digest(sandboxes.engine.image_id(sandboxes.image), *commands.values())
    extended.tools = folder = paths.cache_dir() / f"tools-{key[:16]}"
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock")):
        for name, command in commands.items():
            done = folder / f"installed-{digest(command)[:16]}"
            if not done.exists():
                notify(f"Installing {name} for the image")
                if fault := _install(extended, command):
                    notify(f"{name} cannot be installed: {fault}")
                    continue
                done.touch()
            extended.parts = [*extended.parts, name]
    return extended


def _command(tool: Tool, version: str) -> str:
    if tool.stack is PYTHON:
        venv = f"{TOOLS}/{tool.name}"
        names = _PROGRAMS.get(tool.name, tool.name).split()
        return (
            f"python3 -m venv {venv} && {venv}/bin/pip install -q {tool.name} && "
            f"ln -sf {' '.join(f'{venv}/bin/{name}' for name in names)} {TOOLS}/bin"
        )
    modern_yarn = tool.name == "yarn" and version and not version.startswith("1.")
    package = "@yarnpkg/cli-dist" if modern_yarn else tool.name
    return f"npm install -g --prefix {TOOLS} {package}@{version or 'latest'}"


def _install(sandboxes: DockerSandboxes, command: str) -> str:
    """The fault, if there is one."""
    installing = copy(sandboxes)
    installing.tools_writable = True
    done, _ = download(installing, sandboxes.settings, command, _TIMEOUT, Stop())
    return "" if done.ok else one_line(done.output[-300:], 300) or f"exit code {done.code}"
