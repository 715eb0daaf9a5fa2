"""RRS's own search, against scripted models whose accuracy depends on what it tunes."""

import json
import math
import re
from collections import Counter
from types import SimpleNamespace

import dspy
import pytest

from rrs_program import RRSError, RRSModule, compile_wording, evaluate, load_variant, rules
from rrs_program.optimize.compile import split
from tests.optimize.test_compile import BETTER, proposing  # noqa: F401

SIGNATURE = dspy.Signature("ticket -> days: int", "Count the days.")
TICKETS = [dspy.Example(id=str(n), ticket=f"Ticket {n}.", days=n) for n in range(80)]
REPAIR = "failed these checks"
SIMPLE = "as simple as the task allows"
STRICT = "Be strict"


def number(ask):
    return int(re.findall(r"Ticket (\d+)\.", ask.prompt)[-1])


def boxed(value):
    return f"\\boxed{{{value}}}"


def soon(inputs, prediction):
    return prediction.days < 900, "Too late."


def mends_if(condition):
    """The even tickets' drafts are right. The others break the rule, and so does a repair, but for the condition."""

    def script(ask):
        if ask.phase == "critique":
            return "Hm."
        return boxed(number(ask) if number(ask) % 2 == 0 or condition(ask) else 999)

    return script


@pytest.fixture
def compiled(tmp_path):
    def compile(**options):
        usual = {"signature": SIGNATURE, "rules": [soon], "optimizer": "library", "track": False, "progress": False}
        return compile_wording(TICKETS, tmp_path / "v.json", seed=0, **usual | options)

    return compile


def test_a_wording_of_the_library_wins_with_no_proposer_and_no_request_twice(scripted, compiled, tmp_path):
    server = scripted(mends_if(lambda ask: SIMPLE in ask.prompt))
    result = compiled()
    assert result.changes == ["repair from signatures/literal.json"] and result.test.low > 0
    assert load_variant(tmp_path / "v.json", SIGNATURE, rules=[soon])(ticket="Ticket 81.").days == 81
    requests = Counter(json.dumps(ask.body) for ask in server.asks)
    assert set(requests.values()) == {1} and all("Count the days." in ask.prompt for ask in server.asks)
    assert Counter(number(ask) for ask in server.asks if number(ask) % 2 == 0) == dict.fromkeys(range(0, 80, 2), 1)
    tried = sorted(candidate["train_problems"] for candidate in result.candidates)
    assert tried[0] == 8 and tried[-2:] == [24, 32]
    assert sum("validation_score" in candidate for candidate in result.candidates) == 3
    assert [problem["id"] for problem in result.test_problems] == result.split["test"]
    server.asks.clear()
    assert compiled().after == result.after and not server.asks


def test_a_probes_wording_costs_one_token_a_problem_and_gets_its_own_threshold(scripted, compiled, tmp_path):
    def is_probe(ask):
        return ask.sampling["max_new_tokens"] == 1

    def script(ask):
        if is_probe(ask):
            return "Yes"
        is_repair = REPAIR in ask.prompt
        return boxed(number(ask) if is_repair == bool(number(ask) % 2) else 0)

    def doubt(ask, token):
        """Only the strict wording is less sure of a wrong answer, and still says Yes."""
        is_wrong = boxed(0) in ask.prompt
        return math.log(0.7 if STRICT in ask.prompt and is_wrong else 0.9)

    server = scripted(script)
    server.logprob = doubt
    sentence = ["The answer is the ticket's number."]
    result = compiled(rules=sentence, metric=lambda example, prediction: prediction.days == example.days)
    assert result.changes == ["probe from signatures/sceptical.json, at a threshold of 0.8"]
    assert result.test_measures["test_after_accuracy"] == 1
    probes = Counter(json.dumps(ask.body) for ask in server.asks if is_probe(ask))
    assert probes and set(probes.values()) == {1}
    loaded = load_variant(tmp_path / "v.json", SIGNATURE, rules=sentence)
    assert loaded.settings.probe_threshold == 0.8 and loaded(ticket="Ticket 81.").days == 81
    own = loaded.with_options(rules=[rules.judged(sentence[0], threshold=0.5)])
    assert own(ticket="Ticket 81.").days == 0


def test_repairs_that_worked_are_demonstrated_and_never_judged_on_their_own_problems(scripted, compiled):
    first_eight = {example.days for example in split(TICKETS, 0)[0][:8]}

    def learns(ask):
        return "A repair from another problem" in ask.prompt or (REPAIR in ask.prompt and number(ask) in first_eight)

    server = scripted(mends_if(learns))
    result = compiled()
    assert result.changes == ["demonstrations of repair"] and result.test_measures["test_after_accuracy"] == 1
    assert [demo["findings"] for demo in result.module.repair.demos] == ["- Too late."] * 2
    assert not first_eight & {number(ask) for ask in server.asks if "another problem" in ask.prompt}


def test_the_order_of_moves_is_tuned_and_no_program_is_brought_in(scripted, compiled):
    server = scripted(mends_if(lambda ask: ask.phase == "revise"))
    result = compiled()
    assert result.module.settings.evidence[0] == "critique" and "strategy, after:" in repr(result)
    assert not any("Python" in ask.prompt for ask in server.asks)


def test_changes_of_different_parts_are_combined(scripted, compiled):
    def script(ask):
        wanted = {1: SIMPLE, 3: "a hasty answer"}.get(number(ask) % 4, "")
        return mends_if(lambda ask: wanted in ask.prompt)(ask)

    scripted(script)
    result = compiled(tune_draft=True)
    assert set(result.changes) == {"repair from signatures/literal.json", "initial from signatures/sceptical.json"}
    assert result.test_measures["test_after_accuracy"] == 1
    (winner,) = [one for one in result.candidates if one["wording"] == result.after]
    assert result.candidates[winner["parent"]]["parent"] == 0


