"""Find out what a server will do for RRS, each thing by a real request."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.utils.exceptions import LMError, LMInvalidRequestError

from rrs_program import background
from rrs_program.engines.base import Completion
from rrs_program.engines.client import Client, Position, is_too_long
from rrs_program.engines.prompts.turns import Prompt
from rrs_program.engines.servers.scaling import AS_THEY_ARE
from rrs_program.engines.servers.seeds import SEEDS_IGNORED
from rrs_program.engines.servers.sglang import SGLangEngine
from rrs_program.engines.templates import dialects
from rrs_program.transcript import Message, Transcript

SECONDS = 45
"""For all the requests together."""
_ROOMY = 12288  # The default budget, and a long problem.
_LONGEST_PROBED = 300_000
_STORY = "Write a strange story."
_MEND = {
    "context": {
        "sglang": "Start it with a larger --context-length.",
        "llama.cpp": "Start it with a larger --ctx-size.",
        "ollama": "Give RRS a larger --num-ctx.",
        "litellm": "Start vLLM with a larger --max-model-len.",
    },
    "prefix": {
        "sglang": "Start it without --disable-radix-cache and --strip-thinking-cache.",
        "llama.cpp": "For a model with sliding attention, start it with --swa-full.",
        "ollama": "Send it no other requests meanwhile, or raise OLLAMA_NUM_PARALLEL.",
        "litellm": "Start vLLM with --enable-prefix-caching --enable-prompt-tokens-details.",
    },
    "seeds": {"sglang": f"It {SEEDS_IGNORED}"},
    "logprobs": {"litellm": "Start vLLM with --max-logprobs 1 or more."},
}


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool | None
    """None if it could not be found out."""
    found: str
    mend: str = ""


class Check:
    def __init__(self, lm: dspy.BaseLM):
        self.lm = lm.copy(num_retries=0, seed=None)
        self.client = Client(self.lm)
        assert self.client.engine
        self.engine = self.client.engine

    async def findings(self) -> AsyncIterator[Finding]:
        described = self.client.describe()
        how = "continues the model's own text" if self.engine.template else "goes by chat turns"
        yield Finding("model", True, f"{described['model']}; the {described['engine']} engine {how}")
        yield self._context()
        probes = (self._thinking, self._limit, self._logprobs, self._seeds, self._prefix, self._overflow)
        deadline = time.monotonic() + SECONDS
        for done, probe in enumerate(probes):
            name, left = probe.__name__.lstrip("_"), deadline - time.monotonic()
            try:  # The first may have to wait for the model to load.
                yield await asyncio.wait_for(probe(), left / min(2, len(probes) - done))
            except TimeoutError:
                yield Finding(name, None, "no reply came in time", "Try again when the server is idle.")
            except LMError as error:
                yield Finding(name, False, f"the request failed: {' '.join(str(error).split())[:300]}")

    def _finding(self, name: str, ok: bool | None, found: str, otherwise: str = "") -> Finding:
        return Finding(name, ok, found, "" if ok else _MEND.get(name, {}).get(self.engine.name, otherwise))

    def _prompt(self, text: str) -> Prompt:
        return self.client.prompt(Transcript((Message("user", text),)))

    async def _ask(self, prompt: Prompt, tokens: int, logprobs: bool = False, **config: Any) -> Completion:
        client, position = Client(self.lm, config), Position("check", 0, 0, 0)
        return await client.complete(prompt, position, max(tokens, client.least_tokens), (), needs_logprobs=logprobs)

    def _context(self) -> Finding:
        if not (context := self.client.context):
            return Finding("context", None, "the server does not say; a phase that it refuses is tried at half length")
        roomy = context >= _ROOMY
        return self._finding("context", roomy, f"{context:,} tokens" + ("" if roomy else ", so budgets may be cut"))

    async def _thinking(self) -> Finding:
        prompt, template = self._prompt("What is 17 * 23?"), self.engine.template
        prompt = prompt.up_to_date(Transcript())
        thinks = prompt.continued(await self._ask(prompt, 8)).thinks
        dated = "; its template prints the date, so drafts change daily outside a run" * bool(self.client.date_formats)
        if thinks and template:
            dialect = next(name for name, each in dialects.DIALECTS.items() if each is template.dialect)
            return Finding("thinking", True, f"the model thinks, in the {dialect} dialect{dated}")
        if thinks or (not template and self.client.least_tokens > 1):
            return Finding("thinking", True, "the model thinks, and the endpoint keeps that apart from its reply")
        if template and template.waits_to_be_asked:
            return Finding("thinking", False, f"the model thinks only when asked to{dated}", "Give RRS --thinking.")
        return Finding("thinking", True, f"the model answered without thinking{dated}")

    async def _limit(self) -> Finding:
        asked = max(6, self.client.least_tokens)
        reply = await self._ask(self._prompt("Count from 1 to 40, with commas between the numbers."), asked)
        found = f"asked for at most {asked} tokens, it wrote {reply.completion_tokens}"
        if reply.completion_tokens > asked:
            return Finding("limit", False, found, "Budgets will not hold. Name the provider: --model provider/name.")
        return Finding("limit", True if reply.finish_reason == "length" else None, found)

    async def _logprobs(self) -> Finding:
        prompt = self._prompt(_STORY)
        if not (await self._ask(prompt, 1, logprobs=True)).logprobs:
            return self._finding("logprobs", False, "none are given, so confidence rests on agreement and a verifier")
        if isinstance(self.engine, SGLangEngine) and await background.hop(self.engine.scales_logprobs()):
            found = "they are scaled by the temperature, so a confidence takes a further request"
            return Finding("logprobs", False, found, f"Start it with {AS_THEY_ARE}=1, as `rrs serve` does.")
        return Finding("logprobs", True, "they are given")

    async def _seeds(self) -> Finding:
        prompt = self._prompt(_STORY)
        hot: dict[str, Any] = {"temperature": 1.0} if self.lm.kwargs.get("temperature") is not None else {}
        prompt = prompt.begun("The")  # Past the first words of a thought, which never vary.
        await self._ask(prompt, 1)  # A cached prompt may round otherwise than a fresh one.
        first, again, other = [(await self._ask(prompt, 12, seed=seed, **hot)).text for seed in (1, 1, 2)]
        if first != again:
            return self._finding("seeds", False, "one seed gave two texts, so runs cannot be repeated")
        if first == other:
            return Finding(
                "seeds", None, "two seeds gave one text", "If forks always agree, the server does not sample."
            )
        return Finding("seeds", True, "the same seed gave the same text, and another seed another")

    async def _prefix(self) -> Finding:
        # Providers cache nothing below 1,024 tokens.
        filler = " ".join(f"{n} is a number." for n in range(16 if self.engine.template else 300))
        cue = Message("user", "Go on.", marker="[CRITIQUE]")
        transcript = Transcript((Message("user", f"{secrets.token_hex(4)}. {filler}"),))
        prompt, started = self.client.prompt(transcript), time.monotonic()
        first = await self._ask(prompt, 1)
        fresh, started = time.monotonic() - started, time.monotonic()
        later = prompt.continued(first).up_to_date(transcript.plus(cue))
        second = await self._ask(later, 1)
        if (cached := second.cached_tokens) is not None:
            found = f"{min(cached, first.prompt_tokens):,} of {first.prompt_tokens:,} earlier tokens were found cached"
            return self._finding("prefix", cached >= 0.7 * first.prompt_tokens, found)
        share = (time.monotonic() - started) / fresh
        found = (
            f"the server gives no count; a longer prompt on the same prefix took {share:.0%} of the first one's time"
        )
        return self._finding("prefix", True if share < 0.6 else None, found)

    async def _overflow(self) -> Finding:
        if not (context := self.client.context) or context > _LONGEST_PROBED:
            return Finding("overflow", None, "not tried, since the context is unknown or very long")
        try:
            reply = await self._ask(self._prompt("a b " * (context // 2 + 64)), 1)
        except LMInvalidRequestError as error:
            if not is_too_long(error):
                raise
            return Finding("overflow", True, "a prompt that is too long is refused, not cut")
        found = f"a prompt that is too long was taken, as {reply.prompt_tokens:,} tokens"
        return Finding("overflow", False, found, "Start SGLang without --allow-auto-truncate.")
