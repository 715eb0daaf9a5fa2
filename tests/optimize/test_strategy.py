"""Tuning the strategy and its threshold."""

import json

import dspy
import pytest

from rrs_program import RRSError, compile_wording, load_variant
from tests.own_runs import number_in, sums_model

PROBLEMS = [dspy.Example(problem=f"What follows No. {n}?", gold=str(n + 1)).with_inputs("problem") for n in range(30)]
ONLY = {"optimizer": "none", "tune_strategy": True, "progress": False, "seed": 0}


def test_the_cheapest_of_the_best_strategies_wins_and_mlflow_keeps_it(scripted, mlflow_client, tmp_path):
    server = scripted(sums_model)
    server.logprob = lambda ask, token: -0.15 if number_in(ask) % 2 else -0.001
    compiled = compile_wording(PROBLEMS, tmp_path / "v.json", **ONLY)
    settings = compiled.module.settings
    assert (settings.evidence, settings.when) == (("program",), "unsure") and settings.min_confidence < 0.99
    assert compiled.changed and compiled.test.value > 0 and "strategy, after:" in repr(compiled)
    assert load_variant(tmp_path / "v.json").settings == load_variant(compiled.prompt_uri).settings == settings
    requests = [json.dumps(ask.body) for ask in server.asks]
    assert len(requests) == len(set(requests))
    runs = mlflow_client.search_runs([mlflow_client.get_experiment_by_name("rrs").experiment_id])
    assert [run.data.params["strategy"] for run in runs if run.data.params.get("winner") == "True"] == [
        compiled.module.plan
    ]


def test_no_wording_is_searched_for_a_strategy_that_uses_none(scripted, tmp_path):
    scripted(sums_model)
    options = {"auto": True, "evidence": ["draft", "draft"], "track": False, "progress": False}
    compiled = compile_wording(PROBLEMS, tmp_path / "v.json", optimizer="gepa", **options)
    assert "no critique" in compiled.stopped and not compiled.changed
    assert load_variant(tmp_path / "v.json").settings.evidence == ("draft", "draft")


def test_nothing_to_tune_is_refused(tmp_path):
    with pytest.raises(RRSError, match="--tune-strategy"):
        compile_wording(PROBLEMS, tmp_path / "v.json", optimizer="none", track=False)
