"""The outcomes on the test split, as they are kept in the repository, and their figures."""

from collections import defaultdict
from statistics import fmean

from experiments.outcomes import Outcomes
from rrs_program.evaluation.analysis.statistics import difference

COLUMNS = ("task", "method", "id", "right", "answered", "passed", "draft_passed", "tokens", "draft_tokens")
OUTCOMES = Outcomes("rules.csv", COLUMNS)
Row = dict[str, str]
Rows = dict[str, Row]
"""By the case's id."""


def show(rows: list[Row]) -> None:
    tasks: dict[str, dict[str, Rows]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        tasks[row["task"]][row["method"]][row["id"]] = row
    for task, methods in tasks.items():
        refined = methods.pop("refine", None)
        print_methods(task, methods)
        if refined:
            beside = {key: row for key, row in methods["rules"].items() if key in refined}
            print(f"{task}, where dspy.Refine was run with drafts of its own")
            for method, own in (("refine", refined), ("rules", beside)):
                print_lines(method, summary(own))
        if "draft" in methods and not all(row["answered"] == "1" for row in methods["draft"].values()):
            finished = [key for key, row in methods["draft"].items() if row["answered"] == "1"]
            kept = {method: {key: own[key] for key in finished if key in own} for method, own in methods.items()}
            print_methods(f"{task}, only where the draft was finished", kept)


def print_methods(title: str, methods: dict[str, Rows]) -> None:
    print(title)
    for method, own in methods.items():
        lines = summary(own)
        if method in ("rules", "picked"):
            lines += [f"{gain(own, rows)} against {name}" for name, rows in methods.items() if name != method]
            lines += changes(own, methods["draft"]) if "draft" in methods else []
        print_lines(method, lines)


def print_lines(method: str, lines: list[str]) -> None:
    print(f"  {method:12}" + "\n              ".join(lines))


def summary(own: Rows) -> list[str]:
    shares = [f"{100 * mean(own, column):.1f}% {column}" for column in ("right", "answered", "passed")]
    lines = [f"{len(own)} problems; {'; '.join(shares)}; {mean(own, 'tokens'):.0f} tokens"]
    if failed := {key: row for key, row in own.items() if row["draft_passed"] == "0"}:
        tokens = mean(failed, "tokens") - mean(failed, "draft_tokens")
        mended = sum(row["passed"] == "1" for row in failed.values())
        lines.append(f"{len(failed)} drafts broke a rule; {mended} ended passing, for {tokens:.0f} more tokens each")
    return lines


def mean(rows: Rows, column: str) -> float:
    return fmean(int(row[column]) for row in rows.values())


def gain(rows: Rows, others: Rows) -> str:
    seen = difference([int(rows[key]["right"]) - int(others[key]["right"]) for key in rows.keys() & others.keys()])
    return f"{100 * seen.value:+.1f} [{100 * seen.low:+.1f}, {100 * seen.high:+.1f}]"


def changes(rows: Rows, drafts: Rows) -> list[str]:
    lines = []
    for right, answered, what in (("1", "1", "right"), ("0", "1", "wrong"), ("0", "0", "unfinished")):
        ends = [
            row["right"]
            for key, row in rows.items()
            if (drafts[key]["right"], drafts[key]["answered"]) == (right, answered)
        ]
        lines.append(f"{ends.count('1')} of {len(ends)} {what} drafts ended right")
    return ["; ".join(lines)]
