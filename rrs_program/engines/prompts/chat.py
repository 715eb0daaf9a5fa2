"""For chat endpoints. Every cue is a user's turn, so no request ends on an assistant's message."""

from dataclasses import replace
from typing import Any, Self

from dspy import lm15
from dspy.utils.exceptions import LMServerError

from rrs_program.engines.base import Completion
from rrs_program.engines.litellm import ABORTED, is_aborted
from rrs_program.engines.prompts.base import CLOSE, OPEN, Ending, Prompt, in_the_open, text_of
from rrs_program.engines.repetition import is_looping
from rrs_program.engines.template import quote
from rrs_program.transcript import END_THINK, Message, Transcript, Turn, split_thought


class ChatPrompt(Prompt):
    # A chat endpoint cannot be made to skip its thinking.
    thinking_allowance, replies_at_once = 256, False

    @classmethod
    def open(cls, turns: list[Turn], route: str) -> Self:
        prompt = cls(turns=(), route=route, added=turns[-1].text)
        for role, text in turns:
            prompt = prompt._plus(role, quote(text))
        return prompt

    @property
    def hides_stops(self) -> bool:
        return self.thinks

    def overrun(self, markers: tuple[str, ...]) -> int:
        # A thought that the server's template opened has no tag until it closes.
        return 0 if self.cut_off and END_THINK not in self.written else super().overrun(markers)

    def forcing(self, ending: Ending) -> tuple[Self, tuple[str, ...]]:
        return self._asking(f"Stop here, and think no further. {ending.demand} Write nothing else.")._afresh(), ()

    def forced(self, ending: Ending) -> tuple[str, str]:
        return self.reply or self.thought, ""

    def resumed(self) -> Self:
        return self._asking("Go on from where you were cut off.")

    def content(self) -> bytes:
        return repr(self.turns).encode()

    def request(self) -> tuple[list[Turn], dict[str, Any]]:
        return list(self.turns), {}

    def completion(self, response: lm15.Response, stop: tuple[str, ...]) -> Completion:
        if is_aborted(response.provider_data):  # From a plain `dspy.LM`, whose retries are past.
            raise LMServerError(ABORTED)
        thought, reply = text_of(response, "thinking"), text_of(response, "text")
        if thought and reply.strip() in ("", thought.strip()):
            text = f"{OPEN}{quote(thought)}"
        else:
            text = f"{OPEN}{quote(thought)}{CLOSE}\n\n{reply}" if thought else reply
        finish = "stop" if response.finish_reason != "length" else "loop" if is_looping(text) else "length"
        for marker in stop:  # Not every provider takes stop strings.
            if (at := text.find(marker, len(text) - len(split_thought(text)[1]))) >= 0:
                text, finish = text[:at], "stop"
        usage = response.usage
        return Completion(
            text=text,
            prompt_tokens=usage.input_tokens or self.length,
            cached_tokens=usage.cache_read_tokens,
            completion_tokens=usage.output_tokens or _estimate(text),
            finish_reason=finish,
        )

    def _cued(self, cue: Message, transcript: Transcript) -> Self:
        return self._asking(f"{cue.marker} {quote(cue.text)}".strip())

    def _quoting(self, reply: Message) -> Self:
        text = reply.text.removeprefix("\n\n")
        return self._replying(in_the_open(*((reply.thinking, text) if reply.thinking else split_thought(text)[:2])))

    def _appended(self, completion: Completion) -> Self:
        grown = self._replying(in_the_open(*split_thought(completion.text)[:2]))
        return replace(grown, written=completion.text, length=completion.prompt_tokens + completion.completion_tokens)

    def _replying(self, text: str) -> Self:
        return self._plus("assistant", quote(text) if text.strip() else "(no reply)")

    def _asking(self, text: str) -> Self:
        return replace(self._plus("user", text), added=self.added + text)

    def _plus(self, role: str, text: str) -> Self:
        turns = (*self.turns, Turn(role, text))
        return replace(self, turns=turns, length=self.length + _estimate(text) + 8, in_thought=False)


def _estimate(text: str) -> int:
    """Tokens, where no tokenizer is at hand."""
    return (len(text) + 3) // 4
