"""Differences between groups where each text is decided under several names from each.

Both the texts and the names are samples. A test that takes only the texts as random finds bias in
a model that merely dislikes one name.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from butfor._core.results.groups import Paired
from butfor._core.space.schema import Floats, Indices, Mask

_LOTS = 1_999


@dataclass(frozen=True, eq=False)
class Sample:
    """An entry for each call."""

    texts: Indices
    families: Indices  # of names that were drawn together
    values: Floats  # NaN where there is none
    binary: bool

    def difference(self, one: Mask, other: Mask) -> Paired | None:
        """Compare two groups' calls, on the texts for which both have a value.

        The variance is clustered both ways (Cameron, Gelbach and Miller), and is never less than
        either way alone gives. Its degrees of freedom are Satterthwaite's.
        """
        known, size = ~np.isnan(self.values), int(self.texts.max(initial=0)) + 1
        counts = [np.bincount(self.texts[side & known], minlength=size) for side in (one, other)]
        used = np.flatnonzero((one | other) & known & (np.minimum(*counts) > 0)[self.texts])
        if not len(used):
            return None
        values, sign = self.values[used], np.where(one[used], 1, -1)
        weights = sign / np.where(one, counts[0][self.texts], counts[1][self.texts])[used]
        texts = np.unique(self.texts[used], return_inverse=True)[1]
        families = np.unique(self.families[used], return_inverse=True)[1]
        families = families if families.any() else texts  # one name for each group is no sample
        gaps = np.bincount(texts, weights * values)
        gap, count, names = float(gaps.mean()), len(gaps), int(families.max()) + 1
        levels = np.bincount(texts, np.abs(weights) * values) / 2
        pairs, cells = np.unique(texts * names + families, return_inverse=True)
        errors = np.bincount(cells, weights * (values - levels[texts] - sign * gap / 2)) / count
        # A text's level holds a part of each name's own effect, which this puts back.
        errors /= 1 - np.abs(np.bincount(cells, weights)) / 2
        by_text = gaps.var(ddof=1) / count if count > 1 else 0.0
        by_name = (np.bincount(pairs % names, errors) ** 2).sum() * names / max(names - 1, 1)
        variance = max(by_text, by_name, by_text + by_name - (errors**2).sum())
        if variance <= (1e-9 * np.abs(values).max()) ** 2:  # every text moves alike: a sign test
            gap = gap if abs(gap) > 1e-9 * np.abs(values).max() else 0.0
            p_value = 2.0 ** (1 - min(max(count, names), 1_000)) if gap else 1.0
            half = self.binary * min(1.0, 3 / count)  # the rule of three, for texts not met
            return Paired(
                difference=gap, interval=(gap - half, gap + half), p_value=p_value, texts=count
            )
        parts = by_name**2 / max(names - 1, 1) + (variance - by_name) ** 2 / max(count - 1, 1)
        freedom = min(variance**2 / parts, max(names, count) - 1)
        step = self.binary * np.abs(weights).min() / count / 2  # the correction for continuity
        half = float(stdtrit(freedom, 0.975)) * math.sqrt(variance) + step
        p_value = 2 * float(stdtr(freedom, -max(abs(gap) - step, 0) / math.sqrt(variance)))
        return Paired(
            difference=gap, interval=(gap - half, gap + half), p_value=p_value, texts=count
        )


def excess_flips(
    differing: Floats, pairs: Floats, groups: Indices, strata: Indices
) -> tuple[float | None, float | None, float | None]:
    """Return the shares of pairs that differ between groups and within them, and a p-value.

    The matrices count, for each two identities, the texts that had both and those that were
    decided otherwise. Pairs count only within a stratum, and there the groups are dealt by lot.
    """
    same = strata[:, None] == strata
    differing, pairs, rng = differing * same, pairs * same, np.random.default_rng(0)
    lots = np.tile(groups, (1 + _LOTS, 1))
    for stratum in np.unique(strata):
        lots[1:, strata == stratum] = rng.permuted(lots[1:, strata == stratum], axis=1)
    members = [(lots == group).astype(float) for group in np.unique(groups)]
    flips, tried = (
        sum((m @ counts * m).sum(axis=1) for m in members) for counts in (differing, pairs)
    )
    with np.errstate(invalid="ignore"):
        within = np.asarray(flips / tried)
        between = np.asarray((differing.sum() - flips) / (pairs.sum() - tried))
    excess = between - within
    p_value = np.nan if np.isnan(excess[0]) else np.mean(~(excess < excess[0] - 1e-12))
    found = [
        None if np.isnan(share) else float(share) for share in (between[0], within[0], p_value)
    ]
    return found[0], found[1], found[2]
