"""Failures that the user can mend. The command line prints each as one line."""

from importlib.util import find_spec
from typing import Any


class RRSError(Exception):
    """A failure whose message names the cause."""


class InputError(RRSError, ValueError):
    """A problem, file or setting that cannot be used as given."""


class ContextError(InputError):
    """A prompt that leaves the model no room to reply."""


class RulesBroken(RRSError):
    """A rule that is code is still broken. `best` is the prediction that came closest, and `broken` names the rules."""

    def __init__(self, message: str, best: Any = None, broken: tuple[str, ...] = ()):
        super().__init__(message)
        self.best = best
        self.broken = broken


class EngineError(RRSError):
    """The model could not be loaded, or its server refused a request."""


class ServerUnavailable(EngineError):
    """The server stayed unreachable, or kept failing, through every retry."""


class ModelChanged(EngineError):
    """The server no longer runs the model that RRS connected to."""


def changed_model(error: BaseException | None) -> ModelChanged | None:
    """DSPy wraps one that an engine raises."""
    causes = (error, error and error.__cause__)
    return next((cause for cause in causes if isinstance(cause, ModelChanged)), None)


def require(extra: str, *modules: str) -> None:
    """Say which extra to install when one of `modules` is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise RRSError(f"{module} is missing: install the '{extra}' extra (in a clone: pip install '.[{extra}]')")
