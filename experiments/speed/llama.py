"""The 8-bit engine beside llama.cpp's Q8_0, in turn, at equal contexts. It needs `llama-cpp-python` and 18 GB."""

import time
from statistics import median

import torch

from experiments.speed.common import spread
from experiments.speed.contexts import Contexts
from rrs_program.engines.local.int8.layers import KernelLinear

CONTEXTS, STEPS = (500, 2000), {1: 24, 8: 10, 32: 4}


class Llama:
    """llama.cpp with its own defaults. It computes the logits, and samples nothing."""

    def __init__(self, path, ids):
        import llama_cpp

        self.api, self.ids = llama_cpp, ids
        self._quiet = llama_cpp.llama_log_callback(lambda *_: None)
        llama_cpp.llama_log_set(self._quiet, None)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(path.encode(), llama_cpp.llama_model_default_params())
        options = llama_cpp.llama_context_default_params()
        options.n_seq_max, options.n_ctx = max(STEPS), max(STEPS) * 2048
        options.n_threads = options.n_threads_batch = torch.get_num_threads()
        self.context = llama_cpp.llama_init_from_model(model, options)
        self.memory, self.batch = llama_cpp.llama_get_memory(self.context), llama_cpp.llama_batch_init(2048, 0, 1)

    def prefill(self, start, end):
        return self._timed([(0, position, position == end - 1) for position in range(start, end)])

    def spread(self, context, batch):
        for sequence in range(1, batch):
            self.api.llama_memory_seq_cp(self.memory, 0, sequence, -1, -1)
        self.decode(context, batch, 1)  # The copies are made at the next step.

    def decode(self, context, batch, steps):
        seconds = sum(self._timed([(s, context + step, True) for s in range(batch)]) for step in range(steps))
        for sequence in range(batch):
            self.api.llama_memory_seq_rm(self.memory, sequence, context, -1)
        return seconds

    def _timed(self, tokens):
        batch = self.batch
        batch.n_tokens = len(tokens)
        for row, (sequence, position, wanted) in enumerate(tokens):
            batch.token[row], batch.pos[row], batch.logits[row] = self.ids[position], position, wanted
            batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
        start = time.perf_counter()
        if status := self.api.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        self.api.llama_synchronize(self.context)
        return time.perf_counter() - start


def bandwidth():
    """The bytes a second at which all threads sum an array far larger than any cache."""
    array, seconds = torch.ones(1 << 27), []
    for _ in range(9):
        start = time.perf_counter()
        array.sum()
        seconds.append(time.perf_counter() - start)
    return array.nbytes / median(seconds)


def measure(options):
    if not options.gguf:
        raise SystemExit("the row `llama` needs --gguf FILE")
    ours = Contexts()
    sides = (ours, Llama(options.gguf, ours.ids))
    model = ours.scheduler._model
    weights = sum(layer._packed.nbytes for layer in model.network.modules() if isinstance(layer, KernelLinear))
    prefill = [0.0, 0.0]
    for start, context in zip((0, *CONTEXTS), CONTEXTS, strict=False):
        for first in range(start, context, 500):
            prefill = [before + side.prefill(first, first + 500) for before, side in zip(prefill, sides, strict=True)]
        rates = [context / seconds for seconds in prefill]
        yield "prefill of {}: {:.1f} and {:.1f} tokens/s, {:.2f}".format(context, *rates, rates[0] / rates[1])
        for side in sides:
            side.spread(context, max(STEPS))
        for batch, steps in STEPS.items():
            pairs = [[side.decode(context, batch, steps) for side in sides] for _ in range(options.repeats)]
            rates = [batch * steps / median(seconds) for seconds in zip(*pairs, strict=True)]
            ratios = spread([theirs / own for own, theirs in pairs])
            yield "batch {} at {}: {:.1f} and {:.1f} tokens/s, {}".format(batch, context, *rates, ratios)
            if batch == 1:
                read, most = rates[0] * (weights + context * model.token_size), bandwidth()
                yield f"  it reads {read / 1e9:.1f} GB/s, {read / most:.0%} of the measured {most / 1e9:.1f}"
