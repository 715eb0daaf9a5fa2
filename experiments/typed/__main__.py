"""Is RRSModule worse than the predictor that it replaces, on typed outputs?

    python -m experiments.typed run FOLDER                 # FOLDER holds bfcl_simple.jsonl and clapnq.jsonl.
    python -m experiments.typed run FOLDER --model HuggingFaceTB/SmolLM2-360M-Instruct --methods predict rrs
    python -m experiments.typed table

`run` keeps every reply under runs/typed, and resumes from there. It adds the outcomes on the test split to
experiments/results/typed.csv, which `table` sums up.
"""

import argparse
import asyncio
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from experiments.typed import run, tasks
from rrs_program import connect
from rrs_program.evaluation.analysis.statistics import difference

OUTCOMES = Path(__file__).parents[1] / "results" / "typed.csv"
COLUMNS = ("model", "task", "method", "id", "readable", "right", "draft_right", "tokens")
PREDICTORS = ("predict", "chain-of-thought")
Row = dict[str, str]


def measure(args: argparse.Namespace) -> None:
    model = args.model.rpartition("/")[2]
    lm = connect(args.model, precision="int8", thinking=False if "SmolLM3" in model else None)
    cases = {task: tasks.load(task, args.folder, args.split)[: args.limit] for task in args.tasks}
    paths = {task: args.out / f"{model}-{task}-{args.split}.jsonl" for task in args.tasks}

    async def answer_all() -> None:
        await asyncio.gather(*(run.answer_all(cases[task], args.methods, lm, paths[task]) for task in args.tasks))

    asyncio.run(answer_all())
    rows = [row for task in args.tasks for row in outcomes(model, task, cases[task], paths[task])]
    if args.split == "test":
        save(rows)
    show(rows)


def outcomes(model: str, task: str, cases: list[tasks.Case], path: Path) -> list[Row]:
    by_id = {case.id: case for case in cases}
    rows = []
    for (case_id, method), reply in run.stored(path).items():
        if case_id not in by_id:
            continue
        case = by_id[case_id]
        draft = right(case, run.draft_outputs(case, reply)) if "reflection" in reply else ""
        readable = int(reply["outputs"] is not None)
        cells = (model, task, method, case_id, readable, right(case, reply["outputs"]), draft, reply["tokens"])
        rows.append(dict(zip(COLUMNS, map(str, cells), strict=True)))
    return rows


def right(case: tasks.Case, outputs: dict | None) -> int:
    return int(outputs is not None and case.is_right(outputs))


def stored() -> list[Row]:
    return list(csv.DictReader(OUTCOMES.read_text(encoding="utf-8").splitlines())) if OUTCOMES.exists() else []


def save(rows: list[Row]) -> None:
    latest = {(row["model"], row["task"], row["method"], row["id"]): row for row in stored() + rows}
    with OUTCOMES.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(latest[key] for key in sorted(latest))


def show(rows: list[Row]) -> None:
    groups: dict[tuple[str, str], dict[str, dict[str, Row]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        groups[row["model"], row["task"]][row["method"]][row["id"]] = row
    for (model, task), methods in groups.items():
        print(f"{model}, {task}")
        rivals = [name for name in PREDICTORS if name in methods]
        best = max(rivals, key=lambda name: mean(methods[name], "right"), default=None)
        for method, own in methods.items():
            figures = [f"{len(own)} problems"]
            figures += [f"{100 * mean(own, column):.0f}% {column}" for column in ("readable", "right")]
            figures.append(f"{mean(own, 'tokens'):.0f} tokens")
            if method not in PREDICTORS:
                figures.append(changes(own))
            if method not in PREDICTORS and best:
                figures.append(f"{gain(own, methods[best])} against {best}")
            print(f"  {method:17}" + "; ".join(figures))


def mean(rows: dict[str, Row], column: str) -> float:
    return fmean(int(row[column]) for row in rows.values())


def changes(rows: dict[str, Row]) -> str:
    pairs = [(row["draft_right"], row["right"]) for row in rows.values()]
    fixed, broken = pairs.count(("0", "1")), pairs.count(("1", "0"))
    return f"drafts {100 * mean(rows, 'draft_right'):.0f}% right, {fixed} fixed, {broken} broken"


def gain(rows: dict[str, Row], others: dict[str, Row]) -> str:
    seen = difference([int(rows[key]["right"]) - int(others[key]["right"]) for key in rows.keys() & others.keys()])
    return f"{100 * seen.value:+.1f} [{100 * seen.low:+.1f}, {100 * seen.high:+.1f}]"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    running = commands.add_parser("run")
    running.add_argument("folder", type=Path)
    running.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    running.add_argument("--methods", nargs="+", choices=run.METHODS, default=list(run.METHODS))
    running.add_argument("--tasks", nargs="+", choices=tasks.TASKS, default=list(tasks.TASKS))
    running.add_argument("--split", choices=("tune", "test"), default="test")
    running.add_argument("--limit", type=int)
    running.add_argument("--out", type=Path, default=Path("runs/typed"))
    running.set_defaults(action=measure)
    commands.add_parser("table").set_defaults(action=lambda args: show(stored()))
    arguments = parser.parse_args()
    arguments.action(arguments)
