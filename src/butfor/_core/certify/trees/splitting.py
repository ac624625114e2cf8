"""Where to cut a box: by the test that closes most of the gap between the tables' two sides."""

import math

from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Sets
from butfor._core.certify.trees.job import (
    AXIS,
    CUTS,
    GOES_ON,
    HEAVY,
    LEAST,
    LEVEL,
    MISSED,
    NO_CUT,
    OPEN,
    REACH,
    SECOND,
    SHARE,
    SIXTEENTHS,
    STAKE,
    SURE,
    TICKS,
    TreeJob,
)
from butfor._core.runtime.kernels import kernel, step
from butfor._core.runtime.kernels.lanes import Lanes, at, if_positive, larger, lowest_one, smaller
from butfor._core.space.schema import Mask

# Even a jump that the tables hold exactly adds this share of its weight to the branching scores:
# binning loses some of it, and under a test of the variant it makes the variants differ.
_EXACT_LOSS, _EXACT_VARIANT_LOSS = 0.002, 0.1
_OF_BEST = 0.3  # a cut with less of the best one's merit waits until the parts are examined


@step
def stake_variants(job: TreeJob, forks: int) -> None:
    """Give each test of the variant the difference between its sides, as a stake."""
    rows, root = job.rows, len(job.axes.loose)
    for fork in range(forks):
        if job.forks[fork].of_variant:
            own, child = rows[job.forks[fork].branch], root + 1 + 2 * fork
            jump = rows[child, at(LEVEL)] - rows[child + 1, at(LEVEL)]
            own[at(STAKE)] += abs(jump) * own[at(GOES_ON)] * 0.5


@step
def score_tests(job: TreeJob, forks: int) -> None:
    """Add to the branching score of each open test what a cut there would gain.

    The tables leave a jump open for the share between those who pass its narrowest set and those
    who surely pass all. After a cut on its way, the jump is left in one part, with a set less.
    """
    nodes, rows, links, scores = job.forest.nodes, job.rows, job.links, job.branching_scores
    root, lanes = len(job.axes.loose), at(0)
    for fork in range(forks):
        here, child = job.forks[fork].branch, root + 1 + 2 * fork
        least, second = _of_light(job, here, child, LEAST), _of_light(job, here, child, SECOND)
        sure, narrowest = _of_light(job, here, child, SURE), _of_light(job, here, child, AXIS)
        share, missed = _of_light(job, here, child, SHARE), _of_light(job, here, child, MISSED)
        exact = _EXACT_VARIANT_LOSS if links[child].under else _EXACT_LOSS
        gap, stake = least - larger(sure, 0.0), rows[here, at(STAKE)]
        always = stake * exact * _of_light(job, here, child, REACH)
        scores[nodes[links[here].node].test, lanes] += 1e-100 * rows[here, at(OPEN)]
        while here:
            node, own = nodes[links[here].node], rows[here]
            left = smaller(least, share * if_positive(abs(narrowest - node.axis), least, second))
            left -= share * larger(sure + missed, 0.0)
            scores[node.test, lanes] += (stake * larger(gap - left, 0.0) + always) * own[at(OPEN)]
            share, missed, here = own[at(SHARE)], own[at(MISSED)], links[here].parent


@step
def _of_light(job: TreeJob, here: int, child: int, quantity: int) -> Lanes:
    """Return a quantity of a fork's less likely child."""
    rows = job.rows
    return if_positive(
        rows[here, at(HEAVY)], rows[child + 1, at(quantity)], rows[child, at(quantity)]
    )


@step
def choose_cuts(job: TreeJob, box: Sets, lane: int, cuts: Sets) -> None:
    """Write the best tests to cut a box by, each of another axis; NO_CUT where none is left.

    Each axis offers the test with its highest score. Cutting by one test also nearly settles those
    like it, so it earns the score of each test on its axis, times their correlation to the fourth.
    A lopsided cut leaves little to do on one side, so it need not earn as much.
    """
    scores, candidates = job.branching_scores, job.candidates
    forest, merits = job.forest, job.merits
    for place in range(CUTS):
        cuts[place], merits[place] = NO_CUT, 0.0
    for axis in range(len(box) - 1):
        count, total, offer, highest = 0, 0.0, 0, 0.0
        for test in range(forest.first_tests[axis], forest.first_tests[axis + 1]):
            candidates[count], own = test, scores[test, lane]
            count, total = count + (own > 0), total + own
            offer, highest = test if own > highest else offer, max(own, highest)
        if not count:
            continue
        cells, whole = box[axis], 1 / job.rows[axis, TICKS + lane]
        p = _common_ticks(job, lane, axis, cells, offer, offer) * whole
        p = min(max(p, 1e-9), 1 - 1e-9)
        cost = (-p * math.log(p) - (1 - p) * math.log(1 - p)) ** 0.7
        earned = 0.0
        for place in range(count if total > merits[CUTS - 1] * cost else 0):
            test = candidates[place]
            q = _common_ticks(job, lane, axis, cells, test, test) * whole
            both = _common_ticks(job, lane, axis, cells, test, offer) * whole
            likeness = (both - p * q) ** 2 / (p * (1 - p) * q * (1 - q) + 1e-300)
            earned += scores[test, lane] * min(1.0, likeness) ** 2
        merit, cut = max(earned, highest) / cost, offer * SIXTEENTHS + int(p * SIXTEENTHS)
        for place in range(CUTS):
            if merit > merits[place]:
                merit, merits[place], cut, cuts[place] = merits[place], merit, cuts[place], cut
    for place in range(1, CUTS):
        cuts[place] = cuts[place] if merits[place] > _OF_BEST * merits[0] else NO_CUT


@step
def _common_ticks(
    job: TreeJob, lane: int, axis: int, cells: Sets, first: int, second: int
) -> float:
    """Return the ticks of a box's cells on one axis that pass two tests."""
    tests, axes = job.forest.tests, job.axes
    total = job.sums[axes.offsets[axis] + min(tests[first, STOP], tests[second, STOP]), lane]
    for word in range(WORDS, len(cells)):
        bits = cells[word] & tests[first, word] & tests[second, word]
        while bits:
            total += axes.ticks[axes.loose[axis] + (word - WORDS) * WORD_BITS + lowest_one(bits)]
            bits &= bits - 1
    return float(total)


@kernel
def cut_sets(firsts: Sets, seconds: Sets, tests: Sets, unbroken: Mask) -> None:
    """Make two copies of each set its two parts, by a test that is open in it: (sets, places).

    If a set must stay `unbroken`, part it where the test first changes its answer.
    """
    for row in range(len(tests)):
        cut = min(max(firsts[row, START], tests[row, STOP]), firsts[row, STOP])
        firsts[row, STOP] = seconds[row, START] = cut
        leading, changed = -1, False
        for word in range(WORDS, tests.shape[1]):
            kept = firsts[row, word] & tests[row, word]
            if unbroken[row]:
                kept, bits = 0, firsts[row, word]
                while bits and not changed:
                    bit = bits & -bits
                    answer = int(tests[row, word] & bit != 0)
                    leading = answer if leading < 0 else leading
                    changed = answer != leading
                    kept |= 0 if changed else bit
                    bits ^= bit
            firsts[row, word] = kept
            seconds[row, word] ^= kept
