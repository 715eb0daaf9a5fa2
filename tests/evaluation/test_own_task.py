"""A user's own signature and metric, from `evaluate` to the verdict."""

import enum
import json
import re
import sqlite3
import threading
from contextlib import closing
from pathlib import Path
from typing import Literal

import dspy
import pydantic
import pytest

import rrs_program
from rrs_program import Check, RRSError, RRSModule, evaluate, regrade
from rrs_program.evaluation.methods import METHODS, THINKING
from rrs_program.evaluation.runs import Run
from tests.scripted import by_phase

QUIET = {"track": False, "progress": False}
SQL = "question, tables -> sql"
QUERIES = [
    dspy.Example(question=f"How many orders are above {n}?", tables="orders(total)", sql=sql)
    for n in range(12)
    for sql in [f"SELECT count(*) FROM orders WHERE total > {n}"]
]
NUMBERS = [dspy.Example(text=f"Item {n}.", size=n) for n in range(12)]


def rows(sql):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE orders(total)")
        database.executemany("INSERT INTO orders VALUES (?)", [(n,) for n in range(20)])
        return database.execute(sql).fetchall()


def runs(inputs, prediction):
    try:
        rows(prediction.sql)
    except sqlite3.Error as error:
        return Check(False, str(error))
    return True


def same_rows(example, prediction, trace=None):
    return bool(runs({}, prediction)) and rows(prediction.sql) == rows(example.sql)


def number(ask):
    return int(re.search(r"(?:above|Item) (\d+)", ask.prompt)[1])


def mends_sql():
    return by_phase(
        "<sql>SELECT count(*) FROM sales</sql>",
        revise=lambda ask: f"<sql>select COUNT(total) from orders where {number(ask)} < total</sql>",
    )


def row(summary, arm):
    return next(row for row in summary.rows if row.arm == arm)


def test_text_to_sql_is_graded_by_the_users_metric_and_resumes_without_a_request(scripted, tmp_path):
    server = scripted(mends_sql())
    options = {"signature": SQL, "metric": same_rows, "verifier": runs, **QUIET}
    summary = evaluate(QUERIES, tmp_path, **options)
    assert summary.verdict.outcome == "helps" and not summary.scores
    assert [row.pass_at_1.value for row in summary.rows] == [0, 0, 1]
    assert row(summary, "rrs").flips["finished"].fixed == 12 == len(server.phase("initial"))
    assert all("no such table: sales" in ask.cue for ask in server.phase("critique"))
    problem = next(Run(tmp_path).problems())
    assert problem.input_fields == {"question": QUERIES[0].question, "tables": "orders(total)"}
    assert problem.other_fields == {"sql": QUERIES[0].sql}
    asked = len(server.asks)
    assert evaluate(QUERIES, tmp_path, **options).to_dict() == summary.to_dict()
    assert len(server.asks) == asked


def test_gold_fields_reach_no_prompt_verifier_join_or_program(scripted, thinking_model, tmp_path):
    server = scripted(
        lambda ask: f"Hm.</think><label>spam</label><why>Reason {len(server.asks)}. Verdict: incorrect</why>",
        model=thinking_model,
    )
    # An example's own idea of its inputs must not widen the signature's.
    examples = [
        dspy.Example(
            text=f"Mail {n}", label="SECRET-1", why="SECRET-2", note="SECRET-3", problem="SECRET-4"
        ).with_inputs("text", "note")
        for n in range(2)
    ]
    seen, graded = [], []

    class Mine(dspy.Module):
        def forward(self, **inputs):
            seen.append(inputs)
            return dspy.Prediction(label="spam", why="")

    def verifier(inputs, prediction):
        seen.append(("verifier", inputs, prediction.toDict()))
        return True

    def same(one, other):
        seen.append(("join", one, other))
        return one == other

    def metric(example, prediction):
        graded.append(example.note)
        return dspy.Prediction(score=0, feedback=f"It should be {example.label}.")

    options = {"signature": "text -> label, why", "metric": metric, "verifier": verifier, "same": same}
    methods = [*METHODS, ("mine", Mine())]
    summary = evaluate(examples, tmp_path, methods=methods, forks=2, rounds=2, samples=2, budget=512, **options | QUIET)
    assert set(THINKING) < {row.method for row in summary.rows} and summary.verdict.complete
    assert {entry[0] if isinstance(entry, tuple) else "program" for entry in seen} == {"verifier", "join", "program"}
    assert set(graded) == {"SECRET-3"} and server.phase("revise")
    assert "SECRET" not in repr(seen) + repr([(ask.prompt, ask.body) for ask in server.asks])


