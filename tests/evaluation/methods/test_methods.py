"""The methods, and their pairing, against a scripted server."""

import json
import re
from collections import Counter

import dspy
import pytest

from rrs_program import RRSError, RRSModule, evaluate, load_problems, regrade
from rrs_program.evaluation.runs.store import Run
from tests.scripted import by_phase

PAPER = ["base", "critique-only", "direct-revision", "rrs"]
LONG = " ".join(f"word{n}" for n in range(125))  # 390 tokens.


def problems(count=1, gold="2"):
    return [dspy.Example(problem=f"Problem {n}.", gold=gold) for n in range(count)]


def run(out, examples=None, **options):
    evaluate(examples or problems(), out, track=False, progress=False, **options)
    return {result.arm: result for result in Run(out).results()}


def test_the_papers_methods_share_one_draft_and_one_critique(scripted, tmp_path):
    server = scripted()
    results = run(tmp_path, problems(3), methods=[*PAPER, "base-forced"], samples=2)
    assert Counter(ask.phase for ask in server.asks) == {"initial": 6, "critique": 6, "revise": 12}
    assert {arm: result.answer for arm, result in results.items()} == {
        "base": "1", "base-forced": "1", "critique-only": "1", "direct-revision": "2", "rrs": "2"
    }  # fmt: skip
    draft, critique, revision = (step.completion_tokens for step in results["rrs"].steps)
    assert [results[arm].tokens for arm in PAPER] == [
        draft,
        draft + critique,
        draft + revision,
        draft + critique + revision,
    ]
    assert Run(tmp_path).generated_tokens == 6 * (draft + critique + 2 * revision)
    assert (results["rrs"].initial_correct, results["rrs"].correct, results["base"].initial_correct) == (
        False,
        True,
        None,
    )
    assert not any("sampling_seed" in ask.sampling for ask in server.asks)


@pytest.mark.parametrize(("budget", "base", "forced"), [(500, "2", "2"), (300, None, "7")])
def test_base_continues_a_draft_that_was_cut_at_the_cap(scripted, tmp_path, budget, base, forced):
    text = LONG + " \\boxed{2}"
    scripted(by_phase(lambda ask: ask.rest_of(text)))
    results = run(tmp_path, methods=["base", "base-forced", "critique-only"], budget=budget, shares=(7, 1, 2))
    assert [result.answer for result in results.values()] == [base, forced, "7"]
    assert len({result.steps[0].key for result in results.values()}) == 1
    assert all(result.tokens <= budget for result in results.values())
    assert text.startswith("".join(step.text for step in Run(tmp_path).steps(results["base"])))
    assert results["base"].draft_cut_off == (base is None) and (base or results["base"].tokens == budget)


def test_a_finished_draft_with_no_readable_answer_is_forced_once_for_all(scripted, tmp_path):
    server = scripted(by_phase("Hm.\nLet me think about it"))
    results = run(tmp_path, methods=["base", "base-forced", "critique-only"], budget=64)
    assert {result.answer for result in results.values()} == {"7"} and len(server.phase("initial", forced=True)) == 1


def test_every_request_has_a_seed_of_its_own_that_repeats(scripted, tmp_path):
    server = scripted(by_phase(critique=lambda ask: str(ask.sampling["sampling_seed"])))
    seeds = []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        server.asks.clear()
        run(tmp_path / name, problems(2), samples=2, forks=2, seed=seed)
        seeds.append({ask.sampling["sampling_seed"] for ask in server.asks})
        assert len(seeds[-1]) == len(server.asks) == 20
    assert seeds[0] == seeds[1] and not seeds[0] & seeds[2]


def test_four_samples_are_four_requests_even_with_dspys_cache(scripted, tmp_path):
    server = scripted(lm={"cache": True})
    summary = evaluate(problems(), tmp_path, methods="base", samples=4, track=False)
    assert len(server.asks) == 4 and "same text" in summary.warnings[0]
    run(tmp_path, methods="base", samples=4)
    assert len(server.asks) == 4


def test_variants_share_the_draft_and_are_recorded(scripted, tmp_path, pytestconfig):
    server = scripted(by_phase(revise=lambda ask: "\\boxed{2}" if "Be brief" in ask.prompt else "\\boxed{3}"))
    variants = [pytestconfig.rootpath / "signatures" / f"{name}.json" for name in ("terse", "bare")]
    results = run(tmp_path, methods=["base", "rrs"], variants=variants)
    assert {arm: r.correct for arm, r in results.items()} == {"base": False, "rrs:terse": True, "rrs:bare": False}
    assert len(server.phase("initial")) == 1


def test_the_other_wordings_have_drafts_of_their_own(scripted, tmp_path):
    server = scripted()
    run(tmp_path, methods=["base", "cod", "chain-of-draft"])
    prompts = "".join(ask.prompt for ask in server.asks)
    assert len(server.asks) == 3 and "### Step 1" in prompts and "five words" in prompts


