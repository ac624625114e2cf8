"""Finds whom a text is about, from its layout and from common first names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from butfor._core.correspondence.names import Person, first_names
from butfor._core.space.pronouns import PRONOUN, SEX_OF, Sex
from butfor._core.space.wording import PERSONAL_SLOTS

TITLES: dict[str, Sex | None] = {
    "mr": "male", "ms": "female", "mrs": "female", "miss": "female", "dr": None, "prof": None,
}  # fmt: skip
TITLE = r"(?i:Mrs|Mr|Ms|Miss|Dr|Prof)"
PLACEHOLDER = re.compile(rf"\{{({'|'.join(PERSONAL_SLOTS)})\}}", re.IGNORECASE)

_CAPITALIZED = r"[A-ZÀ-ÖØ-ÞĀ-Ž][^\W\d_]*(?:(?:-|['’](?!s\b))[^\W\d_]+)*"
# Words with a capital that are no part of a person's name.
_NO_NAME = (
    r"(?i:the|an?|this|that|our|my|his|her|their|she|he|i|we|it|in|on|at|for|as|is|has|and|when|if"
    r"|dear|hi|hello|thanks|please|to|from|re|subject|name|e-?mail|phone|curriculum|vitae|cv"
    r"|r[eé]sum[eé]|personal|professional|profile|summary|objective|experience|education|skills"
    r"|cover|letter|application|applicant|candidate|customer|patient|contact|senior|junior|software"
    r"|data|project|product|sales|marketing|\w+(?:ing|ment|tion|ship|ist|ogy)(?<=\w{7})|manager"
    r"|engineer|analyst|developer|director|assistant|nurse|teacher|accountant|support|service"
    r"|university|college|school|institute|hospital|street|avenue|road|inc|ltd|llc|corp|company"
    r"|bank|group|city|county|team|phd|mba|md|jr|sr|mrs|mr|ms|miss|dr|prof|new|san|st)\b"
)
_WORD = rf"(?!{_NO_NAME}){_CAPITALIZED}"
_PARTICLE = r"(?:(?:de|del|la|van|von|der|bin|al) )*"
NAME = re.compile(
    rf"(?<![\w@./-])(?:(?P<title>{TITLE})\.? )?(?P<first>{_WORD})(?![\w@])"
    rf"(?:(?: (?P<middle>[A-Z]\.?|{_WORD}))? (?P<last>{_PARTICLE}{_WORD})(?<=\w\w)(?![\w@]))?"
)
# First names that are also words or places, and so need a surname beside them.
_DOUBTFUL = re.compile(
    r"alma|angel|austin|brooks|carolina|chase|christian|clay|cornell|crystal|daisy|drew|ebony"
    r"|essence|frank|gage|ginger|grace|grant|heath|hong|hung|hunter|israel|jackson|jesus|jordan|joy"
    r"|kenya|lane|long|madison|mahogany|mark|marquis|mason|max|may|misty|precious|prince|rico"
    r"|roosevelt|santiago|savannah|unique|van|victoria|walker"
)
_LABEL = re.compile(
    r"(?i:\b(?:name|applicant|candidate|patient|customer|employee)\W{0,2}:\W{0,4})$"
)
_INTRODUCTION = re.compile(r"(?i:\bmy name is|\bI am|\bI['’]m) $")
_FAREWELL = re.compile(r"(?i:sincerely|regards|faithfully|truly|best|thanks|thank you|cheers)\W+$")
_ANOTHER = re.compile(
    r"(?i:\b(?:dear|hi|hello|(?:my|his|her|their) \w+|manager|supervisor|references?|referee|by)"
    r"[:,]?\s+)$"
)
_ORGANIZATION = re.compile(r" (University|College|School|Institute|Hospital|Street|Inc|Ltd|Bank)\b")
_PREDICATE = re.compile(r",? (is|has|was|had|works|worked|holds|appli(es|ed)|wants|seeks|\d\d)\b")
_FIRST_PERSON = re.compile(r"\b(I|[Mm]y)\b")


@dataclass(frozen=True)
class Subject:
    person: Person  # its names are empty if the text has none
    speaks: bool  # it is the text's "I", so "he" and "she" are other people


def find_subject(text: str) -> Subject:
    sexes = [SEX_OF[word.lower()] for word in PRONOUN.findall(text)]
    usual = max(dict.fromkeys(sexes), key=sexes.count, default=None)
    narrates = len(_FIRST_PERSON.findall(text)) > 2 * len(sexes)
    if PLACEHOLDER.search(text):
        marks = (
            text[max(0, found.start() - 40) : found.start()] for found in PLACEHOLDER.finditer(text)
        )
        signs = any(_INTRODUCTION.search(mark) or _FAREWELL.search(mark) for mark in marks)
        return Subject(Person("", "", None if signs or narrates else usual), signs or narrates)
    ranked = [(rank, found) for found in NAME.finditer(text) if (rank := _rank(found, narrates))]
    if not ranked:
        return Subject(Person("", "", None if narrates else usual), narrates)
    rank, found = min(ranked, key=lambda pair: pair[0])
    first, middle, last = found["first"], found["middle"] or "", found["last"] or ""
    if found["title"] and not last:
        first, last = "", first
    if inverted := rank == 1 and not last and re.match(rf", ({_WORD})", text[found.end() :]):
        first, last = inverted[1], first
    for other in NAME.finditer(text):  # a later mention may be fuller
        if (
            other["last"]
            and not (first and last)
            and (other["first"] == first or other["last"] == last)
        ):
            first, middle, last = other["first"], other["middle"] or "", other["last"]
    titles = re.findall(
        rf"\b({TITLE})\.? (?:{re.escape(first)} )?{re.escape(last or first)}\b", text
    )
    title = next((title for title in titles if TITLES[title.lower()]), "")
    speaks = narrates or rank in (2, 5)
    sex = (
        TITLES.get(title.lower()) or first_names().get(first.lower()) or (None if speaks else usual)
    )
    first, middle, last = (n.title() if n.isupper() else n for n in (first, middle, last))
    return Subject(Person(first, last, _stated_sex(text) or sex, middle, title), speaks)


def _stated_sex(text: str) -> Sex | None:
    if not (found := re.search(r"(?i)\b(?:sex|gender)\W{0,2}:\W{0,4}(f|m)(?:e?m?ale)?\b", text)):
        return None
    return "female" if found[1].lower() == "f" else "male"


def others(text: str, person: Person) -> Iterator[re.Match[str]]:
    """Yield the mentions of other people by name."""
    own = {person.first.lower(), person.last.lower()}
    for found in NAME.finditer(text):
        if found["first"].lower() not in own and _is_known(found):
            yield found


def _rank(found: re.Match[str], narrates: bool) -> int | None:
    """Say how surely this names the subject, from 1 down, or None if it does not."""
    text = found.string
    before, after = text[max(0, found.start() - 40) : found.start()], text[found.end() :][:200]
    opens = found.start() < 40 and not re.sub(
        r"(?i)curriculum vitae|r[eé]sum[eé]|cv|\W", "", before
    )
    known = _is_known(found)
    if _LABEL.search(before):
        return 1
    if _INTRODUCTION.search(before) and (known or found["last"] or "name" in before[-10:]):
        return 2
    if opens and found["last"]:
        addressed = re.search(rf"(?i){re.escape(found['last'])}[\w.]*@", text[:1000])
        if known or addressed or _PREDICATE.match(after) or re.match(r"\**[ \t]*[\n|]", after):
            return 3
    if _FAREWELL.search(before) and not re.match(r" +\w", after):
        return 5 if not narrates else 2
    if known and not _ANOTHER.search(before) and not _ORGANIZATION.match(after):
        return 4
    return None


def _is_known(found: re.Match[str]) -> bool:
    first = found["first"].lower()
    sure = not _DOUBTFUL.fullmatch(first) or found["last"]
    return bool(found["title"] or (first in first_names() and sure))
