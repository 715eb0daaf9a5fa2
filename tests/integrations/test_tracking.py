"""Runs in a real MLflow store."""

import json

import dspy
import mlflow
import pytest

from experiments.servers import free_port
from rrs_program import RRSModule, evaluate, priced
from rrs_program.evaluation.runs.store import Run
from rrs_program.integrations.tracking import Tracker

PROBLEMS = [dspy.Example(problem=f"Problem {n}.", gold="2", benchmark="ab"[n % 2]) for n in range(4)]


def runs(client):
    found = client.search_runs([client.get_experiment_by_name("rrs").experiment_id])
    return {run.info.run_name: run for run in found}, len(found)


def test_a_parent_and_a_child_for_each_benchmark_and_method_which_a_resume_continues(scripted, mlflow_client):
    scripted()
    evaluate(PROBLEMS, "out", methods=["base-forced", "rrs"], budget=500)
    first, _ = runs(mlflow_client)
    evaluate(PROBLEMS, "out", samples=2, budget=500)
    found, count = runs(mlflow_client)
    assert count == 7 and all(found[name].info.run_id == run.info.run_id for name, run in first.items())
    parent, child = found["out"], found["a/rrs"]
    assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id and parent.info.status == "FINISHED"
    assert child.data.params["budget"] == "500" and child.data.params["wording.critique"].startswith("Review the")
    assert (child.data.metrics["pass_at_1"], found["a/base"].data.metrics["pass_at_1"]) == (1, 0)
    with open(mlflow_client.download_artifacts(child.info.run_id, "results.json")) as table:  # noqa: PTH123
        assert len(json.load(table)["data"]) == 4


def test_traces_have_a_span_for_each_phase(scripted, mlflow_client):
    scripted()
    evaluate(PROBLEMS[:1], "out", methods=["rrs"], traces=True)
    (trace,) = mlflow_client.search_traces(locations=[mlflow_client.get_experiment_by_name("rrs").experiment_id])
    names = [span.name.partition(".")[0] for span in trace.data.spans]
    assert [name for name in names if name != "LM"] == ["RRSModule", "Draft", "Critique", "Revision"]
    assert not dspy.settings.callbacks
    assert trace.info.tags["rrs.cost"] == "unknown" and trace.info.cost is None


@pytest.mark.parametrize("all_known", [True, False])
def test_a_trace_has_the_cost_of_every_cycle_in_it(scripted, mlflow_client, all_known):
    lm, results = scripted().lm, []

    class Twice(dspy.Module):
        def forward(self):
            for prices in ((1, 2), (30, 40) if all_known else None):
                results.append(RRSModule()(problem="One?", lm=priced(lm, prices)))
            return results[-1]

    tracker = Tracker()
    tracker.start("identity", "name", {})
    with tracker.tracing(True):
        Twice()()
    (trace,) = mlflow_client.search_traces(locations=[tracker.experiment])
    first, second = (result.reflection.cost for result in results)
    spans = [span for span in trace.data.spans if span.name == "RRSModule.forward"]
    assert [span.get_attribute("rrs.cost") for span in spans] == [first, second if all_known else "unknown"]
    assert spans[0].outputs["reflection"]["cost"] == first > 0
    if all_known:
        assert float(trace.info.tags["rrs.cost"]) == pytest.approx(first + second)
        # Not `trace.info.cost`: under load, MLflow's own sum of these can miss a span.
        assert [span.get_attribute("mlflow.llm.cost")["total_cost"] for span in spans] == [first, second]
    else:
        assert trace.info.tags["rrs.cost"] == "unknown"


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
    child = runs(mlflow_client)[0]["a/rrs"]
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
    assert caplog.text.count("MLflow tracking failed") == 1
