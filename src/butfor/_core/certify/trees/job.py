"""All that the kernel reads and writes: the question, a batch of boxes, and its workspace."""

from typing import NamedTuple

import numpy as np

from butfor._core.certify.counting import Terms, histogram_size
from butfor._core.certify.trees.cells import Axes, Sets
from butfor._core.certify.trees.forest import Forest, Records
from butfor._core.certify.trees.head import Scores
from butfor._core.runtime.kernels.views import allocate, floats, integers
from butfor._core.space.schema import Floats, Indices

NO_TEST = -1
MOST_BINS = 4096

# The first entries stand for the box's own axes, and the next is the root. Branch b narrows one
# axis to the cells in sets[b]. Chances are conditional on the box.
_BRANCH = [
    ("node", np.int32),  # its first open test, or where it ends
    ("parent", np.int32),
    ("heavy", np.int32),  # the likelier child; LEAF if there is none
    ("light", np.int32),
    ("axis", np.int32),
    ("narrowest", np.int32),  # of the features on its way, the least likely; else the root
    ("variants", np.int32),  # the branch whose set holds the variants that come this way
    ("length", np.int32),  # tests of features on its way
    ("seen", np.int64),  # a bit for each axis on its way, modulo 64
    ("chance", np.float64),  # of its set
    ("reach", np.float64),  # that an individual passes all the features on its way
    ("misses", np.float64),  # the sum, over those features, of the chance of not passing
    # The rest is filled in by `tables`.
    ("origin", np.float64),
    ("average", np.float64),
    ("least", np.float64),
    ("level", np.float64),
    ("loss", np.float64),
    ("term_loss", np.float64),
    ("flattened", np.int64),
]


class TreeJob(NamedTuple):
    """A *sum* is a row with a value for each listed cell of the box, and then a constant."""

    forest: Forest
    axes: Axes
    scores: Scores
    boxes: Sets  # (boxes, axes, places)
    # The results for each box:
    mass: Floats = floats("boxes")
    fair: Floats = floats("boxes")  # the share proved so; 1 only if it holds of every point
    unfair: Floats = floats("boxes")
    test: Indices = integers("boxes")  # by which to cut it next
    low: Floats = floats("boxes")  # under a tolerance: the range of the score
    high: Floats = floats("boxes")
    change: Floats = floats("boxes")  # and how far apart it can be for two variants
    # The workspace. `tables` and `branching_scores` are zero between boxes.
    cells: Indices = integers("values")  # the box's slots, axis by axis; `terms` has their shares
    terms: Terms = Terms()
    chances: Floats = floats("values")  # by slot: a loose cell's share, or that before an ordered
    branches: Records = floats("branches", dtype=np.dtype((np.record, _BRANCH)))
    sets: Sets = integers("branches", "places")
    tables: Floats = floats("scores", 2, "tables", "values")  # the shared one, then each variant's
    floors: Floats = floats("scores", 2, "variants", "values")  # sums below a score, and minus it
    leads: Floats = floats("leads", "values")  # sums below one class's lead over another
    spare: Floats = floats(3, "values")
    branching_scores: Floats = floats("tests")  # how much of the tables' loss each test causes
    candidates: Indices = integers("tests")
    passing: Floats = floats("tests")  # the share of the box that passes each


def make_job(forest: Forest, axes: Axes, scores: Scores, boxes: Sets) -> TreeJob:
    slots, count = len(axes.weights), len(scores.offsets)
    variants = slots - axes.loose[-1]
    return allocate(
        TreeJob(forest, axes, scores, boxes),
        boxes=len(boxes), values=slots, terms=len(axes.offsets), bins=histogram_size(MOST_BINS),
        branches=len(axes.loose) + forest.capacity, places=forest.tests.shape[1], scores=count,
        tables=1 + variants, variants=variants, leads=variants * (count - 1),
        tests=len(forest.tests),
    )  # fmt: skip
