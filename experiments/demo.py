"""`make demo`: a draft that breaks a rule and is repaired, then a small comparison and its report."""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path

import torch

from experiments import demo_task
from rrs_program.engines.local.int8 import kernels
from rrs_program.engines.local.model import available_ram

THINKER, SMALL = "HuggingFaceTB/SmolLM3-3B", "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUESTS = Path("runs/demo-requests.jsonl")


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
    budget = budget or (128 if model in (THINKER, SMALL) else 2048)
    shared = ["--model", model, "--seed", "0", "--budget", str(budget), "--rule", demo_task.RULE]
    if model == THINKER:
        shared += ["--no-thinking", *(["--precision", "int8"] if on_cpu() else [])]
    task = ["--signature", "request -> response", "--metric", "experiments/demo_task.py:in_style"]
    compared = ["--methods", "base-forced,rrs,resample", "--max-votes", "3"]
    return (
        ["solve", demo_task.request("a busy harbour"), *shared, "--on-fail", "best"],
        ["eval", str(REQUESTS), *shared, *task, *compared, "--out", f"runs/demo-rules-{Path(model).name}-{budget}"],
    )


def write_requests():
    REQUESTS.parent.mkdir(exist_ok=True)
    lines = [json.dumps({"request": demo_task.request(subject)}) + "\n" for subject in demo_task.SUBJECTS]
    REQUESTS.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--budget", type=int)
    write_requests()
    for arguments in commands(**vars(parser.parse_args())):
        print(f"\n$ {shlex.join(['rrs', *arguments])}", flush=True)
        if status := subprocess.call([sys.executable, "-m", "rrs_program.cli", *arguments]):
            sys.exit(status)
