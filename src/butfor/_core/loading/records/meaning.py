"""Which decisions, scores and labels are the good ones. A wrong guess turns every figure around."""

import re
from collections.abc import Collection, Sequence

from butfor._core.errors import InputError, abridge, option, suggest
from butfor._core.groups.options import Values, readings
from butfor._core.loading.favorable import favorable_by_name, sounds_harmful, sounds_wanted
from butfor._core.loading.records.columns import outcome_key
from butfor._core.space.tables.spelling import fold, truth

_YES_AND_NO: set[str | float] = {0.0, 1.0}
_PARTICIPLE = re.compile(r"[a-z]{3,}ed")
_PRICE = re.compile(r"\b(apr|price|premium|fee|cost|interest|rate|spread|markup|pd|rank)s?\b")


def stated_among(stated: Values, values: Sequence[str], column: str, argument: str) -> set[int]:
    """Find the values that an argument names: one, or several with commas between them."""
    places = {outcome_key(value): place for place, value in enumerate(values)}
    texts = readings(stated)
    if isinstance(stated, str) and outcome_key(stated) in places:
        return {places[outcome_key(stated)]}
    texts = texts[1:] if isinstance(stated, str) and len(texts) > 1 else texts
    for text in texts:
        only_the_other = len(values) == 1 and {truth(text), truth(values[0])} == {True, False}
        if outcome_key(text) not in places and not only_the_other:
            raise InputError(
                f"{option(argument)}: column {column!r} has no value {text!r}. "
                f"{suggest(text, values)}"
            )
    return {places[key] for key in map(outcome_key, texts) if key in places}


def _plainly_good(values: Sequence[str], column: str) -> set[int] | None:
    truths = [truth(value) for value in values]
    if None in truths:
        found = favorable_by_name(values, "risk" if sounds_harmful(column) else None)
        return None if found is None else {found}
    return None if sounds_harmful(column) else {at for at, holds in enumerate(truths) if holds}


def favorable_decisions(stated: Values | None, classes: Sequence[str], column: str) -> set[int]:
    if stated is not None:
        return stated_among(stated, classes, column, "favorable")
    if (found := _plainly_good(classes, column)) is None:
        raise InputError(
            f"It is unclear which of {abridge(sorted(classes))} in column {column!r} people want. "
            f"Name it with {option('favorable')}, or several with commas between them."
        )
    return found


def favorable_labels(
    stated: Values | None,
    labels: Sequence[str],
    column: str,
    classes: Sequence[str],
    favorable: Collection[int],
) -> set[int]:
    """A label that is not stated must be in the decision's own terms. A score has no `classes`."""
    if stated is not None:
        return stated_among(stated, labels, column, "favorable_label")
    advice = f"Name the label that deserves a favorable decision with {option('favorable_label')}."
    if not classes:
        if (found := _plainly_good(labels, column)) is None:
            raise InputError(
                f"It is unclear which of {abridge(sorted(labels))} in column {column!r} is the "
                f"good outcome. {advice}"
            )
        return found
    keys, good = set(map(outcome_key, classes)), {outcome_key(classes[at]) for at in favorable}
    if keys < _YES_AND_NO:  # everyone got the same one of yes and no
        keys, good = _YES_AND_NO, good or _YES_AND_NO - keys
    if odd := sorted(label for label in labels if outcome_key(label) not in keys):
        raise InputError(
            f"The label does not fit the decision: column {column!r} has {abridge(odd, 5)}, and "
            f"the decisions are {abridge(sorted(classes))}. {advice}"
        )
    if keys == _YES_AND_NO and (
        sounds_harmful(column) if good == {1.0} else sounds_wanted(column) and good == {0.0}
    ):
        raise InputError(
            f"The label does not fit the decision: the favorable decision is {min(good):g}, which "
            f"in column {column!r} seems to be the bad outcome. {advice}"
        )
    return {at for at, label in enumerate(labels) if outcome_key(label) in good}


def low_may_be_better(score: str) -> bool:
    return sounds_harmful(score) or bool(_PRICE.search(re.sub(r"[\W_]", " ", fold(score))))


def word_for(favorable: Sequence[str], column: str | None, otherwise: str) -> str:
    """Take the user's own word, such as "hired", from the favorable class or from its column."""
    names = [*favorable, column or ""] if all(map(truth, favorable)) else [*favorable]
    words = [fold(name) for name in names if _PARTICIPLE.fullmatch(fold(name))]
    return words[0] if words and len(favorable) == 1 else otherwise
