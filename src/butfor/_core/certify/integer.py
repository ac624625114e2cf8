"""A complete decision by integer programs on the dual network, one for each box of pairs.

Bounds close the easy boxes, and HiGHS takes the hard ones. A box that it cannot finish, or where
its solution is no real witness, is halved: that tightens every bound and relaxation in it.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from butfor._core.certify.milp.forms import Forms
from butfor._core.certify.milp.highs import Aim, Feasibility, query_seconds, solve
from butfor._core.certify.milp.inputs import InputVariables
from butfor._core.certify.milp.program import Milp
from butfor._core.certify.milp.question import Questioner
from butfor._core.certify.milp.units import BothWays
from butfor._core.graph.dependence import used_features
from butfor._core.graph.dual import Dual
from butfor._core.graph.witness import Pair
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.pacing import in_order
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.boxes import Boxes
from butfor._core.space.pairs import PairSpace
from butfor._core.space.requirements import narrowed, requirements
from butfor._core.space.schema import Mask, Rows

_MAX_LISTED = 4096  # pairs in a box that is tried in full
_NARROWEST = 1e-9  # of a real feature's range; no box is cut finer
_FEW_VARIANTS = 4  # up to here, each pair of variants gets a program of its own
_PROBES = 8


@dataclass(frozen=True, eq=False)
class _Finding:
    witness: Pair | None = None
    parts: tuple[Boxes, ...] = ()  # what is left to decide
    programs: int = 0  # given to the solver
    doubtful: bool = False  # whether a pair is too near the threshold to be proved alike
    small: bool = False  # whether every pair of the box was tried


class IntegerProof:
    """One decision, which can be run a stretch at a time."""

    def __init__(self, dual: Dual) -> None:
        """Raise UnsupportedError if the model has a step that no program can hold."""
        pairs = dual.pairs
        self._questioner = Questioner(dual)
        used = used_features(dual.logits.graph, pairs.relation.schema)
        self._relevant = np.isin(pairs.origins, list(used))
        for constraint in pairs.constraints:
            self._relevant[list(constraint.features)] = True
        self._open = deque([Boxes.domain(pairs.schema)])
        self.witness: Pair | None = None
        self.doubtful = False
        self.boxes = self.programs = 0

    @property
    def fair(self) -> bool:
        return not self._open and not self.doubtful and self.witness is None

    @property
    def finished(self) -> bool:
        return not self._open or self.witness is not None

    def run(
        self,
        budget: Budget,
        workers: Workers | None = None,
        *,
        progress: OnProgress = silent,
        max_boxes: float = math.inf,
    ) -> None:
        """Go on until a budget ends. Without seconds, the result does not depend on the workers."""
        while not self.finished and not budget.spent and self.boxes < max_boxes:
            count = min(len(self._open), workers.count if workers and budget.timed else 1)
            seconds = query_seconds(budget)
            jobs = [
                (self._questioner, self._open[place], self._relevant, seconds, not self.doubtful)
                for place in range(count)
            ]
            findings = list(in_order(_examine, jobs, workers))
            for _ in findings:  # only now, so that an error leaves the boxes open
                self._open.popleft()
            for finding in findings:
                self._take(finding)
            progress(Progress("Solving integer programs", self.programs))

    def _take(self, finding: _Finding) -> None:
        self.boxes += 1
        self.programs += finding.programs
        self.doubtful |= finding.doubtful
        self.witness = self.witness or finding.witness
        # Large boxes take turns. A small one is followed to its end, which may well be a doubt.
        (self._open.extendleft if finding.small else self._open.extend)(finding.parts)


def has_pairs(pairs: PairSpace, budget: Budget) -> bool:
    """Return False only if it is proved that the constraints leave no two variants to compare."""
    box, program = Boxes.domain(pairs.schema), Milp()
    inputs = InputVariables(program, box)
    inputs.constrain(requirements((*pairs.constraints, pairs.distinct), box))
    inequalities, aim = [*program.inequalities, inputs.ties()], Aim(Forms.constant([]), 0, 0)
    solution = solve(program, inequalities, aim, query_seconds(budget))
    return solution.status is not Feasibility.UNSAT


def _examine(
    questioner: Questioner, whole: Boxes, relevant: Mask, seconds: float, provable: bool
) -> _Finding:
    dual, budget = questioner.dual, Budget(seconds)
    box = narrowed(whole, dual.pairs.constraints)
    if box is None:
        return _Finding()
    listed = _listed(box, relevant)
    if listed is not None:
        if found := dual.witness(listed):
            return _Finding(found)
        if not provable or not dual.pairs.admits(listed).any():
            return _Finding()
    question = questioner.question(box, BothWays())
    goals = [goal for goal in question.goals if goal.possible]
    if not goals:
        return _Finding()
    cuttable = _cuttable(box) & relevant
    variants = dual.pairs.relation.variants
    protected = cuttable & np.isin(dual.pairs.origins, variants.protected)
    if len(variants) <= _FEW_VARIANTS and protected.any():
        return _Finding(parts=_halves(box, int(protected.argmax())))
    programs, settled = 0, True
    for goal in goals:
        inequalities = [*question.domain, *question.model, goal.change]
        solution = solve(question.program, inequalities, goal.aim, budget.remaining)
        programs += 1
        if solution.values is not None:
            row = dual.pairs.snap(question.inputs.row(solution.values))
            if found := dual.witness(row[None]):
                return _Finding(found, programs=programs)
        settled &= solution.status is Feasibility.UNSAT
    if settled:
        return _Finding(programs=programs)
    if cuttable.any():
        parts = _halves(box, _most_telling(dual, box, cuttable))
        return _Finding(parts=parts, programs=programs, small=listed is not None)
    # Without time to finish, the box goes back as it is. With time, rounding alone is in doubt.
    return _Finding(parts=(box,) * budget.spent, programs=programs, doubtful=not budget.spent)


def _listed(box: Boxes, relevant: Mask) -> Rows | None:
    """Return every pair row of a small box, with one value for each feature that is irrelevant."""
    low, high = box.low[0], np.where(relevant, box.high[0], np.minimum(box.low[0], box.high[0]))
    discrete = np.array([feature.discrete for feature in box.schema.features])
    gaps = box.missing[0] & (relevant | (low > high))
    counts = np.where(low > high, 0, np.where(discrete | (low == high), high - low + 1, np.inf))
    if math.prod((counts + gaps).tolist()) > _MAX_LISTED:
        return None
    rows, number = [], np.arange(int(np.prod(counts + gaps)))
    for first, count, gap in zip(low, counts.astype(int), gaps, strict=True):
        number, place = np.divmod(number, count + gap)
        rows.append(np.where(place < count, first + place, np.nan))
    return np.column_stack(rows)


def _cuttable(box: Boxes) -> Mask:
    features, width = box.schema.features, box.high[0] - box.low[0]
    narrowest = [0 if f.discrete else _NARROWEST * (f.high - f.low) for f in features]
    return np.asarray((width > narrowest) | (box.missing[0] & (width >= 0)))


def _halves(box: Boxes, feature: int) -> tuple[Boxes, Boxes]:
    return box.cut(feature, box.middle(feature))


def _most_telling(dual: Dual, box: Boxes, cuttable: Mask) -> int:
    """Choose the feature that moves the logits most, but let none stay wide for ever."""
    features = np.flatnonzero(cuttable)
    probes = box[np.zeros(_PROBES, np.intp)].draw(np.random.default_rng(0))
    rows = np.tile(probes, (2, len(features), 1, 1))
    for place, feature in enumerate(features):
        rows[:, place, :, feature] = [[box.low[0, feature]], [box.high[0, feature]]]
    effect = np.zeros(len(features))
    for copy in (dual.pairs.a, dual.pairs.b):
        logits = dual.logits.graph.evaluate(rows[..., copy].reshape(-1, len(copy)))
        at_low, at_high = logits.astype(np.float64).reshape(2, len(features), -1)
        effect += np.abs(at_high - at_low).sum(axis=1)
    domain = Boxes.domain(box.schema)
    share = ((box.high - box.low) / np.maximum(domain.high - domain.low, 1e-300) + box.missing)[0]
    return int(features[np.argmax(effect / max(effect.max(), 1e-300) + 0.1 * share[features])])
