"""The report as text for a terminal, whole or in short."""

from collections.abc import Iterator

from rich.text import Text

from cosaw.report.content import Item, Report, Section, content
from cosaw.report.result import Result
from cosaw.text import one_line, plain

FEW = 8  # items of a section, in a short report
STYLES = {"good": "green", "warning": "yellow", "bad": "red", "plain": ""}


def whole(result: Result) -> Iterator[Text]:
    report = content(result)
    yield Text(f"Goal: {one_line(result.goal, 2000)}\n")
    for section in report.sections:
        yield from section_lines(section, short=False)
    yield from closing_lines(result, report)


def section_lines(section: Section, *, short: bool) -> Iterator[Text]:
    yield Text(section.title, "bold")
    shown = section.items[:FEW] if short else section.items
    for item in shown:
        yield from _item_lines(item, short)
    if rest := len(section.items) - len(shown):
        yield Text(f"  And {rest:,} more, which `cosaw report` lists.", "dim")
    yield Text()


def closing_lines(result: Result, report: Report) -> Iterator[Text]:
    yield Text(plain(report.headline), f"bold {STYLES[report.tone]}".strip())
    yield Text(report.totals)
    places = {"Pull request": result.pull_request, "Watch": result.url, "Next": result.next}
    yield from (Text(plain(f"{label}: {value}")) for label, value in places.items() if value)


def _item_lines(item: Item, short: bool) -> Iterator[Text]:
    """Every line is indented, so that a model's words cannot pass for a line of cosaw's."""

    def shown(text: str, width: int) -> str:
        return one_line(text, width) if short else _hung(text)

    if item.text:
        label = (f"{one_line(item.label)}  " if item.label else "", STYLES[item.tone] or "cyan")
        yield Text.assemble("  ", label, shown(item.text, 1000))
    for detail in filter(None, item.details if short else [*item.details, item.more]):
        yield Text(f"      {shown(detail, 160 if item.tone == 'good' else 500)}", "dim")
    if item.command:
        yield Text(f"      {_hung(item.command)}")


def _hung(text: str) -> str:
    return plain(text).strip().replace("\n", "\n      ")
