"""The one loop between a model and its tools, for every role."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from cosaw.context.compaction import Compactor
from cosaw.context.density import weight
from cosaw.context.history import CUT, NOTHING, History, blocks, said, sendable, text_block, weigh
from cosaw.context.images import images_of
from cosaw.context.progress import Step
from cosaw.context.query import Tool
from cosaw.context.shorten import describe, take
from cosaw.context.toolbox import Block, run_calls, schema
from cosaw.errors import ModelError
from cosaw.model.client import ModelClient
from cosaw.model.errors import ContextOverflow, EmptyReply, ThinkingRefused
from cosaw.model.ledger import Caller
from cosaw.prompts import render
from cosaw.stop import Stop
from cosaw.text import BYTES_PER_TOKEN, tokens

_TRIES = 4
_LEAST_ROOM = 3_000
_QUESTION = 1_200  # bytes of the request for notes, without its list of calls
_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


class Observer:
    """Sees a conversation as it happens. This one looks away."""

    def text(self, piece: str) -> None: ...

    def call(self, call: Block) -> None: ...

    def output(self, text: str, failed: bool) -> None: ...

    def remark(self, text: str) -> None: ...


@dataclass(frozen=True)
class ConversationConfig:
    """What stays the same throughout a conversation."""

    model_client: ModelClient
    caller: Caller
    system: str
    tools: Sequence[Tool[Any]]
    limit: int
    stop: Stop
    repeatable: Collection[str] = ()  # tools that may simply run again after a crash


class Conversation:
    """A model's exchange with its tools.

    Alternate `ask` and `act`. Each step is in the history before the next one begins.
    """

    def __init__(
        self, config: ConversationConfig, history: History, observer: Observer | None = None
    ) -> None:
        self.history = history
        count = partial(config.model_client.count, config.caller)
        self.compactor = Compactor(history, config.limit, self._ask_for_notes, count)
        self._config = config
        self._observer = observer or Observer()
        offered = [*config.tools, self.compactor.recall] if self._has_outputs() else config.tools
        self._tools = {tool.name: tool for tool in offered}
        self._schemas = [schema(tool) for tool in offered]

    def open(self, shared: str, prompt: str) -> None:
        texts = [text for text in (shared, prompt) if text.strip()]
        size = sum(map(weight, [self._config.system, *texts])) + weigh(self._schemas)
        self.history.record("open", texts=texts, shared=bool(shared.strip()), size=size)

    def tell(self, text: str, pin: str | None = None, anew: bool = False, **marks: object) -> None:
        """Say something. Texts under a `pin` survive every hand-over, until one comes `anew`."""
        history, compactor = self.history, self.compactor
        most = min(weight(text), compactor.free // 7)
        if history.size + most > compactor.usable and history.sent.messages:
            compactor.take_notes()
            compactor.hand_over()
        text = compactor.bounded(text, min(most, compactor.usable - history.size))
        history.record("tell", text=text, pin=pin, anew=anew, marks=marks)

    def ask(self, *, goes_on: bool = True) -> None:
        """Get the next reply. Unless the talk likely `goes_on`, its newest part is not cached."""
        history, compactor = self.history, self.compactor
        for tries_left in reversed(range(_TRIES)):
            if history.size > compactor.limit:
                raise ContextOverflow(
                    f"The request for the {self._config.caller.purpose} needs about "
                    f"{history.size:,} tokens, and its limit is {compactor.limit:,}. "
                    "Raise the context limit, or shorten the input."
                )
            request = self.request(len(history.messages), write=goes_on)
            try:
                reply = self._config.model_client.ask(
                    self._config.caller,
                    **request,
                    stop=self._config.stop,
                    on_text=self._observer.text,
                    limit=compactor.limit,
                    estimate=history.size,
                )
                break
            except ContextOverflow:
                if not tries_left or len(history.messages) == 1:
                    raise
                self._shrink()
            except ThinkingRefused:
                if not tries_left or len(history.messages) == 1:
                    raise
                self._drop_thinking()
        if reply.refusal:
            raise ModelError(reply.refusal)
        history.record(
            "reply",
            content=reply.kept or [text_block(NOTHING)],
            stop_reason=reply.stop_reason if reply.kept else "max_tokens",
            prompt=reply.call.prompt,
            output=reply.call.output if reply.kept else 0,
            started=reply.call.started,
            cached=reply.call.cache_read + reply.call.cache_write > 0,
        )

    def act(self, refusal: str = "") -> str | None:
        """Deal with the last reply, and return its text if that is the model's whole last word.

        With a `refusal`, its tool calls get that answer and do not run.
        """
        history = self.history
        reason = history.stop_reason
        if history.calls:
            self.run_tools(render("context/cut", call=True) if reason in CUT else refusal)
            self.compactor.add_results()
        elif reason in CUT or reason == "pause_turn":
            paused, unsaid = reason == "pause_turn", said(history.messages[-1]) == NOTHING
            self.tell(render("context/cut", call=False, paused=paused, unsaid=unsaid))
        else:
            return said(history.messages[-1])
        if reason == "model_context_window_exceeded":
            self._shrink()
        return None

    def steps(self) -> list[Step]:
        """The last reply's calls, once they have run."""
        outputs = [(call, self.history.outputs[call["id"]]) for call in self.history.calls]
        return [Step(call, self.history.text(out), out.failed) for call, out in outputs]

    @property
    def cut(self) -> bool:
        """The last reply was cut short, so nothing in it may be acted on."""
        return self.history.stop_reason in CUT

    def run_tools(self, refusal: str = "") -> None:
        """Give each call of the last reply an output, unless it has one already."""
        history, waiting = self.history, []
        for call in history.calls:
            if call["id"] in history.outputs:
                continue
            if refusal:
                self._keep(call, refusal, failed=True)
            elif call["id"] in history.started and not self._repeatable(call["name"]):
                self._keep(call, render("context/interrupted"), failed=True)
            else:
                waiting.append(call)
        for call, text, failed in run_calls(self._tools, waiting, self._starting):
            self._keep(call, text, failed)

    def request(self, count: int, *, write: bool = True) -> dict[str, Any]:
        """The first `count` messages, with up to four cache breakpoints.

        They follow the system prompt, the shared text, the last request and this one.
        """
        history = self.history
        messages = history.messages[:count]
        ends = {(0, 0)} if history.shared else set()
        for length in (history.sent.messages * history.sent.cached, count * write):
            if 0 < length <= count:
                ends.add((length - 1, len(messages[length - 1]["content"]) - 1))
        for position, index in ends:
            content = list(messages[position]["content"])
            content[index] = content[index] | _BREAKPOINT
            messages[position] = {"role": "user", "content": content}
        system = [text_block(self._config.system) | _BREAKPOINT]
        return {"system": system, "messages": messages, "tools": self._schemas}

    def _ask_for_notes(self) -> str:
        """Repeat the last request, which is cached and known to fit, with one more question."""
        history = self.history
        self._observer.remark(f"Making room in a context of {history.sent.size:,} tokens.")
        unshown = blocks(history.messages[history.sent.messages :], "tool_use")
        room = min(3_000, self.compactor.limit - history.sent.size - _QUESTION) // BYTES_PER_TOKEN
        calls = "\n".join(take((f"- {describe(call)}" for call in unshown), room))
        words = min(600, self.compactor.free // 50)
        question = render("context/hand_over", words=words, calls=calls)
        try:
            return self._ask_after(history.sent.messages, question)
        except ContextOverflow:  # the model's own window has no room for the question
            with suppress(ContextOverflow):
                return self._ask_after(max(1, history.sent.messages - 2), question)
        return ""

    def _ask_after(self, count: int, question: str) -> str:
        """The answer to a question that follows the first `count` messages, if there is one."""
        request = self.request(count, write=False)
        last = request["messages"].pop()
        request["messages"].append(last | {"content": [*last["content"], text_block(question)]})
        estimate = self.history.sent.size + tokens(question)
        if estimate > self._config.limit:
            return ""
        try:
            reply = self._config.model_client.ask(
                self._config.caller, **request, stop=self._config.stop, estimate=estimate
            )
        except (EmptyReply, ThinkingRefused):
            return ""
        return "" if reply.stop_reason == "refusal" else reply.text.strip()

    def _shrink(self) -> None:
        """The model's own window is smaller than the limit: keep below it from now on."""
        history, compactor = self.history, self.compactor
        compactor.limit = min(
            compactor.limit, max(history.size * 3 // 4, history.floor + _LEAST_ROOM)
        )
        compactor.take_notes()
        compactor.hand_over()

    def _drop_thinking(self) -> None:
        """Another key, model or release may refuse old thinking, and some endpoints insist on it.

        A fresh context suits them all.
        """
        history = self.history
        if history.thoughtless != history.messages:
            history.record("mask", stubs=[], size=history.size)
        else:
            self.compactor.hand_over()

    def _has_outputs(self) -> bool:
        return any(tool.parallel or tool.name == "bash" for tool in self._config.tools)

    def _repeatable(self, name: str) -> bool:
        tool = self._tools.get(name)
        return tool is None or tool.parallel or name in self._config.repeatable

    def _starting(self, call: Block) -> None:
        self._config.stop.check()
        self._observer.call(call)
        self.history.record("start", id=call["id"])

    def _keep(self, call: Block, text: str, failed: bool) -> None:
        images = {"images": images_of(text)} if images_of(text) else {}
        text = sendable(text) if text.strip() else "(no output)"
        self.history.record("output", id=call["id"], text=text, failed=failed, **images)
        self._observer.output(text, failed)
