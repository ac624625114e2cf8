"""Proves that no change of fewer features is approved, for any model that intervals can bound."""

from itertools import combinations
from math import comb

import numpy as np

from butfor._core.reasons.margin import Margin
from butfor._core.reasons.moves import Moves, differs
from butfor._core.space.schema import Floats, Indices, Mask, Rows

_MOST_BOXES = 4_000  # for one person and one number of features
_BOXES_IN_A_CALL = 1_024


def search_boxes(margin: Margin, moves: Moves, rows: Rows, changed: Rows) -> tuple[Rows, Floats]:
    """Return the changes, or smaller ones that were met, and a proved least size for each."""
    changed, least, count = changed.copy(), np.ones(len(rows)), len(moves.movable)
    unmet = np.flatnonzero(~differs(rows, changed).any(axis=1) & ~np.isnan(rows).any(axis=1))
    changed[unmet], refused = _try(margin, moves, rows[unmet], moves.movable[None])
    least[unmet[refused]] = np.inf
    for size in range(1, count + 1):
        sizes = differs(rows, changed).sum(axis=1)
        pending = np.flatnonzero((least == size) & (sizes > size))
        if not len(pending) or comb(count, size) > _MOST_BOXES:
            break
        subsets = np.array(list(combinations(moves.movable, size)))
        found, refused = _try(margin, moves, rows[pending], subsets)
        met = differs(rows[pending], found).any(axis=1)
        changed[pending[met]] = found[met]
        least[pending[refused]] += 1
    return changed, least


def _try(margin: Margin, moves: Moves, rows: Rows, subsets: Indices) -> tuple[Rows, Mask]:
    """Return an approved change within a subset, or the row itself; and where there is none."""
    found, refused = rows.copy(), np.ones(len(rows), bool)
    free = np.zeros((len(subsets), rows.shape[1]), bool)
    np.put_along_axis(free, subsets, True, axis=1)
    least, most = moves.ranges(rows)
    scale = np.array([(f.high - f.low) or 1.0 for f in moves.schema.features])
    # A category's encoding is loosest, so its values are parted first.
    scale[np.isnan(moves.spread)] = 1.0
    spent = np.zeros(len(rows), np.intp)
    for start in range(0, len(rows), step := max(1, _BOXES_IN_A_CALL // len(subsets))):
        people = np.arange(start, min(start + step, len(rows)))
        low, high = (
            np.where(free, end[people, None], rows[people, None]).reshape(-1, rows.shape[1])
            for end in (least, most)
        )
        waiting = [(people.repeat(len(subsets)), low, high)]
        while waiting:
            owner, low, high = waiting.pop()
            kept = refused[owner]
            if len(owner) > _BOXES_IN_A_CALL:
                halves = (np.array_split(part[kept], 2) for part in (owner, low, high))
                waiting += zip(*halves, strict=True)
                continue
            spent += np.bincount(owner, minlength=len(rows))
            kept[kept] = margin.may_approve(low[kept], high[kept]) if kept.any() else False
            owner, low, high = owner[kept], low[kept], high[kept]
            middle = np.where(moves.discrete, np.floor(low / 2 + high / 2), low / 2 + high / 2)
            middle = np.where(low == high, low, middle)
            works = moves.allows(rows[owner], middle) & margin.approves(middle)
            found[owner[works]] = middle[works]
            widths = np.nan_to_num(high - low) / scale
            refused[owner[works | (spent[owner] > _MOST_BOXES) | ~widths.any(axis=1)]] = False
            cut = np.arange(rows.shape[1]) == widths.argmax(axis=1)[:, None]
            upper = np.where(cut, middle + moves.discrete, low)
            if len(owner):
                ends = np.vstack([low, upper]), np.vstack([np.where(cut, middle, high), high])
                waiting.append((np.tile(owner, 2), *ends))
    return found, refused
