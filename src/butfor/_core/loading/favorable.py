"""Which decision people want. Taking the wrong class turns every group figure upside down."""

import re
from collections.abc import Iterable, Sequence

from butfor._core.errors import InputError, suggest
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.groups.options import Values
from butfor._core.space.schema import Value
from butfor._core.space.tables.spelling import Matcher, fold, value_key

_WANTED = re.compile(
    r"(approv|accept|admit|grant|hir|eligib|qualif|pass|select|favou?rabl)\w*|good"
)
_UNWANTED = re.compile(r"(den[iy]|reject|declin|refus|fail|ineligib|unfavou?rabl)\w*|bad")
# Where the label is one of these, "yes" and 1 are bad news.
_HARM = re.compile(r"default|fraud|risk|recid|churn|delinq|den[iy]|reject|bad|late|arrest")
_BAD_NEWS = re.compile(
    r"declin|refus|fail|flag|adverse|ineligib|disqualif|\bnot?\b|\bun\w+(ed|ful)\b|readmi|cost"
    r"|died|death|mortal|disease|overdue|past.?due|charged?.?off|writ(e|ten).?off|bankrupt|foreclos|evict"
    r"|violat|violen|crim|convict|reoffen|detain|suspen|terminat|attrition|drop.?out|spam|toxic"
)
_GOOD_NEWS = re.compile(r"repa[iy]|paid|success|worthy")


def find_favorable(model: Model, stated: Values | None) -> tuple[int, ...]:
    """Return the favorable outcomes: as stated, or as the names of the classes make plain."""
    if isinstance(model.rule, Tolerance) or not model.classes:
        return ()
    if stated is None:
        found = [favorable_by_name(model.classes, model.schema.decision.label)]
    elif len(values := _several(stated, model.classes)) == 1:
        found = [_stated(model, values[0], absent_ok=len(model.classes) < 2)]
    else:  # an opaque model may not have given each of its classes yet
        found = [_stated(model, value, absent_ok=not model.named_classes) for value in values]
    return tuple(dict.fromkeys(index for index in found if index is not None))


def _several(stated: Values, classes: Sequence[Value]) -> list[Value]:
    if isinstance(stated, str):
        whole = Matcher(classes).index(stated) is not None
        return [stated] if whole else [part.strip() for part in stated.split(",")]
    return list(stated) if isinstance(stated, Iterable) else [stated]


def unmet_favorable(model: Model, stated: Values | None) -> list[Value]:
    """Return those of several stated classes that an opaque model has never given."""
    values = [] if stated is None else _several(stated, model.classes)
    return [v for v in values if len(values) > 1 and _stated(model, v, absent_ok=True) is None]


def _stated(model: Model, stated: Value, absent_ok: bool) -> int | None:
    if (index := Matcher(model.classes).index(stated)) is not None:
        return index
    named = model.schema.decision.classes
    if (
        model.classes == tuple(range(len(named)))
        and (at := Matcher(named).index(stated)) is not None
    ):
        return at
    if absent_ok:
        return None  # an opaque model that has given only other classes so far
    raise InputError(
        f"{model.name}: has no class {stated!r} to favor. "
        f"{suggest(str(stated), map(str, model.classes))}"
    )


def sounds_harmful(column: str) -> bool:
    """Tell whether "yes" or a high number in a column of this name may be bad news."""
    name = fold(column).replace("_", " ")
    return bool(_HARM.search(name) or _BAD_NEWS.search(name))


def sounds_wanted(column: str) -> bool:
    name = fold(column)
    return bool(_WANTED.search(name) or _GOOD_NEWS.search(name)) and not sounds_harmful(column)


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
    if sounds_harmful(label or ""):
        return None
    keys = [value_key(name) for name in names]
    for no, yes in ((0.0, 1.0), (-1.0, 1.0), ("no", "yes"), ("n", "y")):
        if set(keys) == {no, yes}:
            return keys.index(yes)
    signs = [name[:1] for name in names]
    return signs.index(">") if sorted(signs) == ["<", ">"] else None
