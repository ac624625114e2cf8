"""A sum of one table for each feature that lies below a tree, throughout a box.

Give each branch a *level*: its leaf's value, or the level of its heavy child. The tree is then
exactly the root's level plus, for each light branch, its *step* (its level less its sibling's) for
whoever comes that way. Coming that way means passing a set for each of several features:

- a step down is charged to all who pass the narrowest of those sets;
- a step up is granted to all, and taken back once for each set missed; or not granted at all.

Where it loses less on average, a subtree is made *flat*, at its least leaf. Tests of the variant
cost nothing: a step under one goes to the tables of those variants only. All other steps go to
one shared table, and so cancel exactly when variants are compared.

Values are whole numbers, small enough that every sum here is exact in float64.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from butfor._core.certify.kernels import inner
from butfor._core.certify.trees.cells import START, STOP, WORD_BITS, WORDS, Sets
from butfor._core.certify.trees.forest import Records
from butfor._core.graph.trees import LEAF
from butfor._core.space.schema import Floats

# A step that the tables hold exactly is still blamed for this share of its weight: it blurs the
# count, and under a test of the variant it also makes the variants cross.
_EXACT_BLAME, _EXACT_VARIANT_BLAME = 0.002, 0.02


@inner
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


@inner
def plan(
    floors: Floats, side: int, relative: bool, nodes: Records, branches: Records, root: int,
    end: int,
) -> float:  # fmt: skip
    """Set the levels for a bound below the tree, or on side 1 its negative. Return the mean loss.

    `floors` has shape (nodes, sides), and holds the least leaf under each node. If `relative`,
    leaves count from their origins, and as zero where all variants reach the same one.
    """
    for here in range(end - 1, root - 1, -1):
        branch = branches[here]
        if branch.heavy == LEAF:
            level = floors[branch.node, side]
            if relative:
                varies = branch.variants != root - 1 or nodes[branch.node].asks
                level = level - (1 - 2 * side) * branch.origin if varies else 0.0
            branch.level = branch.least = branch.mean = level
            branch.loss, branch.flat = 0.0, False
            continue
        heavy, light = branches[branch.heavy], branches[branch.light]
        branch.least = min(heavy.least, light.least)
        lean = light.chance / (light.chance + heavy.chance)
        branch.mean = heavy.mean + lean * (light.mean - heavy.mean)
        step = light.level - heavy.level
        charged = min(1.0, branches[light.narrowest].chance)
        granted = max(0.0, 1 - light.misses)
        error = step * (light.reach - (charged if step < 0 else granted))
        term_loss = error * branches[light.variants].chance
        loss = heavy.loss + light.loss + term_loss
        flat_loss = (branch.mean - branch.least) * branch.reach * branches[branch.variants].chance
        branch.flat = flat_loss < loss
        branch.level = branch.least if branch.flat else heavy.level
        branch.loss = flat_loss if branch.flat else loss
        branch.term_loss = flat_loss if branch.flat else term_loss
    return float(branches[root].loss)


@inner
def add_steps(
    tables: Floats, blame: Floats, nodes: Records, offsets: Sets, loose: Sets, sets: Sets,
    branches: Records, end: int,
) -> None:  # fmt: skip
    """Add the planned bound to `tables`, and its losses to the `blame` of the tests behind them.

    `tables` has shape (1 + variants, slots), with the shared one first. An ordered cell's slot
    holds the rise from the cell before, and the spare slot of the variants' axis the constant.
    """
    root = len(loose)
    tables[0, offsets[root - 1]] += branches[root].level
    for here in range(root, end):
        branch = branches[here]
        if branch.heavy == LEAF:
            continue
        heavy, light = branches[branch.heavy], branches[branch.light]
        blame[nodes[branch.node].test] += 1e-100  # so that a box with an open test is always cut
        if here != root and branches[branch.parent].flat:
            branch.flat = True
            continue
        step = 0.0 if branch.flat else light.level - heavy.level
        variants = light.variants
        if step < 0:
            _add(tables, step, light.narrowest, variants, offsets, loose, sets, branches)
        elif step > 0 and light.misses < 1:
            _add(tables, step, root, variants, offsets, loose, sets, branches)
        exact = _EXACT_BLAME if variants == root - 1 else _EXACT_VARIANT_BLAME
        fault = (branch.term_loss + exact * abs(step) * light.reach) / max(2, light.length) ** 2
        way = branch.light
        while way != root:
            parent = branches[branches[way].parent]
            blame[nodes[parent.node].test] += fault
            if step > 0 and light.misses < 1 and branches[way].axis != root - 1:
                # The siblings on the way hold each cell that misses a feature's set, once.
                sibling = parent.heavy + parent.light - way
                _add(tables, -step, sibling, variants, offsets, loose, sets, branches)
            way = branches[way].parent


@inner
def _add(
    tables: Floats, amount: float, branch: int, variants: int, offsets: Sets, loose: Sets,
    sets: Sets, branches: Records,
) -> None:  # fmt: skip
    """Add to the cells of a branch's set, or for the root to the constant, for some variants."""
    root = len(loose)
    shared = variants == root - 1
    axis = branches[branch].axis
    for group in range(1 if shared else sets.shape[1] - WORDS):
        rows = 1 if shared else sets[variants, WORDS + group]
        while rows:
            row = 0 if shared else 1 + group * WORD_BITS + trailing_zeros(rows)
            rows &= rows - 1
            if branch == root:
                tables[row, offsets[root - 1]] += amount
                continue
            tables[row, offsets[axis] + sets[branch, START]] += amount
            tables[row, offsets[axis] + sets[branch, STOP]] -= amount
            for word in range(sets.shape[1] - WORDS):
                bits = sets[branch, WORDS + word]
                while bits:
                    tables[row, loose[axis] + word * WORD_BITS + trailing_zeros(bits)] += amount
                    bits &= bits - 1


@inner
def collect(
    tables: Floats, box: Sets, slots: Sets, starts: Sets, offsets: Sets, loose: Sets, sums: Floats
) -> None:
    """Write the bound of each variant in the box to `sums`, and clear `tables` for the next box.

    `sums` has a row for each variant: a value for each listed cell, then the constant.
    """
    features = len(box) - 1
    cells = starts[features]
    for variant in range(len(sums) + 1):
        # The shared table goes last, into every variant's sum.
        shared = variant == len(sums)
        table = tables[0 if shared else 1 + slots[cells + variant] - loose[features]]
        for axis in range(features + 1):
            height = 0.0
            for place in range(starts[axis], starts[axis + 1] if axis < features else cells + 1):
                slot = slots[place] if axis < features else offsets[features]
                height = table[slot] + (height if slot < loose[axis] else 0.0)
                table[slot] = 0.0
                if shared:
                    for row in range(len(sums)):
                        sums[row, place] += height
                else:
                    sums[variant, place] = height
            table[offsets[axis] + box[axis, STOP]] = 0.0
