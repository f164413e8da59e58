"""Following a pull request: comments and failed CI become phases, until it is merged or closed."""

from contextlib import closing
from typing import Any

from prefect import get_run_logger, states

from cosaw.deployments.pool import PrefectPool
from cosaw.errors import Cancelled, CosawError
from cosaw.flows import build
from cosaw.flows.frame import Outcome, complete, cosaw_flow, repo_parameter, run_here, run_workflow
from cosaw.following import steps
from cosaw.following.follower import INTERVAL, Follower
from cosaw.following.rounds import Round
from cosaw.git.location import locate
from cosaw.request import BuildRequest
from cosaw.run import finish, pull_request
from cosaw.run.opening import open_run
from cosaw.run.run import Run
from cosaw.store import runs
from cosaw.tasks.step import step


@cosaw_flow("cosaw-follow")
def follow(
    repo: str,
    run: str | None = None,
    once: bool = False,
    interval: float = INTERVAL,
    project: str | None = None,
    **settings: Any,
) -> Outcome:
    """Deal with a pull request's comments and failed checks until it is merged or closed.

    Args:
        repo: The repository's path, or a git URL.
        run: The id of the run that opened the pull request (the newest).
        once: Deal with what is there now, and end.
        interval: Seconds between two looks at the pull request.
        project: The name of a cosaw project block to take settings from.
    """
    request = complete(BuildRequest(repo, run=run, flags=settings), project)
    with closing(runs.find(locate(repo), request.run)) as store:
        request = BuildRequest(repo, run=store.id, flags=settings, blocks=request.blocks)

        def build_round() -> None:
            with open_run(request, PrefectPool) as opened:
                run_workflow(opened, lambda: workflow(opened))

        follower = Follower(store, request, get_run_logger().info)
        result = follower.follow(build_round, interval, once=once)
    if result.ok:
        return result
    return states.Failed(name=result.state.capitalize(), message=f"Next: {result.next}")


def round_here(run: Run) -> None:
    """One round as a flow run of its own, for a run that this process has opened."""
    parameters = {"repo": repo_parameter(run), "run": run.id, "once": True}
    run_here(follow, parameters, run, lambda: workflow(run))


def workflow(run: Run) -> None:
    """One round. Its phases are more of the same run, under the same budget, gates and tester."""
    try:
        while True:
            pull_request.take_in(run)
            branch = build.start_building(run)
            round = feedback(run, branch.tip)
            try:
                ending, reason = build.build_plan(run, branch)
            except pull_request.BranchMoved as moved:
                run.info(moved.news)
            else:
                break
    except CosawError as error:
        if not isinstance(run.stop.reason or error, Cancelled):
            steps.say_stopped(run, run.stop.reason or error)
        raise
    steps.answer(run, round, ending)
    finish.end(run, ending, reason)


@step("feedback")
def feedback(run: Run, tip: str) -> Round:
    return steps.amend_plan(run, tip)
