"""Texts as individuals: lists of words to swap, and templates to fill."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.runtime.files import StrPath, read_toml, validate
from butfor._core.space.pronouns import SEX_OF, pronoun, role_at

MAX_TEXTS = 500_000  # variants included

WordsSource = StrPath | Mapping[str, object]
_Words = Annotated[
    tuple[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)], ...],
    Field(min_length=1),
]
_SLOT = re.compile(r"\{(\w+)\}")
_NO_NAME = re.compile(r"(?i)(mrs?|ms|miss|s?he|hers?|hi[ms])\.?")
PERSONAL_SLOTS = ("name", "first", "last", "email", "title")  # which an audit fills


class Identities(BaseModel):
    """One group's people, for an audit."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    group: dict[str, str] = Field(min_length=1)
    """Its value of each feature. A `sex` of `female` or `male` sets the pronouns and titles."""
    names: tuple[Annotated[str, StringConstraints(pattern=r"\S\s+\S")], ...] = Field(min_length=1)
    """Full names, each a first name and a surname. Give twenty or more, and use none twice."""


class Words(BaseModel):
    """The words to swap in the texts that a model is audited or searched with.

    Whole words are swapped. A listed word in lower case also matches with a capital or in all
    capitals, which its substitute keeps, and a name matches only with its capitals. In a variant,
    all listed words are of one group. An English pronoun takes the form that its role needs. Any
    other word that is listed twice takes its first partner. Texts with no listed word are left out,
    and counted.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    """The version of this format."""
    templates: tuple[str, ...] = ()
    """Texts whose `{slots}` name lists, and are filled from them in every way. Without templates,
    the texts come from a table."""
    lists: dict[str, dict[str, _Words]] = Field(default_factory=dict)
    """Each list by its name. It has groups, whose words correspond by position, or it is a plain
    list of words, each of which is a group of its own."""
    identities: tuple[Identities, ...] = ()
    """For an audit, the names to use in place of the built-in ones: an entry for each group."""

    @model_validator(mode="before")
    @classmethod
    def _one_group_for_each_word(cls, content: object) -> object:
        if not isinstance(content, Mapping) or not isinstance(content.get("lists"), Mapping):
            return content
        lists = {
            name: {str(word): [word] for word in words}
            if isinstance(words, list | tuple)
            else words
            for name, words in content["lists"].items()
        }
        return {**content, "lists": lists}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, groups in self.lists.items():
            if len({len(words) for words in groups.values()}) != 1:
                raise ValueError(f"list {name!r} needs words, and equally many in each group")
        cells = [tuple(sorted(listed.group.items())) for listed in self.identities]
        values = [set(column) for column in zip(*cells, strict=False)]
        if cells and sorted(cells) != sorted(product(*values)):
            raise ValueError("`identities` needs one entry for each combination of groups")
        for template in self.templates:
            for slot in _SLOT.findall(template):
                if slot not in (*self.lists, *PERSONAL_SLOTS):
                    raise ValueError(
                        f"there is no list for {{{slot}}}. {suggest(slot, self.lists)}"
                    )
        return self

    def filled(
        self, protected: Sequence[str], left_open: bool = False
    ) -> Iterator[tuple[str, str]]:
        """Yield each template with each way to fill it. Swapping gives a protected list's rest.

        With `left_open`, the slots of protected lists and of people stay as they are.
        """
        choices = {
            name: [word for words in groups.values() for word in words]
            for name, groups in self.lists.items()
        }
        slots = [list(dict.fromkeys(_SLOT.findall(template))) for template in self.templates]
        if left_open:
            choices = {name: [f"{{{name}}}"] for name in PERSONAL_SLOTS} | choices
            choices |= {name: [f"{{{name}}}"] for name in protected}
        else:
            choices |= {name: list(next(iter(self.lists[name].values()))) for name in protected}
        if unlisted := [name for names in slots for name in names if name not in choices]:
            raise InputError(f"There is no list for {{{unlisted[0]}}}, which only audit can fill.")
        check_count(sum(math.prod(len(choices[name]) for name in names) for names in slots))
        for template, names in zip(self.templates, slots, strict=True):
            parts = _SLOT.split(template)
            for words in product(*(choices[name] for name in names)):
                text = parts.copy()
                text[1::2] = [words[names.index(name)] for name in parts[1::2]]
                yield template, "".join(text)


def read_words(source: WordsSource) -> Words:
    if isinstance(source, Mapping):
        return validate(Words, source, "words")
    return validate(Words, read_toml(source), source)


def check_count(texts: int) -> None:
    if texts > MAX_TEXTS:
        raise InputError(
            f"There would be {texts:,} texts, and the limit is {MAX_TEXTS:,}. "
            "Use fewer texts, or shorter lists."
        )


class Swapper:
    """Finds whole words of the protected lists in a text, and puts another group's in their place.

    A listed word in lower case is found in any case, which its substitute then takes. One with
    capitals is found as listed or in all capitals, so that Will is not taken for will.
    """

    def __init__(self, words: Words, protected: Sequence[str]) -> None:
        self._groups = [list(words.lists[name].values()) for name in protected]
        # For each spelling: its list, its position in a group, and the groups that hold it.
        self._known: dict[str, tuple[int, int, set[int]]] = {}
        for which, groups in enumerate(self._groups):
            for number, group in enumerate(groups):
                for position, word in enumerate(group):
                    for spelling in {word, word.upper(), _capitalized(word)}:
                        entry = self._known.setdefault(spelling, (which, position, set()))
                        if entry[0] != which:
                            both = abridge((protected[entry[0]], protected[which]))
                            raise InputError(f"{word!r} is in two protected lists: {both}.")
                        entry[2].add(number)
        longest_first = sorted(self._known, key=lambda spelling: (-len(spelling), spelling))
        self._pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, longest_first))})(?!\w)")

    def found(self, text: str) -> list[str]:
        return self._pattern.findall(text)

    def first_name(self, text: str) -> tuple[int, int] | None:
        """Return the list and the position of the first word found that is listed as a name."""
        places = (self._known[word][:2] for word in self.found(text))
        words = ((place, self._groups[place[0]][0][place[1]]) for place in places)
        return next((at for at, w in words if w[0].isupper() and not _NO_NAME.fullmatch(w)), None)

    def variant(self, text: str, groups: Sequence[int]) -> str:
        """Return the text with the words of these groups, one from each list."""

        def swap(found: re.Match[str]) -> str:
            word = self._swap(found[0], groups)
            old, new = (SEX_OF.get(own.lower()) for own in (found[0], word))
            if not (old and new) or old == new:
                return word
            right = pronoun(new, role_at(text, *found.span()))
            return right.upper() if word.isupper() else right if word.islower() else right.title()

        return self._pattern.sub(swap, text)

    def variants(self, text: str, combinations: Sequence[Sequence[int]]) -> tuple[str, ...]:
        return tuple(self.variant(text, groups) for groups in combinations)

    def _swap(self, word: str, groups: Sequence[int]) -> str:
        which, position, holders = self._known[word]
        if groups[which] in holders:
            return word
        substitute = self._groups[which][groups[which]][position]
        if any(word in self._groups[which][holder] for holder in holders):
            return substitute
        return substitute.upper() if word.isupper() and word[1:] else _capitalized(substitute)


def _capitalized(word: str) -> str:
    return word[0].upper() + word[1:]
