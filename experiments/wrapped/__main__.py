"""Does wrapping a working program pay? FOLDER holds clapnq.jsonl and sql/.

    python -m experiments.wrapped run FOLDER pipeline agent
    python -m experiments.wrapped table

`run` is one call of `evaluate`, into a folder under runs/wrapped from which it resumes. It adds the outcomes on the
test split to experiments/results/wrapped.csv, which `table` sums up.
"""

import argparse
from pathlib import Path

import dspy

from experiments.wrapped import agent, pipeline, table
from rrs_program import connect, evaluate
from rrs_program.evaluation.runs import Run

MODEL = "HuggingFaceTB/SmolLM3-3B"
CONCURRENCY = 24
MOST_TOKENS = 400
PROGRAMS = {"pipeline": pipeline, "agent": agent}


def run(args: argparse.Namespace) -> None:
    thinking = False if args.model == MODEL else None
    dspy.configure(lm=connect(args.model, precision="int8", thinking=thinking, max_tokens=MOST_TOKENS, seed=0))
    out = args.out / args.model.rpartition("/")[2]
    for name in args.programs:
        folder = out / f"{name}-{args.split}"
        comparison = PROGRAMS[name].comparison(args.folder, args.split, out)
        print(evaluate(out=folder, limit=args.limit, concurrency=CONCURRENCY, track=False, **comparison))
        rows = table.outcomes(name, Run(folder))
        if args.split == "test" and args.model == MODEL:
            table.OUTCOMES.add(rows)
        table.show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("run")
    command.add_argument("folder", type=Path)
    command.add_argument("programs", nargs="+", choices=PROGRAMS)
    command.add_argument("--model", default=MODEL)
    command.add_argument("--split", choices=("tune", "test"), default="test")
    command.add_argument("--limit", type=int)
    command.add_argument("--out", type=Path, default=Path("runs/wrapped"))
    command.set_defaults(action=run)
    commands.add_parser("table").set_defaults(action=lambda args: table.show(table.OUTCOMES.stored()))
    arguments = parser.parse_args()
    arguments.action(arguments)
