"""Where to cut a box so that its bounds improve. No claim depends on anything here."""

from typing import NamedTuple

from butfor._core.checker.circuit import Circuit
from butfor._core.checker.compiled import step
from butfor._core.checker.forest import BOTH, RIGHT, Forest, Walk, ways_of
from butfor._core.checker.lines import ABOVE, BELOW, Units
from butfor._core.checker.tables import Slices, lowest
from butfor._core.space.schema import Floats

_OF_SPREAD = 0.01  # counting loses a little of each feature's spread, even of a linear model
_OF_LOWER_LINE = 0.3


class Blame(NamedTuple):
    """How much of the bounds' slack comes from each feature, and from each test of a tree."""

    features: Floats
    tests: Floats
    chances: Floats  # by node: of reaching it, if each open test were a coin


@step
def blame_table(
    circuit: Circuit, forest: Forest, slices: Slices, walk: Walk, units: Units,
    lead: int, table: Floats, blame: Blame,
) -> None:  # fmt: skip
    """Add the blame for the table that `table_below` wrote last."""
    if lowest(table, slices) > 0:
        return
    for feature in range(len(slices.low)):
        blame.features[feature] += _OF_SPREAD * (slices.high[feature] - slices.low[feature])
    for unit in range(len(circuit.features) + len(circuit.reach), lead):
        slack = (units.shifts[unit, ABOVE] - units.shifts[unit, BELOW]) * units.multipliers[unit]
        if slack != 0:
            slack, total = max(-slack, _OF_LOWER_LINE * slack), 1e-300
            for feature in range(len(slices.low)):
                total += units.spread[unit, feature]
            for feature in range(len(slices.low)):
                blame.features[feature] += slack * units.spread[unit, feature] / total
    for tree in range(len(forest.outputs)):
        blame.chances[forest.roots[tree]] = 1.0
    for at in range(walk.starts[-1]):
        node = walk.nodes[at]
        ways, left, chance = walk.ways[node], forest.left[node], blame.chances[node]
        if ways == BOTH:
            blame.chances[left] = blame.chances[left + 1] = chance / 2
            slack = chance * abs(walk.least[left] - walk.least[left + 1]) + 1e-30
            blame.tests[forest.tests[node]] += slack
            blame.features[forest.features[forest.tests[node]]] += slack
        elif ways:
            blame.chances[left + (ways == RIGHT)] = chance


@step
def choose_cut(forest: Forest, slices: Slices, blame: Blame) -> tuple[int, int]:
    """Return a feature, and the cell before which to cut it; -1 if none can be cut."""
    chosen, most = -1, 0.0
    for feature in range(len(slices.low)):
        if (
            slices.starts[feature + 1] - slices.starts[feature] > 1
            and blame.features[feature] > most
        ):
            chosen, most = feature, blame.features[feature]
    if chosen < 0:
        return -1, 0
    first, stop = slices.own[0, slices.starts[chosen]], slices.own[1, slices.starts[chosen + 1] - 1]
    cut, most = (first + stop) // 2, 0.0
    for test in range(len(forest.features)):
        if forest.features[test] == chosen and blame.tests[test] > most:
            cell, most = first + 1, blame.tests[test]
            while cell < stop - 1 and ways_of(forest, test, first, cell + 1) != BOTH:
                cell += 1
            cut = cell
    return chosen, cut
