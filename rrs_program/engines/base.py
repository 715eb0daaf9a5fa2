"""What an engine must do, and the plain records that it takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rrs_program.engines.constraint import Constraint
from rrs_program.engines.templates.template import Template

if TYPE_CHECKING:
    from dspy import lm15

    from rrs_program.engines.servers.identity import Identity
    from rrs_program.engines.servers.providers import Provider

Logprobs = tuple[tuple[str, float], ...]
"""Tokens in their order: the text of each, and the logarithm of its probability."""
FILTERED = "content_filter"
"""The end of a reply that its provider has stopped."""
TAIL = 128
"""How many of a completion's last tokens keep their log-probabilities."""


@dataclass(frozen=True)
class Job:
    """A prompt to continue, and how to sample."""

    text: str
    """The templated prompt, for an engine whose `takes_ids` is false."""
    ids: bytes
    """The prompt as packed token ids, for an engine whose `takes_ids` is true."""
    max_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int | None = None
    stop: tuple[str, ...] = ()
    seed: int | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """Further sampling parameters, by the engine's own names."""
    route: str = ""
    live: bool = False
    """Whether someone reads the text as it comes."""
    interval: int | None = None
    """For a live job, how many tokens its reader is content to get at once."""
    constraint: Constraint | None = None
    """Only one that the engine `honours`."""
    logprobs: bool = False
    needs_logprobs: bool = False
    """Whether they are worth a further request."""
    barred: tuple[int, ...] = ()
    """Tokens that may not be drawn, for an engine whose `bars_tokens` is true."""


@dataclass(frozen=True)
class Completion:
    """All that has been generated for a job so far."""

    text: str = ""
    """Without the end token or the stop string."""
    ids: bytes = b""
    """Packed token ids: without the end token, but with the tokens of the stop string."""
    prompt_tokens: int = 0
    cached_tokens: int | None = None
    completion_tokens: int = 0
    """Counts the end token too."""
    finish_reason: str | None = None
    """`stop`, `length`, `loop`, `halted` or `content_filter`; None while more is to come."""
    stopped_on: str = ""
    """The stop string that ended it, if `ids` holds it."""
    logprobs: Logprobs = ()
    """Of its last `TAIL` tokens, once it has ended. Empty if the engine gave none."""
    seconds: float | None = field(default=None, compare=False)
    """How long its request took, where a run keeps it."""
    cache_writes: int = 0
    """The prompt tokens that a provider says it has written to its cache, which may cost more."""
    served_by: str = ""
    """The model that the server's reply names, if RRS cannot ask the server which it runs."""


def rounded(logprob: float) -> float:
    """Short and finite, so that a run folder can hold it."""
    return round(min(logprob, 0.0), 5) if logprob > -100 else -100.0


def steady(tokens: int) -> int:
    """A context that the free memory set, rounded down so that it is the same after a restart, and runs resume."""
    return tokens if tokens < 4096 else tokens - tokens % (1 << (tokens.bit_length() - 4))


class Engine(ABC):
    """A model that continues prompts. Its constructor connects, or raises `EngineError`."""

    name: str
    model: str
    template: Template | None
    """None for a chat endpoint, which cannot continue raw text."""
    takes_ids = True
    context: int | None = None
    """The most tokens that a prompt and its continuation may have together."""
    capacity: int | None = None
    """The tokens that the KV cache holds over all requests."""
    identity: "Identity | None" = None
    """For a server that can say which model it runs."""
    slots: int | None = None
    """How many transcripts the server keeps at once, if that is a fixed number."""
    precision: str | None = None
    """Of a model in this process."""
    default_precision: str | None = None
    """What that would be if none had been asked for."""
    reports_stops = True
    """Whether a completion says which stop string ended it."""
    bars_tokens = False
    """Whether a job may name tokens that are not to be drawn."""
    repeats_logprobs = False
    """Whether each event of a stream holds all the log-probabilities so far, which costs the square of the length."""
    sees_images: tuple[str, str] | None = None
    """If its server takes images in a chat: that server's URL, and its name for the model."""

    @property
    def template_args(self) -> dict[str, Any]:
        return self.template.args if self.template else {}

    @property
    def variation(self) -> str:
        """What sets it apart from the same model as it comes. Empty if nothing does."""
        precision = {"precision": self.precision} if self.precision != self.default_precision else {}
        return "".join(f" {name}={value!r}" for name, value in sorted((self.template_args | precision).items()))

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """The sampling options for a user who has `given` these."""
        return {"temperature": 0.6, "top_p": 0.95}

    def honours(self, constraint: Constraint) -> bool:
        """Whether a job may carry it. Requests' keys depend on the answer, so it must not vary from call to call."""
        return False

    @abstractmethod
    def generate(self, job: Job) -> AsyncGenerator[Completion, None]:
        """Yield the growing completion: every few tokens for a live job, else every few hundred, and when it ends.

        It runs on the shared loop of `rrs_program.background`, and must not block it. Closing or cancelling the
        generator aborts the work. Failures are `dspy.lm15` errors, of which DSPy retries the transient ones.
        """


class ChatEngine(Engine):
    """An engine whose server takes chat messages itself. With no `template`, the phases go that way too."""

    provider: "Provider"

    @abstractmethod
    async def chat(self, request: "lm15.Request", emit: Callable[[Any], None] | None) -> "lm15.Response":
        """Answer with the thinking apart from the reply. `emit`, if given, takes the deltas of a stream."""
