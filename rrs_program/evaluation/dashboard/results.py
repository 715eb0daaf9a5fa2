"""A run's results as tables. MLflow groups rows by the first column and shows the second, so each row has its own."""

from collections import defaultdict
from typing import Any

from rrs_program.evaluation.analysis import fields
from rrs_program.evaluation.analysis.outcomes import outcomes, scores
from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.runs import Result, Run, Unit
from rrs_program.transcript import excerpt

Table = list[dict[str, Any]]
_PROBLEM, _ANSWER = 600, 300
"""The characters of each in a table. The run folder and the traces have them whole."""
_FLIPS = ("fixed", "broke", "rose", "fell")


class Results:
    def __init__(self, run: Run, summary: Summary):
        self.run = run
        self.summary = summary
        self._problems = {(problem.benchmark, problem.problem_id): problem for problem in run.problems()}
        self._order = {key: place for place, key in enumerate(self._problems)}
        self._outputs = {name for result in run.results() for name in result.outputs or ()}
        self._rows: defaultdict[tuple[str, str], dict[Unit, dict[str, Any]]] = defaultdict(dict)
        for result in run.results():
            self._rows[result.benchmark, result.arm][result.key[:3]] = self._row(result)

    def of(self, benchmark: str, arm: str) -> Table:
        rows = self._rows[benchmark, arm]
        return [rows[unit] for unit in sorted(rows, key=self._place)]

    def side_by_side(self) -> Table:
        """A row for each sample. Its outcome has every method's grade, and a column for each has its answer."""
        samples: dict[Unit, dict[str, Any]] = {}
        arms = [row.arm for row in self.summary.rows]
        for (_, arm), rows in sorted(self._rows.items(), key=lambda item: arms.index(item[0][1])):
            for unit, row in rows.items():
                sample = samples.setdefault(unit, {"result": row["result"], "outcome": ""})
                grade = f"{arm}: {row['outcome'].partition(':')[0]}"
                sample["outcome"] = " · ".join(filter(None, (sample["outcome"], grade)))
                sample[f"by {arm}"] = row["outcome"]
        return [samples[unit] for unit in sorted(samples, key=self._place)]

    def question(self, result: Result) -> str:
        problem = self._problems.get(result.key[:2])
        return problem.problem if problem else ""

    def gold(self, result: Result) -> str | None:
        problem = self._problems.get(result.key[:2])
        return fields.gold_text(problem, self._outputs) if problem else None

    def grade(self, result: Result) -> str:
        """`right`, `wrong` or `error`; with scores, `top score` or `lower score`."""
        return outcomes(result, self.summary)[0]

    def change(self, result: Result) -> str:
        """What reflection did to the draft's grade."""
        return next((name for name in outcomes(result, self.summary) if name in _FLIPS), "none")

    def _place(self, unit: Unit) -> tuple[int, Unit]:
        return self._order.get(unit[:2], -1), unit

    def _row(self, result: Result) -> dict[str, Any]:
        problem = excerpt(self.question(result), _PROBLEM)
        gold = _short(self.gold(result))
        name = f"{result.benchmark} {result.problem_id}, sample {result.sample + 1}"
        row = {
            "result": " · ".join(filter(None, (name, gold and f"gold: {excerpt(gold, 80)}", problem))),
            "outcome": self._outcome(result),
            "problem_id": result.problem_id,
            "sample": result.sample,
            "problem": problem,
            "gold": gold,
            "answer": _short(result.answer),
            "correct": result.correct,
        }
        further = {"initial_correct", "score", "initial_score", "status", "finish_reason", "tokens", "cost", "seconds"}
        row |= result.model_dump(include=further)
        row |= {f"metric_{name}": score for name, score in result.scores.items()}
        if result.checks:
            row["broken_rules"] = "; ".join(name for name, check in result.checks.items() if check.final is False)
        return row

    def _outcome(self, result: Result) -> str:
        if result.status != "ok":
            return f"ERROR: {_short(result.error)}"
        score, _ = scores(result, self.summary)
        grade = self.grade(result).upper() if score is None else f"SCORE {score}"
        if (change := self.change(result)) != "none":
            grade += f" ({change})"
        return f"{grade}: {_short(result.answer) or 'no answer'}"


def _short(text: str | None) -> str | None:
    return text and excerpt(text, _ANSWER)
