"""Open modules that were saved before each of today's predictors existed."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import dspy
from dspy.primitives.base_module import BaseModule


def patch_dspy_load_state(kinds: tuple[type[dspy.Predict], ...]) -> None:
    """Give a predictor of these kinds its default state, where a state file has none for it.

    DSPy looks up each predictor of the outermost module in the file, and never calls the modules between. The user's
    class is that outermost module, so this can only be done on DSPy's own. Other programs load as they did.
    """
    load_state: Callable[..., None] = BaseModule.load_state

    def load_filled(module: BaseModule, state: dict[str, Any], **options: Any) -> None:
        missing = {
            name: type(predictor)().dump_state()
            for name, predictor in module.named_parameters()
            if isinstance(predictor, kinds) and name not in state
        }
        load_state(module, state | missing if missing else state, **options)

    @wraps(load_state)
    def load(module: BaseModule, state: dict[str, Any], **options: Any) -> None:
        before = dict(module.named_parameters())
        load_filled(module, state, **options)
        if dict(module.named_parameters()).keys() - before.keys():  # The loaded strategy uses a further predictor.
            load_filled(module, state, **options)

    BaseModule.load_state = load
