"""Checks an XGBoost document: its keys, and each size and index, which XGBoost follows blindly."""

import json
from typing import Any

import numpy as np

from butfor._core.errors import InputError
from butfor._core.formats.boosters import MAX_INPUTS, MAX_OUTPUTS, indices_below, must
from butfor._core.formats.releases import Origin, keys, unknown_keys
from butfor._core.graph.trees import MAX_CATEGORY

_NONE = 2**31 - 1  # the parent of a root, and the feature of a node that was pruned
_PER_NODE = ("left_children", "right_children", "parents", "split_indices", "default_left")

_NEWEST_KNOWN = (3, 5)
_TREE = keys(
    """id left_children right_children parents split_indices default_left split_conditions
    split_type categories categories_nodes categories_segments categories_sizes base_weights
    leaf_weights loss_changes sum_hessian leaf_child_counts""",
    tree_param=keys("num_nodes num_feature num_deleted size_leaf_vector"),
)
_MODEL = keys(
    "tree_info iteration_indptr weight_drop weights boosted_rounds",
    gbtree_model_param=keys("num_trees num_parallel_tree size_leaf_vector"),
    trees=_TREE,
    cats=keys("feature_segments sorted_idx", enc=keys("offsets type utf8_bytes values")),
)
_DOCUMENT = keys(
    "version",
    learner=keys(
        "attributes feature_names feature_types",
        learner_model_param=keys("base_score boost_from_average num_class num_feature num_target"),
        gradient_booster=keys("name weight_drop", model=_MODEL, gbtree=keys("name", model=_MODEL)),
        objective=keys(
            """name aft_loss_param expectile_loss_param lambda_rank_param lambdarank_param ti+ tj-
            poisson_regression_param pseduo_huber_param pseudo_huber_param quantile_loss_param
            tweedie_regression_param""",
            reg_loss_param=keys("scale_pos_weight"),
            softmax_multiclass_param=keys("num_class"),
        ),
    ),
)


def origin_of(document: dict[str, Any]) -> Origin:
    if "learner" not in document:
        raise InputError("is JSON, but not a model as XGBoost's save_model writes it.")
    major, minor, _ = map(int, document["version"])
    unknown = [*unknown_keys(document, _DOCUMENT)]
    if major >= 2:
        unknown += wrapper_of(document).keys() - {"_estimator_type"}
    return Origin("XGBoost", (major, minor), _NEWEST_KNOWN, tuple(sorted(set(unknown))))


