"""The kernel: all that is done to a box, from its cells to its next cut."""

from butfor._core.certify.trees.branches import list_cells, unfold
from butfor._core.certify.trees.cells import Sets
from butfor._core.certify.trees.job import TreeJob
from butfor._core.certify.trees.shares import (
    class_shares,
    distances_for_gap,
    score_ranges,
    tolerance_shares,
)
from butfor._core.certify.trees.splitting import choose_test
from butfor._core.certify.trees.tables import add_jumps, collect, plan, set_origins
from butfor._core.runtime.kernels import fast_kernel, step


@fast_kernel
def examine_boxes(job: TreeJob) -> None:
    """Fill in the results of each box. No box depends on another."""
    scores, starts, variant_axis = job.scores, job.terms.starts, len(job.axes.loose) - 1
    for number in range(len(job.boxes)):
        box = job.boxes[number]
        job.mass[number] = list_cells(job, box)
        exposed, loss = _tabulate(job, box)
        variants = starts[variant_axis + 1] - starts[variant_axis]
        for score in range(len(scores.offsets)):
            for side in range(2):
                tables = job.tables[score, side]
                tables[0, job.axes.offsets[variant_axis]] += (1 - 2 * side) * scores.offsets[score]
                collect(job, box, tables, job.floors[score, side], variants)
        job.test[number] = choose_test(job, box)
        # Whoever comes to no test of the variant reaches the same leaves as every variant.
        if exposed == 0 or variants < 2:
            job.fair[number] = 1.0
            continue
        if scores.gap < 0:
            fair, unfair = class_shares(job, variants, loss)
        else:
            low, high, change = score_ranges(job, variants)
            low, high, unit = low * scores.unit, high * scores.unit, scores.unit
            job.low[number], job.high[number], job.change[number] = low, high, change * unit
            safe, sure = distances_for_gap(scores.curve, scores.curve_error, low, high, scores.gap)
            fair, unfair = tolerance_shares(job, variants, loss, safe / unit, sure / unit)
        job.fair[number], job.unfair[number] = max(fair, 1 - exposed - 1e-12), unfair


@step
def _tabulate(job: TreeJob, box: Sets) -> tuple[float, float]:
    """Add every tree to `tables`. Return the share exposed to the variant, and the mean loss."""
    scores, exposed, loss = job.scores, 0.0, 0.0
    for axis in range(len(box)):
        job.branches[axis].chance = 1.0
        for place in range(box.shape[1]):
            job.sets[axis, place] = box[axis, place]
    for tree in range(len(job.forest.roots)):
        end, share = unfold(job, job.forest.roots[tree])
        exposed += share
        for score in range(len(scores.offsets)):
            relative = scores.gap >= 0 and score == 0
            if not scores.used[tree, score] or (relative and share == 0):
                continue
            if relative:
                set_origins(scores.floors[score], job.branches, len(box), end)
            for side in range(2):
                loss += plan(job, scores.floors[score], side, relative, end)
                add_jumps(job, job.tables[score, side], end)
    return exposed, loss
