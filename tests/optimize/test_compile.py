"""DSPy's real optimisers, against a scripted model whose accuracy depends on the cue, and a scripted proposer."""

import asyncio
import json
import math
import re
import signal
import subprocess
import sys
from pathlib import Path

import dspy
import pytest

from rrs_program import RRSError, RRSModule, compile_wording, connect, evaluate, load_variant, metric
from rrs_program.evaluation.data.examples import gather
from rrs_program.evaluation.runs.store import Run
from rrs_program.optimize.bench import Bench
from rrs_program.tasks.task import Grading
from rrs_program.writing.replay import Replay
from tests.command import command, rrs
from tests.scripted import Scripted, eventually

BETTER = "Recount the digits."
PROBLEMS = [dspy.Example(problem=f"Problem {n}.", gold=str(7000 + n)).with_inputs("problem") for n in range(30)]


def model(ask):
    """Right in a third of its drafts. It mends the others only after the better cue, and boxes only when asked to."""
    number = int(re.findall(r"Problem (\d+)\.", ask.prompt.partition("[CRITIQUE]")[0])[-1])
    if ask.phase == "critique":
        return "Found it." if BETTER in ask.cue else "Nothing."
    right = number % 3 == 0 or (ask.phase == "revise" and "Found it." in ask.prompt.partition("[REVISE]")[0])
    asked = "\\boxed{}" in ask.cue
    return f"{'filler ' * 3}\\boxed{{7000 + {number if right else 99}}}" if asked else "No idea"


def proposer(ask):
    """Fills whatever output fields it is asked for."""
    if "module_advice" in ask.prompt:
        return f'<discussion>d</discussion><module_advice>{{"critique": "{BETTER}"}}</module_advice>'
    if "JSON" in ask.prompt[-600:]:
        return json.dumps(dict.fromkeys(re.findall(r"`(\w+)`", ask.prompt[-600:]), BETTER))
    return "".join(f"<{name}>{BETTER}</{name}>" for name in dict.fromkeys(re.findall(r"</?(\w+)>", ask.prompt[-400:])))


@pytest.fixture
def proposing():
    with Scripted(proposer, context=10**6) as server:
        server.lm = connect(url=server.url, engine="litellm-chat", temperature=1.0)
        yield server


def compiled(out, proposing, **options):
    options = {"track": False, "progress": False, "max_trials": 70, "optimizer": "gepa"} | options
    return compile_wording(PROBLEMS, out, proposer=proposing.lm, **options)


def test_the_request_for_a_program_is_tuned_too(scripted, proposing, tmp_path):
    def programmer(ask):
        if not ask.prompt.endswith("```python\n"):
            return "\\boxed{1}"
        number = int(re.findall(r"Problem (\d+)\.", ask.prompt)[-1])
        return f"print({7000 + number if BETTER in ask.prompt else 1})\n```"

    scripted(programmer)
    result = compiled(tmp_path / "v.json", proposing, evidence="program", max_trials=40)
    assert result.after == result.before | {"program": BETTER} and result.test.value == 1
    assert load_variant(tmp_path / "v.json")(problem="Problem 4.").answer == "7004"


@pytest.mark.parametrize("optimizer", ["halving", "gepa", "mipro", "copro"])
def test_each_optimizer_finds_the_better_wording_on_drafts_made_once(scripted, proposing, tmp_path, optimizer):
    server = scripted(model)
    result = compiled(tmp_path / "v.json", proposing, optimizer=optimizer, max_trials=None)
    assert result.after["critique"] == BETTER and result.after["initial"] == result.before["initial"]
    assert result.test.value > 0.3 and result.test_measures["test_after_accuracy"] == 1
    drafts = {ask.prompt: ask.body["input_ids"] + ask.output_ids[:-1] for ask in server.phase("initial")}
    assert len(drafts) == len(server.phase("initial"))
    for ask in server.phase("critique") + server.phase("revise"):
        (prefix,) = [ids for prompt, ids in drafts.items() if ask.prompt.startswith(prompt)]
        assert ask.body["input_ids"][: len(prefix)] == prefix
    assert sorted(sum(result.split.values(), []), key=int) == [str(n) for n in range(30)]  # noqa: RUF017
    seen = "".join(ask.prompt for ask in proposing.asks)
    assert not any(f"Problem {n}." in seen for n in result.split["test"])
    assert not any(example.gold in seen for example in PROBLEMS[1:])
    assert load_variant(tmp_path / "v.json")(problem="Problem 4.").answer == "7000 + 4"
    assert f"critique, after:  {BETTER}" in repr(result) and "95% interval" in repr(result).splitlines()[-1]


