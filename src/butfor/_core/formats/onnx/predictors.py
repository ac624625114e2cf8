"""The rules for the predictors of ai.onnx.ml, and for what happens to their labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto

from butfor._core.formats.onnx.encoders import mapping
from butfor._core.formats.onnx.layout import cast
from butfor._core.formats.onnx.step import Label, Step, Stream
from butfor._core.formats.onnx.trees import Forest, add_trees, always_scored, read_forest
from butfor._core.formats.steps import check_size
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Concatenate
from butfor._core.graph.decision import Argmax, Threshold
from butfor._core.graph.dense import Dense
from butfor._core.space.schema import Value

# The newer tree ensemble numbers its transforms.
_TRANSFORMS = {
    "NONE": None,
    "SOFTMAX": "softmax",
    "LOGISTIC": "sigmoid",
    0: None,
    1: "softmax",
    2: "sigmoid",
}


def class_labels(options: dict[str, Any]) -> tuple[Value, ...]:
    lists = [value for key, value in options.items() if key.startswith("classlabels_")]
    return tuple(next(filter(None, lists), ()))


def _input(step: Step, may_be_double: bool) -> int:
    x = step.stream(0, ("real", "whole"))
    keep = may_be_double and x.kind == "real"
    return step.arranged(x if keep else cast(step, x, np.float32), (0, 1))


def _transform(step: Step) -> str | None:
    if (name := step.options.get("post_transform", "NONE")) not in _TRANSFORMS:
        raise step.refuse(f"with the transform {name}")
    return _TRANSFORMS[name]


def _transformed(step: Step, node: int) -> int:
    return step.add(Activation(name), node) if (name := _transform(step)) else node


def _linear(step: Step) -> tuple[int, Dense]:
    node = _input(step, may_be_double=False)
    weights = np.array(step.options["coefficients"], np.float32).reshape(-1, *step.node(node).shape)
    bias = np.array(step.options.get("intercepts", [0] * len(weights)), np.float32)
    return node, Dense(np.ascontiguousarray(weights.T), bias)


def _linear_regressor(step: Step) -> Stream:
    node, dense = _linear(step)
    return _regression(step, step.add(dense, node))


def _regression(step: Step, node: int) -> Stream:
    if step.node(node).shape == (1,) and _transform(step):
        raise step.refuse("with a transform of its one score, which ONNX Runtime leaves out")
    return Stream(_transformed(step, node), (0, 1))


def _linear_classifier(step: Step) -> list[Any]:
    (node, dense), classes = _linear(step), class_labels(step.options)
    if len(dense.bias) != len(classes):
        raise step.refuse("that does not score each class")
    scores = _transformed(step, step.add(dense, node))
    both = np.vstack([dense.weights, dense.bias])
    if len(classes) != 2 or _transform(step) == "softmax" or both.sum(axis=1).any():
        return _best_class(step, scores)
    # The first class scores the negative of the second, so the second alone decides.
    second = step.add(Dense(dense.weights[:, 1:].copy(), dense.bias[1:]), node)
    return [_binary_label(step, _transformed(step, second), 0.0), Stream(scores, (0, 1))]


def _best_class(step: Step, scores: int) -> list[Any]:
    """ONNX Runtime takes the label from the scores before their transform."""
    rule, classes = Argmax(on_logits=bool(_transform(step))), class_labels(step.options)
    return [Label(scores, rule, classes, step.proto.output[1]), Stream(scores, (0, 1))]


def _binary_label(step: Step, node: int, raw_cut: float) -> Label:
    rule = Threshold(on_logits=True) if _transform(step) else Threshold(raw_cut)
    return Label(node, rule, class_labels(step.options), step.proto.output[1])


def _summed_trees(step: Step, forest: Forest, outputs: int) -> int:
    node = add_trees(step, _input(step, may_be_double=True), forest, *check_size((outputs,)))
    base = np.asarray(step.options.get("base_values", ()), step.node(node).dtype)
    if base.size not in (0, outputs):
        raise step.refuse("that does not have one base value for each score")
    return step.add(Arithmetic("add", base), node) if base.any() else node  # it is added last


def _tree_regressor(step: Step) -> Stream:
    forest = read_forest(step, "target")
    scores = _regression(step, _summed_trees(step, forest, step.options["n_targets"]))
    return scores if step.proto.op_type == "TreeEnsemble" else cast(step, scores, np.float32)


def _tree_classifier(step: Step) -> list[Any]:
    classes, options = class_labels(step.options), step.options
    forest, based = read_forest(step, "class"), len(options.get("base_values", ()))
    scored = always_scored(forest)
    if len(classes) != 2:
        # A class that no leaf scores cannot win, though its score is given as 0. Beside scores that
        # are all above 0, that comes to the same.
        some_leaf = any(all(n.weights for n in tree if n.mode == "LEAF") for tree in forest)
        positive = some_leaf and min(options["class_weights"]) > 0
        if not (based or positive or len(scored) == len(classes)):
            raise step.refuse("whose leaves score only some of the classes")
        return _best_class(step, _transformed(step, _summed_trees(step, forest, len(classes))))
    # A binary ensemble files the second class's score under id 0. ONNX Runtime takes it for a
    # probability if no leaf is negative, and else for a margin.
    is_probability = min(options["class_weights"]) >= 0
    unusual = any(options["class_ids"]) or based > 1 or (based and not scored)
    if unusual or _transform(step) not in ((None,) if is_probability else (None, "sigmoid")):
        raise step.refuse("of two classes, in a form that ONNX leaves open")
    score = _transformed(step, _summed_trees(step, forest, 1))
    first = step.add(Arithmetic("multiply", np.asarray(-1, step.node(score).dtype)), score)
    if is_probability or _transform(step):
        first = step.add(Arithmetic("add", np.asarray(1, step.node(score).dtype)), first)
        step.reading.complements[first] = score
    both = Stream(step.add(Concatenate(), [first, score]), (0, 1))
    return [_binary_label(step, score, 0.5 if is_probability else 0.0), both]


def argmax(step: Step) -> Label:
    x = step.numbers()
    if step.options.get("select_last_index") or step.axis(x, step.options.get("axis", 0)) != 1:
        raise step.refuse("that does not take the first of the best classes")
    position = step.arranged(x, (0, 1))
    node, classes = step.node(position), tuple(range(step.node(position).shape[0]))
    pair = isinstance(node.operation, Concatenate) and len(classes) == len(node.inputs) == 2
    if pair and step.reading.complements.get(node.inputs[0]) == node.inputs[1]:
        # In floats too, p > 1 - p exactly where p > 0.5.
        return Label(node.inputs[1], Threshold(), classes, step.proto.input[0])
    return Label(position, Argmax(), classes, step.proto.input[0])


def relabel(step: Step, label: Label) -> Label:
    """Follow a label through a node that renames its classes or only reshapes it."""
    kind, classes = step.proto.op_type, label.classes
    if kind in ("ArrayFeatureExtractor", "Gather") and step.constant(0).ndim == 1:
        classes = tuple(step.constant(0)[np.array(classes)].tolist())
    elif kind == "LabelEncoder":
        keys, values = mapping(step)
        classes = tuple(values[keys.index(old) if old in keys else -1] for old in classes)
    elif kind == "Cast" and step.options["to"] == TensorProto.STRING:
        classes = tuple(map(str, classes))
    elif kind == "Cast" and step.options["to"] in (TensorProto.INT32, TensorProto.INT64):
        classes = tuple(map(int, classes))
    elif kind not in ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        raise step.refuse("of a class")
    if len(set(classes)) < len(classes):
        raise step.refuse("that merges classes")
    return replace(label, classes=classes)


PREDICTOR_RULES: dict[str, Callable[[Step], Any]] = {
    "LinearRegressor": _linear_regressor,
    "LinearClassifier": _linear_classifier,
    "TreeEnsemble": _tree_regressor,
    "TreeEnsembleRegressor": _tree_regressor,
    "TreeEnsembleClassifier": _tree_classifier,
}
