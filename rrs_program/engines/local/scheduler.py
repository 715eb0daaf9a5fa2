"""Continuous batching on one thread: sequences join and leave between the steps of the model."""

import queue
import threading

import torch
from dspy import lm15

from rrs_program.engines.local.attention import Span
from rrs_program.engines.local.model import Model
from rrs_program.engines.local.openmp import dismiss_workers
from rrs_program.engines.local.prefixes import Entry, PrefixCache
from rrs_program.engines.local.sampling import logprobs_of, sample
from rrs_program.engines.local.sequence import TokenSequence
from rrs_program.engines.local.speculation import LONGEST_GUESS, guess

_MAX_RUNNING = 64
# Prompts go through in pieces, which bounds a step's memory, and how long an abort or an exit waits for it.
_PREFILL_TOKENS = {"cpu": 256, "mps": 256, "cuda": 1024}
_RETAINED_BYTES = 1 << 30
# A step of fewer tokens than this waits for the weights to come from memory, so guessed tokens cost it little.
_SPARE_ROWS = 8
_FIXED_ROWS = 16  # Of one sequence in one step. Each takes a row of logits.


class Scheduler:
    def __init__(self, model: Model, capacity: int):
        self._model, self._states = model, model.allocate(capacity)
        retained = _RETAINED_BYTES // model.token_size if model.device.type == "cpu" else capacity
        self._cache = PrefixCache(capacity, retained, model.short_context)
        self.speculates = model.is_exact
        """Only where it cannot change the text."""
        self._threads = model.threads
        self._inbox: queue.SimpleQueue[TokenSequence | None] = queue.SimpleQueue()
        self._waiting: list[TokenSequence] = []
        self._running: dict[TokenSequence, Entry] = {}
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="rrs-local", daemon=True)
        self._thread.start()

    def submit(self, sequence: TokenSequence) -> None:
        if self._closed or not self._thread.is_alive():
            raise lm15.ConfigurationError("the local engine has stopped; a forked process must connect for itself")
        self._inbox.put(sequence)

    def close(self) -> None:
        self._closed = True
        self._inbox.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    @torch.inference_mode()
    def _serve(self) -> None:
        while self._receive():
            try:
                self._retire()
                self._admit()
                if self._running:
                    self._step()
                else:
                    self._rest()
            except Exception as error:
                self._fail(list(self._running), error)
        for sequence in [*self._waiting, *self._running]:
            sequence.fail(lm15.ConfigurationError("the local engine has stopped"))

    def _rest(self) -> None:
        if self._threads:
            self._threads.restore()
        dismiss_workers()

    def _receive(self) -> bool:
        """Take in new sequences, and wait for one when idle. False once closed."""
        while not (self._waiting or self._running) or not self._inbox.empty():
            if (sequence := self._inbox.get()) is None:
                return False
            self._waiting.append(sequence)
        return True

    def _retire(self) -> None:
        self._waiting = [sequence for sequence in self._waiting if not sequence.finished]
        for sequence in [sequence for sequence in self._running if sequence.finished]:
            self._cache.close(self._running.pop(sequence))
        for sequence, entry in list(self._running.items()):
            if entry.length > self._cache.short_context and not entry.is_long:  # All its keys must be computed again.
                sequence.start = entry.ids[: entry.length]
                self._cache.close(self._running.pop(sequence))
                self._waiting.insert(0, sequence)

    def _admit(self) -> None:
        for sequence in list(self._waiting):
            if self._cache.will_compute(sequence.start):
                continue
            # In order of arrival, so that short sequences cannot starve a long one.
            full = len(self._running) == _MAX_RUNNING
            if full or not (entry := self._cache.open(sequence.start, sequence.max_length)):
                return
            self._waiting.remove(sequence)
            self._running[sequence] = entry
            sequence.cached_tokens = min(entry.computed, len(sequence.prompt))

    def _plan(self) -> dict[TokenSequence, Span]:
        """The tokens that each sequence computes in the next step."""
        pieces: dict[TokenSequence, list[int]] = {}
        allowance = piece = _PREFILL_TOKENS[self._model.device.type]
        for sequence, entry in self._running.items():
            # A prompt's last token goes alone, as it will when the prompt is cached, so that both round alike.
            size = max(1, min(entry.length - entry.computed - 1, piece))
            if size > 1:
                # Pieces are whole or wait, so that a prompt is cut in the same places in any batch.
                if size > allowance:
                    continue
                allowance -= size
            pieces[sequence] = entry.ids[entry.computed :][:size].tolist()
        spare = _SPARE_ROWS - sum(map(len, pieces.values()))
        if len(self._running) == 1:  # Nobody else waits for a long guess.
            spare = LONGEST_GUESS
        spans = {}
        for sequence, tokens in pieces.items():
            entry, ahead = self._running[sequence], []
            if entry.computed + len(tokens) == entry.length:
                ahead = self._ahead(sequence, spare)
                spare -= len(ahead)
            tokens += ahead
            slots = self._cache.grow(entry, entry.computed + len(tokens))
            spans[sequence] = Span(tokens, slots, 1 + len(ahead), entry.is_long)
        return spans

    def _ahead(self, sequence: TokenSequence, spare: int) -> list[int]:
        """The tokens to compute before they are drawn: those that its grammar fixes, or else a guess."""
        entry = self._running[sequence]
        end = sequence.max_length - 1
        if not entry.is_long:
            end = min(end, self._cache.short_context)
        room = end - entry.length
        if room <= 0:
            return []
        if sequence.grammar and (fixed := sequence.grammar.fixed()):
            return fixed[: min(room, _FIXED_ROWS)]
        if self.speculates and spare > 0:
            return guess(entry.ids[: entry.length], min(room, spare))
        return []

    def _step(self) -> None:
        if self._threads:
            self._threads.adapt()
        spans = self._plan()
        logits = self._model.forward(list(spans.values()), self._states)
        ready: dict[TokenSequence, int] = {}  # By its next row of logits.
        row = 0
        for sequence, span in spans.items():
            entry = self._running[sequence]
            entry.computed = min(span.end, entry.length)
            if entry.computed == entry.length:
                ready[sequence] = row
            row += span.wanted
        # Each token is drawn as it would be without guesses. If it is the guess, the next one's logits are at hand.
        while ready:
            rows = logits[list(ready.values())].float()
            tokens = sample(rows, list(ready))
            drawn = zip(ready.items(), tokens, logprobs_of(rows, tokens), strict=True)
            ready = {}
            for (sequence, row), token, logprob in drawn:
                if token >= logits.shape[1]:
                    self._fail([sequence], FloatingPointError(f"its logits overflowed in {self._model.precision}"))
                    continue
                entry, span = self._running[sequence], spans[sequence]
                entry.append(token)
                sequence.add(token, logprob)
                was_guessed = entry.computed < span.end and span.tokens[entry.computed - span.start] == token
                if was_guessed and not sequence.finished:
                    entry.computed += 1
                    ready[sequence] = row + 1

    def _fail(self, sequences: list[TokenSequence], error: Exception) -> None:
        cause = str(error).strip().partition("\n")[0]
        # Only CUDA has a class for it.
        out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
            words in cause for words in ("out of memory", "can't allocate memory")
        )
        for sequence in sequences:
            self._cache.close(self._running.pop(sequence))
            # DSPy retries a ServerError, which may then fit. The error is not chained, for its frames hold tensors.
            sequence.fail(
                lm15.ServerError(f"{self._model.name} ran out of memory; lower the budget or the concurrency: {cause}")
                if out_of_memory
                else lm15.ProviderError(f"{self._model.name} failed: {type(error).__name__}: {cause}")
            )
