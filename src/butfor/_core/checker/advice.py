"""Where to cut a box so that its bounds improve. No claim depends on anything here."""

from butfor._core.checker.forest import BOTH, RIGHT, TreeTests, ways_of
from butfor._core.checker.job import BranchingScores, CheckerJob
from butfor._core.checker.lines import ABOVE, BELOW
from butfor._core.checker.tables import Slices, lowest
from butfor._core.runtime.kernels import step
from butfor._core.space.schema import Floats

_OF_RANGE = 0.01  # counting loses a little of each feature's range, even of a linear model
_OF_LOWER_LINE = 0.3


@step
def score_table(job: CheckerJob, lead: int, table: Floats) -> None:
    """Add to the branching scores what the table that `table_below` wrote last has lost."""
    circuit, forest, slices, walk, units = job.circuit, job.forest, job.slices, job.walk, job.units
    scores = job.branching
    if lowest(table, slices) > 0:
        return
    for feature in range(len(slices.low)):
        scores.features[feature] += _OF_RANGE * (slices.high[feature] - slices.low[feature])
    for unit in range(len(circuit.features) + len(circuit.reach), lead):
        slack = (units.shifts[unit, ABOVE] - units.shifts[unit, BELOW]) * units.multipliers[unit]
        if slack != 0:
            slack, total = max(-slack, _OF_LOWER_LINE * slack), 1e-300
            for feature in range(len(slices.low)):
                total += units.moved[unit, feature]
            for feature in range(len(slices.low)):
                scores.features[feature] += slack * units.moved[unit, feature] / total
    for tree in range(len(forest.outputs)):
        scores.chances[forest.roots[tree]] = 1.0
    for at in range(walk.starts[len(forest.outputs)]):
        node = walk.nodes[at]
        ways, left, chance = walk.ways[node], forest.left[node], scores.chances[node]
        if ways == BOTH:
            scores.chances[left] = scores.chances[left + 1] = chance / 2
            slack = chance * abs(walk.least[left] - walk.least[left + 1]) + 1e-30
            scores.tests[forest.tests[node]] += slack
            scores.features[forest.features[forest.tests[node]]] += slack
        elif ways:
            scores.chances[left + (ways == RIGHT)] = chance


@step
def choose_cut(forest: TreeTests, slices: Slices, scores: BranchingScores) -> tuple[int, int]:
    """Return a feature, and the cell before which to cut it; -1 if none can be cut."""
    chosen, most = -1, 0.0
    for feature in range(len(slices.low)):
        divisible = slices.starts[feature + 1] - slices.starts[feature] > 1
        if divisible and scores.features[feature] > most:
            chosen, most = feature, scores.features[feature]
    if chosen < 0:
        return -1, 0
    first, stop = slices.own[0, slices.starts[chosen]], slices.own[1, slices.starts[chosen + 1] - 1]
    cut, most = (first + stop) // 2, 0.0
    for test in range(len(forest.features)):
        if forest.features[test] == chosen and scores.tests[test] > most:
            cell, most = first + 1, scores.tests[test]
            while cell < stop - 1 and ways_of(forest, test, first, cell + 1) != BOTH:
                cell += 1
            cut = cell
    return chosen, cut
