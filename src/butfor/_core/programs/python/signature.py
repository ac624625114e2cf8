"""The inputs of a Python function: from its annotations or, where it has none, from the facts."""

import dataclasses
import inspect
import linecache
import math
import re
import typing
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cached_property
from itertools import islice
from types import NoneType, UnionType
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel

from butfor._core.errors import InputError
from butfor._core.programs.python.source import texts_in
from butfor._core.programs.python.values import Record, attributes
from butfor._core.programs.scalar import OTHER_TEXT, Moment, Plain, Scalar
from butfor._core.programs.subject import Mention, is_within
from butfor._core.results.case import MISSING

MAX_ITEMS = 100_000
MAX_NESTING = 32

_LONGEST_LABEL, _MOST_LABELS = 32, 300

NOT_GIVEN = inspect.Parameter.empty
Step = str | int  # an attribute or a key, or an index


@dataclass(frozen=True)
class Leaf:
    """One input. `meanings` has the Python value for each code, if the code is not it."""

    name: str
    type: Scalar
    meanings: Mapping[int, Any]
    default: Any = NOT_GIVEN
    convert: Callable[[Any], Any] | None = None  # from the value as a case writes it


@dataclass(frozen=True)
class Whole:
    """What is built from parts: by calling `maker` with them, or as a list, a tuple or a dict."""

    maker: Any
    parts: Mapping[Any, "Shape"]  # by step
    assigned: bool = False  # the maker takes no arguments, and the parts are set afterwards
    wrapper: Any = None  # is then called with it
    keys: Mapping[str, str] = field(default_factory=dict)  # what the maker calls some parts


Shape = Leaf | Whole


def leaves(shape: Shape, path: tuple[Step, ...] = ()) -> Iterator[tuple[Leaf, tuple[Step, ...]]]:
    if isinstance(shape, Leaf):
        yield shape, path
    else:
        for step, part in shape.parts.items():
            yield from leaves(part, (*path, step))


def enum_type(kind: type[Enum]) -> tuple[Scalar, dict[int, Any]]:
    """Return the type of an enum, and its members by code. Whole numbers are their own codes."""
    if all(type(member.value) is int and abs(member.value) < 2**63 for member in kind):
        labels: dict[int, Plain] = {member.value: member.name for member in kind}
        scalar = Scalar.integer(64, signed=True, name=kind.__name__)
        return replace(
            scalar, low=min(labels), high=max(max(labels), 0), labels=labels, closed=True
        ), {e.value: e for e in kind}
    values: dict[Plain, int] = {
        e.value: i for i, e in enumerate(kind) if isinstance(e.value, str | int | float)
    }
    scalar = Scalar.one_of([member.name for member in kind], kind.__name__)
    return replace(scalar, aliases=values), dict(enumerate(kind))


