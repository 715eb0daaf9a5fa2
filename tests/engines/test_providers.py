"""Hosted models, as scripted servers that enforce each provider's documented refusals. No provider is reached."""

import dspy
import pytest
from aiohttp import web
from dspy import lm15
from dspy.utils.exceptions import LMError

from rrs_program import RRSError, RRSModule, connect, evaluate, priced
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.servers.names import choose, same_model
from rrs_program.engines.servers.providers import provider_of
from rrs_program.strategies import draft_only
from tests.command import rrs
from tests.scripted import by_phase

REPLIES = by_phase(forced="\\boxed{7}")
CLAUDE = "anthropic/claude-sonnet-4-5"


def refused(message):
    return web.json_response(
        {"type": "error", "error": {"type": "invalid_request_error", "message": message}}, status=400
    )


def chat_reply(text, finish, usage):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 2000, "total_tokens": 2000 + usage["completion_tokens"]} | usage
    return web.json_response(
        {"id": "x", "object": "chat.completion", "model": "m", "choices": [choice], "usage": usage}
    )


def openai(ask):
    """A reasoning model. It thinks unseen, and that counts against the limit."""
    body = ask.body
    if wrong := body.keys() & {"top_p", "max_tokens", "stop", "logprobs"} or body.get("temperature", 1) != 1:
        return refused(f"Unsupported parameter: {wrong}")
    if (limit := body["max_completion_tokens"]) < 16:
        return refused("Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16")
    if body.get("reasoning_effort") == "minimal" and "gpt-5" not in body["model"]:
        return refused("Unsupported value: 'reasoning_effort' does not support 'minimal' with this model.")
    hidden = min(limit, {"minimal": 0, "low": 64, "high": 9000}.get(body.get("reasoning_effort"), 1500))
    usage = {
        "completion_tokens": min(limit, hidden + 9),
        "completion_tokens_details": {"reasoning_tokens": hidden},
        "prompt_tokens_details": {"cached_tokens": 1024 * (len(body["messages"]) > 1)},
    }
    return chat_reply(*(("", "length") if hidden == limit else (REPLIES(ask), "stop")), usage)


def anthropic(ask):
    body, budget = ask.body, ask.body.get("thinking", {}).get("budget_tokens")
    if "seed" in body or {"temperature", "top_p"} <= body.keys():
        return refused("`temperature` and `top_p` cannot both be specified for this model")
    if budget is not None and not 1024 <= budget < body["max_tokens"]:
        return refused("`max_tokens` must be greater than `thinking.budget_tokens`")
    if budget and body.get("temperature", 1) != 1:
        return refused("`temperature` may only be set to 1 when thinking is enabled")
    hit = 1500 * ("cache_control" in str(body["messages"][-1]) and len(body["messages"]) > 1)
    thought = [{"type": "thinking", "thinking": "Perhaps \\boxed{5}.", "signature": "s"}] * bool(budget)
    usage = {"input_tokens": 2000 - hit, "cache_read_input_tokens": hit, "output_tokens": (budget or 0) + 9}
    if "cache_control" in str(body["messages"][-1]):
        usage |= {"input_tokens": 100, "cache_creation_input_tokens": 1900 - hit}
    reply = {"id": "x", "type": "message", "role": "assistant", "model": body["model"], "stop_reason": "end_turn"}
    return web.json_response(reply | {"content": [*thought, {"type": "text", "text": REPLIES(ask)}], "usage": usage})


def deepseek(ask):
    usage = {"completion_tokens": ask.body.get("max_tokens", 30_000), "prompt_cache_hit_tokens": 64}
    return chat_reply(REPLIES(ask), "stop", usage)


@pytest.fixture
def hosted(scripted, monkeypatch):
    def start(script, model, plain=False, **options):
        server, provider = scripted(script, context=200_000), model.partition("/")[0].upper()
        base = server.url + ("" if provider == "ANTHROPIC" else "/v1")
        monkeypatch.setenv(f"{provider}_API_BASE", base)
        monkeypatch.setenv(f"{provider}_API_KEY", "key")
        lm = (
            dspy.LM(model, api_base=base, cache=False, **options)
            if plain
            else connect(model, engine="litellm", **options)
        )
        return server, lm

    return start


