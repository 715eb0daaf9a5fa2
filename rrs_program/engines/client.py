"""Any `dspy.LM` as the layers above see it: a transcript in, its continuation out."""

import copy
import logging
import re
from base64 import b64encode
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import dspy
from dspy import lm15
from dspy.adapters.base import Prompt as Messages
from dspy.clients.requests import build_request
from dspy.utils.exceptions import ContextWindowExceededError, LMError, LMInvalidRequestError, LMUnsupportedModelError

from rrs_program import background
from rrs_program.engines.base import ChatEngine, Completion, Engine
from rrs_program.engines.bridge import EXTENSION, PROGRESS, AsyncBridge, engine_of
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.history import lighten
from rrs_program.engines.keys import SECRETS, keys_hidden
from rrs_program.engines.messages import parts_of
from rrs_program.engines.prompts.raw import RawPrompt
from rrs_program.engines.prompts.turns import Prompt
from rrs_program.engines.servers.http import TOO_LONG
from rrs_program.engines.servers.providers import THINKING, Provider, provider_of
from rrs_program.engines.servers.scaling import may_be_scaled
from rrs_program.engines.steering import Steering, tokens_that_begin, tokens_that_hold
from rrs_program.engines.templates.template import TEMPLATE_ARGS, Turn, pack, quote, unpack
from rrs_program.errors import InputError
from rrs_program.transcript import Message, Transcript

SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"),
    *("max_tokens", "reasoning_effort", "ignore_eos"),
)
"""The usual options of an LM that change what it writes."""
# The options that say how to reach a model, or that RRS sets itself.
_PLUMBING = re.compile(
    rf"{SECRETS}|client$|base$|url$|endpoint$|region|location|project|organization|^api_|timeout|retries"
    r"|^(seed|cache|user|metadata)$"
)
_GROWING = lm15.CacheConfig(prefix="history")
"""Claude caches a prompt only if it is asked to."""
_NO_LOGPROBS: set[Engine | tuple[str, Any]] = set()
"""Those that have refused to give log-probabilities: engines, and other models with their address."""

# A cut-off phase is normal here and is reported in the result, so DSPy's advice about it would only mislead.
logging.getLogger("dspy.clients.lm").addFilter(lambda r: PROGRESS.get() is None or "truncated" not in r.getMessage())


class Position(NamedTuple):
    """Where in a call a request stands. Its seed and its key derive from this."""

    phase: str
    fork: int
    round: int
    step: int


def is_too_long(error: LMInvalidRequestError) -> bool:
    return isinstance(error, ContextWindowExceededError) or bool(TOO_LONG.search(str(error)))


def other_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those beside `SAMPLING` that may change what an LM writes. They may also hold a secret."""
    return {k: v for k, v in options.items() if v is not None and k not in SAMPLING and not _PLUMBING.search(k)}


def is_greedy(options: dict[str, Any]) -> bool:
    """Whether an LM with them always takes the likeliest token, so that a second sample would copy the first."""
    return options.get("temperature") == 0 or options.get("top_k") == 1 or options.get("top_p") == 0


def alike(one: dspy.BaseLM, other: dspy.BaseLM | None) -> bool:
    """Whether two LMs were made alike. A loaded one stays unconnected."""
    made = [lm and (lm.model, lm.kwargs, getattr(lm.engine, "options", None)) for lm in (one, other)]
    return made[0] == made[1]


def address_of(lm: dspy.BaseLM) -> str | None:
    options = getattr(lm.engine, "options", None) or {}
    address: str | None = options.get("url") or lm.kwargs.get("api_base") or lm.kwargs.get("base_url")
    return address


def derive(*parts: Any) -> int:
    """A seed that depends on all the parts, and is the same in every process."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=4).digest()) >> 1


