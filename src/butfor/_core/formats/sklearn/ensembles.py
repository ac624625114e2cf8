"""The graphs of estimators that join others: votes, and calibrated classifiers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from butfor._core.formats.flow import Flow, Head, Matrix
from butfor._core.formats.sklearn.kinds import unsupported
from butfor._core.formats.sklearn.transformers import within
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Bin, Concatenate, Select
from butfor._core.graph.decision import Argmax, Threshold, Tolerance, logit
from butfor._core.graph.dense import Add
from butfor._core.graph.warps import Warp

Predict = Callable[[Flow, Any, Matrix, str], Head]


def voting(predict: Predict, flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    names = [name for name, member in step.estimators if member != "drop"]
    heads = [
        predict(flow, member, matrix, within(source, name))
        for name, member in zip(names, step.estimators_, strict=True)
    ]
    weights = np.array(step._weights_not_none or [1] * len(heads), np.float64)
    if not hasattr(step, "classes_"):
        node = _sum(flow, [head.node for head in heads], weights, source)
        return Head(_by(flow, "divide", weights.sum(), node, source), Tolerance(0.0), "predict")
    if step.voting == "soft":
        if any(head.method != "predict_proba" for head in heads):
            raise unsupported(step, source, "a member's probability is not opened up")
        node = _sum(flow, [_of_each(flow, head.node, source) for head in heads], weights, source)
        return Head(_by(flow, "divide", weights.sum(), node, source), Argmax(), "predict_proba")
    if len(step.classes_) > 2:
        raise unsupported(step, source, "it counts votes for more than two classes")

    def votes(predictor: Any, table: Any) -> Any:
        cast = np.asarray(predictor.transform(table))
        return np.column_stack([(1 - cast) @ weights, cast @ weights])

    ballots = [_of_each(flow, _ballot(flow, head, source), source) for head in heads]
    return Head(_sum(flow, ballots, weights, source), Argmax(), votes)


def _by(flow: Flow, kind: Any, constant: float, node: int, source: str) -> int:
    return flow.add(Arithmetic(kind, np.array([constant])), node, source)


def _sum(flow: Flow, nodes: Sequence[int], weights: Sequence[float] | Any, source: str) -> int:
    doubles = [flow.cast(node, np.float64, source) for node in nodes]
    terms = [
        node if weight == 1 else _by(flow, "multiply", weight, node, source)
        for node, weight in zip(doubles, weights, strict=True)
    ]
    return flow.builder.add(Add(), terms, source)


def _of_each(flow: Flow, node: int, source: str) -> int:
    """Return a column for each class. Both of two are kept, since their sums round apart."""
    if len(flow.lanes(node)) > 1:
        return node
    rest = _by(flow, "add", 1.0, _by(flow, "multiply", -1.0, node, source), source)
    return flow.builder.add(Concatenate(), [rest, node], source)


def _ballot(flow: Flow, head: Head, source: str) -> int:
    """Return a column that is 1 where a member gives the second class, and else 0."""
    rule = head.rule
    node = flow.builder.nodes[head.node].inputs[0] if rule.on_logits else head.node
    *first, last = (flow.gather([lane], source) for lane in flow.lanes(node))
    cut, inclusive = 0.0, False
    if isinstance(rule, Threshold):
        cut, inclusive = logit(rule.cut) if rule.on_logits else rule.cut, rule.inclusive
    else:
        last = _sum(flow, [*first, last], [-1.0, 1.0], source)
    edge = cut if inclusive else np.nextafter(cut, np.inf)
    return flow.add(Bin(np.array([edge])), last, source)


def calibrated(predict: Predict, flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    if len(step.classes_) > 2:
        raise unsupported(step, source, "it has more than two classes")
    folds, nodes = step.calibrated_classifiers_, []
    for fold in folds:
        head = predict(flow, fold.estimator, matrix, within(source, "estimator"))
        margin = hasattr(fold.estimator, "decision_function")  # which it prefers
        node = _margin(flow, head) if margin else head.node
        if node is None or not (margin or head.method == "predict_proba"):
            raise unsupported(step, source, "the score that it calibrates is not opened up")
        if len(flow.lanes(node)) > 1:
            node = flow.add(Select((1,)), node, source)
        nodes.append(_calibration(flow, fold, node, margin, len(folds) == 1, source))
    if len(nodes) == 1:
        return Head(nodes[0], Threshold(), "predict_proba")
    total = _sum(flow, [_of_each(flow, node, source) for node in nodes], [1] * len(nodes), source)
    return Head(_by(flow, "divide", len(nodes), total, source), Argmax(), "predict_proba")


def _margin(flow: Flow, head: Head) -> int | None:
    """Return the node that a classifier's decision_function gives."""
    nodes = flow.builder.nodes
    if head.method == "decision_function":
        return head.node
    if nodes[head.node].operation.name != "sigmoid":
        return None
    (logits,) = nodes[head.node].inputs
    # A booster may have a slope for its sigmoid, which its margin lacks.
    return nodes[logits].inputs[0] if isinstance(nodes[logits].operation, Arithmetic) else logits


def _calibration(flow: Flow, fold: Any, node: int, margin: bool, alone: bool, source: str) -> int:
    (curve,) = fold.calibrators
    squashed = isinstance(flow.builder.nodes[node].operation, Activation)
    if fold.method == "isotonic":
        node = flow.cast(node, curve.X_thresholds_.dtype, source)
        return flow.add(Warp("isotonic", (curve.X_thresholds_, curve.y_thresholds_)), node, source)
    if fold.method == "temperature" and not margin:
        return flow.add(Warp("tempered", (float(curve.beta_),)), node, source)
    slope, shift = (
        (2 * curve.beta_, 0.0) if fold.method == "temperature" else (-curve.a_, -curve.b_)
    )
    node = flow.cast(node, np.result_type(flow.dtype(node), slope), source)
    if squashed and alone:  # no prover takes two sigmoids in a row, but they see through a warp
        return flow.add(Warp("platt", (float(slope), float(shift))), node, source)
    node = _by(flow, "add", shift, _by(flow, "multiply", slope, node, source), source)
    return flow.activate("sigmoid", node, source)
