"""A whole program, compared with its reflection off and on."""

import itertools
import re
import threading
from collections import Counter, OrderedDict

import dspy
import pydantic
import pytest
import tqdm

from rrs_program import RRSError, RRSModule, connect, evaluate, regrade
from rrs_program.evaluation.runs import Run

QUIET = {"track": False, "progress": False}
EXAMPLES = [dspy.Example(question=f"Question {n}", total=3).with_inputs("question") for n in range(16)]


class Pipeline(dspy.Module):
    def __init__(self):
        super().__init__()
        self.rewrite = dspy.Predict("question -> query")
        self.find = RRSModule("query -> count: int", budget=256)
        self.steps = {"add": RRSModule("count: int -> total: int", budget=256)}
        self.index = threading.Lock()  # As a connection or an index: it cannot be copied.

    def forward(self, question):
        count = self.find(query=self.rewrite(question=question).query).count
        return dspy.Prediction(total=self.steps["add"](count=count + 100).total, count=count)


def script():
    """The rewrite is new each time. Only the first module's revision changes anything."""
    fresh = itertools.count()

    def reply(ask):
        if "</query>" in ask.prompt:
            return f"<query>search {next(fresh)}</query>"
        if ask.phase == "critique":
            return "Look again."
        if "search" in ask.prompt:
            return "\\boxed{2}" if ask.phase == "revise" else "\\boxed{1}"
        return f"\\boxed{{{int(re.search(r'10([12])', ask.prompt)[1]) + 1}}}"

    return reply


def kinds(server):
    return Counter("call" if "</query>" in ask.prompt else ask.phase for ask in server.asks)


def test_it_says_which_module_earns_its_tokens_on_shared_calls_and_drafts(scripted, tmp_path):
    server, program = scripted(script(), lm={"prices": (1, 2)}), Pipeline()
    summary = evaluate(EXAMPLES, tmp_path, program=program, **QUIET)
    scores = {row.arm: row.pass_at_1.value for row in summary.rows}
    assert scores == {"base-forced": 0, "rrs": 1, "rrs-only:find": 1, "rrs-only:steps[add]": 0}
    assert summary.verdict.outcome == "helps" and not summary.warnings
    assert [(module.module, module.outcome) for module in summary.modules] == [
        ("find", "helps"),
        ("steps[add]", "cannot_tell"),
    ]
    assert "Reflection in find earns its tokens" in repr(summary) and summary.modules[0].tokens > 0
    # The second module has two inputs, so two drafts.
    assert kinds(server) == {"call": 16, "initial": 48, "critique": 48, "revise": 48}
    assert summary.tokens_spent == sum(len(ask.output_ids) for ask in server.asks) and summary.cost > 0
    run = Run(tmp_path)
    off = next(result for result in run.results() if result.method == "base-forced")
    assert [step.phase for step in off.steps] == ["call", "initial", "initial"]
    assert "search" in run.steps(off)[0].text and off.outputs == {"total": 2, "count": 1}
    assert program.find.settings.rounds == 1 and program.find(query="search").count == 2

    asked = len(server.asks)
    (tmp_path / "results.jsonl").unlink()
    resumed = evaluate(EXAMPLES, tmp_path, program=Pipeline(), **QUIET)
    for row in (*resumed.rows, *summary.rows):
        row.seconds = None
    assert resumed.to_dict() == summary.to_dict()
    assert len(server.asks) == asked
    again = regrade(tmp_path, metric=lambda example, prediction: prediction.count < 2, **QUIET)
    assert again.verdict.outcome == "hurts"


def test_with_reflection_off_a_module_is_base_forced(scripted, tmp_path):
    server = scripted(lambda ask: "4}" if ask.forced else " ".join(f"word{n * 7919 % 997}" for n in range(300)))
    plain = evaluate(
        "practice", tmp_path / "a", methods=["base-forced"], limit=1, budget=200, shares=(7, 1, 2), **QUIET
    )
    requests = [(ask.prompt, ask.sampling["max_new_tokens"]) for ask in server.asks]
    server.asks.clear()
    whole = evaluate("practice", tmp_path / "b", program=RRSModule(), limit=1, budget=200, shares=(7, 1, 2), **QUIET)
    assert len(requests) == 3 and set(requests) < {(ask.prompt, ask.sampling["max_new_tokens"]) for ask in server.asks}
    assert whole.rows[0].tokens == plain.rows[0].tokens and whole.rows[1].flips and not whole.modules


def test_threads_repeated_calls_and_a_predictors_own_model_are_all_recorded(scripted, tmp_path, monkeypatch):
    # Each `dspy.Parallel` empties this set without its lock, and another one that is just starting then raises.
    monkeypatch.setattr(tqdm.tqdm._instances, "clear", lambda: None)
    other, server = scripted(script()), scripted(script())

    class Fan(dspy.Module):
        def __init__(self):
            super().__init__()
            self.rewrite, self.find = dspy.Predict("question -> query"), RRSModule("query -> count: int")
            self.rewrite.lm = connect(url=other.url)

        def forward(self, question):
            queries = [self.rewrite(question=question).query for _ in range(2)]
            found = dspy.Parallel(disable_progress_bar=True)([(self.find, {"query": query}) for query in queries])
            return dspy.Prediction(total=sum(one.count for one in found) - 1)

    summary = evaluate(EXAMPLES[:1], tmp_path, program=Fan(), **QUIET)
    assert kinds(other) == {"call": 2} and kinds(server) == {"initial": 2, "critique": 2, "revise": 2}
    assert [row.pass_at_1.value for row in summary.rows] == [0, 1]
    assert not any(result.untraced_tokens for result in Run(tmp_path).results())


