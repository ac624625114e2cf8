"""A log of decisions or scores, read a part at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from butfor._core.errors import InputError, abridge, option
from butfor._core.groups.options import GroupOptions, declared_unknown
from butfor._core.groups.tally import NONE, Codes
from butfor._core.loading.records import columns
from butfor._core.loading.records.columns import NO_GROUP, Codebook, group_key, outcome_key
from butfor._core.space.dataset import numbers_in
from butfor._core.space.groups import FEW_VALUES, MISSING, Partition
from butfor._core.space.schema import MAX_INTEGER, Feature, Floats, Value
from butfor._core.space.tables import Table, TableSource
from butfor._core.space.tables.spelling import NO_NUMBER, fold, is_gap, one_word_twice
from butfor._core.space.tables.stream import is_large
from butfor._core.space.tables.table import Cells
from butfor._core.space.variants import protected_names

MAX_VALUES = 20_000  # of one protected column
MAX_PROBABILITIES = 16
_ROWS_FOR_QUARTILES = 20_000  # of each part of a streamed table
# Whole numbers under such a name are codes, whose order means nothing.
_CODES = re.compile(r"race|ethnic|nation|origin|relig|language|code|zip|group|(^|[ _])id$")


class LogOptions(GroupOptions):
    protected: str | list[str]
    decision: str | None = None
    score: str | None = None
    favorable: Value | list[Value] | None = None
    threshold: float | None = None
    label: str | None = None
    bands: dict[str, list[float]] = {}  # noqa: RUF012
    min_ratio: float | None = None
    max_error_gap: float | None = None

    @property
    def limits(self) -> dict[str, float]:
        given = {"min-ratio": self.min_ratio, "max-error-gap": self.max_error_gap}
        return {name: limit for name, limit in given.items() if limit is not None}


@dataclass(frozen=True, eq=False)
class Records:
    """Some rows of a log. A column that was not asked for is None."""

    rows_before: int
    groups: dict[str, Codes]  # NONE where empty; 0 for a feature that is given as probabilities
    chances: Floats | None
    decisions: Codes | None
    scores: Floats | None
    weights: Floats
    keys: dict[str, Codes | None]  # label, stratum and before


class Log:
    """Reads the columns that the options name. Values get their codes as they are first met."""

    def __init__(self, source: TableSource, options: LogOptions) -> None:
        self.options = options
        stated = protected_names(options.protected)
        others = options.decision, options.score, options.label, options.previous
        read = [column for name in stated for column in _probabilities_in(name) or [name]]
        read += filter(None, (*others, options.within, options.weight))
        self._parts = columns.parts_of(source, read)
        self._streamed = is_large(source)
        self.met_unknowns: set[str] = set()
        self._first = first = next(parts := self._parts())
        self._opened = [chain([first], parts)]  # which serves the first pass
        self.origin, self.notes = first.origin, list(first.notes)
        self.probable: tuple[str, list[str]] | None = None
        self.protected = list(
            dict.fromkeys(
                map(self._feature, protected_names(options.protected, list(first.columns)))
            )
        )
        self.column = {
            role: first.locate(name)
            for role in ("decision", "score", "label", "previous", "within", "weight")
            if (name := getattr(options, role)) is not None
        }
        self._check_roles()
        self.bands = self._bands(options.bands)
        advice = "If it identifies people, it makes no groups."
        self.groups = {n: Codebook(group_key, NO_GROUP, MAX_VALUES, advice) for n in self.protected}
        self.classes = columns.outcomes(f"If it is a score, give it as {option('score')}.")
        self.labels = columns.outcomes("A label is a true outcome, such as repaid or not.")
        self._strata = columns.strata()

    def _feature(self, name: str) -> str:
        table = self._first
        if table.find(name) is not None or not (named := _probabilities_in(name)):
            return table.locate(name)
        named = list(map(table.locate, named))
        if self.probable or not 2 <= len(set(named)) == len(named) <= MAX_PROBABILITIES:
            raise InputError(
                f"{option('protected')}: one feature can be given as probabilities, with a column "
                f"of its own for each of 2 to {MAX_PROBABILITIES} groups, as in "
                "race=p_white+p_black+p_other."
            )
        self.probable = name.partition("=")[0].strip(), named
        return self.probable[0]

    def _check_roles(self) -> None:
        roles = [*(("protected", name) for name in self.protected), *self.column.items()]
        first_role: dict[str, str] = {}
        for role, name in roles:
            other = first_role.setdefault(name, role)
            # One protected column may be the strata of another's groups.
            if other != role and (other, role) != ("protected", "within"):
                raise InputError(
                    f"Column {name!r} cannot be both {option(other)} and {option(role)}."
                )

    def _bands(self, stated: Mapping[str, Sequence[float]]) -> dict[str, Partition]:
        """Cut numbers into groups: where the user says, or else at their quartiles."""
        table, plain = self._first, [n for n in self.protected if not self._is_probable(n)]
        cuts = {table.locate(name): sorted(set(starts)) for name, starts in stated.items()}
        if stray := [name for name in cuts if name not in (*plain, self.column.get("within"))]:
            raise InputError(f"{option('bands')}: {abridge(stray)} is not protected.")
        if not all(starts and np.isfinite(starts).all() for starts in cuts.values()):
            raise InputError(f"{option('bands')} must list where each group starts.")
        self._quantities = [*cuts, *(n for n in plain if n not in cuts and self._is_quantity(n))]
        bands = {}
        for name in self._quantities:
            if starts := tuple(cuts.get(name, ())):
                values = columns.numbers(self._without_unknowns(table), name)
            else:
                values = np.concatenate([self._sample(part, name) for part in self._read()])
                self.notes.append(
                    f"The groups of {name} are the quartiles of the table's rows; "
                    f"{option('bands')} sets others."
                )
            # Only its kind and its bands matter, and that it has many values.
            kind = "real" if np.nan_to_num(values % 1).any() else "integer"
            feature = Feature(name=name, type="integer", min=0, max=MAX_INTEGER)
            feature = feature.model_copy(update={"type": kind, "bands": starts})
            bands[name] = Partition.of(feature, values)
        return bands

    def _is_probable(self, name: str) -> bool:
        return self.probable is not None and name == self.probable[0]

    def _is_quantity(self, name: str) -> bool:
        cells, values = self._first[name].distinct, numbers_in(self._first, name, whole=True)
        unknown = {group_key(value) for _, value in declared_unknown(self.options, name, True)}
        texts = cells[np.isnan(values)].tolist()
        if not all(is_gap(text, NO_NUMBER) or group_key(text) in unknown for text in texts):
            return False
        values = values[~np.isnan(values)]
        values = values[~np.isin(values, [key for key in unknown if isinstance(key, float)])]
        if (fractions := (values % 1).any()) and values.min() >= 0 and values.max() <= 1:
            raise InputError(advise_probabilities(self.origin, name))
        return len(values) > FEW_VALUES and bool(fractions or not _CODES.search(fold(name)))

    def _sample(self, part: Table, name: str) -> Floats:
        step = 1 + len(part) // _ROWS_FOR_QUARTILES if self._streamed else 1
        return columns.numbers(part, name)[::step].copy()

    def _read(self) -> Iterator[Table]:
        return map(self._without_unknowns, self._opened.pop() if self._opened else self._parts())

    def _without_unknowns(self, table: Table) -> Table:
        """Empty the cells that are declared unknown, in columns where that makes no group."""
        emptied = dict(table.columns)
        for name in [*self._quantities, *self.column.values()]:
            declared = declared_unknown(self.options, name, bare=name in self._quantities)
            if keys := {outcome_key(value): text for text, value in declared}:
                cells = table[name]
                texts = [keys.get(outcome_key(cell)) for cell in cells.distinct.tolist()]
                self.met_unknowns |= set(filter(None, texts))
                left = np.where([text is None for text in texts], cells.distinct.astype(object), "")
                emptied[name] = Cells(left, cells.positions)
        return replace(table, columns=emptied)

    def __iter__(self) -> Iterator[Records]:
        return map(self._records, self._read())

    def _records(self, table: Table) -> Records:
        column, count = self.column, len(table)

        def coded(role: str, book: Codebook) -> Codes | None:
            if role not in column:
                return None
            if role == "within" and column[role] in self.bands:
                return self._banded(table, column[role])
            return book.codes(table, column[role], votes=role != "previous")

        groups = {}
        for name in self.protected:
            if self._is_probable(name):
                groups[name] = np.zeros(count, np.int32)
            else:
                read = self._banded if name in self.bands else self.groups[name].codes
                groups[name] = read(table, name)
        decisions = coded("decision", self.classes)
        return Records(
            rows_before=table.rows_before,
            groups=groups,
            chances=self.probable and columns.probabilities(table, self.probable[1]),
            decisions=decisions,
            scores=columns.numbers(table, column["score"]) if "score" in column else None,
            weights=columns.weights(table, column["weight"])
            if "weight" in column
            else np.ones(count),
            keys={
                "label": coded("label", self.labels),
                "stratum": coded("within", self._strata),
                "before": coded("previous", self.classes),
            },
        )

    def _banded(self, table: Table, name: str) -> Codes:
        values = columns.numbers(table, name)
        return np.where(np.isnan(values), NONE, self.bands[name].group(values))

    def names(self) -> dict[str, list[str]]:
        """Return each feature's groups. The last, which NONE indexes, is that of empty cells."""
        names = {}
        for name in self.protected:
            if self.probable and self._is_probable(name):
                own = self.probable[1]
            else:
                own = (
                    [*self.bands[name].names[:-1]]
                    if name in self.bands
                    else self.groups[name].names
                )
            if alike := one_word_twice(own):
                raise InputError(
                    f"{self.origin}: column {name!r} has the values {abridge(alike)}, which look "
                    "like one group in two spellings. Keep one of them."
                )
            names[name] = [*own, "(empty)" if MISSING in map(fold, own) else MISSING]
        return names


def _probabilities_in(name: str) -> list[str]:
    """Return the columns of race=p_white+p_black, or none for a plain name."""
    return [part.strip() for part in name.partition("=")[2].split("+") if part.strip()]


def advise_probabilities(origin: str, name: str) -> str:
    return (
        f"{origin}: column {name!r} looks like the probability of belonging to a group, and bands "
        f"of it are no groups. Give disparity the probabilities of all groups, as in "
        f"{option('protected')} race={name}+p_other. If it is something else, set "
        f"{option('bands')}."
    )
