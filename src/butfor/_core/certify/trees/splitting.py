"""Where to cut a box: by the test that accounts for most of what the tables lost."""

from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Sets
from butfor._core.certify.trees.job import NO_TEST, TreeJob
from butfor._core.runtime.kernels import kernel, step
from butfor._core.runtime.kernels.lanes import lowest_one
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Mask

_CANDIDATES = 3  # tests that are tried on each axis, the highest scores first


@step
def choose_test(job: TreeJob, box: Sets) -> int:
    """Return the test to cut a box by, or NO_TEST if none is open. The scores are cleared.

    Cutting by one test also nearly settles those like it. So a test earns the branching score of
    each test on its axis, times the square of their correlation.
    """
    scores, candidates, passing = job.branching_scores, job.candidates, job.passing
    forest, best, most = job.forest, NO_TEST, 0.0
    for axis in range(len(box) - 1):
        count, total = 0, 0.0
        for test in range(forest.first_tests[axis], forest.first_tests[axis + 1]):
            if scores[test] > 0:
                candidates[count] = test
                count, total = count + 1, total + scores[test]
        if total <= most:
            continue
        for place in range(count):
            test = candidates[place]
            passing[test] = min(max(_overlap(job, box, axis, test, test), 1e-9), 1 - 1e-9)
        for rank in range(min(_CANDIDATES, count)):
            for place in range(rank + 1, count):  # a partial selection sort
                if scores[candidates[place]] > scores[candidates[rank]]:
                    candidates[rank], candidates[place] = candidates[place], candidates[rank]
            candidate = candidates[rank]
            earned, p = 0.0, passing[candidate]
            for place in range(count):
                test = candidates[place]
                q, both = passing[test], _overlap(job, box, axis, test, candidate)
                likeness = min(1.0, (both - p * q) ** 2 / (p * (1 - p) * q * (1 - q)))
                earned += scores[test] * (1.0 if test == candidate else likeness)
            if earned > most:
                best, most = candidate, earned
    fill(scores, 0.0)
    return best


@step
def _overlap(job: TreeJob, box: Sets, axis: int, first: int, second: int) -> float:
    """Return the share of one axis of a box that passes two tests."""
    own, tests, chances, loose = box[axis], job.forest.tests, job.chances, job.axes.loose[axis]
    stop = max(own[START], min(own[STOP], tests[first, STOP], tests[second, STOP]))
    share = float(chances[job.axes.offsets[axis] + stop])
    for word in range(WORDS, len(own)):
        bits = own[word] & tests[first, word] & tests[second, word]
        while bits:
            share += chances[loose + (word - WORDS) * WORD_BITS + lowest_one(bits)]
            bits &= bits - 1
    return share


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
