"""The tables of one run."""

from rrs_program.evaluation.analysis.outcomes import score_text
from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.analysis.statistics import SHARES
from rrs_program.evaluation.analysis.summary import ABLATIONS, AUTO
from rrs_program.evaluation.analysis.texts import dollars, label, metric_texts
from rrs_program.report.cells import CELLS, FLIPS, MOVES, Table, out_of, scope, table_of

_INTERVALS = (
    "with 95% intervals clustered by problem. "
    "A star marks a difference that holds at the 5% level; all but the verdict's are Holm-adjusted."
)


def comparison(summary: Summary, *, narrow: bool = False, costed: bool = True) -> list[Table]:
    """The main table; if `narrow`, in two halves that fit 80 columns."""
    accuracy = [summary.measure, *_filled(["vs baseline", "vs base-forced", "vs base"], summary)]
    cost = ["Tokens"]
    if costed or summary.priced:
        cost.append("Cost")
    if summary.timed:
        cost += ["Prompt tokens", "Seconds"]
    cost += [*_filled(["Cut off", "Cache reuse"], summary), "Problems", "Graded", "Errors"]
    if any(row.missing for row in summary.rows):
        cost.append("Missing")
    units = f"{_units(summary)}, {_INTERVALS}"
    spent = _about_cost(summary, cost)
    if narrow:
        title = "Score" if summary.scores else "Accuracy"
        return [table_of(title, units, accuracy, summary.rows), table_of("Cost", spent, cost, summary.rows)]
    return [table_of("Comparison", f"{units} {spent}", accuracy + cost, summary.rows)]


def _filled(columns: list[str], summary: Summary) -> list[str]:
    return [column for column in columns if any(CELLS[column](row) != "-" for row in summary.rows)]


def _about_cost(summary: Summary, columns: list[str]) -> str:
    notes = []
    if "Cut off" in columns:
        notes.append("Cut off is the share of first drafts that hit the method's limit or looped.")
    notes.append(
        "Tokens is the mean of the tokens that a method would generate alone. Methods share drafts, so the run "
        f"really generated {summary.tokens_spent:,} tokens, for results that would take {summary.tokens_alone:,}."
    )
    if "Cache reuse" in columns:
        notes.append("Cache reuse is the share found cached of the tokens that an earlier phase computed.")
    if summary.timed:
        notes.append(
            "Prompt tokens count cached ones too. Seconds is the mean time to one result, under the run's own load, "
            "with each shared request counted in full."
        )
    if summary.priced:
        total = "what the run spent is unknown" if summary.cost is None else f"the run spent {dollars(summary.cost)}"
        total += ", its metric included" if summary.metric_tokens else ""
        notes.append(f"Cost is a method's mean for one result, in US dollars, if it ran alone; {total}.")
    elif "Cost" in columns and any(row.scored for row in summary.rows):
        notes.append("Cost is unknown if any request had no price.")
    return " ".join([*notes, summary.spent_on_grading]).strip()


def _when_wrong(summary: Summary, what: str) -> str:
    return f" {what} counts as wrong if it scored under {score_text(summary.scale.high)}." if summary.scores else ""


def _units(summary: Summary) -> str:
    if summary.scale != SHARES:
        low, high = map(score_text, summary.scale)
        return f"Score is the metric's mean, on a scale taken to be {low} to {high}. Differences are paired"
    measure = "Score is the metric's mean" if summary.scores else "Pass@1, the share of right answers, is"
    return f"{measure} in percent and paired differences in points"


def metrics(summary: Summary) -> Table:
    """Empty unless the run has named metrics."""
    groups: dict[str, list[list[str]]] = {}
    for name in dict.fromkeys(name for row in summary.rows for name in row.by_metric):
        for row in summary.rows:
            cells = [label(name), label(row.arm), *metric_texts(row.by_metric.get(name))]
            groups.setdefault(scope(row.benchmark), []).append(cells)
    note = (
        "Each metric's mean and its paired difference, in percent and points if it lies from 0 to 1, "
        "with 95% intervals. The first decides the verdict."
    )
    return Table("Metrics", note, ["Metric", "Method", "Mean", f"vs {summary.control}"], list(groups.items()))


