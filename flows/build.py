"""The build: from a goal to reviewed, checked work on the target branch."""

from typing import Any

from cosaw.acceptance.tester import Tester
from cosaw.deployments.pool import PrefectPool
from cosaw.deployments.schedule import taking_turns
from cosaw.flows.frame import Outcome, complete, cosaw_flow, repo_parameter, run_here, run_workflow
from cosaw.merge.integration import IntegrationBranch
from cosaw.request import BuildRequest
from cosaw.run import estimate, finish, planning, planning_questions, preview
from cosaw.run.opening import open_run
from cosaw.run.recovery import open_integration_branch
from cosaw.run.run import Run
from cosaw.store.records import Ending
from cosaw.tasks import acceptance, approval, stages
from cosaw.tasks.checks import check_base, check_last_tree
from cosaw.tasks.phases import build_phases
from cosaw.tasks.steering import Steering


@cosaw_flow("cosaw-build")
def build(
    repo: str,
    goal: str | None = None,
    plan: str | None = None,
    run: str | None = None,
    plan_only: bool = False,
    project: str | None = None,
    attach: list[str] | None = None,
    answers: dict[str, str] | None = None,
    **settings: Any,
) -> Outcome:
    """Plan a goal, build its phases with fresh agents, and land what passes review and checks.

    Args:
        repo: The repository's path, or a git URL.
        goal: What to build. Not needed with a plan.
        plan: The path of a plan to build instead of planning.
        run: The id of an earlier run to resume.
        plan_only: Stop after planning.
        project: The name of a cosaw project block to take settings from.
        attach: The paths of screenshots and documents that go with the goal.
        answers: With `run`: the answer to each open question, by its phase's id.
    """
    with taking_turns(repo) as skipped:
        if skipped:
            return skipped
        request = BuildRequest(
            repo,
            goal,
            plan,
            run,
            plan_only,
            attach=attach or (),
            answers=answers or {},
            flags=settings,
        )
        with open_run(complete(request, project), PrefectPool) as opened:
            return run_workflow(opened, lambda: workflow(opened))


def build_here(run: Run) -> None:
    """The same flow, for a run that this process has opened."""
    parameters = {
        "repo": repo_parameter(run),
        "goal": run.store.run.goal[:10_000] or None,
        "run": run.id,
        "plan_only": run.request.plan_only,
    }
    run_here(build, parameters, run, lambda: workflow(run))


def workflow(run: Run) -> None:
    """Every step looks in the store first, so a resumed run takes the same way and pays once."""
    make_plan(run)
    if run.request.plan_only:
        finish.end(run, "planned")
    else:
        finish.end(run, *build_plan(run, start_building(run)))


def make_plan(run: Run) -> None:
    """The four stages, and the user's approval if they asked to give it."""
    if not run.planned:
        planning_questions.wait_for_answers(run)
        stages.analysis(run)
        stages.architecture(run)
        stages.design(run)
    while True:
        if planning.needs_plan(run):
            stages.plan(run)
        preview.work_out_check(run)
        preview.show(run)
        estimate.announce(run)
        if planning.needs_approval(run):
            planning.take_answer(run, approval.ask(run))
        if not planning.needs_plan(run):
            return


def start_building(run: Run) -> IntegrationBranch:
    """Prove set-up and the check on the base, and ask git what has landed already."""
    check_base(run)
    return open_integration_branch(run)


def build_plan(run: Run, branch: IntegrationBranch) -> tuple[Ending, str]:
    """Land the phases, and amend the plan until the goal is met. Returns the ending, and why."""
    tester, steering = Tester(run), Steering(run, branch)
    while True:
        version = run.live_plan.version
        with acceptance.testing_beside(run, tester, branch), steering.following():
            build_phases(run, branch)
        if steering.finds_more(version):
            continue
        if finish.add_repair(run, red := check_last_tree(run, branch)):
            continue
        left = "" if red else acceptance.judge(run, tester, branch.tip)
        if left is not None and not run.live_plan.take_edits(strict=False) and steering.close():
            return finish.deliver(run, branch, red, left)
