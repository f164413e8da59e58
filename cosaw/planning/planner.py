"""From a goal to a plan, in four stages that share one conversation while it fits."""

import re
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from cosaw.config.settings import Settings
from cosaw.context.density import fit, weight
from cosaw.context.explorer import explorer_tool
from cosaw.context.files import CommitFiles, StoppableFiles
from cosaw.context.query import FollowUp, Query, QueryRunner, Tool, ToolError
from cosaw.context.reading import Read, reading_tools
from cosaw.context.repomap import repository_map
from cosaw.context.shell import shell_tool
from cosaw.context.skills import Skills
from cosaw.errors import InputError, ModelError
from cosaw.git.repository import Git
from cosaw.lenient import unwrapped
from cosaw.model.ledger import Caller
from cosaw.plan.model import Plan
from cosaw.planning.checks import BaseSandbox, report
from cosaw.planning.documents import Correction
from cosaw.planning.draft import Batch, FreshContext, Lookup, PlanDraft, Submission, Trial
from cosaw.planning.skeleton import check_paths, skeleton_files, without_skeleton
from cosaw.planning.stages import FILES, STAGES, not_needed
from cosaw.planning.vetting import Vetting
from cosaw.planning.writeup import write_up
from cosaw.prompts import render
from cosaw.review.advisor import Advisor
from cosaw.stop import Stop
from cosaw.text import clip

_INSTRUCTIONS = 5000  # tokens of tools and prompts
_DONE = re.compile(r"\W*(?:done|unchanged)\b[^\n]*", re.IGNORECASE)
_CI = re.compile(
    r"\.github/workflows/|\.circleci/|\.gitlab-ci|\.travis|Jenkinsfile|azure-pipelines"
)


class Progress(BaseModel):
    """All that planning has produced so far."""

    documents: dict[str, str] = {}  # by stage; that of "plan" is the plan's write-up
    plan: Plan | None = None
    setup: str | None = None  # the one that the planner last tried
    read: list[tuple[str, str]] = []  # each path that the planner read, and what it was shown
    revised: list[str] = []  # the stages that have taken in the user's latest comment


class _Submitted(Exception):
    """The signal that a plan was accepted before the last stage."""


