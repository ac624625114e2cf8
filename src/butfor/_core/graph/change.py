"""How far the score moves between the variants of an individual."""

from dataclasses import dataclass

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair, decide_variants
from butfor._core.space.schema import Floats, Rows
from butfor._core.space.variants import Variants


@dataclass(frozen=True, eq=False)
class Change:
    size: float = 0.0
    pair: Pair | None = None  # the variant that scores lowest, then the one that scores highest


def variant_scores(model: Model, variants: Variants, rows: Rows) -> Floats:
    """Return the last score, with shape (rows, variants), and NaN for a variant that is nobody."""

    def score(given: Rows) -> Floats:
        scores = model.predict(given).scores if len(given) else np.empty((0, 1))
        if scores is None:
            raise UnsupportedError(f"{model.name} gives decisions, and no score")
        return scores[:, -1].astype(np.float64)

    return decide_variants(score, variants, rows)


def spreads(scores: Floats) -> Floats:
    """Return each individual's highest score less their lowest, or 0 if they have none."""
    by_variant = np.where(np.isfinite(scores), scores, np.nan).T.copy()
    sizes: Floats = np.fmax.reduce(by_variant) - np.fmin.reduce(by_variant)
    return np.nan_to_num(sizes)


def largest_of(variants: Variants, rows: Rows, scores: Floats) -> Change:
    sizes = spreads(scores)
    if not sizes.any():
        return Change()
    best = int(sizes.argmax())
    own = np.where(np.isfinite(scores[best]), scores[best], np.nan)
    expanded = variants.expand(rows[[best]])[0]
    return Change(
        float(sizes[best]), Pair(expanded[np.nanargmin(own)], expanded[np.nanargmax(own)])
    )


def largest_among(model: Model, variants: Variants, rows: Rows) -> Change:
    return largest_of(variants, rows, variant_scores(model, variants, rows))
