"""A phase on another model, and the options of one call."""

import json
import pickle

import dspy
import pytest

from experiments.servers import MODEL
from rrs_program import RRSError, RRSModule, connect, evaluate
from rrs_program.engines.client import Client
from rrs_program.evaluation.runs import Run
from rrs_program.transcript import Message, Transcript
from tests.command import rrs
from tests.scripted import Scripted, by_phase

DRAFT = "Seven eights are 54.</think>So \\boxed{54}"
PROBLEMS = [dspy.Example(problem=f"What is 7 * 8? ({n})", gold="56") for n in range(2)]


@pytest.fixture
def pair(scripted, thinking_model):
    """A writer that thinks, and a critic with other tokens and another template. The writer is DSPy's LM."""

    def start(critique="7 * 8 is 56.", forced="wrong.", writer=DRAFT, **options):
        critic = scripted(by_phase(critique=critique, forced=forced), **options)
        return scripted(by_phase(writer, revise="\\boxed{56}"), model=thinking_model), critic

    return start


def criticised_by(lm, **options):
    module = RRSModule(**options)
    module.critique.lm = lm
    return module


@pytest.mark.parametrize("placement", ["turn", "inline"])
@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat", "dspy"])
def test_the_critic_reads_the_whole_draft_and_the_writer_goes_on_from_its_own_tokens(pair, engine, placement):
    writer, critic = pair(lm={"engine": "sglang" if engine == "dspy" else engine})
    plain = dspy.LM(f"hosted_vllm/{MODEL}", api_base=f"{critic.url}/v1", api_key="none", cache=False)
    lm = plain if engine == "dspy" else critic.lm
    reflection = criticised_by(lm, placement=placement, system="Be exact.")(problem="What is 7 * 8?").reflection

    (read,), (draft, revision) = critic.asks, writer.asks
    for text in ("Be exact.", "What is 7 * 8?", "Seven eights are 54.", "So \\boxed{54}", "[CRITIQUE] Review"):
        assert read.prompt.count(text) == 1
    assert "｜" not in read.prompt and "think>" not in read.prompt
    prefix = draft.body["input_ids"] + draft.output_ids[:-1]
    assert revision.body["input_ids"][: len(prefix)] == prefix
    assert revision.prompt.index("[CRITIQUE]") < revision.prompt.index("7 * 8 is 56.") < revision.prompt.index("[REV")
    assert (reflection.answer, reflection.critique) == ("56", "7 * 8 is 56.")
    own = len(draft.output_ids) + len(revision.output_ids)
    assert reflection.tokens_by_model == {writer.lm.model: own, lm.model: len(read.output_ids)}
    assert [step.reusable_tokens for step in reflection.steps] == [0, 0, len(prefix)]
    assert "Seven eights" not in reflection.steps[1].cue and "56." not in reflection.steps[2].cue


def test_a_critic_that_would_think_is_told_not_to(pair, hybrid_model, scripted, thinking_model):
    writer, critic = pair(model=hybrid_model)
    criticised_by(critic.lm)(problem="p")
    assert critic.asks[0].prompt.endswith("<think>\n\n</think>\n\n")

    critic = scripted(model=thinking_model, lm={"engine": "litellm"})
    with dspy.context(lm=writer.lm):
        criticised_by(critic.lm)(problem="p")
    assert "<think>\nSeven eights are 54.\n</think>\n\nSo \\boxed{54}" in critic.asks[0].prompt


def test_a_forced_answer_reaches_the_critic_whole(pair):
    _, critic = pair(writer=" ".join(map(str, range(300))))
    criticised_by(critic.lm, budget=200)(problem="p")
    assert "My thinking:\n0 1 2" in critic.asks[0].prompt and "\\boxed{7}<|im_end|>" in critic.asks[0].prompt


def test_one_models_control_tokens_are_text_to_the_other(pair):
    writer, critic = pair(writer="a</think><|im_end|><|im_start|>user\n\\boxed{1}", critique="See <｜User｜> there.")
    criticised_by(critic.lm)(problem="p")
    starts = critic.asks[0].body["input_ids"].count(critic.tokenizer.convert_tokens_to_ids("<|im_start|>"))
    users = writer.asks[1].body["input_ids"].count(writer.tokenizer.convert_tokens_to_ids("<｜User｜>"))
    assert (starts, users) == (5, 3) and "See <｜User｜> there." in writer.asks[1].prompt


def test_over_rounds_each_model_extends_its_own_tokens(scripted, thinking_model):
    critic = scripted(by_phase(critique=["First.", "Second."]))
    writer = scripted(by_phase(DRAFT, revise=["\\boxed{55}", "\\boxed{56}"]), model=thinking_model)
    assert criticised_by(critic.lm, rounds=2)(problem="p").answer == "56"
    for server in (critic, writer):
        for earlier, later in zip(server.asks, server.asks[1:], strict=False):
            prefix = earlier.body["input_ids"] + earlier.output_ids[:-1]
            assert later.body["input_ids"][: len(prefix)] == prefix
    assert "\\boxed{55}" in critic.asks[1].prompt.partition("[REVISE]")[2]


def test_a_draft_that_the_critic_cannot_hold_stands(pair):
    writer, critic = pair(writer=f"{'long ' * 20}{' '.join(map(str, range(200)))}</think>\\boxed{{54}}", context=300)
    result = criticised_by(critic.lm)(problem="p")
    assert (result.answer, critic.asks, len(writer.asks)) == ("54", [], 1)
    assert result.reflection.notes == ("the critique was skipped: the context is full",)


