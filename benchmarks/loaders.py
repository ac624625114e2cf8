"""Audits of the models that people ship, on raw Adult: one call each, on one core.

python -m benchmarks.loaders [--seconds N] [MODEL ...]
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from catboost import CatBoostClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import butfor
from benchmarks.nets import print_table
from benchmarks.trees import raw_table


def encoded(last: Any, *steps: Any) -> Any:
    numbers = make_pipeline(*steps, StandardScaler()), make_column_selector(dtype_include="number")
    texts = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer(numbers, remainder=texts), last)


def catboost() -> Any:
    texts = list(raw_table().drop(columns="income").select_dtypes(exclude="number"))
    quiet = {"verbose": 0, "allow_writing_files": False}
    return CatBoostClassifier(cat_features=texts, thread_count=1, **quiet)


def linear() -> Any:
    return LogisticRegression(max_iter=500)


def boosted() -> Any:
    return XGBClassifier(n_jobs=1)


MODELS: dict[str, Callable[[], Any]] = {
    "catboost": catboost,
    "log1p": lambda: encoded(linear(), FunctionTransformer(np.log1p)),
    "calibrated-linear": lambda: encoded(CalibratedClassifierCV(linear())),
    "calibrated-once": lambda: encoded(CalibratedClassifierCV(boosted(), ensemble=False)),
    "calibrated-folds": lambda: encoded(CalibratedClassifierCV(boosted())),
    "vote": lambda: encoded(VotingClassifier([("a", linear()), ("b", boosted())], voting="soft")),
}


def measure(name: str, seconds: float) -> list[str]:
    table = raw_table().fillna("?")  # CatBoost takes no missing category
    table["income"] = 1 * (table["income"] == ">50K")
    people = table.drop(columns="income")
    model = MODELS[name]().fit(people, table["income"])
    result = butfor.audit(model, data=table, protected="sex", seconds=seconds, workers=1)
    women, men = (model.predict(people.assign(sex=own)) for own in people["sex"].unique())
    rate, flipped = result.rate, result.data and result.data.flipped
    figures = (f"{share:.2%}" for share in (rate.lower, rate.estimate, rate.upper))
    likely = rate.statistical and f"{rate.statistical.lower:.2%} to {rate.statistical.upper:.2%}"
    return [name, str(flipped), str((women != men).sum()), *figures, str(likely)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    header = [
        "Model",
        "Flips",
        "By its library",
        "Certified from",
        "Estimate",
        "Certified to",
        "Statistical",
    ]
    print_table(header, (measure(name, options.seconds) for name in options.models))


if __name__ == "__main__":
    main()
