"""Whole builds in which the tester tries the goal, and the plan mends itself."""

from dataclasses import replace

import pytest

import cosaw
from cosaw.testing.script import approve, bash, call, empty, no_credit, revise
from cosaw.testing.team import Team, Work
from tests.builds import Moments, asked, build, holding, on, phase, scripted, write_plan
from tests.repos import git

PLAN = {
    "goal": "Write double.sh, which prints twice its argument, and hello.txt.",
    "requirements": [
        {"id": "R1", "text": "hello.txt exists."},
        {"id": "R2", "text": "double.sh prints twice its argument."},
    ],
}
BOTH = phase("a", covers=["R1", "R2"])
RIGHT, WRONG = {"double.sh": "echo $(($1 * 2))\n"}, {"double.sh": "echo $1\n"}
HELLO = {"hello.txt": "hello\n"}


def doubles(number, expected=None):
    expected = expected or 2 * number
    says = f"echo 'For {number} it should print {expected}.'"
    command = (
        f"test $(sh double.sh {number}) = {expected} 2>/dev/null || {{ {says}; false; }} # SECRET"
    )
    return {"id": f"twice-{number}", "requirement": "R2", "command": command}


def fix(name):
    return {"reason": "It does not double.", "phases": [phase(name)]}


TEAM = Team(
    {"a": HELLO | WRONG, "mend": RIGHT},
    scenarios=[{"id": "hello", "requirement": "R1", "command": "test -f hello.txt"}, doubles(2)],
    amendments={"For 2": fix("mend")},
)


def ruled(result):
    return {each.id: each.state for each in result.requirements}


def test_a_missed_requirement_is_found_and_mended_and_no_builder_sees_a_scenario(repo):
    with scripted(TEAM) as model:
        plan = {"requirements": PLAN["requirements"], "phases": [BOTH]}
        model.script = replace(TEAM, plan=plan)
        result = cosaw.build(PLAN["goal"], repo, tmux=False)

    assert result.ok and ruled(result) == {"R1": "met", "R2": "met"}
    assert git(repo, "show", "dev:double.sh") == RIGHT["double.sh"].strip()
    assert [(each.author, each.changes) for each in result.amendments] == [
        ("replanner", "adds mend")
    ]
    others = [request for request in model.requests if request.role != "tester"]
    assert not any("SECRET" in request.text for request in others)
    assert "For 2 it should print 4" in asked(others, stage="replan")[0].first


def test_a_requirement_that_stays_unmet_is_named_after_two_rounds_that_gain_nothing(repo):
    def script(request):
        if request.stage == "replan":
            return call("amend_plan", fix(f"try{request.first.count('[landed]')}"))
        if request.role == "tester" and "submit_verdict" in request.tools:
            met = [{"id": id, "state": "met", "evidence": "Trust me."} for id in ("R1", "R2")]
            return call("submit_verdict", requirements=met)
        return replace(
            TEAM, work={"a": HELLO | WRONG} | {f"try{n}": {f"{n}": "x"} for n in (1, 2)}
        )(request)

    result, requests = build(repo, script, BOTH, plan=PLAN)
    assert result.exit_code == 1 and ruled(result) == {"R1": "met", "R2": "unmet"}
    assert "R2 is unmet" in result.reason and "gained nothing" in result.reason
    assert len(asked(requests, stage="replan")) == 2


@pytest.mark.parametrize(("consent", "exit_code"), [(approve(), 0), (revise("It is right"), 1)])
def test_a_wrong_scenario_is_corrected_only_with_the_advisor_s_consent(repo, consent, exit_code):
    team = Team({"a": HELLO | RIGHT}, scenarios=[doubles(2, 5)])
    correction = {"goal_says": "prints twice its argument", "reason": "Twice 2 is 4."}

    def script(request):
        if request.checkpoint == "scenario":
            return consent
        if "submit_verdict" not in request.tools:
            return team(request)
        if not request.turn:
            return call("revise_scenarios", correction, scenarios=[doubles(2)])
        met = [{"id": id, "state": "met", "evidence": "Tried."} for id in ("R1", "R2")]
        return call("submit_verdict", requirements=met)

    result, _ = build(repo, script, BOTH, plan=PLAN)
    assert result.exit_code == exit_code
    assert result.scenario_changes == ["Corrected twice-2: Twice 2 is 4."] * (1 - exit_code)


