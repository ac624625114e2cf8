"""What kind of estimator a step is, and the parts of those that hold others."""

from collections.abc import Iterator
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.formats.boosters import Booster

ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
SELECTORS = (
    "VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFromModel", "SelectFpr",
    "SelectFdr", "SelectFwe", "GenericUnivariateSelect", "SequentialFeatureSelector",
    "RFE", "RFECV",
)  # fmt: skip
THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
HISTOGRAMS = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")
_METHODS = ("predict", "predict_proba", "decision_function", "transform")


def kind(step: Any) -> str | None:
    """Name a step's class, if it is a library's own. A subclass may compute anything."""
    if step is None or isinstance(step, str):
        return "passthrough"
    own = type(step).__module__.partition(".")[0] in _LIBRARIES
    if not own or any(method in getattr(step, "__dict__", ()) for method in _METHODS):
        return None
    name = type(step).__name__
    return "passthrough" if name == "FunctionTransformer" and step.func is None else name


def unwrapped(step: Any) -> Any:
    """Return the estimator that does the work of a search, or of a frozen one."""
    while kind(step) in (*_SEARCHES, "FrozenEstimator"):
        step = step.estimator if kind(step) == "FrozenEstimator" else step.best_estimator_
    return step


def thresholded(step: Any) -> Any:
    return step.estimator_ if hasattr(step, "estimator_") else step.estimator


def branches(step: Any) -> Iterator[tuple[str, Any, list[int]]]:
    """Yield the name, transformer and input columns of each part of a ColumnTransformer."""
    for name, part, _ in step.transformers_:
        columns = list(step._transformer_to_input_indices[name])
        if columns and not (isinstance(part, str) and part == "drop"):
            yield name, part, columns


def booster(step: Any) -> Booster | None:
    name = kind(step) or ""
    if name.startswith("XGB"):
        from butfor._core.formats.xgboost import read as xgboost

        return xgboost.from_estimator(step)
    if name.startswith("LGBM"):
        from butfor._core.formats.lightgbm import read as lightgbm

        return lightgbm.from_estimator(step)
    if name.startswith("CatBoost"):
        from butfor._core.formats.catboost import read as catboost

        return catboost.from_estimator(step)
    return None


def unsupported(step: Any, source: str, detail: str = "") -> UnsupportedError:
    name = type(step).__name__
    described = name if source in ("", name) else f"step {source!r} ({name})"
    return UnsupportedError(f"butfor cannot open up {described}{detail and f': {detail}'}")
