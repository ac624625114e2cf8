"""The question put to a solver: do the copies disagree somewhere in a box?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from butfor._core.certify.milp.forms import Forms, Inequalities
from butfor._core.certify.milp.highs import Aim
from butfor._core.certify.milp.inputs import InputVariables
from butfor._core.certify.milp.interpreter import MilpInterpreter
from butfor._core.certify.milp.program import OWN_ROUNDING, Milp
from butfor._core.certify.milp.units import Branching, smooth
from butfor._core.certify.milp.values import PairValues, Values, linear, to_grain
from butfor._core.errors import UnsupportedError
from butfor._core.graph.decision import Argmax, Threshold
from butfor._core.graph.dual import Dual
from butfor._core.graph.logits import Logits
from butfor._core.graph.rounding import library_error
from butfor._core.space.boxes import Boxes
from butfor._core.space.requirements import requirements
from butfor._core.space.schema import Floats

MAX_CLASSES = 32
_CLEAR_LEAD = 1e-3  # as a share of the logits' range: a solution this far over is likely to replay


@dataclass(frozen=True, eq=False)
class Goal:
    """One way to disagree, such as class 1 for `a` and class 0 for `b`."""

    aim: Aim  # its forms are all zero or more for such a pair
    change: Inequalities  # that something tells the copies apart
    possible: bool  # false if bounds alone rule it out


@dataclass(frozen=True, eq=False)
class MilpQuestion:
    """A witness in the box meets `domain`, `model`, and one of the goals."""

    inputs: InputVariables
    domain: tuple[Inequalities, ...]
    model: tuple[Inequalities, ...]
    goals: tuple[Goal, ...]

    @property
    def program(self) -> Milp:
        return self.inputs.program


class Questioner:
    """Writes the question for any box of pair rows. It raises UnsupportedError where it cannot."""

    def __init__(self, dual: Dual) -> None:
        self.dual = dual
        self._interpreter = MilpInterpreter(dual.logits.graph, dual.pairs)
        if isinstance(dual.logits.rule, Argmax) and dual.logits.graph.output.shape[0] > MAX_CLASSES:
            raise UnsupportedError(f"it has more than {MAX_CLASSES} classes")

    def question(
        self, box: Boxes, branching: Branching, *, guess: Floats | None = None, ordered: bool = True
    ) -> MilpQuestion:
        """Ask about one box.

        Swapping `a` and `b` keeps a witness one, unless the relation is one-way. So a search of
        the whole domain may be `ordered`: it need only ask for `a` to have the greater outcome.
        """
        program = Milp()
        inputs = InputVariables(program, box, guess)
        inputs.constrain(requirements(self.dual.pairs.constraints, box))
        constraints = len(program.inequalities)
        logits = self._interpreter.run(inputs, branching)
        with np.errstate(all="ignore"):
            goals = tuple(self._goals(program, logits, ordered))
        domain, model = program.inequalities[:constraints], program.inequalities[constraints:]
        return MilpQuestion(inputs, (*domain, inputs.ties()), tuple(model), goals)

    def _goals(self, program: Milp, output: PairValues, ordered: bool) -> Iterator[Goal]:
        logits, one_way = self.dual.logits, self.dual.pairs.relation.one_way
        classes = logits.weights.shape[1]
        if one_way is None:
            ways = [(i, j) for i, j in permutations(range(classes), 2) if i > j or not ordered]
        else:
            favorable = 1 if one_way.favorable is None else one_way.favorable
            ways = [(favorable, other) for other in range(classes) if other != favorable]
        if isinstance(logits.rule, Argmax):
            yield from _greatest(program, output, logits, ways)
            return
        score = _combined(program, output, logits.weights[:, 1:])
        if logits.squash and logits.squash.function == "softmax":
            # The rounding of a softmax depends on each logit, not on their difference alone.
            score = PairValues.apart(score.a, score.b, (output.rises + output.falls).total())
        for first, second in ways:
            falling = score if first > second else score.swapped
            if isinstance(logits.rule, Threshold):
                yield _crossing(falling, logits, logits.rule)
            else:
                yield _moving(falling, logits.rule.gap)


def _combined(program: Milp, output: PairValues, weights: Floats) -> PairValues:
    if ((weights == 0) | (weights == 1)).all() and (weights.sum(axis=0) == 1).all():
        return output[weights.argmax(axis=0)]
    return linear(program, output, weights, np.zeros(weights.shape[1]), np.dtype(np.float64))


def _crossing(score: PairValues, logits: Logits, rule: Threshold) -> Goal:
    """Ask for class 1 for `a`, and class 0 for `b`.

    A last sigmoid is taken never to fall as its input rises, so the logit itself must fall.
    """
    margin = library_error(logits.graph.output.dtype) if logits.squash else 0
    # Class 1 needs a logit of `least` or more, and class 0 one of `most` or less.
    least = to_grain(np.array([logits.level(rule.cut - margin)]), score.a.grain)
    most = -to_grain(-np.array([logits.level(rule.cut + margin)]), score.b.grain)
    if logits.squash is None or rule.cut == 0.5:
        # Exactly at the cut nothing is in doubt: every library gives a logit of 0 one half.
        tie = logits.level(rule.cut)
        if rule.inclusive:
            most = np.where(most == tie, _beside(most, score.b, -1), most)
        else:
            least = np.where(least == tie, _beside(least, score.a, 1), least)
    leads = [_over(score.a, least), _over(_negated(score.b), -most)]
    return _goal(leads, score.falls, score)


def _moving(score: PairValues, gap: float) -> Goal:
    """Ask for a score that falls by more than the gap."""
    a, b = score.a, score.b
    grain, slack = np.minimum(a.grain, b.grain), OWN_ROUNDING * (a.size + b.size)
    fall = Values(a.forms - b.forms, a.error + b.error + slack, -score.most, -score.least, grain)
    least = to_grain(np.array([gap]), grain)
    least = np.where(least == gap, _beside(least, fall, 1), least)
    return _goal([_over(fall, least)], score.falls, score)


def _greatest(
    program: Milp, output: PairValues, logits: Logits, ways: list[tuple[int, int]]
) -> Iterator[Goal]:
    """Ask for each of two classes to have the greatest score in its own copy."""
    dtype, margin = logits.graph.output.dtype, 0.0
    if logits.squash and logits.squash.function == "sigmoid":  # it flattens large logits into ties
        output = smooth(program, output, logits.squash, dtype)
    elif logits.squash:
        margin = 2 * library_error(dtype)
    identity = np.eye(len(output))
    over_others = [
        _combined(program, output, np.delete(identity[:, [own]] - identity, own, axis=1))
        for own in range(len(output))
    ]

    def wins(values: Values, own: int) -> tuple[Forms, bool]:
        least = to_grain(np.full(len(output) - 1, -margin), values.grain)
        earlier = np.arange(len(least)) < own  # and those win a tie
        return _over(values, np.where(earlier & (least == 0), _beside(least, values, 1), least))

    for first, second in ways:
        leads = [wins(over_others[first].a, first), wins(over_others[second].b, second)]
        change = output.falls[[first]] + output.rises[[second]]
        if logits.squash:
            change = (output.rises + output.falls).total()
        yield _goal(leads, change, output)


def _beside(bounds: Floats, values: Values, side: int) -> Floats:
    """Return the next multiple of the grain, for bounds that are one and cannot be reached."""
    return np.asarray(bounds + side * np.where(values.grain < np.inf, values.grain, 1))


def _negated(values: Values) -> Values:
    return Values(-values.forms, values.error, -values.high, -values.low, values.grain)


def _over(values: Values, least: Floats) -> tuple[Forms, bool]:
    """Return forms that are zero or more where the values reach `least`, and whether they can."""
    asked = np.clip(least, values.low - values.size, values.high + values.size)  # so it is finite
    slack = values.error + OWN_ROUNDING * np.abs(asked)
    return values.forms + (slack - asked), bool((values.high >= least).all())


def _goal(leads: list[tuple[Forms, bool]], change: Forms, output: PairValues) -> Goal:
    forms = Forms.joined([lead for lead, _ in leads])
    enough = _CLEAR_LEAD * float(np.max(output.a.high - output.a.low)) + float(
        4 * np.max(output.a.error + output.b.error)
    )
    possible = all(reachable for _, reachable in leads) and not change.zero[0]
    return Goal(Aim(forms, 0.0, max(enough, 0.0)), Inequalities.of(change - 1.0), possible)