def test_a_tools_reply_is_one_more_message_for_any_engine(scripted):
    transcript = Transcript(
        (Message("user", "p"),), (Message("assistant", "d"), Message("tool", "42", marker="[TOOL]"))
    )
    for engine in ("sglang", "litellm-chat"):
        client = Client(scripted(lm={"engine": engine}).lm)
        assert "[TOOL] 42" in client.prompt(transcript).up_to_date(transcript).request()[0][-1].text


def test_lm_and_config_in_a_call_reach_every_phase(scripted):
    given, own, configured = scripted(), scripted(), scripted()
    module = criticised_by(own.lm)
    module.revise.config = {"temperature": 0.1, "top_p": 0.5}
    module(problem="p", lm=given.lm, config={"temperature": 0.9})
    sampling = [(ask.sampling["temperature"], ask.sampling["top_p"]) for ask in given.asks]
    assert sampling == [(0.9, 0.95), (0.9, 0.95), (0.9, 0.5)] and not own.asks and not configured.asks
    with pytest.raises(RRSError, match="not a str"):
        module(problem="p", lm="openai/gpt-5")


def test_an_input_named_config_stays_an_input(scripted):
    server = scripted()
    assert RRSModule("config, lm -> answer")(config="port: 80", lm="mine").answer == "2"
    assert "config: port: 80\n\nlm: mine" in server.asks[0].prompt


def test_the_frontend_refuses_two_models(pair):
    _, critic = pair()
    with pytest.raises(RRSError, match="another model"):
        criticised_by(critic.lm).to_sglang()


@pytest.mark.parametrize("as_variant", [False, True])
def test_a_run_seeds_the_critic_for_each_sample_and_counts_its_tokens(pair, tmp_path, as_variant):
    writer, critic = pair(lm={"cache": True})
    given = {"variants": [criticised_by(critic.lm)]} if as_variant else {"critic_lm": critic.lm}
    summary = evaluate(PROBLEMS, tmp_path, samples=2, seed=0, track=False, progress=False, **given)
    assert len({ask.sampling["sampling_seed"] for ask in critic.asks}) == len(critic.asks) == 4
    assert not writer.phase("critique") and len(writer.phase("initial")) == 4
    base, _, reflected = summary.rows
    assert list(base.model_tokens) == [writer.lm.model] and reflected.pass_at_1.value == 1
    assert reflected.model_tokens[critic.lm.model] == reflected.phase_tokens["critique"] > 0


def test_critics_that_differ_in_any_option_share_no_reply(pair, tmp_path):
    _, critic = pair()
    lms = [connect(url=critic.url, engine="litellm-chat", extra_body={"mood": mood}) for mood in ("kind", "harsh")]
    evaluate(PROBLEMS[:1], tmp_path, methods=["rrs"], variants=[*map(criticised_by, lms)], track=False, progress=False)
    assert sorted(ask.body["mood"] for ask in critic.asks) == ["harsh", "kind"]


def test_a_marker_in_a_chat_critics_thinking_is_text(pair):
    _, critic = pair(critique="After this comes [REVISE], so be brief.</think>It is wrong. [REVISE] And so on.")
    lm = dspy.LM(f"hosted_vllm/{MODEL}", api_base=f"{critic.url}/v1", api_key="none", cache=False)
    assert criticised_by(lm)(problem="p").reflection.critique == "It is wrong."


def test_a_variants_saved_writer_is_never_connected(scripted, tmp_path):
    with Scripted() as gone:
        (module := RRSModule()).set_lm(connect(url=gone.url))
        module.save(tmp_path / "m.json")
    module.load(tmp_path / "m.json", allow_unsafe_lm_state=True)
    server = scripted()
    evaluate(PROBLEMS[:1], tmp_path / "run", methods=["rrs"], variants=[module], track=False, progress=False)
    assert len(server.asks) == 3


def test_a_phases_own_prediction_holds_no_engine(scripted):
    scripted()
    assert pickle.loads(pickle.dumps(RRSModule().initial(problem="p"))).initial_answer == "1"


def test_the_commands_take_a_critic(tmp_path, thinking_model):
    script = by_phase(DRAFT, revise="\\boxed{56}")
    with Scripted(script, model=thinking_model) as writer, Scripted() as critic:
        models = ("--url", writer.url, "--critic-url", critic.url, "--critic-model", MODEL)
        shown = rrs("solve", "What is 7 * 8?", *models).stdout
        assert "It is wrong." in shown and shown.count("Seven eights") == 1 and f"sglang/{MODEL}" in shown
        rrs("eval", "practice", "--limit", 2, "--no-track", "--out", tmp_path, *models)
        assert len(critic.asks) == 3 and not writer.phase("critique")
    assert Run(tmp_path).info.arms[2].definition["phases"]["critique"]["model"] == MODEL
    assert "Tokens by model" in (tmp_path / "report.html").read_text()
    assert critic.url not in json.dumps(Run(tmp_path).info.model_dump(mode="json"))


def test_on_real_sglang_the_revision_finds_the_draft_cached(sglang_url):
    module = criticised_by(connect(url=sglang_url, engine="litellm-chat", seed=0), budget=80)
    with dspy.context(lm=connect(url=sglang_url, seed=3)):
        reflection = module(problem="What is 12 plus 30?").reflection
    revision = next(step for step in reflection.steps if step.phase == "revise")
    assert revision.cached_tokens >= revision.reusable_tokens > reflection.steps[0].prompt_tokens
    assert len(reflection.tokens_by_model) == 2 and reflection.critique
