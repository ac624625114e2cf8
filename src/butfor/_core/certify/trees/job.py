"""All that the kernel reads and writes: the question, a batch of boxes, and its workspace."""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.counting import Terms, histogram_size
from butfor._core.certify.trees.branches import Branches, sizes_for
from butfor._core.certify.trees.cells import WORDS, Axes, Sets, unpack
from butfor._core.certify.trees.forest import Forest, Records
from butfor._core.certify.trees.head import Scores
from butfor._core.runtime.kernels.lanes import WIDTH, padded
from butfor._core.runtime.kernels.views import allocate, floats, integers
from butfor._core.space.schema import Floats, Indices, Mask

NO_TEST = -1
MOST_BINS = 4096
_GROVE_NODES = 1000

# What a branch's way through its tree comes to. Chances are conditional on the box.
_WAY = [
    ("fork", np.int32),  # the one that it is a child of; negative for a root
    ("narrowest", np.int32),  # the branch on its way with the least likely set of a feature
    ("least", np.float64),  # the chance of that set
    ("second", np.float64),  # and of the next least likely
    ("misses", np.float64),  # the sum, over those features, of the chance of not passing
    ("missed", np.float64),  # what its last test adds to that
    ("share", np.float64),  # of those who come to its last test, how many come its way
    ("origin", np.float64),
]


class Groves(NamedTuple):
    """Runs of trees that are bounded together: few enough that their branches stay in cache.

    Each score is bounded from both sides for each variant. Those bounds are worked out side by
    side, in *lanes*: lane 2 * variant is below the score, and the next is below its negative.
    """

    starts: Indices  # (groves + 1,): the first tree of each
    used: Mask  # (groves, scores)
    passes: Floats  # (tests of the variant, lanes): 1 where the lane's variant passes, else 0
    signs: Floats  # (WIDTH,): 1 and -1 in turn

    @classmethod
    def of(cls, forest: Forest, axes: Axes, scores: Scores) -> "Groves":
        starts = np.flatnonzero(np.diff(forest.starts[:-1] // _GROVE_NODES, prepend=-1))
        variants = len(axes.weights) - 1 - axes.loose[-1]
        flags = unpack(forest.tests[forest.first_tests[-2] :, WORDS:], variants)
        # Spare lanes repeat variants, so that they do not distort the branching scores.
        passes = flags[:, np.arange(padded(2 * variants)) // 2 % variants].astype(float, order="C")
        used = np.logical_or.reduceat(scores.used, starts)
        return cls(np.append(starts, len(scores.used)), used, passes, np.resize([1.0, -1.0], WIDTH))


class TreeJob(NamedTuple):
    """A *slice* is a run of a box's cells that no open test cuts.

    A *sum* is a row with a value for each slice of the box, and then a constant.
    """

    forest: Forest
    axes: Axes
    scores: Scores
    groves: Groves
    boxes: Sets  # (boxes, axes, places)
    # The results for each box:
    mass: Floats = floats("boxes")
    fair: Floats = floats("boxes")  # the share proved so; 1 only if it holds of every point
    unfair: Floats = floats("boxes")
    test: Indices = integers("boxes")  # by which to cut it next
    # The workspace. `rises`, `edges` and `branching_scores` are zero between boxes.
    branches: Branches = Branches()
    ways: Records = floats("branches", dtype=np.dtype((np.record, _WAY)))
    plans: Floats = floats("branches", 4, WIDTH)  # see `tables`
    stakes: Floats = floats("branches")  # by fork: the size of its jump, over all lanes
    rises: Floats = floats("scores", "blocks", "values", WIDTH)  # the tables, from slot to slot
    edges: Indices = integers("values", dtype=np.int8)  # 1 at the slots where a table may rise
    marks: Indices = integers("values", 2)  # each such slot, and the slice that it lies before
    terms: Terms = Terms()  # the slices of each feature, and their shares
    floors: Floats = floats("scores", 2, "variants", "values")  # sums below a score, and minus it
    leads: Floats = floats("leads", "values")  # sums below one class's lead over another
    spare: Floats = floats(3, "values")
    heights: Floats = floats("values", WIDTH)  # one block of sums
    branching_scores: Floats = floats("tests")  # how much of the tables' gap a cut there closes
    candidates: Indices = integers("tests")


def make_job(forest: Forest, axes: Axes, scores: Scores, groves: Groves, boxes: Sets) -> TreeJob:
    count, variants = len(scores.offsets), len(axes.weights) - 1 - axes.loose[-1]
    return allocate(
        TreeJob(forest, axes, scores, groves, boxes),
        **sizes_for(forest, axes, np.diff(forest.starts[groves.starts]).max()),
        boxes=len(boxes), terms=len(axes.offsets), bins=histogram_size(MOST_BINS), scores=count,
        blocks=groves.passes.shape[1] // WIDTH, variants=variants, leads=variants * (count - 1),
        tests=len(forest.tests) + 1,
    )  # fmt: skip
