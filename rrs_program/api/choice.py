"""One choice of a completion, from the first token of its draft to its reply. A stream and a plain call share it."""

import json
import re
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import dspy

from rrs_program.api.calls import surely_words
from rrs_program.api.failures import Failure
from rrs_program.api.module import Asked, ChatModule
from rrs_program.api.request import ChatRequest
from rrs_program.api.task import Chat, wants_json
from rrs_program.engines.base import FILTERED
from rrs_program.reflection import Reflection
from rrs_program.strategies import draft_only
from rrs_program.transcript import BREAK, END_THINK, THINK, split_thought, title
from rrs_program.writing.generation import Generation

Send = Callable[[int, str, str], None]
"""Takes a choice's index, the field that grows, and its new text."""
_UPSTREAM = re.compile(r"(?s)(?<=\d failed):.*|(?<=probe failed):.*|(?<=refused it) .*")
"""What a note quotes from the model's server."""
_PHASES = {"draft": "initial", "revision": "revise", "rewind": "rewind", "repair": "repair"}


class ClientCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Choice:
    def __init__(self, index: int, module: ChatModule, task: Chat, request: ChatRequest, send: Send):
        self.index = index
        self._module = module
        self._task = task
        self._request = request
        self._send = send
        self._settings = module.settings_for(request.conversation.system, request.limit)
        self._strategy = module.strategy_within(request.limit, bool(request.callable_tools))
        self._is_final = self._strategy is draft_only and not wants_json(task.format) and not module.rules
        """Whether nothing can replace the draft's reply, which may then be sent as it is written."""
        self.content = ""
        self.calls: list[ClientCall] = []
        self._reasoning: list[str] = []
        self._at: Any = None
        self._shown = 0

    async def write(self) -> None:
        conversation = self._request.conversation
        config = self._request.sampling | ({"rollout_id": self.index} if self.index else {})
        self._prediction = await self._module.acall(
            history=dspy.History(messages=conversation.history),
            message=conversation.message,
            config=config,
            asked=Asked(self._task, self._settings, self._strategy, self._watch, bool(self._request.stream)),
        )
        self.reflection: Reflection = self._prediction.reflection
        reply = self._prediction.reply
        if not self._prediction.cut_off:
            self._require_fit()
        kept = self._until_stop(reply)
        if not kept.startswith(self.content):  # A request that broke off was tried again, and went another way.
            raise Failure(502, "The model's server broke off its reply.", "upstream_error")
        self._reply(kept)
        self.finish_reason = "stop"
        if self._prediction.is_filtered:
            self.finish_reason = FILTERED
        elif self._prediction.calls:
            self.finish_reason = "tool_calls"
            for name, arguments in self._prediction.calls:
                text = json.dumps(arguments, ensure_ascii=False)
                self.calls.append(ClientCall(f"call_{secrets.token_hex(12)}", name, text))
        elif self._prediction.cut_off and kept == reply:
            self.finish_reason = "length"

    def _require_fit(self) -> None:
        calls = self._prediction.calls
        if calls == [] and not self._prediction.is_filtered:
            raise Failure(502, "The model wrote no tool call that fits its schema.", "invalid_model_output")
        if calls is None and not self._prediction.reply and wants_json(self._task.format):
            raise Failure(502, "The model wrote no JSON that fits the schema.", "invalid_model_output")

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning)

    @property
    def reasoning_tokens(self) -> int:
        """All but the reply's. Its share of the phase that wrote it is taken by length."""
        round, fork, phase = self._prediction.written_by
        steps = [s for s in self.reflection.steps if (s.round, s.fork, s.phase) == (round, fork, _PHASES.get(phase))]
        share = min(1, len(self._prediction.reply) / max(1, sum(len(step.text.strip()) for step in steps)))
        return self.reflection.tokens - int(share * sum(step.completion_tokens for step in steps))

    @property
    def record(self) -> dict[str, Any]:
        names = ("initial_answer", "answer", "changed", "confidence", "stopped")
        notes = [_UPSTREAM.sub("", note) for note in self.reflection.notes]
        record = {name: getattr(self.reflection, name) for name in names} | {"notes": notes}
        if self.reflection.checks:  # A function's feedback is for the model, and may hold what a client should not see.
            record["checks"] = {name: check.passed for name, check in self.reflection.checks.items()}
        return record

    def _watch(self, generation: Generation, text: str) -> None:
        if self._is_final:
            self._watch_final_draft(generation, text)
        elif generation.phase != "revise" and generation.candidate.in_foreground:
            self._watch_phase(generation, text)

    def _watch_final_draft(self, generation: Generation, text: str) -> None:
        prompt = generation.prompt
        thought, reply, _ = split_thought(prompt.written + text, prompt.began_in_thought)
        may_be_thought = prompt.can_be_probed and not thought  # Some models write only the closing mark.
        self._show(thought)
        if self._request.stream and not prompt.is_forcing and not may_be_thought:
            held = max(map(len, self._request.stop), default=1) - 1  # A stop string may have begun at its end.
            words = reply.replace(BREAK, "").lstrip()
            settled = self._until_stop(surely_words(words) if self._request.callable_tools else words)
            self._reply(settled[: max(0, len(settled) - held)].rstrip())

    def _watch_phase(self, generation: Generation, text: str) -> None:
        position = generation.position
        if position != self._at:
            if self._at and position[:3] != self._at[:3]:
                self._think(f"\n\n[{title(position.phase, round=position.round).upper()}]\n")
            elif self._at and generation.prompt.added:
                self._think("\n")
            self._at = position
            self._shown = 0
        self._show(text)

    def _show(self, text: str) -> None:
        """Send what is new in it as reasoning."""
        if len(text) > self._shown:
            self._think(text[self._shown :].replace(THINK, "").replace(END_THINK, "").replace(BREAK, ""))
            self._shown = len(text)

    def _think(self, text: str) -> None:
        if text:
            self._reasoning.append(text)
            self._send(self.index, "reasoning_content", text)

    def _reply(self, whole: str) -> None:
        if len(whole) > len(self.content) and whole.startswith(self.content):
            self._send(self.index, "content", whole[len(self.content) :])
            self.content = whole

    def _until_stop(self, text: str) -> str:
        return text[: min((at for at in map(text.find, self._request.stop) if at >= 0), default=len(text))]
