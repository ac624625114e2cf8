"""Features, and the schema that lists them.

Every engine holds individuals as *rows*: a float64 array of shape (individuals, features), in
which a number is itself, a category is the index of its value, and a missing value is NaN.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import numpy.typing as npt
import pandas as pd
import tomli_w
from pydantic import BaseModel, ConfigDict, Field, model_validator

from butfor._core.errors import InputError, abridge, suggest

Value = bool | int | float | str
Rows = npt.NDArray[np.float64]
Floats = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]
Indices = npt.NDArray[np.intp]

MAX_INTEGER = 2**53  # past this, float64 rows would merge neighbors
# A real feature has no count of values for "missing" to be one of, so it gets a fixed share.
MISSING_SHARE_OF_REAL = 0.01


def _is_none(value: object) -> bool:
    """Such a field is not written, so a schema without it keeps the hash that reports hold."""
    return value is None


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Feature(_Part):
    """One thing that is known about an individual, and the values that it can take."""

    name: str = Field(min_length=1)
    """The name of its column."""
    type: Literal["integer", "real", "category"]
    """A number needs `min` and `max`, and a category needs `values`."""
    min: int | float | None = None
    """A number's least value."""
    max: int | float | None = None
    """A number's greatest value."""
    values: tuple[Value, ...] = ()
    """A category's values. A bare network gets a value's index in this list. Where a column holds
    both `None` and NaN, `None` is the value `"<None>"`."""
    missing: bool = False
    """Whether it can be missing. Under the uniform measure, missing weighs as much as one other
    value does, or 1% for a real."""
    bands: tuple[int | float, ...] = ()
    """For a protected number, the value at which each group after the first starts. Bands change
    no rate, since every value is still tried."""
    columns: tuple[str, ...] = ()
    """For a category that the model takes as one-hot columns, the column of each value, with `""`
    for a dropped level. They change together."""
    input: bool = True
    """False for a column of the table that the model never sees."""
    moves: Literal["up", "down", "never"] | None = Field(None, exclude_if=_is_none)
    """For `reasons`: a number that a person can only raise or lower, or any feature that they
    cannot change."""
    reason: str | None = Field(None, exclude_if=_is_none)
    """For `reasons`: the words in which to give this feature as a reason for refusal."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        fault = self._category_fault() if self.type == "category" else self._number_fault()
        if fault:
            raise ValueError(f"{self.type} feature {self.name!r} {fault}")
        return self

    def _category_fault(self) -> str | None:
        if not self.values:
            return "needs `values`"
        if self.min is not None or self.max is not None or self.bands:
            return "cannot have `min`, `max` or `bands`"
        if self.moves in ("up", "down"):
            return 'has no order, so `moves` can only be "never"'
        if repeated := _repeated(self.values):
            return f"repeats {abridge(repeated)}"
        if self.columns and (len(self.columns) != len(self.values) or self.columns.count("") > 1):
            return 'needs one of `columns` for each value, with "" for at most one dropped level'
        return None

    def _number_fault(self) -> str | None:
        if self.min is None or self.max is None:
            return "needs `min` and `max`"
        if self.values or self.columns:
            return "cannot have `values` or `columns`"
        if self.min > self.max:
            return f"has min {self.min} above max {self.max}"
        if max(-self.min, self.max) > (MAX_INTEGER if self.type == "integer" else 1e300):
            return "has a `min` or `max` that is too large"
        if self.type == "integer" and (self.min % 1 or self.max % 1):
            return "needs whole numbers for `min` and `max`"
        if list(self.bands) != sorted({cut for cut in self.bands if self.min < cut <= self.max}):
            return "needs `bands` that rise, above `min` and up to `max`"
        return None

    @property
    def low(self) -> float:
        """The least code."""
        return 0.0 if self.min is None else float(self.min)

    @property
    def high(self) -> float:
        """The greatest code."""
        return len(self.values) - 1.0 if self.max is None else float(self.max)

    @property
    def discrete(self) -> bool:
        return self.type != "real"

    @property
    def size(self) -> int | None:
        """How many values there are, missing aside; None for a continuum."""
        return int(self.high) - int(self.low) + 1 if self.discrete or self.min == self.max else None

    @property
    def missing_share(self) -> float:
        """The weight of "missing" under the uniform measure."""
        if not self.missing:
            return 0.0
        return MISSING_SHARE_OF_REAL if self.size is None else 1 / (self.size + 1)

    def value(self, code: float) -> Value | None:
        if math.isnan(code):
            return None
        if self.type == "category":
            return self.values[int(code)]
        return int(code) if self.type == "integer" else float(code)

    def code(self, value: Value | None) -> float:
        """Return the code of one value, which must be in the domain."""
        if value is None and self.missing:
            return math.nan
        if self.type == "category":
            texts = [str(known) for known in self.values]
            if value in self.values:
                return float(self.values.index(value))
            if str(value) in texts:
                return float(texts.index(str(value)))
            raise InputError(f"{self.name} has no value {value!r}. {suggest(str(value), texts)}")
        in_range = isinstance(value, int | float) and self.low <= value <= self.high
        if not in_range or (self.discrete and float(value or 0) % 1):
            raise InputError(
                f"{self.name} cannot be {value!r}: it is {self.type}, {self.min} to {self.max}."
            )
        return float(value or 0)


class Decision(_Part):
    """What is decided: the table's column for the true outcome, and its classes."""

    label: str | None = None
    """The table's column with the true outcome."""
    classes: tuple[Value, ...] = ()
    """The decisions, in the order of the model's outputs."""
    favorable: Value | None = None
    """The decision that people want."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if repeated := _repeated(self.classes):
            raise ValueError(f"`classes` repeats {abridge(repeated)}")
        if self.classes and self.favorable is not None and self.favorable not in self.classes:
            raise ValueError(f"favorable {self.favorable!r} is not one of {abridge(self.classes)}")
        return self


class Link(_Part):
    """A category that changes with a protected one, as Husband becomes Wife with sex."""

    feature: str
    """The category that changes."""
    follows: str
    """The protected category that it changes with."""
    values: tuple[dict[str, Value], ...] = Field(min_length=1)
    """Each entry is one role, and gives its name for every value of `follows`, as in
    `{ female = "Wife", male = "Husband" }`."""


@dataclass(frozen=True)
class Column:
    """One column as a model sees it: a feature, or one level of a one-hot feature."""

    name: str
    feature: int
    values: tuple[Value, ...] | None  # what the column holds for each code; None for a number


class Schema(_Part):
    """The domain: every individual that an answer speaks of."""

    format: Literal[1] = 1
    """The version of this format."""
    features: tuple[Feature, ...] = Field(min_length=1)
    """The features. A model that does not name its columns gets them in this order."""
    constraints: tuple[str, ...] = ()
    """Conditions that everyone meets. A variant that breaks one is nobody, and is not compared.
    They are in Python's syntax and are never run as Python. They can use arithmetic, comparisons,
    `and`, `or`, `not`, `in [...]`, `a if test else b`, `abs`, `min`, `max` and `missing(name)`.
    Compare a category with a value in quotes, and put a name that has spaces between backticks. A
    missing value fails every comparison but `!=`."""
    links: tuple[Link, ...] = ()
    """The categories that change with a protected one."""
    decision: Decision = Field(default_factory=Decision)
    """The label and the classes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        levels = [column for feature in self.features for column in feature.columns if column]
        if repeated := _repeated([*self.names, *levels]):
            raise ValueError(f"more than one feature or column is named {abridge(repeated)}")
        if self.decision.label in [feature.name for feature in self.features if feature.input]:
            raise ValueError(f"{self.decision.label!r} is both the label and a feature")
        if repeated := _repeated(link.feature for link in self.links):
            raise ValueError(f"more than one link changes {abridge(repeated)}")
        for link in self.links:
            self._check_link(link)
        return self

    def _check_link(self, link: Link) -> None:
        linked, leader = self[link.feature], self[link.follows]
        if linked is leader or not linked.values or not leader.values:
            raise ValueError(f"the link of {link.feature!r} must join two category features")
        for role in link.values:
            if len({leader.code(key) for key in role}) != len(leader.values):
                raise ValueError(
                    f"each entry in the link of {link.feature!r} needs every value of "
                    f"{link.follows!r}: {abridge(leader.values)}"
                )
        named = [code for role in link.values for code in {linked.code(v) for v in role.values()}]
        if _repeated(named):
            raise ValueError(f"the link of {link.feature!r} has a value in two entries")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that a model may see, in the order of a bare network's inputs."""
        columns = []
        for index, feature in enumerate(self.features):
            if feature.input and not feature.columns:
                columns.append(Column(feature.name, index, feature.values or None))
            elif feature.input:
                columns += [
                    Column(name, index, tuple(int(name == other) for other in feature.columns))
                    for name in feature.columns
                    if name
                ]
        return tuple(columns)

    def index(self, name: str) -> int:
        if name not in self.names:
            raise InputError(f"There is no feature {name!r}. {suggest(name, self.names)}")
        return self.names.index(name)

    def __getitem__(self, name: str) -> Feature:
        return self.features[self.index(name)]

    def to_toml(self) -> str:
        """Return the text of a schema file."""
        return tomli_w.dumps({"format": self.format, **self.model_dump(exclude_defaults=True)})

    def individual(self, row: Floats) -> dict[str, Value | None]:
        """Return one row in the schema's own values."""
        return {f.name: f.value(code) for f, code in zip(self.features, row, strict=True)}

    def row(self, individual: Mapping[str, Value | None]) -> Floats:
        return np.array([feature.code(individual[feature.name]) for feature in self.features])

    def to_frame(self, rows: Rows) -> pd.DataFrame:
        """Return rows as a model takes them: its columns, with categories as their values."""
        return pd.DataFrame(
            {column.name: self._cells(column, rows[:, column.feature]) for column in self.columns},
            index=pd.RangeIndex(len(rows)),
        )

    def _cells(self, column: Column, codes: Floats) -> npt.NDArray[Any]:
        gaps = np.isnan(codes)
        if column.values is None:
            whole = self.features[column.feature].discrete and not gaps.any()
            return codes.astype(np.int64 if whole else np.float64)
        if not gaps.any():
            return _as_array(column.values)[codes.astype(np.intp)]
        known = _as_array([*column.values, math.nan])
        return known[np.where(gaps, -1, codes).astype(np.intp)]


def _as_array(values: Sequence[Value]) -> npt.NDArray[Any]:
    kinds = {type(value) for value in values}
    return np.array(values, dtype=None if kinds <= {int, float} or kinds == {bool} else object)


def _repeated(items: Iterable[Value]) -> list[Value]:
    return [item for item, times in Counter(items).items() if times > 1]