@pytest.mark.parametrize("model", ["gpt-5", "o3", "o4-mini"])
def test_openais_reasoning_models_work_with_the_defaults(hosted, model):
    _, lm = hosted(openai, f"openai/{model}", seed=1)
    reflection = RRSModule(budget=3000, when="unsure")(problem="p", lm=lm).reflection
    assert (reflection.initial_answer, reflection.critique, reflection.answer) == ("1", "It is wrong.", "2")
    assert 1500 < reflection.tokens <= 3000 and reflection.cached_tokens == 2048 and reflection.cost > 0


@pytest.mark.parametrize("model", ["openrouter/openai/gpt-5", "openrouter/openai/o3:nitro"])
def test_openais_models_are_known_under_another_hosts_name(hosted, model):
    def resold(ask):
        ask.body.setdefault("max_completion_tokens", ask.body.pop("max_tokens", None))
        return openai(ask)

    _, lm = hosted(resold, model)
    reflection = RRSModule(budget=1400)(problem="p", lm=lm).reflection
    assert reflection.initial_answer == "7" and not any("refused" in note for note in reflection.notes)
    with pytest.raises(RRSError, match="does not take temperature"):
        hosted(resold, model, temperature=0.2)


@pytest.mark.parametrize(
    ("model", "effort"),
    [
        ("groq/openai/gpt-oss-120b", "low"),
        ("bedrock/openai.gpt-oss-120b-1:0", "low"),
        ("openrouter/google/gemini-2.5-pro", "minimal"),
        ("vertex_ai/gemini-2.5-pro", "minimal"),
        ("openrouter/openai/gpt-5", "minimal"),
        ("openrouter/openai/gpt-4o", None),
        ("vercel_ai_gateway/openai/o3", None),  # litellm would refuse the option.
        ("hosted_vllm/openai/gpt-oss-20b", None),
    ],
)
def test_a_forced_answer_gets_the_least_effort_that_its_host_takes(model, effort):
    assert provider_of(model).changes({}, brief=True, forced=True).get("reasoning_effort") == effort


@pytest.mark.parametrize("model", [CLAUDE, "openrouter/openai/gpt-4o", "gemini/gemini-2.5-pro", "openai/gpt-4o", None])
def test_retry_after_is_the_wait(hosted, scripted, model):
    def busy(ask):
        return web.json_response({"error": {"message": "Slow down."}}, status=429, headers={"Retry-After": "37"})

    lm = hosted(busy, model, num_retries=0)[1] if model else scripted(busy, lm={"num_retries": 0}).lm
    with pytest.raises(LMError) as raised:
        RRSModule()(problem="p", lm=lm)
    assert raised.value.retry_after == 37  # DSPy's retries wait for this.


@pytest.mark.parametrize("engine", ["litellm", "litellm-chat"])
@pytest.mark.parametrize("owner", ["vllm", "sglang"])
def test_a_server_is_left_no_sampling_option_to_fill_in(scripted, engine, owner):
    server = scripted()
    server.is_sglang, server.card = False, {"owned_by": owner}
    for given in ({}, {"top_k": 20}, {"min_p": 0.1}, {"repetition_penalty": 1.1}):
        RRSModule()(problem="p", lm=connect(url=server.url, engine=engine, **given))
        wanted = {"top_k": -1, "min_p": 0, "repetition_penalty": 1} | given
        assert server.asks[-1].body.items() >= wanted.items()


@pytest.mark.parametrize("engine", ["litellm", "litellm-chat"])
def test_a_reply_that_a_filter_has_stopped_is_not_whole_and_is_not_forced(scripted, engine):
    server = scripted(lambda ask: {"content": "First, take", "finish_reason": "content_filter"}, lm={"engine": engine})
    reflection = RRSModule(strategy=draft_only)(problem="p").reflection
    assert reflection.draft_cut_off and "content filter" in reflection.notes[0] and len(server.asks) == 1


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
@pytest.mark.parametrize("is_deterministic", [False, True])
def test_only_a_deterministic_sglang_gets_seeds_unasked(scripted, engine, is_deterministic):
    server = scripted()
    server.card, server.about = {"owned_by": "sglang"}, {"enable_deterministic_inference": is_deterministic}
    RRSModule(forks=2)(problem="p", lm=connect(url=server.url, engine=engine))
    seeds = {ask.sampling.get("sampling_seed") or ask.sampling.get("seed") for ask in server.asks}
    assert len(seeds) == (len(server.asks) if is_deterministic else 1) and (None in seeds) != is_deterministic


