"""DSPy keeps its last 10,000 requests for `inspect_history`. Of a phase's, only the reply is worth that memory."""

from bisect import bisect_left
from dataclasses import replace
from operator import itemgetter

import dspy
from dspy import lm15
from dspy.clients.base_lm import GLOBAL_HISTORY

from rrs_program.transcript import excerpt

_RECENT = 64  # Other threads may have added theirs since.


def lighten(response: lm15.Response, *, raw: bool) -> None:
    """Take what is said of each token from this response's entry, which the LM and each calling module share.

    A `raw` request also has the whole transcript in it, as tokens and as text.
    """
    recent = () if dspy.settings.disable_history else GLOBAL_HISTORY[: -_RECENT - 1 : -1]
    if not (entry := next((entry for entry in recent if entry.get("response") is response), None)):
        return
    entry["response"] = replace(response, provider_data=None, logprobs=None)
    entry["outputs"] = [
        output | {"logprobs": None} if isinstance(output, dict) and "logprobs" in output else output
        for output in entry["outputs"]
    ]
    if raw:
        request, last = entry["request"], entry["messages"][-1]
        messages = request.messages
        if last["role"] == "assistant":  # Earlier entries have the whole of it.
            last["content"] = excerpt(last["content"], 3000)
            messages = (*messages[:-1], lm15.Message.assistant(last["content"]))
        entry["request"] = replace(request, messages=messages, config=replace(request.config, extensions=None))


def forget_with_caller(phase: dspy.Module) -> None:
    """Drop the entries that the calling module has dropped. Otherwise each phase keeps 10,000 of its own."""
    callers = dspy.settings.caller_modules or []
    kept = callers[-2].history if len(callers) > 1 else []
    if kept and len(kept) >= dspy.settings.max_history_size:
        del phase.history[: bisect_left(phase.history, kept[0]["timestamp"], key=itemgetter("timestamp"))]
