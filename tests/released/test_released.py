"""What an earlier release stored opens whole. The stored folders are never edited: a new format adds a folder.

`format-1` is SmolLM2 on real SGLang, and it is its own judge. It was made with these commands:

    rrs eval practice --limit 2 --budget 96 --seed 0 --forks 2 --methods base,base-forced,cod,rrs,rrs-adaptive,vote \
        --variant variant.json --url URL --no-track --out run
    rrs judge run --url URL --max-tokens 32
    rrs ratings export run --out elsewhere

`modules-1` is `RRSModule(budget=300, forks=2)` in format 1, saved in each of DSPy's three ways under Python 3.11.
"""

import json
import shutil
from pathlib import Path

import dspy
import pytest

from rrs_program import RRSModule, connect, evaluate, load_variant, regrade
from rrs_program.evaluation.runs.store import Run
from rrs_program.evaluation.study.judge import Judge
from rrs_program.evaluation.study.judging import judge_run
from rrs_program.evaluation.study.ratings import import_sheets
from rrs_program.variants import variant_text, wording_of
from tests.command import rrs
from tests.evaluation.study.runs import lines

METHODS = ["base", "base-forced", "cod", "rrs", "rrs-adaptive", "vote"]


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def again(stored, methods):
    options = {"limit": 2, "budget": 96, "seed": 0, "forks": 2, "track": False, "progress": False}
    evaluate("practice", stored / "run", methods=methods, variants=[stored / "variant.json"], **options)


def test_a_run_is_reported_and_regraded(stored):
    before = lines(stored / "run" / "results.jsonl")
    (run,) = json.loads(rrs("report", stored / "run", "--json").stdout)["runs"]
    assert {row["method"]: row["scored"] for row in run["rows"]} == dict.fromkeys(METHODS, 2) and run["study"]
    regrade(stored / "run")
    for old, new in zip(before, Run(stored / "run").results(), strict=True):
        old["steps"] = [{"model": "", "cost": None} | step for step in old["steps"]]  # Which format 1 did not record.
        assert old.items() <= new.model_dump(mode="json").items()
        assert all(step.text or step.completion_tokens <= 1 for step in Run(stored / "run").steps(new) if step.key)


def test_a_resume_asks_nothing_and_a_new_method_shares_the_stored_requests(stored, scripted):
    server = scripted(context=2042)  # What the real server gave as its limit.
    again(stored, METHODS)
    assert not server.asks
    again(stored, [*METHODS, "critique-only", "direct-revision"])
    assert {ask.phase for ask in server.asks} == {"revise"}
    assert len(list(Run(stored / "run").results())) == 2 * (len(METHODS) + 2)


def test_a_run_is_not_said_to_differ_from_its_like_of_today(stored, scripted, tmp_path):
    scripted(context=2042)
    options = {"limit": 2, "budget": 96, "shares": (7, 1, 2), "seed": 0, "track": False, "progress": False}
    evaluate("practice", tmp_path / "new", methods=["base"], **options)
    report = ("report", stored / "run", tmp_path / "new", "--json")
    assert set(json.loads(rrs(*report).stdout)["warnings"]) <= {"The runs differ in grader."}
    regrade(stored / "run", track=False, progress=False)
    assert json.loads(rrs(*report).stdout)["warnings"] == []


def test_verdicts_and_a_sheets_key_still_belong_to_their_texts(stored, scripted, tmp_path):
    server, run = scripted(), Run(stored / "run")
    assert judge_run(run, Judge(connect(url=server.url))).questions > 0 and not server.asks
    item = next(key["item"] for key in lines(run.folder / "ratings-key.jsonl") if key["question"] == "reasoning")
    (sheet := tmp_path / "a.csv").write_text(
        f"item,coherence (1-5),completeness (1-5),answer_correct (yes/no)\n{item},2,3,\n"
    )
    import_sheets(run, [sheet])
    (shown,) = json.loads(rrs("report", run.folder, "--json").stdout)["runs"]
    (rated,) = [table["rows"] for table in shown["study"] if table["title"] == "People's ratings"]
    assert rated and all(row[3].startswith("2.0") and row[4].startswith("3.0") for row in rated)


def test_a_variant_loads_with_its_wording_and_settings(stored):
    saved = json.loads((stored / "variant.json").read_text())
    loaded, plain = load_variant(stored / "variant.json", "question -> answer: int"), RRSModule()
    plain.load(stored / "variant.json")
    for module in (loaded, plain):
        assert wording_of(module)["critique"] == saved["critique"]["signature"]["instructions"]
        assert (module.settings.placement, module.settings.max_votes) == ("inline", 4)


@pytest.mark.parametrize("name", ["module.json", "module.pkl", "program"])
def test_a_saved_module_keeps_its_wording_and_settings(name, scripted, thinking_model):
    path = Path(__file__).parent / "modules-1" / name
    if path.is_dir():
        module = dspy.load(str(path), allow_pickle=True)
    else:
        (module := RRSModule()).load(path, allow_pickle=True)
    server = scripted(lambda ask: "a</think>\\boxed{1}", model=thinking_model)
    assert module.with_options(rounds=1)(problem="p").answer == "1"
    assert (module.settings.budget, module.settings.forks, module.settings.system) == (300, 2, None)
    critique = server.phase("critique")[0].prompt
    assert "\\boxed{1}\n\n[CRITIQUE] Check the work above" in critique and critique.endswith("yet.\n\n<think>\n")
    assert "[REVISE] Now write the corrected solution." in server.phase("revise")[0].prompt


def test_a_variant_has_the_defaults_of_its_format_unless_others_are_given(stored):
    path = stored / "variant.json"
    assert load_variant(path).settings.reopen_thinking and not RRSModule().settings.reopen_thinking
    assert not load_variant(path, reopen_thinking=False).settings.reopen_thinking
    assert not load_variant(path, RRSModule(reopen_thinking=False)).settings.reopen_thinking
    (stored / "again.json").write_text(variant_text(load_variant(path)))
    assert load_variant(stored / "again.json").settings == load_variant(path).settings
