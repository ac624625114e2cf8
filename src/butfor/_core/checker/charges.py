"""Bounds the sums of a tree ensemble on a box by charges on sets of cells, from format 2 on.

What is left of a tree in a box is its *branches*, and a *fork* is one that ends at an open test. A
branch's *set* is the cells of its parent's feature that may come to it. A leaf's *top* is its
value, and a fork's is any number. Charge each set with what its branch's top lacks of its parent's,
as a number of at most zero. Whoever comes to a leaf is in every set on the way, so the root's top
plus the charges of a person's sets is at most their leaf.
Chances only guide the choice of tops, and prove nothing.
"""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from butfor._core.checker.forest import TreeTests
from butfor._core.checker.tables import Slices
from butfor._core.graph.trees import LEAF
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.views import fill, floats, integers
from butfor._core.space.schema import Floats, Indices, Mask

_Places = npt.NDArray[np.int32]

_TICKS = 2.0**40
_PLACES = [
    "entry",  # the node that it starts at, whose set it has
    "node",  # its open test, or its leaf
    "parent",  # -1 for a root
    "output",
    "feature",  # of its set
    "narrowest",  # the feature of the least likely set on its way
]
_NUMBERS = [
    "chance",  # of its set,
    "missed",  # and of its sibling's
    "reach",  # the chance of coming to it,
    "share",  # and that for those who come to its parent
    "least",  # the chance of the least likely set on its way,
    "second",  # and of the next
    "sure",  # 1 less the chances of the siblings' sets on its way
    "top",
    "level",  # see `_choose_tops`
    "pending",
    "stake",  # how far apart its children's levels were in all tables; only advice
]
_BRANCH = np.dtype((np.record, [*((n, "i4") for n in _PLACES), *((n, "f8") for n in _NUMBERS)]))


class CellSets(NamedTuple):
    """The set of each node. The cells lie in one row of *slots*, with a spare after a feature."""

    origins: Indices  # (features + 1,): each feature's first slot
    spans: _Places  # (nodes, 2): its first run, and the one after its last; it has two or more
    runs: _Places  # (runs, 2): a first slot, and the one after the last


class Branches(NamedTuple):
    """The roots come first, and then the two children of each fork."""

    listed: npt.NDArray[Any] = floats("branches", dtype=_BRANCH)
    forks: Indices = integers("branches")  # each before those below it
    leaves: Indices = integers("branches")
    total: Indices = integers(1)  # of forks
    before: Indices = integers("slots")  # the weight of the earlier cells; each adds at least 1
    rises: Floats = floats("slots")  # of a table, from slot to slot


def no_sets() -> CellSets:
    none = np.zeros((0, 2), np.int32)
    return CellSets(np.zeros(1, np.intp), none, none)


def build_sets(forest: TreeTests, sizes: list[int]) -> CellSets:
    """Follow each tree, keeping the cells that may come so far as the bits of integers."""
    origins = np.cumsum([0, *(size + 1 for size in sizes)])
    features, tests, left = forest.features.tolist(), forest.tests.tolist(), forest.left.tolist()
    ways = []
    for place, feature in zip(forest.places, features, strict=False):
        may = np.diff(forest.passing[place : place + sizes[feature] + 1], axis=0) != 0
        ways.append(
            [int.from_bytes(np.packbits(own, bitorder="little"), "little") for own in may.T]
        )
    runs: list[tuple[int, int]] = []
    known: dict[tuple[int, int], tuple[int, int]] = {}
    spans = [(0, 0)] * len(left)
    pending = [(root, dict[int, int]()) for root in forest.roots[:-1].tolist()]
    while pending:
        node, cells = pending.pop()
        for side in range(0 if left[node] == LEAF else 2):
            feature = features[tests[node]]
            own = cells.get(feature, -1) & ways[tests[node]][side]
            if (feature, own) not in known:
                start = len(runs)
                runs += _runs(own, int(origins[feature]))
                known[feature, own] = start, len(runs)
            spans[left[node] + side] = known[feature, own]
            pending.append((left[node] + side, cells | {feature: own}))
    return CellSets(origins, np.array(spans, np.int32), np.array(runs, np.int32).reshape(-1, 2))


def _runs(bits: int, origin: int) -> list[tuple[int, int]]:
    edges, changes = [], bits ^ (bits << 1)
    while changes:
        edges.append(origin + (changes & -changes).bit_length() - 1)
        changes &= changes - 1
    edges += [origin] * (4 - len(edges))  # loops of one length are quicker
    return list(zip(edges[::2], edges[1::2], strict=True))


@step
def _weight(sets: CellSets, before: Indices, node: int) -> int:
    """Return the weight of a node's set in the box. It is 0 only if they have no cell in common."""
    total = 0
    for run in range(sets.spans[node, 0], sets.spans[node, 1]):
        total += before[sets.runs[run, 1]] - before[sets.runs[run, 0]]
    return int(total)


