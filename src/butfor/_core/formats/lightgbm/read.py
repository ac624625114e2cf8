"""Opens a LightGBM text file, a Booster, or one of its scikit-learn wrappers."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.formats.bare import reading
from butfor._core.formats.boosters import MAX_MODEL_BYTES, Predictor, import_library
from butfor._core.formats.flow import Flow, Head
from butfor._core.formats.lightgbm.booster import LightGBM
from butfor._core.formats.opened import Opened
from butfor._core.formats.tabular import Native, Tabular
from butfor._core.runtime.files import read_text


def open_file(path: Path, trust: bool) -> Opened:
    return _open(str(path), read_text(path, MAX_MODEL_BYTES), None)


def open_object(booster: Any, name: str) -> Opened:
    return _open(name, booster.model_to_string(), booster)


def from_estimator(estimator: Any) -> LightGBM:
    """Read the rounds that `predict` uses: up to the best one, if training stopped early."""
    model = LightGBM.parse(estimator.booster_.model_to_string())
    return replace(model, classifies=type(estimator).__name__ == "LGBMClassifier")


def _open(name: str, text: str, live: Any) -> Opened:
    with reading(name, "LightGBM model"):
        model = LightGBM.parse(text)
        inputs, origin = model.inputs, model.origin
    classes = tuple(range(model.class_count))

    def translate(flow: Flow) -> Head:
        return model.translate(flow, flow.start, "the LightGBM model")

    def load(reason: str | None) -> Native | None:
        if (lightgbm := import_library("lightgbm", origin, reason)) is None:
            return None
        try:
            booster = live or lightgbm.Booster(model_str=model.text())
        except (lightgbm.basic.LightGBMError, ValueError) as error:
            raise InputError(f"{name}: LightGBM cannot load it: {error}") from error
        # A file does not say which minor release wrote it, so ask what this one kept of it.
        if origin.unknown and LightGBM.parse(booster.model_to_string()).origin != origin:
            if reason is None:
                return None
            raise InputError(f"holds {abridge(origin.unknown)}, which this LightGBM passes over.")
        predictor = Predictor(partial(booster.predict, verbose=-1), classes)
        return Native(f"LightGBM {lightgbm.__version__}", predictor)

    return origin.vouch(Tabular(name, inputs, classes, translate, load).open(), model.disputed)
