"""Answering a plan that waits for approval. It goes through the store, and needs no server."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal, get_args

from cosaw.errors import InputError
from cosaw.report.result import command
from cosaw.run.live_plan import plan_text
from cosaw.run.user_input import accept_defaults
from cosaw.store.approval import ANSWER, QUESTION, is_waiting
from cosaw.store.bus import MAX_COMMENT
from cosaw.store.store import Store

Decision = Literal["approve", "reject", "revise"]


@dataclass(frozen=True)
class Answer:
    decision: Decision
    comment: str = ""


def checked(decision: Decision, comment: str) -> Answer:
    if decision not in get_args(Decision):
        raise InputError(f"{decision!r} is not a decision. Say approve, reject or revise.")
    if decision == "revise" and not comment.strip():
        raise InputError("To send the plan back, say in a comment what should change.")
    if len(comment) > MAX_COMMENT:
        raise InputError(f"The comment has over {MAX_COMMENT:,} characters. Shorten it.")
    return Answer(decision, comment.strip())


def answer(store: Store, decision: Decision, comment: str = "") -> str:
    """A run that waits acts on it within a second; one that was stopped, when it is resumed.

    Returns what was done. While the planner's questions are open, approving takes their defaults.
    """
    given = checked(decision, comment)
    if decision == "approve" and accept_defaults(store):
        return f"The planner of run {store.id} goes on with its defaults. The plan comes next."
    if not is_waiting(store):
        raise InputError(
            f"Run {store.id} is not waiting for approval. See: {command(store, 'status', store.id)}"
        )
    store.write(ANSWER, json.dumps([_plan_digest(store), given.decision, given.comment]))
    done = {"approve": "Approved", "reject": "Rejected", "revise": "Sent back"}[decision]
    return f"{done} the plan of run {store.id}."


def open_question(store: Store) -> Answer | None:
    """Returns what was answered while the run was stopped. An answer to another plan is dropped."""
    if (given := stored_answer(store)) is None:
        close_question(store)
    store.write(QUESTION, "")
    return given


def stored_answer(store: Store) -> Answer | None:
    """An answer counts only for the plan that was there when it was given."""
    if (text := store.read(ANSWER)) is None:
        return None
    digest, decision, comment = json.loads(text)
    return Answer(decision, comment) if digest == _plan_digest(store) else None


def close_question(store: Store) -> None:
    for name in (QUESTION, ANSWER):
        (store.folder / name).unlink(missing_ok=True)


def _plan_digest(store: Store) -> str:
    return hashlib.sha256(plan_text(store).encode()).hexdigest()
