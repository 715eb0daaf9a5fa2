r"""Grade an answer by its task's and its benchmark's rules.

>>> dspy.Evaluate(devset=load_problems("practice"), metric=metric)(program)  # doctest: +SKIP
"""

from typing import Any

import dspy

from rrs_program.evaluation.data.benchmarks import find_benchmark
from rrs_program.tasks import Example, Grade, Grading, task_for_kind
from rrs_program.tasks.builtin import KINDS, builtin_task

GRADER = 4
"""Raise it when a stored answer could get another grade. A run is then graded again before it resumes."""
# Relative, for benchmarks whose gold values were rounded. Every other answer is exact.
TOLERANCES = {"minerva_math": 0.01}


def grade(example: Example, answer: str | None, *, tolerance: float | None = None, sandbox: bool = True) -> Grade:
    """Grade an extracted answer, or a program. A relative `tolerance` replaces the benchmark's own rule."""
    if example.get("kind") in KINDS:
        task = builtin_task(example["kind"], sandbox)
        values = task.restored(task.values_of(answer))
        return task.score(dspy.Example(given=dspy.Example(dict(example))), values, Grading(tolerance, sandbox))
    benchmark = find_benchmark(example.get("benchmark") or "")
    example = {**example, "tolerance": TOLERANCES.get(benchmark.name, 0.0) if benchmark else 0.0}
    return task_for_kind(example.get("kind")).grade(example, answer, Grading(tolerance, sandbox))


def metric(
    example: dspy.Example,
    prediction: dspy.Prediction,
    trace: Any = None,
    pred_name: str | None = None,
    pred_trace: Any = None,
    *,
    tolerance: float | None = None,
    sandbox: bool = True,
) -> bool:
    """Whether `prediction.answer` is right, for `dspy.Evaluate` and DSPy's optimisers.

    It may be a bare answer or program, a typed value, or a whole reply. A built-in task has its own output instead.
    """
    if example.get("kind") in KINDS:
        (output,) = (task := builtin_task(example.kind, sandbox)).outputs
        text = None if prediction[output] is None else task.text({output: prediction[output]})
        return grade(example, text, sandbox=sandbox).correct
    answer = task_for_kind(example.get("kind")).answer_in(prediction.answer)
    return grade(example, answer, tolerance=tolerance, sandbox=sandbox).correct
