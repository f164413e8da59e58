"""The two ways in which commands answer. Each imports what it needs when it is called."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cosaw.cli.display import Display


def showing(repo: str | Path, as_json: bool) -> "closing[Display]":
    """A listener that shows a run's progress during the block."""
    from cosaw.cli.display import Display

    return closing(Display(repo, as_json))


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(value), indent=2, ensure_ascii=False))
