"""Gives a CatBoost model new leaves by way of its JSON, and has CatBoost save it."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from butfor._core.formats.boosters import MAX_MODEL_BYTES
from butfor._core.formats.catboost.binary import MAGIC
from butfor._core.formats.catboost.parts import StoredTree
from butfor._core.formats.edits import Edit, LinearEdit, TreeEdit
from butfor._core.runtime.extras import require
from butfor._core.runtime.files import decode, read_bytes

SUFFIXES = (".cbm", ".json")


def load(path: Path) -> Any:
    live = require("catboost", extra="catboost", purpose=f"Repairing {path}").CatBoost()
    content = read_bytes(path, MAX_MODEL_BYTES)
    if content.startswith(MAGIC):
        return live.load_model(blob=content)
    return _load_json(live, decode(content).strip())


def save(live: Any, path: Path) -> None:
    live.save_model(str(path), "json" if path.suffix.lower() == ".json" else "cbm")


def apply(live: Any, edit: Edit) -> None:
    assert not isinstance(edit, LinearEdit)
    with TemporaryDirectory() as folder:
        save(live, path := Path(folder, "model.json"))
        document = json.loads(path.read_bytes())
    key = "oblivious_trees" if "oblivious_trees" in document else "trees"
    document[key] = [*map(_nested if key == "trees" else _symmetric, document[key], edit)]
    _load_json(live, json.dumps(document))


def _load_json(live: Any, text: str) -> Any:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.json")).write_bytes(text.encode())
        return live.load_model(str(path), "json")


def _symmetric(old: dict[str, Any], edit: TreeEdit) -> dict[str, Any]:
    """An edit removes a split wherever a tree asks it, so whole levels go."""
    splits = old["splits"] or []
    stored = StoredTree.symmetric(range(len(splits)), old["leaf_values"])
    new = edit.applied(stored.left, stored.right)
    kept = np.unique(stored.split[new.nodes[new.split]]).tolist()
    # Split i gives bit i of a leaf's number, and so is axis -1 - i of the leaves as a cube.
    gone = tuple(-1 - bit for bit in range(len(splits)) if bit not in kept)
    weights = np.reshape(old.get("leaf_weights") or [1] * 2 ** len(splits), (2,) * len(splits))
    return {
        "splits": [splits[bit] for bit in kept],
        "leaf_values": new.value[~new.split].tolist(),
        "leaf_weights": weights.sum(axis=gone).ravel().tolist(),
    }


def _nested(root: dict[str, Any], edit: TreeEdit) -> dict[str, Any]:
    nodes, left = [root], []
    for node in nodes:  # which grows meanwhile
        left.append(-1 if "value" in node else len(nodes))
        nodes += () if "value" in node else (node["left"], node["right"])
    new = edit.applied(left, np.add(left, 1))
    kept = [nodes[number] for number in new.nodes]
    for node, child, value in zip(kept, new.left, new.value.tolist(), strict=True):
        node |= {"value": value} if child < 0 else {"left": kept[child], "right": kept[child + 1]}
    return dict(kept[0])
