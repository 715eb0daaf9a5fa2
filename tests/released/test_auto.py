"""What ff30c24 stored of `RRSModule.auto`, from before a program's wording had a predictor. `write.py` made it."""

import shutil
from pathlib import Path

import dspy

from rrs_program import RRSModule, evaluate, regrade
from rrs_program.evaluation.runs.store import Run
from tests.released.sums import EXAMPLES, PROBLEMS, Sums
from tests.scripted import by_phase

STORED = Path(__file__).with_name("auto-2")
QUIET = {"track": False, "progress": False}


def test_a_parent_and_its_state_still_write_programs(scripted):
    scripted(by_phase(forced="print(2)\n```"))
    (same := Sums()).load(STORED / "parent.json")
    plain = Sums()
    plain.add = RRSModule("question -> total: int")
    plain.load(STORED / "parent.json")
    for program in (same, plain, dspy.load(str(STORED / "parent"), allow_pickle=True)):
        assert "add.program" in dict(program.named_predictors())
        assert program.add(question="q").reflection.branches[0].answer == 2


def test_runs_resume_with_no_request(scripted, tmp_path):
    server = scripted()
    stored = shutil.copytree(STORED, tmp_path / "stored")
    evaluate(PROBLEMS, stored / "methods", methods=["base-forced", "rrs-auto", "vote"], **QUIET)
    assert not server.asks and len(list(Run(stored / "methods").results())) == 3
    regrade(stored / "whole", **QUIET)  # The upgrade step for a task of the user's own.
    evaluate(EXAMPLES, stored / "whole", program=Sums(), **QUIET)
    assert not server.asks and len(list(Run(stored / "whole").results())) == 2
