"""Stop a draft's thinking as soon as a probe on the cached prefix is sure of the answer."""

import dspy

from rrs_program.tasks import Format
from rrs_program.writing.generation import Generation
from rrs_program.writing.probability import before, per_token

PAUSE = "Wait"
"""Where a thinking model turns to doubt what it has found."""
MOST_PROBES, PROBE_TOKENS = 30, 20


def is_sure(probability: float | None, exit_at: float) -> bool:
    return probability is not None and probability >= exit_at


async def write_until_sure(generation: Generation, form: Format, exit_at: float) -> None:
    """At each pause, ask for the answer. A sure one ends the draft; after any other, the model thinks on."""
    for _ in range(MOST_PROBES):
        completion = await generation.write((PAUSE,))
        if not completion or completion.stopped_on != PAUSE:
            return
        paused = generation.prompt = generation.prompt.past_stop()
        if paused.in_thought and await _probe(generation, form, exit_at):
            generation.candidate.note(f"the draft stopped thinking early, after {generation.budget.spent} tokens")
            return
        generation.prompt = paused
        if not paused.in_thought:
            break
    await generation.write()


async def _probe(generation: Generation, form: Format, exit_at: float) -> bool:
    generation.prompt = generation.prompt.begun(form.open_lead)
    with dspy.context(send_stream=None):  # Most probes are dropped.
        probe = await generation.write(form.stop, PROBE_TOKENS, forced=True, greedy=True)
    if not probe:
        return False
    whole = probe.finish_reason == "stop" and form.read(form.open_lead + probe.text + form.close) is not None
    answer = before(probe.logprobs, form.close.strip())
    sure = whole and is_sure(per_token(answer), exit_at)
    if sure:
        if form.read(generation.prompt.reply) is None:  # The stop string was its closing.
            generation.prompt = generation.prompt.past_stop()
    else:
        generation.forget_logprobs()
    return sure
