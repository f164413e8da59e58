import json
import re
from types import SimpleNamespace

import pytest
import yaml

from cosaw.errors import InputError
from cosaw.plan.model import parse_plan
from cosaw.planning.planner import Planner, Progress
from cosaw.planning.stages import STAGES
from cosaw.sandbox.base import Completed
from cosaw.stop import Stop
from cosaw.testing.script import approve, call, in_turn, revise, say
from cosaw.testing.team import Team
from tests.repos import commit, git

GOAL = "Fix the off-by-one in paginate."


def phase(id, *after, brief="Do it."):
    return {"id": id, "title": f"Build {id}", "brief": brief, "depends_on": list(after)}


def submit(*phases, **fields):
    return call("submit_plan", phases=list(phases or [phase("fix")]), **fields)


def planner(bench, goal=GOAL, red=(), tried=None, note=print, documents=(), **values):
    def try_check(setup, verify):
        if tried is not None:
            tried.append((setup, verify))
        return Completed(1, "FAILED test_old", 0) if verify in red else Completed(0, "1 passed", 0)

    settings = bench.model.settings(**values)
    advisor, base = bench.advisor(), bench.head()
    sandbox = SimpleNamespace(check=try_check, start=lambda *_: None, description="")
    given = bench.query_runner, advisor, bench.git, base, settings, goal, sandbox, Stop(), note
    return Planner(*given, progress=Progress(documents=dict(documents)))


def all_stages(planning):
    for stage in STAGES[:3]:
        planning.document(stage)
    return planning.plan()


def test_a_planner_that_answers_one_stage_at_a_time_reads_from_the_cache(bench):
    commit(bench.repo, {"pages.py": "def paginate(items, size):\n    return items\n"})
    documents = {"analysis": "Size: small\nPages count from one."}
    bench.model.script = Team(plan={"phases": [phase("fix")]}, documents=documents)

    plan, _ = all_stages(planner(bench))

    first, *later = bench.model.requests
    assert (plan.goal, [each.id for each in plan.phases]) == (GOAL, ["fix"])
    assert [request.stage for request in (first, *later)] == list(STAGES)
    assert "def paginate(items, size)" in first.first
    for request in later:
        assert "Pages count from one." in request.text
        assert request.usage.cache_read > 0.7 * request.usage.prompt


def test_an_empty_repository_gets_a_plan_that_starts_red(bench):
    git(bench.repo, "rm", "-q", "README.md")
    git(bench.repo, "commit", "-qm", "Empty")
    fields = {"verify": "pytest", "starts_red": True}
    bench.model.script = Team(plan={"phases": [phase("start")], **fields})
    plan, write_up = all_stages(planner(bench, red=["pytest"]))
    assert "this is a new project" in bench.payloads[0]
    assert plan.starts_red
    assert "enforced from the first tree" in write_up


def test_a_huge_repository_and_long_documents_stay_under_the_limit(bench):
    blob = bench.git("hash-object", "-w", "--stdin", input="def handler(request):\n    pass\n")
    index = "".join(f"100644 {blob}\tpkg{n // 100}/module_{n}.py\n" for n in range(10_000))
    bench.git("update-index", "--index-info", input=index)
    git(bench.repo, "commit", "-qm", "Grow")
    documents = dict.fromkeys(STAGES, "A long sentence.\n" * 4000)
    bench.model.script = Team(plan={"phases": [phase("fix")]}, documents=documents)
    all_stages(planner(bench, goal="Words. " * 650, planning_context=8000))
    assert max(request.usage.prompt for request in bench.model.requests) < 8000


@pytest.mark.parametrize(
    ("faulty", "reason"),
    [
        ([phase("a", "b"), phase("b", "a")], "cycle"),
        ([phase("a", "ghost")], "ghost"),
        ([phase("a"), phase("a")], "duplicate"),
        ([phase("a", brief="Words. " * 600)], "Split the phase"),
    ],
)
def test_a_faulty_plan_goes_back_with_the_reason(bench, faulty, reason):
    bench.model.script = in_turn(submit(*faulty), submit(phase("a"), phase("b", "a"), phase("c")))
    plan, write_up = planner(bench, brief_tokens=1500).plan()
    assert reason in bench.model.requests[1].last
    assert len(plan.phases) == 3
    assert "Critical path: a → b (2 of 3" in write_up


