"""The types of a subject's inputs and outputs, and their values as people write them."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, NamedTuple

import numpy as np

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.smt import formulas as f
from butfor._core.smt.order import Positions, position, value_at
from butfor._core.smt.refinement import within
from butfor._core.smt.semantics import rounded
from butfor._core.smt.terms import BOOL, FALSE, TRUE, Interval, Sort, Term, bits, constant
from butfor._core.space.tables.spelling import NO_NUMBER, Matcher, fold, is_gap

Plain = bool | int | float | str | None

ANY_NUMBER = "a number"  # the type of what a Python function gave: on another run it may give text

OTHER_TEXT = "(any other text)"

_TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}


@dataclass(frozen=True, eq=False)
class Scalar:
    """A type that holds one value. Its *codes* are the values of its sort.

    A `label` is one of `labels`, and its code means nothing else. An `int` or `bool` may have
    labels too, as other names for its numbers: those of a C enum. A `closed` type has no values
    but its labels.
    """

    kind: Literal["bool", "int", "float", "label"]
    sort: Sort
    name: str  # as the subject's language spells it
    low: Any = None
    high: Any = None
    labels: Mapping[int, Plain] = field(default_factory=dict)
    aliases: Mapping[Plain, int] = field(default_factory=dict)  # other ways to write a code
    closed: bool = False
    missing: bool = False  # NaN for a float with limits; for an integer, the code after `high`

    @classmethod
    def boolean(cls, name: str = "bool") -> "Scalar":
        return cls("bool", BOOL, name, 0, 1)

    @classmethod
    def integer(cls, width: int, *, signed: bool, name: str) -> "Scalar":
        low = -(1 << width - 1) if signed else 0
        return cls("int", bits(width), name, low, low + (1 << width) - 1)

    @classmethod
    def floating(cls, width: int, name: str) -> "Scalar":
        return cls("float", Sort("float", width), name)

    @classmethod
    def one_of(cls, values: list[Plain], name: str, *, closed: bool = True) -> "Scalar":
        return cls(
            "label", bits(32), name, 0, len(values) - 1, dict(enumerate(values)), closed=closed
        )

    @property
    def signed(self) -> bool:
        return bool(self.high < 1 << self.sort.width - 1)

    @property
    def span(self) -> Positions:
        """The first and last position of its values in their own order. Missing comes last."""
        if self.kind != "float":
            return self.low, self.high + self.missing
        if self.low is None:
            return position(-math.inf, self.sort), position(math.nan, self.sort)
        last = math.nan if self.missing else self.high
        return position(self.low, self.sort), position(last, self.sort)

    def stands_for_many(self, code: Any) -> bool:
        return self.kind == "label" and self.labels[code] == OTHER_TEXT

    def position(self, code: Any) -> int:
        return int(code) if self.kind == "int" and not self.signed else position(code, self.sort)

    def at(self, place: int) -> Any:
        return value_at(place, self.sort)

    def between(self, term: Term, first: int, last: int) -> Term:
        """Say that a term lies from one position to another."""
        if first >= last:
            return f.equal(term, constant(self.at(first), self.sort)) if first == last else FALSE
        if self.kind == "bool":
            return TRUE
        if self.kind != "float":
            if not self.signed:
                term = f.resize(term, self.sort.width + 1, signed=False)
            return within(term, Interval(first, last))
        low, high = self.at(first), self.at(last)
        inside = within(
            term, Interval(low, math.inf, True) if high != high else Interval(low, high)
        )
        zeros = [-0.0] * (first == 0) + [0.0] * (last == -1)  # a range holds both, a span need not
        return f.both(inside, *(f.negate(f.equal(term, constant(z, self.sort))) for z in zeros))

    def admits(self, term: Term) -> Term:
        """Say that a term is one of this type's values."""
        if self.kind == "float":
            limited = self.low is not None
            return within(term, Interval(self.low, self.high, self.missing)) if limited else TRUE
        inside = self.between(term, *self.span)
        if self.closed and len(self.labels) <= self.high - self.low:
            named = (f.equal(term, constant(code, self.sort)) for code in self.labels)
            return f.both(inside, f.any_of(named))
        return inside

    def code(self, value: Plain) -> Any:
        """Return the code of a value as someone wrote it, rounded to this type, or refuse it."""
        if self.missing and (value is None or is_gap(value, NO_NUMBER)):
            return math.nan if self.kind == "float" else self.at(self.high + 1)
        if self.kind == "label" or isinstance(value, str):
            if (code := self.labeled(value)) is not None:
                return self.at(code)
            if self.kind == "label":
                known = map(str, self.labels.values())
                raise InputError(f"has no value {value!r}. {suggest(str(value), known)}")
        number = self._number(value)
        return self._float_code(number) if self.kind == "float" else self._whole_code(number)

    def labeled(self, value: Plain) -> int | None:
        """Return the number that a label stands for, even one that is spelled Color::Red."""
        codes = {**self.aliases, **{label: code for code, label in self.labels.items()}}
        known: list[Any] = list(codes)
        index = Matcher(known).index(value)
        if index is None and isinstance(value, str) and re.fullmatch(r"(\w+(\.|::))+\w+", value):
            index = Matcher(known).index(re.split("[.:]", value)[-1])
        if index is None and None in codes and is_gap(value, NO_NUMBER):
            return codes[None]
        return None if index is None else codes[known[index]]

    def _number(self, value: Plain) -> int | float:
        if isinstance(value, int | float):
            return value
        text = fold(str(value))
        if text in _TRUTHS:
            return _TRUTHS[text]
        for read in (int, float):
            try:
                return read(text)
            except ValueError:
                continue
        hint = f" {suggest(str(value), map(str, self.labels.values()))}" if self.labels else ""
        shown = "empty" if value is None else repr(value)
        raise InputError(f"cannot be {shown}: its type is {self.name}.{hint}")

    def _float_code(self, number: int | float) -> float:
        code = rounded(number, self.sort.width)
        if math.isinf(code) and code != number:
            raise InputError(f"cannot be {number}: that is too large for its type, {self.name}.")
        limited = self.low is not None and not (self.missing and code != code)
        if limited and not self.low <= code <= self.high:
            raise self._outside(number)
        return code

    def _whole_code(self, number: int | float) -> Any:
        if self.closed and number not in self.labels:
            known = abridge(f"{name} = {code}" for code, name in self.labels.items())
            raise InputError(f"cannot be {number}: the values of {self.name} are {known}.")
        if not self.low <= number <= self.high:
            raise self._outside(number)
        if number % 1:
            raise InputError(f"cannot be {number}: its type, {self.name}, holds whole numbers.")
        return self.at(int(number))

    def _outside(self, number: int | float) -> InputError:
        limits = f"{self.low} to {self.high}"
        return InputError(f"cannot be {number}: its type, {self.name}, holds {limits}.")

    def plain(self, code: Any) -> Plain:
        """Return a code as a Python value. A float32 has the fewest digits that round to it."""
        if self.kind == "float":
            if self.missing and code != code:
                return None
            return shortest(code) if self.sort.width == 32 else float(code)
        if self.kind == "bool":
            return bool(code)
        number = self.position(code)
        if self.kind == "label":
            return self.labels[number]
        return None if self.missing and number > self.high else number


