"""Moving individuals, with no calls, to where the surrogate's boundary parts their variants."""

from dataclasses import dataclass

import numpy as np

from butfor._core.search.auto.knots import Singles
from butfor._core.search.auto.surrogate import Surrogate
from butfor._core.search.tester import own_variants
from butfor._core.space.schema import Floats, Indices, Mask, Rows
from butfor._core.space.variants import Variants

_VARIANTS_COMPARED = 6
_MOVES = 3
_COST_OF_A_MOVE, _COST_OF_CHANCE = 0.15, 0.6


@dataclass(frozen=True, eq=False)
class Forecast:
    """For each individual, the two variants most likely to differ, and their levels."""

    among: Indices  # (rows, 2)
    low: Singles
    high: Singles

    @property
    def middle(self) -> Singles:
        return (self.low + self.high) / 2


class Steering:
    def __init__(self, surrogate: Surrogate, variants: Variants, rng: np.random.Generator):
        self.surrogate, self._variants, self._rng = surrogate, variants, rng
        knots = self._knots = surrogate.knots
        features = variants.schema.features
        self._at_knots = knots.at_knots().T
        self._owned = (knots.owner[:, None] == np.arange(len(features))).astype(np.float32)
        self._discrete = np.array([feature.discrete for feature in features])
        # A move ends anywhere from one knot to the next; a feature's last knot is its own next.
        last = np.append(knots.feature[1:] != knots.feature[:-1], True)
        self._next = np.arange(len(last)) + ~last
        self._length = knots.value[self._next] - knots.value
        self._stops = np.where(self._discrete[knots.feature], self._length, 2**20).astype("f4")
        self._stops = np.maximum(self._stops, 1)
        self._extent = knots.place[self._next] - knots.place
        self._compared = self._rng.permutation(len(variants))[:_VARIANTS_COMPARED]

    def reconsider(self, rows: Rows) -> None:
        """Of many variants, keep the two that differ most on these rows, and draw others anew."""
        if len(self._variants) > _VARIANTS_COMPARED:
            means = np.nan_to_num(self._levels(rows, self._compared)).mean(axis=1)
            kept = self._compared[[means.argmin(), means.argmax()]]
            drawn = self._rng.choice(len(self._variants), _VARIANTS_COMPARED, replace=False)
            merged = list(dict.fromkeys([*kept, *drawn]))
            self._compared = np.array(merged[:_VARIANTS_COMPARED])

    def forecast(self, rows: Rows, *, own: bool = False) -> Forecast:
        """With `own`, one of the two variants is the row as it stands, which is more believable."""
        which = np.repeat(self._compared[:, None], len(rows), axis=1)
        own = own and len(self._variants) > 2
        if own:
            which = np.vstack([own_variants(self._variants, rows), which])
        levels = self._levels(rows, which)
        each = np.arange(len(rows))
        first = np.zeros_like(each) if own else np.nan_to_num(levels, nan=np.inf).argmin(axis=0)
        second = np.nan_to_num(np.abs(levels - levels[first, each]), nan=-1).argmax(axis=0)
        rising = levels[first, each] <= levels[second, each]
        ends = np.where(rising, [first, second], [second, first])
        low, high = levels[ends, each]
        return Forecast(which[ends, each].T, low, high)

    def steer(self, rows: Rows, goals: Floats, held: Mask, *, own: bool) -> Rows:
        """Change a few features, none `held`, to bring the middle level to a goal."""
        rows, forecast = rows.copy(), self.forecast(rows, own=own)
        reach = np.nan_to_num(forecast.high - forecast.low) / 2 + np.float32(1e-3)
        # One variant stands for both: its goal is half their difference below that of the middle.
        lower, goals = forecast.among[:, 0], goals.astype(np.float32) - reach
        barred = self._rng.random(rows.shape, dtype=np.float32) * _COST_OF_CHANCE
        barred[held] = barred[:, list(self._variants.protected)] = np.inf
        moving = np.arange(len(rows))
        for _ in range(_MOVES):
            seen = self._variants.one(rows[moving], lower[moving])
            feature, value, gains = self._best_move(
                seen, goals[moving], reach[moving], barred[moving]
            )
            moving = moving[gains]
            rows[moving, feature[gains]] = value[gains]
        return rows

    def influence(self, rows: Rows) -> Floats:
        """Return how far each feature can move the level, on average over these rows."""
        columns = self._knots.encode(rows)
        at_knots = self.surrogate.level_and_gradient(columns)[1] @ self._at_knots
        starts = np.searchsorted(self._knots.feature, np.arange(rows.shape[1]))
        highest = np.maximum.reduceat(at_knots, starts, axis=1)
        return np.asarray((highest - np.minimum.reduceat(at_knots, starts, axis=1)).mean(axis=0))

    def _levels(self, rows: Rows, which: Indices) -> Singles:
        """Return the level of each row for each entry of `which`; NaN where that is nobody."""
        levels = np.empty((len(which), len(rows)), dtype=np.float32)
        for level, variant in zip(levels, which, strict=True):
            seen = self._variants.one(rows, variant)
            level[:] = self.surrogate.level(self._knots.encode(seen))
            level[~self._variants.admits(seen)] = np.nan
        return levels

    def _best_move(
        self, rows: Rows, goals: Singles, reach: Singles, barred: Singles
    ) -> tuple[Indices, Floats, Mask]:
        """Return each row's best feature and value, and whether that beats staying.

        The network is taken as linear in its columns, which gives its level at every knot of every
        feature at once, as (rows, knots). A miss is measured in `reach`, a move by its length.
        """
        knots = self._knots
        columns = knots.encode(rows)
        level, gradient = self.surrogate.level_and_gradient(columns)
        without = (level - goals)[:, None] - (gradient * columns) @ self._owned
        miss = gradient @ self._at_knots + without[:, knots.feature]
        rise = miss[:, self._next] - miss
        along = np.clip(-miss / (rise + np.float32(1e-20)), 0, 1)
        along = np.rint(along * self._stops) / self._stops
        length = np.abs(knots.place + along * self._extent - knots.places(rows)[:, knots.feature])
        cost = np.log1p(np.abs(miss + along * rise) / reach[:, None]) + length
        best = (cost + barred[:, knots.feature]).argmin(axis=1)
        each, feature = np.arange(len(rows)), knots.feature[best]
        value = knots.value[best] + along[each, best] * self._length[best]
        value = np.minimum(value, knots.value[self._next[best]])
        staying = np.log1p(np.abs(level - goals) / reach)
        gains = (cost[each, best] + _COST_OF_A_MOVE < staying) & np.isfinite(barred[each, feature])
        return feature, np.where(self._discrete[feature], np.rint(value), value), gains
