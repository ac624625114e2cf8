"""One person, decided as a member of each group."""

from collections.abc import Mapping

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.loading.problem import Problem
from butfor._core.results.result import Frozen
from butfor._core.space.schema import Value


class Variant(Frozen):
    values: dict[str, Value | None]  # of the protected features, and those linked to them
    decision: Value
    score: float | None
    own: bool  # the person as given


def at_row(problem: Problem, number: int) -> dict[str, Value | None]:
    """Return the person in a row of the table, counted from 1."""
    if problem.data is None:
        raise InputError("There is no table to take a row from.")
    for part in problem.stream or [problem.data]:
        if len(at := np.flatnonzero(part.numbers == number)):
            return problem.model.schema.individual(part.rows[at[0]])
    raise InputError(f"{problem.data.origin}: has no row {number:,} that fits the schema.")


def decide_each(problem: Problem, person: Mapping[str, Value | None]) -> list[Variant]:
    model, variants, schema = problem.model, problem.variants, problem.model.schema
    if lacking := [name for name in schema.names if name not in person]:
        raise InputError(f"The person has no value for {abridge(lacking)}.")
    row = schema.row(person)
    rows = variants.expand(row[None])[0]
    if variants.position(row[None])[0] < 0:
        rows = np.vstack([row, rows])
    if not len(rows := rows[variants.admits(rows)]):
        raise InputError("Nobody with these values meets the schema's constraints.")
    scores = model.predict(rows).scores
    return [
        Variant(
            values={
                schema.names[i]: schema.features[i].value(variant[i]) for i in variants.changed
            },
            decision=model.decision(outcome),
            score=None if scores is None or scores.shape[1] > 2 else float(scores[index, -1]),
            own=np.array_equal(variant, row, equal_nan=True),
        )
        for index, (variant, outcome) in enumerate(zip(rows, model.replay(rows), strict=True))
    ]
