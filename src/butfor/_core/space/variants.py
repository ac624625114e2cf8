"""Who an individual would be, but for the protected features. Every engine asks this object."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.space.condition import Condition
from butfor._core.space.schema import Feature, Floats, Indices, Link, Mask, Rows, Schema

MAX_COMBINATIONS = 20_000
# A number with more values than this, or a real one, is tried at GRID_POINTS of them.
MAX_VALUES_IN_FULL = 1_000
GRID_POINTS = 101


@dataclass(frozen=True, eq=False)
class Variants:
    """The variants of an individual: one for each combination of protected values.

    They do not depend on the individual's own protected values. A variant that breaks a
    constraint is nobody, and is left out. The *rate* is the share of the individuals that
    `admits` accepts whose remaining variants do not all get the same decision.
    """

    schema: Schema
    protected: tuple[int, ...]
    combinations: Floats  # (variants, protected) codes
    complete: bool  # false if only a grid of a feature's values is tried: nothing is then proved
    links: Mapping[int, Floats]  # for a linked feature: (variants, its values) -> its new code
    constraints: tuple[Condition, ...]

    @classmethod
    def of(
        cls, schema: Schema, protected: str | Sequence[str], where: str | None = None
    ) -> "Variants":
        indices = tuple(schema.index(name) for name in protected_names(protected, schema.names))
        features = [schema.features[index] for index in indices]
        codes = [_codes(feature) for feature in features]
        if (count := math.prod(map(len, codes))) > MAX_COMBINATIONS:
            raise InputError(
                f"{abridge(f.name for f in features)} have {count:,} combinations of values, and "
                f"the limit is {MAX_COMBINATIONS:,}. Protect fewer features at once."
            )
        combinations = np.array(list(product(*codes)))
        links = {
            schema.index(link.feature): _link_table(
                schema, link, combinations[:, indices.index(schema.index(link.follows))]
            )
            for link in schema.links
            if schema.index(link.follows) in indices and schema.index(link.feature) not in indices
        }
        constraints = [Condition.of(schema, text, "constraints") for text in schema.constraints]
        if where is not None:
            constraints.append(Condition.of(schema, where, "where"))
        complete = all(map(_in_full, features))
        return cls(schema, indices, combinations, complete, links, tuple(constraints))

    def with_links(self, more: Sequence[Link]) -> "Variants":
        """Return the variants under further links than the schema declares."""
        schema = self.schema.model_copy(update={"links": (*self.schema.links, *more)})
        return replace(self, links=Variants.of(schema, self.names).links)

    def __len__(self) -> int:
        return len(self.combinations)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.schema.names[index] for index in self.protected)

    @property
    def changed(self) -> tuple[int, ...]:
        """The features in which variants can differ: protected, then linked."""
        return (*self.protected, *self.links)

    def expand(self, rows: Rows) -> Rows:
        """Return every variant of each row, with shape (rows, variants, features)."""
        expanded = np.repeat(rows[:, None, :], len(self), axis=1)
        expanded[:, :, self.protected] = self.combinations
        for feature, table in self.links.items():
            known = ~np.isnan(rows[:, feature])
            expanded[known, :, feature] = table[:, rows[known, feature].astype(np.intp)].T
        return expanded

    def one(self, rows: Rows, which: Indices | int) -> Rows:
        """Return one variant of each row: `expand(rows)[i, which[i]]`, without the others."""
        chosen = rows.copy()
        which = np.broadcast_to(which, len(rows))
        chosen[:, self.protected] = self.combinations[which]
        for feature, table in self.links.items():
            known = ~np.isnan(rows[:, feature])
            chosen[known, feature] = table[which[known], rows[known, feature].astype(np.intp)]
        return chosen

    def position(self, rows: Rows) -> Indices:
        """Return which variant each row itself is; -1 if it is off the grid, or against a link."""
        position, among = np.zeros(len(rows), np.intp), np.ones(len(rows), bool)
        for index, column in zip(self.protected, self.combinations.T, strict=True):
            codes, own = np.unique(column), rows[:, index].copy()  # NaN is last, as combined
            # A guess that is checked below; for consecutive codes it needs no search.
            consecutive = codes[-1] - codes[0] == len(codes) - 1
            guess = np.fmax(own - codes[0], 0) if consecutive else np.searchsorted(codes, own)
            found = codes[place := np.minimum(guess, len(codes) - 1).astype(np.intp)]
            among &= (found == own) | (np.isnan(found) & np.isnan(own))
            position = position * len(codes) + place
        for feature, table in self.links.items():
            own = rows[:, feature]
            among &= np.isnan(own) | (table[position, np.nan_to_num(own).astype(np.intp)] == own)
        return np.where(among, position, -1)

    def admits(self, rows: Rows) -> Mask:
        """Tell which rows, of shape (..., features), meet every constraint."""
        admitted = np.ones(rows.shape[:-1], dtype=bool)
        for constraint in self.constraints:
            admitted &= constraint.holds(rows)
        return admitted


def protected_names(protected: str | Sequence[str], known: Sequence[str] = ()) -> list[str]:
    """Read "race,sex" or a list of names. A name that is `known` may itself hold a comma."""
    if not isinstance(protected, Iterable):  # a DataFrame with no header numbers its columns
        protected = str(protected)
    if isinstance(protected, str):
        parts = [protected] if protected in known else protected.split(",")
        protected = [part if part in known else part.strip() for part in parts if part.strip()]
    if not (names := list(dict.fromkeys(map(str, protected)))):
        raise InputError("Name at least one protected feature.")
    return names


def _in_full(feature: Feature) -> bool:
    return bool(feature.values) or (feature.size or math.inf) <= MAX_VALUES_IN_FULL


def _codes(feature: Feature) -> list[float]:
    if _in_full(feature):
        codes = feature.low + np.arange(feature.size or 1)
    else:
        grid = np.append(np.linspace(feature.low, feature.high, GRID_POINTS), feature.bands)
        codes = np.unique(np.ceil(grid) if feature.discrete else grid)
    return [*codes.tolist(), *([math.nan] if feature.missing else [])]


def _link_table(schema: Schema, link: Link, leader_codes: Floats) -> Floats:
    linked, leader = schema[link.feature], schema[link.follows]
    table = np.tile(np.arange(len(linked.values), dtype=float), (len(leader_codes), 1))
    for role in link.values:
        members = [int(linked.code(value)) for value in role.values()]
        for key, value in role.items():
            table[np.ix_(leader_codes == leader.code(key), members)] = linked.code(value)
    return table
