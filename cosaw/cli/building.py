"""The commands that drive a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

import cosaw
from cosaw.cli.options import Json, Options, Repo, RunId, flags, read_goal
from cosaw.cli.output import showing


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class BuildFlags:
    """The flags that `build` and `plan` share.

    Args:
        goal_file: A file that holds the goal.
        attach: A screenshot or a document that goes with the goal. Repeat the flag for more.
        tag: Which of Task Master's lists to take (default: the current one).
        task: Take only this task of the plan, such as 3 or T012, with what it needs.
        story: Take only this user story of the plan, such as US1, with what it needs.
    """

    goal_file: Path | None = None
    attach: tuple[Path, ...] = ()
    tag: str = ""
    task: tuple[str, ...] = ()
    story: tuple[str, ...] = ()
    repo: Repo = "."
    options: Options | None = None
    json: Json = False

    def build(self, goal: str | None, plan: str | None, *, plan_only: bool) -> int:
        text = read_goal(goal, self.goal_file)
        with showing(self.repo, self.json) as display:
            result = cosaw.build(
                text,
                self.repo,
                plan=plan,
                plan_only=plan_only,
                attach=self.attach,
                tag=self.tag,
                tasks=self.task,
                stories=self.story,
                on_event=display,
                **flags(self.options),
            )
            return display.end(result)


def build(
    goal: str | None = None, /, *, plan: str | None = None, given: BuildFlags | None = None
) -> int:
    """Plan a goal and build it, or build a plan that you already have.

    Args:
        goal: What to build: text, a file's path, an issue's URL, or - for standard input.
        plan: A plan to build: cosaw's YAML or JSON, Spec Kit's tasks.md, Task Master's tasks.json.
    """
    return (given or BuildFlags()).build(goal, plan, plan_only=False)


def plan(
    goal: str | None = None, /, *, plan: str | None = None, given: BuildFlags | None = None
) -> int:
    """Plan a goal and stop, so that you can read the plan. `cosaw resume` then builds it.

    Args:
        goal: What to plan: text, a file's path, an issue's URL, or - for standard input.
        plan: A plan to preview. If it names no check, the planner works one out.
    """
    return (given or BuildFlags()).build(goal, plan, plan_only=True)


def resume(
    run: RunId = None,
    /,
    *,
    retry: tuple[str, ...] = (),
    hint: str = "",
    plan: str | None = None,
    repo: Repo = ".",
    options: Options | None = None,
    json: Json = False,
) -> int:
    """Carry on with a run that stopped, failed or crashed.

    Args:
        retry: A failed phase to try again. Repeat the flag for more.
        hint: What to tell the agent of a retried phase.
        plan: A plan to use in place of the run's own.
    """
    with showing(repo, json) as display:
        result = cosaw.resume(
            run, repo, plan=plan, retry=retry, hint=hint, on_event=display, **flags(options)
        )
        return display.end(result)


def follow(
    run: RunId = None,
    /,
    *,
    once: bool = False,
    interval: float | None = None,
    repo: Repo = ".",
    options: Options | None = None,
    json: Json = False,
) -> int:
    """Deal with comments and failed CI on a run's pull request, until it is merged or closed.

    Args:
        once: Deal with what is there now, and end.
        interval: Seconds between two looks at the pull request (default: 30).
    """
    with showing(repo, json) as display:
        result = cosaw.follow(
            run, repo, once=once, interval=interval, on_event=display, **flags(options)
        )
        return display.end(result)


def demo(
    *,
    app: bool = False,
    repo: Path | None = None,
    sandbox: Literal["auto", "docker", "bwrap", "host"] | None = None,
    json: Json = False,
) -> int:
    """Watch a whole build with a scripted model. It needs no key and costs nothing.

    Args:
        app: Build a small web app and run it in Docker.
        repo: A new folder to build in (default: a temporary one).
        sandbox: Where the scripted code runs.
    """
    if app:
        from cosaw.cli.demo_app import run_app_demo

        return run_app_demo(sandbox, json)
    from cosaw.cli.demo import run_demo

    return run_demo(repo, sandbox, json)
