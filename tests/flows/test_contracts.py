"""Phases that are written against the interface of others, beside them."""

from cosaw.testing.script import bash, done, revise
from cosaw.testing.team import Objection, Team, Work
from tests.builds import Moments, asked, build, files_for, holding, on, phase, states
from tests.images import needs_bwrap
from tests.repos import git


def user_of_a(team):
    """b writes its own file, and when it is told to test, copies a's."""

    def script(request):
        if (request.role, request.phase) != ("agent", "b"):
            return team(request)
        if request.results:
            return done()
        return bash(request, "cat a.txt >> b.txt" if request.turn else "echo b > b.txt")

    return script


def test_a_phase_is_drafted_beside_one_that_it_uses_then_tested_by_the_same_agent(repo):
    moments = Moments()
    team = holding(Team(files_for("a")), moments["b", "drafted"], role="agent", phase="a")
    phases = phase("a"), phase("b", uses=["a"])
    result, requests = build(repo, user_of_a(team), *phases, on_event=moments, rounds=0)

    assert result.ok and git(repo, "show", "dev:b.txt") == "b\na"
    assert git(repo, "log", "-2", "--format=%s", "dev") == "Add b\nAdd a"
    assert "test and mend" in asked(requests, role="agent", phase="b", turn=2)[0].last
    assert len(asked(requests, checkpoint="code", phase="b")) == 1


def test_an_agent_also_hears_of_the_work_under_the_phases_that_it_uses(repo):
    moments = Moments()
    team = holding(Team(files_for("a", "m")), moments["b", "drafted"], role="agent", phase="a")
    phases = phase("a"), phase("m", uses=["a"]), phase("b", uses=["m"])
    result, requests = build(repo, user_of_a(team), *phases, on_event=moments)

    assert result.ok
    draft, _, mend, _ = asked(requests, role="agent", phase="b")
    assert all("\n- m: " in told and "\n- a: " in told for told in (draft.first, mend.last))


def test_a_draft_stops_with_the_phase_that_it_uses_and_is_kept(repo):
    moments = Moments()
    team = Team(files_for("a"), objections=[Objection("a", revise("Wrong"))])
    script = user_of_a(holding(team, moments["b", "drafted"], role="agent", phase="a"))
    phases = phase("a"), phase("b", uses=["a"])
    result, _ = build(repo, script, *phases, on_event=moments, attempts=1, rounds=0)
    assert states(result) == {"a": "failed", "b": "skipped"}
    assert "b.txt" in on(repo, result.phases[1].branch)


def test_claude_code_drafts_and_then_tests_in_one_conversation(repo):
    moments = Moments()
    mend = {"Now test and mend": Work(commands=["cat a.txt >> b.txt"])}
    team = Team({**files_for("a"), "b": Work(commands=["echo b > b.txt"], fixes=mend)})
    script = holding(team, moments["b", "drafted"], role="agent", phase="a")
    phases = phase("a"), phase("b", uses=["a"])
    result, requests = build(repo, script, *phases, on_event=moments, agent="claude", tmux=True)

    assert result.ok and git(repo, "show", "dev:b.txt") == "b\na"
    told = next(
        r for r in asked(requests, role="agent", phase="b") if "Now test and mend" in r.told
    )
    assert told.turn == 2


@needs_bwrap
def test_a_command_runs_again_once_the_used_work_is_there(repo):
    command = (
        "if grep -q '^# Phase a' {brief}; then echo a > a.txt; "
        "elif [ -f a.txt ]; then cat a.txt >> b.txt; else echo b > b.txt; fi"
    )
    phases = phase("b", uses=["a"], estimate=9), phase("a")
    result, _ = build(repo, Team(), *phases, agent="command", command=command, sandbox="bwrap")
    assert result.ok and git(repo, "show", "dev:b.txt") == "b\na"
