"""Which two individuals must be decided alike: the variants, loosened or made one-way."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.space.condition import Condition
from butfor._core.space.schema import Floats, Indices, Mask, Rows, Schema
from butfor._core.space.variants import Variants

# Sampling tries at most this many nearby individuals. Proofs cover all of them.
MAX_SHIFTS = 81

Epsilon = str | Mapping[str, float]


@dataclass(frozen=True, eq=False)
class OneWay:
    """Joining a group may help, but must never turn the favorable decision into another."""

    condition: Condition  # who is in the group
    group: Mask  # (variants,)
    favorable: int | None  # an outcome; None for a score, of which more is better


@dataclass(frozen=True, eq=False)
class Relation:
    """The pairs (a, b) that are witnesses if their decisions differ.

    `a` is a variant of an individual. `b` has other protected values, and may also be up to
    `epsilon` away in the features named there. Both are in the domain and meet its constraints.
    Under `one_way`, `a` is outside the group, `b` is inside it, and `b` must be the one who loses.
    """

    variants: Variants
    epsilon: Mapping[int, float] = field(default_factory=dict)
    one_way: OneWay | None = None

    @classmethod
    def of(
        cls,
        variants: Variants,
        *,
        epsilon: Epsilon | None = None,
        one_way: str | None = None,
        favorable: int | None = None,
    ) -> "Relation":
        return cls(
            variants,
            _read_epsilon(variants, epsilon) if epsilon else {},
            None if one_way is None else _read_one_way(variants, one_way, favorable),
        )

    @property
    def schema(self) -> Schema:
        return self.variants.schema

    @property
    def reaches(self) -> dict[str, float]:
        """Epsilon, by the features' names."""
        return {self.schema.names[index]: reach for index, reach in self.epsilon.items()}

    @property
    def plain(self) -> bool:
        return not self.epsilon and self.one_way is None

    @property
    def changed(self) -> tuple[int, ...]:
        """The features in which `a` and `b` can differ."""
        return (*self.variants.changed, *self.epsilon)

    @cached_property
    def shifts(self) -> Floats:
        """The moves to nearby individuals that sampling tries, of which the first is no move."""
        spans = [self._moves(feature, reach) for feature, reach in self.epsilon.items()]
        if math.prod(map(len, spans)) > MAX_SHIFTS:
            spans = [[0.0, -reach, reach] for reach in self.epsilon.values()]
        if math.prod(map(len, spans)) <= MAX_SHIFTS:
            moves = np.array(list(product(*spans)))
        else:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (MAX_SHIFTS, len(spans)))
            moves = signs * list(self.epsilon.values())
            moves[0] = 0
        shifts = np.zeros((len(moves), len(self.schema.features)))
        shifts[:, list(self.epsilon)] = moves
        return shifts

    def __len__(self) -> int:
        """How many relatives of one individual are tried."""
        return len(self.shifts) * len(self.variants)

    @property
    def complete(self) -> bool:
        """Whether those are all that there are: every protected value, and every move."""
        whole = all(self.schema.features[feature].discrete for feature in self.epsilon)
        moves = math.prod(2 * reach + 1 for reach in self.epsilon.values())
        return self.variants.complete and whole and moves <= MAX_SHIFTS

    def _moves(self, feature: int, reach: float) -> list[float]:
        listed = self.schema.features[feature].discrete and reach < MAX_SHIFTS
        steps = range(1, int(reach) + 1) if listed else [reach]
        return [0.0, *(sign * step for step in steps for sign in (-1.0, 1.0))]

    def expand(self, rows: Rows) -> Rows:
        """Return each row's relatives, with shape (rows, shifts, variants, features)."""
        expanded = self.variants.expand(rows)[:, None]
        return self._moved(expanded, self.shifts[:, None])

    def relative(self, rows: Rows, which: Indices) -> Rows:
        """Return one relative of each row. Relatives are numbered by shift, and then by variant."""
        shift, variant = np.divmod(which, len(self.variants))
        return self._moved(self.variants.one(rows, variant), self.shifts[shift])

    def _moved(self, rows: Rows, shifts: Floats) -> Rows:
        if not self.epsilon:
            return rows
        low, high = np.array([(feature.low, feature.high) for feature in self.schema.features]).T
        moved = np.clip(rows + shifts, low, high)
        # A sum of floats can round to just past epsilon.
        return np.where(np.abs(moved - rows) > np.abs(shifts), np.nextafter(moved, rows), moved)

    @property
    def sources(self) -> Mask:
        """The variants that `a` can be."""
        return ~self.one_way.group if self.one_way else np.ones(len(self.variants), bool)

    @property
    def targets(self) -> Mask:
        """The variants that `b` can be."""
        return self.one_way.group if self.one_way else np.ones(len(self.variants), bool)

    def loss(self, a: Floats, b: Floats) -> Floats:
        """Measure, with broadcasting, how outcomes differ. Past the rule's gap is a witness."""
        if self.one_way is None:
            return np.abs(a - b)
        if (favorable := self.one_way.favorable) is None:
            return a - b
        return np.where(np.isnan(a + b), np.nan, (a == favorable) & (b != favorable))

    def broken(self, outcomes: Floats, gap: float) -> Mask:
        """Tell who has a witness, from outcomes (rows, shifts, variants) with NaN for nobody."""
        if self.plain:
            by_variant = np.ascontiguousarray(outcomes[:, 0].T)
            return np.asarray(np.fmax.reduce(by_variant) - np.fmin.reduce(by_variant) > gap)
        broken = np.zeros(len(outcomes), bool)
        for source in np.flatnonzero(self.sources):
            broken |= self.partners(outcomes, int(source), gap).any(axis=(1, 2))
        return broken

    def partners(self, outcomes: Floats, source: int, gap: float) -> Mask:
        """Tell which relatives, shaped like `outcomes`, make a witness with variant `source`."""
        partners = (self.loss(outcomes[:, :1, source, None], outcomes) > gap) & self.targets
        partners[:, :, source] = False
        return partners


