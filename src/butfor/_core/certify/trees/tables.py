"""A sum of one table for each feature that lies below a tree, throughout a box.

Give each branch a *level*: its leaf's value, or the level of its heavy child. The tree is then
exactly the root's level plus, for each light branch, its *jump* (its level less its sibling's) for
whoever comes that way. Coming that way means passing a set for each of several features:

- a jump down is charged to all who pass the narrowest of those sets;
- a jump up is granted to all, and taken back once for each set missed; or not granted at all.

Where it loses less on average, a subtree is made *flat*, at its least leaf. Tests of the variant
cost nothing: a jump under one goes to the tables of those variants only. All other jumps go to
one shared table, and so cancel exactly when variants are compared.

Values are whole numbers, small enough that every sum here is exact in float64.
"""

from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Sets
from butfor._core.certify.trees.forest import Records
from butfor._core.certify.trees.job import TreeJob
from butfor._core.graph.trees import LEAF
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import lowest_one
from butfor._core.space.schema import Floats

# Even a jump that the tables hold exactly adds this share of its weight to the branching scores:
# binning loses some of it, and under a test of the variant it makes the variants differ.
_EXACT_LOSS, _EXACT_VARIANT_LOSS = 0.002, 0.02


@step
def set_origins(floors: Floats, branches: Records, root: int, end: int) -> None:
    """Count each leaf from a typical one under the first test of the variant on its way.

    Any such choice leaves the differences between an individual's variants as they were.
    """
    for here in range(root, end):
        branch = branches[here]
        if branch.variants != root - 1:
            branch.origin = branches[branch.parent].origin
        else:
            typical = here
            while branches[typical].heavy != LEAF:
                typical = branches[typical].heavy
            branch.origin = floors[branches[typical].node, 0]


@step
def plan(job: TreeJob, floors: Floats, side: int, relative: bool, end: int) -> float:
    """Set the levels for a bound below the tree, or on side 1 its negative. Return the mean loss.

    `floors` has shape (nodes, sides), and holds the least leaf under each node. If `relative`,
    leaves count from their origins, and as zero where all variants reach the same one.
    """
    nodes, branches, root = job.forest.nodes, job.branches, len(job.axes.loose)
    for here in range(end - 1, root - 1, -1):
        branch = branches[here]
        if branch.heavy == LEAF:
            level = floors[branch.node, side]
            if relative:
                varies = branch.variants != root - 1 or nodes[branch.node].asks
                level = level - (1 - 2 * side) * branch.origin if varies else 0.0
            branch.level = branch.least = branch.average = level
            branch.loss, branch.flattened = 0.0, False
            continue
        heavy, light = branches[branch.heavy], branches[branch.light]
        branch.least = min(heavy.least, light.least)
        lean = light.chance / (light.chance + heavy.chance)
        branch.average = heavy.average + lean * (light.average - heavy.average)
        jump = light.level - heavy.level
        charged = min(1.0, branches[light.narrowest].chance)
        granted = max(0.0, 1 - light.misses)
        error = jump * (light.reach - (charged if jump < 0 else granted))
        term_loss = error * branches[light.variants].chance
        loss = heavy.loss + light.loss + term_loss
        flat_loss = (
            (branch.average - branch.least) * branch.reach * branches[branch.variants].chance
        )
        branch.flattened = flat_loss < loss
        branch.level = branch.least if branch.flattened else heavy.level
        branch.loss = flat_loss if branch.flattened else loss
        branch.term_loss = flat_loss if branch.flattened else term_loss
    return float(branches[root].loss)


@step
def add_jumps(job: TreeJob, tables: Floats, end: int) -> None:
    """Add the planned bound to `tables`, and its losses to the branching scores of their tests.

    `tables` has shape (1 + variants, slots), with the shared one first. An ordered cell's slot
    holds the rise from the cell before, and the spare slot of the variants' axis the constant.
    """
    nodes, branches, root = job.forest.nodes, job.branches, len(job.axes.loose)
    tables[0, job.axes.offsets[root - 1]] += branches[root].level
    for here in range(root, end):
        branch = branches[here]
        if branch.heavy == LEAF:
            continue
        heavy, light = branches[branch.heavy], branches[branch.light]
        job.branching_scores[nodes[branch.node].test] += 1e-100  # an open test can always be cut
        if here != root and branches[branch.parent].flattened:
            branch.flattened = True
            continue
        jump = 0.0 if branch.flattened else light.level - heavy.level
        variants = light.variants
        if jump < 0:
            _add(job, tables, jump, light.narrowest, variants)
        elif jump > 0 and light.misses < 1:
            _add(job, tables, jump, root, variants)
        exact = _EXACT_LOSS if variants == root - 1 else _EXACT_VARIANT_LOSS
        loss = (branch.term_loss + exact * abs(jump) * light.reach) / max(2, light.length) ** 2
        way = branch.light
        while way != root:
            parent = branches[branches[way].parent]
            job.branching_scores[nodes[parent.node].test] += loss
            if jump > 0 and light.misses < 1 and branches[way].axis != root - 1:
                # The siblings on the way hold each cell that misses a feature's set, once.
                sibling = parent.heavy + parent.light - way
                _add(job, tables, -jump, sibling, variants)
            way = branches[way].parent


@step
def _add(job: TreeJob, tables: Floats, amount: float, branch: int, variants: int) -> None:
    """Add to the cells of a branch's set, or for the root to the constant, for some variants."""
    offsets, loose, sets, root = job.axes.offsets, job.axes.loose, job.sets, len(job.axes.loose)
    shared, axis = variants == root - 1, job.branches[branch].axis
    for group in range(1 if shared else sets.shape[1] - WORDS):
        rows = 1 if shared else sets[variants, WORDS + group]
        while rows:
            row = 0 if shared else 1 + group * WORD_BITS + lowest_one(rows)
            rows &= rows - 1
            if branch == root:
                tables[row, offsets[root - 1]] += amount
                continue
            tables[row, offsets[axis] + sets[branch, START]] += amount
            tables[row, offsets[axis] + sets[branch, STOP]] -= amount
            for word in range(sets.shape[1] - WORDS):
                bits = sets[branch, WORDS + word]
                while bits:
                    tables[row, loose[axis] + word * WORD_BITS + lowest_one(bits)] += amount
                    bits &= bits - 1


@step
def collect(job: TreeJob, box: Sets, tables: Floats, sums: Floats, variants: int) -> None:
    """Write the bound of each variant in the box to `sums`, and clear `tables` for the next box."""
    slots, starts, offsets, loose = job.cells, job.terms.starts, job.axes.offsets, job.axes.loose
    features, cells = len(box) - 1, starts[len(box) - 1]
    for variant in range(variants + 1):
        # The shared table goes last, into every variant's sum.
        shared = variant == variants
        table = tables[0 if shared else 1 + slots[cells + variant] - loose[features]]
        for axis in range(features + 1):
            height = 0.0
            for place in range(starts[axis], starts[axis + 1] if axis < features else cells + 1):
                slot = slots[place] if axis < features else offsets[features]
                height = table[slot] + (height if slot < loose[axis] else 0.0)
                table[slot] = 0.0
                if shared:
                    for row in range(variants):
                        sums[row, place] += height
                else:
                    sums[variant, place] = height
            table[offsets[axis] + box[axis, STOP]] = 0.0
