"""The kernel: all that is done to a box, from its cells to its next cut."""

from butfor._core.certify.trees.branches import unfold, weigh_axis
from butfor._core.certify.trees.job import TreeJob
from butfor._core.certify.trees.shares import class_shares, tolerance_shares
from butfor._core.certify.trees.splitting import choose_test, score_tests
from butfor._core.certify.trees.tables import (
    add_jumps,
    collect,
    cut_slices,
    plan,
    set_origins,
    trace_ways,
)
from butfor._core.runtime.kernels import fast_kernel, step

# A branch that a smaller share of the box reaches is not followed, but bounded by its leaves.
_LEAST_REACH = 2e-3


@fast_kernel
def examine_boxes(job: TreeJob) -> None:
    """Fill in the results of each box. No box depends on another."""
    scores, groves = job.scores, job.groves
    for number in range(len(job.boxes)):
        box, exposed, variants = job.boxes[number], 0.0, 0
        for axis in range(len(box)):
            weigh_axis(job.axes, axis, box[axis], job.branches)
        for grove in range(len(groves.used)):
            first, stop = groves.starts[grove], groves.starts[grove + 1]
            trees, forks = (
                stop - first,
                unfold(job.forest, job.branches, first, stop, _LEAST_REACH, True),
            )
            exposed += _exposure(job, trees, forks)
            trace_ways(job, trees, forks)
            for score in range(len(scores.offsets)):
                relative = scores.gap >= 0 and score == 0
                if relative:
                    set_origins(job, score, trees, forks)
                for block in range(job.rises.shape[1] if groves.used[grove, score] else 0):
                    plan(job, score, block, relative, trees, forks)
                    add_jumps(job, score, block, trees, forks)
            score_tests(job, trees, forks)
        job.mass[number], excess, marked = cut_slices(job)
        for score in range(len(scores.offsets)):
            variants = collect(job, score, marked)
        job.test[number] = choose_test(job, box)
        # Whoever comes to no test of the variant reaches the same leaves as every variant.
        if exposed == 0 or variants < 2:
            job.fair[number] = 1.0
            continue
        if scores.gap < 0:
            fair, job.unfair[number] = class_shares(job, variants)
        else:
            fair, job.unfair[number] = tolerance_shares(job, variants)
        job.fair[number] = max(fair, 1 - exposed * excess - 1e-9)


@step
def _exposure(job: TreeJob, trees: int, forks: int) -> float:
    """Bound the share, in ticks, that comes to a test of the variant. It is 0 only if empty."""
    nodes, records, axes = job.forest.nodes, job.branches.records, len(job.axes.loose)
    exposed = 0.0
    for here in range(axes, axes + trees + 2 * forks):
        branch = records[here]
        node = nodes[branch.node]
        ends = (node.axis == axes - 1) | (branch.reach < _LEAST_REACH)
        exposed += branch.reach * (ends & (node.asks > branch.under))
    return exposed
