"""Checks that a model is what butfor takes it for, since replay cannot catch a false "fair"."""

import numpy as np

from butfor._core.errors import abridge
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.graph import Tensor
from butfor._core.graph.model import GraphModel, Model
from butfor._core.loading.subject import Subject
from butfor._core.space import sampling
from butfor._core.space.schema import Rows

_ROWS_TO_COMPARE = 4_096  # variants included; half from the table, half from the domain
# Scores that agree this closely, as a share of their size, differ by rounding alone.
_ROUNDING = 1e-3
_STRAY_TIES = 2
_ROWS_TO_REWORD = 200


def compare_with_library(subject: Subject, seed: int) -> str | None:
    """Describe a row on which the graph and the model's own library disagree, if there is one."""
    model, variants = subject.model, subject.variants
    if not isinstance(model, GraphModel) or model.library is None:
        return None
    rng = np.random.default_rng(seed)
    count = max(4, _ROWS_TO_COMPARE // (2 * len(variants)))
    people = [sampling.uniform(model.schema, count, rng)]
    if subject.data is not None:
        real = subject.data.rows
        people.append(real[rng.choice(len(real), min(count, len(real)), replace=False)])
    rows = variants.expand(np.concatenate(people)).reshape(-1, len(model.schema.features))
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
        made_up = not wrong[count * len(variants) :].any()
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
    if isinstance(model, GraphModel):
        return False
    first = model.decide(rows)
    order = np.lexsort([np.random.default_rng(seed).random(len(rows)), first])
    first = first[order]
    second = np.concatenate([model.decide(rows[part]) for part in np.array_split(order, 2)])
    rounding = 1e-6 * np.abs(first) if isinstance(model.rule, Tolerance) else 0
    return bool((np.abs(first - second) > model.rule.gap / 10 + rounding).any())


def doubt_spelling(subject: Subject, seed: int) -> str | None:
    """Warn of an opaque model that answers the same whatever its columns of text hold.

    An encoder makes zeros of a value that it knows in another spelling, and so looks fair.
    """
    model, features = subject.model, subject.model.schema.features
    texts = [i for i, f in enumerate(features) if f.input and str in map(type, f.values)]
    others = set(texts) - set(subject.variants.changed)  # which a fair model would still heed
    if isinstance(model, GraphModel) or not others or others == set(texts):
        return None
    random = np.random.default_rng(seed)
    drawn = sampling.uniform(model.schema, _ROWS_TO_REWORD, random)
    rows = sampling.uniform(model.schema, _ROWS_TO_REWORD, random)
    if subject.data is not None:
        rows = random.choice(subject.data.rows, _ROWS_TO_REWORD)
    reworded = rows.copy()
    reworded[:, texts] = drawn[:, texts]
    answers = model.predict(np.concatenate([rows, reworded]))
    before, after = np.split(answers.outcomes if answers.scores is None else answers.scores, 2)
    if not np.array_equal(before, after):
        return None
    return (
        f"No answer changed with any of {abridge((features[i].name for i in texts), 6)}. The model "
        "may know their values in another spelling, such as with a leading space. If so, list them "
        "that way in a schema."
    )
