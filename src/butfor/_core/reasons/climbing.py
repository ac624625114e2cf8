"""Finds approved changes by calling a model, and makes any change smaller and rounder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from butfor._core.reasons.margin import Margin
from butfor._core.reasons.moves import Moves, differs
from butfor._core.space.rounding import round_numbers
from butfor._core.space.schema import Floats, Indices, Mask, Rows

_ROWS_IN_A_CALL = 2**16
_MODELS_TO_FOLLOW = 64  # approved people, whose values are tried where climbing stalls
_HALVINGS = 24


@dataclass(frozen=True, eq=False)
class Climber:
    margin: Margin
    moves: Moves
    values: Sequence[Floats]  # to try, for each movable feature
    approved: Rows  # from the table

    @cached_property
    def _steps(self) -> tuple[Indices, Floats]:
        features = np.repeat(self.moves.movable, [len(codes) for codes in self.values])
        return features, np.concatenate([np.empty(0), *self.values])

    @property
    def batch(self) -> int:
        return max(1, _ROWS_IN_A_CALL // max(_MODELS_TO_FOLLOW, len(self._steps[0])))

    def climb(self, rows: Rows) -> tuple[Rows, Floats]:
        """Change one more feature at a time: the cheapest that is enough, or else the best.

        Return the changed rows (unchanged where that fails), and the margin after each number of
        steps that was not enough, with shape (rows, movable + 1).
        """
        features, codes = self._steps
        changed, now = rows.copy(), rows.copy()
        heights = np.full((len(rows), len(self.moves.movable) + 1), np.nan)
        heights[:, 0], active = self.margin(rows)[0], np.arange(len(rows))
        for size in range(1, heights.shape[1]):
            if not len(active):
                break
            trials = np.repeat(now[active, None, :], len(codes), axis=1)
            trials[:, np.arange(len(codes)), features] = codes
            fresh = ~differs(rows[active], now[active])[:, features]
            margins, approved = self._score(rows[active], trials, fresh)
            costs = self.moves.costs(rows[active, None, :], trials).sum(axis=2)
            done, best = approved.any(axis=1), np.where(approved, costs, np.inf).argmin(axis=1)
            if size > 1:  # go too far, so that all the features can come back together
                ample = approved & (features == features[best, None])
                numeric = ~np.isnan(self.moves.spread[features[best]])
                best = np.where(numeric, np.where(ample, margins, -np.inf).argmax(axis=1), best)
            best = np.where(done, best, margins.argmax(axis=1))
            now[active] = trials[np.arange(len(active)), best]
            changed[active[done]], heights[active[done], size:] = now[active[done]], np.nan
            active, top = active[~done], margins.max(axis=1)[~done]
            heights[active, size:] = np.maximum(top, heights[active, size - 1])[:, None]
            active = active[top > heights[active, size - 1]]
        return changed, heights

    def follow(self, rows: Rows) -> Rows:
        """Take the movable values of an approved person: the cheapest for whom that works."""
        spaced = self.approved[:: max(1, len(self.approved) // _MODELS_TO_FOLLOW)]
        if not len(spaced):
            return rows
        low, high = (end[:, None, :] for end in self.moves.ranges(rows))
        trials = np.where(np.isnan(spaced), rows[:, None, :], spaced.clip(low, high))
        approved = self._score(rows, trials, np.ones(trials.shape[:2], bool))[1]
        costs = np.where(approved, self.moves.costs(rows[:, None, :], trials).sum(axis=2), np.inf)
        best = trials[np.arange(len(rows)), costs.argmin(axis=1)]
        return np.where(approved.any(axis=1, keepdims=True), best, rows)

    def shrink(self, rows: Rows, changed: Rows) -> Rows:
        """Undo each part of a change that is not needed, and draw the numbers back."""
        changed = changed.copy()
        order = np.argsort(-self.moves.costs(rows, changed), axis=1, kind="stable")
        for features in order.T[: differs(rows, changed).sum(axis=1).max(initial=0)]:
            trials = np.where(np.arange(rows.shape[1]) == features[:, None], rows, changed)
            chosen = np.flatnonzero(differs(trials, changed).any(axis=1))
            chosen = chosen[self._works(rows[chosen], trials[chosen])]
            changed[chosen] = trials[chosen]
        sized = ~np.isnan(rows - changed) & ~np.isnan(self.moves.spread)
        changed = self._bisect(rows, np.where(sized, rows, changed), changed)
        several = (sized & differs(rows, changed)).sum(axis=1, keepdims=True) > 1
        for index in self.moves.movable:
            alone = sized & several & (np.arange(rows.shape[1]) == index)
            changed = self._bisect(rows, np.where(alone, rows, changed), changed)
        return changed

    def round(self, rows: Rows, changed: Rows) -> Rows:
        """Give each changed number the roundest value nearby that the library still approves."""
        changed = changed.copy()
        for index in self.moves.movable[~np.isnan(self.moves.spread[self.moves.movable])]:
            whole, feature = bool(self.moves.discrete[index]), self.moves.schema.features[index]
            offers = {
                row: round_numbers(
                    changed[row, index],
                    np.nan_to_num(rows[row, index], nan=feature.low - 1),
                    whole=whole,
                    coarse=True,
                )
                for row in np.flatnonzero(differs(rows, changed)[:, index]).tolist()
            }
            while offers:
                numbers = np.array([next(offer, np.nan) for offer in offers.values()])
                chosen = np.array(list(offers))[~np.isnan(numbers)]
                trials = changed[chosen]
                trials[:, index] = numbers[~np.isnan(numbers)]
                works = self.moves.allows(rows[chosen], trials)
                works[works] = self.margin.replays(trials[works])
                changed[chosen[works]] = trials[works]
                offers = {row: offers[row] for row in chosen[~works].tolist()}
        return changed

    def _bisect(self, rows: Rows, near: Rows, far: Rows) -> Rows:
        """Return an approved point on the way from `near` to `far`, close to a refused one."""
        near, far = near.copy(), far.copy()
        for _ in range(_HALVINGS):
            middle = near / 2 + far / 2
            whole = np.where(far > near, np.ceil(middle), np.floor(middle))
            middle = np.where(self.moves.discrete, whole, middle)
            chosen = np.flatnonzero(differs(middle, far).any(axis=1))
            if not len(chosen):
                break
            works = self._works(rows[chosen], middle[chosen])
            far[chosen[works]], near[chosen[~works]] = middle[chosen[works]], middle[chosen[~works]]
        return far

    def _works(self, rows: Rows, trials: Rows) -> Mask:
        works = self.moves.allows(rows, trials)
        works[works] = self.margin.approves(trials[works])
        return works

    def _score(self, rows: Rows, trials: Rows, wanted: Mask) -> tuple[Floats, Mask]:
        """Score trials (rows, trials, features). One that is not allowed gets minus infinity."""
        margins, approved = np.full(wanted.shape, -np.inf), np.zeros(wanted.shape, bool)
        wanted = wanted.copy()
        wanted[wanted] = self.moves.allows(rows[np.nonzero(wanted)[0]], trials[wanted])
        if wanted.any():
            margins[wanted], approved[wanted] = self.margin(trials[wanted])
        return margins, approved
