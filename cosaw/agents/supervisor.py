"""The rules that every kind of agent works under: mail, warnings, limits, and how its work ends."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol

from cosaw.agents.base import AgentContext, AgentRequest, AttemptFailed, Outcome
from cosaw.agents.log import Log
from cosaw.agents.tmux import Tmux
from cosaw.agents.tools.shared import SharedTools
from cosaw.agents.tools.worktree_files import WorktreeFiles
from cosaw.config.settings import Settings
from cosaw.context.completion import finished
from cosaw.context.density import fit
from cosaw.context.explorer import READS_ALONE
from cosaw.context.guides import Guides
from cosaw.context.progress import LoopDetector, Step
from cosaw.errors import CosawError, ModelError
from cosaw.lenient import as_meant, written_call
from cosaw.plan.ids import USER
from cosaw.prompts import render
from cosaw.text import clip

logger = logging.getLogger(__name__)

_NUDGES = 2
_TURNS_WARNING = 10
_OWN_TOOLS = ("bash", "read", "write", "edit", "search", "explore")
_THIRD_PARTY = {"node_modules", "site-packages"}


class Driver(Protocol):
    """Runs one kind of agent, and stores the supervisor's `marks` with that agent's memory."""

    @property
    def interactive(self) -> bool:
        """It takes messages while it works, and not only by being run again."""

    @property
    def marks(self) -> Mapping[str, Any]: ...

    @property
    def usage(self) -> tuple[int, int]:
        """Its turns so far, and the tokens of tool output that it has read."""

    @property
    def replied(self) -> bool:
        """A reply from before a crash has to be dealt with before anything is said."""

    def serving(self, request: AgentRequest) -> AbstractContextManager[object]:
        """Load its memory. All calls but `close` happen inside."""

    def begin(self, request: AgentRequest, **marks: object) -> None:
        """Give it a new request's feedback, in one step with the marks."""

    def tell(self, text: str, pin: str | None = None, **marks: object) -> None:
        """Store the marks and the text, if any, in one step. A `pin` outlives hand-overs."""

    def step(self, request: AgentRequest) -> str | None:
        """Let it work until it has a final message, which is returned, or can be told things."""

    def close(self) -> None: ...


