"""`--agent claude`: Claude Code, a fresh instance for each phase and after each hand-over."""

from functools import partial

from cosaw.agents.base import AgentContext
from cosaw.agents.claude import login
from cosaw.agents.claude.agent import ClaudeDriver
from cosaw.agents.claude.binary import find_binary
from cosaw.agents.claude.process import ClaudeConfig
from cosaw.agents.supervisor import Supervisor
from cosaw.agents.tmux import Tmux
from cosaw.config.settings import Settings
from cosaw.context.query import QueryRunner
from cosaw.errors import InputError
from cosaw.model.client import ModelClient
from cosaw.model.gateway.endpoint import Gateway

_SMALLEST_CONTEXT = 20_000


class ClaudeAgents:
    """Makes the Claude Code agents of one run."""

    def __init__(
        self,
        model_client: ModelClient,
        settings: Settings,
        tmux: Tmux | None,
        run: str,
        query_runner: QueryRunner,
    ) -> None:
        if tmux is None or not Tmux.available():
            raise InputError(
                "--agent claude runs Claude Code in tmux. Install tmux and leave the setting "
                "`tmux` on, or use --agent builtin."
            )
        if settings.context < _SMALLEST_CONTEXT:
            raise InputError(f"Claude Code needs a `context` of {_SMALLEST_CONTEXT:,} or more.")
        token = login.login_token() if settings.own_login else None
        if token and not settings.network and settings.sandbox != "host":
            raise InputError(
                "With `own_login`, Claude Code calls Anthropic from inside its sandbox, which "
                "needs the network. Set COSAW_NETWORK=true."
            )
        binary = find_binary(settings, sandboxed=settings.sandbox != "host")
        self._settings = settings
        self._config = ClaudeConfig(Gateway(model_client), query_runner, tmux, binary, token)
        self.mounts = (binary,)
        self.socket = self._config.gateway.socket
        self.unmetered = login.UNMETERED if token else None

    def create(self, agent_context: AgentContext) -> Supervisor:
        return Supervisor(agent_context, self._settings, partial(ClaudeDriver, self._config))

    def close(self) -> None:
        self._config.gateway.close()
