"""Replays the witnesses of a report."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.evidence import Witness
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.space.pairs import PairSpace
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Schema, Value
from butfor._core.space.variants import Variants
from butfor._core.verification.check import Check, judged

# Says why two rows may not be compared, or gives None if they may.
Unrelated = Callable[[Floats, Floats], str | None]

_SCORE_ROUNDING = 1e-4


def check_witnesses(
    claim: str, model: Model, witnesses: Sequence[Witness], unrelated: Unrelated
) -> Check:
    faults, pairs = {}, {}
    for number, witness in enumerate(witnesses, 1):
        try:
            pair = _row(model.schema, witness.a), _row(model.schema, witness.b)
        except InputError as error:
            faults[number] = f"is outside the domain: {str(error).rstrip('.')}"
            continue
        if why := unrelated(*pair):
            faults[number] = why
        else:
            pairs[number] = pair
    rows = np.array(list(pairs.values())).reshape(-1, len(model.schema.features))
    for number, (a, b) in zip(pairs, model.replay(rows).reshape(-1, 2), strict=True):
        witness = witnesses[number - 1]
        stated, actual = (
            (witness.decision_a, witness.decision_b),
            (model.decision(a), model.decision(b)),
        )
        if abs(a - b) <= model.rule.gap or not _same_decisions(model, stated, actual):
            faults[number] = f"is decided {abridge(actual)}, not {abridge(stated)}"
    named = [f"witness {number} {fault}" for number, fault in sorted(faults.items())]
    return judged(claim, named, f"{len(witnesses):,} replayed, with the decisions shown")


def as_variants(variants: Variants) -> Unrelated:
    """Return the test that two rows are one individual, but for protected and linked features."""

    def unrelated(a: Floats, b: Floats) -> str | None:
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        if others := set(np.flatnonzero(differs).tolist()) - set(variants.changed):
            return f"also differs in {abridge(variants.schema.names[i] for i in sorted(others))}"
        if not variants.admits(np.array([a, b])).all():
            return "breaks a constraint"
        links = list(variants.links)
        followed = variants.expand(a[None])[0][:, links]
        if links and not any(np.array_equal(each, b[links], equal_nan=True) for each in followed):
            return "does not follow the links"
        return None if differs[list(variants.protected)].any() else "changes no protected feature"

    return unrelated


def as_related(model: Model, relation: Relation) -> Unrelated:
    """Return the test that two rows are a pair of the relation, and differ in its direction."""
    if relation.plain:
        return as_variants(relation.variants)
    pairs = PairSpace(relation)

    def unrelated(a: Floats, b: Floats) -> str | None:
        if not pairs.relates(a, b):
            return "is not a pair that the question compares"
        first, second = model.replay(np.array([a, b]))[:, None]
        gains = relation.loss(first, second)[0] <= model.rule.gap < abs(first - second)[0]
        return "is no loss, which the one-way rule asks for" if gains else None

    return unrelated


def _row(schema: Schema, individual: dict[str, Value | None]) -> Floats:
    if odd := set(individual) ^ set(schema.names):
        raise InputError(f"it lacks or adds {abridge(sorted(odd))}.")
    return schema.row(individual)


def _same_decisions(model: Model, stated: Sequence[Value], actual: Sequence[Value]) -> bool:
    if not isinstance(model.rule, Tolerance):
        return list(stated) == list(actual)
    return all(
        isinstance(one, int | float)
        and math.isclose(one, float(other), rel_tol=_SCORE_ROUNDING, abs_tol=_SCORE_ROUNDING)
        for one, other in zip(stated, actual, strict=True)
    )
