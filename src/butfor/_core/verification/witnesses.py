"""Replays the witnesses of a report, and the pair that shows its largest change."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from butfor._core.errors import InputError, UnsupportedError, abridge
from butfor._core.fairness.explaining.largest_change import scored_example
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import Witness
from butfor._core.results.explanation import Explanation
from butfor._core.results.verify import Check
from butfor._core.search.climbing import climb
from butfor._core.space.pairs import PairSpace
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Schema, Value
from butfor._core.space.variants import Variants
from butfor._core.verification.check import faults_in, judged, pending, unchecked
from butfor._core.verification.request import Request

# Says why two rows may not be compared, or gives None if they may.
Unrelated = Callable[[Floats, Floats], str | None]

_SCORE_ROUNDING = 1e-4
_SHARE_TO_CLIMB = 0.1


def check_witnesses(claim: str, problem: Problem, witnesses: Sequence[Witness]) -> Check:
    model, unrelated = problem.model, _as_related(problem.model, problem.relation)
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
    fields = " ".join(f"{claim}.{name}" for name in ("a", "b", "decision_a", "decision_b"))
    return judged(claim, named, f"{len(witnesses):,} replayed, with the decisions shown", fields)


def check_rows_named(claim: str, problem: Problem, witnesses: Sequence[Witness]) -> Check:
    """Check that a witness which is said to be a row of the table is that row."""
    real = {number: w for number, w in enumerate(witnesses, 1) if w.row is not None}
    if real and problem.data is None:
        return pending(claim, "needs the table")
    schema, wanted = problem.model.schema, [witness.row or 0 for witness in real.values()]
    parts = problem.stream or [problem.data] if real and problem.data is not None else ()
    rows = {
        int(part.numbers[at]): part.rows[at]
        for part in parts
        for at in np.flatnonzero(np.isin(part.numbers, wanted))
    }

    def is_row(witness: Witness) -> bool:
        if (row := rows.get(witness.row or 0)) is None:
            return False
        # A row that is none of its own variants, or whose score is not an extreme, has a stand-in.
        itself = problem.variants.position(row[None])[0] >= 0 and not problem.model.rule.gap
        free = () if itself else [schema.names[index] for index in problem.variants.changed]
        person = schema.individual(row).items()
        sides = (witness.a, witness.b)
        return any(all(side.get(k) == v or k in free for k, v in person) for side in sides)

    faults = [f"witness {n} is not row {w.row:,}" for n, w in real.items() if not is_row(w)]
    return judged(claim, faults, f"{len(real):,} are the rows that they name")


def check_largest_change(
    request: Request, problem: Problem, explanation: Explanation | None
) -> Iterator[Check]:
    """Replay the example, and try to climb past the limit. That can refute it, and not prove it."""
    claim, model = "explanation.largest_change", problem.model
    if explanation is None or (change := explanation.largest_change) is None:
        yield judged(claim, [], "claims nothing", claim if explanation else "explanation")
        return
    faults, found = list[str](), 0.0
    try:
        if example := change.example:
            pair = Pair(_row(model.schema, example.a), _row(model.schema, example.b))
            faults += filter(None, [_as_variants(problem.variants)(pair.a, pair.b)])
            again = scored_example(model, pair)
            stated, actual = ((shown.score_a, shown.score_b) for shown in (example, again))
            faults += [f"scores {actual}"] * (not _close(stated, actual))
            found = abs(example.score_b - example.score_a)
        faults += faults_in(change.found, found, "found")
        if change.upper is not None:
            rows = (
                np.empty((0, len(model.schema.features)))
                if problem.data is None
                else problem.data.rows
            )
            best = climb(
                model, problem.variants, rows, request.budget.portion(_SHARE_TO_CLIMB), 1
            ).pair
            climbed = scored_example(model, best) if best else None
            most = max(found, abs(climbed.score_b - climbed.score_a) if climbed else 0.0)
            if most > change.upper * (1 + 1e-6) or not model.is_open:
                faults.append(f"upper is {change.upper:g}, but the score moves by {most:g}")
    except (InputError, UnsupportedError) as error:
        faults.append(str(error).rstrip("."))
    yield judged(claim, faults, "its example was replayed", f"{claim}.found {claim}.example")
    yield unchecked(f"{claim}.upper", "was only tested by a new search")


def _as_variants(variants: Variants) -> Unrelated:
    """Return the test that two rows are one individual, but for protected and linked features."""

    def unrelated(a: Floats, b: Floats) -> str | None:
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        if others := set(np.flatnonzero(differs).tolist()) - set(variants.changed):
            return f"also differs in {abridge(variants.schema.names[i] for i in sorted(others))}"
        if not variants.admits(np.array([a, b])).all():
            return "breaks a constraint"
        links = list(variants.links)
        followed = variants.expand(a[None])[0][:, links]
        if links and not any(np.array_equal(codes, b[links], equal_nan=True) for codes in followed):
            return "does not follow the links"
        return None if differs[list(variants.protected)].any() else "changes no protected feature"

    return unrelated


def _as_related(model: Model, relation: Relation) -> Unrelated:
    """Return the test that two rows are a pair of the relation, and differ in its direction."""
    if relation.plain:
        return _as_variants(relation.variants)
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
    return _close(stated, actual) if isinstance(model.rule, Tolerance) else [*stated] == [*actual]


def _close(stated: Sequence[Value], actual: Sequence[Value]) -> bool:
    return all(
        isinstance(one, int | float)
        and math.isclose(one, float(other), rel_tol=_SCORE_ROUNDING, abs_tol=_SCORE_ROUNDING)
        for one, other in zip(stated, actual, strict=True)
    )
