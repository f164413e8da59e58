import threading
from dataclasses import replace

import pytest
from pydantic import BaseModel

from cosaw.context.query import Query, Tool, ToolError
from cosaw.context.query_runner import ModelQueryRunner
from cosaw.errors import ModelError
from cosaw.model.ledger import Caller
from cosaw.stop import Stop
from cosaw.testing.script import call, in_turn, say, think
from tests.context.models import scripted


class Number(BaseModel):
    n: int


def even(given):
    if given.n % 2:
        raise ToolError("It must be even.")
    return "Taken."


ANSWER = Tool("answer", "Give the number.", Number, even)
LOOK = Tool("look", "Look.", Number, lambda given: f"saw {given.n}", parallel=True)


def question(**changes):
    caller = Caller("advisor", "architect", "architect/1")
    return replace(Query(caller, "Persona: architect", "Which?", 20_000, Stop()), **changes)


def test_an_answer_is_taken_from_amid_prose_and_kept_on_file(tmp_path):
    with scripted(in_turn(say("Here:") + call("answer", n=2) + say("Hope it helps."))) as model:
        assert ModelQueryRunner(model.model_client, tmp_path).decide(question(), ANSWER) == Number(
            n=2
        )
    (request,) = model.requests
    assert "tool_choice" not in request.body
    assert "Hope it helps." in next(tmp_path.glob("architect-1.*.jsonl")).read_text()


@pytest.mark.parametrize(
    ("miss", "told"),
    [
        (say('{"n": 4}'), "Only a call to the tool `answer`"),
        (call("answer", n="many"), "n: Input should be a valid integer"),
        (call("answer", n=3), "It must be even."),
        (call("answer", n=4).ending("max_tokens"), "cut off"),
        ((call("answer", n=4) + say("But then")).ending("max_tokens"), "cut off"),
        (call("answer", n=4) + call("answer", n=6), "once"),
    ],
)
def test_a_miss_is_asked_again_and_never_taken(miss, told):
    with scripted(in_turn(miss, call("answer", n=2))) as model:
        query_runner = ModelQueryRunner(model.model_client)
        assert query_runner.decide(question(), ANSWER).n == 2
        assert told in model.requests[1].last

        model.script = in_turn(miss)
        with pytest.raises(ModelError, match="no usable answer"):
            query_runner.decide(question(), ANSWER)


@pytest.mark.parametrize("reason", ["max_tokens", "pause_turn", "model_context_window_exceeded"])
def test_half_a_document_is_not_the_document(reason):
    with scripted(in_turn(say("The first half", stop_reason=reason), say("All of it."))) as model:
        assert ModelQueryRunner(model.model_client).write(question()) == "All of it."


def test_a_refusal_is_no_answer():
    refusal = say("I would rather not.", stop_reason="refusal")
    with scripted(in_turn(refusal)) as model, pytest.raises(ModelError, match="refused"):
        ModelQueryRunner(model.model_client).write(question())


def test_a_prompt_above_the_limit_is_neither_cut_nor_sent():
    with scripted(in_turn(say("Fine."))) as model, pytest.raises(ModelError, match="20,000"):
        ModelQueryRunner(model.model_client).write(question(prompt="word " * 20_000))
    assert not model.requests


def test_thinking_goes_back_unchanged():
    with scripted(in_turn(think("Let me look.") + call("look", n=1), say("Seen."))) as model:
        assert ModelQueryRunner(model.model_client).write(question(tools=[LOOK])) == "Seen."
    assert model.requests[1].messages[1]["content"][0]["thinking"] == "Let me look."


def test_reads_run_side_by_side_and_changes_in_order():
    both, order = threading.Barrier(2, timeout=30), []

    def look(given):
        both.wait()
        order.append("look")
        return f"saw {given.n}"

    change = Tool("change", "Change.", Number, lambda given: order.append(given.n) or "")
    calls = call("change", n=1) + call("look", n=2) + call("look", n=3) + call("change", n=4)
    with scripted(in_turn(calls + call("unknown"), say("Done."))) as model:
        ModelQueryRunner(model.model_client).write(
            question(tools=[replace(LOOK, run=look), change])
        )
    assert order == [1, "look", "look", 4]
    results = model.requests[1].results
    assert [result.text for result in results[:4]] == [
        "(no output)",
        "saw 2",
        "saw 3",
        "(no output)",
    ]
    assert results[4].error


def test_after_its_turns_the_model_must_answer():
    def script(request):
        return call("answer", n=2) if "no more turns" in request.last else call("look", n=1)

    with scripted(script) as model:
        query_runner = ModelQueryRunner(model.model_client)
        assert query_runner.decide(question(tools=[LOOK], turns=2), ANSWER).n == 2
        assert len(model.requests) == 3

        model.script = in_turn(call("look", n=1))
        with pytest.raises(ModelError, match="kept calling tools"):
            query_runner.decide(question(tools=[LOOK], turns=2), ANSWER)


def test_a_persona_is_cached_and_a_single_use_payload_is_not():
    persona = "Persona: architect\n" + "Judge well. " * 500
    with scripted(in_turn(call("answer", n=2))) as model:
        for payload in ("first " * 2000, "other " * 2000):
            ModelQueryRunner(model.model_client).decide(
                question(system=persona, prompt=payload), ANSWER
            )
    first, second = (request.usage for request in model.requests)
    assert first.input == second.input == 3000
    assert (second.cache_read, second.cache_write) == (first.cache_write, 0)


def test_a_planner_that_reads_a_lot_stays_under_its_limit():
    pages = iter(range(25))
    look = replace(LOOK, run=lambda given: f"page {given.n} of many words\n" * 350)

    def script(request):
        if request.handover:
            return say("Still reading.")
        return say("The plan.") if (n := next(pages, None)) is None else call("look", n=n)

    with scripted(script) as model:
        assert ModelQueryRunner(model.model_client).write(question(tools=[look])) == "The plan."
    assert max(request.usage.prompt for request in model.requests) <= 20_000
    asked = next(request.last for request in model.requests if request.handover)
    assert "which have run" in asked and "\n- look" in asked


@pytest.mark.parametrize(("bytes_per_token", "kept"), [(4, True), (1, False)])
def test_what_was_read_stays_for_as_long_as_the_provider_s_count_fits(bytes_per_token, kept):
    page = Tool("look", "Look.", Number, lambda given: f"page {given.n}\n" * 3500, parallel=True)

    def script(request):
        if request.handover:
            return say("I have read some pages.")
        reads = len([each for each in model.requests if not each.handover])
        return call("look", n=reads) + call("look", n=0) if reads < 4 else call("answer", n=2)

    with scripted(script, bytes_per_token=bytes_per_token) as model:
        asked = question(tools=[page], limit=100_000)
        assert ModelQueryRunner(model.model_client).decide(asked, ANSWER).n == 2
    assert (model.requests[-1].text.count("page 1\n") >= 3500) == kept
    assert max(each.usage.prompt for each in model.requests) <= 100_000
