"""Long command output in Claude Code: what its PostToolUse hook puts in place of it."""

from cosaw.agents.claude.hooks import ToolCall
from cosaw.agents.safe_dir import SafeDir
from cosaw.context.shorten import shorten, size
from cosaw.model.messages import Json

_SEARCHED = 4 * 2**20  # bytes at the end of an output in which failures are looked for
_ERROR = 10_000  # Claude Code cuts a longer output of a failed command

# Claude Code runs commands only in a shell that is named bash or zsh. With sh it does without the
# snapshot of that shell, which sh could not read, and a login shell would reset PATH.
# Of a failed command it keeps only the start, where no hook can step in, so a long one "succeeds".
_SHELL = """\
#!/bin/sh
if command -v bash >/dev/null; then
    bash "$@"
else
    for script; do :; done
    case $script in *SNAPSHOT_FILE=*) exit 1; esac
    /bin/sh -c "$script"
fi
code=$?
exec 3>&1 2>/dev/null
[ $code != 0 ] && [ -f /dev/fd/3 ] && [ $(wc -c </dev/fd/3) -gt {longest} ] || exit $code
printf '\\nExit code %s\\n' $code
"""


def write_shell(safe_dir: SafeDir, largest: int) -> str:
    """The sandbox's path to the shell for Claude Code. `largest` is the most bytes in a result."""
    return safe_dir.write("bash", _SHELL.format(longest=min(largest, _ERROR)), 0o700)


def shortened(ran: ToolCall, safe_dir: SafeDir, largest: int) -> Json | None:
    """The response that the model should get instead, if any."""
    match ran.name, ran.tool_response:
        case "Bash", {"persistedOutputPath": str(path), "persistedOutputSize": int(length)}:
            name = path.removeprefix(f"{safe_dir.inside}/")
        case _:
            return None
    if name == path or ".." in name.split("/"):
        return None
    data = safe_dir.read(name, max(0, length - _SEARCHED), _SEARCHED)
    pointer = f"[Shortened. All of it is in {path}]"
    if not data or size(pointer) > largest // 4:
        return None
    text = shorten(data.decode(errors="replace").rstrip(), largest // 2, pointer)
    return {"stdout": text, "stderr": "", "interrupted": False}
