"""Compiles on the user's own task and on built-in ones, with DSPy's real optimisers and scripted models."""

import csv
import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import dspy
import pytest
from pydantic import BaseModel

from rrs_program import Check, RRSError, RRSModule, compile_wording, evaluate, load_variant
from tests.command import rrs
from tests.optimize.test_compile import BETTER, proposing  # noqa: F401
from tests.scripted import by_phase

SIGNATURE = "ticket, shop -> team, days: int"
TICKETS = [
    dspy.Example(ticket=f"Ticket {n}.", shop=f"Shop {n % 4}", team="billing", days=n, secret=f"GOLD-{n}-")
    for n in range(20)
]


def number(text):
    return int(re.findall(r"Ticket (\d+)\.", text)[-1])


def mended(ask):
    return ask.phase == "revise" and "Found it." in ask.prompt


def model(ask):
    """Its drafts have the right team and the wrong days. It mends those only after the better cue."""
    if ask.phase == "critique":
        return "Found it." if BETTER in ask.cue else "Nothing."
    return f"<team>billing</team><days>{number(ask.prompt) if mended(ask) else 999}</days>"


def halves(example, prediction, trace=None):
    return ((prediction.team == example.team) + (prediction.days == example.days)) / 2


@pytest.fixture
def compiled(proposing, tmp_path):  # noqa: F811
    def compile(problems=TICKETS, **options):
        options = {"track": False, "progress": False, "max_trials": 48, "proposer": proposing.lm} | options
        options.setdefault("optimizer", "gepa")
        return compile_wording(problems, tmp_path / "v.json", **options)

    compile.proposer = proposing
    return compile


@pytest.mark.parametrize("optimizer", ["gepa", "mipro", "copro"])
def test_each_optimizer_raises_a_score_and_no_gold_field_leaves_the_metric(scripted, compiled, tmp_path, optimizer):
    server, checked, joined = scripted(model), [], []

    def verifier(inputs, prediction):
        checked.append((set(inputs), set(prediction.keys())))
        return True

    def same(one, other):
        joined.extend([one, other])
        return one == other

    options = {"verifier": verifier, "forks": 2, "vote_on": "days", "same": same}
    result = compiled(signature=SIGNATURE, metric=halves, optimizer=optimizer, **options)
    assert result.after["critique"] == BETTER and result.test.value == 0.5
    assert (result.test_measures["test_before_accuracy"], result.test_measures["test_after_fixed"]) == (0.5, 6)
    assert "scores +50.0 points" in result.conclusion
    assert len({ask.prompt for ask in server.phase("initial")}) == len(server.phase("initial"))
    assert all(re.search(r"shop: Shop \d", ask.prompt) for ask in server.asks)
    assert not any("GOLD" in ask.prompt for ask in server.asks + compiled.proposer.asks)
    assert checked and all(seen == ({"ticket", "shop"}, {"team", "days"}) for seen in checked)
    assert joined and all(isinstance(vote, int) for vote in joined)
    loaded = load_variant(tmp_path / "v.json", SIGNATURE)
    assert loaded.settings.vote_on == ("days",)
    assert loaded(ticket="Ticket 77.", shop="A").days == result.module(ticket="Ticket 77.", shop="A").days == 77


def test_a_metrics_feedback_reaches_gepas_proposer_alone_and_only_for_training_problems(scripted, compiled):
    def metric(gold, pred, trace, pred_name, pred_trace):
        return dspy.Prediction(score=halves(gold, pred), feedback=f"See {gold.secret}")

    server = scripted(model)
    result = compiled(signature=SIGNATURE, metric=metric)
    read = "".join(ask.prompt for ask in compiled.proposer.asks)
    assert "No gain: the draft scored 0.5" in read and "The metric said of the final answer: See GOLD-" in read
    assert set(re.findall(r"GOLD-(\d+)-", read)) <= set(result.split["train"])
    assert not any("GOLD" in ask.prompt for ask in server.asks)


def test_scores_above_one_are_not_taken_for_perfect(scripted, compiled):
    scripted(model)
    result = compiled(signature=SIGNATURE, metric=lambda example, prediction: 10 * halves(example, prediction))
    assert result.changed and result.test.value == 5 and "scores +5 against the old" in result.conclusion
    assert json.loads(json.dumps(result.to_dict()))["test"]["scale"] == [0, 10]


def test_no_answer_does_not_beat_a_negative_score(scripted, compiled):
    def script(ask):
        """Half of the drafts have no answer. The better cue leaves it at that, and the first gives a poor one."""
        silent = number(ask.prompt) % 2 if ask.phase == "initial" else BETTER in ask.prompt
        return "Hm." if silent else model(ask)

    scripted(script)
    result = compiled(signature=SIGNATURE, metric=lambda example, prediction: -3, optimizer="copro")
    assert len(result.candidates) > 1 and not result.changed
    assert {candidate["validation_score"] for candidate in result.candidates} == {-3}


