"""`cosaw demo`: a real build in which only the model is scripted."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from cosaw import api
from cosaw.cli.output import showing
from cosaw.config.settings import Settings
from cosaw.demo.wordbars import GOAL, SAMPLE, TEAM
from cosaw.errors import InputError
from cosaw.git.repository import Git
from cosaw.sandbox.choose import choose
from cosaw.store.runs import new_id
from cosaw.testing.endpoint import ScriptedModel
from cosaw.testing.team import Team


def run_demo(repo: Path | None, sandbox: str | None, as_json: bool) -> int:
    say = narrator(as_json)
    folder = (repo or Path(tempfile.mkdtemp(prefix="cosaw-demo-"))).resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Give the demo a new folder, or leave --repo out.")
    say(
        "This is a real build in which only the model is scripted. No key is used, and the "
        f"dollars shown are what the tokens would cost.\nGoal: {GOAL}\n"
    )
    with scripted(TEAM, sandbox, say) as settings, showing(folder, as_json) as display:
        result = api.build(GOAL, folder, on_event=display, **settings)
        display.end(result)
    if result.ok:
        say(f"Try it: cd {shlex.quote(str(folder))} && echo '{SAMPLE}' | python3 -m wordbars")
    return result.exit_code


def narrator(as_json: bool) -> Callable[[str], None]:
    return partial(print, file=sys.stderr if as_json else sys.stdout, flush=True)


@contextmanager
def scripted(
    team: Team, sandbox: str | None, say: Callable[[str], None]
) -> Iterator[dict[str, Any]]:
    """During the block, `team` plays every model. Yields the settings for the build."""
    sandbox = sandbox or os.environ.get("COSAW_SANDBOX") or _lightest_sandbox()
    if sandbox == "host":
        say("The scripted code ships with cosaw, so the demo can run it without a sandbox.")
    with tempfile.TemporaryDirectory() as no_settings, ScriptedModel(team) as model:
        # The user's own settings could lead a demo to a real model, a pool or a remote.
        for name in os.environ.keys() - {"COSAW_IMAGE", "COSAW_REGISTRY"}:
            if name.startswith(("COSAW_", "ANTHROPIC_")):
                del os.environ[name]
        os.environ.update(model.env(), XDG_CONFIG_HOME=no_settings)
        prices = [price.model_dump() for price in model.settings(priced=True).prices]
        yield {"sandbox": sandbox, "prices": prices}


def _lightest_sandbox() -> str:
    """Docker would first pull an image, which is a poor way to spend a first minute."""
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        git = Git(Path(folder))
        git("init", "-q")
        choose(Settings(sandbox="bwrap"), new_id(), git, "")
        return "bwrap"
    return "host"
