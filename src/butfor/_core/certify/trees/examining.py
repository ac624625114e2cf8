"""The kernel: all that is done to a box, from its cells to its next cut."""

from butfor._core.certify.trees.branches import unfold, weigh_group
from butfor._core.certify.trees.job import TreeJob
from butfor._core.certify.trees.shares import class_shares, tolerance_shares
from butfor._core.certify.trees.slices import add_up, clear, collect, cut_slices
from butfor._core.certify.trees.splitting import choose_cuts, score_tests, stake_variants
from butfor._core.certify.trees.tables import add_charges, list_forks, set_floors, set_origins
from butfor._core.runtime.kernels import fast_kernel, step
from butfor._core.runtime.kernels.lanes import WIDTH, at, filled


@fast_kernel
def examine_boxes(job: TreeJob) -> None:
    """Fill in the results of each box. No box depends on another."""
    scores, tables, first = job.scores, job.tables, 0
    while first < len(job.boxes):
        stop = _end_of_group(job, first)
        variants, shared = weigh_group(job, first, stop), tables.shape[2] - 1
        for tree in range(len(scores.used)):
            forks, asked = unfold(job, tree)
            for score in range(len(scores.offsets)):
                relative = scores.gap >= 0 and score == 0
                if relative:
                    set_origins(job, score, forks)
                for side in range(2 * scores.used[tree, score]):
                    set_floors(job, score, side, relative, forks)
                    for variant in range(variants if asked else 1):
                        listed = list_forks(job, job.variants[variant], forks)
                        rises = tables[score, side, variant if asked else shared]
                        add_charges(job, listed, 1 / variants if asked else 1.0, rises)
                    stake_variants(job, forks * asked)
            score_tests(job, forks)
        for part in range(2 * len(tables)):
            own = tables[part // 2, part % 2]
            for variant in range(variants * scores.matter[part // 2]):
                add_up(own[variant], own[shared])
        for lane in range(stop - first):
            number, exposed = first + lane, job.exposed[lane]
            job.mass[number], excess = cut_slices(job, lane)
            choose_cuts(job, job.boxes[number], lane, job.cuts[number])
            # Whoever comes to no test of the variant reaches the same leaves as every variant.
            if exposed == 0 or variants < 2:
                job.fair[number] = 1.0
                continue
            for part in range(2 * len(tables)):
                score, side = part // 2, part % 2
                offset, sums = (1 - 2 * side) * scores.offsets[score], job.floors[score, side]
                for variant in range(variants):
                    collect(job, tables[score, side, variant], lane, offset, sums[variant])
            if scores.gap < 0:
                fair, job.unfair[number] = class_shares(job, variants)
            else:
                fair, job.unfair[number] = tolerance_shares(job, variants)
            job.fair[number] = max(fair, 1 - exposed * excess - 1e-9)
        for part in range(2 * len(tables)):
            for variant in range((shared + 1) * scores.matter[part // 2]):
                clear(tables[part // 2, part % 2, variant])
        clear(job.edges)
        clear(job.branching_scores)
        job.exposed[at(0)], first = filled(0.0), stop


@step
def _end_of_group(job: TreeJob, first: int) -> int:
    """Return where the boxes end that compare the same variants as the first, and fit the lanes."""
    boxes, axis = job.boxes, len(job.axes.loose) - 1
    for other in range(first + 1, min(first + WIDTH, len(boxes))):
        for place in range(boxes.shape[2]):
            if boxes[other, axis, place] != boxes[first, axis, place]:
                return other
    return min(first + WIDTH, len(boxes))
