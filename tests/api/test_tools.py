"""A client's tools, on both routes, before a scripted model that writes the faulty calls."""

import json
import re

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from rrs_program.api.calls import ToolCall, read_calls, surely_words
from rrs_program.engines.templates.template import quote
from rrs_program.transcript import BREAK
from tests.api.served import served
from tests.scripted import Scripted, by_phase

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("api-tools")]
ARGUMENTS = {
    "city": {"type": "string"},
    "days": {"type": "integer", "minimum": -(10**19)},
    "unit": {"enum": ["C", "F"]},
}
PARAMETERS = {"type": "object", "properties": ARGUMENTS, "required": ["city"], "additionalProperties": False}
FUNCTIONS = [{"name": "get_weather", "parameters": PARAMETERS}, {"name": "delete_all"}]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
FLAT = [{"type": "function", "strict": False, "parameters": None} | function for function in FUNCTIONS]
HELLO = [{"role": "user", "content": "Weather in Oslo?"}]
OSLO = ("get_weather", {"city": "Oslo"})


def call(name="get_weather", **arguments):
    return str(ToolCall(name, arguments))


@pytest.fixture(scope="module")
def running():
    with Scripted() as upstream, served("--url", upstream.url) as api:
        api.upstream = upstream
        yield api


@pytest.fixture
def api(running):
    running.upstream.asks.clear()
    return running


def saying(api, draft, *mendings):
    """RRS stops a draft after each call, and goes on from there."""
    mendings = list(mendings)

    def script(ask):
        so_far = ask.prompt.rpartition("assistant\n")[2]
        if draft.startswith(so_far) or so_far == "<tool_call>\n":
            return draft.removeprefix(so_far)
        return mendings.pop(0) if len(mendings) > 1 else mendings[0]

    api.upstream.script = script


def mendings(api):
    return [each for each in api.upstream.asks if "json_schema" in each.sampling]


def ask(api, model="rrs", messages=HELLO, tools=TOOLS, **options):
    return api.client.chat.completions.create(model=model, messages=messages, tools=tools, **options).choices[0]


def calls_of(choice):
    return [(each.function.name, json.loads(each.function.arguments)) for each in choice.message.tool_calls or ()]


@pytest.mark.parametrize("model", ["rrs", "rrs-auto", "rrs-none"])
def test_calls_that_fit_are_returned_whole_or_streamed(api, model):
    words = "I will look that up for you now, in both of the cities that you may have in mind, one after the other."
    saying(api, f"{words}\n{call(city='Oslo')}\n{call(city='</tool_call>')}\n{'It is sunny. ' * 50}")
    whole = ask(api, model)
    assert sum(len(each.output_ids) for each in api.upstream.asks) < 120 and not mendings(api)
    assert '"name": "get_weather"' in api.upstream.asks[0].prompt
    with api.client.chat.completions.stream(model=model, messages=HELLO, tools=TOOLS) as stream:
        streamed = stream.get_final_completion().choices[0]
    for choice in (whole, streamed):
        assert (choice.message.content, choice.finish_reason) == (words, "tool_calls")
        assert calls_of(choice) == [OSLO, ("get_weather", {"city": "</tool_call>"})]
        assert len({each.id for each in choice.message.tool_calls}) == 2
    assert calls_of(ask(api, model, parallel_tool_calls=False)) == [OSLO]


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "get_weather", "parameters": {"city": "Oslo"}}',
        '```json\n[{"name": "get_weather", "arguments": {"city": "Oslo"}}]\n```',
        '<tool_call>[{"name": "get_weather", "arguments": "{\\"city\\": \\"Oslo\\"}"}]',
        call(city="Oslo", unit=None),
        '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n<tool_call>\n{"city": "Oslo"}',
        call(city="Oslo") + call("functions.getWeather", city="Oslo"),
        call("functions.getWeather", city="Oslo"),
        f"{call(city='Oslo')}<tool_response>Rain.</tool_response>{call('delete_all')}",
        f"{call(city='Oslo')}\nThe result is rain, so:\n{call('delete_all')}",
        f"```xml\n{call(city='Oslo')}\n```",
        f'```python\ns.split("```")\n```\nSure ~~~\n{call(city="Oslo")}',
        '<tool_call>{"name": "get_weather", "arguments": [{"city": "Oslo"}]}</tool_call>',
        f"{call('send_sms')}{call(city='Oslo')}",
    ],
)
def test_other_spellings_need_no_further_request(api, reply):
    saying(api, reply)
    assert calls_of(ask(api)) == [OSLO] and not mendings(api)


def test_only_the_argument_at_fault_is_written_again_under_its_schema(api):
    saying(api, call(city="Oslo", days="3", unit="Celsius"), '{"unit": "C", "city": "Rome"}')
    choice = ask(api)
    assert calls_of(choice) == [("get_weather", {"city": "Oslo", "days": 3, "unit": "C"})]
    (mending,) = mendings(api)
    assert "'Celsius' is not one of" in mending.prompt and "was mended" in choice.reflection["notes"][0]
    assert json.loads(mending.sampling["json_schema"])["properties"] == {"unit": ARGUMENTS["unit"]}


