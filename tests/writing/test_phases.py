"""Budgets, forced answers and faults of the model."""

import enum
import operator
from typing import Literal

import dspy
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rrs_program import RRSError, RRSModule
from rrs_program.engines.repetition import is_looping
from rrs_program.errors import ContextError
from rrs_program.tasks.task import Task
from rrs_program.transcript import split_thought
from tests.scripted import by_phase

ENDLESS = " ".join(map(str, range(3000)))


def limits(server):
    return [ask.sampling["max_new_tokens"] for ask in server.asks]


def test_the_papers_cycle(scripted):
    server = scripted()
    result = RRSModule()(problem="p")
    reflection = result.reflection
    assert (reflection.initial_answer, reflection.critique, result.answer) == ("1", "It is wrong.", "2")
    assert reflection.changed and not reflection.notes
    assert [step.phase for step in reflection.steps] == ["initial", "critique", "revise"]
    sampling = server.asks[0].sampling
    assert (sampling["temperature"], sampling["top_p"]) == (0.6, 0.95) and "sampling_seed" not in sampling


def test_an_equivalent_answer_is_no_change(scripted):
    scripted(by_phase("\\boxed{0.5}", revise="\\boxed{\\frac{1}{2}}"))
    assert not RRSModule()(problem="p").reflection.changed


def test_unspent_tokens_roll_forward(scripted):
    server = scripted()
    draft, critique, _ = (
        s.completion_tokens for s in RRSModule(budget=1000, shares=(7, 1, 2))(problem="p").reflection.steps
    )
    assert limits(server) == [700 - 64, 800 - draft, 1000 - draft - critique - 64]


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    budget=st.integers(16, 700),
    shares=st.none() | st.tuples(*[st.integers(1, 9)] * 3),
    signature=st.sampled_from(["problem -> answer", "problem -> why, n: int"]),
    rounds=st.integers(1, 3),
    forks=st.integers(1, 3),
    adaptive=st.booleans(),
    extra=st.integers(0, 300),
)
def test_no_budget_is_ever_exceeded(scripted, budget, shares, signature, rounds, forks, adaptive, extra):
    answers = iter(range(1000))
    scripted(lambda ask: f"{next(answers)}}} {ENDLESS[:900]}" if ask.forced else ENDLESS[:2000])
    options = {"signature": signature, "budget": budget, "shares": shares, "rounds": rounds, "same": operator.eq}
    assert RRSModule(**options)(problem="p").reflection.tokens <= budget
    forked = RRSModule(**options, forks=forks, adaptive=adaptive, total_budget=budget + extra)
    assert forked(problem="p").reflection.tokens <= budget + extra


def test_a_draft_with_no_readable_answer_is_asked_for_one(scripted):
    scripted(by_phase("I wonder.\nI really do wonder about it"))
    reflection = RRSModule()(problem="p").reflection
    assert reflection.initial_answer == "7" and not reflection.draft_cut_off
    assert [step.forced for step in reflection.steps] == [False, True, False, False]
    assert reflection.notes == ("the draft's answer was forced",)


def test_a_model_that_ends_at_once_leaves_the_draft_standing(scripted):
    scripted(by_phase(critique="", revise="", forced=""))
    result = RRSModule()(problem="p")
    assert result.answer == "1" and not result.reflection.changed
    assert {"the critique was empty", "the revision was empty"} <= set(result.reflection.notes)
    assert "no revision gave a readable answer" in result.reflection.stopped


def test_no_answer_at_all_is_none(scripted):
    scripted(lambda ask: "")
    result = RRSModule("problem -> answer: int")(problem="p")
    assert result.answer is None and "no phase gave a readable answer" in result.reflection.notes


def test_a1_never_comes_from_the_critique_or_from_cut_off_thinking(scripted, thinking_model):
    script = by_phase("</think>\\boxed{1}", "</think>Surely \\boxed{5}.", "\\boxed{6} " + ENDLESS, forced="")
    scripted(script, model=thinking_model)
    assert RRSModule(budget=300, reopen_thinking=True)(problem="p").answer == "1"


