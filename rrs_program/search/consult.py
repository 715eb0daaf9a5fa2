"""Answer the critic's calls to its tools. Each reply extends the cached transcript."""

from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.phase import Phase
from rrs_program.writing.tools import OUTPUT

MOST_CALLS = 4
_FEWEST_TOKENS = 32


async def answer_tool_calls(critic: Phase, critique: Candidate) -> Candidate:
    """The critique once it calls no more. A reply that it has no room to discuss goes to the revision."""
    tools = critique.call.tools
    if not tools:
        return critique
    texts = [critique.critique or ""]
    for number in range(1, MOST_CALLS + 1):
        call = tools.call_in(texts[-1])
        if not call:
            break
        reply = await tools.answer(call)
        texts.append(f"{OUTPUT} {reply}")
        room = critique.budget.phase_end - critique.budget.spent
        continued = None
        if number < MOST_CALLS and room >= _FEWEST_TOKENS:
            continued = await critic.extend(evolve(critique, tool_reply=reply))
        if continued is None or continued.skipped:
            critique = evolve(critique, remarks=(f"The review's last call gave this:\n{reply}",))
            break
        critique = continued
        texts.append(critique.critique or "")
    return evolve(critique, critique="\n\n".join(texts))
