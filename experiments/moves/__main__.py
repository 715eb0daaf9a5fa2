"""Does a move earn its place? Each is tried on tuning problems. FOLDER holds sql/ and bbh_word_sorting.json.

    python -m experiments.moves run FOLDER    # Or name some of: tools critic thinking exit race.
    python -m experiments.moves table

`run` resumes, except for `race`, which is timed. It adds the outcomes to experiments/results/moves.csv.
"""

import argparse
import gc
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from experiments.moves.trials import Outcome, Trials
from experiments.outcomes import Outcomes, Row
from experiments.study.table import Rows, gain

MOVES = ("tools", "critic", "thinking", "exit", "race")
COLUMNS = ("move", "method", "id", "right", "tokens", "seconds")
OUTCOMES = Outcomes("moves.csv", COLUMNS)


def run(args: argparse.Namespace) -> None:
    trials = Trials(args.folder, args.gsm8k, args.out)
    for move in args.moves or MOVES:
        if move not in MOVES:
            raise SystemExit(f"There is no move {move}.")
        gc.collect()  # The last move's model.
        OUTCOMES.add([row_of(move, outcome) for outcome in getattr(trials, move)()])
    table(args)


def row_of(move: str, outcome: Outcome) -> Row:
    seconds = "" if outcome.seconds is None else round(outcome.seconds, 2)
    cells = (move, outcome.method, outcome.id, int(outcome.right), outcome.tokens, seconds)
    return dict(zip(COLUMNS, map(str, cells), strict=True))


def table(args: argparse.Namespace) -> None:
    moves: dict[str, dict[str, Rows]] = defaultdict(lambda: defaultdict(dict))
    for row in OUTCOMES.stored():
        moves[row["move"]][row["method"]][row["id"]] = row
    for move, methods in moves.items():
        print(f"{move}, {len(methods[move])} problems")
        for method, rows in methods.items():
            lead = "" if method == move else f"; the move leads by {gain(methods[move], rows)}"
            print(f"  {method:16}{summary(list(rows.values()))}{lead}")


def summary(rows: list[Row]) -> str:
    right = sum(int(row["right"]) for row in rows)
    text = f"{right} right, {fmean(int(row['tokens']) for row in rows):.0f} tokens"
    if rows[0]["seconds"]:
        text += f", {fmean(float(row['seconds']) for row in rows):.1f} s"
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("run")
    command.add_argument("folder", type=Path)
    command.add_argument("moves", nargs="*")
    command.add_argument("--gsm8k", default="gsm8k", help="For a local copy, gsm8k=PATH.")
    command.add_argument("--out", type=Path, default=Path("runs/moves"))
    command.set_defaults(action=run)
    commands.add_parser("table").set_defaults(action=table)
    arguments = parser.parse_args()
    arguments.action(arguments)
