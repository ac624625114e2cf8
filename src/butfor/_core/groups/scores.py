"""Figures that need scores in order: the median, the AUC and calibration. All are exact."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from butfor._core.groups.shares import Counted, Z, share_interval
from butfor._core.groups.tally import NONE, Codes, Split, as_codes, distinct, group_keys
from butfor._core.results.groups import Auc, Band
from butfor._core.space.schema import Floats, Indices

_BLOCK = 250_000  # rows that are worked on at once
_STRIDE = 1_000
_BANDS = 5


class _Run(NamedTuple):
    """People in rising order of score: some ten bytes for each, and less where scores repeat."""

    scores: Floats
    cells: Codes
    weights: Floats


class Scores:
    """Everyone's score, with their cell: their groups, and whatever other keys are given."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._cells: dict[tuple[int, ...], int] = {}
        self._columns: list[str] = []

    def add(
        self,
        groups: Mapping[str, Codes],
        scores: Floats,
        weights: Floats | None = None,
        **keys: Codes | None,
    ) -> None:
        """Add people, but for those whose score is NaN. Ask for figures only once all are in."""
        weights = np.ones(len(scores)) if weights is None else weights
        order = np.flatnonzero(~np.isnan(scores) & (weights > 0))
        if not len(order):
            return
        given = group_keys(groups) | {k: as_codes(v) for k, v in keys.items() if v is not None}
        self._columns, columns = list(given), [codes[order] for codes in given.values()]
        places, examples = distinct(columns, len(order))
        met = (tuple(int(codes[example]) for codes in columns) for example in examples)
        numbers = np.array([self._cells.setdefault(key, len(self._cells)) for key in met])
        scores, weights, cells = scores[order], weights[order], _compact(numbers)[places]
        order = np.argsort(scores)
        if (np.diff(scores[order]) == 0).any():
            order = order[np.lexsort((cells[order], scores[order]))]
        scores, cells = scores[order], cells[order]
        starts = _starts(scores, cells)
        weights = _compact(np.add.reduceat(weights[order], starts))
        self._runs.append(_Run(scores[starts], cells[starts], weights))

    def __bool__(self) -> bool:
        return bool(self._runs)

    @cached_property
    def cells(self) -> pd.DataFrame:
        return pd.DataFrame(list(self._cells), columns=self._columns, index=range(len(self._cells)))

    def _blocks(self) -> Iterator[_Run]:
        """Yield everyone in rising order, with all who have one score in the same block."""
        sample = np.sort(np.concatenate([run.scores[::_STRIDE] for run in self._runs]))
        edges = np.append(np.unique(sample[:: max(1, _BLOCK // _STRIDE)][1:]), np.inf)
        ends = [np.append(0, np.searchsorted(run.scores, edges, "right")) for run in self._runs]
        for block in range(len(edges)):
            parts = [
                [column[end[block] : end[block + 1]] for column in run]
                for run, end in zip(self._runs, ends, strict=True)
            ]
            scores, cells, weights = map(np.concatenate, zip(*parts, strict=True))
            if len(order := np.argsort(scores, kind="stable")):
                yield _Run(scores[order], cells[order], weights[order].astype(float))

    @cached_property
    def _quantiles(self) -> Floats:
        """The middle score from below and from above, then the top of each band."""
        total = sum(float(run.weights.sum(dtype=float)) for run in self._runs)
        slack = total * 1e-14  # so that a sum of fractions reaches what it should
        ranks = np.append([0.5, 0.5], np.arange(1, _BANDS + 1) / _BANDS) * total - slack
        ranks[1] += 2 * slack
        found, before = np.full(len(ranks), np.nan), 0.0
        for scores, _, weights in self._blocks():
            reached = before + np.cumsum(weights)
            here = np.isnan(found) & (ranks <= reached[-1])
            found[here], before = scores[np.searchsorted(reached, ranks[here])], reached[-1]
        found[-1] = max(run.scores[-1] for run in self._runs)
        return found

    @property
    def median(self) -> float:
        return float(self._quantiles[:2].mean())

    def above(self, cut: float) -> tuple[Floats, Floats, Floats]:
        """Return how many of each cell are above a score, at it, and below it."""
        sums = np.zeros((3, len(self._cells)))
        for scores, cells, weights in self._runs:
            low, high = np.searchsorted(scores, cut), np.searchsorted(scores, cut, "right")
            for side, part in enumerate((slice(high, None), slice(low, high), slice(low))):
                sums[side] += np.bincount(cells[part], weights[part], len(self._cells))
        return sums[0], sums[1], sums[2]

    def above_median(self, split: Split) -> list[Counted]:
        places, sides = split.places_of(self.cells), self.above(self.median)
        some, of = (
            np.bincount(places, n, len(split)).astype(float) for n in (sides[0], sum(sides))
        )
        return list(map(Counted, *map(split.as_counts, (some, of)), split.worth.tolist()))

    def _labeled(self, split: Split, deserving: Collection[int]) -> Iterator[tuple[Floats, ...]]:
        """Yield blocks of scores, groups, and weights with a favorable label and with another."""
        places, label = _compact(split.places_of(self.cells)), self.cells["label"].to_numpy()
        good = np.isin(label, list(deserving))
        bad = ~good & (label != NONE)
        for scores, cells, weights in self._blocks():
            yield scores, places[cells], weights * good[cells], weights * bad[cells]

    def calibration(self, split: Split, deserving: Collection[int]) -> list[tuple[Band, ...]]:
        tops = np.unique(self._quantiles[2:])
        sums = np.zeros((3, len(split) * len(tops)))
        for scores, groups, good, bad in self._labeled(split, deserving):
            places = groups.astype(np.intp) * len(tops) + np.searchsorted(tops, scores)
            for row, terms in enumerate((good, good + bad, (good + bad) * scores)):
                sums[row] += np.bincount(places, terms, sums.shape[1])
        bands: list[list[Band]] = [[] for _ in split.keys]
        some, of = map(split.as_counts, sums[:2])
        for place in np.flatnonzero(sums[1]).tolist():
            group, band = divmod(place, len(tops))
            share = Counted(some[place], of[place], float(split.worth[group])).share
            assert share is not None
            mean = sums[2, place] / of[place]
            bands[group].append(Band(up_to=tops[band], mean_score=mean, favorable=share))
        return list(map(tuple, bands))

    def auc(self, split: Split, deserving: Collection[int], high: bool) -> list[Auc | None]:
        """Sum, for each person, how many of their group with the other label score lower."""
        seen = np.zeros((2, len(split)))
        lower, squared = np.zeros_like(seen), np.zeros_like(seen)
        for scores, groups, *sides in self._labeled(split, deserving):
            order = np.argsort(groups, kind="stable")
            starts = _starts(scores[order], groups[order])
            groups = groups[order][starts].astype(np.intp)
            tied = np.array([np.add.reduceat(side[order], starts) for side in sides])
            here = np.array([np.bincount(groups, side, len(split)) for side in tied])
            earlier_groups = np.cumsum(here, axis=1) - here
            below = np.cumsum(tied, axis=1) - tied / 2 + (seen - earlier_groups)[:, groups]
            for side in (0, 1):
                lower[side] += np.bincount(groups, tied[side] * below[1 - side], len(split))
                squared[side] += np.bincount(groups, tied[side] * below[1 - side] ** 2, len(split))
            seen += here
        counts = zip(*map(split.as_counts, seen), strict=True)
        return [
            _auc(good, bad, lower[:, at], squared[:, at], float(split.worth[at]), high)
            for at, (good, bad) in enumerate(counts)
        ]


def _auc(
    good: float, bad: float, lower: Floats, squared: Floats, worth: float, high: bool
) -> Auc | None:
    if not (good and bad):
        return None
    sizes = np.array([good, bad], float)
    means = lower / sizes / sizes[::-1]
    value = float(np.clip(means[0 if high else 1], 0, 1))
    spreads = squared / sizes / sizes[::-1] ** 2 - means**2
    fewest = min(good, bad) * worth
    if fewest < 2 or spreads.sum() < 1e-12:
        # DeLong's variance is then zero or unknown. That of a share of `fewest` is never less.
        interval = share_interval((value * fewest, fewest))
    else:
        reach = Z * math.sqrt((spreads / (sizes * worth - 1)).sum()) / (value * (1 - value))
        interval = float(expit(logit(value) - reach)), float(expit(logit(value) + reach))
    return Auc(value=value, interval=interval, favorable=good, unfavorable=bad)


def _starts(scores: Floats, keys: Codes) -> Indices:
    """Return where each stretch of the same score and key starts."""
    return np.flatnonzero(np.append(True, (scores[1:] != scores[:-1]) | (keys[1:] != keys[:-1])))


def _compact(numbers: Codes) -> Codes:
    return (
        numbers if (numbers % 1).any() else numbers.astype(np.min_scalar_type(int(numbers.max())))
    )
