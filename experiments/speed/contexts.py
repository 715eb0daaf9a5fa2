"""Drive the 8-bit engine at a chosen batch and context, for the rows `llama` and `memory`."""

import time

import numpy as np
import torch

from experiments.servers import THINKING_MODEL
from experiments.speed.bench import run_together
from rrs_program import connect, load_problems
from rrs_program.engines.base import Job
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.local.openmp import dismiss_workers
from rrs_program.engines.templates.template import pack, unpack


class Contexts:
    def __init__(self):
        self.engine = engine_of(connect(THINKING_MODEL, precision="int8"))
        self.scheduler = self.engine._scheduler
        self.scheduler.speculates = False
        self.ids = unpack(self.engine.template.encode("\n".join(p.problem for p in load_problems("practice")) * 3))
        self.rounds = 0

    def prefill(self, start, end):
        """The seconds that it takes to go from a context of `start` tokens to one of `end`."""
        return self._timed([self.ids[: end + 1]], 1, start)

    def spread(self, context, batch):
        """Give each of `batch` sequences a copy of the context in slots of its own, as llama.cpp's seq_cp does."""
        cache, states = self.scheduler._cache, self.scheduler._states
        source = cache.open(np.array(self.ids[: context + 1], np.int32), context + 1)
        copies = [cache.open(np.array(self._own(number, context), np.int32), context) for number in range(1, batch)]
        for entry in copies:
            slots, entry.computed = torch.tensor(cache.grow(entry, context)), context
            with torch.inference_mode():
                for layer in states:
                    layer[:, slots] = layer[:, torch.tensor(source.slots)]
        for entry in (source, *copies):
            cache.close(entry)

    def decode(self, context, batch, steps):
        """The seconds for `steps` tokens of each sequence, sampled and turned into text."""
        self.rounds += 1
        return self._timed([[*self._own(number, context), self.rounds] for number in range(batch)], steps, context)

    def _own(self, number, context):
        return [self.ids[0] + number, *self.ids[1:context]]

    def _timed(self, prompts, steps, cached):
        sampling = {"temperature": 0.6, "top_p": 0.95, "extra": {"ignore_eos": True}}
        jobs = [Job("", pack(prompt), steps, **sampling) for prompt in prompts]
        dismiss_workers()  # Those of the copying above, or of llama.cpp.
        seconds, completions = run_together(self.engine, jobs)
        assert all(
            cached <= done.cached_tokens <= cached + 1 and done.completion_tokens == steps for done in completions
        )
        time.sleep(0.1)  # The scheduler retires its requests just after it reports them.
        return seconds
