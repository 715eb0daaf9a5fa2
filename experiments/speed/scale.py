"""The time and memory of `rrs eval` for 10,000 and for 100,000 results, against the instant server."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments.speed.instant import instant_server


def measure(options):
    with instant_server(2000) as url:
        for samples in (100, 1000):
            with tempfile.TemporaryDirectory() as out:
                words = ["eval", "practice", "--limit", "25", "--samples", str(samples), "--url", url, "--out", out]
                words += ["--methods", "base,base-forced,critique-only,rrs", "--concurrency", "64", "--no-track"]
                start = time.perf_counter()
                command = [sys.executable, "-m", "rrs_program.cli", *words]
                process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                _, status, usage = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - start
                if status:
                    raise RuntimeError(f"rrs {' '.join(words)} failed")
                results = Path(out, "results.jsonl").read_bytes().count(b"\n")
                stored = Path(out, "transcripts.jsonl").stat().st_size >> 20
            yield f"{results:,} results: {seconds:.0f} s, peak {usage.ru_maxrss >> 10} MiB, {stored} MiB of transcripts"
