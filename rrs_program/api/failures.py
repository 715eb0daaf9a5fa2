"""Failures in OpenAI's shape, with nothing in them that a client should not see."""

import logging
import math
import traceback
from typing import Any

from dspy.utils import exceptions

from rrs_program.engines.keys import without_keys
from rrs_program.errors import ContextError, InputError, RulesBroken

logger = logging.getLogger(__name__)
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Failure(Exception):
    retry_after = 1
    """The seconds that a client is asked to wait after a 429."""

    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None):
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @property
    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


def failure_of(error: Exception) -> Failure:
    """The client is told its own mistakes. The details of any other go to the log."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, RulesBroken):
        return Failure(502, f"The model wrote no reply that holds to: {', '.join(error.broken)}.", "rules_broken")
    if isinstance(error, ContextError | exceptions.ContextWindowExceededError):
        return Failure(400, without_keys(str(error)), "context_length_exceeded", "messages")
    refused = isinstance(error, exceptions.LMInvalidRequestError | exceptions.LMUnsupportedFeatureError)
    if isinstance(error, InputError) or (refused and getattr(error, "status", None) in (None, 400, 413, 422)):
        return Failure(400, without_keys(str(error)))
    details = str(error) if isinstance(error, exceptions.LMError) else "".join(traceback.format_exception(error))
    logger.error("A request failed: %s", without_keys(details))
    if isinstance(error, exceptions.LMRateLimitError):
        failure = Failure(429, "The model's server is over its rate limit.", "rate_limit_exceeded")
        failure.retry_after = math.ceil(error.retry_after or failure.retry_after)
        return failure
    if isinstance(error, exceptions.LMTimeoutError):
        return Failure(504, "The model's server did not answer in time.", "upstream_timeout")
    if isinstance(error, exceptions.LMError):
        return Failure(502, "The model's server failed. The log of `rrs api` says how.", "upstream_error")
    return Failure(500, "RRS failed. The log of `rrs api` says how.")


def hide_secrets(record: logging.LogRecord) -> bool:
    """A filter for a log."""
    record.msg, record.args = without_keys(record.getMessage()), None
    return True
