"""Putting old witnesses to a new model."""

from collections.abc import Mapping, Sequence

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.searching.texts import load_decider
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.loading.load import load_model
from butfor._core.results.evidence import Witness
from butfor._core.settings import documented
from butfor._core.space.schema import Value
from butfor._core.space.schema_file import SchemaSource

Individual = Mapping[str, Value | None]


@documented
def recheck(
    model: object,
    pairs: Sequence[tuple[Individual, Individual]],
    *,
    schema: SchemaSource | None = None,
    text: str | None = None,
    threshold: float | None = None,
    tolerance: float | None = None,
    trust: bool = False,
) -> list[Witness | None]:
    """Decide each pair of individuals: return its witness, or None if both are decided alike.

    Give the `schema` of their features or, for a model of text, the feature that holds the `text`.
    """
    if (schema is None) == (text is None):
        raise InputError("Give either a schema, or the feature that holds the text.")
    if not pairs:
        return []
    people = [individual for pair in pairs for individual in pair]
    decider: Model
    if text is None:
        decider = load_model(
            model, schema=schema, threshold=threshold, tolerance=tolerance, trust=trust
        ).model
        _require(people, decider.schema.names)
        rows = np.array([decider.schema.row(individual) for individual in people])
    else:
        _require(people, [text])
        texts, codes = np.unique(
            np.array([str(p[text]) for p in people], object), return_inverse=True
        )
        rows = codes[:, None].astype(np.float64)
        decider = load_decider(
            model, texts.tolist(), text, threshold=threshold, tolerance=tolerance, trust=trust
        )
    if decider.own_rule and isinstance(decider.rule, Tolerance):
        raise InputError(f"{decider.name}: gives a score. Give a threshold or a tolerance.")
    return [
        Witness(
            a=dict(a), b=dict(b), decision_a=decider.decision(x), decision_b=decider.decision(y)
        )
        if abs(x - y) > decider.rule.gap
        else None
        for (a, b), (x, y) in zip(pairs, decider.replay(rows).reshape(-1, 2), strict=True)
    ]


def _require(people: Sequence[Individual], names: Sequence[str]) -> None:
    for place, individual in enumerate(people):
        if lacking := [name for name in names if name not in individual]:
            raise InputError(f"Pair {place // 2 + 1} lacks {abridge(lacking)}.")
