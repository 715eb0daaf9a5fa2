"""The warnings that stand beside a run's table: what it lacks, and where its figures may mislead."""

from rrs_program.evaluation.analysis.rows import Row
from rrs_program.evaluation.analysis.statistics import Difference
from rrs_program.evaluation.analysis.verdict import CONTROL, amount, count, points


def about_credit(row: Row, seen: Difference) -> list[str]:
    """The cycle also stops a long draft sooner than its control does, which alone can move the score."""
    if row.revised_by is None or row.revised_by / seen.value >= 0.5:
        return []
    return [
        f"Of the {amount(seen, seen.value)} between {row.arm} and {CONTROL}, "
        f"revisions account for {points(row.revised_by, seen.factor)}. "
        "The rest comes from the drafts: the cycle forces an answer out of a long draft sooner."
    ]


def about_baseline(row: Row, seen: Difference) -> list[str]:
    """A program may differ from its baseline in more than reflection, as in its wording."""
    off = row.comparisons.get("base_forced")
    if off is None or off.difference.value / seen.value >= 0.5:
        return []
    return [
        f"Of the {amount(seen, seen.value)} between {row.arm} and the baseline, reflection accounts for "
        f"{points(off.difference.value, seen.factor)}. The rest is there with reflection off, in {CONTROL}."
    ]


def gaps_in(rows: list[Row]) -> str:
    errors, missing = sum(row.errors for row in rows), sum(row.missing for row in rows)
    parts = [count(errors, "error")] * bool(errors) + [f"{count(missing, 'result')} missing"] * bool(missing)
    return " and ".join(parts)


def about_rows(rows: list[Row], gaps: str) -> list[str]:
    warnings = []
    if gaps:
        warnings.append(
            f"Incomplete: {gaps}. They are left out, not scored as wrong, which biases the figures if they are the "
            "harder problems. Run the same rrs eval command again to finish."
        )
    arms = dict.fromkeys(row.arm for row in rows)
    for benchmark in dict.fromkeys(row.benchmark for row in rows):
        group = [row for row in rows if row.benchmark == benchmark]
        if repeated := max(row.repeated_problems for row in group):
            warnings.append(
                f"{benchmark}: for {count(repeated, 'problem')} every sample's draft is the same text, so they count "
                "as one sample, not as independent ones. Check the temperature, and that the server honours seeds."
            )
        for row in group:
            warnings += [
                f"{benchmark}: {row.arm} and {other} should share each draft, and for {count(samples, 'sample')} they "
                "do not: the prompt changed before the run was resumed. Their difference leaves those out. "
                "Run both again in a new folder."
                for other, samples in row.unpaired.items()
            ]
        if absent := [name for name in arms if name not in {row.arm for row in group}]:
            warnings.append(
                f"{benchmark} was not run with {', '.join(absent)}, so the pooled Pass@1 figures cover different "
                "problems. Compare the paired differences."
            )
        if len({row.scored + row.errors + row.missing for row in group}) > 1:
            warnings.append(
                f"{benchmark}: the methods were run on different numbers of problems or samples. "
                "Compare the paired differences, which use only those in common."
            )
    return warnings