@step
def list_branches(
    forest: TreeTests, sets: CellSets, changed: Mask, slices: Slices, branches: Branches
) -> bool:
    """List the branches, and tell whether one tests a feature that variants change.

    The variant must see each slice as one cell.
    """
    listed, before, origins = branches.listed, branches.before, sets.origins
    fill(before, 0)
    for feature in range(len(slices.low)):
        for part in range(slices.starts[feature], slices.starts[feature + 1]):
            before[origins[feature] + slices.seen[0, part] + 1] += 1 + int(
                slices.shares[part] * _TICKS
            )
        for slot in range(origins[feature] + 1, origins[feature + 1]):
            before[slot] += before[slot - 1]
    trees, forks, at, reads_changed = len(forest.outputs), 0, 0, False
    for tree in range(trees):
        root = listed[tree]
        root.entry, root.parent, root.output = forest.roots[tree], -1, forest.outputs[tree]
        root.reach, root.least, root.second, root.sure = 1.0, 1.0, 1.0, 1.0
    while at < trees + 2 * forks:
        own = listed[at]
        node, own.stake, branches.leaves[at - forks] = own.entry, 0.0, at
        while forest.left[node] != LEAF:
            left, feature = forest.left[node], forest.features[forest.tests[node]]
            reads_changed |= changed[feature]
            first, second = _weight(sets, before, left), _weight(sets, before, left + 1)
            if first == 0 or second == 0:
                node = left + (first == 0)
                continue
            for side in range(2):
                child, weight = listed[trees + 2 * forks + side], second if side else first
                child.chance, child.missed = weight / _TICKS, (first + second - weight) / _TICKS
                child.entry, child.parent, child.output = left + side, at, own.output
                child.feature, child.share = feature, weight / (first + second)
                child.reach, child.sure = own.reach * child.share, own.sure - child.missed
                child.narrowest = feature if child.chance <= own.least else own.narrowest
                child.least = min(own.least, child.chance)
                child.second = min(own.second, max(own.least, child.chance))
            branches.forks[forks], forks = at, forks + 1
            break
        own.node, at = node, at + 1
    branches.total[0] = forks
    return reads_changed


@step
def _choose_tops(forest: TreeTests, weights: Floats, first: int, branches: Branches) -> None:
    """Choose tops that make the table's mean large, from the leaves up.

    A fork takes the level of one child, so that the other's jump from it loses least. A jump down
    is left pending in the tops until the least likely set on its way. A jump up raises them all.
    """
    listed, trees, forks = branches.listed, len(forest.outputs), branches.total[0]
    for place in range(trees + forks):
        own, value = listed[branches.leaves[place]], 0.0
        for column in range(forest.values.shape[1]):
            value += weights[first + own.output + column] * forest.values[own.node, column]
        own.top, own.level, own.pending = value, value, 0.0
    for fork in range(forks - 1, -1, -1):
        own, a, b = (
            listed[branches.forks[fork]],
            listed[trees + 2 * fork],
            listed[trees + 2 * fork + 1],
        )
        lead = b.level - a.level
        kept = a.least + max(b.sure, 0.0) if lead > 0 else b.least + max(a.sure, 0.0)
        level, pending, raised = a.level if lead * (kept - own.reach) > 0 else b.level, 0.0, 0.0
        for side in range(2):
            child = listed[trees + 2 * fork + side]
            jump, narrowest = child.level - level, 1.0 * (child.chance <= own.least)
            down = child.pending + min(jump, 0.0)
            up = child.top - child.level - child.pending + max(jump, 0.0) * (child.sure > 0)
            pending, raised = (
                min(pending, down * (1 - narrowest)),
                max(raised, up + down * narrowest),
            )
        own.top, own.level, own.pending = level + pending + raised, level, pending
        own.stake += abs(lead)


@step
def add_charges(
    forest: TreeTests,
    sets: CellSets,
    weights: Floats,
    first: int,
    slices: Slices,
    branches: Branches,
    table: Floats,
) -> float:
    """Add a table that, with the constant returned, is below a weighted sum of the outputs.

    Their weights start at `first`.
    """
    listed, rises, trees, runs = branches.listed, branches.rises, len(forest.outputs), sets.runs
    _choose_tops(forest, weights, first, branches)
    fill(rises, 0.0)
    constant, size, additions = 0.0, 0.0, len(rises) + trees + 2 * branches.total[0]
    for tree in range(trees):
        constant, size = constant + listed[tree].top, size + abs(listed[tree].top)
    for fork in range(branches.total[0]):
        own = listed[branches.forks[fork]]
        for side in range(2):
            child = listed[trees + 2 * fork + side]
            charge = min(child.top - own.top, 0.0)
            size -= charge
            for run in range(sets.spans[child.entry, 0], sets.spans[child.entry, 1]):
                rises[runs[run, 0]] += charge
                rises[runs[run, 1]] -= charge
                additions += 2
    for feature in range(len(slices.low)):
        origin = sets.origins[feature]
        for slot in range(origin + 1, sets.origins[feature + 1]):
            rises[slot] += rises[slot - 1]
        for part in range(slices.starts[feature], slices.starts[feature + 1]):
            table[part] += rises[origin + slices.seen[0, part]]
    return float(constant - size * additions * 2.0**-50)  # no partial sum is over twice `size`
