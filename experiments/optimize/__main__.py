"""Does a compiled variant beat the default? FOLDER holds clapnq.jsonl and sql/.

    python -m experiments.optimize run FOLDER clapnq    # Or sql.
    python -m experiments.optimize table
    python -m experiments.optimize cost FOLDER          # A search's tokens, beside those of DSPy's optimisers.

`run` compiles with SmolLM3 as its own proposer, and keeps its requests under runs/optimize. It writes what it found to
experiments/results/optimize-TASK.json, which `table` sums up.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from experiments.optimize import cost
from experiments.optimize.tasks import TASKS
from experiments.servers import THINKING_MODEL
from rrs_program import compile_wording, connect
from rrs_program.evaluation.analysis.statistics import difference

RESULTS = Path(__file__).parents[1] / "results"


def run(args: argparse.Namespace) -> None:
    path = RESULTS / f"optimize-{args.task}.json"
    goes_on = path.exists() and (args.out / f"{args.task}.json").exists()
    lm = connect(THINKING_MODEL, precision="int8", thinking=False)
    compiled = compile_wording(
        out=args.out / f"{args.task}.json",
        lm=lm,
        budget=512,
        tune_draft=True,
        minutes=args.minutes,
        seed=0,
        concurrency=40,
        **TASKS[args.task](args.folder),
    )
    print(compiled)
    kept = {name: value for name, value in compiled.to_dict().items() if not name.endswith("_uri")}
    if goes_on:  # What it has replayed was paid for then.
        earlier = json.loads(path.read_text(encoding="utf-8"))
        kept |= {name: kept[name] + earlier[name] for name in ("minutes", "generated_tokens")}
    path.write_text(json.dumps(kept, indent=1) + "\n", encoding="utf-8")


def table(args: argparse.Namespace) -> None:
    pooled = []
    for path in sorted(RESULTS.glob("optimize-*.json")):
        found = json.loads(path.read_text(encoding="utf-8"))
        print(f"{path.stem}: {len(found['candidates'])} candidates, {found['minutes']:.0f} minutes")
        print(f"  {found['generated_tokens']:,} tokens; {'; '.join(found['changes'])}\n  {found['conclusion']}")
        problems = found["test_problems"]
        if not problems:
            continue
        measures = found["test_measures"]
        net_fixes = measures["test_before_fixed"] - measures["test_before_broke"]
        print(f"  draft alone: {measures['test_before_accuracy'] - net_fixes / len(problems):.3f}")
        for name in ("before", "after", "tokens_before", "tokens_after"):
            print(f"  {name}: {fmean(problem[name] for problem in problems):.3f}")
        pooled += [problem["after"] - problem["before"] for problem in problems]
    seen = difference(pooled)
    print(f"pooled, {seen.problems} problems: {100 * seen.value:+.1f} [{100 * seen.low:+.1f}, {100 * seen.high:+.1f}]")


def compare_cost(args: argparse.Namespace) -> None:
    lm = connect(THINKING_MODEL, precision="int8", thinking=False, seed=0)
    found = cost.measure(args.folder, lm, args.out)
    (RESULTS / "search-cost.json").write_text(json.dumps(found, indent=1) + "\n", encoding="utf-8")
    print(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("run")
    command.add_argument("folder", type=Path)
    command.add_argument("task", choices=TASKS)
    command.add_argument("--minutes", type=float, default=55)
    command.add_argument("--out", type=Path, default=Path("runs/optimize"))
    command.set_defaults(action=run)
    command = commands.add_parser("cost")
    command.add_argument("folder", type=Path)
    command.add_argument("--out", type=Path, default=Path("runs/search-cost"))
    command.set_defaults(action=compare_cost)
    commands.add_parser("table").set_defaults(action=table)
    arguments = parser.parse_args()
    arguments.action(arguments)
