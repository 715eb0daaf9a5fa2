"""The advice of `dspy.Refine`, which reaches a predictor only as an input that its adapter adds."""

from contextlib import suppress
from typing import Any

import dspy


class _Asked(Exception):
    pass


class _Inputs(dict[str, Any]):
    """Ends the adapter's call as soon as the hint is added, before anything is formatted or sent."""

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        raise _Asked


def hint_for(signature: type[dspy.Signature]) -> str:
    adapter, inputs = dspy.settings.adapter, _Inputs()
    if type(adapter).__module__ == dspy.Refine.__module__:
        with suppress(_Asked):
            adapter(None, {}, signature, [], inputs)
    advice = inputs.get("hint_", "N/A")
    if advice.strip() == "N/A":
        return ""
    return f"A hint from an earlier attempt: {advice}"
