"""The graphs of scikit-learn's trees, forests and gradient boosting."""

from typing import Any

import numpy as np

from butfor._core.formats.flow import Flow, Head, Matrix
from butfor._core.formats.sklearn.kinds import kind, unsupported
from butfor._core.formats.sklearn.transformers import transform
from butfor._core.graph.columnwise import Arithmetic
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.graph import Tensor
from butfor._core.graph.trees import Tree, TreeEnsemble

_LINKS = {
    "IdentityLink": None,
    "LogLink": "exponential",
    "LogitLink": "sigmoid",
    "HalfLogitLink": "sigmoid",
    "MultinomialLogit": "softmax",
}


def forest(flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    """A tree or a forest. Two classes keep both scores: their sums round apart at a tie."""
    if getattr(step, "_preprocessor", None) is not None:  # since scikit-learn 1.10
        raise unsupported(step, source, "its trees split on categories")
    members = getattr(step, "estimators_", [step])
    trees = [_tree(member.tree_, member.tree_.value[:, 0]) for member in members]
    node = flow.cast(flow.gather(matrix.lanes, source), np.float32, source)
    node = flow.add(TreeEnsemble.of(trees, divisor=len(trees)), node, source)
    if hasattr(step, "classes_"):
        return Head(node, Argmax(), "predict_proba")
    return Head(node, Tolerance(0.0), "predict")


def gradient_boosting(flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    if not (isinstance(step.init_, str) or _is_constant(step.init_)):
        raise unsupported(step, source, f"it starts from a {type(step.init_).__name__}")

    base = step._raw_predict_init(np.zeros((1, len(matrix.lanes)), np.float32))[0]
    trees = [
        _tree(member.tree_, step.learning_rate * member.tree_.value[:, 0], output)
        for stage in step.estimators_
        for output, member in enumerate(stage)
    ]
    node = flow.cast(flow.gather(matrix.lanes, source), np.float32, source)
    node = flow.add(TreeEnsemble.of(trees, base), node, source)
    return _boosted(flow, step, node, source, tie_goes_up=True)


def _is_constant(start: Any) -> bool:
    dummy = kind(start) in ("DummyClassifier", "DummyRegressor")
    return dummy and start.strategy != "stratified"


def histogram_boosting(flow: Flow, step: Any, matrix: Matrix, source: str) -> Head:
    if (encoder := getattr(step, "_preprocessor", None)) is not None:
        # It puts the categories first, and its trees count columns in that order.
        categories = matrix.take(np.flatnonzero(step.is_categorical_).tolist())
        numbers = matrix.take(np.flatnonzero(~step.is_categorical_).tolist())
        coded = transform(flow, encoder.named_transformers_["encoder"], categories, source)
        matrix = Matrix([*coded.lanes, *numbers.lanes])
    trees = [
        _histogram_tree(predictor, output)
        for stage in step._predictors
        for output, predictor in enumerate(stage)
    ]
    node = flow.cast(flow.gather(matrix.lanes, source), np.float64, source)
    node = flow.add(TreeEnsemble.of(trees, step._baseline_prediction), node, source)
    return _boosted(flow, step, node, source, tie_goes_up=False)


def _boosted(flow: Flow, step: Any, node: int, source: str, *, tie_goes_up: bool) -> Head:
    link = type(step._loss.link).__name__
    if link not in _LINKS:
        raise unsupported(step, source, f"its loss has the link {link}")
    if link == "HalfLogitLink":
        node = flow.add(Arithmetic("multiply", np.array([2.0])), node, source)
    node = flow.activate(_LINKS[link], node, source)
    if not hasattr(step, "classes_"):
        return Head(node, Tolerance(0.0), "predict")
    binary = Threshold(inclusive=tie_goes_up, on_logits=True)
    return Head(node, Argmax(on_logits=True) if len(step.classes_) > 2 else binary, "predict_proba")


def _tree(tree: Any, value: Tensor, output: int = 0) -> Tree:
    return Tree(
        left=tree.children_left,
        right=tree.children_right,
        feature=tree.feature,
        threshold=tree.threshold,
        value=value,
        missing_left=tree.missing_go_to_left,
        output=output,
    )


def _histogram_tree(predictor: Any, output: int) -> Tree:
    """Its encoder has made every unknown category missing, so the rest go by their set alone."""
    nodes = predictor.nodes
    leaf = nodes["is_leaf"] > 0
    words = np.ascontiguousarray(predictor.raw_left_cat_bitsets, "<u4")
    sets = np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little")
    return Tree(
        left=np.where(leaf, -1, nodes["left"].astype(np.intp)),
        right=nodes["right"],
        feature=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        value=nodes["value"],
        missing_left=nodes["missing_go_to_left"],
        categories={
            node: np.flatnonzero(sets[nodes["bitset_idx"][node]]).tolist()
            for node in np.flatnonzero((nodes["is_categorical"] > 0) & ~leaf).tolist()
        },
        output=output,
    )