class Supervisor:
    """One agent session. A later request goes on in the same context, however the last one ended.

    `follow` shows the log in tmux, for a driver that has no terminal of its own.
    """

    def __init__(
        self,
        context: AgentContext,
        settings: Settings,
        make_driver: Callable[["Supervisor"], Driver],
        follow: Tmux | None = None,
    ) -> None:
        context.folder.mkdir(parents=True, exist_ok=True)
        self.context, self.settings = context, settings
        self.log = Log(context.log)
        self.files = WorktreeFiles(context.workspace.path, context.workspace.sandbox.workdir)
        self.tools = SharedTools(context, self._declare)
        self._guides, self._loop = Guides(self.files), LoopDetector()
        self._follow, self._warning = follow, ""
        self._touched: list[str] = []
        self._driver = make_driver(self)
        if follow:
            try:
                follow.watch(context.phase, context.log, context.mailbox.folder)
            except (CosawError, OSError) as error:
                logger.warning("No tmux session for %s: %s", context.phase, error)

    def work(self, request: AgentRequest) -> Outcome:
        """Work until done. Given a request again after a crash, carry on from the transcript."""
        driver, name = self._driver, f"outcome {request.key}"
        with driver.serving(request):
            if stored := driver.marks.get(name):
                return Outcome.model_validate(stored)
            try:
                if driver.marks.get("round") != request.key:
                    if request.feedback.strip():
                        self.log.remark(f"Feedback:\n{request.feedback}")
                    self._loop.reset()
                    said = {"blocked": "", "dispute": "", "question": ""}
                    driver.begin(request, round=request.key, nudges=0, **said)
                outcome = self._supervise(request)
            except AttemptFailed as error:
                outcome = Outcome(status="failed", message=str(error), cause=error.cause)
            except ModelError as error:
                outcome = Outcome(status="failed", message=str(error))
            driver.tell("", None, **{name: outcome.model_dump()})
        self.log.remark("Finished." if outcome.status == "complete" else outcome.message)
        return outcome

    def close(self) -> None:
        self._driver.close()
        self.log.close()
        if self._follow:
            with suppress(CosawError, OSError):
                self._follow.end(self.context.phase)

    def observe(self, steps: Sequence[Step]) -> None:
        """Take in a turn's tool calls. What follows from them is said by the next `review`."""
        self._warning = self._loop.see(steps)
        if self._driver.marks["nudges"]:
            self._driver.tell("", nudges=0)
        for step in steps:
            given = as_meant(step.call["input"], ("path", "command"))
            words = re.findall(r"[\w./-]+", str(given.get("command", "")))[:100]
            self._touched += [str(given.get("path", "")), *words]

    def review(self) -> Outcome | None:
        """Between turns: the outcome if the work must end, else tell the agent what is due."""
        driver, limit = self._driver, self.settings.turns
        turns, read = driver.usage
        if question := driver.marks.get("question"):
            return Outcome(status="asking", message=question)
        if reason := driver.marks["blocked"]:
            return Outcome(status="blocked", message=reason)
        if turns >= limit:
            why = f"The agent used all {limit} turns. Split the phase, or raise `turns`."
            return Outcome(status="failed", message=why, cause="turn_limit")
        self._deliver_mail()
        if self._loop.reason:
            why = f"The agent made no progress: {self._loop.reason}"
            return Outcome(status="failed", message=why, cause="no_progress")
        if warning := self._warning:
            self._warning = ""
            driver.tell(warning)
        self._show_guides()
        if read >= READS_ALONE and not driver.marks.get("advised"):
            driver.tell(render("agent/use_explorer"), "advice", advised=True)
        if limit - turns <= _TURNS_WARNING < turns and not driver.marks.get("warned"):
            driver.tell(render("agent/few_turns", turns=limit - turns), "advice", warned=True)
        return None

    def _supervise(self, request: AgentRequest) -> Outcome:
        driver = self._driver
        tools = [*_OWN_TOOLS, *(tool.name for tool in self.tools.tools)]
        while True:
            if not driver.replied and (outcome := self.review()):
                return outcome
            words = driver.step(request)
            if words is None or driver.marks["blocked"] or driver.marks.get("question"):
                continue
            if driver.usage[0] < self.settings.turns and self._deliver_mail():
                continue
            nudges, message = driver.marks["nudges"], finished(words)
            as_text = driver.interactive and written_call(words, tools)
            # A summary that still shows a call after a nudge means it as an example.
            if message is not None and (nudges or not as_text):
                return Outcome(status="complete", message=message, dispute=driver.marks["dispute"])
            if nudges >= _NUDGES:
                slip = "writing tool calls as text" if as_text else "without the completion line"
                why = f"The agent stopped {nudges + 1} times in a row, {slip}. It last said: "
                raise AttemptFailed(why + clip(words, 500), "no_completion")
            self._warning = self._loop.see([Step({"name": "reply", "input": {}}, words)])
            driver.tell(render("context/as_text" if as_text else "agent/nudge"), nudges=nudges + 1)

    def _deliver_mail(self) -> bool:
        """Whether there is news to act on. The driver has a message before the mailbox lets go."""
        with self.context.mailbox.collecting() as mail:
            told = self._driver.marks.get("mail", [])
            new = [message for message in mail if message.at not in told]
            for message in new:
                self.log.remark(f"From {message.sender}: {message.text}")
            users = [message for message in new if message.sender == USER]
            for pin, group in ((None, [m for m in new if m not in users]), ("user", users)):
                if group:
                    told = [m.at for m in mail if m.at in told or m in group]
                    text = render("agent/mail", messages=group, early=not self._driver.usage[0])
                    self._driver.tell(text, pin, mail=told)
        if users:
            self._loop.reset()
        return bool(new if self._driver.interactive else users)

    def _show_guides(self) -> None:
        """The brief has the top folder's guides. The others come when a call first nears them."""
        paths = [path for path in self._touched if _THIRD_PARTY.isdisjoint(path.split("/"))]
        self._touched = []
        for guide in self._guides.below(paths) if paths else ():
            if guide.path not in (shown := self._driver.marks.get("guides", [])):
                text = fit(guide.text, self.settings.context // 25)
                told = render("agent/guide", path=guide.path, text=text, cut=text != guide.text)
                self._driver.tell(told, "guides", guides=[*shown, guide.path])

    def _declare(self, name: str, text: str) -> None:
        """Keep what the agent said through `ask`, `blocked` or `dispute`."""
        if text not in (earlier := self._driver.marks.get(name, "")):
            self._driver.tell("", None, **{name: f"{earlier}\n\n{text}".strip()})
