"""Gives a LightGBM model new leaves, and has LightGBM save it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.formats.boosters import MAX_MODEL_BYTES
from butfor._core.formats.edits import Edit, LinearEdit, TreeEdit
from butfor._core.formats.lightgbm.booster import LightGBM
from butfor._core.formats.lightgbm.integrity import PARAMETER, Fields, numbers
from butfor._core.graph.graph import Tensor
from butfor._core.runtime.extras import require
from butfor._core.runtime.files import read_text

SUFFIXES = (".txt", ".lgb", ".model")


def load(path: Path) -> Any:
    lightgbm = require("lightgbm", extra="lightgbm", purpose=f"Repairing {path}")
    return lightgbm.Booster(model_str=_text(LightGBM.parse(read_text(path, MAX_MODEL_BYTES))))


def save(live: Any, path: Path) -> None:
    getattr(live, "booster_", live).save_model(path)


def apply(live: Any, edit: Edit) -> None:
    assert not isinstance(edit, LinearEdit)
    booster = getattr(live, "booster_", live)
    model = LightGBM.parse(booster.model_to_string())
    booster.model_from_string(_text(replace(model, trees=[*map(_tree, model.trees, edit)])))


def _text(model: LightGBM) -> str:
    """Keep the parameters, which say what was a category, if each line is as LightGBM needs it."""
    text, end = model.text(), "end of trees\n"
    listed = model.trailer.partition("\nparameters:\n")[2].partition("end of parameters")[0]
    lines = [line for line in listed.split("\n") if PARAMETER.fullmatch(line)]
    block = "\n".join(["", "parameters:", *lines, "", "end of parameters", ""])
    return text.replace(end, end + block, 1) if lines else text


def _tree(old: Fields, edit: TreeEdit) -> Fields:
    """The reader numbers a tree's splits first, and then its leaves."""
    leaves = int(old["num_leaves"])
    splits = leaves - 1

    def children(key: str) -> Tensor:
        child = numbers(old, key, splits)
        return np.append(np.where(child < 0, splits + ~child, child), np.full(leaves, -1))

    new = edit.applied(children("left_child"), children("right_child"))
    split = new.split
    number = np.where(split, np.cumsum(split) - 1, -np.cumsum(~split, dtype=np.intp))

    def of_splits(key: str) -> Tensor:
        return np.array(old.get(key, "").split() or ["0"] * splits, str)[new.nodes[split]]

    def of_leaves(key: str) -> Tensor:
        stored = np.array(old.get(key, "").split() or ["1"] * leaves, float)
        return new.summed(stored[np.maximum(new.nodes - splits, 0)])

    kinds, thresholds = of_splits("decision_type"), of_splits("threshold").astype(object)
    categorical, sets = kinds.astype(int) & 1 > 0, []
    for index in thresholds[categorical]:
        start, stop = map(int, old["cat_boundaries"].split()[int(index) :][:2])
        sets.append(old["cat_threshold"].split()[start:stop])
    thresholds[categorical] = range(len(sets))
    weights, counts = of_leaves("leaf_weight"), of_leaves("leaf_count").astype(int)
    fields: dict[str, Any] = {
        "num_leaves": [(~split).sum()],
        "num_cat": [len(sets)],
        "split_feature": of_splits("split_feature"),
        "split_gain": of_splits("split_gain"),
        "threshold": thresholds,
        "decision_type": kinds,
        "left_child": number[new.left[split]],
        "right_child": number[new.right[split]],
        "leaf_value": new.value[~split],
        "leaf_weight": weights[~split],
        "leaf_count": counts[~split],
        "internal_value": new.means(weights)[split],
        "internal_weight": weights[split],
        "internal_count": counts[split],
    }
    if sets:
        fields["cat_boundaries"] = np.cumsum([0, *map(len, sets)])
        fields["cat_threshold"] = [word for words in sets for word in words]
    written = {key: " ".join(map(str, values)) for key, values in fields.items()}
    return written | {key: old[key] for key in ("is_linear", "shrinkage") if key in old}
