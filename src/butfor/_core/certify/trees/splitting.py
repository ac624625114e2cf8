"""Where to cut a box: by the test that accounts for most of what the tables lost."""

from numba.cpython.unsafe.numbers import trailing_zeros

from butfor._core.certify.kernels import inner
from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Axes, Sets
from butfor._core.certify.trees.forest import Forest
from butfor._core.space.schema import Floats

NO_TEST = -1
_CANDIDATES = 3  # tests that are tried on each axis, the most blamed first


@inner
def choose_test(
    box: Sets, forest: Forest, axes: Axes, chances: Floats, blame: Floats, blamed: Sets,
    passing: Floats,
) -> int:  # fmt: skip
    """Return the test to cut a box by, or NO_TEST if none is open. `blame` is cleared.

    Cutting by one test also nearly settles those like it. So a test earns the blame of each test
    on its axis, times the square of their correlation. The last two arguments are scratch space.
    """
    tests, best, most = forest.tests, NO_TEST, 0.0
    for axis in range(len(box) - 1):
        count, total = 0, 0.0
        for test in range(forest.first_tests[axis], forest.first_tests[axis + 1]):
            if blame[test] > 0:
                blamed[count] = test
                count, total = count + 1, total + blame[test]
        if total <= most:
            continue
        own, ordered, loose = box[axis], axes.offsets[axis], axes.loose[axis]
        for test in blamed[:count]:
            share = _overlap(own, tests, test, test, chances, ordered, loose)
            passing[test] = min(max(share, 1e-9), 1 - 1e-9)
        for rank in range(min(_CANDIDATES, count)):
            for place in range(rank + 1, count):
                if blame[blamed[place]] > blame[blamed[rank]]:
                    blamed[rank], blamed[place] = blamed[place], blamed[rank]
            candidate = blamed[rank]
            earned, p = 0.0, passing[candidate]
            for test in blamed[:count]:
                q = passing[test]
                both = _overlap(own, tests, test, candidate, chances, ordered, loose)
                likeness = min(1.0, (both - p * q) ** 2 / (p * (1 - p) * q * (1 - q)))
                earned += blame[test] * (1.0 if test == candidate else likeness)
            if earned > most:
                best, most = candidate, earned
    blame[:] = 0.0
    return best


@inner
def _overlap(
    own: Sets, tests: Sets, first: int, second: int, chances: Floats, ordered: int, loose: int
) -> float:
    """Return the share of one axis of a box that passes two tests."""
    stop = max(own[START], min(own[STOP], tests[first, STOP], tests[second, STOP]))
    share = float(chances[ordered + stop])
    for word in range(WORDS, len(own)):
        bits = own[word] & tests[first, word] & tests[second, word]
        while bits:
            share += chances[loose + (word - WORDS) * WORD_BITS + trailing_zeros(bits)]
            bits &= bits - 1
    return share


@inner
def cut(first: Sets, second: Sets, test: Sets, unbroken: bool) -> None:
    """Make two copies of one axis's set its two parts, by a test that is open in it.

    If the set must stay `unbroken`, part it where the test first changes its answer.
    """
    first[STOP] = second[START] = min(max(first[START], test[STOP]), first[STOP])
    leading, changed = -1, False
    for word in range(WORDS, len(test)):
        kept = first[word] & test[word]
        if unbroken:
            kept, bits = 0, first[word]
            while bits and not changed:
                bit = bits & -bits
                answer = int(test[word] & bit != 0)
                leading = answer if leading < 0 else leading
                changed = answer != leading
                kept |= 0 if changed else bit
                bits ^= bit
        first[word] = kept
        second[word] ^= kept
