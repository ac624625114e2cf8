"""What is left of a tree in a box: its *branches*, between the tests that the box leaves open."""

import numpy as np

from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Sets
from butfor._core.certify.trees.job import TreeJob
from butfor._core.graph.trees import LEAF
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import lowest_one

# Added to each chance, so that it is above the true one despite rounding, and never zero.
_CHANCE_SLACK = 1e-9
# A branch that a smaller share of the box reaches is not followed, but bounded by its leaves.
_LEAST_REACH = 2e-3


@step
def list_cells(job: TreeJob, box: Sets) -> float:
    """Fill in `cells`, `terms` and `chances` for a box of shape (axes, places). Return its mass."""
    axes, slots, chances = job.axes, job.cells, job.chances
    starts, shares = job.terms.starts, job.terms.chances
    mass, count = 1.0, 0
    for axis in range(len(box)):
        starts[axis] = count
        for cell in range(box[axis, START], box[axis, STOP]):
            slots[count] = axes.offsets[axis] + cell
            count += 1
        first_loose = count
        for word in range(box.shape[1] - WORDS):
            bits = box[axis, WORDS + word]
            while bits:
                slots[count] = axes.loose[axis] + word * WORD_BITS + lowest_one(bits)
                count += 1
                bits &= bits - 1
        total = 0.0
        for place in range(starts[axis], count):
            total += axes.weights[slots[place]]
        if axis < len(box) - 1:
            mass *= total
        chances[axes.offsets[axis] + box[axis, START]] = 0.0
        for place in range(starts[axis], count):
            slot = slots[place]
            shares[place] = axes.weights[slot] / total if total else 1 / (count - starts[axis])
            if place < first_loose:
                chances[slot + 1] = chances[slot] + shares[place]
            else:
                chances[slot] = shares[place]
    starts[len(box)] = count
    return mass


@step
def unfold(job: TreeJob, node: int) -> tuple[int, float]:
    """Write the branches of the tree at `node`, each after its parent.

    Return where they end, and a bound on the share of the box that comes to a test of the
    variant. That is zero only if nobody does.
    """
    nodes, tests = job.forest.nodes, job.forest.tests
    offsets, loose = job.axes.offsets, job.axes.loose
    chances, sets, branches, root = job.chances, job.sets, job.branches, len(loose)
    variant_axis = root - 1
    top = branches[root]
    top.node, top.axis, top.narrowest, top.variants = node, -1, root, variant_axis
    top.length, top.seen, top.chance, top.reach, top.misses = 0, 0, 2.0, 1.0, 0.0
    here, count, exposed = root, root + 1, 0.0
    while here < count:
        branch = branches[here]
        node, known = branch.node, 0
        if branch.reach < _LEAST_REACH:
            if nodes[node].asks and branch.variants == variant_axis:
                exposed += branch.reach
            branch.heavy = LEAF
            here += 1
            continue
        # Go down to the first test that cuts the cells left on its axis, which `known` holds.
        while nodes[node].test != LEAF:
            test, axis = nodes[node].test, nodes[node].axis
            known = here if branch.seen >> (axis & 63) & 1 else root
            while known != root and branches[known].axis != axis:
                known = branches[known].parent
            known = axis if known == root else known
            start, stop, cut = sets[known, START], sets[known, STOP], tests[test, STOP]
            inside, out = start < min(stop, cut), max(start, cut) < stop
            for word in range(WORDS, sets.shape[1]):
                inside |= sets[known, word] & tests[test, word] != 0
                out |= sets[known, word] & ~tests[test, word] != 0
            if inside and out:
                break
            node = nodes[node].inside if inside else nodes[node].out
        branch.node, branch.heavy = node, LEAF
        if nodes[node].test != LEAF:
            test, axis = nodes[node].test, nodes[node].axis
            start, stop = sets[known, START], sets[known, STOP]
            cut = min(max(start, tests[test, STOP]), stop)
            sets[count, START], sets[count, STOP] = start, cut
            sets[count + 1, START], sets[count + 1, STOP] = cut, stop
            passing = chances[offsets[axis] + cut] - chances[offsets[axis] + start]
            for word in range(WORDS, sets.shape[1]):
                bits = sets[known, word] & tests[test, word]
                sets[count, word], sets[count + 1, word] = bits, sets[known, word] ^ bits
                first = loose[axis] + (word - WORDS) * WORD_BITS
                while bits:
                    passing += chances[first + lowest_one(bits)]
                    bits &= bits - 1
            before = branches[known].chance
            for side in range(2):
                child = branches[count + side]
                child.node = nodes[node].out if side else nodes[node].inside
                child.parent, child.axis = here, axis
                child.seen = branch.seen | np.int64(1) << (axis & 63)
                own = before - passing if side else passing
                child.chance = min(before, max(own, 0.0) + _CHANCE_SLACK)
                child.narrowest, child.variants = branch.narrowest, branch.variants
                child.reach, child.misses, child.length = branch.reach, branch.misses, branch.length
                if axis == variant_axis:
                    child.variants = count + side
                else:
                    child.reach *= child.chance / before
                    child.misses += before - child.chance
                    child.length += 1
                    if child.chance <= branches[branch.narrowest].chance:
                        child.narrowest = count + side
            if axis == variant_axis and branch.variants == variant_axis:
                exposed += branch.reach
            likelier = 2 * passing < before
            branch.heavy, branch.light = count + likelier, count + 1 - likelier
            count += 2
        here += 1
    return count, exposed
