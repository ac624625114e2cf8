"""The rule for a tree ensemble: one unit of flow runs from each root to a leaf.

Each node has a variable that is 1 if the row reaches it. The copies share those variables down to
the first split that can tell them apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from butfor._core.certify.milp.forms import Forms, Inequalities
from butfor._core.certify.milp.inputs import InputVariables
from butfor._core.certify.milp.program import Milp
from butfor._core.certify.milp.values import PairValues, Values, linear, lowest_bit, rounding
from butfor._core.errors import UnsupportedError
from butfor._core.graph.encoding import Encoding, stretches
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.pairs import PairSpace
from butfor._core.space.schema import Indices, Mask

# Writing a program cannot be interrupted, so its size is limited.
MAX_NODES = 2**19
MAX_SPLITS_TIMES_CUTS = 2**24  # for one column

_NOWHERE = -1  # in place of the variable of a node that no row of the box reaches
_SPLITS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class _Splits:
    """How one copy can go at each node."""

    left: Inequalities  # a form for each node, which is 1 if the row goes left there, else 0
    can_go: Mask  # (2, nodes): left and right


def ensemble(
    inputs: InputVariables, pairs: PairSpace, trees: TreeEnsemble, columns: Sequence[Encoding]
) -> PairValues:
    if len(trees.left) > MAX_NODES:
        raise UnsupportedError(f"its trees have more than {MAX_NODES:,} nodes")
    program, levels = inputs.program, _levels(trees)
    split = trees.left != LEAF
    parting = (
        split
        & np.array([column.feature in pairs.relation.changed for column in columns])[trees.feature]
    )
    apart = np.zeros(len(split), bool)  # whether the copies can differ in reaching the node
    for level in levels:
        apart[trees.left[level]] = apart[trees.left[level] + 1] = (apart | parting)[level]
    splits_a, splits_b = (_splits(inputs, copy, trees, columns) for copy in (pairs.a, pairs.b))
    at_root = np.full(len(split), _NOWHERE)
    at_root[trees.roots[:-1]] = 0
    at_a = _flow(program, trees, levels, splits_a, at_root, np.ones(len(split), bool))
    at_b = _flow(program, trees, levels, splits_b, np.where(apart, _NOWHERE, at_a), apart)
    a, b = (_total(program, trees, at) for at in (at_a, at_b))
    far = np.full(len(trees.base), np.inf)
    flags = _changes(trees, levels, parting, splits_a, splits_b, at_a)
    totals = PairValues.of(a, b, -far, far, *flags)
    if trees.divisor == 1:
        return totals
    mean, inexact = np.eye(len(far)) / trees.divisor, trees.divisor & (trees.divisor - 1) != 0
    dtype = trees.value.dtype
    return linear(program, totals, mean, np.zeros(len(far)), dtype, rounded_weights=inexact)


def _levels(trees: TreeEnsemble) -> list[Indices]:
    """Return the splits at each depth."""
    levels, nodes = [], trees.roots[:-1]
    while (nodes := nodes[trees.left[nodes] != LEAF]).size:
        levels.append(nodes)
        nodes = np.concatenate([trees.left[nodes], trees.left[nodes] + 1])
    return levels


def _splits(
    inputs: InputVariables, copy: tuple[int, ...], trees: TreeEnsemble, columns: Sequence[Encoding]
) -> _Splits:
    can_go = np.zeros((2, len(trees.left)), bool)
    entries = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
    for place in trees.columns.tolist():
        column, feature = columns[place], copy[columns[place].feature]
        nodes = np.flatnonzero((trees.left != LEAF) & (trees.feature == place))
        starts = stretches(inputs.features[feature], {column: trees.edges(nodes)})
        starts = inputs.inside(feature, starts)
        if len(nodes) * len(starts) > MAX_SPLITS_TIMES_CUTS:
            raise UnsupportedError("its trees split one feature in too many places")
        cells = column(np.append(starts, np.nan))
        real = np.append(
            np.full(len(starts), inputs.present[feature]), inputs.may_be_missing[feature]
        )
        for part in np.array_split(nodes, 1 + len(nodes) // _SPLITS_AT_ONCE):
            left = trees.goes_left(part, cells[:, None])
            can_go[:, part] = left[real].any(axis=0), (~left[real]).any(axis=0)
            truth = left.astype(np.float64)
            forms = Inequalities.of(inputs.step_function(feature, starts, truth[:-1], truth[-1]))
            entries.append((part[forms.form], forms.variable, forms.weight))
    form, variable, weight = map(np.concatenate, zip(*entries, strict=True))
    return _Splits(Inequalities(len(trees.left), form, variable, weight), can_go)


def _flow(
    program: Milp,
    trees: TreeEnsemble,
    levels: list[Indices],
    splits: _Splits,
    shared: Indices,
    own: Mask,
) -> Indices:
    """Return the variable of each node: new ones for those that are this copy's `own`."""
    at = shared.copy()
    for level in levels:
        nodes = level[(at[level] != _NOWHERE) & own[trees.left[level]]]
        forks = splits.can_go[:, nodes].all(axis=0)
        through = nodes[~forks]
        at[trees.left[through] + splits.can_go[1, through]] = at[through]
        nodes = nodes[forks]
        left, right = program.switches(2 * len(nodes), whole=False).reshape(2, -1)
        at[trees.left[nodes]], at[trees.left[nodes] + 1] = left, right
        for sign in (1, -1):
            balance = Inequalities.summing((sign, at[nodes]), (-sign, left), (-sign, right))
            program.inequalities.append(balance)
        program.inequalities += _gates(splits.left, nodes, left, right)
    return at


