"""Runs in a real MLflow store."""

import json
from pathlib import Path

import dspy
import mlflow
import pytest

from experiments.servers import free_port
from rrs_program import RRSModule, evaluate, priced, regrade
from rrs_program.evaluation.runs.store import Run
from rrs_program.integrations.tracking import Entry, Tracker
from rrs_program.report.contents import Contents
from rrs_program.report.page import write_page
from tests.own_runs import SECRET

PROBLEMS = [dspy.Example(problem=f"Problem {n}.", gold="2", benchmark="ab"[n % 2]) for n in range(4)]
RRS_ON_A = "rrs · SmolLM2-135M-Instruct · a"


def runs(client):
    found = client.search_runs([client.get_experiment_by_name("rrs").experiment_id])
    return {run.info.run_name: run for run in found}, len(found)


def artifact(client, run, name):
    return Path(client.download_artifacts(run.info.run_id, name)).read_text()


def table(client, run, name):
    stored = json.loads(artifact(client, run, name))
    assert len({row[0] for row in stored["data"]}) == len(stored["data"])  # MLflow groups rows by the first column.
    return [dict(zip(stored["columns"], row, strict=True)) for row in stored["data"]]


def traces(client, where=None, **options):
    return client.search_traces(
        locations=[client.get_experiment_by_name("rrs").experiment_id], filter_string=where, **options
    )


def test_a_parent_and_a_child_for_each_benchmark_and_method_which_a_resume_continues(scripted, mlflow_client):
    scripted(lm={"prices": (1, 2)})
    evaluate(PROBLEMS[:2], "out", methods=["base-forced", "rrs"], budget=500)
    first, _ = runs(mlflow_client)
    assert "on 2 problems" in artifact(mlflow_client, first["out"], "report.html")
    mlflow_client.log_metric(first[RRS_ON_A].info.run_id, "scored", 1)  # As an older release did.
    summary = evaluate(PROBLEMS, "out", samples=2, budget=500)
    found, count = runs(mlflow_client)
    assert count == 7 and all(found[name].info.run_id == run.info.run_id for name, run in first.items())
    parent, child = found["out"], found[RRS_ON_A]
    assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id and parent.info.status == "FINISHED"
    assert child.data.params["budget"] == "500" and child.data.params["wording.critique"].startswith("Review the")
    assert [child.data.metrics[name] for name in ("pass_at_1", "gain", "fixed", "scored")] == [1, 1, 4, 4]
    assert artifact(mlflow_client, parent, "report.html") == Path("out/report.html").read_text()
    assert "on 4 problems" in Path("out/report.html").read_text()

    verdict = summary.verdict
    figures = [parent.data.metrics[name] for name in ("gain", "gain_low", "gain_high", "cost_ratio", "total_cost")]
    assert figures == [verdict.difference, verdict.low, verdict.high, verdict.cost_ratio, summary.cost]
    assert parent.data.tags["verdict"] == "cannot tell" and parent.data.tags["gain"].startswith("+100.0 [")
    assert len({name for run in found.values() for name in run.data.metrics}) <= 15
    assert not {"None", "{}", ""} & {value for run in found.values() for value in run.data.params.values()}

    rows = table(mlflow_client, child, "results.json")
    assert [(row["problem"], row["sample"], row["gold"], row["outcome"]) for row in rows] == [
        (f"Problem {n}.", sample, "2", "RIGHT (fixed): 2") for n in (0, 2) for sample in (0, 1)
    ]
    rows = table(mlflow_client, parent, "results.json")
    assert len(rows) == 8 and (rows[0]["by base"], rows[0]["by rrs"]) == ("WRONG: 1", "RIGHT (fixed): 2")
    assert len(table(mlflow_client, parent, "comparison.json")) == 9


