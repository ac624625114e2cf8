"""The inputs of a Python function: from its annotations or, where it has none, from the facts."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal

from butfor._core.errors import InputError
from butfor._core.programs.python.objects import Record
from butfor._core.programs.python.values import attributes
from butfor._core.programs.scalar import Plain, Scalar
from butfor._core.programs.subject import is_within

MAX_ITEMS = 100_000
MAX_NESTING = 32

NOT_GIVEN = inspect.Parameter.empty
Step = str | int  # an attribute or a key, or an index


@dataclass(frozen=True)
class Leaf:
    """One input. `meanings` has the Python value for each code, if the code is not it."""

    name: str
    type: Scalar
    meanings: Mapping[int, Any]
    default: Any = NOT_GIVEN


@dataclass(frozen=True)
class Whole:
    """What is built from parts: by calling `maker` with them, or as a list, a tuple or a dict."""

    maker: Any
    parts: Mapping[Any, "Shape"]  # by step
    assigned: bool = False  # the maker takes no arguments, and the parts are set afterwards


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
    """`named` has each name in the case, with its fact or None. A tuple lists its texts."""

    def __init__(
        self, named: Mapping[str, object], texts: Callable[[], list[str]], real: Collection[str]
    ) -> None:
        """Of the numbers whose type is not stated, those in `real` are not taken as whole."""
        self._named, self._texts, self._real = named, texts, real
        self.guessed: list[Leaf] = []  # those whose type or values the code does not state

    def of(self, name: str, hint: Any, default: Any = NOT_GIVEN) -> Shape:
        if name.count(".") + name.count("[") > MAX_NESTING:
            raise InputError(f"{name[:60]}... is nested more than {MAX_NESTING} deep.")
        origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin in (typing.Union, UnionType):
            return self._union(name, inner, default)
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
            is_named = any(is_within(other, name) for other in self._named)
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
        parameters = inspect.signature(kind).parameters.values()
        if dataclasses.is_dataclass(kind) or any(
            parameter.default is NOT_GIVEN for parameter in parameters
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
        is_named = any(is_within(other, name) for other in self._named)
        if _is_scalar(value) and (is_named or not isinstance(value, str)):
            is_real = type(value) is int and type(self._named.get(name)) is float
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
                if name in self._named or any(is_within(other, inner) for other in self._named):
                    hint = _hints(type(value)).get(step, NOT_GIVEN)
                    yield from self.state(inner, part, (*path, step), hint)

    def _union(self, name: str, members: tuple[Any, ...], default: Any) -> Shape:
        kinds = [member for member in members if member is not NoneType]
        if len(kinds) > 1 and set(kinds) != {int, float}:
            raise InputError(f"{name} can be of several types, which a case cannot give.")
        shape = self.of(name, float if len(kinds) > 1 else kinds[0], default)
        if len(kinds) == len(members) or not isinstance(shape, Leaf):
            return shape
        scalar, meanings = shape.type, dict(shape.meanings)
        if scalar.kind == "bool" or meanings:
            values = [*(meanings.values() or (False, True)), None]
            labels = [value.name if isinstance(value, Enum) else value for value in values]
            return Leaf(
                name,
                replace(Scalar.one_of(labels, f"{scalar.name} | None"), sampled=scalar.sampled),
                dict(enumerate(values)),
                default,
            )
        high = None if scalar.high is None else scalar.high - 1
        return replace(
            shape, type=replace(scalar, name=f"{scalar.name} | None", high=high, missing=True)
        )

    def _text(self, name: str, default: Any) -> Leaf:
        listed = self._named.get(name.rpartition(".")[2])  # a schema names a field by itself
        fact = listed if isinstance(listed, tuple) else self._named.get(name)
        known = [member for member in (fact, default) if isinstance(member, str)]
        texts: list[Any] = list(
            fact if isinstance(fact, tuple) else dict.fromkeys([*known, *self._texts()])
        )
        leaf = Leaf(
            name,
            replace(Scalar.one_of(texts, "str"), sampled=not isinstance(fact, tuple)),
            dict(enumerate(texts)),
            default,
        )
        self.guessed += [] if isinstance(fact, tuple) else [leaf]
        return leaf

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
        if not count:
            raise InputError(f"{name} must be in the facts, as a list, to show how long it is.")
        return Whole(kind, {i: self.of(f"{name}[{i}]", item) for i in range(count)})

    def _guess(self, name: str, default: Any) -> Shape:
        if self._count(name):
            return self._sequence(name, list, NOT_GIVEN)
        if keys := self._keys(name):
            return Whole(Record, {key: self.of(f"{name}.{key}", NOT_GIVEN) for key in keys})
        fact = self._named.get(name)
        example = fact if fact is not None else default
        if isinstance(fact, tuple):
            return self._text(name, default)
        if not _is_scalar(example):
            raise InputError(f"{name} has no annotation, so it needs a fact that shows its type.")
        return self._like(name, example, default)

    def _like(self, name: str, example: Any, default: Any) -> Shape:
        if type(example) is not int:
            return self.of(name, type(example), default)
        self.guessed.append(Leaf(name, _REAL if name in self._real else _NUMBERS[int], {}, default))
        return self.guessed[-1]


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
        return typing.get_type_hints(thing)
    except (
        NameError,
        TypeError,
        AttributeError,
    ):  # such as a name that only a type checker imports
        found = getattr(thing, "__annotations__", {})
        return {name: hint for name, hint in found.items() if not isinstance(hint, str)}
