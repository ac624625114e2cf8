"""XGBoost's document, and the graph of what it computes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.boosters import coded, rule_for
from butfor._core.formats.flow import Flow, Head, Matrix
from butfor._core.formats.inputs import Feed, Input, Inputs, match_inputs
from butfor._core.formats.releases import Release, spelled
from butfor._core.formats.xgboost.integrity import category_bytes, tree_weights
from butfor._core.graph.columnwise import Impute
from butfor._core.graph.decision import Argmax, Threshold
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Tensor
from butfor._core.graph.trees import LEAF, Tree, TreeEnsemble, below
from butfor._core.space.schema import Floats, Schema, Value

_IDENTITY = ("squarederror", "linear", "squaredlogerror", "pseudohubererror", "absoluteerror")
_LINKS = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"), "exponential"),
    **dict.fromkeys(f"reg:{loss}" for loss in (*_IDENTITY, "quantileerror")),
    **dict.fromkeys(("binary:logitraw", "rank:pairwise", "rank:ndcg", "rank:map")),
}
_CLASSIFIERS = ("binary:logistic", "binary:hinge", "multi:softprob", "multi:softmax")
_LEAST_BASE = np.float32(1e-6)  # XGBoost keeps a base probability this far from 0 and 1


@dataclass(frozen=True, eq=False)
class XGBoost:
    document: dict[str, Any]
    # The settings of the scikit-learn wrapper, which predicts with the best round and not the last.
    # Before XGBoost 2 its files hold them all, and since then only its kind. Empty for a Booster.
    wrapper: dict[str, Any]

    @property
    def learner(self) -> dict[str, Any]:
        return dict(self.document["learner"])

    @property
    def release(self) -> Release:
        return tuple(map(int, self.document["version"]))

    @property
    def missing(self) -> float:
        return math.nan if (stated := self.wrapper.get("missing")) is None else float(stated)

    @property
    def objective(self) -> str:
        return str(self.learner["objective"]["name"])

    @property
    def width(self) -> int:
        stated = self.learner["learner_model_param"]
        width = max(1, int(stated["num_class"]), int(stated.get("num_target", 1)))
        if width > 1 and not self.objective.startswith("multi:"):
            raise InputError(f"predicts {width} things at once, but a decision is one.")
        return width

    @property
    def classes(self) -> tuple[Value, ...]:
        kind = self.wrapper.get("_estimator_type", self.wrapper.get("type"))
        classifies = "classifier" in kind.lower() if kind else self.objective in _CLASSIFIERS
        numbers = range(max(2, self.width) * classifies)
        named = tuple(self.wrapper.get("classes_", ()))
        return named if len(named) == len(numbers) else tuple(numbers)

    @property
    def rounds(self) -> int:
        """How many rounds predict, as today's XGBoost counts them in this file; 0 for all."""
        if not self.wrapper or self.learner["gradient_booster"]["name"] == "gblinear":
            return 0
        stated = self.learner.get("attributes", {}) | self.wrapper
        if "num_parallel_tree" in self._model["gbtree_model_param"]:
            best = stated.get("best_iteration")
            return 0 if best is None else int(best) + 1
        # Before 1.6 a file did not say how many trees of a forest make a round, so each is one.
        return min(
            int(stated.get("best_ntree_limit") or 0), len(self._model["trees"]) // self.width
        )

    def disputed(self, schema: Schema) -> str | None:
        """Say what later releases compute otherwise than the one that wrote this file."""
        wrote = f"XGBoost {spelled(self.release)}, which wrote the file,"
        if self.objective == "binary:logitraw" and self.release < (1, 3, 1):
            return f"{wrote} took its base score for a probability, and later releases do not"
        # A node's set is stored in words of 32 bits, and a code past its end was taken as missing.
        if (1, 6) <= self.release < (1, 7, 3) and any(c.dtype for c in self.inputs.columns):
            columns = match_inputs(self.inputs, schema).columns
            features = (schema.features[fed.feature or 0] for fed in columns if fed.input.dtype)
            if any(feature.high >= 32 for feature in features):
                return f"{wrote} took some of over 32 categories as missing, unlike later releases"
        return None

    @property
    def _model(self) -> dict[str, Any]:
        booster = self.learner["gradient_booster"]
        return dict(booster.get("gbtree", booster)["model"])

    @cached_property
    def inputs(self) -> Inputs:
        count = int(self.learner["learner_model_param"]["num_feature"])
        names = list(self.learner.get("feature_names", ()))
        positions = names == [str(place) for place in range(count)]
        plain = Inputs.plain(None if positions else names, count, numeric=True)
        columns = list(plain.columns)
        stored = self._model.get("cats", {}).get("enc", ())
        whole = self.release >= (3, 4)
        # With no names it was trained on an array, in which a category was a code already.
        for place, kind in enumerate(self.learner.get("feature_types", ()) if names else ()):
            if kind == "c":
                columns[place] = _category(columns[place], stored[place] if stored else None, whole)
        return replace(plain, columns=tuple(columns))

    def translate(self, flow: Flow, matrix: Matrix, source: str) -> Head:
        if matrix is not flow.start and any(c.dtype and not c.known for c in self.inputs.columns):
            raise UnsupportedError(f"{source} does not store the names of its categories")
        node = coded(flow, matrix, self.inputs.columns, source)
        if self.learner["gradient_booster"]["name"] == "gblinear":
            node = self._add_linear(flow, flow.cast(node, np.float32, source), source)
        else:
            if not matrix.sparse:
                node = flow.cast(node, np.float32, source)
            trees = self._ensemble(matrix.sparse, source)
            node = flow.add(trees, node, source)
            if matrix is flow.start and self.missing != 0:
                _refuse_if_trained_sparse(trees, flow.feed)
        if self.objective not in _LINKS:
            raise UnsupportedError(f"{source} has the objective {self.objective!r}")
        if not (math.isnan(self.missing) or self.missing == 0):
            raise UnsupportedError(f"{source} takes the number {self.missing:g} as missing")
        link, rule = _LINKS[self.objective], rule_for(len(self.classes), self.width)
        if self.classes and self.objective == "multi:softmax":
            rule = Argmax(on_logits=True)
        live = "type" in self.wrapper and self.release >= (3, 5)
        if live and self.classes and self.objective == "binary:logitraw":
            # Its predict_proba now takes the sigmoid, and predict still wants a margin above 0.5.
            # The cut is between that and the next float32, so that its own rounding cannot matter.
            link, rule = "sigmoid", Threshold(1 / (1 + math.exp(-0.5 - 1e-12)), on_logits=True)
        method = "predict_proba" if self.classes else "predict"
        return Head(flow.activate(link, node, source), rule, method)

    def _base(self) -> Tensor:
        """Return the margin to start from. It is stored as a prediction, such as "[2.5E-1]"."""
        stored = str(self.learner["learner_model_param"]["base_score"]).strip("[]").split(",")
        base = np.broadcast_to(np.array(stored, np.float64).astype(np.float32), self.width)
        with np.errstate(all="ignore"):
            if _LINKS.get(self.objective) == "sigmoid":
                base = base.clip(_LEAST_BASE, 1 - _LEAST_BASE)
                return -np.log(1 / base - 1, dtype=np.float64).astype(np.float32)
            if _LINKS.get(self.objective) == "exponential":
                return np.log(base, dtype=np.float64).astype(np.float32)
        return base

    def _add_linear(self, flow: Flow, node: int, source: str) -> int:
        weights = np.asarray(self._model["weights"], np.float32).reshape(-1, self.width)
        node = flow.add(Impute(np.zeros(len(weights) - 1)), node, source)
        return flow.add(Dense(weights[:-1], weights[-1] + self._base()), node, source)

    def _ensemble(self, sparse: bool, source: str) -> TreeEnsemble:
        model = self._model
        if any(int(tree["tree_param"].get("size_leaf_vector", 1)) > 1 for tree in model["trees"]):
            raise UnsupportedError(f"{source} has trees with several outputs in each leaf")
        count = len(model["trees"])
        if self.rounds:
            parallel = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
            count = min(count, self.rounds * self.width * parallel)
        weights = tree_weights(self.learner["gradient_booster"])
        outputs = np.asarray(model["tree_info"]).tolist()
        trees = [
            replace(
                _tree(model["trees"][n], weights[n], sparse),
                output=outputs[n],
                zero_missing=sparse or self.missing == 0,
            )
            for n in range(count)
        ]
        return TreeEnsemble.of(trees, self._base(), dtype=np.float32)