def test_the_command_line_sends_no_defaults_of_its_own(hosted):
    hosted(openai, "openai/gpt-5")
    assert "(A1):   2" in rrs("solve", "p", "--model", "openai/gpt-5", "--engine", "litellm").stdout


def test_a_draft_spent_on_hidden_thinking_is_forced_with_the_least_effort(hosted):
    server, lm = hosted(openai, "openai/gpt-5", reasoning_effort="high")
    reflection = RRSModule(budget=4000)(problem="p", lm=lm).reflection
    assert reflection.draft_cut_off and reflection.initial_answer == "7" and reflection.tokens <= 4000
    assert {(ask.forced, ask.body["reasoning_effort"]) for ask in server.asks} == {(False, "high"), (True, "minimal")}


def test_no_request_asks_for_less_than_the_providers_minimum(hosted):
    _, lm = hosted(openai, "openai/gpt-5", reasoning_effort="minimal")
    reflection = RRSModule(budget=100, shares=(97, 2, 1))(problem="p", lm=lm.copy(max_tokens=20)).reflection
    assert reflection.initial_answer == "1" and not any("refused" in note for note in reflection.notes)
    with pytest.raises(RRSError, match="fewer than the 16 tokens"):
        RRSModule(budget=16)(problem="p", lm=lm)


def test_an_option_that_the_user_set_is_refused_by_name(hosted):
    with pytest.raises(RRSError, match=r"does not take temperature=0\.2"):
        hosted(openai, "openai/gpt-5", temperature=0.2)
    assert hosted(openai, "openai/gpt-4o")[1].kwargs.items() >= {"temperature": 0.6, "top_p": 0.95}.items()


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"top_p": 0.9}, {"reasoning_effort": "high"}, {"thinking": {"type": "enabled", "budget_tokens": 10_000}}],
)
def test_claude_gets_what_it_takes_and_is_asked_to_cache(hosted, options, plain):
    server, lm = hosted(anthropic, CLAUDE, plain, seed=1, **options)
    reflection = RRSModule(budget=4000)(problem="p", lm=lm).reflection
    assert (reflection.initial_answer, reflection.answer) == ("1", "2") and reflection.tokens <= 4000
    assert [step.cached_tokens for step in reflection.steps] == [0, 1500, 1500]
    assert ("thinking" in server.asks[0].body) == bool(options.keys() - {"top_p"})


@pytest.mark.parametrize(
    ("plain", "prices", "options", "written"),
    [
        (False, None, {}, 3.75),
        (True, None, {}, 3.75),
        (False, (3, 15, 0.3), {}, 3.75),
        (True, None, {"prompt_cache": lm15.CacheConfig(prefix="history", retention="long")}, 6),
    ],
)
def test_writing_to_claudes_cache_costs_more_than_other_input(hosted, tmp_path, plain, prices, options, written):
    lm = priced(hosted(anthropic, CLAUDE, plain, **options)[1], prices)
    dollars = (3 * (100 * 3 + 9 * 15) + 2 * 1500 * 0.3 + (1900 + 2 * 400) * written) / 1e6
    assert RRSModule()(problem="p", lm=lm).reflection.cost == pytest.approx(dollars)
    for methods in (["base"], ["rrs"]):  # The second reads its draft from the folder.
        summary = evaluate([dspy.Example(problem="p", gold="2")], tmp_path, lm=lm, methods=methods, track=False)
    assert summary.cost == pytest.approx(dollars) == summary.rows[-1].cost


def test_claude_never_gets_both_even_from_one_call(hosted):
    assert RRSModule()(problem="p", lm=hosted(anthropic, CLAUDE)[1], config={"top_p": 1.0}).answer == "2"


def test_a_seeded_run_on_claude(hosted, tmp_path, caplog):
    _, lm = hosted(anthropic, CLAUDE, seed=1)
    assert evaluate([dspy.Example(problem="p", gold="2")], tmp_path, lm=lm, track=False).verdict.complete
    assert "takes no seed" in caplog.text