class Client:
    """An LM, with the options of one predictor."""

    def __init__(self, lm: dspy.BaseLM, config: dict[str, Any] | None = None, engine: Engine | None = None):
        self.lm, self.config = lm, config or {}
        self.options = lm.kwargs | self.config
        self.engine = engine or engine_of(lm)
        self._template = self.engine and self.engine.template
        self.name = lm.model + (self.engine.variation if self.engine else "")
        self._tokens = f"{self.name} {self._template and self._template.digest}"  # Equal where prompts can be shared.

    @classmethod
    async def ready(cls, lm: Any, config: dict[str, Any]) -> Self:
        """As the constructor, but a loaded LM connects without holding up the loop."""
        if not isinstance(lm, dspy.BaseLM):
            cause = f"lm must be a dspy.LM, not a {type(lm).__name__}" if lm else "no LM is set"
            raise InputError(f"{cause}: call dspy.configure(lm=rrs_program.connect(...))")
        return cls(lm, config, await lm.async_engine.ready() if isinstance(lm.async_engine, AsyncBridge) else None)

    def reading(self, transcript: Transcript) -> Self:
        """An image is no text, so a transcript that has one goes by chat turns."""
        if not self._template or not transcript.media:
            return self
        client = copy.copy(self)
        client._template = None
        client._tokens = f"{self.name} None"
        return client

    @property
    def context(self) -> int | None:
        return self.engine.context if self.engine else None

    @property
    def _provider(self) -> Provider | None:
        if self._template or not (self.engine or isinstance(self.lm.engine, str)):
            return None
        return self.engine.provider if isinstance(self.engine, ChatEngine) else provider_of(self.lm.model)

    @property
    def least_tokens(self) -> int:
        """The fewest that a request may ask for."""
        return self._provider.least_tokens if self._provider else 1

    def was_refused(self, error: LMInvalidRequestError) -> bool:
        """Whether a provider has turned down this request alone, as its content filter may."""
        return not self._template and not isinstance(error, LMUnsupportedModelError)

    @property
    def sampling(self) -> dict[str, Any]:
        return {name: self.options[name] for name in SAMPLING if self.options.get(name) is not None}

    @property
    def sent_template_args(self) -> dict[str, Any]:
        """Those that the LM itself sends to a chat endpoint."""
        return self.options.get(TEMPLATE_ARGS) or (self.options.get("extra_body") or {}).get(TEMPLATE_ARGS) or {}

    @property
    def date_formats(self) -> list[str]:
        return self._template.date_formats if self._template else []

    def describe(self) -> dict[str, Any]:
        """The model, and how it is prompted. The server's address is no part of that."""
        engine = self.engine
        return {
            "model": engine.model if engine else self.lm.model,
            "engine": (engine.name + ("" if self._template else "-chat")) if engine else "dspy.LM",
            "precision": engine and engine.precision,
            "template": self._template and self._template.digest,
            "template_args": self.sent_template_args | (engine.template_args if engine else {}) or None,
        }

    def require_editable_thinking(self, method: str) -> None:
        if not self._template:
            raise InputError(f"{method} edits the model's thinking, which a chat endpoint does not allow")
        if not self._template.can_think:
            model = self.describe()["model"]
            raise InputError(f"{method} needs a thinking model, and the template of {model} has no <think>")

    @property
    def can_switch_on(self) -> bool:
        """Whether thinking is off, and a path may turn it on."""
        return bool(self._template and self._template.switched_on)

    def honours(self, constraint: Constraint | None) -> bool:
        """Whether a request may carry this constraint."""
        return bool(constraint and self.engine and self._template and self.engine.honours(constraint))

    def tokens_that_hold(self, barred: re.Pattern[str]) -> frozenset[int]:
        """Empty if the engine can bar none. It may block."""
        return tokens_that_hold(self._template, barred) if self._bars_tokens else frozenset()

    def tokens_that_begin(self, word: str) -> frozenset[int]:
        """As `tokens_that_hold`."""
        return tokens_that_begin(self._template, word) if self._bars_tokens else frozenset()

    def quote(self, text: str) -> str:
        """So that no control token in it acts as one."""
        return self._template.quote(text) if self._template else quote(text)

    def tokens_of(self, text: str) -> frozenset[int]:
        return frozenset(unpack(self._template.encode(text))) if self._template else frozenset()

    @property
    def _bars_tokens(self) -> bool:
        return bool(self.engine and self._template and self.engine.bars_tokens)

    @property
    def can_prefill(self) -> bool:
        """As its prompts say, for those who have none yet."""
        return bool(self._template)

    def fits(self, system: str, user: str, tokens: int) -> bool:
        """Whether these two messages take at most so many tokens."""
        if not self._template:
            return len((system + user).encode()) <= 2.5 * tokens  # Mathematics is dense in tokens.
        text = self._template.render([Turn("system", system), Turn("user", user)])
        return len(text.encode()) <= tokens or len(self._template.encode(text)) // 4 <= tokens

    def prompt(self, transcript: Transcript, *salt: Any) -> Prompt:
        """The transcript as far as this model has seen it: at first, the opening. `salt` sets a path's route apart."""
        if known := transcript.prompts.get(self._tokens):
            return known
        turns = [Turn(message.role, message.text) for message in transcript.opening]
        other = next(iter(transcript.prompts.values()), None)
        route = other.route if other else f"{derive(turns, self.options.get('rollout_id'), *salt):08x}"
        is_own_draft = bool(transcript.messages) and transcript.drafted_by == self.lm.model
        late = bool(other or transcript.drafted_by) and not is_own_draft
        prompt: Prompt
        if self.engine and self._template:
            template = (transcript.think and self._template.switched_on) or self._template
            prompt = RawPrompt.open(self.engine, template, turns, route, late)
        else:
            prompt = replace(Prompt.by_turns(turns, route, late), media=transcript.media)
        return prompt.with_draft(transcript.messages[0]) if is_own_draft else prompt

    def replied(self, transcript: Transcript, reply: Message, prompt: Prompt) -> Transcript:
        """The transcript with this model's reply, and beside it the prompt that holds the reply's own tokens."""
        cached = {**transcript.prompts, self._tokens: replace(prompt, covers=len(transcript.messages) + 1)}
        return replace(transcript.plus(reply), prompts=cached)

    def key(
        self,
        prompt: Prompt,
        position: Position,
        tokens: int,
        stop: tuple[str, ...],
        constraint: Constraint | None = None,
        steering: Steering | None = None,
    ) -> str:
        """Identifies a request. Run folders store replies under it, so it must never change."""
        head: tuple[Any, ...]
        head = (self.name, (self.options.get("rollout_id"), *position), tokens, stop, self.sampling)
        # The run's identity covers the other options of the run's own LM.
        others, usual = other_options(self.options), other_options(getattr(dspy.settings.lm, "kwargs", {}))
        head += (others,) * (others != usual)
        head += (constraint.pattern, constraint.schema, *constraint.slots) if constraint else ()
        head += (steering.barred, steering.reason) if steering else ()
        return blake2b(repr(head).encode() + prompt.content(), digest_size=12).hexdigest()

    async def complete(
        self,
        prompt: Prompt,
        position: Position,
        tokens: int,
        stop: tuple[str, ...],
        constraint: Constraint | None = None,
        *,
        needs_logprobs: bool = False,
        greedy: bool = False,
        steering: Steering | None = None,
    ) -> Completion:
        """Log-probabilities come unasked where they cost little: not from a chat, nor in a cumulative stream."""
        send = partial(self._complete, prompt, position, tokens, stop, constraint, steering)
        options: dict[str, Any] = {"temperature": 0.0} if greedy else {}
        is_streamed = dspy.settings.send_stream or (steering and steering.halts)
        cheap = self.engine and self._template and not (self.engine.repeats_logprobs and is_streamed)
        needed = bool(needs_logprobs or dspy.settings.get("rrs_logprobs"))
        model = self.engine or (self.lm.model, self.options.get("api_base"))
        if (cheap or needed) and model not in _NO_LOGPROBS and (self.engine or "logprobs" in self.lm.supported_params):
            try:
                return await send(options | {"logprobs": True}, needed)
            except LMError as error:
                if "logprob" not in str(error).lower():
                    raise
                _NO_LOGPROBS.add(model)
        return await send(options)

    async def _complete(
        self,
        prompt: Prompt,
        position: Position,
        tokens: int,
        stop: tuple[str, ...],
        constraint: Constraint | None,
        steering: Steering | None,
        options: dict[str, Any],
        needs_logprobs: bool = False,
    ) -> Completion:
        turns, extensions = prompt.request()
        if extensions and needs_logprobs:
            extensions[EXTENSION]["needs_logprobs"] = True
        if constraint:
            extensions[EXTENSION]["constraint"] = constraint.to_json()
        if steering:
            extensions[EXTENSION] |= {"barred": b64encode(pack(steering.barred)).decode(), "halts": steering.reason}
        media = {"user": prompt.media, "assistant": {}}
        messages = [lm15.Message(role, parts_of(text, media[role])) for role, text in turns if role != "system"]
        system = turns[0].text if turns[0].role == "system" else None
        options, rollout = self.config | options | {"max_tokens": tokens}, self.options.get("rollout_id")
        if (seed := self.options.get("seed")) is not None:
            options["seed"] = derive(seed, rollout, *position)
        if provider := self._provider:
            options |= provider.changes(self.options | options, brief=prompt.brief, forced=prompt.is_forcing)
            if self.engine and "thinking" in options:
                options[THINKING] = options.pop("thinking")
            if provider.is_claude and not self.engine:
                options |= {"seed": None, "prompt_cache": self.options.get("prompt_cache") or _GROWING}
        request = build_request(self.lm, Messages(messages, system), options)
        takes_stop = stop and "stop" in self.lm.supported_params and not (provider and provider.hides_thinking)
        sends_stop = extensions or takes_stop
        config = replace(
            request.config,
            stop=(*request.config.stop, *(stop if sends_stop else ())),
            extensions=(request.config.extensions or {}) | extensions or None,
        )
        request = replace(request, config=config)
        # Forks send the same text, and DSPy's cache must not hand them one sample.
        rollout = f"{rollout}/{position.fork}" if position.fork else rollout
        call = {"rollout_id": rollout, "cache": self.config.get("cache")}
        with keys_hidden(self.options):
            if isinstance(self.lm.engine, str) or self.lm.async_engine:
                response = await self.lm.acall(request, **call)
            else:
                with dspy.context(send_stream=None):
                    response = await background.in_thread(partial(self.lm, request, **call))
        if extensions or (options.get("logprobs") and not self.options.get("logprobs")):
            lighten(response, raw=bool(extensions))
        if may_be_scaled(response.provider_data, config.temperature):
            response = replace(response, logprobs=None)
        return prompt.completion(response, stop)