class Planner:
    """Runs the stages of planning, and adds what each produces to `progress`."""

    def __init__(
        self,
        query_runner: QueryRunner,
        advisor: Advisor,
        git: Git,
        base: str,
        settings: Settings,
        goal: str,
        sandbox: BaseSandbox,
        stop: Stop,
        note: Callable[[str], None],
        *,
        progress: Progress | None = None,
        folder: str = "",
        tools: Sequence[Tool[Any]] = (),
        attachments: str = "",
        decisions: str = "",
        notes: str = "",
    ) -> None:
        """`folder` is where the user stood. The last three are sections for its prompts."""
        self._limit = settings.planning_context
        most = max(self._limit // 4, self._limit // 2 - _INSTRUCTIONS)
        if not goal.strip():
            raise InputError("The goal is empty. Say what to build, or give a plan with --plan.")
        if weight(goal) > most:
            raise InputError(
                f"The goal has about {weight(goal):,} tokens, and planning takes at most "
                f"{most:,}. Commit the long text as a file and name it in the goal, or raise "
                "planning_context."
            )
        self.progress = progress or Progress()
        self._free = self._limit - _INSTRUCTIONS - weight(goal + attachments + notes + decisions)
        self._query_runner, self._git, self._base = query_runner, git, base
        self._settings, self._goal, self._stop = settings, goal.strip(), stop
        self._sandbox, self._note, self._folder = sandbox, note, folder
        self._extra_tools, self._decisions = tools, decisions
        self._sections = [text for text in (attachments, notes) if text]
        self._files = StoppableFiles(CommitFiles(git, base), stop)
        self._vetting = Vetting(advisor, git, base, settings, sandbox, self._files.paths, stop)
        self._draft = PlanDraft(min(self._free // 4, 12_000))
        self._accepted = False

    def start_set_up(self) -> None:
        """Let the user's own commands run while the planner thinks."""
        settings = self._settings
        if settings.setup:
            self._sandbox.start(settings.setup, settings.verify)
            if self._vetting.hooks:  # no plan could mend these
                self._sandbox.try_hooks(settings.setup, settings.verify)

    def document(self, stage: str, comment: str = "") -> str:
        """One of the first three stages, in which the planner may also finish the plan.

        With a `comment`, the stage revises the document that it has written.
        """
        documents = self.progress.documents

        def leave_if_submitted() -> None:
            if self._accepted:
                raise _Submitted

        query = self._query(stage, comment, None)
        query = replace(query, tools=[*query.tools, self._answer], after_turn=leave_if_submitted)
        with suppress(_Submitted):
            text = unwrapped(self._query_runner.write(query))
            if not (self._accepted or (comment and _DONE.fullmatch(text))):
                documents[stage] = text
        if self._accepted:
            self._conclude()
        return documents[stage]

    def plan(self, comment: str = "", previous: Plan | None = None) -> tuple[Plan, str]:
        """The plan, with the set-up and check that the build must use, and its write-up."""
        draft, vetting = self._draft, self._vetting
        previous = previous and without_skeleton(previous)
        draft.mending = previous is not None
        if previous and weight(previous.to_yaml()) > min(self._free // 6, 8_000):
            draft.phases = {phase.id: phase for phase in previous.phases}
        drafts = set()
        while True:
            if (state := hash(str(draft.phases))) in drafts:
                raise ModelError("The planner keeps sending the same phases. Try a smaller goal.")
            drafts.add(state)
            query = replace(self._query("plan", comment, previous), after_turn=draft.check_room)
            try:
                self._query_runner.decide(query, self._answer)
            except FreshContext:
                continue
            except ModelError as error:
                if vetting.unfit:
                    raise vetting.unfit from error
                if not vetting.valid:  # one that was only doubted stands
                    raise
            return self._conclude()

    def _conclude(self) -> tuple[Plan, str]:
        assert self._vetting.valid
        (plan, check), documents = self._vetting.valid, self.progress.documents
        if check.narrowed_from:
            self._note(
                f"`{check.narrowed_from}` already fails on the base, so the check is narrowed to "
                f"`{check.verify}`. What that leaves out is not tested."
            )
        documents.setdefault("analysis", self._analysis(plan))
        for stage in ("architecture", "design"):
            documents.setdefault(stage, not_needed(stage))
        self.progress.plan, documents["plan"] = plan, write_up(plan, check)
        return plan, documents["plan"]

    def _analysis(self, plan: Plan) -> str:
        written = self.progress.documents.get("analysis")
        return written or render("planning/short_analysis", plan=plan, notes=self._draft.notes)

    @property
    def _answer(self) -> Tool[Submission]:
        about = (
            "Give the finished plan. If it is refused, leave out `phases` and give only the "
            "arguments that change; add_phases changes single phases."
        )
        return Tool("submit_plan", about, Submission, self._submit)

    def _submit(self, submission: Submission) -> str:
        draft, documents = self._draft, self.progress.documents
        self._vetting.unfit, draft.mending = None, True
        said_setup = "setup" in submission.model_fields_set
        submission = draft.completed(submission)
        if not (said_setup or submission.setup):
            submission = submission.model_copy(update={"setup": self.progress.setup})
        skeleton = skeleton_files(documents.get("design", ""))
        check_paths(self._git, self._base, skeleton)
        plan = draft.whole(submission, self._goal, documents.get("analysis", ""), skeleton)
        self._vetting.vet(plan, self._analysis(plan))
        self._accepted = True
        return "Accepted."

    @cached_property
    def _shared(self) -> str:
        paths = self._files.paths()
        places = dict.fromkeys(["", f"{self._folder}/"])
        guides = [place + name for place in places for name in ("AGENTS.md", "CLAUDE.md")]
        return render(
            "planning/shared",
            goal=self._goal,
            count=len(paths),
            map=repository_map(
                self._files, min(2500, self._limit // 20), f"{self._folder} {self._goal}"
            ),
            guides=[name for name in guides if name in paths],
            ci=[path for path in paths if _CI.match(path)][:10],
            sandbox=self._sandbox.description,
            sections=self._sections,
            folder=self._folder,
            hooks={
                hook.name: clip(hook.read_text(errors="replace").strip(), 200)
                for hook in self._vetting.hooks
            },
            verify=self._settings.verify,
            setup=self._settings.setup,
        )

    def _query(self, stage: str, comment: str, previous: Plan | None) -> Query:
        earlier, documents = STAGES[: STAGES.index(stage)], self.progress.documents
        texts = {FILES[each]: text for each in earlier if (text := documents.get(each))}
        # The shortest first, so that a long document has the room that the others leave.
        room = self._free // 3
        for done, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
            texts[name] = fit(texts[name], room // (len(texts) - done))
            room -= weight(texts[name])
        last = stage == STAGES[-1]
        so_far = self._draft.begin_context() if last else ""

        def prompt(shown: dict[str, str]) -> str:
            return render(
                "planning/revise" if comment and not last else f"planning/{stage}",
                documents=shown,
                decisions=self._decisions,
                stage=stage,
                name=FILES[stage],
                text=fit(documents.get(stage, ""), self._free // 3),
                comment=fit(comment.strip(), self._limit // 20),
                previous=previous.to_yaml() if previous and not so_far else "",
                so_far=so_far,
                skills=clip(", ".join(Skills(self._git, self._base).names()), 300) if last else "",
                agents=self._settings.agents,
                context=self._settings.context // 1000,
            )

        goes_on = earlier and not (so_far or previous or comment)
        return Query(
            Caller("planner", stage, f"{stage}.{uuid.uuid4().hex[:6]}"),
            render("planning/system"),
            prompt(texts),
            self._limit,
            self._stop,
            self._tools(),
            turns=60 if last else 25,
            shared=self._shared,
            keep_as="" if last or comment else f"planning {stage}",
            follow_up=FollowUp(f"planning {earlier[-1]}", prompt({})) if goes_on else None,
        )

    def _tools(self) -> list[Tool[Any]]:
        """The same in every stage, since they open the cached prefix."""
        read, *others = reading_tools(self._files, limit=self._limit // 10)

        def read_and_keep(ask: Read) -> str:
            self.progress.read.append((ask.path, text := read.run(ask)))
            return text

        shell = shell_tool(lambda: self._sandbox.shell(self._setup), self._stop)
        copy = "It runs on a throwaway copy of the base, after the last set-up, with no network."
        return [
            replace(read, run=read_and_keep),
            *others,
            explorer_tool(self._query_runner, self._files, self._settings, None, self._stop),
            replace(shell, description=f"{shell.description} {copy}"),
            Tool(
                "try_check",
                "Run set-up and then a check on a clean copy of the base. This set-up is then "
                "also the plan's, unless the plan gives another.",
                Trial,
                self._try,
            ),
            Tool("correct_document", "Edit an earlier document.", Correction, self._correct),
            Tool(
                "add_phases",
                "Plan stage: keep a batch of phases. An id given again is replaced.",
                Batch,
                self._draft.add,
            ),
            Tool(
                "find_phases", "Show the kept phases that mention a text.", Lookup, self._draft.find
            ),
            *self._extra_tools,
        ]

    @property
    def _setup(self) -> str | None:
        return self._settings.setup or self.progress.setup

    def _try(self, asked: Trial) -> str:
        if asked.setup is not None:
            self.progress.setup = asked.setup.strip() or None
        if asked.wait:
            return report(self._vetting.checks.run(self._setup, asked.verify.strip()))
        self._sandbox.start(self._setup, asked.verify.strip())
        return "Started. You are told when you submit the plan if it has failed."

    def _correct(self, correction: Correction) -> str:
        documents = self.progress.documents
        stages = {FILES[stage]: stage for stage in STAGES[:-1] if stage in documents}
        if not (stage := stages.get(correction.document)):
            raise ToolError(f"There is no such document. So far: {', '.join(stages) or 'none'}.")
        documents[stage] = correction.applied_to(documents[stage])
        return "Corrected."
