"""Which of the host's files a bubblewrap sandbox sees. What is not listed is not there."""

import os
from collections.abc import Iterable
from pathlib import Path

from cosaw import paths
from cosaw.sandbox import toolchains

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# /etc also holds password hashes, host keys and registry tokens, all of which root can read.
_ETC = (
    *("alternatives", "ld.so.cache", "localtime", "os-release", "protocols", "services"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/java", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("java*", "maven/m2.conf", "maven/logging", "php", "R", "mono", "fonts", "mime.types"),
    *("python3*", "chromium.d/default-flags"),  # Debian's launcher fails with no file there
)


class View:
    """The host's files that a bubblewrap sandbox sees, as layers of mounts."""

    def __init__(self, path: list[Path], private: Iterable[Path], mounts: Iterable[Path]) -> None:
        """Show the system, the toolchains on `path` and `mounts`, and never `private` folders."""
        home = Path.home().resolve()
        secret = {p.resolve() for p in (*private, paths.state_dir(), paths.config_dir())}
        # A checkout may be the home itself, whose toolchains are still needed.
        closed = {folder for folder in secret if not home.is_relative_to(folder)}
        system = [Path(name) for name in _SYSTEM]
        tools = {
            folder
            for folder in toolchains.folders(path)
            if not any(one.is_relative_to(folder.resolve()) for one in (home, Path("/tmp")))
            and not any(folder.resolve().is_relative_to(one) for one in closed)
        }
        self._links = [folder for folder in system if folder.is_symlink()]
        shown = {folder for folder in system if folder.exists()} | tools
        shown.update(found for name in _ETC for found in Path("/etc").glob(name) if found.exists())
        # Cargo's home holds its tokens, and may lie under /usr. Its `bin` is shown, if on PATH.
        others = map(Path, ("/usr/src", "/usr/local/src", os.environ.get("CARGO_HOME") or home))
        hidden = {folder.resolve() for folder in (*secret, home, *others) if folder.is_dir()}
        # pyenv's hook rewrites its shims after each `pip install`, and fails when it cannot.
        hidden.update(filter(Path.is_dir, (folder / "pyenv.d/exec" for folder in tools)))
        self._layers = _layers(shown, hidden)
        self._mounts = list(mounts)

    def arguments(self, mounts: Iterable[Path]) -> list[str]:
        """bubblewrap's options for the view, with more read-only paths."""
        options: list[str | Path] = []
        for path, visible in self._layers:
            if path in self._links:
                options += ["--symlink", path.readlink(), path]
            else:
                options += ["--ro-bind-try", path, path] if visible else ["--tmpfs", path]
        for path in sorted({*self._mounts, *mounts}):
            options += ["--ro-bind", path, path]
        for path, visible in self._layers:
            if not visible:
                options += ["--remount-ro", path]
        return list(map(str, options))


def _layers(shown: set[Path], hidden: set[Path]) -> list[tuple[Path, bool]]:
    """The fewest mounts, outermost first, after which each path is as visible as was asked."""
    layers: dict[Path, bool] = {}
    for path in sorted(shown | hidden):
        inherited = next((layers[parent] for parent in path.parents if parent in layers), False)
        if (path not in hidden) != inherited:
            layers[path] = not inherited
    return list(layers.items())
