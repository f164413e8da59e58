"""Keeping a conversation under its limit: what is shown, what is masked, what is handed over.

Tool output that the provider has not counted takes one token a byte. No tokenizer does worse, so
the limit holds for hashes and minified code as well as for prose.
"""

from collections.abc import Callable, Iterator, Sequence

from pydantic import BaseModel, Field

from cosaw.context.density import fit, weight
from cosaw.context.history import History, blocks, said, sendable
from cosaw.context.images import IMAGE_TOKENS, Illustrated, images_of
from cosaw.context.query import Tool, ToolError
from cosaw.context.shorten import describe, shorten, size
from cosaw.context.toolbox import Block
from cosaw.prompts import render
from cosaw.text import BYTES_PER_TOKEN, tokens

_RESERVE = 500  # for the request that asks for a hand-over
_WRAPPING = 40  # around each result
_POINTER = 70  # the least that a result can be shortened to
_WORTH_MASKING = 300
SPARSE = 5  # bytes a token, where a low count is the safe one


class Recall(BaseModel, extra="forbid"):
    """The input of the `recall` tool."""

    output: int
    start: int = Field(1, ge=1, description="First line")


class Compactor:
    """Keeps one conversation under its limit, by shortening, masking and handing over.

    `count` gives the provider's count of a text's tokens, or 0 where it has none.
    """

    def __init__(
        self,
        history: History,
        limit: int,
        ask_for_notes: Callable[[], str],
        count: Callable[[str], int],
    ) -> None:
        self.limit = limit
        self._history = history
        self._ask_for_notes, self._count = ask_for_notes, count
        self.recall = Tool("recall", "Show a masked or shortened output.", Recall, self._recall)

    @property
    def usable(self) -> int:
        return self.limit - _RESERVE

    @property
    def free(self) -> int:
        """What the opening leaves. All that a hand-over carries takes a fixed part of it."""
        return max(self.limit - self._history.floor, 2_000)

    def bounded(self, text: str, limit: int) -> str:
        """At most `limit` tokens of a brief or a message; the whole stays within reach."""
        limit = max(limit, _POINTER)
        if weight(text) <= limit:
            return text
        self._history.record("output", id=None, text=sendable(text), failed=False)
        return f"{fit(text, limit - 20)}\n[Shortened. recall({len(self._history.kept)}) gives all.]"

    def add_results(self) -> None:
        """Answer the last reply's calls with as much of their outputs as there is room for."""
        history, calls, full = self._history, self._history.calls, self.limit * 85 // 100
        shown, room = self._shown(calls, self.usable * SPARSE), full - history.size
        most, text = _cost(shown), "\n".join(shown)
        if most // SPARSE < room < most and (counted := self._count(text)):
            most += counted - size(text)
        if most <= room:
            return self._record(shown, most)

        incoming = _cost(self._shown(calls, self.usable - history.floor))
        mark = min(full - incoming // BYTES_PER_TOKEN, self.usable - incoming)
        crowded = history.size > mark
        hopeless = history.size + len(calls) * (_WRAPPING + _POINTER) > self.usable
        reminder = ""
        if hopeless or (crowded and history.sent.size - history.floor > self.limit // 8):
            self.take_notes()
            reminder = render("context/masked", **self._noted())
            target = min(
                masked_at_most(self.limit, mark), self.usable - incoming - weight(reminder)
            )
            if hopeless or not self.mask(target):
                return self.hand_over()
        shown = self._shown(calls, self.usable - history.size - weight(reminder))
        return self._record(shown, _cost(shown), reminder)

    def _record(self, shown: list[str], cost: int, reminder: str = "") -> None:
        history = self._history
        wholes = (history.text(history.outputs[call["id"]]) for call in history.calls)
        # None stands for the whole output, which the transcript already holds.
        changed = [None if a == b else a for a, b in zip(shown, wholes, strict=True)]
        history.record("results", shown=changed, text=reminder, size=cost)

    def take_notes(self) -> None:
        """Have the model write down what it knows, while all that it has read is still there."""
        history = self._history
        if history.sent.messages and history.noted < history.turns:
            history.record("notes", text=self._ask_for_notes())

    def mask(self, target: int) -> bool:
        """Mask all but the newest outputs in one batch, if that leaves at most `target` tokens."""
        history = self._history
        stubs, freed, results = [], 0, list(self._results())
        for place in maskable([text for *_, text in results], self.limit):
            position, index, call, text = results[place]
            if position < history.sent.messages:
                number = history.outputs[call["id"]].number
                stub = f"[Masked. recall({number}) gives it back.]"
                stubs.append((position, index, stub))
                freed += size(text) - size(stub) + len(images_of(text)) * IMAGE_TOKENS
        # Only the sum was measured. Take a low rate for what goes, or the highest for what stays.
        stays = size(str(history.thoughtless)) - size(str(history.opening)) - freed
        left = min(history.size - freed // SPARSE, history.floor + stays)
        if not stubs or left > target:
            return False
        history.record("mask", stubs=stubs, size=left)
        return True

    def hand_over(self) -> None:
        """Go on in a fresh context: the opening, what is pinned, the notes and the last step."""
        history = self._history
        step = history.messages[max(1, history.sent.messages) :]
        pinned = [text for texts in history.pinned.values() for text in texts]
        unseen = [
            block["text"] for block in blocks(step[1:], "text") if block["text"] not in pinned
        ]
        carried = {
            "pinned": [
                self.bounded("\n\n".join(texts), self.free // 7)
                for texts in (*history.pinned.values(), unseen)
                if texts
            ],
            "last_words": self.bounded(said(step[0]) if step else "", self.free // 20),
            **self._noted(),
        }
        base = history.floor + weight(render("context/carry_on", **carried)) + 60
        calls = blocks(step, "tool_use")
        labels = [f"### {describe(call)}" for call in calls]
        room = self.usable - base - self.free // 7  # a message may be about to follow
        shown = self._shown(calls, room - sum(map(size, labels)), with_images=False)
        steps = "\n\n".join(f"{a}\n{b}" for a, b in zip(labels, shown, strict=True))
        if size(steps) > room:
            steps = self.bounded(steps, room // BYTES_PER_TOKEN)
        text = render("context/carry_on", **carried, steps=steps)
        history.record("restart", text=text, size=base + size(steps), read=tokens(steps))

    def _noted(self) -> dict[str, str]:
        facts = "\n".join(f"FACT: {fact}" for fact in self._history.facts)
        return {
            "facts": self.bounded(facts, self.free // 12),
            "notes": self.bounded(self._history.notes, self.free // 20),
        }

    def _shown(self, calls: list[Block], room: int, with_images: bool = True) -> list[str]:
        """The calls' outputs in `room` bytes. The first get it, since half a file helps nobody."""
        history = self._history
        room -= len(calls) * (_WRAPPING + _POINTER)
        shown = []
        for call in calls:
            output = history.outputs[call["id"]]
            text: str = Illustrated(history.text(output), history.images(output))
            most = max(room, 0) + _POINTER
            if output.images and (not with_images or _bulk(text) > most):
                text = f"[No room for the image. recall({output.number}) shows it.]"
            elif size(text) > (most := min(self._largest, most)):
                lines = text.count("\n") + 1
                pointer = f"[Shortened. recall({output.number}) gives all {lines} lines.]"
                text = shorten(text, most, pointer)
            room -= _bulk(text) - _POINTER
            shown.append(text)
        return shown

    @property
    def _largest(self) -> int:
        """The most bytes in one result."""
        return min(self.limit // 2, 30_000)

    def _results(self) -> Iterator[tuple[int, int, Block, str]]:
        messages = self._history.messages
        for position in range(2, len(messages), 2):
            calls = {call["id"]: call for call in blocks([messages[position - 1]], "tool_use")}
            for index, block in enumerate(messages[position]["content"]):
                if block["type"] == "tool_result":
                    content = block["content"]
                    if isinstance(content, list):
                        content = Illustrated(content[0]["text"], content[1:])
                    yield position, index, calls[block["tool_use_id"]], content

    def _recall(self, ask: Recall) -> str:
        kept = self._history.kept
        if not 1 <= ask.output <= len(kept):
            raise ToolError(f"There is no output {ask.output}.")
        output = kept[ask.output - 1]
        # Long lines are wrapped, so that every part of one can be reached.
        width = min(2000, self._largest // 8)
        whole = self._history.text(output).split("\n")
        lines = [line[at : at + width] for line in whole for at in range(0, len(line) or 1, width)]
        page: list[str] = []
        room = self._largest - 100
        for line in lines[ask.start - 1 :]:
            if (room := room - size(line) - 1) < 0:
                page.append(f"[Goes on with start={ask.start + len(page)}, to {len(lines)}.]")
                break
            page.append(line)
        text = "\n".join(page) or f"Output {ask.output} has {len(lines)} lines."
        return Illustrated(text, self._history.images(output))


def maskable(outputs: Sequence[str], limit: int) -> Iterator[int]:
    """The places of the outputs that are worth masking: all but the newest and the short."""
    spared = limit // 10 * BYTES_PER_TOKEN
    for place in reversed(range(len(outputs))):
        spared -= _bulk(outputs[place])
        if spared < 0 and _bulk(outputs[place]) > _WORTH_MASKING:
            yield place


def masked_at_most(limit: int, mark: int) -> int:
    """Each masking rewrites the cache, so one that leaves little room is not worth it."""
    return min(limit // 2, mark * 3 // 5)


def _cost(shown: list[str]) -> int:
    return sum(_bulk(text) + _WRAPPING for text in shown)


def _bulk(text: str) -> int:
    """The most tokens that a result can turn out to hold."""
    return size(text) + len(images_of(text)) * IMAGE_TOKENS
