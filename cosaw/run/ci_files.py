"""While a pull request is followed, the files that define its CI change only if somebody asks.

They run with the repository's secrets, and editing one is the easy way to turn a check green.
"""

import json
from collections.abc import Collection

from cosaw.prompts import render
from cosaw.run.run import Run

_PLACES = (
    *(".github/workflows/", ".github/actions/", ".circleci/", ".buildkite/"),
    *(".travis.yml", "Jenkinsfile", "azure-pipelines.yml"),
)
_OPEN = "open CI files"  # in the store: those that may change, or null for all


def lock(run: Run, *, but: Collection[str] = ()) -> None:
    run.store.remember(_OPEN, json.dumps(sorted(but)))


def unlock(run: Run) -> None:
    run.store.remember(_OPEN, "null")


def refusal(run: Run, base: str, tree: str) -> str:
    """What to tell an agent whose work changes a locked file. Empty if it changes none."""
    if (allowed := json.loads(run.store.recall(_OPEN) or "null")) is None:
        return ""
    changed = run.git("diff-tree", "-r", "-z", "--name-only", base, tree).split("\0")
    locked = [path for path in changed if path.startswith(_PLACES) and path not in allowed]
    return render("github/ci_files", paths=locked[:50], base=base) if locked else ""
