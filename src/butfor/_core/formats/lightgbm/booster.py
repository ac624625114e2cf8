"""LightGBM's text form, and the graph of what it computes."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.formats.boosters import coded, rule_for
from butfor._core.formats.flow import Flow, Head, Matrix
from butfor._core.formats.inputs import Input, Inputs
from butfor._core.formats.lightgbm.categories import place_categories
from butfor._core.formats.lightgbm.integrity import Fields, numbers, split_text
from butfor._core.formats.releases import Origin, release_of
from butfor._core.graph.columnwise import Arithmetic
from butfor._core.graph.graph import Tensor
from butfor._core.graph.trees import Tree, TreeEnsemble, below
from butfor._core.space.schema import Schema, Value

_ZERO = float(np.float32(1e-35))  # LightGBM takes any number this near to zero as zero
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of decision_type; the next two say what is missing
_NOTHING_MISSING, _ZERO_MISSING = 0, 1

_HEADER = (
    "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx", "objective",
    "feature_names", "feature_infos", "average_output",
)  # fmt: skip
_IDLE_IN_HEADER = ("tree", "", "tree_sizes", "monotone_constraints")
_IN_A_TREE = frozenset({
    "num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type",
    "left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value",
    "internal_weight", "internal_count", "cat_boundaries", "cat_threshold", "is_linear",
    "leaf_const", "num_features", "leaf_features", "leaf_coeff", "shrinkage",
})  # fmt: skip
_OPTIONS = frozenset({"sigmoid", "num_class", "sqrt"})  # of an objective
_NEWEST_KNOWN = (4, 0)
_BINARY = ("binary", "cross_entropy", "xentropy")
_MULTICLASS = ("multiclass", "multiclassova")
_LINKS = {
    **dict.fromkeys((*_BINARY, "multiclassova"), "sigmoid"),
    "multiclass": "softmax",
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exponential"),
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape")),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom")),
}


@dataclass(frozen=True, eq=False)
class LightGBM:
    header: Fields
    trees: list[Fields]
    trailer: str  # the training parameters, and the categories of a DataFrame
    classifies: bool | None = None  # as its scikit-learn wrapper says; else the objective does

    @classmethod
    def parse(cls, text: str) -> "LightGBM":
        return cls(*split_text(text))

    @property
    def width(self) -> int:
        return int(self.header["num_tree_per_iteration"])

    @property
    def objective(self) -> list[str]:
        """Its name, then its options."""
        return self.header.get("objective", "").split() or ["custom"]

    @property
    def class_count(self) -> int:
        by_objective = self.objective[0] in (*_BINARY, *_MULTICLASS)
        classifies = by_objective if self.classifies is None else self.classifies
        return max(2, self.width) if classifies else 0

    @cached_property
    def inputs(self) -> Inputs:
        names = self.header["feature_names"].split(" ")
        made_up = names == [f"Column_{place}" for place in range(len(names))]
        positions = names == [str(place) for place in range(len(names))]
        plain = Inputs.plain(
            None if made_up or positions else names, len(names), numeric=True, takes_unknown=True
        )
        if not self._categories:
            return plain
        declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", self.trailer, re.MULTILINE)
        return place_categories(
            plain,
            self._categories,
            self.header["feature_infos"].split(" "),
            set(map(int, declared[1].split(","))) if declared else set(),
        )

    @property
    def origin(self) -> Origin:
        """A file names only the major release since which its form has been the same."""
        lines = {*self.header}.difference(_HEADER, _IDLE_IN_HEADER)
        lines |= set().union(*self.trees) - _IN_A_TREE
        options = {option.partition(":")[0] for option in self.objective[1:]} - _OPTIONS
        release = (*release_of(self.header["version"]), 0)[:2]
        return Origin("LightGBM", release, _NEWEST_KNOWN, tuple(sorted(lines | options)))

    def disputed(self, schema: Schema) -> str | None:
        if self.header["version"] == "v2" and "average_output" in self.header:
            return "releases of LightGBM 2 score a random forest in different ways"
        return None

    def text(self) -> str:
        """Return what was checked, for LightGBM. It aborts if `tree_sizes` is off by a byte."""
        kept = (key for key in self.header if key not in _IDLE_IN_HEADER)
        header = [f"{key}={self.header[key]}" for key in kept if key != "average_output"]
        lines = ["tree", *header, *{"average_output"}.intersection(self.header), ""]
        for number, tree in enumerate(self.trees):
            lines += [f"Tree={number}", *(f"{key}={value}" for key, value in tree.items()), ""]
        categories = json.dumps(self._categories or None)
        return "\n".join([*lines, "end of trees", "", f"pandas_categorical:{categories}", ""])

    @cached_property
    def _categories(self) -> tuple[tuple[Value, ...], ...]:
        stored = re.search(r"^pandas_categorical:(.*)$", self.trailer, re.MULTILINE)
        return tuple(map(tuple, json.loads(stored[1]) or ())) if stored else ()

    def translate(self, flow: Flow, matrix: Matrix, source: str) -> Head:
        name, *options = self.objective
        rounds = len(self.trees) // self.width
        trees = TreeEnsemble.of(
            [_tree(tree, n % self.width, matrix.sparse) for n, tree in enumerate(self.trees)],
            np.zeros(self.width),
            divisor=max(1, rounds) if "average_output" in self.header else 1,
            zero=_ZERO,
        )
        node = flow.add(trees, coded(flow, matrix, self._met(flow, matrix, source), source), source)
        if name not in _LINKS or "sqrt" in options:
            raise UnsupportedError(f"{source} has the objective {' '.join(self.objective)!r}")
        if any(tree.get("is_linear", "0") != "0" for tree in self.trees):
            raise UnsupportedError(f"{source} has linear models in its leaves")
        for option in options:
            if option.startswith("sigmoid:") and (slope := float(option[8:])) != 1:
                node = flow.add(Arithmetic("multiply", np.array([slope])), node, source)
        return Head(
            flow.activate(_LINKS[name], node, source),
            rule_for(self.class_count, self.width),
            "predict_proba" if self.class_count else "predict",
        )

    def _met(self, flow: Flow, matrix: Matrix, source: str) -> list[Input]:
        """Give each list of categories to the next column that arrives as a pandas category."""
        pairs = zip(flow.start.lanes, flow.feed.columns, strict=True)
        typed = {lane for lane, fed in pairs if fed.input.dtype == "category"}
        places = [place for place, lane in enumerate(matrix.lanes) if lane in typed]
        if self._categories and len(places) != len(self._categories):
            raise UnsupportedError(f"{source} does not say which of its columns are categories")
        lists = dict(zip(places, self._categories, strict=False))
        return [replace(own, known=lists.get(at, ())) for at, own in enumerate(self.inputs.columns)]


def _tree(fields: Fields, output: int, sparse: bool) -> Tree:
    """Convert a tree, whose splits are numbered from 0 and whose leaves from -1 downward."""

    read = partial(numbers, fields)
    leaves = read("leaf_value", int(fields["num_leaves"]), float)
    splits = len(leaves) - 1

    def padded(at_splits: Tensor, at_leaves: int = 0) -> Tensor:
        return np.append(at_splits, np.full(len(leaves), at_leaves, at_splits.dtype))

    def children(key: str) -> Tensor:
        child = read(key, splits)
        return padded(np.where(child < 0, splits + ~child, child), -1)

    kind, threshold = read("decision_type", splits), read("threshold", splits, float)
    categorical, missing = kind & _CATEGORICAL > 0, kind >> 2 & 3
    categories = {}
    if categorical.any():
        bounds = read("cat_boundaries", int(fields["num_cat"]) + 1)
        words = read("cat_threshold", bounds[-1]).astype("<u4")
        for node in np.flatnonzero(categorical).tolist():
            start, stop = bounds[int(threshold[node]) :][:2]
            bits = np.unpackbits(words[start:stop].view(np.uint8), bitorder="little")
            categories[node] = np.flatnonzero(bits).tolist()
    # With no missing type, NaN is compared as 0. At a categorical split, it always goes right.
    missing_left = np.where(missing == _NOTHING_MISSING, threshold >= 0, kind & _DEFAULT_LEFT > 0)
    if not sparse:  # from a dense row, whatever is within _ZERO of zero arrives as zero
        around = np.where(threshold < 0, below(-_ZERO), _ZERO)
        threshold = np.where(np.abs(threshold) <= _ZERO, around, threshold)
    return Tree(
        left=children("left_child"),
        right=children("right_child"),
        feature=padded(read("split_feature", splits)),
        threshold=padded(threshold),
        value=np.append(np.zeros(splits), leaves),
        missing_left=padded(missing_left & ~categorical),
        zero_missing=padded((missing == _ZERO_MISSING) & ~categorical),
        categories=categories,
        output=output,
    )
