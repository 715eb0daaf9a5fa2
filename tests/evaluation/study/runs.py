"""Made-up run folders for the study's tests."""

import csv
import json
from hashlib import sha256

from rrs_program.evaluation.runs.records import Problem, Request, Result, RunInfo, StepRecord
from rrs_program.evaluation.runs.store import Run

CRITIQUE_CUE, REVISE_CUE = "\n\n[CRITIQUE] Check the work above.\n\n", "\n\n[REVISE] Now mend it.\n\n"
LEAD = "\n</think>\n\n**Final Answer:** \\boxed{"


class Builder:
    def __init__(self, folder):
        self.folder, self.problems, self.requests, self.results = folder, {}, {}, {}

    def add(self, number, method, steps, answer, *, gold="7", sample=0, problem=None, **fields):
        """A step is `(phase, cue, text)`, with a dict of further fields if it needs any."""
        about = {"benchmark": "sums", "problem_id": str(number)}
        self.problems[number] = Problem(**about, problem=problem or f"What is {number} + {7 - number}?", gold=gold)
        records = []
        for phase, cue, text, *more in steps:
            key = sha256(repr((number, sample, phase, cue, text)).encode()).hexdigest()[:24]
            common = {"key": key, "phase": phase, "prompt_tokens": 10, "completion_tokens": 5, "finish_reason": "stop"}
            common |= dict(*more)
            self.requests[key] = Request(**about, **common, sample=sample, cue=cue, text=text)
            records.append(StepRecord(**common, characters=len(text)))
        fields = {"correct": answer == gold} | fields
        result = Result(**about, sample=sample, method=method, answer=answer, steps=records, **fields)
        self.results[result.key] = result
        return self

    def pair(self, number, first, last, *, draft=None, **fields):
        """`base` and `rrs` on one draft."""
        start = ("initial", "<|im_start|>user", draft or f"Adding {number} gives \\boxed{{{first}}}")
        critique = ("critique", CRITIQUE_CUE, f"The sum with {number} needs a look.")
        revision = ("revise", REVISE_CUE, f"So it is \\boxed{{{last}}}")
        self.add(number, "base", [start], first, **fields)
        initial = {"initial_answer": first, "initial_correct": first == fields.get("gold", "7")}
        return self.add(number, "rrs", [start, critique, revision], last, **initial, **fields)

    def write(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "run.json").write_text(RunInfo().model_dump_json())
        for name, records in (("problems", self.problems), ("transcripts", self.requests), ("results", self.results)):
            lines = "".join(record.model_dump_json() + "\n" for record in records.values())
            (self.folder / f"{name}.jsonl").write_text(lines, encoding="utf-8")
        return Run(self.folder)


def four_problems(folder):
    """Fixed, still wrong, broken, and right throughout."""
    return Builder(folder).pair(0, "6", "7").pair(1, "5", "5").pair(2, "7", "8").pair(3, "7", "7")


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def table(tables, title):
    (found,) = (table for table in tables if table.title.startswith(title))
    return [dict(zip(found.columns, row, strict=True)) for row in found.rows]
