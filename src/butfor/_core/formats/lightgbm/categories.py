"""Finds the columns to which LightGBM's lists of categories belong.

A file lists the values of each pandas category that the model was trained on, in the order of the
columns, and does not say which columns those were. They need not be the ones that it splits as
categories: an ordered category is split as a number, and a number can be declared a category.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from butfor._core.errors import InputError, abridge
from butfor._core.formats.inputs import Input, Inputs, Show, Shown
from butfor._core.space.schema import Value
from butfor._core.space.tables.spelling import Matcher

Listed = tuple[Value, ...]
# What speaks against a placement, most weighty first: values that do not fit, lists on features
# that the schema does not call categories, and columns that were not split as their lists suggest.
Cost = tuple[int, int, int]


@dataclass(frozen=True)
class _Trained:
    """The numbers that a column held in training: for a pandas category, its codes."""

    low: float
    high: float
    split_as_category: bool
    constant: bool = False  # then the file keeps no range

    @classmethod
    def of(cls, info: str, declared: bool) -> "_Trained":
        if info == "none":
            return cls(0, 0, declared, constant=True)
        numbers = [float(number) for number in info.strip("[]").split(":")]
        if info.startswith("["):
            return cls(numbers[0], numbers[1], False)
        return cls(0, max(0, *numbers), True)  # it leaves out rare codes, and has -1 for missing

    def could_hold(self, listed: Listed) -> bool:
        return self.low % 1 == self.high % 1 == 0 and 0 <= self.low <= self.high < len(listed)


@dataclass(frozen=True)
class _Placement:
    cost: Cost
    places: tuple[int, ...]
    changes: tuple[tuple[int, int], ...]  # each list that alters its column's numbers, and where
    rival: tuple[tuple[int, int], ...] | None = None  # the other changes of one that fits as well


def place_categories(
    plain: Inputs, lists: Sequence[Listed], infos: Sequence[str], declared: Collection[int]
) -> Inputs:
    """Return the inputs with their lists or, where the file cannot tell, a way to settle them."""
    trained = [_Trained.of(info, place in declared) for place, info in enumerate(infos)]
    first = _earliest(trained, lists)
    last = [len(trained) - 1 - place for place in _earliest(trained[::-1], lists[::-1])][::-1]
    if first == last:
        return replace(plain, columns=_with_lists(plain, first, lists))
    usual = [place for place, column in enumerate(trained) if column.split_as_category]
    guess = _with_lists(plain, usual, lists) if len(usual) == len(lists) else plain.columns
    return replace(plain, columns=guess, settle=partial(_settle, plain, lists, trained))


def _earliest(trained: Sequence[_Trained], lists: Sequence[Listed]) -> list[int]:
    columns = iter(enumerate(trained))
    places = [next((at for at, own in columns if own.could_hold(listed)), -1) for listed in lists]
    if -1 in places:
        raise InputError("is damaged: its pandas_categorical does not fit its feature_infos.")
    return places


def _with_lists(plain: Inputs, places: Sequence[int], lists: Sequence[Listed]) -> tuple[Input, ...]:
    columns = list(plain.columns)
    for place, listed in zip(places, lists, strict=True):
        columns[place] = replace(columns[place], known=listed, dtype="category")
    return tuple(columns)


def _settle(
    plain: Inputs, lists: Sequence[Listed], trained: Sequence[_Trained], show: Show
) -> tuple[Input, ...]:
    """Choose the placement that best fits the user's values, or refuse if two fit equally."""
    best = {0: _Placement((0, 0, 0), (), ())}  # for each count of lists that are placed so far
    for place, column in enumerate(trained):
        fitting = [
            count for count in best if count < len(lists) and column.could_hold(lists[count])
        ]
        if not fitting or (shown := show(place)) is None:
            continue
        # Each cost is counted against that of leaving the column a number.
        misfits = _misfits_as_number(column, shown)
        for count in sorted(fitting, reverse=True):
            before, listed = best[count], lists[count]
            change = ((count, place),) if _alters(listed, shown) else ()
            cost = (
                before.cost[0] + _misfits_as_category(column, listed, shown) - misfits,
                before.cost[1] + (not shown.is_category),
                before.cost[2] + (not column.split_as_category),
            )
            rival = None if before.rival is None else before.rival + change
            longer = _Placement(cost, (*before.places, place), before.changes + change, rival)
            best[count + 1] = _better(best.get(count + 1, longer), longer)
    if (found := best.get(len(lists))) is None:
        raise InputError(
            f"was trained on a category with the values {abridge(lists[max(best)], 6)}, and no "
            "column that it gets can be that one."
        )
    if found.rival is not None:
        disputed = sorted(set(found.changes) ^ set(found.rival))
        names = dict.fromkeys(plain.columns[place].name for _, place in disputed)
        raise InputError(
            f"was trained on a category with the values {abridge(lists[disputed[0][0]], 6)}, and "
            f"does not say whether that was {abridge(names)} or another column. Give a schema in "
            "which only the columns that were pandas categories are categories."
        )
    return _with_lists(plain, found.places, lists)


def _better(one: _Placement, other: _Placement) -> _Placement:
    """How a column is split is only a hint, so it never settles what would change a score."""
    winner, loser = sorted((one, other), key=lambda placement: placement.cost)
    if winner.cost[:2] < loser.cost[:2] or winner.rival is not None:
        return winner
    return replace(winner, rival=loser.changes if loser.changes != winner.changes else loser.rival)


def _misfits_as_number(column: _Trained, shown: Shown) -> int:
    if any(isinstance(value, str) for value in shown.values):
        return 2  # a schema can give text its index, but seldom does
    inside = (column.low <= float(value) <= column.high for value in shown.values)
    return not (column.constant or all(inside))


def _misfits_as_category(column: _Trained, listed: Listed, shown: Shown) -> int:
    matcher = Matcher(listed)
    known = [matcher.index(value) is not None for value in shown.values]
    worded = any(isinstance(value, str) for value in listed)
    unlike = worded != any(isinstance(value, str) for value in shown.values)
    ranged = not (column.split_as_category or column.constant)
    unused = ranged and (column.low, column.high) != (0, len(listed) - 1)
    return unused + (not all(known)) + (1 + unlike) * (not any(known))


def _alters(listed: Listed, shown: Shown) -> bool:
    """Tell whether a column's codes differ from the numbers that it would otherwise be sent as."""
    matcher = Matcher(listed)
    return any(
        matcher.index(value) != (index if isinstance(value, str) else value)
        for index, value in enumerate(shown.values)
    )
