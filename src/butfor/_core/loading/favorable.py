"""Which decision people want. Taking the wrong class turns every group figure upside down."""

import re
from collections.abc import Sequence

from butfor._core.errors import InputError, suggest
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.space.schema import Value
from butfor._core.space.tables.spelling import Matcher, fold, value_key

_WANTED = re.compile(
    r"(approv|accept|admit|grant|hir|eligib|qualif|pass|select|favou?rabl)\w*|good"
)
_UNWANTED = re.compile(r"(den[iy]|reject|declin|refus|fail|ineligib|unfavou?rabl)\w*|bad")
# Where the label is one of these, "yes" and 1 are bad news.
_HARM = re.compile(r"default|fraud|risk|recid|churn|delinq|den[iy]|reject|bad|late|arrest")


def find_favorable(model: Model, stated: Value | None) -> int | None:
    """Return the favorable outcome: as stated, or as the names of the classes make plain."""
    if isinstance(model.rule, Tolerance) or not model.classes:
        return None
    if stated is None:
        return favorable_by_name(model.classes, model.schema.decision.label)
    if (index := Matcher(model.classes).index(stated)) is not None:
        return index
    named = model.schema.decision.classes
    if (
        model.classes == tuple(range(len(named)))
        and (at := Matcher(named).index(stated)) is not None
    ):
        return at
    if len(model.classes) < 2:
        return None  # an opaque model that has given only its other class so far
    raise InputError(
        f"{model.name}: has no class {stated!r} to favor. "
        f"{suggest(str(stated), map(str, model.classes))}"
    )


def names_an_outcome(column: str) -> bool:
    """Tell whether a column is named as a label is: approved, defaulted, class."""
    name = fold(column)
    plain = name in ("class", "decision", "result")
    return plain or any(words.match(name) for words in (_WANTED, _UNWANTED, _HARM))


def favorable_by_name(classes: Sequence[Value], label: str | None) -> int | None:
    """Return the class that its name shows to be wanted, or None where that is unclear."""
    names = [fold(str(name)) for name in classes]
    wanted = [index for index, name in enumerate(names) if _WANTED.fullmatch(name)]
    if len(wanted) == 1:
        return wanted[0]
    if len(names) != 2:
        return None
    unwanted = [index for index, name in enumerate(names) if _UNWANTED.fullmatch(name)]
    if len(unwanted) == 1:
        return 1 - unwanted[0]
    if _HARM.search(fold(label or "")):
        return None
    keys = [value_key(name) for name in names]
    for no, yes in ((0.0, 1.0), (-1.0, 1.0), ("no", "yes"), ("n", "y")):
        if set(keys) == {no, yes}:
            return keys.index(yes)
    signs = [name[:1] for name in names]
    return signs.index(">") if sorted(signs) == ["<", ">"] else None