def test_vote_spends_what_the_forked_cycle_may(scripted, tmp_path):
    answers = iter([1, 2, 2, 3, 2, 1, 1, 1])
    scripted(lambda ask: f"{LONG} \\boxed{{{next(answers)}}}")
    result = run(tmp_path, methods=["vote"], budget=1000, forks=5)["vote"]
    assert (result.answer, len(result.steps)) == ("2", 5) and 1800 < result.tokens <= 2200


def test_the_critiques_verdict_is_recorded(scripted, tmp_path):
    scripted(by_phase(critique="Verdict: correct"))
    result = run(tmp_path, methods=["rrs-adaptive"])["rrs-adaptive"]
    assert (result.critique_sound, result.initial_correct, result.stopped) == (
        True,
        False,
        "the critique found nothing",
    )


@pytest.mark.parametrize("engine", ["sglang", "litellm"])
def test_s1_replaces_the_end_of_thinking_twice(scripted, thinking_model, tmp_path, engine):
    def script(ask):
        waits = ask.prompt.count("Wait")
        return f" pass {waits}.\n</think>\n\\boxed{{{waits}}}"

    server = scripted(script, model=thinking_model, lm={"engine": engine})
    results = run(tmp_path, methods=["base", "s1"])
    assert (results["base"].answer, results["s1"].answer, len(server.asks)) == ("0", "2", 3)
    assert server.asks[-1].prompt.endswith("<think>\n pass 0.\nWait pass 1.\nWait")
    assert [step.text for step in Run(tmp_path).steps(results["s1"])][:2] == [" pass 0.\n", " pass 1.\n"]
    assert results["s1"].steps[0].completion_tokens < results["base"].tokens


@pytest.mark.parametrize("engine", ["sglang", "litellm"])
def test_alpha1_waits_less_and_less_and_then_ends_the_thought(scripted, thinking_model, tmp_path, engine):
    def script(ask):
        if ask.prompt.endswith("</think>"):
            return "\\boxed{2}"
        done = ask.prompt.partition("<think>")[2].count("Step")
        steps = "".join(f" Step {n} is done.\n\n" for n in range(done, done + 60))
        return steps + ("Wait, again." if done else "</think>\\boxed{1}")

    server = scripted(script, model=thinking_model, lm={"engine": engine})
    result = run(tmp_path, methods=["base", "alpha1"], seed=0)["alpha1"]
    assert result.answer == "2" and sum(ask.prompt.endswith("<think>\n") for ask in server.asks) == 1
    thought = server.asks[-1].prompt.partition("<think>")[2]
    waits = [paragraph.startswith("Wait") for paragraph in thought.split("\n\n")]
    assert sum(waits[:25]) > sum(waits[25:50]) > sum(waits[-55:]) == 0
    assert "Wait, again" not in thought and thought.endswith("\n\n</think>")
    assert 400 < Run(tmp_path).info.thinking_lengths["problems"] < 600


@pytest.mark.parametrize("method", ["s1", "alpha1"])
def test_s1_and_alpha1_need_a_thinking_model(scripted, tmp_path, method):
    server = scripted()
    with pytest.raises(RRSError, match=f"{method} needs a thinking model"):
        run(tmp_path, methods=["base", method])
    assert not server.asks


def test_a_users_own_methods(scripted, tmp_path):
    class Planned(dspy.Module):
        def __init__(self):
            self.plan, self.rrs = dspy.Predict("problem -> plan"), RRSModule()

        def forward(self, problem):
            self.plan(problem=problem)
            return dspy.Prediction(answer=f"So it is \\boxed{{{self.rrs(problem=problem).answer}}}.")

    server = scripted(lambda ask: by_phase()(ask) if "boxed" in ask.prompt else "<plan>Go.</plan>")
    results = run(tmp_path, methods=["rrs", ("mine", Planned()), ("unparsed", dspy.Predict("problem -> answer"))])
    assert results["mine"].correct and results["unparsed"].correct is False
    assert results["mine"].tokens == results["rrs"].tokens + len(
        next(a for a in server.asks if "plan" in a.prompt).output_ids
    )
    assert len(server.phase("revise")) == 1


def test_a_warning_comes_early_when_reflection_has_no_room(scripted, tmp_path, caplog):
    scripted(by_phase(revise=LONG))
    run(tmp_path, problems(30), methods=["rrs"], budget=100, concurrency=1)
    assert re.findall(r"\d+ of the first .* were empty or forced", caplog.text) == [
        "10 of the first 10 revisions were empty or forced"
    ]


def test_later_phases_go_before_new_drafts(scripted, tmp_path):
    server = scripted()
    run(tmp_path, problems(12), methods=["rrs"], concurrency=3)
    open_cycles = 0
    for ask in server.asks:
        open_cycles += {"initial": 1, "critique": 0, "revise": -1}[ask.phase]
        assert open_cycles <= 3


