"""Where to cut a box: by the test that closes most of the gap between the tables' two sides."""

import math

from butfor._core.certify.trees.branches import common_ticks
from butfor._core.certify.trees.cells import START, STOP, WORDS, Sets
from butfor._core.certify.trees.job import NO_TEST, TreeJob
from butfor._core.runtime.kernels import kernel, step
from butfor._core.space.schema import Mask

# Even a jump that the tables hold exactly adds this share of its weight to the branching scores:
# binning loses some of it, and under a test of the variant it makes the variants differ.
_EXACT_LOSS, _EXACT_VARIANT_LOSS = 0.002, 0.02


@step
def score_tests(job: TreeJob, trees: int, forks: int) -> None:
    """Add to the branching score of each open test what a cut there would gain.

    The tables leave a jump open for the share between those who pass its narrowest set and those
    who surely pass all. After a cut on its way, the jump is left in one part, with a set less.
    """
    nodes, ways, scores = job.forest.nodes, job.ways, job.branching_scores
    records, parents, axes = job.branches.records, job.branches.forks, len(job.axes.loose)
    for fork in range(forks):
        here = axes + trees + 2 * fork
        here += ways[here].share >= 0.5
        light, stake = ways[here], job.stakes[fork]
        gap = light.least - max(1 - light.misses, 0.0)
        exact = (_EXACT_VARIANT_LOSS if records[here].under else _EXACT_LOSS) * records[here].reach
        stake *= 0.5 if records[here].under else 1.0
        narrowest = nodes[records[parents[max(ways[light.narrowest].fork, 0), 0]].node].axis
        while ways[here].fork >= 0:
            way = ways[here]
            parent = parents[way.fork, 0]
            node = nodes[records[parent].node]
            least = min(
                light.least, way.share * (light.second if node.axis == narrowest else light.least)
            )
            left = least - way.share * max(1 - light.misses + way.missed, 0.0)
            scores[node.test] += stake * (max(gap - left, 0.0) + exact) + 1e-100
            here = parent


@step
def choose_test(job: TreeJob, box: Sets) -> int:
    """Return the test to cut a box by, or NO_TEST if none is open. The scores are cleared.

    Each axis offers the test with its highest score. Cutting by one test also nearly settles those
    like it, so it earns the score of each test on its axis, times the square of their correlation.
    A lopsided cut leaves little to do on one side, so it need not earn as much.
    """
    scores, candidates, sums = job.branching_scores, job.candidates, job.branches.sums
    forest, best, most = job.forest, NO_TEST, 0.0
    for axis in range(len(box) - 1):
        count, total, offer, highest = 0, 0.0, 0, 0.0
        for test in range(forest.first_tests[axis], forest.first_tests[axis + 1]):
            candidates[count], own = test, scores[test]
            count, total = count + (own > 0), total + own
            offer, highest = test if own > highest else offer, max(own, highest)
        if not count:
            continue
        cells, whole = box[axis], 1 / job.branches.records[axis].ticks
        p = common_ticks(forest, job.axes, sums, axis, cells, offer, offer) * whole
        p = min(max(p, 1e-9), 1 - 1e-9)
        cost = math.sqrt(-p * math.log(p) - (1 - p) * math.log(1 - p))
        earned = 0.0
        for place in range(count if total > most * cost else 0):
            test = candidates[place]
            q = common_ticks(forest, job.axes, sums, axis, cells, test, test) * whole
            both = common_ticks(forest, job.axes, sums, axis, cells, test, offer) * whole
            likeness = (both - p * q) ** 2 / (p * (1 - p) * q * (1 - q) + 1e-300)
            earned += scores[test] * min(1.0, likeness)
        if max(earned, highest) > most * cost:
            best, most = offer, max(earned, highest) / cost
    for test in range(len(scores)):
        scores[test] = 0.0
    return best


@kernel
def cut_sets(firsts: Sets, seconds: Sets, tests: Sets, unbroken: Mask) -> None:
    """Make two copies of each set its two parts, by a test that is open in it: (sets, places).

    If a set must stay `unbroken`, part it where the test first changes its answer.
    """
    for at in range(len(tests)):
        cut = min(max(firsts[at, START], tests[at, STOP]), firsts[at, STOP])
        firsts[at, STOP] = seconds[at, START] = cut
        leading, changed = -1, False
        for word in range(WORDS, tests.shape[1]):
            kept = firsts[at, word] & tests[at, word]
            if unbroken[at]:
                kept, bits = 0, firsts[at, word]
                while bits and not changed:
                    bit = bits & -bits
                    answer = int(tests[at, word] & bit != 0)
                    leading = answer if leading < 0 else leading
                    changed = answer != leading
                    kept |= 0 if changed else bit
                    bits ^= bit
            firsts[at, word] = kept
            seconds[at, word] ^= kept
