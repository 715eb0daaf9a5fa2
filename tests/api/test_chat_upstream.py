"""The endpoint before a chat server, as a hosted model is."""

import json

import pytest
from aiohttp import web

from tests.api.served import served
from tests.scripted import Scripted, by_phase

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("api-chat")]
HELLO = [{"role": "user", "content": "Hello."}]
PICTURE = "data:image/png;base64,iVBORw0KGgo="


@pytest.fixture(scope="module")
def running():
    with Scripted() as upstream, served("--url", upstream.url, "--engine", "litellm-chat") as api:
        api.upstream = upstream
        yield api


@pytest.fixture
def api(running):
    running.upstream.asks.clear()
    return running


def ask(api, model="rrs", messages=HELLO, **options):
    return api.client.chat.completions.create(model=model, messages=messages, **options).choices[0]


@pytest.mark.parametrize("text", ["First, take", ""])
@pytest.mark.parametrize("options", [{}, {"response_format": {"type": "json_object"}}])
def test_a_filtered_draft_ends_the_reply(api, text, options):
    api.upstream.script = lambda ask: {"content": text, "finish_reason": "content_filter"}
    choice = ask(api, **options)
    assert choice.finish_reason == "content_filter" and len(api.upstream.asks) == 1
    assert choice.message.content == ("" if options else text)
    response = api.client.responses.create(model="rrs", input="Hello.")
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "content_filter")


def test_a_filtered_revision_leaves_the_draft(api):
    api.upstream.script = by_phase("Hi.", "Verdict: incorrect", {"content": "Well", "finish_reason": "content_filter"})
    choice = ask(api)
    assert (choice.message.content, choice.finish_reason) == ("Hi.", "stop")


@pytest.mark.parametrize("reply", ["Thus:\n```xml\n<think>a</think>\n```\nDone.", "End it with `</think>`, and go on."])
def test_think_tags_that_a_reply_shows_are_part_of_it(api, reply):
    api.upstream.script = by_phase(reply, "Verdict: correct")
    assert ask(api).message.content == reply


@pytest.mark.parametrize("url", [PICTURE, "https://example.com/a.png"])
def test_an_image_reaches_every_phase_from_any_turn_and_route(api, url):
    api.upstream.script = by_phase("Red.", "Verdict: incorrect", "Blue.")
    shown = [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": url, "detail": "low"}}]
    messages = [{"role": "user", "content": shown}, {"role": "assistant", "content": "I see."}, *HELLO]
    assert ask(api, messages=messages).message.content == "Blue."
    items = [{"role": "user", "content": [{"type": "input_image", "image_url": url, "detail": "low"}]}]
    assert api.client.responses.create(model="rrs", input=items).output_text == "Blue."
    assert [each.body["messages"][0]["content"][-1] for each in api.upstream.asks] == [shown[1]] * 6


def test_a_call_is_mended_in_a_further_turn(api):
    replies = ['<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>', 'Sorry:\n```json\n{"b": 2}\n```']
    api.upstream.script = lambda ask: replies.pop(0)
    tool = {"type": "function", "function": {"name": "add", "parameters": {"required": ["a", "b"]}}}
    (call,) = ask(api, tools=[tool]).message.tool_calls
    assert json.loads(call.function.arguments) == {"a": 1, "b": 2}
    assert "'b' is a required property" in api.upstream.asks[1].body["messages"][-1]["content"]


def test_the_upstreams_wait_is_passed_on(api):
    waits = ["0"] * 4 + ["37"]
    api.upstream.script = lambda ask: web.json_response({}, status=429, headers={"Retry-After": waits.pop(0)})
    reply = api.http.post("/v1/chat/completions", json={"model": "rrs", "messages": HELLO})
    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "37")
