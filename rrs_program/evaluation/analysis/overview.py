"""A run's table and verdict, as `evaluate` returns and prints them."""

from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from rrs_program.evaluation.analysis.modules import ModuleVerdict
from rrs_program.evaluation.analysis.rows import Row
from rrs_program.evaluation.analysis.statistics import SHARES, Scale
from rrs_program.evaluation.analysis.texts import (
    accuracy_text,
    difference_text,
    dollars,
    label,
    metric_texts,
    seconds_text,
)
from rrs_program.evaluation.analysis.verdict import CONTROL, Verdict, key_of
from rrs_program.evaluation.methods import BASELINE


@dataclass(frozen=True, repr=False)
class Summary:
    folder: Path
    settings: dict[str, Any]
    rows: list[Row]
    """By benchmark, then arm; with several benchmarks, the pooled rows come last."""
    verdict: Verdict
    warnings: list[str]
    tokens_spent: int
    """What the run generated, with each shared request counted once."""
    tokens_alone: int
    """What its methods would have generated, each run alone."""
    cost: float | None = None
    """What the run spent, its metric included, in US dollars. None if any price was unknown."""
    scores: bool = False
    """Whether the metric gave anything but right and wrong."""
    scale: Scale = SHARES
    modules: list[ModuleVerdict] = field(default_factory=list)
    """For a whole program with several `RRSModule`s."""
    stopped: str = ""
    """Why the run was left unfinished, if `max_cost` did that."""
    strategies: list[str] = field(default_factory=list)
    """What `rrs-auto` chose, a line for each benchmark."""
    control: str = CONTROL
    """The arm that the verdict is against: `baseline` if the run has one."""
    metric_tokens: int = 0
    """What the models that the metric asked have generated. It is no part of `tokens_spent`."""
    metric_cost: float | None = None

    @property
    def spent_on_grading(self) -> str:
        """A sentence, or nothing if the metric has asked no model."""
        if not self.metric_tokens:
            return ""
        price = "whose price is unknown" if self.metric_cost is None else f"for {dollars(self.metric_cost)}"
        return f"The metric's own requests generated {self.metric_tokens:,} tokens, {price}."

    @property
    def measure(self) -> str:
        """What a row's `pass_at_1` is called."""
        return "Score" if self.scores else "Pass@1"

    @property
    def priced(self) -> bool:
        return any(row.cost is not None for row in self.rows)

    @property
    def control_key(self) -> str:
        return key_of(self.control)

    @property
    def timed(self) -> bool:
        """Latency is shown beside a baseline."""
        return self.control == BASELINE and any(row.seconds is not None for row in self.rows)

    @property
    def overall(self) -> list[Row]:
        """The pooled rows, or those of the only benchmark."""
        return [row for row in self.rows if row.benchmark is None] or self.rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "folder": str(self.folder),
            "settings": self.settings,
            "verdict": asdict(self.verdict),
            "warnings": self.warnings,
            "tokens_spent": self.tokens_spent,
            "tokens_alone": self.tokens_alone,
            "cost": self.cost,
            "metric_tokens": self.metric_tokens,
            "metric_cost": self.metric_cost,
            "scores": self.scores,
            "scale": list(self.scale),
            "modules": [asdict(module) for module in self.modules],
            "stopped": self.stopped,
            "strategies": self.strategies,
            "control": self.control,
            "rows": [row.to_dict() for row in self.rows],
        }

    def _brief(self) -> list[list[str]]:
        further = list(dict.fromkeys(name for row in self.rows for name in row.by_metric))
        first = further.pop(0) if further else self.measure
        versus = f"vs {self.control}"
        head = ["Benchmark", "Method", first, versus]
        head += [column for name in further for column in (name, versus)]
        lines = [[*head, "Tokens", *["Cost"] * self.priced, *["Seconds"] * self.timed]]
        for row in self.rows:
            line = [row.benchmark or "(pooled)", row.arm, accuracy_text(row.pass_at_1)]
            line.append(difference_text(row.comparisons.get(self.control_key)))
            line += [cell for name in further for cell in metric_texts(row.by_metric.get(name))]
            line.append("-" if row.tokens is None else f"{row.tokens:,.0f}")
            lines.append(line + [dollars(row.cost)] * self.priced + [seconds_text(row.seconds)] * self.timed)
        return lines

    def _setup(self) -> str:
        spent = f"{self.tokens_spent:,} tokens spent, cost {dollars(self.cost)}"
        setup = f"{self.settings.get('model')}, budget {self.settings.get('budget')}, {spent}"
        return f"{setup}. {self.spent_on_grading}" if self.metric_tokens else setup

    @property
    def sentences(self) -> list[str]:
        """The verdict, and then each module's."""
        return [self.verdict.sentence, *(module.sentence for module in self.modules)]

    def __repr__(self) -> str:
        lines = self._brief()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join(map(label, [*self.sentences, self._setup(), *self.strategies, *table, *warnings]))

    def _repr_html_(self) -> str:
        head, *body = (
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) + "</tr>"
            for number, line in enumerate(self._brief())
            for tag in ["td" if number else "th"]
        )
        warnings = "".join(f"<li>{escape(warning)}</li>" for warning in self.warnings)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(" ".join(self.sentences))}</b></p>'
            f"<p>{escape(self._setup())}</p>"
            f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table><ul>{warnings}</ul></div>"
        )
