"""A `dspy.Predict` that continues a transcript. Its instructions are the cue after its marker."""

import inspect
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio.from_thread
import dspy

from rrs_program.engines import background
from rrs_program.engines.bridge import AsyncBridge
from rrs_program.errors import ContextError, InputError
from rrs_program.settings import Settings
from rrs_program.signatures import wording
from rrs_program.tasks.formats import Format, Values
from rrs_program.tasks.task import Task
from rrs_program.transcript import BREAK, Step, Transcript, Turn, as_text, excerpt
from rrs_program.writing.layouts import RawLayout
from rrs_program.writing.pen import Pen
from rrs_program.writing.streaming import relayed

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Place:
    """Where in the cycle a phase runs."""

    task: Task
    settings: Settings
    transcript: Transcript | None = None
    mark: float = 1.0
    """The fraction of the path's budget by which the phase must end."""
    most: int | None = None
    """A further limit on its tokens, from the total budget."""
    fork: int = 0
    round: int = 0
    remarks: tuple[str, ...] = ()
    """Added to the cue: a fork's focus, a verifier's findings."""
    log: list[list[Step]] = field(default_factory=list)
    """Receives the phase's steps, even if it fails or is aborted."""

    def __repr__(self) -> str:
        return f"Place(round={self.round}, fork={self.fork}, {self.transcript})"


@dataclass(frozen=True)
class Outcome:
    transcript: Transcript
    text: str
    """What the phase said after its thinking; its thinking, if it said nothing else."""
    values: Values | None
    cut_off: bool
    notes: tuple[str, ...]
    skipped: bool = False


