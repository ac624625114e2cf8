"""Opens a fitted scikit-learn estimator, which may be or end in a booster of another library."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.bare import reading
from butfor._core.formats.flow import Flow, Head
from butfor._core.formats.function import open_function
from butfor._core.formats.inputs import Feed, Inputs
from butfor._core.formats.opened import Opened
from butfor._core.formats.sklearn import kinds, predictors
from butfor._core.formats.sklearn.saved import check_leaves
from butfor._core.formats.sklearn.survey import check_encoders, survey
from butfor._core.formats.tabular import Native, Tabular
from butfor._core.space import sampling
from butfor._core.space.schema import Value

_PROBE_ROWS = 64
_LIBRARIES = {
    "sklearn": "scikit-learn", "xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost",
}  # fmt: skip
# What reading an estimator's attributes raises, where another version has laid them out otherwise.
_OTHER_LAYOUT = (AttributeError, LookupError, TypeError, ValueError)


def open_object(estimator: Any, name: str) -> Opened:
    with reading(name, "estimator"):
        _check_usable(estimator)
        check_leaves(estimator)
        classes = _classes(estimator)
        try:
            inputs = survey(estimator)
        except InputError:
            raise
        except _OTHER_LAYOUT:
            inputs = Inputs((), named=False)

    last = last_step(estimator)
    if not (classes or kinds.kind(last) or isinstance(last, RegressorMixin)):
        # Only its answers will show whether it gives classes or scores.
        return open_function(estimator, name, str(kinds.unsupported(last, "")), inputs)

    def translate(flow: Flow) -> Head:
        try:
            head = predictors.predict(flow, estimator, flow.start)
        except InputError:
            raise
        except _OTHER_LAYOUT as error:
            raise UnsupportedError(_unreadable(error)) from error
        if not inputs.columns:
            raise UnsupportedError("the estimator does not say which columns it reads")
        return head

    def arrange(table: pd.DataFrame) -> Any:
        numbers = all(isinstance(t, np.dtype) and t.kind in "fiub" for t in table.dtypes)
        as_array = inputs.columns and not inputs.named and numbers and not _has_names(estimator)
        return table.to_numpy(np.result_type(*table.dtypes)) if as_array else table

    def check(feed: Feed) -> None:
        rows = sampling.uniform(feed.schema, _PROBE_ROWS, np.random.default_rng(0))
        check_encoders(estimator, arrange(feed.table(rows)))

    native = Native(_library(estimator), estimator, arrange)
    return Tabular(name, inputs, classes, translate, lambda reason: native, check).open()


def _check_usable(estimator: Any) -> None:
    if not hasattr(estimator, "predict"):
        raise InputError(f"is a {type(estimator).__name__} that cannot predict.")
    try:
        if kinds.kind(estimator):
            check_is_fitted(estimator)
    except NotFittedError as error:
        raise InputError("is not fitted. Call its fit method first.") from error


def _classes(estimator: Any) -> tuple[Value, ...]:
    last = last_step(estimator)
    classes = getattr(estimator, "classes_", getattr(last, "classes_", ()))
    multilabel = getattr(getattr(last, "_label_binarizer", None), "y_type_", "").startswith(
        "multil"
    )
    perceptron = (kinds.kind(last) or "").startswith("MLP")  # whose outputs are its classes
    if multilabel or (getattr(last, "n_outputs_", 1) > 1 and not (perceptron and len(classes))):
        raise InputError("predicts several things at once, but a decision is one.")
    if len(classes) == 1:
        raise InputError(f"was trained on one class only, {np.asarray(classes).item()!r}.")
    return tuple(np.asarray(classes).tolist())


def last_step(step: Any) -> Any:
    step = kinds.unwrapped(step)
    if kinds.kind(step) in kinds.THRESHOLDS:
        return last_step(kinds.thresholded(step))
    if kinds.kind(step) == "Scorecard":
        return last_step(step.estimator_)
    return last_step(step.steps[-1][1]) if kinds.kind(step) == "Pipeline" else step


def _has_names(estimator: Any) -> bool:
    """XGBoost keeps even the labels 0, 1, 2 as names, and then insists on them."""
    return getattr(estimator, "feature_names_in_", None) is not None


def _library(estimator: Any) -> str:
    module = type(last_step(estimator)).__module__.partition(".")[0]
    module = module if module in _LIBRARIES else "sklearn"
    return f"{_LIBRARIES[module]} {sys.modules[module].__version__}"


def _unreadable(error: Exception) -> str:
    return f"butfor cannot read this estimator's parts ({type(error).__name__}: {error})"
