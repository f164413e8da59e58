"""The commands for what runs have done: the report, the cost, the list, the notes, and undo."""

from pathlib import Path

import cosaw
from cosaw.cli.options import Json, Options, Repo, RunId, flags
from cosaw.cli.output import print_json, showing
from cosaw.errors import InputError
from cosaw.text import plain


def report(
    run: RunId = None,
    file: Path | None = None,
    /,
    *,
    html: bool = False,
    markdown: bool = False,
    repo: Repo = ".",
    json: Json = False,
) -> None:
    """Show a run's whole report: what is met, what was built and assumed, and what is open.

    Args:
        file: With --html, the page's file (default: report.html in the run's folder).
        html: Write one page with the graph, the timeline, the diffs and screenshots.
        markdown: Print it as markdown.
    """
    if html and run and not file and run.endswith((".html", ".htm")):
        file, run = Path(run), None
    if html + markdown + json > 1 or (file and not html):
        raise InputError("Choose one of --html, --markdown and --json. Only --html takes a file.")
    if html:
        print(cosaw.write_report(run, repo, file))
        return
    result = cosaw.status(run, repo)
    if json:
        print_json(result)
    elif markdown:
        from cosaw.report import summary

        print(summary.markdown(result), end="")
    else:
        from cosaw.cli.display import show_lines
        from cosaw.report.text import whole

        show_lines(whole(result))


def cost(run: RunId = None, /, *, repo: Repo = ".", json: bool = False) -> None:
    """Show what a run cost, by stage, role, model and phase, and how its contexts grew.

    Args:
        json: Print every figure as JSON.
    """
    from cosaw.api import opened
    from cosaw.report.spend import spend

    with opened(run, repo) as store:
        spent = spend(store)
    if json:
        print_json(spent)
        return
    from cosaw.report.terminal import show_spend

    show_spend(spent)


def runs(*, limit: int = 20, repo: Repo = ".", json: bool = False) -> None:
    """List the repository's runs, newest first.

    Args:
        limit: How many to list (default: 20). 0 lists them all.
        json: Print each run's result as JSON.
    """
    results = cosaw.list_runs(repo, limit=limit)
    if json:
        print_json(results)
    else:
        from cosaw.cli.display import show_runs

        show_runs(results)
        if limit and len(results) == limit:
            print("For older runs, give --limit 0.")


def notes(*, repo: Repo = ".") -> None:
    """Show what earlier builds have learnt, and the file in which you can edit that."""
    from cosaw.store.notes import read_notes

    path = cosaw.notes_file(repo)
    print(plain(read_notes(path.parent)) or "There are no notes yet.\n")
    print(f"To change them, edit {path}")


def undo(
    run: str | None = None,
    /,
    *,
    phase: tuple[str, ...] = (),
    repo: Repo = ".",
    options: Options | None = None,
    json: Json = False,
) -> int:
    """Revert a run, or some of its phases, with one new commit that has to pass the checks.

    Args:
        run: The run's id, or the end of it (default: the newest that landed anything).
        phase: Revert only this phase. Repeat the flag for more.
    """
    with showing(repo, json) as display:
        return display.end(cosaw.undo(run, repo, phase=phase, on_event=display, **flags(options)))
