"""Other people's clients, unchanged, over real SGLang."""

import json
import os
import subprocess
import sys

import pytest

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


@pytest.fixture(scope="module")
def api(sglang_url):
    with served("--url", sglang_url, "--budget", 96) as api:
        yield api


def test_openais_client_reuses_the_prefix_across_phases_and_turns(api):
    create = api.client.chat.completions.create
    messages = [{"role": "system", "content": "You add numbers. " * 20}, {"role": "user", "content": "What is 2 + 3?"}]
    first = create(model="rrs", messages=messages, temperature=0)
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
    from typing import Literal

    from pydantic import BaseModel

    class Colour(BaseModel):
        colour: Literal["blue", "green"]

    messages = [{"role": "user", "content": "What colour is the sky?"}]
    reply = api.client.chat.completions.parse(
        model="rrs-none", messages=messages, response_format=Colour, temperature=0
    )
    assert reply.choices[0].message.parsed.colour in ("blue", "green")


def test_litellm(api):
    import litellm

    options = {"api_base": f"{api.url}/v1", "api_key": "none", "messages": [{"role": "user", "content": "Say hello."}]}
    whole = litellm.stream_chunk_builder(list(litellm.completion("openai/rrs", stream=True, temperature=0, **options)))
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
