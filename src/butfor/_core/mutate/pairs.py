"""Fairness as a test: the two variants of an individual that a network treats most differently."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from butfor._core.graph.decision import Rule, Tolerance
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.graph.logits import Logits
from butfor._core.graph.witness import batches
from butfor._core.mutate.suite import Suite
from butfor._core.space import sampling
from butfor._core.space.schema import Floats, Indices, Mask, Rows
from butfor._core.space.variants import Variants


@dataclass(frozen=True, eq=False)
class Pairs:
    rows: Rows  # (individuals, 2, features)
    witness: Mask  # whether the two are decided differently
    shares: Floats  # (individuals, 2): the probability of one class against its nearest rival

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Mask | Indices) -> "Pairs":
        return Pairs(self.rows[chosen], self.witness[chosen], self.shares[chosen])

    def __add__(self, other: "Pairs") -> "Pairs":
        return Pairs(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def apart(self) -> Floats:
        return self.shares[:, 0] - self.shares[:, 1]

    @property
    def doubt(self) -> Floats:
        """1 for an individual on the boundary, falling to 0 far from it."""
        middle: Floats = self.shares.mean(axis=1)
        return 4 * middle * (1 - middle)

    def as_suite(self, graph: Graph, rule: Rule) -> Suite:
        """Make a test of each pair. A witness passes once its variants are decided alike.

        The others must also keep their decision, or a network that refused everyone would pass.
        """
        suite = Suite.of(graph, self.rows, np.full((len(self), 1), np.nan), rule)
        expected = np.where(suite.passing[:, None], suite.outcomes[:, 0], np.nan)
        return Suite(self.rows, expected, rule, suite.outcomes)


def farthest_pairs(graph: Graph, rule: Rule, variants: Variants, rows: Rows) -> Pairs:
    """Return a pair for each row, which is a witness if the individual has any."""
    logits = Logits.of(graph, rule)
    pairs = Pairs(
        np.empty((len(rows), 2, rows.shape[1])), np.empty(len(rows), bool), np.empty((len(rows), 2))
    )
    for batch in batches(variants, len(rows)):
        expanded = variants.expand(rows[batch])
        raw = logits.graph.evaluate(expanded.reshape(-1, rows.shape[1]))
        admitted = variants.admits(expanded)
        lead = _leads(logits, raw, admitted)
        highest = np.where(admitted, lead, -np.inf).argmax(axis=1)
        lowest = np.where(admitted, lead, np.inf).argmin(axis=1)
        ends = np.arange(len(expanded))[:, None], np.column_stack([highest, lowest])
        outcomes = logits.decide(raw).reshape(admitted.shape)[ends]
        pairs.rows[batch] = expanded[ends]
        pairs.witness[batch] = np.abs(outcomes[:, 0] - outcomes[:, 1]) > rule.gap
        pairs.shares[batch] = np.nan_to_num(expit(lead[ends]))
    return pairs


def drawn_pairs(
    graph: Graph, rule: Rule, variants: Variants, count: int, rng: np.random.Generator
) -> Pairs:
    """Return the pairs of individuals drawn uniformly from the domain."""
    rows = sampling.uniform(variants.schema, count, rng)
    return farthest_pairs(graph, rule, variants, rows[variants.admits(rows)])


def _leads(logits: Logits, raw: Tensor, admitted: Mask) -> Floats:
    """Return (individuals, variants): how far one class of each individual leads all others.

    It is the class of their first variant, so a variant that is decided otherwise leads least.
    """
    if isinstance(logits.rule, Tolerance):
        return np.asarray(raw[:, -1], np.float64).reshape(admitted.shape)
    merits = logits.merits(raw).reshape(*admitted.shape, -1)
    if merits.shape[-1] == 2:  # either class gives the same two ends
        return np.asarray(merits[..., 1] - merits[..., 0])
    everyone = np.arange(len(merits))
    chosen = merits[everyone, admitted.argmax(axis=1)].argmax(axis=-1)
    own = merits[everyone, :, chosen]
    merits[everyone, :, chosen] = -np.inf
    return np.asarray(own - merits.max(axis=-1))