def wait(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine for a synchronous caller."""
    if dspy.settings.send_stream is None:
        return background.run(coroutine)
    return anyio.from_thread.run(lambda: coroutine)  # The stream belongs to the loop that `streamify` runs on.


class Phase(dspy.Predict):
    """Cue, generate, read; and force a short answer if none can be read."""

    name: str
    noun: str
    marker = ""
    stop: tuple[str, ...] = ()

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return wait(self.aforward(**inputs))

    async def aforward(self, place: Place | None = None, **inputs: Any) -> dspy.Prediction:
        place = place or Place(Task("problem -> answer"), Settings())
        lm = inputs.pop("lm", None) or self.lm or dspy.settings.lm
        if not isinstance(lm, dspy.BaseLM):
            raise InputError("no LM is set: call dspy.configure(lm=rrs_program.connect(...))")
        engine = await lm.async_engine.ready() if isinstance(lm.async_engine, AsyncBridge) else None
        pen = Pen(lm, engine, self.config | inputs.pop("config", {}), self.name, place.fork, place.round)
        place.log.append(pen.steps)
        outputs: dict[str, str] = {}
        async with relayed(self, pen, outputs):
            self.prompt(pen, place, inputs)
            outcome = await self._write(pen, place)
            answer = place.task.answer(outcome.values)
            texts = (outcome.text, as_text(answer) or "")
            outputs.update(zip(self.signature.output_fields, texts, strict=False))
        self._trace(inputs, outputs)
        prediction = dspy.Prediction(**outputs)
        prediction._outcome = outcome
        return prediction

    async def run(self, place: Place, **inputs: str) -> Outcome:
        """Call the predictor as DSPy does, with callbacks and trace."""
        outcome: Outcome = (await self.acall(place=place, **inputs))._outcome
        return outcome

    def format(self, place: Place) -> Format:
        return place.task.format

    def prompt(self, pen: Pen, place: Place, inputs: dict[str, Any]) -> None:
        if place.transcript is None:  # Called by itself, as any predictor can be.
            pen.open([Turn("user", inputs["problem"])], place.settings.budget)
            pen.recall("\n\n".join(str(inputs[name]) for name in list(self.signature.input_fields)[1:]))
        output = next(iter(self.signature.output_fields))
        shown = [f"A {self.noun} from another problem:\n{demo[output]}" for demo in self.demos if demo.get(output)]
        parts = (wording(self.signature), *shown, *place.remarks, self.hint(), self.format(place).request)
        body = "\n".join(filter(None, parts))
        pen.begin(pen.layout.cue(place.transcript or pen.transcript, self.marker, body, place.settings))

    async def compose(self, pen: Pen, place: Place, until: int) -> int:
        """Generate the phase's text. Returns the count of the path's tokens by which a forced answer must end."""
        await pen.write_to_marker(until - self.reserve(pen, place, until - pen.transcript.spent), self.stop)
        return until

    def reserve(self, pen: Pen, place: Place, tokens: int) -> int:
        """How many of a phase's tokens are kept back for a forced answer."""
        # A chat endpoint cannot be made to skip its thinking, so the forced answer needs room for some.
        needed = self.format(place).reserve + (0 if isinstance(pen.layout, RawLayout) else 256)
        return min(needed, tokens // 4)

    def read(self, pen: Pen, form: Format) -> Values | None:
        return form.read(pen.reply, pen.cut_off)

    def needs_forcing(self, pen: Pen, values: Values | None) -> bool:
        return values is None or pen.cut_off

    async def _write(self, pen: Pen, place: Place) -> Outcome:
        start = pen.transcript.spent
        until = round(pen.transcript.budget * place.mark)
        until = until if place.most is None else min(until, start + place.most)
        until = await self.compose(pen, place, until)
        if not pen.steps:
            if place.transcript is None and pen.out_of_room:
                raise ContextError("the problem is too long for the model's context")
            note = f"the {self.noun} was skipped: the {'context is full' if pen.out_of_room else 'budget is spent'}"
            return Outcome(place.transcript or pen.transcript, "", None, True, (note,), skipped=True)

        form, cut_off, text = self.format(place), pen.cut_off, pen.reply or pen.thought
        values = self.read(pen, form)
        notes = [f"the {self.noun} {fault}" for fault in [_fault(pen)] if fault]
        if self.needs_forcing(pen, values):
            most = max(form.reserve, self.reserve(pen, place, until - start))
            if forced := await pen.force(form, min(until, pen.transcript.spent + most)):
                # In a raw stream the answer's closing is the stop string, and so is not in the text.
                closed = not pen.cut_off and isinstance(pen.layout, RawLayout)
                values = form.read(forced + form.close * closed, pen.cut_off) or values
                text = f"{text}\n\n{forced}".strip()
                notes.append(f"the {self.noun}'s {form.noun} was forced")
        return Outcome(pen.transcript, text.replace(BREAK, ""), values, cut_off, tuple(notes))

    def hint(self) -> str:
        """The advice of `dspy.Refine` for this predictor, which it hands only to its own wrapper of the adapter."""
        adapter = type(dspy.settings.adapter)
        if adapter.__module__ != "dspy.predict.refine":
            return ""
        refine = inspect.getclosurevars(inspect.unwrap(adapter.__call__)).nonlocals
        advice = refine["advice"].get(refine["signature2name"].get(self.signature), "N/A")
        return "" if advice.strip() == "N/A" else f"A hint from an earlier attempt: {advice}"

    def _trace(self, inputs: dict[str, Any], outputs: dict[str, str]) -> None:
        """Optimisers put traces into prompts and demonstrations, so they get excerpts."""
        trace, limit = dspy.settings.trace, dspy.settings.max_trace_size
        if trace is not None and limit > 0:
            del trace[: max(0, len(trace) - limit + 1)]
            given, got = ({name: excerpt(str(text)) for name, text in side.items()} for side in (inputs, outputs))
            trace.append((self, given, dspy.Prediction(**got)))


def _fault(pen: Pen) -> str:
    if pen.steps[-1].finish_reason == "loop":
        return "was stopped for repeating itself"
    if pen.cut_off:
        return f"was cut off by the {'context' if pen.out_of_room else 'budget'}"
    return "" if pen.reply or pen.thought else "was empty"
