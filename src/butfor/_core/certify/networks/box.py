"""The kernel: for each box, its fair share, its unfair share, and the features to split next.

The variants are covered by *copies*. A protected feature at level k is cut into 2 ** k parts, and
a copy is one part of each. At level 0 it is an axis like any other, so one copy covers them all.
"""

from butfor._core.certify.networks.backward import run_pass
from butfor._core.certify.networks.bundles import tie_bundles
from butfor._core.certify.networks.domain import HIGH, LEVEL, LOW, mass_of
from butfor._core.certify.networks.forward import reduce_network
from butfor._core.certify.networks.grid import choose_axes, place_knots
from butfor._core.certify.networks.heads import bound_head
from butfor._core.certify.networks.job import BY_RULES, NetworkJob, Shape
from butfor._core.certify.networks.pools import (
    OF_COPY,
    add_worst_variant,
    every_pool,
    member,
    offer_best_variant,
    some_pool,
)
from butfor._core.certify.networks.shares import count_shares
from butfor._core.certify.networks.symbols import tabulate_symbols, weigh_axes
from butfor._core.certify.networks.tables import fill_table
from butfor._core.certify.networks.units import margin_of
from butfor._core.runtime.kernels import fast_kernel, step
from butfor._core.runtime.kernels.lanes import WIDTH
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats, Indices

_WITHIN_MARGIN = 1 / 64  # splitting is futile once a score's range is this share of its margin
_OF_IMPORTANCE = 1e-6  # breaks ties where bounds are exact, in favor of the axis that matters most
_OF_KINDS = (1.0, 0.5, 0.15)  # of loss, as `heads` lists them
_OF_POSITIONS = 0.15  # an exponent: a long axis fits the bundles less well
_OF_PROTECTED = 0.55  # more copies double the cost of all the box's parts
_OF_FIRST = 0.1  # a further split needs this share of the first one's merit
_NEARLY_DECIDED = 0.03  # a box with a smaller share undecided gets one split less


@fast_kernel
def bound_boxes(job: NetworkJob) -> None:
    """Fill in the results of each box. No box depends on another."""
    for number in range(len(job.boxes)):
        box = job.boxes[number]
        shape, first, futile = choose_axes(job.domain, box, job.grid), True, True
        copies, placed = _begin(job, box), False
        for index in range(copies):
            if not job.domain.admitted[job.regions[number], _choose_copy(job, box, index)]:
                continue
            for axis in range(shape.free if placed else 0, shape.axes):
                place_knots(job.domain, job.copy, job.grid, shape, axis)
            reduce_network(job, shape)
            depends_on_protected, within_margin = _find_margins(job)
            if copies == 1 and not depends_on_protected:
                break  # every variant gets the very same scores, rounding and all
            placed, sure = True, _sure_outcome(job, shape) if job.heads.tolerance < 0 else -1
            if sure >= 0:
                job.sure[sure] = 1
                continue
            _bound_copy(job, shape, first)
            first, futile = False, futile and within_margin
        fair, unfair = _shares(job, shape, not first)
        done = futile or shape.axes == 0 or fair == 1 or unfair == 1
        if not done:
            _choose_splits(job, shape, job.splits[number], 1 - fair - unfair)
        job.mass[number] = mass_of(job.domain, box)
        job.fair[number], job.unfair[number] = fair, unfair


@step
def _begin(job: NetworkJob, box: Indices) -> int:
    """Prepare the workspace for a box, and return how many copies it has."""
    copies = 1
    for feature in range(len(job.domain.free)):
        job.copy[LOW, feature], job.copy[HIGH, feature] = box[LOW, feature], box[HIGH, feature]
        copies *= _parts(box, feature)
    for kind in range(len(job.branching_scores)):
        fill(job.branching_scores[kind], 0.0)
    fill(job.sure, 0)
    return copies


@step
def _shares(job: NetworkJob, shape: Shape, has_tables: bool) -> tuple[float, float]:
    """Return the fair and the unfair share, from the tables and the copies that needed none."""
    sure = 0
    for outcome in range(job.heads.outcomes):
        sure += job.sure[outcome]
    if sure > 1:
        return 0.0, 1.0
    if not has_tables:  # no variant is somebody, or none can differ
        return 1.0, 0.0
    for outcome in range(job.heads.outcomes if sure else 0):
        if job.sure[outcome]:
            job.pools.size[some_pool(outcome)] = 0
        else:
            job.pools.size[every_pool(outcome)] = 1
            fill_table(job.bundles, job.tables, member(job, every_pool(outcome), 0), -1.0)
    return count_shares(job, shape)


@step
def _parts(box: Indices, feature: int) -> int:
    return int(min(1 << box[LEVEL, feature], box[HIGH, feature] - box[LOW, feature] + 1))