def test_deepseek_gets_the_limit_that_it_reads(hosted):
    server, lm = hosted(deepseek, "deepseek/deepseek-reasoner")
    reflection = RRSModule(budget=1000)(problem="p", lm=lm).reflection
    assert reflection.tokens <= 1000 and reflection.cached_tokens == 3 * 64
    server.card = {"owned_by": "deepseek"}
    assert (
        RRSModule(budget=1000)(problem="p", lm=connect(url=server.url, engine="litellm-chat")).reflection.tokens <= 1000
    )


@pytest.mark.parametrize("phase", ["critique", "revise"])
def test_a_later_phase_that_is_refused_keeps_the_draft(hosted, phase):
    def script(ask):
        return refused("Invalid prompt: flagged by our usage policy.") if ask.phase == phase else openai(ask)

    server, lm = hosted(script, "openai/gpt-5")
    result = RRSModule()(problem="p", lm=lm)
    assert result.answer == "1" and any("refused it" in note and "flagged" in note for note in result.reflection.notes)
    server.script = lambda ask: refused("Invalid prompt: flagged by our usage policy.")
    with pytest.raises(LMError, match="flagged"):
        RRSModule()(problem="p", lm=lm)


def test_vllm_is_recognised_and_gets_exactly_one_bos(scripted, thinking_model):
    server = scripted(by_phase("a</think>\\boxed{1}"), model=thinking_model)
    server.is_sglang, server.card = False, {"id": "r1", "root": thinking_model, "owned_by": "vllm"}
    lm = connect(url=server.url)
    assert engine_of(lm).name == "litellm" and RRSModule()(problem="p", lm=lm).answer == "2"
    for ask in server.asks:
        assert ask.body["add_special_tokens"] is False and ask.body["prompt"].count(server.tokenizer.bos_token) == 1


@pytest.mark.parametrize("engine", ["litellm", "litellm-chat"])
def test_overflow_reported_as_a_server_fault_is_still_overflow(scripted, engine):
    full = {"error": {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}}
    scripted(by_phase(critique=lambda ask: web.json_response(full, status=500)), lm={"engine": engine})
    result = RRSModule()(problem="p")
    assert result.answer == "1" and "the critique was skipped: the context is full" in result.reflection.notes


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("openai/gpt-oss-20b", "gpt-oss-20b", True),
        ("openai/gpt-oss-20b", "gpt-oss:20b", True),
        ("qwen3", "qwen3:latest", True),
        ("Qwen/Qwen3-8B", "/models/Qwen3-8B-Q4_K_M.gguf", True),
        ("Qwen/Qwen3-8B", "unsloth/Qwen3-8B-GGUF:UD-Q4_K_XL", True),
        ("Qwen/Qwen3-8B", "/cache/models--Qwen--Qwen3-8B/snapshots/abc", True),
        ("Qwen/Qwen3-8B", "someone/Qwen3-8B", False),
        ("Qwen/Qwen3-1.7B", "qwen3:17b", False),
        ("Qwen/Qwen3-8B", "Qwen3-8B-Base", False),
        ("qwen3:8b", "qwen3:latest", False),
        ("qwen3:8b-fp16", "qwen3:8b-q2_K", False),
    ],
)
def test_one_model_by_many_names(one, other, same):
    assert same_model(one, other) == same_model(other, one) == same


def test_an_exact_name_wins_and_an_unclear_one_is_refused():
    listed = ["qwen3:8b-q4_K_M", "qwen3:8b-q8_0", "qwen3:latest"]
    assert (choose("Qwen3", listed), choose("qwen3:8b-q8_0", listed)) == ("qwen3:latest", "qwen3:8b-q8_0")
    with pytest.raises(RRSError, match="name the model"):
        choose("Qwen/Qwen3-8B", listed)


def test_check_names_a_server_that_breaks_its_limits(scripted):
    server = scripted(lambda ask: chat_reply("Once.", "stop", {"completion_tokens": 500}))
    server.is_sglang, server.card = False, {"id": "mystery", "max_model_len": None}
    shown = rrs("check", "--url", server.url, "--engine", "litellm-chat").stdout
    assert "NO limit     asked for at most 6 tokens, it wrote 500" in shown and "NO logprobs" in shown
