"""What a change offers to the code that builds on it: its declarations, without their bodies."""

import ast
import posixpath
import re
import textwrap
import threading
from collections.abc import Iterator
from contextlib import suppress

from cosaw.context.outline import is_source, outline
from cosaw.git.diff import FileDiff
from cosaw.testfiles import is_test_file

_Declaration = tuple[str, ...]  # its words, after those of the declarations that enclose it

_PARSING = threading.Lock()  # Python 3.11's parser shares its depth counter between threads
_COMMENT = re.compile(r"\s*(?://|/\*|\*|#(?![\[!\w]))")
_ATTRIBUTE = re.compile(r"\s*(?:@|#\[)")
_PRIVATE = re.compile(r"[^(:=]*(?:(?<![\w.])(?:_(?!_\w+__\b)\w|#\w)|\bprivate\b)")
_UNEXPORTED = {  # declarations at the top of a file that other modules cannot use
    ".go": re.compile(r"(?:func (?:\([^)]*\) )?)?(?!func\b|const\b)[a-z]"),
    ".rs": re.compile(r"(?!pub\b|impl\b|macro_rules)"),
}


def changed_declarations(diff: FileDiff) -> str:
    """Each declaration that a change adds (+) or removes (-). Bodies make no difference."""
    lines = [f"{mark} {declaration[-1]}" for mark, declaration, _ in _changes(diff)]
    return "\n".join([diff.path, *lines]) if lines else ""


def public_interface(diff: FileDiff) -> str:
    """The public ones among those declarations, each with its docstring or comment."""
    source, lines = diff.after.split("\n"), []
    docstrings = _docstrings(diff.after) if diff.path.endswith((".py", ".pyi")) else {}
    for mark, declaration, line in _changes(diff):
        if not _is_public(diff.path, declaration):
            continue
        words = declaration[-1]
        if mark == "-":
            lines.append(f"(gone: {words.strip()})")
            continue
        indent = " " * (len(words) - len(words.lstrip()))
        lines += [*(indent + above for above in _above(source, line)), words]
        if line in docstrings:
            lines.append(textwrap.indent(f'"""{docstrings[line]}"""', f"{indent}  "))
    return "\n".join([f"==> {diff.path} <==", *lines]) if lines else ""


def _changes(diff: FileDiff) -> Iterator[tuple[str, _Declaration, int]]:
    """Those that are gone, then the new ones with those that enclose them, and their lines."""
    if not is_source(diff.path) or is_test_file(diff.path):
        return
    old, new = _outlined(diff.path, diff.before), _outlined(diff.path, diff.after)
    yield from (("-", gone, 0) for gone in old if gone not in new)
    shown = {each[:depth] for each in new if each not in old for depth in range(1, len(each) + 1)}
    yield from ((" " if each in old else "+", each, new[each]) for each in new if each in shown)


def _outlined(path: str, text: str) -> dict[_Declaration, int]:
    found: dict[_Declaration, int] = {}
    stack: list[str] = []
    for number, line in outline(path, text) if text else ():
        indent = len(line) - len(line.lstrip())
        stack = [*(outer for outer in stack if len(outer) - len(outer.lstrip()) < indent), line]
        found[tuple(stack)] = number
    return found


def _is_public(path: str, declaration: _Declaration) -> bool:
    unexported = _UNEXPORTED.get(posixpath.splitext(path)[1])
    hidden = unexported and unexported.match(declaration[0])
    return not hidden and not any(map(_PRIVATE.match, declaration))


def _above(source: list[str], line: int) -> list[str]:
    """The comments and decorators directly above a line."""
    first = line - 1
    while first and (_COMMENT.match(source[first - 1]) or _ATTRIBUTE.match(source[first - 1])):
        first -= 1
    return [each.strip() for each in source[first : line - 1]]


def _docstrings(text: str) -> dict[int, str]:
    with _PARSING, suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return {
            node.lineno: docstring
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
            and (docstring := ast.get_docstring(node))
        }
    return {}
