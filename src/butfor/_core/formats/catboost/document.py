"""Reads the JSON that CatBoost's save_model writes."""

import json
from typing import Any

import numpy as np

from butfor._core.formats.boosters import indices_below, must
from butfor._core.formats.catboost.parts import (
    COUNTER_TYPES,
    Column,
    Combination,
    Counter,
    Counts,
    Parts,
    StoredTree,
)
from butfor._core.formats.releases import keys, unknown_keys

_COLUMN = "feature_index flat_feature_index feature_id feature_name"
_CONSTANTS = ("prior_numerator", "prior_denomerator", "shift", "scale")  # spelled so by CatBoost
_DOCUMENT = keys(
    "model_info ctr_data scale_and_bias trees",
    oblivious_trees=keys("leaf_values leaf_weights splits"),
    features_info=keys(
        "cat_features_hash",
        float_features=keys(f"{_COLUMN} borders has_nans nan_value_treatment"),
        categorical_features=keys(f"{_COLUMN} values string_values"),
        ctrs=keys(
            f"identifier ctr_type target_border_idx borders {' '.join(_CONSTANTS)}",
            elements=keys("combination_element cat_feature_index float_feature_index border value"),
        ),
    ),
)
_COUNTS = keys("hash_map hash_stride counter_denominator")
_NODE = keys("split left right value weight")


def parse(document: dict[str, Any]) -> Parts:
    features, stored = document["features_info"], document.get("ctr_data") or {}
    unknown = {*unknown_keys(document, _DOCUMENT), *unknown_keys([*stored.values()], _COUNTS)}
    counts = {_key(**json.loads(name)): _counts(own) for name, own in stored.items()}
    numbers, categories = (
        features.get(f"{kind}_features", []) for kind in ("float", "categorical")
    )
    if "oblivious_trees" in document:
        trees = [
            StoredTree.symmetric(
                [s["split_index"] for s in own["splits"] or ()], own["leaf_values"]
            )
            for own in document["oblivious_trees"]
        ]
    else:
        trees = [_tree(root, unknown) for root in document["trees"]]
    scale, bias = document.get("scale_and_bias", (1.0, []))
    parts = Parts(
        info=document["model_info"] or {},
        numbers={own["feature_index"]: _number(own) for own in numbers},
        categories={
            own["feature_index"]: _column(own, np.array(own.get("values", ()), np.int32))
            for own in categories
        },
        compared=[own["feature_index"] for own in categories if "values" in own],
        counters=[_counter(own, counts) for own in features.get("ctrs", ())],
        trees=trees,
        scale=float(scale),
        bias=np.array([] if bias is None else bias, np.float64).ravel(),
        unknown=tuple(sorted(unknown)),
    )
    must(len(parts.columns) == len(numbers) + len(categories), "its features")
    return parts


def _column(stored: dict[str, Any], splits: Any, missing_above: bool = False) -> Column:
    name = stored.get("feature_id") or stored.get("feature_name", "")
    return Column(stored["flat_feature_index"], str(name), splits, missing_above)


def _number(stored: dict[str, Any]) -> Column:
    treatment = stored["nan_value_treatment"]
    must(treatment in ("AsIs", "AsFalse", "AsTrue"), "how it treats missing numbers")
    above = stored["has_nans"] is True and treatment == "AsTrue"
    return _column(stored, np.array(stored["borders"] or (), np.float32), above)


def _key(identifier: list[dict[str, Any]], type: str) -> tuple[Combination, str]:
    must(type in COUNTER_TYPES, "its counters")
    categories, borders, matches = [], [], []
    for element in identifier:
        if (kind := element["combination_element"]) == "cat_feature_value":
            categories.append(element["cat_feature_index"])
        elif kind == "float_feature":
            borders.append((element["float_feature_index"], float(np.float32(element["border"]))))
        else:
            must(kind == "cat_feature_exact_value", "its counters")
            matches.append((element["cat_feature_index"], element["value"]))
    return Combination(tuple(categories), tuple(borders), tuple(matches)), type


def _counts(stored: dict[str, Any]) -> Counts:
    stride = stored["hash_stride"]
    must(indices_below([stride - 2], len(stored["hash_map"])), "its counters")
    rows = np.array(stored["hash_map"], object).reshape(-1, stride)
    hashes = np.array([int(text) for text in rows[:, 0]], np.uint64)
    return Counts.of(hashes, rows[:, 1:], stored["counter_denominator"])


def _counter(stored: dict[str, Any], counts: dict[tuple[Combination, str], Counts]) -> Counter:
    must((key := _key(stored["elements"], stored["ctr_type"])) in counts, "its counters")
    constants = np.array([float(stored[name]) for name in _CONSTANTS], np.float32)
    borders = np.array(stored["borders"], np.float32)
    return Counter(*key, counts[key], stored["target_border_idx"], constants, borders)


def _tree(root: dict[str, Any], unknown: set[str]) -> StoredTree:
    nodes, left = [root], []
    for node in nodes:  # which grows meanwhile
        left.append(-1 if "value" in node else len(nodes))
        nodes += () if "value" in node else (node["left"], node["right"])
    unknown.update(unknown_keys(nodes, _NODE))
    split = np.array([0 if "value" in node else node["split"]["split_index"] for node in nodes])
    values = [np.ravel(node.get("value", nodes[-1]["value"])) for node in nodes]
    return StoredTree(np.array(left), np.array(left) + 1, split, np.array(values, np.float64))
