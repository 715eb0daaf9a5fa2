"""Measure `rrs-auto` on SmolLM3 without thinking. The first 60 problems of a source are for tuning, the next 150 test.

    python -m experiments.auto tune gsm8k --limit 30 --plans program program,draft program,critique
    python -m experiments.auto test gsm8k
    python -m experiments.auto table

A run resumes. `test` puts each result's outcome in experiments/results/auto.csv, which `table` sums up. With
`--methods`, it measures only those anew.
"""

import argparse
from collections import defaultdict
from statistics import fmean

from experiments.outcomes import Outcomes
from experiments.servers import THINKING_MODEL
from rrs_program import RRSModule, connect, evaluate, load_problems
from rrs_program.evaluation.analysis.confidence import assess
from rrs_program.evaluation.analysis.statistics import difference
from rrs_program.evaluation.runs.store import Run
from rrs_program.tasks import Grading, task_of

TUNING, TEST = 60, 150
COLUMNS = ("benchmark", "problem_id", "method", "correct", "tokens", "confidence")
OUTCOMES = Outcomes("auto.csv", COLUMNS)
AUTO, CONTROL = "rrs-auto", "base-forced"


def run(problems, folder, **options):
    lm = connect(THINKING_MODEL, precision="int8", thinking=False)
    evaluate(problems, folder, lm=lm, budget=768, seed=0, concurrency=32, track=False, **options)
    asked = {(problem.benchmark, problem.id) for problem in problems}
    results = [result for result in Run(folder).results() if (result.benchmark, result.problem_id) in asked]
    if errors := [result.error for result in results if result.status != "ok"]:
        raise SystemExit(f"{len(errors)} results are errors, such as: {errors[0]}. Run the command again.")
    return [outcome(result) for result in results]


def outcome(result):
    sure = "" if result.confidence is None else round(result.confidence, 5)
    cells = (result.benchmark, result.problem_id, result.arm, int(result.correct), result.tokens, sure)
    return dict(zip(COLUMNS, map(str, cells), strict=True))


def tune(args):
    problems = [problem for source in args.sources for problem in load_problems(source, limit=min(args.limit, TUNING))]
    options = {"whole_draft": True, "when": "unsure", "min_confidence": 1}
    plans = {plan.replace(",", "+"): RRSModule(evidence=plan.split(","), **options) for plan in args.plans}
    show(run(problems, args.out or "runs/auto-tuning", methods=[CONTROL, "rrs"], variants=plans))


def test(args):
    problems = load_problems(args.source)[TUNING : TUNING + min(args.limit, TEST)]
    # The fewest drafts with which resampling can change an answer.
    drafts = 2 if task_of(problems[0]).verifier(problems[0], Grading()) else 3
    new = run(problems, args.out or f"runs/auto-{problems[0].benchmark}", methods=args.methods, max_votes=drafts)
    OUTCOMES.add(new)
    show(OUTCOMES.stored())


def show(rows):
    groups = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        for group in (row["benchmark"], None):
            groups[group][row["method"]][row["benchmark"], row["problem_id"]] = row
    for group in sorted(groups, key=lambda name: name is None):
        print(f"{group or 'pooled'}, {len(groups[group][CONTROL])} problems")
        methods = {name: own for name, own in groups[group].items() if len(own) == len(groups[group][CONTROL])}
        for method in sorted(methods):
            print(f"  {method:22}" + "; ".join(figures(method, methods)))


def figures(method, methods):
    own = methods[method]
    tokens = {name: fmean(int(row["tokens"]) for row in methods[name].values()) for name in (method, CONTROL)}
    yield f"{100 * fmean(int(row['correct']) for row in own.values()):.1f}% right"
    yield f"{tokens[method]:.0f} tokens ({tokens[method] / tokens[CONTROL]:.2f} times)"
    others = list(methods) if method == AUTO else [CONTROL]
    for other in sorted(set(others) - {method}):
        seen = difference([int(row["correct"]) - int(methods[other][key]["correct"]) for key, row in own.items()])
        yield f"{100 * seen.value:+.1f} [{100 * seen.low:+.1f}, {100 * seen.high:+.1f}] against {other}"
    if method != CONTROL:
        for first, verb in (("0", "fixed"), ("1", "broke")):
            ends = [row["correct"] for key, row in own.items() if methods[CONTROL][key]["correct"] == first]
            yield f"{verb} {len(ends) - ends.count(first)} of {len(ends)}"
    sure = assess([(float(row["confidence"]), row["correct"] == "1") for row in own.values() if row["confidence"]])
    if sure and sure.auroc is not None:
        yield f"AUROC {sure.auroc:.2f}, calibration error {100 * sure.calibration_error:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    tuning, testing = commands.add_parser("tune"), commands.add_parser("test")
    tuning.add_argument("sources", nargs="+")
    tuning.add_argument("--plans", nargs="+", required=True, help="Values of --evidence.")
    tuning.add_argument("--limit", type=int, default=TUNING)
    testing.add_argument("source")
    testing.add_argument("--methods", nargs="+", default=[CONTROL, AUTO, "resample", "program"])
    testing.add_argument("--limit", type=int, default=TEST)
    for command, action in ((tuning, tune), (testing, test)):
        command.add_argument("--out")
        command.set_defaults(action=action)
    commands.add_parser("table").set_defaults(action=lambda args: show(OUTCOMES.stored()))
    args = parser.parse_args()
    args.action(args)
