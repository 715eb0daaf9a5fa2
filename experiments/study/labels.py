"""A judge's labels for the cycle: whether a critique found the error, and what kind of error was fixed."""

import dspy

from rrs_program.evaluation.runs import Result, Run
from rrs_program.evaluation.study import study_records
from rrs_program.evaluation.study.blinding import CORRECTION, CRITIQUE, blinded, questions
from rrs_program.evaluation.study.judge import Judge
from rrs_program.evaluation.study.judging import judge_run
from rrs_program.evaluation.study.standard import Standard

CYCLE = "rrs"
_REPLY_TOKENS = 300


def label(run: Run, lm: dspy.BaseLM, critiques: int, concurrency: int) -> None:
    """Judge the first so many critiques of wrong drafts, and every correction."""
    order = [problem.problem_id for problem in run.problems()]
    standard = Standard.of(run)
    asked = {result.problem_id: questions(result, standard) for result in cycles(run)}
    sampled = [key for key in order if CRITIQUE in asked.get(key, ())][:critiques]

    def wanted(result: Result, question: str) -> bool:
        is_sampled = question == CRITIQUE and result.problem_id in sampled
        return result.method == CYCLE and (is_sampled or question == CORRECTION)

    if sampled:
        counts = judge_run(run, Judge(lm, max_tokens=_REPLY_TOKENS), wanted=wanted, concurrency=concurrency)
        if counts.errors:
            raise SystemExit(f"The judge failed: {counts.errors[-1]}. Run the command again.")


def labels_of(run: Run) -> dict[str, study_records.Values]:
    """By the problem's id."""
    said = {digest: line for lines in study_records.judgements(run).values() for digest, line in lines.items()}
    found: dict[str, study_records.Values] = {}
    for result, items in blinded(run, cycles(run)):
        for item in items.values():
            if item.digest in said:
                found.setdefault(result.problem_id, {}).update(said[item.digest].values)
    return found


def cycles(run: Run) -> list[Result]:
    return [result for result in run.results() if result.method == CYCLE]
