"""The user's own code as a rule: a verifier, a DSPy metric or an MLflow scorer."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import dspy

from rrs_program.errors import InputError
from rrs_program.tasks import Check, Values
from rrs_program.tasks.metric import with_two_arguments

_YES, _NO = ("yes", "true", "pass"), ("no", "false", "fail")
_NOT_KNOWN_YET = {"expectations", "trace", "session"}


@dataclass(frozen=True)
class Function:
    function: Callable[..., Any]
    is_advice: bool = False
    """Whether an answer that still breaks it is returned all the same."""
    absent: frozenset[str] = frozenset()
    """Outputs that this answer may lack. A function that reads one is about another answer, and this one passes."""
    view: Callable[[Values], Values | None] = dict
    """Given the outputs, what the function is shown. If that is None, the answer passes."""

    def __post_init__(self) -> None:
        if _is_scorer(self.function):
            _require_answer_alone(self.function, self.name)
            return
        try:
            with_two_arguments(self.function)
        except InputError:
            raise InputError(f"the rule {self.name} must take two arguments: the inputs and a prediction") from None

    @property
    def name(self) -> str:
        return name_of(self.function)

    def __call__(self, inputs: Values, prediction: dspy.Prediction) -> Any:
        if _is_scorer(self.function):
            return self._score(inputs, prediction)
        if not _is_metric(self.function):
            return self.function(inputs, prediction)
        example = dspy.Example(**inputs).with_inputs(*inputs)
        try:
            return with_two_arguments(self.function)(example, prediction)
        except AttributeError as error:
            if "'Example' object has no attribute" not in str(error):
                raise
            raise InputError(
                f"the rule {self.name} needs a gold answer, and is given only the inputs ({error})"
            ) from error

    def _score(self, inputs: Values, prediction: dspy.Prediction) -> Check:
        outputs = dict(prediction.items())
        lone, *others = outputs.values()
        result = self.function.run(inputs=inputs, outputs=outputs if others else lone)  # type: ignore[attr-defined]
        checks = [self._read(feedback) for feedback in (result if isinstance(result, list) else [result])]
        return min(checks, key=bool, default=Check(True))

    def _read(self, feedback: Any) -> Check:
        if error := getattr(feedback, "error", None):
            raise InputError(f"the rule {self.name} failed: {error.error_message}")
        value = getattr(feedback, "value", feedback)
        reason = getattr(feedback, "rationale", None) or ""
        if isinstance(value, str) and value.lower() in (*_YES, *_NO):
            return Check(value.lower() in _YES, reason)
        if isinstance(value, bool):
            return Check(value, reason)
        if isinstance(value, int | float):
            return Check(feedback=reason, score=value)
        raise InputError(f"the rule {self.name} gave {value!r:.80}: a scorer must give yes or no, a bool or a number")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def name_of(function: Any, unnamed: str = "rule") -> str:
    function = getattr(function, "func", function)  # Of a `functools.partial`.
    name = getattr(function, "__name__", None) or getattr(function, "name", None) or type(function).__name__
    return unnamed if name == "<lambda>" else str(name)


def _is_scorer(function: Any) -> bool:
    return any(kind.__name__ == "Scorer" and kind.__module__.startswith("mlflow.") for kind in type(function).__mro__)


def _is_metric(function: Any) -> bool:
    if isinstance(function, dspy.Module):
        return True
    names = list(inspect.signature(function).parameters)
    return names[0] in ("example", "gold") or "trace" in names


def _require_answer_alone(scorer: Any, name: str) -> None:
    parameters = inspect.signature(scorer.__call__).parameters.values()
    needed = {parameter.name for parameter in parameters if parameter.default is parameter.empty}
    needed |= {column.partition("/")[0] for column in getattr(scorer, "required_columns", ())}
    if lacking := sorted(needed & _NOT_KNOWN_YET):
        raise InputError(f"the scorer {name} needs `{lacking[0]}`, and a rule is given only inputs and outputs")
