"""Typed programs and a typed run that ff30c24 saved. `write.py` made them."""

import json
import shutil
import sys
from pathlib import Path
from typing import Literal

import dspy
import pytest

from rrs_program import RRSError, RRSModule, evaluate, regrade
from rrs_program.evaluation.runs.store import Run
from tests.scripted import by_phase

STORED = Path(__file__).with_name("typed-2")


class Sort(dspy.Signature):
    """Sort the ticket."""

    ticket: str = dspy.InputField(desc="what the customer wrote")
    queue: str = dspy.InputField(default="general")
    label: Literal["bug", "question"] = dspy.OutputField()
    urgency: int = dspy.OutputField(desc="from 1 to 5")


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the pickle holds Python 3.11's bytecode")
def test_a_program_and_its_state_keep_their_settings(scripted):
    scripted(lambda ask: "<label>bug</label><urgency>4</urgency>")
    desk = dspy.load(str(STORED / "parent"), allow_pickle=True)
    assert desk.sort(ticket="It crashes.").urgency == 4 and desk.sort.settings.shares == (0.7, 0.1, 0.2)
    desk.sort = RRSModule(Sort)
    desk.load(STORED / "parent.json")
    assert desk.sort(ticket="It crashes.").urgency == 4 and desk.sort.settings.shares == (0.7, 0.1, 0.2)


def test_a_program_that_took_its_answer_for_mathematics_still_does(scripted):
    scripted(by_phase("\\boxed{0.5}", revise="\\boxed{1/2}"))
    assert not dspy.load(str(STORED / "boxed"), allow_pickle=True)(question="q").reflection.changed


def test_a_run_opens_and_is_not_mixed_with_replies_to_another_prompt(scripted, tmp_path):
    server, folder = scripted(), shutil.copytree(STORED / "run", tmp_path / "run")
    before = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    regrade(folder, track=False, progress=False)
    assert [(result.outputs, result.correct) for result in Run(folder).results()] == [
        (result["outputs"], True) for result in before
    ]
    examples = [{"ticket": "It crashes.", "label": "bug", "urgency": 4}]
    with pytest.raises(RRSError, match=r"another signature.*use another folder"):
        evaluate(examples, folder, signature=Sort, track=False, progress=False)
    assert not server.asks
