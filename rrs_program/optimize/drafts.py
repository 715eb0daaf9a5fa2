"""Where a compile keeps its requests, and which stored drafts it may take."""

from pathlib import Path
from typing import Any

import dspy

from rrs_program.engines.bridge import engine_of
from rrs_program.errors import InputError
from rrs_program.evaluation.runs import Run, identity
from rrs_program.tasks import OwnTask, task_of


def stored_drafts(
    folder: str | Path | None, lm: dspy.BaseLM, settings: dict[str, Any], examples: list[dspy.Example]
) -> Run | None:
    if not folder:
        return None
    stored = identity.stored_settings(run := Run(folder), lm)
    if change := identity.difference(stored, settings | {"seed": stored.get("seed")}):
        raise InputError(f"the drafts in {folder} were made with {change}")
    if own := [example for example in examples if isinstance(task_of(example), OwnTask)]:
        asked = stored.get("signature")
        if asked and asked not in {example.task.fields for example in own}:
            raise InputError(f"the drafts in {folder} were made with another signature, {asked}")
        drafted = {(problem.benchmark, problem.problem_id, problem.problem) for problem in run.problems()}
        if not any((example.benchmark, example.id, example.problem) in drafted for example in own):
            raise InputError(f"{folder} has none of these problems with the same id, inputs and instructions")
    return run


def naming(settings: dict[str, Any], lm: dspy.BaseLM) -> dict[str, Any]:
    """What names a folder of drafts. Newer settings count only when used, so that older drafts are found again."""
    engine = engine_of(lm)
    unused: tuple[Any, ...] = (None, {}, engine and engine.default_precision)
    left_out = {name for name in ("system", "template_args", "precision", "other_options") if settings[name] in unused}
    # Another template gives other requests, which are stored beside the old.
    return {name: value for name, value in settings.items() if name not in {*left_out, "template"}}
