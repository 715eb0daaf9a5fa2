"""Cut a reply where it first breaks a rule, and go on from the cache with that continuation barred."""

from rrs_program import background
from rrs_program.engines.client import Client
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.prompts.turns import CLOSE, OPEN
from rrs_program.tasks import Format
from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.generation import Generation
from rrs_program.writing.offences import SMALL_WORDS, Offence, watched_rules
from rrs_program.writing.repair import Repair


class Rewind(Repair):
    """One is made for each cut. It has no wording, so no module holds it, and no optimiser sees it."""

    name = "rewind"
    noun = "rewind"

    def __init__(self, faulty: Candidate, offence: Offence):
        super().__init__()
        self._tokens = faulty.tokens
        self._offence = offence

    async def begin(self, candidate: Candidate, client: Client) -> Generation:
        generation = Generation(self.name, client, candidate)
        *earlier, reply = candidate.transcript.messages
        span, sound = self._offence.span, self._offence.sound
        rewound = generation.prompt.rewound(reply.text[span.start : span.end], sound)
        if rewound is None:
            generation.budget = evolve(generation.budget, phase_end=0)
            return generation
        thought = f"{OPEN}{reply.thinking}{CLOSE}\n\n" if reply.thinking else ""
        kept = max(0, self._tokens - (generation.prompt.length - rewound.length))
        generation.budget = generation.budget.given(kept).whole()
        generation.prompt = evolve(rewound, written=thought + reply.text[: span.start + sound], began_in_thought=False)
        generation.candidate = evolve(
            candidate, transcript=evolve(candidate.transcript, messages=tuple(earlier), prompts={})
        )
        return generation

    async def compose(self, generation: Generation) -> None:
        form = self.format(generation.candidate)
        closes, openings = form.ends_of(self._offence.rule.on or "")
        stop = (*closes, *openings)
        always, at_first = await background.in_thread(self._barred, generation, stop)

        if self._offence.word:
            generation.barred = always | at_first
            first = await generation.write(limit=1)
            if not first or first.finish_reason == "stop":
                return
        else:
            generation.say(self._offence.rule.opening)
        generation.barred = always
        await generation.write(stop)
        generation.barred = frozenset()
        if generation.prompt.stopped_on:
            await _write_other_outputs(generation, form, is_closed=generation.prompt.stopped_on in closes)

    def _barred(self, generation: Generation, stop: tuple[str, ...]) -> tuple[frozenset[int], frozenset[int]]:
        """The tokens that the rest of the text may not have, and those that may not come next."""
        client = generation.client
        rules = watched_rules(generation.candidate.call.rules).values()
        patterns = [rule.barred for rule in rules if rule.barred and rule.on == self._offence.rule.on]
        always = frozenset().union(*map(client.tokens_that_hold, patterns)) - client.tokens_of("".join(stop))
        if generation.halts:  # The stream will show a small word, and its sentence can be written again.
            always -= client.tokens_that_hold(SMALL_WORDS)
        return always, client.tokens_that_begin(self._offence.word)

    def _trace(self, inputs: dict[str, object], outputs: dict[str, str]) -> None:
        return


async def _write_other_outputs(generation: Generation, form: Format, is_closed: bool) -> None:
    generation.prompt = generation.prompt.past_stop()
    if form.read(generation.prompt.reply, cut_off=True) is not None:
        return
    typed = Constraint(slots=form.slots)
    starts_at_a_tag = is_closed and form.slots and generation.client.honours(typed)
    await generation.write(constraint=typed if starts_at_a_tag else None)
