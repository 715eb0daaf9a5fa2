"""What the layers above may do with a prompt, whichever kind of engine it is for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

from dspy import lm15

from rrs_program.engines.base import Completion
from rrs_program.transcript import BREAK, END_THINK, THINK, Message, Transcript, Turn, split_thought

OPEN, CLOSE = f"{THINK}\n", f"\n{END_THINK}"


class Ending(Protocol):
    """How an answer is forced. `tasks.formats.Format` describes each part."""

    lead: str
    stop: tuple[str, ...]
    close: str

    @property
    def demand(self) -> str: ...


@dataclass(frozen=True, repr=False, kw_only=True)
class Prompt(ABC):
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

    thinking_allowance: ClassVar[int] = 0
    """The tokens of thinking that may come before a forced answer."""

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
            self = replace(self, added="")
            self = self._quoting(message) if message.role == "assistant" else self._cued(message, transcript)
        return replace(self._afresh(), covers=len(transcript.messages))

    def continued(self, completion: Completion) -> Self:
        grown = self._appended(completion)
        thought, _, in_thought = split_thought(grown.written, self.began_in_thought)
        return replace(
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
        return replace(self, written=self.written + self.stopped_on, added=self.added + self.stopped_on)

    def overrun(self, markers: tuple[str, ...]) -> int:
        """The characters that the model wrote from the first marker in its reply on."""
        reply = split_thought(self.written, self.began_in_thought)[1]
        return max((len(reply) - reply.index(marker) for marker in markers if marker in reply), default=0)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.length} tokens)"

    @property
    @abstractmethod
    def replies_at_once(self) -> bool:
        """Whether the next words are sure to be reply, not thinking."""

    @property
    @abstractmethod
    def hides_stops(self) -> bool:
        """Whether a stop string inside the thinking would pass for the model's own end."""

    @abstractmethod
    def forcing(self, ending: Ending) -> tuple[Self, tuple[str, ...]]:
        """The prompt that makes the model answer at once, and the stop strings for that request."""

    @abstractmethod
    def forced(self, ending: Ending) -> tuple[str, str]:
        """The answer that it then gave, and any closing that a stop string took from it."""

    @abstractmethod
    def resumed(self) -> Self:
        """The prompt that makes the model go on after a cut-off."""

    def saying(self, text: str) -> Self:
        """Put words into the middle of the model's text. See `Client.require_editable_thinking`."""
        raise NotImplementedError

    def shortened(self, completion: Completion, characters: int) -> Completion:
        """A completion as if it had been stopped after so many characters. As `saying`."""
        raise NotImplementedError

    @abstractmethod
    def content(self) -> bytes:
        """All that the model reads."""

    @abstractmethod
    def request(self) -> tuple[list[Turn], dict[str, Any]]:
        """The messages and extensions of DSPy's request."""

    @abstractmethod
    def completion(self, response: lm15.Response, stop: tuple[str, ...]) -> Completion: ...

    @abstractmethod
    def _cued(self, cue: Message, transcript: Transcript) -> Self: ...

    @abstractmethod
    def _quoting(self, reply: Message) -> Self:
        """With another model's reply, as if this one had written it."""

    @abstractmethod
    def _appended(self, completion: Completion) -> Self: ...

    def _afresh(self) -> Self:
        return replace(self, written="", began_in_thought=self.in_thought)


def in_the_open(thinking: str, reply: str) -> str:
    """Thinking as plain text: templates strip it from earlier turns if it is tagged, and the critic must see it."""
    return f"My thinking:\n{thinking.strip()}\n\nMy reply:\n{reply.strip()}" if thinking.strip() else reply


def text_of(response: lm15.Response, kind: str) -> str:
    return "".join(part.text for part in response.message.parts if part.type == kind)
