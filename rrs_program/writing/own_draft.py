"""The draft of a wrapped predictor. It is the predictor's own request, so a draft that holds is the plain answer."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

import dspy
from dspy import lm15
from dspy.utils.exceptions import AdapterParseError

from rrs_program.engines.prompts.turns import read_response, text_of
from rrs_program.tasks import Format, Values
from rrs_program.tasks.adapted import AdaptedTask
from rrs_program.transcript import Message, Transcript, evolve, excerpt, recast
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.phases import Draft
from rrs_program.writing.steps import step_of


@dataclass
class Drafted:
    """What the user's adapter has done."""

    responses: list[lm15.Response] = field(default_factory=list)
    completions: list[Values] = field(default_factory=list)
    error: AdapterParseError | None = None

    def noting(self, lm: dspy.BaseLM) -> dspy.BaseLM:
        """The same LM, with the same history. Its responses are added here."""
        kind: Any = type(lm)
        return recast(lm, _noting(kind), _responses=self.responses)

    @property
    def values(self) -> Values | None:
        return self.completions[0] if self.completions else None

    @property
    def text(self) -> str:
        """Of the first response."""
        return "".join(text_of(response, "text") for response in self.responses[:1]).strip()


@cache
def _noting(kind: Any) -> Any:
    class Noting(kind):
        def __call__(self, *arguments: Any, **options: Any) -> Any:
            return self._noted(super().__call__(*arguments, **options))

        async def acall(self, *arguments: Any, **options: Any) -> Any:
            return self._noted(await super().acall(*arguments, **options))

        def _noted(self, response: Any) -> Any:
            if isinstance(response, lm15.Response):
                self._responses.append(response)
            return response

    Noting.__name__ = kind.__name__  # Traces name a call by it.
    return Noting


class OwnDraft(Draft):
    """One is made for each call. Further drafts and repairs open with the adapter's prompt too."""

    _task: AdaptedTask
    _drafted: Drafted
    _is_taken: bool

    @classmethod
    def of(cls, draft: Draft, task: AdaptedTask, drafted: Drafted, lm: dspy.BaseLM, config: dict[str, Any]) -> Self:
        return recast(draft, cls, _task=task, _drafted=drafted, _is_taken=False, lm=lm, config=config)

    def format(self, candidate: Candidate) -> Format:
        return self._task.format

    def ask(self, form: Format) -> str:
        return form.request

    def opened(self, candidate: Candidate, *last_words: str) -> Transcript:
        return evolve(candidate.transcript, opening=self._task.opening(*last_words))

    async def extend(self, candidate: Candidate, **further: Any) -> Candidate:
        if self._is_taken:
            return await super().extend(candidate, **further)
        self._is_taken = True
        form = self._task.format
        opened = self.opened(candidate, form.request)
        replies = [read_response(response) for response in self._drafted.responses]
        steps = [step_of(self.lm, reply, self.name, opened.opening[-1].text) for reply in replies]
        candidate.log.append(steps)
        candidate.call.log.append(steps)

        values = self._drafted.values
        values = values and {name: values[name] for name in self._task.outputs}
        reply = self._reply(values)
        errors = () if values else tuple(form.errors(reply.text))
        if errors:
            candidate.note(f"the draft failed validation: {excerpt(' '.join(errors), 500)}")
        transcript = evolve(opened.plus(reply), drafted_by=self.lm.model)
        budget = candidate.budget.after(sum(step.completion_tokens for step in steps))
        draft = evolve(candidate, transcript=transcript, budget=budget, phase=self.noun, form=form, is_watched=False)
        cut_off = bool(steps) and steps[-1].finish_reason != "stop"
        return await self.concluded(draft, reply.text, values, cut_off, errors).checked()

    def _reply(self, values: Values | None) -> Message:
        """As the model wrote it, unless the values came another way: as native tool calls, or at a second request."""
        form = self._task.format
        text = self._drafted.text
        thinking = "".join(text_of(response, "thinking") for response in self._drafted.responses[:1]).strip()
        if values and form.read(text) != values:
            text = form.write({name: value for name, value in values.items() if value is not None})
        return Message("assistant", text, thinking)
