"""What makes a run the experiment that it is: all that changes a request or a grade. Nothing else decides that."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import dspy

from rrs_program.engines.client import SAMPLING, Client, other_options
from rrs_program.errors import InputError
from rrs_program.evaluation.data.examples import Asking
from rrs_program.evaluation.grading import GRADER
from rrs_program.evaluation.methods.catalogue import Method
from rrs_program.evaluation.methods.one_pass import Drafts
from rrs_program.evaluation.runs.digests import PYTHON, digest, of_function
from rrs_program.evaluation.runs.jsonl import read_lines
from rrs_program.evaluation.runs.records import Arm, Request
from rrs_program.evaluation.runs.store import Run
from rrs_program.migrations.runs import NULL_WHILE_OFF, date_in
from rrs_program.module import RRSModule
from rrs_program.rules.book import AUTO
from rrs_program.rules.functions import Function
from rrs_program.settings import Settings
from rrs_program.strategies import draft_only
from rrs_program.tasks import MATHEMATICS, Grading, OwnTask, Task
from rrs_program.variants import wording_of
from rrs_program.wrap import Reflective

ELSEWHERE = "so this would mix two experiments: use another folder"
# Too long to show, or stored as a digest.
_OPAQUE = {
    "wording",
    "demos",
    "template",
    "signature",
    "verifier",
    "same",
    "other_options",
    "metric",
    "metrics",
    "program",
    "tool",
    "rule",
    "strategy",
}
_NOUNS = {"demos": "wording", "metrics": "metric"}


def of_drafts(lm: dspy.BaseLM, settings: Settings, seed: int | None) -> dict[str, Any]:
    """What makes a draft the draft that it is."""
    client = Client(lm)
    path = {"system": settings.system, "budget": settings.budget, "draft_share": settings.draft_share}
    return client.describe() | path | _context(client, settings) | {"seed": seed} | _sampling(client.options)


def of_run(
    lm: dspy.BaseLM, settings: Settings, seed: int | None, grading: Grading, asking: Asking | None = None
) -> dict[str, Any]:
    graded = {"tolerance": grading.tolerance, "public_tests": grading.public_tests, "grader": GRADER}
    return of_drafts(lm, settings, seed) | graded | of_task(asking or Asking()) | of_metrics(grading)


def of_metrics(grading: Grading) -> dict[str, Any]:
    return {"metrics": {name: of_function(metric) for name, metric in grading.metrics} or None}


def of_task(asking: Asking) -> dict[str, Any]:
    """A signature's instructions are part of each problem, and its descriptions part of each method."""
    fields = None if asking.signature is None else OwnTask(asking.signature).fields
    return {"signature": fields, "metric": of_function(asking.metric)}


def of_method(method: Method, settings: Settings, task: Task = MATHEMATICS) -> Arm:
    program = method.program(task, 1)
    predictors = program.named_predictors()
    definition: dict[str, Any] = {
        "wording": wording_of(program),
        "demos": {name: repr(p.demos) for name, p in predictors if p.demos},
        "models": {name: Client(p.lm).name for name, p in predictors if p.lm},
        # These two reach into compiled modules as well.
        "phases": {name: _phase(p, settings) for name, p in _inside(program, dspy.Predict) if p.lm or p.config},
        "modules": {name: _module(m) | {"wording": wording_of(m)} for name, m in _inside(program, RRSModule)},
    }
    if isinstance(program, RRSModule):
        definition |= _module(program)
        if advice := program.initial.setup.advice_in_use:
            definition["wording"]["task"] = advice.text
    if wrapped := {name: part.repairs for name, part in program.named_sub_modules(Reflective)}:
        definition["repairs"] = wrapped
    if method.whole:
        definition["program"] = of_function(program)
    if method.is_baseline:
        definition["baseline"] = True
    if isinstance(program, Drafts) and isinstance(task, OwnTask):
        definition["signature"] = _asked(task)
    if method.ceiling:
        definition["ceiling"] = method.ceiling
        definition["vote_on"] = list(settings.vote_on) or None
        definition |= _checks(program)
    return Arm(method=method.name, variant=method.variant, definition=definition)


def stored_settings(run: Run, lm: dspy.BaseLM) -> dict[str, Any]:
    """A run's settings. Those that it did not record are as they would have been for this LM."""
    client = Client(lm)
    precision = client.engine and client.engine.default_precision
    unrecorded: dict[str, Any]
    unrecorded = {"system": None, "template_args": client.sent_template_args or None, "precision": precision}
    unrecorded["metrics"] = None
    return unrecorded | run.info.settings


