"""How soon an audit has a tight answer, on one core.

python -m benchmarks.quick [fairlearn] [bounds] [coverage] [slow] [wide] [one_hot]

`fairlearn` needs that package, and `bounds` and `fairlearn` the Adult table.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import butfor
from benchmarks.nets import print_table, usual_cases
from benchmarks.trees import raw_table
from butfor._core.loading.load import load
from butfor._core.search.confidence import confidence_sequence
from butfor._core.search.estimate import Estimate

_RUNS = 25
_METRIC_FRAME = """
import joblib, pandas
from fairlearn import metrics
model, table = joblib.load("model.joblib"), pandas.read_csv("table.csv")
names = "count", "selection_rate", "false_negative_rate", "false_positive_rate"
frame = metrics.MetricFrame(
    metrics={name: getattr(metrics, name) for name in names},
    y_true=table["income"],
    y_pred=model.predict(table.drop(columns="income")),
    sensitive_features=table["sex"],
)
print(frame.by_group, frame.ratio())
"""
_AUDIT = "-m butfor audit model.joblib --trust --data table.csv --protected sex"


def adult() -> pd.DataFrame:
    table = raw_table()
    return table.assign(income=(table["income"] == ">50K").astype(int))


def fitted(estimator: Any, table: pd.DataFrame) -> Any:
    texts = (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number"))
    pipeline = make_pipeline(make_column_transformer(texts, remainder="passthrough"), estimator)
    return pipeline.fit(table.drop(columns="income"), table["income"])


def _points(rate: Any) -> str:
    return f"{100 * (rate.statistical.upper - rate.statistical.lower):.3f}"


def _process(arguments: list[str], folder: str, **more: str) -> tuple[float, float]:
    """Return the CPU and wall seconds of a whole process."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **more}
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), time.perf_counter() - start


def fairlearn() -> None:
    """Whole processes, in turns. A fresh install is one whose caches are empty."""
    with tempfile.TemporaryDirectory() as folder:
        (table := adult()).to_csv(Path(folder, "table.csv"), index=False)
        joblib.dump(fitted(XGBClassifier(), table), Path(folder, "model.joblib"))
        times: dict[str, list[tuple[float, float]]] = {}
        for run in range(_RUNS):
            caches = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"), f"{folder}/empty-{run}")
            for name, arguments, more in (
                ("Fairlearn's MetricFrame", ["-c", _METRIC_FRAME], {}),
                ("butfor audit", _AUDIT.split(), {}),
                ("butfor audit, fresh install", _AUDIT.split(), caches),
            ):
                times.setdefault(name, []).append(_process(arguments, folder, **more))
        _process([*_AUDIT.split(), "--json", "report.json"], folder)
        report = butfor.AuditResult.model_validate_json(Path(folder, "report.json").read_text())
    rows = (
        (name, *(f"{median(own):.2f}" for own in zip(*runs, strict=True)))
        for name, runs in times.items()
    )
    print_table(["Process", f"CPU seconds, median of {_RUNS}", "Wall seconds"], rows)
    print(f"The statistical bound is {_points(report.rate)} points wide.")


def bounds() -> None:
    def rows() -> Iterator[tuple[object, ...]]:
        table = adult()
        questions = [(c.model, 3, {**c.files, "protected": c.protected}) for c in usual_cases()]
        for estimator, seconds in (
            (XGBClassifier(), 3),
            (LGBMClassifier(verbose=-1), 3),
            (RandomForestClassifier(random_state=0), 10),
        ):
            given = {"model": fitted(estimator, table), "data": table, "protected": "sex"}
            questions.append((type(estimator).__name__, seconds, given))
        for name, seconds, given in questions:
            timed = butfor.audit(**given, seconds=seconds, workers=1)
            brief = butfor.audit(**given, workers=1)
            percent = f"{100 * (timed.rate.estimate or 0):.3f}"
            yield name, percent, seconds, _points(timed.rate), brief.seconds, _points(brief.rate)

    header = ["Model", "Rate, %", "Seconds", "Width, points", "By default: seconds", "Width"]
    print_table(header, rows())


