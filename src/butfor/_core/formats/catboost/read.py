"""Opens a CatBoost file (.cbm or JSON), or a live model."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from butfor._core.errors import InputError
from butfor._core.formats.bare import reading
from butfor._core.formats.boosters import MAX_MODEL_BYTES, import_library
from butfor._core.formats.catboost import binary, document
from butfor._core.formats.catboost.booster import CatBoost
from butfor._core.formats.flow import Flow, Head
from butfor._core.formats.function import open_function
from butfor._core.formats.opened import Opened
from butfor._core.formats.tabular import Native, Tabular
from butfor._core.runtime.files import decode, read_bytes

_WHAT = "CatBoost model"


def open_file(path: Path, trust: bool) -> Opened:
    content = read_bytes(path, MAX_MODEL_BYTES)
    with reading(path, _WHAT):
        if is_binary := content.startswith(binary.MAGIC):
            model = CatBoost(binary.parse(content))
        else:
            content = decode(content).strip().encode()
            model = CatBoost(document.parse(json.loads(content)))
        origin = model.origin
    with origin.reading(), reading(path, _WHAT):
        model.parts.check()

    @cache
    def load(reason: str | None) -> Native | None:
        if (catboost := import_library("catboost", origin, reason)) is None:
            return None
        live = catboost.CatBoostClassifier() if model.classes else catboost.CatBoostRegressor()
        with TemporaryDirectory() as folder:  # it gets the very bytes that were checked
            (copy := Path(folder, "model")).write_bytes(content)
            try:
                live.load_model(str(copy), "cbm" if is_binary else "json")
            except (catboost.CatBoostError, ValueError, LookupError) as error:
                raise InputError(f"{path}: CatBoost cannot load it: {error}") from error
        return Native(f"CatBoost {catboost.__version__}", live)

    return origin.vouch(_tabular(str(path), model, load).open())


def open_object(live: Any, name: str) -> Opened:
    import catboost

    with reading(name, _WHAT):
        model = from_estimator(live)
    if type(live).__module__ != "catboost.core" or {"predict", "predict_proba"} & vars(live).keys():
        return open_function(
            live, name, "it is a CatBoost model with code of its own", model.inputs
        )
    if type(live) is catboost.CatBoost:  # which predicts margins, whatever its loss
        model = replace(model, classifies=None)
        own = catboost.CatBoostClassifier() if model.classes else catboost.CatBoostRegressor()
        own._init_params["loss_function"] = model.loss
        live = own.load_model(blob=live._serialize_model())
    native = Native(f"CatBoost {catboost.__version__}", live)
    return _tabular(name, model, lambda reason: native).open()


def from_estimator(live: Any) -> CatBoost:
    if not live.is_fitted():
        raise InputError("is not fitted. Call its fit method first.")
    return CatBoost(binary.parse(bytes(live._serialize_model())), hasattr(live, "predict_proba"))


def _tabular(name: str, model: CatBoost, load: Any) -> Tabular:
    def translate(flow: Flow) -> Head:
        return model.translate(flow, flow.start, "the CatBoost model")

    with reading(name, _WHAT):
        return Tabular(name, model.inputs, model.classes, translate, load, stand_in=model.margins)
