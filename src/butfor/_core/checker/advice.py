"""Where to cut a box so that its bounds improve. No claim depends on anything here."""

import math

from butfor._core.checker.forest import BOTH, LEFT, RIGHT, ways_of
from butfor._core.checker.job import CheckerJob
from butfor._core.checker.lines import ABOVE, BELOW
from butfor._core.checker.tables import lowest
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats

_OF_RANGE = 0.01  # counting loses a little of each feature's range, even of a linear model
_OF_LOWER_LINE = 0.3
_OF_EXACT_JUMP = 0.01
_FEWEST_OF_BEST = 0.05  # a test with less of its feature's best score has no say in the cut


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
                total += units.causes[unit, feature]
            for feature in range(len(slices.low)):
                scores.features[feature] += slack * units.causes[unit, feature] / total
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
def choose_cut(job: CheckerJob) -> tuple[int, int]:
    """Return advice on a cut, as `CheckerJob.cuts` holds it."""
    forest, slices, scores, chosen, most = job.forest, job.slices, job.branching, -1, 0.0
    for feature in range(len(slices.low)):
        divisible = slices.starts[feature + 1] - slices.starts[feature] > 1
        if divisible and scores.features[feature] > most:
            chosen, most = feature, scores.features[feature]
    if chosen < 0:
        return -1, 0
    first, stop = slices.own[0, slices.starts[chosen]], slices.own[1, slices.starts[chosen + 1] - 1]
    if job.holed[chosen]:
        return chosen, 1 << first
    cut, most = (first + stop) // 2, 0.0
    for test in range(len(forest.features)):
        if forest.features[test] == chosen and scores.tests[test] > most:
            cell, most = first + 1, scores.tests[test]
            while cell < stop - 1 and ways_of(forest, test, first, cell + 1) != BOTH:
                cell += 1
            cut = cell
    return chosen, cut


@step
def score_forks(job: CheckerJob) -> None:
    """Credit each open test with how much a cut there would tighten the tables below it."""
    listed, tests, scores = job.branches.listed, job.forest.tests, job.branching.tests
    for number in range(job.branches.total[0]):
        fork, here = listed[job.branches.forks[number]], len(job.forest.outputs) + 2 * number
        here += listed[here].share > 0.5
        light = listed[here]
        gap, narrowest = light.least - max(light.sure, 0.0), light.narrowest
        while listed[here].parent >= 0:
            own = listed[here]
            others = light.second if own.feature == narrowest else light.least
            left = min(light.least, own.share * others) - own.share * max(
                light.sure + own.missed, 0.0
            )
            gain, here = max(gap - left, 0.0) + _OF_EXACT_JUMP * light.reach, own.parent
            scores[tests[listed[here].node]] += fork.stake * gain + 1e-100


@step
def choose_test_cut(job: CheckerJob) -> tuple[int, int]:
    """Return what `choose_cut` does, after `score_forks`.

    A cut earns the score of each test of its feature, times the square of their correlation. A
    lopsided cut leaves little to do on one side, so it need not earn as much. A holed feature is
    cut just as its best test cuts it.
    """
    forest, slices, scores = job.forest, job.slices, job.branching
    shares, gains, chosen, cut, most = slices.shares, scores.gains, -1, 0, 0.0
    fill(gains, 0.0)
    fill(slices.high, 0.0)
    for test in range(len(forest.features)):
        slices.high[forest.features[test]] = max(
            slices.high[forest.features[test]], scores.tests[test]
        )
    for test in range(len(forest.features)):
        feature, passing = forest.features[test], 0.0
        if job.holed[feature] or scores.tests[test] <= _FEWEST_OF_BEST * slices.high[feature]:
            continue
        first, stop = slices.starts[feature], slices.starts[feature + 1]
        for part in range(first, stop):
            ways = ways_of(forest, test, slices.seen[0, part], slices.seen[1, part])
            scores.passing[part] = passing = passing + shares[part] * (ways == LEFT)
        weight, earlier = scores.tests[test] / max(passing * (1 - passing), 1e-12), 0.0
        for part in range(first, stop - 1):
            earlier += shares[part]
            gains[part] += weight * (scores.passing[part] - passing * earlier) ** 2
    for test in range(len(forest.features)):
        feature = forest.features[test]
        if job.holed[feature] and scores.tests[test] == slices.high[feature] > 0:
            slices.high[feature], bits, passing = math.inf, 0, 0.0
            for part in range(slices.starts[feature], slices.starts[feature + 1]):
                if ways_of(forest, test, slices.seen[0, part], slices.seen[1, part]) == LEFT:
                    bits, passing = bits | 1 << slices.own[0, part], passing + shares[part]
            variance = passing * (1 - passing)
            if variance > 1e-12 and scores.tests[test] / math.sqrt(variance) > most:
                chosen, cut, most = feature, bits, scores.tests[test] / math.sqrt(variance)
    for feature in range(len(slices.low)):
        earlier = 0.0
        for part in range(slices.starts[feature], slices.starts[feature + 1] - 1):
            earlier += shares[part]
            variance = max(earlier * (1 - earlier), 1e-12)
            merit = gains[part] / (variance * math.sqrt(variance))
            if merit > most:
                chosen, cut, most = feature, slices.own[1, part], merit
    return chosen, cut
