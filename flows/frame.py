"""What surrounds a flow's steps: its parameters, its open run, and its final state."""

import inspect
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import update_wrapper
from pathlib import Path
from typing import Any, ParamSpec, get_origin

from prefect import Flow, State, flow, states
from prefect.context import FlowRunContext
from prefect.task_runners import ThreadPoolTaskRunner
from pydantic import ByteSize

from cosaw.blocks.settings import block_settings
from cosaw.config.settings import Settings
from cosaw.deployments import direct
from cosaw.errors import Cancelled, InputError
from cosaw.git.location import is_url, locate
from cosaw.prefect_adapter.publisher import has_run_before, publishers
from cosaw.prefect_adapter.undocumented import is_deployment_run
from cosaw.report.result import Result
from cosaw.request import BuildRequest
from cosaw.run.finish import concluding, result_of
from cosaw.run.opening import without_keys
from cosaw.run.run import Run
from cosaw.run.signals import interruptible
from cosaw.store import runs
from cosaw.tasks.noise import hush
from cosaw.tasks.questions import asking
from cosaw.tasks.watch import has_driven, run_name, watching

P = ParamSpec("P")
Outcome = Result | State[Any]
Adapt = Callable[[Result], Result]  # rewords a run's result, as for an app


def cosaw_flow(name: str) -> Callable[[Callable[P, Outcome]], Flow[P, Outcome]]:
    """Make a function a Prefect flow that takes every setting as a parameter."""
    # Tasks wait for one another, so any limit on threads could deadlock. `agents` is the limit.
    runner: Any = ThreadPoolTaskRunner(max_workers=sys.maxsize)
    decorate = flow(name=name, persist_result=False, task_runner=runner)
    return lambda function: decorate(_with_settings(function))


def _with_settings(function: Callable[P, Outcome]) -> Callable[P, Outcome]:
    """Turn `**settings` into one optional parameter for each setting, as Prefect's forms need."""
    kinds: dict[str, Any] = {"model": str, "effort": str, "api": str}
    kinds |= {name: _loose(field.annotation) for name, field in Settings.model_fields.items()}
    signature = inspect.signature(function)
    named = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    named += [
        inspect.Parameter(name, named[-1].kind, default=None, annotation=kind | None)
        for name, kind in kinds.items()
        if name not in signature.parameters
    ]

    widened = signature.replace(parameters=named)

    def call(*args: Any, **kwargs: Any) -> Outcome:
        hush()
        return function(**widened.bind(*args, **kwargs).arguments)  # type: ignore[call-arg]

    update_wrapper(call, function)
    call.__signature__ = widened  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in named}
    return call


def _loose(kind: Any) -> Any:
    """Settings are checked where they are loaded, which has the better messages."""
    if get_origin(kind) in (dict, list):
        return dict[str, Any] if get_origin(kind) is dict else list[Any]
    return int | str if kind is ByteSize else kind


def complete(request: BuildRequest, project: str | None) -> BuildRequest:
    """Add what Prefect knows to a flow's request: the project block, and a retry from the UI."""
    repo = str(request.repo)
    if without_keys(request.given) != request.given:
        raise InputError(
            "A key in a parameter shows in the UI. Put it in a cosaw provider block, and "
            "`headers` in your own settings file."
        )
    if is_deployment_run() and not (
        is_url(repo) or repo.startswith("~") or Path(repo).is_absolute()
    ):
        raise InputError(
            "A deployment runs in its own folder. Give `repo` as an absolute path or a git URL."
        )
    blocks = block_settings(project)
    if earlier := _retried(repo):
        run, failed = earlier
        request = BuildRequest(repo, run=run, retry=failed, plan_only=request.plan_only)
    return replace(request, blocks=blocks)


def _retried(repo: str) -> tuple[str, list[str]] | None:
    """For a flow run that is being retried or resumed: its run, and the phases that had failed."""
    context = FlowRunContext.get()
    if context is None or context.flow_run is None or not has_run_before(context.flow_run):
        return None
    path = locate(repo)
    for name in reversed(runs.run_ids(path)):
        with closing(runs.find(path, name)) as store:
            if has_driven(context.flow_run, store):
                failed = [f.id for f in store.phases() if f.state == "failed" and not f.fault]
                return name, failed
    return None


def run_workflow(run: Run, workflow: Callable[[], None], adapt: Adapt | None = None) -> Outcome:
    """Run a flow's steps on an open run, show them in the UI, and return the flow's outcome."""
    hush()
    # Prefect has put in its own handler for SIGTERM, which would not let the run tidy up.
    with interruptible(run.stop), watching(run), asking(run):
        with concluding(run):
            workflow()
        result = result_of(run)
        return _final_state(run, adapt(result) if adapt else result)


def run_here(
    flow: Flow[..., Outcome],
    parameters: dict[str, Any],
    run: Run,
    workflow: Callable[[], None],
    adapt: Adapt | None = None,
) -> None:
    """Run a flow's steps in this process, as a run of `flow` that shows `parameters`.

    A retry from the UI gets those, and finds the rest in the store.
    """
    direct.call(flow, parameters, run_name(run), lambda: run_workflow(run, workflow, adapt))


def repo_parameter(run: Run) -> str:
    """The run's repository, as a flow in another folder can find it."""
    return str(run.request.repo if is_url(run.request.repo) else run.store.repo)


def _final_state(run: Run, result: Result) -> Outcome:
    message = publishers[run.id].redact(f"{result.reason}\nNext: {result.next}")
    if isinstance(run.failure, Cancelled):
        return states.Cancelled(message=message)
    if result.ok:
        return result
    return states.Failed(name="Stopped" if result.state == "stopped" else "Failed", message=message)
