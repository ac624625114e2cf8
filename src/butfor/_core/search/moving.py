"""Moving witnesses toward real rows, for as long as they stay witnesses."""

from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from butfor._core.search.nearest import RealRows
from butfor._core.search.oracle import Oracle, Spent
from butfor._core.space.schema import Floats, Indices
from butfor._core.space.variants import Variants

_HALVINGS = 12

# Yields a row and two variants to try, and is sent their outcomes: NaN if that is not allowed.
_Attempts = Generator[tuple[Floats, Indices], Floats, None]


@dataclass(eq=False)
class Mover:
    """One witness on its way. It is a witness still wherever the budget ends."""

    row: Floats
    among: Indices  # its two variants
    outcomes: Floats
    allows: Callable[[Floats], bool]
    steady: int  # which of the two is the more real, and keeps its protected values


def move(movers: Sequence[Mover], oracle: Oracle, variants: Variants, real: RealRows) -> bool:
    """Move all witnesses in step, a batch of calls at a time. Tell whether the budget sufficed.

    At the end no feature can be put back to its value in the nearest real row, alone or paired
    with one that pulls the other way, and numbers have slid back as far as bisection takes them.
    """
    walks = {mover: _Walk(mover, variants, real, oracle.model.rule.gap).run() for mover in movers}
    replies: dict[Mover, Floats | None] = dict.fromkeys(movers)
    while replies:
        tries = {}
        for mover, reply in replies.items():
            with suppress(StopIteration):
                tries[mover] = next(walks[mover]) if reply is None else walks[mover].send(reply)
        pairs = {
            mover: variants.one(np.array([row, row]), among)
            for mover, (row, among) in tries.items()
        }
        sent = [m for m in pairs if m.allows(tries[m][0]) and variants.admits(pairs[m]).all()]
        replies = dict.fromkeys(tries, np.full(2, np.nan))
        if sent:
            try:
                outcomes = oracle.decide(np.concatenate([pairs[mover] for mover in sent]))
            except Spent:
                return False
            replies.update(zip(sent, outcomes.reshape(-1, 2), strict=True))
    return True


class _Walk:
    def __init__(self, mover: Mover, variants: Variants, real: RealRows, gap: float) -> None:
        self._mover, self._variants, self._real, self._gap = mover, variants, real, gap
        self._features = variants.schema.features

    def run(self) -> _Attempts:
        mover, before = self._mover, np.inf
        while True:  # each turn must end nearer to the table than it began
            (place,), (distance,) = self._real.nearest(mover.row[None])
            if not 0 < distance < before * 0.999:
                break
            before, target = distance, self._real.rows[place]
            if self._keep(target, (yield target, mover.among)):
                break
            yield from self._put_back(target)
            for index in self._differing(target):
                if not self._features[index].values:
                    yield from self._slide(index, target[index])
        for place, index in enumerate(self._variants.protected):
            if not self._features[index].values:
                yield from self._narrow(place)

    def _put_back(self, target: Floats) -> _Attempts:
        """Try each feature; then, in twos, those that tipped both variants to opposite sides."""
        tipped: dict[float, list[int]] = {}
        for index in self._differing(target):
            row = self._with(target, [index])
            outcomes = yield row, self._mover.among
            if not self._keep(row, outcomes) and outcomes[0] == outcomes[1]:
                tipped.setdefault(outcomes[0], []).append(index)
        if len(tipped) == 2:
            for both in zip(*tipped.values(), strict=False):
                row = self._with(target, list(both))
                self._keep(row, (yield row, self._mover.among))

    def _slide(self, index: int, goal: float) -> _Attempts:
        for _ in range(_HALVINGS):
            row = self._mover.row.copy()
            middle = row[index] / 2 + goal / 2
            middle = np.floor(middle) if self._features[index].discrete else middle
            if middle in (row[index], goal) or np.isnan(middle):
                return
            row[index] = middle
            if not self._keep(row, (yield row, self._mover.among)):
                goal = middle

    def _narrow(self, place: int) -> _Attempts:
        """Bring a protected number of the one variant toward that of the other, by bisection."""
        mover, combinations = self._mover, self._variants.combinations
        steady, far = combinations[mover.among[[mover.steady, 1 - mover.steady]]]
        codes = combinations[:, place]
        between = (codes - steady[place]) * (far[place] - codes) > 0
        between &= np.delete(combinations == far, place, axis=1).all(axis=1)
        options = np.flatnonzero(between)[:: 1 if far[place] > steady[place] else -1]
        while len(options):
            among, middle = mover.among.copy(), len(options) // 2
            among[1 - mover.steady] = options[middle]
            if self._keep(mover.row, (yield mover.row, among)):
                mover.among, options = among, options[:middle]
            else:
                options = options[middle + 1 :]

    def _keep(self, row: Floats, outcomes: Floats) -> bool:
        """Move to a row if its variants are decided as before or, for scores, in the same order."""
        mover = self._mover
        if self._gap:
            rise = (outcomes[1] - outcomes[0]) * np.sign(mover.outcomes[1] - mover.outcomes[0])
            same = bool(rise > self._gap)
        else:
            same = np.array_equal(outcomes, mover.outcomes)
        if same:
            mover.row, mover.outcomes = row, outcomes
        return same

    def _differing(self, target: Floats) -> list[int]:
        (terms,) = self._real.terms(self._mover.row[None], target[None])
        return [int(index) for index in np.argsort(-terms, kind="stable") if terms[index]]

    def _with(self, target: Floats, indices: list[int]) -> Floats:
        row = self._mover.row.copy()
        row[indices] = target[indices]
        return row