def test_a_critique_cut_off_in_thought_is_made_to_conclude(scripted, thinking_model):
    script = by_phase("</think>\\boxed{1}", ENDLESS, "</think>\\boxed{2}", forced=" step 2 is wrong.")
    server = scripted(script, model=thinking_model)
    result = RRSModule(budget=400, reopen_thinking=True)(problem="p")
    assert result.reflection.critique.endswith("In short, step 2 is wrong.")
    assert server.phase("critique", forced=True)[0].prompt.endswith("</think>\n\nIn short,")


@pytest.mark.parametrize(("engine", "version"), [("sglang", "1.0.1"), ("sglang", "0.5.2"), ("litellm", "1.0.1")])
def test_a_loop_is_flagged_and_stopped_early(scripted, engine, version):
    scripted(by_phase("Let me check that again. " * 3000), version=version, lm={"engine": engine})
    reflection = RRSModule(budget=20000)(problem="p").reflection
    assert reflection.steps[0].finish_reason == "loop" and reflection.steps[0].completion_tokens <= 2048
    assert reflection.initial_answer == "7" and "the draft was stopped for repeating itself" in reflection.notes


@pytest.mark.parametrize(("engine", "version"), [("sglang", "1.0.1"), ("sglang", "0.5.2"), ("litellm", "1.0.1")])
def test_an_honest_long_list_is_not_flagged(scripted, engine, version):
    draft = "".join(f"n = {n}: not a solution.\n" for n in range(500)) + "\\boxed{1}"
    scripted(by_phase(lambda ask: ask.rest_of(draft)), version=version, lm={"engine": engine})
    step = RRSModule(budget=20000)(problem="p").reflection.steps[0]
    assert (step.text, step.finish_reason) == (draft, "stop") and step.completion_tokens > 4096


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(max_size=200), st.text(min_size=1, max_size=300), st.integers(0, 300))
def test_any_repeated_passage_is_a_loop(start, unit, cut):
    assert is_looping(start + unit * max(8, 3000 // len(unit)) + unit[:cut])
    assert not is_looping(start + "".join(f"{unit} {n}" for n in range(200)))


@settings(derandomize=True, max_examples=100)
@given(st.text(alphabet="ab <>/\n"), st.text(alphabet="ab <>/\n"), st.booleans())
def test_thought_and_reply_come_apart(thought, reply, opened):
    text = f"{'' if opened else '<think>'}{thought}"
    assert split_thought(f"{text}</think>{reply}", opened)[1:] == (reply, False)
    assert split_thought(text, opened)[1:] == ("", True)
    assert split_thought(reply) == ("", reply, False)


def test_the_context_shortens_the_budget(scripted):
    scripted(lambda ask: "7}" if ask.forced else ENDLESS, context=1000)
    reflection = RRSModule(shares=(7, 1, 2))(problem="p").reflection
    assert {step.phase for step in reflection.steps} == {"initial", "critique", "revise"}
    assert any(note.startswith("the context shortened the budget") for note in reflection.notes)


def test_a_phase_with_no_room_is_skipped_and_a0_kept(scripted):
    scripted(context=600)
    module = RRSModule()
    module.critique.signature = module.critique.signature.with_instructions(ENDLESS[:1500])
    result = module(problem="p")
    assert result.answer == "1" and "the critique was skipped: the context is full" in result.reflection.notes


def test_a_problem_longer_than_the_context(scripted):
    scripted(context=300)
    with pytest.raises(ContextError, match="too long"):
        RRSModule()(problem=ENDLESS)


class Mood(enum.Enum):
    GLAD = "glad"
    SAD = "sad"


class Point(pydantic.BaseModel):
    x: int
    y: int


class Review(dspy.Signature):
    """Answer in French."""

    text: str = dspy.InputField(desc="a review")
    tags: list[str] = dspy.InputField()
    mood: Mood = dspy.OutputField()
    where: Point = dspy.OutputField()
    stars: int = dspy.OutputField(ge=1, le=5)
    remark: str | None = dspy.OutputField()


def test_any_signature(scripted):
    reply = '<mood>Sad</mood>\n<where>{"x": 1, "y": 2}</where>\n<stars>%d</stars>'
    forced = {"<stars": ">4</stars>", "<remark>": "null</remark>"}

    def script(ask):
        phases = by_phase(reply % 2, "Verdict: incorrect", reply % 9)
        return forced.get(ask.prompt.rpartition("\n")[2]) or phases(ask)

    server = scripted(script)
    result = RRSModule(Review)(text="Bof.", tags=["a", "b"])
    assert (result.mood, result.where, result.stars, result.remark) == (Mood.SAD, Point(x=1, y=2), 4, None)
    assert result.reflection.initial_answer["stars"] == 2 and result.reflection.changed
    assert 'Answer in French.\n\ntext (a review): Bof.\n\ntags: ["a", "b"]' in server.asks[0].prompt
    assert "1. `mood` (one of glad, sad)" in server.asks[0].prompt


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (int, "\\boxed{1{,}250}", 1250),
        (int, "\\boxed{2.5}", None),
        (int, "\\boxed{12 + 30}", None),
        (float, "\\boxed{-\\frac{1}{4}}", -0.25),
        (float, "\\boxed{3/4}", 0.75),
        (bool, "\\boxed{\\text{False}}", False),
        (Literal["yes", "no"], "\\boxed{\\text{No}}", "no"),
        (str, "<answer>Paris</answer>", "Paris"),
        (list[int], 'So: {"answer": [1, 2]}', [1, 2]),
        (dspy.Code, "```python\nprint('```x```')\n```", "print('```x```')"),
    ],
)
def test_typed_answers(kind, reply, value):
    task = Task(dspy.Signature({"q": (str, dspy.InputField()), "answer": (kind, dspy.OutputField())}))
    answer = task.answer(task.format.read(reply))
    assert (answer.code if kind is dspy.Code else answer) == value


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(["<a>", "</a>", "<b>", "</b>", "{", "}", '"a":', "[", "1", "\\boxed{", "x", "\n"])))
def test_any_reply_is_read_as_the_right_type_or_not_at_all(pieces):
    for signature in ("q -> a: int", "q -> a: list[int], b: float"):
        values = Task(signature).format.read("".join(pieces))
        assert values is None or isinstance(values["a"], list if "list" in signature else int)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: RRSModule("q -> reflection"), "cannot be named `reflection`"),
        (lambda: RRSModule(budget=0), "budget=0"),
        (lambda: RRSModule(placement="up"), "'inline' or 'turn'"),
        (lambda: RRSModule(total_budget=100), "below the budget"),
        (lambda: RRSModule()(problem=" "), "the problem is empty"),
        (lambda: RRSModule()(question="q"), "`problem` is missing"),
        (lambda: RRSModule()(problem="\ud800"), "not valid Unicode"),
        (lambda: RRSModule()(problem="q"), "no LM is set"),
    ],
)
def test_clear_refusals(make, cause):
    with pytest.raises(RRSError, match=cause):
        make()


def test_a_result_shows_itself_in_a_notebook_as_text(scripted):
    scripted(by_phase(critique="<script>alert(1)</script>"))
    page = RRSModule()(problem="p")._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
def test_a_revision_may_speak_of_the_critique_but_starts_no_new_one(scripted, thinking_model, engine):
    revision = "The [CRITIQUE] suggests \\boxed{5}. No.</think>\\boxed{2}\n[CRITIQUE] Or \\boxed{9}"
    scripted(by_phase("a</think>\\boxed{1}", "b</think>No.", revision), model=thinking_model, lm={"engine": engine})
    assert RRSModule()(problem="p").answer == "2"


def test_a_forced_answer_keeps_an_optional_last_field(scripted):
    scripted(lambda ask: "1</a>\n<b>2</b>" if ask.forced else "Hm.", lm={"engine": "litellm"})
    assert RRSModule("q -> a: int, b: int | None")(q="q").b == 2
