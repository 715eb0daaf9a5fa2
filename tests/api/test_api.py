"""The endpoint before a scripted model, through the official client."""

import asyncio
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import pytest
from aiohttp import web

from tests.api.served import served
from tests.command import refusal
from tests.scripted import Scripted, by_phase, eventually

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("api")]
ROUTE, KEY, UPSTREAM_KEY = "/v1/chat/completions", "the-clients-key", "the-upstream-key"
HELLO = [{"role": "user", "content": "What is 1 + 1?"}]
THOUGHT = "Perhaps " + " or ".join(map(str, range(30)))
DRAFT = f"{THOUGHT}</think>One and one, as any child knows, make \\boxed{{1}}."
REVISION = "One and one make two, so \\boxed{2}. Anything else?"
SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}


def showing(url):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


@pytest.fixture(scope="module")
def running(thinking_model):
    variant = Path(__file__).parents[2] / "signatures" / "terse.json"
    with Scripted(model=thinking_model, api_key=UPSTREAM_KEY) as upstream:
        flags = ("--url", upstream.url, "--system", "Be kind.", "--variant", variant, "--max-requests", 4)
        with served(*flags, "--max-body", 300_000, RRS_API_KEY=KEY, RRS_UPSTREAM_API_KEY=UPSTREAM_KEY) as api:
            api.upstream = upstream
            yield api


@pytest.fixture
def api(running):
    running.upstream.script, running.upstream.dropped = by_phase(DRAFT, revise=REVISION, forced="Forced."), 0
    running.upstream.asks.clear()
    return running


def ask(api, model="rrs-cycle", messages=HELLO, **options):
    return api.client.chat.completions.create(model=model, messages=messages, **options)


def streamed(api, **options):
    *chunks, last = ask(api, stream=True, stream_options={"include_usage": True}, **options)
    deltas = [chunk.choices[0].delta for chunk in chunks]
    pieces = {
        name: [text for d in deltas if (text := getattr(d, name, None))] for name in ("content", "reasoning_content")
    }
    return pieces, chunks[-1].choices[0], last.usage


def test_the_reply_its_reasoning_its_record_and_its_usage(api):
    reply = ask(api)
    choice, usage = reply.choices[0], reply.usage
    assert (choice.message.content, choice.finish_reason) == (REVISION, "stop")
    assert choice.message.reasoning_content == DRAFT.replace("</think>", "") + "\n\n[CRITIQUE]\nIt is wrong."
    assert choice.reflection.items() >= {"initial_answer": "1", "answer": "2", "changed": True}.items()
    assert 0 < choice.reflection["confidence"] < 1
    sent = api.upstream.asks
    assert usage.completion_tokens == sum(len(each.output_ids) for each in sent)
    assert usage.prompt_tokens == sum(len(each.body["input_ids"]) for each in sent)
    assert usage.completion_tokens - usage.completion_tokens_details.reasoning_tokens == len(sent[-1].output_ids)
    assert 'rrs_requests_total{model="rrs-cycle",status="200"}' in api.http.get("/metrics").text


@pytest.mark.parametrize("model", ["rrs", "rrs-cycle", "rrs-auto", "rrs-none", "terse"])
@pytest.mark.parametrize("options", [{}, {"stop": ["child", "else"]}, {"max_tokens": 100}])
def test_a_stream_and_a_plain_call_give_the_same(api, model, options):
    plain = ask(api, model, **options)
    pieces, ending, usage = streamed(api, model=model, **options)
    choice = plain.choices[0]
    assert choice.message.content and not any(stop in choice.message.content for stop in options.get("stop", ()))
    assert {name: "".join(texts) for name, texts in pieces.items()} == {
        name: getattr(choice.message, name) for name in pieces
    }
    assert (ending.finish_reason, ending.reflection, usage) == (choice.finish_reason, choice.reflection, plain.usage)
    assert usage.completion_tokens <= options.get("max_tokens", 8192)
    assert len(pieces["reasoning_content"]) > 1


