"""The demo's goal, and the script that stands in for every model."""

from cosaw.testing.script import revise
from cosaw.testing.team import Objection, Team, Work

GOAL = "Make wordbars, a command that charts the most common words of a text"
CHECK = "python3 -m unittest discover -s tests -t ."
SAMPLE = "the quick fox and the slow dog met the other dog, and the fox left"

DOCUMENTS = {
    "analysis": """# Analysis

The repository is empty, so this is a new project.

## Assumptions
- Python 3 with the standard library only, tested with `unittest`.
- The text comes on standard input, and the chart goes to standard output.
""",
    "architecture": """# Architecture

| Module | Job |
|---|---|
| `words` | splits a text and counts its words |
| `chart` | draws counts as bars |
| `__main__` | joins the two |

`words` and `chart` do not know each other, so they can be built side by side.
""",
    "design": """# Design

## words
`most_common(text, limit) -> list[tuple[str, int]]`. Case and punctuation do not count.

## chart
`draw(counts, width=20) -> str`, a line for each word. No words give an empty chart.

## command
`python3 -m wordbars [LIMIT]` reads standard input and shows five words by default.
""",
}


def _phase(name: str, title: str, brief: str, files: list[str], *needs: str) -> dict[str, object]:
    covers = {"readme": ["R3"], "command": ["R1", "R2"]}.get(name, ["R1"])
    fields = {"id": name, "title": title, "brief": brief, "files": files}
    return fields | {"depends_on": list(needs), "covers": covers}


PLAN = {
    "goal": GOAL,
    "verify": CHECK,
    "starts_red": True,
    "requirements": [
        {"id": "R1", "text": "It charts the most common words of its standard input."},
        {"id": "R2", "text": "A limit that is not a number gives a usage line, not a traceback."},
        {"id": "R3", "text": "A README shows how to run it."},
    ],
    "phases": [
        _phase(
            "words",
            "Count the words of a text",
            "Add the packages wordbars and tests, and `most_common` as designed, with tests.",
            ["wordbars/words.py", "tests/test_words.py"],
        ),
        _phase(
            "chart",
            "Draw counts as bars",
            "Add `draw` as designed, with tests. The longest bar is `width` characters.",
            ["wordbars/chart.py"],
        ),
        _phase(
            "readme",
            "Say how to use it",
            "Write a README with one example of the command as designed.",
            ["README.md"],
        ),
        _phase(
            "command",
            "Join them in a command",
            "Add the command as designed, and a test that runs it.",
            ["wordbars/__main__.py", "tests/test_command.py"],
            "words",
            "chart",
        ),
    ],
}

_WORDS = '''import re
from collections import Counter


def most_common(text, limit):
    """The most frequent words of a text, with their counts."""
    return Counter(re.findall(r"[\\w']+", text.lower())).most_common(limit)
'''
_WORDS_TEST = """import unittest

from wordbars.words import most_common


class Words(unittest.TestCase):
    def test_case_and_punctuation_do_not_count(self):
        self.assertEqual(most_common("Go, go! Stop.", 1), [("go", 2)])
"""
_CHART = '''def draw(counts, width=20):
    """A line for each word, with a bar in proportion to its count.

    >>> draw([("a", 2), ("b", 1)], width=4).splitlines()
    ['a          #### 2', 'b          ## 1']
    """
    top = max(count for _, count in counts)
    return "\\n".join(f"{word:<10} {'#' * (n * width // top)} {n}" for word, n in counts)
'''
_FAULT = "max(count for _, count in counts)"
_FIX = "max((count for _, count in counts), default=1)"
_COMMAND = """import sys

from wordbars.chart import draw
from wordbars.words import most_common

limit = int(sys.argv[1]) if sys.argv[1:] else 5
print(draw(most_common(sys.stdin.read(), limit)))
"""
_COMMAND_TEST = """import subprocess
import sys
import unittest


class Command(unittest.TestCase):
    def test_it_charts_standard_input(self):
        shown = subprocess.check_output([sys.executable, "-m", "wordbars", "1"], input=b"a b a")
        self.assertEqual(shown.split(), [b"a", b"#" * 20, b"2"])
"""
_README = "# wordbars\n\nCharts the most common words:\n\n    python3 -m wordbars < story.txt\n"
_OBJECTION = "An empty text crashes the chart"
_DOCTEST = "python3 -m doctest wordbars/chart.py"

_USAGE = """if not all(word.isdigit() for word in sys.argv[1:]):
    sys.exit("usage: python3 -m wordbars [LIMIT]")
limit ="""
_SCENARIOS = {
    "R1": "echo 'b a b' | python3 -m wordbars | head -1 | grep '^b '",
    "R2": "python3 -m wordbars ten </dev/null 2>&1 | grep -q ^usage "
    "|| { echo 'A limit of ten, in letters, ends in a traceback.'; false; }",
    "R3": "grep -q 'python3 -m wordbars' README.md",
}

TEAM = Team(
    scenarios=[
        {"id": id.replace("R", "S"), "requirement": id, "command": command}
        for id, command in _SCENARIOS.items()
    ],
    amendments={
        "traceback": {
            "reason": "The command does not check its argument.",
            "phases": [
                {
                    "id": "usage",
                    "title": "Refuse a limit that is not a number",
                    "brief": "Print a usage line and fail if the limit is not a whole number.",
                }
            ],
        }
    },
    documents=DOCUMENTS,
    plan=PLAN,
    review_seconds=0.4,
    work={
        "words": Work(
            {
                "wordbars/__init__.py": '"""Charts the words of a text."""\n',
                "wordbars/words.py": _WORDS,
                "tests/__init__.py": "",
                "tests/test_words.py": _WORDS_TEST,
            },
            [CHECK],
            "Added most_common(text, limit), which ignores case and punctuation.",
            seconds=2.5,
        ),
        "chart": Work(
            {"wordbars/chart.py": _CHART},
            [_DOCTEST],
            "Added draw(counts, width), which scales the bars to the largest count.",
            seconds=1,
            fixes={
                _OBJECTION: Work(
                    {"wordbars/chart.py": _CHART.replace(_FAULT, _FIX)},
                    [_DOCTEST],
                    "No words now give an empty chart.",
                    seconds=0.8,
                )
            },
        ),
        "usage": Work(
            {"wordbars/__main__.py": _COMMAND.replace("limit =", _USAGE)},
            [CHECK],
            "A limit that is not a number now gives a usage line.",
            seconds=0.8,
        ),
        "readme": Work({"README.md": _README}, summary="Added a README.", seconds=3),
        "command": Work(
            {"wordbars/__main__.py": _COMMAND, "tests/test_command.py": _COMMAND_TEST},
            [CHECK],
            "Added the command, which reads standard input.",
            seconds=1.5,
        ),
    },
    objections=[
        Objection(
            "chart",
            revise(
                _OBJECTION,
                summary="It fails on the one edge that the design names.",
                file="wordbars/chart.py",
                line=7,
                detail="max() of no counts raises ValueError. The design asks for an empty chart.",
            ).after(0.4),
            until=_FIX,
        )
    ],
)