def test_one_case_of_a_shared_file_is_corrected_and_the_advisor_sees_only_that(repo):
    script_file = "\n".join(["# FAR AWAY", *["#"] * 20, "test $(sh double.sh $1) = $(($1 * 3))"])
    scenarios = [doubles(n) | {"command": f"sh .scenarios/twice {n}"} for n in (2, 4)]
    team = Team({"a": HELLO | RIGHT})
    correction = {"goal_says": "prints twice its argument", "reason": "Not three times."}

    def script(request):
        if "submit_scenarios" in request.tools:
            files = [{"path": ".scenarios/twice", "content": script_file}]
            return call("submit_scenarios", scenarios=scenarios, files=files)
        if "submit_verdict" not in request.tools:
            return team(request)
        if request.turn < 2:
            edit = {"path": ".scenarios/twice", "old": ["* 5", "* 3"][request.turn], "new": "* 2"}
            return call("revise_scenarios", correction, edits=[edit])
        met = [{"id": id, "state": "met", "evidence": "Tried."} for id in ("R1", "R2")]
        return call("submit_verdict", requirements=met)

    result, requests = build(repo, script, BOTH, plan=PLAN)
    assert result.ok and result.scenario_changes == ["Corrected twice-2, twice-4: Not three times."]
    assert "exactly once" in asked(requests, role="tester", turn=1)[0].last
    (consent,) = asked(requests, checkpoint="scenario")
    assert consent.first.count("+test $(sh double.sh") == 1 and "FAR AWAY" not in consent.first


def test_a_file_is_handed_in_by_its_path_and_is_there_at_the_verdict(repo):
    scenarios = [doubles(2) | {"command": "sh twice"}]
    team = Team({"a": HELLO | RIGHT})

    def script(request):
        if "submit_scenarios" in request.tools:
            if request.turn == 0:
                return bash(request, "echo 'test $(sh double.sh 2) = 4 # SECRET' > twice")
            path = "typo" if request.turn == 1 else "twice"
            return call("submit_scenarios", scenarios=scenarios, files=[{"path": path}])
        if "submit_verdict" in request.tools and request.turn == 0:
            return bash(request, "cat twice")
        return team(request)

    result, requests = build(repo, script, BOTH, plan=PLAN)
    assert result.ok and "twice" not in git(repo, "ls-tree", "dev")
    assert asked(requests, role="tester", turn=2)[0].results[0].error
    verdict = asked(requests, role="tester")[-1]
    assert "These scenarios pass" in verdict.first and "SECRET" in verdict.last
    assert not any("SECRET" in request.text for request in requests if request.role != "tester")


def test_a_builder_that_hard_codes_the_example_is_caught_on_a_new_case(repo):
    work = {"a": HELLO | WRONG, "mend": {"double.sh": "echo 4\n"}, "really": RIGHT}
    team = replace(TEAM, work=work, amendments={"For 2": fix("mend"), "For 7": fix("really")})

    def script(request):
        if request.role == "tester" and "Try a new case" in request.last:
            return call("revise_scenarios", scenarios=[doubles(7)])
        if request.role == "tester" and "twice-7 fails" in request.last:
            rulings = [("R1", "met", "It is there."), ("R2", "unmet", "For 7 it prints 4.")]
            keys = ("id", "state", "evidence")
            return call(
                "submit_verdict", requirements=[dict(zip(keys, r, strict=True)) for r in rulings]
            )
        return team(request)

    result, _ = build(repo, script, BOTH, plan=PLAN)
    assert result.ok and git(repo, "show", "dev:double.sh") == RIGHT["double.sh"].strip()


