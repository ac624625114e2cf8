"""What `reasons` is asked, and the model and table that it is asked of."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from butfor._core.errors import InputError, abridge, option
from butfor._core.graph.decision import Tolerance
from butfor._core.loading.load import feature_name, load_model
from butfor._core.loading.problem import Loaded
from butfor._core.loading.vetting import vet
from butfor._core.reasons.changes import Changes
from butfor._core.reasons.forest import Forest
from butfor._core.reasons.margin import Margin
from butfor._core.reasons.moves import Moves
from butfor._core.reasons.points import Points
from butfor._core.runtime.context import Context
from butfor._core.space.dataset import Dataset
from butfor._core.space.schema import Indices, Mask, Rows, Schema, Value
from butfor._core.space.variants import protected_names

_NEAR_CUTOFF, _FEWEST_NEAR_CUTOFF = 0.1, 30  # of the approved


class Options(BaseModel):
    protected: str | list[str] | None = None
    fixed: str | list[str] | None = None
    inputs: str | list[str] | None = None
    label: str | None = None
    favorable: Value | list[Value] | None = None
    threshold: float | None = None
    bands: dict[str, list[float]] | None = None
    wording: dict[str, str] = Field(default_factory=dict)
    against: Literal["cutoff", "everyone"] = "cutoff"
    top: int = Field(4, ge=1)


@dataclass(frozen=True, eq=False)
class Applicants:
    """A table, as a model decides it."""

    loaded: Loaded
    data: Dataset
    options: Options
    margin: Margin
    approved: Mask
    protected: tuple[int, ...]
    fixed: tuple[int, ...]  # by the user's word
    wording: dict[int, str]
    seed: int

    @classmethod
    def load(
        cls, sources: Mapping[str, Any], options: Options, trust: bool, context: Context, seed: int
    ) -> "Applicants":
        """`sources` has the model, the data and perhaps a schema."""
        given = options.model_dump(exclude={"fixed", "wording", "against", "top"})
        with context.budget.paused():
            loaded = load_model(**sources, **given, trust=trust)
        schema, data = loaded.model.schema, loaded.data
        assert data is not None
        if isinstance(loaded.model.rule, Tolerance):
            raise InputError(
                f"{loaded.model.name}: gives a score, not a class. Say where the decision falls "
                f"({option('threshold')})."
            )
        protected = _features(schema, options.protected, "to protect")
        fixed = _features(schema, options.fixed, "to keep fixed")
        wording = {index: f.reason or f.name for index, f in enumerate(schema.features)}
        for name, text in options.wording.items():
            wording[schema.index(feature_name(schema, name, "to word"))] = text
        loaded = vet(loaded, context.budget, seed, context.progress)
        outcomes = loaded.model.replay(data.rows)  # a black box names its classes only now
        if not (favorables := loaded.favorables):
            raise InputError(
                f"Which decision is an approval? The model gave {abridge(loaded.model.classes)}. "
                f"Name it with {option('favorable')}, and give a table in which someone gets it."
            )
        margin, approved = Margin(loaded.model, favorables), np.isin(outcomes, favorables)
        if options.against == "cutoff" and not approved.any():
            raise InputError(
                f"{data.origin}: nobody is approved, so there is nobody at the cutoff to compare "
                f"with. Add approved rows, or set {option('against')} to everyone."
            )
        return cls(loaded, data, options, margin, approved, protected, fixed, wording, seed)

    @property
    def schema(self) -> Schema:
        return self.loaded.model.schema

    @cached_property
    def refused(self) -> Dataset:
        return self.data.take(np.flatnonzero(~self.approved))

    @cached_property
    def sensitive(self) -> frozenset[int]:
        """The protected features, and those that the schema links to them."""
        index = self.schema.index
        linked = [index(x.feature) for x in self.schema.links if index(x.follows) in self.protected]
        return frozenset((*self.protected, *linked))

    @cached_property
    def read(self) -> Indices:
        return np.array(sorted(self.loaded.read), np.intp)

    @cached_property
    def moves(self) -> Moves:
        return Moves.of(
            self.schema, self.data.rows, self.loaded.read - {*self.sensitive, *self.fixed}
        )

    @cached_property
    def ranked(self) -> tuple[Rows, Rows]:
        """The approved rows and their margins, from the cutoff up."""
        rows = self.data.rows[self.approved]
        margins = self.margin(rows)[0] if len(rows) else np.empty(0)
        order = np.argsort(margins, kind="stable")
        return rows[order], margins[order]

    @cached_property
    def points(self) -> Points:
        reference = self.data.rows
        if self.options.against == "cutoff":
            rows, margins = self.ranked
            count = min(len(rows), max(_FEWEST_NEAR_CUTOFF, round(_NEAR_CUTOFF * len(rows))))
            reference = rows[margins <= margins[count - 1]]  # a tie is not left to the rows' order
        return Points(self.margin, self._forest, self.read, reference, self.refused.rows, self.seed)

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.margin, self._forest, self.moves, self.data.rows, self.ranked[0])

    @cached_property
    def _forest(self) -> Forest | None:
        return Forest.of(self.margin.core, self.schema)


def _features(schema: Schema, names: str | list[str] | None, purpose: str) -> tuple[int, ...]:
    asked = protected_names(names, schema.names) if names else []
    return tuple(dict.fromkeys(schema.index(feature_name(schema, n, purpose)) for n in asked))
