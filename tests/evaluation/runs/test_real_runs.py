"""Experiments on a real SGLang server, with SmolLM2."""

import json
import tomllib
from pathlib import Path

import pytest

from experiments.servers import MODEL
from rrs_program import connect, evaluate
from rrs_program.evaluation.methods import METHODS, THINKING
from rrs_program.evaluation.runs.store import Run
from tests.command import rrs

CONFIGS = sorted((Path(__file__).parents[3] / "experiments").glob("*.toml"))


def test_every_method_that_suits_the_model(sglang_url, shared, tmp_path):
    source = f"gsm8k={shared / 'benchmarks' / 'gsm8k.jsonl'}" if shared.is_dir() else "practice"
    methods = [name for name in METHODS if name not in THINKING]
    options = {"limit": 2, "budget": 32, "max_votes": 3, "seed": 0, "track": False}
    evaluate(source, tmp_path, lm=connect(url=sglang_url), methods=methods, **options)
    results = list(Run(tmp_path).results())
    assert len(results) == 2 * len(methods) and all(result.status == "ok" and result.tokens for result in results)
    paper = [r for r in results if r.method in ("base", "critique-only", "direct-revision", "rrs")]
    assert len({result.steps[0].key for result in paper}) == 2
    assert all(result.tokens <= 32 for result in paper)
    assert all(step.cached_tokens >= step.reusable_tokens for result in results for step in result.steps)


@pytest.mark.shared
def test_a_livecodebench_row_end_to_end(sglang_url, shared, tmp_path):
    source = f"livecodebench={shared / 'benchmarks' / 'livecodebench_native_1873_A.jsonl'}"
    rrs("eval", source, "--url", sglang_url, "--budget", 32, "--seed", 0, "--out", tmp_path, "--no-track")
    before = (tmp_path / "results.jsonl").read_text()
    grades = {json.loads(line)["grade"] for line in before.splitlines()}
    assert grades and grades <= {"passed", "wrong_answer", "crash", "no_code", "time_limit"}
    rrs("regrade", tmp_path)
    assert (tmp_path / "results.jsonl").read_text() == before


@pytest.mark.parametrize("name", ["main-8k", "ablation-32k"])
def test_the_papers_experiments_scaled_down(sglang_url, tmp_path, name):
    (config,) = [path for path in CONFIGS if path.stem == name]
    scaled = ["--model", MODEL, "--url", sglang_url, "--budget", 32, "--limit", 1, "--samples", 1, "--no-track"]
    shown = rrs("eval", "practice", "--config", config, *scaled, cwd=tmp_path).stdout
    settings = tomllib.loads(config.read_text())
    assert [result.method for result in Run(tmp_path / settings["out"]).results()] == settings["methods"]
    assert "32" in shown and (tmp_path / settings["out"] / "report.html").exists()


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_every_config_is_read_whole(config):
    from typer.main import get_command

    from rrs_program.cli import app
    from rrs_program.evaluation.data.benchmarks import find_benchmark

    flags = get_command(app).commands["eval"].make_context("eval", ["--config", str(config)]).params
    if config.stem.startswith("smollm3"):
        assert (flags["precision"], flags["thinking"]) == ("int8", config.stem == "smollm3-thinking")
    else:
        assert flags["budget"] == (8192 if config.stem.endswith("-8k") else 32768)
    assert all(map(find_benchmark, flags["sources"])) and set(flags["methods"].split(",")) <= set(METHODS)
