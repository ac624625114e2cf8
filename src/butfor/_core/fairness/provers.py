"""The ways to find a witness or to rule one out. Each is a `Prover`, and plans list them."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

from butfor._core.errors import UnsupportedError
from butfor._core.graph.dual import Dual
from butfor._core.graph.witness import Pair
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import Proof, Snapshot
from butfor._core.runtime.context import Context
from butfor._core.runtime.progress import Progress
from butfor._core.search import descent
from butfor._core.space.schema import Rows

WITHIN_ROUNDING = (
    "somebody's score is within rounding of the threshold, where libraries can decide differently"
)

_SEARCH_CALLS = 20_000
_SEED_ROWS = 10_000
_SOLVER_SECONDS = 60  # under a budget in boxes, which a solver does not count
_BOXES_FOR_A_PROGRAM = 100  # under a budget in boxes, what one box of integer programs counts as


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a prover knows so far. The default knows nothing."""

    lower: float = 0.0  # certified bounds on the rate
    upper: float = 1.0
    proof: Proof | None = None  # what shows that there is no witness at all
    pairs: tuple[Pair, ...] = ()  # witnesses that are not yet replayed
    reason: str | None = None  # why more time would not help, to follow "because"
    history: tuple[Snapshot, ...] = ()
    programs: int = 0
    state: Any = None  # from which the same prover goes on in a later stage


class Prover(Protocol):
    def supports(self, problem: Problem) -> bool: ...

    def run(self, problem: Problem, context: Context, earlier: Outcome) -> Outcome:
        """Work within the context's budget, going on from this prover's `earlier` outcome.

        It may raise UnsupportedError, whose message becomes the reason. Solvers and compilers are
        imported here and with the clock stopped, since they are slow to start.
        """


class Structure:
    """No weight, split or column lets the protected features reach the score."""

    def supports(self, problem: Problem) -> bool:
        return not problem.depends_on_protected

    def run(self, problem: Problem, context: Context, earlier: Outcome) -> Outcome:
        return Outcome(upper=0.0, proof="structure")


@dataclass(frozen=True)
class Descent:
    """Bisects between people who are decided differently, and walks along that boundary."""

    rounds: int | None  # None goes on to the end of the budget

    def supports(self, problem: Problem) -> bool:
        return problem.model.is_open

    def run(self, problem: Problem, context: Context, earlier: Outcome) -> Outcome:
        context.progress(Progress("Searching for a witness"))
        runs = earlier.state or 0
        pairs = descent.find_witnesses(
            problem.model.opened(),
            problem.relation,
            context.budget,
            seed=context.seed + runs,
            rows=_seed_rows(problem),
            rounds=self.rounds,
        )
        return Outcome(pairs=tuple(pairs), state=runs + 1)


class Surrogate:
    """Learns a black box's boundary from its answers, and tests where that parts relatives."""

    def supports(self, problem: Problem) -> bool:
        return not problem.model.is_open

    def run(self, problem: Problem, context: Context, earlier: Outcome) -> Outcome:
        from butfor._core.search import auto

        context.progress(Progress("Searching for a witness"))
        pairs = auto.find_witnesses(
            problem.model,
            problem.relation,
            context.budget,
            seed=context.seed,
            rows=_seed_rows(problem),
            calls=_SEARCH_CALLS,
            count=3,
        )
        return Outcome(pairs=tuple(pairs))


class IntegerPrograms:
    """Asks HiGHS for an input on which two copies of the model disagree."""

    def supports(self, problem: Problem) -> bool:
        return problem.model.is_open

    def run(self, problem: Problem, context: Context, earlier: Outcome) -> Outcome:
        with context.budget.paused():
            from butfor._core.certify.integer import IntegerProof

        proof = earlier.state or IntegerProof(Dual.of(problem.model.opened(), problem.relation))
        most = math.inf if context.boxes is None else context.boxes / _BOXES_FOR_A_PROGRAM
        proof.run(context.budget, context.workers, progress=context.progress, max_boxes=most)
        outcome = Outcome(programs=proof.programs, state=proof)
        if proof.witness:
            return replace(outcome, pairs=(proof.witness,))
        if proof.fair:
            return replace(outcome, upper=0.0, proof="integer program")
        return replace(outcome, reason=WITHIN_ROUNDING if proof.doubtful else None)


class _NotCompiled(Exception):
    """Stops the compiler as it announces that it is about to start."""


@dataclass(frozen=True)
class BranchAndBound:
    """Bounds the score on ever smaller boxes, which certifies the rate of plain witnesses.

    A one-way witness is a plain one too, and a plain one is a witness under any epsilon. So each
    of those questions inherits one of the two bounds.
    """

    until_witness: bool = False
    compiles: bool = True  # if false, it runs only where its kernels are on disk already

    def supports(self, problem: Problem) -> bool:
        relation = problem.relation
        return problem.model.is_open and not (relation.epsilon and relation.one_way)

    def run(self, problem: Problem, context: Context, earlier: Outcome) -> Outcome:
        budget, relation, history = context.budget, problem.relation, [*earlier.history]
        with budget.paused():
            from butfor._core.certify.rate import Refinement

        start = budget.elapsed - (history[-1].seconds if history else 0)

        def record(update: Progress) -> None:
            if update.stage.startswith("Compiling") and not self.compiles:
                raise _NotCompiled
            now = round(budget.elapsed - start, 4)
            due = not history or now > 1.2 * history[-1].seconds  # so that a long run keeps few
            if due and update.lower is not None and update.upper is not None:
                history.append(Snapshot(seconds=now, lower=update.lower, upper=update.upper))
            context.progress(update if relation.plain else replace(update, lower=None, upper=None))

        if (refinement := earlier.state) is None:
            try:
                refinement = Refinement(
                    problem.model.opened(), problem.variants, budget, progress=record
                )
            except _NotCompiled:
                return earlier
            if context.checkpoint.folder:
                refinement.keep_in(context.checkpoint)
        refinement.progress = record
        until_witness = self.until_witness and not relation.one_way
        bounds = refinement.run(
            budget, context.workers, max_boxes=context.boxes, until_witness=until_witness
        )
        proof: Proof | None = "bounds" if bounds.fair else None
        if relation.one_way:
            return Outcome(upper=bounds.upper, proof=proof, state=refinement)
        if relation.epsilon:
            return Outcome(lower=bounds.lower, pairs=bounds.witnesses, state=refinement)
        now = round(budget.elapsed - start, 4)
        past = (*history, Snapshot(seconds=now, lower=bounds.lower, upper=bounds.upper))
        return Outcome(
            bounds.lower, bounds.upper, proof, bounds.witnesses, history=past, state=refinement
        )


class Solver:
    """Asks an SMT solver for two people whom a rule in C or Python treats differently."""

    def supports(self, problem: Problem) -> bool:
        return problem.model.is_code

    def run(self, problem: Problem, context: Context, earlier: Outcome) -> Outcome:
        from butfor._core.programs.dual import settle
        from butfor._core.programs.rule import RuleModel

        assert isinstance(problem.model, RuleModel)
        context.progress(Progress("Solving for two people whom the rule treats differently"))
        budget = context.budget if context.budget.timed else context.budget.limited(_SOLVER_SECONDS)
        settled = settle(problem.model, problem.relation, budget)
        if settled.obstacle:
            raise UnsupportedError(settled.obstacle)
        return Outcome(pairs=(settled.pair,)) if settled.pair else Outcome(upper=0, proof="solver")


def _seed_rows(problem: Problem) -> Rows | None:
    return None if problem.data is None else problem.data.rows[:_SEED_ROWS]
