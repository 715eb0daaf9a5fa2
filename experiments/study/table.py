"""The study's outcomes, as the repository keeps them, and the paper's tables."""

from collections import Counter, defaultdict
from statistics import fmean

from experiments.outcomes import Outcomes, Row
from experiments.study.labels import CYCLE, labels_of
from experiments.study.tasks import AUTO, METHODS
from rrs_program.evaluation.analysis.statistics import accuracy, difference
from rrs_program.evaluation.runs import Run

COLUMNS = ("model", "task", "method", "id", "right", "tokens", "found_error", "kind")
OUTCOMES = Outcomes("study.csv", COLUMNS, key=4)
CONTROL = "base-forced"
PAIRS = ((CYCLE, CONTROL), (CYCLE, "cod"), (CYCLE, "direct-revision"), (CYCLE, "vote"), (AUTO, CONTROL), (AUTO, "vote"))
Rows = dict[str, Row]
"""By the problem's id."""


def outcomes(model: str, run: Run) -> list[Row]:
    labels = labels_of(run)
    rows = []
    for result in run.results():
        said = labels.get(result.problem_id, {}) if result.method == CYCLE else {}
        found = int(said["found_error"]) if "found_error" in said else ""
        names = (model, result.benchmark, result.method.removeprefix("rrs-"), result.problem_id)
        cells = (*names, int(bool(result.correct)), result.tokens, found, said.get("kind", ""))
        rows.append(dict(zip(COLUMNS, map(str, cells), strict=True)))
    return rows


def show(rows: list[Row]) -> None:
    runs: dict[tuple[str, str], dict[str, Rows]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        runs[row["task"], row["model"]][row["method"]][row["id"]] = row
    for (task, model), methods in sorted(runs.items()):
        print(f"{task}, {model}, {len(methods[CONTROL])} problems")
        for method in (*METHODS, AUTO):
            print(f"  {method:16}{summary(methods[method], methods[CONTROL])}")
        for one, other in PAIRS:
            print(f"  {one} over {other}: {gain(methods[one], methods[other])}")
        print_labels(methods[CYCLE])


def summary(own: Rows, control: Rows) -> str:
    right = fmean(int(row["right"]) for row in own.values())
    tokens = fmean(int(row["tokens"]) for row in own.values())
    changes = Counter(int(row["right"]) - int(control[key]["right"]) for key, row in own.items())
    return f"{100 * right:.0f}% right, {tokens:.0f} tokens; {changes[1]} gained and {changes[-1]} lost"


def gain(own: Rows, others: Rows) -> str:
    seen = difference([int(row["right"]) - int(others[key]["right"]) for key, row in own.items()])
    return f"{100 * seen.value:+.0f} [{100 * seen.low:+.1f}, {100 * seen.high:+.1f}]"


def print_labels(cycles: Rows) -> None:
    found = [int(row["found_error"]) for row in cycles.values() if row["found_error"]]
    if found:
        rate = accuracy(found, len(found))
        interval = f"[{100 * rate.low:.0f}%, {100 * rate.high:.0f}%]"
        print(f"  errors identified: {sum(found)} of {len(found)} readable verdicts {interval}, model-labelled")
    kinds = Counter(row["kind"] for row in cycles.values() if row["kind"])
    if kinds:
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        print(f"  kinds corrected: {counts}, model-labelled")
