"""Splits LightGBM's text form, and checks the sizes and indices that LightGBM follows unchecked."""

import re

import numpy as np

from butfor._core.errors import InputError
from butfor._core.formats.boosters import MAX_INPUTS, MAX_OUTPUTS, indices_below, must
from butfor._core.graph.graph import Tensor

Fields = dict[str, str]

PARAMETER = re.compile(r"\[\w+: .*\]")

_FIELD = re.compile(r"(\w+)=([\w.+\- ]*)", re.ASCII)
_END = re.compile(r"\n(?:end of trees|\nfeature importances:)")  # the second before LightGBM 2.2
_MOST_FIELDS = 22  # of a tree: LightGBM reads no more
_STATISTICS = ("split_gain", "internal_value", "internal_weight", "internal_count")


def split_text(text: str) -> tuple[Fields, list[Fields], str]:
    """Return the header, the trees, and what follows them, or raise InputError."""
    if not re.match(r"\s*tree\s+version=", text):
        raise InputError("is from before LightGBM 2.0.12, whose trees had another form.")
    if not (end := _END.search(text)):
        raise InputError("is cut short: it lacks the line 'end of trees'.")
    body, trailer = text[: end.start()], text[end.end() :]
    top, *blocks = body.split("\nTree=")
    header = {key: value for key, _, value in (line.partition("=") for line in top.split("\n"))}
    columns, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    if not (0 < columns <= MAX_INPUTS and 0 < outputs <= MAX_OUTPUTS):
        raise InputError(f"must have 1 to {MAX_INPUTS:,} inputs, and 1 to {MAX_OUTPUTS:,} outputs.")
    classes = [header["num_class"], *re.findall(r"num_class:(\S*)", header.get("objective", ""))]
    must(set(map(int, classes)) == {outputs} and len(blocks) % outputs == 0, "num_class")
    must(header.get("objective", "custom").strip() != "", "objective")
    for key in ("feature_names", "feature_infos"):
        must(len(header[key].split(" ")) == columns, key)
    must(len(header.get("tree_sizes", "").split()) in (0, len(blocks)), "tree_sizes")
    return header, [_checked_tree(block, columns) for block in blocks], trailer


def check_as_stored(text: str) -> None:
    """Check a text that LightGBM gets as it is, and so finds each tree by its stated size."""
    header, _, trailer = split_text(text)
    blocks = _END.split(text)[0].split("\nTree=")[1:]
    sizes = [len(block) + len("\nTree=") for block in blocks]
    must("tree_sizes" not in header or [*map(int, header["tree_sizes"].split())] == sizes, "sizes")
    parameters = trailer.partition("\nparameters:\n")[2].partition("end of parameters")[0]
    must(all(PARAMETER.fullmatch(line) for line in parameters.split("\n") if line), "parameters")


def numbers(fields: Fields, key: str, count: int, dtype: type = np.int64) -> Tensor:
    found: Tensor = np.array(fields.get(key, "").split(), dtype=dtype)
    must(len(found) == count, key)
    return found


def _checked_tree(block: str, columns: int) -> Fields:
    lines = [_FIELD.fullmatch(line) for line in block.rstrip("\n").split("\n")[1:]]
    fields = {line[1]: line[2] for line in lines if line}
    must(len(fields) == len(lines) <= _MOST_FIELDS, "a tree's lines")
    leaves, sets = int(fields["num_leaves"]), int(fields["num_cat"])
    must(leaves > 0 and sets >= 0, "num_leaves")
    numbers(fields, "leaf_value", leaves, float)
    numbers(fields, "shrinkage", "shrinkage" in fields, float)
    if int(fields.get("is_linear", 0)):
        _check_linear_leaves(fields, leaves, columns)
    splits = leaves - 1
    for key in (*_STATISTICS, "leaf_weight", "leaf_count") if splits else ():
        numbers(fields, key, (splits + key.startswith("leaf")) * (key in fields), float)
    must(indices_below(numbers(fields, "split_feature", splits), columns), "split_feature")
    children = np.concatenate([numbers(fields, f"{s}_child", splits) for s in ("left", "right")])
    # Each node but the root is the child of exactly one split, so every path ends.
    wanted = [*range(-leaves, 0), *range(1, splits)] if splits else []
    must(np.sort(children).tolist() == wanted, "a tree's children")
    kinds, thresholds = (
        numbers(fields, "decision_type", splits),
        numbers(fields, "threshold", splits, float),
    )
    must(indices_below(kinds, 12), "decision_type")
    must(np.isin(thresholds[kinds & 1 > 0], np.arange(min(sets, splits))).all(), "threshold")
    if sets:
        bounds = numbers(fields, "cat_boundaries", sets + 1)
        must(bounds[0] == 0 and all(np.diff(bounds) >= 0), "cat_boundaries")
        must(indices_below(numbers(fields, "cat_threshold", bounds[-1]), 2**32), "cat_threshold")
    return fields


def _check_linear_leaves(fields: Fields, leaves: int, columns: int) -> None:
    counts = numbers(fields, "num_features", leaves)
    must(indices_below(counts, columns + 1), "num_features")
    must(indices_below(numbers(fields, "leaf_features", counts.sum()), columns), "leaf_features")
    numbers(fields, "leaf_coeff", counts.sum(), float)
    numbers(fields, "leaf_const", leaves, float)
