"""Requests that a user's program or metric makes for itself, and grades that may change between sittings."""

import json
from contextlib import suppress

import dspy
import pytest
from pydantic import BaseModel

from rrs_program import RRSError, RRSModule, evaluate, priced, regrade
from rrs_program.evaluation.runs import Run
from tests.scripted import Scripted, by_phase, plain_lm

QUIET = {"track": False, "progress": False}
TASK = {"signature": "text -> size: int", **QUIET}
SIZES = [dspy.Example(text=f"Text {n}.", size=2, tags=["a"]).with_inputs("text") for n in range(6)]
DOLLAR_A_TOKEN = (0, 1e6)


def same(example, prediction):
    return example.size == prediction.size


def scores(folder):
    return sorted((result.arm, result.value) for result in Run(folder).results())


@pytest.fixture
def judge():
    """A second server, which says Yes in two tokens."""
    with Scripted(lambda ask: "Yes") as server:
        server.lm = priced(plain_lm(server, num_retries=0), DOLLAR_A_TOKEN)
        yield server


class Careful(dspy.Module):
    """It answers 0 if anything goes wrong."""

    def __init__(self, ask):
        self.ask = ask
        self.size = RRSModule("text -> size: int")

    def forward(self, text):
        with suppress(Exception):
            self.ask(text)
            return dspy.Prediction(size=self.size(text=text).size)
        return dspy.Prediction(size=0)


@pytest.mark.parametrize(("down", "status"), [("the run's model", 503), ("another", 503), ("another", 404)])
def test_a_failure_that_the_program_catches_is_an_error_to_retry(scripted, judge, tmp_path, down, status):
    server = scripted(lm={"num_retries": 0})
    program = Careful(lambda text: judge.lm(text))
    failing, script = (server, server.script) if down == "the run's model" else (judge, judge.script)
    failing.script = lambda ask: script(ask) if ask.phase == "initial" and failing is server else status
    summary = evaluate(SIZES[:2], tmp_path, program=program, metric=same, **QUIET)
    assert (summary.rows[-1].errors, summary.rows[-1].scored, summary.verdict.outcome) == (2, 0, "none")
    failing.script = script
    assert evaluate(SIZES[:2], tmp_path, program=program, metric=same, **QUIET).verdict.difference == 1


def test_any_model_that_a_program_asks_is_shared_priced_and_limited(scripted, judge, tmp_path):
    scripted(lm={"prices": (0, 0)})
    options = {"program": Careful(lambda text: judge.lm(text, n=2)), "metric": same, "concurrency": 1, **QUIET}
    part = evaluate(SIZES, tmp_path, max_cost=8, **options)
    assert (part.cost, [(row.scored, row.cost) for row in part.rows]) == (8, [(1, 4), (1, 4)])
    assert evaluate(SIZES, tmp_path, **options).cost == 24 == 2 * len(judge.asks)


def test_two_models_of_one_name_do_not_share_a_reply(scripted, judge, tmp_path):
    def sized_by(lm):
        predictor = dspy.Predict("text -> size: int")
        predictor.lm = lm
        return predictor

    server = scripted(lambda ask: "<size>2</size>")
    judge.script = lambda ask: "<size>3</size>"
    evaluate(SIZES[:1], tmp_path, methods={"a": sized_by(plain_lm(server)), "b": sized_by(judge.lm)}, **TASK)
    assert scores(tmp_path) == [("a", 1), ("b", 0)]


def test_each_call_of_a_metric_or_a_method_sees_the_original(scripted, tmp_path):
    class Greedy(dspy.Module):
        def forward(self, items):
            return dspy.Prediction(size=len([items.pop() for _ in list(items)]))

    def destructive(example, prediction):
        right = example.tags.pop() == "a" and len(example["items"]) == 2 == prediction.size
        example.size = prediction.size = -1
        return right

    scripted(by_phase(initial="\\boxed{2}", critique="Verdict: incorrect", revise="\\boxed{3}"))
    examples = [dspy.Example(items=[1, 2], size=2, tags=["a"])]
    methods = ["rrs", "base-forced", ("one", Greedy()), ("two", Greedy())]
    options = {"metrics": {"first": destructive, "second": destructive}, "signature": "items: list -> size: int"}
    evaluate(examples, tmp_path, methods=methods, **options, **QUIET)
    assert scores(tmp_path) == [("base-forced", 1), ("one", 1), ("rrs", 0), ("two", 1)]
    assert all(result.scores["first"] == result.scores["second"] for result in Run(tmp_path).results())
    assert examples[0].toDict() == {"items": [1, 2], "size": 2, "tags": ["a"]}


def test_a_setting_that_the_metric_reads_changes_the_stored_grades_too(scripted, tmp_path, caplog):
    setting = {"tolerance": 0}

    def near(example, prediction):
        return abs(example.size - prediction.size) <= setting["tolerance"]

    server = scripted()
    evaluate(SIZES[:2], tmp_path, metric=near, methods=["base", "rrs"], **TASK)
    evaluate(SIZES[:2], tmp_path, metric=near, methods=["base", "rrs"], **TASK)
    assert scores(tmp_path) == [("base", 0)] * 2 + [("rrs", 1)] * 2 and "no longer" not in caplog.text
    setting["tolerance"] = 1
    server.asks.clear()
    evaluate([SIZES[0].copy(id="new")], tmp_path, metric=near, methods=["base-forced"], **TASK)
    assert scores(tmp_path) == [("base", 1)] * 2 + [("base-forced", 1)] + [("rrs", 1)] * 2
    assert len(server.asks) == 1 and "no longer gives 4 of the stored answers" in caplog.text


