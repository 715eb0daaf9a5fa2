"""The page's charts, as SVG images. A method keeps its colour and marker in all of them."""

import re
import textwrap
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from io import BytesIO
from itertools import cycle
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.analysis.rows import Row
from rrs_program.evaluation.analysis.statistics import SHARES, Estimate
from rrs_program.evaluation.analysis.texts import label
from rrs_program.report.side_by_side import measure, short_names

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rrs",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_KNOWN = {"base": "#9aa3ad", "base-forced": "#30363d", "baseline": "#7a5c2e", "rrs": "#0b62c4"}
_OTHERS = ["#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b4fc9", "#8c564b", "#8a9a00"]
_PHASES = {"draft": "#9aa3ad", "critique": "#e69f00", "revision": "#0b62c4", "program": "#009e73", "other": "#cc79a7"}
_LABEL_WIDTH = 26
_WORD = re.compile(r"[-_/:@ ]*[^-_/:@ ]{1,12}|[-_/:@ ]+")


@dataclass(frozen=True)
class Chart:
    title: str
    source: str
    """A data URL. As an image, a chart can run no script and clash with no style of the page."""


@contextmanager
def style() -> Iterator[None]:
    """Draw inside this, whatever the user's own matplotlib settings are."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Charts:
    def __init__(self, summaries: dict[str, Summary]):
        self.summaries = summaries
        arms = dict.fromkeys(row.arm for summary in summaries.values() for row in summary.rows)
        colours = cycle(_OTHERS)
        self.looks = {
            arm: {"color": _KNOWN.get(arm) or next(colours), "marker": marker}
            for arm, marker in zip(arms, cycle("osD^vPX<>*h"))
        }

    def accuracy(self, summary: Summary) -> list[Chart]:
        """Accuracy against tokens: pooled, then for each benchmark."""
        charts = []
        for benchmark in dict.fromkeys(row.benchmark for row in summary.overall + summary.rows):
            rows = [row for row in summary.rows if row.benchmark == benchmark and row.pass_at_1]
            if not rows:
                continue
            axes = _axes(3 + 0.07 * len(rows), "Tokens generated for a result", "both")
            marks = [self._mark(axes, row.arm, row.pass_at_1, row.tokens, upright=True) for row in rows]
            for other in self._beside(summary, benchmark):
                _make_room(axes, [other.tokens or 0.0], _ends(other.pass_at_1))
            _uncover(axes, marks)
            axes.set_ylabel(summary.measure + " (%)" * (summary.scale == SHARES))
            axes.margins(x=0.12)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            _legend(axes, marks, [row.arm for row in rows])
            name = "Score" if summary.scores else "Accuracy"
            charts.append(_finish(axes, f"{name} against tokens: {label(benchmark or 'pooled')}"))
        return charts

    def differences(self, summary: Summary, reference: str, title: str) -> list[Chart]:
        rows = [row for row in summary.overall if reference in row.comparisons]
        if not rows:
            return []
        name = "score" if summary.scores else summary.measure
        xlabel = f"Paired difference in {name}" + " (points)" * (summary.scale == SHARES)
        axes = _rows_axes([row.arm for row in rows], xlabel)
        axes.axvline(0, color="#30363d", linewidth=0.8)
        for place, row in enumerate(rows):
            self._mark(axes, row.arm, row.comparisons[reference].difference, place)
        for other in self._beside(summary, rows[0].benchmark):
            if reference in other.comparisons:
                _make_room(axes, _ends(other.comparisons[reference].difference), [])
        return [_finish(axes, title)]

    def flips(self, summary: Summary) -> list[Chart]:
        rows = [row for row in summary.overall if row.flips]
        if not any(flips.fixed or flips.broke for row in rows for flips in row.flips.values()):
            return []
        axes = _rows_axes([row.arm for row in rows], "Results")
        down, up = ("fell", "rose") if summary.scores else ("broke", "fixed")
        parts = {
            f"{down}, finished draft": ("#c2362b", [-row.flips["finished"].broke for row in rows]),
            f"{down}, cut-off draft": ("#eeb0aa", [-row.flips["cut_off"].broke for row in rows]),
            f"{up}, finished draft": ("#17794a", [row.flips["finished"].fixed for row in rows]),
            f"{up}, cut-off draft": ("#9fd4b8", [row.flips["cut_off"].fixed for row in rows]),
        }
        names = list(parts)
        bars = [bar for side in (names[:2], names[2:]) for bar in _stack(axes, [parts[name] for name in side])]
        every = [row.flips.values() for row in self._overall]
        most = [max(sum(each.fixed for each in flips), sum(each.broke for each in flips)) for flips in every]
        reach = 1.08 * max(1, *most)
        axes.set_xlim(-reach, reach)
        axes.axvline(0, color="#30363d", linewidth=0.8)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
        axes.xaxis.set_major_formatter(lambda value, _: f"{abs(value):,.0f}")
        _legend(axes, bars, names)
        return [_finish(axes, "Scores that fell and rose" if summary.scores else "Answers broken and fixed")]

    def phases(self, summary: Summary) -> list[Chart]:
        rows = [row for row in summary.overall if row.phase_tokens]
        phases = [phase for phase in _PHASES if any(row.phase_tokens[phase] for row in rows)]
        if not phases:
            return []
        axes = _rows_axes([row.arm for row in rows], "Mean tokens generated for a result")
        bars = _stack(axes, [(_PHASES[phase], [row.phase_tokens[phase] for row in rows]) for phase in phases])
        axes.bar_label(bars[-1], [f"{row.tokens:,.0f}" for row in rows], padding=3, fontsize=8.5)
        axes.set_xlim(0, 1.15 * max(sum(row.phase_tokens.values()) for row in self._overall))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        _legend(axes, bars, phases)
        return [_finish(axes, "Tokens by phase")]

    def confidence(self, summary: Summary) -> list[Chart]:
        """Calibration, and accuracy against the share answered."""
        sure = {row.arm: c for row in summary.overall if (c := row.confidence) and c.auroc is not None}
        if not sure:
            return []
        height = 3 + 0.07 * len(sure)
        bins, shares = _axes(height, "Confidence (%)", "both"), _axes(height, "Answered, surest first (%)", "both")
        bins.plot([0, 100], [0, 100], color="#9aa3ad", linewidth=0.8, linestyle=":")
        lines, charts = [], []
        for arm, seen in sure.items():
            at, accuracy, results = np.array(seen.bins).T
            bins.scatter(100 * at, 100 * accuracy, 8 + 110 * results / seen.results, **self.looks[arm])
            lines += shares.plot(*100 * np.array(seen.answering).T, **self.looks[arm], markersize=4, markevery=(1, 2))
        for axes, title in ((bins, "Calibration"), (shares, "Accuracy against the share answered")):
            axes.set_ylabel("Right (%)")
            axes.set_ylim(-4, 104)
            _legend(axes, lines, list(sure))
            charts.append(_finish(axes, title))
        return charts

    def models(self) -> list[Chart]:
        """For each benchmark, every run's methods."""
        charts, name = [], measure(self.summaries.values())
        percent = all(summary.scale == SHARES for summary in self.summaries.values())  # They share an axis.
        every = [(place, row) for place, summary in enumerate(self.summaries.values()) for row in summary.rows]
        benchmarks = dict.fromkeys(row.benchmark for _, row in every if row.pass_at_1)
        for benchmark in sorted(benchmarks, key=lambda benchmark: benchmark is not None):
            rows = [(place, row) for place, row in every if row.benchmark == benchmark and row.pass_at_1]
            arms = list(dict.fromkeys(row.arm for _, row in rows))
            axes = _rows_axes(short_names(self.summaries), name + " (%)" * percent, 0.2 + 0.13 * len(arms))
            marks = {}
            for place, row in rows:
                shift = 0.7 * ((arms.index(row.arm) + 0.5) / len(arms) - 0.5)
                marks[row.arm] = self._mark(axes, row.arm, row.pass_at_1, place + shift, percent=percent)
            _legend(axes, list(marks.values()), list(marks))
            charts.append(_finish(axes, f"{name} by model: {label(benchmark or 'pooled')}"))
        return charts

    @property
    def _overall(self) -> list[Row]:
        return [row for summary in self.summaries.values() for row in summary.overall]

    def _beside(self, summary: Summary, benchmark: str | None) -> list[Row]:
        """The rows of every run whose chart of this benchmark is to have the same axes."""
        alike = [other for other in self.summaries.values() if (other.scale == SHARES) == (summary.scale == SHARES)]
        return [row for other in alike for row in other.rows if row.benchmark == benchmark and row.pass_at_1]

    def _mark(
        self, axes: Any, arm: str, seen: Estimate | None, at: float | None, upright: bool = False, percent: bool = True
    ) -> Any:
        assert seen is not None
        factor = seen.factor if percent else 1
        value, bar = factor * seen.value, [[factor * (seen.value - seen.low)], [factor * (seen.high - seen.value)]]
        where = {"x": at, "y": value, "yerr": bar} if upright else {"x": value, "y": at, "xerr": bar}
        return axes.errorbar(**where, **self.looks[arm], linestyle="", elinewidth=1.2, capsize=2.5, markersize=6)[0]


