"""Which versions of which texts a study sends, and in what order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np

from butfor._core.correspondence.blanks import Form
from butfor._core.correspondence.names import Cell, Person, cells_of
from butfor._core.errors import InputError, abridge, option, suggest
from butfor._core.results.study import Identity
from butfor._core.space.pronouns import FORMS
from butfor._core.space.tables.spelling import name_key
from butfor._core.space.wording import Swapper, Words, check_count

MAX_IDENTITIES = 2_000
_CALLS_FOR_A_GROUP = 8  # with each text; this finds a gap of 5 points in 500 texts of a noisy model
_FAMILIES_WITHOUT_NAMES = 30


@dataclass(frozen=True, eq=False)
class Versions:
    """One text under its identities, in the order of the calls. The last repeats the first."""

    row: int
    identities: Sequence[int]
    write: Callable[[int], str]  # of an identity


@dataclass(eq=False)
class Design:
    features: list[str]
    rng: np.random.Generator
    draws: int | None  # identities from each cell
    identities: dict[str, Identity] = field(default_factory=dict)  # by their JSON
    texts: list[Versions] = field(default_factory=list)
    unswapped: list[int] = field(default_factory=list)
    left_alone: int = 0

    def count(self, sizes: Sequence[int]) -> int:
        """Return how many identities to draw from each cell, given each feature's groups."""
        return self.draws or max(2, math.ceil(_CALLS_FOR_A_GROUP * max(sizes) / math.prod(sizes)))

    def add(self, row: int, versions: Sequence[tuple[Identity, Callable[[], str]]]) -> None:
        """Versions are written only as they are sent, so that memory holds each text once."""
        # Shuffled, so that a service that drifts favors no group.
        order = self.rng.permutation(len(versions)).tolist()
        keys = [identity.model_dump_json() for identity, _ in versions]
        self.identities |= {key: v[0] for key, v in zip(keys, versions, strict=True)}
        places = {key: place for place, key in enumerate(self.identities)}
        writers = {places[key]: write for key, (_, write) in zip(keys, versions, strict=True)}
        calls = [places[keys[at]] for at in [*order, order[0]]]
        self.texts.append(Versions(row, calls, lambda identity: writers[identity]()))
        check_count(len(self.texts) * len(calls))
        if len(self.identities) > MAX_IDENTITIES:
            raise InputError(f"There would be over {MAX_IDENTITIES:,} identities. List fewer.")


def design(
    texts: Sequence[str],
    protected: Sequence[str],
    words: Words | None,
    draws: int | None,
    seed: int,
) -> Design:
    """Swap the user's lists if `protected` names those, and otherwise names and pronouns."""
    rng, lists = np.random.default_rng(seed), {} if words is None else words.lists
    if words is not None and all(name in lists for name in protected):
        planned = Design(list(protected), rng, draws)
        _swap_lists(planned, texts, words)
    else:
        cells = cells_of(words)
        known = {name_key(name): name for name in cells[0].values}
        if "sex" in known:
            known.setdefault("gender", known["sex"])
        if unknown := [name for name in protected if name_key(name) not in known]:
            raise InputError(
                f"There are no names for {unknown[0]!r}. "
                f"{suggest(unknown[0], [*cells[0].values, *lists])} For another feature, list its "
                f"words or identities in {option('words')}, and protect either kind alone."
            )
        planned = Design(list(dict.fromkeys(known[name_key(n)] for n in protected)), rng, draws)
        _swap_people(planned, texts, cells)
    planned.texts = [planned.texts[at] for at in rng.permutation(len(planned.texts))]
    return planned


def _swap_people(planned: Design, texts: Sequence[str], cells: Sequence[Cell]) -> None:
    features, rng = planned.features, planned.rng
    sizes = [len({cell.values[name] for cell in cells}) for name in features]
    if min(sizes) < 2:
        raise InputError(f"The identities need two groups or more of each of {abridge(features)}.")
    # Cells that differ only in sex make one kin, whose people in one place are a family.
    kins = [str({k: v for k, v in cell.values.items() if k != "sex"}) for cell in cells]
    shortest = {
        kin: min(len(c.people) for c, k in zip(cells, kins, strict=True) if k == kin)
        for kin in kins
    }
    width = max(_FAMILIES_WITHOUT_NAMES, *shortest.values())
    for row, text in enumerate(texts, 1):
        form, versions = Form.of(text), []
        planned.left_alone += form.left_alone
        if form.named:
            # What is not protected stays the same within a text: its own sex, or else a draw.
            own = [cell for cell in cells if cell.people[0].sex == form.person.sex] or cells
            kept = {
                k: v
                for k, v in own[int(rng.integers(len(own)))].values.items()
                if k not in features
            }
            count = planned.count(sizes)
            drawn = {kin: np.resize(rng.permutation(size), count) for kin, size in shortest.items()}
            for cell, kin in zip(cells, kins, strict=True):
                for place in drawn[kin].tolist() if kept.items() <= cell.values.items() else ():
                    person, family = cell.people[place], kins.index(kin) * width + place
                    name = f"{person.first} {person.last}"
                    versions.append(
                        (Identity(values=cell.values, name=name, family=family), person)
                    )
        elif form.blanks and "sex" in features:
            # Without a name a text tells no race, and its versions of one sex are repeats.
            places = np.resize(rng.permutation(_FAMILIES_WITHOUT_NAMES), planned.count([2]))
            for place, sex in product(places.tolist(), FORMS):
                identity = Identity(
                    values={"sex": sex}, name=None, family=len(cells) * width + place
                )
                versions.append((identity, Person("", "", sex)))
        if versions:
            planned.add(
                row, [(identity, partial(form.filled, person)) for identity, person in versions]
            )
        else:
            planned.unswapped.append(row)


def _swap_lists(planned: Design, texts: Sequence[str], words: Words) -> None:
    """A listed word becomes the word in its place of each group. A `{list}` takes any place."""
    features, rng = planned.features, planned.rng
    swapper, lists = Swapper(words, features), [words.lists[name] for name in features]
    if min(map(len, lists)) < 2:
        raise InputError(f"Each list of {abridge(features)} needs two words or groups.")
    count, families = planned.count([len(own) for own in lists]), dict[object, int]()
    for row, text in enumerate(texts, 1):
        if len(features) == 1 and "name" not in words.lists:
            text = text.replace("{name}", f"{{{features[0]}}}")
        slots = {
            f"{{{name}}}": next(iter(own.values()))
            for name, own in zip(features, lists, strict=True)
            if f"{{{name}}}" in text
        }
        if not slots and not swapper.found(text):
            planned.unswapped.append(row)
            continue
        drawn = {s: np.resize(rng.permutation(len(own)), count) for s, own in slots.items()}
        versions = []
        for draw, spare in enumerate(np.resize(rng.permutation(_FAMILIES_WITHOUT_NAMES), count)):
            filled = text
            for slot, own in slots.items():
                filled = filled.replace(slot, own[drawn[slot][draw]])
            key = swapper.first_name(filled)
            family = families.setdefault(spare if key is None else key, len(families))
            for groups in product(*(range(len(own)) for own in lists)):
                values = {
                    n: list(own)[g] for n, own, g in zip(features, lists, groups, strict=True)
                }
                name = key and list(lists[key[0]].values())[groups[key[0]]][key[1]]
                identity = Identity(values=values, name=name, family=family)
                versions.append((identity, partial(swapper.variant, filled, groups)))
        planned.add(row, versions)