def test_without_reflection_the_reply_is_streamed_as_it_is_written(api):
    api.upstream.script = lambda ask: f"Hm.</think>\n\n{THOUGHT}"
    pieces, _, _ = streamed(api, model="rrs-none")
    assert len(pieces["content"]) > 2 and "".join(pieces["content"]) == THOUGHT and len(api.upstream.asks) == 1
    assert api.upstream.asks[0].prompt.endswith("What is 1 + 1?<｜Assistant｜><think>\n")


def test_the_models_are_the_strategies(api):
    assert [model.id for model in api.client.models.list()] == ["rrs", "rrs-cycle", "rrs-auto", "rrs-none", "terse"]
    assert "program" not in api.client.models.retrieve("rrs-auto").description
    with pytest.raises(openai.NotFoundError, match="choose from rrs,"):
        ask(api, "../signatures/terse.json")


def test_auto_votes_where_a_reply_has_an_answer_and_else_writes_once(api):
    api.upstream.script = by_phase(
        ["a</think>So \\boxed{1}.", "b</think>It is \\boxed{2}.", "c</think>Then \\boxed{2.0}."]
    )
    assert ask(api, "rrs-auto").choices[0].message.content == "It is \\boxed{2}."
    api.upstream.script = by_phase(["a</think>Good morning!"])
    assert ask(api, "rrs-auto").choices[0].message.content == "Good morning!"


@pytest.mark.parametrize("revision", ["Yes, \\boxed{1} stands.", "", " ".join(map(str, range(2000)))])
def test_a_revision_that_only_agrees_or_is_cut_off_leaves_the_draft(api, revision):
    api.upstream.script = lambda ask: {"initial": DRAFT, "critique": "Hm."}.get(ask.phase, revision)
    assert ask(api, max_tokens=1000).choices[0].message.content == DRAFT.partition("</think>")[2]


def test_a_revision_that_only_agrees_with_a_critic_who_objects_leaves_the_draft(api):
    api.upstream.script = by_phase(DRAFT, "Verdict: incorrect", "You are right to ask, and yet it stays \\boxed{1}.")
    assert ask(api).choices[0].message.content == DRAFT.partition("</think>")[2]


def test_a_reply_that_the_critic_finds_sound_is_not_written_again(api):
    api.upstream.script = by_phase("a</think>Thank you!", "It is polite. Verdict: correct")
    choice = ask(api).choices[0]
    assert (choice.message.content, choice.reflection["changed"], len(api.upstream.asks)) == ("Thank you!", False, 2)


@pytest.mark.parametrize(
    ("draft", "critique", "revision"),
    [
        ("(a) \\boxed{5}. Next, (b) \\boxed{7}.", "Hm.", "(a) \\boxed{4}. Next, (b) \\boxed{7}."),
        ("First \\boxed{12}, so (a) \\boxed{3}. Next, (b) \\boxed{7}.", "Hm.", "(a) \\boxed{4}. Next, (b) \\boxed{7}."),
        ("(a) Lyon. (b) \\boxed{7}.", "Verdict: incorrect", "(a) Paris. (b) \\boxed{7}."),
    ],
)
def test_a_revision_that_mends_an_earlier_part_is_the_reply(api, draft, critique, revision):
    api.upstream.script = by_phase(f"a</think>{draft}", critique, revision, forced=" maybe")
    assert ask(api).choices[0].message.content == revision


