"""The tools that change files: write and edit."""

import re
from codecs import BOM_UTF8
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

from cosaw.agents.tools.worktree_files import WorktreeFiles
from cosaw.context.files import is_utf8
from cosaw.context.query import Tool, ToolError
from cosaw.lenient import Listed, as_meant
from cosaw.prompts import render
from cosaw.text import clip


class Write(BaseModel, extra="forbid"):
    """The input of the `write` tool."""

    path: str
    content: str


class Replacement(BaseModel, extra="forbid"):
    """One change to a file."""

    old: str = Field(min_length=1)
    new: str
    all: bool = False

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, given: object) -> object:
        return as_meant(given, list(cls.model_fields)) if isinstance(given, dict) else given


class Edit(BaseModel, extra="forbid"):
    """The input of the `edit` tool."""

    path: str
    old: str | None = Field(None, min_length=1)
    new: str | None = None
    all: bool = False
    edits: Annotated[list[Replacement], Listed] = Field(
        [], description="Several changes, in place of `old` and `new`"
    )


def editing_tools(files: WorktreeFiles) -> list[Tool[Any]]:
    return [
        Tool(
            "write",
            "Create or replace a file in the checkout.",
            Write,
            lambda ask: _write(files, ask),
        ),
        Tool(
            "edit",
            "Replace exact text, which must occur once unless `all` is set. Give all your changes "
            "to a file in one call, as `edits`. They apply in order. If one fails, none is made.",
            Edit,
            lambda ask: _edit(files, ask),
        ),
    ]


def _write(files: WorktreeFiles, ask: Write) -> str:
    old, data = files.existing(ask.path), ask.content.encode(errors="replace")
    if not is_utf8(old):
        raise ToolError(render("agent/not_utf8", path=ask.path))
    _refuse_lost_bytes(old, data)
    if _mostly_crlf(old):
        data = _with_endings(data, crlf=True)
    if old.startswith(BOM_UTF8):
        data = BOM_UTF8 + data.removeprefix(BOM_UTF8)
    files.write(ask.path, data)
    return f"Wrote {ask.path}."


def _refuse_lost_bytes(old: bytes, new: bytes) -> None:
    if (mark := "\ufffd".encode()) in new and mark not in old:
        raise ToolError(
            "Nothing was changed: the text holds U+FFFD, which stands for a byte that was not "
            "UTF-8. Copy such text with the shell. For the character itself, use an escape."
        )


def _edit(files: WorktreeFiles, ask: Edit) -> str:
    changes = list(ask.edits)
    if ask.old is not None and ask.new is not None:
        changes.insert(0, Replacement(old=ask.old, new=ask.new, all=ask.all))
    elif not changes or ask.old or ask.new:
        raise ToolError("Give both `old` and `new`, or a list of them as `edits`.")
    data, places, faults = files.read(ask.path), [], []
    for number, change in enumerate(changes, 1):
        try:
            data, place = _replace(ask.path, data, change)
            places.append(place)
        except ToolError as error:
            if len(changes) == 1:
                raise
            faults.append(f"Change {number}: {error}")
    if faults:
        raise ToolError("\n\n".join([f"None of the {len(changes)} changes was made.", *faults]))
    files.write(ask.path, data)
    if len(places) > 1:
        places = [f"(change {number}) {place}" for number, place in enumerate(places, 1)]
    return f"Edited {ask.path} {', '.join(places)}."


def _replace(path: str, data: bytes, ask: Replacement) -> tuple[bytes, str]:
    """Works on bytes, so all outside the match stays as it is. Either line ending matches."""
    old, new = (
        _with_endings(text.encode(errors="replace"), crlf=False) for text in (ask.old, ask.new)
    )
    if old == new:
        raise ToolError("`old` and `new` are the same.")
    if not (old + new).isascii() and not is_utf8(data):
        raise ToolError(render("agent/not_utf8", path=path))
    _refuse_lost_bytes(data, new)
    flat = _with_endings(data, crlf=False)
    count = flat.count(old)
    if not count:
        raise ToolError(f"`old` does not occur in {path}.{_nearest(flat, old)}")
    first = flat.find(old)
    line = flat.count(b"\n", 0, first) + 1
    if not ask.all and flat.find(old, first + 1) >= 0:
        raise ToolError(
            f"`old` occurs more than once in {path}, first at line {line}. "
            "Add the lines around it, or set `all`."
        )
    usual = _mostly_crlf(data)

    def replacement(match: re.Match[bytes]) -> bytes:
        return _with_endings(new, crlf=_mostly_crlf(match[0]) if b"\n" in old else usual)

    if flat == data:
        edited = data.replace(old, new)
    else:
        edited = re.sub(rb"\r?\n".join(map(re.escape, old.split(b"\n"))), replacement, data)
    return edited, f"in {count} places" if count > 1 else f"at line {line}"


def _nearest(data: bytes, old: bytes) -> str:
    """What the file has where the most telling line of `old` is, which saves a read."""
    wanted = [line.strip() for line in old.split(b"\n")]
    for index in sorted(range(len(wanted)), key=lambda i: -len(wanted[i]))[:5]:
        if wanted[index] and (at := data.find(wanted[index])) >= 0:
            start = max(0, data.count(b"\n", 0, at) - index)
            lines = data.split(b"\n")[start : start + len(wanted)]
            shown = clip(b"\n".join(lines).decode(errors="replace"), 600)
            return f" White space counts. From line {start + 1} the file has:\n{shown}"
    return " Read the file again."


def _mostly_crlf(data: bytes) -> bool:
    return 2 * data.count(b"\r\n") > data.count(b"\n")


def _with_endings(data: bytes, *, crlf: bool) -> bytes:
    flat = data.replace(b"\r\n", b"\n")
    return flat.replace(b"\n", b"\r\n") if crlf else flat
