"""Certified rates of tree ensembles and a logistic pipeline on Adult, on one core.

python -m benchmarks.trees [--seconds N] [--protected A[,B]] [MODEL ...]
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from benchmarks.nets import DATA, NETS, print_table
from butfor._core.certify.rate import Refinement
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import decide_variants, flipped
from butfor._core.loading.load import load
from butfor._core.loading.problem import Problem
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers
from butfor._core.space import sampling
from butfor._core.space.dataset import match
from butfor._core.space.schema import Feature
from butfor._core.space.schema_file import read_schema
from butfor._core.space.tables import read_table

_SAMPLED_ROWS = 200_000  # variants included
_RAW_COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation",
    "relationship", "race", "sex", "capital_gain", "capital_loss", "hours_per_week",
    "native_country", "income",
]  # fmt: skip


def on_codes(depth: int, protected: str) -> Problem:
    """LightGBM with 100 trees on the networks' table, with each category as its number."""
    schema = read_schema(NETS / "adult.toml")
    table = match(read_table(NETS / "adult.csv"), schema)
    numbered = tuple(
        Feature(name=f.name, type="integer", min=int(f.low), max=int(f.high))
        for f in schema.features
    )
    frame = pd.DataFrame(table.rows.astype(int), columns=list(schema.names))
    model = LGBMClassifier(max_depth=depth, n_jobs=1, verbose=-1).fit(frame, table.labels)
    coded = schema.model_copy(update={"features": numbered})
    return load(model, protected=protected, schema=coded, data=frame)


@cache
def raw_table() -> pd.DataFrame:
    path = DATA / "raw" / "adult.data"
    return pd.read_csv(path, names=_RAW_COLUMNS, skipinitialspace=True, na_values="?")


def on_raw(estimator: Any, protected: str, *, encoded: bool = True) -> Problem:
    """An estimator on the table as published, with no schema."""
    people, labels = raw_table().drop(columns="income"), raw_table()["income"] == ">50K"
    if encoded:
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        texts = make_column_selector(dtype_exclude="number")
        columns = make_column_transformer((one_hot, texts), remainder=StandardScaler())
        estimator = make_pipeline(columns, estimator)
    else:
        people = people.astype(dict.fromkeys(people.select_dtypes(exclude="number"), "category"))
    return load(estimator.fit(people, labels), protected=protected, data=people)


MODELS: dict[str, Callable[[str], Problem]] = {
    "lightgbm-depth-3": partial(on_codes, 3),
    "lightgbm-depth-6": partial(on_codes, 6),
    "logistic": partial(on_raw, LogisticRegression(max_iter=1000)),
    "xgboost-depth-3": partial(on_raw, XGBClassifier(max_depth=3, learning_rate=0.1, n_jobs=1)),
    "xgboost": partial(on_raw, XGBClassifier(n_jobs=1)),
    "lightgbm": partial(on_raw, LGBMClassifier(n_jobs=1, verbose=-1), encoded=False),
    "histogram": partial(on_raw, HistGradientBoostingClassifier(random_state=0), encoded=False),
    "random-forest": partial(on_raw, RandomForestClassifier(random_state=0)),
}


def measure(name: str, protected: str, seconds: float) -> list[str]:
    subject = MODELS[name](protected)
    model, variants = subject.model, subject.variants
    assert isinstance(model, GraphModel) and model.library
    people = sampling.uniform(
        model.schema, _SAMPLED_ROWS // len(variants), np.random.default_rng(0)
    )
    rate = flipped(decide_variants(model.replay, variants, people), model.rule.gap).mean()
    error = math.sqrt(rate * (1 - rate) / len(people))
    with open_workers(1) as workers:
        Refinement(model, variants, Budget())  # loads the kernels
        start = time.process_time()
        refinement = Refinement(model, variants, Budget())
        # By CPU time, set-up included, so that other work on the machine does not count.
        while (left := start + seconds - time.process_time()) > 0.05:
            if refinement.run(Budget(left), workers).finished:
                break
        bounds = refinement.bounds
    return [
        name,
        f"{100 * rate:.2f} ± {196 * error:.2f}",
        f"{100 * bounds.lower:.3f} to {100 * bounds.upper:.3f}",
        f"{100 * (bounds.upper - bounds.lower):.2f}",
        f"{bounds.boxes:,}",
        f"{time.process_time() - start:.1f}",
        "yes" if bounds.lower - 3 * error <= rate <= bounds.upper + 3 * error else "NO",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--protected", default="sex")
    asked = parser.parse_args()
    print_table(
        ["Model", "Sampled, %", "Certified, %", "Width", "Boxes", "CPU seconds", "Consistent"],
        (measure(name, asked.protected, asked.seconds) for name in asked.models or MODELS),
    )


if __name__ == "__main__":
    main()