def _axes(height: float, xlabel: str, grid: Literal["x", "both"]) -> Any:
    axes = Figure(figsize=(4.4, height), layout="constrained").subplots()
    axes.set_xlabel(xlabel)
    axes.grid(axis=grid)
    return axes


def _ends(seen: Estimate | None) -> list[float]:
    return [seen.factor * seen.low, seen.factor * seen.high] if seen else []


def _make_room(axes: Any, xs: list[float], ys: list[float]) -> None:
    axes.update_datalim([(x, 0) for x in xs], updatey=False)
    axes.update_datalim([(0, y) for y in ys], updatex=False)
    axes.autoscale_view()


def _rows_axes(names: list[str], xlabel: str, row_height: float = 0.3) -> Any:
    names = shortened(names)
    row_height = max(row_height, *(0.18 * len(name.splitlines()) for name in names))
    axes = _axes(1.3 + row_height * len(names), xlabel, "x")
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    return axes


def _stack(axes: Any, parts: list[tuple[str, list[Any]]]) -> list[Any]:
    bars, left = [], [0.0] * len(parts[0][1])
    for colour, widths in parts:
        bars.append(axes.barh(range(len(widths)), widths, 0.62, left, color=colour))
        left = [start + width for start, width in zip(left, widths, strict=True)]
    return bars


