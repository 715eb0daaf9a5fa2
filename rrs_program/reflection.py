"""The record of one cycle, returned beside the answer."""

from collections import Counter
from dataclasses import dataclass, field
from html import escape
from typing import Any

from pydantic_core import to_jsonable_python

from rrs_program.transcript import Step, as_text, total_cost

HELD = {True: "held", False: "broken", None: "not checked"}
"""A rule's `passed`, in words."""


@dataclass(frozen=True)
class RuleResult:
    """What one rule says of an answer."""

    passed: bool | None
    """None if it was not checked: the model gave no verdict, or the draft was halted at another rule."""
    feedback: str = ""
    score: float | None = None
    """A function's own; for a sentence, the probability that it holds."""

    def __bool__(self) -> bool:
        return bool(self.passed)


@dataclass(frozen=True)
class Branch:
    """One vote in a join."""

    round: int
    fork: int
    kind: str
    """`revision`; `critique`, if it found nothing or no revision was made; `draft`, for a fresh one; or `program`.

    With rules, also `rewind`, `edit` and `repair`.
    """
    answer: Any = None
    critique: str = ""
    sound: bool | None = None
    """In adaptive mode, the critique's verdict: whether the answer that it read stands."""
    passed: bool | None = None
    """The verifier's result."""
    error: str | None = None
    checks: dict[str, RuleResult] = field(default_factory=dict, hash=False, repr=False)
    """By the rule's name."""
    output: str = ""
    """What a program printed, or its error."""
    won: bool = False
    """Whether the final answer is this branch's. If it is none's, it is the draft's."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be from before there were rules."""
        vars(self).update({"checks": {}} | state)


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
    """Whether the final answer passed the verifier and all rules. None if there are none."""
    answered: bool = True
    """Whether any phase gave a readable answer. That tells an optional output's null from no answer."""
    draft_answered: bool = True
    confidence: float | None = None
    """An estimate of the chance that the final answer is right. If None, `notes` says why."""
    initial_confidence: float | None = None
    """The same for A0, before any reflection."""
    checks: dict[str, RuleResult] = field(default_factory=dict, hash=False)
    """By the rule's name, for the final answer. A verifier is one, and so is a validation that fails."""
    initial_checks: dict[str, RuleResult] = field(default_factory=dict, hash=False)
    """The same for A0."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be from before there were rules."""
        vars(self).update({"checks": {}, "initial_checks": {}} | state)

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

    @property
    def checks_in_words(self) -> list[str]:
        """A line for each rule."""
        lines = []
        for name, final in self.checks.items():
            draft = self.initial_checks[name]
            line = f"{name}: {HELD[draft.passed]} in the draft, {HELD[final.passed]} in the final answer."
            failed = final if final.passed is False else draft
            lines.append(f"{line} {failed.feedback}".strip() if failed.passed is False else line)
        return lines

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
        notes = "".join(f"<li>{escape(note)}</li>" for note in (*self.checks_in_words, *self.notes))
        cost = "cost unknown" if self.cost is None else f"${self.cost:.6f}"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>Initial answer</b>{block(self.initial_answer)}'
            f"<b>Final answer ({'changed' if self.changed else 'unchanged'})</b>{block(self.answer)}"
            f"<p>{self.tokens} tokens, {cost}; {escape(self.stopped)}.</p><ul>{notes}</ul>{steps}</div>"
        )