@pytest.mark.parametrize("brief", ["Build it.", "Build it. " * 60])
def test_a_large_plan_comes_in_batches_and_takes_no_more_context_than_30_phases(bench, brief):
    def script(request):
        given = max(map(int, re.findall(r"\bp(\d+)\b", request.text)), default=0)
        batch = [phase(f"p{n}", brief=brief) for n in range(given + 1, given + 16)]
        return call("add_phases", phases=batch) if given < 300 else submit(phase("end", "p1"))

    bench.model.script = script
    plan, _ = planner(bench).plan()
    assert len(plan.phases) == 301
    sizes = [request.usage.prompt for request in bench.model.requests]
    assert max(sizes) == sizes[2] < 20_000


def test_kept_phases_that_the_context_does_not_show_can_be_found(bench):
    phases = [phase(f"p{n}", brief=f"Write part{n}.py.") for n in range(200)]
    phases[90]["depends_on"] = ["p7"]
    asked = [call("find_phases", text=text) for text in ("p7", "PART12", "nowhere")]
    bench.model.script = in_turn(
        call("add_phases", phases=phases), asked[0] + asked[1] + asked[2], submit()
    )
    planner(bench).plan()
    last = bench.model.requests[-1]
    one, many, none = (result.text for result in last.results)
    assert "p0, p1," in last.first and "Build p199" in last.first and "p120" not in last.first
    assert "Write part7.py." in one and "p90" in one and "p70" not in one
    assert all(f"p{n}" in many for n in (12, *range(120, 130))) and "No kept phase" in none


def many(count):
    brief = "Add the handler with its validation and error cases, and test it. " * 3
    return [phase(f"p{n}", brief=brief) for n in range(count)]


def batch_of(phases, turn):
    batch = phases[15 * turn : 15 * turn + 15]
    return call("add_phases", phases=batch) if batch else call("submit_plan")


def test_every_batch_of_one_reply_is_kept_or_refused_aloud(bench):
    first, second, third, fourth = (batch_of(many(60), turn) for turn in range(4))
    faulty = call("add_phases", phases=[{"id": "late"}])
    bench.model.script = in_turn(first + second + third + faulty + fourth, call("submit_plan"))
    plan, _ = planner(bench).plan()
    assert len(plan.phases) == 60
    assert [each.error for each in bench.model.requests[-1].results].count(True) == 1


@pytest.mark.parametrize("count", [60, 120])
def test_a_comment_on_a_large_plan_is_followed_to_the_end(bench, count):
    def script(request):
        shown = re.search(r"<earlier-plan>\n(.*)</earlier-plan>", request.first, re.DOTALL)
        phases = yaml.safe_load(shown[1])["phases"] if shown else many(count)
        return batch_of([each | {"title": "Log it"} for each in phases], request.turn)

    bench.model.script = script
    previous = parse_plan({"goal": GOAL, "phases": many(count)})
    plan, _ = planner(bench).plan("Each must log.", previous)
    assert [each.title for each in plan.phases] == ["Log it"] * count


def test_a_refusal_stays_in_sight_while_a_large_plan_is_mended(bench):
    flat = many(120)
    chain = [flat[0], *(each | {"depends_on": [f"p{n}"]} for n, each in enumerate(flat[1:]))]

    def script(request):
        if "already kept" not in request.first:
            return call("add_phases", phases=chain)
        doubted = "p0 > p1" in request.text
        return batch_of(flat, request.turn - 1) if doubted else call("submit_plan")

    bench.model.script = script
    plan, _ = planner(bench).plan()
    assert len(plan.phases) == 120 and not any(each.depends_on for each in plan.phases)


def test_a_long_chain_is_questioned_once(bench):
    chain = [phase("p0"), *(phase(f"p{n}", f"p{n - 1}") for n in range(1, 7))]
    bench.model.script = in_turn(submit(*chain))
    assert len(planner(bench).plan()[0].phases) == 7
    assert "one at a time" in bench.model.requests[1].last


def test_a_valid_plan_is_not_lost_to_a_doubt_on_the_last_try(bench):
    chain = [phase("p0"), *(phase(f"p{n}", f"p{n - 1}") for n in range(1, 7))]
    bench.model.script = in_turn(*[submit(phase("a", "ghost"))] * 2, submit(*chain))
    assert len(planner(bench).plan()[0].phases) == 7


