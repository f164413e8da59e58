"""Waiting for a worker, or for the server, without becoming deaf to a stop."""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from typing import TypeVar

from cosaw.background import in_background
from cosaw.clock import awake
from cosaw.errors import Stopped
from cosaw.executor.base import AgentServices
from cosaw.stop import Stop

T = TypeVar("T")

_WORTH_TELLING = 30  # seconds; a worker looks for work every ten


def in_thread(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name="remote", daemon=True)
    thread.start()
    return thread


def stoppably(work: Callable[[], T], stop: Stop) -> T:
    """A request that is under way gets a second more, so that what it made can be ended."""
    future = in_background(work, "remote")
    try:
        return stop.result(future)
    except Exception:
        if wait([future], 1).done:
            return future.result()
        raise


class PickupWatch:
    """A watch on how long offers lie untaken. It rests while workers are busy with others."""

    def __init__(self, services: AgentServices) -> None:
        self._pool, self._wait = services.settings.pool, services.settings.pool_wait
        self._emit = services.emit
        self._busy = 0.0
        self._told = False

    def busy(self) -> None:
        self._busy, self._told = awake(), False

    def check(self, offered: float) -> None:
        waited = awake() - max(offered, self._busy)
        what = f"No worker of the pool {self._pool!r} has taken an attempt in {waited:.0f} s."
        how = f"Start one with `prefect worker start --pool {self._pool}`"
        if waited > self._wait:
            raise Stopped(f"{what} {how}, then resume. If they are all busy, raise `pool_wait`.")
        if waited > min(_WORTH_TELLING, self._wait / 2) and not self._told:
            self._told = True
            self._emit("info", f"{what} {how}. The build waits {self._wait:.0f} s in all.", None)
