"""Payloads of at most `review_tokens`, which between them hold all that must be judged."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from cosaw.context.density import weight
from cosaw.findings import Finding
from cosaw.git.diff import FileDiff
from cosaw.prompts import render
from cosaw.review.background import opening, unlabelled
from cosaw.review.diff_render import name, pieces, visible
from cosaw.review.evidence.scan import Evidence
from cosaw.review.rounds import ShownDiff
from cosaw.review.subject import ReviewSubject
from cosaw.testfiles import is_test_file
from cosaw.text import BYTES_PER_TOKEN, clip, one_line, tokens

MAX_PARTS = 100
BRIEF_FILE, LIST_FILE = ".cosaw/brief.md", ".cosaw/changed-files.txt"


class TooLarge(Exception):
    """The change needs more than `MAX_PARTS` payloads."""


@dataclass(frozen=True)
class Payload:
    """The text of one request to a reviewer."""

    text: str
    labels: Sequence[str] = ()  # the evidence that its reader must rule on
    appendix: dict[str, str] = field(default_factory=dict)  # what was shortened, as files to read
    findings: bool = False  # it holds earlier or disputed findings
    shared: str = ""  # the text before it, which other phases' reviews begin with too


@dataclass
class _Batch:
    findings: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    size: int = 0


def quote(text: str, limit: int) -> str:
    """Untrusted words, with every line marked as such."""
    lines = clip(text.strip(), limit).split("\n")
    marked = "\n".join(f"> {visible(line)}" for line in lines)
    return "\n".join(f"> {x.removeprefix('> ')}" for x in clip(marked, limit).split("\n"))


def payloads(
    checkpoint: str,
    subject: ReviewSubject,
    view: ShownDiff,
    limit: int,
    *,
    findings: Sequence[Finding] = (),
    evidence: Sequence[Evidence] = (),
    argument: str = "",
    guides: str = "",
    continued: bool = False,
) -> list[Payload]:
    """As few payloads as hold it all. A file's findings and evidence come just before its diff.

    A reader whose conversation is `continued` has the brief and the design already.
    """
    common = opening(subject.background, limit)
    limit -= _size(common.text)
    task = clip(subject.task, limit * 3 // 10)
    files, grouped = _file_list(view.entries, limit // 6)
    appendix = common.files | ({BRIEF_FILE: subject.task} if task != subject.task else {})
    if grouped:
        appendix[LIST_FILE] = "\n".join(line for _, line in view.entries)
    head = {
        "checkpoint": checkpoint,
        "phase": subject.phase,
        "title": one_line(subject.title, 150),
        "task": unlabelled(task),
        "design": common.design_for(limit // 10),
        "results": _results(subject, limit // 12),
        "dependants": one_line("; ".join(subject.dependants), limit // 8),
        "brief_file": BRIEF_FILE if BRIEF_FILE in appendix else None,
        "claim": quote(subject.claim, limit // 25) if subject.claim.strip() else "",
        "argument": quote(argument, limit // 10),
        "note": clip(subject.note, limit // 25),
        "guides": quote(guides, limit // 10) if guides else "",
        "later": subject.earlier is not None and checkpoint != "dispute",
        "continued": continued,
        "files": files,
        "list_file": LIST_FILE if grouped else None,
    }

    def text(part: _Batch, number: int, count: int) -> str:
        sections = {"findings": part.findings, "evidence": part.evidence, "diff": part.diff}
        return render("advisor/change", **head, **sections, number=number, count=count)

    room = limit - tokens(text(_Batch(["-"], ["-"], ["-"]), MAX_PARTS, MAX_PARTS))
    parts = [_Batch()]

    def add(section: str, item: str, named: Sequence[str] = ()) -> None:
        cost = _size(item) + 1
        if parts[-1].size and parts[-1].size + cost > room:
            if len(parts) == MAX_PARTS:
                raise TooLarge
            parts.append(_Batch())
        getattr(parts[-1], section).append(item)
        parts[-1].labels += named
        parts[-1].size += cost

    notes: dict[str, list[tuple[str, str, list[str]]]] = defaultdict(list)
    for finding in findings:
        named = sorted(finding.labels) if checkpoint == "dispute" else []
        notes[finding.file].append(("findings", clip(finding.markdown(), room // 3), named))
    for each in evidence:
        line = visible(f"- {each.label}, {each.kind} in {name(each.path)}: {each.detail}")
        notes[each.path].append(("evidence", clip(line, room // 3), [each.label]))
    # Source comes before tests, so that the first part can say whether the brief is met.
    shown = {diff.path: diff for diff in sorted(view.shown, key=lambda d: is_test_file(d.path))}
    for path in [*(path for path in notes if path not in shown), *shown]:
        for note in notes[path]:
            add(*note)
        for piece in _pieces(shown[path], room - 1) if path in shown else ():
            add("diff", piece)
    return [
        Payload(text(part, n, len(parts)), part.labels, appendix, bool(part.findings), common.text)
        for n, part in enumerate(parts, 1)
    ]


def _size(text: str) -> int:
    """As `tokens` for prose and code, and more for what is denser."""
    return weight(text) * 5 // 6 + 1


def _pieces(diff: FileDiff, room: int) -> list[str]:
    """Dense text, such as hashes, can take a token for each byte."""
    usual = list(pieces(diff, room))
    fits = all(_size(piece) <= room + 2 for piece in usual)
    return usual if fits else list(pieces(diff, room // BYTES_PER_TOKEN))


def _results(subject: ReviewSubject, limit: int) -> str:
    """Each check's outcome, with more of its output if it failed."""
    lines = []
    for each in subject.results:
        lines.append(visible(f"`{one_line(each.command, 300)}` {each.outcome}."))
        most = min(limit // len(subject.results), 300 if each.outcome == "passed" else 2000)
        lines += [quote(each.output, most)] if each.output.strip() else []
    return "\n".join(lines)


def _file_list(entries: Sequence[tuple[str, str]], limit: int) -> tuple[str, bool]:
    """Every file on a line or, if that is too long, the count in each folder."""
    full = "\n".join(f"- {line}" for _, line in entries)
    if tokens(full) <= limit:
        return full, False
    for depth in (3, 2, 1):
        folders = Counter("/".join(path.split("/")[:-1][:depth]) or "." for path, _ in entries)
        counts = "\n".join(f"- {name(f + '/')}: {n} files" for f, n in sorted(folders.items()))
        if tokens(counts) <= limit:
            return counts, True
    return f"- {len(entries)} files in {len(folders)} folders", True
