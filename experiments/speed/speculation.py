"""One cycle at a time on the 8-bit engine, with and without guessed tokens. Both must write the same text."""

import time
from collections import Counter

import dspy
from dspy.utils.callback import BaseCallback

from experiments.servers import THINKING_MODEL
from rrs_program import RRSModule, connect, load_problems
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.local.prefixes import PrefixCache
from rrs_program.writing.phase import Phase


class Clock(BaseCallback):
    """The seconds of each phase, its prefill included."""

    def __init__(self):
        self.seconds, self._began = Counter(), {}

    def on_module_start(self, call_id, instance, inputs):
        if isinstance(instance, Phase):
            self._began[call_id] = instance.noun, time.perf_counter()

    def on_module_end(self, call_id, outputs, exception=None):
        if call_id in self._began:
            noun, start = self._began.pop(call_id)
            self.seconds[noun] += time.perf_counter() - start


def measure(options):
    lm = connect(THINKING_MODEL, precision="int8", thinking=False, seed=0)
    scheduler, clocks, tokens = engine_of(lm)._scheduler, {True: Clock(), False: Clock()}, 0
    for example in load_problems("practice")[5:7]:
        texts = []
        for scheduler.speculates, clock in clocks.items():
            time.sleep(0.1)  # The scheduler retires a request just after it reports it.
            scheduler._cache = PrefixCache(4096, 4096)
            with dspy.context(lm=lm, callbacks=[clock]):
                reflection = RRSModule(budget=1024)(problem=example.problem).reflection
            texts.append([step.text for step in reflection.steps])
        assert texts[0] == texts[1]
        tokens += reflection.tokens
    on, off = (clock.seconds for clock in clocks.values())
    yield from (f"{noun}: {off[noun] / on[noun]:.2f} times as fast" for noun in on)
    yield f"whole cycles: {tokens / on.total():.1f} and {tokens / off.total():.1f} tokens/s, over {tokens} tokens"
