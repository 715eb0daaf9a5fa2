"""The models that a client chooses among: each name stands for a strategy and a wording."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dspy

from rrs_program.api.module import ChatModule
from rrs_program.errors import InputError
from rrs_program.integrations.loading import load_variant
from rrs_program.module import RRSModule
from rrs_program.strategies import draft_only
from rrs_program.variants import REGISTRY

_SHARED = ("budget", "system")
"""The options that hold for every strategy. The others describe the first."""


def offered_models(
    variants: Sequence[str], options: dict[str, Any], *, auto: bool, run_code: bool, critic_lm: dspy.BaseLM | None
) -> dict[str, ChatModule]:
    def made(variant: str | None, given: dict[str, Any], auto: bool = False) -> RRSModule:
        module = load_variant(variant, **given)
        module.critique.lm = critic_lm
        if auto:
            module = module.made_auto(**given)
            if not run_code and module.outline.programs and "evidence" not in given:
                module = module.with_options(evidence=("draft", "draft"))
        if not run_code and (module.outline.programs or "python" in given.get("tools", ())):
            raise InputError(
                "this strategy may run the model's programs, which a client can steer: allow it with --run-code"
            )
        return module

    shared = {name: options[name] for name in _SHARED if name in options}
    rules = options.get("rules")
    others = {name: value for name, value in options.items() if name != "rules"}
    offered = {  # With rules, `auto` is their repair, which is the default.
        "rrs": ChatModule(made(variants[0] if variants else None, others, auto and not rules), rules),
        "rrs-cycle": ChatModule(made(None, shared)),
        "rrs-auto": ChatModule(made(None, shared, auto=True)),
        "rrs-none": ChatModule(made(None, shared | {"strategy": draft_only})),
    }
    for variant in variants:
        name = re.sub("/", "@", variant.removeprefix(REGISTRY)) if variant.startswith(REGISTRY) else Path(variant).stem
        if name in offered:
            raise InputError(f"two models would be named {name}: rename the variant {variant}")
        offered[name] = ChatModule(made(variant, shared))
    return offered
