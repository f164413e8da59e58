"""The report as markdown, for a pull request and for the Prefect UI."""

import re
from collections.abc import Iterator

from cosaw.report.content import Item, Section, content
from cosaw.report.markdown import escape
from cosaw.report.result import Result
from cosaw.text import closing_nothing

MAX_BYTES = 58_000  # GitHub takes 65,536 characters
_ITEMS = (1000, 300, 100, 30, 10, 3)


def markdown(result: Result) -> str:
    """A report that would be too long has its longest sections cut, and says so."""
    report = content(result)
    head = [for_github(result.goal, 2000), f"**{for_github(report.headline, 1000)}**"]
    foot = f"{for_github(report.totals)} cosaw built it on {result.base[:10]}."
    for most in _ITEMS:
        sections = (_section(section, most) for section in report.sections)
        text = "\n\n".join(filter(None, [*head, *sections, foot])) + "\n"
        if len(text.encode()) <= MAX_BYTES:
            break
    return text


def _section(section: Section, most: int) -> str:
    lines = [line for item in section.items[:most] for line in _item(item)]
    if (rest := len(section.items) - most) > 0:
        lines.append(f"- And {rest:,} more, which `cosaw report` lists.")
    return "\n".join([f"## {section.title}", "", *lines])


def _item(item: Item) -> Iterator[str]:
    if item.text:
        yield f"- {f'**{for_github(item.label)}** ' if item.label else ''}{for_github(item.text)}"
    yield from (f"  - {for_github(each)}" for each in (*item.details, item.more) if each.strip())
    if item.command:
        # In a fence nobody is mentioned, but a squash merge makes the text a commit's message.
        code = closing_nothing(item.command[:2000]).strip()
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        indent = "  " if item.text else ""
        yield from (indent + line for line in (fence, *code.split("\n"), fence))


def for_github(text: str, width: int = 1000) -> str:
    """A model's words must not mention a person or close an issue."""
    line = escape(closing_nothing(text), width).replace("@", "@\u2060").replace("#", "#\u2060")
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", line)