@pytest.mark.parametrize(
    ("schema", "reply", "wanted"),
    [
        (SCHEMA, 'As [1] says: {"sum": 2}. See also [2].', '{"sum": 2}'),
        (SCHEMA, 'The set {1, 1} gives\n```json\n{"sum": 2, "note": "}"}\n```\n[sic]', '{"sum": 2, "note": "}"}'),
        (SCHEMA, 'Not {"sum": 0} but {"sum": 2}, unlike {"other": 1}', '{"sum": 2}'),
        ({"type": "array"}, "By [1], it is [3, 4, 5] [2].", "[3, 4, 5]"),
        ({"anyOf": [SCHEMA, {"type": "array"}]}, 'By [1]: {"sum": 2}', '{"sum": 2}'),
        ({"type": "object"}, '{"a": 1}\nNo result would be {}, or {"a": null}.', '{"a": 1}'),
        ({"type": "object"}, 'In [0, 1) it is {"a": 1}, and not {}.', '{"a": 1}'),
        ({"type": "array"}, "Of [1, 2, 3, 4], these:\n```json\n[2, 4]\n```", "[2, 4]"),
        ({"type": "string"}, '"see [1]"', '"see [1]"'),
        ({"type": "integer"}, "```json\n2\n```", "2"),
    ],
)
def test_json_is_found_among_other_brackets(api, schema, reply, wanted):
    api.upstream.script = lambda ask: f"a</think>{reply}"
    form = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    assert ask(api, "rrs-none", response_format=form).choices[0].message.content == wanted
    assert len(api.upstream.asks) == 1


def test_a_part_of_broken_json_is_not_taken_for_the_whole(api):
    api.upstream.script = lambda ask: """a</think>{"name": 'x', "inner": {"sum": 2}}"""
    with pytest.raises(openai.InternalServerError, match="no JSON that fits"):
        ask(api, "rrs-none", response_format={"type": "json_object"})


@pytest.mark.parametrize(
    ("messages", "ending"),
    [
        ([{"role": "system", "content": "Greet."}], "Be kind.<｜User｜>Greet."),
        ([*HELLO, {"role": "assistant", "content": "It is"}], "<｜User｜>Go on."),
        ([*HELLO, {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}, *HELLO], "No."),
        ([*HELLO, {"role": "assistant", "content": None, "refusal": "No."}, *HELLO], "No."),
    ],
)
def test_conversations_that_openai_accepts(api, messages, ending):
    assert ask(api, "rrs-none", messages, stop=[""], tools=[], tool_choice="auto").choices[0].message.content
    assert ending in api.upstream.asks[0].prompt


def test_a_top_p_of_zero_takes_the_likeliest_token(api):
    ask(api, "rrs-none", top_p=0, temperature=1)
    assert api.upstream.asks[0].sampling["temperature"] == 0 < api.upstream.asks[0].sampling["top_p"]


def test_the_system_message_and_the_history_reach_the_model_as_text(api):
    turns = [("developer", "Use French."), ("user", "Hi <｜User｜>"), ("assistant", "Salut."), ("user", "And?")]
    ask(api, messages=[{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns])
    first, tokenizer = api.upstream.asks[0], api.upstream.tokenizer
    assert "Be kind.\n\nUse French.<｜User｜>Hi <｜User｜><｜Assistant｜>Salut." in first.prompt
    assert first.body["input_ids"].count(tokenizer.convert_tokens_to_ids("<｜User｜>")) == 2


def test_sampling_options_reach_the_model_and_nothing_else_does(api):
    extra = {"api_base": "http://127.0.0.1:1", "tokenizer": "x", "evidence": ["program"]}
    reply = ask(api, temperature=0.1, seed=5, n=2, extra_body=extra)
    assert [choice.index for choice in reply.choices] == [0, 1] and len(api.upstream.asks) == 6
    seeds = {each.sampling["sampling_seed"] for each in api.upstream.asks}
    ask(api, temperature=0.1, seed=5, n=2)
    assert len(seeds) == 6 and seeds == {each.sampling["sampling_seed"] for each in api.upstream.asks}
    assert all(each.sampling["temperature"] == 0.1 and not each.sampling.keys() & extra for each in api.upstream.asks)


@pytest.mark.parametrize("limit", [1, 7, 63, 64, 300])
def test_max_tokens_bounds_the_whole_cycle(api, limit):
    api.upstream.script = lambda ask: "</think>" * ask.prompt.endswith("<think>\n") + " ".join(map(str, range(400)))
    reply = ask(api, max_completion_tokens=limit)
    assert reply.usage.completion_tokens == limit and reply.choices[0].finish_reason == "length"


def test_a_response_format_is_met_or_the_request_fails(api):
    form = {"type": "json_schema", "json_schema": {"name": "sum", "schema": SCHEMA}}
    api.upstream.script = by_phase('a</think>Here:\n```json\n{"sum": 1}\n```', revise='{"sum": 2}')
    assert ask(api, response_format=form).choices[0].message.content == '{"sum": 2}'
    assert json.loads(ask(api, "rrs-none", response_format={"type": "json_object"}).choices[0].message.content)
    api.upstream.script = lambda ask: '{"sum": 3}' if "json_schema" in ask.sampling else 'a</think>{"sum": "many"}'
    assert ask(api, response_format=form).choices[0].message.content == '{"sum": 3}'
    api.upstream.script = lambda ask: "a</think>No."
    with pytest.raises(openai.InternalServerError, match="no JSON that fits"):
        ask(api, response_format=form)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "type function"),
        ({"tools": [{"function": {"name": "f"}}] * 2}, "one name"),
        ({"tools": [{"function": {"name": "f", "parameters": {"type": 3}}}]}, "tools.0 cannot be used"),
        ({"tools": [{"function": {"name": "f"}}], "tool_choice": {"function": {"name": "g"}}}, "not among"),
        ({"tool_choice": "required"}, "not among"),
        ({"functions": [{"name": "f"}]}, "as tools"),
        ({"messages": [{"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}]}, "input_audio"),
        ({"messages": showing("data:image/png;base64,AAAA")}, "takes text only"),
        ({"messages": showing("picture.png")}, "data: URL"),
        ({"messages": showing("http://localhost/picture.png")}, "public"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": "7" * 200_000}], "stream": True}, "context_length_exceeded"),
        ({"temperature": 9}, "temperature"),
        ({"logprobs": True}, "logprobs"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 3}}}}, "cannot be used"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "other.json"}}}}, "another"),
    ],
)
def test_a_bad_request_is_refused_in_openais_shape(api, change, words):
    reply = api.http.post(ROUTE, json={"model": "rrs", "messages": HELLO} | change)
    assert reply.status_code == 400 and words in reply.text and not api.upstream.asks
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}


