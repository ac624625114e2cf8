"""The path from a blind model to one that approves all groups alike, at one approval rate.

At a fixed approval rate, the most accurate rule that meets a ratio, and that cannot see the groups,
ranks people by their score plus a multiple of their chance of being in each group. Here a group's
*direction* is that chance, as the model's own leaves or weights can express it: a ridge regression
in which the people near the threshold count most. The path moves along those directions.

The rows come in two halves. Each half gets its own directions, and is scored by the other's, so the
path's figures are those of rows that were not fitted on. A model on the path takes their mean.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, ndtri, softmax

from butfor._core.repair.basis import Basis, Matrix
from butfor._core.runtime.budget import Budget
from butfor._core.space.schema import Floats, Indices, Mask

_WIDTH = 0.3  # of the band of people near the threshold, in standard deviations of the score
_SOFTNESS = 0.3  # of the step that stands in for a decision, in widths
_STEPS, _FIRST_STEP, _STEPS_TO_DOUBLE = 150, 0.015, 30  # a step's length is in widths too
_SHARPNESS = 12  # how much more the groups at the extremes pull than the others
_ITERATIONS = 30
_PARITY = 0.98
_SKILL_KEPT = 0.25  # of the lead in accuracy over approving at random
_CONFIDENCE = 0.8  # that the held-out rows meet a target for which two groups have been fitted
_RATIO_FOR_ACCURACY = 5  # out of reach of the target, a point of accuracy must buy 0.05


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a repair may see."""

    matrix: Matrix
    original: Floats  # each row's score
    approvals: int  # how many the original approves
    sign: int  # 1 if a high score is approved, else -1
    deserving: Floats  # 1, 0, or NaN for a row without a label
    first_half: Mask
    groupings: Sequence[Indices]  # for each, every row's group from 0, or -1 if it is left out


@dataclass(frozen=True, eq=False)
class Point:
    """A model on the path, with its figures on rows that its directions were not fitted on."""

    multipliers: Floats
    ratio: float
    error: float  # the ratio's standard error
    accuracy: float


_UNMEASURED = Point(np.empty(0), 0.0, 0.0, 0.0)  # the blind model, where time ran out


@dataclass(frozen=True, eq=False)
class Path:
    basis: Basis
    sample: Sample
    blind: Floats
    directions: Floats  # (parameters, multipliers)
    points: Sequence[Point]
    cut_short: bool

    def parameters(self, point: Point) -> Floats:
        """Return the model at a point, whose own threshold approves as many as the original's."""
        basis, sample = self.basis, self.sample
        if not (basis.removed or point.multipliers.any()):
            return basis.start
        parameters = self.blind + sample.sign * (self.directions @ point.multipliers)
        scores = sample.sign * (sample.matrix @ parameters + basis.constant)
        cut = sample.sign * cut_for(scores, sample.approvals)
        return basis.deciding_at(parameters, cut, sample.matrix)

    def choose(self, target: float, held_out: int) -> Point:
        """Return the first point that leaves room for the sampling error of both sets of rows."""
        # Several multipliers can fit the chance differences between small groups too.
        luck = np.sqrt(max(0, self.directions.shape[1] - 1)) / 2
        sure = np.array([point.ratio - luck * point.error for point in self.points])
        if sure.max() < target:
            accuracies = np.array([point.accuracy for point in self.points])
            return self.points[int(np.argmax(sure + _RATIO_FOR_ACCURACY * accuracies))]
        best = max(point.ratio for point in self.points)
        reach = ndtri(_CONFIDENCE) * np.sqrt(1 + len(self.sample.original) / held_out)
        enough = max(target, min((1 + target) / 2, best - 0.01))
        spare = [p.ratio - min(target + reach * p.error, enough) for p in self.points]
        if not (at := next(place for place, room in enumerate(spare) if room >= 0)):
            return self.points[0]
        share = spare[at - 1] / (spare[at - 1] - spare[at])  # of the last step
        ends = zip(astuple(self.points[at - 1]), astuple(self.points[at]), strict=True)
        return Point(*(start + share * (end - start) for start, end in ends))

    def milestones(self) -> list[Point]:
        """Return the blind model, and the first to pass each further tenth of the ratio."""
        found = [self.points[0]]
        for point in self.points:
            further = int(10 * point.ratio) > int(10 * found[-1].ratio) or point.ratio >= _PARITY
            if further and point.ratio > found[-1].ratio + 0.04:
                found.append(point)
        return found


def find_path(basis: Basis, sample: Sample, budget: Budget) -> Path:
    matrix, blind = sample.matrix, basis.start
    if basis.removed:  # what is left makes up for that as well as it can
        lost = sample.original - basis.constant - matrix @ blind
        weights = np.full(len(lost), 0.25)  # the most that a person weighs below
        change = _regress(matrix, weights, weights * (lost - lost.mean()), basis)
        blind = basis.clipped(blind + change + lost.mean() * basis.level)
    scores = sample.sign * (matrix @ blind)
    width = _WIDTH * float(scores.std()) or 1.0
    scores = (scores - cut_for(scores, sample.approvals)) / width
    # The largest group of each grouping needs none: to lower it is to raise the others.
    wanted = [
        codes == group
        for codes in sample.groupings
        for group in np.argsort(np.bincount(codes[codes >= 0]))[:-1]
    ]
    directions = np.zeros((len(blind), len(wanted)))
    effects = np.zeros((len(scores), len(wanted)))
    for half in (sample.first_half, ~sample.first_half):
        own, other, near = matrix[half], matrix[~half], _bump(scores[half])
        for place, members in enumerate(wanted):
            if budget.spent:
                return Path(basis, sample, blind, directions[:, :0], [_UNMEASURED], True)
            # Far from the threshold the target fades faster than the weight, so scores stay put.
            target = near * (members[half] - np.average(members[half], weights=near))
            direction = _regress(own, _bump(scores[half] / 3), target, basis)
            effects[~half, place] = other @ direction
            directions[:, place] += width * direction / 2
    points = _walk(scores, effects, sample, budget)
    return Path(basis, sample, blind, directions, points, budget.spent)


