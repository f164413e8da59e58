"""Waiting for the user to approve a plan: on this terminal, from another, or in the UI."""

from typing import Literal

from prefect.input import RunInput
from pydantic import Field

from cosaw.clock import awake
from cosaw.deployments import approve
from cosaw.deployments.approve import Answer
from cosaw.errors import InputError, PlanRejected, Stopped
from cosaw.plan.ids import ALL
from cosaw.prefect_adapter.publisher import publishers
from cosaw.prefect_adapter.undocumented import is_deployment_run
from cosaw.report.result import command
from cosaw.run.run import Run
from cosaw.store.decisions import decide
from cosaw.tasks.form import Form
from cosaw.tasks.terminal import terminal_of

POLL = 0.1
SILENCE = 120  # seconds without the server, after which a run under a worker stops waiting
PROMPT = "Build this plan? [y]es, [n]o, or say what should change: "
_WORDS = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}


class PlanApproval(RunInput):
    """Your answer to the plan."""

    decision: Literal["approve", "revise", "reject"] = Field(
        "approve", description="Build the plan, send it back to the planner, or stop the run."
    )
    comment: str = Field("", description="What should change, if you send it back.")


def ask(run: Run, amendment: str = "") -> str | None:
    """None if the plan is approved, the comment if it is sent back. Raises Stopped otherwise."""
    store, publisher = run.store, publishers[run.id]
    if (given := approve.open_question(store)) is None:
        form, preface = _ApprovalForm(run), f"{amendment}\n" if amendment else ""
        publisher.periodic_jobs.append(form.step)
        run.emit(
            "approval",
            f"{preface}The plan waits for approval: {store.shown(store.plan_file)}\n"
            f"Answer with `{command(store, 'approve', run.id)}` (add --reject, or --comment "
            "'what should change'), or with Resume in the menu of the run's page.",
        )
        try:
            given = _wait(run, form)
        finally:
            form.wanted = False
    if given.decision == "revise":
        decide(store, "comment", ALL, given.comment)
    approve.close_question(store)
    if given.decision == "reject":
        raise PlanRejected(f"The plan was rejected. {given.comment}".strip())
    sent_back = given.decision == "revise"
    run.emit("info", f"The plan was sent back: {given.comment}" if sent_back else "Plan approved.")
    return given.comment if sent_back else None


def _wait(run: Run, form: "_ApprovalForm") -> Answer:
    remote, terminal = is_deployment_run(), terminal_of(run)
    while (given := approve.stored_answer(run.store) or form.answer) is None:
        if terminal.is_open:
            if given := _typed(terminal.read(PROMPT) or ""):
                return given
            if not terminal.is_open:
                raise Stopped("The plan still waits for approval.")
        if remote and awake() - form.form.heard > SILENCE:
            raise Stopped("The plan waits for approval, and Prefect is not there to bring one.")
        run.stop.sleep(POLL)
    terminal.withdraw()
    return given


def _typed(line: str) -> Answer | None:
    """A slip of the finger must not pay for a new plan, so a comment takes two words."""
    if decision := _WORDS.get(line.lower()):
        return Answer("approve" if decision == "approve" else "reject")
    return Answer("revise", line) if " " in line or not line.isascii() else None


class _ApprovalForm:
    """Asks for the approval in the UI, as a periodic job of the publisher."""

    def __init__(self, run: Run) -> None:
        self.wanted = True
        self.answer: Answer | None = None
        self.form = Form(run)
        self._problem = ""
        self._phases = len(run.store.phases())

    def step(self, last: bool) -> None:
        if not self.wanted:
            self.form.hide()
        elif self.answer is None and (sent := self.form.show(self._fields)) is not None:
            self._take(PlanApproval.model_validate(sent))

    def _fields(self) -> type[RunInput]:
        phases = self._phases
        text = (
            f"{self._problem}**The plan is ready**, with {phases} phase{'s' * (phases != 1)}. "
            "Its documents and its graph are under Artifacts."
        )
        return PlanApproval.with_initial_data(description=text)

    def _take(self, sent: PlanApproval) -> None:
        """A plain resume approves. A comment left with "approve" would be lost, so ask again."""
        try:
            if sent.decision == "approve" and sent.comment.strip():
                raise InputError("Only the planner reads a comment: choose revise, or clear it.")
            self.answer = approve.checked(sent.decision, sent.comment)
        except InputError as error:
            self._problem = f"{error}\n\n"