@pytest.fixture
def coding(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def tests(*pairs):
        return json.dumps([{"input": given, "output": wanted, "testtype": "stdin"} for given, wanted in pairs])

    row = {"question_id": "double", "question_content": "Double it.", "metadata": "{}", "starter_code": ""}
    row |= {"public_test_cases": tests(("2", "4")), "private_test_cases": tests(("8675309", "17350618"))}
    (tmp_path / "code.jsonl").write_text(json.dumps(row))
    return load_problems(f"livecodebench={tmp_path / 'code.jsonl'}")


def program(expression):
    return f"```python\nn = int(input())\nprint({expression})\n```"


@pytest.mark.parametrize("secret", ["private tests", "gold"])
def test_private_tests_and_gold_never_reach_a_prompt_or_the_join(scripted, tmp_path, coding, secret):
    # Only the secret tells the minority's answer from the majority's, so a join that knew it would choose otherwise.
    say = program if secret == "private tests" else "\\boxed{{{}}}".format
    draft, wrong, right = ("n", "n * n", "n * 2") if secret == "private tests" else (5, 6, "17350617 + 1")
    script = by_phase(
        say(draft), "Verdict: incorrect", lambda ask: say(right if "misread or not used" in ask.prompt else wrong)
    )
    server = scripted(script)
    examples = coding if secret == "private tests" else problems(gold="17350618")
    results = run(tmp_path / "run", examples, methods=["rrs", "rrs-adaptive", "vote"], forks=3, focus=True)
    assert not any(
        word in json.dumps([ask.prompt, ask.headers]) for ask in server.asks for word in ("8675309", "17350618")
    )
    assert str(wrong) in results["rrs"].answer and not any(result.correct for result in results.values())
    if secret == "private tests":
        assert "Input:\n2\nExpected:\n4\nGot:\n2" in server.phase("critique")[0].cue


def test_code_is_graded_on_all_tests_and_can_be_regraded(scripted, tmp_path, coding):
    scripted(by_phase(program("n * n"), revise=program("n + n")))
    results = run(tmp_path / "run", coding)
    assert [(r.correct, r.grade) for r in results.values()] == [(False, "wrong_answer")] * 2 + [(True, "passed")]
    with pytest.raises(RRSError, match="--problems"):
        regrade(tmp_path / "run")
    regrade(tmp_path / "run", coding)
    assert {result.arm: result for result in Run(tmp_path / "run").results()} == results


def test_regrading_needs_no_model(scripted, tmp_path):
    server = scripted(by_phase("\\boxed{2.01}", revise="\\boxed{3}"))
    assert not any(result.correct for result in run(tmp_path).values())
    server.__exit__()
    regrade(tmp_path, tolerance=0.01)
    assert [(r.correct, r.initial_correct) for r in Run(tmp_path).results()] == [
        (True, None),
        (True, None),
        (False, True),
    ]
    regrade(tmp_path, problems(gold="3"))
    assert [result.correct for result in Run(tmp_path).results()] == [False, False, True]


def test_a_gain_that_no_revision_made_is_not_credited_to_reflection(scripted, tmp_path):
    scripted(by_phase(LONG, revise="\\boxed{2}", forced=lambda ask: "2}" if len(ask.prompt) < 600 else "3}"))
    summary = evaluate(problems(12), tmp_path, budget=200, shares=(7, 1, 2), track=False)
    assert summary.verdict.outcome == "helps" and "revisions account for 0.0" in summary.warnings[0]


def test_base_keeps_an_answer_announced_before_its_write_up_was_cut_off(scripted, thinking_model, tmp_path):
    text = "So it goes on and on.\n**Final Answer** \\boxed{2}\n</think>\n" + LONG
    scripted(by_phase(lambda ask: ask.rest_of(text)), model=thinking_model)
    result = run(tmp_path, methods=["base"], budget=200)["base"]
    assert (result.answer, result.finish_reason) == ("2", "length")


def test_a_users_method_with_a_cached_lm_of_its_own_still_samples(scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(dspy, "cache", dspy.clients.Cache(False, True, None))
    server = scripted(lambda ask: "<answer>2</answer>")
    mine = dspy.Predict("problem -> answer")
    mine.set_lm(server.lm.copy(cache=True))
    run(tmp_path, methods=[("mine", mine)], samples=3, concurrency=1)
    assert len(server.asks) == 3 and mine.lm.cache


def test_new_demonstrations_or_sampling_make_another_experiment(scripted, tmp_path):
    server, mine = scripted(), RRSModule()
    run(tmp_path, methods=[("mine", mine)])
    with pytest.raises(RRSError, match="presence_penalty"):
        run(tmp_path, methods=[("mine", mine)], lm=server.lm.copy(presence_penalty=1.5))
    mine.initial.demos = [dspy.Example(problem="1+1?", answer="2")]
    with pytest.raises(RRSError, match="another wording"):
        run(tmp_path, methods=[("mine", mine)])
