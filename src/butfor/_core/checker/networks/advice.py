"""Which features matter in a box: for its layout, and for where to cut it."""

import math

from butfor._core.checker.job import CheckerJob
from butfor._core.checker.lines import ABOVE, BELOW, FLAT, table_below
from butfor._core.checker.networks.digits import cell_count
from butfor._core.checker.tables import lowest
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.views import fill
from butfor._core.space.schema import Floats

_OF_RANGE = 1e-3  # where lines are exact, the features that move the lead most are important
_OF_MEAN_LOSS, _OF_LOWER_LINE = 2.0, 0.15  # beside the gap of an upper line
_OF_SLICE = 2.0  # a slice counts at its least value, whereas a line loses only part of its gap
_OF_IMPORTANCE = 0.01


@step
def weigh_features(job: CheckerJob) -> None:
    """Find how much each feature causes of the gap between the lines beside the units."""
    units, slices, importance, table = job.units, job.slices, job.digits.importance, job.scratch[0]
    fill(importance, 0.0)
    for line in (BELOW, FLAT):
        for outcome in range(2):
            table_below(job, job.circuit.leads[outcome, 0], 1.0, line, table)
            lowest(table, slices)
            for feature in range(len(importance)):
                importance[feature] += _OF_RANGE * (slices.high[feature] - slices.low[feature])
            for column in range(len(job.circuit.features)):
                span = abs(units.multipliers[column]) * (units.high[column] - units.low[column])
                importance[job.circuit.features[column]] += _OF_RANGE * span
            for unit in range(len(job.circuit.features), job.circuit.leads[outcome, 0]):
                gap = units.shifts[unit, ABOVE] - units.shifts[unit, BELOW]
                _share_out(job, unit, abs(units.multipliers[unit]) * gap, importance)


@step
def _share_out(job: CheckerJob, unit: int, loss: float, scores: Floats) -> None:
    """Add a loss to the features, by their parts of the variance of a unit's input."""
    if loss > 0:
        causes, whole = job.units.causes[unit], 1e-300
        for feature in range(len(scores)):
            whole += causes[feature]
        loss /= whole
        for feature in range(len(scores)):
            scores[feature] += loss * causes[feature]


@step
def blame_bound(job: CheckerJob, node: int, weight: float) -> None:
    """Add to the scores of the features what a leaf's bound has lost."""
    kinks, nodes, units, scores = job.kinks, job.nodes, job.units, job.branching.features
    columns = len(job.circuit.features)
    for column in range(columns):
        feature = job.circuit.features[column]
        if not job.digits.is_even[feature]:
            span = _OF_SLICE * (units.columns[column, 1, 0] - units.columns[column, 0, 0])
            scores[feature] += weight * abs(nodes.multipliers[node, column]) * span
    for kink in range(kinks.total[0]):
        multiplier = nodes.multipliers[node, columns + kink]
        loss = max(-multiplier, _OF_LOWER_LINE * multiplier) * kinks.gap[kink]
        loss += _OF_MEAN_LOSS * nodes.owed[node, kink] * kinks.loss[kink]
        _share_out(job, kinks.unit[kink], weight * loss, scores)


@step
def choose_feature(job: CheckerJob) -> int:
    """Return the feature to cut, or -1 if none can be. No claim depends on this."""
    chosen, most = -1, -1.0
    for feature in range(len(job.digits.left)):
        cells = cell_count(job, feature)
        score = job.branching.features[feature] + _OF_IMPORTANCE * job.digits.importance[feature]
        score *= math.pow(min(cells, 256), 0.15)  # a long feature fits the bundles less well
        if cells > 1 and job.domain.slices[feature] > 1 and not score <= most:
            chosen, most = feature, score
    return chosen