def test_an_asynchronous_program_shares_its_calls(scripted, tmp_path):
    class Awaited(dspy.Module):
        def __init__(self):
            super().__init__()
            self.rewrite, self.find = dspy.Predict("question -> query"), RRSModule("query -> total: int")

        async def aforward(self, question):
            return await self.find.acall(query=(await self.rewrite.acall(question=question)).query)

    server = scripted(script())
    evaluate(EXAMPLES[:2], tmp_path, program=Awaited(), samples=2, **QUIET)
    assert kinds(server) == {"call": 4, "initial": 4, "critique": 4, "revise": 4}


def test_a_program_that_trips_over_one_example_does_not_end_the_run(scripted, tmp_path):
    class Brittle(Pipeline):
        def forward(self, question):
            return super().forward(question) if question != "Question 1" else 1 / 0

    scripted(script())
    summary = evaluate(EXAMPLES[:3], tmp_path, program=Brittle(), **QUIET)
    assert [(row.scored, row.errors) for row in summary.rows] == [(2, 1)] * 4
    assert any("ZeroDivisionError" in warning for warning in summary.warnings)


class Hidden(dspy.Module):
    def __init__(self):
        super().__init__()
        self.find = RRSModule("query -> total: int")
        self.tool = lambda question: self.find(query=f"search {question}")

    def forward(self, question):
        return self.tool(question)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"program": dspy.ChainOfThought("question -> total")}, "no RRSModule"),
        ({"program": Pipeline}, "an instance of dspy.Module"),
        ({"program": Pipeline(), "methods": ["vote"]}, "no variants, and no methods"),
        ({"program": Pipeline(), "verifier": bool}, "its own `verifier`"),
        ({"program": Pipeline(), "problems": [dspy.Example(question="q", total=1)]}, "with_inputs"),
        (
            {"program": Pipeline(), "signature": "question -> sum: int", "problems": [{"question": "q", "sum": 1}]},
            "no `sum`",
        ),
        ({"program": Hidden()}, "cannot be switched off"),
    ],
)
def test_what_cannot_be_compared_is_refused(scripted, tmp_path, options, cause):
    scripted(script())
    with pytest.raises(RRSError, match=cause):
        evaluate(**{"problems": EXAMPLES[:1], "out": tmp_path} | options | QUIET)


def test_a_changed_program_is_another_experiment(scripted, tmp_path):
    scripted(script())
    evaluate(EXAMPLES[:1], tmp_path, program=Pipeline(), **QUIET)

    class Other(Pipeline):
        def forward(self, question):
            return dspy.Prediction(total=3)

    Other.__name__ = "Pipeline"
    with pytest.raises(RRSError, match="another program"):
        evaluate(EXAMPLES[:1], tmp_path, program=Other(), **QUIET)


def test_modules_in_any_kind_of_dict_are_copied(scripted, tmp_path):
    scripted(script())
    program = Pipeline()
    program.steps = OrderedDict(program.steps)
    summary = evaluate(EXAMPLES[:2], tmp_path, program=program, **QUIET)
    assert [row.pass_at_1.value for row in summary.rows[:2]] == [0, 1] and program.steps["add"].settings.rounds == 1


def test_a_limit_of_cost_refuses_a_model_that_turns_out_to_have_no_price(scripted, tmp_path):
    other = scripted(script()).lm

    class Elsewhere(Pipeline):
        def forward(self, question):
            with dspy.context(lm=other):
                self.rewrite(question=question)
            return super().forward(question)

    scripted(script(), lm={"prices": (1, 2)})
    with pytest.raises(RRSError, match=r"price of .* is unknown"):
        evaluate(EXAMPLES[:2], tmp_path, program=Elsewhere(), max_cost=5, **QUIET)


class Item(pydantic.BaseModel):
    total: int


def test_a_programs_typed_output_is_regraded_with_its_type(scripted, tmp_path):
    class Typed(Pipeline):
        def forward(self, question):
            return dspy.Prediction(item=Item(total=super().forward(question).total))

    scripted(script())
    examples = [dspy.Example(question="Question", item=Item(total=3)).with_inputs("question")]
    options = {"metric": lambda example, prediction: example.item == prediction.item, **QUIET}
    before = evaluate(examples, tmp_path, program=Typed(), **options)
    with pytest.raises(RRSError, match="types of your own"):
        regrade(tmp_path, **options)
    signature = dspy.make_signature("question -> item: Item", custom_types={"Item": Item})
    after = regrade(tmp_path, signature=signature, **options)
    assert [row.pass_at_1.value for row in after.rows] == [row.pass_at_1.value for row in before.rows] == [0, 1, 1, 0]
