"""What a CatBoost model holds, whichever file it came from.

Its features are *numbers* and *categories*, each counted from 0. A tree asks whether a number is
above a border, whether a category has one value, or whether a *counter* (CatBoost's CTR) is above
a border. A counter is a statistic of the training rows that share some categories and answers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from butfor._core.formats.boosters import MAX_INPUTS, MAX_OUTPUTS, indices_below, must
from butfor._core.graph.graph import Tensor
from butfor._core.space.schema import Floats, Indices

COUNTER_TYPES = (
    "Borders", "Buckets", "BinarizedTargetMeanValue", "FloatTargetMeanValue", "Counter",
    "FeatureFreq",
)  # fmt: skip
MEANS, FREQUENCIES = COUNTER_TYPES[2:4], COUNTER_TYPES[4:]
NO_HASH = 2**64 - 1  # of an empty slot in a table
MAX_DEPTH = 16  # of a symmetric tree, as in CatBoost


@dataclass(frozen=True, eq=False)
class Column:
    place: int  # among all the inputs
    name: str
    splits: Tensor  # a number's borders, or the hashes that a category is compared with
    missing_above: bool = False  # a missing number counts as above every border


@dataclass(frozen=True)
class Combination:
    categories: tuple[int, ...]
    borders: tuple[tuple[int, float], ...]  # each a number, and the border that it is compared with
    matches: tuple[tuple[int, int], ...]  # each a category, and the hash that it is compared with


@dataclass(frozen=True, eq=False)
class Counts:
    """What the training rows gave for each hash of a combination."""

    hashes: Tensor  # (entries,), sorted
    entries: Floats  # (entries, width): a count for each class; a sum and a count; or one count
    denominator: int

    @classmethod
    def of(cls, hashes: Tensor, entries: Tensor, denominator: int) -> "Counts":
        order = np.argsort(hashes)[: np.count_nonzero(hashes != np.uint64(NO_HASH))]
        return cls(hashes[order], entries[order].astype(np.float64), int(denominator))

    def find(self, hashes: Tensor) -> Indices:
        """Return the entry of each hash, or -1 for one that training never met."""
        places = np.searchsorted(self.hashes, hashes)
        return np.where(np.append(self.hashes, np.uint64(NO_HASH))[places] == hashes, places, -1)


@dataclass(frozen=True, eq=False)
class Counter:
    combination: Combination
    type: str
    counts: Counts
    target: int  # the class, or the last class that does not count
    constants: Tensor  # the prior's numerator and denominator, a shift and a scale, in float32
    splits: Tensor

    @cached_property
    def values(self) -> Floats:
        """Its value for each entry, and last for none, in float32 as CatBoost computes it."""
        entries = np.pad(self.counts.entries, ((0, 1), (0, 0)))
        good, total = entries[:, 0], entries.sum(axis=1)
        if self.type in MEANS:
            total = entries[:, 1]
        elif self.type in FREQUENCIES:
            total = np.full(len(entries), self.counts.denominator)
        elif self.type == "Buckets":
            good = entries[:, self.target]
        else:
            good = entries[:, (self.target + 1 if entries.shape[1] > 2 else 1) :].sum(axis=1)
        numerator, denominator, shift, scale = self.constants
        with np.errstate(all="ignore"):
            share = (good.astype(np.float32) + numerator) / (total.astype(np.float32) + denominator)
            return np.asarray((share + shift) * scale, np.float64)


@dataclass(frozen=True, eq=False)
class StoredTree:
    """An entry for each node, with the root first. Whoever passes a split goes right."""

    left: Indices  # -1 at a leaf
    right: Indices
    split: Indices  # counted through the splits of the numbers, the categories and the counters
    value: Floats  # (nodes, outputs)

    @classmethod
    def symmetric(cls, splits: Any, leaves: Any) -> "StoredTree":
        """Each level asks one split, the last at the root, so that the leaves keep their order."""
        must(len(splits) <= MAX_DEPTH and indices_below(splits, 2**31), "a tree's splits")
        count = 2 ** len(splits)
        value = np.asarray(leaves, np.float64).reshape(count, -1)
        left = np.append(2 * np.arange(count - 1) + 1, np.full(count, -1))
        split = np.repeat(np.asarray(splits, np.intp)[::-1], 2 ** np.arange(len(splits)))
        return cls(
            left, left + 1, np.pad(split, (0, count)), np.pad(value, ((count - 1, 0), (0, 0)))
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Parts:
    info: Mapping[str, Any]  # what it says of its training
    numbers: Mapping[int, Column]
    categories: Mapping[int, Column]
    others: Sequence[Column] = ()  # texts and embeddings
    compared: Sequence[int]  # the categories that have splits, in the order of those
    counters: Sequence[Counter]
    trees: Sequence[StoredTree]
    scale: float
    bias: Floats
    unknown: tuple[str, ...]  # keys and fields that may bear on the score

    @property
    def columns(self) -> list[Column]:
        return [*self.numbers.values(), *self.categories.values(), *self.others]

    @property
    def asked(self) -> list[Column | Counter]:
        """What the trees ask about, in the order of its splits."""
        return [
            *self.numbers.values(),
            *map(self.categories.__getitem__, self.compared),
            *self.counters,
        ]

    @property
    def outputs(self) -> int:
        return int(self.trees[0].value.shape[1]) if self.trees else max(1, len(self.bias))

    def check(self) -> None:
        """Check each size and index, which CatBoost follows blindly."""
        places = [column.place for column in self.columns]
        must(places and indices_below(places, MAX_INPUTS), "its features")
        must(len(set(places)) == len(places), "its features")
        for listed in (list(self.numbers), list(self.categories)):
            must(indices_below(listed, MAX_INPUTS) and listed == sorted(listed), "its features")
        for asked in self.asked:
            splits = asked.splits
            must(splits.ndim == 1 and not np.isnan(splits).any(), "its borders")
            must(splits.dtype.kind == "i" or (splits[:-1] <= splits[1:]).all(), "its borders")
        for counter in self.counters:
            own, width = counter.combination, counter.counts.entries.shape[1]
            must(own.categories and set(own.categories) <= set(self.categories), "its counters")
            must(all(b in self.numbers[at].splits for at, b in own.borders), "its counters")
            must(all(h in self.categories[at].splits for at, h in own.matches), "its counters")
            if counter.type in (*MEANS, *FREQUENCIES):
                must(width == 1 + (counter.type in MEANS), "its counters")
            else:
                must(width > 1 and indices_below([counter.target], width), "its counters")
        must(0 < self.outputs <= MAX_OUTPUTS and len(self.bias) in (0, 1, self.outputs), "its bias")
        must(np.isfinite([self.scale, *self.bias]).all(), "its bias")
        count = sum(len(asked.splits) for asked in self.asked)
        for tree in self.trees:
            must(
                tree.value.shape[1] == self.outputs and np.isfinite(tree.value).all(), "its leaves"
            )
            must(self.others or indices_below(tree.split[tree.left >= 0], count), "its splits")
