"""What reading a plan's file gives, whichever tool wrote it."""

from dataclasses import dataclass, field
from pathlib import Path

from cosaw.errors import InputError
from cosaw.plan.limits import MAX_BYTES, SPLIT
from cosaw.plan.model import Plan


@dataclass(frozen=True)
class LoadedPlan:
    """A plan as it was read from a file, with what came along."""

    plan: Plan
    notes: list[str] = field(default_factory=list)  # what was skipped or could not be placed
    documents: dict[str, str] = field(default_factory=dict)  # markdown for the briefs, by name
    tag: str = ""  # of Task Master's lists, the one that was read
    imported: bool = False  # another tool wrote it
    chosen: list[str] = field(default_factory=list)  # the phases asked for, if not all


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB. {SPLIT}")
    return data


def read_text(path: Path) -> str:
    return decode(read_file(path), path)


def decode(data: bytes, source: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None


def documents_beside(path: Path, names: tuple[str, ...]) -> dict[str, str]:
    """Links are passed over: a stranger's could lead to a private file, and on to a model."""
    files = [path.with_name(name) for name in names]
    return {
        file.name: read_text(file) for file in files if file.is_file() and not file.is_symlink()
    }
