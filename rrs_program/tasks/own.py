"""A task made of DSPy's own parts: a signature, a metric and a verifier."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.adapters.utils import annotation_allows_none, get_annotation_name

from rrs_program.answers.maths.equivalence import equivalent
from rrs_program.errors import InputError
from rrs_program.reflection import Reflection
from rrs_program.sandbox.interpreter import require_sandbox
from rrs_program.tasks.formats import Values
from rrs_program.tasks.inputs import without_media
from rrs_program.tasks.maths import Mathematics
from rrs_program.tasks.metric import Metric, measure, with_two_arguments
from rrs_program.tasks.task import Example, Grade, Grading, Task
from rrs_program.tasks.values import beyond_comparison, equal, is_a, is_json, plain, typed
from rrs_program.tasks.verifier import Verifier, copied
from rrs_program.transcript import evolve, inputs_text, text_or_json

OWN = "task"
"""The `kind` of a problem whose task is the user's."""
ASK_FOR_METRIC = "give a metric (metric=, or --metric FILE:NAME)"


@dataclass(eq=False)
class OwnTask(Task):
    """Its problems keep the user's example whole, as `example.given`. Only the metric sees more than its inputs."""

    asked: str | type[dspy.Signature]
    metric: Metric | None = None
    check: Verifier | None = None
    kind: str = OWN
    runs_code: bool = False

    def __post_init__(self) -> None:
        super().__init__(self.asked)
        self._metric = self.metric and with_two_arguments(self.metric)

    def measured_by(self, metric: Metric) -> "OwnTask":
        return evolve(self, metric=metric, _metric=with_two_arguments(metric))

    @property
    def fields(self) -> str:
        """The signature as DSPy reads it from a string."""

        def side(fields: dict[str, Any]) -> str:
            kinds = {name: get_annotation_name(field.annotation) for name, field in fields.items()}
            return ", ".join(name if kind == "str" else f"{name}: {kind}" for name, kind in kinds.items())

        return f"{side(self.inputs)} -> {side(self.outputs)}"

    def inputs_of(self, example: Example) -> Values:
        return self.bind({name: example.given[name] for name in self.inputs if name in example.given})

    def verifier(self, example: Example, grading: Grading) -> Verifier | None:
        return self.check if grading.public_tests or self.kind == OWN else None

    def require_grader(self, grading: Grading) -> None:
        if self.runs_code and grading.sandbox:
            require_sandbox()

    def shown(self, inputs: Values) -> str:
        """The problem, to be read by people. A whole program may take what no prompt could hold."""
        return "\n\n".join(filter(None, (self.instructions, without_media(inputs_text(plain(inputs))))))

    def text(self, values: Values | None) -> str | None:
        """An answer or a gold answer, to be read by people."""
        if not values:
            return None
        values = {name: values[name] for name in self.outputs if name in values} or values
        return text_or_json(plain(next(iter(values.values())) if len(values) == len(self.outputs) == 1 else values))

    def predicted(self, prediction: Any, example: Example) -> Values | None:
        """All that a program returned, since a metric may look at more than the outputs. None if it has no answer."""
        if not isinstance(prediction, Mapping | dspy.Example):
            raise InputError(f"the program must return a dspy.Prediction, not {prediction!r:.80}")
        values = {name: value for name, value in prediction.items() if not isinstance(value, Reflection)}
        if not self.metric and (missing := [name for name in self.gold(example.given) if name not in values]):
            raise InputError(
                f"the program gives no `{missing[0]}` to compare, only {', '.join(values)}: "
                f"name the outputs in a signature, or {ASK_FOR_METRIC}"
            )
        named = [values[name] for name in self.outputs if name in values] or values.values()
        if any(value is not None for value in named):
            return values
        if isinstance(reflection := prediction.get("reflection"), Reflection):
            return values if reflection.answered else None
        may_be_null = (
            annotation_allows_none(field.annotation) or example.given.get(name, "") is None
            for name, field in self.outputs.items()
        )
        return values if values and all(may_be_null) else None

    def values_of(self, answer: Any, answered: bool = False) -> Values | None:
        """The inverse of `answer`. If `answered`, None is an optional output's null."""
        single = (answered or answer is not None) and len(self.outputs) == 1
        return {next(iter(self.outputs)): answer} if single else answer

    def restored(self, stored: Values | None) -> Values | None:
        """Plain values with their types back."""
        fields = self.inputs | self.outputs
        values = dict(stored or {})
        for name in values.keys() & fields.keys():
            with suppress(InputError):  # Such as a gold value that lists several right answers.
                values[name] = None if values[name] is None else typed(values[name], fields[name])
        return stored and values

    def unkept(self, given: Example) -> list[str]:
        """The fields that a run folder, which holds JSON, cannot give back as they are."""
        fields = self.inputs | self.outputs
        odd = {name: value for name, value in given.items() if not is_json(value)}
        back = self.restored(plain({name: odd[name] for name in odd.keys() & fields.keys()})) or {}
        return [name for name, value in odd.items() if type(back.get(name)) is not type(value) or is_json(back[name])]

    def altered(self, values: Values) -> list[str]:
        """The outputs that would come back from a run folder as others, such as a method's "2" for an integer."""
        as_json = {name: value for name, value in values.items() if is_json(value)}
        back = self.restored(as_json) or {}
        return self.unkept(values) + [name for name, value in as_json.items() if back[name] != value]

    def ungraded(self, given: Example) -> list[str]:
        """The outputs that the default grader passes over, for lack of a gold value."""
        return [] if self.metric else [name for name in self._compared if name not in given]

    def gold(self, given: Example) -> Values:
        """The gold values to compare with, or `InputError` if comparing would fail right answers."""
        names, gold = self._compared, {}
        for name in filter(given.__contains__, names):
            field, value = self.outputs[name], given[name]
            if field.annotation is str and isinstance(value, list | tuple | set | dict):
                raise InputError(
                    f"the gold `{name}` is a {type(value).__name__}, and the output is text: {ASK_FOR_METRIC}"
                )
            try:
                gold[name] = plain(typed(str(value) if field.annotation is str and value is not None else value, field))
            except InputError as error:
                raise InputError(f"the gold `{name}` {error}: mend it, or {ASK_FOR_METRIC}") from None
            if kind := "code" if is_a(field, dspy.Code) else beyond_comparison(gold[name]):
                raise InputError(f"the gold `{name}` is {kind}, which cannot be compared by value: {ASK_FOR_METRIC}")
            if gold[name] == "":
                raise InputError(f"the gold `{name}` is empty: fill it in, or {ASK_FOR_METRIC}")
        if not gold:
            raise InputError(f"there is no gold `{'` or `'.join(names)}`: add it, or {ASK_FOR_METRIC}")
        return gold

    def score(self, example: Example, values: Values | None, grading: Grading) -> Grade:
        """No answer scores 0, and the metric is not asked. One that fails raises `MetricError`."""
        if values is None:
            return Grade(False, "no_answer", 0.0)
        if self._metric:
            given = example.given.copy()  # The metric may change what it is given.
            given._store = copied(given._store)
            prediction = dspy.Prediction(**copied(values))
            score, feedback = measure(self._metric, given, prediction, grading.metric_timeout)
        else:
            score, feedback = float(self._matches(values, self.gold(example.given), grading)), ""
        verdict = {0: "wrong_answer", 1: "correct"}.get(score, "scored")  # type: ignore[call-overload]
        return Grade(score >= 1, verdict, score, feedback)

    @property
    def _compared(self) -> list[str]:
        return [name for name, field in self.outputs.items() if not is_a(field, dspy.Reasoning)]

    def _matches(self, values: Values, gold: Values, grading: Grading) -> bool:
        if all(equal(plain(values.get(name)), value, grading.tolerance) for name, value in gold.items()):
            return True
        if not Mathematics().fits(self):
            return False
        ((name, value),) = gold.items()
        return equivalent(str(values[name]), value, tolerance=grading.tolerance or 0.0)
