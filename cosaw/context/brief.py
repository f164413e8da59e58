"""Briefs: all that a fresh agent is told about its phase."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from cosaw.config.settings import Settings
from cosaw.context.completion import COMPLETE
from cosaw.context.density import fit, weight
from cosaw.context.files import CommitFiles
from cosaw.context.guides import Guides, scoped_guides
from cosaw.context.interfaces import changed_declarations, public_interface
from cosaw.context.reading import list_paths
from cosaw.context.sections import Sections, terms
from cosaw.context.skills import Skills
from cosaw.errors import InputError
from cosaw.files import write_atomically
from cosaw.findings import Review
from cosaw.git.diff import read_diff
from cosaw.git.repository import Git
from cosaw.plan.model import Phase, Plan
from cosaw.prompts import render
from cosaw.text import one_line

_DESCRIBED = 8  # dependencies whose work is described; as many again are named
_LEAST = 100  # tokens of the plan's words that a brief keeps under any limit
_PARTS = ("requirements", "situation", "amendments", "deliveries", "design", "skills")
_BRIEF_PREFIX = "brief-"
_SCAFFOLD = 260  # the headings and remarks around a brief's optional parts


@dataclass(frozen=True)
class Delivery:
    """What a dependency delivered."""

    phase: str
    title: str
    summary: str
    base: str
    commit: str


class _Change(NamedTuple):
    files: str
    declarations: str
    interfaces: list[tuple[str, str]]  # the text of each file, and its public interface


def design_for(plan: Plan, phase: Phase, documents: Mapping[str, str], limit: int) -> str:
    """The sections that a phase names or, if it names none, those that seem to concern it.

    The documents of a plan with one phase are all about that phase. What the plan itself lists is
    not repeated from them.
    """
    listed = [name for name in ("requirements", "assumptions") if getattr(plan, name)]
    return sections_of(documents).pick(
        about(phase), limit, len(plan.phases) == 1, named=phase.sections, without=listed
    )


def _covered(plan: Plan, phase: Phase) -> str:
    return "\n".join(f"- {r.id}: {r.text}" for r in plan.requirements if r.id in phase.covers)


def _amendments(notes: Review | None) -> str:
    return "\n".join(finding.markdown() for finding in notes.findings) if notes else ""


def about(phase: Phase) -> str:
    """The words by which a phase's part of the design is found."""
    return " ".join([phase.id, phase.title, phase.brief, *phase.files])


def by_relevance(phase: Phase, titles: Mapping[str, str]) -> list[str]:
    """The ids of other phases, those whose names have most to do with this one first."""
    wanted = terms(about(phase))
    return sorted(titles, key=lambda id: -len(wanted & terms(f"{id} {titles[id]}")))


def sections_of(documents: Mapping[str, str]) -> Sections:
    return _sections(tuple(documents.items()))


@lru_cache(2)
def _sections(documents: tuple[tuple[str, str], ...]) -> Sections:
    return Sections(dict(documents))


