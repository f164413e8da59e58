"""A run's status, derived from its facts. Every interface shows this one report."""

import json
import shlex
from pathlib import Path
from typing import Literal

from cosaw.findings import Finding
from cosaw.git.branches import phase_branch
from cosaw.record import Record
from cosaw.report.clock import Clock, Span, clock_of, spans
from cosaw.state.records import PhaseRecord, PhaseState
from cosaw.store.acceptance import Ruling, Verdict, Verdicts, load_suite, load_verdicts
from cosaw.store.approval import ANSWER, is_waiting
from cosaw.store.decisions import Decision, decisions
from cosaw.store.questions import (
    WAITING,
    Assumption,
    Question,
    assumptions,
    open_questions,
    reply_to,
    waiting_for,
)
from cosaw.store.records import Ending, Event, PlanVersion
from cosaw.store.reviews import let_pass
from cosaw.store.runs import is_driven
from cosaw.store.store import Store
from cosaw.store.undos import is_exact_revert, load_undos, undone

RunState = Literal["running"] | Ending
Amended = Literal["", "added", "changed"]
EXIT_CODES: dict[RunState, int] = {
    "landed": 0,
    "planned": 0,
    "failed": 1,
    "refused": 2,
    "stopped": 3,
    "running": 3,
}


class PhaseResult(Record):
    """How far one phase has come, what it has cost, and what to do about it next."""

    id: str
    title: str
    depends_on: list[str]
    state: PhaseState
    attempts: int
    context: int  # tokens in its agent's latest request
    cost: float
    seconds: float
    tested: bool  # False where it had reviews but no check
    commit: str | None  # where it landed
    branch: str | None  # where its work is kept until it does
    summary: str
    verdict: str
    reason: str
    details: Path | None = None  # the findings or the check's output that it failed with
    next: str
    undone: bool = False  # it landed, and a later phase has reverted it
    undoes: list[str] = []  # the phases that it reverts
    reviewed: bool = True  # False for an exact revert, which needs no review
    unchanged: bool = False  # it needed no change, so `commit` is not its own
    amended: Amended = ""  # by a later version of the plan than the first


class Catch(Record):
    """A requirement that was found unmet during the run, and is now met."""

    requirement: str
    scenarios: list[str]  # those that failed; none if the tester found it by using the product
    evidence: str


class Result(Record):
    """How a run stands or has ended. The Python API returns it, and `--json` prints it."""

    run: str
    repo: Path
    goal: str
    state: RunState
    exit_code: int
    reason: str
    next: str
    into: str
    base: str
    commit: str | None
    sandbox: str
    cost: float
    budget: float
    wasted: float  # dollars that early starts spent in vain
    unpriced_tokens: int
    seconds: float
    plan: Path | None
    url: str | None
    pull_request: str | None
    notes: list[str]
    phases: list[PhaseResult]
    requirements: list[Ruling] = []
    amendments: list[PlanVersion] = []
    scenario_changes: list[str] = []  # scenarios that were corrected or retired
    how_to_try: str = ""
    assumptions: list[Assumption] = []
    decisions: list[Decision] = []
    questions: list[Question] = []  # that wait for an answer
    caught: list[Catch] = []
    earlier_scenarios: str = ""  # how those of earlier runs fared
    findings: list[Finding] = []  # that reviewers let pass, each with the phase that it is in
    superseded: list[PhaseResult] = []  # phases that an amendment took out of the plan
    awaits_approval: bool = False  # it is running, and its plan waits for the user

    @property
    def ok(self) -> bool:
        return self.exit_code == 0


