"""Run recorded programs on their problems' tests, and compare the verdicts with the publisher's labels.

    python experiments/code_agreement.py RECORDED.jsonl livecodebench=PROBLEMS.jsonl

Each recorded row has `problem_id`, `output` and `label`.
"""

import argparse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from rrs_program import load_problems
from rrs_program.answers.extract import extract_code
from rrs_program.answers.programs.testing import TestReport, require_sandbox, run_tests
from rrs_program.evaluation.data.tables import Row, read_rows
from rrs_program.tasks.code import all_tests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded")
    parser.add_argument("problems")
    arguments = parser.parse_args()
    require_sandbox()
    problems = {problem.id: problem for problem in load_problems(arguments.problems)}
    rows = [row for _, row in read_rows(arguments.recorded, ["problem_id", "output", "label"])]

    def judge(row: Row) -> TestReport:
        return run_tests(extract_code(row["output"]), all_tests(problems[row["problem_id"]]))

    counts: Counter[tuple[bool, str]] = Counter()
    with ThreadPoolExecutor() as pool:
        for row, report in zip(rows, pool.map(judge, rows), strict=True):
            counts[row["label"], report.status] += 1
            if row["label"] and not report.passed:
                print(f"--- {row['problem_id']}: labelled correct, but {report.status}\n{report.feedback}")
    for (label, status), count in sorted(counts.items()):
        print(f"labelled {'correct' if label else 'wrong':8}{status:14}{count:5}")


if __name__ == "__main__":
    main()
