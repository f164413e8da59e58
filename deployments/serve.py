"""Serving cosaw's deployments from one process, with no checkout and no work pool."""

import asyncio
from collections.abc import Callable
from contextlib import chdir, nullcontext, suppress
from typing import Any

import httpx
from prefect import Flow, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound, TerminationSignal
from prefect.flows import load_flow_from_entrypoint
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from cosaw import paths
from cosaw.blocks.settings import BLOCKS
from cosaw.deployments.catalog import DEPLOYMENTS, NIGHTLY, Deployment
from cosaw.errors import InputError
from cosaw.prefect_adapter import daemon, undocumented
from cosaw.prefect_adapter.connection import PROFILE, Server, connected, reaching
from cosaw.prefect_adapter.profile import save_profile


def serve(
    cron: str | None,
    parameters: dict[str, Any],
    *,
    timezone: str | None,
    limit: int | None,
    notify: Callable[[str], None],
) -> None:
    """Run the deployments' flow runs until interrupted. `cron` builds `parameters` on a schedule.

    It changes the process's working directory while it runs.
    """
    nightly = {"schedules": [_schedule(cron, timezone)], "parameters": parameters} if cron else {}
    # Flow runs are new processes. They must not find a stranger's settings or modules here.
    home = paths.state_dir() / "serve"
    home.mkdir(exist_ok=True)
    with connected(quiet=False) as server, chdir(home):
        save_profile(server)
        runner = Runner("cosaw", query_seconds=0.5, prefetch_seconds=1, limit=limit)
        with reaching(server):
            for block in BLOCKS:
                block.register_type_and_schema()
            for deployment in DEPLOYMENTS:
                _refuse_pooled(deployment)
            for deployment in DEPLOYMENTS:
                runner.add_deployment(_served(deployment, nightly if deployment is NIGHTLY else {}))
        notify(_greeting(server, cron))
        kept_up = daemon.kept_up(notify) if server.password else nullcontext()
        with kept_up, reaching(server), suppress(KeyboardInterrupt, TerminationSignal):
            asyncio.run(run_patiently(runner, server, notify))


async def run_patiently(runner: Runner, server: Server, notify: Callable[[str], None]) -> None:
    """Run the runner, which on its own would kill its builds after three failed looks for work."""

    async def patiently(look: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
        try:
            return list(await look(*args, **kwargs))
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error:
                raise
            notify(f"{server.api_url} does not answer. Builds go on, and new ones wait.")
            return []

    await undocumented.start_runner(runner, patiently)


def _schedule(cron: str, timezone: str | None, active: bool = True) -> DeploymentScheduleCreate:
    try:
        when = CronSchedule(cron=cron, timezone=timezone or "UTC")
    except (ValidationError, ValueError) as error:
        raise InputError(
            f"{cron!r} in {timezone or 'UTC'} is not a schedule. It takes five fields and a zone "
            'by name: --cron "0 2 * * *" --timezone Europe/Paris builds at two every night.'
        ) from error
    return DeploymentScheduleCreate(schedule=when, active=active)


def _refuse_pooled(deployment: Deployment) -> None:
    """Serving would rewrite a deployment that workers depend on."""
    with suppress(ObjectNotFound), get_client(sync_client=True) as client:
        if pool := client.read_deployment_by_name(deployment.full_name).work_pool_name:
            raise InputError(
                f"{deployment.full_name} belongs to the work pool {pool!r}. Run its worker with "
                f"`prefect worker start --pool {pool}`, or delete the deployments to serve them."
            )


def _served(deployment: Deployment, changes: dict[str, Any]) -> RunnerDeployment:
    flow: Flow[..., Any] = load_flow_from_entrypoint(deployment.entrypoint)
    examples = [_schedule(deployment.cron, None, active=False)] if deployment.cron else []
    return RunnerDeployment.from_flow(
        flow,
        deployment.name,
        description=deployment.description,
        entrypoint_type=EntrypointType.MODULE_PATH,
        **{"parameters": deployment.parameters, "schedules": examples, **changes},
    )


def _greeting(server: Server, cron: str | None) -> str:
    profile = f" --profile {PROFILE}" if server.password else ""
    lines = [
        f"Serving {', '.join(deployment.full_name for deployment in DEPLOYMENTS)}.",
        *([f"{NIGHTLY.full_name} builds on the schedule {cron}."] if cron else []),
        f"UI: {server.ui_url}" + " (`cosaw ui` shows the login)" * bool(server.password),
        f"Start a build: prefect{profile} deployment run {DEPLOYMENTS[0].full_name} --watch "
        "-p repo=PATH_OR_URL -p goal='...'",
    ]
    return "\n".join(lines)
