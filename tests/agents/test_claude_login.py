"""A login and no key. The login is a made-up token that only the scripted endpoint accepts."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from pydantic import BaseModel

from cosaw.agents.claude.headless import HeadlessQueryRunner
from cosaw.agents.claude.login import LOGIN
from cosaw.context.query import FollowUp, Query, Tool, ToolError
from cosaw.errors import InputError, ModelError, OverBudget, ProviderDown, Stopped
from cosaw.model.ledger import Caller
from cosaw.testing.script import call, done, fail, in_turn, say, usage_limit
from tests.agents.builtin_setup import agent_request
from tests.agents.outside_setup import outside
from tests.repos import commit


class Pick(BaseModel, extra="forbid"):
    number: int


def only_even(pick):
    if pick.number % 2:
        raise ToolError("Pick an even number.")
    return "Taken."


PICK = Tool("pick", "Give your answer.", Pick, only_even)
PAGE = Tool("page", "Read a page.", Pick, lambda ask: f"page {ask.number} " + "word " * 9000, True)


@pytest.fixture
def logged_in(repo, monkeypatch):
    @contextmanager
    def log_in(script, **settings):
        with outside(repo, script, agent="claude", own_login=True, **settings) as made:
            monkeypatch.setenv(LOGIN, made.model.key)
            made.query_runner = HeadlessQueryRunner(
                made.model_client, made.settings, made.run, made.store.folder
            )
            yield made

    return log_in


def question(made, **changes):
    asked = {"system": "Persona: judge", "prompt": "Pick\tone.", "limit": 20_000, "stop": made.stop}
    return Query(Caller("advisor", "judge", "judge-1"), **asked | changes)


def test_an_answer_is_validated_asked_for_again_and_metered(logged_in):
    script = in_turn(
        call("page", number=1), say("Two, I think."), call("pick", number=3), call("pick", number=4)
    )
    with logged_in(script) as made:
        assert made.query_runner.decide(question(made, tools=[PAGE]), PICK) == Pick(number=4)

        first, _, second, third = made.requests
        assert sorted(first.tools) == ["mcp__cosaw__page", "mcp__cosaw__pick"]
        assert first.model == "claude-opus-5-6" and "Pick\tone." in first.first
        assert "Only a call to the tool `pick` counts" in second.text
        assert "Pick an even number." in third.last
        rows = made.store.calls()
        assert [row.prompt for row in rows] == [each.usage.prompt for each in made.requests]
        assert {(row.role, row.cost) for row in rows} == {("advisor", None)}
    assert not list(Path.home().glob(".claude*"))


def test_a_kept_conversation_is_continued_from_the_cache_and_metered_once(logged_in):
    with logged_in(in_turn(call("pick", number=2), call("pick", number=4))) as made:
        decide, long = made.query_runner.decide, "Pick one. " * 3000
        decide(question(made, prompt=long, keep_as="first"), PICK)
        follow_up = FollowUp("first", "And another.")
        assert decide(question(made, prompt="Anew.", follow_up=follow_up), PICK).number == 4

        first, second = made.requests
        assert "And another." in second.last and "Anew." not in second.text
        assert second.usage.cache_read > first.usage.prompt * 0.9
        assert len(made.store.calls()) == 2


def test_no_usable_answer_approves_nothing(logged_in):
    twice = call("pick", number=2) + call("pick", number=4)
    with logged_in(in_turn(twice, call("pick", colour=2), say("Fine."))) as made:
        with pytest.raises(ModelError, match="no usable answer"):
            made.query_runner.decide(question(made), PICK)
        assert len(made.requests) == 3


def test_a_document_that_was_cut_short_is_asked_for_whole(logged_in):
    script = in_turn(say("# First", stop_reason="max_tokens"), say("half"), say("# All of it"))
    with logged_in(script) as made:
        assert made.query_runner.write(question(made)) == "# All of it"


def test_a_reader_is_told_to_answer_before_the_limit(logged_in):
    def script(request):
        if "no more turns" in request.text:
            return say("Read enough.")
        return call("page", number=1) + call("page", number=2) + call("page", number=3)

    with logged_in(script) as made:
        assert made.query_runner.write(question(made, tools=[PAGE])) == "Read enough."
        with pytest.raises(ModelError, match="limit is 20,000"):
            made.query_runner.write(question(made, prompt="long " * 20_000))
    assert 10_000 < max(request.usage.prompt for request in made.requests) <= 20_000


@pytest.mark.parametrize(
    ("answer", "error"), [(usage_limit(), ProviderDown), (fail(401, "Expired"), InputError)]
)
def test_a_usage_limit_stops_resumably_and_a_bad_login_is_named(logged_in, answer, error):
    with logged_in(lambda request: answer) as made:
        with pytest.raises(error):
            made.query_runner.write(question(made))
        with pytest.raises(error):
            made.start().create().work(agent_request())


def test_a_stop_ends_a_question(logged_in):
    def script(request):
        made.stop.set(Stopped("Cancelled."))
        return say("Late.").after(100)

    with logged_in(script) as made, pytest.raises(Stopped, match="Cancelled"):
        made.query_runner.write(question(made))


def test_an_agent_on_the_login_is_capped_in_tokens_and_its_commands_see_no_login(logged_in):
    with logged_in(lambda request: call("Bash", command="env"), token_budget=8_000) as made:
        with pytest.raises(OverBudget):
            made.start().create().work(agent_request())

        assert len(made.requests) == len(made.store.calls()) <= 3
        assert "PATH=" in made.requests[1].last and made.model.key not in made.requests[1].text
        assert "own login" in made.agents.unmetered


def test_on_the_login_a_second_read_keeps_true_line_numbers(logged_in, repo):
    commit(repo, {"a.txt": "".join(f"line {n} of a module\n" for n in range(1, 301))})
    read, edit = call("Read", file_path="a.txt"), "sed -i 's/^line [12]50 .*/changed/' a.txt"
    with logged_in(in_turn(read, call("Bash", command=edit), read, done())) as made:
        made.start().create().work(agent_request())

    second = made.requests[-1].last
    assert "\n150\tchanged\n" in second and "\n250\tchanged\n" in second
    assert "\n100\tline 100 " in second


def test_what_a_login_needs_is_said_before_anything_starts(repo, monkeypatch):
    with outside(repo, None, agent="claude", own_login=True, sandbox="bwrap") as made:
        with pytest.raises(InputError, match="claude setup-token"):
            made.start()
        monkeypatch.setenv(LOGIN, "made-up")
        with pytest.raises(InputError, match="COSAW_NETWORK"):
            made.start()