def test_a_scenario_that_passes_on_the_base_is_sent_back_and_never_counts(repo):
    idle = {"id": "idle", "requirement": "R1", "command": "true"}
    result, requests = build(repo, Team({"a": HELLO}, scenarios=[idle]), BOTH, plan=PLAN)
    assert "pass on the base" in asked(requests, role="tester", turn=1)[0].last
    assert "scenario" not in result.requirements[0].evidence


def test_a_failure_is_mended_while_other_phases_are_still_being_written(repo):
    moments = Moments()
    team = replace(TEAM, work={"a": WRONG, "slow": HELLO, "mend": RIGHT})
    script = holding(team, moments["mend", "landed"], role="agent", phase="slow")
    phases = phase("a", covers=["R2"]), phase("slow", covers=["R1"])
    result, _ = build(repo, script, *phases, plan=PLAN, on_event=moments)
    assert result.ok and git(repo, "log", "-1", "--format=%s", "dev") == "Add slow"


def test_a_scenario_that_only_lacks_an_unlanded_phase_calls_no_planner(repo):
    moments, team = Moments(), replace(TEAM, work={"a": HELLO, "slow": RIGHT})

    def script(request):
        if request.role == "tester" and "It still lacks: Add slow" in request.first:
            moments["a", "judged"].set()
            waits = {"id": "R2", "state": "unverified", "evidence": "It needs slow."}
            return call("submit_verdict", requirements=[waits])
        return holding(team, moments["a", "judged"], role="agent", phase="slow")(request)

    phases = phase("a", covers=["R2"]), phase("slow", covers=["R1"])
    result, requests = build(repo, script, *phases, plan=PLAN)
    assert result.ok and not asked(requests, stage="replan")


def test_without_a_verdict_there_is_no_exit_0_and_a_resume_buys_only_that(repo):
    team = replace(TEAM, work={"a": HELLO | RIGHT})
    plan = write_plan(repo, BOTH, **PLAN)
    with scripted(lambda r: empty() if "submit_verdict" in r.tools else team(r)) as model:
        result = cosaw.build(repo=repo, plan=plan, tmux=False)
        assert result.exit_code == 1 and "no verdict" in result.reason
        assert set(ruled(result).values()) == {"unverified"}
        model.script, paid = team, len(model.requests)
        assert cosaw.resume(repo=repo).ok
    assert [request.role for request in model.requests[paid:]] == ["tester"]


def test_a_resume_in_the_middle_of_mending_pays_for_no_verdict_or_replan_again(repo):
    plan = write_plan(repo, BOTH, **PLAN)
    with scripted(lambda r: no_credit() if r.phase == "mend" else TEAM(r)) as model:
        result = cosaw.build(repo=repo, plan=plan, tmux=False)
        assert result.exit_code == 3 and ruled(result)["R2"] == "unmet"
        model.script, paid = TEAM, len(model.requests)
        assert cosaw.resume(repo=repo).ok
    later = model.requests[paid:]
    assert not asked(later, stage="replan") and len(asked(later, role="tester", turn=0)) == 1


def test_a_goal_of_which_nothing_could_be_tried_does_not_exit_0(repo):
    def script(request):
        if "submit_verdict" not in request.tools:
            return Team({"a": HELLO})(request)
        if not request.turn:
            return bash(request, "cat hello.txt")
        rulings = [
            {"id": id, "state": "unverified", "evidence": request.last} for id in ("R1", "R2")
        ]
        return call("submit_verdict", requirements=rulings)

    result, _ = build(repo, script, BOTH, plan=PLAN)
    assert result.exit_code == 1 and result.requirements[0].evidence.startswith("hello")


@pytest.mark.parametrize("settings", [{"plan": PLAN, "acceptance": False}, {}])
def test_with_no_requirements_or_no_acceptance_the_report_says_the_goal_was_not_tried(
    repo, settings
):
    result, requests = build(repo, Team({"a": Work(HELLO)}), phase("a"), **settings)
    assert result.ok and not asked(requests, role="tester") and "hello.txt" in on(repo)
    assert any("The goal was not tried" in note for note in result.notes)
