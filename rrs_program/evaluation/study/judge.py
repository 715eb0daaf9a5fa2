"""Put one question to a judge model, within its context."""

import re
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError, LMInvalidRequestError

from rrs_program.engines.client import Client, is_too_long
from rrs_program.engines.templates.template import quote
from rrs_program.evaluation.study.blinding import Item
from rrs_program.evaluation.study.judge_signatures import SIGNATURES
from rrs_program.evaluation.study.scales import READERS
from rrs_program.transcript import excerpt

REPLY_TOKENS = 4096
_FEWEST_CHARACTERS = 400
_FIELD_HEADER = re.compile(r"\[\[(?=\s*##)")


class Judge:
    """`context` is for an endpoint that does not say how many tokens it holds."""

    def __init__(self, lm: dspy.BaseLM, *, max_tokens: int = REPLY_TOKENS, context: int | None = None):
        self.lm, self.client = lm, Client(lm)
        self.name = self.client.describe()["model"]
        self.context = min(filter(None, (context, self.client.context)), default=None)
        self.max_tokens = min(max_tokens, self.context // 4) if self.context else max_tokens
        # A second try in JSON would double the cost of every unreadable verdict, and hide how many there are.
        self.adapter = dspy.ChatAdapter(use_json_adapter_fallback=False)
        self.predictors = {question: dspy.Predict(signature) for question, signature in SIGNATURES.items()}

    async def ask(self, item: Item) -> dict[str, Any]:
        """The verdict's fields of a `Judgement`. A failure of the server is raised, and is no verdict."""
        predictor = self.predictors[item.question]
        whole = {name: item.texts[name] for name in predictor.signature.input_fields}
        # The problem stays whole: without it there is nothing to judge against.
        work = {name: text for name, text in whole.items() if name != "problem"}
        limit = max(map(len, work.values()))
        while True:
            shown = whole | {name: excerpt(text, limit) for name, text in work.items()}
            inputs = {name: _FIELD_HEADER.sub("[ [", quote(text)) for name, text in shown.items()}
            keep = 0.85
            if self._fits(predictor.signature, inputs):
                try:
                    left_out = sum(max(0, len(text) - limit) for text in work.values())
                    return await self._verdict(predictor, inputs) | {"left_out": left_out}
                except LMInvalidRequestError as error:
                    if not is_too_long(error):
                        raise
                    keep = 0.5  # Each try costs a request.
            if limit <= _FEWEST_CHARACTERS:
                return {"status": "too_long", "values": {}}
            limit = max(int(limit * keep), _FEWEST_CHARACTERS)

    def _fits(self, signature: type[dspy.Signature], inputs: dict[str, str]) -> bool:
        system = self.adapter.format_system_message(signature)
        user = self.adapter.format_user_message_content(signature, inputs, main_request=True)
        return not self.context or self.client.fits(system, user, self.context - self.max_tokens)

    async def _verdict(self, predictor: dspy.Predict, inputs: dict[str, str]) -> dict[str, Any]:
        try:
            with dspy.context(lm=self.lm, adapter=self.adapter, disable_history=True, trace=None):
                said = await predictor.acall(**inputs, config={"max_tokens": self.max_tokens})
        except AdapterParseError as error:
            return {"status": "unreadable", "values": {}, "reply": excerpt(error.lm_response)}
        try:
            values = {mark: read(said[mark]) for mark, read in READERS.items() if mark in said}
        except ValueError:
            written = "\n".join(f"{name}: {text}" for name, text in said.items())
            return {"status": "unreadable", "values": {}, "reply": excerpt(written)}
        return {"status": "ok", "values": values, "reply": said.reasons}
