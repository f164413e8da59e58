"""The `cosaw` command. A command's module imports nothing heavy until it runs."""

import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from cosaw.cli import apps, building, doctor, history, mcp, prefect, watching
from cosaw.errors import CosawError, explain
from cosaw.paths import require_working_directory
from cosaw.prefect_adapter import undocumented
from cosaw.text import plain

SECONDS_TO_FLUSH = 5

app = App(
    name="cosaw",
    help="Plan a goal, build it with many short-lived agents, and land only checked work.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
COMMANDS: list[Callable[..., object]] = [
    building.build,
    building.plan,
    building.resume,
    building.follow,
    building.demo,
    watching.status,
    history.report,
    history.runs,
    history.notes,
    watching.logs,
    history.cost,
    watching.attach,
    watching.send,
    watching.answer,
    prefect.approve,
    watching.cancel,
    history.undo,
    watching.clean,
    doctor.doctor,
    prefect.ui,
    prefect.serve,
    mcp.mcp,
]
for position, command in enumerate(COMMANDS):
    app.command(command, sort_key=position)
app.command(apps.commands)


def run(arguments: list[str]) -> int:
    try:
        require_working_directory()
        code = app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _refuse(f"{error} See `cosaw --help`.", 2, arguments)
    except CosawError as error:
        return _refuse(str(error), error.exit_code, arguments)
    except KeyboardInterrupt:
        return 3
    except BrokenPipeError:
        return 0
    except Exception as error:
        if cause := explain(error):
            return _refuse(cause, 3, arguments)
        if isinstance(error, PermissionError) and error.filename:
            return _refuse(f"Cannot use {error.filename}. Make it writable.", 2, arguments)
        raise
    return code if isinstance(code, int) else 0


def _refuse(message: str, code: int, arguments: list[str]) -> int:
    print(f"cosaw: {plain(message)}", file=sys.stderr)
    if "--json" in arguments:
        print(json.dumps({"state": "refused", "exit_code": code, "reason": message}))
    return code


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    leave(run(sys.argv[1:]))


def leave(code: int) -> NoReturn:
    if "prefect" not in sys.modules:
        sys.exit(code)
    # Prefect's exit handlers wait for a dead server for minutes.
    undocumented.flush(SECONDS_TO_FLUSH)
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)