def test_a_winner_that_is_no_better_on_the_test_part_is_not_kept(scripted, compiled, mlflow_client, tmp_path):
    test = {example.days for example in split(TICKETS, 0)[2]}

    def script(ask):
        if SIMPLE in ask.prompt and number(ask) in test:
            return boxed(999)
        return mends_if(lambda ask: SIMPLE in ask.prompt)(ask)

    scripted(script)
    result = compiled(track=True)
    assert not result.changed and result.after == result.before and result.test.value == 0
    assert result.conclusion.endswith("it is no better, so nothing changed.")
    for source, has_it in (("v.json", False), ("prompts:/v@best", False), ("v.drafts/rejected.json", True)):
        assert (SIMPLE in load_variant(source).repair.signature.instructions) == has_it
    runs = mlflow_client.search_runs([mlflow_client.get_experiment_by_name("rrs").experiment_id])
    assert sum(run.info.run_name.startswith("no better on test") for run in runs) == 1


def test_each_part_ends_when_its_time_is_spent(scripted, compiled, monkeypatch):
    server = scripted(mends_if(lambda ask: SIMPLE in ask.prompt))
    a_request_a_minute = SimpleNamespace(monotonic=lambda: 60.0 * len(server.asks))
    for name in ("clock", "halving", "bench"):
        monkeypatch.setattr(f"rrs_program.optimize.{name}.time", a_request_a_minute)
    result = compiled(minutes=200, concurrency=1)
    assert result.changed and 150 < result.minutes <= 205
    assert 0 < result.test.problems == len(result.split["test"]) < 24 and len(result.split["validation"]) < 24
    with pytest.raises(RRSError, match="minutes must be above 0"):
        compiled(minutes=0)


def test_the_trials_are_held_to_their_limit(scripted, compiled):
    scripted(mends_if(lambda ask: SIMPLE in ask.prompt))
    result = compiled(max_trials=140)
    made = sum(one.get("train_problems", 0) + one.get("validation_problems", 0) for one in result.candidates)
    assert result.changed and made <= 140
    starved = compiled(max_trials=48)
    assert "too few trials" in starved.stopped and starved.conclusion.endswith("no other wording was tried.")


@pytest.mark.parametrize("optimizer", ["halving", "gepa", "copro"])
def test_advice_follows_the_tasks_own_instructions(scripted, compiled, proposing, optimizer):  # noqa: F811
    advised = f"Count the days.\n{BETTER}"
    server = scripted(mends_if(lambda ask: advised in ask.prompt))
    result = compiled(optimizer=optimizer, proposer=proposing.lm, tune_instructions=True)
    assert result.after["task"] == BETTER and result.module.signature.instructions == advised
    assert all("Count the days." in ask.prompt for ask in server.asks)


def test_advice_is_stored_and_is_for_its_own_task_alone(scripted, compiled, proposing, mlflow_client):  # noqa: F811
    advised = f"Count the days.\n{BETTER}"
    scripted(mends_if(lambda ask: advised in ask.prompt))
    result = compiled(optimizer="halving", proposer=proposing.lm, tune_instructions=True, track=True)
    result.module.save("module.json")
    saved = RRSModule(SIGNATURE, rules=[soon])
    saved.load("module.json")
    assert saved.signature.instructions == saved.with_options(SIGNATURE).signature.instructions == advised
    for source in ("v.json", "prompts:/v@best"):
        assert load_variant(source, SIGNATURE).signature.instructions == advised
        for other in (SIGNATURE.with_instructions("Count the weeks."), dspy.Signature("a -> b", "Count the days.")):
            assert load_variant(source, other).signature.instructions == other.instructions
    summary = evaluate(TICKETS[:8], "run", signature=SIGNATURE, variants=["v.json"], rules=[soon], track=False)
    assert "+50.0 points" in summary.verdict.sentence


def test_mathematics_has_no_instructions_to_tune(scripted, tmp_path):
    scripted()
    with pytest.raises(RRSError, match="--tune-draft"):
        compile_wording("practice", tmp_path / "v.json", tune_instructions=True, track=False)


def test_no_tokens_are_saved_by_caring_less_for_a_rule(scripted, compiled):
    """The metric does not see the rule, so a lenient threshold scores the same without any repair."""
    server = scripted(lambda ask: "No" if ask.sampling["max_new_tokens"] == 1 else boxed(number(ask)))
    server.logprob = lambda ask, token: math.log(0.7)
    result = compiled(rules=["The answer is polite."], metric=lambda example, prediction: True)
    assert any("validation_score" in one and "of 0.1" in one["origin"] for one in result.candidates)
    assert result.module.settings.probe_threshold == 0.5


def test_the_conclusion_says_where_the_price_of_tokens_has_decided(scripted, compiled):
    scripted(mends_if(lambda ask: SIMPLE in ask.prompt))
    result = compiled(token_price=1)
    assert re.search(r"With the price of tokens that is \+[\d.]+ points, so it is kept.$", result.conclusion)


def test_a_program_that_was_overruled_is_no_demonstration(scripted, compiled):
    def script(ask):
        if ask.prompt.endswith("```python\n"):
            return "print(998)\n```"
        return mends_if(lambda ask: ask.phase == "revise")(ask)

    scripted(script)
    result = compiled(evidence=["program", "critique"], when="unsure", max_trials=60)
    origins = [one["origin"] for one in result.candidates if "demonstrations" in one["origin"]]
    assert origins == ["demonstrations of critique and revise"]
