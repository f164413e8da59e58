import gc
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import pytest

from cosaw.config.settings import Settings
from cosaw.context.brief import Briefs, Delivery
from cosaw.context.completion import COMPLETE, finished
from cosaw.context.density import weight
from cosaw.errors import InputError
from cosaw.findings import Finding, conclude
from cosaw.git.diff import read_diff
from cosaw.git.repository import Git
from cosaw.plan.model import parse_plan
from tests.repos import commit, git

CLOCK = {"id": "clock", "title": "A clock", "brief": "Add a Clock. Leave the cache alone."}
EXPIRY = {
    "id": "expiry",
    "title": "Entries expire",
    "brief": "Give Cache.get a time to live.",
    "files": ["cache/expiry.py"],
    "depends_on": ["clock"],
}
DOCUMENTS = {
    "DESIGN.md": "# Design\n\n## Expiry (cache/expiry.py)\nZero means never.\n\n"
    "```python\n# not a heading\nNEVER = 0\n```\n\n## Billing\nInvoices round up.\n\n"
    "## Conventions\nSeconds are floats.\n",
    "IMPLEMENTATION-PLAN.md": f"## expiry and clock\n{CLOCK['brief']}",
}
NOTES = conclude("One point.", [Finding(severity="HIGH", title="Use monotonic time")])


def briefs_for(repo, phases=(CLOCK, EXPIRY), documents=DOCUMENTS, folder=None, **settings):
    plan = parse_plan({"goal": "Add expiry.", "verify": "pytest -q", "phases": list(phases)})
    briefs = Briefs(
        Git(repo), "HEAD", lambda: plan, lambda: documents, Settings(**settings), folder
    )
    return briefs, plan.phases[-1]


def deliver(repo, files, name="clock"):
    base = git(repo, "rev-parse", "HEAD")
    return Delivery(name, "A clock", "It ticks in seconds.", base, commit(repo, files))


def test_a_brief_stands_alone(repo):
    commit(repo, {"AGENTS.md": "Use tabs."})
    (repo / "AGENTS.md").write_text("Not committed.")
    source = "class Clock:\n    def now(self) -> float:\n        return secret_body()\n"
    delivery = deliver(repo, {"clock.py": source})
    briefs, phase = briefs_for(repo)

    brief = briefs.brief(phase, NOTES, [delivery], "The last attempt timed out.")

    assert brief.startswith(f"# Phase expiry: Entries expire\n\n{EXPIRY['brief']}")
    wanted = ["Zero means never.", "NEVER = 0", "Seconds are floats.", "Use monotonic time"]
    wanted += ["timed out", "It ticks in seconds.", "def now(self) -> float"]
    assert [words for words in wanted if words not in brief] == []
    assert [words for words in ("Invoices", CLOCK["brief"], "secret_body") if words in brief] == []
    assert all(w in briefs.shared for w in ("Add expiry.", "Use tabs.", "pytest -q", COMPLETE))
    assert finished(briefs.shared) is None


def test_briefs_follow_the_plan_and_the_documents_as_they_change(repo, tmp_path):
    plans = [parse_plan({"goal": "Add expiry.", "phases": [CLOCK, EXPIRY]})]
    documents, phase = dict(DOCUMENTS), plans[0].phase("expiry")
    briefs = Briefs(Git(repo), "HEAD", lambda: plans[-1], lambda: documents, Settings(), tmp_path)
    assert "Zero means never." in briefs.brief(phase, None, [])

    plans.append(plans[0].model_copy(update={"goal": "Add eviction.", "verify": "make test"}))
    documents["DESIGN.md"] = documents["DESIGN.md"].replace("never", "at once")

    assert "Zero means at once." in briefs.brief(phase, None, [])
    assert "at once" in (tmp_path / "DESIGN.md").read_text()
    assert all(words in briefs.shared for words in ("Add eviction.", "make test"))


