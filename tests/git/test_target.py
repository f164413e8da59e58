"""Only the target moves, whatever the user does in the checkout meanwhile."""

import itertools
from contextlib import suppress

import pytest

from cosaw.git.branches import Target
from cosaw.git.repository import Git
from tests.repos import commit, git, make_repo


def with_work(repo, files):
    """`dev` at the first commit, `other` beside it, and work that is ready to land."""
    git(repo, "branch", "dev")
    git(repo, "switch", "-qc", "other")
    commit(repo, {"other.txt": "theirs\n"})
    git(repo, "switch", "-q", "--detach", "dev")
    work = commit(repo, files)
    git(repo, "switch", "-q", "dev")
    return work


@pytest.mark.parametrize(
    ("start", "switch"),
    [("dev", "-c new"), ("dev", "other"), ("dev", "main"), ("dev", "--detach"), ("main", "dev")],
)
def test_the_user_switches_branch_before_any_one_command(tmp_path, monkeypatch, start, switch):
    run = Git.run
    for moment in itertools.count():
        repo = make_repo(tmp_path / str(moment), {"README.md": "old\n", "notes": "old\n"})
        work = with_work(repo, {"README.md": "new\n", "a.txt": "a\n"})
        git(repo, "switch", "-q", start)
        (repo / "notes").write_text("edited\n")
        target, calls, theirs = Target(Git(repo), "dev"), itertools.count(), []
        at, others = target.position(), git(repo, "rev-parse", "main", "other")

        def switching(*arguments, state=(repo, calls, moment, theirs), **options):
            repo, calls, moment, theirs = state
            if next(calls) == moment:
                git(repo, "switch", "-q", *switch.split())
                theirs.append(git(repo, "rev-parse", "HEAD"))
            return run(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(Git, "run", switching)
            assert target.advance(at, work) is None
        if not theirs:
            break
        assert git(repo, "rev-parse", "dev") == work
        assert git(repo, "rev-parse", "main", "other") == others
        assert git(repo, "rev-parse", "HEAD") == (work if switch == "dev" else theirs[0])
        assert git(repo, "status", "--porcelain") == " M notes"
    assert moment > 1


@pytest.mark.parametrize("lands_other", [True, False])
def test_a_crash_during_a_move_leaves_nothing_in_the_checkout(tmp_path, monkeypatch, lands_other):
    run = Git.run
    for moment in itertools.count():
        repo = make_repo(tmp_path / str(moment), {"README.md": "old\n", "notes": "old\n"})
        work = with_work(repo, {"README.md": "new\n", "other.txt": "ours\n", "a.txt": "a\n"})
        (repo / "notes").write_text("edited\n")
        target, calls = Target(Git(repo), "dev"), itertools.count()
        at = target.position()

        def dying(*arguments, state=(calls, moment), **options):
            if next(state[0]) == state[1]:
                raise SystemExit
            return run(*arguments, **options)

        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(Git, "run", dying)
            target.advance(at, work)
        if target.position().commit == work:
            break
        goal = git(repo, "rev-parse", "other" if lands_other else "dev")
        assert target.advance(at, goal) is None
        assert git(repo, "rev-parse", "HEAD") == goal
        assert git(repo, "status", "--porcelain") == " M notes"
    assert moment > 3


@pytest.mark.parametrize(
    ("theirs", "ours"), [("out", "out"), ("out", "out/a"), ("out/a", "out"), ("out/a", "out/a")]
)
@pytest.mark.parametrize("ignored", ["out\n", ""])
def test_a_file_of_the_user_s_is_never_overwritten(repo, theirs, ours, ignored):
    work = with_work(repo, {ours: "ours"})
    (repo / ".git/info/exclude").write_text(ignored)
    (repo / theirs).parent.mkdir(exist_ok=True)
    (repo / theirs).write_text("theirs")
    target = Target(Git(repo), "dev")
    at = target.position()

    assert "out" in target.advance(at, work)
    assert (target.position(), (repo / theirs).read_text()) == (at, "theirs")


def test_a_merge_in_progress_holds_the_target(repo):
    work = with_work(repo, {"a.txt": "a\n"})
    git(repo, "merge", "-q", "--no-commit", "--no-ff", "other")
    target = Target(Git(repo), "dev")

    assert "merge is in progress" in target.advance(target.position(), work)