class Mood(enum.Enum):
    GLAD = "glad"
    SAD = "sad"


class Person(pydantic.BaseModel):
    name: str
    age: int


class Extract(dspy.Signature):
    text: str = dspy.InputField()
    reasons: str = dspy.OutputField()
    person: Person = dspy.OutputField()
    mood: Mood = dspy.OutputField()
    size: Literal["S", "L"] = dspy.OutputField()


def extraction(age):
    return f'<reasons>So.</reasons><person>{{"age": "{age}", "name": "ada"}}</person><mood>Glad</mood><size>l</size>'


def test_without_a_metric_typed_outputs_compare_by_value_and_regrade_with_their_types(scripted, tmp_path):
    scripted(by_phase(extraction(35), revise=extraction(36)))
    examples = [
        dspy.Example(text="Ada", person=Person(name="Ada", age=36), mood=Mood.GLAD, size="L"),
        {"text": "Again", "person": {"name": "Ada", "age": 35}, "mood": "glad", "size": "L"},
    ]
    summary = evaluate(examples, tmp_path, signature=Extract, **QUIET)
    assert vars(row(summary, "rrs").flips["finished"]) == {"wrong": 1, "fixed": 1, "right": 1, "broke": 1}

    def older(example, prediction):
        return prediction.person.age > example.person.age - 1 and prediction.mood is Mood.GLAD

    with pytest.raises(RRSError, match="types of your own"):
        regrade(tmp_path, metric=older, **QUIET)
    again = regrade(tmp_path, signature=Extract, metric=older, **QUIET)
    assert [row.pass_at_1.value for row in again.rows] == [0.5, 0.5, 1]


@pytest.mark.parametrize(
    ("examples", "signature", "cause"),
    [
        (QUERIES, SQL, "the gold `sql` is code.*give a metric"),
        ([{"problem": "How many?", "gold": QUERIES[0].sql}], None, "the gold answer is code.*give a metric"),
        (
            [{"text": "a", "gist": "The firm lost much money in the spring and then made more"}],
            "text -> gist",
            "free text",
        ),
        ([{"text": "a", "label": "b"}], "text -> topic", "no gold `topic`"),
        ([{"text": "a", "size": "big"}], "text -> size: int", "'big' does not fit its type"),
        ([{"txt": "a", "size": 1}], "text -> size: int", "the input `text` is missing.*txt"),
        (QUERIES, None, "give a signature"),
    ],
)
def test_what_cannot_be_graded_is_refused_before_any_request(scripted, tmp_path, examples, signature, cause):
    server = scripted()
    with pytest.raises(RRSError, match=cause):
        evaluate(examples, tmp_path / "run", signature=signature, **QUIET)
    assert not server.asks and not (tmp_path / "run").exists()


def test_an_input_that_the_model_would_not_see_is_refused(scripted, tmp_path):
    scripted()
    examples = [example.with_inputs("question", "tables") for example in QUERIES]
    with pytest.raises(RRSError, match="`tables`, which the model would not see"):
        evaluate(examples, tmp_path, metric=same_rows, **QUIET)


def test_a_metric_alone_grades_the_usual_problems(scripted, tmp_path):
    scripted(by_phase("\\boxed{1}", revise="\\boxed{\\frac{4}{2}}"))
    examples = [dspy.Example(question="One and one?", answer="2").with_inputs("question")]
    summary = evaluate(examples, tmp_path, metric=rrs_program.metric, **QUIET)
    assert [row.pass_at_1.value for row in summary.rows] == [0, 0, 1]


async def asynchronous(example, prediction):
    return prediction.size / 4


@pytest.mark.parametrize(
    "metric",
    [
        lambda example, prediction: prediction.size / 4,
        lambda example, prediction, trace: {"score": prediction.size / 4},
        lambda gold, pred, trace, pred_name, pred_trace: dspy.Prediction(score=pred.size / 4, feedback="Small."),
        lambda example, prediction, trace=None: Check(score=prediction.size / 4),
        asynchronous,
    ],
)
def test_each_kind_of_metric_gives_a_score(scripted, tmp_path, metric):
    scripted()
    summary = evaluate(NUMBERS[:2], tmp_path, signature="text -> size: int", metric=metric, **QUIET)
    assert summary.measure == "Score" and [row.pass_at_1.value for row in summary.rows] == [0.25, 0.25, 0.5]
    assert "rrs scores +25.0 points" in summary.verdict.sentence


