"""One client on every API, and the gateway in every API."""

import base64
import json
import os
from contextlib import closing, contextmanager
from unittest import mock

import httpx2
import openai
import pytest

from cosaw.config.settings import APIS, Endpoint, Settings
from cosaw.errors import InputError
from cosaw.model.errors import ContextOverflow
from cosaw.model.gateway.endpoint import Gateway
from cosaw.model.gateway.http_server import HttpServer
from cosaw.model.ledger import Caller
from cosaw.testing.endpoint import ScriptedModel
from cosaw.testing.meter import images_in
from cosaw.testing.script import broken, call, cut, fail, in_turn, refusal, say, think
from tests.model.clients import Rig, cached, cloud_variables, rigged, user

TOOLS = [{"name": "read", "description": "Read.", "input_schema": {"type": "object"}}]
PIXELS = base64.b64encode(b"pixels").decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}}


@contextmanager
def on(api, script, **options):
    with (
        mock.patch.dict(os.environ, cloud_variables()),
        rigged(script, api=api, **options) as rig,
    ):
        yield rig


def answered(reply, *results):
    blocks = [
        {"type": "tool_result", "tool_use_id": each["id"], **result}
        for each, result in zip(reply.tool_calls, results, strict=True)
    ]
    return [{"role": "assistant", "content": reply.kept}, user(blocks)]


@pytest.mark.parametrize("api", APIS)
def test_reasoning_calls_failures_images_and_the_bill_are_the_same_on_every_api(api):
    first = think("Hm.") + say("Looking.") + call("read", path="é.png") + call("read", path="b")
    with on(api, in_turn(first, say("Seen."))) as rig:
        opening = [user(cached("word " * 2000))]
        reply = rig.ask(messages=opening, tools=TOOLS)
        shown = {"content": [{"type": "text", "text": "An image."}, IMAGE]}
        more = answered(reply, shown, {"content": "No such file.", "is_error": True})
        last = rig.ask(messages=opening + more, tools=TOOLS)

    request = rig.model.requests[1]
    assert (reply.text, reply.stop_reason, last.text) == ("Looking.", "tool_use", "Seen.")
    assert (request.api, rig.model.refused) == (api, [])
    assert request.body["output_config"] == {"effort": "medium"}
    assert request.messages[1]["content"][0]["thinking"] == "Hm."
    assert [(r.input["path"], r.text.strip(), r.error) for r in request.results] == [
        ("é.png", "An image.", False),
        ("b", "No such file.", True),
    ]
    assert images_in(request.messages[2]["content"]) == [PIXELS]
    assert (last.call.prompt, last.call.output) == (request.usage.prompt, request.usage.output)
    assert reply.call.cache_write > 2000 and reply.call.cost > 0


@pytest.mark.parametrize("api", ["openai", "openai-chat", "bedrock"])
def test_faults_and_limits_mean_the_same_on_every_api(api):
    script = in_turn(fail(429), broken(), cut(), say("Hi."), say("word " * 99), refusal())
    with on(api, script, endpoint={"window": 5000, "max_tokens": 8192}) as rig:
        assert rig.ask().text == "Hi."
        assert rig.outcomes[:2] == ["refused", "429"] and rig.outcomes[-2:] == ["cut", "ok"]
        assert rig.ask(max_tokens=20).stop_reason == "max_tokens"
        assert rig.ask().refusal
        with pytest.raises(ContextOverflow):
            rig.ask("word " * 5000)
        rig.model.key = "changed"
        with pytest.raises(InputError, match=r"OPENAI_API_KEY|AWS_REGION"):
            rig.ask()


def test_bedrock_signs_with_aws_credentials_and_says_what_is_missing(monkeypatch):
    for name, value in cloud_variables().items():
        monkeypatch.setenv(name, value)
    with ScriptedModel(in_turn(say("Hi.")), key="DUMMYKEYID") as model:
        endpoint = Endpoint(model="m", api="bedrock", base_url=model.url_for("bedrock"))
        with closing(Rig(model, Settings(models={"agent": endpoint}))) as rig:
            assert rig.ask().text == "Hi."
        assert model.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256")
        monkeypatch.delenv("AWS_REGION")
        with (
            closing(Rig(model, Settings(models={"agent": endpoint}))) as rig,
            pytest.raises(InputError, match="AWS_REGION"),
        ):
            rig.ask()