def _read_one_way(variants: Variants, text: str, favorable: int | None) -> OneWay:
    condition = Condition.of(variants.schema, text, "one-way")
    if others := sorted(condition.features - set(variants.protected)):
        raise InputError(
            f"one-way: {text!r} names {abridge(variants.schema.names[i] for i in others)}, but a "
            f"group is described by the protected features alone: {abridge(variants.names)}. "
            "To ask about some people only, use where."
        )
    rows = np.zeros((len(variants), len(variants.schema.features)))
    rows[:, variants.protected] = variants.combinations
    group = np.array(condition.holds(rows))
    if group.all() or not group.any():
        who = "everybody" if group.any() else "nobody"
        raise InputError(f"one-way: {text!r} is true of {who}, so there is nothing to compare.")
    return OneWay(condition, group, favorable)


def _read_epsilon(variants: Variants, epsilon: Epsilon) -> dict[int, float]:
    """Read "month=2,amount=500", or a mapping."""
    if isinstance(epsilon, str):
        parts = [part.rpartition("=") for part in epsilon.split(",") if part.strip()]
        given: list[tuple[str, object]] = [(name.strip(), reach) for name, _, reach in parts]
    else:
        given = list(epsilon.items())
    reaches = {}
    for name, written in given:
        try:
            reach = float(written)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            reach = math.nan
        if not name or not 0 <= reach < math.inf:
            raise InputError(
                f"epsilon: {epsilon!r} must give each feature a distance of zero or more, "
                "as in month=2,amount=500."
            )
        index = variants.schema.index(name)
        feature = variants.schema.features[index]
        if index in variants.changed:
            raise InputError(f"epsilon: {name} already changes with the protected features.")
        if feature.values:
            raise InputError(f"epsilon: {name} is a category, and its values have no distance.")
        if feature.discrete and 0 < reach < 1:
            raise InputError(f"epsilon: {name} is a whole number, and cannot move by {reach:g}.")
        reaches[index] = min(reach // 1 if feature.discrete else reach, feature.high - feature.low)
    return {index: reach for index, reach in reaches.items() if reach}
