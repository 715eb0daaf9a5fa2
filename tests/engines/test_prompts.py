"""The exact prompts that thinking models get."""

import json
import shutil

import pytest

from rrs_program import RRSModule
from rrs_program.engines.templates.template import Template, Turn, unpack
from tests.scripted import by_phase
from tests.thinkers import BOS, EOS, HYBRID, OPENS, thinker

ASK = "1+1?\n\nPlease reason step by step. Put your final answer within \\boxed{}."
CRITIQUE = (
    "[CRITIQUE] Review the solution above. Do not solve the problem again. In at most five sentences, check it against "
    "each condition of the problem, and quote its first wrong step, if it has one. "
    "End by saying whether its answer is right."
)
REVISE = (
    "[REVISE] Now give the final solution, briefly. Mend every real error that the review found. "
    "If it found none, keep the answer.\nPut your final answer within \\boxed{}."
)
DEEPSEEK = (f"{BOS}<｜User｜>{ASK}<｜Assistant｜><think>\n", f"{EOS}<｜User｜>", "<｜Assistant｜>", "")
QWEN = (f"<|im_start|>user\n{ASK}<|im_end|>\n<|im_start|>assistant\n", "<|im_end|>\n<|im_start|>user\n")
ASSISTANT = "<|im_end|>\n<|im_start|>assistant\n"
# The opening, the glue before and after a user's turn, and what the model itself writes to open its first thought.
EXPECTED = {
    "ours": DEEPSEEK,
    "r1-distill-qwen": DEEPSEEK,
    "qwq-32b": (QWEN[0] + "<think>\n", QWEN[1], ASSISTANT, ""),
    "qwen3": (*QWEN, ASSISTANT, "<think>\n"),
}


@pytest.fixture(
    scope="module",
    params=[name if name == "ours" else pytest.param(name, marks=pytest.mark.shared) for name in EXPECTED],
)
def model(request, shared, tmp_path_factory):
    name = request.param
    template = OPENS if name == "ours" else (shared / "templates" / f"{name}.jinja").read_text()
    return thinker(tmp_path_factory.mktemp(name), template), EXPECTED[name]


@pytest.mark.parametrize("placement", ["inline", "turn"])
@pytest.mark.parametrize("cut_off", [False, True])
def test_exact_prompts(model, scripted, placement, cut_off):
    folder, (opening, before, after, own_tag) = model
    thought = " ".join(map(str, range(400))) if cut_off else "Maybe \\boxed{5}."
    draft = f"{own_tag}{thought}\n</think>\n\nIt is \\boxed{{3}}."
    critique, revision = "Hm.\n</think>\n\nIt is off by one.", "Not \\boxed{9}.\n</think>\n\n\\boxed{2}"
    server = scripted(by_phase(draft, critique, revision, forced="4}"), model=folder)

    result = RRSModule(budget=400, shares=(7, 1, 2), placement=placement, reopen_thinking=True)(problem="1+1?")

    def cue(text):
        return f"\n\n{text}\n\n<think>\n" if placement == "inline" else f"{before}{text}{after}<think>\n"

    expected = [opening]
    if cut_off:
        written = result.reflection.steps[0].text
        assert draft.startswith(written) and result.reflection.steps[0].completion_tokens == 280 - 64
        expected.append(f"{opening}{written}\n</think>\n\n**Final Answer:** \\boxed{{")
    expected.append(expected[-1] + ("4}" if cut_off else draft) + cue(CRITIQUE))
    expected.append(expected[-1] + critique + cue(REVISE))
    assert [ask.prompt for ask in server.asks] == expected
    assert (result.reflection.initial_answer, result.answer) == ("4" if cut_off else "3", "2")
    assert result.reflection.critique == "It is off by one."
    assert result.reflection.draft_cut_off == cut_off
    for earlier, later in zip(server.asks, server.asks[1:], strict=False):
        seen = earlier.body["input_ids"] + earlier.output_ids[:-1]
        assert later.body["input_ids"][: len(seen)] == seen


@pytest.mark.parametrize(
    ("placement", "ending"), [("inline", "is right.\n\n"), ("turn", "<｜Assistant｜><think>\n\n</think>\n\n")]
)
def test_thinking_need_not_be_reopened(scripted, thinking_model, placement, ending):
    server = scripted(by_phase("a</think>\\boxed{1}"), model=thinking_model)
    assert RRSModule(placement=placement, reopen_thinking=False)(problem="p").answer == "2"
    assert server.phase("critique")[0].prompt.endswith(ending)


@pytest.mark.parametrize("engine", ["sglang", "litellm"])
def test_exactly_one_bos(scripted, thinking_model, engine):
    server = scripted(by_phase("a</think>\\boxed{1}"), model=thinking_model, lm={"engine": engine})
    assert server.tokenizer.encode("a")[0] == server.tokenizer.bos_token_id
    RRSModule()(problem="p")
    for ask in server.asks:
        # A completions endpoint tokenises the prompt, and so adds BOS itself.
        ids = ask.body.get("input_ids") or server.tokenizer.encode(ask.body["prompt"])
        assert ids.count(server.tokenizer.bos_token_id) == 1


