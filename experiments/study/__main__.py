"""The paper's study: each method on each model, on GSM8K and on SQL. FOLDER holds sql/.

    python -m experiments.study run FOLDER                                # The three SmolLM models, on a CPU.
    python -m experiments.study run FOLDER --url http://127.0.0.1:30000   # The model of your own server.
    python -m experiments.study table

`run` resumes from its folders. It ends with the tables, and with the charts in report.html. It adds the SmolLM models'
outcomes to experiments/results/study.csv, which `table` sums up.
"""

import argparse
import gc
from pathlib import Path
from typing import Any

import dspy

from experiments.servers import THINKING_MODEL
from experiments.study import labels, table, tasks
from rrs_program import connect, evaluate
from rrs_program.engines.client import Client
from rrs_program.evaluation.runs import Run
from rrs_program.report.contents import Contents
from rrs_program.report.own_page import MAX_MEGABYTES, PAGE
from rrs_program.report.page import write_page

MODELS = ("HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct", THINKING_MODEL)


def connected(model: str | None, url: str | None, **options: Any) -> dspy.LM:
    gc.collect()  # Two models may not fit in memory.
    if model == THINKING_MODEL:
        options["thinking"] = False
    if model in MODELS and not url:
        options["precision"] = "int8"
    return connect(model, url=url, **options)


def answer(model: str | None, args: argparse.Namespace) -> dict[Path, str]:
    """Returns its run folders, each with the model's name."""
    lm = connected(model, args.url)
    name = Client(lm).describe()["model"].rpartition("/")[2]
    folders = {}
    for task in args.tasks:
        folder = args.out / f"{name}-{task}"
        if task == "sql":
            options = tasks.text_to_sql(args.folder, "test", args.budget)
        else:
            options = tasks.gsm8k(args.gsm8k, "test", args.budget)
        options["problems"] = options["problems"][: args.limit]
        evaluate(out=folder, lm=lm, seed=0, concurrency=args.concurrency, track=False, **options)
        if errors := [result.error for result in Run(folder).results() if result.status != "ok"]:
            raise SystemExit(f"{len(errors)} results are errors, such as: {errors[0]}. Run the command again.")
        keep(name, folder, args)
        folders[folder] = name
    return folders


def keep(name: str, folder: Path, args: argparse.Namespace) -> None:
    """Only what was run as docs/results.md says."""
    is_ours = any(model.endswith(f"/{name}") for model in MODELS)
    if is_ours and not (args.url or args.budget or args.judge or args.judge_url):
        table.OUTCOMES.add(table.outcomes(name, Run(folder)))


def run(args: argparse.Namespace) -> None:
    folders: dict[Path, str] = {}
    for model in args.models or ([None] if args.url else MODELS):
        folders |= answer(model, args)
    if args.critiques:
        judge = connected(args.judge or (None if args.judge_url else THINKING_MODEL), args.judge_url, temperature=0.0)
        for folder, name in folders.items():
            labels.label(Run(folder), judge, args.critiques, args.concurrency)
            keep(name, folder, args)
    table.show([row for folder, name in folders.items() for row in table.outcomes(name, Run(folder))])
    write_page(Contents(list(folders)), args.out / PAGE, MAX_MEGABYTES)
    print(f"The charts and the transcripts are in {args.out / PAGE}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("run")
    command.add_argument("folder", type=Path)
    command.add_argument("--models", nargs="+")
    command.add_argument("--url", help="The model's server.")
    command.add_argument("--tasks", nargs="+", choices=("gsm8k", "sql"), default=("gsm8k", "sql"))
    command.add_argument("--gsm8k", default="gsm8k", help="For a local copy, gsm8k=PATH.")
    command.add_argument("--limit", type=int, default=100, help="The problems of each task.")
    command.add_argument("--budget", type=int, help="A model that thinks needs thousands of tokens.")
    command.add_argument("--judge", help="By default SmolLM3.")
    command.add_argument("--judge-url")
    command.add_argument("--critiques", type=int, default=20, help="To judge for each model and task. 0: no judge.")
    command.add_argument("--concurrency", type=int, default=24)
    command.add_argument("--out", type=Path, default=Path("runs/study"))
    command.set_defaults(action=run)
    commands.add_parser("table").set_defaults(action=lambda args: table.show(table.OUTCOMES.stored()))
    arguments = parser.parse_args()
    arguments.action(arguments)
