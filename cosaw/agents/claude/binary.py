"""Finding Claude Code's binary."""

import importlib.util
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from cosaw.config.settings import Settings
from cosaw.errors import InputError

_MISSING = (
    "Claude Code was not found. Install it with `pip install claude-agent-sdk`, "
    "or set COSAW_CLAUDE to the path of its binary."
)
_NEEDS_LINUX = """\
A container needs the Linux build of Claude Code, and none was found. Fetch it with

    pip install --no-deps --only-binary :all: --platform manylinux_2_17_{machine} \\
        --target ~/claude-linux claude-agent-sdk

and set COSAW_CLAUDE=~/claude-linux/claude_agent_sdk/_bundled/claude."""


def find_binary(settings: Settings, *, sandboxed: bool) -> Path:
    """The setting, else the one in the wheel, else the one on PATH."""
    found = False
    for path in _candidates(settings):
        found = True
        if sys.platform != "darwin" or _is_linux(path) == sandboxed:
            return path
    if found and sandboxed:
        machine = "aarch64" if platform.machine() == "arm64" else "x86_64"
        raise InputError(_NEEDS_LINUX.format(machine=machine))
    raise InputError(_MISSING)


def _candidates(settings: Settings) -> Iterator[Path]:
    if settings.claude:
        path = Path(settings.claude).expanduser().resolve()
        if not (path.is_file() and os.access(path, os.X_OK)):
            raise InputError(
                f"The setting `claude` names {path}, which is not a program. "
                "Give the path of Claude Code's binary, or remove the setting."
            )
        yield path
    wheel = importlib.util.find_spec("claude_agent_sdk")
    if wheel and wheel.origin:
        path = Path(wheel.origin).parent / "_bundled" / "claude"
        if path.is_file():
            yield path.resolve()
    if program := shutil.which("claude"):
        yield Path(program).resolve()


def _is_linux(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
