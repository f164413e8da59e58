"""Where the planner's commands run: on the base, and where they can, while it thinks."""

from concurrent.futures import Future
from contextlib import ExitStack, suppress

from cosaw.errors import CosawError
from cosaw.run.environment import planning_trial, try_check, try_hooks
from cosaw.run.run import Run
from cosaw.sandbox.base import Completed, Sandbox


class PlannerSandbox:
    """One run's `BaseSandbox`. A new set-up ends the workspaces of the last, so they take turns."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._commands: tuple[str | None, str | None] = (None, None)  # the last that were tried
        self._started: Future[Completed | None] | None = None
        self._shell: Sandbox | None = None
        self._resources = ExitStack()

    @property
    def description(self) -> str:
        try:
            return self._run.describe_sandbox()
        except CosawError:  # it is raised again if a command has to run
            return ""

    def start(self, setup: str | None, verify: str | None) -> None:
        self._turn_to(setup, verify)
        run, workspaces = self._run, planning_trial(self._run, setup, verify).workspaces

        def work() -> Completed | None:
            if verify:
                return try_check(run, setup, verify)
            with workspaces.throwaway(run.base, run.stop):
                return None

        self._started = run.in_background("set-up", work)

    def check(self, setup: str | None, verify: str) -> Completed:
        return self._turn_to(setup, verify) or try_check(self._run, setup, verify)

    def try_hooks(self, setup: str | None, verify: str | None) -> None:
        self._turn_to(setup, verify)
        try_hooks(self._run, setup, verify)

    def shell(self, setup: str | None) -> Sandbox:
        if setup != self._commands[0]:
            self._turn_to(setup, None)
        if not self._shell:
            run, workspaces = self._run, planning_trial(self._run, *self._commands).workspaces
            copy = self._resources.enter_context(workspaces.throwaway(run.base, run.stop))
            self._shell = copy.sandbox
        return self._shell

    def close_shell(self) -> None:
        self._shell = None
        self._resources.close()

    def wait(self) -> Completed | None:
        """The result of what was started. A caller that finds none runs it again, for the error."""
        started, self._started = self._started, None
        with suppress(CosawError):
            return self._run.stop.result(started) if started else None
        self._run.stop.check()
        return None

    def _turn_to(self, setup: str | None, verify: str | None) -> Completed | None:
        """Make way for these commands. Returns their result, if it is they that were started."""
        result = self.wait()
        if (setup, verify) == self._commands:
            return result
        self.close_shell()
        self._commands = setup, verify
        return None
