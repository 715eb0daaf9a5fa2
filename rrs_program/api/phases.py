"""What is particular to the phases of a chat."""

from functools import partial

from rrs_program.api.calling import write_until_calls_end
from rrs_program.api.calls import OPENING, read_calls
from rrs_program.api.formats import WithTools
from rrs_program.api.mending import mend_calls
from rrs_program.api.task import wants_json
from rrs_program.tasks import Format, Values
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.generation import Generation
from rrs_program.writing.phases import Critique, Draft, Findings, FindingsWithVerdict, Revision


def is_first(draft: Candidate) -> bool:
    return not draft.fork and not draft.round


class ChatDraft(Draft):
    def format(self, candidate: Candidate) -> Format:
        form = super().format(candidate)
        if isinstance(form, WithTools) and is_first(candidate):
            return WithTools(form.otherwise, form.tools, may_call=True)
        return form

    async def compose(self, generation: Generation) -> None:
        generation.budget = generation.budget.whole().reserving(self.reserve(generation))
        form = self.format(generation.candidate)
        tools = form.tools if isinstance(form, WithTools) and is_first(generation.candidate) else None
        must_call = bool(tools and tools.is_required)
        if must_call and not generation.prompt.can_be_probed:  # One that thinks should do so first.
            generation.prompt = generation.prompt.begun(f"{OPENING}\n")
        write = partial(write_until_calls_end, generation, tools) if tools else generation.write
        await write()
        if tools and generation.prompt.in_thought and generation.prompt.cut_off and generation.prompt.can_prefill:
            generation.candidate.note("the draft's thinking was cut short")
            generation.prompt = generation.prompt.begun(f"{OPENING}\n" if must_call else "")
            generation.budget = generation.budget.reserving(0)
            await write()
        if generation.steps and generation.prompt.can_prefill and _has_begun(generation.prompt.reply, form, must_call):
            generation.budget = generation.budget.reserving(0)  # It needs no forcing, and a chat cannot go on.
            if generation.steps[-1].finish_reason == "length" and generation.prompt.cut_off:
                await write()
        if tools and generation.steps and not generation.was_halted:
            await mend_calls(generation, tools)

    def concluded(
        self, candidate: Candidate, text: str, values: Values | None, cut_off: bool, errors: tuple[str, ...] = ()
    ) -> Candidate:
        if "calls" in (values or ()):
            candidate.call.rules = {}  # They are about a reply in words.
        return super().concluded(candidate, text, values, cut_off, errors)

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        return values is None


class _Verdict(FindingsWithVerdict):
    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        return super().read(reply) or Findings().read(reply)  # Without a verdict, the revision goes ahead.


class ChatCritique(Critique):
    """It gives a verdict, so that a sound reply stands. A small model that writes one again makes it worse."""

    def format(self, candidate: Candidate) -> Format:
        if candidate.wants_verdict:
            return FindingsWithVerdict()
        return _Verdict()

    def reserve(self, generation: Generation) -> int:
        if generation.prompt.replies_at_once and not generation.candidate.wants_verdict:
            return 0  # Any words will do.
        return super().reserve(generation)


class ChatRevision(Revision):
    def concluded(
        self, candidate: Candidate, text: str, values: Values | None, cut_off: bool, errors: tuple[str, ...] = ()
    ) -> Candidate:
        """Half a revision must not replace a whole draft."""
        if values and values.get("cut_off"):
            values = None
        return super().concluded(candidate, text, values, cut_off, errors)

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        return values is None and not cut_off

    def reserve(self, generation: Generation) -> int:
        return 0


def _has_begun(reply: str, form: Format, must_call: bool) -> bool:
    """Whether it is on its way to what was asked for."""
    if must_call:
        _, calls = read_calls(reply, ())
        return isinstance(form, WithTools) and any(call.name in form.tools.schemas for call in calls)
    if wants_json(form):
        return reply.removeprefix("```json").lstrip().startswith(("{", "[", OPENING))
    return bool(reply)