def _gates(
    forms: Inequalities, nodes: Indices, left: Indices, right: Indices
) -> list[Inequalities]:
    """Let flow go left only where the node's form is 1, and right only where it is 0."""
    number = np.full(forms.count, -1)
    number[nodes] = np.arange(len(nodes))
    kept = number[forms.form] >= 0
    return [
        Inequalities(
            len(nodes),
            np.append(rest.form, number[forms.form[kept]]),
            np.append(rest.variable, forms.variable[kept]),
            np.append(rest.weight, sign * forms.weight[kept]),
        )
        for sign, rest in (
            (1, Inequalities.summing((-1, left))),
            (-1, Inequalities.summing((1, 0), (-1, right))),
        )
    ]


def _total(program: Milp, trees: TreeEnsemble, at: Indices) -> Values:
    """Return the base plus one leaf of each tree."""
    base = trees.base.astype(np.float64)
    matrix = Forms.constant(base).padded(len(program))
    low, high, size, grain = base.copy(), base.copy(), np.abs(base), lowest_bit(base)
    reached = (trees.left == LEAF) & (at != _NOWHERE)
    for first, (start, stop) in zip(trees.outputs, pairwise(trees.roots), strict=True):
        leaves = start + np.flatnonzero(reached[start:stop])
        values = trees.value[leaves].astype(np.float64)
        outputs = slice(first, first + values.shape[1])
        matrix[outputs, at[leaves]] += values.T
        low[outputs] += values.min(axis=0)
        high[outputs] += values.max(axis=0)
        size[outputs] += np.abs(values).max(axis=0)
        grain[outputs] = np.minimum(grain[outputs], lowest_bit(values).min(axis=0))
    terms = np.full(len(base), len(trees.outputs))
    noise, grain = rounding(trees.value.dtype, size, terms, grain)
    # Twice, since these bounds were summed with no less precision than the model's own sum.
    return Values.of(program, Forms(matrix), 2 * noise, low - 2 * noise, high + 2 * noise, grain)


def _changes(
    trees: TreeEnsemble, levels: list[Indices], parting: Mask, a: _Splits, b: _Splits, at_a: Indices
) -> tuple[Forms, Forms]:
    """Flag that an output rises, and that it falls.

    Either needs a tree that does so, and there a split at which the copies first part: `a` goes
    to one child and `b` to the other, under which some leaf is greater, or less.
    """
    least, most = trees.value.copy(), trees.value.copy()
    for level in reversed(levels):
        left = trees.left[level]
        least[level] = np.minimum(least[left], least[left + 1])
        most[level] = np.maximum(most[left], most[left + 1])
    rises, falls = np.zeros((2, len(trees.base), at_a.max() + 1))
    first_output = np.repeat(trees.outputs, np.diff(trees.roots))
    for way in (0, 1):
        nodes = np.flatnonzero(parting & (at_a != _NOWHERE) & a.can_go[way] & b.can_go[1 - way])
        ours, theirs = trees.left[nodes] + way, trees.left[nodes] + 1 - way
        for flags, can in (
            (rises, most[theirs] > least[ours]),
            (falls, least[theirs] < most[ours]),
        ):
            node, output = np.nonzero(can)
            flags[first_output[nodes[node]] + output, at_a[ours[node]]] = 1
    return Forms(rises), Forms(falls)
