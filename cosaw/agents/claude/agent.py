"""One phase's Claude Code: what it is told next, and when it hands over."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from cosaw.agents.base import AgentRequest, AttemptFailed
from cosaw.agents.claude.process import ClaudeConfig, ClaudeProcess
from cosaw.agents.supervisor import Supervisor
from cosaw.agents.tmux_server import Gone
from cosaw.agents.tool_endpoint import ToolEndpoint
from cosaw.context.density import fit, weight
from cosaw.context.explorer import explorer_tool
from cosaw.context.files import StoppableFiles
from cosaw.context.history import FACT
from cosaw.context.progress import Step
from cosaw.context.reading import reading_tools
from cosaw.errors import InputError
from cosaw.files import write_atomically
from cosaw.model.errors import ContextOverflow
from cosaw.model.ledger import Caller
from cosaw.prompts import render
from cosaw.store.bus import Message
from cosaw.text import tokens


class ClaudeState(BaseModel):
    """What it takes, with the transcript, to carry on in another process."""

    session: str = Field(default_factory=lambda: str(uuid.uuid4()))
    marks: dict[str, Any] = {}
    pending: str = ""  # what is being said, or is to be said next
    queued: list[tuple[str, str]] = []  # the supervisor's texts, with their pins, to go with it
    delivering: int = 0  # how many of those are being said
    replies: int = 0  # how many the session had before that
    handing_over: bool = False
    freed: int = 0  # tokens that were masked since the last reply, whose usage still counts them
    turns: int = 0
    read: int = 0  # tokens of tool output
    ended: float = 0

    # What a fresh context is told
    pinned: list[tuple[str, str]] = []
    facts: list[str] = []
    notes: str = ""
    last_words: str = ""

    @classmethod
    def load(cls, file: Path) -> Self:
        """Also reads older stores, which have the supervisor's part in fields of its own."""
        old = json.loads(file.read_bytes())
        if "marks" not in old:
            marks = {"round": old["round"], "nudges": old["nudges"], "blocked": "", "dispute": ""}
            old["marks"] = marks | old["said"] | {f"outcome {old['round']}": old["outcome"]}
            for new, name in (("queued", "unread"), ("pinned", "mail")):
                mail = (Message(*fields) for fields in old[name])
                old[new] = [("user", render("agent/mail", messages=[each])) for each in mail]
        return cls.model_validate(old)