@dataclass(frozen=True, eq=False)
class Moment(Scalar):
    """A date as a count of days, or a time as one of microseconds. It is written in ISO form."""

    like: Any = None  # a value of the type, which has its time zone

    @classmethod
    def of(cls, like: date | time) -> "Moment":
        kind = next(kind for kind in (datetime, date, time) if isinstance(like, kind))
        ends = (kind.min, kind.max) if kind is not datetime else (kind(1, 1, 2), kind(9999, 12, 30))
        return cls("int", bits(64), kind.__name__, _count(ends[0]), _count(ends[1]), like=like)

    def labeled(self, value: Any) -> int | None:
        with suppress(ValueError):
            found: Any = self._kind.fromisoformat(str(value).strip())
            if self.name != "date" and not found.tzinfo:
                found = found.replace(tzinfo=self.like.tzinfo)
            return _count(found)
        return None

    def code(self, value: Any) -> Any:
        return super().code(str(value) if isinstance(value, date | time) else value)

    def plain(self, code: Any) -> Plain:
        if (count := self.position(code)) > self.high:
            return None
        if self.name == "date":
            return date.fromordinal(count).isoformat()
        zone, found = self.like.tzinfo, datetime.min + timedelta(microseconds=count)
        if self.name == "time":
            return found.time().replace(tzinfo=zone).isoformat()
        return (found.replace(tzinfo=UTC).astimezone(zone) if zone else found).isoformat()

    @property
    def _kind(self) -> Any:
        return {"date": date, "time": time, "datetime": datetime}[self.name]


def _count(value: date | time) -> int:
    if isinstance(value, time):
        value = datetime.combine(date.min, value, None)
    if not isinstance(value, datetime):
        return value.toordinal()
    since = value.replace(tzinfo=None) - datetime.min - (value.utcoffset() or timedelta())
    return since // timedelta(microseconds=1)


def shortest(single: float) -> float:
    """Return the double with the fewest digits that rounds to a float32."""
    short = float(str(np.float32(single)))
    return short if rounded(short, 32) == single else single


class Typed(NamedTuple):
    """A term, and the type by which to read it."""

    term: Term
    type: Scalar

    @property
    def plain(self) -> Plain:
        """The value of a constant."""
        return self.type.plain(self.term.detail)


ABSENT = Typed(constant(0, bits(32)), Scalar.one_of([None], "text", closed=False))  # of a result
