"""What a person sees: a live table on a terminal, plain lines in a pipe, and the final report."""

import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rich.console import Console, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from cosaw import api
from cosaw.errors import CosawError
from cosaw.report.content import BUILT, content
from cosaw.report.figures import duration
from cosaw.report.result import PhaseResult, Result, spent, standing
from cosaw.report.text import closing_lines, section_lines
from cosaw.store.records import Event
from cosaw.text import one_line, plain

COLOURS = {
    "working": "cyan",
    "reviewing": "magenta",
    "queued": "blue",
    "landed": "green",
    "failed": "red",
    "skipped": "yellow",
    "stopped": "yellow",
    "retry": "yellow",
    "note": "yellow",
    "drafted": "blue",
    "stuck": "yellow",
    "asking": "yellow",
    "amended": "yellow",
    "unmet": "red",
    "superseded": "dim",
    "waiting": "dim",
    "preparing": "dim",
}
ROWS = 50
IN_THE_TABLE = ("preparing", "working", "reviewing", "queued")


class Screen(Console):
    """A console that shows text as it is, and outlasts a reader that goes away, such as `head`."""

    def __init__(self, *, stderr: bool = False, width: int | None = None) -> None:
        super().__init__(stderr=stderr, width=width, markup=False, highlight=False)

    def on_broken_pipe(self) -> None:
        self.quiet = True


def line(event: Event) -> str:
    clock = time.strftime("%H:%M:%S", time.localtime(event.at))
    if event.phase is None:
        text = plain(event.text)
        return f"{clock} {'Note: ' * (event.kind == 'note')}{text}"
    words = [event.kind] * (event.kind not in ("review", "retry")) + [one_line(event.text, 400)]
    return f"{clock} [{event.phase}] {': '.join(filter(None, words))}"


def phase_table(phases: list[PhaseResult], width: int) -> Table:
    """A narrow terminal loses columns from the right, so that ids and states stay whole."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("phase", overflow="fold")
    table.add_column("state", overflow="fold")
    for name in ("context", "cost", "time") if width >= 50 else ():
        table.add_column(name, justify="right", no_wrap=True)
    if width >= 70:
        table.add_column("title")
    for phase in phases:
        state = standing(phase) + (f", attempt {phase.attempts}" if phase.attempts > 1 else "")
        cells = (
            Text(phase.id),
            Text(state, COLOURS[phase.state]),
            f"{phase.context / 1000:.1f}K" if phase.context else "",
            f"${phase.cost:.2f}" if phase.cost else "",
            duration(phase.seconds) if phase.seconds else "",
            Text(one_line(phase.title, 60), no_wrap=True, overflow="ellipsis"),
        )
        table.add_row(*cells[: len(table.columns)])
    return table


def most_telling(phases: list[PhaseResult], count: int) -> list[PhaseResult]:
    """Those that failed or are under way, then those still to come, in the plan's order."""
    ranked = sorted(
        phases, key=lambda p: (p.state not in ("failed", *IN_THE_TABLE), bool(p.commit))
    )
    chosen = {phase.id for phase in ranked[:count]}
    return [phase for phase in phases if phase.id in chosen]


def show_result(result: Result, as_json: bool) -> None:
    """The report in short, in which a table of the phases stands for what was built."""
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    console, report = Screen(width=None if sys.stdout.isatty() else 200), content(result)
    for section in report.sections:
        if section.title != BUILT:
            show_lines(section_lines(section, short=True))
    if rows := most_telling(result.phases, ROWS):
        console.print(phase_table(rows, console.width))
        rest = len(result.phases) - len(rows)
        console.print(f"And {rest} more, which --json lists.\n" if rest else "")
    show_lines(closing_lines(result, report))


def show_runs(results: list[Result]) -> None:
    if not results:
        print('There is no run yet. Start one with: cosaw build "your goal"')
        return
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in ("run", "state", "phases", "met", "cost", "time"):
        table.add_column(name, no_wrap=True)
    table.add_column("goal")
    for each in results:
        work = [phase for phase in each.phases if not phase.undoes]
        landed = sum(phase.state == "landed" and not phase.undone for phase in work)
        state = "awaiting approval" if each.awaits_approval else each.state
        met = sum(ruling.state == "met" for ruling in each.requirements)
        undone = sum(phase.undone for phase in each.phases)
        table.add_row(
            each.run,
            Text(state + f", {undone} undone" * bool(undone), COLOURS.get(each.state, "")),
            f"{landed}/{len(work)}",
            f"{met}/{len(each.requirements)}" if each.requirements else "",
            f"${each.cost:.2f}",
            duration(each.seconds),
            Text(one_line(each.goal, 80), no_wrap=True, overflow="ellipsis"),
        )
    Screen(width=None if sys.stdout.isatty() else 200).print(table)


def show_lines(lines: Iterable[Text]) -> None:
    Screen().print(Text("\n").join(lines), soft_wrap=True)


class Display:
    """Shows a run's progress and result. With JSON output, progress goes to standard error."""

    def __init__(self, repo: str | Path, as_json: bool) -> None:
        self._repo = repo
        self._json = as_json
        self._console = Screen(stderr=as_json)
        self._live: Live | None = None
        self._run = ""
        self._typing = False  # the user is, so the table must not be drawn over their words
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        with self._lock, suppress(OSError):
            if event.kind in ("ended", "over-budget"):
                return
            if not self._console.is_terminal:
                if event.kind != "preparing":
                    print(line(event), file=self._console.file, flush=True)
                return
            if event.kind in ("approval", "prompt"):
                self._typing = True
                self._stop_table()
            elif event.kind in ("info", "decision"):
                self._typing = False
            if event.phase and self._live is None and not self._typing:
                self._run = event.run
                self._live = Live(
                    get_renderable=self._table,
                    console=self._console,
                    refresh_per_second=2,
                    transient=True,
                )
                self._live.start()
            if event.kind not in IN_THE_TABLE and not event.text.endswith(" approves"):
                self._console.print(Text(line(event), COLOURS.get(event.kind, "")), soft_wrap=True)

    def _table(self) -> RenderableType:
        try:
            result = api.status(self._run, self._repo)
        except CosawError:
            return ""
        room = max(3, self._console.height - 4)
        table = phase_table(most_telling(result.phases, room), self._console.width)
        landed = sum(phase.state == "landed" for phase in result.phases)
        table.caption = Text(f"{landed} of {len(result.phases)} landed; {spent(result)}", "dim")
        table.caption_justify = "left"
        return table

    def close(self) -> None:
        with self._lock:
            self._stop_table()

    def _stop_table(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def end(self, result: Result) -> int:
        self.close()
        with suppress(BrokenPipeError):
            print(file=self._console.file)
            show_result(result, self._json)
        return result.exit_code
