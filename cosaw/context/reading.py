"""The tools that look at files: read, search and list."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from cosaw.context.files import Files, binary, is_utf8, select
from cosaw.context.images import is_image, show_image
from cosaw.context.outline import outline
from cosaw.context.query import Tool, ToolError
from cosaw.context.search import search
from cosaw.context.shorten import take
from cosaw.text import BYTES_PER_TOKEN, clip, tokens

_LISTING = 5_000
PAGE = 9_500  # tokens; a conversation would cut the middle out of a longer result


class Read(BaseModel, extra="forbid"):
    """The input of the `read` tool."""

    path: str
    start: int | None = Field(None, ge=1, description="First line")
    end: int | None = Field(None, ge=1, description="Last line")


class Search(BaseModel, extra="forbid"):
    """The input of the `search` tool."""

    pattern: str = Field(min_length=1, max_length=2000)
    path: str = Field("", description="File, folder or glob")
    context: int = Field(0, ge=0, le=100, description="Lines to show before and after each match")


class List(BaseModel, extra="forbid"):
    """The input of the `list` tool."""

    path: str = Field("", description="Folder or glob")


def reading_tools(files: Files, *, limit: int = 8_000) -> list[Tool[Any]]:
    """`limit` is the most tokens in one result."""
    limit, listing = min(limit, PAGE), min(limit, _LISTING)
    return [
        Tool(
            "read",
            "Read a file or some of its lines, or look at an image (PNG, JPEG, GIF, WebP). Each "
            "line starts with its number and a tab, which are not part of the file. One call gives "
            f"up to {limit * BYTES_PER_TOKEN // 1000} KB, and says where to go on.",
            Read,
            lambda ask: read_file(files, ask, limit),
            parallel=True,
        ),
        Tool(
            "search",
            "Find the lines that match a regular expression (RE2).",
            Search,
            lambda ask: _search(files, ask, listing),
            parallel=True,
        ),
        Tool(
            "list",
            "List files.",
            List,
            lambda ask: list_paths(_selected(files, ask.path), listing) or "There are no files.",
            parallel=True,
        ),
    ]


def list_paths(paths: list[str], limit: int) -> str:
    """The paths, with folders closed from the deepest up until they fit in `limit` tokens."""
    split = [path.split("/") for path in paths]
    lines: list[str] = []
    for depth in range(min(max(map(len, split), default=0), 12), 0, -1):
        counts = Counter("/".join(parts[:depth]) + "/" * (len(parts) > depth) for parts in split)
        closed = [f"{name} ({n} files)" if name[-1] == "/" else name for name, n in counts.items()]
        if lines and len(closed) == 1:
            break
        lines = closed
        if tokens("\n".join(lines)) <= limit:
            break
    shown = take(lines, limit - 15)
    more = [f"[and {len(lines) - len(shown)} more]"] if len(shown) < len(lines) else []
    return "\n".join(shown + more)


def _selected(files: Files, pattern: str) -> list[str]:
    paths = select(files, pattern)
    if not paths and files.locate(pattern):
        raise ToolError(f"No file matches {pattern!r}.")
    return paths


def _search(files: Files, ask: Search, limit: int) -> str:
    return search(files, ask.pattern, _selected(files, ask.path), limit, ask.context)


def read_file(files: Files, ask: Read, limit: int) -> str:
    data = files.read(ask.path)
    if is_image(ask.path):
        return show_image(ask.path, data)
    if binary(data):
        return f"{ask.path} is a binary file of {len(data):,} bytes."
    if not data:
        return f"{ask.path} is empty."
    text = data.decode(errors="replace").replace("\r\n", "\n")
    lines = text.removesuffix("\n").split("\n")
    start, end = ask.start or 1, min(ask.end or len(lines), len(lines))
    if start > end:
        raise ToolError(f"{ask.path} has lines 1 to {len(lines)}; start must not come after end.")

    def page(size: int) -> list[str]:
        wanted = enumerate(lines[start - 1 : end], start)
        cut = ((n, clip(line, size - 10)) for n, line in wanted)
        return take((f"{n}\t{line}" for n, line in cut), size)

    note = [] if is_utf8(data) else ["[This file is not UTF-8. \ufffd stands for its other bytes.]"]
    shown = page(limit - 70)
    if start + len(shown) > end:
        return "\n".join(shown + note)
    declarations = [] if ask.start or ask.end else outline(ask.path, text)
    if declarations:
        outlined = outline_after(declarations, 0, limit // 2)
        shown = page(limit - 100 - sum(tokens(f"{line}\n") for line in outlined))
    last = start + len(shown) - 1
    shown.append(f"[Lines {start}-{last} of {len(lines)}. Go on with start={last + 1}.]")
    room = limit - 30 - tokens("\n".join(shown + note))
    return "\n".join(shown + note + outline_after(declarations, last, room))


def outline_after(declarations: Iterable[tuple[int, str]], last: int, room: int) -> list[str]:
    """What is declared after line `last`; only the top level, if more takes over `room` tokens."""
    later = [(n, words[:160]) for n, words in declarations if n > last]
    rest = [f"{n}: {words}" for n, words in later]
    if len(take(rest, room)) < len(rest):
        rest = [f"{n}: {words}" for n, words in later if words[:1] != " "] or rest
    fitting = take(rest, room)
    return fitting and ["Outline:", *fitting, *["[more follow]"] * (len(fitting) < len(rest))]
