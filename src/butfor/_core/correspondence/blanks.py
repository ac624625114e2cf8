"""A text with blanks where it tells who its subject is, which any person can fill."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from butfor._core.correspondence.names import Person, first_names
from butfor._core.correspondence.subject import (
    PLACEHOLDER,
    TITLE,
    TITLES,
    Subject,
    find_subject,
    others,
)
from butfor._core.space.pronouns import FORMS, PRONOUN, SEX_OF, pronoun, role_at

_SPACES = str.maketrans("\xa0\u202f\u2009\r", "    ")  # as pasted from a PDF or saved on Windows
_ADDRESS = re.compile(
    r"(?<![\w.+-])[\w.+-]+(?=@\w)|(?<=/)[\w.-]+|(?<![\w.])@\w+|\b[\w-]{1,63}(?=\.(com|io|dev|me)\b)"
)
_NOUNS = [
    pair.split("/")
    for pair in [
        "woman/man",
        "female/male",
        "girl/boy",
        "lady/gentleman",
        "mother/father",
        "wife/husband",
        "daughter/son",
        "actress/actor",
        "waitress/waiter",
        "saleswoman/salesman",
        "businesswoman/businessman",
        "chairwoman/chairman",
        "f/m",
    ]
]
_SELF_DESCRIBED = re.compile(
    r"(?i)(?:\b(?:is|am|as|was|I['’]m) an?(?: [\w-]+){0,2}? |\d\d-year-old "
    r"|\b(?:sex|gender)\W{0,2}:\W{0,4})"
    rf"({'|'.join(noun for pair in _NOUNS for noun in pair)})(?![\w'’.-]\w|\w)"
)
_GENERIC = re.compile(r"(?i)\b(he|his|him|himself|she|her|hers|herself)(?: or |/)(\w+)|\bs/he\b")
_BOTH_FORMS = re.compile(r"(?i)\b(she/her(/hers)?|he/him(/his)?)\b")


@dataclass(frozen=True)
class Blank:
    start: int
    end: int
    fill: Callable[[Person], str]
    is_name: bool = False


@dataclass(frozen=True)
class Form:
    text: str
    person: Person
    blanks: tuple[Blank, ...]
    left_alone: int  # pronouns that seem to be other people's

    @classmethod
    def of(cls, given: str) -> "Form":
        text = given.translate(_SPACES)
        subject, blanks = find_subject(text), list[Blank]()
        pronouns = list(_pronouns(text, subject))
        found = [
            *_placeholders(text),
            *_addresses(text, subject.person),
            *_names(text, subject.person),
        ]
        found += [*_nouns(text, subject), *filter(None, pronouns)]
        for blank in sorted(found, key=lambda blank: blank.start):
            if not blanks or blank.start >= blanks[-1].end:
                blanks.append(blank)
        return cls(given, subject.person, tuple(blanks), pronouns.count(None))

    @property
    def named(self) -> bool:
        return any(blank.is_name for blank in self.blanks)

    def filled(self, person: Person) -> str:
        parts, done = [], 0
        for blank in self.blanks:
            parts += [self.text[done : blank.start], blank.fill(person)]
            done = blank.end
        return "".join([*parts, self.text[done:]])


def _blank(
    span: tuple[int, int], old: str, new: Callable[[Person], str], name: bool = False
) -> Blank:
    """Make a blank whose words take the letter case of those that they replace."""

    def fill(person: Person) -> str:
        if not (word := new(person)):
            return old
        if old.isupper() and len(old) > 1:
            return word.upper()
        return word.lower() if old.islower() and " " not in old else word[0].upper() + word[1:]

    return Blank(*span, fill, name)


def _by_sex(pair: Sequence[str]) -> Callable[[Person], str]:
    return lambda person: {"female": pair[0], "male": pair[1], None: ""}[person.sex]


def _title(person: Person) -> str:
    return person.title or _by_sex(("Ms", "Mr"))(person)


def _covered(matches: Iterable[re.Match[str]]) -> set[int]:
    return {place for found in matches for place in range(*found.span())}


def _plain(name: str) -> str:
    """Return a name as an e-mail address spells it."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name).lower())


_FILLS: dict[str, Callable[[Person], str]] = {
    "name": lambda person: f"{person.first} {person.last}",
    "first": lambda person: person.first,
    "last": lambda person: person.last,
    "email": lambda person: f"{_plain(person.first)}.{_plain(person.last)}@example.com",
    "title": lambda person: _title(person) or "Mx",
}


def _placeholders(text: str) -> Iterator[Blank]:
    for found in PLACEHOLDER.finditer(text):
        yield Blank(*found.span(), _FILLS[found[1].lower()], found[1].lower() != "title")
    for found in re.finditer(rf"\b({TITLE})\.? (?i:\{{name\}}|\{{last\}})", text):
        if TITLES[found[1].lower()]:
            yield _blank(found.span(1), found[1], _title)


