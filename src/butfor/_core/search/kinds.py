"""Sorting witnesses into kinds: by what changes, and then by conditions on the other features."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from butfor._core.space.schema import Feature, Floats, Indices, Mask, Rows, Schema

KINDS = 6  # groups are split until there are this many
LEAST_TO_SPLIT = 8
_ROWS_TO_WEIGH = 2_000
_MOST_LEVELS = 8  # of a category, that are tried as a split


@dataclass(frozen=True)
class Split:
    """`feature == value` for a category, else `feature <= value`; or the opposite of that."""

    feature: int
    value: float
    holds: bool = True

    def accepts(self, schema: Schema, rows: Rows) -> Mask:
        codes = rows[:, self.feature]
        by_value = schema.features[self.feature].values
        return np.asarray((codes == self.value if by_value else codes <= self.value) == self.holds)

    def text(self, schema: Schema) -> str:
        feature = schema.features[self.feature]
        value = json.dumps(feature.value(self.value), ensure_ascii=False)
        if feature.values:
            return f"{feature.name} {'==' if self.holds else '!='} {value}"
        if self.holds:
            return f"{feature.name} <= {value}"
        return f"{feature.name} > {value}" + (" or missing" if feature.missing else "")


@dataclass(frozen=True, eq=False)
class Group:
    """The witnesses with one key that meet some conditions. No other with that key meets them."""

    key: Hashable
    members: Indices
    splits: tuple[Split, ...] = ()


def sort_into_kinds(
    schema: Schema, rows: Rows, keys: Sequence[Hashable], weights: Floats
) -> list[Group]:
    """Group rows by key, then split where that most lessens the spread of features with weight."""
    by_key = defaultdict(list)
    for index, key in enumerate(keys):
        by_key[key].append(index)
    groups = [Group(key, np.array(members)) for key, members in by_key.items()]
    while 0 < len(groups) < KINDS:
        offers = [_best_split(schema, rows[group.members], weights) for group in groups]
        best = max(range(len(groups)), key=lambda index: offers[index][0])
        if (split := offers[best][1]) is None:
            break
        parent = groups.pop(best)
        for side in (split, Split(split.feature, split.value, holds=False)):
            members = parent.members[side.accepts(schema, rows[parent.members])]
            kept = (earlier for earlier in parent.splits if not _implies(schema, side, earlier))
            groups.append(Group(parent.key, members, (*kept, side)))
    return sorted(groups, key=lambda each: -len(each.members))


def _implies(schema: Schema, later: Split, earlier: Split) -> bool:
    """Tell whether a split makes one above it in the tree needless."""
    if later.feature != earlier.feature:
        return False
    return later.holds if schema.features[later.feature].values else later.holds == earlier.holds


def _best_split(schema: Schema, rows: Rows, weights: Floats) -> tuple[float, Split | None]:
    """Return the split that explains the most variance, of features scaled to their weights."""
    if len(rows) < LEAST_TO_SPLIT:
        return 0.0, None
    sample = rows[:: -(-len(rows) // _ROWS_TO_WEIGH)]
    splits, columns = [], []
    for index in np.flatnonzero(weights).tolist():
        feature, codes = schema.features[index], sample[:, index]
        values = _split_values(feature, codes[~np.isnan(codes)])
        splits += [Split(index, float(value)) for value in values]
        if feature.values:
            columns += [(codes == value) * weights[index] / 2 for value in values]
        else:
            places = (codes - feature.low) / (feature.high - feature.low or 1)
            columns.append(np.nan_to_num(places) * weights[index])
    if not splits:
        return 0.0, None
    points = np.column_stack(columns)
    sides = np.array([split.accepts(schema, sample) for split in splits], dtype=np.float64)
    inside = sides.sum(axis=1)
    balance = inside * (len(sample) - inside)
    between = ((sides @ (points - points.mean(axis=0))) ** 2).sum(axis=1)
    gains = np.where(balance > 0, between / np.maximum(balance, 1), 0) * len(rows)
    return (float(gains.max()), splits[gains.argmax()]) if gains.max() > 0 else (0.0, None)


def _split_values(feature: Feature, codes: Floats) -> Floats:
    if not len(codes):
        return codes
    if feature.values:
        values, counts = np.unique(codes, return_counts=True)
        return values[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
    cuts = np.quantile(codes, [0.25, 0.5, 0.75], method="lower")
    return np.unique(cuts if feature.discrete else [float(f"{cut:.3g}") for cut in cuts])
