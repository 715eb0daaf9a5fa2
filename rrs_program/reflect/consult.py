"""Answer the critic's calls to its tools. Each reply extends the cached transcript."""

from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.phase import Phase
from rrs_program.writing.tools import OUTPUT

MOST_CALLS = 4
_FEWEST_TOKENS = 32


async def consulted(critic: Phase, critique: Candidate) -> Candidate:
    """The critique once it calls no more. A reply that it has no room to discuss goes to the revision."""
    tools, texts = critique.call.tools, [critique.critique or ""]
    for calls_left in reversed(range(MOST_CALLS)):
        if not tools or not (call := tools.call_in(texts[-1])):
            break
        reply = await tools.answer(call)
        texts.append(f"{OUTPUT} {reply}")
        room = critique.budget.phase_end - critique.budget.spent
        after = (
            await critic.extend(evolve(critique, tool_reply=reply)) if calls_left and room >= _FEWEST_TOKENS else None
        )
        if after is None or after.skipped:
            critique = evolve(critique, remarks=(f"The review's last call gave this:\n{reply}",))
            break
        critique = after
        texts.append(critique.critique or "")
    return evolve(critique, critique="\n\n".join(texts)) if len(texts) > 1 else critique
