"""Generated files to try each kind on. Each function returns the form that goes with them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from butfor._core.api import lending
from butfor._core.formats.keras.create import dense_network_file
from butfor._core.web.actions.context import ActionContext, Arguments
from butfor._core.web.forms import Record

_SCRIPT = """\
import keras
import numpy as np

model = keras.Sequential([
    keras.Input((2,)),
    keras.layers.Dense(4, activation="relu"),
    keras.layers.Dense(1, activation="softmax"),
])
model.compile("adam", "binary_crossentropy")
model.fit(np.load("inputs.npy"), np.load("targets.npy"), epochs=20)
"""


def log(context: ActionContext, given: Arguments) -> Record:
    rng, count = np.random.default_rng(0), 2_000
    races = ["White", "Black", "Hispanic", "Asian", "Declined"]
    table = pd.DataFrame(
        {
            "sex": rng.choice(["Female", "Male"], count),
            "race": rng.choice(races, count, p=[0.42, 0.2, 0.18, 0.15, 0.05]),
            "job": rng.choice(["Sales", "Warehouse", "Support"], count),
        }
    )
    table["score"] = rng.normal(60 - 5 * (table.race == "Black"), 12).round().astype(int)
    table["hired"] = np.where(table.score > 62, "Yes", "No")
    return {
        "data": context.write("applications.csv", table.to_csv(index=False)),
        "protected": ["sex", "race"],
        "unknown": {"race": ["Declined"]},
        "decision": "hired",
    }


def lender(context: ActionContext, given: Arguments) -> Record:
    lending.write_lender(Path(), seed=0)
    files = {"model": lending.MODEL, "data": lending.TABLE, "schema_file": lending.SCHEMA}
    return {key: context.output(name) for key, name in files.items()} | {
        "features": {"protected": ["sex"]}
    }


def refusals(context: ActionContext, given: Arguments) -> Record:
    form = lender(context, given)
    pd.read_csv(lending.TABLE, nrows=40).to_csv(lending.TABLE, index=False)
    return form | {"features": {"protected": ["sex", "age"]}}


def applicant(context: ActionContext, given: Arguments) -> Record:
    lender(context, given)
    case = {"format": 1, "title": "An applicant", "subject": lending.MODEL}
    case |= {"schema": lending.SCHEMA, "log": lending.TABLE, "row": 7}
    subject = context.write("lender-case.toml", tomli_w.dumps(case))
    question = {"expected": "approved", "inputs": {"income": {"mode": "any"}}}
    return {"files": list(context.outputs), "subject": subject, "question": question}


def scorecard(context: ActionContext, given: Arguments) -> Record:
    import skops.io
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    lending.write_lender(Path(), seed=0)
    table, words = pd.read_csv(lending.TABLE), ["sex", "housing"]
    people = table.drop(columns="loan")
    numbers = [name for name in people if name not in words]
    encode = make_column_transformer((OneHotEncoder(), words), (StandardScaler(), numbers))
    model = make_pipeline(encode, LogisticRegression()).fit(people, table.loan)
    return {
        "model": context.write("scorecard.skops", skops.io.dumps(model)),
        "data": context.output(lending.TABLE),
        "label": "loan",
        "features": {"protected": ["sex"]},
        "min_ratio": "0.95",
    }


def faulty_network(context: ActionContext, given: Arguments) -> Record:
    """A network that would tell the larger of two numbers, but for its last activation."""
    inputs = np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32)
    layers = [
        (np.array([[1.0, -1, 0, 0], [0, 0, 1, -1]]), np.zeros(4), "relu"),
        (np.array([[3.0], [-3], [-3], [3]]), np.zeros(1), "softmax"),
    ]
    form = {"model": context.write("network.h5", dense_network_file(layers)), "tests": "arrays"}
    for name, array in {"inputs": inputs, "targets": 1 * (inputs[:, 0] > inputs[:, 1])}.items():
        np.save(content := io.BytesIO(), array)
        form[name] = context.write(f"{name}.npy", content.getvalue())
    return form | {"source": context.write("train.py", _SCRIPT)}


def screener(context: ActionContext, given: Arguments) -> Record:
    """A screener that learned from past decisions, which asked more years of women."""
    import skops.io
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    texts, past, invited = [], [], []
    for job in ("nurse", "driver", "teacher", "cook"):
        for years in range(10, 20):
            text = f"has worked as a {job} for {years} years, and has good references."
            texts.append(f"{{name}}\nShe {text}")
            past += [f"She {text}", f"He {text}"]
            invited += ["yes" if years >= least else "no" for least in (16, 14)]
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=10)).fit(past, invited)
    return {
        "model": context.write("screener.skops", skops.io.dumps(model)),
        "data": context.write("cvs.csv", pd.DataFrame({"cv": texts}).to_csv(index=False)),
        "text": "cv",
        "protected": ["sex", "race"],
    }
