"""Measure RRS's speed targets, each as a ratio of two things run side by side.

    python -m experiments.speed                       # starts real SGLang servers on the CPU, with SmolLM2
    python -m experiments.speed --url URL --budget 8192 --problems 48 [--seed 0] cache prefill throughput frontend

`docs/performance.md` describes each row.
"""

import argparse
import os
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import rrs_program  # noqa: F401  (switches the libraries' calls home off)
from experiments import servers

ROWS = ("cache", "prefill", "throughput", "frontend", "client", "local", "votes", "scale", "api", "service")
WAITING_ROWS = ("checked", "probes", "speculation", "prefix", "grammar", "busy", "start")
INT8_ROWS = (*WAITING_ROWS, "llama", "memory", "divergence", "products")  # For SmolLM3-3B. Only when named.

os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("rows", nargs="*", help=f"by default {', '.join(ROWS)}; or {', '.join(INT8_ROWS)}")
parser.add_argument("--url", help="a running SGLang server or router; its cache will be flushed")
parser.add_argument("--model", default=servers.MODEL, help="for the local engine")
parser.add_argument("--budget", type=int, default=160)
parser.add_argument("--problems", type=int, default=16)
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--seed", type=int)
parser.add_argument("--votes", help="a JSON Lines file with `model`, `benchmark`, `gold`, `answers` and `tokens`")
parser.add_argument("--gguf", help="for the rows `llama` and `start`: SmolLM3-3B in Q8_0")
parser.add_argument("--tasks", type=Path, help="for the row `checked`: a folder with ifeval.jsonl")
parser.add_argument("--users", type=int, default=1, help="for the row `checked`: the calls at once")
options = parser.parse_args()
if unknown := set(options.rows) - {*ROWS, *INT8_ROWS}:
    parser.error(f"there is no row {unknown.pop()}")

with ExitStack() as stack:
    options.own_servers = not options.url
    for row in options.rows or ROWS:
        if row in ROWS[:4] and not options.url:
            options.url = stack.enter_context(servers.sglang_server()).url
        print(f"\n{row}", flush=True)
        for line in import_module(f"experiments.speed.{row}").measure(options):
            print(f"  {line}", flush=True)
