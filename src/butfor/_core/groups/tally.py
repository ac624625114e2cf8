"""People, counted by their groups, decisions and labels. Its size does not grow with the rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from butfor._core.groups.shares import Counted
from butfor._core.results.groups import Count
from butfor._core.space.schema import Floats, Indices, Mask

Codes = npt.NDArray[Any]  # places in a list of values, with NONE or NaN for none
Names = Mapping[str, Sequence[str]]  # of the groups, by feature

NONE = -1
_KEYS = ("own", "other", "label", "stratum", "before")
SUMS = ("lines", "rows", "squares", "scored", "score", "score_squared")


def distinct(keys: Sequence[Codes], count: int) -> tuple[Indices, Indices]:
    """Number the combinations of keys. Return each row's number, and a row that has each."""
    numbers, bound = np.zeros(count, np.int64), 1
    for codes in keys:
        size = int(codes.max(initial=0)) + 2
        if bound * size > 2**62:
            numbers, bound = pd.factorize(numbers)[0], count
        numbers, bound = numbers * size + codes + 1, bound * size
    places, found = pd.factorize(numbers, sort=True)
    examples = np.empty(len(found), np.intp)
    examples[places] = np.arange(count)
    return places, examples


def summed(keys: Mapping[str, Codes], sums: Mapping[str, Floats]) -> pd.DataFrame:
    """Add up the rows that have the same keys, as `groupby` does in several times as long."""
    places, examples = distinct(list(keys.values()), len(next(iter(sums.values()))))
    totals = {name: np.bincount(places, column, len(examples)) for name, column in sums.items()}
    return pd.DataFrame({name: codes[examples] for name, codes in keys.items()} | totals)


def as_codes(places: Codes) -> Codes:
    return np.nan_to_num(places, nan=NONE).astype(np.intp) if places.dtype.kind == "f" else places


def group_keys(groups: Mapping[str, Codes]) -> dict[str, Codes]:
    return {f"g{place}": as_codes(codes) for place, codes in enumerate(groups.values())}


@dataclass(frozen=True, eq=False)
class Tally:
    """How many people have each combination of groups, decision and label. Tallies add up."""

    counts: pd.DataFrame  # a column for each feature's place, then those of _KEYS and SUMS

    @classmethod
    def of(
        cls,
        groups: Mapping[str, Codes],
        own: Codes,
        weights: Floats | None = None,
        squares: Floats | None = None,
        scores: Floats | None = None,
        **keys: Codes | None,
    ) -> "Tally":
        """Count people by their groups and their `own` decision.

        Further keys are `label`, `stratum`, `other` (the decision that each could have had
        instead) and `before` (an earlier version's). Weights are counts of people, unless their
        `squares` are given for Kish's effective size. A missing score is NaN.
        """
        lines = np.ones(len(own))
        weights = lines if weights is None else weights
        sums = {"lines": lines, "rows": weights, "squares": weights if squares is None else squares}
        if scores is not None:
            sums["scored"], scores = weights * ~np.isnan(scores), np.nan_to_num(scores)
            sums |= {"score": weights * scores, "score_squared": weights * scores**2}
        given = {name: as_codes(codes) for name, codes in keys.items() if codes is not None}
        return cls.filled(summed(group_keys(groups) | {"own": as_codes(own)} | given, sums))

    @classmethod
    def filled(cls, counts: pd.DataFrame) -> "Tally":
        blank = dict.fromkeys(_KEYS, NONE) | dict.fromkeys(SUMS, 0.0)
        return cls(counts.assign(**{name: v for name, v in blank.items() if name not in counts}))

    def __add__(self, other: "Tally") -> "Tally":
        both = {str(name): np.append(self[name], other[name]) for name in self.counts.columns}
        sums = {name: both.pop(name) for name in SUMS}
        return Tally(summed(both, sums))

    def __getitem__(self, name: str) -> Codes:
        return self.counts[name].to_numpy()

    def agreement(self) -> tuple[int, int]:
        """Count the rows that are decided as they are labeled, and those that have a label."""
        agreeing, labeled = self["own"] == self["label"], self["label"] != NONE
        return int(self["lines"][agreeing & labeled].sum()), int(self["lines"][labeled].sum())

    def kappa(self) -> float | None:
        """Return Cohen's kappa of decisions and labels; None if either is always the same."""
        counts = self.counts[self.counts["label"] != NONE]
        agreeing, labeled = self.agreement()
        own, label = (counts.groupby(key)["lines"].sum() / labeled for key in ("own", "label"))
        if min(len(own), len(label)) < 2:
            return None
        chance = float((own * label).sum())
        return (agreeing / labeled - chance) / (1 - chance)


class Split:
    """A tally split into the groups of some of its features. Each list has an item for each."""

    def __init__(self, tally: Tally, columns: Sequence[str]) -> None:
        self.tally, self.columns = (
            Tally(tally.counts[tally["rows"] + tally["squares"] > 0]),
            columns,
        )
        keys = [self.tally[column] for column in columns]
        self.places, examples = distinct(keys, len(self.tally.counts))
        self.keys = [tuple(int(codes[example]) for codes in keys) for example in examples]
        self.decided: Mask = self.tally["own"] != NONE
        self.whole = not (self.tally["rows"] % 1).any()

    def __len__(self) -> int:
        return len(self.keys)

    def among(self, key: str, codes: Collection[int]) -> Mask:
        return np.isin(self.tally[key], list(codes))

    def sum(self, chosen: Mask, column: str = "rows") -> Floats:
        return np.bincount(self.places, self.tally[column] * chosen, len(self)).astype(float)

    def as_counts(self, sums: Floats) -> list[Count]:
        return list((sums.astype(np.int64) if self.whole else sums).tolist())

    def count(self, chosen: Mask) -> list[Count]:
        return self.as_counts(self.sum(chosen))

    @cached_property
    def worth(self) -> Floats:
        """Kish's effective size over the sum of weights, which is 1 where weights are counts."""
        rows, squares = self.sum(self.decided), self.sum(self.decided, "squares")
        return np.divide(rows, squares, out=np.ones(len(self)), where=squares > 0)

    def counted(self, chosen: Mask, among: Mask) -> list[Counted]:
        return list(
            map(Counted, self.count(chosen & among), self.count(among), self.worth.tolist())
        )

    def places_of(self, cells: pd.DataFrame) -> Indices:
        """Return the group of each row of another table with the same columns of groups."""
        place = {key: place for place, key in enumerate(self.keys)}
        keys = map(tuple, cells[list(self.columns)].to_numpy().tolist())
        return np.fromiter(map(place.__getitem__, keys), np.intp, len(cells))