def _refuse_if_trained_sparse(trees: TreeEnsemble, feed: Feed) -> None:
    """Refuse a model that can tell a flag's 0 from its 1 only if the 0 arrives as missing.

    Nothing stored says that it was trained on a sparse matrix, but its splits do: they part the
    present values from the missing at a point just beyond them, such as 2.00001.
    """
    for column in trees.columns.tolist():
        fed = feed.columns[column]
        feature = feed.schema.features[fed.feature or 0]
        ends = [feature.low, feature.high] if fed.cells is None else fed.cells[:-1].tolist()
        if set(ends) != {0, 1} or feature.missing or fed.input.dtype:
            continue
        nodes = np.flatnonzero((trees.feature == column) & (trees.left != LEAF))
        at_zero, at_one, absent = trees.goes_left(nodes, np.array([[0], [1], [np.nan]]))
        beyond = np.modf(trees.threshold[nodes].astype(np.float32))[0] != 0
        if ((at_zero == at_one) & (at_one != absent) & beyond).all():
            raise InputError(
                f"seems to be trained on a sparse matrix, in which a 0 of {feature.name!r} was "
                "missing, and would ignore that column here. Give the whole pipeline, or the "
                "estimator after set_params(missing=0). If the column did have gaps, say so in a "
                "schema."
            )