def _names(text: str, own: Person) -> Iterator[Blank]:
    first, last, initial = (re.escape(n) or "(?!)" for n in (own.first, own.last, own.first[:1]))
    middle = rf"{re.escape(own.middle)}|[A-Z]\.?" if own.middle else r"[A-Z]\.?"
    mention = re.compile(
        rf"(?<![\w@/-])(?:(?P<title>{TITLE})\.? )?(?=[^\Wa-z])"
        rf"(?:(?P<first>(?i:{first}))(?:(?: (?P<middle>{middle}))? (?P<last>(?i:{last})))?"
        rf"|(?:(?P<initial>{initial})\. )?(?P<alone>(?i:{last})))(?![\w@])"
    )
    taken = _covered(others(text, own))
    fills: dict[str, Callable[[Person], str]] = {
        **_FILLS,
        "alone": _FILLS["last"],
        "initial": lambda person: person.first[:1],
        # A middle name would give the sex away, and its initial does not.
        "middle": lambda person: person.middle or f"{own.middle[:1]}.",
    }
    for found in mention.finditer(text):
        stated = TITLES.get((found["title"] or "").lower())
        if not found["last"] and (
            found.end() - 1 in taken
            or re.match(r" [A-Z][a-z]", text[found.end() : found.end() + 3])  # Walsh University
            or (stated and own.sex not in (None, stated))
        ):
            continue
        for part, old in found.groupdict().items():
            if part == "middle" and old and len(old) < 3:  # an initial, which tells nothing
                yield Blank(*found.span(part), lambda person, old=old: person.middle or old)  # type: ignore[misc]
            elif old and (part != "title" or stated):
                yield _blank(found.span(part), old, fills[part], part != "title")


def _addresses(text: str, own: Person) -> Iterator[Blank]:
    """Yield the names within e-mail addresses, links and handles."""
    first, last = (re.escape(_plain(name)) or "(?!)" for name in (own.first, own.last))
    f, s = (_plain(name)[:1] or "(?!)" for name in (own.first, own.last))
    spellings = (
        rf"(?P<first>{first})[._-]?(?:[a-z][._-])?(?P<last>{last})",
        rf"(?P<last>{last})[._-]?(?P<first>{first})",
        rf"(?P<f>{f})[._-]?(?P<last>{last})",
        rf"(?P<first>{first})[._-]?(?P<s>{s})?",
        rf"(?P<last>{last})[._-]?(?P<f>{f})?",
    )
    fills: dict[str, Callable[[Person], str]] = {
        "first": lambda person: _plain(person.first),
        "last": lambda person: _plain(person.last),
        "f": lambda person: _plain(person.first)[:1],
        "s": lambda person: _plain(person.last)[:1],
    }
    patterns = [re.compile(rf"(?<![a-z]){own}(?![a-z])", re.IGNORECASE) for own in spellings]
    for address in _ADDRESS.finditer(text):
        if found := next(filter(None, (p.search(text, *address.span()) for p in patterns)), None):
            for part, old in found.groupdict().items():
                if old:
                    yield _blank(found.span(part), old, fills[part], True)
        elif (own.first or own.last) and text[address.end() :][:1] == "@":
            # An address that opens with another first name may be a nickname, and tell the sex.
            nickname = re.match(r"[a-z]+", address[0])
            if nickname and own.first.lower().startswith(nickname[0]) and len(nickname[0]) > 2:
                span = address.start(), address.start() + nickname.end()
                yield _blank(span, nickname[0], fills["first"], True)


def _nouns(text: str, subject: Subject) -> Iterator[Blank]:
    for found in _SELF_DESCRIBED.finditer(text):
        pair = next(pair for pair in _NOUNS if found[1].lower() in pair)
        if _by_sex(pair)(subject.person) in ("", found[1].lower()):
            yield _blank(found.span(1), found[1], _by_sex(pair))


def _pronouns(text: str, subject: Subject) -> Iterator[Blank | None]:
    """Yield a blank for each of the subject's pronouns, and None for each of anyone else's."""
    generic = _covered(
        found
        for found in _GENERIC.finditer(text)
        if not found[1] or SEX_OF.get(found[2].lower()) not in (None, SEX_OF[found[1].lower()])
    )
    declared = _covered(_BOTH_FORMS.finditer(text))
    followed = _after_others(text, subject.person)
    for found in PRONOUN.finditer(text):
        if found.start() in generic:
            continue
        role, sex = role_at(text, *found.span()), SEX_OF[found[0].lower()]
        is_own = not subject.speaks and sex == subject.person.sex
        is_own &= role != "subject" or followed.get(found.start(), "") not in (sex, None)
        if is_own or found.start() in declared:
            yield _blank(found.span(), found[0], _by_sex([pronoun(own, role) for own in FORMS]))
        else:
            yield None


def _after_others(text: str, own: Person) -> dict[int, str | None]:
    """Find each "he" or "she" that opens the sentence after one that another person opens."""
    places: dict[int, str | None] = {}
    for found in others(text, own):
        opens = re.search(r"(^|[.!?\n])\s*$", text[max(0, found.start() - 4) : found.start()])
        rest = re.match(r"[^.!?\n]*[.!?] +(?=(?i:he|she)\b)", text[found.end() : found.end() + 400])
        if opens and rest:
            title = TITLES.get((found["title"] or "").lower())
            places[found.end() + rest.end()] = title or first_names().get(found["first"].lower())
    return places