def test_scores_beyond_one_are_shown_as_they_are(scripted, tmp_path):
    scripted(by_phase("\\boxed{3}", revise="\\boxed{10}"))
    summary = evaluate(NUMBERS, tmp_path, signature="text -> size: int", metric=lambda e, p: p.size, **QUIET)
    assert summary.verdict.sentence.startswith("Reflection helps: rrs scores +7 against base-forced on 12 problems")
    assert summary.scale == (0, 10) and summary.verdict.low < 7 < summary.verdict.high <= 10
    assert row(summary, "rrs").flips["finished"].fixed == 12


def test_no_answer_is_not_the_best_score_when_scores_are_errors_below_zero(scripted, tmp_path):
    scripted(by_phase("No idea.", revise="\\boxed{13}", forced="none}"))
    summary = evaluate(NUMBERS, tmp_path, signature="text -> size: int", metric=lambda e, p: e.size - p.size, **QUIET)
    assert [row.pass_at_1.value for row in summary.rows] == pytest.approx([-13, -13, -7.5])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "raised KeyError: 'x'"),
        ("hang", "still running after 0.3 s"),
        ("none", "returned None"),
        ("nan", "nan"),
    ],
)
def test_a_failing_metric_is_an_error_that_a_resume_retries_without_a_request(scripted, tmp_path, fault, cause):
    server, faults, released = scripted(), [fault], threading.Event()

    def metric(example, prediction):
        if not faults or example.size:
            return prediction.size == 2
        if fault == "raise":
            raise KeyError("x")
        return released.wait(60) if fault == "hang" else None if fault == "none" else float("nan")

    options = {"signature": "text -> size: int", "metric": metric, **QUIET}
    summary = evaluate(NUMBERS[:3], tmp_path, metric_timeout=0.3 if fault == "hang" else 60, **options)
    released.set()
    assert (row(summary, "rrs").errors, row(summary, "rrs").pass_at_1.value, summary.verdict.complete) == (1, 1, False)
    assert any(cause in warning for warning in summary.warnings)
    faults.clear()
    asked = len(server.asks)
    assert evaluate(NUMBERS[:3], tmp_path, **options).verdict.complete and len(server.asks) == asked


def test_a_mended_metric_regrades_its_errors_and_then_the_run_resumes(scripted, tmp_path):
    server = scripted(mends_sql())
    evaluate(QUERIES[:6], tmp_path, signature=SQL, metric=lambda e, p: rows(p.sql) == rows(e.sql), **QUIET)
    with pytest.raises(RRSError, match=r"another metric.*rrs regrade"):
        evaluate(QUERIES, tmp_path, signature=SQL, metric=same_rows, **QUIET)
    before = (tmp_path / "results.jsonl").read_bytes()
    with pytest.raises(RRSError, match="graded by the metric <lambda>"):
        regrade(tmp_path, **QUIET)
    with pytest.raises(RRSError, match=r"ZeroDivisionError.*no grade was changed"):
        regrade(tmp_path, metric=lambda e, p: 1 / 0, **QUIET)
    assert (tmp_path / "results.jsonl").read_bytes() == before
    assert row(regrade(tmp_path, metric=same_rows, **QUIET), "rrs").flips["finished"].fixed == 6
    assert evaluate(QUERIES, tmp_path, signature=SQL, metric=same_rows, **QUIET).verdict.problems == 12
    assert len(server.phase("initial")) == 12


def test_regrading_takes_corrected_gold_fields_but_no_other_inputs(scripted, tmp_path):
    scripted()
    evaluate(NUMBERS[:3], tmp_path, signature="text -> size: int", **QUIET)
    mended = [example.copy(size=2) for example in NUMBERS[:3]]
    assert row(regrade(tmp_path, mended, **QUIET), "rrs").pass_at_1.value == 1
    assert evaluate(mended, tmp_path, signature="text -> size: int", **QUIET).verdict.complete
    with pytest.raises(RRSError, match="another text"):
        regrade(tmp_path, [mended[0].copy(text="Other.")], **QUIET)


@pytest.mark.parametrize(
    "signature",
    [
        "text -> size: float",
        dspy.Signature("text -> size: int", "Count."),
        dspy.Signature("text -> size: int").with_updated_fields("size", desc="in metres"),
    ],
)
@pytest.mark.parametrize("method", ["base", "rrs"])
def test_another_signature_is_another_experiment(scripted, tmp_path, signature, method):
    scripted()
    evaluate(NUMBERS[:1], tmp_path, signature="text -> size: int", methods=[method], **QUIET)
    with pytest.raises(RRSError, match="mix two experiments"):
        evaluate(NUMBERS[:1], tmp_path, signature=signature, methods=[method], **QUIET)