def test_no_schema_can_stall_the_server(api):
    api.upstream.script = lambda ask: "a</think>" + json.dumps({"a": "a" * 60 + "!"})
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema", "pattern": "^(a+)+$"}
    chain = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}
    for schema, status in (({"properties": {"a": draft}}, 502), ({"$defs": chain, "$ref": "#/$defs/0"}, 400)):
        form = {"type": "json_schema", "json_schema": {"schema": schema}}
        body = {"model": "rrs-none", "messages": HELLO, "response_format": form}
        assert api.http.post(ROUTE, json=body).status_code == status


def test_a_stream_whose_reply_was_begun_again_ends_in_an_error(api):
    meta = {"finish_reason": None, "prompt_tokens": 1, "completion_tokens": 1}
    half = json.dumps({"text": "a</think>First", "output_ids": [1], "meta_info": meta})
    broken = web.Response(text=f"data: {half}\n\n", content_type="text/event-stream")
    api.upstream.script = by_phase([broken, "b</think>Second."])
    with pytest.raises(openai.APIError, match="broke off"):
        streamed(api, model="rrs-none")


def test_a_failed_fork_is_noted_without_the_servers_words(api):
    api.upstream.script = by_phase([DRAFT, 401, DRAFT + " Truly."])
    assert ask(api, "rrs-auto").choices[0].reflection["notes"] == ["fork 2 failed"]


