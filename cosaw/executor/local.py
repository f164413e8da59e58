"""The executor for agents on this host. A worker of a pool uses it too."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from cosaw.agents.base import AgentContext, AgentFactory, AgentRequest
from cosaw.agents.builtin import BuiltinAgents
from cosaw.agents.supervisor import Supervisor
from cosaw.agents.tmux import Tmux
from cosaw.agents.tools.external import ExternalTools
from cosaw.executor.base import AgentServices, AgentSession
from cosaw.executor.hand_in import AgentResult, hand_in, inherit_left_out, work_and_follow_up
from cosaw.git.change import Changes
from cosaw.prompts import render
from cosaw.stop import Stop
from cosaw.store.bus import Bus
from cosaw.text import clip
from cosaw.workspace.workspace import Workspace
from cosaw.workspace.workspaces import Workspaces


def make_agents(services: AgentServices, tmux: Tmux | None) -> AgentFactory:
    """The kind of agent that the settings name. Raises `InputError` if it could not start."""
    settings, model_client = services.settings, services.model_client
    if settings.agent == "builtin":
        return BuiltinAgents(
            model_client, services.query_runner, settings, tmux, services.store.bus
        )
    # The others need the MCP library, which is slow to import.
    if settings.agent == "claude":
        from cosaw.agents.claude.agents import ClaudeAgents

        return ClaudeAgents(model_client, settings, tmux, services.run, services.query_runner)
    from cosaw.agents.codex import CodexDriver
    from cosaw.agents.command import CommandAgents, CommandDriver

    driver = CodexDriver if settings.agent == "codex" else CommandDriver
    return CommandAgents(model_client, settings, tmux, services.run, driver)


class LocalExecutor:
    """The executor that runs agents on this host."""

    def __init__(
        self, services: AgentServices, workspaces: Workspaces, external_tools: ExternalTools
    ) -> None:
        self.external_tools = external_tools
        self.services = services
        self.workspaces = workspaces
        self.changes = Changes(services.git)
        self.bus = Bus(services.store.bus)
        self._tmux = services.tmux()
        self.agents = make_agents(services, self._tmux)
        if unmetered := getattr(self.agents, "unmetered", None):
            services.note(unmetered)

    def session(
        self, phase: str, number: int, mounts: tuple[Path, ...], stop: Stop
    ) -> AgentSession:
        return LocalSession(self, phase, self.services.store.session(phase, number), mounts, stop)

    def close(self) -> None:
        self.agents.close()
        if self._tmux:
            self._tmux.close()


@dataclass
class LocalSession:
    """An agent and its workspace on this host, both made when they are first needed."""

    executor: LocalExecutor
    phase: str
    folder: Path
    mounts: tuple[Path, ...]
    stop: Stop
    _place: tuple[Workspace, Supervisor] | None = None
    _holds: tuple[str, str] | None = None  # the worktree's base and tree; None while it changes
    _working: bool = False

    def prepare(self, commit: str) -> None:
        if self._place:
            return
        executor, services = self.executor, self.executor.services
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as undo:
            mounts = (*executor.agents.mounts, *self.mounts)
            workspace = executor.workspaces.open(
                self.phase, commit, self.stop, mounts=mounts, socket=executor.agents.socket
            )
            undo.enter_context(closing(workspace))
            mailbox, log = executor.bus.mailbox(self.phase), services.store.log(self.phase)
            tools = executor.external_tools.offered(self.phase, self.stop)
            agent_context = AgentContext(
                self.phase,
                workspace,
                self.folder,
                log,
                mailbox,
                self._consult,
                self.stop,
                tools,
                attachments=services.store.attachments,
            )
            self._place = workspace, executor.agents.create(agent_context)
            undo.pop_all()
        self._holds = commit, executor.changes.tree(commit)

    def work(self, request: AgentRequest, ready: Callable[[], object]) -> AgentResult:
        self.prepare(request.base)
        assert self._place
        workspace, agent = self._place
        if self._holds != (request.base, self.executor.changes.tree(request.start)):
            workspace.checkout(request.base, request.start)
        services = self.executor.services
        workspace.keep_on(inherit_left_out(services.git, services.run, request))
        self._holds, self._working = None, True
        ready()
        if failed := workspace.setup_failure:
            warning = render("run/setup_failed", output=clip(failed.output, 300).strip())
            request = request.model_copy(update={"brief": f"{request.brief}\n\n{warning}"})
        outcome = work_and_follow_up(agent, workspace, request, self.folder)
        work = hand_in(workspace, services.run, request, outcome)
        self._holds = request.base, work.tree
        return work

    def unfinished(self) -> str | None:
        return self._place[0].snapshot().tree if self._place and self._working else None

    def close(self, keep: bool = False) -> None:
        if self._place:
            (workspace, agent), self._place = self._place, None
            try:
                agent.close()
            finally:
                workspace.close(keep)

    def _consult(self, persona: str, question: str) -> str:
        assert self._place
        tree = self._place[0].snapshot().tree
        return self.executor.services.consult(self.phase, persona, question, tree, self.stop)