class Briefs:
    """Writes the briefs of one run, from its plan and documents as they are now.

    It is safe to share between threads. What a brief has no room for is written to `folder`, for
    the agent to read. The phase's sandbox must get `mounts(phase)`, or a worker `files(phase)`.
    `sandbox` describes where the agents work, and `earlier` gives the notes of earlier builds.
    """

    def __init__(
        self,
        git: Git,
        base: str,
        plan: Callable[[], Plan],
        documents: Callable[[], Mapping[str, str]],
        settings: Settings,
        folder: Path | None = None,
        sandbox: Callable[[], str] = str,
        earlier: Callable[[], str] = str,
    ) -> None:
        self._git, self._plan, self._documents = git, plan, documents
        self._limit, self.folder = settings.brief_tokens, folder
        self._on_pool, self._acceptance = bool(settings.pool), settings.acceptance
        self._skills = Skills(git, base)
        self._sandbox, self._earlier = cache(sandbox), cache(earlier)
        files = CommitFiles(git, base)
        self._guides, self._scoped_guides = _read_guides(files)
        self._listing = list_paths(files.paths(), self._limit // 50)
        self._delivered = cache(self._read_delivered)

    @property
    def notes(self) -> list[str]:
        """What the user should be told about the plan's briefs."""
        wanted = dict.fromkeys(name for phase in self._plan().phases for name in phase.skills)
        return [
            f"There is no skill folder for {one_line(name)!r}, so briefs only name it as an area "
            "of expertise."
            for name in wanted
            if not self._skills.load(name)
        ]

    def check_lengths(self) -> None:
        """Refuse a plan whose briefs would be shortened, for a planner that can split them."""
        if long := [phase.id for phase in self._plan().phases if not self._fits(phase)]:
            raise InputError(
                f"The brief is too long for brief_tokens = {self._limit} in {', '.join(long)}. "
                "Split the phase, or shorten it."
            )

    def mounts(self, phase: Phase) -> tuple[Path, ...]:
        """The host folders that the phase's brief points to, filled also after a restart."""
        self._write_files(phase)
        skills = filter(None, map(self._skills.load, phase.skills))
        own = [Path(skill.folder) for skill in skills if not skill.in_repository]
        return (self.folder, *own) if self.folder else ()

    def files(self, phase: str) -> dict[str, str]:
        """The files of the folder that a phase's brief may point to, by name."""
        found = self.folder.iterdir() if self.folder else ()
        return {
            file.name: file.read_text("utf-8")
            for file in found
            if file.name == _brief_file(phase) or not file.name.startswith((".", _BRIEF_PREFIX))
        }

    def task(self, phase: Phase, notes: Review | None) -> str:
        """What the reviewers hold a change against."""
        covered, amendments = _covered(self._plan(), phase), _amendments(notes)
        return render("brief/task", phase=phase, requirements=covered, amendments=amendments)

    def brief(
        self, phase: Phase, notes: Review | None, delivered: list[Delivery], situation: str = ""
    ) -> str:
        """The plan's own words, then the other parts by need, each within what is left."""
        if brief_file := self._write_files(phase):
            share = max(_LEAST, self._room() // 2)
            shortened = {"brief": fit(phase.brief, share), "title": one_line(phase.title, 200)}
            verify = phase.verify and fit(phase.verify, share // 4)
            phase = phase.model_copy(update=shortened | {"verify": verify})
        room = max(0, self._room() - weight(self._render(phase, brief_file)))

        def fitted(text: str, share: float) -> str:
            nonlocal room
            limit = int(room * share)
            text = text if weight(text) <= limit else fit(text, limit) if limit > 30 else ""
            room -= weight(text)
            return text

        situation = fitted(situation.strip(), 0.5)
        amendments = fitted(_amendments(notes), 0.5)
        requirements = fitted(_covered(self._plan(), phase), 0.5)
        share = room // 2 if phase.sections or len(self._plan().phases) == 1 else room // 5
        design = fitted(design_for(self._plan(), phase, self._documents(), share), 0.7)
        deliveries = fitted(self._deliveries(phase, delivered, design, room * 2 // 3), 0.8)
        skills = fitted(self._skill_text(phase, room), 1)
        parts = {"situation": situation, "amendments": amendments, "deliveries": deliveries}
        parts["requirements"] = requirements
        return self._render(phase, brief_file, design=design, skills=skills, **parts)

    def interface(self, base: str, commit: str) -> str:
        """The declarations that a change adds, alters or removes. Bodies make no difference."""
        return self._delivered(base, commit).declarations

    def _write_files(self, phase: Phase) -> Path | None:
        """Fill the folder. Returns the file of the plan's words, if a brief cannot hold them."""
        if not self.folder:
            return None
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, text in {**self._sections.documents, "GOAL.md": self._plan().goal}.items():
            write_atomically(self.folder / re.sub(r"[^\w.-]+|^\.", "_", name), text)
        if self._fits(phase):
            return None
        file = self.folder / _brief_file(phase.id)
        write_atomically(file, f"# {phase.title}\n\n{self.task(phase, None)}")
        return file

    def _room(self) -> int:
        return self._limit - weight(self.shared) - _SCAFFOLD

    def _fits(self, phase: Phase) -> bool:
        """Whether the plan's words leave a fifth of the room, for what binds as much as they do."""
        return weight(self._render(phase)) <= max(2 * _LEAST, self._room() * 4 // 5)

    def _render(self, phase: Phase, brief_file: Path | None = None, **parts: str) -> str:
        empty = dict.fromkeys(_PARTS, "")
        folder = self.folder if self._sections.documents else None
        files = fit(", ".join(phase.files), self._limit // 20)
        return render(
            "brief/phase",
            phase=phase,
            files=files,
            folder=folder,
            brief_file=brief_file,
            alone=len(self._plan().phases) == 1,
            **(empty | parts),
        )

    @property
    def _sections(self) -> Sections:
        return sections_of(self._documents())

    @property
    def shared(self) -> str:
        """The part that is the same for every phase, and so is cached by the provider."""
        plan, whole = self._plan(), self._guides
        goal, text = fit(plan.goal, self._limit // 4), fit(whole, self._limit // 5)
        return render(
            "brief/shared",
            goal=goal.strip(),
            goal_file=self.folder / "GOAL.md" if self.folder and goal != plan.goal else None,
            alone=len(plan.phases) == 1,
            tested=self._acceptance and bool(plan.requirements),
            assumptions=fit("\n".join(f"- {each}" for each in plan.assumptions), self._limit // 15),
            sandbox="" if self._on_pool else self._sandbox(),
            earlier=fit(self._earlier(), self._limit // 10),
            listing=self._listing,
            verify=plan.verify,
            setup=plan.setup,
            starts_red=plan.starts_red,
            guides=text,
            scoped_guides=fit(self._scoped_guides, self._limit // 50),
            shortened=text != whole,
            complete=COMPLETE,
        )

    def _deliveries(self, phase: Phase, delivered: list[Delivery], design: str, limit: int) -> str:
        """What each delivery declares, but for the files that the `design` shows whole."""
        by_id = {each.phase: each for each in delivered}
        ranked = by_relevance(phase, {each.phase: each.title for each in delivered})
        described, others = ranked[:_DESCRIBED], ranked[_DESCRIBED:]
        items = []
        for done, each in enumerate(map(by_id.__getitem__, described)):
            change = self._delivered(each.base, each.commit)
            interface = "\n\n".join(said for text, said in change.interfaces if text not in design)
            wholes = {"files": change.files, "summary": each.summary, "interface": interface}
            share = max(90, limit // (len(described) - done) - 70)
            item = {name: fit(wholes[name], share // 3) for name in ("files", "summary")}
            spent = sum(map(weight, item.values()))
            item["interface"] = fit(interface, share - spent)
            limit -= spent + weight(item["interface"]) + 70
            name = one_line(f"{each.phase}: {each.title}", 200)
            items.append({**item, "name": name, "shortened": item != wholes})
        named = others[:_DESCRIBED]
        return render("brief/deliveries", items=items, named=named, more=len(others) - len(named))

    def _read_delivered(self, base: str, commit: str) -> _Change:
        diffs = read_diff(self._git, base, commit, renames=False)
        files = ", ".join(diff.path + " (deleted)" * (not diff.new.exists) for diff in diffs)
        return _Change(
            files,
            "\n".join(filter(None, map(changed_declarations, diffs))),
            [(diff.after or diff.path, said) for diff in diffs if (said := public_interface(diff))],
        )

    def _skill_text(self, phase: Phase, limit: int) -> str:
        found = list(filter(None, map(self._skills.load, phase.skills)))
        items = []
        # The short ones first, so that a long one has what they leave.
        for left, skill in enumerate(sorted(found, key=lambda skill: len(skill.text))):
            text = fit(skill.text, max(20, limit // (len(found) - left) - 120))
            limit -= weight(text) + 80
            folder = skill.folder if skill.in_repository or not self._on_pool else None
            items.append({"skill": skill, "text": text, "folder": folder})
        areas = [name for name in phase.skills if not self._skills.load(name)]
        return render("brief/skills", items=items, areas=areas)


def _brief_file(phase: str) -> str:
    return f"{_BRIEF_PREFIX}{phase}.md"


def _read_guides(files: CommitFiles) -> tuple[str, str]:
    """The text of the guides for the whole repository, and the paths of those for a part of it."""
    top = Guides(files).top()
    scoped = set(scoped_guides(files.paths())) - {guide.path for guide in top}
    return render("brief/guides", guides=top).strip(), ", ".join(sorted(scoped))