def report(store: Store) -> Result:
    driven = is_driven(store)
    run = store.run
    state: RunState = run.ending or ("running" if driven else "stopped")
    events, every = store.events(), store.phases(superseded=True)
    clock = clock_of(store, events)
    costs, contexts, doings = store.costs(), store.contexts(), spans(events, clock.now)
    phases = [phase for phase in every if phase.state != "superseded"]
    versions, verdicts = store.plan_versions(), load_verdicts(store)
    last = verdicts.whole[-1] if verdicts.whole else None
    current = last if last and last.commit == (run.tip or run.base) else None
    requirements = _requirements(store.plan_json(len(versions)), last, run.tip or run.base)
    amended, reverted = _amended(versions[1:]), undone(store, phases)
    undoes = {each.phase: each.undoes for each in load_undos(store)}
    asks = state == "running" and _awaits_approval(store, events)

    def described(phase: PhaseRecord) -> PhaseResult:
        return PhaseResult(
            id=phase.id,
            title=phase.definition.title,
            depends_on=phase.definition.depends_on,
            state="waiting" if phase.state == "ready" else phase.state,
            attempts=phase.attempts if phase.started else 0,
            context=contexts.get(phase.id, 0),
            cost=costs.get(phase.id, 0),
            seconds=_seconds(phase, doings.get(phase.id, []), clock),
            tested=phase.tested,
            commit=phase.landed,
            branch=phase_branch(run.id, phase.id) if phase.commits and not phase.landed else None,
            summary=phase.attempt.summary,
            verdict=phase.verdict,
            reason=_reason(phase, state),
            details=_details(store, phase),
            next=_next_for(store, phase, state),
            undone=phase.id in reverted,
            undoes=undoes.get(phase.id, []),
            reviewed=not (phase.id in undoes and is_exact_revert(store, phase)),
            unchanged=bool(phase.landed and phase.delivered and phase.delivered.empty),
            amended=amended.get(phase.id, ""),
        )

    return Result(
        run=run.id,
        repo=store.repo,
        goal=run.goal,
        state=state,
        exit_code=EXIT_CODES[state],
        reason=_why(store, state, asks),
        next=command(store, "approve", run.id) if asks else _next(store, state, phases),
        awaits_approval=asks,
        into=run.into,
        base=run.base,
        commit=run.tip,
        sandbox=run.sandbox,
        cost=sum(costs.values()),
        budget=run.budget,
        wasted=sum(_wasted(phase, costs.get(phase.id, 0)) for phase in phases),
        unpriced_tokens=store.unpriced_tokens(),
        seconds=clock.between(run.created, clock.now),
        plan=store.shown(store.plan_file) if store.plan_file.exists() else None,
        url=run.url,
        pull_request=run.pull_request,
        notes=run.notes,
        requirements=requirements,
        amendments=versions[1:],
        scenario_changes=verdicts.scenario_changes,
        how_to_try=current.how_to_try if current else "",
        assumptions=assumptions(store),
        decisions=decisions(store),
        questions=open_questions(store),
        caught=_caught(store, verdicts, requirements),
        earlier_scenarios=current.earlier if current else "",
        findings=[
            finding.model_copy(update={"phase": phase.id})
            for phase in phases
            if phase.landed and phase.id not in reverted
            for finding in let_pass(store, phase.id)
        ],
        phases=[described(phase) for phase in phases],
        superseded=[described(phase) for phase in every if phase.state == "superseded"],
    )


def _awaits_approval(store: Store, events: list[Event]) -> bool:
    """A question from before the run last ended counts only once it has been put again."""
    last = next((e.kind for e in reversed(events) if e.kind in ("approval", "ended")), None)
    return last == "approval" and is_waiting(store) and store.read(ANSWER) is None


def _why(store: Store, state: RunState, awaits_approval: bool) -> str:
    run = store.run
    if awaits_approval:
        return f"The plan waits for approval: {store.shown(store.plan_file)}"
    if state == "stopped" and run.ending is None:
        return "Its process ended before the run did."
    return waiting_for(open_questions(store)) if run.reason.startswith(WAITING) else run.reason


def _requirements(plan_json: str | None, verdict: Verdict | None, tip: str) -> list[Ruling]:
    """Each requirement with its ruling. What was met on an earlier tree proves nothing now."""
    rulings = {(each.id, each.text): each for each in verdict.rulings} if verdict else {}
    if verdict and verdict.commit != tip:
        rulings = {key: each for key, each in rulings.items() if each.state == "unmet"}
    untried = "The tester has not tried it on the last tree."
    own = [
        rulings.get((each["id"], each["text"]))
        or Ruling(**each, state="unverified", evidence=untried)
        for each in json.loads(plan_json or "{}").get("requirements", ())
    ]
    return own + [each for each in rulings.values() if each.earlier_run]