def test_gepas_feedback_says_what_happened_in_a_bounded_excerpt(scripted, proposing, tmp_path):
    scripted(lambda ask: " ".join(map(str, range(1200))) + model(ask) if ask.phase == "initial" else model(ask))
    compiled(tmp_path / "v.json", proposing, token_price=0.01)
    prompt = proposing.asks[0].prompt
    assert "Missed the error" in prompt and "of the score" in prompt and len(prompt) < 16000


@pytest.mark.parametrize("optimizer", ["halving", "gepa", "mipro", "copro"])
def test_a_proposer_that_cannot_be_read(scripted, proposing, tmp_path, optimizer):
    scripted(model)
    proposing.script = lambda ask: ""
    result = compiled(tmp_path / "v.json", proposing, optimizer=optimizer, max_trials=2000)
    assert "could not be read" in repr(result) and result.conclusion.startswith("Nothing changed")
    assert len(proposing.asks) < 20


def test_a_failing_server_or_proposer_is_never_a_score(scripted, proposing, tmp_path, no_backoff):
    scripted(lambda ask: 500 if BETTER in ask.prompt else model(ask))
    with pytest.raises(RRSError, match="500"):
        compiled(tmp_path / "v.json", proposing)
    proposing.script = lambda ask: 401
    with pytest.raises(RRSError, match="the proposer failed"):
        compiled(tmp_path / "w.json", proposing)


def test_drafts_come_from_a_stored_run(scripted, proposing, tmp_path):
    server = scripted(model)
    evaluate(PROBLEMS, tmp_path / "run", methods=["base"], track=False, seed=5)
    with pytest.raises(RRSError, match="budget=8192, not 500"):
        compiled(tmp_path / "v.json", proposing, drafts=tmp_path / "run", budget=500)
    assert compiled(tmp_path / "v.json", proposing, drafts=tmp_path / "run").changed
    assert len(server.phase("initial")) == 30


def test_a_tuned_draft_wording_is_added_to_the_users_own(scripted, proposing, tmp_path):
    server = scripted(
        lambda ask: (
            model(ask).replace("99", re.findall(r"Problem (\d+)", ask.prompt)[0])
            if BETTER in ask.prompt
            else model(ask)
        )
    )
    module = RRSModule(dspy.Signature("question -> answer", "Be polite."))
    result = compiled(tmp_path / "v.json", proposing, variant=module, tune_draft=True)
    assert result.after["initial"] == BETTER and all("Be polite." in ask.prompt for ask in server.asks)
    assert "polite" not in (tmp_path / "v.json").read_text()


def test_a_missing_extra_is_reported_before_any_token(scripted, proposing, tmp_path, monkeypatch):
    server = scripted(model)
    monkeypatch.setattr("rrs_program.errors.find_spec", lambda name: None if name == "optuna" else name)
    with pytest.raises(RRSError, match="optuna is missing: install the 'optimize' extra"):
        compiled(tmp_path / "v.json", proposing, optimizer="mipro")
    assert not server.asks


