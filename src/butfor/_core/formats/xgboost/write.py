"""Gives an XGBoost model new leaves or weights, and has XGBoost save it."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.formats.boosters import MAX_MODEL_BYTES
from butfor._core.formats.edits import Edit, LinearEdit, TreeEdit
from butfor._core.formats.xgboost.integrity import tree_weights
from butfor._core.runtime.extras import require
from butfor._core.runtime.files import decode, read_bytes

SUFFIXES = (".json", ".ubj")

_ROOT_PARENT = 2**31 - 1


def load(path: Path) -> Any:
    xgboost = require("xgboost", extra="xgboost", purpose=f"Repairing {path}")
    content = read_bytes(path, MAX_MODEL_BYTES)
    if content[:2] not in (b"{L", b"{i", b"{U"):
        content = decode(content).strip().encode()
    with warnings.catch_warnings(action="ignore"):  # that an older version wrote it
        return xgboost.Booster(model_file=bytearray(content))


def save(live: Any, path: Path) -> None:
    live.save_model(path)


def apply(live: Any, edit: Edit) -> None:
    booster = live.get_booster() if hasattr(live, "get_booster") else live
    document = json.loads(booster.save_raw("json"))
    own = document["learner"]["gradient_booster"]
    model = own.get("gbtree", own)["model"]
    if isinstance(edit, LinearEdit):
        model["weights"] = [*edit.weights.tolist(), model["weights"][-1] + edit.bias_change]
        model["boosted_rounds"] = max(1, model.get("boosted_rounds", 0))
    else:
        count, weights = len(edit), tree_weights(own)
        model["trees"] = [*map(_tree, model["trees"], edit, weights)]
        model["gbtree_model_param"]["num_trees"] = str(count)
        model["iteration_indptr"] = [at for at in model["iteration_indptr"] if at <= count]
        for owner, key in ((model, "tree_info"), (model, "weight_drop"), (own, "weight_drop")):
            del owner.get(key, [])[count:]
    booster.load_model(bytearray(json.dumps(document, ensure_ascii=False).encode()))


def _tree(old: dict[str, Any], edit: TreeEdit, weight: float) -> dict[str, Any]:
    left = old["left_children"]
    swapped = np.isin(np.arange(len(left)), old["categories_nodes"])
    new = edit.applied(left, old["right_children"], swapped)

    def at_splits(key: str, at_leaves: Any = 0) -> list[Any]:
        return list(np.where(new.split, np.take(old[key], new.nodes), at_leaves).tolist())

    stretches = zip(*(old[f"categories_{p}"] for p in ("nodes", "segments", "sizes")), strict=True)
    listed = {node: old["categories"][start : start + size] for node, start, size in stretches}
    places = np.flatnonzero(swapped[new.nodes] & new.split)
    sets = [listed[node] for node in new.nodes[places].tolist()]
    sizes, cover = [len(codes) for codes in sets], np.take(old["sum_hessian"], new.nodes)
    return old | {
        "tree_param": old["tree_param"] | {"num_nodes": str(len(new.nodes)), "num_deleted": "0"},
        "left_children": new.left.tolist(),
        "right_children": new.right.tolist(),
        "parents": [_ROOT_PARENT, *np.flatnonzero(new.split).repeat(2).tolist()],
        **{key: at_splits(key) for key in ("split_indices", "split_type", "default_left")},
        "split_conditions": at_splits("split_conditions", new.value / weight),
        "loss_changes": at_splits("loss_changes", 0.0),
        "base_weights": (new.means(cover) / weight).tolist(),
        "sum_hessian": new.summed(cover).tolist(),
        "categories": [code for codes in sets for code in codes],
        "categories_nodes": places.tolist(),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
    }
