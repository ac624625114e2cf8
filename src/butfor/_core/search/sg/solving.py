"""Solving a path's constraint. Each predicate speaks of one feature, so no solver is needed."""

from collections.abc import Sequence

import numpy as np

from butfor._core.search.sg.local_tree import Predicate
from butfor._core.space.schema import Feature, Floats, Mask, Rows
from butfor._core.space.variants import Variants


def solve(
    constraint: Sequence[Predicate], starts: Rows, variants: Variants, rng: np.random.Generator
) -> Floats | None:
    """Return the first of `starts` that meets the schema's constraints once it meets this one.

    A feature changes only if it must: a number to the nearest value allowed, a category to any.
    """
    rows = starts.copy()
    for index in sorted({predicate.feature for predicate in constraint}):
        feature = variants.schema.features[index]
        predicates = [predicate for predicate in constraint if predicate.feature == index]
        wrong = ~_accepted(predicates, rows[:, index])
        if not wrong.any():
            continue
        options = _options(feature, predicates)
        if not len(options := options[_accepted(predicates, options)]):
            return None
        if feature.values:
            rows[wrong, index] = rng.choice(options, wrong.sum())
        else:
            apart = np.nan_to_num(np.abs(rows[wrong, index, None] - options), nan=np.inf)
            rows[wrong, index] = options[apart.argmin(axis=1)]
    admitted = np.flatnonzero(variants.admits(rows))
    return rows[admitted[0]] if len(admitted) else None


def _accepted(predicates: Sequence[Predicate], values: Floats) -> Mask:
    return np.asarray(np.all([predicate.accepts(values) for predicate in predicates], axis=0))


def _options(feature: Feature, predicates: Sequence[Predicate]) -> Floats:
    """List the values at which an allowed range can end."""
    if feature.values:
        values = np.arange(len(feature.values), dtype=np.float64)
    else:
        cuts = np.array([predicate.value for predicate in predicates])
        # A model that reads float32 would not see a smaller step past a cut.
        step = (
            1 if feature.discrete else 1e-6 * np.maximum(np.abs(cuts), feature.high - feature.low)
        )
        values = np.clip(np.concatenate([cuts, cuts + step]), feature.low, feature.high)
    return np.append(values, np.nan) if feature.missing else values
