"""One short run on a real thinking model, at 8 bits."""

import dspy
import pytest

from experiments.servers import THINKING_MODEL
from rrs_program import RRSModule, connect

pytestmark = pytest.mark.thinking


def test_a_thinking_draft_is_criticised_and_revised_on_one_cached_stream():
    lm = connect(THINKING_MODEL, precision="int8", temperature=0)
    with dspy.context(lm=lm):
        thought = RRSModule(budget=360, shares=(4, 3, 3), system="Be brief.")(problem="What is 12 times 3?")
        direct = RRSModule(budget=200, system="/no_think", cycle="direct-revision")(problem="What is 12 times 3?")
    for result in (thought, direct):
        assert result.reflection.initial_answer == result.answer == "36"
        assert all(step.cached_tokens >= step.reusable_tokens > 0 for step in result.reflection.steps[1:])
        assert not any("<think>" in step.text for step in result.reflection.steps[1:])
    assert thought.reflection.steps[0].text.startswith("<think>") and thought.reflection.critique
    assert "<think>" not in direct.reflection.steps[0].text
    assert direct.reflection.steps[-1].cue.endswith("assistant\n<think>\n\n</think>\n")
