"""DSPy keeps its last 10,000 requests for `inspect_history`. A phase's entry needs no tokens, nor the draft again."""

from dataclasses import replace

import dspy
from dspy import lm15
from dspy.clients.base_lm import GLOBAL_HISTORY

from rrs_program.transcript import excerpt

_RECENT = 64  # Other threads may have added theirs since.


def lighten(response: lm15.Response) -> None:
    """The entry that holds this response. The LM's history, and each module's, share it."""
    recent = () if dspy.settings.disable_history else GLOBAL_HISTORY[: -_RECENT - 1 : -1]
    if not (entry := next((entry for entry in recent if entry.get("response") is response), None)):
        return
    request, last = entry["request"], entry["messages"][-1]
    messages = request.messages
    if last["role"] == "assistant":  # The transcript so far, of which earlier entries have the whole.
        last["content"] = excerpt(last["content"], 3000)
        messages = (*messages[:-1], lm15.Message.assistant(last["content"]))
    entry["request"] = replace(request, messages=messages, config=replace(request.config, extensions=None))
    entry["response"] = replace(response, provider_data=None)