def test_a_description_that_somebody_wrote_stays(mlflow_client):
    def note_after(verdict):
        tracker.log(Entry({}, {"verdict": verdict}))
        tracker.conclude("[a](b)", ["Done."])
        return mlflow_client.get_experiment(tracker.experiment).tags["mlflow.note.content"]

    tracker = Tracker()
    tracker.start("identity", "name", {"wording.agents['a b'].react": "Go on.", "seed": None})
    assert mlflow_client.get_run(tracker.run_id).data.params == {"wording.agents.a.b.react": "Go on."}
    assert "**helps**" in note_after("helps") and "**hurts**, in [[a]\\(b)]" in note_after("hurts")
    mlflow_client.set_experiment_tag(tracker.experiment, "mlflow.note.content", "Ours.")
    assert note_after("helps") == "Ours."


def test_traces_are_tagged_assessed_counted_and_kept_up_to_date(scripted, mlflow_client):
    def same(example, prediction):
        return example.word == prediction.word

    def script(ask):
        if "Two" in ask.prompt and is_down:
            return 503
        return "<word>cat</word>" if "earlier attempt" in ask.prompt else "<word>dog</word>"

    is_down = True
    scripted(script, lm={"prices": (1, 2), "num_retries": 0})
    examples = [dspy.Example(text=text, word="cat", email=SECRET) for text in ("One", "Two")]
    options = {"signature": "text -> word", "metric": same, "methods": ["base-forced", "rrs"], "progress": False}
    options["rules"] = {"a cat.": lambda inputs, prediction: (prediction.word == "cat", "Name a cat.")}
    evaluate(examples, "out", traces=True, **options)
    failed = [trace.info for trace in traces(mlflow_client, "tag.grade = 'error'")]
    assert [info.state.value for info in failed] == ["ERROR"] * 2
    remark = mlflow.entities.Feedback(name="mine", value="an outage", trace_id=failed[0].trace_id)
    mlflow_client._tracing_client.log_assessment(failed[0].trace_id, remark)
    is_down = False
    evaluate(examples, "out", **options)
    assert len(traces(mlflow_client)) == 5
    assert [trace.info.trace_id for trace in traces(mlflow_client, "tag.grade = 'retried'")] == [failed[0].trace_id]
    wrong = traces(mlflow_client, "feedback.correct = 'false'")
    assert {(trace.info.tags["method"], trace.info.tags["grade"]) for trace in wrong} == {("base-forced", "wrong")}

    child = runs(mlflow_client)[0]["rrs · SmolLM2-135M-Instruct · problems"]
    (trace,) = traces(mlflow_client, "tag.problem_id = '0' AND tag.change = 'fixed'", run_id=child.info.run_id)
    result = next(result for result in Run("out").results() if (result.arm, result.problem_id) == ("rrs", "0"))
    assert trace.info.tags["model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert trace.info.token_usage["output_tokens"] == result.tokens > 0
    assert float(trace.info.tags["rrs.cost"]) == pytest.approx(result.cost)
    assert {each.name: each.value for each in trace.info.assessments} == {
        "gold": "cat",
        "correct": True,
        "rule: a cat": True,
    }
    root, draft, repair = sorted(trace.data.spans, key=lambda span: (span.parent_id is not None, span.start_time_ns))
    assert (root.inputs, root.outputs["answer"]) == ({"problem": "One"}, "cat")
    assert (draft.name, draft.outputs, repair.name) == ("Draft", {"text": "<word>dog</word>"}, "Repair")
    assert "Name a cat." in repair.inputs["cue"]
    assert not any(SECRET.encode() in path.read_bytes() for path in Path().glob("ml*/**/*.json"))
    assert SECRET.encode() not in Path("mlflow.db").read_bytes()

    human = mlflow.entities.Feedback(name="mine", value="fine", trace_id=trace.info.trace_id)
    mlflow_client._tracing_client.log_assessment(trace.info.trace_id, human)
    regrade("out", metric=lambda example, prediction: prediction.word == "dog", progress=False)
    again = mlflow_client.get_trace(trace.info.trace_id).info
    assessed = {each.name: each.value for each in again.assessments}
    assert (again.tags["grade"], again.tags["change"]) == ("wrong", "broke")
    assert (assessed["correct"], assessed["mine"], len(again.assessments)) == (False, "fine", 4)
    assert "-100.0 points" in artifact(mlflow_client, runs(mlflow_client)[0]["out"], "report.html")


@pytest.mark.parametrize("prices", [(1, 2), None])
def test_a_live_trace_has_a_span_for_each_phase_and_the_cost(scripted, mlflow_client, prices):
    lm = priced(scripted().lm, prices)
    tracker = Tracker()
    tracker.start("identity", "name", {})
    with tracker.tracing():
        cost = RRSModule()(problem="One?", lm=lm).reflection.cost
    (trace,) = traces(mlflow_client)
    spans = sorted(trace.data.spans, key=lambda span: (span.parent_id is not None, span.start_time_ns))
    assert [span.name for span in spans] == ["rrs", "Draft", "Critique", "Revision"] and not dspy.settings.callbacks
    assert trace.info.tags["rrs.cost"] == (f"{cost:.9f}" if prices else "unknown")


def test_callbacks_such_as_mlflows_own_see_a_phases_inputs_as_text(scripted):
    class Seen(dspy.utils.callback.BaseCallback):
        def on_module_start(self, call_id, instance, inputs):
            seen.append(inputs["kwargs"])

    seen = []
    scripted()
    with dspy.context(callbacks=[Seen()]):
        RRSModule()(problem="One?")
    assert seen[-1] == {"problem": "One?", "draft": "\\boxed{1}", "critique": "It is wrong."}


def test_the_callers_own_runs_stay_in_their_experiment(scripted, mlflow_client, monkeypatch):
    scripted()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_client.tracking_uri)
    evaluate(PROBLEMS[:1], "out", methods=["rrs"], traces=True)
    with mlflow.start_run() as run:
        assert mlflow_client.get_experiment(run.info.experiment_id).name == "Default"