def test_the_vote_has_the_cycles_verifier(scripted, tmp_path):
    scripted(by_phase(["\\boxed{1}", "\\boxed{1}", "\\boxed{0}", *["\\boxed{1}"] * 13]))
    options = {"signature": "text -> size: int", "verifier": lambda inputs, prediction: prediction.size == 0}
    assert evaluate(NUMBERS[:1], tmp_path, methods=["vote"], **options | QUIET).rows[0].pass_at_1.value == 1


def test_fields_may_have_the_names_that_rrs_uses_itself(scripted, tmp_path):
    server = scripted(by_phase("<gold>x</gold><kind>y</kind>"))
    examples = [dspy.Example(id="7", task="sort", given="3 1", benchmark="b", gold="x", kind="y")] * 2
    signature = "id, task, given, benchmark -> gold, kind"
    summary = evaluate(examples, tmp_path, signature=signature, methods=["base"], **QUIET)
    assert (summary.rows[0].scored, summary.rows[0].pass_at_1.value) == (2, 1)
    assert "id: 7\n\ntask: sort\n\ngiven: 3 1\n\nbenchmark: b" in server.asks[0].prompt


def test_own_modules_and_wordings_take_the_signature(scripted, tmp_path):
    server = scripted(mends_sql())
    methods = ["rrs", ("mine", RRSModule(SQL, verifier=runs))]
    variants = ["signatures/terse.json"]
    summary = evaluate(
        QUERIES[:2], tmp_path, signature=SQL, metric=same_rows, methods=methods, variants=variants, **QUIET
    )
    assert [row.flips["finished"].fixed for row in summary.rows] == [2, 2]
    assert all("tables: orders(total)" in ask.prompt for ask in server.asks)


def test_mlflow_gets_scores_and_cost(scripted, mlflow_client, tmp_path):
    scripted(lm={"prices": (1, 2)})
    summary = evaluate(NUMBERS[:2], "run", signature="text -> size: int", metric=asynchronous, progress=False)
    found = mlflow_client.search_runs([mlflow_client.get_experiment_by_name("rrs").experiment_id])
    parent, child = (next(run for run in found if run.info.run_name.split()[0] == name) for name in ("run", "rrs"))
    assert parent.data.metrics["total_cost"] == summary.cost > 0
    assert parent.data.params["signature"] == "text -> size: int"
    assert (child.data.metrics["pass_at_1"], child.data.metrics["cost"]) == (0.5, row(summary, "rrs").cost)
    table = json.loads(Path(mlflow_client.download_artifacts(child.info.run_id, "results.json")).read_text())
    assert table["data"][0][table["columns"].index("score")] == 0.5


@pytest.mark.parametrize(("kind", "drafted"), [("int", "3"), ("str", "May")])
def test_null_is_an_answer(scripted, tmp_path, kind, drafted):
    scripted(by_phase(f"<day>{drafted}</day>", revise="<day>null</day>"))
    examples = [{"text": "No day.", "day": None}, {"text": "A day.", "day": int(drafted) if kind == "int" else drafted}]
    options = {"signature": f"text -> day: {kind} | None", "metric": lambda e, p: e.day == p.day, **QUIET}
    evaluate(examples, tmp_path, methods=["rrs"], **options)
    regrade(tmp_path, **options)
    grades = {result.problem_id: (result.initial_correct, result.correct) for result in Run(tmp_path).results()}
    assert grades == {"0": (False, True), "1": (True, False)}


def test_regrading_asks_for_what_the_folder_could_not_keep(scripted, tmp_path):
    scripted(by_phase("<label>a</label>", revise="<label>a</label>"))
    examples = [{"text": "t", "rows": {("a", 1)}}]
    options = {"signature": "text -> label", "metric": lambda e, p: e.rows == {(p.label, 1)}, **QUIET}
    evaluate(examples, tmp_path, **options)
    with pytest.raises(RRSError, match="type of `rows`"):
        regrade(tmp_path, **options)
    assert row(regrade(tmp_path, examples, **options), "rrs").pass_at_1.value == 1


def test_a_gold_that_would_be_passed_over_or_misread_is_named(scripted, tmp_path, caplog):
    scripted(lambda ask: "<name>Ann</name><age>9</age>")
    evaluate([{"text": "t", "name": "Ann", "years": 3}], tmp_path, signature="text -> name, age: int", **QUIET)
    assert "no gold `age`" in caplog.text
    with pytest.raises(RRSError, match="is a list"):
        evaluate([{"text": "t", "city": ["Paris", "Lutetia"]}], tmp_path / "b", signature="text -> city", **QUIET)
