"""A run keeps its date, its prompts and its defaults, and the analysis notices if it has not."""

import json
from datetime import datetime, timedelta

import dspy
import pytest

from rrs_program import RRSError, RRSModule, connect, evaluate
from rrs_program.evaluation.runs.store import Run
from tests.servers import MODEL

PROBLEMS = [dspy.Example(problem=f"Is {datetime.now():%d %B %Y} day {n}?", gold="2") for n in range(3)]


def run(out, methods, **options):
    return evaluate(PROBLEMS, out, methods=methods, **{"track": False, "progress": False} | options)


def edit(folder, change):
    info = json.loads((folder / "run.json").read_text())
    change(info)
    (folder / "run.json").write_text(json.dumps(info))


def as_format_1(info):
    info["format_version"] = 1
    del info["date"], info["settings"]["system"], info["settings"]["template_args"], info["settings"]["precision"]


@pytest.fixture
def begun_earlier(scripted, hybrid_model, tmp_path, monkeypatch):
    """A run of `base-forced` from 40 days ago."""

    class Earlier(datetime):
        @classmethod
        def now(cls):
            return datetime.now() - timedelta(days=40)

    server = scripted(model=hybrid_model)
    with monkeypatch.context() as patch:
        patch.setattr("rrs_program.evaluation.runs.identity.datetime", Earlier)
        run(tmp_path, ["base-forced"])
    assert f"Date: {Run(tmp_path).info.date:%d %B %Y}" in server.asks[0].prompt
    assert Run(tmp_path).info.date < datetime.now() - timedelta(days=39)
    server.asks.clear()
    return server


@pytest.mark.parametrize("format_1", [False, True])
def test_a_run_resumed_on_another_day_keeps_its_drafts(begun_earlier, tmp_path, format_1):
    if format_1:
        edit(tmp_path, as_format_1)
    summary = run(tmp_path, ["base-forced", "rrs"])
    assert {ask.phase for ask in begun_earlier.asks} == {"critique", "revise"}
    assert (summary.verdict.problems, summary.warnings) == (3, [])
    assert ("Check the work above" in begun_earlier.asks[0].prompt) == format_1


def test_results_that_do_not_share_a_draft_are_no_pairs(begun_earlier, tmp_path):
    edit(tmp_path, lambda info: info.update(date=datetime.now().isoformat()))
    summary = run(tmp_path, ["base-forced", "rrs", "cod"])
    rows = {row.arm: row for row in summary.rows}
    assert (summary.verdict.outcome, rows["rrs"].unpaired) == ("none", {"base-forced": 3})
    assert any("rrs and base-forced should share each draft, and for 3 samples" in text for text in summary.warnings)
    assert not rows["cod"].unpaired and rows["cod"].comparisons  # It asks for a draft of its own.


@pytest.mark.parametrize("format_1", [False, True])
@pytest.mark.parametrize(
    ("lm", "options", "cause"),
    [
        ({"thinking": False}, {}, "template_args=None, not {'enable_thinking': False}"),
        ({"template_args": {"persona": "a clerk"}}, {}, "template_args=None"),
        ({}, {"system": "Be exact."}, "system=None, not Be exact."),
    ],
)
def test_another_prompt_is_another_experiment(begun_earlier, tmp_path, format_1, lm, options, cause):
    if format_1:
        edit(tmp_path, as_format_1)
    with pytest.raises(RRSError, match=cause):
        run(tmp_path, ["rrs"], lm=connect(url=begun_earlier.url, **lm), **options)


def test_a_format_1_chat_run_does_not_take_the_switch(scripted, hybrid_model, tmp_path):
    server = scripted(model=hybrid_model, lm={"engine": "litellm-chat"})
    run(tmp_path, ["base"])
    edit(tmp_path, as_format_1)
    with pytest.raises(RRSError, match="template_args=None"):
        run(tmp_path, ["rrs"], lm=connect(url=server.url, engine="litellm-chat", thinking=False))


def test_modules_made_in_the_users_code_keep_a_format_1_runs_defaults(begun_earlier, tmp_path):
    edit(tmp_path, as_format_1)
    run(tmp_path, ["rrs", ("mine", mine := RRSModule())], variants=[RRSModule(forks=2)])
    assert all("\n\n[CRITIQUE] Check the work above" in ask.prompt for ask in begun_earlier.asks)
    assert mine.settings == RRSModule().settings and len(begun_earlier.phase("critique")) >= 6


def test_methods_that_differ_only_in_their_switch_share_no_reply(scripted, hybrid_model, tmp_path):
    server, methods = scripted(model=hybrid_model), {"on": RRSModule(), "off": RRSModule()}
    for name, module in methods.items():
        module.set_lm(connect(url=server.url, engine="litellm-chat", thinking=name == "on"))
    run(tmp_path, methods, limit=1)
    assert (
        sorted(ask.body["chat_template_kwargs"]["enable_thinking"] for ask in server.asks) == [False] * 3 + [True] * 3
    )
    assert Run(tmp_path).info.arms[1].definition["models"]["initial"].endswith("enable_thinking=False")


def test_every_method_gets_the_system_message(scripted, thinking_model, tmp_path):
    server = scripted(lambda ask: "a\n\nb</think>\\boxed{2}", model=thinking_model)
    summary = run(tmp_path, ["base", "cod", "alpha1", "vote", "rrs"], system="Be exact.")
    assert all("Be exact." in ask.prompt for ask in server.asks) and summary.settings["system"] == "Be exact."
    with pytest.raises(RRSError, match="another system message"):
        run(tmp_path / "two", ["rrs"], variants=[RRSModule(system="A"), RRSModule(system="B")])


@pytest.mark.model
def test_the_precision_is_recorded_and_kept(tmp_path):
    int8, plain = connect(MODEL, precision="int8"), connect(MODEL)
    assert run(tmp_path / "a", ["base"], lm=int8, budget=16, limit=1).settings["precision"] == "int8"
    with pytest.raises(RRSError, match="precision=int8, not"):
        run(tmp_path / "a", ["base"], lm=plain, budget=16, limit=1)
    run(tmp_path / "b", ["base"], lm=plain, budget=16, limit=1)
    edit(tmp_path / "b", as_format_1)
    assert run(tmp_path / "b", ["base"], lm=plain, budget=16, limit=1).rows[0].scored == 1
    with pytest.raises(RRSError, match="not int8"):
        run(tmp_path / "b", ["base"], lm=int8, budget=16, limit=1)
