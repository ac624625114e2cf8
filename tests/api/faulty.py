"""Networks whose fault is known, since it was planted."""

import numpy as np
import pandas as pd

from butfor._core.formats.keras.create import dense_network_file

SCHEMA = """
features = [
  { name = "income", type = "integer", min = 0, max = 100 },
  { name = "debt", type = "integer", min = 0, max = 100 },
  { name = "sex", type = "category", values = ["female", "male"] },
]
[decision]
label = "loan"
classes = ["refused", "approved"]
favorable = "approved"
"""


def forward(layers, x):
    functions = {
        "linear": lambda z: z,
        "relu": lambda z: np.maximum(z, 0),
        "tanh": np.tanh,
        "softsign": lambda z: z / (1 + abs(z)),
    }
    functions["sigmoid"] = lambda z: 1 / (1 + np.exp(-z))
    functions["softmax"] = lambda z: np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
    for weights, bias, activation in layers:
        x = functions[activation](x @ weights + bias)
    return x


def swapped_activation(folder, sound, faulty, outputs=1, rows=400, seed=5):
    """Write a network with the activations `faulty`, and tests that one with `sound` passes."""
    random = np.random.default_rng(seed)
    sizes = [(4, 8), (8, 6), (6, outputs)]
    arrays = [(random.normal(size=size), random.normal(size=size[1]) / 4) for size in sizes]
    right, wrong = (
        [(*pair, a) for pair, a in zip(arrays, names, strict=True)] for names in (sound, faulty)
    )
    inputs = random.normal(size=(rows, 4))
    (folder / "model.h5").write_bytes(dense_network_file(wrong))
    return folder / "model.h5", inputs, forward(right, inputs)


def lender(folder, bias=15.0):
    """Write a network in which only neuron 2 of the first layer reads sex, with a table."""
    first = np.array([[0.1, 0, 0.02, 0.05], [0, 0.1, 0, 0.05], [0, 0, bias / 10, 0]])
    layers = [
        (first, np.zeros(4), "relu"),
        (np.array([[0.8], [-1], [1], [0.0]]), [-bias / 20], "sigmoid"),
    ]
    random = np.random.default_rng(0)
    income, debt = random.integers(101, size=(2, 1500))
    male = random.integers(2, size=1500)
    table = pd.DataFrame(
        {"income": income, "debt": debt, "sex": np.array(["female", "male"])[male]}
    )
    table["loan"] = np.where(income - debt + random.normal(0, 5, 1500) > 0, "approved", "refused")
    files = {
        "model": folder / "lender.h5",
        "data": folder / "people.csv",
        "schema": folder / "people.toml",
    }
    files["model"].write_bytes(dense_network_file(layers))
    table.to_csv(files["data"], index=False)
    files["schema"].write_text(SCHEMA)
    flipped = np.not_equal(
        *(forward(layers, np.c_[income, debt, np.full(1500, sex)]) > 0.5 for sex in (0, 1))
    )
    return files, int(flipped.sum())
