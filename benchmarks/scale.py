"""Time and peak memory of an audit of 1 and of 10 million rows, each in a process of its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from benchmarks.nets import case, print_table

MILLION = 1_000_000
CASE = case("AC-1", "sex")


def write_table(path: Path, millions: int) -> None:
    """Write rows drawn with replacement from the Adult table."""
    real = pyarrow.Table.from_pandas(pd.read_csv(CASE.files["data"]))
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    random = np.random.default_rng(0)
    with writer(path, real.schema) as file:
        for _ in range(10 * millions):
            file.write_table(real.take(random.integers(len(real), size=MILLION // 10)))


def audit(table: Path) -> tuple[float, float, float, int]:
    """Return the seconds in all, the seconds outside the budget, peak MB and the rows checked."""
    report = table.with_suffix(".json")
    command = [sys.executable, "-m", "butfor", "audit", CASE.files["model"], "--protected", "sex"]
    command += ["--schema", CASE.files["schema"], "--data", table, "--json", report]
    start = time.perf_counter()
    usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
    seconds, result = time.perf_counter() - start, json.loads(report.read_text())
    return seconds, seconds - result["seconds"], usage.ru_maxrss / 1024, result["data"]["rows"]


def lines() -> Iterator[tuple[str, ...]]:
    with TemporaryDirectory() as folder:
        for suffix in sys.argv[1:] or ("csv", "parquet"):
            for millions in (1, 10):
                write_table(table := Path(folder) / f"table.{suffix}", millions)
                seconds, reading, peak, rows = audit(table)
                size = f"{table.stat().st_size / 2**20:,.0f}"
                yield suffix, f"{rows:,}", size, f"{seconds:.1f}", f"{reading:.1f}", f"{peak:.0f}"


if __name__ == "__main__":
    print_table(("Format", "Rows", "File, MB", "Seconds", "Start-up and pass", "Peak MB"), lines())