def misses(rate: float, risk: float, runs: int, looks: int, seed: int) -> tuple[float, float]:
    """Return how often a run that may stop at any look could report a wrong bound.

    The second share is that of the 95% Clopper-Pearson interval, which allows for one look only.
    """
    rng, sizes = np.random.default_rng(seed), np.unique(np.geomspace(5, 10**6, looks).astype(int))
    wrong = np.zeros((runs, 2), bool)
    for run in range(runs):
        counts = rng.binomial(np.diff(sizes, prepend=0), rate).cumsum()
        for found, samples in zip(counts.tolist(), sizes.tolist(), strict=True):
            both = confidence_sequence(found, samples, risk), Estimate(samples, found).interval
            wrong[run] |= [not lower <= rate <= upper for lower, upper in filter(None, both)]
    return wrong[:, 0].mean(), wrong[:, 1].mean()


def coverage() -> None:
    rows = (
        (rate, *(f"{share:.1%}" for share in misses(rate, 0.05, 2_000, 100, seed=0)))
        for rate in (0.001, 0.05, 0.5)
    )
    print_table(["True rate", "Ever wrong at a risk of 5%", "Clopper-Pearson, 95%"], rows)


def slow() -> None:
    """Half of the people flip, and they stand last."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": np.arange(1_500) * 100, "sex": rng.choice(["f", "m"], 1_500)})
    table["debt"] = rng.integers(50_000, size=len(table))

    def lender(people: pd.DataFrame) -> Any:
        time.sleep(0.25)
        return ((people["income"] >= 80_000) & (people["sex"] == "m")).astype(int)

    start, done = time.perf_counter(), []

    def progress(update: Any) -> None:
        done.extend([time.perf_counter() - start] * (update.done == len(table)))

    result = butfor.audit(lender, data=table, protected="sex", seconds=3, progress=progress)
    assert result.data is not None
    row = result.data.rows, result.data.flipped, f"{done[0]:.2f}", result.seconds
    print_table(["Rows checked", "Flipped", "Seconds for those", "Seconds in all"], [row])


def wide() -> None:
    def measured(name: str, model: Any, data: Any) -> tuple[object, ...]:
        start = time.process_time()
        load(model, data=data, protected="sex")
        loaded = time.process_time()
        butfor.audit(model, data=data, protected="sex", workers=1)
        seconds = loaded - start, time.process_time() - loaded
        tracemalloc.start()
        butfor.audit(model, data=data, protected="sex", workers=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return name, *(f"{own:.2f}" for own in seconds), peak // 2**20

    def rows(folder: Path) -> Iterator[tuple[object, ...]]:
        rng = np.random.default_rng(0)
        for width in (500, 1_000, 2_000, 4_000):
            table = pd.DataFrame(rng.integers(100, size=(300, width))).add_prefix("x")
            table = table.assign(sex=rng.integers(2, size=300))
            model = LogisticRegression().fit(table / 100, table["x0"] + 50 * table["sex"] > 70)
            table.to_csv(folder / "wide.csv", index=False)
            yield measured(f"{width:,} columns", model, folder / "wide.csv")

    with tempfile.TemporaryDirectory() as folder:
        header = ["Table", "CPU seconds to load", "To audit", "Peak MB"]
        print_table(header, rows(Path(folder)))


def one_hot() -> None:
    """Whole processes, on a table with a column of 3,000 values."""
    rng, size = np.random.default_rng(0), 12_000
    table = pd.DataFrame({"zip": [f"z{code % 3_000}" for code in range(size)]})
    table = table.assign(sex=rng.choice(["f", "m"], size), age=rng.integers(18, 80, size))
    table = table.assign(pay=rng.integers(10**5, size=size), debt=rng.integers(10**4, size=size))
    merit = table["age"] + table["pay"] / 5_000 - table["debt"] / 1_000 + 9 * (table["sex"] == "m")
    table["income"] = (merit > rng.normal(55, 9, size)) * 1

    def rows(folder: Path) -> Iterator[tuple[object, ...]]:
        table.to_csv(folder / "table.csv", index=False)
        for estimator in (LogisticRegression(max_iter=500), XGBClassifier()):
            joblib.dump(fitted(estimator, table), folder / "model.joblib")
            for more in ("", "--seconds 10"):
                command = [sys.executable, *f"{_AUDIT} --json report.json {more}".split()]
                for _ in range(2):  # the first may compile
                    started = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
                    peak = os.wait4(started.pid, 0)[2].ru_maxrss // 1024
                rate = json.loads((folder / "report.json").read_text())["rate"]
                width = f"{100 * (rate['upper'] - rate['lower']):.3f}"
                yield type(estimator).__name__, more or "default", width, peak

    with tempfile.TemporaryDirectory() as folder:
        print_table(["Model", "Budget", "Certified width, points", "Peak MB"], rows(Path(folder)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fairlearn, bounds, coverage, slow, wide, one_hot)}
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
