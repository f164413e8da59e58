"""`cosaw cost`. It imports what it needs when it is called."""

from cosaw.cli.options import Repo, RunId
from cosaw.cli.output import print_json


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
