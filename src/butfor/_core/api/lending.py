"""A generated lender: its applicants, its past decisions, and a network that learned them."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from butfor._core.formats.keras.create import dense_network_file
from butfor._core.graph.graph import Tensor
from butfor._core.runtime.files import write_atomically
from butfor._core.space.schema import Decision, Feature, Schema

MODEL, TABLE, SCHEMA = "lender.h5", "applicants.csv", "applicants.toml"

_APPLICANTS = 4_000
_SCHEMA = Schema(
    features=(
        Feature(name="sex", type="category", values=("female", "male")),
        Feature(name="age", type="integer", min=18, max=80, bands=(30, 60)),
        Feature(name="income", type="integer", min=10_000, max=150_000),
        Feature(name="amount", type="integer", min=1_000, max=50_000),
        Feature(name="months", type="integer", min=6, max=72),
        Feature(name="years_employed", type="integer", min=0, max=40),
        Feature(name="late_payments", type="integer", min=0, max=6),
        Feature(name="housing", type="category", values=("rents", "mortgage", "owns")),
    ),
    decision=Decision(label="loan", classes=("denied", "approved"), favorable="approved"),
)


def write_lender(folder: Path, seed: int) -> None:
    """Write the model, the table and the schema into a folder."""
    rows, approved = _history(np.random.default_rng(seed))
    table = _SCHEMA.to_frame(rows).assign(
        loan=pd.Series(approved).map(_SCHEMA.decision.classes.__getitem__)
    )
    write_atomically(folder / TABLE, table.to_csv(index=False))
    write_atomically(folder / SCHEMA, _SCHEMA.to_toml())
    write_atomically(folder / MODEL, dense_network_file(_train(rows, approved, seed)))


def _history(random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Draw applicants, and decisions that were harder on women who asked for large loans."""
    count = _APPLICANTS
    male = random.random(count) < 0.55
    age = 18 + random.gamma(3, 8, count)
    income = random.lognormal(10.65 + 0.12 * male, 0.4)
    columns = [
        male,
        age,
        income.round(-2),
        (income * random.uniform(0.05, 0.6, count)).round(-2),
        random.choice([12, 24, 36, 48, 60, 72], count),
        (age - 18) * random.beta(2, 3, count),
        random.poisson(0.8, count),
        random.binomial(2, np.clip(age / 90, 0, 1)),
    ]
    low, high = np.array([(feature.low, feature.high) for feature in _SCHEMA.features]).T
    rows = np.clip(np.column_stack(columns).round(), low, high)
    _, _, income, amount, months, employed, late, housing = rows.T
    merit = 1.2 + income / 40_000 - 6 * amount / income + months / 72 + employed / 20
    merit += 0.3 * housing - 0.9 * late - 0.9 - ~male * amount / 20_000
    return rows, (merit + random.logistic(0, 0.35, count) > 0).astype(int)


def _train(rows: Tensor, approved: Tensor, seed: int) -> list[tuple[Tensor, Tensor, str]]:
    from sklearn.neural_network import MLPClassifier

    mean, scale = rows.mean(axis=0), rows.std(axis=0)
    network = MLPClassifier((10, 6), learning_rate_init=0.01, alpha=0.1, max_iter=40)
    with warnings.catch_warnings(action="ignore"):  # that it has not fully converged
        network.set_params(random_state=seed).fit((rows - mean) / scale, approved)
    weights, biases = list(network.coefs_), list(network.intercepts_)
    # The file takes the raw columns, so the scaling goes into the first layer.
    biases[0], weights[0] = biases[0] - (mean / scale) @ weights[0], weights[0] / scale[:, None]
    return list(zip(weights, biases, ("relu", "relu", "sigmoid"), strict=True))
