"""A module as it was stored: in a variant's file or in MLflow's registry, or under a format's defaults."""

from pathlib import Path
from typing import Any, TypeVar

import dspy

from rrs_program.integrations import tracking
from rrs_program.module import RRSModule
from rrs_program.settings import FORMAT_VERSION
from rrs_program.signatures import FORMER_WORDING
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
    text = tracking.load_prompt(str(source)) if str(source).startswith(REGISTRY) else read_file(source)
    variant = parse_variant(source, text)
    for name, predictor in module.named_predictors():
        saved = getattr(variant, name)
        predictor.signature = predictor.signature.with_instructions(saved.signature.instructions)
        predictor.demos = saved.demos
    module.initial.settings = module.settings.as_of(variant.initial.rrs.format_version)
    return module.with_options(**variant.initial.rrs.settings | options)


def as_of(program: M, format_version: int) -> M:
    """The program with the defaults of that format, in each `RRSModule` that has not been given its own."""
    if format_version == FORMAT_VERSION:
        return program
    program = program.deepcopy()
    for _, module in program.named_sub_modules(RRSModule):
        module.initial.settings = module.settings.as_of(format_version)
        for predictor in module.predictors():
            predictor.signature = FORMER_WORDING.get(format_version, {}).get(predictor.signature, predictor.signature)
    return program