def difference(stored: dict[str, Any], given: dict[str, Any]) -> str | None:
    """The first, in words. What an older run did not record cannot differ."""
    # Another strategy may bring other predictors, and is then the cause to name.
    for name in sorted(given, key=lambda name: name not in ("strategy", "evidence")):
        if name in stored:
            for text in _differences(name, stored[name], given[name]):
                return text
    return None


def require_same(where: str, stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Returns what to store from now on."""
    if change := difference(stored, given):
        of_grades = change.startswith(("grader=", "tolerance=", "another metric"))
        regrade = ", or grade this one again with `rrs regrade`" if of_grades else ""
        raise InputError(f"{where} with {change}, {ELSEWHERE}{regrade}")
    return given | stored


def date_of(run: Run, lm: dspy.BaseLM) -> datetime:
    """The time that the run's prompts tell the model. If it was not recorded, the first prompt shows it."""
    if run.info.date:
        return run.info.date
    prompt = next((request.cue for _, request in read_lines(run.transcripts.path, Request)), "")
    return date_in(prompt, Client(lm).date_formats) or datetime.now().replace(microsecond=0)


def _sampling(options: dict[str, Any]) -> dict[str, Any]:
    """Options other than the usual ones may hold a secret, so only their digests are kept."""
    usual = {name: options[name] for name in SAMPLING if options.get(name) is not None}
    return {
        "temperature": usual.pop("temperature", None),
        "top_p": usual.pop("top_p", None),
        "other_sampling": usual,
        "other_options": {name: digest(value) for name, value in other_options(options).items()},
    }


def _context(client: Client, settings: Settings) -> dict[str, int | None]:
    """It is part of the experiment only where it can cut a path short."""
    return {"context": client.context if client.context and client.context < settings.budget + 4096 else None}


def _inside(program: dspy.Module, kind: type) -> list[tuple[str, Any]]:
    return [(name.removeprefix("self."), part) for name, part in program.named_sub_modules(kind) if part is not program]


def _phase(predictor: dspy.Predict, settings: Settings) -> dict[str, Any]:
    client = predictor.lm and Client(predictor.lm, predictor.config)
    options = client.options if client else predictor.config
    model = client.describe() | _context(client, settings) if client else {}
    return model | {"seed": options.get("seed")} | _sampling(options)


def _module(module: RRSModule) -> dict[str, Any]:
    changed = module.settings.model_dump(exclude_defaults=True)
    settings = module.settings.model_dump(mode="json") | {name: None for name in NULL_WHILE_OFF if name not in changed}
    tools = None
    if module.tools:
        tools = {f"`{name}`": of_function(tool) or "built in" for name, tool in module.tools.functions.items()}
    strategy = None
    if module.strategy is draft_only:
        settings["rounds"] = 0
    else:
        strategy = of_function(module.strategy)
    return settings | {"signature": _asked(module.task), "tool": tools, "strategy": strategy} | _checks(module)


def _asked(task: Task) -> str:
    form = task.format.bare or task.format
    request = form.legend + form.request_after_legend
    return digest([task.problem(dict.fromkeys(task.inputs, "")), request])


def _checks(module: RRSModule | Drafts) -> dict[str, Any]:
    rules: dict[str, Any] = {AUTO: True} if module.rules.picks else {}
    for name, rule in module.rules.rules.items():
        rules[f"`{name}`"] = of_function(_code_of(rule.function)) if isinstance(rule, Function) else rule.spelling
    return {"verifier": of_function(module.verifier), "same": of_function(module.same), "rule": rules or None}


def _code_of(function: Any) -> Any:
    """MLflow's `@scorer` keeps the user's function in an attribute."""
    return getattr(function, "_original_func", function)


def _differences(path: str, stored: Any, given: Any) -> Iterator[str]:
    if dict in (type(stored), type(given)) and not path.endswith("template_args"):
        stored, given = stored or {}, given or {}
        for name in stored | given:
            # A function's code can be compared only under the Python that compiled it.
            if not name.startswith("python") or (name in stored and name in given):
                yield from _differences(f"{path}.{name}", stored.get(name), given.get(name))
    elif stored != given:
        parts = [
            part for part in path.split(".") if part not in ("phases", "modules", "other_sampling", "name", PYTHON)
        ]
        if opaque := next((part for part in parts if part in _OPAQUE), None):
            parts.remove(opaque)
            what = parts.pop() if opaque == "other_options" else _NOUNS.get(opaque, opaque)
            yield f"another {what}" + (f" for {'.'.join(parts)}" if parts else "")
        else:
            yield f"{'.'.join(parts)}={stored}, not {given}"
