"""The kernel that takes rows down trees. It stands apart because Numba is slow to import."""

import numpy as np

from butfor._core.graph.graph import Tensor
from butfor._core.runtime.kernels import kernel
from butfor._core.space.schema import Floats, Indices

_BLOCK_ROWS = 2500  # that go down a tree together; a power of two would crowd the cache's sets
_EVEN_LEVELS = 8  # below this level, rows that have reached a leaf are set aside
_LINE_NODES = 4  # in a line of the cache


@kernel
def add_leaves(
    x: Floats, views: Indices, nodes: Tensor, zero: float, set_starts: Indices, sets: Tensor,
    roots: Indices, depths: Indices, outputs: Indices, value: Tensor, totals: Tensor,
) -> int:  # fmt: skip
    """Add to totals (rows, outputs) the leaves that x (rows, columns) reaches, in the trees' order.

    A block of rows goes down each tree a level at a time, with no branch to mispredict. A
    large tree is first read from end to end, which brings it into the cache several times as fast
    as the rows' own jumps would. The result only keeps the compiler from dropping those reads.
    """
    most, read = min(len(x), _BLOCK_ROWS), 0
    block = np.zeros((max(1, len(views)), most))
    at, moving = np.empty(most, np.uint32), np.empty(most, np.uint32)
    for start in range(0, len(x), _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, len(x) - start)
        for view, key in enumerate(views):
            for row in range(rows):
                cell = x[start + row, key >> 2]
                missing = np.isnan(cell) or (key & 2 and abs(cell) <= zero)
                block[view, row] = (-np.inf if key & 1 else np.nan) if missing else cell
        for tree in range(len(depths)):
            plain = set_starts[roots[tree]] == set_starts[roots[tree + 1]]
            even_levels = min(depths[tree], _EVEN_LEVELS) if plain else 0
            if roots[tree + 1] - roots[tree] < rows * depths[tree]:
                for line in range(roots[tree], roots[tree + 1], _LINE_NODES):
                    read |= nodes[line].right
            at[:] = roots[tree]
            for _ in range(even_levels):
                for row in range(rows):
                    node = nodes[at[row]]
                    at[row] = node.right - (block[node.seen, row] <= node.threshold)
            count = rows if depths[tree] > even_levels else 0
            for row in range(count):
                moving[row] = row
            while count:
                kept = 0
                for place in range(count):
                    mover = moving[place]
                    here = at[mover]
                    node = nodes[here]
                    cell = block[node.seen, mover]
                    left = cell <= node.threshold
                    if not plain:
                        first, last = set_starts[here], set_starts[here + 1]
                        if last > first and -1 < cell < 8 * (last - first):
                            left = sets[first + (int(cell) >> 3)] >> (int(cell) & 7) & 1 > 0
                    at[mover] = node.right - left
                    moving[kept] = mover
                    kept += node.right != here
                count = kept
            for column in range(value.shape[1]):
                total = totals[start : start + rows, outputs[tree] + column]
                for row in range(rows):
                    total[row] += value[at[row], column]
    return read
