"""The advisor: a stronger model that judges plans and changes at fixed checkpoints."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from cosaw.config.settings import Checkpoint, Settings
from cosaw.context.brief import sections_of
from cosaw.context.files import CommitFiles, Files
from cosaw.context.guides import Guides
from cosaw.context.query import FollowUp, QueryRunner, Tool, ToolError
from cosaw.errors import InputError
from cosaw.findings import Finding, Review, conclude, merge
from cosaw.git.diff import FileDiff
from cosaw.git.repository import Git
from cosaw.plan.model import Phase, Plan
from cosaw.prompts import render
from cosaw.review import waivers
from cosaw.review.background import opening
from cosaw.review.commands import Commands, Copies, left_out
from cosaw.review.evidence.credentials import redact, secret_words
from cosaw.review.evidence.scan import Evidence, find_evidence
from cosaw.review.panel import Job, Panel, R, submit_review
from cosaw.review.payload import BRIEF_FILE, MAX_PARTS, Payload, TooLarge, payloads, quote
from cosaw.review.personas import Personas
from cosaw.review.plan_payload import one_phase, whole_plan
from cosaw.review.rounds import ShownDiff, changes, unseen, whole
from cosaw.review.subject import Background, ReviewSubject
from cosaw.stop import Stop
from cosaw.text import clip, digest, one_line

DEFAULT_PERSONAS: dict[Checkpoint, str] = {
    "architect": "architect",
    "code": "code-reviewer",
    "final": "tech-lead",
}
_ROOM_TO_WORK = 20_000  # tokens of the context for what a reviewer reads and runs
_WORDS = ("title", "detail", "command")


class Advisor:
    """Asks for reviews and advice, from any thread. A `ModelError` means no verdict."""

    def __init__(self, query_runner: QueryRunner, git: Git, settings: Settings, base: str) -> None:
        self._query_runner, self._git, self._settings = query_runner, git, settings
        most = max(settings.context // 2, settings.context - _ROOM_TO_WORK)
        self._limit = min(settings.review_tokens, most, settings.context * 4 // 5)
        self._personas = Personas(git, base)
        self._panel = Panel(query_runner, git, self._personas, settings.context)
        self._guides = Guides(CommitFiles(git, base))  # a change cannot write its own rules
        for names in settings.personas.values():
            for name in names:
                self._personas.text(name)

    def plan(
        self,
        plan: Plan,
        landed: Collection[str],
        background: Background,
        commit: str,
        answer: Callable[[str], Tool[R]],
        stop: Stop,
    ) -> tuple[list[R], list[str]]:
        """Each persona's review of the whole plan, and the phases that they were shown.

        The architect's review comes first. `answer` gives a persona its tool.
        """
        common = opening(background, self._limit)
        files = CommitFiles(self._git, commit)
        payload, shown = whole_plan(plan, landed, common, files, self._limit)
        jobs = [Job(name, payload, answer(name)) for name in self._personas_of("architect")]
        return self._panel.ask(jobs, None, commit, stop) if shown else [], shown

    def architect(
        self, plan: Plan, phase: Phase, background: Background, commit: str, stop: Stop
    ) -> Review:
        """Judge one brief before any code. The findings amend it, and block nothing."""
        common = opening(background, self._limit)
        payload = one_phase(plan, phase, common, CommitFiles(self._git, commit), self._limit)
        jobs = [
            Job(name, payload, submit_review(Review)) for name in self._personas_of("architect")
        ]
        return merge(self._panel.ask(jobs, phase.id, commit, stop))

    def review(
        self,
        checkpoint: Literal["code", "final"],
        subject: ReviewSubject,
        stop: Stop,
        copies: Copies | None = None,
    ) -> Review:
        """Every persona of the checkpoint on the change, as one review."""
        diffs = changes(self._git, subject.base, subject.commit)
        if not diffs and checkpoint == "code":
            return conclude("There is no change to review. The final consult decides.", [])
        if not diffs and not subject.claim.strip():
            return _refusal("Nothing was changed", "Do the work, or say why none is needed.")

        if subject.earlier and _unread(subject.earlier.review):
            subject = replace(subject, earlier=None)
        evidence, kept = self._evidence(subject) if checkpoint == "code" else ([], [])
        commands = Commands(copies, subject.commit, stop)
        earlier = subject.earlier.review.findings if subject.earlier else []
        # Evidence is found anew each round, so an earlier finding about it needs no judging.
        findings = [commands.again(finding) for finding in earlier if not finding.labels]
        failing = commands.failing(findings)
        last = subject.earlier
        view = unseen(self._git, subject, diffs) if last and last.settled else whole(diffs)
        applying = [*self._guides.top(), *self._guides.below(diff.path for diff in diffs)]
        guides = render("brief/guides", guides=applying if checkpoint == "code" else []).strip()
        ask = partial(
            payloads, checkpoint, subject, limit=self._limit, findings=findings, evidence=evidence
        )
        try:
            parts = ask(view, guides=guides)
        except TooLarge:
            return _TOO_LARGE

        main, *others = self._personas_of(checkpoint)
        jobs = [
            Job(main, part, _answer(subject, commands, part.labels, failing * part.findings))
            for part in parts
        ]
        name = _conversation(subject, view.shown, in_parts=len(parts) > 1)
        if checkpoint == "code":
            jobs[0] = replace(jobs[0], keep_as=name)
            if last and not last.settled and len(parts) == 1:
                # The reviewer who blocked the change still has it, and reads only what is new.
                read = changes(self._git, last.base, last.commit)
                news = ask(unseen(self._git, subject, diffs), guides=guides, continued=True)
                follow_up = FollowUp(_conversation(subject, read, in_parts=False), news[0].text)
                jobs[0] = replace(jobs[0], follow_up=None if news[1:] else follow_up)
        elif diffs and subject.code_review:
            question = self._final_question(subject, findings, in_parts=len(parts) > 1)
            answer = _answer(subject, commands, (), failing)
            # Another system prompt would make the provider read everything again.
            system = self._panel.system(DEFAULT_PERSONAS["code"], shell=bool(copies))
            anew = (
                replace(parts[0], text=f"{parts[0].text}\n\n{question}") if parts[1:] else parts[0]
            )
            jobs = [Job(main, anew, answer, follow_up=FollowUp(name, question, system))]
        own = len(jobs)
        jobs += [Job(other, part, _answer(subject, commands)) for other in others for part in parts]
        reviews = self._panel.ask(jobs, subject.phase, subject.commit, stop, copies)
        ruled = waivers.enforce(merge(reviews[:own]), subject.asked, evidence)
        merged = commands.tried(merge([ruled, *reviews[own:]]))
        standing = left_out(failing, merged)
        return _redacted(conclude(merged.summary, [*merged.findings, *standing, *kept]), diffs)

    def settle(
        self,
        subject: ReviewSubject,
        review: Review,
        argument: str,
        stop: Stop,
        copies: Copies | None = None,
    ) -> Review:
        """The tech-lead's ruling on a dispute, in a fresh context: the findings that stand."""
        if not review.blocking or _unread(review):
            return review  # a change that nobody has read cannot be argued in
        diffs = changes(self._git, subject.base, subject.commit)
        named = {finding.file for finding in review.blocking}
        shown = [diff for diff in diffs if diff.path in named]
        view = ShownDiff(shown if len(shown) == len(named) else diffs, whole(diffs).entries)
        try:
            parts = payloads(
                "dispute", subject, view, self._limit, findings=review.blocking, argument=argument
            )
        except TooLarge:
            return review
        commands = Commands(copies, subject.commit, stop)
        asked = [part for part in parts if part.findings]
        jobs = [Job("tech-lead", part, _answer(subject, commands, part.labels)) for part in asked]
        rulings = self._panel.ask(jobs, subject.phase, subject.commit, stop, copies)
        ruling = commands.tried(merge(rulings))
        # Evidence that is not waived stands in its own words, however the ruling puts it.
        waived = waivers.waivers(ruling, subject.asked).keys()
        standing = [finding for finding in review.blocking if finding.labels - waived]
        notes = [finding for finding in review.findings if not finding.blocks]
        return _redacted(conclude(ruling.summary, [*ruling.findings, *standing, *notes]), diffs)

    def consult(
        self,
        persona: str,
        question: str,
        phase: str,
        files: Files,
        stop: Stop,
        documents: Mapping[str, str] | None = None,
    ) -> str:
        """Advice for an agent, with the parts of the documents that bear on its question."""
        try:
            character = self._personas.text(persona)
        except InputError as error:
            raise ToolError(str(error)) from error
        prompt = render(
            "advisor/consult",
            phase=phase,
            question=clip(question, self._limit // 2),
            design=sections_of(documents or {}).pick(question, self._limit // 4),
        )
        system = render("advisor/consultant", persona=persona, character=character)
        asked = self._panel.query(persona, system, Payload(prompt), phase, files, stop)
        return self._query_runner.write(asked)

    def goal_met(self, goal: str, evidence: str, commit: str, stop: Stop) -> Review:
        """Whether the planner is right that there is nothing to build."""
        shown = clip(goal, self._limit // 2)
        text = render(
            "advisor/goal",
            goal=shown,
            brief_file=BRIEF_FILE if shown != goal else None,
            evidence=quote(evidence, self._limit // 3),
        )
        payload = Payload(text, appendix={BRIEF_FILE: goal})
        return self._without_doubt("scope-analyst", payload, commit, stop)

    def consent(self, question: str, commit: str, stop: Stop) -> Review:
        """Whether the tech-lead agrees to what `question` proposes. Any doubt is a refusal."""
        return self._without_doubt("tech-lead", Payload(question), commit, stop)

    def _personas_of(self, checkpoint: Checkpoint) -> list[str]:
        added = self._settings.personas.get(checkpoint, [])
        return list(dict.fromkeys([DEFAULT_PERSONAS[checkpoint], *added]))

    def _without_doubt(self, persona: str, payload: Payload, commit: str, stop: Stop) -> Review:
        """A review in which `revise` is enough to object."""
        (review,) = self._panel.ask(
            [Job(persona, payload, submit_review(Review))], None, commit, stop
        )
        return merge([review]) if review.verdict == "approve" else _as_blocking(review)

    def _evidence(self, subject: ReviewSubject) -> tuple[list[Evidence], list[Finding]]:
        """The evidence that needs a ruling, and the last round's waivers for the rest."""
        found = find_evidence(self._git, subject.base, subject.commit, subject.checks)
        earlier = subject.earlier
        if not (earlier and found and (waived := waivers.waivers(earlier.review, subject.asked))):
            return found, []
        before = find_evidence(self._git, earlier.base, earlier.commit, subject.checks)
        waived = waivers.carried(waived, before, found)
        kept = [waived[each.label] for each in found if each.label in waived]
        return [each for each in found if each.label not in waived], kept

    def _final_question(
        self, subject: ReviewSubject, findings: Sequence[Finding], *, in_parts: bool
    ) -> str:
        assert subject.code_review
        return render(
            "advisor/final",
            phase=subject.phase,
            title=one_line(subject.title, 150),
            character=self._personas.text("tech-lead"),
            in_parts=in_parts,
            reviewed=quote(subject.code_review.markdown(), self._limit // 10),
            claim=quote(subject.claim, self._limit // 10) if subject.claim.strip() else "",
            findings=clip("\n".join(each.markdown() for each in findings), self._limit // 5),
        )


def _conversation(subject: ReviewSubject, read: Sequence[FileDiff], *, in_parts: bool) -> str:
    """A review is kept under what it has read, so only one that holds all of that is continued."""
    versions = [(diff.path, repr(diff.old), repr(diff.new)) for diff in read]
    return digest(subject.phase, subject.asked, versions, in_parts)


def _answer(
    subject: ReviewSubject,
    commands: Commands,
    labels: Sequence[str] = (),
    failing: Sequence[Finding] = (),
) -> Tool[Review]:
    def remind(review: Review) -> str:
        return render(
            "advisor/reminder",
            labels=waivers.unruled(review, subject.asked, labels),
            unshown=[finding.markdown() for finding in commands.unshown(review)],
            failing=[finding.markdown() for finding in left_out(failing, review)],
        )

    return submit_review(Review, remind)


def _refusal(title: str, detail: str) -> Review:
    return conclude(f"{title}.", [Finding(severity="HIGH", title=title, detail=detail)])


_TOO_LARGE = _refusal(
    "The change is too large to review",
    f"It needs more than {MAX_PARTS} parts. Leave out generated, vendored and data files.",
)


def _unread(review: Review) -> bool:
    return _TOO_LARGE.findings[0] in review.findings


def _as_blocking(review: Review) -> Review:
    findings = [finding.model_copy(update={"severity": "HIGH"}) for finding in review.findings]
    return conclude(review.summary, review.blocking or findings)


def _redacted(review: Review, diffs: Sequence[FileDiff]) -> Review:
    known = {word for diff in diffs for word in secret_words(diff.after)}
    findings = (
        finding.model_copy(update={name: redact(getattr(finding, name), known) for name in _WORDS})
        for finding in review.findings
    )
    return conclude(redact(review.summary, known), findings)