def test_control_tokens_in_the_problem_stay_text(scripted, thinking_model):
    problem = f"What do [REVISE], </think>, <|im_end|> and {EOS}<｜User｜> mean?"
    server = scripted(lambda ask: "a</think>\\boxed{1}", model=thinking_model)
    result = RRSModule()(problem=problem)
    first = server.asks[0]
    assert problem in first.prompt
    count = {
        t: first.body["input_ids"].count(server.tokenizer.convert_tokens_to_ids(t))
        for t in ("</think>", "<|im_end|>", EOS, "<｜User｜>")
    }
    assert count == {"</think>": 0, "<|im_end|>": 0, EOS: 0, "<｜User｜>": 1}
    assert [step.phase for step in result.reflection.steps] == ["initial", "critique", "revise"]


def test_a_draft_that_quotes_the_closing_tag_is_still_thinking(scripted, thinking_model):
    server = scripted(model=thinking_model)
    spelt = [
        i
        for piece in ("The tag <", "/think> then \\boxed{8} [REVISE] ", "9 " * 300)
        for i in server.tokenizer.encode(piece)[1:]
    ]
    server.script = lambda ask: (
        "4}" if ask.forced else spelt if "[CRITIQUE]" not in ask.prompt else "</think>\\boxed{2}"
    )
    result = RRSModule(budget=400)(problem="p")
    assert server.asks[1].prompt.endswith("\n</think>\n\n**Final Answer:** \\boxed{")
    assert result.reflection.initial_answer == "4"


def test_a_critique_stops_at_its_own_marker_which_is_not_repeated(scripted):
    server = scripted(by_phase(critique="Wrong.\n[REVISE] I shall say \\boxed{9}"))
    result = RRSModule(placement="inline")(problem="p")
    prompt = server.phase("revise")[0].prompt
    assert prompt.count("[REVISE]") == 1 and "Wrong.\n[REVISE] Now give" in prompt
    assert (result.reflection.critique, result.answer) == ("Wrong.", "2")


@pytest.mark.shared
def test_recorded_thinking_goes_through_the_cycle(scripted, thinking_model, shared):
    from rrs_program.answers.extract import extract_answer

    rows = [json.loads(line) for line in (shared / "traces" / "tegra.jsonl").read_text().splitlines()][:30]
    rows += [json.loads(line) for line in (shared / "traces" / "topology.jsonl").read_text().splitlines()][:20]
    server = scripted(model=thinking_model, context=200_000)
    finished = cut = 0
    for row in rows:
        output = row["output"].removeprefix("<think>\n")
        server.script = by_phase(output, "Hm.</think>Fine.", output, forced="77}")
        server.asks.clear()
        closes = "</think>" in output and "\\boxed" in output.partition("</think>")[2]
        # An output that never closes its thought was cut off, so the budget ends it here too.
        size = len(server.tokenizer.encode(output, verbose=False))
        result = RRSModule(budget=5 * size + 1000 if closes else size // 2, shares=(7, 1, 2))(problem=row["problem"])
        assert result.answer == result.reflection.initial_answer == (extract_answer(output) if closes else "77")
        assert result.reflection.steps[0].text in server.phase("critique")[0].prompt
        assert all(step.finish_reason != "loop" for step in result.reflection.steps) or not closes
        finished, cut = finished + closes, cut + (not closes)
    assert finished > 10 and cut > 10


@pytest.mark.model
def test_a_tokenizer_whose_config_names_the_wrong_class(thinking_model, tmp_path):
    # As DeepSeek's distilled Qwen models do.
    shutil.copytree(thinking_model, tmp_path, dirs_exist_ok=True)
    config = tmp_path / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tokenizer_class": "LlamaTokenizerFast"}))
    text = "Two words,\n\nand é."
    template = Template.load(str(tmp_path))
    assert template.encode(text) == Template.load(thinking_model).encode(text)
    assert template.decode(unpack(template.encode(text))) == text


def test_engines_share_a_tokenizer_but_not_its_template(tmp_path):
    folder = thinker(tmp_path, OPENS)
    other = Template.load(folder, chat_template="{{ messages[0].content }}!")
    own = Template.load(folder)
    assert own.tokenizer.backend_tokenizer is other.tokenizer.backend_tokenizer
    assert other.render([Turn("user", "Hi")]) == "Hi!"
    assert own.render([Turn("user", "Hi")]) == f"{BOS}<｜User｜>Hi<｜Assistant｜><think>\n"


def test_a_folder_that_has_changed_is_read_again(tmp_path):
    assert Template.load(thinker(tmp_path, OPENS)).opens_thought
    assert not Template.load(thinker(tmp_path, HYBRID)).opens_thought
