"""Starting a deployment run from Python. Prefect is imported only once it is connected."""

import asyncio
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pydantic_core import to_jsonable_python

from cosaw.config.layers import from_mapping
from cosaw.deployments.catalog import DEFAULT, POOL, REPORT
from cosaw.errors import CosawError, InputError, Stopped
from cosaw.git.location import is_url, locate
from cosaw.prefect_adapter.connection import Server, connected, find_artifact, reaching
from cosaw.report.result import Result
from cosaw.text import one_line

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.client.schemas.responses import DeploymentResponse

POLL = 0.5
GRACE = 5  # seconds for a `cosaw serve` or a worker that has just started to report in
_START = f"Start `cosaw serve`, or a worker: `prefect worker start --pool {POOL}`."


@dataclass(frozen=True)
class Status:
    """How a deployment run stands."""

    state: str  # Prefect's name for it: Scheduled, Running, Paused, Completed, Failed, ...
    message: str
    done: bool
    result: Result | None  # the run's report so far, a few seconds old; None before it begins


class Handle:
    """A deployment run. `await handle` is `await handle.await_result()`."""

    def __init__(self, server: Server, client: "SyncPrefectClient", flow_run: UUID) -> None:
        self.id = flow_run
        self.url = server.link(flow_run)
        self._server, self._client = server, client

    def __repr__(self) -> str:
        return f"Handle({self.url})"

    def status(self) -> Status:
        with reaching(self._server):
            state = self._client.read_flow_run(self.id).state
            assert state is not None
            found = find_artifact(self._client, self.id, REPORT)
        result = Result.model_validate_json(found["data"]) if found else None
        return Status(state.name or "", state.message or "", state.is_final(), result)

    def wait(self, timeout: float | None = None) -> Result:
        """The report, whether or not all landed. TimeoutError leaves the run going."""
        began = time.monotonic()
        while (result := self._poll(began, timeout)) is None:
            time.sleep(POLL)
        return result

    def cancel(self) -> None:
        """Ask it to stop. Its work is kept, and Retry in the UI or `cosaw resume` goes on."""
        from prefect.states import Cancelling

        with reaching(self._server):
            self._client.set_flow_run_state(self.id, Cancelling())

    async def astatus(self) -> Status:
        return await asyncio.to_thread(self.status)

    async def await_result(self, timeout: float | None = None) -> Result:
        began = time.monotonic()
        while (result := await asyncio.to_thread(self._poll, began, timeout)) is None:
            await asyncio.sleep(POLL)
        return result

    async def acancel(self) -> None:
        await asyncio.to_thread(self.cancel)

    def __await__(self) -> Generator[Any, None, Result]:
        return self.await_result().__await__()

    def _poll(self, began: float, timeout: float | None) -> Result | None:
        with reaching(self._server):
            run = self._client.read_flow_run(self.id)
            assert run.state is not None and run.deployment_id is not None
            if run.state.is_final():
                return self._outcome(run.state.is_cancelled())
            queued = run.state.is_scheduled()
            if queued and not _is_served(self._client.read_deployment(run.deployment_id)):
                raise InputError(f"Nothing serves the run any more. It stays queued. {_START}")
        if timeout is not None and time.monotonic() - began >= timeout:
            raise TimeoutError(f"The run is still {run.state.name} after {timeout} s: {self.url}")
        return None

    def _outcome(self, cancelled: bool) -> Result:
        status = self.status()
        if status.result is not None and status.result.state != "running":
            return status.result
        error = Stopped if cancelled or status.result else CosawError
        raise error(f"The run ended as {status.state}, with no report. {status.message} {self.url}")


def submit(
    goal: str | None = None,
    *,
    repo: str | Path = ".",
    plan: str | Path | None = None,
    plan_only: bool = False,
    attach: Sequence[str | Path] = (),
    project: str | None = None,
    deployment: str = DEFAULT.full_name,
    **settings: object,
) -> Handle:
    """Queue a build for `cosaw serve` or a worker, and return at once.

    The files in `attach` are read when the build begins, on the machine that runs it.
    """
    parameters = build_parameters(goal, repo, plan, project, settings)
    if plan_only:
        parameters["plan_only"] = True
    if files := [attach] if isinstance(attach, str | Path) else attach:
        parameters["attach"] = [str(Path(each).expanduser().absolute()) for each in files]
    with connected() as server, reaching(server):
        from prefect import get_client

        # The handle outlives this block, and any flow around it, so it has a client of its own.
        client = get_client({"timeout": 30}, sync_client=True)
        found = _served_deployment(client, deployment, server)
        known = (found.parameter_openapi_schema or {}).get("properties", parameters)
        if unknown := sorted(parameters.keys() - known):
            raise InputError(
                f"{deployment} has no parameter {unknown[0]}. Put it in a block, or in the "
                "settings where the flow runs."
            )
        name = one_line(goal.strip().partition("\n")[0], 80) if goal else None
        run = client.create_flow_run_from_deployment(found.id, parameters=parameters, name=name)
        return Handle(server, client, run.id)


async def asubmit(goal: str | None = None, **options: Any) -> Handle:
    """`submit`, without blocking the event loop."""
    return await asyncio.to_thread(submit, goal, **options)


def build_parameters(
    goal: str | None,
    repo: str | Path,
    plan: str | Path | None,
    project: str | None,
    settings: Mapping[str, object],
) -> dict[str, Any]:
    """Checked here, because Prefect would store them and show them before the flow could."""
    if not (goal and goal.strip()) and plan is None:
        raise InputError("Give a goal or a plan.")
    layer = from_mapping(settings, "the options")
    if any("api_key" in route for route in layer.routes.values()):
        raise InputError("Parameters show in the Prefect UI. Put the key in a provider block.")
    if is_url(repo):
        locate(repo)  # refuses a URL that holds a credential
    else:
        repo = Path(repo).expanduser().absolute()
    # A plan that is not here may be in the repository, wherever that is cloned.
    if plan is not None and Path(plan).expanduser().exists():
        plan = Path(plan).expanduser().absolute()
    given = {"repo": repo, "goal": goal, "plan": plan, "project": project, **settings}
    return {name: to_jsonable_python(value) for name, value in given.items() if value is not None}


def _served_deployment(
    client: "SyncPrefectClient", name: str, server: Server
) -> "DeploymentResponse":
    from prefect.exceptions import ObjectNotFound

    deadline = time.monotonic() + GRACE
    try:
        while not _is_served(found := client.read_deployment_by_name(name)):
            if time.monotonic() > deadline:
                raise InputError(f"Nothing is serving {name} at {server.api_url}. {_START}")
            time.sleep(POLL)
    except (ObjectNotFound, ValueError):
        raise InputError(
            f"Nothing is serving {name} at {server.api_url}: there is no such deployment. "
            "Start `cosaw serve`, or run `prefect deploy --all` and start a worker."
        ) from None
    return found


def _is_served(deployment: "DeploymentResponse") -> bool:
    """`cosaw serve` pauses its deployments as it ends. Other absences show after a minute."""
    ready = deployment.status is None or deployment.status.value == "READY"
    return ready and not (deployment.paused and deployment.work_pool_name is None)
