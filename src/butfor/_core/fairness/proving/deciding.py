"""Settles whether a witness exists, once neither the table nor a sample has shown one."""

import math
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.errors import InputError, UnsupportedError, abridge
from butfor._core.fairness.effort import Effort
from butfor._core.fairness.proving.related import ignores
from butfor._core.fairness.rates import Certified, certify_rate
from butfor._core.graph.dual import Dual
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import Pair
from butfor._core.loading.vetting import Vetted
from butfor._core.programs.dual import settle
from butfor._core.programs.rule import RuleModel
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.progress import OnProgress, Progress
from butfor._core.search import descent
from butfor._core.search.relatives import check_relatives
from butfor._core.space.pairs import PairSpace
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Rows

_SEARCH_CALLS = 20_000
_SEED_ROWS = 10_000
_RULE_SECONDS = 60  # under a budget in boxes, which a solver does not count
_BOXES_FOR_A_PROGRAM = 100  # under a budget in boxes, what one box of integer programs counts as
WITHIN_ROUNDING = (
    "somebody's score is within rounding of the threshold, where libraries can decide differently"
)


@dataclass(frozen=True, eq=False)
class Decided:
    """Witnesses that are not yet replayed, or a proof in `certified`, or neither."""

    pairs: tuple[Pair, ...] = ()
    certified: Certified | None = None  # None if no bound on the rate was tried
    programs: int = 0


def refuse_empty(relation: Relation, budget: Budget) -> None:
    """Refuse a question about nobody, to which "fair" would be a misleading answer."""
    if not relation.variants.constraints:
        return
    with budget.paused():
        from butfor._core.certify.integer import has_pairs

    if not has_pairs(PairSpace(relation), budget):
        texts = abridge(constraint.text for constraint in relation.variants.constraints)
        raise InputError(
            f"Nobody in the domain has two variants to compare that both meet {texts}."
        )


def decide(
    subject: Vetted, relation: Relation, effort: Effort, seed: int, progress: OnProgress
) -> Decided:
    """Choose the provers by the kind of model. Only `Decided.certified` can hold a proof."""
    if ignores(subject, relation):
        return Decided(certified=Certified(upper=0.0, proof="structure"))
    if isinstance(subject.model, GraphModel):
        return _decide_graph(subject, subject.model, relation, effort, seed, progress)
    if isinstance(subject.model, RuleModel):
        progress(Progress("Solving for two people whom the rule treats differently"))
        return _decide_rule(subject.model, relation, effort.budget)
    return _search_black_box(subject, relation, effort.budget, seed, progress)


def bound_related(
    subject: Vetted,
    relation: Relation,
    budget: Budget,
    effort: Effort,
    progress: OnProgress,
    *,
    until_witness: bool = False,
) -> Certified:
    """Bound the rate by branch and bound, which knows the plain relation only.

    A one-way witness is a plain one too, and a plain one is a witness under any epsilon. So each
    of those questions inherits one of the two bounds.
    """
    if relation.epsilon and relation.one_way:
        return Certified()

    def own(update: Progress) -> None:
        progress(update if relation.plain else replace(update, lower=None, upper=None))

    options = {"max_boxes": effort.boxes, "until_witness": until_witness}
    plain = certify_rate(
        subject, budget, effort.workers, own, checkpoint=effort.checkpoint, **options
    )
    if relation.one_way:
        return Certified(upper=plain.upper, proof=plain.proof, obstacle=plain.obstacle)
    if relation.epsilon:
        return Certified(lower=plain.lower, obstacle=plain.obstacle, pairs=plain.pairs)
    return plain


