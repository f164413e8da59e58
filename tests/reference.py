"""Makes the manual's tables of commands and settings: `python -m tests.reference`."""

import ast
import inspect
import re
from itertools import pairwise
from typing import Literal, get_args, get_origin

from pydantic import ByteSize

from cosaw.cli.building import BuildFlags
from cosaw.cli.main import app
from cosaw.cli.options import Options
from cosaw.config import trust
from cosaw.config.settings import Settings
from tests.manual import ROOT

FOLDER = ROOT / "docs/reference"
SHARED = [f"--{name}" for name in Options.__annotations__]
REPOSITORY = {
    **dict.fromkeys(trust.FREE, "yes"),
    **dict.fromkeys(trust.ONLY_LOWER, "lower"),
    **dict.fromkeys(trust.ONLY_OFF, "off"),
    **dict.fromkeys(trust.ONLY_ON, "on"),
    "sandbox": "not `host`",
    "models": "see below",
}


def table(head, rows):
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def ticked(words):
    return ", ".join(f"`{word}`" for word in words)


def parameters(function):
    for each in inspect.signature(function).parameters.values():
        yield from parameters(BuildFlags) if each.annotation == BuildFlags | None else [each]


def command_row(name, command):
    function = command.default_command
    usage, flags = [name], []
    for each in parameters(function):
        if each.kind is not each.KEYWORD_ONLY:
            usage.append(
                each.name.upper() if each.default is each.empty else f"[{each.name.upper()}]"
            )
        elif each.name == "options":
            flags.append("settings")
        elif each.name != "repo":
            flags.append(f"`--{each.name.replace('_', '-')}`")
    return f"`{' '.join(usage)}`", inspect.getdoc(function).splitlines()[0], ", ".join(flags)


def commands(group):
    names = [name for name in group if not name.startswith("-") and group[name].default_command]
    return table(("Command", "What it does", "Flags"), [command_row(n, group[n]) for n in names])


def default(value):
    if isinstance(value, ByteSize):
        return f"`{value.human_readable(decimal=value % 1024 != 0).replace('.0', '')}`"
    if isinstance(value, str | int | float):
        return f"`{str(value).lower()}`"
    return ""


def setting_row(name, meaning):
    field = Settings.model_fields[name]
    if get_origin(field.annotation) is Literal:
        meaning = f"{meaning.rstrip('.')}: {ticked(get_args(field.annotation))}."
    for rule in field.metadata:
        if most := getattr(rule, "le", None):
            meaning += f" At most {most:,}."
        if (least := getattr(rule, "ge", 0)) > 1 and field.annotation is int:
            meaning += f" At least {least:,}."
    return f"`{name}`", default(field.default), REPOSITORY.get(name, "no"), meaning


def settings():
    """A comment in `Settings` starts a section, and the docstring below a field is its meaning."""
    source = inspect.getsource(Settings)
    lines, sections, rows = source.splitlines(), {}, []
    for field, below in pairwise(ast.parse(source).body[0].body):
        if isinstance(field, ast.AnnAssign):
            if title := lines[field.lineno - 2].partition("    # ")[2]:
                rows = sections[title] = []
            rows.append(setting_row(field.target.id, below.value.value))
    head = ("Setting", "Default", "Repository", "Meaning")
    return "\n\n".join(f"## {title}\n\n{table(head, rows)}" for title, rows in sections.items())


def pages():
    """Each page, with what stands between <!-- name --> and <!-- end --> made afresh."""
    flags = f'In that table, "settings" stands for these [flags](settings.md): {ticked(SHARED)}.'
    parts = {
        "commands": f"{commands(app)}\n\n{flags}",
        "app commands": commands(app["app"]),
        "settings": settings(),
    }
    return {
        path: re.sub(
            r"<!-- ([a-z ]+) -->\n.*?<!-- end -->",
            lambda found: f"<!-- {found[1]} -->\n{parts[found[1]]}\n\n<!-- end -->",
            path.read_text(),
            flags=re.DOTALL,
        )
        for path in (FOLDER / "commands.md", FOLDER / "settings.md")
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
