"""Bounds the sums of a tree ensemble on a box, each tree by a step function of one feature.

That is the method of format 1. Later ones take only the tests from here, for `charges`.
"""

from typing import NamedTuple

import numpy as np

from butfor._core.checker.certificate import Cells
from butfor._core.checker.grid import MAX_NUMBERS, Grid
from butfor._core.checker.tables import Slices
from butfor._core.errors import UnsupportedError
from butfor._core.graph.encoding import encodings
from butfor._core.graph.graph import Graph
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.views import floats, integers
from butfor._core.space.schema import Floats, Indices, Mask

LEFT, RIGHT, BOTH = 1, 2, 3


class TreeTests(NamedTuple):
    """The trees, laid out as in TreeEnsemble. Nodes that ask the same share one *test*."""

    roots: Indices  # (trees + 1,)
    outputs: Indices  # (trees,)
    left: Indices  # (nodes,)
    values: Floats  # (nodes, width)
    tests: Indices  # (nodes,)
    features: Indices  # (tests,)
    places: Indices  # (tests,): where a test's cells start in `passing`
    passing: Cells  # (cells + 1 of all tests, 2): how many earlier cells may go each way


class Walk(NamedTuple):
    """The nodes that one variant of a box can reach."""

    nodes: Indices = integers("nodes")  # tree by tree, each before its children
    starts: Indices = integers("roots")  # where each tree's nodes start
    ways: Indices = integers("nodes")  # by node: LEFT, RIGHT or BOTH; 0 at a leaf
    least: Floats = floats("nodes")  # by node: the least weighted leaf within its reach


def build_forest(graph: Graph, grid: Grid) -> TreeTests:
    """Read the graph's one ensemble. Without any, the forest has no trees."""
    node = next((n for n in graph.nodes if isinstance(n.operation, TreeEnsemble)), None)
    if node is None:
        none, never = np.zeros(0, np.intp), np.zeros((0, 2), np.uint16)
        return TreeTests(
            np.zeros(1, np.intp), none, none, np.zeros((0, 1)), none, none, none, never
        )
    trees, columns = node.operation, encodings(graph)[node.inputs[0]]
    assert isinstance(trees, TreeEnsemble)
    splits = np.flatnonzero(trees.left != LEAF)
    thresholds = np.unique(trees.threshold, return_inverse=True)[1]
    asked = np.where(trees.categorical, len(trees.left) + np.arange(len(trees.left)), thresholds)
    keys = (
        4 * (2 * len(asked) * trees.feature + asked) + 2 * trees.missing_left + trees.zero_missing
    )
    _, samples, which = np.unique(keys[splits], return_index=True, return_inverse=True)
    askers, tests = splits[samples], np.zeros(len(trees.left), np.intp)
    tests[splits] = which
    features = np.array([columns[column].feature for column in trees.feature[askers]], np.intp)
    places = np.cumsum([0, *(len(grid[feature]) + 1 for feature in features)])
    if places[-1] > MAX_NUMBERS:
        raise UnsupportedError("the trees have too many thresholds for the checker")
    passing = [np.zeros((0, 2), np.uint16)]
    for column in trees.columns:  # in the order of the tests
        ends = grid[columns[column].feature].ends(columns[column])
        ways = _ways(trees, askers[trees.feature[askers] == column, None], ends)
        counted = np.pad(ways, ((0, 0), (1, 0), (0, 0))).cumsum(axis=1, dtype=np.uint16)
        passing.append(counted.reshape(-1, 2))
    values = trees.value.astype(np.float64, order="C")
    layout = trees.roots, trees.outputs, trees.left
    return TreeTests(*layout, values, tests, features, places, np.concatenate(passing))


def _ways(trees: TreeEnsemble, nodes: Indices, ends: Floats) -> Mask:
    """Tell whether somebody in each cell may go left, and right: (nodes, cells, 2).

    A threshold is monotone, so the ends of a cell show every way. That fails for a set of codes,
    and around a zero that counts as missing: there both ways stay open.
    """
    at_low, at_high = (trees.goes_left(nodes, end) for end in ends)
    codes, sides = np.trunc(ends), np.sign(ends) * (np.abs(ends) > trees.zero)
    either = trees.categorical[nodes] & (codes[0] != codes[1])
    either |= trees.zero_missing[nodes] & (sides[0] != sides[1])
    either &= ~np.isnan(ends).all(axis=0)
    return np.stack([either | at_low | at_high, either | ~at_low | ~at_high], axis=2)


@step
def ways_of(forest: TreeTests, test: int, first: int, stop: int) -> int:
    """Return the ways that a test can send the cells from `first` up to `stop`."""
    a, b = forest.places[test] + first, forest.places[test] + stop
    left = forest.passing[a, 0] != forest.passing[b, 0]
    return int(LEFT * left + RIGHT * (forest.passing[a, 1] != forest.passing[b, 1]))


@step
def walk_trees(forest: TreeTests, changed: Mask, slices: Slices, walk: Walk) -> bool:
    """List the nodes within reach, and tell whether one tests a feature that variants change."""
    count, reads_changed = 0, False
    for tree in range(len(forest.outputs)):
        at = count
        walk.nodes[count], count = forest.roots[tree], count + 1
        while at < count:
            node, at, ways = walk.nodes[at], at + 1, 0
            if forest.left[node] != LEAF:
                test = forest.tests[node]
                feature = forest.features[test]
                first, stop = slices.starts[feature], slices.starts[feature + 1]
                if changed[feature]:  # a link may put its slices in any order
                    reads_changed = True
                    for part in range(first, stop):
                        ways |= ways_of(forest, test, slices.seen[0, part], slices.seen[1, part])
                else:
                    ways = ways_of(forest, test, slices.seen[0, first], slices.seen[1, stop - 1])
            walk.ways[node] = ways
            if ways & LEFT:
                walk.nodes[count], count = forest.left[node], count + 1
            if ways & RIGHT:
                walk.nodes[count], count = forest.left[node] + 1, count + 1
        walk.starts[tree + 1] = count
    return reads_changed


@step
def add_trees(
    forest: TreeTests, weights: Floats, first: int, slices: Slices, walk: Walk, table: Floats
) -> float:
    """Add a table that, with the constant returned, is below a weighted sum of the outputs.

    Their weights start at `first`. A tree's feature is that of its first open test. Each slice of
    it goes down the tree as far as it surely does, and gets the least leaf within reach from there.
    """
    constant = 0.0
    for tree in range(len(forest.outputs)):
        top = -1
        for at in range(walk.starts[tree + 1] - 1, walk.starts[tree] - 1, -1):
            node = walk.nodes[at]
            ways, left, least = walk.ways[node], forest.left[node], 0.0
            if ways == BOTH:
                least, top = min(walk.least[left], walk.least[left + 1]), node
            elif ways:
                least = walk.least[left + (ways == RIGHT)]
            else:
                output = first + forest.outputs[tree]
                for column in range(forest.values.shape[1]):
                    least += weights[output + column] * forest.values[node, column]
            walk.least[node] = least
        if top < 0:
            constant += walk.least[forest.roots[tree]]
            continue
        feature = forest.features[forest.tests[top]]
        for part in range(slices.starts[feature], slices.starts[feature + 1]):
            node = top
            while walk.ways[node]:
                ways, test = walk.ways[node], forest.tests[node]
                if ways == BOTH and forest.features[test] == feature:
                    ways = ways_of(forest, test, slices.seen[0, part], slices.seen[1, part])
                if ways == BOTH:
                    break
                node = forest.left[node] + (ways == RIGHT)
            table[part] += walk.least[node]
    return constant