def _decide_graph(
    subject: Vetted,
    model: GraphModel,
    relation: Relation,
    effort: Effort,
    seed: int,
    progress: OnProgress,
) -> Decided:
    """Try each method briefly, the quickest first, and then give them what time is left."""
    budget = effort.budget

    def descend(within: Budget, seed: int, rounds: int | None) -> tuple[Pair, ...]:
        progress(Progress("Searching for a witness"))
        found = descent.find_witnesses(
            model, relation, within, seed=seed, rows=_seed_rows(subject), rounds=rounds
        )
        return tuple(found)

    if pairs := descend(budget.portion(0.1), seed, 4):
        return Decided(pairs)
    programs = _Programs(model, relation, effort, progress)
    if decided := programs.run(budget.portion(0.25)):
        return decided
    certified = Certified()
    if not relation.epsilon:
        share = budget.portion(0.85 if programs.obstacle else 0.55 if relation.plain else 0.2)
        certified = bound_related(
            subject, relation, share, effort, progress, until_witness=relation.plain
        )
        if certified.proof or certified.pairs:
            return Decided(certified.pairs, certified if certified.proof else None, programs.count)
    if pairs := descend(budget.portion(0.2), seed + 1, 8):
        return Decided(pairs, certified, programs.count)
    if decided := programs.run(budget):
        return decided if decided.certified else replace(decided, certified=certified)
    if programs.obstacle and budget.timed and not programs.doubtful:
        pairs = descend(budget, seed + 2, None)
    # An obstacle is named only if it stops every prover, so that more time would not help.
    stopped = programs.doubtful or certified.obstacle or not relation.plain
    certified = replace(certified, obstacle=programs.obstacle if stopped else None)
    return Decided(pairs, certified, programs.count)


class _Programs:
    """The proof by integer programs, or why there can be none."""

    def __init__(
        self, model: GraphModel, relation: Relation, effort: Effort, progress: OnProgress
    ) -> None:
        with effort.budget.paused():  # importing the solver is start-up
            from butfor._core.certify.integer import IntegerProof

        self._effort, self._progress = effort, progress
        self._proof, self.obstacle = None, None
        try:
            self._proof = IntegerProof(Dual.of(model, relation))
        except UnsupportedError as error:
            self.obstacle = str(error)

    @property
    def count(self) -> int:
        return self._proof.programs if self._proof else 0

    @property
    def doubtful(self) -> bool:
        return bool(self._proof and self._proof.doubtful)

    def run(self, budget: Budget) -> Decided | None:
        proof, boxes = self._proof, self._effort.boxes
        if proof is None:
            return None
        most = math.inf if boxes is None else boxes / _BOXES_FOR_A_PROGRAM
        try:
            proof.run(budget, self._effort.workers, progress=self._progress, max_boxes=most)
        except UnsupportedError as error:
            self._proof, self.obstacle = None, str(error)
        if proof.witness:
            return Decided((proof.witness,), programs=proof.programs)
        if proof.fair:
            return Decided((), Certified(upper=0.0, proof="integer program"), proof.programs)
        if proof.doubtful:
            self.obstacle = WITHIN_ROUNDING
        return None


def _decide_rule(model: RuleModel, relation: Relation, budget: Budget) -> Decided:
    settled = settle(model, relation, budget if budget.timed else budget.limited(_RULE_SECONDS))
    if settled.pair:
        return Decided((settled.pair,))
    if settled.obstacle:
        return Decided(certified=Certified(obstacle=settled.obstacle))
    return Decided(certified=Certified(upper=0.0, proof="solver"))


def _search_black_box(
    subject: Vetted, relation: Relation, budget: Budget, seed: int, progress: OnProgress
) -> Decided:
    from butfor._core.search import auto

    progress(Progress("Searching for a witness"))
    pairs = auto.find_witnesses(
        subject.model,
        relation.variants,
        budget.portion(0.9),
        seed=seed,
        rows=_seed_rows(subject),
        calls=_SEARCH_CALLS,
        count=50 if relation.one_way else 3,
    )
    if pairs and relation.one_way:  # it finds plain witnesses, which may go the harmless way
        rows = np.array([pair.a for pair in pairs])
        pairs = [pair for pair, _ in check_relatives(subject.model, relation, rows, budget).pairs]
    return Decided(tuple(pairs), Certified(obstacle=subject.obstacle))


def _seed_rows(subject: Vetted) -> Rows | None:
    return None if subject.data is None else subject.data.rows[:_SEED_ROWS]
