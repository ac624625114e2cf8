"""What kind of estimator a step is, and the parts of those that hold others."""

from collections.abc import Iterator
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.formats.boosters import Booster
from butfor._core.graph import warps

ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
WARPS = ("PowerTransformer", "QuantileTransformer")
SELECTORS = (
    "VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFromModel", "SelectFpr",
    "SelectFdr", "SelectFwe", "GenericUnivariateSelect", "SequentialFeatureSelector",
    "RFE", "RFECV",
)  # fmt: skip
THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
HISTOGRAMS = ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")
# Classes of other libraries, by the kind that they predict as.
_KIN = {
    ("imblearn", "Pipeline"): "Pipeline",
    ("imblearn", "BalancedRandomForestClassifier"): "RandomForestClassifier",
    ("fairlearn", "GridSearch"): "GridSearch",
    ("optbinning", "BinningProcess"): "BinningProcess",
    ("optbinning", "Scorecard"): "Scorecard",
}
_METHODS = ("predict", "predict_proba", "decision_function", "transform")


def kind(step: Any) -> str | None:
    """Name a step's class, if it is a library's own. A subclass may compute anything."""
    if step is None or isinstance(step, str):
        return "passthrough"
    library, name = type(step).__module__.partition(".")[0], type(step).__name__
    if any(method in getattr(step, "__dict__", ()) for method in _METHODS):
        return None
    if library not in _LIBRARIES:
        return _KIN.get((library, name))
    return "passthrough" if name == "FunctionTransformer" and step.func is None else name


def unwrapped(step: Any) -> Any:
    """Return the estimator that does the work of a search, or of a frozen one."""
    while (name := kind(step)) in (*_SEARCHES, "FrozenEstimator", "GridSearch"):
        if name == "GridSearch":
            step = step.predictors_[step.best_idx_]
        else:
            step = step.estimator if name == "FrozenEstimator" else step.best_estimator_
    return step


def steps(pipeline: Any) -> list[tuple[str, Any]]:
    """Return a pipeline's steps by name, less the samplers, which act only in training."""
    skips = type(pipeline).__module__.startswith("imblearn")
    return [own for own in pipeline.steps if not (skips and hasattr(own[1], "fit_resample"))]


def warp_of(step: Any) -> str | None:
    """Name the monotone function of NumPy that a FunctionTransformer applies, if it is one."""
    function = step.func if kind(step) == "FunctionTransformer" and not step.kw_args else None
    name = getattr(function, "__name__", "")
    return name if name in warps.WARPS and function is warps.WARPS[name] else None


def members(step: Any) -> list[Any]:
    """Return the estimators of an ensemble that each get the whole table."""
    name = kind(step) or ""
    if name == "CalibratedClassifierCV":
        return [fold.estimator for fold in step.calibrated_classifiers_]
    if name.startswith(("Voting", "Stacking", "OneVsRest")):
        return list(step.estimators_)
    return [step.regressor_] if name == "TransformedTargetRegressor" else []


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