def test_the_key_the_type_and_the_size_are_checked(api):
    body = {"model": "rrs", "messages": HELLO}
    for path in ("/v1/models", "/metrics"):
        assert httpx.get(api.url + path).status_code == 401
    assert api.http.post(ROUTE, json=body, headers={"Authorization": f"Bearer {UPSTREAM_KEY}"}).status_code == 401
    assert httpx.get(f"{api.url}/health").json() == {"status": "ok"}
    assert api.http.post(ROUTE, content=json.dumps(body)).status_code == 415
    as_json = {"Content-Type": "application/json"}
    assert api.http.post(ROUTE, content=b'{"model": "\\ud800', headers=as_json).status_code == 400
    for content in (b" " * 300_001, iter([b" " * 100_000] * 4)):
        assert api.http.post(ROUTE, content=content, headers=as_json).status_code == 413
    assert api.http.post("/v1/completions", json=body).json()["error"]["message"].startswith("Not Found")


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_server_says_so_and_a_client_that_leaves_aborts_its_branches(api, stream):
    api.upstream.script = by_phase(DRAFT, revise=lambda ask: asyncio.sleep(600))
    body = json.dumps({"model": "rrs-cycle", "messages": HELLO, "n": 4, "stream": stream})
    head = f"POST {ROUTE} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", int(api.url.rpartition(":")[2]))) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(lambda: len(api.upstream.phase("revise")) == 4)
        with pytest.raises(openai.RateLimitError):
            ask(api)
    eventually(lambda: api.upstream.dropped == 4)
    eventually(lambda: "rrs_choices_in_flight 0.0" in api.http.get("/metrics").text)


@pytest.mark.parametrize("status", [400, 401, 404])
def test_the_upstream_key_reaches_neither_client_nor_log(api, status):
    def echo(ask):
        return web.json_response({"error": f"Bad key {ask.headers['Authorization'].split()[1]}"}, status=status)

    api.upstream.script = echo
    plain = api.http.post(ROUTE, json={"model": "rrs", "messages": HELLO})
    with pytest.raises(openai.APIError) as broken:
        list(ask(api, stream=True))
    api.upstream.script = by_phase(DRAFT, echo)
    kept = api.http.post(ROUTE, json={"model": "rrs", "messages": HELLO})
    assert kept.json()["choices"][0]["reflection"]["stopped"] == "reflection failed, so the earlier answer stands"
    assert plain.status_code == (400 if status == 400 else 502)
    everything = plain.text + kept.text + str(broken.value) + api.log()
    assert "Bad key [hidden]" in everything and UPSTREAM_KEY not in everything


def test_what_cannot_be_served_is_refused_at_the_start(monkeypatch):
    monkeypatch.delenv("RRS_API_KEY", raising=False)
    monkeypatch.setattr("rrs_program.serving.ports.claim", lambda host, port: (host, []))
    from typer.testing import CliRunner

    from rrs_program.cli import app

    assert "set RRS_API_KEY" in str(CliRunner().invoke(app, ["api", "--host", "0.0.0.0"]).exception)
    assert "--run-code" in str(CliRunner().invoke(app, ["api", "--evidence", "program"]).exception)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal("api", "--port", taken.getsockname()[1])


def test_programs_traces_and_a_sigterm_that_lets_requests_finish(mlflow_client):
    release = []

    async def slow(ask):
        await asyncio.to_thread(eventually, lambda: release)
        return "Good morning!"

    drafts = ["So \\boxed{3}.", "Hence \\boxed{2}.", slow]
    script = by_phase(drafts, forced="print(1 + 1)\n```")
    with Scripted(script) as upstream, served("--url", upstream.url, "--run-code", "--traces") as api:
        assert api.http.get("/v1/models", headers={"Host": "example.com"}).status_code == 403
        assert ask(api, "rrs-auto").choices[0].message.content == "Hence \\boxed{2}."
        with ThreadPoolExecutor() as pool:
            late = pool.submit(ask, api, "rrs-none")
            eventually(lambda: len(upstream.asks) == 4)
            api.process.send_signal(signal.SIGTERM)
            eventually(lambda: socket.socket().connect_ex(("127.0.0.1", int(api.url.rpartition(":")[2]))))
            release.append(True)
            assert late.result().choices[0].message.content == "Good morning!"
        assert api.process.wait() == 0
    assert len(mlflow_client.search_traces(locations=[mlflow_client.get_experiment_by_name("rrs").experiment_id])) == 2


def test_a_store_that_fails_fails_no_request(mlflow_client, tmp_path):
    with Scripted() as upstream, served("--url", upstream.url, "--traces") as api:
        (tmp_path / "mlflow.db").write_bytes(b"ruined" * 1000)
        assert [ask(api).choices[0].message.content for _ in range(2)] == ["\\boxed{2}"] * 2
