"""One Claude Code process, in a phase's tmux session and sandbox."""

import shlex
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cosaw.agents.claude import login
from cosaw.agents.claude.context_tracker import ContextTracker
from cosaw.agents.claude.editor import Editor
from cosaw.agents.claude.hooks import HOOK_PATH, PAUSE, HookEvent, allow, deny, instead, read_event
from cosaw.agents.claude.launch import launch_environment, launch_options, transcript_name
from cosaw.agents.claude.outputs import shortened, write_shell
from cosaw.agents.claude.terminal import LEAD_IN, Terminal
from cosaw.agents.claude.transcript import ClaudeTranscript, TranscriptReply
from cosaw.agents.supervisor import Supervisor
from cosaw.agents.tmux import Tmux
from cosaw.agents.tool_endpoint import ToolEndpoint
from cosaw.clock import awake
from cosaw.context.compaction import masked_at_most
from cosaw.context.density import weight
from cosaw.context.progress import Step
from cosaw.context.query import QueryRunner
from cosaw.context.shorten import describe
from cosaw.errors import ModelError
from cosaw.model.gateway.endpoint import Gateway
from cosaw.model.gateway.http_server import Exchange, HttpError
from cosaw.model.ledger import Caller
from cosaw.model.messages import Json
from cosaw.prompts import render
from cosaw.sandbox.base import Sandbox

_TOOLS = ("Bash", "Read", "Write", "Edit")
_PATIENCE = 90  # seconds on a screen without a composer
_LOOK = 0.5
_LOGIN_CACHE = 3600  # seconds
_OVERHEAD = 4_500  # tokens of tools and of Claude Code's own reminders


@dataclass
class ClaudeConfig:
    """What all of a run's Claude Code sessions have in common."""

    gateway: Gateway
    query_runner: QueryRunner
    tmux: Tmux
    binary: Path
    login: str | None
    shared: str | None = None  # `AgentRequest.shared`, once any agent has had a request


