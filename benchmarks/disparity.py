"""Times disparity beside Fairlearn's MetricFrame, and measures its memory on a large log.

Usage: python -m benchmarks.disparity [speed] [memory] [groups] [--rows N]
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import butfor

RACES = ["White", "Black", "Hispanic", "Asian", "Native American", "Two or more"]
CHANCES = [f"p_{race.split()[0].lower()}" for race in RACES]
ASKED = {"protected": "race,sex", "decision": "hired", "label": "able"}
STREAMED = {
    "decisions and labels": "race,sex --decision hired --label able --within office",
    "scores: median and AUC": "race,sex --score score --label able",
    "six probabilities": f"race={'+'.join(CHANCES)},sex --decision hired",
}
PART = 250_000


def log(rows: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    race, merit = rng.choice(6, rows, p=[0.5, 0.17, 0.17, 0.1, 0.02, 0.04]), rng.normal(size=rows)
    score = merit + rng.normal(size=rows) - 0.3 * (race == 1)
    columns = {
        "race": np.array(RACES)[race],
        "sex": rng.choice(["female", "male"], rows),
        "office": rng.integers(50, size=rows),
        "score": score,  # with all its digits, so that no two are the same
        "hired": 1 * (score > 0.4),
        "able": 1 * (merit > 0),
    }
    return pd.DataFrame(columns)


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the least CPU time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def speed() -> None:
    from fairlearn import metrics

    table = log(1_000_000).drop(columns=["score", "office"])
    rates = {
        "approval": metrics.selection_rate,
        "wrongly_refused": metrics.false_negative_rate,
        "wrongly_approved": metrics.false_positive_rate,
    }

    def theirs(frame: pd.DataFrame, measures: dict = rates) -> pd.DataFrame:
        columns = {"y_true": frame.able, "y_pred": frame.hired}
        groups = frame[["race", "sex"]]
        return metrics.MetricFrame(metrics=measures, **columns, sensitive_features=groups).by_group

    oracle = theirs(table)
    for group in butfor.disparity(table, **ASKED).groupings[-1].groups:
        found = [getattr(group, name) for name in rates]
        np.testing.assert_allclose(found, oracle.loc[tuple(group.values.values())])
    with TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "log.csv"), index=False)
        one = {"approval": metrics.selection_rate}
        cases = {
            "a DataFrame, three rates": (table, lambda: theirs(table)),
            "a CSV file, three rates": (path, lambda: theirs(pd.read_csv(path))),
            "a DataFrame, MetricFrame with one rate": (table, lambda: theirs(table, one)),
        }
        for name, (source, rival) in cases.items():
            ours, other = seconds(lambda s=source: butfor.disparity(s, **ASKED)), seconds(rival)
            print(f"{name}: {ours:.2f} s against {other:.2f} s, {other / ours:.1f} times")


def memory(rows: int) -> None:
    with TemporaryDirectory() as folder:
        for name, arguments in STREAMED.items():
            path = Path(folder, "chances.csv" if "=" in arguments else "log.csv")
            if not path.exists():
                # In a process of its own, since a child's peak starts at its parent's size.
                code = f"from benchmarks.disparity import write; write({str(path)!r}, {rows})"
                subprocess.run([sys.executable, "-c", code], check=True)
            command = [sys.executable, "-m", "butfor", "disparity", path, "--protected"]
            run = subprocess.Popen([*command, *arguments.split()], stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(run.pid, 0)
            assert status == 0
            cpu = used.ru_utime + used.ru_stime
            print(f"{rows:,} rows, {name}: {used.ru_maxrss / 1024:.0f} MB, {cpu:.0f} s")


def write(path: str, rows: int) -> None:
    for start in range(0, rows, PART):
        part = log(min(PART, rows - start), seed=start)
        if "chances" in path:
            chances = np.random.default_rng(start).dirichlet([0.3] * 6, len(part)).round(4)
            part = part[["sex", "hired"]].assign(**dict(zip(CHANCES, chances.T, strict=True)))
        part.to_csv(path, mode="a", header=not start, index=False)


def groups() -> None:
    table = log(100_000)
    table["race"] = [f"town {n}" for n in np.random.default_rng(0).integers(2_000, size=len(table))]
    start = time.process_time()
    result = butfor.disparity(table, **ASKED, within="office", min_ratio=0.8)
    result.to_json(), result.to_html()
    count = sum(len(grouping.groups) for grouping in result.groupings)
    print(f"{count:,} groups, with JSON and page: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["memory", "speed", "groups"])
    parser.add_argument("--rows", type=int, default=10_000_000)
    given = parser.parse_args()
    for part in given.parts:
        {"speed": speed, "memory": lambda: memory(given.rows), "groups": groups}[part]()
