"""The diff that a round of review shows: all of a change, or what is new since the last round."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from cosaw.git.diff import FileDiff, Version, read_diff
from cosaw.git.repository import Git
from cosaw.review.diff_render import entry, name, summary
from cosaw.review.lockfiles import LOCK_FILES
from cosaw.review.subject import ReviewSubject


@dataclass(frozen=True)
class ShownDiff:
    """The part of a change that a reviewer is shown, and the list of all its files."""

    shown: Sequence[FileDiff]
    entries: Sequence[tuple[str, str]]  # every path of the change, and its line in the file list


def changes(git: Git, base: str, commit: str) -> list[FileDiff]:
    """The change, in which a rename counts as one only if the file stays the same kind of thing.

    Otherwise text that was only ever summarised could become source without being read.
    """
    diffs = read_diff(git, base, commit)
    recast = [diff for diff in diffs if _kind(diff.old) != _kind(diff.new)]
    paths = {v.path for d in recast if d.old.path != d.path for v in (d.old, d.new)}
    if not paths:
        return diffs
    apart = [diff for diff in read_diff(git, base, commit, renames=False) if diff.path in paths]
    return [diff for diff in diffs if diff.path not in paths] + apart


def _kind(version: Version) -> tuple[str, str]:
    file = posixpath.basename(version.path)
    return version.mode, file if file in LOCK_FILES else posixpath.splitext(file)[1] or file


def whole(diffs: Sequence[FileDiff]) -> ShownDiff:
    return ShownDiff(diffs, [(diff.path, entry(diff)) for diff in diffs])


def unseen(git: Git, subject: ReviewSubject, diffs: Sequence[FileDiff]) -> ShownDiff:
    """The part of the change that the last round did not have.

    A file counts as seen only if that round began from the same version of it. If the base has
    moved under a file, its whole change is shown again, and other phases' work never is.
    """
    earlier = subject.earlier
    if earlier is None or not diffs:
        return whole(diffs)
    seen = {diff.path: diff for diff in changes(git, earlier.base, earlier.commit)}
    since = {
        diff.path: diff for diff in read_diff(git, earlier.commit, subject.commit, renames=False)
    }
    shown, entries = [], []
    for diff in diffs:
        last = seen.pop(diff.path, None)
        remark = ""
        if last is None or last.old != diff.old:
            shown.append(diff)
        elif last.new == diff.new:
            remark = ": as last round, not shown"
        elif summary(last) is not None:
            shown.append(diff)
        else:
            shown.append(since[diff.path])
            remark = ": only what changed since the last round is shown"
        entries.append((diff.path, entry(diff) + remark))
    withdrawn = [(path, f"{name(path)}: last round's change is withdrawn") for path in seen]
    if not shown:  # the findings or the note must then be judged on the change itself
        shown, entries = list(diffs), list(whole(diffs).entries)
    return ShownDiff(shown, entries + withdrawn)
