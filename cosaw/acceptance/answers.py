"""The inputs of the tester's tools. Their descriptions are shown to the model."""

from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from cosaw.context.query import ToolError
from cosaw.lenient import Listed
from cosaw.plan.model import Line, Prose, Text
from cosaw.store.acceptance import RequirementState, Scenario

MAX_SCENARIOS = 300


class GivenScenario(BaseModel):
    id: Line
    requirement: Line = Field(description="The id of the requirement that it tests")
    command: Prose = Field(description="Run by sh at the top of the tree. Exit 0 means it passes.")
    existing: bool = Field(
        False, description="True if it guards behaviour that the base has already, and passes there"
    )


class GivenFile(BaseModel):
    path: Line = Field(description="Such as .scenarios/check.py")
    content: Text | None = Field(None, description="Leave it out if the file is in your sandbox")


class Scenarios(BaseModel):
    scenarios: Annotated[list[GivenScenario], Listed] = Field(max_length=MAX_SCENARIOS)
    files: Annotated[list[GivenFile], Listed] = Field(
        [], description="Written into the tree before each of these scenarios runs"
    )

    def checked(self, requirements: Collection[str], read: Callable[[str], str]) -> list[Scenario]:
        """`read` gives a file of the tester's sandbox."""
        ids = [scenario.id for scenario in self.scenarios]
        if len(set(ids)) < len(ids):
            raise ToolError("Two scenarios have the same id. Give each its own.")
        if unknown := {each.requirement for each in self.scenarios} - set(requirements):
            raise ToolError(f"There is no requirement {min(unknown)}: {', '.join(requirements)}.")
        for path in (PurePosixPath(file.path) for file in self.files):
            if path.is_absolute() or ".." in path.parts:
                raise ToolError(f"{path} is outside the tree. Use a path such as .scenarios/x.")
        files = {f.path: read(f.path) if f.content is None else f.content for f in self.files}
        return [Scenario(**scenario.model_dump(), files=files) for scenario in self.scenarios]


class FileEdit(BaseModel):
    path: Line
    old: str = Field(min_length=1, description="Text that occurs once in the file")
    new: str


class Revision(Scenarios):
    scenarios: Annotated[list[GivenScenario], Listed] = Field([], max_length=MAX_SCENARIOS)
    edits: Annotated[list[FileEdit], Listed] = Field(
        [], description="Corrections to the files of stored scenarios, for all that share the file"
    )
    goal_says: Text = Field(
        "",
        description="For a correction: one exact quotation from the goal or a requirement that the "
        "old scenario contradicts. Cite a document that it points to in `reason`.",
    )
    reason: Text = Field("", description="For a correction: what is wrong with the old scenario")

    def edited(self, stored: Iterable[Scenario]) -> list[Scenario]:
        """The stored scenarios that `edits` change, as they then are."""
        scenarios = {each.id: each for each in stored}
        changed: dict[str, Scenario] = {}
        for edit in self.edits:
            holders = [
                e for e in scenarios.values() if e.files.get(edit.path, "").count(edit.old) == 1
            ]
            if not holders:
                raise ToolError(f"`old` must occur exactly once in a scenario's {edit.path}.")
            for each in holders:
                files = each.files | {edit.path: each.files[edit.path].replace(edit.old, edit.new)}
                scenarios[each.id] = changed[each.id] = each.model_copy(update={"files": files})
        return list(changed.values())


class GivenRuling(BaseModel):
    id: Line
    state: Annotated[
        RequirementState, BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
    ]
    evidence: Prose = Field(
        description="What you did and what happened. If unmet: the wrong behaviour in words, with "
        "one input, what came and what the goal asks for. If unverified: why it cannot be tried."
    )


class GivenVerdict(BaseModel):
    requirements: Annotated[list[GivenRuling], Listed]
    how_to_try: Text = Field(
        "", description="A few commands with which the user can try the result"
    )
