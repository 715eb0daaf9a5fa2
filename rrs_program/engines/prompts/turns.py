"""A transcript as one model reads it. Here that is by chat turns, which any model takes: every cue is a user's turn.

`RawPrompt` does better for an engine that continues raw tokens. The layers above cannot tell the two apart.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from dspy import lm15
from dspy.utils.exceptions import LMServerError

from rrs_program.engines.base import FILTERED, TAIL, Completion, rounded
from rrs_program.engines.repetition import is_looping
from rrs_program.engines.servers.litellm import ABORTED, is_aborted
from rrs_program.engines.templates import dialects
from rrs_program.engines.templates.template import Turn, quote
from rrs_program.transcript import BREAK, END_THINK, THINK, Message, Transcript, evolve, split_thought

OPEN, CLOSE = f"{THINK}\n", f"\n{END_THINK}"


@dataclass(frozen=True, repr=False, kw_only=True)
class Prompt:
    """Growing it makes a new one."""

    turns: tuple[Turn, ...]
    route: str
    """Names the path's draft, so that a router keeps its requests on one worker."""
    covers: int = 0
    """How many of the transcript's messages it holds."""
    length: int = 0
    """In tokens."""
    reusable: int = 0
    """The tokens of it that the engine has computed before."""
    added: str = ""
    """What RRS has added for the next request."""
    written: str = ""
    """What the model has written since the last cue, thinking included."""
    cut_off: bool = True
    stopped_on: str = ""
    """The stop string that it ends on, written by the model itself."""
    thinks: bool = False
    """Whether the model is known to think."""
    began_in_thought: bool = False
    in_thought: bool = False
    brief: bool = False
    """Whether the model is to reply without thinking again."""
    is_forcing: bool = False
    media: Mapping[str, Any] = field(default_factory=dict)
    """What the marks in its turns stand for."""

    can_prefill: ClassVar[bool] = False
    """Whether RRS can write into the model's reply, and have it go on from there."""
    thinking_allowance: ClassVar[int] = 256
    """The tokens of thinking that may come before a forced answer."""

    @staticmethod
    def by_turns(turns: list[Turn], route: str, late: bool) -> "Prompt":
        """A model that comes `late` has no draft of its own to show whether it thinks, so it may."""
        prompt = Prompt(turns=(), route=route, added=turns[-1].text, thinks=late)
        for role, text in turns:
            prompt = prompt._with_turn(role, quote(text))
        return prompt

    @property
    def thought(self) -> str:
        return split_thought(self.written, self.began_in_thought)[0].replace(BREAK, "").strip()

    @property
    def reply(self) -> str:
        """The text after the thinking. A model that ends without closing its thought has answered inside it."""
        thought, reply, in_thought = split_thought(self.written, self.began_in_thought)
        return (thought if in_thought and not self.cut_off and not self.stopped_on else reply).strip()

    def up_to_date(self, transcript: Transcript) -> Self:
        """With the messages that it lacks: a new cue, and whatever other models have written."""
        for message in transcript.messages[self.covers :]:
            self = evolve(self, added="")
            self = self._quoting(message) if message.role == "assistant" else self._cued(message, transcript)
        return evolve(self._afresh(), covers=len(transcript.messages))

    def with_draft(self, reply: Message) -> Self:
        """With a reply that this very model gave to the opening, so that the engine has it cached."""
        grown = self._recalling(reply)
        thinks = self.thinks or bool(reply.thinking)
        return evolve(grown, covers=1, added="", thinks=thinks, reusable=max(0, grown.length - 1))

    def continued(self, completion: Completion) -> Self:
        grown = self._appended(completion)
        thought, _, in_thought = split_thought(grown.written, self.began_in_thought)
        return evolve(
            grown,
            added="",
            cut_off=completion.finish_reason != "stop",
            # The last token generated was never fed back to the model.
            reusable=completion.prompt_tokens + completion.completion_tokens - 1,
            thinks=self.thinks or bool(thought) or in_thought,
            in_thought=in_thought,
        )

    def past_stop(self) -> Self:
        """Take the stop string for text, so that the steps, end to end, still spell the prompt."""
        written = self.written + self.stopped_on
        in_thought = split_thought(written, self.began_in_thought)[2]
        return evolve(self, written=written, added=self.added + self.stopped_on, in_thought=in_thought)

    def overrun(self, markers: tuple[str, ...]) -> int:
        """The characters that the model wrote from the first marker in its reply on."""
        reply = "" if self._may_be_thinking else split_thought(self.written, self.began_in_thought)[1]
        return max((len(reply) - reply.index(marker) for marker in markers if marker in reply), default=0)

    @property
    def replies_at_once(self) -> bool:
        """Whether the next words are sure to be reply, not thinking."""
        return False

    @property
    def hides_stops(self) -> bool:
        """Whether a stop string inside the thinking would pass for the model's own end."""
        return self.thinks

    @property
    def shows_stops(self) -> bool:
        """Whether `stopped_on` tells a stop string from the model's own end, and the text can go on after it."""
        return False

    @property
    def can_be_probed(self) -> bool:
        """Whether the model thinks, and can be asked for its answer in mid-thought and then think on."""
        return False

    def forcing(self, lead: str, demand: str, stop: tuple[str, ...]) -> tuple[Self, tuple[str, ...]]:
        """The prompt that makes the model answer at once, and the stop strings for that request."""
        asked = self._asking(f"Stop here, and think no further. {demand} Write nothing else.")
        return evolve(asked._afresh(), is_forcing=True), ()

    def forced(self, lead: str, close: str) -> tuple[str, str]:
        """The answer that it then gave, and any closing that a stop string took from it."""
        return self.reply or self.thought, ""

    def resumed(self) -> Self:
        """The prompt that makes the model go on after a cut-off."""
        return self._asking("Go on from where you were cut off.")

    def saying(self, text: str) -> Self:
        """With words put into the middle of the model's text. See `Client.require_editable_thinking`."""
        raise NotImplementedError

    def begun(self, text: str) -> Self:
        """With the reply's first words written for the model, and no thinking before them. A chat allows neither."""
        return self

    def shortened(self, completion: Completion, characters: int) -> Completion:
        """A completion as if it had been stopped after so many characters. As `saying`."""
        raise NotImplementedError

    def rewound(self, text: str, kept: int) -> Self | None:
        """Cut off inside the last `text` that it holds, after so many of its characters. None if that cannot be."""
        return None

    def content(self) -> bytes:
        return repr(self.turns).encode()

    def request(self) -> tuple[list[Turn], dict[str, Any]]:
        """The messages and extensions of DSPy's request."""
        return list(self.turns), {}

    def completion(self, response: lm15.Response, stop: tuple[str, ...]) -> Completion:
        if is_aborted(response.provider_data):  # From a plain `dspy.LM`, whose retries are past.
            raise LMServerError(ABORTED)
        thought, reply = text_of(response, "thinking"), text_of(response, "text")
        reply = reply or text_of(response, "refusal")
        reply = dialects.of_reply(reply).from_model(reply)
        if thought and reply.strip() in ("", thought.strip()):
            text = f"{OPEN}{quote(thought)}"
        else:
            text = f"{OPEN}{quote(thought)}{CLOSE}\n\n{reply}" if thought else reply
        finish = "stop" if response.finish_reason != "length" else "loop" if is_looping(text) else "length"
        if response.finish_reason == FILTERED:
            finish = FILTERED
        for marker in stop:  # Not every provider takes stop strings.
            if (at := text.find(marker, len(text) - len(split_thought(text)[1]))) >= 0:
                text, finish = text[:at], "stop"
        usage = response.usage
        return Completion(
            text=text,
            prompt_tokens=usage.input_tokens or self.length,
            cached_tokens=usage.cache_read_tokens,
            cache_writes=usage.cache_write_tokens or 0,
            completion_tokens=usage.output_tokens or _estimate(text),
            finish_reason=finish,
            logprobs=tuple((token.token, rounded(token.logprob)) for token in (response.logprobs or ())[-TAIL:]),
        )

    def _cued(self, cue: Message, transcript: Transcript) -> Self:
        asked = self._asking(f"{cue.marker} {quote(cue.text)}".strip())
        return evolve(asked, brief=not transcript.reopen_thinking, is_forcing=False)

    def _quoting(self, reply: Message) -> Self:
        """With another model's reply, as if this one had written it."""
        text = reply.text.removeprefix("\n\n")
        return self._replying(in_the_open(*((reply.thinking, text) if reply.thinking else split_thought(text)[:2])))

    def _recalling(self, reply: Message) -> Self:
        return self._quoting(reply)

    def _appended(self, completion: Completion) -> Self:
        grown = self._replying(in_the_open(*split_thought(completion.text)[:2]))
        return evolve(grown, written=completion.text, length=completion.prompt_tokens + completion.completion_tokens)

    def _replying(self, text: str) -> Self:
        return self._with_turn("assistant", quote(text) if text.strip() else "(no reply)")

    def _asking(self, text: str) -> Self:
        return evolve(self._with_turn("user", text), added=self.added + text)

    def _with_turn(self, role: str, text: str) -> Self:
        turns = (*self.turns, Turn(role, text))
        return evolve(self, turns=turns, length=self.length + _estimate(text) + 8, in_thought=False)

    @property
    def _may_be_thinking(self) -> bool:
        return self.cut_off and END_THINK not in self.written  # A thought that the server opened has no tag.

    def _afresh(self) -> Self:
        return evolve(self, written="", began_in_thought=self.in_thought)


def read_response(response: lm15.Response) -> Completion:
    """Of a request that no phase made."""
    return Prompt(turns=(), route="").completion(response, ())


def in_the_open(thinking: str, reply: str) -> str:
    """Thinking as plain text: templates strip it from earlier turns if it is tagged, and the critic must see it."""
    return f"My thinking:\n{thinking.strip()}\n\nMy reply:\n{reply.strip()}" if thinking.strip() else reply


def text_of(response: lm15.Response, kind: str) -> str:
    return "".join(part.text for part in response.message.parts if part.type == kind)


def _estimate(text: str) -> int:
    """Tokens, where no tokenizer is at hand."""
    return (len(text) + 3) // 4