def test_a_metric_that_is_a_model_gets_the_configured_one_and_is_not_taken_for_the_proposer(scripted, compiled):
    writer, judge = scripted(model), scripted(lambda ask: "la la la")

    def metric(example, prediction):
        with pytest.raises(Exception, match="Adapter"):
            dspy.Predict("gold -> good: bool")(gold=example.secret)
        return halves(example, prediction)

    result = compiled(signature=SIGNATURE, metric=metric, lm=writer.lm)
    assert result.changed and result.unreadable_proposals == 0 and judge.asks
    assert not any("GOLD" in ask.prompt for ask in writer.asks + compiled.proposer.asks)


@pytest.mark.parametrize(
    ("optimizer", "fault", "message"),
    [
        ("gepa", "raises", r"problem \d+ of problems: the metric raised KeyError: 'oops'"),
        ("mipro", "hangs", "the metric was still running after 2 s"),
        ("copro", "returns", "the metric returned None"),
        ("gepa", "verifier", "its verifier raised KeyError: 'oops'"),
    ],
)
def test_a_metric_or_verifier_that_fails_halts_the_search_and_keeps_the_drafts(
    scripted, compiled, optimizer, fault, message
):
    server, released = scripted(model), threading.Event()

    def faulty(example, prediction):
        if prediction.days == 999:  # So it fails only once the optimiser is running.
            return 0.5
        if fault in ("raises", "verifier"):
            raise KeyError("oops")
        return released.wait() if fault == "hangs" else None

    own = {"metric": halves, "verifier": faulty} if fault == "verifier" else {"metric": faulty}
    with pytest.raises(RRSError, match=message):
        compiled(signature=SIGNATURE, optimizer=optimizer, metric_timeout=2, concurrency=1, **own)
    released.set()
    assert compiled(signature=SIGNATURE, optimizer=optimizer, metric=halves).changed
    assert len({ask.prompt for ask in server.phase("initial")}) == len(server.phase("initial"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signature": "ticket -> sql"}, "the gold `sql` is code, .* give a metric"),
        ({"signature": "ticket -> reply"}, "there is no gold `reply`"),
        ({"variant": RRSModule("ticket, shop -> sql")}, "the gold `sql` is code"),
        ({"signature": "ticket, country -> team"}, "the input `country` is missing"),
        ({"signature": SIGNATURE, "vote_on": "label"}, "label"),
        ({"signature": SIGNATURE, "metric": lambda example: 1}, "an example and a prediction"),
        ({"signature": SIGNATURE, "metric_timeout": 0}, "above 0"),
    ],
)
def test_what_cannot_be_judged_is_refused_before_any_token(scripted, compiled, tmp_path, options, message):
    server = scripted(model)
    with pytest.raises(RRSError, match=message):
        compiled([example.copy(sql="SELECT 1 FROM t") for example in TICKETS], **options)
    assert not server.asks and not list(tmp_path.iterdir())


def test_drafts_come_from_a_run_of_the_same_task_and_of_no_other(scripted, compiled, tmp_path):
    server, run = scripted(model), tmp_path / "run"
    evaluate(TICKETS, run, signature=SIGNATURE, metric=halves, methods=["base-forced"], track=False)
    with pytest.raises(RRSError, match="another signature"):
        compiled(signature="ticket, shop -> team", drafts=run)
    with pytest.raises(RRSError, match="none of these problems"):
        compiled(signature=dspy.Signature(SIGNATURE, "Be polite."), drafts=run)
    assert compiled(signature=SIGNATURE, drafts=run).changed
    assert len(server.phase("initial")) == len(TICKETS)


class Route(BaseModel):
    team: str
    days: int


class Routing(dspy.Signature):
    """Route the ticket."""

    ticket: str = dspy.InputField()
    shop: str = dspy.InputField()
    route: Route = dspy.OutputField()


def test_a_module_brings_its_signature_and_outputs_are_compared_by_value(scripted, compiled):
    def script(ask):
        route = {"team": "billing", "days": number(ask.prompt) if mended(ask) else 999}
        return model(ask) if ask.phase == "critique" else f"<route>{json.dumps(route)}</route>"

    server = scripted(script)
    examples = [example.copy(route=Route(team="billing", days=example.days)) for example in TICKETS]
    result = compiled(examples, variant=RRSModule(Routing))
    assert result.test.value == 1 and result.module.signature is Routing
    assert all("Route the ticket." in ask.prompt for ask in server.asks)


def test_a_module_with_one_input_of_its_own_name_takes_examples_with_that_field(scripted, compiled):
    scripted(lambda ask: model(ask) if ask.phase == "critique" else f"\\boxed{{{number(ask.prompt) * mended(ask)}}}")
    assert compiled(TICKETS[1:], variant=RRSModule("ticket -> days: int")).test.value == 1


