"""Opens an XGBoost file (JSON or UBJSON), a Booster, or one of its scikit-learn wrappers."""

import json
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError
from butfor._core.formats.bare import reading
from butfor._core.formats.boosters import MAX_MODEL_BYTES, Predictor, import_library
from butfor._core.formats.flow import Flow, Head
from butfor._core.formats.opened import Opened
from butfor._core.formats.releases import Origin
from butfor._core.formats.tabular import Native, Tabular
from butfor._core.formats.xgboost import ubjson
from butfor._core.formats.xgboost.booster import XGBoost
from butfor._core.formats.xgboost.integrity import check_document, origin_of, wrapper_of
from butfor._core.graph.activations import Activation
from butfor._core.runtime.files import decode, read_bytes

_WHAT = "XGBoost model"
_parsed = lru_cache(maxsize=1)(ubjson.loads)  # a pipeline is surveyed, and then translated


def open_file(path: Path, trust: bool) -> Opened:
    content = read_bytes(path, MAX_MODEL_BYTES)
    with reading(path, _WHAT):
        binary = content[:2] in (b"{L", b"{i", b"{U")
        if not binary:
            content = decode(content).strip().encode()
        document = ubjson.loads(content) if binary else json.loads(content)
        origin = origin_of(document)
    with origin.reading():
        with reading(path, _WHAT):
            check_document(document)
            linear = document["learner"]["gradient_booster"].get("model", {})
            if "weights" in linear and "boosted_rounds" not in linear and not binary:
                # Without this key, which came in 1.4, XGBoost takes the model for untrained.
                linear["boosted_rounds"] = 1
                content = json.dumps(document).encode()
        return _open(str(path), XGBoost(document, wrapper_of(document)), origin, content)


def open_object(booster: Any, name: str) -> Opened:
    content = bytes(booster.save_raw("ubj"))
    document = ubjson.loads(content)
    return _open(name, XGBoost(document, {}), origin_of(document), content)


def from_estimator(estimator: Any) -> XGBoost:
    document = _parsed(bytes(estimator.get_booster().save_raw("ubj")))
    return XGBoost(document, {"type": type(estimator).__name__, "missing": estimator.missing})


def _open(name: str, model: XGBoost, origin: Origin, content: bytes) -> Opened:
    with reading(name, _WHAT):
        inputs, classes = model.inputs, model.classes

    def translate(flow: Flow) -> Head:
        return model.translate(flow, flow.start, "the XGBoost model")

    def load(reason: str | None) -> Native | None:
        if (xgboost := import_library("xgboost", origin, reason)) is None:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # that an older version wrote it
                booster = xgboost.Booster(model_file=bytearray(content))
        except ValueError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{name}: XGBoost cannot load it: {cause}") from error

        def predict(table: pd.DataFrame, margins: bool = False) -> Any:
            given = table if booster.feature_names else table.to_numpy(np.float64)
            return booster.predict(
                xgboost.DMatrix(given, missing=model.missing, enable_categorical=True),
                output_margin=margins,
                iteration_range=(0, model.rounds),
            )

        predictor = Predictor(predict, classes)
        if model.objective == "multi:softmax":  # which predicts the class, and no probability
            softmax = Activation("softmax").apply
            predictor = Predictor(lambda table: softmax(predict(table, True)), classes, predict)
        return Native(f"XGBoost {xgboost.__version__}", predictor)

    opened = Tabular(name, inputs, classes, translate, load).open()
    return origin.vouch(opened, model.disputed)
