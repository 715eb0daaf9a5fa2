"""What llama.cpp and Ollama share: they take the prompt as text, and stream its continuation a token at a time."""

from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NamedTuple

from dspy import lm15

from rrs_program.engines.base import TAIL, Completion, Engine, Job
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.servers.http import Server
from rrs_program.engines.servers.neutral import NEUTRAL
from rrs_program.engines.templates.template import Template

_INTERVAL = 128  # Tokens between two looks for a loop.


class Piece(NamedTuple):
    """One event of a stream."""

    text: str
    scored: Iterable[dict[str, Any]]
    """Its tokens, each with `token` and `logprob`."""
    counts: Completion
    """So far, and at the end why it ended."""
    lacks_scores: bool = False
    """Whether the server has left some of its tokens unscored."""


class TextServerEngine(Engine):
    takes_ids = False
    template: Template
    server: Server
    adds_bos: bool | None

    def honours(self, constraint: Constraint) -> bool:
        return bool(constraint.schema)

    def sampling(self, job: Job) -> dict[str, Any]:
        neutral = NEUTRAL["llamacpp"] | {"top_k": job.top_k or 0}
        seed = {} if job.seed is None else {"seed": job.seed % (1 << 31)}
        extra = {"repeat_penalty" if name == "repetition_penalty" else name: value for name, value in job.extra.items()}
        return neutral | {"temperature": job.temperature, "top_p": job.top_p} | seed | extra

    def pieces(self, job: Job, prompt: str) -> AsyncGenerator[Piece, None]:
        raise NotImplementedError

    async def generate(self, job: Job) -> AsyncGenerator[Completion, None]:
        text, logprobs = "", deque[tuple[str, float]](maxlen=TAIL)
        whole_from = 0  # The scores that remain beside a gap would pass for those of the whole ending.
        async with aclosing(self.pieces(job, self.template.for_text_server(job.text, self.adds_bos))) as pieces:
            async for piece in pieces:
                text += piece.text
                logprobs += ((token["token"], token["logprob"]) for token in piece.scored)
                if piece.lacks_scores:
                    whole_from = piece.counts.completion_tokens + TAIL
                if piece.counts.finish_reason:
                    is_whole = piece.counts.completion_tokens >= whole_from
                    yield replace(piece.counts, text=text, logprobs=tuple(logprobs) if is_whole else ())
                    return
                if job.live or piece.counts.completion_tokens % _INTERVAL == 0:
                    yield replace(piece.counts, text=text)
        raise lm15.TransportError(f"the server at {self.server.url} broke off its reply")
