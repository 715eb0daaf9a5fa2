"""DSPy's optimisers tune a wrapped program as they tune the plain one."""

import json

import dspy
import pytest

from rrs_program import rules, with_reflection
from tests.wrap.programs import Rag, rag, tags

TRAIN = [dspy.Example(question=f"Question {n}", answer="Paris").with_inputs("question") for n in range(6)]
TUNED = "Name only the city."


def is_right(example, prediction, trace=None, pred_name=None, pred_trace=None):
    return prediction.answer == example.answer


def obeying(ask):
    """Right only under the tuned instructions, and never too long."""
    return rag(draft="Paris" if TUNED in ask.prompt else "Lyon")(ask)


@pytest.fixture
def better():
    return with_reflection(Rag(), "respond", rules=[rules.max_words(2)])


def test_bootstrapped_demonstrations_hold_the_mended_answers(scripted, better, tmp_path):
    server = scripted(rag())
    compiled = dspy.BootstrapFewShot(is_right, max_bootstrapped_demos=2, max_labeled_demos=0).compile(
        better, trainset=TRAIN
    )
    demo, _ = compiled.respond.predict.demos
    assert (demo.answer, sorted(demo.keys())) == ("Paris", ["answer", "augmented", "context", "question", "reasoning"])
    compiled.save(tmp_path / "compiled.json")
    assert compiled(question="New").answer == "Paris"
    assert all("Question 0" in ask.prompt for ask in server.asks[-3:])


def test_gepa_rewrites_the_users_instructions(scripted, better):
    def propose(ask):
        return json.dumps({"new_instruction": TUNED}) if "new_instruction" in ask.prompt else f"```\n{TUNED}\n```"

    proposer = scripted(propose)
    scripted(obeying)
    optimiser = dspy.GEPA(is_right, max_metric_calls=40, reflection_lm=proposer.lm, num_threads=1)
    compiled = optimiser.compile(better, trainset=TRAIN[:3], valset=TRAIN[3:])
    assert compiled.respond.predict.signature.instructions == TUNED
    assert compiled(question="New").reflection.checks["max_words"].passed


def test_mipro_rewrites_the_users_instructions(scripted, better):
    proposer = scripted(lambda ask: tags(proposed_instruction=TUNED))
    scripted(obeying)
    optimiser = dspy.MIPROv2(is_right, prompt_model=proposer.lm, auto=None, num_candidates=2, num_threads=1)
    unaware = {"data_aware_proposer": False, "program_aware_proposer": False}
    compiled = optimiser.compile(
        better, trainset=TRAIN, valset=TRAIN[:2], num_trials=6, minibatch=False, max_labeled_demos=0, **unaware
    )
    assert compiled.respond.predict.signature.instructions == TUNED
    assert compiled(question="New").answer == "Paris"


def test_refine_advises_a_wrapped_predictor(scripted, better):
    def script(ask):
        if "`advice`" in ask.prompt:
            return tags(discussion="d", advice=f'<entry key="respond.predict">{TUNED}</entry>')
        return obeying(ask)

    scripted(script)
    refined = dspy.Refine(better, N=2, reward_fn=lambda _, given: float(given.answer == "Paris"), threshold=1)
    assert refined(question="q").answer == "Paris"
