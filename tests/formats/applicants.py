"""Generated loan applicants, with texts, gaps and a name that LightGBM rewrites."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS = ["income", "age", "loan amount"]
TEXTS = ["job", "sex"]


@cache
def _generate():
    random, count = np.random.default_rng(0), 1_500
    jobs = ["clerk", "driver", "nurse", "owner", "smith", "tutor"]
    table = pd.DataFrame(
        {
            "income": random.normal(0, 2, count).round(3),
            "job": random.choice(jobs, count, p=[0.3, 0.2, 0.2, 0.2, 0.09, 0.01]),
            "age": random.integers(18, 70, count),
            "sex": random.choice(["female", "male"], count),
            "loan amount": random.integers(0, 6, count) * 500,
        }
    )
    merit = (
        table.income / 2
        + (table.sex == "male")
        + table.job.isin(["driver", "owner"])
        + (table.age - 40) / 25
        - table["loan amount"] / 1_500
        + random.normal(0, 0.5, count)
    )
    gaps = table.copy()
    gaps.loc[random.random(count) < 0.05 + 0.1 * (merit > 1), "income"] = np.nan
    gaps.loc[random.random(count) < 0.05, "job"] = np.nan
    return table, gaps, merit


def people(*, gaps=False, categories=False, coded=False):
    table = _generate()[gaps].copy()
    for name in TEXTS if categories or coded else ():
        table[name] = table[name].astype("category")
        if coded:
            table[name] = table[name].cat.codes.astype(int)
    return table


def target(classes=2):
    """Return what is to be predicted: one of some classes or, for 0, a positive number."""
    merit = _generate()[2]
    return pd.qcut(merit, classes, labels=False) if classes else np.exp(merit / 3)


def usual(last, *, sparse=False):
    """Return the pipeline of most tutorials."""
    prepare = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
            ("texts", OneHotEncoder(handle_unknown="ignore"), TEXTS),
        ],
        sparse_threshold=float(sparse),
    )
    return Pipeline([("prepare", prepare), ("model", last)])
