"""Time `load_problems` on generated files of growing size.

python experiments/read_speed.py
"""

import csv
import gc
import json
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import pyarrow
import pyarrow.parquet

from rrs_program import load_problems

SIZES = (10_000, 100_000)


def write(path: Path, size: int) -> None:
    rows = [{"id": str(n), "question": f"What is {n} + 1, in digits?", "answer": str(n + 1)} for n in range(size)]
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    else:
        path.write_text(json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows)))


def main() -> None:
    load_problems("practice")  # Pays for the imports.
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".csv", ".jsonl", ".json", ".parquet"):
            path, seconds = Path(folder, "problems" + suffix), []
            for size in SIZES:
                write(path, size)
                load = partial(load_problems, path)
                seconds.append(min(timeit.repeat(load, gc.enable, time.process_time, repeat=3, number=1)))
            timings = "  ".join(f"{size:,} rows: {taken:.2f} s" for size, taken in zip(SIZES, seconds, strict=True))
            print(f"{suffix:9}{timings}  ratio {seconds[1] / seconds[0]:.1f}")


if __name__ == "__main__":
    main()