def _category(own: Input, stored: dict[str, Any] | None, whole: bool) -> Input:
    """`whole` says that the release stores every byte of names that are not ASCII."""
    own = replace(own, dtype="category")
    if stored is None:
        return own
    if "offsets" not in stored:
        return replace(own, known=tuple(np.asarray(stored["values"]).tolist()))
    text = np.asarray(category_bytes(stored)).astype(np.uint8).tobytes()
    offsets = np.asarray(stored["offsets"]).tolist()
    if not (whole or text.isascii()):
        return replace(own, numeric=False, could_be=partial(_stored_as, text, offsets))
    return replace(own, known=tuple(text[start:stop].decode() for start, stop in pairwise(offsets)))


def _stored_as(text: bytes, offsets: list[int], values: Sequence[Value]) -> bool:
    """XGBoost 3.1 to 3.3 count characters and keep that many bytes, so the list loses its end."""
    names = [str(value) for value in values]
    lengths = ([len(name) for name in names], [len(name.encode()) for name in names])
    ends = [list(accumulate(sizes, initial=0)) for sizes in lengths]
    return offsets in ends and "".join(names).encode().startswith(text)


def _tree(fields: dict[str, Any], weight: float, sparse: bool) -> Tree:
    conditions = np.asarray(fields["split_conditions"], np.float32)  # at a leaf, its value
    left, right = np.asarray(fields["left_children"]), np.asarray(fields["right_children"])
    listed = np.asarray(fields.get("categories", ())).tolist()
    stretches = (fields.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    categories = {
        int(node): listed[start : start + size]
        for node, start, size in zip(*stretches, strict=True)
    }
    swapped = np.isin(np.arange(len(left)), list(categories))  # its listed categories go right
    splits = np.where(swapped, 0, conditions)
    return Tree(
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        feature=fields["split_indices"],
        threshold=_before_rounding(splits) if sparse else below(splits),
        value=conditions * np.float32(weight),
        missing_left=np.asarray(fields["default_left"], bool) ^ swapped,
        categories=categories,
    )


def _before_rounding(conditions: Tensor) -> Floats:
    """Return the greatest float64 that rounds to a float32 below each condition.

    A sparse matrix is compared this way, with no Cast: a tiny number is stored in it, and so is not
    missing, though it rounds to zero.
    """
    previous = np.nextafter(conditions, np.float32(-np.inf))
    middle = (previous.astype(np.float64) + conditions) / 2
    return np.where(middle.astype(np.float32) < conditions, middle, below(middle))
