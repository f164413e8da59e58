"""Driving a run, or a command for an app, in a process of its own that outlives whoever asked."""

import json
import os
import select
import subprocess
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from cosaw.clock import awake
from cosaw.errors import CosawError, InputError
from cosaw.paths import state_dir
from cosaw.prefect_adapter import undocumented
from cosaw.request import BuildRequest
from cosaw.store.records import Event

PATIENCE = 20  # seconds. Only the pull of an image takes longer than this to accept.
SECONDS_TO_FLUSH = 5


class BuildJob(BaseModel):
    """A run to drive in the background. With `app`, the run builds that app."""

    request: BuildRequest
    app: str | None = None
    action: Literal["new", "change", "resume"] = "new"  # what to do with `app`


class AppCommand(BaseModel):
    """Something to do to an app in the background, without a run."""

    app: str
    command: Literal["rollback", "stop", "start"]
    to: int | None = None


class FollowJob(BaseModel):
    """A run whose pull request is to be followed in the background."""

    repo: Path
    follow: str  # the run


Job = BuildJob | AppCommand | FollowJob


def launch(job: Job) -> str:
    """Start a job. Once it is accepted, return the run's id, or what the command has begun.

    Raises the error that refused it.
    """
    with _log().open("a") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            cwd=state_dir(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            start_new_session=True,
        )
    assert process.stdin and process.stdout
    with process:
        with open(process.stdin.fileno(), "wb", closefd=False) as pipe:
            pipe.write(job.model_dump_json().encode())
        process.stdin.close()
        deadline, run = awake() + PATIENCE, ""
        while True:
            wait = max(0, deadline - awake()) if run else None
            if not select.select([process.stdout], [], [], wait)[0]:
                return run
            match json.loads(process.stdout.readline() or "null"):
                case {"opening": str(run)}:
                    continue
                case {"accepted": str(run)}:
                    return run
                case {"refused": str(reason)}:
                    raise InputError(reason)
            raise CosawError(f"Its process ended before it began. See {_log()}.")


def late_refusal(run: str) -> str | None:
    """Why a run was refused after `launch` had stopped waiting. A refused run has no store."""
    found = (path for path in _folder().glob("*.refused") if path.stem == run)
    return next((path.read_text(encoding="utf-8") for path in found), None)


def _folder() -> Path:
    folder = state_dir() / "detached"
    folder.mkdir(exist_ok=True)
    return folder


def _log() -> Path:
    return _folder() / "errors.log"


class _Caller:
    """The pipe to `launch`, which may have stopped listening."""

    def __init__(self) -> None:
        self._pipe = os.dup(sys.stdout.fileno())
        self._run: str | None = None
        self._accepted = False
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def hear(self, event: Event) -> None:
        if self._run is None:
            self._run = event.run
            self._say(opening=event.run)

    def accept(self, run: str) -> None:
        if not self._accepted:
            self._say(accepted=run)
        self._accepted = True

    def refuse(self, reason: str) -> None:
        if self._run and not self._accepted:
            (_folder() / f"{self._run}.refused").write_text(reason, "utf-8", errors="replace")
        self._say(refused=reason)

    def _say(self, **news: str) -> None:
        with suppress(BrokenPipeError), open(self._pipe, "w", closefd=False) as pipe:
            print(json.dumps(news), file=pipe, flush=True)


def _carry_out(job: Job, caller: _Caller) -> None:
    from cosaw import api, app

    match job:
        case BuildJob(app=str(name)):
            app.drive(name, job.action, job.request, caller.hear, accepted=caller.accept)
        case BuildJob():
            api.drive(job.request, caller.hear, caller.accept)
        case FollowJob():
            result = api.follow(job.follow, job.repo, on_event=lambda e: caller.accept(e.run))
            caller.refuse(result.reason)  # heard only if it ended before it began to watch
        case AppCommand(command="rollback"):
            app.rollback(job.app, job.to, notify=caller.accept)
        case AppCommand():
            getattr(app, job.command)(job.app, notify=caller.accept)


def _main() -> None:
    job: Job = TypeAdapter(Job).validate_json(sys.stdin.buffer.read())
    # A client may end its server's whole process tree. An orphan is not in that tree.
    if os.fork():
        os._exit(0)
    caller = _Caller()
    try:
        _carry_out(job, caller)
    except CosawError as error:
        caller.refuse(str(error))
    except Exception:
        traceback.print_exc()
    # Prefect's exit handlers wait for a dead server for minutes.
    undocumented.flush(SECONDS_TO_FLUSH)
    os._exit(0)


if __name__ == "__main__":
    _main()
