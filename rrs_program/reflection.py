"""The record of one cycle, returned beside the answer."""

from collections import Counter
from dataclasses import dataclass
from html import escape
from typing import Any

from pydantic_core import to_jsonable_python

from rrs_program.transcript import Step, as_text, total_cost


@dataclass(frozen=True)
class Branch:
    """One vote in a join."""

    round: int
    fork: int
    kind: str
    """`revision`; `critique`, if it found nothing or no revision was made; `draft`, for a fresh one; or `program`."""
    answer: Any = None
    critique: str = ""
    sound: bool | None = None
    """In adaptive mode, the critique's verdict: whether the answer that it read stands."""
    passed: bool | None = None
    """The verifier's result."""
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Reflection:
    initial_answer: Any
    """A0. With several outputs, a dict of them. None if the draft gave none."""
    answer: Any
    """The final answer, in the same form."""
    critique: str
    """The critique that led to the final answer; else the first."""
    changed: bool
    """Whether the final answer is another than A0, by the join's comparison."""
    _steps: tuple[Step, ...]
    """Private, because `dspy.Refine` and SIMBA put a result's public fields into their prompts."""
    branches: tuple[Branch, ...]
    stopped: str
    """Why the cycle ended."""
    notes: tuple[str, ...]
    """Whatever did not go plainly: phases that were cut off, empty, forced, skipped or failed.

    Also what a program printed, and why there is no confidence.
    """
    draft_cut_off: bool
    passed: bool | None = None
    """The verifier's result for the final answer."""
    answered: bool = True
    """Whether any phase gave a readable answer. That tells an optional output's null from no answer."""
    draft_answered: bool = True
    confidence: float | None = None
    """An estimate of the chance that the final answer is right. If None, `notes` says why."""
    initial_confidence: float | None = None
    """The same for A0, before any reflection."""

    @property
    def steps(self) -> tuple[Step, ...]:
        """Every request, by round and fork."""
        return self._steps

    @property
    def tokens(self) -> int:
        """The tokens generated, over all branches."""
        return sum(step.completion_tokens for step in self.steps)

    @property
    def tokens_by_model(self) -> dict[str, int]:
        tokens: Counter[str] = Counter()
        for step in self.steps:
            tokens[step.model] += step.completion_tokens
        return dict(tokens)

    @property
    def cached_tokens(self) -> int:
        return sum(step.cached_tokens or 0 for step in self.steps)

    @property
    def cost(self) -> float | None:
        """In US dollars, over all branches. None if the cost of any step is unknown."""
        return total_cost(step.cost for step in self.steps)

    def toDict(self) -> dict[str, Any]:
        """As JSON's types. DSPy's `Prediction.toDict` looks for this name."""
        fields = {name.lstrip("_"): value for name, value in vars(self).items()}
        totals = {name: getattr(self, name) for name in ("tokens", "tokens_by_model", "cached_tokens", "cost")}
        return dict(to_jsonable_python(fields | totals, fallback=str))

    def __repr__(self) -> str:
        return (
            f"Reflection(initial_answer={self.initial_answer!r}, answer={self.answer!r}, changed={self.changed}, "
            f"tokens={self.tokens}, stopped={self.stopped!r}, notes={self.notes!r})"
        )

    def _repr_html_(self) -> str:
        def block(text: Any) -> str:
            return f'<pre style="white-space:pre-wrap;margin:.3em 0 .6em">{escape(str(as_text(text)))}</pre>'

        steps = "".join(
            f"<details><summary>{escape(step.title)}: {step.completion_tokens} tokens, "
            f"{step.cached_tokens or 0} of {step.prompt_tokens} cached, {escape(step.finish_reason)}</summary>"
            f'<div style="opacity:.6">{block(step.cue)}</div>{block(step.text)}</details>'
            for step in self.steps
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        cost = "cost unknown" if self.cost is None else f"${self.cost:.6f}"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>Initial answer</b>{block(self.initial_answer)}'
            f"<b>Final answer ({'changed' if self.changed else 'unchanged'})</b>{block(self.answer)}"
            f"<p>{self.tokens} tokens, {cost}; {escape(self.stopped)}.</p><ul>{notes}</ul>{steps}</div>"
        )
