"""The groups into which a feature sorts people: its values, or bands of them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from butfor._core.space.schema import Feature, Floats, Indices

FEW_VALUES = 12
MISSING = "missing"


@dataclass(frozen=True, eq=False)
class Partition:
    """The groups of one feature. The last is for a missing value."""

    cuts: Floats  # the code at which each group after the first starts
    names: tuple[str, ...]
    by_quantile: bool = False  # the cuts come from the data, not from the schema

    @classmethod
    def of(cls, feature: Feature, codes: Floats, parts: int = 4) -> "Partition":
        """Use the schema's values or bands, or else cut a number at quantiles of `codes`."""
        if feature.bands:
            return cls(np.array(feature.bands, float), _band_names(feature, list(feature.bands)))
        if feature.values or (feature.size or np.inf) <= FEW_VALUES:
            each = feature.low + np.arange(feature.size or 1)
            return cls(
                each[1:].astype(np.float64),
                (*(str(feature.value(code)).strip() for code in each), MISSING),
            )
        known = np.sort(codes[~np.isnan(codes)])
        if not len(known):
            return cls(np.empty(0), _band_names(feature, []))
        cuts = np.unique(known[np.arange(1, parts) * len(known) // parts])
        # Where most people share the least value, the others start at the next one.
        cuts = np.union1d(
            cuts[cuts > known[0]], known[known > known[0]][: int(cuts[0] == known[0])]
        )
        return cls(cuts, _band_names(feature, cuts.tolist()), by_quantile=True)

    def group(self, codes: Floats) -> Indices:
        """Return each code's place in `names`."""
        place = np.searchsorted(self.cuts, codes, side="right")
        return np.where(np.isnan(codes), len(self.names) - 1, place)


def _band_names(feature: Feature, cuts: list[float]) -> tuple[str, ...]:
    if not cuts:
        return ("any", MISSING)

    def between(start: float, end: float) -> str:
        if not feature.discrete or start % 1 or end % 1:
            return f"{start:.10g} to under {end:.10g}"
        return f"{start:.10g}" if end == start + 1 else f"{start:.10g} to {end - 1:.10g}"

    inner = (between(start, end) for start, end in pairwise(cuts))
    return (f"under {cuts[0]:.10g}", *inner, f"{cuts[-1]:.10g} and over", MISSING)