@contextmanager
def chat_server(*deltas, usage):
    """A server that streams these deltas for every request."""
    bodies = []

    def answer(exchange):
        bodies.append(exchange.read_json())
        chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
        chunks += [{"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}]
        exchange.stream("".join(f"data: {json.dumps(c)}\n\n" for c in chunks).encode(), last=True)

    with closing(HttpServer(("127.0.0.1", 0), answer)) as server:
        url = f"http://127.0.0.1:{server.server_address[1]}"
        endpoint = Endpoint(model="qwen3:8b", api="openai-chat", base_url=url)
        with closing(Rig(None, Settings(models={"agent": endpoint}))) as rig:
            yield rig, bodies


def test_each_chat_server_gets_its_own_kind_of_reasoning_back():
    signed = {"extra_content": {"google": {"thought_signature": "sealed"}}}
    detail = {"type": "reasoning.text", "index": 0}
    reading = {"index": 0, "function": {"name": "read", "arguments": "{}"}}
    with chat_server(
        {"reasoning_content": "H", "reasoning_details": [detail | {"text": "H"}]},
        {"reasoning_content": "m.", "reasoning_details": [detail | {"text": "m."}]},
        {"tool_calls": [reading | {"id": "a"} | signed, reading | {"id": "b"}]},
        {"reasoning_details": [detail | {"signature": "late"}]},
        usage={"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115},
    ) as (rig, bodies):
        reply = rig.ask(tools=TOOLS)
        rig.ask(messages=[user("Hello"), *answered(reply, {"content": "1"}, {"content": "2"})])

    assert (reply.stop_reason, reply.call.output) == ("tool_use", 105)
    back = bodies[1]["messages"][2]
    assert back["reasoning_content"] == "Hm."
    assert back["reasoning_details"] == [detail | {"text": "Hm.", "signature": "late"}]
    assert [each.get("extra_content") for each in back["tool_calls"]] == [*signed.values(), None]
    assert bodies[0]["max_tokens"] == 64_000 and "reasoning_effort" not in bodies[0]


def test_a_prompt_that_the_server_cut_in_silence_is_noticed_from_its_count():
    with chat_server({"content": "Hi."}, usage={"prompt_tokens": 4096}) as (rig, _):
        assert rig.ask("some words " * 2000).text == rig.ask("=" * 90_000).text == "Hi."
        with pytest.raises(InputError, match=r"read 4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
            rig.ask("some words " * 4000)


def test_a_response_that_fills_its_allowance_was_cut_whatever_its_status():
    with on("openai", in_turn(say("word" * 20))) as rig:
        assert [rig.ask(max_tokens=n).stop_reason for n in (20, 21)] == ["max_tokens", "end_turn"]


@contextmanager
def through_gateway(api, script):
    with on(api, script) as rig, closing(Gateway(rig.model_client)) as gateway:
        ticket = gateway.admit(Caller("agent", "agent", "one"), rig.stop, 100_000)
        http = httpx2.Client(transport=httpx2.HTTPTransport(uds=str(gateway.socket)))
        options = {"base_url": "http://localhost/v1", "http_client": http, "max_retries": 0}
        with openai.OpenAI(api_key=ticket.token, **options) as client:
            yield rig, client


SCRIPT = (think("Hm.") + say("Looking.") + call("read", path="a"), say("Seen."))
FUNCTION = {"name": "read", "parameters": {"type": "object", "properties": {}}}


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_the_gateway_serves_and_meters_responses(api):
    with through_gateway(api, in_turn(*SCRIPT)) as (rig, client):
        asked = {"model": "any", "tools": [{"type": "function", **FUNCTION}]}
        with client.responses.stream(input="Hello", **asked) as stream:
            first = stream.get_final_response()
        items = [user("Hello"), *(item.model_dump(exclude_none=True) for item in first.output)]
        items += [{"type": "function_call_output", "call_id": items[-1]["call_id"], "output": "1"}]
        last = client.responses.create(input=items, **asked)
        for beyond in ({"tools": [{"type": "web_search"}]}, {"previous_response_id": "resp_1"}):
            with pytest.raises(openai.BadRequestError):
                client.responses.create(model="any", input="Hello", **beyond)

    assert (first.output_text, last.output_text, rig.outcomes) == ("Looking.", "Seen.", ["ok"] * 2)
    assert rig.model.requests[1].messages[1]["content"][0]["thinking"] == "Hm."
    assert last.usage.input_tokens == rig.ledger.calls()[1].prompt


def test_the_gateway_serves_and_meters_chat_completions():
    with through_gateway("anthropic", in_turn(*SCRIPT)) as (rig, client):
        asked = {"model": "any", "tools": [{"type": "function", "function": FUNCTION}]}
        first = client.chat.completions.create(messages=[user("Hello")], **asked).choices[0].message
        result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "1"}
        messages = [user("Hello"), first.model_dump(exclude_none=True), result]
        chunks = list(client.chat.completions.create(messages=messages, stream=True, **asked))

    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Seen."
    assert rig.model.requests[1].results[0].input == {"path": "a"} and rig.outcomes == ["ok"] * 2


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("responses", {"input": "Hi", "max_output_tokens": 1}, ">= 16"),
        ("responses", {"input": "Hi", "max_tokens": 99}, "Unknown parameter"),
        ("responses", {"input": [user([{"type": "text", "text": "Hi"}])]}, "Invalid value"),
        ("responses", {"input": [{"type": "reasoning", "summary": []}]}, "encrypted content"),
        ("responses", {"input": "Hi", "temperature": 0}, "temperature"),
        ("chat/completions", {"messages": [user("Hi")], "max_tokens": 9}, "max_completion_tokens"),
        ("chat/completions", {"messages": [], "tools": [{"function": FUNCTION}]}, "/v1/responses"),
        (
            "chat/completions",
            {"messages": [{"role": "tool", "tool_call_id": "a", "content": "1"}]},
            "tool_result",
        ),
    ],
)
def test_the_scripted_endpoint_refuses_what_openai_does(path, body, words):
    with ScriptedModel(in_turn(say("Hi."))) as model:
        response = httpx2.post(
            f"{model.url}/v1/{path}",
            json={"model": "gpt-6-luna", **body},
            headers={"authorization": f"Bearer {model.key}"},
            trust_env=False,
        )
    assert response.status_code == 400 and words in response.json()["error"]["message"]
