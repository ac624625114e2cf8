"""The cells of each feature, within which no tree tells values apart, and sets of them.

An *axis* is a feature's cells, or, after the last feature, the variants. Its *ordered* cells are
those that every test cuts at one point. Its *loose* cells, such as a missing value or a one-hot
category's values, are tested in any subsets. A set of cells is a row of integers: the first ordered
cell, the one after the last, and then words with a bit for each loose cell.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Marginal
from butfor._core.space.schema import Feature, Floats, Mask, Schema

Sets = npt.NDArray[np.int64]

START, STOP, WORDS = 0, 1, 2  # places in a set
WORD_BITS = 63  # so that no word is negative
TICKS_IN_ALL = 2.0**50


@dataclass(frozen=True, eq=False)
class TreeCells:
    """The cells of one feature: stretches of its codes, then a missing value if it can have one."""

    feature: Feature
    starts: Floats  # the first code of each stretch
    in_order: bool  # whether the stretches are ordered cells

    @property
    def ordered(self) -> int:
        return len(self.starts) if self.in_order else 0

    @property
    def loose(self) -> int:
        return len(self.codes) - self.ordered

    @cached_property
    def codes(self) -> Floats:
        """One code from each cell."""
        return np.append(self.starts, [np.nan] * self.feature.missing)

    @cached_property
    def lasts(self) -> Floats:
        following = self.starts[1:]
        before = following - 1 if self.feature.discrete else np.nextafter(following, -np.inf)
        return np.append(before, self.feature.high)

    def weights(self, marginal: Marginal) -> Floats:
        known = marginal.weight(self.starts, self.lasts)
        return np.append(known, [marginal.missing] * self.feature.missing)

    def sets_of(self, boxes: Boxes, index: int, words: int) -> Sets:
        """Return the cells of boxes whose ends are those of cells, for the feature at `index`."""
        if index in boxes.members:
            inside = boxes.members[index]
        else:
            inside = (boxes.low[:, [index]] <= self.starts) & (self.lasts <= boxes.high[:, [index]])
        if self.feature.missing:
            inside = np.column_stack([inside, boxes.missing[:, index]])
        run = inside[:, : self.ordered]
        start = run.argmax(axis=1) if self.in_order else np.zeros(len(boxes), np.int64)
        return np.column_stack(
            [start, start + run.sum(axis=1), pack(inside[:, self.ordered :], words)]
        )

    def span(self, sets: Sets) -> tuple[Floats, Floats, Mask, Mask | None]:
        """Return, for each set, what `Boxes` holds: low, high, missing and any members."""
        loose = unpack(sets[:, WORDS:], self.loose)
        missing = loose[:, -1] if self.feature.missing else np.zeros(len(sets), bool)
        members = None
        if self.in_order:
            start, stop = sets[:, START], sets[:, STOP]
            if self.feature.values:
                members = (start[:, None] <= self.starts) & (self.starts < stop[:, None])
        else:
            members = loose[:, : len(self.starts)]
            start = members.argmax(axis=1)
            stop = np.where(members.any(axis=1), len(self.starts) - members[:, ::-1].argmax(1), 0)
        some = start < stop
        low = np.where(some, self.starts.take(start, mode="clip"), 1.0)
        high = np.where(some, self.lasts.take(stop - 1, mode="clip"), 0.0)
        return low, high, missing, members if self.feature.values else None


class Axes(NamedTuple):
    """All cells in one row of *slots*. An axis has its ordered cells, its loose cells, a spare."""

    offsets: Sets  # (axes + 1,): each axis's first slot
    loose: Sets  # (axes,): the slot of its first loose cell
    weights: Floats  # (slots,): under the measure; equal for the variants
    # (slots,): the weights in units of 1 / TICKS_IN_ALL, rounded up past zero. So their sums are
    # exact, and a set of cells has none only if it is empty.
    ticks: Floats
    unbroken: Mask  # (axes,): a number with loose stretches, of which a box must hold a range


def lay_out(cells: list[TreeCells], marginals: tuple[Marginal, ...], variants: int) -> Axes:
    parts = [own.weights(marginal) for own, marginal in zip(cells, marginals, strict=True)]
    parts = [np.append(part, 0.0) for part in (*parts, np.full(variants, 1 / variants))]
    offsets, weights = np.cumsum([0, *map(len, parts)]), np.concatenate(parts)
    return Axes(
        offsets,
        offsets[:-1] + np.array([*(own.ordered for own in cells), 0]),
        weights,
        np.floor(weights * TICKS_IN_ALL) + 1,
        np.array([*(not own.in_order and not own.feature.values for own in cells), False]),
    )


def to_boxes(schema: Schema, cells: list[TreeCells], sets: Sets) -> Boxes:
    """Return the individuals that sets of shape (boxes, axes, places) stand for."""
    low, high, missing, members = zip(
        *(own.span(sets[:, axis]) for axis, own in enumerate(cells)), strict=True
    )
    return Boxes(
        schema,
        np.column_stack(low),
        np.column_stack(high),
        np.column_stack(missing),
        {feature: own for feature, own in enumerate(members) if own is not None},
    )


def pack(flags: Mask, words: int) -> Sets:
    """Turn flags of shape (sets, loose cells) into words."""
    bits = np.zeros((len(flags), words, WORD_BITS + 1), bool)
    cells = np.arange(flags.shape[1])
    bits[:, cells // WORD_BITS, cells % WORD_BITS] = flags
    return np.packbits(bits, axis=2, bitorder="little").view("<i8")[:, :, 0]


def unpack(words: Sets, count: int) -> Mask:
    cells = np.arange(count)
    return np.asarray(words[:, cells // WORD_BITS] >> cells % WORD_BITS & 1, bool)
