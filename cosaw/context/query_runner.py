"""Queries for a fresh context, put to a model through the model client."""

import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosaw.context.conversation import Conversation, ConversationConfig
from cosaw.context.density import weight
from cosaw.context.history import History
from cosaw.context.progress import LoopDetector
from cosaw.context.query import FollowUp, Input, Query, Tool
from cosaw.context.transcript import Transcript
from cosaw.errors import ModelError
from cosaw.files import write_atomically
from cosaw.lenient import written_call
from cosaw.model.client import ModelClient
from cosaw.prompts import render
from cosaw.text import digest, one_line

_MISSES = 3
_ROOM = 2_000  # tokens that a continued conversation must have left


class ModelQueryRunner:
    """Runs each query as a conversation of its own, and keeps its transcript."""

    def __init__(self, model_client: ModelClient, transcripts: Path | None = None) -> None:
        self._model_client = model_client
        self._transcripts = transcripts

    def write(self, query: Query) -> str:
        with self._conversation(query, list(query.tools)) as conversation:
            return _converse(conversation, query, None, lambda: False)

    def decide(self, query: Query, answer: Tool[Input]) -> Input:
        accepted: list[Input] = []

        def accept(given: Input) -> str:
            receipt = answer.run(given)
            accepted.append(given)
            return receipt

        tools = [*query.tools, replace(answer, run=accept, parallel=False)]
        with self._conversation(query, tools) as conversation:
            _converse(conversation, query, answer.name, lambda: bool(accepted))
        return accepted[0]

    @contextmanager
    def _conversation(self, query: Query, tools: list[Tool[Any]]) -> Iterator[Conversation]:
        name = re.sub(r"[^\w.-]+", "-", query.caller.context)[:100]
        path = self._transcripts and self._transcripts / f"{name}.{time.time_ns()}.jsonl"
        follow_up = query.follow_up
        kept = follow_up and self._kept(follow_up, query.limit)
        config = ConversationConfig(
            self._model_client,
            query.caller,
            follow_up.system if follow_up and kept and follow_up.system else query.system,
            tools,
            query.limit,
            query.stop,
        )
        if path and kept:
            shutil.copyfile(kept, path)  # the kept one stays as it is, whatever happens to this
        with closing(Transcript(path)) as transcript:
            conversation = Conversation(config, History(transcript))
            if follow_up and kept:
                if conversation.history.calls:
                    conversation.act()
                conversation.history.record("tell", text=follow_up.prompt, pin="asked", anew=True)
            else:
                conversation.open(query.shared, query.prompt)
            yield conversation
        if path and query.keep_as:
            pointer = _pointer(path.parent, query.keep_as)
            pointer.parent.mkdir(exist_ok=True)
            write_atomically(pointer, path.name)

    def _kept(self, follow_up: FollowUp, limit: int) -> Path | None:
        """The transcript to go on from, unless it is gone or has no room for the question."""
        if not self._transcripts:
            return None
        pointer = _pointer(self._transcripts, follow_up.name)
        if not pointer.is_file() or not (path := self._transcripts / pointer.read_text()).is_file():
            return None
        with closing(Transcript(path)) as transcript:
            history = History(transcript)
        fits = history.size + weight(follow_up.prompt) + _ROOM <= limit
        return path if history.replied and fits else None


def _pointer(transcripts: Path, name: str) -> Path:
    return transcripts / "kept" / digest(name)[:32]


def _converse(
    conversation: Conversation, query: Query, answer: str | None, answered: Callable[[], bool]
) -> str:
    """Go on until the tool named `answer` accepts a call or, without one, to a final message."""
    history = conversation.history
    time_up = render("context/time_up", answer=answer)
    # Reviewers and explorers mostly answer at once, and then a cache write is never read.
    goes_on = query.caller.role in ("planner", "tester") and bool(query.tools)
    continued = bool(query.keep_as)
    turns = misses = refused = 0  # work in between forgives a miss, but no refused answer
    loop, names = LoopDetector(), [tool.name for tool in query.tools]
    while True:
        conversation.ask(goes_on=continued or (goes_on and turns < query.turns))
        calls = history.calls
        answers = [call for call in calls if call["name"] == answer]
        refusal = warning = ""
        if conversation.cut:
            miss = "its reply was cut off"
        elif len(answers) > 1:
            miss = refusal = f"Call {answer} once, with your whole answer."
        elif answers:
            conversation.run_tools()
            if answered():
                return ""
            refused += 1
            miss = history.text(history.outputs[answers[0]["id"]])
        elif calls and turns < query.turns:
            miss = ""
            turns += 1
            goes_on = True
            conversation.run_tools()
            steps = conversation.steps()
            warning = loop.see(steps)
            if loop.reason:
                turns = query.turns
            if not any(step.failed for step in steps):
                misses = refused
                query.after_turn()
        elif calls:
            miss, refusal = loop.reason or "it kept calling tools", time_up
        else:
            miss = f"it did not call {answer}" if answer else "its reply held no text"

        misses += bool(miss)
        text = conversation.act(refusal)
        # A document may show a call as an example.
        if text and "\n#" not in f"\n{text}" and written_call(text, names):
            miss, warning = "it wrote a tool call as text", render("context/as_text")
        elif text and text.strip() and not answer:
            return text.strip()
        if misses == _MISSES:
            raise ModelError(
                f"The model gave no usable answer as {query.caller.purpose} in {_MISSES} "
                f"tries. The last time: {one_line(miss, 500)}"
            )
        if warning:
            conversation.tell(warning)
        elif text is not None:
            conversation.tell(render("context/ask_again", answer=answer))
        if not miss and turns == query.turns:
            conversation.tell(time_up, pin="time")