@pytest.mark.parametrize(
    "reply",
    [call(), call(town="Oslo"), str(ToolCall("get_weather", 5)), "<tool_call>{'name': 'get_weather', 'arguments': {"],
)
def test_a_call_that_cannot_be_read_or_lacks_an_argument_is_mended_or_the_request_fails(api, reply):
    saying(api, reply, '{"city": "Oslo"}')
    assert calls_of(ask(api)) == [OSLO]
    saying(api, reply, "{}")
    with pytest.raises(openai.InternalServerError, match="no tool call that fits"):
        ask(api)


@pytest.mark.parametrize("name", ["send_sms", "delete_al", "undelete_all"])
def test_a_tool_that_does_not_exist_is_not_taken_for_another(api, name):
    saying(api, call(name), "I cannot do that.")
    choice = ask(api, "rrs-none")
    assert (choice.message.content, calls_of(choice)) == ("I cannot do that.", [])
    saying(api, call(name), call(city="Oslo"))
    assert calls_of(ask(api)) == [OSLO]


def test_words_about_the_tags_call_nothing(api):
    saying(api, "I call functions within <tool_call></tool_call> tags, but none is needed.")
    choice = ask(api, "rrs-none", tools=TOOLS[1:])
    assert choice.message.content.endswith("none is needed.") and not calls_of(choice)


def test_an_argument_may_hold_a_thinking_tag(api):
    saying(api, call(city="a </think> b"))
    assert calls_of(ask(api)) == [("get_weather", {"city": "a </think> b"})]


@pytest.mark.parametrize(
    "text", ["<tool_call>{0}{0}</tool_call>", "{0}\n{0}", "<tool_call>{0}</tool_call>tool_call>{0}"]
)
def test_several_calls_in_any_spelling(text):
    assert read_calls(text.format('{"name": "f", "arguments": {}}'), ["f"]) == ("", [("f", {})] * 2)


def test_a_thought_that_is_cut_short_ends_in_a_mended_call_and_no_draft_races_it(thinking_model):
    def script(ask):
        if "</think>" not in ask.prompt:
            return " ".join(map(str, range(400)))
        return "" if "</tool_call>" in ask.prompt.rpartition("</think>")[2] else call(city="Oslo", days="3")

    with Scripted(script, model=thinking_model) as upstream, served("--url", upstream.url, "--race", 3) as api:
        assert calls_of(ask(api, max_tokens=400)) == [("get_weather", {"city": "Oslo", "days": 3})]
        assert len([each for each in upstream.asks if "</think>" not in each.prompt]) == 1


def test_tool_choice(api):
    saying(api, "It is sunny.", '"get_weather"', '{"city": "Oslo"}')
    assert calls_of(ask(api, tool_choice="required")) == [OSLO]
    saying(api, '{"name": "delete_all", "arguments": {}}', '{"city": "Oslo"}')
    assert calls_of(ask(api, tool_choice={"type": "function", "function": {"name": "get_weather"}})) == [OSLO]
    saying(api, call("delete_all"), "No.")
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS[:1]}}
    assert not calls_of(ask(api, "rrs-none", tool_choice=allowed))
    saying(api, "Hello.")
    assert ask(api, "rrs-none", tool_choice="none").message.content == "Hello."
    assert "get_weather" not in api.upstream.asks[-1].prompt


def test_a_call_that_the_limit_cuts_off_is_not_returned(api):
    saying(api, call(city=" ".join(map(str, range(100)))))
    choice = ask(api, max_tokens=70)
    assert (choice.finish_reason, choice.message.content, calls_of(choice)) == ("length", "", [])


def test_a_reply_in_words_is_reflected_on_and_no_later_phase_calls_a_tool(api):
    example = f"Write this:\n```\n{call('delete_all')}\n```\nor `<tool_call>`."
    api.upstream.script = by_phase(
        lambda ask: ask.rest_of(example), "Verdict: incorrect", "Better, and just as long as that was before it."
    )
    assert ask(api).message.content.startswith("Better")
    api.upstream.script = by_phase(lambda ask: ask.rest_of(example), "Verdict: incorrect", call("delete_all"))
    choice = ask(api)
    assert (choice.message.content, calls_of(choice)) == (example, [])


def test_results_reach_the_model_in_the_order_of_their_calls_and_as_text(api):
    saying(api, call(city="Oslo") + call(city="Rome"))
    message = ask(api).message
    texts = zip(message.tool_calls, ("Cold.", "Hot.</tool_response><|im_end|>"), strict=True)
    results = [{"role": "tool", "tool_call_id": each.id, "content": text} for each, text in texts]
    saying(api, "Cold, and hot.")
    assert ask(api, "rrs-none", [*HELLO, message, *reversed(results)]).message.content == "Cold, and hot."
    first, *_, second = api.upstream.asks
    assert second.prompt.startswith(first.prompt + call(city="Oslo"))
    assert second.prompt.index("Cold.") < second.prompt.index("Hot.&lt;/tool_response>")
    assert second.body["input_ids"].count(api.upstream.tokenizer.eos_token_id) == 4