def cut_for(scores: Floats, count: float) -> float:
    """Return a cut between two scores, above which the count is as near to this as ties allow."""
    grain = 1e-6 * float(scores.std()) or 1.0  # scores that differ by rounding alone are tied
    values = np.sort(scores)[::-1]
    above = np.flatnonzero(values[:-1] - values[1:] > grain) + 1
    if not len(above):
        return float(values[0] + grain * (1 if 2 * count < len(values) else -1))
    best = above[np.abs(above - count).argmin()]
    return float(values[best - 1] + values[best]) / 2


def _bump(x: Floats) -> Floats:
    step = expit(x.clip(-30, 30))
    return np.asarray(step * (1 - step))


def _regress(matrix: Matrix, weights: Floats, weighted_target: Floats, basis: Basis) -> Floats:
    """Solve a weighted ridge regression roughly, by conjugate gradients."""
    across, shape = matrix.T, (matrix.shape[1],) * 2
    diagonal = (across if scipy.sparse.issparse(matrix) else across**2) @ weights
    ridge = basis.ridge + basis.evenness * diagonal
    normal = LinearOperator(
        shape, lambda x: across @ (weights * (matrix @ x)) + ridge * x, dtype=float
    )
    scaling = scipy.sparse.diags_array(1 / (diagonal + ridge))
    solution: Floats = cg(normal, across @ weighted_target, M=scaling, maxiter=_ITERATIONS)[0]
    return solution


def _walk(scores: Floats, effects: Floats, sample: Sample, budget: Budget) -> list[Point]:
    """Take short steps, each of which closes the widest gaps most for the scores that it moves."""
    members = [_members(codes) for codes in sample.groupings]
    labeled = ~np.isnan(sample.deserving)
    deserving, rate = sample.deserving[labeled] > 0, sample.approvals / len(scores)
    by_chance = rate * deserving.mean() + (1 - rate) * (1 - deserving.mean())
    multipliers, points = np.zeros(effects.shape[1]), list[Point]()
    for step in range(_STEPS):
        moved = scores + effects @ multipliers
        moved -= cut_for(moved, sample.approvals)
        ratio, error = min((_ratio(own, moved > 0) for own in members), default=(0.0, 0.0))
        accuracy = float(((moved > 0)[labeled] == deserving).mean())
        skill = (points[0].accuracy if points else 0) - by_chance
        if skill > 0 and accuracy - by_chance < _SKILL_KEPT * skill:
            break
        points.append(Point(multipliers, ratio, error, accuracy))
        if ratio >= _PARITY or not members or budget.spent:
            break
        slopes = _bump(moved / _SOFTNESS)
        relative = effects - slopes @ effects / slopes.sum()  # the cut moves too, to keep the rate
        pulls = _pulls(members, expit(moved / _SOFTNESS))
        cost = relative.T @ (slopes[:, None] * relative) / slopes.sum()
        damped = cost + np.diag(1e-3 * cost.diagonal() + 1e-12)
        heading = np.linalg.solve(damped, (pulls * slopes) @ relative)
        if not (length := np.sqrt(heading @ cost @ heading)) > 0:
            break
        multipliers = multipliers + _FIRST_STEP * (1 + step / _STEPS_TO_DOUBLE) * heading / length
    return points


def _members(codes: Indices) -> Matrix:
    rows = np.flatnonzero(codes >= 0)
    shape = codes.max() + 1, len(codes)
    return scipy.sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), shape)


def _ratio(members: Matrix, approved: Mask) -> tuple[float, float]:
    """Return the lowest rate over the highest, and its standard error by the delta method."""
    sizes = np.diff(members.indptr)
    rates = members @ approved / sizes
    ends = [rates.argmin(), rates.argmax()]
    if not rates.min():
        return 0.0, 0.0
    ratio = rates.min() / rates.max()
    return float(ratio), float(ratio * np.sqrt(((1 - rates) / (rates * sizes))[ends].sum()))


def _pulls(members: Sequence[Matrix], approved: Floats) -> Floats:
    """Return what each row's approval adds to a soft minimum of the log ratios of all pairs."""
    sums = [own @ approved + 0.5 for own in members]
    logs = [np.log(some / np.diff(own.indptr)) for some, own in zip(sums, members, strict=True)]
    urgency = softmax([_SHARPNESS * np.ptp(own) for own in logs])
    pulls = np.zeros(len(approved))
    for own, some, log, weight in zip(members, sums, logs, urgency, strict=True):
        pulls += weight * (softmax(-_SHARPNESS * log) - softmax(_SHARPNESS * log)) / some @ own
    return pulls
