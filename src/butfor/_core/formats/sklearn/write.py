"""Gives scikit-learn's trees new leaves, and its linear models new weights."""

from typing import Any

import numpy as np

from butfor._core.formats.edits import Edit, LinearEdit, TreeEdit
from butfor._core.formats.sklearn import kinds

SUFFIXES = ()  # it has no file of its own

_NO_SPLIT = -2


def takes(step: Any) -> bool:
    """Tell a linear model or an ensemble of trees from an estimator that only holds one."""
    name = kinds.kind(step) or ""
    ensembles = ("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
    return bool(name) and (name.startswith(ensembles) or bool({"coef_", "tree_"} & {*vars(step)}))


def apply(step: Any, edit: Edit) -> None:
    if isinstance(edit, LinearEdit):
        step.coef_ = edit.weights.reshape(step.coef_.shape).astype(step.coef_.dtype)
        step.intercept_ = step.intercept_ + np.array([edit.bias_change], step.coef_.dtype)
    elif kinds.kind(step) in kinds.HISTOGRAMS:
        for (predictor,), own in zip(step._predictors, edit, strict=True):
            _histogram_tree(predictor, own)
    else:
        members = np.ravel(np.array(getattr(step, "estimators_", [step]), object))
        for member, own in zip(members, edit, strict=True):
            _tree(member.tree_, own, getattr(step, "learning_rate", 1.0))


def _tree(tree: Any, edit: TreeEdit, learning_rate: float) -> None:
    state, new = tree.__getstate__(), edit.applied(tree.children_left, tree.children_right)
    nodes = state["nodes"][new.nodes]
    nodes["left_child"], nodes["right_child"] = new.left, new.right
    nodes["feature"][~new.split] = nodes["threshold"][~new.split] = _NO_SPLIT
    value = new.means(nodes["weighted_n_node_samples"]) / learning_rate
    for count in ("n_node_samples", "weighted_n_node_samples"):
        nodes[count] = new.summed(nodes[count])
    columns = [1 - value, value] if tree.value.shape[2] == 2 else [value]
    changed = {"nodes": nodes, "values": np.column_stack(columns)[:, None, :].copy()}
    tree.__setstate__(
        state | changed | {"node_count": len(nodes), "max_depth": len(new.levels) - 1}
    )


def _histogram_tree(predictor: Any, edit: TreeEdit) -> None:
    old = predictor.nodes
    new = edit.applied(np.where(old["is_leaf"], -1, old["left"].astype(np.intp)), old["right"])
    nodes = old[new.nodes]
    nodes["left"], nodes["right"] = np.maximum(new.left, 0), np.maximum(new.right, 0)
    nodes["value"], nodes["count"] = new.means(nodes["count"]), new.summed(nodes["count"])
    for depth, level in enumerate(new.levels):
        nodes["depth"][level] = depth
    predictor.nodes = nodes