def test_a_brief_has_the_requirements_that_it_covers_and_the_sections_that_it_names(repo):
    requirements = [{"id": "R1", "text": "Time passes."}, {"id": "R2", "text": "Entries go."}]
    phases = [CLOCK | {"covers": ["R1"]}, EXPIRY | {"covers": ["R2"], "sections": ["billing"]}]
    plan = parse_plan({"requirements": requirements, "phases": phases})
    design = "# D\n## 2. Billing\nMonthly.\n### Tax\nAdd VAT.\n## Expiry\nZero means never.\n"
    documents = {"DESIGN.md": design, "ANALYSIS.md": "## Requirements\nThe clock: Time passes."}
    briefs = Briefs(Git(repo), "HEAD", lambda: plan, lambda: documents, Settings())

    clock, expiry = (briefs.brief(phase, None, []) for phase in plan.phases)

    assert clock.count("Time passes.") == 1
    assert all(words in expiry for words in ("R2: Entries go.", "Monthly.", "Add VAT."))
    assert "Time passes." not in expiry and "Zero means" not in expiry


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", 'class Clock:\n def __init__(s): "In UTC."\n def _hidden(s): "Hidden."\n'),
        ("a.go", "package a\n// In UTC.\nfunc Clock() {}\nfunc hidden() {}\n"),
        ("a.rs", "/// In UTC.\n#[inline]\npub fn Clock() {}\nfn hidden() {}\n"),
        ("a.ts", "/** In UTC. */\nexport class Clock {\n  private hidden() {}\n}\n"),
    ],
)
def test_a_parent_gives_its_whole_summary_and_its_documented_public_names(repo, path, source):
    delivery = replace(deliver(repo, {path: source}), summary="It ticks. " * 200 + "The end.")
    briefs, phase = briefs_for(repo)
    brief = briefs.brief(phase, None, [delivery])
    assert all(words in brief for words in ("In UTC.", " Clock", delivery.summary))
    assert "hidden" not in brief.lower()


def test_the_only_phase_gets_all_of_a_short_design(repo):
    briefs, phase = briefs_for(repo, [CLOCK])
    assert "Invoices round up." in briefs.brief(phase, None, [])
    assert "other phases" not in briefs.shared


def test_claude_md_serves_where_agents_md_only_links_to_it(repo):
    (repo / "AGENTS.md").symlink_to("CLAUDE.md")
    git(repo, "add", "AGENTS.md")
    commit(repo, {"CLAUDE.md": "Use tabs."})
    assert "CLAUDE.md\nUse tabs." in briefs_for(repo)[0].shared


def test_reviewers_get_the_plans_words_and_the_amendments(repo):
    briefs, phase = briefs_for(repo)
    task = briefs.task(phase, NOTES)
    assert all(w in task for w in (EXPIRY["brief"], "monotonic"))
    assert task == briefs_for(repo)[0].task(phase, NOTES)