def test_lists_that_come_as_text_or_null_are_read(bench):
    bench.model.script = in_turn(
        call("add_phases", phases=[phase("a") | {"dependson": []}]),
        call("add_phases", phases=json.dumps([phase("a")]), remove=None),
        call("submit_plan", phases=json.dumps([phase("b", "a")]), verify=None),
    )
    assert [each.id for each in planner(bench).plan()[0].phases] == ["a", "b"]
    assert "phase 'a': unknown key 'dependson'. Did you" in bench.model.requests[1].last


DESIGN = "## Clock\n```python\nnow()\n```\n\n## README\n```markdown\n# Usage\n```\nDone."


@pytest.mark.parametrize(
    ("reply", "document"),
    [
        (DESIGN, DESIGN),
        (f"```markdown\n{DESIGN}\n```", DESIGN),
        (f"Here it is:\n\n````md\n{DESIGN}\n````\n", f"Here it is:\n\n{DESIGN}"),
    ],
)
def test_a_fence_around_a_document_does_not_hide_its_sections(bench, reply, document):
    bench.model.script = in_turn(say(reply))
    assert planner(bench).document("design") == document


def test_a_repository_with_tests_is_not_left_without_a_check_by_oversight(bench):
    commit(bench.repo, {"test_a.py": "def test_a():\n    assert a()\n"})
    bench.model.script = in_turn(submit(), submit(verify="pytest"))
    assert planner(bench).plan()[0].verify == "pytest"


def test_the_planners_commands_are_proved_once_on_the_base(bench):
    commands = {"setup": "make deps", "verify": "make test"}
    bench.model.script = in_turn(call("try_check", commands), submit(**commands, starts_red=True))
    tried = []
    plan, _ = planner(bench, tried=tried).plan()
    assert tried == [("make deps", "make test")]
    assert (plan.setup, plan.verify, plan.starts_red) == ("make deps", "make test", False)


def test_the_users_commands_stand_when_they_work(bench):
    bench.model.script = in_turn(submit(setup="other", verify="true"))
    plan, _ = planner(bench, setup="make deps", verify="pytest").plan()
    assert (plan.setup, plan.verify) == ("make deps", "pytest")


@pytest.mark.parametrize("given", [{}, {"verify": "pytest"}])
def test_old_failures_narrow_the_check_and_the_plan_says_so(bench, given):
    narrow = "pytest -k 'not test_old'"
    bench.model.script = in_turn(submit(verify="pytest"), submit(verify=narrow))
    notes = []
    plan, write_up = planner(bench, red=["pytest"], note=notes.append, **given).plan()
    assert f"narrowed to `{narrow}`" in notes[0]
    assert "FAILED test_old" in bench.model.requests[1].last
    assert (plan.verify, plan.starts_red) == (narrow, False)
    assert "narrowed from `pytest`" in write_up


@pytest.mark.parametrize("verify", ["pytest", "true", "pytest || true"])
def test_the_users_red_check_cannot_be_swapped_for_another(bench, verify):
    bench.model.script = in_turn(submit(verify=verify))
    with pytest.raises(InputError, match=r"(?s)`pytest` fails on the base.*FAILED test_old"):
        planner(bench, red=["pytest"], verify="pytest").plan()


@pytest.mark.parametrize(
    ("ruling", "phases"),
    [(approve(), 0), (revise("Still off by one"), 1), (revise("Unsure", severity="LOW"), 1)],
)
def test_a_plan_has_no_phases_only_if_the_advisor_agrees(bench, ruling, phases):
    plans = in_turn(call("submit_plan", phases=[]), submit())
    bench.model.script = lambda request: ruling if request.checkpoint else plans(request)
    plan, _ = planner(bench, documents={"analysis": "Fixed in pages.py:3."}).plan()
    assert len(plan.phases) == phases
    assert GOAL in bench.payloads[1]
    assert "> Fixed in pages.py:3." in bench.payloads[1]


def test_a_comment_sends_the_plan_back(bench):
    bench.model.script = in_turn(submit(phase("first-try")), submit())
    previous, _ = planner(bench).plan()
    planner(bench, documents={"design": "Old design."}).plan("Use SQLite.", previous)
    assert all(words in bench.payloads[1] for words in ("SQLite", "Old design", "id: first-try"))


