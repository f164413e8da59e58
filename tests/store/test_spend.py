"""The arithmetic of a run's cost, and `cosaw cost`."""

import json

import pytest

from cosaw.cli.history import cost
from cosaw.model.ledger import Call
from cosaw.report.spend import spend
from cosaw.store import runs
from cosaw.store.records import RunRecord


@pytest.fixture
def store(repo):
    facts = RunRecord(id="1-a", goal="", created=100, flags={}, base="", into="dev", budget=25)
    return runs.create(repo, facts)


@pytest.fixture
def spent(store):
    rows = [
        ("planner", "analysis", None, "mid", {"input": 1000, "cost": 1}),
        ("agent", "agent", "a", "mid", {"cache_write": 2000, "cost": 2}),
        ("agent", "agent", "a", "mid", {"input": 1000, "cache_read": 5000, "cost": 0.5}),
        ("agent", "agent", "a", "mid", {"cost": 0, "outcome": "overloaded"}),
        ("advisor", "architect", "b", "[red]odd\x1b[2J", {"input": 1000, "output": 50}),
    ]
    for n, (role, purpose, phase, model, used) in enumerate(rows):
        where = (role, purpose, f"{phase}/{purpose}", phase, model, "")
        store.record(Call(str(n), *where, started=100 + n, **{"outcome": "ok", **used}))
    return spend(store)


def test_the_cost_is_split_four_ways(spent):
    costs = {name: [(s.name, s.cost) for s in shares] for name, shares in spent.tables.items()}

    assert costs["Stage"] == [("analysis", 1), ("building", 2.5), ("reviews", 0)]
    assert costs["Phase"] == [("a", 2.5), ("b", 0)]
    assert costs["Role"] == [("agent", 2.5), ("planner", 1), ("advisor", 0)]
    assert costs["Model"][0] == ("mid", 3.5)
    total = spent.total
    assert (total.cost, total.unpriced_tokens, total.cache_hit_rate) == (3.5, 1050, 0.5)


def test_a_context_is_plotted_from_the_calls_that_were_answered(spent):
    (agent,) = (context for context in spent.contexts if context.role == "agent")

    assert (agent.sizes, agent.peak) == ([(1, 2000), (2, 6000)], 6000)


def test_the_command_shows_tables_and_plots_and_never_calls_an_unpriced_model_free(
    spent, repo, capsys
):
    cost(repo=str(repo))
    said = capsys.readouterr().out
    cost(repo=str(repo), json=True)

    assert "$3.50 of $25.00 in 5 model calls. 50% of the input came from the cache." in said
    assert "▃█" in said
    assert "[red]odd " in said
    assert "no price" in said
    assert json.loads(capsys.readouterr().out)["total"]["cost"] == 3.5


def test_a_call_that_was_cut_off_is_shown_apart_from_the_cost(spent, store, repo, capsys):
    store.record(Call("9", "agent", "agent", "a/agent", "a", "mid", "", started=110, cost=0.25))
    cost(repo=str(repo))
    said = " ".join(capsys.readouterr().out.split())

    assert "$3.50 of $25.00 in 5 model calls" in said
    assert "The budget also holds $0.25" in said


def test_a_run_without_calls_costs_nothing(store, repo, capsys):
    cost(repo=str(repo))

    assert "$0.00 of $25.00 in 0 model calls" in capsys.readouterr().out
