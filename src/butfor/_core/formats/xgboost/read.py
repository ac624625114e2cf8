"""Opens an XGBoost file (JSON or UBJSON), a Booster, or one of its scikit-learn wrappers."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError
from butfor._core.formats.bare import reading
from butfor._core.formats.boosters import MAX_MODEL_BYTES, Predictor, import_library
from butfor._core.formats.flow import Flow, Head
from butfor._core.formats.opened import Opened
from butfor._core.formats.tabular import Native, Tabular
from butfor._core.formats.xgboost import ubjson
from butfor._core.formats.xgboost.booster import XGBoost
from butfor._core.formats.xgboost.integrity import check_document
from butfor._core.graph.activations import Activation
from butfor._core.runtime.files import decode, read_bytes


def open_xgboost_file(path: Path) -> Opened:
    content = read_bytes(path, MAX_MODEL_BYTES)
    with reading(path, "XGBoost model"):
        binary = content[:2] in (b"{L", b"{i", b"{U")
        if not binary:
            content = decode(content).strip().encode()
        document = ubjson.loads(content) if binary else json.loads(content)
        check_document(document)
        learner = document["learner"]
        kind = json.loads(learner.get("attributes", {}).get("scikit_learn", "{}"))
        classifies = kind["_estimator_type"] == "classifier" if "_estimator_type" in kind else None
        model = XGBoost(learner, wrapped=bool(kind), classifies=classifies)
    return _open(str(path), model, content)


def open_xgboost_booster(booster: Any, name: str) -> Opened:
    content = bytes(booster.save_raw("ubj"))
    return _open(name, XGBoost(ubjson.loads(content)["learner"]), content)


def from_estimator(estimator: Any) -> XGBoost:
    return XGBoost(
        ubjson.loads(bytes(estimator.get_booster().save_raw("ubj")))["learner"],
        wrapped=True,
        classifies=type(estimator).__name__.endswith("Classifier"),
        missing=math.nan if estimator.missing is None else float(estimator.missing),
    )


def _open(name: str, model: XGBoost, content: bytes) -> Opened:
    with reading(name, "XGBoost model"):
        inputs, classes = model.inputs, tuple(range(model.class_count))

    def translate(flow: Flow) -> Head:
        return model.translate(flow, flow.start, "the XGBoost model")

    def load(reason: str | None) -> Native | None:
        if (xgboost := import_library("xgboost", reason)) is None:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # that an older version wrote it
                booster = xgboost.Booster(model_file=bytearray(content))
        except ValueError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{name}: XGBoost cannot load it: {cause}") from error
        gives_classes = model.objective == "multi:softmax"

        def scores(table: pd.DataFrame) -> Any:
            given = table if booster.feature_names else table.to_numpy(np.float64)
            answers = booster.predict(
                xgboost.DMatrix(given, enable_categorical=True),
                output_margin=gives_classes,
                iteration_range=(0, model.rounds),
            )
            return Activation("softmax").apply(answers) if gives_classes else answers

        return Native(f"XGBoost {xgboost.__version__}", Predictor(scores, bool(classes)))

    return Tabular(name, inputs, classes, translate, load).open()
