"""Let a `StreamListener` name an output of the user's own signature, and hear only the answer that has won."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import dspy
from dspy.streaming import StreamListener, StreamResponse

from rrs_program.errors import InputError
from rrs_program.tasks import Values
from rrs_program.tasks.outputs import spelt
from rrs_program.transcript import as_text
from rrs_program.writing.phase import Phase


def patch_dspy_listeners() -> None:
    """DSPy looks for a listener's field among the predictors, and those of an `RRSModule` have only the phases'.

    `streamify` does so before it calls any module, so this can only be done on DSPy's own function. It is left to
    that function wherever no module of RRS has the field.
    """
    streamify: Any = sys.modules[dspy.streamify.__module__]
    find: Callable[..., Any] = streamify.find_predictor_for_stream_listeners

    @wraps(find)
    def find_ours_first(program: dspy.Module, listeners: list[StreamListener]) -> Any:
        for listener in listeners:
            if not listener.predict:
                _attach(listener, program)
        return find(program, listeners)

    streamify.find_predictor_for_stream_listeners = find_ours_first


def _attach(listener: StreamListener, program: dspy.Module) -> None:
    ours: dict[str, Any] = {}
    for name, module in program.named_sub_modules():
        is_inside = any(name.startswith(f"{outer}.") for outer in ours)
        if hasattr(module, "final_outputs") and not is_inside:
            ours[name] = module
    if not ours:
        return
    field = listener.signature_field_name
    owners = {name.removeprefix("self."): module for name, module in ours.items() if field in module.final_outputs}
    for name, predictor in program.named_predictors():
        is_plain = not isinstance(predictor, Phase) and not hasattr(predictor, "final_outputs")
        if is_plain and field in predictor.signature.output_fields:
            owners[name] = predictor
    if len(owners) > 1:
        raise InputError(f"`{field}` is an output of {' and '.join(owners)}: give the StreamListener one as predict=")
    for name, owner in owners.items():
        listener.predict_name = name
        listener.predict = owner


def listeners_of(module: dspy.Module) -> list[StreamListener]:
    return [listener for listener in dspy.settings.stream_listeners or () if listener.predict is module]


async def tell_winner(listeners: list[StreamListener], values: Values) -> None:
    """Each output whole, since until now another answer could have won."""
    stream = dspy.settings.send_stream
    for listener in listeners:
        field = listener.signature_field_name
        if stream is not None and field in values:
            listener.stream_start = True
            listener.stream_end = True
            await stream.send(StreamResponse(listener.predict_name, field, _text(values[field]), is_last_chunk=True))


def _text(value: Any) -> str:
    if value is None or isinstance(value, str | dspy.Code):
        return as_text(value) or ""
    return spelt(value)