ORDERS = ["1 2 3 4", "1 2 4 3", "2 1 3 4", "4 3 2 1", "3 1 2 4", "3 4 1 2", "2 4 1 3"]
CALLS = [{"code": f"def f(x):\n    return x + 1  # {n}", "input": "41", "output": "42"} for n in range(7)]
BUILT_IN = {
    "game24": ([{"puzzles": hand} for hand in ORDERS], "<expression>{}</expression>", "1+2+3+4", "1*2*3*4"),
    "bbh_navigate": ([{"input": f"Back at {n}?", "target": "Yes"} for n in range(7)], "\\boxed{{{}}}", "No", "Yes"),
    "humaneval": (
        [
            {"prompt": f"def f(x):\n    '{n}'\n", "entry_point": "f", "test": "def check(f):\n    assert f(1) == 2"}
            for n in range(7)
        ],
        "```python\ndef f(x):\n    return {}\n```",
        "x",
        "x + 1",
    ),
    "cruxeval_input": (CALLS, "<call>f({})</call>", "7", "41"),
    "cruxeval_output": (CALLS, "<output>{}</output>", "7", "42"),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_task(scripted, compiled, tmp_path, name):
    rows, form, wrong, right = BUILT_IN[name]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def answer(ask):
        return form.format(right if mended(ask) else wrong)

    server = scripted(by_phase(answer, model, answer))
    result = compiled(f"{name}={tmp_path / 'rows.jsonl'}", max_trials=16)
    assert result.test.value == 1
    if name == "game24":
        assert all("is 10, not 24" in ask.cue for ask in server.phase("critique"))
        assert result.module(numbers="4 1 2 3").reflection.passed
        again = compiled(
            f"{name}={tmp_path / 'rows.jsonl'}", max_trials=16, variant=result.module, vote_on="expression"
        )
        assert again.candidates[0]["validation_score"] == 1


def test_a_verifier_without_a_pickle_costs_only_the_model_in_mlflow(scripted, compiled, mlflow_client, caplog):
    scripted(model)
    lock = threading.Lock()
    result = compiled(signature=SIGNATURE, metric=halves, verifier=lambda *_: Check(not lock.locked()), track=True)
    assert result.prompt_uri and not result.model_uri and "no model" in caplog.text
    runs = mlflow_client.search_runs([mlflow_client.get_experiment_by_name("rrs").experiment_id])
    runs = {run.info.run_name: run for run in runs}
    parent = runs["optimize v"]
    assert parent.info.status == "FINISHED" and parent.data.metrics["gain"] == 0.5
    assert (parent.data.params["signature"], parent.data.params["metric"]) == (SIGNATURE, "halves")
    assert runs["start: candidate 0"].data.metrics["validation_score"] == 0.5


TASK = """
import dspy

class Triage(dspy.Signature):
    ticket: str = dspy.InputField()
    shop: str = dspy.InputField()
    team: str = dspy.OutputField()
    days: int = dspy.OutputField()

def near(example, prediction):
    return 1 / (1 + abs(example.days - prediction.days))

def broken(example, prediction):
    return example.weeks

def soon(inputs, prediction):
    return prediction.days < 100, "Too late."
"""


def test_from_the_command_line_on_a_csv(scripted, compiled, mlflow_client):
    server = scripted(model)
    Path("task.py").write_text(TASK)
    with Path("tickets.csv").open("w") as file:
        csv.writer(file).writerows([TICKETS[0].keys(), *(example.values() for example in TICKETS)])
    task = ["tickets.csv", "--signature", "task.py:Triage", "--verifier", "task.py:soon", "--url", server.url]
    rrs("eval", *task, "--metric", "task.py:near", "--methods", "base", "--out", "run", "--no-track")
    words = ["optimize", *task, "--proposer-url", compiled.proposer.url, "--drafts", "run", "--out", "v.json"]
    failed = rrs(*words, "--metric", "task.py:broken", "--no-track", check=False)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert re.search("the metric raised AttributeError.*The drafts are kept", failed.stderr)
    done = rrs(*words, "--metric", "task.py:near", "--forks", 2, "--vote-on", "days", "--json")
    result = json.loads(done.stdout)
    assert result["test"]["value"] > 0.99 and len(server.phase("initial")) == len(TICKETS)
    assert all("Too late." in ask.cue for ask in server.phase("critique"))
    Path("task.py").unlink()
    program = (
        f"import mlflow; model = mlflow.pyfunc.load_model({result['model_uri']!r});"
        "print(model.predict({'ticket': 'Ticket 44.', 'shop': 'A'})['days'])"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert loaded.stdout == "44\n", loaded.stderr
