import json
import tempfile
from contextlib import closing, contextmanager

import httpx2
import pytest

from cosaw.errors import OverBudget, ProviderDown
from cosaw.model.errors import ContextOverflow
from cosaw.model.gateway.endpoint import Gateway
from cosaw.model.keep_alive import worthwhile
from cosaw.model.ledger import Caller
from cosaw.testing.script import (
    call,
    cut,
    empty,
    fail,
    in_turn,
    refusal,
    say,
    stall,
    think,
    usage_limit,
    with_id,
)
from tests.model.clients import cached, rigged, until, user

CALLER = Caller("agent", "agent", "clock-1", "clock")
BODY = {"model": "any", "max_tokens": 128_000, "messages": [user("Hello")]}


@pytest.fixture
def gated(tmp_path, monkeypatch):
    """A gateway, with a TMPDIR too long for a socket's address, and an agent's client of it."""
    folder = tmp_path / ("deep" * 30)
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))

    @contextmanager
    def gated(*answers, route=None, **settings):
        with (
            rigged(in_turn(*answers), **settings) as rig,
            closing(Gateway(rig.model_client)) as rig.gateway,
        ):
            rig.ticket = rig.gateway.admit(CALLER, rig.stop, 10_000, route)
            with httpx2.Client(
                transport=httpx2.HTTPTransport(uds=str(rig.gateway.socket)),
                base_url="http://gateway",
                headers={"authorization": f"Bearer {rig.ticket.token}"},
                timeout=30,
            ) as rig.client:
                rig.post = lambda **body: rig.client.post(
                    "/v1/messages?beta=true", json=BODY | body
                )
                yield rig

    return gated


def events(response):
    return [json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: ")]


def test_a_call_is_streamed_through_under_the_real_key_and_written_down(gated):
    with gated(think("Hmm.") + call("Bash", command="ls")) as rig:
        rig.client.headers.update({"anthropic-beta": "one-1, two-2", "x-other": "dropped"})
        seen = events(rig.post(stream=True))
    assert [event["type"] for event in seen[:3]] == ["message_start", "ping", "content_block_start"]
    assert seen[-2]["delta"]["stop_reason"] == "tool_use"
    (request,), (row,) = rig.model.requests, rig.ledger.calls()
    assert request.headers["anthropic-beta"] == "one-1,two-2"
    assert rig.ticket.token not in str(request.headers) and "x-other" not in request.headers
    assert (row.phase, row.outcome) == ("clock", "ok")
    assert rig.ticket.context == request.usage.prompt


def test_events_arrive_while_the_model_is_still_writing_and_revoking_ends_the_call(gated):
    with gated(stall()) as rig:
        with rig.client.stream("POST", "/v1/messages", json=BODY | {"stream": True}) as response:
            lines = response.iter_lines()
            assert "event: content_block_delta" in lines
            rig.ticket.revoke()
            assert "event: error" in lines
        until(lambda: rig.model.requests[0].ended)
        assert rig.post().status_code == 401


def test_early_failures_are_retried_unseen_and_a_late_one_tells_the_agent_to_retry(gated):
    with gated(fail(529), empty(), say("Hi."), cut(), cut(), say("Whole.")) as rig:
        assert [e["type"] for e in events(rig.post(stream=True))].count("message_start") == 1
        assert events(rig.post(stream=True))[-1]["error"]["type"] == "overloaded_error"
        assert rig.post().json()["content"] == [{"type": "text", "text": "Whole."}]
    assert rig.outcomes == ["529", "empty", "ok", "cut", "cut", "ok"]
    assert rig.ticket.refusal is None


def test_an_empty_reply_that_is_no_accident_reaches_the_agent(gated):
    with gated(empty()) as rig:
        assert events(rig.post(stream=True))[-1] == {"type": "message_stop"}
    assert rig.outcomes == ["empty"] * 3 + ["ok"]


def test_an_agent_cannot_buy_more_than_the_budget_foresees(gated):
    with gated(say("Hi."), budget=0.5) as rig:
        thinking = {"type": "enabled", "budget_tokens": 100_000}
        extras = {"speed": "fast", "fallbacks": [{"model": "dear"}], "mcp_servers": []}
        assert rig.post(model="claude-opus-5-6", thinking=thinking, **extras).status_code == 200
    body = rig.model.requests[0].body
    assert body["model"] == "claude-sonnet-5-6"
    assert body["max_tokens"] < 50_000
    assert not extras.keys() & body.keys()


def test_an_agent_gets_clean_events_from_an_endpoint_with_a_small_cap(gated):
    twins = with_id("same", call("Read", path="a\ud83d") + call("Read", path="b"))
    with gated(say("x\udc80y") + twins, endpoint={"max_tokens": 8192}) as rig:
        seen = events(rig.post(stream=True))
    blocks = [event["content_block"] for event in seen if "content_block" in event]
    deltas = [event.get("delta", {}) for event in seen]
    assert blocks[1]["id"] != blocks[2]["id"]
    written = "".join(delta.get("text", delta.get("partial_json", "")) for delta in deltas)
    assert written == 'x?y{"path": "a?"}{"path": "b"}'


@pytest.mark.parametrize("halfway", [False, True])
def test_an_agent_that_is_declined_goes_on_with_the_fallback(gated, halfway):
    declined = say("Well.") + refusal("cyber") if halfway else refusal("cyber")
    with gated(declined, say("Hi."), fallback="claude-opus-5-6") as rig:
        if halfway:
            assert events(rig.post(stream=True))[-1]["error"]["type"] == "overloaded_error"
        seen = events(rig.post(stream=True))
    assert [e["message"]["model"] for e in seen if "message" in e] == ["claude-opus-5-6"]
    assert seen[-2]["delta"]["stop_reason"] == "end_turn"


SEARCH = {"type": "web_search_20250305", "name": "web_search"}
STORED = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}


