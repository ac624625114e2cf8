"""All that the kernel reads and writes: the question, a batch of boxes, and its workspace.

Boxes are bounded a *group* at a time, one in each lane. They share one walk through each tree, and
each step of it is arithmetic on all lanes, so nothing waits on a jump that depends on one box.
"""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.counting import Terms, histogram_size
from butfor._core.certify.trees.cells import Axes, Sets
from butfor._core.certify.trees.forest import Forest, Records
from butfor._core.certify.trees.head import Scores
from butfor._core.runtime.kernels.lanes import WIDTH
from butfor._core.runtime.kernels.views import allocate, floats, integers
from butfor._core.space.schema import Floats, Indices

NO_CUT, CUTS, SIXTEENTHS = -1, 5, 16
MOST_BINS = 4096
# A branch that a smaller share of the box reaches is not followed, but bounded by its leaves.
LEAST_REACH = 5e-4

_LINK = [
    "entry",  # the node that it starts at
    "node",  # its first test that is open in some lane, or where it ends
    "parent",  # a branch; 0 for the root
    "under",  # whether an open test of the variant is on its way
    "reached",  # by the variant at hand
]
_FORK = [
    "branch",
    "known",  # the branch whose set its test cuts; the root, if that is the box's own
    "of_variant",
]
_LINK_TYPE, _FORK_TYPE = (np.dtype((np.record, [(n, "i4") for n in own])) for own in (_LINK, _FORK))

# Where a branch's row has the lanes of each quantity. Chances are conditional on the box.
(
    TICKS,  # of its set: the box's cells, on the axis of its last test, that get there
    REACH,  # the share of the box that passes all the features on its way; 0 only for nobody
    GOES_ON,  # 1 where that is enough to follow it
    SHARE,  # of those who come to its last test, how many come its way
    LEAST,  # the chance of the least likely set of a feature on its way
    SECOND,  # and of the next least likely
    AXIS,  # the feature of that least likely set
    NARROWEST,  # 1 where it is the branch's own
    SURE,  # 1 less the sum, over the features on its way, of the chance of not passing
    MISSED,  # what its last test adds to that sum
    # For a fork:
    HEAVY,  # positive where its first child is the likelier
    OPEN,  # 1 where its test is an open one of a feature
    STAKE,  # the mean size of its jump
    # For one side of one score, as `tables` explains:
    ORIGIN,
    FLOOR,  # its least leaf, wherever it ends
    LEVEL,
    PENDING,
    TOP,
    CHARGE,  # on its set, from forks below it whose outside is that set less their inside
    _ROW,
) = range(0, 20 * WIDTH, WIDTH)


class TreeJob(NamedTuple):
    """A *slice* is a run of a box's cells that no open test cuts.

    A *sum* is a row with a value for each slice of the box, and then a constant.
    """

    forest: Forest
    axes: Axes
    scores: Scores
    boxes: Sets  # (boxes, axes, places); neighbors with the same variants can share a group
    # The results for each box:
    mass: Floats = floats("boxes")
    fair: Floats = floats("boxes")  # the share proved so; 1 only if it holds of every point
    unfair: Floats = floats("boxes")
    cuts: Indices = integers("boxes", CUTS)  # the best first: test * SIXTEENTHS + those that pass
    # The workspace for a group:
    variants: Indices = integers("variants")  # the slots of those that it compares
    sums: Floats = floats("values", WIDTH)  # by slot: the ticks of the earlier cells on the axis
    edges: Floats = floats("values", WIDTH)  # positive at the slots where a table may rise
    # The tables below a score and below its negative, first as their rises from slot to slot. The
    # last are for the trees that treat all variants alike. The last slot has the constant.
    tables: Floats = floats("scores", 2, "tables", "slots", WIDTH)
    exposed: Floats = floats(WIDTH)  # the share, in ticks, that may come to a test of the variant
    branching_scores: Floats = floats("tests", WIDTH)  # how much of the gap a cut there closes
    # For one tree; see `branches`:
    rows: Floats = floats("branches", _ROW)
    links: Records = floats("branches", dtype=_LINK_TYPE)
    forks: Records = floats("branches", dtype=_FORK_TYPE)
    listed: Indices = integers("branches")  # branches to visit, or the forks of one variant
    stands_for: Indices = integers("nodes", dtype=np.int32)  # the branch with that node's set
    # For one box:
    terms: Terms = Terms()  # the slices of each feature, and their shares
    slots: Indices = integers("values")  # one of each slice
    floors: Floats = floats("scores", 2, "variants", "values")  # sums below a score, and minus it
    leads: Floats = floats("leads", "values")  # sums below one class's lead over another
    spare: Floats = floats(3, "values")
    levels: Floats = floats("terms", 4)  # of an envelope; see `shares`
    candidates: Indices = integers("tests")
    merits: Floats = floats(CUTS)


def make_job(forest: Forest, axes: Axes, scores: Scores, boxes: Sets) -> TreeJob:
    count, variants = len(scores.offsets), len(axes.weights) - 1 - axes.loose[-1]
    # At each depth, the branches that one variant of one box follows hold different people.
    followed = WIDTH * variants * (forest.depth + 1) * int(1 / LEAST_REACH + 1)
    branches = len(axes.loose) + min(np.diff(forest.starts).max(), 2 * followed + 1) + 1
    return allocate(
        TreeJob(forest, axes, scores, boxes),
        boxes=len(boxes), values=len(axes.weights), slots=axes.offsets[-2] + 1, branches=branches,
        nodes=len(forest.nodes), terms=len(axes.offsets), bins=histogram_size(MOST_BINS),
        scores=count, variants=variants, tables=variants + 1, leads=variants * (count - 1),
        tests=len(forest.tests) + 1,
    )  # fmt: skip
