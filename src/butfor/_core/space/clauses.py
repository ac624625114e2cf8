"""Clauses, each of which keeps some values of one feature. A rule is a few of them at once."""

import keyword
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.space.boxes import last_codes
from butfor._core.space.measure import Marginal, Measure
from butfor._core.space.schema import Feature, Floats, Mask, Rows, Schema, Value


@dataclass(frozen=True, eq=False)
class Clause:
    """Keeps a category's `members`, or a number from `start` up to but not including `stop`."""

    index: int
    feature: Feature
    start: float = -np.inf
    stop: float = np.inf
    members: tuple[int, ...] = ()
    missing: bool = False

    def holds(self, codes: Floats) -> Mask:
        if self.feature.values:
            known = np.isin(codes, self.members)
        else:
            known = (self.start <= codes) & (codes < self.stop)
        return np.where(np.isnan(codes), self.missing, known)

    @property
    def words(self) -> str:
        """The clause as a reader would say it: month 30 to 48."""
        name = self.feature.name
        if self.feature.values:
            listed, negated = self._listed()
            names = ["missing" if value is None else str(value).strip() for value in listed]
            series = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
            return f"{name} is {'not ' * negated}{series}"
        if self.start >= self.stop:
            return f"{name} is missing"
        low, high = self._ends()
        if low is None and high is None:
            return f"{name} is not missing"
        if self.feature.discrete and self.start + 1 == self.stop:
            return f"{name} is {int(self.start)}"
        if low is None:
            return f"{name} {'up to' if self.feature.discrete else 'under'} {high}"
        if high is None:
            return f"{name} {low} or more"
        return f"{name} {low} to {'' if self.feature.discrete else 'under '}{high}"

    @property
    def expression(self) -> str:
        """The clause in the language of `--where`."""
        name = self.feature.name
        plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        name = name if plain else f"`{name}`"
        if self.feature.values:
            listed, negated = self._listed()
            known = [value for value in listed if value is not None]
            parts = [f"{name} in {known!r}"] * bool(known) + [f"missing({name})"] * (None in listed)
            text = " or ".join(parts)
            return f"not ({text})" if negated else f"({text})" if len(parts) > 1 else text
        if self.start >= self.stop:
            return f"missing({name})"
        low, high = self._ends()
        if low is None and high is None:
            return f"not missing({name})"
        if high is None:
            return f"{name} >= {low}"
        below = f"{name} {'<=' if self.feature.discrete else '<'} {high}"
        return below if low is None else f"{low} <= {below}"

    def _listed(self) -> tuple[list[Value | None], bool]:
        """Return the values that are kept or, if they are fewer, those that are not."""
        codes = np.array(
            [*range(len(self.feature.values)), *[np.nan] * self.feature.missing], float
        )
        kept = self.holds(codes)
        negated = bool(2 * kept.sum() > len(kept))
        return [self.feature.value(code) for code in codes[kept ^ negated]], negated

    def _ends(self) -> tuple[float | None, float | None]:
        def short(code: float) -> float:
            return int(code) if code.is_integer() and abs(code) <= 2**53 else code

        return (
            short(self.start) if self.start > self.feature.low else None,
            short(self.stop - self.feature.discrete) if self.stop <= self.feature.high else None,
        )

    def narrow(self, marginal: Marginal) -> Marginal:
        """Return the distribution among those who meet the clause, of whom there must be some."""
        feature = self.feature
        cuts = np.arange(len(feature.values)) if feature.values else [self.start, self.stop]
        starts = np.union1d(marginal.starts, cuts)
        starts = starts[(feature.low <= starts) & (starts <= feature.high)]
        lasts = last_codes(feature, starts)
        shares, missing = marginal.weight(starts, lasts) * self.holds(starts), marginal.missing
        total = shares.sum() + missing * self.missing
        missing = missing * self.missing / total
        return replace(marginal, starts=starts, shares=shares / total, missing=missing)


def meet(clauses: Sequence[Clause], rows: Rows) -> Mask:
    met = np.ones(len(rows), bool)
    for clause in clauses:
        met &= clause.holds(rows[:, clause.index])
    return met


def uniform_within(schema: Schema, clauses: Sequence[Clause]) -> Measure:
    marginals = list(Measure.uniform(schema).marginals)
    for clause in clauses:
        marginals[clause.index] = clause.narrow(marginals[clause.index])
    return Measure(tuple(marginals))