@pytest.mark.parametrize(("words", "message"), [(0, "empty"), (90_000, "Commit the long")])
def test_an_unusable_goal_is_refused_at_once(bench, words, message):
    with pytest.raises(InputError, match=message):
        planner(bench, goal="Word " * words)


ANALYSIS = """## Requirements
- R1: Pages count from one.
- **R2:** The last page is short,
  or empty.
  - also for no items

## Assumptions
- Ten to a page.

## What exists
- R9 is not a requirement.
"""


def test_the_analysis_gives_the_requirements_and_each_must_be_covered(bench):
    bench.model.script = in_turn(
        submit(phase("a") | {"covers": ["R1"]}, verify="pytest"),
        call("add_phases", phases=[phase("b") | {"covers": ["R2"]}]) + call("submit_plan"),
    )
    plan, _ = planner(bench, documents={"analysis": ANALYSIS}).plan()
    assert "No phase covers R2" in bench.model.requests[1].last
    assert [(each.id, each.text.split()[-1]) for each in plan.requirements] == [
        ("R1", "one."),
        ("R2", "items"),
    ]
    assert plan.assumptions == ["Ten to a page."]
    assert ({each.id for each in plan.phases}, plan.verify) == ({"a", "b"}, "pytest")


def test_a_later_stage_corrects_an_earlier_document(bench):
    mend = call("correct_document", document="ANALYSIS.md", old="Ten", new="Twenty")
    bench.model.script = in_turn(mend, say("# Design"), submit())
    planning = planner(bench, documents={"analysis": ANALYSIS})
    planning.document("design")
    assert planning.plan()[0].assumptions == ["Twenty to a page."]


@pytest.mark.parametrize(("edge", "calls"), [("depends_on", 2), ("uses", 1)])
def test_only_a_chain_of_waiting_phases_is_sent_back(bench, edge, calls):
    chain = phase("a"), phase("b") | {edge: ["a"]}, phase("c") | {edge: ["b"]}
    bench.model.script = in_turn(submit(*chain), call("submit_plan"))
    assert len(planner(bench).plan()[0].phases) == 3
    assert len(bench.model.requests) == calls


@pytest.mark.parametrize("path", ["README.md", "README.md/a", "../a", "/a", ".git/config"])
def test_a_skeleton_only_adds_files_inside_the_repository(bench, path):
    mend = call("correct_document", document="DESIGN.md", old=path, new="new.py")
    bench.model.script = in_turn(submit(), mend + call("submit_plan"))
    plan, _ = planner(bench, documents={"design": f"```python file={path}\nX = 1\n```"}).plan()
    assert path in bench.model.requests[1].last
    assert [(each.files, each.depends_on) for each in plan.phases] == [
        (["new.py"], []),
        ([], ["skeleton"]),
    ]


@pytest.mark.parametrize(
    "replies",
    [
        [say(ANALYSIS.replace("Ten", "Five"))],
        [call("correct_document", document="ANALYSIS.md", old="Ten", new="Five"), say("Done.")],
    ],
)
def test_a_comment_takes_a_rejected_assumption_out_of_the_document_and_the_plan(bench, replies):
    bench.model.script = in_turn(*replies, submit())
    planning = planner(bench, documents={"analysis": ANALYSIS})
    revised = planning.document("analysis", "Use five.")
    assert revised.strip() == ANALYSIS.replace("Ten", "Five").strip()
    assert "Use five." in bench.payloads[0] and "Ten to a page." in bench.payloads[0]
    assert planning.plan("Use five.")[0].assumptions == ["Five to a page."]


def test_a_long_file_is_read_in_pages_that_lack_no_line(bench):
    commit(bench.repo, {"spec.txt": "".join(f"Rule {n} holds.\n" for n in range(1, 9000))})
    bench.model.script = in_turn(call("read", path="spec.txt"), submit())
    all_stages(planner(bench))
    page = bench.model.requests[1].last
    last = int(re.search(r"Lines 1-(\d+) of", page)[1])
    assert re.findall(r"Rule (\d+) ", page) == [str(n) for n in range(1, last + 1)]
