"""Finds categories whose values belong to one protected group, as Husband and Wife do to sex."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc

from butfor._core.space.schema import Indices, Link, Rows, Schema, Value

_PURITY = 0.98  # the share of a value's rows that must be in one group; real tables have slips
_BY_CHANCE = 1e-6  # how unlikely that must be, were the value spread as everyone is
_MOST_ROLES = 8  # more than this is an identifier or a place, and no word for the same role


def find_links(schema: Schema, rows: Rows, protected: Sequence[int]) -> list[Link]:
    """Return the links that the rows show and the schema does not declare."""
    taken = {*protected, *(schema.index(link.feature) for link in schema.links)}
    links = []
    for index, feature in enumerate(schema.features):
        if index in taken or not feature.values or not feature.input:
            continue
        for leader in protected:
            if roles := _roles(schema, rows, index, leader):
                links.append(Link(feature=feature.name, follows=schema.names[leader], values=roles))
                break
    return links


def _roles(schema: Schema, rows: Rows, index: int, leader: int) -> tuple[dict[str, Value], ...]:
    """Pair the values that are each group's own, the most frequent with the most frequent."""
    values, groups = schema.features[index].values, schema.features[leader].values
    if not 2 <= len(groups) <= len(values) or len(groups) * len(values) > 10**6:
        return ()
    both = rows[:, [index, leader]]
    codes = both[~np.isnan(both).any(axis=1)].astype(np.intp)
    cells = np.bincount(codes @ [len(groups), 1], minlength=len(values) * len(groups))
    counts = cells.reshape(len(values), len(groups))
    own = [_exclusive(counts, group) for group in range(len(groups))]
    if max(map(len, own)) > _MOST_ROLES:
        return ()
    return tuple(
        {str(group): values[code] for group, code in zip(groups, role, strict=True)}
        for role in zip(*own, strict=False)
    )


def _exclusive(counts: Indices, group: int) -> list[int]:
    inside, total = counts[:, group], counts.sum(axis=1)
    chance = bdtrc(inside - 1, total, inside.sum() / max(1, total.sum()))
    codes = np.flatnonzero((inside >= _PURITY * total) & (total > 0) & (chance < _BY_CHANCE))
    return [int(code) for code in codes[np.argsort(-inside[codes], kind="stable")]]
