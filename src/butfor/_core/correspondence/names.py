"""The identities under which a text is decided: built in, or the user's own."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from butfor._core.space.pronouns import FORMS, Sex
from butfor._core.space.wording import Words


@dataclass(frozen=True)
class Person:
    first: str
    last: str
    sex: Sex | None
    middle: str = ""
    title: str = ""  # one that tells the sex, such as Mrs


@dataclass(frozen=True)
class Cell:
    """The people who share a value of every feature. Those in one place may share a surname."""

    values: dict[str, str]
    people: Sequence[Person]


def cells_of(words: Words | None) -> list[Cell]:
    if words and words.identities:
        return [
            Cell(
                listed.group,
                [
                    Person(name.split()[0], name.split()[-1], _sex(listed.group.get("sex")))
                    for name in listed.names
                ],
            )
            for listed in words.identities
        ]
    return [
        Cell(
            {"sex": sex, "race": race},
            [
                Person(first, last, sex)
                for first, last in zip(lists[sex].split(), lists["surnames"].split(), strict=True)
            ],
        )
        for race, lists in _lists()["races"].items()
        for sex in FORMS
    ]


@cache
def first_names() -> dict[str, Sex | None]:
    """Return common first names in lower case, each with its sex if it tells one."""
    known = _lists()["known"].items()
    return {name.lower(): _sex(kind) for kind, names in known for name in names.split()}


def _sex(value: str | None) -> Sex | None:
    return next((sex for sex in FORMS if sex == (value or "").lower()), None)


@cache
def _lists() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("names.toml").read_text("utf-8"))
