"""Real runs of a user's own tasks and of a whole program, against the scripted server."""

import re

import dspy

from rrs_program import RRSModule, connect, evaluate
from rrs_program.evaluation.runs.store import Run
from tests.scripted import Scripted

SECRET = "only-the-metric-sees-this"
TABLES = "CREATE TABLE orders (\n    id INTEGER,\n    doc JSON  -- `$.price`, in $ or $US\n);"


def number_in(ask):
    return int(re.search(r"No\. (\d+)", ask.prompt)[1])


def run_of(folder, script, examples, prices=(1, 2), **options):
    with Scripted(script) as server:
        lm = connect(url=server.url, prices=prices)
        evaluate(examples, folder, lm=lm, **{"seed": 0, "track": False, "progress": False} | options)
    return Run(folder)


def query(number, column="*"):
    return f"SELECT {column}, doc->>'$.a', doc->>'$.b'\n  FROM `orders`\n  WHERE id = {number}"


def sql_run(folder, problems=8, **options):
    """Right or wrong, with two inputs. Drafts from 4 on are right; rrs fixes 0 to 2 and breaks 7."""

    def script(ask):
        number = number_in(ask)
        if ask.phase == "critique":
            return "The question asks for every column.\nVerdict: incorrect"
        right = number >= 4 if ask.phase == "initial" else number not in (3, 7)
        return f"It reads the table.\n<sql>{query(number, '*' if right else 'id')}</sql>"

    def same_text(example, prediction, trace=None):
        return example.sql == prediction.sql

    examples = [
        dspy.Example(question=f"What is in order No. {n}, from $x$ on?", tables=TABLES, sql=query(n), note=SECRET)
        for n in range(problems)
    ]
    return run_of(folder, script, examples, signature="question, tables -> sql", metric=same_text, **options)


def scored_run(folder, shift=0, factor=1, **options):
    """Scores from 0 to 10, with feedback. Problems go in fours: 3 to 8, 9 to 6, 10 to 10, and 0 to 10."""

    def script(ask):
        if ask.phase == "critique":
            return "Count again.\nVerdict: incorrect"
        count = [(3, 8), (9, 6), (10, 10), (0, 10)][number_in(ask) % 4][ask.phase == "revise"]
        return f'<count>{count}</count>\n<tags>["$a$", "b"]</tags>\n<reason>Line one.\n  Line *two*.</reason>'

    def rubric(example, prediction, trace=None):
        feedback = f"Found {prediction.count} of 10:\n  - costs $x$ more"
        return dspy.Prediction(score=prediction.count * factor + shift, feedback=feedback)

    examples = [dspy.Example(review=f"Review No. {n}", shop={"name": "Acme", "open": [9, 17]}) for n in range(8)]
    signature = "review, shop: dict -> count: int, tags: list[str], reason"
    return run_of(folder, script, examples, signature=signature, metric=rubric, **options)


class Pipeline(dspy.Module):
    def __init__(self, **options):
        self.search = dspy.Predict("question -> keywords")
        self.rank = dspy.Predict("keywords -> best")
        self.plan = RRSModule("question, best -> steps", **options)
        self.solve = RRSModule("question, steps -> total", **options)

    def forward(self, question):
        best = self.rank(keywords=self.search(question=question).keywords).best
        steps = self.plan(question=question, best=best).steps
        return dspy.Prediction(total=self.solve(question=question, steps=steps).total, steps=steps)


def program_run(folder, problems=12, **options):
    """Two plain predictors and two `RRSModule`s. Reflection in `solve` fixes all but problem 0; in `plan`, none."""

    def script(ask):
        number = number_in(ask)
        if "<best>" in ask.prompt:
            return f"<best>\nsums No. {number}\n</best>"
        if "<keywords>" in ask.prompt:
            return f"<keywords>\nsums, parts, No. {number}\n</keywords>"
        if ask.phase == "critique":
            return "One part was missed.\nVerdict: incorrect"
        if "<total>" not in ask.prompt:
            return "Plan first. <steps>Add the parts.</steps>"
        return f"Adding up. <total>{number + (ask.phase == 'revise' and number > 0)}</total>"

    def same_total(example, prediction, trace=None):
        return example.total == prediction.total

    examples = [
        dspy.Example(question=f"What follows No. {n}?", total=str(n + 1), note=SECRET).with_inputs("question")
        for n in range(problems)
    ]
    return run_of(folder, script, examples, program=Pipeline(**options), metric=same_total)


SUMS = [dspy.Example(problem=f"What follows No. {n}?", gold=str(n + 1)).with_inputs("problem") for n in range(12)]


def sums_model(ask):
    """Drafts are right for even numbers, and otherwise scatter. Programs are right unless the number is 3 modulo 4."""
    number = number_in(ask)
    if "Python program" in ask.prompt:
        return ("" if ask.forced else "```python\n") + f"print({number} + {1 if number % 4 < 3 else 2})\n```"
    seed = ask.sampling.get("sampling_seed") or ask.body.get("seed") or 0
    return f"Try {seed % 9000 + 1000}. \\boxed{{{number + 1 if number % 2 == 0 else seed % 9000 + 1000}}}"


def auto_run(folder):
    return run_of(folder, sums_model, SUMS, methods=["base-forced", "rrs-auto", "resample"], max_votes=3)