def wrapper_of(document: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that a scikit-learn wrapper saved with its model."""
    return dict(json.loads(document["learner"].get("attributes", {}).get("scikit_learn", "{}")))


def tree_weights(booster: dict[str, Any]) -> list[float]:
    """Return each tree's factor. Dart keeps them beside its model, or from 3.4 on inside it."""
    model = booster.get("gbtree", booster)["model"]
    stored = list(booster.get("weight_drop", model.get("weight_drop", ())))
    must(len(stored) in (0, len(model["trees"])), "weight_drop")
    return stored or [1.0] * len(model["trees"])


def category_bytes(stored: dict[str, Any]) -> Any:
    """Return what a column's categories are stored as. XGBoost 3.5 renamed that of texts."""
    return stored["utf8_bytes" if "utf8_bytes" in stored else "values"]


def check_document(document: dict[str, Any]) -> None:
    """Raise InputError, or what indexing a wrong structure raises, unless the model is whole."""
    must(len(document["version"]) == 3, "its version")
    learner = document["learner"]
    stated, booster = learner["learner_model_param"], learner["gradient_booster"]
    columns = int(stated["num_feature"])
    outputs = max(1, int(stated["num_class"]), int(stated.get("num_target", 1)))
    if not (0 < columns <= MAX_INPUTS and outputs <= MAX_OUTPUTS):
        raise InputError(
            f"must have 1 to {MAX_INPUTS:,} inputs, and up to {MAX_OUTPUTS:,} outputs."
        )
    for key in ("feature_names", "feature_types"):
        must(len(learner.get(key, ())) in (0, columns), key)
    classes = learner["objective"].get("softmax_multiclass_param", {"num_class": outputs})
    must(int(classes["num_class"]) == outputs, "num_class")
    if booster["name"] == "gblinear":
        must(len(booster["model"]["weights"]) == (columns + 1) * outputs, "weights")
        return
    must(booster["name"] == ("dart" if "gbtree" in booster else "gbtree"), "the booster's name")
    model = booster.get("gbtree", booster)["model"]
    _check_ensemble(model, outputs)
    tree_weights(booster)
    if "cats" in model:
        _check_names(model["cats"], columns)
    for number, tree in enumerate(model["trees"]):
        must(tree["id"] == number, "a tree's id")
        _check_tree(tree, columns, outputs)


def _check_ensemble(model: dict[str, Any], outputs: int) -> None:
    stated, count = model["gbtree_model_param"], len(model["trees"])
    must(int(stated["num_trees"]) == count == len(model["tree_info"]), "num_trees")
    must(0 < int(stated.get("num_parallel_tree", 1)) <= max(1, count), "num_parallel_tree")
    must(indices_below(model["tree_info"], outputs), "tree_info")
    must(_rises_to(model.get("iteration_indptr", (0, count)), count), "iteration_indptr")


def _check_names(cats: dict[str, Any], columns: int) -> None:
    must(len(cats["enc"]) in (0, columns), "enc")
    sizes = []
    for stored in cats["enc"]:
        offsets, count = stored.get("offsets"), len(category_bytes(stored))
        must(offsets is None or len(offsets) == 0 or _rises_to(offsets, count), "offsets")
        sizes.append(count if offsets is None else max(0, len(offsets) - 1))
    segments, order = cats["feature_segments"], cats["sorted_idx"]
    must(np.diff(segments).tolist() == sizes and len(order) == sum(sizes), "feature_segments")
    must(not sizes or segments[0] == 0, "feature_segments")
    must(indices_below(order, np.repeat(sizes, sizes) if sizes else 0), "sorted_idx")


def _check_tree(tree: dict[str, Any], columns: int, outputs: int) -> None:
    stated = tree["tree_param"]
    count, width = int(stated["num_nodes"]), max(1, int(stated["size_leaf_vector"]))
    for key in (
        *_PER_NODE,
        "split_conditions",
        *{"loss_changes", "sum_hessian"}.intersection(tree),
    ):
        must(np.shape(tree[key]) == (count,) and count > 0, key)
    must(width in (1, outputs) and len(tree["base_weights"]) == count * width, "base_weights")
    must(int(stated["num_feature"]) <= columns, "num_feature")
    left, right, parents, features, _ = (np.asarray(tree[key]) for key in _PER_NODE)
    splits = np.flatnonzero(left != -1)
    children = np.concatenate([left[splits], right[splits]])
    must(indices_below(children - 1, count - 1), "a tree's children")
    must(len(np.unique(children)) == len(children), "a tree's children")  # so every path ends
    must(parents[0] in (-1, _NONE) and indices_below(parents[1:], count), "parents")
    must(np.array_equal(parents[children], np.tile(splits, 2)), "parents")
    must(indices_below(features[splits], columns), "split_indices")
    if "leaf_weights" in tree:
        must(indices_below(right[left == -1], len(tree["leaf_weights"]) // width), "leaf_weights")
    if "split_type" in tree:
        _check_categories(tree, count)


def _check_categories(tree: dict[str, Any], count: int) -> None:
    nodes, starts, sizes = (tree[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
    must(len(tree["split_type"]) == count and indices_below(tree["split_type"], 2), "split_type")
    must(indices_below(nodes, count) and all(np.diff(nodes) > 0), "categories_nodes")
    splits = np.asarray(tree["left_children"]) != -1
    categorical = np.asarray(tree["split_type"]) == 1
    listed = np.isin(np.arange(count), nodes)
    must(np.array_equal(listed[splits], categorical[splits]), "categories_nodes")
    codes = tree["categories"]
    must(len(nodes) == len(starts) == len(sizes), "categories_segments")
    must(indices_below(starts, len(codes)) and indices_below(sizes, len(codes) + 1), "categories")
    must(all(np.add(starts, sizes) <= len(codes)), "categories_sizes")
    must(indices_below(codes, MAX_CATEGORY), "categories")


def _rises_to(offsets: Any, end: int) -> bool:
    whole = indices_below(offsets, end + 1) and len(offsets) > 0
    return whole and offsets[0] == 0 and offsets[-1] == end and all(np.diff(offsets) >= 0)