def _caught(store: Store, verdicts: Verdicts, requirements: list[Ruling]) -> list[Catch]:
    met = {each.id for each in requirements if each.state == "met"}
    still = {each.id for each in requirements}
    owner = {each.id: each.requirement for each in load_suite(store).scenarios}
    first: dict[str, Catch] = {}
    for verdict in (*verdicts.early, *verdicts.whole):
        for each in verdict.unmet:
            mended = each.id not in still if each.earlier_run else each.id in met
            if mended and verdict.subject and each.id not in first:  # not only unbuilt
                failing = [id for id in verdict.failing if owner.get(id) == each.id]
                first[each.id] = Catch(
                    requirement=each.id, scenarios=failing, evidence=each.evidence
                )
    return list(first.values())


def _amended(versions: list[PlanVersion]) -> dict[str, Amended]:
    """What `plan.amend.describe` has said of each phase. One that was added stays so."""
    found: dict[str, Amended] = {}
    for version in versions:
        for verb, _, names in (clause.partition(" ") for clause in version.changes.split("; ")):
            for name in names.split(", ") if verb in ("adds", "changes") else ():
                found.setdefault(name, "added" if verb == "adds" else "changed")
    return found


def _seconds(phase: PhaseRecord, doings: list[Span], clock: Clock) -> float:
    if not phase.started:
        return 0
    asking = sum(clock.between(span.start, span.end) for span in doings if span.state == "asking")
    return max(0, clock.between(phase.started, phase.ended or clock.now) - asking)


def standing(phase: PhaseResult) -> str:
    """Work with no check is never called tested."""
    if phase.state != "landed":
        return phase.state
    if phase.undone:
        return "undone"
    return f"landed{untested(phase)}"


def untested(phase: PhaseResult) -> str:
    """The words to put after the name of landed work for which no check ran a test."""
    if phase.tested:
        return ""
    return " (reviewed, not tested)" if phase.reviewed else " (not tested)"


def spent(result: Result) -> str:
    parts = [f"${result.cost:.2f} of ${result.budget:.2f}"]
    if result.unpriced_tokens:
        parts.append(f"plus {result.unpriced_tokens:,} tokens of models with no known price")
    if result.wasted >= 0.005:
        parts.append(f"${result.wasted:.2f} of it wasted on early starts")
    return ", ".join(parts)


def command(store: Store, *words: str) -> str:
    """A cosaw command for this run that works from the current folder."""
    elsewhere = [] if Path.cwd().is_relative_to(store.repo) else ["--repo", str(store.repo)]
    return shlex.join(["cosaw", *words, *elsewhere])


def _wasted(phase: PhaseRecord, cost: float) -> float:
    if phase.state == "skipped":
        return cost
    return 0 if phase.cost_before_rework is None else cost - phase.cost_before_rework


def _reason(phase: PhaseRecord, state: RunState) -> str:
    if phase.reason or phase.landed or state in ("running", "planned"):
        return phase.reason
    return f"The run ended while it was {phase.state}."


def _details(store: Store, phase: PhaseRecord) -> Path | None:
    path = store.failure(phase.id)
    return store.shown(path) if phase.state == "failed" and path.exists() else None


def _next_for(store: Store, phase: PhaseRecord, state: RunState) -> str:
    if phase.landed or phase.state == "superseded" or state in ("running", "planned"):
        return ""
    if phase.state == "failed" and not phase.fault:
        return command(store, "resume", store.id, "--retry", phase.id, "--hint", "what to change")
    if phase.state == "asking" and not reply_to(store, phase.id):
        return _answer(store, phase.id)
    if phase.state == "skipped":
        return "It goes on once the phases that it needs have landed."
    return command(store, "resume", store.id)


def _answer(store: Store, phase: str) -> str:
    return command(store, "answer", phase, "your answer", "--run", store.id)


def _next(store: Store, state: RunState, phases: list[PhaseRecord]) -> str:
    run = store.run
    failed = [phase for phase in phases if phase.state == "failed"]
    if state != "landed" and (questions := open_questions(store)):
        return _answer(store, questions[0].phase)
    if state == "running":
        return command(store, "logs", store.id, "--follow")
    if state == "landed":
        if run.tip in (None, run.base):
            return ""
        elsewhere = [] if Path.cwd().is_relative_to(store.repo) else ["-C", str(store.repo)]
        return shlex.join(["git", *elsewhere, "log", "--stat", f"{run.base[:10]}..{run.into}"])
    if state == "failed" and failed:
        return _next_for(store, failed[0], state)
    # The amount is left to the user, since a program may run this command unread.
    more = ["--budget", "USD"] if state == "stopped" and "--budget" in run.reason else []
    return command(store, "resume", store.id, *more)
