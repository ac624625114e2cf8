"""The basic test: does a model decide the variants of an individual differently?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from butfor._core.graph.model import Model
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Indices, Mask, Rows
from butfor._core.space.variants import Variants

_BATCH_NUMBERS = 2**21


@dataclass(frozen=True, eq=False)
class Pair:
    """A witness as the engines hold it: two rows of codes that were decided differently."""

    a: Floats
    b: Floats


def batch_size(variants: Variants | Relation) -> int:
    """Return how many individuals to expand at once, so that memory stays small."""
    return max(1, _BATCH_NUMBERS // (len(variants) * len(variants.schema.features)))


def batches(variants: Variants | Relation, count: int) -> Iterator[slice]:
    size = batch_size(variants)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def decide_variants(decide: Callable[[Rows], Floats], variants: Variants, rows: Rows) -> Floats:
    """Return outcomes of shape (rows, variants), with NaN for a variant that is nobody."""
    return decide_relatives(decide, Relation(variants), rows)[:, 0]


def decide_relatives(decide: Callable[[Rows], Floats], relation: Relation, rows: Rows) -> Floats:
    """Return outcomes of shape (rows, shifts, variants), with NaN for a relative who is nobody."""
    variants = relation.variants
    outcomes = np.full((len(rows), len(relation.shifts), len(variants)), np.nan)
    for batch in batches(relation, len(rows)):
        expanded = relation.expand(rows[batch])
        if variants.constraints:
            admitted = variants.admits(expanded)
            outcomes[batch][admitted] = decide(expanded[admitted])
        else:
            decided = decide(expanded.reshape(-1, rows.shape[1]))
            outcomes[batch] = decided.reshape(expanded.shape[:-1])
    return outcomes


def relatives_of(model: Model, relation: Relation, rows: Rows) -> Floats:
    """Return what `decide_relatives` does, in the quickest way that the model has."""
    variants = relation.variants
    if relation.epsilon or (outcomes := model.decide_together(variants, rows)) is None:
        return decide_relatives(model.decide, relation, rows)
    if variants.constraints:
        outcomes[~variants.admits(variants.expand(rows))] = np.nan
    return outcomes[:, None]


def flipped(outcomes: Floats, gap: float) -> Mask:
    """Tell which individuals have a witness, from the outcomes of their variants."""
    by_variant = np.ascontiguousarray(outcomes.T)  # reducing along a short last axis is slow
    spread: Floats = np.fmax.reduce(by_variant) - np.fmin.reduce(by_variant)
    return spread > gap


def has_witness(model: Model, variants: Variants, rows: Rows) -> Mask:
    return flipped(decide_variants(model.decide, variants, rows), model.rule.gap)


def simplest_pair(variants: Variants, row: Floats, outcomes: Floats, gap: float) -> Pair:
    """Choose the witness to show for a flipped individual.

    `a` is the variant nearest to the row itself that differs from some other. `b` is, among those
    others: in another band if there are bands, then changed in the fewest features, then nearest.
    """
    expanded = variants.expand(row[None])[0]
    extreme = (outcomes - np.nanmin(outcomes) > gap) | (np.nanmax(outcomes) - outcomes > gap)
    first = int(np.where(extreme, _distances(variants, expanded, row), np.inf).argmin())
    cost = _distances(variants, expanded, expanded[first])
    for index in variants.protected:
        if cuts := variants.schema.features[index].bands:
            band = np.searchsorted(cuts, expanded[:, index], side="right")
            same_band = (band == band[first]) & (expanded[:, index] != expanded[first, index])
            cost += same_band * 4.0 * len(variants.protected)
    second = int(np.where(np.abs(outcomes - outcomes[first]) > gap, cost, np.inf).argmin())
    return Pair(expanded[first], expanded[second])


def nearest_pair(relation: Relation, row: Floats, outcomes: Floats, gap: float) -> Pair:
    """Choose the witness to show for an individual who has one, from (shifts, variants)."""
    if relation.plain:
        return simplest_pair(relation.variants, row, outcomes[0], gap)
    a, b = relation.relative(np.array([row, row]), nearest_relatives(relation, row, outcomes, gap))
    return Pair(a, b)


def nearest_relatives(relation: Relation, row: Floats, outcomes: Floats, gap: float) -> Indices:
    """Return the numbers of the relatives `a` and `b` that make the witness nearest to the row."""
    relatives = relation.expand(row[None]).reshape(len(relation), -1)
    sources = np.flatnonzero(relation.sources)
    for source in sources[_apart(relatives[sources], row).argsort(kind="stable")]:
        if len(partners := np.flatnonzero(relation.partners(outcomes[None], int(source), gap))):
            nearest = _apart(relatives[partners], relatives[source]).argmin()
            return np.array([source, partners[nearest]])
    raise AssertionError("the individual has no witness")


def _apart(rows: Rows, row: Floats) -> Floats:
    """Count the features that differ, plus a fraction for how far."""
    gaps = np.nan_to_num(np.abs(rows - row))
    return np.asarray((gaps > 0).sum(axis=1) + gaps.sum(axis=1) / (gaps.sum() + 1))


def _distances(variants: Variants, expanded: Rows, row: Floats) -> Floats:
    """Count the protected features that differ from `row`, plus a fraction for how far."""
    total = np.zeros(len(expanded))
    for index in variants.protected:
        feature, codes = variants.schema.features[index], expanded[:, index]
        differs = (codes != row[index]) & ~(np.isnan(codes) & np.isnan(row[index]))
        apart = np.abs(codes - row[index]) / (feature.high - feature.low + 1)
        total += differs + (0 if feature.values else np.nan_to_num(apart) / len(variants.protected))
    return total