@pytest.mark.server
def test_an_interrupted_compile_keeps_its_best_variant_and_its_drafts(proposing, tmp_path):
    out = tmp_path / "v.json"
    (tmp_path / "p.jsonl").write_text("\n".join(json.dumps(example.toDict()) for example in PROBLEMS))
    with Scripted(lambda ask: asyncio.sleep(600) if out.exists() else model(ask)) as server:
        words = ["optimize", tmp_path / "p.jsonl", "--url", server.url, "--proposer-url", proposing.url, "--out", out]
        process = subprocess.Popen(command(*words, "--no-track"), stderr=subprocess.PIPE, text=True)
        eventually(lambda: out.exists() and server.asks[-1].output_ids == [])
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
        assert process.returncode == 130 and "interrupted" in said and "Traceback" not in said
        assert load_variant(out).critique.signature.instructions == BETTER
        finished = [ask.prompt for ask in server.phase("initial") if ask.output_ids]
        server.asks.clear()
        server.script = model
        assert json.loads(rrs(*words, "--no-track", "--json").stdout)["changed"]
        assert finished and not set(finished) & {ask.prompt for ask in server.asks}


def test_mlflow_has_the_candidates_the_prompt_and_a_model_that_loads_elsewhere(scripted, proposing, mlflow_client):
    scripted(model, lm={"api_key": "sesame"})
    proposing.script = lambda ask: proposer(ask).replace(BETTER, BETTER + " Mind {{x}}.")
    first, second = (compiled("mine.json", proposing, track=True) for _ in range(2))
    assert first.prompt_uri == second.prompt_uri == "prompts:/mine/1"
    assert load_variant("prompts:/mine@best").critique.signature.instructions == BETTER + " Mind {{x}}."
    runs = mlflow_client.search_runs([mlflow_client.get_experiment_by_name("rrs").experiment_id])
    parent = next(run for run in runs if run.info.run_name == "optimize mine")
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    (winner,) = [run for run in children if run.data.params["winner"] == "True"]
    assert len(children) == len(second.candidates) and BETTER in winner.data.params["wording.critique"]
    assert winner.data.metrics["validation_score"] == parent.data.metrics["validation_score"] == 1
    assert winner.data.metrics["validation_fixed"] > 0 < winner.data.metrics["validation_tokens"]
    assert winner.info.run_name.startswith("winner: ")
    assert winner.data.params["parent"] == "0" and winner.data.params["origin"] == "the proposer's wording of critique"
    assert "start: candidate 0" in [run.info.run_name for run in children]
    prompt = mlflow_client.get_prompt_version("mine", 1)
    assert f"## critique\n\n> {BETTER}" in prompt.template and not prompt.variables
    searches = {run.info.run_id for run in runs if run.info.run_name == "optimize mine"}
    assert set(prompt._tags["mlflow.prompt.run_ids"].split(",")) == searches and len(searches) == 2
    assert "mine" in parent.data.tags["mlflow.linkedPrompts"] and parent.info.status == "FINISHED"
    eventually(lambda: f",{parent.info.experiment_id}," in str(mlflow_client.get_prompt("mine").tags))
    assert not any(b"sesame" in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    program = (
        f"import mlflow; model = mlflow.pyfunc.load_model({second.model_uri!r});"
        "print(model.predict({'problem': 'Problem 4.'})['answer'])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "7000 + 4\n"


class Larger(dspy.Module):
    def __init__(self):
        self.tidy, self.rrs = dspy.Predict("problem -> tidied"), RRSModule()

    def forward(self, problem):
        return self.rrs(problem=self.tidy(problem=problem).tidied)


@pytest.mark.parametrize("optimizer", ["gepa", "simba", "bootstrap"])
def test_stock_optimizers_on_a_larger_program(scripted, proposing, optimizer):
    def script(ask):
        if "tidied" in ask.prompt:
            return f"<tidied>{re.findall(r'Problem [0-9]+[.]', ask.prompt)[-1]}</tidied>"
        # A rollout at a higher temperature is sometimes luckier, which gives SIMBA something to learn from.
        return (
            "Found it."
            if ask.phase == "critique" and ask.sampling["sampling_seed"] % 3 == 0 and optimizer == "simba"
            else model(ask)
        )

    server, train = scripted(script, lm={"seed": 0}), PROBLEMS[:6]
    if optimizer == "gepa":
        gepa = dspy.GEPA(metric, max_metric_calls=40, reflection_lm=proposing.lm, component_selector="all")
        program = gepa.compile(Larger(), trainset=train)
        assert program.rrs.critique.signature.instructions == BETTER
    elif optimizer == "simba":
        simba = dspy.SIMBA(metric=metric, bsize=4, num_candidates=3, max_steps=2, prompt_model=proposing.lm)
        program = simba.compile(Larger(), trainset=train)
        tuned = [candidate["program"].rrs.critique for candidate in program.candidate_programs]
        assert any(critique.demos or BETTER in critique.signature.instructions for critique in tuned)
    else:
        program = dspy.BootstrapFewShot(metric, max_bootstrapped_demos=2).compile(Larger(), trainset=train)
        assert all(predictor.demos for predictor in program.predictors())
    assert program(problem="Problem 9.").answer == "7000 + 9"
    assert server.asks[-1].prompt.startswith(server.asks[-2].prompt)
    assert optimizer != "bootstrap" or "Problem 0." in server.asks[-1].prompt


def test_on_real_sglang_with_the_small_model_as_proposer_through_file_and_registry(sglang_url, mlflow_client):
    real = ["--url", sglang_url, "--budget", 24, "--shares", "7,1,2", "--seed", 0]
    words = ["optimize", "practice", "--limit", 6, "--out", "mine.json"]
    result = json.loads(rrs(*words, *real, "--json").stdout)
    tried = [candidate["origin"] for candidate in result["candidates"] if "train_score" in candidate]
    assert "critique and revise from signatures/terse.json" in tried
    assert sum("proposer" in origin for origin in tried) + result["unreadable_proposals"] > 0
    assert result["prompt_uri"] == "prompts:/mine/1"
    solved = json.loads(rrs("solve", "1+1?", "--variant", "prompts:/mine@best", *real, "--json").stdout)
    assert any(result["after"]["critique"] in step["cue"] for step in solved["steps"])
    variants = ["--variant", "mine.json", "--variant", "prompts:/mine@best"]
    rrs("eval", "practice", "--limit", 1, "--methods", "rrs", *variants, *real, "--out", "run", "--no-track")
    from_file, from_registry = Run("run").results()
    assert (from_file.variant, from_registry.variant) == (
        "mine",
        "mine@best",
    ) and from_file.steps == from_registry.steps


def test_a_trial_that_is_submitted_twice_is_charged_once(scripted):
    async def slow(ask):
        await asyncio.sleep(0.2)
        return model(ask)

    examples, module = gather(PROBLEMS[:1], None), RRSModule()
    by_text = {example.problem: example for example in examples}
    bench = Bench(scripted(slow).lm, by_text, lambda _: Replay(""), Grading(), 2)
    with bench.limited(2, math.inf):
        bench.run_all([bench.candidate(module)], examples * 2)
        assert bench.allowed == 1


def test_a_compile_with_a_critic_keeps_it_but_stores_no_key(scripted, proposing, mlflow_client, tmp_path):
    critic, writer = scripted(model), scripted(model)
    lm = dspy.LM(f"hosted_vllm/{critic.model}", api_base=f"{critic.url}/v1", api_key="sk-of-the-critic")
    lm.kwargs["extra_headers"] = {"X-Key": "sk-of-the-critic"}
    result = compiled(tmp_path / "v.json", proposing, critic_lm=lm, track=True)
    assert result.after["critique"] == BETTER and result.test_measures["test_after_accuracy"] == 1
    assert {ask.phase for ask in critic.asks} == {"critique"} and not writer.phase("critique")
    assert result.model_uri and result.module.critique.lm.model == lm.model
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"sk-of-the-critic" in path.read_bytes()]
