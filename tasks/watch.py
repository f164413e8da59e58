"""Keeping the Prefect UI in step with a run, and the run in step with the UI."""

import logging
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.states import Crashed

from cosaw.errors import Cancelled
from cosaw.prefect_adapter import undocumented
from cosaw.prefect_adapter.publisher import PrefectPublisher, current_task_run, publishers
from cosaw.run.run import Run
from cosaw.store.records import Event
from cosaw.store.runs import is_followed
from cosaw.store.store import Store
from cosaw.tasks.dashboard import Dashboard
from cosaw.text import clip, one_line

PATIENCE = 5  # seconds that the end of a run waits for a server that takes nothing

_EARLIER = "flow-runs"  # in the store: an empty file for each one before the latest
# The kinds of event whose text says what they are
_PLAIN = ("info", "note", "stage", "review", "approval", "decision", "prompt")
_LEVELS = {
    "failed": logging.ERROR,
    **dict.fromkeys(("over-budget", "retry", "flaky", "skipped", "note"), logging.WARNING),
}
_EVENTS = {
    "landed": "cosaw.phase.landed",
    "failed": "cosaw.phase.failed",
    "approval": "cosaw.run.waiting",
    "asking": "cosaw.run.question",
    "over-budget": "cosaw.run.over-budget",
}


def run_name(run: Run) -> str:
    """The flow run is named after the first line of its goal."""
    goal = run.store.run.goal.strip().lstrip("# ").partition("\n")[0]
    return one_line(goal, 80) or f"Build {one_line(run.store.repo.name, 60)}"


def has_driven(flow_run: FlowRun, store: Store) -> bool:
    """Also if the run has been resumed since, as another flow run."""
    return store.run.flow_run == str(flow_run.id) or store.read(f"{_EARLIER}/{flow_run.id}") == ""


@contextmanager
def watching(run: Run) -> Iterator[None]:
    """Show the run in the UI during the block. All requests are made on the publisher's thread."""
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    flow_run, earlier = context.flow_run, run.store.run.flow_run
    publisher = PrefectPublisher(get_client(sync_client=True), flow_run, _secrets(run))
    watch = _Watch(run, publisher, context, earlier)
    dashboard = Dashboard(run, publisher)
    publisher.periodic_jobs += [watch.relay, watch.look_for_cancel, watch.tidy, dashboard.refresh]
    url = publisher.server.link(flow_run.id) if publisher.server.ui_url else None
    if earlier:
        run.store.write(f"{_EARLIER}/{earlier}", "")
    run.store.update_run(flow_run=str(flow_run.id), url=url)
    publishers[run.id] = publisher
    run.listeners += [watch.hear, dashboard.notice]
    try:
        with publisher.working(PATIENCE), undocumented.unsuspendable(context):
            if url:
                run.emit("info", f"Watch it at {url}")
            yield
    finally:
        run.listeners.remove(watch.hear)
        run.listeners.remove(dashboard.notice)
        del publishers[run.id]


class _Watch:
    """The publisher's periodic jobs for one run: logs, events, and Cancel or Pause in the UI."""

    def __init__(
        self, run: Run, publisher: PrefectPublisher, context: FlowRunContext, earlier: str | None
    ) -> None:
        flow_run = context.flow_run
        assert flow_run is not None
        self._run, self._publisher, self._flow_run = run, publisher, flow_run
        # A flow run that follows the pull request lives on, though it has let go of the run.
        alive = earlier == str(flow_run.id) or is_followed(run.store)
        self._earlier = None if alive else earlier
        self._named = flow_run.name
        self._context = context
        self._heard: deque[tuple[Event, UUID | None]] = deque()
        self._logger = get_run_logger()

    def hear(self, event: Event) -> None:
        """Only queue the event: the thread that emits it may not be in the flow's context."""
        self._heard.append((event, current_task_run()))

    def relay(self, last: bool) -> None:
        while self._heard:
            self._relay(*self._heard.popleft())
        if last and (ending := self._run.store.run.ending):
            self._emit(f"cosaw.run.{ending}", self._run.store.run.reason)

    def _relay(self, event: Event, task_run: UUID | None) -> None:
        text = clip(self._publisher.redact(event.text), 3000)
        kind = "" if event.kind in _PLAIN else event.kind
        line = ": ".join(filter(None, (event.phase, kind, text)))
        level = _LEVELS.get(event.kind, logging.INFO)
        self._publisher.log(level, line, event.at, task_run)
        self._logger.log(level, "%s", line, extra={"send_to_api": False})  # a worker's console
        if name := _EVENTS.get(event.kind):
            self._emit(name, text, event.phase)

    def _emit(self, name: str, text: str, phase: str | None = None) -> None:
        record = self._run.store.run
        emit_event(
            name,
            resource={
                "prefect.resource.id": f"cosaw.run.{record.id}",
                "prefect.resource.name": self._publisher.redact(run_name(self._run)),
                "cosaw.repo": str(self._run.store.repo),
            },
            payload={
                "run": record.id,
                "phase": phase,
                "text": clip(self._publisher.redact(text), 1000),
                "url": record.url,
                "pull_request": record.pull_request,
            },
        )

    def look_for_cancel(self, last: bool) -> None:
        if last or self._run.stop.reason is not None:
            return
        state = self._publisher.client.read_flow_run(self._flow_run.id).state
        if state and (state.is_cancelling() or state.is_cancelled()):
            self._run.stop.set(Cancelled("The run was cancelled in Prefect."))
        elif state and state.name == "Suspended":
            undocumented.end_as_suspended(self._context, state)
            self._run.stop.set(Cancelled("The run was suspended in Prefect."))

    def tidy(self, last: bool) -> None:
        """Name the flow run, and end one that a killed process left Running."""
        client = self._publisher.client
        if (name := self._publisher.redact(run_name(self._run))) != self._named:
            client.set_flow_run_name(self._flow_run.id, name)
            self._named = name
        if self._earlier:
            with suppress(ObjectNotFound):
                state = client.read_flow_run(UUID(self._earlier)).state
                if state and not (state.is_final() or state.is_scheduled()):
                    message = f"Its process ended. The run went on as {self._flow_run.id}."
                    client.set_flow_run_state(UUID(self._earlier), Crashed(message=message), True)
            self._earlier = None


def _secrets(run: Run) -> Iterator[str]:
    api = get_current_settings().api
    keys = [api.key, api.auth_string, *(e.api_key for e in run.settings.models.values())]
    yield from (secret for each in run.settings.models.values() for secret in each.secrets)
    yield from (key.get_secret_value() for key in keys if key)
    for name, value in [*os.environ.items(), *run.settings.env.items()]:
        if name.upper().endswith(("_KEY", "TOKEN", "SECRET", "PASSWORD")):
            yield value
