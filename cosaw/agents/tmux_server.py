"""The one way to a run's private tmux server."""

import hashlib
import os
import re
import shutil
import stat
import subprocess
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from cosaw.background import in_background
from cosaw.errors import CosawError, InputError
from cosaw.paths import state_dir
from cosaw.text import one_line

OLDEST = (3, 2)
SOCKET_LIMIT = 100  # bytes; the systems' own limits are 104 and 108

# The server hands its environment to every pane, so it gets only what finds programs.
KEPT = (
    *("PATH", "HOME", "USER", "LANG", "LC_ALL", "LC_CTYPE", "PYTHONPATH", "XDG_RUNTIME_DIR"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
)

# Ctrl-Q leaves because, inside the user's own tmux, the prefix key never gets this far.
CONFIG = """\
set -s exit-empty off
set -s escape-time 10
set -s set-clipboard off
set -g update-environment ''
set -g default-shell /bin/sh
set -g default-size 200x50
set -g status-interval 0
set -g status-left ''
set -g status-right 'Ctrl-Q leaves; the agent carries on '
set -g window-status-current-format ' cosaw: #W'
set -g automatic-rename off
set -g remain-on-exit on
set -gq remain-on-exit-format ''
bind -n C-q detach-client
"""

_ABSENT = re.compile(
    r"can't find (session|window|pane)|no current target|no server running|server exited"
    r"|error connecting to .*\(No such file"
)


class TmuxError(CosawError):
    """tmux refused a command, or did not answer."""


class Gone(TmuxError):
    """The pane, its session or the whole server has ended."""


@cache
def version(program: str) -> tuple[int, ...]:
    """A build that names no release, such as `master`, counts as new enough."""
    output = subprocess.run([program, "-V"], capture_output=True, text=True, timeout=30).stdout
    found = re.search(r"(\d+)\.(\d+)", output)
    return tuple(map(int, found.groups())) if found else OLDEST


class TmuxServer:
    """A run's private tmux server.

    Any process of the user finds the same server from the run's name.
    """

    def __init__(self, run: str, timeout: float) -> None:
        self._timeout = timeout
        self._lock = threading.Lock()
        self._started = False
        name = hashlib.sha256(os.fsencode(state_dir() / run)).hexdigest()[:16]
        self.folder = _sockets_folder(len(f"/{name}/socket")) / name
        self.socket = self.folder / "socket"

    def command(self) -> list[str]:
        program = shutil.which("tmux")
        if program is None:
            raise InputError("tmux is not installed. Install tmux 3.2 or newer.")
        return [program, "-u", "-S", str(self.socket), "-f", str(self.folder / "tmux.conf")]

    def start(self) -> None:
        with self._lock:
            if not self._started:
                self.folder.mkdir(mode=0o700, exist_ok=True)
                (self.folder / "tmux.conf").write_text(CONFIG)
                self.call("start-server")
                self._started = True

    def call(self, *arguments: str) -> list[str]:
        """Run tmux and return its lines. An argument that ends in ';' ends a command."""
        from libtmux.common import tmux_cmd

        kept = [f"{name}={os.environ[name]}" for name in KEPT if name in os.environ]
        command = ["-i", *kept, *self.command(), *arguments]
        # libtmux has no time-out, and a stuck server holds the pipes even of a killed client.
        answer = in_background(lambda: tmux_cmd(*command, tmux_bin="/usr/bin/env"), "tmux")
        try:
            result = answer.result(self._timeout)
        except TimeoutError:
            raise TmuxError(
                f"tmux did not answer `{arguments[0]}` in {self._timeout:g} s. "
                "`cosaw clean` ends the run's tmux server."
            ) from None
        if result.returncode or result.stderr:
            reason = " ".join(result.stderr) or f"exit code {result.returncode}"
            kind = Gone if _ABSENT.search(reason) else TmuxError
            raise kind(f"tmux {arguments[0]} failed: {one_line(reason, 300)}")
        return result.stdout

    def close(self) -> None:
        with self._lock:
            self._started = False
            if self.socket.exists():
                try:
                    self.call("kill-server")
                except Gone:
                    pass
                except TmuxError:
                    self._kill()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _kill(self) -> None:
        """End a server that no longer answers, and its clients. Only they name this socket."""
        import psutil

        for process in psutil.process_iter(["cmdline"]):
            if (process.info["cmdline"] or [])[1:4] == ["-u", "-S", str(self.socket)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _sockets_folder(room: int) -> Path:
    folder = state_dir() / "tmux"
    if len(os.fsencode(folder)) + room > SOCKET_LIMIT:
        folder = Path(f"/tmp/cosaw-tmux-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise InputError(f"{folder} must be a folder that only you can enter. Remove it.")
    return folder
