"""Checks that a model is what butfor takes it for, since replay cannot catch a false "fair"."""

import math

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.graph import Tensor
from butfor._core.graph.model import Model
from butfor._core.loading.problem import Loaded, Problem
from butfor._core.space import sampling
from butfor._core.space.schema import Floats, Rows
from butfor._core.space.tables.read import FRAME
from butfor._core.space.tables.spelling import other_spellings

_ROWS_TO_COMPARE = 4_096  # variants included; half from the table, half from the domain
# Scores that agree this closely, as a share of their size, differ by rounding alone.
_ROUNDING = 1e-3
_STRAY_TIES = 2
_PEOPLE_TO_REWORD = (20, 200)  # and between these, one for each 100 calls that were made before
_FEW_GROUPS = 12


def compare_with_library(problem: Loaded, seed: int) -> str | None:
    """Describe a row on which the graph and the model's own library disagree, if there is one."""
    model = problem.model
    if not model.is_open or model.library is None:
        return None
    versions = problem.alike(np.empty((0, len(model.schema.features)))).shape[1]
    rng = np.random.default_rng(seed)
    count = max(4, _ROWS_TO_COMPARE // (2 * versions))
    people = [sampling.uniform(model.schema, count, rng)]
    if problem.data is not None:
        real = problem.data.rows
        people.append(real[rng.choice(len(real), min(count, len(real)), replace=False)])
    rows = problem.alike(np.concatenate(people)).reshape(-1, len(model.schema.features))
    ours = model.predict(rows)
    assert ours.scores is not None
    theirs = np.asarray(model.library.scores(rows)).reshape(len(rows), -1)
    slack = _ROUNDING * max(1.0, float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0)))
    wrong = ~np.isclose(ours.scores, theirs, rtol=0, atol=slack, equal_nan=True).all(axis=1)
    scored_alike = not wrong.any()
    if scored_alike and not isinstance(model.rule, Tolerance):
        wrong = ours.outcomes != model.replay(rows)
        # A sum in another order now and then tips a row that is all but tied, and the certifiers
        # leave such rows undecided. More of them mean that ties are decided otherwise, and one from
        # the table would be miscounted.
        made_up = not wrong[count * versions :].any()
        near = (_leads(model, theirs[wrong]) <= slack).all()
        wrong &= not (made_up and near and wrong.sum() <= _STRAY_TIES)
    if not wrong.any():
        return None
    first = int(wrong.argmax())
    mine, its = ours.scores[first, -1], theirs[first, -1]
    return (
        f"butfor's reading of the model disagrees with {model.library.name} on {wrong.sum():,} of "
        f"{len(rows):,} rows, such as {model.schema.individual(rows[first])}, which scores "
        + (
            f"{its:.6g} and is decided otherwise"
            if scored_alike
            else f"{mine:.6g} against {its:.6g}"
        )
    )


def _leads(model: Model, scores: Tensor) -> Tensor:
    """Return how far each row is from a tie."""
    if isinstance(model.rule, Threshold):
        return np.asarray(np.abs(scores[:, -1] - model.rule.cut))
    return np.diff(np.sort(scores, axis=1)[:, -2:])[:, 0]


def is_noisy(model: Model, rows: Rows, seed: int) -> bool:
    """Tell whether the model decides the same rows in two ways. It costs two calls for each row.

    A seeded random model, or one that ranks its batch, repeats itself exactly on the same batch. So
    the second time they come shuffled, and in two batches that part them by their first outcome.
    """
    if model.is_open:
        return False
    first = model.decide(rows)
    order = np.lexsort([np.random.default_rng(seed).random(len(rows)), first])
    first = first[order]
    second = np.concatenate([model.decide(rows[part]) for part in np.array_split(order, 2)])
    rounding = 1e-6 * np.abs(first) if isinstance(model.rule, Tolerance) else 0
    return bool((np.abs(first - second) > model.rule.gap / 10 + rounding).any())


def doubt_spelling(problem: Problem, seed: int) -> str | None:
    """Doubt an opaque model whose answers never move with a protected column.

    To a model that knows its values in another spelling, they are all the same unknown one. If its
    answers do move under a likely other spelling, InputError names that.
    """
    model, data, doubted = problem.model, problem.data, []
    rng = np.random.default_rng(seed)
    count = int(np.clip(model.calls // 100, *_PEOPLE_TO_REWORD))
    people = sampling.uniform(model.schema, count, rng)
    people = people if data is None or not len(data) else rng.choice(data.rows, count)
    for index, respelled in () if model.is_open else problem.respelled.items():
        feature = model.schema.features[index]
        worded = str in map(type, feature.values)
        from_file = data is not None and data.origin != FRAME  # which does not say 1 from "1"
        if not (
            feature.input and (worded or from_file) and (feature.size or math.inf) <= _FEW_GROUPS
        ):
            continue
        codes = np.arange(feature.low, feature.high + 1)
        if _moves(model, people, index, codes):
            continue
        values = [feature.value(code) for code in codes]
        for other in other_spellings(values):
            try:
                moves = _moves(tried := respelled(other), people, index, codes - codes[0])
            except InputError:
                break  # a model that refuses what it does not know knows these
            model.log.rows += tried.calls
            if moves:
                raise InputError(
                    f"{model.name}: answers the same for {abridge(values)} in {feature.name!r}, "
                    f"but not for {abridge(other)}. Give a schema with the model's own spelling."
                )
        else:
            doubted += [feature.name] * worded
    if not doubted:
        return None
    return (
        f"No answer changed with {abridge(doubted)}. If the model does use that, it may know the "
        "values in another spelling, which a schema must then list."
    )


def _moves(model: Model, people: Rows, index: int, codes: Floats) -> bool:
    rows = np.repeat(people, len(codes), axis=0)
    rows[:, index] = np.tile(codes, len(people))
    answers = model.predict(rows)
    found = answers.outcomes if answers.scores is None else answers.scores
    by_person = found.reshape(len(people), len(codes), -1)
    return not np.allclose(by_person, by_person[:, :1], rtol=1e-6, atol=0)
