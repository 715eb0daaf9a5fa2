"""From the start of a new process to its first token: `rrs solve`, and llama.cpp on the very same prompt.

Both models are in the system's file cache. It needs `llama-cpp-python`.
"""

import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from experiments.servers import THINKING_MODEL
from experiments.speed.common import spread
from rrs_program import RRSModule, connect
from rrs_program.strategies import draft_only

PROBLEM = "A train leaves at 9:40 and arrives at 13:05. How many minutes does it take?"
_LLAMA = """
import os, sys
from llama_cpp import Llama

cores = len(os.sched_getaffinity(0))
model = Llama(sys.argv[1], n_ctx=2048, n_threads=cores, n_threads_batch=cores, verbose=False)
print(repr(model(sys.argv[2], max_tokens=1)["choices"][0]["text"]), flush=True)
"""


def first_token(command: list[str], lines_before: int) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process:
        assert process.stdout
        for _ in range(lines_before):
            process.stdout.readline()
        first = process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.kill()
    if not first:
        raise SystemExit("a process ended before its first token")
    return seconds


def prompt_of(thinking: bool) -> tuple[str, int]:
    """The text that `rrs solve` sends, and its tokens."""
    lm = connect(THINKING_MODEL, precision="int8", thinking=thinking)
    step = RRSModule(strategy=draft_only, budget=32)(problem=PROBLEM, lm=lm).reflection.steps[0]
    return step.cue, step.prompt_tokens


def measure(options: Namespace) -> Iterator[str]:
    if not options.gguf:
        raise SystemExit("the row `start` needs --gguf FILE")
    for thinking in (True, False):
        prompt, tokens = prompt_of(thinking)
        ours = [str(Path(sys.executable).with_name("rrs")), "solve", PROBLEM, "--model", THINKING_MODEL]
        ours += ["--precision", "int8", "--thinking" if thinking else "--no-thinking"]
        theirs = [sys.executable, "-c", _LLAMA, options.gguf, prompt]
        pairs = [(first_token(ours, 1), first_token(theirs, 0)) for _ in range(options.repeats + 1)][1:]
        yield f"thinking={thinking}, a prompt of {tokens} tokens: {spread([own / other for own, other in pairs])}"
        yield "  {:.1f} and {:.1f} s in the last pair".format(*pairs[-1])
