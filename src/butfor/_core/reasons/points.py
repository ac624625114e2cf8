"""The points that a person loses on each feature, against some reference people.

They are Shapley values of the margin, with the raw features as players and their sign turned. So
a person's points add up to the reference people's mean margin, less their own. For an additive
model, such as a scorecard, they are the reference's mean points on a feature less the person's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import beta

from butfor._core.graph.trees import LEAF
from butfor._core.reasons.forest import Forest
from butfor._core.reasons.margin import Margin
from butfor._core.runtime.budget import Budget
from butfor._core.space.schema import Floats, Indices, Mask, Rows

Method = Literal["additive", "trees", "sampled"]

_MOST_NODES, _MOST_DEPTH = 200_000, 60  # of trees that are worked out exactly
_PROBES = 256  # blends of people on which a model must be additive
_ORDERS = 256  # of the features, for each person, where points are sampled
_ROWS_IN_A_CALL = 2**16


@dataclass(frozen=True, eq=False)
class Points:
    margin: Margin
    forest: Forest | None
    read: Indices  # the features on which the margin may depend
    reference: Rows
    refused: Rows
    seed: int

    @cached_property
    def method(self) -> Method:
        forest = self.forest
        if forest and len(forest.nodes) <= _MOST_NODES and forest.depth <= _MOST_DEPTH:
            return "trees"
        return "additive" if self._is_additive() else "sampled"

    @property
    def batch(self) -> int:
        """How many people to take at a time."""
        sampled = max(1, _ROWS_IN_A_CALL // (_ORDERS * (len(self.read) + 1)))
        return sampled if self.method == "sampled" else 5_000

    def of(self, rows: Rows, budget: Budget) -> tuple[Floats, Floats | None] | None:
        """Return points (rows, features), with standard errors if sampled; None if time ran out."""
        if self.method == "sampled":
            return self._sampled(rows)
        if self.method == "additive":
            return self._mean_terms - self._terms(rows), None
        assert self.forest is not None
        found = _of_trees(self.forest, rows, self.reference, budget)
        return None if found is None else (found, None)

    @cached_property
    def _mean_terms(self) -> Floats:
        return np.asarray(self._terms(self.reference).mean(axis=0))

    def _terms(self, rows: Rows) -> Floats:
        """Return what each feature's value adds to the margin of the first reference person."""
        anchor, terms = self.reference[:1], np.zeros(rows.shape)
        for index in self.read:
            codes, places = np.unique(np.append(anchor[:, index], rows[:, index]), False, True)
            trials = np.repeat(anchor, len(codes), axis=0)
            trials[:, index] = codes
            margins = self.margin(trials)[0][places]
            terms[:, index] = margins[1:] - margins[0]
        return terms

    def _is_additive(self) -> bool:
        """Test the terms on everyone who is explained, and on blends of them with the reference."""
        rng = np.random.default_rng(self.seed)
        own, other = (rng.choice(rows, _PROBES) for rows in (self.refused, self.reference))
        for rows in (np.where(rng.random(own.shape) < 0.5, own, other), self.refused):
            margins = self.margin(np.vstack([self.reference[:1], rows]))[0]
            left_over = margins[1:] - margins[0] - self._terms(rows).sum(axis=1)
            if np.abs(left_over).max() > 1e-4 * np.ptp(margins):
                return False
        return True

    @cached_property
    def _draws(self) -> tuple[Rows, Mask]:
        """Reference people, and for each the features that are the person's own at each step.

        Everyone gets the same draws, so two people who are alike get the same reasons. Each order
        is followed by its reverse, which makes interactions of two features exact.
        """
        rng = np.random.default_rng(self.seed)
        picks = np.resize(rng.permutation(len(self.reference)), _ORDERS // 2)
        count = len(self.read)
        ranks = rng.permuted(np.tile(np.arange(count), (_ORDERS // 2, 1)), axis=1)
        ranks = np.stack([ranks, count - 1 - ranks], axis=1).reshape(_ORDERS, count)
        own = np.zeros((_ORDERS, count + 1, self.reference.shape[1]), bool)
        own[:, :, self.read] = ranks[:, None, :] < np.arange(count + 1)[:, None]
        return self.reference[picks.repeat(2)], own

    def _sampled(self, rows: Rows) -> tuple[Floats, Floats]:
        others, own = self._draws
        blends = np.where(own, rows[:, None, None, :], others[:, None, :])
        margins = self.margin(blends.reshape(-1, rows.shape[1]))[0].reshape(blends.shape[:3])
        lost = np.einsum("ros,osf->rof", -np.diff(margins, axis=2), np.diff(own, axis=1))
        pairs = lost.reshape(len(rows), -1, 2, rows.shape[1]).mean(axis=2)
        return pairs.mean(axis=1), pairs.std(axis=1, ddof=1) / np.sqrt(pairs.shape[1])


def _of_trees(forest: Forest, rows: Rows, reference: Rows, budget: Budget) -> Floats | None:
    """Add up the exact points of each leaf.

    Everyone walks to every leaf, and gathers a *pattern*: a bit for each feature on the way at
    which they would have gone elsewhere. A leaf's points depend on the patterns alone.
    """
    cells = np.ascontiguousarray(forest.cells(np.vstack([rows, reference])).T)
    points = np.zeros(rows.shape[::-1])
    for root in forest.roots:
        if budget.spent:
            return None
        pending = [(root, list[int](), np.zeros(cells.shape[1], np.int64))]
        while pending:
            node, path, patterns = pending.pop()
            if (left := forest.nodes[node].left) == LEAF:
                places, own = pd.factorize(patterns[: len(rows)])
                others, counts = np.unique(patterns[len(rows) :], return_counts=True)
                table = _of_leaf(own, others, counts / len(reference), len(path))
                for feature, column in zip(path, forest.nodes[node].value * table.T, strict=True):
                    points[feature] += column[places]
                continue
            feature = int(forest.nodes[node].feature)
            path = path if feature in path else [*path, feature]
            bit = 1 << path.index(feature)
            lefts = (forest.sides(node) * bit)[cells[feature]]
            pending.append((left, path, patterns | lefts ^ bit))
            pending.append((left + 1, path, patterns | lefts))
    return points.T


def _of_leaf(own: Indices, others: Indices, shares: Floats, width: int) -> Floats:
    """Return the points (patterns, features on the way) that a leaf of value 1 costs.

    A blend of a person and another reaches it if it takes the person's values where the other
    strays (p features), and the other's where the person does (q features). Each of the q costs
    the person p! (q - 1)! / (p + q)!, and each of the p earns them (p - 1)! q! / (p + q)!.
    """
    own_bits, other_bits = (masks[:, None] >> np.arange(width) & 1 for masks in (own, others))
    q, p = own_bits.sum(axis=1)[:, None], other_bits.sum(axis=1)
    reached = (own[:, None] & others == 0) * shares
    lost = (reached * _WEIGHTS[q, p]).sum(axis=1, keepdims=True) * own_bits
    return np.asarray(lost - (reached * _WEIGHTS[p, q]) @ other_bits)


_SIZES = np.arange(_MOST_DEPTH + 1)
_WEIGHTS = beta(np.maximum(_SIZES, 1)[:, None], _SIZES + 1)  # [q, p]: p! (q - 1)! / (p + q)!