def model_tokens(summary: Summary) -> Table:
    """Empty unless the run used more than one model."""
    several = len({model for row in summary.rows for model in row.model_tokens}) > 1
    groups: dict[str, list[list[str]]] = {}
    for row in summary.rows if several else ():
        for model, tokens in row.model_tokens.items():
            groups.setdefault(scope(row.benchmark), []).append([label(row.arm), label(model), f"{tokens:,.0f}"])
    note = "The mean number of tokens that each model generated for one result, counted by its own tokenizer."
    return Table("Tokens by model", note, ["Method", "Model", "Tokens"], list(groups.items()))


def flips(summary: Summary) -> Table:
    rows = (row for row in summary.rows if row.flips)
    if summary.scores:
        low, high = map(score_text, summary.scale)
        note = (
            f"Results that scored more than their draft, of those whose draft was under {high} (rose), and less, of "
            f"those whose draft was over {low} (fell). A cut-off draft may rise just by being finished, so those are "
            "counted apart."
        )
        return table_of("Rises and falls", note, MOVES, rows)
    note = (
        "Wrong draft answers that ended right (fixed), and right ones that ended wrong (broke). "
        "Fixing a cut-off draft may be no more than finishing it, so those are counted apart."
    )
    return table_of("Flips", note, FLIPS, rows)


def rules(summary: Summary) -> Table:
    groups: dict[str, list[list[str]]] = {}
    for row in summary.rows:
        for name, rule in row.rules.items():
            counts = [out_of(rule.draft, rule.results), out_of(rule.final, rule.results), f"{rule.lost:,}"]
            groups.setdefault(scope(row.benchmark), []).append([label(row.arm), label(name), *counts])
    note = (
        "The results in which each rule held. Lost are those in which it held for the draft alone. "
        "A sentence is judged by the model, which may be wrong."
    )
    return Table("Rules", note, ["Method", "Rule", "Draft", "Final", "Lost"], list(groups.items()))


def critiques(summary: Summary) -> Table:
    return table_of(
        "Critiques",
        "How often the first critique's verdict on the draft's answer was right, where it gave one."
        + _when_wrong(summary, "A draft"),
        ["Verdict right", "Wrong drafts caught", "False alarms"],
        (row for row in summary.rows if row.critiques),
    )


def ablation(summary: Summary) -> Table:
    """Empty unless the run has an arm to set against the full cycle."""
    compared = {row.benchmark for row in summary.rows if "rrs" in row.comparisons}
    note = "Each part of the cycle, and each rival for its tokens, against rrs. A difference below zero favours rrs."
    if any(row.method in ABLATIONS for row in summary.rows):
        note += " critique-only keeps the draft's answer; direct-revision revises with no critique."
    return table_of(
        "Ablation",
        note,
        [summary.measure, "vs the full cycle", "Tokens"],
        (r for r in summary.rows if r.benchmark in compared and (r.method == "rrs" or "rrs" in r.comparisons)),
    )


def samplers(summary: Summary) -> Table:
    """Empty unless the run has both `rrs-auto` and a control that only draws more drafts."""
    compared = {row.benchmark for row in summary.rows if "auto" in row.comparisons}
    return table_of(
        "Against more drafts",
        "What the tokens buy as fresh drafts with the same verifier, or as one program. "
        "A difference below zero favours rrs-auto. It counts only if the control has spent at least as many tokens.",
        [summary.measure, "vs rrs-auto", "Tokens"],
        (r for r in summary.rows if r.benchmark in compared and (r.method == AUTO or "auto" in r.comparisons)),
    )


def confidence(summary: Summary) -> Table:
    return table_of(
        "Confidence",
        "AUROC is the chance that a right answer has more confidence than a wrong one: 0.5 is a guess. Calibration "
        "error is the mean gap between confidence and accuracy. The last columns give the accuracy if only the surest "
        "answers are kept." + _when_wrong(summary, "An answer"),
        ["AUROC", "Mean", "Calibration error", "Right: of all", "Right: surest 80%", "Right: surest 50%"],
        (row for row in summary.rows if row.confidence and row.confidence.auroc is not None),
    )
