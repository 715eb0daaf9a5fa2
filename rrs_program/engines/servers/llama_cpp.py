"""llama.cpp's server, through its own `/completion`."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from urllib.parse import quote
from weakref import WeakValueDictionary

from rrs_program.engines.base import Completion, Job
from rrs_program.engines.servers.http import Server
from rrs_program.engines.servers.identity import Identity, of_cards
from rrs_program.engines.servers.names import choose, hub_id
from rrs_program.engines.servers.text_server import Piece, TextServerEngine
from rrs_program.engines.templates.served_template import ServedTokenizer
from rrs_program.engines.templates.template import Template
from rrs_program.errors import EngineError

_MARGIN, _REMEMBERED = 4, 128
_BYTE_PAIRS = 2
"""A kind of vocabulary. With another, the server puts a space before each text of a prompt."""
Spelling = list[str | int]
"""A prompt as texts and token ids."""


class LlamaCppEngine(TextServerEngine):
    name = "llama.cpp"
    context: int

    def __init__(
        self,
        model: str | None,
        url: str,
        *,
        api_key: str | None = None,
        timeout: float = 3600.0,
        chat_template: str | None = None,
        tokenizer: str | None = None,
        **template_options: Any,
    ):
        self.server = Server.at_root(url, api_key, timeout)
        cards = {card["id"]: card for card in self.server.describe("/v1/models").get("data", [])}
        self._id = choose(model, list(cards))
        self.identity = Identity(self.server, "/v1/models", of_cards, hub_id(self._id))
        mixes = (cards[self._id].get("meta") or {}).get("vocab_type") == _BYTE_PAIRS
        self._written: deque[tuple[str, Spelling]] = deque(maxlen=_REMEMBERED * mixes)
        """Recent transcripts in the model's own tokens. Tokenised again, they would part from the cache."""
        self.model = hub_id(self._id).rpartition("/")[2] if self._id.endswith(".gguf") else self._id
        props = self.server.describe(f"/props?model={quote(self._id, safe='')}", timeout)  # A router loads it now.
        if "default_generation_settings" not in props:
            raise EngineError(f"{url} is not a llama.cpp server")
        self.context = props["default_generation_settings"]["n_ctx"] - _MARGIN
        # Slots may share one cache of that size, or have one each: the server does not say.
        self.capacity, self.slots = self.context, props["total_slots"]
        if (props.get("modalities") or {}).get("vision"):
            self.sees_images = self.server.url, self._id
        nothing = {"model": self._id, "content": "", "add_special": True}
        self.adds_bos = bool(self.server.describe("/tokenize", body=nothing).get("tokens"))
        if tokenizer:
            self.template = Template.load(tokenizer, chat_template, **template_options)
        else:
            ends = props.get("bos_token", ""), props.get("eos_token", "")
            served = ServedTokenizer(self.model, chat_template or props.get("chat_template", ""), *ends)
            self.template = Template(served, **template_options)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def pieces(self, job: Job, prompt: str) -> AsyncGenerator[Piece, None]:
        recent = (entry for entry in self._written if prompt.startswith(entry[0]))
        known, spelling = max(recent, key=lambda entry: len(entry[0]), default=("", []))
        spelling = [*spelling, prompt[len(known) :]]
        body = {
            "model": self._id,
            "prompt": spelling if any(isinstance(part, int) for part in spelling) else prompt,
            "return_tokens": True,
            "n_predict": job.max_tokens,
            "stop": job.stop,
            "n_probs": int(job.logprobs),
            "preserved_tokens": self.template.dialect.tokens,  # Or the end of the thinking would be left out.
            "cache_prompt": True,
            "stream": True,
        } | self.sampling(job)
        if job.constraint:
            body["json_schema"] = json.loads(job.constraint.schema)
        # Slots share nothing, so a fork beside another would compute the whole draft again. They take turns.
        turn = self._turns.setdefault(job.route, asyncio.Lock()) if job.route else asyncio.Lock()
        async with turn, aclosing(self.server.events("/completion", body)) as events:
            seen = []
            async for event in events:
                seen.append((event["content"], event["tokens"], event["tokens_predicted"]))
                if event["stop"]:
                    text, own = _own_tokens(seen[: -2 if event["stop_type"] == "word" else -1])
                    self._written.append((prompt + text, [*spelling, *own]))
                read, written = event["tokens_evaluated"], event["tokens_predicted"]
                finish = {"eos": "stop", "word": "stop", "limit": "length"}.get(event.get("stop_type", ""))
                if not finish and (event["stop"] or read + written >= self.context + _MARGIN - 1):
                    finish = "length"  # With --context-shift, the server would now drop the problem and write on.
                counts = Completion(
                    prompt_tokens=read,
                    cached_tokens=event.get("timings", {}).get("cache_n"),
                    completion_tokens=written,
                    finish_reason=finish,
                    stopped_on=event.get("stopping_word", ""),
                )
                scored = event.get("completion_probabilities", ())
                # The server scores no token that it has guessed.
                yield Piece(event["content"], scored, counts, lacks_scores=len(scored) < len(event["tokens"]))


def _own_tokens(events: list[tuple[str, list[int], int]]) -> tuple[str, Spelling]:
    """The text that these events have sent, and its spelling.

    An event has no text while a stop string may be coming, and a token that is half a character has no event.
    """
    spelling: Spelling = []
    waiting: list[int] = []
    spelt = 0
    for content, ids, count in events:
        waiting += ids
        if content:
            spelling += waiting if len(waiting) == count - spelt else [content]
            waiting, spelt = [], count
    return "".join(content for content, _, _ in events), spelling
