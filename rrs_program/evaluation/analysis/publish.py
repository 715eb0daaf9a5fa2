"""Sum a run up, and record it in MLflow: a parent run, and a child for each benchmark and method."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from rrs_program.evaluation.runs import Run
from rrs_program.integrations.tracking import Tracker

if TYPE_CHECKING:
    from rrs_program.evaluation.analysis.overview import Summary

_COLUMNS = {
    *("problem_id", "sample", "answer", "correct", "initial_correct", "score", "initial_score"),
    *("status", "finish_reason", "tokens", "cost", "seconds"),
}
_ANSWER = 200  # Characters of an answer in a table. The run folder has whole programs.


def open_tracker(run: Run, track: bool, experiment: str | None = None) -> Tracker:
    tracker = Tracker(track, run.info.mlflow)
    tracker.start(run.info.id, run.folder.resolve().name, run.info.settings, experiment)
    run.info.mlflow = tracker.state
    run.save_info()
    return tracker


def publish(run: Run, tracker: Tracker, traces: bool = False) -> "Summary":
    from rrs_program.evaluation.analysis.summary import summarise

    summary = summarise(run)
    if not tracker.enabled:
        return summary
    tables: defaultdict[tuple[str | None, str], list[dict[str, Any]]] = defaultdict(list)
    for result in run.results():
        row = result.model_dump(include=_COLUMNS) | {"answer": result.answer and result.answer[:_ANSWER]}
        row |= {f"metric_{name}": score for name, score in result.scores.items()}
        if result.checks:
            row["broken_rules"] = "; ".join(name for name, check in result.checks.items() if check.final is False)
        tables[result.benchmark, result.arm].append(row)
    arms = {arm.name: arm for arm in run.info.arms}
    comparison = []
    for line in summary.rows:
        names = {"benchmark": line.benchmark or "all", "method": line.method, "variant": line.variant}
        comparison.append(names | line.metrics())
        if line.benchmark is not None:
            definition = dict(arms[line.arm].definition)
            wording = {f"wording.{name}": text for name, text in definition.pop("wording", {}).items()}
            params = run.info.settings | definition | wording | names
            results = tables[line.benchmark, line.arm]
            tracker.child(f"{line.benchmark}/{line.arm}", params, line.metrics(), {"results.json": results})
    columns = dict.fromkeys(name for row in comparison for name in row)
    files = {
        "comparison.json": [columns | row for row in comparison],
        "summary.json": json.dumps(summary.to_dict(), indent=2),
        "run.json": run.info_path,
    }
    cost = {} if summary.cost is None else {"cost": summary.cost}
    tracker.log({"generated_tokens": summary.tokens_spent, **cost}, files)
    tracker.finish("KILLED" if summary.stopped else "FINISHED", " ".join(summary.sentences))
    return summary