@pytest.mark.parametrize(
    "change",
    [
        {"tools": [SEARCH]},
        {"messages": [user([{"type": "tool_addition", "tool": {"definition": SEARCH}}])]},
        {"messages": [user([{"type": "tool_result", "content": [STORED]}])]},
        {"context_management": {"edits": [{"type": "compact_20260112"}]}},
        {"max_tokens": -5},
        {"messages": "Hello"},
    ],
)
def test_what_is_not_a_plain_model_call_is_refused(gated, change):
    with gated(say("Hi.")) as rig:
        response = rig.post(**change)
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith(next(iter(change)))
    assert not rig.model.requests + rig.model.refused


def test_only_model_calls_with_a_token_are_forwarded(gated):
    with gated(say("Hi.")) as rig:
        assert rig.client.post("/v1/files", json={}).status_code == 404
        assert rig.client.get("/cosaw/hook").status_code == 404
        assert rig.client.post("/v1/messages", content="{").status_code == 400
        assert rig.client.post("/v1/messages/count_tokens", json=BODY).json()["input_tokens"] > 0
        rig.client.headers["authorization"] = "Bearer guess"
        assert rig.post().status_code == 401
    assert not rig.model.requests + rig.model.refused


def test_a_ticket_can_carry_its_drivers_own_requests(gated):
    def route(exchange):
        exchange.send_json([exchange.command, exchange.path, exchange.read_body().decode()], 201)

    with gated(say("Hi."), route=route) as rig:
        response = rig.client.post("/cosaw/hook", content="stop")
    assert (response.status_code, response.json()) == (201, ["POST", "/cosaw/hook", "stop"])


@pytest.mark.parametrize(
    ("text", "budget", "error"),
    [("word " * 9000, 25, ContextOverflow), ("Hi", 0.001, OverBudget), ("Hi", 25, ProviderDown)],
    ids=["context", "budget", "quota"],
)
def test_a_refusal_is_final_and_shows_on_the_ticket(gated, text, budget, error):
    with gated(usage_limit(), budget=budget) as rig:
        response = rig.post(messages=[user(text)], stream=True)
    assert (response.status_code, response.headers["x-should-retry"]) == (400, "false")
    assert isinstance(rig.ticket.refusal, error)


def test_a_waiting_agents_cache_is_kept_warm_for_as_long_as_that_pays(gated):
    with gated(call("Bash", command="make")) as rig:
        rig.gateway.cache_seconds = 0.02
        ticket = rig.gateway.admit(CALLER, rig.stop, 10_000)
        rig.client.headers["authorization"] = f"Bearer {ticket.token}"
        rig.post(system=cached("Rules. " * 1000), thinking={"type": "adaptive"})
        worth = worthwhile(rig.model_client.price("agent"), 1)
        until(lambda: rig.outcomes == ["ok"] * (1 + worth))
    first, *refreshes = rig.model.requests
    assert len(refreshes) == worth > 1
    for refresh in refreshes:
        assert refresh.refresh and refresh.body["thinking"] == {"type": "adaptive"}
        assert refresh.usage.cache_read == first.usage.cache_write > 0
