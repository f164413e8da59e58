"""The app engine: from one sentence to a running app, and from one version to the next."""

from functools import partial
from typing import Any, Literal

from cosaw.apps.record import source_of
from cosaw.apps.status import for_app
from cosaw.apps.unfit import Unfit
from cosaw.apps.update import AppUpdate, Exposure, open_update
from cosaw.deployments.pool import PrefectPool
from cosaw.flows import build
from cosaw.flows.frame import Outcome, complete, cosaw_flow, run_here, run_workflow
from cosaw.request import BuildRequest
from cosaw.run import finish
from cosaw.tasks.apps import build_image, go_live, rehearse


@cosaw_flow("cosaw-app")
def app(
    name: str,
    goal: str | None = None,
    action: Literal["new", "change", "resume"] = "new",
    host: str | None = None,
    port: int | None = None,
    internet: bool | None = None,
    project: str | None = None,
    **settings: Any,
) -> Outcome:
    """Build an app or a change to one, and put it live once it is healthy.

    Args:
        name: The app's name, such as clock.
        goal: What the app does, or what should change.
        action: Make a new app, change one, or resume its unfinished change.
        host: The address on which a new app listens (127.0.0.1).
        port: A new app's port (a free one).
        internet: Let a new app call out.
        project: The name of a cosaw project block to take settings from.
    """
    request = complete(BuildRequest(source_of(name), goal, flags=settings), project)
    action = "resume" if request.run else action  # a retry from the UI has found its run
    with open_update(
        name, action, request, PrefectPool, exposure=Exposure(host, port, internet)
    ) as update:
        return run_workflow(update.run, lambda: workflow(update), partial(for_app, name))


def update_here(update: AppUpdate) -> None:
    """The same flow, for an update that this process has opened."""
    name = update.app.name
    parameters = {"name": name, "action": "resume"}
    run_here(app, parameters, update.run, lambda: workflow(update), partial(for_app, name))


def workflow(update: AppUpdate) -> None:
    """Repairs are further phases of the same run, so one budget and the same gates hold for all."""
    run = update.run
    build.make_plan(run)
    branch = build.start_building(run)
    while True:
        ending, reason = build.build_plan(run, branch)
        if ending != "landed":
            return finish.end(run, ending, reason)
        if not update.needs_release():
            return None
        try:
            image = build_image(update)
            rehearse(update, image)
            return go_live(update, image)
        except Unfit as unfit:
            if not update.add_repair(unfit):
                return None
