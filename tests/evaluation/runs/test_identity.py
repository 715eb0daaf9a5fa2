"""A run keeps its date, its prompts and its defaults, and the analysis notices if it has not."""

import json
from datetime import datetime, timedelta

import dspy
import pytest

from experiments.servers import MODEL
from rrs_program import RRSError, RRSModule, connect, evaluate
from rrs_program.evaluation.runs.store import Run

PROBLEMS = [dspy.Example(problem=f"Is {datetime.now():%d %B %Y} day {n}?", gold="2") for n in range(3)]


def run(out, methods, **options):
    return evaluate(
        PROBLEMS, out, methods=methods, **{"shares": (7, 1, 2), "track": False, "progress": False} | options
    )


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


def above(least):
    return lambda inputs, prediction: float(prediction.answer) > least


def mine(critic=None, config=None, wording=None, signature="problem -> answer", **options):
    module = RRSModule(signature, **options)
    module.critique.lm, module.revise.config = critic, config or {}
    if wording:
        module.critique.signature = module.critique.signature.with_instructions(wording)
    return module


class Outer(dspy.Module):
    def __init__(self, inner):
        self.inner = inner
        inner._compiled = True  # Which hides its predictors from `named_predictors`.

    def forward(self, problem):
        return self.inner(problem=problem)


def test_whatever_changes_a_request_or_a_grade_is_named(scripted, thinking_model, tmp_path, monkeypatch):
    other, server = scripted(model=thinking_model), scripted()
    template = server.tokenizer.chat_template + " "

    def lm(**options):
        return connect(url=server.url, **options)

    def critic(**options):
        return connect(url=other.url, **options)

    def own(**options):
        return {"methods": [("mine", mine(**options))]}

    cases = [
        ({}, {"lm": lm(chat_template=template)}, "another template,"),
        ({}, {"lm": lm(top_k=5)}, "top_k=None, not 5"),
        ({"lm": lm(stop=["a"])}, {"lm": lm(stop=["b"])}, "another stop,"),
        ({}, {"critic_lm": critic()}, "models.critique=None, not sglang/"),
        ({"critic_lm": critic()}, {}, "models.critique=sglang/.*, not None"),
        ({"critic_lm": critic()}, {"critic_lm": critic(temperature=1)}, "critique.temperature=0.6, not 1"),
        ({"critic_lm": lm()}, {"critic_lm": lm(chat_template=template)}, "another template for critique"),
        ({"variants": [mine()]}, {"variants": [mine(wording="Look.")]}, "another wording for critique"),
        ({"variants": [mine()]}, {"variants": [mine(verifier=above(1))]}, "another verifier"),
        (own(verifier=above(1)), own(verifier=above(2)), "another verifier"),
        (own(same=lambda a, b: a == b), own(same=lambda a, b: a != b), "another same"),
        (own(), own(config={"temperature": 0}), "revise.temperature=None, not 0"),
        (own(), own(signature=dspy.Signature("problem -> answer", "Be brief.")), "another signature"),
        ({"methods": [Outer(mine())]}, {"methods": [Outer(mine(forks=2))]}, "inner.forks=1, not 2"),
        ({"methods": [Outer(mine())]}, {"methods": [Outer(mine(wording="Look."))]}, "wording for inner.critique"),
        ({}, {"tolerance": 0.1}, "tolerance=None, not 0.1.*rrs regrade"),
    ]
    for number, (first, second, cause) in enumerate(cases):
        first, second = ({"methods": ["rrs"], "limit": 1} | options for options in (first, second))
        run(tmp_path / str(number), **first)
        stored, asked = (tmp_path / str(number) / "run.json").read_text(), len(server.asks)
        with pytest.raises(RRSError, match=cause):
            run(tmp_path / str(number), **second)
        run(tmp_path / str(number), **first)
        assert ((tmp_path / str(number) / "run.json").read_text(), len(server.asks)) == (stored, asked)


def test_an_older_graders_run_is_graded_again_before_it_resumes(scripted, tmp_path, caplog):
    scripted()
    right = run(tmp_path, ["base"]).rows[0].pass_at_1.value
    edit(tmp_path, lambda info: info["settings"].update(grader=1))
    results = tmp_path / "results.jsonl"
    results.write_text(
        results.read_text().replace(f'"correct":{str(bool(right)).lower()}', f'"correct":{str(not right).lower()}')
    )
    rows = run(tmp_path, ["base", "rrs"]).rows
    assert (rows[0].pass_at_1.value, rows[1].scored) == (right, 3) and "graded again" in caplog.text
    edit(tmp_path, lambda info: info["settings"].update(grader=99))
    with pytest.raises(RRSError, match=r"grader=99, not 4.*rrs regrade"):
        run(tmp_path, ["base", "rrs"])


def test_an_address_a_key_or_a_functions_own_state_is_no_difference(scripted, tmp_path):
    calls = 0

    def counting(inputs, prediction):
        nonlocal calls
        calls += 1
        return True

    for number, server in enumerate([scripted(), scripted()]):
        options = {"api_key": f"secret-{number}", "timeout": 50 + number, "extra_body": {"tenant": "secret"}}
        lm = dspy.LM(f"hosted_vllm/{MODEL}", api_base=f"{server.url}/v1", **options)
        run(tmp_path, [("mine", mine(critic=lm, verifier=counting))], lm=lm, samples=number + 1)
    assert calls == 12 and "secret" not in (tmp_path / "run.json").read_text()


def test_an_older_run_takes_on_what_it_had_not_recorded(scripted, tmp_path):
    scripted()
    run(tmp_path, [("mine", mine(verifier=above(1)))])
    edit(tmp_path, lambda info: info["arms"][0]["definition"].pop("verifier"))
    run(tmp_path, [("mine", mine(verifier=above(1)))])
    with pytest.raises(RRSError, match="another verifier"):
        run(tmp_path, [("mine", mine(verifier=above(0)))])