def test_an_output_that_json_cannot_hold_is_made_again_from_the_stored_replies(scripted, tmp_path):
    class Box(BaseModel):
        size: int

    class Boxing(dspy.Module):
        def __init__(self):
            self.size = RRSModule("text -> size: int")

        def forward(self, text):
            return dspy.Prediction(size=0, box=Box(size=self.size(text=text).size))

    wanted = [2]
    server = scripted()
    options = {"program": Boxing(), "metric": lambda _, prediction: prediction.box.size == wanted[0], **QUIET}
    assert evaluate(SIZES[:1], tmp_path, **options).verdict.difference == 1
    wanted[0] = 1
    server.asks.clear()
    assert evaluate(SIZES[:1], tmp_path, **options).verdict.difference == -1 and not server.asks


def test_a_resume_gives_the_metric_what_the_method_gave(scripted, tmp_path, caplog):
    class Loose(dspy.Module):
        def forward(self, text):
            return dspy.Prediction(size="2")

    scripted()
    for count in (1, 2):
        evaluate(SIZES[:count], tmp_path, methods={"loose": Loose()}, metric=same, **TASK)
    assert scores(tmp_path) == [("loose", 0)] * 2 and "no longer" not in caplog.text


def test_a_metric_that_fails_on_a_resume_changes_nothing(scripted, tmp_path):
    setting = {"size": 2}
    scripted()
    options = {"metric": lambda _, prediction: prediction.size == setting["size"], **TASK}
    evaluate(SIZES[:1], tmp_path, **options)
    before = (tmp_path / "results.jsonl").read_text()
    setting.clear()
    with pytest.raises(RRSError, match=r"now fails on problem 0 .*KeyError.*no grade was changed"):
        evaluate(SIZES[:2], tmp_path, **options)
    assert (tmp_path / "results.jsonl").read_text() == before


def judged_by(judge, setting):
    def metric(example, prediction):
        with suppress(Exception):
            return judge.lm(f"{setting['ask']} {example.text} {prediction.size}") == ["Yes"]
        return False

    return metric


def test_a_judge_is_counted_limited_and_not_paid_twice(scripted, judge, tmp_path):
    scripted(lm={"prices": (0, 0)})
    setting = {"ask": "Right?"}
    options = {"metric": judged_by(judge, setting), "concurrency": 1, **TASK}
    part = evaluate(SIZES, tmp_path, max_cost=6, **options)
    assert (part.cost, part.metric_cost, part.rows[-1].scored, part.rows[-1].errors) == (6, 6, 1, 0)
    assert "limit" in part.stopped and "The metric's own requests generated 6 tokens, for $6.00." in repr(part)
    whole = evaluate(SIZES, tmp_path, **options)
    assert whole.cost == 24 == 2 * len(judge.asks) and {value for _, value in scores(tmp_path)} == {1}
    assert "Right?" not in (tmp_path / "transcripts.jsonl").read_text()

    judge.script = lambda ask: "No"
    setting["ask"] = "Quite right?"
    with pytest.raises(RRSError, match=r"limit of \$26 is too low; no grade was changed"):
        evaluate(SIZES, tmp_path, max_cost=26, **options)
    assert len(judge.asks) == 13
    assert {value for _, value in scores(tmp_path)} == {1}
    assert evaluate(SIZES, tmp_path, **options).cost == 48 and {value for _, value in scores(tmp_path)} == {0}

    judge.script = lambda ask: "Yes"
    assert regrade(tmp_path, metric=options["metric"], progress=False).metric_cost == 72
    assert evaluate(SIZES, tmp_path, **options).cost == 72 and {value for _, value in scores(tmp_path)} == {1}


def test_a_judge_of_unknown_price_allows_no_limit(scripted, judge, tmp_path):
    scripted(lm={"prices": (0, 0)})
    judge.lm = priced(judge.lm, None)
    with pytest.raises(RRSError, match="price of hosted_vllm/m is unknown"):
        evaluate(SIZES, tmp_path, metric=judged_by(judge, {"ask": ""}), max_cost=5, concurrency=1, **TASK)
    assert len(judge.asks) == 1


def test_a_failure_that_the_metric_catches_is_no_grade(scripted, judge, tmp_path):
    scripted()
    judge.script = lambda ask: 503
    summary = evaluate(SIZES[:1], tmp_path, metric=judged_by(judge, {"ask": ""}), **TASK)
    assert [(row.scored, row.errors) for row in summary.rows] == [(0, 1)] * 3


@pytest.mark.parametrize("whose", ["the run's", "a program's", "the metric's"])
def test_another_model_behind_a_plain_lm_stops_the_run(scripted, judge, tmp_path, whose):
    server = scripted()
    options = {
        "the run's": {"lm": plain_lm(server), "metric": same},
        "a program's": {"program": Careful(lambda text: judge.lm(text)), "metric": same},
        "the metric's": {"metric": judged_by(judge, {"ask": ""})},
    }[whose]
    evaluate(SIZES[:1], tmp_path, **options, **TASK)
    before = scores(tmp_path)
    changed = server if whose == "the run's" else judge
    name, changed.model = changed.model, "maker/other"
    with pytest.raises(RRSError, match=rf"now answered by \S*maker/other, and no longer by \S*{name}"):
        evaluate(SIZES[:2], tmp_path, **options, **TASK)
    stored = tmp_path / ("metric.jsonl" if whose == "the metric's" else "transcripts.jsonl")
    assert scores(tmp_path) == before
    assert {json.loads(line)["problem_id"] for line in stored.read_text().splitlines()} == {"0"}
    changed.model = name
    assert evaluate(SIZES[:2], tmp_path, **options, **TASK).verdict.complete
