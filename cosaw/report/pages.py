"""The markdown pages that tell a run's story in the Prefect UI."""

from collections import defaultdict
from collections.abc import Sequence

from cosaw.planning.stages import STAGES
from cosaw.report.clock import Clock, Span, spans
from cosaw.report.figures import COLUMNS, cells, count, dollars, duration
from cosaw.report.layout import MAX_ROOMY
from cosaw.report.markdown import escape, image, table
from cosaw.report.phase_graph import phase_graph
from cosaw.report.result import PhaseResult, Result
from cosaw.report.spend import Spend
from cosaw.report.timeline import context_plot, timeline
from cosaw.store.records import Event

MAX_ROWS = 100


def graph_page(result: Result, critical: Sequence[str], timeline: str | None) -> str:
    phases = [*result.phases, *result.superseded]
    parts = [image("The phase graph", phase_graph(phases, critical))]
    if result.reason:
        parts.append(f"**{result.state.capitalize()}.** {escape(result.reason, 1000)}")
    if result.pull_request:
        parts.append(f"Pull request: {escape(result.pull_request)}")
    if timeline and len(result.phases) <= MAX_ROOMY:
        parts.append(timeline)
    # In a long table, what needs the reader comes first.
    if len(phases) > MAX_ROWS:
        phases.sort(key=lambda p: (p.state != "failed", p.state in ("landed", "waiting")))
    header = ("Phase", "State", "Outcome", "Context", "Cost", "Time")
    parts.append(_table(header, [_phase_row(phase) for phase in phases], "status", left=3))
    parts += [
        f"- Version {each.version} of the plan {escape(each.changes)}. {escape(each.reason, 600)}"
        for each in result.amendments
    ]
    parts += [f"- {escape(note, 1000)}" for note in result.notes]
    return "\n\n".join(parts)


def _phase_row(phase: PhaseResult) -> list[str]:
    state: str = "undone" if phase.undone else phase.state
    state += f", attempt {phase.attempts}" if phase.attempts > 1 else ""
    if phase.state == "landed" and not phase.tested:
        state += ", untested"
    if phase.amended:
        state += f" ({phase.amended})"
    figures = [count(phase.context), dollars(phase.cost), duration(phase.seconds)]
    return [
        f"**{escape(phase.id)}**",
        state,
        escape(phase.reason or phase.summary or phase.title, 160),
        *(figures if phase.attempts else ["", "", ""]),
    ]


def timeline_chart(spend: Spend, events: Sequence[Event], clock: Clock) -> str | None:
    """A row for each stage, the tester, the replanner and each phase."""
    rows: dict[str, list[Span]] = defaultdict(list)
    for stage in spend.stages:
        if stage.name in STAGES:
            rows[stage.name] += [
                Span("planning", clock.began + stage.began, clock.began + stage.ended)
            ]
    for each in spend.contexts:
        times = clock.began + each.sizes[0][0], clock.began + each.ended
        if each.role == "tester":
            rows["tester"].append(Span("testing", *times))
        elif each.purpose == "replan":
            rows["replanning"].append(Span("planning", *times))
    every = [*rows.items(), *spans(events, clock.now).items()]
    return timeline(every, clock) if every else None


def cost_page(spend: Spend, limit: int, clock: Clock) -> str:
    parts = []
    if spend.contexts:
        parts.append(image("The size of each context", context_plot(spend.contexts, limit, clock)))
    for name, shares in spend.tables.items():
        if rows := [[escape(s.name), *map(escape, cells(s))] for s in shares]:
            parts.append(_table((name, *COLUMNS), rows, "cost"))
    return "\n\n".join(parts)


def _table(header: Sequence[str], rows: Sequence[list[str]], command: str, left: int = 1) -> str:
    more = len(rows) - MAX_ROWS
    rest = f"\n\nAnd {more:,} more: see `cosaw {command}`." if more > 0 else ""
    return table(header, rows[:MAX_ROWS], left=left) + rest
