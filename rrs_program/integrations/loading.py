"""A module as it was stored: in a variant's file or in MLflow's registry, or under a format's defaults."""

from pathlib import Path
from typing import Any, TypeVar

import dspy

from rrs_program import signatures
from rrs_program.integrations import tracking
from rrs_program.integrations.registered import parse_registered
from rrs_program.migrations.defaults import TODAY, Defaults, defaults_of
from rrs_program.module import RRSModule
from rrs_program.strategies import shorthand
from rrs_program.variants import REGISTRY, parse_variant, read_file

M = TypeVar("M", bound=dspy.Module)


def load_variant(
    source: str | Path | None, signature: str | type[dspy.Signature] | RRSModule = "problem -> answer", **options: Any
) -> RRSModule:
    """A module with the wording and settings of a file, or of `prompts:/name@alias` in MLflow's registry.

        rrs = load_variant("signatures/terse.json", "question -> answer: int", forks=4)

    `signature` may be a module, which is copied. `options` are those of `RRSModule`, and override the variant's.
    With no source, the wording is the default.
    """
    module = signature.deepcopy() if isinstance(signature, RRSModule) else RRSModule(signature)
    if source is None:
        return module.with_options(**options)
    if str(source).startswith(REGISTRY):
        variant = parse_registered(str(source), tracking.load_prompt(str(source)))
    else:
        variant = parse_variant(source, read_file(source))
    defaults = defaults_of(variant.initial.rrs.model_dump(), source)
    for name, saved in variant:
        if saved:
            predictor = getattr(module, name)
            predictor.signature = predictor.signature.with_instructions(saved.signature.instructions)
            predictor.demos = saved.demos
    module.initial.settings = module.settings.with_defaults(defaults.settings)
    module.initial.setup = module.initial.setup.advised(variant.initial.rrs.advice)
    settings = variant.initial.rrs.settings
    if options.get("strategy", module.strategy):  # It takes the place of the variant's.
        settings = settings | shorthand.DEFAULTS
    return module.with_options(**settings | options)


def with_defaults(program: M, defaults: Defaults) -> M:
    """The program with those defaults, in each `RRSModule` that has not been given its own."""
    if defaults is TODAY:
        return program
    program = program.deepcopy()
    former = {getattr(signatures, now): getattr(signatures, then) for now, then in defaults.wording.items()}
    for _, module in program.named_sub_modules(RRSModule):
        module.initial.settings = defaults.with_its_steps(module.settings.with_defaults(defaults.settings))
        for predictor in module.predictors():
            predictor.signature = former.get(predictor.signature, predictor.signature)
    return program
