"""Sum a run up, and record it in MLflow: a parent run, and a child for each benchmark and method."""

import json
from typing import TYPE_CHECKING

from rrs_program.evaluation.runs import Run
from rrs_program.integrations.tracking import Tracker

if TYPE_CHECKING:
    from rrs_program.evaluation.analysis.overview import Summary

# The analysis imports scipy, which takes a second, so it is imported where it is used.


def open_tracker(run: Run, track: bool, experiment: str | None = None, traces: bool = False) -> Tracker:
    """A run that has had traces goes on having them, so that none is left with an old grade."""
    from rrs_program.evaluation.dashboard.figures import parameters

    tracker = Tracker(track, run.info.mlflow)
    tracker.start(run.info.id, run.folder.resolve().name, parameters(run), experiment)
    if tracker.enabled:
        run.info.mlflow |= tracker.state | ({"traces": True} if traces else {})
    run.save_info()
    return tracker


def publish(run: Run, tracker: Tracker, progress: bool = False) -> "Summary":
    from rrs_program.evaluation.analysis.summary import summarise
    from rrs_program.evaluation.dashboard import figures
    from rrs_program.evaluation.dashboard.results import Results
    from rrs_program.evaluation.dashboard.traces import record_traces

    summary = summarise(run)
    if not tracker.enabled:
        return summary
    results = Results(run, summary)
    children = {}
    for row in summary.rows:
        if row.benchmark is not None:
            entry = figures.of_row(row, summary, run, {"results.json": results.of(row.benchmark, row.arm)})
            name, params = figures.name_of(row, run), figures.parameters(run, row)
            children[row.benchmark, row.arm] = tracker.child(f"{row.benchmark}/{row.arm}", name, params, entry)
    files = {
        "results.json": results.side_by_side(),
        "comparison.json": figures.comparison(summary),
        "summary.json": json.dumps(summary.to_dict(), indent=2),
        "run.json": run.info_path,
    }
    tracker.log(figures.of_run(summary, run, files))
    if run.info.mlflow.get("traces"):
        record_traces(results, tracker, children, progress)
    tracker.conclude(figures.title(run), summary.sentences, summary.warnings)
    tracker.finish("KILLED" if summary.stopped else "FINISHED")
    return summary