def _legend(axes: Any, marks: list[Any], names: list[str]) -> None:
    names = shortened(names)
    columns = max(1, min(4, 60 // (max(map(len, names)) + 6)))
    axes.figure.legend(marks, names, loc="outside lower center", ncols=columns, handletextpad=0.4, columnspacing=1.2)


def _uncover(axes: Any, marks: list[Any]) -> None:
    """A mark that would hide others becomes a ring around them."""
    spans = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    places = [mark.get_xydata()[0] / spans for mark in marks]
    for number, mark in enumerate(marks):
        if hidden := sum(np.hypot(*(places[number] - other)) < 0.025 for other in places[:number]):
            mark.set(markersize=6 + 5 * hidden, markerfacecolor="none")


def shortened(names: list[str]) -> list[str]:
    """Labels as distinct as the names. One that cannot be both distinct and short takes several lines."""
    names = [label(name) for name in names]
    split = [_WORD.findall(name) for name in names]
    short = [_abridged(words, split) for words in split]
    distinct = short if len(set(short)) == len(set(names)) else names
    return [textwrap.fill(name, _LABEL_WIDTH, drop_whitespace=False) for name in distinct]


def _abridged(words: list[str], others: list[list[str]]) -> str:
    """Leaves out words until it fits, the longest first, but none in which it differs from a name like it."""
    spare = set(range(len(words)))
    for other in others:
        if (match := SequenceMatcher(None, words, other)).ratio() >= 0.5:
            spare &= {start + n for start, _, size in match.get_matching_blocks() for n in range(size)}
    kept, text = list(words), "".join(words)
    for place in sorted(spare, key=lambda place: (place == 0, -len(words[place]), place)):
        if len(text) > _LABEL_WIDTH:
            kept[place] = "…"
            text = re.sub("…+[-_ ]?", "…", "".join(kept))
    return text


def _finish(axes: Any, title: str) -> Chart:
    image = BytesIO()
    axes.figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return Chart(title, "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode())
