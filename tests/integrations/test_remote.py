"""A real MLflow server; and Databricks, as a scripted server with its rules for names in front of that one."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import dspy
import httpx
import pytest
from mlflow import MlflowClient
from playwright.sync_api import expect

from experiments import servers
from rrs_program import compile_wording, evaluate, load_variant
from rrs_program.integrations.tracking import Tracker
from tests.own_runs import run_of

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("mlflow")]
PROBLEMS = [dspy.Example(problem=f"Problem {n}.", gold="2") for n in range(12)]


@pytest.fixture(scope="module")
def remote(empty_mlflow_store, tmp_path_factory):
    with servers.mlflow_server(shutil.copy(empty_mlflow_store, tmp_path_factory.mktemp("remote"))) as server:
        yield server.url


def test_runs_traces_files_and_the_registry_on_a_tracking_server(remote, scripted, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", remote)
    scripted()
    evaluate(PROBLEMS[:1], "out", methods=["rrs"], traces=True)
    compiled = compile_wording(PROBLEMS, "mine.json", optimizer="none", tune_strategy=True, budget=500)
    assert "MLflow tracking failed" not in caplog.text and not (tmp_path / "mlflow.db").exists()
    client = MlflowClient(remote)
    experiment = client.get_experiment_by_name("rrs").experiment_id
    assert len(client.search_traces(locations=[experiment])) == 1
    child = next(run for run in client.search_runs([experiment]) if run.data.params.get("method") == "rrs")
    assert "results.json" in [file.path for file in client.list_artifacts(child.info.run_id)]
    assert compiled.model_uri and load_variant("prompts:/mine@best").settings == load_variant("mine.json").settings


def test_mlflows_own_pages_show_the_verdict_and_a_true_row_for_each_sample(remote, browser, tmp_path, monkeypatch):
    def script(ask):
        return f"\\boxed{{{next(drafts, 2)}}}"

    drafts = iter([7])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", remote)
    options = {"methods": ["base-forced", "rrs"], "samples": 2, "concurrency": 1, "experiment": "pages"}
    run_of(tmp_path / "out", script, PROBLEMS[:1], track=True, **options)
    page = browser.new_page(viewport={"width": 1500, "height": 1000})
    page.route(lambda url: not url.startswith(remote), lambda route: route.abort())
    experiment = f"{remote}/#/experiments/{MlflowClient(remote).get_experiment_by_name('pages').experiment_id}"

    page.goto(experiment)
    link = page.get_by_role("link", name="All verdicts")
    expect(link.locator("..")).to_contain_text("The latest: cannot tell, +50.0 [", timeout=60_000)
    page.goto(remote + "/" + link.get_attribute("href"))
    expect(page.locator("[role=gridcell][col-id='tags.`gain`']")).to_contain_text("+50.0 [", timeout=60_000)
    expect(page.locator("[role=gridcell][col-id='tags.`spends`']")).to_contain_text("times the money")

    page.goto(f"{experiment}/runs?compareRunsMode=ARTIFACT")
    page.reload()
    for sample, grades in enumerate(["base-forced: WRONG · rrs: RIGHT (fixed)", "base-forced: RIGHT · rrs: RIGHT"]):
        row = page.locator(f"[role=row][row-index='{sample}']")
        expect(row.get_by_text(f"problems 0, sample {sample + 1} · gold: 2 · Problem 0.")).to_be_visible(timeout=60_000)
        expect(row.get_by_text(grades, exact=True)).to_be_visible()


@pytest.fixture
def databricks(remote, monkeypatch):
    paths = []

    class Workspace(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            paths.append(self.path)
            if self.path.endswith("/scim/v2/Me"):
                status, reply = 200, {"userName": "user@example.com"}
            elif self.path.endswith("experiments/create") and not json.loads(body)["name"].startswith("/"):
                status, reply = 400, {"error_code": "INVALID_PARAMETER_VALUE", "message": "not an absolute path"}
            elif "/unity-catalog/" in self.path:
                status, reply = 404, {"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "none"}
            else:
                headers = {"Content-Type": "application/json"}
                sent = httpx.request(self.command, remote + self.path, content=body, headers=headers)
                status, reply = sent.status_code, sent.json() if "json" in sent.headers["content-type"] else {}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Workspace) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DATABRICKS_TOKEN", "token")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
        yield paths
        server.shutdown()


def test_databricks_gets_a_path_as_the_experiment_and_its_own_registry(databricks, caplog):
    for given, name in ((None, "/Users/user@example.com/rrs"), ("/Shared/mine", "/Shared/mine")):
        tracker = Tracker()
        tracker.start("identity", "name", {}, given)
        assert tracker.enabled and tracker.client.get_experiment(tracker.experiment).name == name
    assert not tracker.takes("my-wording") and "catalog.schema.name" in caplog.text
    assert tracker.takes("main.default.my_wording") and tracker.client.get_prompt("main.default.my_wording") is None
    assert "/unity-catalog/" in databricks[-1]


def test_a_registry_at_an_address_of_its_own(remote, mlflow_client, monkeypatch):
    monkeypatch.setattr("mlflow.tracking._model_registry.utils._registry_uri", None)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", remote)
    tracker = Tracker()
    tracker.start("identity", "name", {})
    tracker.register("apart", "text", "best", "message")
    assert MlflowClient(remote).get_prompt("apart") and not mlflow_client.get_prompt("apart")
