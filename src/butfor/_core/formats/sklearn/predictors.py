"""The graph of each estimator that ends a pipeline."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from butfor._core.formats.flow import Flow, Head, Matrix
from butfor._core.formats.sklearn import ensembles, kinds, trees
from butfor._core.formats.sklearn.binning import binned
from butfor._core.formats.sklearn.kinds import kind, unsupported
from butfor._core.formats.sklearn.transformers import transform, within
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.dense import Dense

_LOGISTIC = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")
_MARGINS = (
    "SGDClassifier", "LinearSVC", "RidgeClassifier", "RidgeClassifierCV", "Perceptron",
    "PassiveAggressiveClassifier",
)  # fmt: skip
_REGRESSIONS = (
    "LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV",
    "Lars", "LarsCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "BayesianRidge", "ARDRegression",
    "HuberRegressor", "QuantileRegressor", "TheilSenRegressor", "SGDRegressor", "LinearSVR",
    "PoissonRegressor", "GammaRegressor", "TweedieRegressor",
)  # fmt: skip
_FORESTS = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
_ACTIVATIONS = {"identity": None, "logistic": "sigmoid"}  # the others have the same names


def predict(flow: Flow, step: Any, matrix: Matrix, source: str = "") -> Head:
    """Add a predictor to the graph, or raise UnsupportedError."""
    step = kinds.unwrapped(step)
    if kind(step) == "Pipeline":
        *before, (name, last) = kinds.steps(step)
        for part_name, part in before:
            matrix = transform(flow, part, matrix, within(source, part_name))
        return predict(flow, last, matrix, within(source, name))
    if kind(step) in kinds.THRESHOLDS:
        return _thresholded(flow, step, matrix, source)
    source = source or type(step).__name__
    if boosted := kinds.booster(step):
        if kind(step) == "LGBMClassifier" and callable(step.objective):
            raise unsupported(step, source, "it has an objective of its own")
        if kind(step) == "LGBMClassifier" and step.get_params().get("pred_early_stop"):
            raise unsupported(step, source, "it stops its predictions early")
        return boosted.translate(flow, matrix, source)
    if (rule := _RULES.get(kind(step) or "")) is None:
        raise unsupported(step, source)
    return rule(flow, step, matrix, source)


def _dense(flow: Flow, node: int, weights: Any, bias: Any, source: str) -> int:
    dtype = np.result_type(flow.dtype(node), weights.dtype)
    bias = np.resize(np.asarray(bias, dtype), weights.shape[1])
    layer = Dense(np.ascontiguousarray(weights, dtype), bias)
    return flow.add(layer, flow.cast(node, dtype, source), source)


def _linear(flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    weights = step.coef_.toarray() if scipy.sparse.issparse(step.coef_) else step.coef_
    weights = np.atleast_2d(weights).T
    node = _dense(flow, flow.gather(matrix.lanes, source), weights, step.intercept_, source)
    if not hasattr(step, "classes_"):
        logged = (
            type(getattr(getattr(step, "_base_loss", None), "link", None)).__name__ == "LogLink"
        )
        return Head(
            flow.activate("exponential" if logged else None, node, source),
            Tolerance(0.0),
            "predict",
        )
    # Before scikit-learn 1.8 these options gave other probabilities, for the same decisions.
    style = getattr(step, "multi_class", None)
    if weights.shape[1] > 1:
        if kind(step) in _LOGISTIC and style != "ovr" and step.solver != "liblinear":
            node = flow.activate("softmax", node, source)
            return Head(node, Argmax(on_logits=True), "predict_proba")
        return Head(node, Argmax(), "decision_function")
    logistic = kind(step) in _LOGISTIC or getattr(step, "loss", None) == "log_loss"
    if logistic and style != "multinomial":
        node = flow.activate("sigmoid", node, source)
        return Head(node, Threshold(on_logits=True), "predict_proba")
    if hasattr(step, "predict_proba"):  # a threshold would be taken for one on that probability
        raise unsupported(step, source, "its probability is not a sigmoid of its score")
    return Head(node, Threshold(0.0), "decision_function")


def _network(flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    node = flow.gather(matrix.lanes, source)
    functions = [*[step.activation] * (len(step.coefs_) - 1), step.out_activation_]
    for depth, layer in enumerate(zip(step.coefs_, step.intercepts_, functions, strict=True)):
        weights, bias, function = layer
        name = within(source, f"layer_{depth}")
        node = _dense(flow, node, weights, bias, name)
        node = flow.activate(_ACTIVATIONS.get(function, function), node, name)
    if not hasattr(step, "classes_"):
        return Head(node, Tolerance(0.0), "predict")
    return Head(node, Argmax() if len(step.classes_) > 2 else Threshold(), "predict_proba")


def _thresholded(flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    """The positive class, which need not be the second, wins at or above the threshold."""
    inner = kinds.thresholded(step)
    head = predict(flow, inner, matrix, source)
    method = step.response_method
    if method == "auto":
        method = "predict_proba" if hasattr(inner, "predict_proba") else "decision_function"
    if method != head.method:
        raise unsupported(step, source, f"its threshold is on {method}")
    if kind(step) == "TunedThresholdClassifierCV":
        cut, positive = step.best_threshold_, step._curve_scorer._get_pos_label()
    else:
        usual = 0.5 if method == "predict_proba" else 0.0
        cut, positive = usual if step.threshold == "auto" else step.threshold, step.pos_label
    second = positive is None or positive == inner.classes_[1]
    if method == "decision_function":
        return replace(head, rule=Threshold(float(cut if second else -cut), inclusive=second))
    if not second and flow.builder.nodes[head.node].shape != (1,):
        raise unsupported(step, source, "its threshold is on the first class of a forest")
    wins = (lambda p: p >= cut) if second else (lambda p: 1 - p < cut)
    return replace(head, rule=Threshold(_least(wins, flow.dtype(head.node)), inclusive=True))


def _scorecard(flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    metrics = {"metric_special": step._metric_special, "metric_missing": step._metric_missing}
    matrix = binned(flow, step.binning_process_, matrix, within(source, "binning"), **metrics)
    return predict(flow, step.estimator_, matrix, within(source, "estimator"))


def _least(wins: Callable[[Any], Any], dtype: np.dtype[Any]) -> float:
    """Return the least probability that wins, as the model's own precision rounds the test."""

    def probability(bits: int) -> Any:  # floats from 0 upward are in the order of their bits
        return np.array([bits], f"u{dtype.itemsize}").view(dtype)

    count = int(np.ones(1, dtype).view(f"u{dtype.itemsize}")[0]) + 1
    first = bisect_left(range(count), True, key=lambda bits: bool(wins(probability(bits))[0]))
    return float(probability(first)[0])


_RULES: dict[str, Callable[[Flow, Any, Matrix, str], Head]] = {
    **dict.fromkeys((*_LOGISTIC, *_MARGINS, *_REGRESSIONS), _linear),
    **dict.fromkeys(("MLPClassifier", "MLPRegressor"), _network),
    **{name + task: trees.forest for name in _FORESTS for task in ("Classifier", "Regressor")},
    "GradientBoostingClassifier": trees.gradient_boosting,
    "GradientBoostingRegressor": trees.gradient_boosting,
    **dict.fromkeys(kinds.HISTOGRAMS, trees.histogram_boosting),
    **dict.fromkeys(("VotingClassifier", "VotingRegressor"), partial(ensembles.voting, predict)),
    "Scorecard": _scorecard,
    "CalibratedClassifierCV": partial(ensembles.calibrated, predict),
}
