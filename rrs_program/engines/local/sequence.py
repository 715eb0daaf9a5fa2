"""One job in progress: its text so far, whether it has ended, and when its caller hears of it."""

import random
from collections import Counter, deque
from collections.abc import Callable, Sequence

import numpy as np

from rrs_program.engines.base import TAIL, Completion, Job
from rrs_program.engines.local.grammar import Grammar
from rrs_program.engines.templates.template import pack
from rrs_program.transcript import begun_length

EXTRAS = {"min_p": (0, 1), "frequency_penalty": (-2, 2), "presence_penalty": (-2, 2), "ignore_eos": (False, True)}
"""The further sampling parameters and their ranges. The names and meanings are SGLang's."""

_LIVE_TOKENS, _QUIET_TOKENS = 2, 200
_LONGEST_HOLD = 32


class TokenSequence:
    def __init__(
        self,
        job: Job,
        prompt: list[int],
        end_tokens: frozenset[int],
        decode: Callable[[Sequence[int]], str],
        report: Callable[[Completion | Exception], None],
        grammar: Grammar | None = None,
    ):
        self.job = job
        self.prompt = np.array(prompt, dtype=np.int32)
        self.start = self.prompt
        """The tokens that it enters the batch with: more than the prompt, if it has to enter again."""
        self.max_length = len(prompt) + job.max_tokens
        self.cached_tokens = 0
        self.finished = False
        """Set when the job ends, fails or is aborted. The scheduler drops it before the next step."""
        self.random = random.Random(job.seed)  # Its own, so that its draws do not depend on the batch.
        self.counts: Counter[int] = Counter()
        self._end_tokens = frozenset() if job.extra.get("ignore_eos") else end_tokens
        self._stops = [stop for stop in job.stop if stop]
        self._decode, self._report = decode, report
        self._ids = bytearray()
        self._text = ""
        # A token's text depends on the one before it, and a character may take several tokens.
        self._before: list[int] = prompt[-1:]
        self._held: list[int] = []
        self._generated = 0
        self._scored: deque[tuple[int, float]] = deque(maxlen=TAIL if job.logprobs else 0)
        self.grammar = grammar

    def add(self, token: int, logprob: float = 0.0) -> None:
        """Take the next token."""
        self._scored.append((token, logprob))
        if self.grammar:
            self.grammar.take(token)
        self._generated += 1
        if token in self._end_tokens:
            return self._publish(self._text + self._held_text(), "stop")
        self.counts[token] += 1
        self._ids += pack([token])
        self._held.append(token)
        new = self._held_text()
        if found := self._find_stop(new):
            return self._publish((self._text + new)[: found[0]], "stop", found[1])
        if self._generated == self.job.max_tokens:
            return self._publish(self._text + new, "length")
        if not new.endswith("\ufffd") or len(self._held) >= _LONGEST_HOLD:
            self._text += new
            self._before, self._held = self._held, []
        if self._generated % (_LIVE_TOKENS if self.job.live else _QUIET_TOKENS) == 0:
            self._publish(self._settled_text())

    def fail(self, error: Exception) -> None:
        if not self.finished:
            self.finished = True
            self._report(error)

    def _held_text(self) -> str:
        return self._decode(self._before + self._held)[len(self._decode(self._before)) :]

    def _find_stop(self, new: str) -> tuple[int, str] | None:
        """The first stop string that `new` completes, and its place in the whole text."""
        start = max(0, len(self._text) - max(map(len, self._stops), default=0))
        tail = self._text[start:] + new
        return min(((start + tail.index(stop), stop) for stop in self._stops if stop in tail), default=None)

    def _settled_text(self) -> str:
        """The text without an ending that may yet turn out to start a stop string."""
        return self._text[: len(self._text) - begun_length(self._text, self._stops)]

    def _publish(self, text: str, finish_reason: str | None = None, stopped_on: str = "") -> None:
        if finish_reason:
            self.finished = True
        self._report(
            Completion(
                text=text,
                ids=bytes(self._ids),
                prompt_tokens=len(self.prompt),
                cached_tokens=self.cached_tokens,
                completion_tokens=self._generated,
                finish_reason=finish_reason,
                stopped_on=stopped_on,
                logprobs=tuple((self._decode([token]), score) for token, score in self._scored if finish_reason),
            )
        )
