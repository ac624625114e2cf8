"""The results of audit and prove, and what they share with that of search."""

import hashlib
from collections.abc import Callable
from typing import Any, ClassVar, Self

import pandas as pd
from pydantic import Field, PrivateAttr, model_validator

from butfor._core.errors import InputError
from butfor._core.results.disparity import GroupResult
from butfor._core.results.evidence import (
    DataCheck,
    Proof,
    Rate,
    Snapshot,
    Unvaried,
    Verdict,
    Witness,
)
from butfor._core.results.explanation import Explanation
from butfor._core.results.flips import Flips
from butfor._core.results.gates import Baseline, Comparison
from butfor._core.results.groups import Gap, Grouping
from butfor._core.results.result import Frozen, Result, Source
from butfor._core.results.study import Study
from butfor._core.space.schema import Link, Schema, Value


class FairnessResult(Result):
    """Whether changing only the protected features changes the decision."""

    verdict: Verdict
    """`unfair`: there is a witness. `fair`: it is proved that there is none. Else `unknown`."""
    protected: tuple[str, ...]
    """The protected features."""
    data: DataCheck | None = None
    """The count on the table; null without one, and for a search, which picks its own rows."""
    rate: Rate
    """The share of the whole domain that has a witness."""
    witnesses: tuple[Witness, ...]
    """Up to ten counterexamples, real rows first. Each was run again before it was listed."""
    proof: Proof | None = None
    """What proves `fair`; null for any other verdict."""
    obstacle: str | None = None
    """What stands in the way of a proof, or of bounds on the rate, where time would not help."""
    history: tuple[Snapshot, ...] = ()
    """The certified bounds over time."""
    certificate: Source | None = None
    """The certificate, if one was written."""
    explanation: Explanation | None = None
    """Who is affected, in a realistic population too, and by how much."""
    noisy: bool = False
    """Whether the model gave one row different answers. In an audit or a proof, a pair is then a
    witness only if it differs in each of 24 tries."""
    model: str
    """The model's name."""
    table: str | None
    """The table's name."""
    library: str | None = None
    """The library on which witnesses were replayed, if not on the graph or the model itself."""
    favorable: Value | tuple[Value, ...] | None = None
    """The decision that people want, or several; null where that is unclear."""
    threshold: float | None = None
    """The threshold, if it is not the model's own."""
    tolerance: float | None
    """How far the score may move, where scores are compared."""
    where: str | None
    """The condition on who counts."""
    epsilon: dict[str, float] = Field(default_factory=dict)
    """How far the two may also differ in other features."""
    one_way: str | None = None
    """The group on joining which only a loss counts."""
    domain: Schema
    """Everyone that the verdict and the rate speak of."""
    inferred: bool = False
    """Whether the domain comes from the table's own values, and so ends where they do."""
    on_a_grid: bool = False
    """Whether only a grid of each person's variants was tried, as for a protected real number.
    Unless the verdict is `fair`, the counts and estimates are then only lower bounds."""
    unvaried: tuple[Unvaried, ...] = ()
    """Inputs that kept their values, through which a protected feature may still act."""
    doubts: tuple[str, ...] = ()
    """Signs of a mistake in the question, such as classes in the wrong order, a label that the
    decisions have little to do with, or a proof over inferred ranges."""
    notes: tuple[str, ...]
    """What was assumed."""
    seconds: float
    """The time that counted against the budget."""
    interrupted: bool = False
    """Whether Ctrl-C or an error ended the work early."""


class Linked(Frozen):
    """The figures when the features that the table shows to be linked change too.

    A category's value is linked if 98% of its rows are in one protected group, and that is beyond
    chance. Such values are paired by their frequency, as Husband is with Wife.
    """

    links: tuple[Link, ...]
    """The links that were found."""
    data: DataCheck
    """The count on the table."""
    groupings: tuple[Grouping, ...]
    """Each group's figures."""
    rate: Rate
    """The rate, which is only estimated."""
    witnesses: tuple[Witness, ...]
    """Counterexamples."""


class AuditResult(GroupResult, FairnessResult):
    """What `audit` found."""

    task: ClassVar[str] = "audit"

    gap: Gap | None = None
    """Which features carry the widest gap."""
    gaps: tuple[Gap, ...] = ()
    """The same for each group whose ratio is below 0.80 or `min_ratio`, the worst off first."""
    linked: Linked | None = None
    """The figures under links that the schema does not declare."""
    baseline: Comparison | None = None
    """The comparison with an earlier audit."""
    study: Study | None = None
    """For texts, the correspondence study. The verdict is then `unfair` only if the study has a
    finding and some decision changed, and is never `fair`."""

    _flips: Flips = PrivateAttr(default_factory=Flips)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_flips(cls, fields: Any, validate: Callable[[Any], Self]) -> Self:
        result = validate(fields)
        if isinstance(fields, dict) and isinstance(flips := fields.get("flips"), Flips):
            result._flips = flips
        return result

    def flips(self) -> pd.DataFrame:
        """Return everyone in the table whose decision changes, under the table's own index.

        The columns are `row`, `decision`, the decision that they would `otherwise` get, and their
        protected values. Only the rows that were checked are here.
        """
        if self._flips.parts is None:
            raise InputError(
                "This result lists no flips: it was read from a file, it has no table of "
                "people, or its model is noisy. Audit again, with data."
            )
        return self._flips.frame()

    def to_baseline(self) -> Baseline:
        """Return what a later audit is compared with. It holds totals, and no person's row."""
        provenance, data = self.provenance, self.data
        table = provenance and provenance.inputs.get("data")
        if data is not None:
            skipped = (skip.model_copy(update=_UNNAMED) for skip in data.skipped)
            data = data.model_copy(update={"skipped": tuple(skipped)})
        domain = self.domain.model_dump_json(exclude={"decision"}, exclude_defaults=True)
        return Baseline(
            **self.model_dump(include=_KEPT_IN_A_BASELINE),
            threshold=provenance.options.get("threshold") if provenance else self.threshold,
            domain_sha256=hashlib.sha256(domain.encode()).hexdigest(),
            data_sha256=table.sha256 if table else None,
            data=data,
        )


_UNNAMED = {"example": None, "cause": "they were left out"}  # a cause can list a column's values
_KEPT_IN_A_BASELINE = {
    *("model", "verdict", "protected", "where", "epsilon", "one_way", "favorable", "tolerance"),
    *("rate", "groupings", "terms"),
}


class ProveResult(FairnessResult):
    """What `prove` found."""

    task: ClassVar[str] = "prove"

    programs: int = 0
    """How many integer programs were solved."""
    exported: tuple[str, ...] = ()
    """The files that `export` wrote: the dual network as plain `Gemm` and activation nodes, and the
    question in VNN-LIB 1.0. The inputs are the first variant's codes, then the second's own copy of
    each feature that can differ, as the property's header says. The outputs are the logits of the
    first, then of the second. Whole values are listed only for the protected features, or for all
    in a domain of up to 4,096 pairs."""
