"""What a run has found so far. Each stage of a plan reads it, and adds to it."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from butfor._core.fairness.options import Options
from butfor._core.fairness.people import People
from butfor._core.fairness.provers import WITHIN_ROUNDING, Outcome
from butfor._core.fairness.rates import contradicts, rate_of
from butfor._core.graph.decision import Tolerance
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import DataCheck, OpenBoxes, Rate, Unvaried, Witness
from butfor._core.results.flips import Flips
from butfor._core.results.groups import Grouping, Terms
from butfor._core.search.estimate import Estimate


@dataclass(eq=False)
class Findings:
    problem: Problem
    options: Options = field(default_factory=Options)
    people: People | None = None
    estimate: Estimate = field(default_factory=Estimate)
    open_boxes: OpenBoxes | None = None
    witnesses: list[Witness] = field(default_factory=list)  # replayed
    noisy: bool = False
    outcomes: dict[type, Outcome] = field(default_factory=dict)  # the latest of each prover
    veto: str | None = None  # why nothing that the provers say may be stated
    ceiling: tuple[float, float] = (1.0, 0.0)  # the report's bounds must enclose these
    unvaried: tuple[Unvaried, ...] = ()
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    parts: dict[str, Any] = field(default_factory=dict)  # further fields of the result, by name

    @property
    def proved(self) -> bool:
        """Whether a prover has shown that there is no witness, even if that is vetoed."""
        return any(outcome.proof for outcome in self.outcomes.values())

    @property
    def certified(self) -> Outcome:
        """What the provers have shown together, and what stands in the way of more."""
        outcomes = self.outcomes.values()
        proof = next((outcome.proof for outcome in outcomes if outcome.proof), None)
        lower = max((outcome.lower for outcome in outcomes), default=0.0)
        upper = min((outcome.upper for outcome in outcomes), default=1.0)
        flips = self.witnesses or self.estimate.found or (self.people and self.people.flipped)
        if self.veto:
            return Outcome(reason=self.veto)
        refuted = contradicts(self.estimate, lower, upper, self.problem.relation.complete)
        if lower > upper or (proof and flips) or refuted:  # the model's answers have the last word
            return Outcome(reason="the model's own answers contradict a proof about it")
        history = max((outcome.history for outcome in outcomes), key=len, default=())
        if self.ceiling != (1.0, 0.0):
            lower, upper, history = min(lower, self.ceiling[0]), max(upper, self.ceiling[1]), ()
        certified = Outcome(lower, upper, proof, history=history)
        return certified if proof else replace(certified, reason=self._obstacle(certified))

    def _obstacle(self, certified: Outcome) -> str | None:
        """Name a reason only if it stops every prover, so that more time would not help."""
        reasons = [outcome.reason for outcome in self.outcomes.values() if outcome.reason]
        if not self.witnesses and WITHIN_ROUNDING in reasons:
            return WITHIN_ROUNDING
        plain = self.problem.relation.plain
        if (certified.history or (certified.lower, certified.upper) != (0, 1)) and (
            plain or self.witnesses
        ):
            return None
        if self.witnesses and self.problem.model.reason:
            return self.problem.model.reason
        return reasons[-1] if reasons else self.problem.model.reason

    @property
    def rate(self) -> Rate:
        if self.noisy:
            return rate_of(self.certified, Estimate())
        certified, bounded = self.certified, not (self.veto or "search" in self.parts)
        # A sample of the open boxes rests on the provers, and so stands or falls with them.
        rests = certified.history and self.ceiling == (1.0, 0.0)
        return rate_of(
            certified,
            self.estimate,
            self.options.risk if bounded else None,
            complete=self.problem.relation.complete,
            open_boxes=self.open_boxes if rests else None,
        )

    @property
    def data(self) -> DataCheck | None:
        return self.people.summary(self.noisy) if self.people else None

    @property
    def flips(self) -> Flips:
        if self.people is None or self.noisy:
            return Flips()
        model, table = self.problem.model, self.options.data
        return Flips(
            self.people.listed,
            [model.schema.features[index] for index in self.problem.variants.protected],
            () if isinstance(model.rule, Tolerance) else model.classes,
            table.index if isinstance(table, pd.DataFrame) else None,
        )

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return self.people.groupings(self.noisy) if self.people else ()

    @property
    def group_fields(self) -> dict[str, Any]:
        """The fields of an audit's result that say how groups fare."""
        options, count = self.options.groups, self.people and self.people.groups
        return {
            "groupings": self.groupings,
            "everyone": count.everyone(self.noisy) if count else None,
            "terms": count.terms() if count else Terms(),
            "filing": options.filing() if options.filed else None,
        }