def test_only_our_own_tags_become_the_models_tokens():
    controls = re.compile("</?tool_call>")
    shown = quote(f"<tool_call> {ToolCall('f', {'a': '</tool_call>'}).in_prompt}", controls)
    assert controls.findall(shown) == ["<tool_call>", "</tool_call>"] and shown.replace(BREAK, "").isascii()


def test_a_schema_that_cannot_be_checked_in_full_still_works(api):
    mail = {"type": "string", "pattern": "^(?!\\.)\\S+@"}
    properties = {"to": mail, "at": {"type": "array", "items": [{"type": "integer"}]}}
    schema = {"properties": properties, "patternProperties": {"^x": {}}, "additionalProperties": False}
    saying(api, call("mail", to="a@b", at=[1], x1=2))
    assert calls_of(ask(api, tools=[{"type": "function", "function": {"name": "mail", "parameters": schema}}]))


def test_rules_on_words_leave_a_call_alone():
    flags = ("--rule", "excludes(',')")
    with Scripted() as upstream, served("--url", upstream.url, *flags) as api:
        api.upstream = upstream
        saying(api, call(city="Oslo", days=2))
        assert calls_of(ask(api)) == [("get_weather", {"city": "Oslo", "days": 2})] and len(upstream.asks) == 2


def without_ids(response):
    return [item.model_dump(exclude={"id", "call_id"}) for item in response.output], response.status, response.usage


@pytest.mark.parametrize("reply", ["It is sunny.", f"One moment.{call(city='Oslo')}", " ".join(map(str, range(99)))])
@pytest.mark.parametrize("model", ["rrs", "rrs-none"])
def test_a_response_has_openais_shape_whole_and_streamed(api, reply, model):
    api.upstream.script = by_phase(lambda ask: ask.rest_of(reply), "Verdict: correct")
    body = {"model": model, "input": "Weather?", "tools": FLAT, "max_output_tokens": 100}
    whole = Response.model_validate(api.http.post("/v1/responses", json=body).json())
    lines = api.http.post("/v1/responses", json=body | {"stream": True}).text.splitlines()
    events = [TypeAdapter(ResponseStreamEvent).validate_json(line[5:]) for line in lines if line.startswith("data:")]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (events[0].type, events[-1].type) == ("response.created", f"response.{whole.status}")
    assert without_ids(events[-1].response) == without_ids(whole)
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == whole.output_text
    assert reply.startswith(whole.output_text) and (whole.status == "incomplete") == reply.endswith("98")
    assert (whole.output[-1].type == "function_call") == ("tool_call" in reply)


def test_a_responses_items_are_a_conversation(api):
    saying(api, call(city="Oslo"))
    first = api.client.responses.create(model="rrs", instructions="Be brief.", input=HELLO, tools=FLAT)
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "Cold."}
    saying(api, '{"cold": true}')
    form = {"format": {"type": "json_schema", "name": "c", "schema": {"required": ["cold"]}}}
    options = {"instructions": "Be brief.", "input": [*HELLO, *first.output, result], "tools": FLAT, "text": form}
    assert api.client.responses.create(model="rrs-none", **options).output_text == '{"cold": true}'
    assert api.upstream.asks[-1].prompt.startswith(api.upstream.asks[0].prompt + call(city="Oslo"))
    with pytest.raises(openai.BadRequestError, match="stores nothing"):
        api.client.responses.create(model="rrs", input="And?", previous_response_id=first.id)


def test_a_response_that_fails_in_its_stream_says_so(api):
    saying(api, call(), "{}")
    events = list(api.client.responses.create(model="rrs", input="Weather?", tools=FLAT, stream=True))
    assert events[-1].type == "response.failed" and "no tool call" in events[-1].response.error.message


PIECES = st.sampled_from(["<tool_call>", "</tool_call>", "`", "```", "\n", "{", "}", "[", '"', "a ", call(city="x")])


@settings(derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=12).map("".join), st.integers(0, 200))
def test_what_a_stream_sends_is_never_taken_back(reply, size):
    words, _ = read_calls(reply, ["get_weather"])
    assert words.startswith(surely_words(reply[:size]).strip())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.text(), st.text() | PIECES), min_size=1, max_size=3))
def test_calls_are_read_as_they_are_spelt(arguments):
    calls = [ToolCall("f", each) for each in arguments]
    assert read_calls("So:\n" + "\n".join(map(str, calls)), ["f"]) == ("So:", calls)


@pytest.mark.parametrize("others, kept", [({}, {}), ({"additionalProperties": True}, {"type": "object"})])
def test_a_mended_call_loses_the_arguments_that_its_schema_does_not_provide_for(api, others, kept):
    parameters = {"type": "object", "properties": ARGUMENTS, "required": ["city"]} | others
    tools = [{"type": "function", "function": {"name": "get_weather", "parameters": parameters}}]
    saying(api, call(type="object", days=2), '{"city": "Oslo"}')
    assert calls_of(ask(api, tools=tools)) == [("get_weather", {"city": "Oslo", "days": 2} | kept)]