@step
def _choose_copy(job: NetworkJob, box: Indices, index: int) -> int:
    """Narrow `job.copy` to its part of each protected feature, and return its first variant.

    That one speaks for all: a region in which some variants are nobody has a copy for each.
    """
    domain, copy, variant = job.domain, job.copy, 0
    for place in range(len(domain.protected)):
        feature = domain.protected[place]
        low, count = box[LOW, feature], box[HIGH, feature] - box[LOW, feature] + 1
        parts = _parts(box, feature)
        index, part = divmod(index, parts)
        copy[LOW, feature] = low + part * count // parts
        copy[HIGH, feature] = low + (part + 1) * count // parts - 1
        positions = domain.pieces.last[domain.first_piece[feature + 1] - 1] + 1
        variant = variant * positions + copy[LOW, feature]
    return variant


@step
def _find_margins(job: NetworkJob) -> tuple[bool, bool]:
    """Tell whether a score depends on a protected feature, and whether all are within margin."""
    network, inputs, depends, within = job.network, job.inputs, False, True
    for score in range(network.layers.start[network.last], network.layers.stop[network.last]):
        inputs.margin[score] = margin = margin_of(job, score)
        slack = 3 * inputs.error[score] * network.own_rounding
        depends |= inputs.depends_on_protected[score] != 0
        within &= inputs.high[score] - inputs.low[score] - slack <= margin * _WITHIN_MARGIN
    return depends, within


@step
def _bound_copy(job: NetworkJob, shape: Shape, first: bool) -> None:
    """Fold one copy into each outcome's tables.

    For classes only a table's sign matters. Under a tolerance it must lie below the head itself.
    """
    count = job.heads.per_outcome
    _load_head(job, shape, 0)
    weigh_axes(job, shape, first)
    tie_bundles(job, shape)
    tabulate_symbols(job, shape)
    for outcome in range(job.heads.outcomes):
        job.pools.size[OF_COPY] = 0
        for head in range(outcome * count, (outcome + 1) * count):
            _load_head(job, shape, head)
            bound_head(job, shape, job.heads.tolerance < 0)
        offer_best_variant(job, some_pool(outcome), first)
        add_worst_variant(job, every_pool(outcome), first)


@step
def _load_head(job: NetworkJob, shape: Shape, head: int) -> float:
    """Write a head's form, less its rounding margin, and return its floor by intervals."""
    plus, minus, forms = job.heads.plus[head], job.heads.minus[head], job.symbols.forms
    for row in range(shape.rows + job.symbols.before[job.network.last]):
        job.passes.head[row] = forms[row, plus] - forms[row, minus]
    offset = job.heads.offset[head] - job.inputs.margin[plus] - job.inputs.margin[minus]
    job.passes.head[shape.axes] += offset
    return float(job.inputs.low[plus] - job.inputs.high[minus] + offset)


@step
def _sure_outcome(job: NetworkJob, shape: Shape) -> int:
    """Return the center's outcome if quick bounds give it to the whole copy, or else -1."""
    heads, center = job.heads, job.inputs.center
    for outcome in range(heads.outcomes):
        holds = True
        for head in range(outcome * heads.per_outcome, (outcome + 1) * heads.per_outcome):
            lead = center[heads.plus[head]] - center[heads.minus[head]]
            holds = holds and lead + heads.offset[head] > 0
            if holds and _load_head(job, shape, head) <= 0:
                run_pass(job, shape, job.network.last, BY_RULES)
                holds = False
                for column in range(BY_RULES, BY_RULES + WIDTH):
                    holds |= job.passes.floor[column] > 0
        if holds:
            return outcome
    return -1


@step
def _choose_splits(job: NetworkJob, shape: Shape, splits: Indices, undecided: float) -> None:
    """Choose the features whose halving is expected to remove the most of the bounds' loss.

    Halves that would only be halved again are not worth bounding, so several may be chosen.
    """
    scores, merits = job.branching_scores, job.importance
    _normalize(merits, shape.axes, _OF_IMPORTANCE)
    for kind, weight in enumerate(_OF_KINDS):
        _normalize(scores[kind], shape.axes, weight)
        for axis in range(shape.axes):
            merits[axis] += scores[kind, axis]
    for axis in range(shape.axes):
        feature = job.grid.feature[axis]
        positions = min(job.copy[HIGH, feature] - job.copy[LOW, feature] + 1, 256)
        merits[axis] *= positions**_OF_POSITIONS if axis < shape.free else _OF_PROTECTED
    bar = 0.0
    for place in range(len(splits) - (undecided < _NEARLY_DECIDED)):
        best = 0
        for axis in range(shape.axes):
            best = axis if merits[axis] > merits[best] else best
        if place and not (merits[best] > bar and best < shape.free):
            break
        splits[place] = 1 + job.grid.feature[best]
        if best >= shape.free:
            break
        bar, merits[best] = max(bar, merits[best] * _OF_FIRST), 0.0


@step
def _normalize(values: Floats, count: int, total: float) -> None:
    whole = 1e-300
    for place in range(count):
        whole += values[place]
    for place in range(count):
        values[place] = values[place] / whole * total