class ClaudeDriver:
    """Types into Claude Code, and replaces it with a fresh one when its context is full."""

    interactive, replied = True, False

    def __init__(self, config: ClaudeConfig, supervisor: Supervisor) -> None:
        self._config, self._supervisor = config, supervisor
        self._context = context = supervisor.context
        self._settings, self._log, files = supervisor.settings, supervisor.log, supervisor.files
        self._file = context.folder / "state.json"
        self._lock = threading.RLock()
        self._process: ClaudeProcess | None = None
        kept = self._file.exists()
        self._state = ClaudeState.load(self._file) if kept else ClaudeState()
        self.marks = self._state.marks
        explore = explorer_tool(
            config.query_runner, files, self._settings, context.phase, context.stop
        )
        readable = StoppableFiles(files, context.stop)
        _, search, _ = reading_tools(readable, limit=self._settings.context // 20)
        self._tool_endpoint = ToolEndpoint(config.gateway, supervisor, [search, explore])
        if config.shared is not None and not kept:
            self._open(config.shared, strong=False)

    @property
    def usage(self) -> tuple[int, int]:
        return self._state.turns, self._state.read

    @contextmanager
    def serving(self, request: AgentRequest) -> Iterator[None]:
        self._config.shared, failed = request.shared, True
        try:
            yield
            failed = self.marks[f"outcome {request.key}"]["status"] == "failed"
        finally:
            if failed:
                self._end_process()

    def tell(self, text: str, pin: str | None = None, **marks: Any) -> None:
        with self._changing():
            self.marks.update(marks)
            self._state.queued += [(pin or "", text)] if text else []
            self._state.pinned += [(pin, text)] if pin else []

    def close(self) -> None:
        self._end_process()
        self._tool_endpoint.close()

    def _end_process(self) -> None:
        if process := self._process:
            self._process = None
            process.close()

    def begin(self, request: AgentRequest, **marks: Any) -> None:
        state = self._state
        state.freed = 0
        process = self._open(request.shared, request.strong)
        if (
            state.ended
            and process.cold(state.ended)
            and process.tracker.size > 3 * tokens(process.system + request.brief) + 10_000
        ):
            self._start_afresh(process, "")
        state.pending, state.handing_over = self._feedback(request), False
        state.replies = len(process.transcript.replies) if self._process else 0
        self.tell("", **marks)

    def step(self, request: AgentRequest) -> str | None:
        try:
            words = self._step(request)
        except Gone as error:
            raise AttemptFailed(str(error)) from error
        self._state.ended = time.time()
        self._save()
        return None if self._state.queued else words

    def _step(self, request: AgentRequest) -> str | None:
        """Say the next thing, and deal with the way that Claude Code's turn ends."""
        state = self._state
        self._context.stop.check()
        process = self._open(request.shared, request.strong)
        replies = process.transcript.replies
        if len(replies) > state.replies:
            # A process that died had said it already.
            words = replies[-1].text if replies[-1].final else None
            after = render("outside/resumed")
        else:
            try:
                words, after = self._say(request, process), ""
            except ContextOverflow:
                if not replies:
                    raise
                self._start_afresh(process, "")
                return None
        state.replies, state.freed = len(replies), 0
        if state.handing_over:
            self._make_room(process, words or "")
            return None
        del state.queued[: state.delivering]
        state.pending, state.delivering = after, 0
        return words

    def _say(self, request: AgentRequest, process: ClaudeProcess) -> str | None:
        state, tracker = self._state, process.tracker
        if self._config.login:
            self._config.gateway.model_client.require_tokens()
        with self._changing():
            state.delivering = len(state.queued)
            text = "\n\n".join([state.pending, *self._bounded(state.queued)]).strip()
            text = text or render("outside/go_on")
            if not process.transcript.replies:
                text = self._opening(request, process)
            elif (
                state.handing_over
                or tracker.size + weight(text) > tracker.mark
                or not tracker.can_ask
            ):
                if not tracker.can_ask:
                    raise ContextOverflow("There is no room to ask for a hand-over.")
                state.handing_over = True
                text = render("context/hand_over", words=min(600, self._settings.context // 60))
        self._log.remark(f"Told: {text.partition(chr(10))[0]}")
        return process.say(text, words_only=state.handing_over)

    def _opening(self, request: AgentRequest, process: ClaudeProcess) -> str:
        """The brief, and all that a fresh context must know of the contexts before it."""
        state, share = self._state, self._settings.context // 20
        if process.tracker.size + weight(request.brief) > process.tracker.mark:
            raise InputError(
                f"The brief of phase {request.phase} leaves Claude Code no room to work in a "
                f"context of {self._settings.context:,} tokens. Raise `context` and resume."
            )
        pinned = [self._feedback(request), *self._bounded([*state.pinned, *state.queued])]
        pinned = [text for text in pinned if text]
        if not (state.notes or state.facts or state.last_words or request.feedback):
            return "\n\n".join([request.brief, *pinned])
        carried = render(
            "context/carry_on",
            pinned=pinned,
            facts=fit("\n".join(f"FACT: {fact}" for fact in state.facts), 2 * share),
            notes=fit(state.notes, share),
            last_words=fit(state.last_words, share),
        )
        return f"{request.brief}\n\n{carried}"

    def _make_room(self, process: ClaudeProcess, notes: str) -> None:
        """What was pending gave way to the request for these notes, and is still to be said."""
        state = self._state
        if masked := process.mask(state.pending):
            notice, state.freed = masked
            state.notes = FACT.sub("", notes).strip() or state.notes
            state.pending, state.handing_over = f"{notice}\n\n{state.pending}", False
        else:
            self._start_afresh(process, notes)

    def _start_afresh(self, process: ClaudeProcess, notes: str) -> None:
        state, replies = self._state, process.transcript.replies
        self._log.remark(f"Handing over from a context of {process.tracker.size:,} tokens.")
        self._end_process()
        texts = [*(reply.text for reply in replies), notes]
        state.facts = list(dict.fromkeys([*state.facts, *FACT.findall("\n".join(texts))]))
        if notes:
            state.notes, state.last_words = FACT.sub("", notes).strip(), ""
        else:
            state.last_words = render("outside/last", words=texts[-2], steps=process.steps)
        state.session, state.replies, state.pending = str(uuid.uuid4()), 0, ""
        state.handing_over, state.freed = False, 0

    def _open(self, shared: str, strong: bool) -> ClaudeProcess:
        """The running process, unless it was started ahead of time on a wrong guess, or died."""
        system = render("outside/claude", shared=shared)
        if running := self._process:
            if (running.system, running.caller.strong) == (system, strong) and running.alive:
                return running
            self._end_process()
        phase, id = self._context.phase, self._state.session
        caller = Caller("agent", "agent", f"{phase}/{id[:8]}", phase, strong)
        self._process = ClaudeProcess(
            self._config,
            self._supervisor,
            self._tool_endpoint,
            id,
            caller,
            system,
            self._turn_taken,
        )
        if len(self._process.transcript.replies) == self._state.replies:
            self._process.tracker.masked(self._state.freed)
        return self._process

    def _turn_taken(self, steps: list[Step]) -> bool:
        """Whether to pause. It runs in a hook, while `step` waits."""
        state = self._state
        with self._changing():
            state.turns += 1
            state.read += sum(tokens(step.output) for step in steps)
            if not steps or state.handing_over:
                return False
            self._supervisor.observe(steps)
            return bool(self._supervisor.review()) or len(state.queued) > state.delivering

    def _bounded(self, texts: list[tuple[str, str]]) -> list[str]:
        """Each pin has a share of its own, so that nothing can crowd out the user's messages."""
        groups: dict[str, list[str]] = {}
        for pin, text in dict.fromkeys(texts):
            groups.setdefault(pin, []).append(text)
        return [fit("\n\n".join(each), self._settings.context // 16) for each in groups.values()]

    def _feedback(self, request: AgentRequest) -> str:
        feedback = fit(request.feedback.strip(), self._settings.context // 7)
        return feedback and render("agent/feedback", feedback=feedback)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            self._save()

    def _save(self) -> None:
        with self._lock:
            write_atomically(self._file, self._state.model_dump_json())
