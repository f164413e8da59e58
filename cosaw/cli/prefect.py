"""The commands that deal with Prefect. Each imports what it needs when it is called."""

import os
import sys

from cosaw.cli.options import Repo, RunId
from cosaw.errors import InputError


def serve(
    goal: str | None = None,
    *,
    cron: str | None = None,
    timezone: str | None = None,
    repo: str | None = None,
    plan: str | None = None,
    project: str | None = None,
    pr: bool | None = None,
    limit: int | None = None,
) -> None:
    """Stay up and run the builds that the Prefect UI, a schedule or a program asks for.

    Args:
        goal: What the scheduled build should do.
        cron: Build on this schedule, such as "0 2 * * *".
        timezone: The schedule's time zone, such as Europe/Paris. The default is UTC.
        repo: The scheduled build's repository: a path or a git URL (default: here).
        plan: A plan for the scheduled build, in place of a goal.
        project: The project block with the scheduled build's settings.
        pr: Have the scheduled build open a pull request.
        limit: The most builds to run at once.
    """
    from cosaw.deployments.submit import build_parameters
    from cosaw.prefect_adapter import connection

    if not cron and any(value is not None for value in (goal, timezone, repo, plan, project, pr)):
        raise InputError('Those options describe a scheduled build. Add --cron "0 2 * * *".')
    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1.")
    parameters = build_parameters(goal, repo or ".", plan, project, {"pr": pr}) if cron else {}
    connection.load_prefect()
    from cosaw.deployments.serve import serve

    serve(cron, parameters, timezone=timezone, limit=limit, notify=lambda t: print(t, flush=True))


def ui(run: RunId = None, *, repo: Repo = ".", stop: bool = False, open: bool = True) -> None:
    """Show the link to the Prefect UI and its login, and start cosaw's server if it is needed.

    Args:
        stop: End cosaw's server. Builds go on without it.
        open: Open the link in a browser, when at a desktop.
    """
    import webbrowser

    from cosaw.git.location import locate
    from cosaw.prefect_adapter import connection, daemon
    from cosaw.store import runs

    if stop:
        print("Stopped cosaw's server." if daemon.stop() else "cosaw's server was not up.")
        return
    path = locate(repo)
    facts = runs.find(path, run).run if run or runs.run_ids(path) else None
    with connection.connected() as found:
        from cosaw.prefect_adapter.profile import save_profile

        save_profile(found)
    link = found.link(facts.flow_run) if facts and facts.flow_run else f"{found.ui_url}/runs"
    print(link)
    if found.password:
        print(f"Password: {found.password}")
        print(f"Prefect's own commands reach it with: prefect --profile {connection.PROFILE} ...")
    desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if open and desktop and sys.stdout.isatty():
        webbrowser.open(link)


def approve(
    run: RunId = None, *, repo: Repo = ".", reject: bool = False, comment: str | None = None
) -> None:
    """Approve the plan of a run that was started with --approve.

    Args:
        reject: Stop the run instead.
        comment: Send the plan back with these words, or with --reject, say why.
    """
    from cosaw.deployments.approve import Decision, answer
    from cosaw.git.location import locate
    from cosaw.report.result import command
    from cosaw.store import runs

    store = runs.find(locate(repo), run)
    decision: Decision = "reject" if reject else "approve" if comment is None else "revise"
    print(answer(store, decision, comment or ""))
    if decision != "reject" and not runs.is_driven(store):
        print(f"The run is stopped. Go on with: {command(store, 'resume', store.id)}")
