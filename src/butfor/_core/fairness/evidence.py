"""The parts that the results of audit, prove and search share, and the replay of witnesses."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair
from butfor._core.results.result import Frozen
from butfor._core.space.schema import Value

Verdict = Literal["unfair", "fair", "unknown"]


class Witness(Frozen):
    """Two variants of one individual that get different decisions."""

    a: dict[str, Value | None]
    b: dict[str, Value | None]
    decision_a: Value
    decision_b: Value
    row: int | None = None  # the individual's row in the table, counted from 1; None if made up


class Rate(Frozen):
    """The share of the domain that has a witness, under the uniform measure."""

    lower: float = 0.0  # certified
    upper: float = 1.0  # certified
    estimate: float | None = None  # sampled
    interval: tuple[float, float] | None = None  # the estimate's 95% confidence interval
    samples: int = 0


class SkippedRows(Frozen):
    """Rows of the table that were left out for one cause."""

    cause: str
    rows: int
    first_row: int
    example: str | None = None


class DataCheck(Frozen):
    """How many rows of the table have a witness."""

    rows: int  # checked
    flipped: int | None  # None for a noisy model, whose flips mean nothing
    unchecked: int = 0  # usable, but not reached in time
    unread: bool = False  # a streamed table goes on past those, for an unknown number of rows
    skipped: tuple[SkippedRows, ...] = ()


def replay(
    model: Model, pairs: Sequence[Pair], rows: Sequence[int | None] | None = None
) -> list[Witness]:
    """Run each pair again, on the model's own library if it is at hand, and describe it.

    A pair that is then decided alike sat within rounding of the threshold, or met a model that
    is random. It is no evidence, and is left out. Each pair costs two calls.
    """
    if not pairs:
        return []
    outcomes = model.replay(np.array([row for pair in pairs for row in (pair.a, pair.b)]))
    return [
        Witness(
            a=model.schema.individual(pair.a),
            b=model.schema.individual(pair.b),
            decision_a=model.decision(a),
            decision_b=model.decision(b),
            row=row,
        )
        for pair, (a, b), row in zip(
            pairs, outcomes.reshape(-1, 2), rows or [None] * len(pairs), strict=True
        )
        if abs(a - b) > model.rule.gap
    ]
