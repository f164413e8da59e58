"""The programs that a kind of sandbox has, found by asking in one."""

import re
from weakref import WeakKeyDictionary

from cosaw.sandbox.base import Sandboxes, run_alone
from cosaw.stop import Stop
from cosaw.text import one_line

# Each with the argument that prints its version. One that cannot print it does not work.
_LANGUAGES = {
    **dict.fromkeys(("python3", "node", "rustc", "ruby", "php", "dotnet", "gcc"), "--version"),
    "go": "version",
    "java": "-version",
}
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "firefox", "firefox-esr")
_TOOLS = (
    *("python", "pip", "uv", "poetry", "pdm", "pipenv", "hatch", "tox", "pytest", "pre-commit"),
    *("npm", "yarn", "pnpm", "corepack", "bun", "deno", "cargo", "bundle", "mvn", "gradle"),
    *("composer", "mix", "g++", "clang", "make", "cmake", "ninja", "meson"),
    *("bash", "git", "curl", "jq", "sqlite3", "psql", *_BROWSERS),
)
_FOUND = re.compile(r"^found (\S+)(?: \D*(\d+(?:\.\d+){0,2}))?", re.MULTILINE)
_known: WeakKeyDictionary[Sandboxes, dict[str, str]] = WeakKeyDictionary()


def programs(sandboxes: Sandboxes) -> dict[str, str]:
    """The well-known programs that work there before any set-up. Languages have their version."""
    if sandboxes not in _known:
        lines = [
            f"(said=$({name} {option} 2>&1) && echo found {name} $said) &"
            for name, option in _LANGUAGES.items()
        ]
        lines += [f"command -v {name} >/dev/null && echo found {name}" for name in _TOOLS]
        output = run_alone(sandboxes, "\n".join(["set -f", *lines, "wait"]), 60, Stop()).output
        found = dict(_FOUND.findall(output))
        _known[sandboxes] = {name: found[name] for name in (*_LANGUAGES, *_TOOLS) if name in found}
    return _known[sandboxes]


def describe(sandboxes: Sandboxes) -> str:
    """A few sentences, for a model or a user, on the sandbox and the tools in it."""
    found = programs(sandboxes)
    tools = [f"{name} {found[name]}".strip() for name in found if name not in _BROWSERS]
    browser = next((name for name in _BROWSERS if name in found), None)
    return " ".join(
        [
            f"Commands run in this sandbox: {one_line(sandboxes.description, 300)}.",
            f"Of the common tools, it has {', '.join(tools) or 'none'}.",
            f"Its browser is `{browser}`, with no display." if browser else "It has no browser.",
            "System packages cannot be installed. Set-up can install other tools into the project "
            "or the home folder, as a virtual environment, `npm install -g` or `go install` do.",
        ]
    )