@pytest.mark.parametrize("limit", [1500, 4000, 15_000])
def test_everything_gives_way_before_the_plans_own_words(repo, tmp_path, limit):
    flood = "The cache has an expiry time.\n\n" * 3000
    commit(repo, {"AGENTS.md": flood, "skills/big/SKILL.md": flood})
    delivery = deliver(repo, {"a.py": "".join(f"def f{n}(): ...\n" for n in range(3000))})
    words = "Expiry matters. " * (limit // 16)
    phases = [CLOCK, EXPIRY | {"brief": words, "skills": ["big"]}]
    documents = DOCUMENTS | {"DESIGN.md": flood}
    briefs, phase = briefs_for(repo, phases, documents, tmp_path / "folder", brief_tokens=limit)
    notes = conclude("", [Finding(severity="HIGH", title="Long", detail=flood)])

    brief = briefs.brief(phase, notes, [delivery] * 20, flood)

    assert words in (brief if limit > 4000 else brief + "".join(briefs.files("expiry").values()))
    assert weight(briefs.shared) + weight(brief) <= limit
    assert "guides themselves for the rest" in briefs.shared
    (folder,) = briefs.mounts(phase)
    assert str(folder) in brief
    assert (folder / "DESIGN.md").read_text() == flood
    assert not (folder / "IMPLEMENTATION-PLAN.md").exists()


@pytest.mark.parametrize("key", ["brief", "title", "verify"])
@pytest.mark.parametrize("flood", ["Word " * 10_000, "3f9a0c71e2" * 2000], ids=["prose", "hashes"])
def test_words_that_cannot_fit_are_given_as_a_file(repo, tmp_path, key, flood):
    phases = [each | {key: f"{flood} and {each['id']} ends."} for each in (CLOCK, EXPIRY)]
    briefs, phase = briefs_for(repo, phases, folder=tmp_path / "documents", brief_tokens=15_000)
    briefs.brief(parse_plan({"phases": phases}).phase("clock"), None, [])

    brief = briefs.brief(phase, NOTES, [])

    assert weight(briefs.shared) + weight(brief) <= 15_000
    assert "Use monotonic time" in brief and f"{tmp_path}/documents/brief-expiry.md" in brief
    assert getattr(phase, key) in briefs.files("expiry")["brief-expiry.md"]
    assert "brief-clock.md" not in briefs.files("expiry")
    with pytest.raises(InputError, match="in clock, expiry"):
        briefs.check_lengths()


def test_every_guide_of_the_top_is_shown_and_the_others_are_named(repo):
    commit(
        repo, {"AGENTS.md": "Use tabs.", "CLAUDE.md": "Be brief.", "web/AGENTS.md": "No jQuery."}
    )
    shared = briefs_for(repo)[0].shared
    assert all(words in shared for words in ("Use tabs.", "Be brief.", "web/AGENTS.md"))
    assert "jQuery" not in shared


def test_three_hundred_dependencies_cost_no_more_than_thirty(repo):
    made = deliver(repo, {"clock.py": "def now(): ...\n"})
    many = [Delivery(f"p{n:03}", "A part", "Done.", made.base, made.commit) for n in range(300)]
    briefs, phase = briefs_for(repo, [CLOCK, EXPIRY | {"brief": "Wrap p299."}])
    with mock.patch("cosaw.context.brief.read_diff", wraps=read_diff) as reads:
        small, large = (briefs.brief(phase, None, some) for some in (many[:30], many))
    assert len(large) - len(small) <= 1
    assert "### p299" in large
    assert reads.call_count == 1


def test_an_interface_changes_with_declarations_and_not_with_bodies(repo):
    base = commit(repo, {"a.py": "class A:\n    def kept(self): ...\n    def old(self): ...\n"})
    briefs, _ = briefs_for(repo)

    def interface(method):
        source = f"class A:\n    def kept(self): ...\n    {method}\n"
        return briefs.interface(base, commit(repo, {"a.py": source}))

    first = interface("def new(self, x):\n        return 1")
    assert first == interface("def new(self, x):\n        y = 2\n        return y")
    assert first != interface("def new(self, x, y):\n        return 1")
    assert [line[0] for line in first.splitlines()] == ["a", "-", " ", "+"]


def test_a_file_that_the_design_shows_whole_is_not_described_again(repo):
    same, planned = 'def tick():\n    "In UTC."\n', "def stop(): ...\n"
    blocks = f"```python file=a.py\n{same}```\n```python file=b.py\n{planned}```"
    delivery = deliver(repo, {"a.py": same, "b.py": "def halt(): ...\n"})
    phases = CLOCK, EXPIRY | {"sections": ["Clock"]}
    briefs, phase = briefs_for(repo, phases, {"DESIGN.md": f"## Clock\n{blocks}"})
    brief = briefs.brief(phase, None, [delivery])
    assert brief.count("In UTC.") == 1 and "def halt" in brief


def test_briefs_on_python_code_are_written_side_by_side(repo):
    """Python 3.11's parser fails if a garbage collection lets another thread parse meanwhile."""
    source = 'def tick():\n    "In UTC."\n' + "    x = [[[f(1), {2: 3}]]]\n" * 500
    delivery = deliver(repo, {"a.py": source})

    def brief(depth):
        if depth:
            return brief(depth - 1)
        briefs, phase = briefs_for(repo)
        return briefs.brief(phase, None, [delivery])

    gc.callbacks.append(lambda *_: time.sleep(0.001))
    try:
        with ThreadPoolExecutor(8) as pool:
            assert all("In UTC." in each for each in pool.map(brief, range(8)))
    finally:
        gc.callbacks.pop()
