"""Concolic exploration of a dual network's paths, as in PyFair.

A run on one input records which way each ReLU went. Each branch not taken, behind the branches
before it, goes into a queue; a solver finds an input for it, and that input is run in turn. At the
end of each path, the solver is asked for an input on it that makes the copies disagree.

The queued prefixes and the finished paths always cover every pattern of signs. So if the queue
empties and every last question was unsatisfiable, no witness exists. An input need not follow its
prefix exactly, after rounding to whole numbers: the prefix is forced, and the cover stays whole.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from butfor._core.certify.milp.forms import Forms, Inequalities
from butfor._core.certify.milp.highs import Aim, Feasibility, MilpSolution, query_seconds, solve
from butfor._core.certify.milp.program import OWN_ROUNDING, Milp
from butfor._core.certify.milp.question import MilpQuestion, Questioner
from butfor._core.certify.milp.units import OnePath
from butfor._core.errors import InputError, UnsupportedError
from butfor._core.graph.dual import Dual
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import Pair
from butfor._core.runtime.budget import Budget
from butfor._core.search.tester import Tester
from butfor._core.space.boxes import Boxes
from butfor._core.space.relation import Relation
from butfor._core.space.requirements import narrowed
from butfor._core.space.schema import Floats, Indices, Mask

MAX_QUEUED_PATHS = 2**18
_TRACES_KEPT = 32
_NEAR = 0.01  # inputs nearer than this to a disagreement are about equally promising
_PATIENCE = 1.5


@dataclass(frozen=True, order=True)
class _Queued:
    """The branches of one path that wait to be taken the other way. The least goes first."""

    distance: float  # of its input from a disagreement; more if it is deep, or much visited
    taken: Mask = field(compare=False)
    branches: Indices = field(compare=False)


class Explorer:
    """Explores boxes of pair rows, and keeps PyFair's statistics in `counts`."""

    def __init__(
        self, dual: Dual, budget: Budget, counts: Counter[str], rng: np.random.Generator
    ) -> None:
        self.dual, self._budget, self._counts, self._rng = dual, budget, counts, rng
        self._questioner = Questioner(dual)
        self.exhausted = False  # whether the last exploration left nothing untried or unsettled
        self._queue: list[_Queued] = []
        self._traced: dict[bytes, tuple[OnePath, MilpQuestion]] = {}  # the latest few

    def explore(self, whole: Boxes, start: Floats, *, one: bool = False) -> Iterator[Pair]:
        """Yield witnesses in a box, beginning with a run on the pair row `start`.

        With `one`, the box is that of one individual. Its few free features are then solved for in
        whole numbers, and `a` can be on either side of the threshold.
        """
        self.exhausted, self._one = True, one
        if (box := narrowed(whole, self.dual.pairs.constraints)) is None:
            return
        self._box, self._queue = box, []
        self._traced.clear()
        yield from self._run(start, np.zeros(0, bool))
        while self._queue and not self._budget.spent:
            queued = heapq.heappop(self._queue)
            branch, rest = queued.branches[0], queued.branches[1:]
            if len(rest):
                heapq.heappush(
                    self._queue, _Queued(_PATIENCE * queued.distance, queued.taken, rest)
                )
            path, question = self._traced.get(queued.taken.tobytes()) or self._trace(
                None, queued.taken
            )
            forced = queued.taken ^ (np.arange(len(queued.taken)) == branch)
            prefix = Inequalities.of(path.conditions(forced)[: branch + 1])
            solution = self._solve(question, [prefix], self._toward(question), whole=one)
            self.exhausted &= solution.status is not Feasibility.UNKNOWN
            if solution.values is not None:
                yield from self._run(question.inputs.row(solution.values), forced[: branch + 1])
        self.exhausted &= not self._queue and not self._budget.spent

    def _run(self, row: Floats, forced: Mask) -> Iterator[Pair]:
        """Test one input, queue the branches beside its path, and settle the path itself."""
        found = self._test(row)
        path, question = self._trace(row, forced)
        branches = np.arange(len(forced), len(path.taken))
        if not len(forced):
            first = max(self._counts["queue after the first run"], len(branches))
            self._counts["queue after the first run"] = first
        taken = path.conditions(path.taken)
        refuted = _refuted(question.program, taken, path.conditions(~path.taken))[branches]
        self._counts["unsat"] += int(refuted.sum())
        if len(self._queue) >= MAX_QUEUED_PATHS:
            self.exhausted = False
        elif not refuted.all():
            heapq.heappush(
                self._queue,
                _Queued(_distance(question) * (1 + len(forced)), path.taken, branches[~refuted]),
            )
        if found := found or self._disagreement(question, Inequalities.of(taken)):
            self.exhausted = False
            yield found

    def _disagreement(self, question: MilpQuestion, path: Inequalities) -> Pair | None:
        for goal in question.goals:
            if not goal.possible:
                self._counts["unsat"] += 1
                continue
            inequalities = [*question.model, path, goal.change]
            for whole in (False, True):  # real numbers are much quicker, and often settle it
                solution = self._solve(question, inequalities, goal.aim, whole=whole)
                if solution.values is None:
                    break
                if found := self._test(question.inputs.row(solution.values)):
                    return found
            # A solution that does not replay is within rounding of the threshold: no proof is left.
            self.exhausted &= solution.status is Feasibility.UNSAT
        return None

    def _trace(self, row: Floats | None, forced: Mask) -> tuple[OnePath, MilpQuestion]:
        path = OnePath(forced)
        question = self._questioner.question(self._box, path, guess=row, ordered=not self._one)
        if len(self._traced) >= _TRACES_KEPT:
            del self._traced[next(iter(self._traced))]
        self._traced[path.taken.tobytes()] = path, question
        return path, question

    def _toward(self, question: MilpQuestion) -> Aim:
        """Prefer the inputs that would come nearest to disagreeing, were the path to go on.

        That says nothing on a plateau, so half the time prefer a random direction.
        """
        inputs, rng = question.inputs, self._rng
        if self._one:
            return Aim(Forms.constant([]), 0, 0)
        aim = question.goals[rng.integers(len(question.goals))].aim
        if rng.random() < 0.5:
            widths = np.where(inputs.high > inputs.low, inputs.high - inputs.low, np.inf)
            direction = rng.choice([-1.0, 1.0], len(widths)) / widths
            aim = Aim((inputs.codes - inputs.low) @ direction[:, None], 0, len(widths))
        # Every point has this lead at least, so the preference rules nothing out.
        return replace(aim, least=min(0.0, -2 * float(question.program.size(aim.forms).max())))

    def _solve(
        self, question: MilpQuestion, inequalities: list[Inequalities], aim: Aim, *, whole: bool
    ) -> MilpSolution:
        seconds = query_seconds(self._budget)
        given = [*question.domain, *inequalities]
        solution = solve(question.program, given, aim, seconds, whole=whole)
        self._counts[solution.status.value] += 1
        return solution

    def _test(self, row: Floats) -> Pair | None:
        self._counts["tests"] += 1
        return self.dual.witness(self.dual.pairs.snap(row)[None])


