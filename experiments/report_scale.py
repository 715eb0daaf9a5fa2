"""What `rrs report` costs on a large run: time and memory to build the page, its size, and the time to use it.

    python -m experiments.report_scale OUTPUTS.jsonl... [--results 10000] [--characters 26000]

The runs are made up. Their text is cut at random from the `output` field of recorded outputs, so that it compresses
as real reasoning does. 26,000 characters are about 8,000 tokens.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from experiments.made_up_runs import result, step, write_run

# The command reports its own peak, as a child's rusage starts from its parent's.
BUILD = """
import re, sys, pathlib
from rrs_program.cli.report import show
show([pathlib.Path(sys.argv[1])], as_json=True)
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def results(corpus: str, count: int, characters: int, methods: list[str]):
    rng = random.Random(0)

    def phase(name: str, share: float):
        size = int(share * characters)
        start = rng.randrange(len(corpus) - size)
        text = f"<think>{corpus[start : start + size - size // 15]}</think>"
        return step(name, text + corpus[start + size - size // 15 : start + size], size * 8000 // 26000)

    for number in range(-(-count // len(methods))):
        draft, right = phase("initial", 0.7), rng.random() < 0.5
        rest = [phase("initial", 0.3)]
        for method in methods:
            reflects = method == "rrs"
            steps = [draft, phase("critique", 0.1), phase("revise", 0.2)] if reflects else [draft, *rest]
            correct = right != (reflects and rng.random() < 0.1)
            fields = {"sample": number % 8, "initial_correct": right if reflects else None, "answer": "4"}
            yield result(method, number // 8, correct, steps=steps, **fields)


def use(path: Path) -> tuple[float, float, float]:
    """Seconds until the first transcript shows, to filter, and to typeset a draft's thinking."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        marks = [time.perf_counter()]
        page.goto(path.as_uri(), timeout=120_000)
        page.wait_for_selector(".card")
        marks.append(time.perf_counter())
        page.select_option("#filter-outcome", "fixed")
        page.wait_for_selector(".tab[aria-current=true] .fixed")
        marks.append(time.perf_counter())
        page.click(".thinking summary")
        page.wait_for_selector(".thinking .prose", state="attached")
        marks.append(time.perf_counter())
    return marks[1] - marks[0], marks[2] - marks[1], marks[3] - marks[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", nargs="+", type=Path)
    parser.add_argument("--results", type=int, default=10_000)
    parser.add_argument("--characters", type=int, default=26_000)
    options = parser.parse_args()
    lines = [line for path in options.outputs for line in path.read_bytes().splitlines()]
    corpus = "\n\n".join(json.loads(line)["output"] or "" for line in lines).replace("think>", "")
    print("| Methods | Run folder | Build | Peak memory | Page | Open | Filter | Unfold a draft |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    for methods in (["base", "base-forced", "rrs"], ["rrs"]):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_run(folder, results(corpus, options.results, options.characters, methods))
            stored = sum(path.stat().st_size for path in folder.iterdir())
            start = time.perf_counter()
            printed = subprocess.run([sys.executable, "-c", BUILD, name], check=True, stdout=subprocess.PIPE).stdout
            seconds, peak, page = time.perf_counter() - start, int(printed.split()[-1]), folder / "report.html"
            cells = [f"{stored / 1e6:.0f} MB", f"{seconds:.0f} s", f"{peak / 1e3:.0f} MB"]
            cells += [f"{page.stat().st_size / 1e6:.0f} MB", *(f"{taken:.1f} s" for taken in use(page))]
            print(f"| {', '.join(methods)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