class ClaudeProcess:
    """A running Claude Code. `say` runs on the agent's thread, and the hooks on the gateway's."""

    def __init__(
        self,
        config: ClaudeConfig,
        supervisor: Supervisor,
        tool_endpoint: ToolEndpoint,
        id: str,
        caller: Caller,
        system: str,
        turn_taken: Callable[[list[Step]], bool],
    ) -> None:
        """`turn_taken` is given the calls of each turn, and says whether to pause there."""
        context, self._settings, self._log = supervisor.context, supervisor.settings, supervisor.log
        self.caller, self.system = caller, system
        self.steps: deque[str] = deque(maxlen=30)
        self._config, self._tool_endpoint, self._turn_taken = config, tool_endpoint, turn_taken
        self._patience = min(_PATIENCE, self._settings.stall_timeout)
        self._succeeded: set[str] = set()  # of this turn's calls
        self._endings: deque[HookEvent] = deque()
        self._speaking = self._acknowledged = self._words_only = False
        self._answered, self._looked, self._heard = 0, 0.0, 0.0
        self._safe_dir = tool_endpoint.safe_dir(f"claude-{id}")
        with ExitStack() as cleanup:
            self._stop = cleanup.enter_context(context.stop.child())
            copy = context.folder / f"{id}.jsonl"
            self.transcript = ClaudeTranscript(
                self._safe_dir, transcript_name(id), copy, self._replied
            )
            # After a crash, the sandbox may hold a few lines that the copy lacks.
            self.transcript.finish()
            self._safe_dir.clear()
            cleanup.callback(self._safe_dir.clear)
            cleanup.callback(self.transcript.finish)
            opening = _OVERHEAD + weight(system)
            self.tracker = ContextTracker(
                self.transcript, self._settings.context, opening, self._stop
            )
            self._editor = Editor(tool_endpoint.safe_dir("home"), id, self._settings.context)
            self._ticket = tool_endpoint.admit(caller, self._stop, self._route)
            self._ticket.edit = self._editor.edit
            cleanup.callback(config.tmux.end, context.phase)
            cleanup.callback(self._ticket.revoke)
            pane = config.tmux.start(context.phase, self._command(id, context.workspace.sandbox))
            self._terminal = Terminal(pane, self._patience, self._pause)
            self._cleanup = cleanup.pop_all()

    @property
    def alive(self) -> bool:
        return self._terminal.alive()

    def cold(self, since: float) -> bool:
        """Whether the cache has lost a context that was last used at that time."""
        if self._config.login:
            return time.time() > since + _LOGIN_CACHE
        return self._ticket.keep_alive.lost(since)

    def say(self, text: str, *, words_only: bool = False) -> str | None:
        """Deliver the text. The agent's final message, or None if it was paused before one."""
        if "\t" in text:
            exact = self._safe_dir.write(f"message-{len(self.transcript.replies)}.md", text)
            text += "\n\n" + render("outside/tabs", path=exact)
        self._endings.clear()
        self._speaking, self._acknowledged, self._words_only = True, False, words_only
        self._answered = len(self.transcript.replies)
        self.tracker.told(text)
        try:
            self._terminal.wait_until(
                self._tool_endpoint.tools.listed.is_set, "did not ask for its tools"
            )
            self._terminal.submit(text, lambda: self._acknowledged)
            self._heard = awake()
            while not self._endings:
                self._pause(0.02)
        finally:
            self._speaking = False
        return self._words(self._endings.popleft())

    def mask(self, following: str) -> tuple[str, int] | None:
        """The words that mask old output once said, and the tokens gained, if those are enough."""
        freed, words = self._editor.gain(), self._editor.notice
        left = self.tracker.size - freed + weight(words + following)
        if not freed or left > masked_at_most(self._settings.context, self.tracker.mark):
            return None
        self._log.remark(f"Masking old output in a context of {self.tracker.size:,} tokens.")
        self.tracker.masked(freed)
        return words, freed

    def close(self) -> None:
        self._cleanup.close()

    def _command(self, id: str, sandbox: Sandbox) -> list[str]:
        settings, url, token = self._settings, self._tool_endpoint.url, self._ticket.token
        endpoint = self._config.gateway.model_client.endpoint(self.caller)
        env = launch_environment(self._safe_dir) | {
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(min(settings.context // 5, 32_000)),
            "CLAUDE_CODE_SHELL": write_shell(self._safe_dir, self.tracker.largest),
            "BASH_MAX_OUTPUT_LENGTH": str(self.tracker.largest),
            "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": str(self.tracker.largest * 3 // 10),
        }
        if self._config.login:
            env |= {"ANTHROPIC_BASE_URL": endpoint.base_url, login.LOGIN: self._config.login}
        else:
            # The gateway has retried already, unless a stream broke midway.
            env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": token}
            env["API_TIMEOUT_MS"] = str(int(1000 * (settings.quota_wait + settings.stall_timeout)))
        if resumed := bool(self.transcript.replies):
            self.transcript.restore()
        self._tool_endpoint.tools.listed.clear()
        options = launch_options(
            self._safe_dir, sandbox.workdir, url, token, endpoint.model, self.system, *_TOOLS
        )
        command = [
            str(self._config.binary),
            *options,
            "--resume" if resumed else "--session-id",
            id,
        ]
        return sandbox.terminal(f"exec {shlex.join(command)}", env)

    def _pause(self, seconds: float) -> None:
        """Wait, and raise whatever has gone wrong meanwhile."""
        self._stop.sleep(seconds)
        self._check()
        now = awake()
        if now < self._looked + _LOOK:
            return
        self._looked = now
        self._terminal.check_alive()
        self.transcript.sync()
        if self._tool_endpoint.busy or not self._acknowledged:
            self._heard = now
        quiet = now - self._heard
        if quiet > self._patience and not self._terminal.known():
            raise self._terminal.stuck("shows a screen that cosaw does not know")
        if quiet > self._settings.stall_timeout:
            raise self._terminal.stuck(f"did nothing for {quiet:.0f} s")

    def _check(self) -> None:
        self._stop.check()
        self._tool_endpoint.check(self._ticket)

    def _words(self, ending: HookEvent) -> str | None:
        if ending.hook_event_name == "Stop":
            self.transcript.wait_for(
                lambda last: len(self.transcript.replies) > self._answered, self._stop
            )
            self.tracker.measure()
            # What has been paid for is used, even if it was the last that the budget allowed.
            return ending.last_assistant_message
        self._check()
        if ending.hook_event_name != "StopFailure":
            return None
        if isinstance(failure := ending.failure(), ModelError):
            raise self._terminal.stuck(f"got no answer from the model ({ending.error[:50]})")
        raise failure

    def _replied(self, reply: TranscriptReply) -> None:
        self._heard = awake()
        self._log.text(reply.text and reply.text + "\n")
        if self._config.login:
            login.charge(self._config.gateway.model_client, self.caller, reply, self._stop)

    def _route(self, exchange: Exchange) -> None:
        if exchange.route != HOOK_PATH:
            self._tool_endpoint.route(exchange)
            return
        event = read_event(exchange)
        try:
            reply = self._hook(event)
        except Exception as error:
            # Claude Code carries on past a hook that fails, as on a full disk. The work must not.
            self._stop.set(error)
            raise HttpError(500, "The hook failed.") from error
        exchange.send_json(reply)

    def _hook(self, event: HookEvent) -> Json:
        self._heard = awake()
        if event.hook_event_name == "PostToolUse":
            self._succeeded.add(event.tool_use_id)
        match event.hook_event_name:
            case "UserPromptSubmit" if not self._speaking or self._stop.reason:
                return {"decision": "block", "reason": "The agent is not at work. Use cosaw send."}
            case _ if not self._speaking:
                return PAUSE
            case "UserPromptSubmit" if LEAD_IN in event.prompt:
                self._acknowledged = True
            case "PreToolUse":
                return self._permit(event)
            case "PermissionRequest":
                return allow()
            case "PostToolUse" if trimmed := shortened(event, self._safe_dir, self.tracker.largest):
                event.tool_response = trimmed
                self.tracker.ran(event.output)
                return instead(trimmed)
            case "PostToolUse" | "PostToolUseFailure":
                self.tracker.ran(event.error or event.output)
            case "PostToolBatch":
                return self._batch_ended(event)
            case "Stop":
                self._turn_taken([])
                self._endings.append(event)
            case "StopFailure":
                self._endings.append(event)
        return {}

    def _permit(self, call: HookEvent) -> Json:
        reads = call.name in ("Bash", "Read", "search", "install", "consult", "explore")
        if self._words_only or (reads and not self.tracker.admits(call)):
            return deny(render("outside/full"))
        if call.tool_input.get("allow_large"):
            return deny(render("outside/in_parts"))
        return {}

    def _batch_ended(self, event: HookEvent) -> Json:
        self.tracker.batch_ended(event.tool_calls)
        self._answered = len(self.transcript.replies)
        for call in event.tool_calls:
            self.steps.append(describe(call.block, 200))
            self._log.call(call.block)
            self._log.output(call.output, failed=False)
        crowded = self.tracker.full or not self.tracker.can_ask
        steps = [
            Step(call.block, call.output, call.tool_use_id not in self._succeeded)
            for call in event.tool_calls
        ]
        self._succeeded.clear()
        if self._turn_taken(steps) or crowded or self._words_only or self._stop.reason:
            self._endings.append(event)
            return PAUSE
        return {}
