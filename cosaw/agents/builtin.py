"""cosaw's own coding agent. Its loop runs here, and only its commands run in the sandbox."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cosaw.agents.base import AgentContext, AgentRequest, AttemptFailed
from cosaw.agents.supervisor import Supervisor
from cosaw.agents.tmux import Tmux
from cosaw.agents.tools.editing import editing_tools
from cosaw.config.settings import Settings
from cosaw.context.conversation import Conversation, ConversationConfig
from cosaw.context.explorer import explorer_tool
from cosaw.context.files import StoppableFiles
from cosaw.context.history import History
from cosaw.context.query import QueryRunner
from cosaw.context.reading import reading_tools
from cosaw.context.transcript import Transcript
from cosaw.model.client import ModelClient
from cosaw.model.errors import EmptyReply
from cosaw.model.keep_alive import CACHE_SECONDS, SENT_BACK, CacheKeepAlive, worthwhile
from cosaw.model.ledger import Caller
from cosaw.prompts import render

_CUTS = 4
_REPEATABLE = ("write", "install", "consult", "ask", "blocked", "dispute")


@dataclass
class BuiltinAgents:
    """Makes the built-in agents of one run."""

    model_client: ModelClient
    query_runner: QueryRunner
    settings: Settings
    tmux: Tmux | None
    bus_folder: Path
    cache_seconds: float = CACHE_SECONDS
    mounts: tuple[Path, ...] = ()
    socket: Path | None = None

    def create(self, agent_context: AgentContext) -> Supervisor:
        return Supervisor(agent_context, self.settings, partial(BuiltinDriver, self), self.tmux)

    def close(self) -> None:
        """Each agent is closed by whoever created it, and they share nothing."""


class BuiltinDriver:
    """Runs the conversation. The transcript is its only memory, so a resume is nothing special."""

    interactive = True

    def __init__(self, agents: BuiltinAgents, supervisor: Supervisor) -> None:
        self._agents, self._supervisor = agents, supervisor
        self._context = context = supervisor.context
        self._keep_alive = CacheKeepAlive(agents.cache_seconds)
        files, settings = supervisor.files, agents.settings
        readable = StoppableFiles(files, context.stop)
        read, search, _ = reading_tools(readable, limit=settings.context // 8)
        explore = explorer_tool(agents.query_runner, files, settings, context.phase, context.stop)
        shared = supervisor.tools
        self._tools = [shared.bash, read, search, *editing_tools(files), explore, *shared.tools]

    @property
    def marks(self) -> Mapping[str, Any]:
        return self._history.marks

    @property
    def usage(self) -> tuple[int, int]:
        return self._history.turns, self._history.read

    @property
    def replied(self) -> bool:
        return self._history.replied

    @contextmanager
    def serving(self, request: AgentRequest) -> Iterator[None]:
        name = f"{request.phase}#{request.session}"
        self._caller = Caller("agent", "agent", name, request.phase, request.strong)
        config = ConversationConfig(
            self._agents.model_client,
            self._caller,
            render("agent/system"),
            self._tools,
            self._agents.settings.context,
            self._context.stop,
            _REPEATABLE,
        )
        path = self._context.folder / f"transcript-{request.session}.jsonl"
        with closing(Transcript(path)) as transcript:
            self._history: History = History(transcript)
            self._conversation = Conversation(config, self._history, self._supervisor.log)
            try:
                yield
            finally:
                self._keep_alive.release()
            if self.marks[f"outcome {request.key}"]["status"] == "complete":
                self._keep_warm(1 if request.draft else SENT_BACK)

    def begin(self, request: AgentRequest, **marks: Any) -> None:
        conversation, compactor = self._conversation, self._conversation.compactor
        if not self._history.messages:
            shared = compactor.bounded(request.shared, compactor.limit // 5)
            conversation.open(shared, compactor.bounded(request.brief, compactor.limit // 4))
        if self._history.calls:
            conversation.act()
        self._return_cheaply()
        if request.feedback.strip():
            text = render("agent/feedback", feedback=request.feedback)
            conversation.tell(text, pin="feedback", anew=True, **marks)
        else:
            self.tell("", **marks)

    def tell(self, text: str, pin: str | None = None, **marks: Any) -> None:
        if text:
            self._conversation.tell(text, pin, **marks)
        else:
            self._history.record("mark", marks=marks)

    def step(self, request: AgentRequest) -> str | None:
        conversation, history = self._conversation, self._history
        if not history.replied:
            if history.cuts >= _CUTS:
                why = f"{_CUTS} replies in a row were cut off. Split the phase."
                raise AttemptFailed(why, "cut_off")
            self._return_cheaply()
            self._keep_alive.release()
            try:
                conversation.ask()
            except EmptyReply:
                return ""
        if history.calls and not conversation.cut:
            self._keep_warm(1)
            conversation.run_tools()
            self._supervisor.observe(conversation.steps())
        return conversation.act()

    def close(self) -> None:
        self._keep_alive.release()

    def _return_cheaply(self) -> None:
        """With the cache gone, every token costs a write again, so leave the old ones behind."""
        history, compactor = self._history, self._conversation.compactor
        cold = history.sent.cached and self._keep_alive.lost(history.sent.at)
        if cold and history.size - history.floor > compactor.limit // 10:
            if history.replied:
                compactor.hand_over()  # its final message serves as the notes
            elif self._keep_alive.lost(history.answered):  # not just after a reply that took long
                compactor.mask(history.size)

    def _keep_warm(self, chance: float) -> None:
        model_client, caller, sent = self._agents.model_client, self._caller, self._history.sent
        if sent.cached:
            request = self._conversation.request(sent.messages)
            self._keep_alive.keep(
                sent.at,
                lambda stop: model_client.refresh(caller, **request, stop=stop),
                worthwhile(model_client.price(caller.model_role), chance),
                self._context.stop,
            )
