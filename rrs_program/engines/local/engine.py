"""The local engine as the event loop sees it: check a job, hand it to the scheduler, pass on its progress."""

import asyncio
import logging
import threading
import weakref
from collections.abc import AsyncGenerator
from functools import cache
from typing import Any

import torch
from dspy import lm15

from rrs_program import background
from rrs_program.engines.base import Completion, Engine, Job, steady
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.local.grammar import Grammar, Grammars
from rrs_program.engines.local.model import Model
from rrs_program.engines.local.openmp import dismiss_workers
from rrs_program.engines.local.scheduler import Scheduler
from rrs_program.engines.local.sequence import EXTRAS, TokenSequence
from rrs_program.engines.templates.template import Template, unpack
from rrs_program.errors import EngineError

logger = logging.getLogger(__name__)


class LocalEngine(Engine):
    """Runs a model on CUDA, MPS or the CPU, whichever comes first.

    Args:
        model: A Hugging Face id or a folder.
        chat_template: Jinja source that replaces the model's own template.
        precision: The name of a torch dtype. By default the checkpoint's own, or float32 on a device that is slow at
            16 bits. `int8` rounds the weights and the activations to 8 bits, on a CPU.
        capacity: The tokens that the KV cache may hold. By default they take a share of the free memory.
        template_options: `thinking` and `template_args`, as `connect` takes them.
    """

    name = "local"
    bars_tokens = True
    template: Template
    context: int
    capacity: int

    def __init__(
        self,
        model: str,
        *,
        chat_template: str | None = None,
        precision: str | None = None,
        capacity: int | None = None,
        **template_options: Any,
    ):
        self.model = model
        self.template = Template.load(model, chat_template, **template_options)
        loaded = Model(model, getattr(torch, precision) if precision else None)
        self.precision, self.default_precision = loaded.precision, loaded.default_precision
        self.capacity = capacity or loaded.affordable_tokens()
        if self.capacity < 2:
            raise EngineError(f"{model} leaves no memory for its KV cache: use a smaller model")
        self.context = min(loaded.context or self.capacity, steady(self.capacity))
        self._vocabulary = loaded.vocabulary
        ends = (*loaded.end_tokens, self.template.tokenizer.eos_token_id)
        self._end_tokens = frozenset(token for token in ends if token is not None)
        self._grammars: Grammars | None = None
        self._preparing = threading.Lock()
        try:
            self._scheduler = Scheduler(loaded, self.capacity)
        except RuntimeError as error:  # torch has no class of its own for this on a CPU.
            raise EngineError(f"{model} found no memory for its KV cache of {self.capacity} tokens") from error
        dismiss_workers()
        # This runs at exit too, where a thread that is still inside torch would abort the process.
        weakref.finalize(self, self._scheduler.close)
        if loaded.device.type == "cuda":
            _mention_server()

    def honours(self, constraint: Constraint) -> bool:
        return hasattr(self.template.tokenizer, "backend_tokenizer")  # llguidance reads only a fast tokenizer.

    def _grammar(self, constraint: Constraint) -> Grammar:
        with self._preparing:
            self._grammars = self._grammars or Grammars(self.template.tokenizer, self._vocabulary, self._end_tokens)
        return self._grammars.start(constraint)

    async def generate(self, job: Job) -> AsyncGenerator[Completion, None]:
        prompt = unpack(job.ids)
        self._check(job, prompt)
        loop = asyncio.get_running_loop()
        updates: asyncio.Queue[Completion | Exception] = asyncio.Queue()

        def report(update: Completion | Exception) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(updates.put_nowait, update)

        grammar = await background.in_thread(self._grammar, job.constraint) if job.constraint else None
        sequence = TokenSequence(job, prompt, self._end_tokens, self.template.decode, report, grammar)
        self._scheduler.submit(sequence)
        try:
            while True:
                update = await updates.get()
                if isinstance(update, Exception):
                    raise update
                # Each snapshot holds all that came before, so a slow reader needs only the latest.
                if updates.empty():
                    yield update
                if update.finish_reason:
                    return
        finally:
            sequence.finished = True

    def _check(self, job: Job, prompt: list[int]) -> None:
        """Refuse a bad job here, where it cannot fail the batch that it would join."""
        if unknown := sorted(job.extra.keys() - EXTRAS.keys()):
            raise lm15.UnsupportedFeatureError(
                f"the local engine has no parameter {', '.join(unknown)}: it takes temperature, top_p, top_k, stop, "
                f"seed, max_tokens, {', '.join(EXTRAS)}"
            )
        for name, (lowest, highest) in EXTRAS.items():
            value = job.extra.get(name, lowest)
            if not isinstance(value, int | float) or not lowest <= value <= highest:
                raise lm15.InvalidRequestError(f"{name} must be from {lowest} to {highest}, not {value!r}")
        if not (job.temperature >= 0 and 0 < job.top_p <= 1 and job.max_tokens >= 1):
            raise lm15.InvalidRequestError(
                "temperature must be 0 or more, top_p above 0 and at most 1, and max_tokens 1 or more, not "
                f"{job.temperature}, {job.top_p} and {job.max_tokens}"
            )
        if not prompt or max(prompt) >= self._vocabulary:
            raise lm15.InvalidRequestError(f"the prompt is empty, or holds tokens that {self.model} does not have")
        if len(prompt) + job.max_tokens > self.context:
            raise lm15.ContextLengthError(
                f"a prompt of {len(prompt)} tokens and {job.max_tokens} more exceed the context of {self.context}"
            )


@cache
def _mention_server() -> None:
    logger.warning("The model runs in this process. On a GPU the fast path is `rrs serve`, and then --url.")
