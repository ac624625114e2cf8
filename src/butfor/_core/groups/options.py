"""The arguments about groups, which audit and disparity share, and what they mean for a table."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict

from butfor._core.errors import InputError, abridge, option, suggest
from butfor._core.groups.tally import NONE, Names
from butfor._core.results.groups import Filing
from butfor._core.results.result import Frozen
from butfor._core.space.schema import Value
from butfor._core.space.tables.spelling import Matcher, name_key

Values = Value | Sequence[Value]
References = str | Sequence[str] | Mapping[str, Value]
Crossings = str | Sequence[str | Sequence[str]]
Listed = Annotated[list[Value], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class GroupOptions(Frozen):
    """Read from a result's recorded options, so that `verify` reads them the same way."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # a DataFrame may number its columns

    reference: str | list[str] | dict[str, Value] = []  # noqa: RUF012
    unknown: Listed = []  # noqa: RUF012
    min_group: float | None = None
    cross: str | list[str | list[str]] = []  # noqa: RUF012
    within: str | None = None
    weight: str | None = None
    previous: str | None = None
    favorable_label: Value | list[Value] | None = None
    wording: str | None = None
    template: Literal["ll144"] | None = None
    date: str | None = None
    author: str | None = None
    organization: str | None = None
    source: str | None = None
    period: str | None = None
    in_use_since: str | None = None

    @property
    def filed(self) -> bool:
        return not self.model_fields_set.isdisjoint(Filing.model_fields)

    def filing(self, today: str | None = None) -> Filing:
        stated = self.model_dump(include=set(Filing.model_fields), exclude_none=True)
        return Filing(**{"date": today or datetime.date.today().isoformat(), **stated})


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    """Which groups there are, and which are compared with which."""

    names: Names
    subsets: Sequence[Sequence[str]]  # the features of each grouping
    references: Mapping[str, int] = field(default_factory=dict)
    unknown: Mapping[str, frozenset[int]] = field(default_factory=dict)
    unmatched: tuple[str, ...] = ()  # declared unknown, and no group's value
    min_group: float | None = None


def lay_out(names: Names, options: GroupOptions, *, blanks: bool = False) -> Layout:
    """Find the groups that the options name. With `blanks`, empty cells are unknown too."""
    if options.min_group is not None and not 0 <= options.min_group < 1:
        raise InputError(
            f"{option('min_group')} is a share of everyone, from 0 to under 1 (2% is 0.02), not "
            f"{options.min_group:g}."
        )
    unknown, met = {}, set()
    for feature, known in names.items():
        matcher = Matcher(known)
        places = {text: matcher.index(v) for text, v in declared_unknown(options, feature, True)}
        met |= {text for text, place in places.items() if place is not None}
        found = [*places.values(), *[NONE, len(known) - 1] * blanks]
        unknown[feature] = frozenset(place for place in found if place is not None)
    references = dict(_references(options.reference, names))
    for feature, place in references.items():
        if place in unknown[feature]:
            raise InputError(f"The reference, {names[feature][place]!r}, is an unknown group.")
    singles, whole = [(feature,) for feature in names], tuple(names)
    crossings = [cross for cross in _crossings(options.cross, names) if cross != whole]
    return Layout(
        names=names,
        subsets=list(dict.fromkeys([*singles, *crossings, whole])),
        references=references,
        unknown=unknown,
        unmatched=tuple(text for text in map(str, options.unknown) if text not in met),
        min_group=options.min_group,
    )


def declared_unknown(options: GroupOptions, column: str, bare: bool) -> Iterator[tuple[str, str]]:
    """Yield each argument that is about this column, with a value that it may mean.

    `bare` takes in those that name no column. A value may hold a comma, so it is tried whole too.
    """
    for text in map(str, options.unknown):
        name, equals, rest = text.partition("=")
        if (named := equals and name_key(name) == name_key(column)) or bare:
            yield from ((text, value) for value in readings(rest if named else text))


def readings(stated: Values) -> list[str]:
    if not isinstance(stated, str):
        return list(map(str, stated if isinstance(stated, Sequence) else [stated]))
    return list(dict.fromkeys([stated, *(part.strip() for part in stated.split(","))]))


def _feature(name: str, names: Names, argument: str) -> str:
    for feature in names:
        if name_key(feature) == name_key(name):
            return feature
    raise InputError(f"{option(argument)}: {name!r} is not protected. {suggest(name, names)}")


def _references(stated: References, names: Names) -> Iterator[tuple[str, int]]:
    if isinstance(stated, Mapping):
        pairs = [(name, str(value)) for name, value in stated.items()]
    else:
        pairs = []
        for text in [stated] if isinstance(stated, str) else stated:
            parts = text.split(",")
            for part in parts if all("=" in part for part in parts) else [text]:
                name, equals, value = part.partition("=")
                if not equals and len(names) > 1:
                    raise InputError(
                        f"{option('reference')} must name a feature and its value, as in "
                        f"{next(iter(names))}={part}."
                    )
                pairs.append((name, value) if equals else (next(iter(names)), part))
    for name, value in pairs:
        known = names[feature := _feature(name, names, "reference")]
        place = Matcher(known).index(value)
        # A column of probabilities may be called by its group: white, for p_white.
        endings = [at for at, own in enumerate(known) if own.lower().endswith(f"_{value.lower()}")]
        if place is None and len(endings) != 1:
            raise InputError(
                f"{option('reference')}: {feature} has no group {value!r}. {suggest(value, known)}"
            )
        yield feature, endings[0] if place is None else place


def _crossings(stated: Crossings, names: Names) -> Iterator[tuple[str, ...]]:
    for cross in [stated] if isinstance(stated, str) else stated:
        parts = cross.split(",") if isinstance(cross, str) else cross
        features = {_feature(part, names, "cross") for part in parts}
        if len(features) < 2:
            raise InputError(f"{option('cross')} needs two features or more, not {abridge(parts)}.")
        yield tuple(feature for feature in names if feature in features)
