"""`make demo`: one cycle with its thinking streamed, then a small comparison and its report."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import torch

from rrs_program.engines.local.int8 import kernels
from rrs_program.engines.local.model import available_ram

THINKER, SMALL = "HuggingFaceTB/SmolLM3-3B", "HuggingFaceTB/SmolLM2-135M-Instruct"
PROBLEM = "A box holds 12 eggs. How many eggs are in 3 boxes?"


def on_cpu():
    return not (torch.cuda.is_available() or torch.backends.mps.is_available())


def obstacle():
    """Why this machine cannot run the thinking model in good time, if it cannot."""
    needed = 6e9 if on_cpu() else 9e9
    free = torch.cuda.mem_get_info()[0] if torch.cuda.is_available() else available_ram()
    if free < needed:
        return f"it needs {needed / 1e9:.0f} GB of memory, and {free / 1e9:.1f} GB are free"
    cause = kernels.load() if on_cpu() else None
    return f"int8 would be slow here, since {cause}" if isinstance(cause, str) else None


def commands(model, budget):
    """The arguments of `rrs solve` and of `rrs eval`."""
    if model is None and (why := obstacle()):
        print(f"Not running {THINKER}: {why}. Using {SMALL}, which shows only the mechanics.", flush=True)
        model = SMALL
    model = model or THINKER
    # One thinking cycle needs more tokens than the comparison, which goes without thinking to save time.
    defaults = {THINKER: (1024, 640), SMALL: (192, 192)}.get(model, (1024, 1024))
    alone, each = (str(budget or default) for default in defaults)
    shared = ["--model", model, "--seed", "0", *(["--precision", "int8"] if model == THINKER and on_cpu() else [])]
    compared = ["--limit", "8", "--no-thinking"] if model == THINKER else ["--limit", "24"]
    return (
        ["solve", PROBLEM, *shared, "--budget", alone, "--shares", "70,10,20"],  # So that every phase is seen.
        ["eval", "practice", *shared, "--budget", each, *compared, "--out", f"runs/demo-{Path(model).name}-{each}"],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--budget", type=int)
    for arguments in commands(**vars(parser.parse_args())):
        print(f"\n$ {shlex.join(['rrs', *arguments])}", flush=True)
        if status := subprocess.call([sys.executable, "-m", "rrs_program.cli", *arguments]):
            sys.exit(status)