class Shapes:
    def __init__(
        self, named: Mapping[str, Mention], files: Sequence[str],
        enums: Sequence[type[Enum]], real: Collection[str],
    ) -> None:  # fmt: skip
        """`files` and `enums` are the code's. Numbers in `real` are not taken as whole."""
        self._named, self._files, self._enums, self._real = named, files, enums, real
        self._stems = {name[: m.start()] for name in named for m in re.finditer(r"[.\[]|$", name)}
        self.guessed: list[Leaf] = []  # those whose type or values the code does not state

    @cached_property
    def _texts(self) -> list[str]:
        """The code's texts. From its other files only short ones, which may be a label."""
        others = (x for file in self._files[1:] for x in texts_in(file) if len(x) <= _LONGEST_LABEL)
        return list(
            dict.fromkeys([*texts_in(self._files[0]), *islice(dict.fromkeys(others), _MOST_LABELS)])
        )

    def _converts(self, enum: str) -> bool:
        """Tell whether the code may look a member of an enum up by its name."""
        code = "".join(line for file in self._files for line in linecache.getlines(file))
        return bool(re.search(rf"\b{enum}(\[|\.__members__|\.\w+\.name\b)|getattr\({enum}", code))

    def _is_varied(self, name: str) -> bool:
        return any(one.varied and is_within(name, other) for other, one in self._named.items())

    def _shown(self, name: str) -> Mention:
        listed = self._named.get(name.rpartition(".")[2])  # a schema names a field by itself
        return listed if listed and listed.closed else self._named.get(name, Mention())

    def of(self, name: str, hint: Any, default: Any = NOT_GIVEN) -> Shape:
        if name.count(".") + name.count("[") > MAX_NESTING:
            raise InputError(f"{name[:60]}... is nested more than {MAX_NESTING} deep.")
        shown = self._shown(name)
        # TOML has no None, so a case writes a word for it. Code may use that word too.
        is_none = shown.missing and (
            shown.example is not None or MISSING not in texts_in(self._files[0])
        )
        is_none &= hint is not float or default is None  # for a float, the word means NaN
        is_stated = any(kind in (*_NUMBERS, str) for kind in _kinds(hint))
        if is_none and shown.example is None and not (is_stated or self._is_varied(name)):
            return Leaf(name, Scalar.one_of([None], "None"), {0: None}, default)
        shape = self._of(name, hint, default)
        return (
            _optional(shape)
            if is_none or (default is None and hint in (int, float, str))
            else shape
        )

    def _of(self, name: str, hint: Any, default: Any) -> Shape:
        origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin is Annotated:
            return _limited(self._of(name, inner[0], default), inner[1:])
        if origin in (typing.Union, UnionType):
            return self._union(name, inner, default)
        if hasattr(hint, "__supertype__"):
            return self._of(name, hint.__supertype__, default)
        if hint in (date, datetime, time):
            like = self._shown(name).example
            like = like if isinstance(like, hint) else self._moment(name, hint, like)
            return Leaf(name, Moment.of(like), {}, default, hint.fromisoformat)
        if hint is Decimal:
            scalar = Scalar.floating(64, "Decimal")
            return Leaf(name, scalar, {}, default, lambda x: Decimal(repr(x).removesuffix(".0")))
        if isinstance(hint, type) and issubclass(hint, BaseModel):
            return self._model(name + ".", hint)
        if origin is np.ndarray or hasattr(origin, "iloc"):  # pandas
            shape = self._guess(name, default)
            return (
                replace(shape, wrapper=np.array if origin is np.ndarray else origin)
                if isinstance(shape, Whole)
                else shape
            )
        if origin is Literal:
            return Leaf(
                name, Scalar.one_of(list(inner), "Literal"), dict(enumerate(inner)), default
            )
        if hint in (bool, int, float):
            return Leaf(name, _NUMBERS[hint], {}, default)
        if hint is str:
            return self._text(name, default)
        if isinstance(hint, type) and issubclass(hint, Enum) and len(hint):
            return Leaf(name, *enum_type(hint), default)
        if dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"):
            return Whole(hint, dict(self.parameters(hint, f"{name}.", default)))
        if origin is tuple and inner and ... not in inner:
            return Whole(
                tuple, {i: self.of(f"{name}[{i}]", member) for i, member in enumerate(inner)}
            )
        if isinstance(origin, type) and issubclass(origin, Sequence):
            return self._sequence(
                name, tuple if origin is tuple else list, inner[0] if inner else NOT_GIVEN
            )
        if isinstance(origin, type) and issubclass(origin, Mapping):
            hints = _hints(hint) if typing.is_typeddict(hint) else {}
            keys = dict.fromkeys([*hints, *self._keys(name)])
            return Whole(
                dict,
                {
                    k: self.of(f"{name}.{k}", hints.get(k, inner[1] if inner else NOT_GIVEN))
                    for k in keys
                },
            )
        if hint in (NOT_GIVEN, Any, object):
            return self._guess(name, default)
        if isinstance(hint, type):
            return self.instance(hint, f"{name}.")
        raise InputError(f"{name} has the type {hint}, which a case cannot give.")

    def _moment(self, name: str, kind: Any, text: object) -> Any:
        try:
            return kind.fromisoformat(text) if isinstance(text, str) else kind.min
        except ValueError:
            raise InputError(
                f"{name} cannot be {text!r}: write it as {kind.max.isoformat()}."
            ) from None

    def _model(self, stem: str, kind: type[BaseModel]) -> Whole:
        parts, keys = {}, {}
        for name, one in kind.model_fields.items():
            if one.is_required() or stem + name in self._stems:
                hint = Annotated[one.annotation, None, *one.metadata]  # type: ignore[name-defined]
                default = NOT_GIVEN if one.is_required() or one.default_factory else one.default
                parts[name], keys[name] = self.of(stem + name, hint, default), one.alias or name
        return Whole(kind, parts, keys=keys)

    def parameters(
        self, function: Any, stem: str = "", like: Any = NOT_GIVEN, skip: int = 0
    ) -> Iterator[tuple[str, Shape]]:
        """Yield the shape of each argument of a function or a class. `like` has the defaults."""
        hints = _hints(function)
        if isinstance(function, type):
            hints = {**_hints(inspect.getattr_static(function, "__init__")), **hints}
        for parameter in list(inspect.signature(function).parameters.values())[skip:]:
            name = stem + parameter.name
            default = (
                parameter.default if like is NOT_GIVEN else getattr(like, parameter.name, NOT_GIVEN)
            )
            is_named = name in self._stems
            left_alone = (
                parameter.default is not NOT_GIVEN
                and like is NOT_GIVEN
                and not (is_named or _is_scalar(default))
            )
            if (
                parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
                and not left_alone
            ):
                known = NOT_GIVEN if repr(default) == "<factory>" else default
                yield parameter.name, self.of(name, hints.get(parameter.name, NOT_GIVEN), known)

    def instance(self, kind: type, stem: str) -> Whole:
        """Describe an object by its fields if it can be made without arguments, else by those."""
        if issubclass(kind, BaseModel):
            return self._model(stem, kind)
        parameters = inspect.signature(kind).parameters.values()
        if dataclasses.is_dataclass(kind) or any(
            stem + one.name in self._stems
            or (one.default is NOT_GIVEN and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
            for one in parameters
        ):
            return Whole(kind, dict(self.parameters(kind, stem)))
        hints = _hints(kind)
        fields = {**{k: v for k, v in vars(kind).items() if k[0] != "_"}, **attributes(kind())}
        parts = {
            k: self.of(stem + k, hints[k], v) if k in hints else self._like(stem + k, v, v)
            for k, v in fields.items()
            if _is_scalar(v)
        }
        return Whole(kind, dict(parts), assigned=True)

    def state(
        self, name: str, value: Any, path: tuple[Step, ...], hint: Any = NOT_GIVEN
    ) -> Iterator[tuple[Leaf, tuple[Step, ...]]]:
        """Yield a global if it is a scalar, or else those of its parts that the case names."""
        is_named = name in self._stems
        if (_is_scalar(value) and not isinstance(value, str)) or (
            is_named and isinstance(value, str | date | time)
        ):
            is_real = type(value) is int and type(self._shown(name).example) is float
            hint = float if is_real else {"int": int, "float": float}.get(hint, hint)
            is_stated = hint in (int, float) and type(value) in (int, hint)
            shape = self.of(name, hint, value) if is_stated else self._like(name, value, value)
            yield from leaves(shape, path)
        elif (
            is_named
            and len(path) < MAX_NESTING
            and not (callable(value) or inspect.ismodule(value))
        ):
            if isinstance(value, list):
                parts: dict[Any, Any] = dict(enumerate(value))
            else:
                parts = value if isinstance(value, dict) else attributes(value)
            for step, part in parts.items():
                inner = f"{name}[{step}]" if isinstance(step, int) else f"{name}.{step}"
                if name in self._named or inner in self._stems:
                    hint = _hints(type(value)).get(step, NOT_GIVEN)
                    yield from self.state(inner, part, (*path, step), hint)

    def _union(self, name: str, members: tuple[Any, ...], default: Any) -> Shape:
        kinds = [member for member in members if member is not NoneType]
        if len(kinds) > 1 and set(kinds) != {int, float}:
            shape = self._guess(name, default)
        else:
            shape = self._of(name, float if len(kinds) > 1 else kinds[0], default)
        return shape if len(kinds) == len(members) else _optional(shape)

    def _text(self, name: str, default: Any) -> Leaf:
        shown = self._shown(name)
        known = [*shown.texts, *[default] * isinstance(default, str)]
        texts: list[Any] = list(
            dict.fromkeys(known if shown.closed else [*known, *self._texts, "", OTHER_TEXT])
        )
        leaf = Leaf(name, Scalar.one_of(texts, "str"), dict(enumerate(texts)), default)
        self.guessed += [] if shown.closed else [leaf]
        return leaf

    def _enum(self, text: str) -> type[Enum] | None:
        """Return the enum of "Housing.RENT", or of "RENT" if the code has no use for that text."""
        owner, _, member = text.rpartition(".")
        kinds = [x for x in self._enums if member in x.__members__ and owner in ("", x.__name__)]
        if owner or len(kinds) != 1:
            return kinds[0] if owner and kinds else None
        is_read = issubclass(kinds[0], str) or member in self._texts
        return None if is_read or self._converts(kinds[0].__name__) else kinds[0]

    def _keys(self, name: str) -> list[str]:
        found = (re.match(rf"{re.escape(name)}\.([^.\[]+)", other) for other in self._named)
        return list(dict.fromkeys(match[1] for match in found if match))

    def _count(self, name: str) -> int:
        found = (re.match(rf"{re.escape(name)}\[(\d+)\]", other) for other in self._named)
        count = max((int(match[1]) + 1 for match in found if match), default=0)
        if count > MAX_ITEMS:
            raise InputError(f"{name}[{count - 1}] is past the limit of {MAX_ITEMS:,} items.")
        return count

    def _sequence(self, name: str, kind: type, item: Any) -> Whole:
        count = self._count(name)
        if not count and self._shown(name).example != []:
            raise InputError(f"{name} must be in the facts, as a list, to show how long it is.")
        return Whole(kind, {i: self.of(f"{name}[{i}]", item) for i in range(count)})

    def _guess(self, name: str, default: Any) -> Shape:
        if self._count(name) or self._shown(name).example == []:
            return self._sequence(name, list, NOT_GIVEN)
        if keys := self._keys(name):
            return Whole(Record, {key: self.of(f"{name}.{key}", NOT_GIVEN) for key in keys})
        shown = self._shown(name)
        example = shown.example if shown.example is not None else default
        if isinstance(shown.example, str) and not shown.closed and (kind := self._enum(example)):
            return self._of(name, kind, default)
        if shown.missing and not _is_scalar(example) and MISSING in texts_in(self._files[0]):
            return self._text(name, default)
        if not (_is_scalar(example) or isinstance(example, date | time)):
            raise InputError(f"{name} has no annotation, so it needs a fact that shows its type.")
        return self._like(name, example, default)

    def _like(self, name: str, example: Any, default: Any) -> Shape:
        if type(example) is not int:
            return self._of(name, type(example), default)
        self.guessed.append(Leaf(name, _REAL if name in self._real else _NUMBERS[int], {}, default))
        return self.guessed[-1]


def _kinds(hint: Any) -> Iterator[Any]:
    is_wrapper = typing.get_origin(hint) in (Annotated, typing.Union, UnionType)
    yield from (x for part in typing.get_args(hint) for x in _kinds(part)) if is_wrapper else [hint]


def _optional(shape: Shape) -> Shape:
    if not isinstance(shape, Leaf) or shape.type.missing or None in shape.meanings.values():
        return shape
    scalar, meanings = shape.type, dict(shape.meanings)
    if scalar.kind == "bool" or meanings:
        values = [*(meanings.values() or (False, True)), None]
        labels = [value.name if isinstance(value, Enum) else value for value in values]
        aliases: Any = {
            x.value: i for i, x in enumerate(values) if isinstance(x, Enum) and _is_scalar(x.value)
        }
        scalar = replace(Scalar.one_of(labels, f"{scalar.name} | None"), aliases=aliases)
        return replace(shape, type=scalar, meanings=dict(enumerate(values)))
    high = scalar.high - 1 if scalar.high == 2**63 - 1 and scalar.kind == "int" else scalar.high
    name = scalar.name if isinstance(scalar, Moment) else f"{scalar.name} | None"
    return replace(shape, type=replace(scalar, name=name, high=high, missing=True))


def _limited(shape: Shape, notes: Sequence[Any]) -> Shape:
    """Narrow a number to the limits that pydantic checks, as no other reaches the function."""
    notes = [x for note in notes for x in getattr(note, "metadata", [note])]
    ends = {
        key: getattr(note, key)
        for note in notes
        for key in ("ge", "gt", "le", "lt")
        if hasattr(note, key)
    }
    ends = {key: end for key, end in ends.items() if isinstance(end, int | float)}
    if not (
        ends
        and isinstance(shape, Leaf)
        and not shape.meanings
        and shape.type.kind in ("int", "float")
    ):
        return shape
    scalar = shape.type
    low, high = (-math.inf, math.inf) if scalar.low is None else (scalar.low, scalar.high)
    for key, end in ends.items():
        sign = 1 if key[0] == "g" else -1
        if scalar.kind == "float":
            end = math.nextafter(end, sign * math.inf) if key[1] == "t" else float(end)
        else:
            end = sign * (math.floor(sign * end) + 1 if key[1] == "t" else math.ceil(sign * end))
        low, high = (max(low, end), high) if sign > 0 else (low, min(high, end))
    return replace(shape, type=replace(scalar, low=low, high=high))


_NUMBERS = {
    bool: Scalar.boolean(),
    int: Scalar.integer(64, signed=True, name="int"),
    float: Scalar.floating(64, "float"),
}
_REAL = replace(_NUMBERS[float], low=-(2.0**63), high=2.0**63)


def _is_scalar(value: Any) -> bool:
    if type(value) is int:
        return -(2**63) <= value < 2**63
    return type(value) in (bool, float, str) or isinstance(value, Enum)


def _hints(thing: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(thing, include_extras=True)
    except (
        NameError,
        TypeError,
        AttributeError,
    ):  # such as a name that only a type checker imports
        found = getattr(thing, "__annotations__", {})
        return {name: hint for name, hint in found.items() if not isinstance(hint, str)}
