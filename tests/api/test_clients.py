"""Other people's clients, unchanged, over real SGLang."""

import json
import os
import subprocess
import sys
from typing import Literal

import dspy
import pytest
from dspy import lm15

from tests.api.served import served

pytestmark = pytest.mark.xdist_group("sglang")
TASK = """
task: sums
dataset_path: json
dataset_kwargs: {data_files: sums.jsonl}
test_split: train
output_type: generate_until
doc_to_text: "What is {{question}}?"
doc_to_target: answer
generation_kwargs: {until: ["Question:"], max_gen_toks: 64}
metric_list: [{metric: exact_match}]
"""
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The weather in a city.", "parameters": CITY}
QUESTION = {"role": "user", "content": "What is the weather in Paris?"}


@pytest.fixture(scope="module")
def api(sglang_url):
    with served("--url", sglang_url, "--budget", 256) as api:
        yield api


def test_openais_client_reuses_the_prefix_across_phases_and_turns(api):
    create = api.client.chat.completions.create
    messages = [{"role": "system", "content": "You add numbers. " * 20}, {"role": "user", "content": "What is 2 + 3?"}]
    first = create(model="rrs", messages=messages, temperature=0, max_tokens=96)
    assert first.choices[0].message.content and "[CRITIQUE]" in first.choices[0].message.reasoning_content
    opening = create(model="rrs-none", messages=messages, max_tokens=1).usage.prompt_tokens
    assert first.usage.prompt_tokens_details.cached_tokens > 2 * opening
    messages += [first.choices[0].message, {"role": "user", "content": "And 4 more?"}]
    *chunks, last = create(
        model="rrs-none", messages=messages, max_tokens=8, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert last.usage.prompt_tokens_details.cached_tokens >= opening


def test_a_schema_is_met_by_a_model_that_could_not_meet_it_alone(api):
    from pydantic import BaseModel

    class Colour(BaseModel):
        colour: Literal["blue", "green"]

    messages = [{"role": "user", "content": "What colour is the sky?"}]
    reply = api.client.chat.completions.parse(
        model="rrs-none", messages=messages, response_format=Colour, temperature=0
    )
    assert reply.choices[0].message.parsed.colour in ("blue", "green")


# The small model calls no tool of its own accord, so each exchange demands the first call.
def test_openais_client_calls_a_tool_by_chat_and_by_responses(api):
    options = {"model": "rrs-none", "temperature": 0, "tools": [{"type": "function", "function": WEATHER}]}
    create = api.client.chat.completions.create
    message = create(messages=[QUESTION], tool_choice="required", max_tokens=200, **options).choices[0].message
    call = message.tool_calls[0]
    assert json.loads(call.function.arguments) in ({"city": "Paris"}, {"city": "Rome"})
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny."}
    assert (
        create(messages=[QUESTION, message, result], tool_choice="none", max_tokens=16, **options)
        .choices[0]
        .message.content
    )

    options |= {"tools": [{"type": "function"} | WEATHER], "max_output_tokens": 200}
    with api.client.responses.stream(input=[QUESTION], tool_choice="required", **options) as stream:
        call = stream.get_final_response().output[-1]
    assert json.loads(call.arguments) in ({"city": "Paris"}, {"city": "Rome"})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny."}
    options["max_output_tokens"] = 16
    assert api.client.responses.create(input=[QUESTION, call, result], tool_choice="none", **options).output_text


def test_dspy_calls_a_tool(api):
    lm = dspy.LM("openai/rrs", api_base=f"{api.url}/v1", api_key="none", cache=False, num_retries=0)
    tools = (lm15.FunctionTool(**WEATHER),)

    def asked(mode, limit, *messages):
        config = lm15.Config(temperature=0, max_tokens=limit, tool_choice=lm15.ToolChoice(mode=mode))
        return lm(
            lm15.Request(lm.model, (lm15.Message.user(QUESTION["content"]), *messages), tools=tools, config=config)
        )

    message = asked("required", 200).message
    call = message.parts[-1]
    assert call.name == "weather" and call.input["city"] in ("Paris", "Rome")
    answer = asked("none", 16, message, lm15.Message.tool(call.id, "Sunny.")).message
    assert answer.parts[-1].text


@pytest.mark.parametrize("route", ["OpenAIChatModel", "OpenAIResponsesModel"])
def test_an_agent_of_pydantic_ai(api, route):
    from pydantic_ai import Agent
    from pydantic_ai.models import openai
    from pydantic_ai.providers.openai import OpenAIProvider

    asked = []

    def weather(city: Literal["Paris", "Rome"]) -> str:
        asked.append(city)
        return "Sunny."

    def settings(context):
        if asked:
            return {"temperature": 0, "max_tokens": 16, "tool_choice": "none"}
        return {"temperature": 0, "max_tokens": 200, "tool_choice": "required"}

    model = getattr(openai, route)("rrs", provider=OpenAIProvider(base_url=f"{api.url}/v1", api_key="none"))
    result = Agent(model, tools=[weather], model_settings=settings).run_sync(QUESTION["content"])
    assert asked and result.output


def test_litellm(api):
    import litellm

    options = {"api_base": f"{api.url}/v1", "api_key": "none", "messages": [{"role": "user", "content": "Say hello."}]}
    whole = litellm.stream_chunk_builder(
        list(litellm.completion("openai/rrs", stream=True, temperature=0, max_tokens=96, **options))
    )
    assert whole.choices[0].message.content and whole.choices[0].message.reasoning_content
    assert litellm.completion("openai/rrs", max_tokens=8, **options).usage.completion_tokens <= 8


def test_lm_evaluation_harness(api, tmp_path):
    (tmp_path / "sums.yaml").write_text(TASK)
    (tmp_path / "sums.jsonl").write_text('{"question": "1 + 1", "answer": "2"}\n{"question": "2 + 5", "answer": "7"}\n')
    model = f"model=rrs,base_url={api.url}/v1/chat/completions,num_concurrent=2"
    flags = [
        "--model",
        "local-chat-completions",
        "--model_args",
        model,
        "--apply_chat_template",
        "--tasks",
        "sums.yaml",
    ]
    command = [sys.executable, "-m", "lm_eval", *flags, "--log_samples", "--output_path", "out"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (samples,) = tmp_path.rglob("samples_sums*.jsonl")
    assert [bool(json.loads(line)["resps"][0][0]) for line in samples.read_text().splitlines()] == [True, True]
