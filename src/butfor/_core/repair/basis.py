"""A model's score as a linear function of what a repair may refit: its leaves, or its weights.

The splits and columns that protected features reach are taken out first, so that whatever values
the parameters then get, the model cannot depend on those features.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse
from scipy.optimize import bisect

from butfor._core.errors import InputError, abridge
from butfor._core.formats.edits import Edit, LinearEdit, TreeEdit
from butfor._core.graph.decision import where_decided
from butfor._core.graph.dense import Dense
from butfor._core.graph.dependence import features_by_column
from butfor._core.graph.graph import Builder, Graph
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.schema import Floats, Indices, Mask, Rows

Matrix = Any  # (rows, parameters), sparse or dense

_MOST_ENTRIES = 30_000_000  # of the matrix that is held in memory
_CLIPPED = 0.003  # the share of decisions that clipping a forest's leaves may change
_EVENNESS = 0.1
_FAR = 1e6  # a score beyond any threshold


@dataclass(frozen=True, eq=False, kw_only=True)
class Core:
    """The step of a graph that holds the trees or the weights. Its output is the *score*."""

    inputs: Graph  # from the table's rows to the columns that it reads
    step: TreeEnsemble | Dense
    source: str
    cut: float  # the second class wins above this score

    @classmethod
    def of(cls, model: GraphModel) -> "Core":
        graph, rule = where_decided(model.graph, model.rule)
        kinds = TreeEnsemble | Dense
        at = max(
            p for p, node in enumerate(graph.nodes) if not p or isinstance(node.operation, kinds)
        )
        node, later = graph.nodes[at], graph.nodes[at + 1 :]
        step = node.operation
        # A forest gives both classes' probabilities, which say the same.
        forest = isinstance(step, TreeEnsemble) and step.value.shape[1] == 2 and not later
        chained = all(after.inputs == (at + place,) for place, after in enumerate(later))
        if not isinstance(step, kinds) or not chained or (node.shape != (1,) and not forest):
            raise InputError(f"{model.name}: cannot be repaired: it does not end in one score.")

        def decide(score: float) -> float:
            value = np.array([[1 - score, score] if forest else [score]])
            with np.errstate(all="ignore"):
                for after in later:
                    value = after.operation.apply(value)
            return float(rule.decide(value)[0]) - 0.5

        if not decide(-_FAR) < 0 < decide(_FAR):
            raise InputError(f"{model.name}: cannot be repaired: no score changes its decision.")
        builder = Builder(graph.nodes[0].shape, graph.nodes[0].dtype)
        read = builder.include(Graph(graph.nodes[: node.inputs[0] + 1]), Builder.INPUT)
        if isinstance(step, TreeEnsemble) and step.stored:
            read = builder.add(step.stored[0], read, node.source)
            step = TreeEnsemble.of(step.stored[1], step.base)
        cut = bisect(decide, -_FAR, _FAR, xtol=1e-14, maxiter=200)
        return cls(inputs=builder.finish(read), step=step, source=node.source, cut=cut)

    def scores(self, rows: Rows) -> Floats:
        builder = Builder(self.inputs.nodes[0].shape, self.inputs.nodes[0].dtype)
        node = builder.add(self.step, builder.include(self.inputs, Builder.INPUT), self.source)
        return builder.finish(node).evaluate(rows)[:, -1].astype(np.float64)


@dataclass(frozen=True, eq=False, kw_only=True)
class Basis(ABC):
    """The score is `matrix(rows) @ parameters + constant`."""

    core: Core
    start: Floats  # the parameters as the model has them
    level: Floats  # what to add to the parameters to raise every score by 1
    constant: float
    width: int  # the entries of the matrix for one row
    removed: int  # how many splits or weights were taken out
    ridge: float  # the penalty on the square of a parameter's change
    evenness: float = 0.0  # a further one, for each unit of weight in the rows that it bears on
    ceiling: float | None = None  # in a forest, a parameter must stay between 0 and this

    @abstractmethod
    def matrix(self, rows: Rows) -> Matrix: ...

    @abstractmethod
    def edit(self, parameters: Floats) -> Edit: ...

    def scores(self, rows: Rows, parameters: Floats) -> Floats:
        """Return (rows, models) for parameters of shape (parameters, models)."""
        parts = np.array_split(rows, 1 + len(rows) * self.width // _MOST_ENTRIES)
        sums: Floats = np.concatenate([self.matrix(part) @ parameters for part in parts])
        return sums + self.constant

    def deciding_at(self, parameters: Floats, cut: float, matrix: Matrix) -> Floats:
        """Return parameters whose scores the model's own threshold parts as `cut` parts these.

        A forest's leaves are probabilities. They are drawn toward its threshold until clipping
        those that are still outside 0 to 1 hardly changes a decision about the matrix's rows.
        """
        centered, middle = parameters - cut * self.level, self.core.cut * self.level
        above = matrix @ centered + self.constant > 0
        for shrunk in 0.8 ** np.arange(30):
            found = self.clipped(middle + shrunk * centered)
            if ((matrix @ found + self.constant > self.core.cut) != above).mean() <= _CLIPPED:
                break
        return found

    def clipped(self, parameters: Floats) -> Floats:
        return parameters if self.ceiling is None else parameters.clip(0, self.ceiling)


def most_rows(core: Core) -> int:
    """Return how many rows a repair fits on, so that its memory does not grow with the table."""
    trees = len(core.step.depths) if isinstance(core.step, TreeEnsemble) else 0
    return max(2_000, _MOST_ENTRIES // max(100, trees, *core.inputs.output.shape))


def blind_basis(model: GraphModel, core: Core, unseen: tuple[int, ...], rows: Rows) -> Basis:
    """`unseen` are the features to do without. The rows say what is typical."""
    made_from = features_by_column(core.inputs, model.schema, constant_too=True)
    reached = np.asarray(made_from[:, unseen].any(axis=1))
    if reached.all():
        raise InputError(
            f"{model.name}: every column that {core.source} reads is made from "
            f"{abridge(model.schema.names[index] for index in unseen)}, so nothing would be left. "
            "Train it again without them."
        )
    if isinstance(core.step, Dense):
        return _Weights.of(core, core.step, reached, rows)
    return _Leaves.of(core, core.step, reached, rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Weights(Basis):
    """A parameter for each column that is kept, centered and scaled, and one for the intercept."""

    kept: Mask
    mean: Floats
    scale: Floats

    @classmethod
    def of(cls, core: Core, layer: Dense, reached: Mask, rows: Rows) -> "_Weights":
        x, weights, kept = core.inputs.evaluate(rows), layer.weights[:, 0], ~reached
        mean, spread = x.mean(axis=0, dtype=np.float64), np.ptp(x, axis=0)
        # A flag keeps its scale, so that the ridge holds back the weight of a rare one.
        flags = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        scale = np.where(spread == 0, 1, np.where(flags, spread, x.std(axis=0, dtype=np.float64)))
        start = np.append((weights * scale)[kept], mean @ weights)
        return cls(
            core=core,
            start=start,
            level=np.append(np.zeros(kept.sum()), 1),
            constant=float(layer.bias[0]),
            width=len(weights),
            removed=int(np.count_nonzero(weights[reached])),
            ridge=1.0,
            kept=kept,
            mean=mean[kept],
            scale=scale[kept],
        )

    def matrix(self, rows: Rows) -> Matrix:
        x = self.core.inputs.evaluate(rows)[:, self.kept]
        return np.column_stack([(x - self.mean) / self.scale, np.ones(len(rows))])

    def edit(self, parameters: Floats) -> Edit:
        weights = np.zeros(len(self.kept))
        weights[self.kept] = parameters[:-1] / self.scale
        return LinearEdit(weights, float(parameters[-1] - self.mean @ weights[self.kept]))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Leaves(Basis):
    """A parameter for each leaf that is still reached: what it adds to the score."""

    trees: TreeEnsemble  # in which each split that is removed always goes one way
    stand_in: Indices  # by node
    leaves: Indices  # by parameter

    @classmethod
    def of(cls, core: Core, trees: TreeEnsemble, reached: Mask, rows: Rows) -> "_Leaves":
        """A split that is removed gives way to the side that more of the rows took."""
        gone = np.flatnonzero((trees.left != LEAF) & reached[trees.feature])
        stand_in, count = np.arange(len(trees.left)), len(trees.depths)
        if len(gone):
            goes_left = _busier_side(trees, gone, _leaves_of(core, trees, rows))
            stand_in[gone] = trees.left[gone] + ~goes_left
            while ((further := stand_in[stand_in]) != stand_in).any():
                stand_in = further
            trees = _forced(trees, gone, goes_left)
        forest = trees.value.shape[1] == 2
        live = np.concatenate(_levels(trees, stand_in))
        leaves = np.sort(live[trees.left[live] == LEAF])
        return cls(
            core=core,
            start=trees.value[leaves, -1].astype(np.float64) / trees.divisor,
            level=np.full(len(leaves), 1 / count),
            constant=float(trees.base[-1]) / trees.divisor,
            width=count,
            removed=len(gone),
            ridge=0.05 * count,  # which the trees share, since each can make up for another
            # A forest's leaves have little room, so no tree may take on much of a change.
            evenness=_EVENNESS * (count - 1) * forest,
            ceiling=1 / count if forest else None,
            trees=trees,
            stand_in=stand_in,
            leaves=leaves,
        )

    @cached_property
    def _parameter(self) -> Indices:
        return np.searchsorted(self.leaves, np.arange(len(self.stand_in))).astype(np.int32)

    def matrix(self, rows: Rows) -> Matrix:
        columns = self._parameter[_leaves_of(self.core, self.trees, rows)].ravel()
        starts = np.arange(len(rows) + 1, dtype=np.int32) * self.width
        shape = len(rows), len(self.leaves)
        return scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), shape)

    def edit(self, parameters: Floats) -> Edit:
        value, roots = np.zeros(len(self.stand_in)), self.trees.roots
        value[self.leaves] = parameters * self.trees.divisor
        value = value if self.ceiling is None else value.clip(0, 1)
        return [
            TreeEdit(self.stand_in[start:stop] - start, value[start:stop])
            for start, stop in pairwise(roots)
        ]


def _leaves_of(core: Core, trees: TreeEnsemble, rows: Rows) -> Indices:
    """Return (rows, trees). Each tree gets an output of its own, and each leaf its own number."""
    count = len(trees.depths)
    numbered = replace(
        trees,
        outputs=np.arange(count),
        value=np.arange(len(trees.left), dtype=np.float64)[:, None],
        base=np.zeros(count),
        divisor=1,
    )
    parts = np.array_split(rows, 1 + len(rows) // 1024)  # the columns may be many
    return np.concatenate([numbered.apply(core.inputs.evaluate(p)).astype(np.int32) for p in parts])


def _levels(trees: TreeEnsemble, stand_in: Indices) -> list[Indices]:
    levels = [stand_in[trees.roots[:-1]]]
    while (left := trees.left[levels[-1]][trees.left[levels[-1]] != LEAF]).size:
        levels.append(stand_in[np.append(left, left + 1)])
    return levels


def _busier_side(trees: TreeEnsemble, splits: Indices, reached: Indices) -> Mask:
    """Tell for each split whether that is the left. A tree's splits that ask alike agree.

    That keeps a symmetric tree symmetric.
    """
    counts = np.bincount(reached.ravel(), minlength=len(trees.left))
    for level in reversed(_levels(trees, np.arange(len(counts)))):
        inner = level[trees.left[level] != LEAF]
        counts[inner] = counts[trees.left[inner]] + counts[trees.left[inner] + 1]
    lead = counts[trees.left[splits]] - counts[trees.left[splits] + 1]
    asked = np.where(trees.categorical[splits], splits, trees.threshold[splits])
    keys = [np.searchsorted(trees.roots, splits, "right"), trees.feature[splits], asked]
    alike = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
    return np.asarray(np.bincount(alike, lead)[alike] >= 0)


def _forced(trees: TreeEnsemble, splits: Indices, left: Mask) -> TreeEnsemble:
    """Send everyone one way at these splits: all is at or below infinity, and nothing below NaN."""
    threshold, missing_left = trees.threshold.copy(), trees.missing_left.copy()
    threshold[splits], missing_left[splits] = np.where(left, np.inf, np.nan), left
    owner = np.repeat(np.arange(len(threshold)), np.diff(trees.set_starts))
    sets = np.where(np.isin(owner, splits), 255 * missing_left[owner], trees.sets).astype(np.uint8)
    return replace(trees, threshold=threshold, missing_left=missing_left, sets=sets)
