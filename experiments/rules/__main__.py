"""Do rules and repair pay? FOLDER holds ifeval.jsonl, clapnq.jsonl and sql/.

    python -m experiments.rules run FOLDER ifeval        # Or clapnq, sql and records.
    python -m experiments.rules run FOLDER ifeval --methods refine --limit 50
    python -m experiments.rules read FOLDER ifeval       # Each repair beside its draft.
    python -m experiments.rules table

`run` keeps every reply under runs/rules, and resumes from there. It adds the outcomes on the test split to
experiments/results/rules.csv, which `table` sums up. `resample-3` writes up to 3 drafts, until one holds to the rules.
"""

import argparse
import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import dspy

from experiments.rules import methods, table
from experiments.rules.cases import Case, read_rows
from experiments.rules.replies import Replies
from rrs_program import connect
from rrs_program.engines.client import derive

MODEL = "HuggingFaceTB/SmolLM3-3B"
CONCURRENCY = 40
METHODS = {
    "ifeval": ("draft", "rules", "picked", "resample-2", "resample-3"),
    "clapnq": ("draft", "rules", "vote-3"),
    "sql": ("draft", "rules", "resample-2", "resample-3", "resample-4"),
    "records": ("draft", "rules"),
}


def cases_of(task: str, args: argparse.Namespace) -> list[Case]:
    return import_module(f"experiments.rules.{task}").load(args.folder, args.split)[: args.limit]


def answers_path(task: str, args: argparse.Namespace) -> Path:
    return args.out / f"{args.model.rpartition('/')[2]}-{task}-{args.split}.jsonl"


def answers_of(task: str, args: argparse.Namespace) -> dict[tuple[str, str], methods.Reply]:
    path = answers_path(task, args)
    return {(reply["id"], reply["method"]): reply for reply in read_rows(path)} if path.exists() else {}


async def answer_all(args: argparse.Namespace, lm: dspy.LM) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(CONCURRENCY))
    slots = asyncio.Semaphore(CONCURRENCY)

    async def answer(task: str, method: str, case: Case) -> None:
        reply = {"id": case.id, "method": method} | await methods.answer(method, case)
        with answers_path(task, args).open("a", encoding="utf-8") as file:
            file.write(json.dumps(reply) + "\n")

    async def work(task: str, case: Case, missing: list[str], replies: Replies) -> None:
        async with slots:
            with replies.replay(case.id).share(), dspy.context(lm=lm.copy(seed=derive(case.id))):
                await asyncio.gather(*(answer(task, method, case) for method in missing))

    async with asyncio.TaskGroup() as group:
        for task in args.tasks:
            replies, done = Replies(args.out / f"{task}-replies.jsonl"), answers_of(task, args)
            # Cases with the same first input run together, and find it cached.
            for case in sorted(cases_of(task, args), key=lambda case: next(iter(case.inputs.values()))):
                missing = [method for method in args.methods or METHODS[task] if (case.id, method) not in done]
                group.create_task(work(task, case, missing, replies))


def outcomes(task: str, args: argparse.Namespace) -> list[table.Row]:
    cases = {case.id: case for case in cases_of(task, args)}
    rows = []
    for (key, method), reply in answers_of(task, args).items():
        if key in cases:
            answered = reply["outputs"] is not None
            right = answered and cases[key].is_right(reply["outputs"])
            numbers = (
                right,
                answered,
                bool(reply["passed"]),
                reply["draft_passed"],
                reply["tokens"],
                reply["draft_tokens"],
            )
            rows.append(dict(zip(table.COLUMNS, (task, method, key, *(str(int(n)) for n in numbers)), strict=True)))
    return rows


def run(args: argparse.Namespace) -> None:
    lm = connect(args.model, precision="int8", thinking=False if args.model == MODEL else None)
    asyncio.run(answer_all(args, lm))
    rows = [row for task in args.tasks for row in outcomes(task, args)]
    if args.split == "test" and args.model == MODEL:
        table.OUTCOMES.add(rows)
    table.show(rows)


def read(args: argparse.Namespace) -> None:
    for task in args.tasks:
        answers = answers_of(task, args)
        for case in cases_of(task, args):
            for method in args.methods or ["rules"]:
                reflection = answers[case.id, method]["reflection"]
                if reflection["changed"]:
                    print(f"=== {case.id}, {method}: {reflection['stopped']}", *case.inputs.values(), sep="\n")
                    draft = reflection["initial_answer"] or f"{reflection['steps'][0]['text']} [cut off]"
                    print(f"--- Draft\n{draft}\n--- Repair\n{reflection['answer']}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for action in (run, read):
        command = commands.add_parser(action.__name__)
        command.add_argument("folder", type=Path)
        command.add_argument("tasks", nargs="+", choices=METHODS)
        command.add_argument("--methods", nargs="+")
        command.add_argument("--model", default=MODEL)
        command.add_argument("--split", choices=("tune", "test"), default="test")
        command.add_argument("--limit", type=int)
        command.add_argument("--out", type=Path, default=Path("runs/rules"))
        command.set_defaults(action=action)
    commands.add_parser("table").set_defaults(action=lambda args: table.show(table.OUTCOMES.stored()))
    arguments = parser.parse_args()
    arguments.action(arguments)
