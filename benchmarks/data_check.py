"""Times the data check against the model's own library, which predicts the same variants.

butfor's time covers making the variants, deciding them and comparing the decisions. The library's
covers only its prediction, on ready batches. Reading the table is in neither.

Usage: python -m benchmarks.data_check [--rows N] [MODEL ...]
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.nets import DATA, print_table
from butfor._core.loading.load import load
from butfor._core.runtime.budget import Budget
from butfor._core.search.data_check import check_rows
from butfor._core.space.relation import Relation

COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)
LIBRARY_BATCH = 100_000  # people; a whole table of one-hot columns would not fit in memory

Predict = Callable[[pd.DataFrame], Callable[[], Any]]  # prepares its input, then is timed


@dataclass(frozen=True)
class Trained:
    model: object
    table: pd.DataFrame
    predict: Predict


def adult(form: str) -> tuple[pd.DataFrame, pd.Series]:
    """Return the table with its words as "texts", as pandas "categories", or as "codes"."""
    table = pd.read_csv(DATA / "raw" / "adult.data", names=COLUMNS.split(), skipinitialspace=True)
    labels = 1 * (table.pop("income") == ">50K")
    for name in table.select_dtypes(exclude="number"):
        words = table[name].astype("category")
        forms = {"texts": words.astype(object), "categories": words, "codes": words.cat.codes}
        table[name] = forms[form]
    return (table.astype(float) if form == "codes" else table), labels


def pipeline(last: object) -> Any:
    steps = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(steps, last)


def estimator(model: Any, form: str) -> Trained:
    table, labels = adult(form)
    model.fit(table, labels)
    return Trained(model, table, lambda frame: lambda: model.predict(frame))


def keras_network() -> Trained:
    import keras

    keras.utils.set_random_seed(0)
    table, _ = adult("codes")
    scaled = keras.layers.Normalization(mean=table.mean().tolist(), variance=table.var().tolist())
    layers = [keras.layers.Dense(units, "relu") for units in (64, 32)]
    model = keras.Sequential(
        [keras.Input((14,)), scaled, *layers, keras.layers.Dense(1, "sigmoid")]
    )
    return Trained(model, table, on_floats(lambda x: model.predict(x, 8_192, verbose=0) > 0.5))


def torch_network() -> Trained:
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_num_threads(1)
    layers = [nn.Linear(14, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1)]
    model, (table, _) = nn.Sequential(*layers, nn.Sigmoid()).eval(), adult("codes")
    table = table.assign(**{n: (c - c.mean()) / c.std() for n, c in table.items() if n != "sex"})
    with torch.no_grad():  # it is not trained, so put its boundary amid the people
        layers[-1].bias -= nn.Sequential(*layers)(torch.tensor(table.to_numpy(np.float32))).mean()

    def predict(x: Any) -> Any:
        with torch.inference_mode():
            return torch.cat([model(part) for part in torch.from_numpy(x).split(8_192)]) > 0.5

    return Trained(model, table, on_floats(predict))


def onnx_network(folder: Path) -> Trained:
    import onnxruntime
    from skl2onnx import to_onnx

    table, labels = adult("codes")
    x = table.to_numpy(np.float32)
    model = make_pipeline(StandardScaler(), MLPClassifier((64, 32), max_iter=3, random_state=0))
    exported = to_onnx(model.fit(x, labels), x[:1], options={"zipmap": False})
    (path := folder / "network.onnx").write_bytes(exported.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return Trained(path, table, on_floats(lambda x: session.run(["label"], {"X": x})[0]))


def on_floats(predict: Callable[[Any], Any]) -> Predict:
    def prepare(frame: pd.DataFrame) -> Callable[[], Any]:
        x = np.ascontiguousarray(frame, np.float32)
        return lambda: predict(x)

    return prepare


def models(folder: Path) -> dict[str, Callable[[], Trained]]:
    seeded, one = {"random_state": 0}, {"n_jobs": 1}
    estimators = {
        "logistic-pipeline": (pipeline(LogisticRegression()), "texts"),
        "logistic-codes": (make_pipeline(StandardScaler(), LogisticRegression()), "codes"),
        "logistic-bare": (LogisticRegression(), "codes"),
        "mlp-pipeline": (pipeline(MLPClassifier(max_iter=3, **seeded)), "texts"),
        "tree-codes": (DecisionTreeClassifier(max_depth=8, **seeded), "codes"),
        "forest-codes": (ensemble.RandomForestClassifier(**seeded), "codes"),
        "boosting-codes": (ensemble.GradientBoostingClassifier(**seeded), "codes"),
        "histogram-categories": (ensemble.HistGradientBoostingClassifier(**seeded), "categories"),
        "xgboost-pipeline": (pipeline(XGBClassifier(**one)), "texts"),
        "xgboost-categories": (XGBClassifier(enable_categorical=True, **one), "categories"),
        "xgboost-codes": (XGBClassifier(**one), "codes"),
        "lightgbm-categories": (LGBMClassifier(verbose=-1, **one), "categories"),
        "opaque-pipeline": (pipeline(CalibratedClassifierCV(LogisticRegression(), cv=2)), "texts"),
    }
    return {
        **{name: lambda given=given: estimator(*given) for name, given in estimators.items()},
        "keras": keras_network,
        "torch": torch_network,
        "onnx": lambda: onnx_network(folder),
    }


def variants_of(table: pd.DataFrame, chosen: Any) -> Iterator[pd.DataFrame]:
    """Yield batches of the chosen rows with each sex, made without butfor."""
    sexes = table.sex.drop_duplicates()
    for start in range(0, len(chosen), LIBRARY_BATCH):
        batch = table.iloc[np.tile(chosen[start : start + LIBRARY_BATCH], 2)]
        batch = batch.reset_index(drop=True)
        yield batch.assign(sex=sexes.repeat(len(batch) // 2).reset_index(drop=True))


def measure(name: str, trained: Trained, count: int) -> list[object]:
    subject = load(trained.model, data=trained.table, protected="sex")
    assert subject.data is not None and len(subject.data) == len(trained.table)
    chosen = np.random.default_rng(0).integers(len(trained.table), size=count)
    rows = subject.data.rows[chosen]
    check_rows(
        subject.model, Relation(subject.variants), rows[:100], Budget()
    )  # compiles, on both sides
    trained.predict(trained.table[:8_192])()

    theirs, their_flips = 0.0, 0
    for batch in variants_of(trained.table, chosen):
        predict, start = trained.predict(batch), time.process_time()
        decisions = predict()
        theirs += time.process_time() - start
        first, second = np.asarray(decisions).reshape(2, -1)
        their_flips += (first != second).sum()

    start = time.process_time()
    check = check_rows(subject.model, Relation(subject.variants), rows, Budget())
    ours = time.process_time() - start
    flips = (f"{check.flipped.sum():,}", f"{their_flips:,}")
    return [name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}", *flips]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("models", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # that the short trainings do not converge
    with TemporaryDirectory() as folder, threadpool_limits(1):
        known = models(Path(folder))
        print_table(
            ["Model", "butfor, s", "Library, s", "Ratio", "Flipped", "Flipped, by the library"],
            (measure(name, known[name](), arguments.rows) for name in arguments.models or known),
        )


if __name__ == "__main__":
    main()