def _distance(question: MilpQuestion) -> float:
    """Return by how much the guiding input falls short of its nearest goal, in logits."""
    leads = (question.program.guessed(goal.aim.forms).min() for goal in question.goals)
    return abs(float(max(leads))) + _NEAR


def _refuted(program: Milp, taken: Forms, others: Forms) -> Mask:
    """Tell which branches cannot go the other way, by the bounds that those before them imply."""
    weights, other = taken.padded(len(program)), others.padded(len(program))
    low, high = program.low, program.high
    room = np.maximum(weights * low, weights * high).sum(axis=1) + OWN_ROUNDING * program.size(
        taken
    )
    with np.errstate(all="ignore"):
        reach = room[:, None] / np.abs(weights)
    reach = np.where(program.whole, np.floor(reach), reach)
    low = np.fmax.accumulate(np.vstack([low, np.where(weights > 0, high - reach, low)]))[:-1]
    high = np.vstack([high, np.where(weights < 0, program.low + reach, high)])
    high = np.fmin.accumulate(high)[:-1]
    most = np.maximum(other * low, other * high).sum(axis=1)
    return np.asarray(most < -OWN_ROUNDING * program.size(others))


def explorer_for(tester: Tester, strategy: str) -> Explorer:
    """Return an explorer of the tester's model, or say why the strategy does not apply to it."""
    model = tester.model
    try:
        if not isinstance(model, GraphModel):
            raise UnsupportedError("it can only be called")
        dual = Dual.of(model, Relation(tester.variants))
        Questioner(dual).question(Boxes.domain(dual.pairs.schema), OnePath(np.zeros(0, bool)))
    except UnsupportedError as error:
        raise InputError(
            f"{model.name}: the {strategy} strategy cannot follow the paths of this model: "
            f"{error}. Use the strategy auto."
        ) from error
    for name in ("queue after the first run", "tests", "sat", "unsat"):
        tester.counts[name] += 0  # so that each is reported, and in this order
    return Explorer(dual, tester.budget, tester.counts, tester.rng)


def hand_in(tester: Tester, pair: Pair, source: str) -> None:
    """Have the tester replay and keep a witness."""
    among = tester.variants.position(np.array([pair.a, pair.b]))
    if (among >= 0).all():
        tester.check(pair.a[None], source, among[None])
    elif not tester.check(pair.a[None], source)[0]:
        note = (
            "The solver found a witness between the protected values that search tries. "
            "butfor prove can show it."
        )
        tester.notes += [note] * (note not in tester.notes)
