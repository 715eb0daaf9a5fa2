"""Each family's way of marking its thinking, in its published chat template."""

from importlib.metadata import distribution

import dspy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program import RRSModule, connect, evaluate
from rrs_program.answers.extract import extract_answer
from rrs_program.engines.templates.dialects import DIALECTS
from rrs_program.evaluation.runs.store import Run
from tests.scripted import by_phase, plain_lm
from tests.thinkers import speaker

FINAL = "<|channel|>final<|message|>"
# The template's file in TRL, which keeps copies of the published ones; the model's other special tokens; its options.
FAMILIES = {
    "gpt-oss": ("gptoss", [], {}),
    "[THINK]": ("mistral_medium_3_5", ["[INST]", "[/INST]"], {"template_args": {"reasoning_effort": "high"}}),
    "Gemma 4": ("gemma4", ["<|turn>", "<turn|>", "<|think|>"], {"thinking": True}),
}


def published(name):
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        name: speaker(tmp_path_factory.mktemp("family"), published(file), [*DIALECTS[name].tokens, *tokens])
        for name, (file, tokens, _) in FAMILIES.items()
    }


@pytest.fixture(params=FAMILIES)
def family(request, folders, scripted):
    def start(script, **options):
        return scripted(script, model=folders[request.param], lm=FAMILIES[request.param][2] | options)

    return DIALECTS[request.param], start


@pytest.mark.parametrize("engine", ["sglang", "litellm"])
def test_a_rejected_guess_is_no_answer_and_the_critic_sees_it(family, engine):
    dialect, start = family
    draft = f"{dialect.opens}Perhaps \\boxed{{5}}, or <think> of it. No.{dialect.closes}It is three."
    server = start(by_phase(draft, forced="3}"), engine=engine)
    reflection = RRSModule()(problem=f"Are {dialect.closes} and </think> text?").reflection
    assert (reflection.initial_answer, reflection.critique, reflection.answer) == ("3", "It is wrong.", "2")
    opening, _, critique, _ = (ask.prompt.replace("\u2060", "") for ask in server.asks)
    assert critique.startswith(opening + draft) and critique.count("</think>") == 1
    assert critique.rstrip().endswith(dialect.skips or dialect.closes)  # The critic does not think again.
    assert reflection.steps[0].text.startswith("<think>Perhaps")
    ids = server.asks[0].body.get("input_ids") or server.tokenizer.encode(server.asks[0].body["prompt"])
    assert dialect.closes not in server.tokenizer.convert_ids_to_tokens(ids)


def test_a_thought_that_is_cut_off_is_closed_in_its_dialect(family):
    dialect, start = family
    server = start(by_phase(dialect.opens + " ".join(map(str, range(400)))))
    assert RRSModule(budget=400, reopen_thinking=True)(problem="p").reflection.initial_answer == "7"
    assert server.asks[1].prompt.endswith(f"\n{dialect.closes}\n\n**Final Answer:** \\boxed{{")
    assert server.phase("critique")[0].prompt.endswith(f"{dialect.opens}\n")


def test_a_cut_anywhere_in_a_long_mark_leaves_a_sound_prompt(scripted, folders):
    dialect = DIALECTS["gpt-oss"]
    draft = f"{dialect.opens}Hm.{dialect.closes}It is, I am sure of it, as I said before, \\boxed{{3}}"
    server = scripted(by_phase(draft), model=folders["gpt-oss"])
    for tokens in range(1, 17):
        server.asks.clear()
        RRSModule(cycle="critique-only")(problem="p", config={"max_tokens": tokens})
        turn = server.asks[1].prompt.removeprefix(server.asks[0].prompt).removesuffix("\n\n**Final Answer:** \\boxed{")
        thought, closed, reply = turn.removeprefix(dialect.opens).partition(dialect.closes)
        assert turn == FINAL or (closed and "<|" not in thought + reply), turn


def test_s1_edits_the_thinking_in_any_dialect(family, tmp_path):
    dialect, start = family
    ending = f" so 1.{dialect.closes}\\boxed{{1}}"
    server = start(lambda ask: ending if ask.prompt.endswith("Wait") else dialect.opens + ending)
    evaluate([dspy.Example(problem="p", gold="1")], tmp_path, methods=["s1"], track=False)
    assert server.asks[-1].prompt.endswith(f"{dialect.opens} so 1.Wait so 1.Wait")
    assert all(result.correct for result in Run(tmp_path).results())


@pytest.mark.parametrize("engine", ["sglang", "litellm-chat"])
def test_other_predictors_and_streams_get_the_reply_alone(family, engine):
    dialect, start = family
    start(
        lambda ask: f"{dialect.opens}<answer>guess</answer>, hm.{dialect.closes}<answer>final</answer>", engine=engine
    )
    listener = dspy.streaming.StreamListener("answer")
    streamed = dspy.streamify(dspy.Predict("question -> answer"), stream_listeners=[listener], async_streaming=False)
    *chunks, result = streamed(question="q")
    assert "".join(chunk.chunk for chunk in chunks) == result.answer == "final"


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_a_chat_endpoint_without_a_parser_and_the_grader(scripted, dialect):
    thought = f"{dialect.opens}Perhaps \\boxed{{5}}. No."
    server = scripted(by_phase(f"{thought}{dialect.closes}Three.", forced="\\boxed{3}"))
    lm = plain_lm(server)
    assert RRSModule()(problem="p", lm=lm).reflection.initial_answer == "3"
    assert extract_answer(thought) is None
    assert extract_answer(f"{thought}{dialect.closes}The answer is 3.") == "3"


def test_the_grader_reads_gpt_oss_without_its_special_tokens():
    assert extract_answer("analysisPerhaps \\boxed{5}. No.assistantfinalThe answer is 3.") == "3"
    assert extract_answer("analysisPerhaps \\boxed{5}") is None
    assert extract_answer("analysis shows \\boxed{5}") == extract_answer(f"{FINAL}\\boxed{{5}}<|return|>") == "5"


def test_a_model_that_thinks_only_when_asked_says_so(scripted, tmp_path, caplog):
    server = scripted(by_phase("a</think>\\boxed{1}"), model=speaker(tmp_path, published("deepseekv3_v5"), []))
    assert "thinks only when asked" in caplog.text
    caplog.clear()
    assert RRSModule()(problem="p", lm=connect(url=server.url, thinking=True)).answer == "2"
    assert server.asks[0].prompt.endswith("<think>") and connect(url=server.url, thinking=False) and not caplog.text


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
@settings(derandomize=True, max_examples=60, deadline=None)
@given(data=st.data())
def test_translation_gives_the_model_its_own_text_back(dialect, data):
    words = st.sampled_from(["a ", "<", "]", "<think>", "</think>", "\\boxed{1}"])
    thought, reply = ("".join(data.draw(st.lists(words, min_size=1, max_size=6))) for _ in range(2))
    text = data.draw(st.sampled_from([dialect.opens + thought + dialect.closes + reply, dialect.skips + reply]))
    assert dialect.to_model(dialect.from_model(text)).replace("\u2060", "") == text