@pytest.mark.parametrize("store", ["the same", "another"])
def test_a_model_that_was_loaded_before_gets_no_figures_and_no_traces(scripted, mlflow_client, store):
    scripted()
    model_id = mlflow_client.create_logged_model("0").model_id if store == "the same" else "m-elsewhere"
    mlflow.tracking.fluent._set_active_model_id(model_id)  # As `load_model` does.
    try:
        evaluate(PROBLEMS[:1], "out", methods=["rrs"], traces=True)
        assert mlflow.get_active_model_id() == model_id
    finally:
        mlflow.clear_active_model()
    child = runs(mlflow_client)[0][RRS_ON_A]
    assert child.data.metrics["pass_at_1"] == 1
    (trace,) = mlflow_client.search_traces(locations=[child.info.experiment_id])
    assert model_id not in trace.info.trace_metadata.values()
    if store == "the same":
        assert not mlflow_client.get_logged_model(model_id).metrics


@pytest.mark.parametrize("when", ["from the start", "in the middle"])
def test_a_tracking_failure_loses_nothing(scripted, mlflow_client, monkeypatch, tmp_path, caplog, when):
    def script(ask):
        if when == "in the middle":
            (tmp_path / "mlflow.db").write_bytes(b"ruined" * 1000)
        return "\\boxed{2}"

    if when == "from the start":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    scripted(script)
    assert evaluate(PROBLEMS, "out").verdict.complete
    assert sum(result.correct for result in Run("out").results()) == 12
    assert 1 <= caplog.text.count("MLflow tracking failed") <= 2  # The report is tried again.


def test_an_untracked_resume_keeps_the_pages_size_and_leaves_mlflow_alone(scripted, mlflow_client):
    scripted()
    evaluate("practice", "out", limit=1, progress=False)
    write_page(Contents([Path("out")]), Path("out/report.html"), 0)
    evaluate("practice", "out", limit=2, track=False, progress=False)
    page = Path("out/report.html").read_text()
    assert "on 2 problems" in page and 'id="sample-0"' not in page
    assert "on 2 problems" not in artifact(mlflow_client, runs(mlflow_client)[0]["out"], "report.html")
