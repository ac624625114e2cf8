"""Calls and attributes: finding what a function, a class or a name after a dot stands for."""

import dataclasses
import inspect
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.programs.python import library
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    UNSET,
    Fields,
    Formatted,
    Items,
    Lazy,
    Value,
    concrete,
    is_concrete,
    is_users,
    kind_of,
    merge,
)
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, Term

_LOGGING = ("debug", "info", "warning", "error", "exception", "critical", "log")


@dataclass(frozen=True)
class Known:
    """Something to call that exists only in the run: a bound method, or a local function."""

    function: Callable[..., Value]


class Record(dict[str, Any]):
    """An argument whose type is not stated, so that both x.age and x["age"] must work."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Objects:
    """`interpret` runs one of the user's own functions, and `read_global` reads a global."""

    def __init__(
        self,
        flow: Flow,
        interpret: Callable[[FunctionType, Sequence[Value], Mapping[str, Value]], Value],
        read_global: Callable[[dict[str, Any], str], Value],
    ) -> None:
        self._flow, self._interpret, self._read_global = flow, interpret, read_global
        self._caches: dict[Hashable, tuple[Term, Value]] = {}  # on which runs each is filled

    def call(self, target: Value, /, *given: Value, **named: Value) -> Value:
        return self._flow.over(lambda each: self._call(each, given, named), target)

    def _call(self, target: Any, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
        flow = self._flow
        if hasattr(target, "cache_info"):
            return self._cached(target, given, named)
        if isinstance(target, Known):
            return target.function(*given, **named)
        if _only_logs(target):
            return None
        if isinstance(target, MethodType) and is_users(target.__func__):
            return self._call(target.__func__, [flow.copies.of(target.__self__), *given], named)
        if isinstance(target, FunctionType) and is_users(target):
            return self._interpret(target, given, named)
        if isinstance(target, type) and issubclass(target, BaseException):
            return target
        if isinstance(target, type) and issubclass(target, Enum):
            return self._member(target, *given)
        if isinstance(target, type) and (is_users(target) or target is Record):
            return self._instance(target, given, named)

        def outside(*values: Value) -> Value:
            if len(values) == 1 and library.reads_all(target) and not _is_real(values[0]):
                values = (self._listed(values[0], library.is_blind_to_order(target)),)
            every = (*values, *named.values())
            if library.is_pure(target) and all(map(_is_real, every)):
                keywords = {key: concrete(argument) for key, argument in named.items()}
                return flow.natively(target, *map(concrete, values), **keywords)
            if rule := next((r for key, r in library.RULES.items() if key is target), None):
                return _apply(rule, flow, *values, **named)
            if getattr(target, "__name__", "") == "format" and library.is_pure(target):
                return Formatted()
            name = getattr(target, "__qualname__", None) or kind_of(target).__name__
            cause = Cause.LIMIT if library.is_pure(target) else Cause.UNMODELED
            return flow.give_up(cause, f"it calls {name}, which cannot be followed")

        return flow.over(outside, *given)

    def _listed(self, values: Value, in_any_order: bool) -> Value:
        if not isinstance(values, Lazy):
            return values
        with self._flow.in_any_order() if in_any_order else nullcontext():
            return Items(list(values.pull()), self._flow.guard)

    def _cached(self, target: Any, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
        """A cache shows only if the function has effects, or reads what changes between calls."""
        flow = self._flow
        fresh = partial(self._call, target.__wrapped__, given, named)
        arguments = (*given, *named.items())
        if not all(isinstance(value, Hashable) and _is_real(value) for value in arguments):
            changes = flow.changes
            result = fresh()
            if flow.changes != changes:
                raise UnsupportedError("a cached function with effects cannot be followed")
            return result
        known, before = self._caches.get((target, arguments), (FALSE, None))
        result = flow.among([(known, lambda: before), (f.negate(known), fresh)], lambda x: x())
        self._caches[target, arguments] = f.either(known, flow.guard), merge(known, before, result)
        return result

    def _member(self, kind: type[Enum], value: Value) -> Value:
        if is_concrete(value):
            return self._flow.natively(kind, concrete(value))
        cases = [(op.compare(self._flow, "==", value, member.value), member) for member in kind]
        other = f.negate(f.any_of(test for test, _ in cases))
        self._flow.stop(Cause.LIMIT, f"a value may be no member of {kind.__name__}", other)
        return self._flow.among(cases, lambda each: each)

    def _instance(self, kind: type, given: Sequence[Value], named: Mapping[str, Value]) -> Fields:
        flow = self._flow
        if kind is Record:
            return Fields(kind, dict(named), flow.guard)
        made, maker = Fields(kind, {}, flow.guard), inspect.getattr_static(kind, "__init__")
        is_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
        written = isinstance(maker, FunctionType) and not maker.__code__.co_filename.startswith(
            "<string"
        )
        if any(
            not is_users(base) and base.__module__ not in ("builtins", "abc", "typing")
            for base in kind.__mro__
        ):
            raise UnsupportedError(
                f"{kind.__name__} builds on a library's class, which is not followed"
            )
        if written:
            self._call(maker, [made, *given], named)
        elif is_tuple or dataclasses.is_dataclass(kind):
            try:
                bound = inspect.signature(kind).bind(*given, **named).arguments
            except TypeError:
                flow.throw(TypeError)
            for name, default in _defaults(kind).items():
                made.entries[name] = bound[name] if name in bound else default(self)
            if hasattr(kind, "__post_init__"):
                self.call(self.attribute(made, "__post_init__"))
        return made

    def default(self, value: Any) -> Value:
        return self._flow.copies.of(value)

    def attribute(self, owner: Value, name: str) -> Value:
        return self._flow.over(lambda each: self._attribute(each, name), owner)

    def _attribute(self, owner: Value, name: str) -> Value:
        flow, kind = self._flow, kind_of(owner)
        if isinstance(owner, Fields) and kind is not dict and name in owner.entries:
            return op.required(flow, owner.entries[name], AttributeError)
        if isinstance(owner, Items | Fields) and (
            rule := library.METHODS.get((dict if kind is Record else kind, name))
        ):
            return Known(lambda *given: flow.over(partial(_apply, rule, flow, owner), *given))
        if isinstance(owner, ModuleType) and name in vars(owner):
            return self._read_global(vars(owner), name)
        member = inspect.getattr_static(kind, name, UNSET)
        if isinstance(member, property | cached_property) and is_users(kind):
            return self.call(member.fget if isinstance(member, property) else member.func, owner)
        if not isinstance(owner, Fields) or kind is dict:
            if isinstance(owner, Items | Fields):
                raise UnsupportedError(f"{kind.__name__}.{name} cannot be followed")
            return flow.natively(getattr, concrete(owner), name)
        if isinstance(member, FunctionType) or hasattr(member, "cache_info"):
            return Known(partial(self.call, member, owner))
        if member is UNSET and kind is not Record and hasattr(kind, "__getattr__"):
            raise UnsupportedError("__getattr__ cannot be followed")
        return flow.natively(getattr, kind, name)

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        def assign(each: Value) -> None:
            kind = kind_of(each)
            member = inspect.getattr_static(kind, name, None)
            hooked = any("__setattr__" in vars(base) for base in kind.__mro__[:-1])
            if (
                not isinstance(each, Fields)
                or hooked
                or isinstance(member, property)
                or issubclass(kind, tuple)
            ):
                raise UnsupportedError(f"setting {kind.__name__}.{name} cannot be followed")
            before = each.entries.get(name, UNSET if member is None else self.default(member))
            each.entries[name] = merge(self._flow.change(each), value, before)

        self._flow.over(assign, owner)


def _apply(rule: library.Rule, /, *given: Value, **named: Value) -> Value:
    try:
        inspect.signature(rule).bind(*given, **named)
    except TypeError:
        raise UnsupportedError("this form of the call cannot be followed") from None
    return rule(*given, **named)


def _is_real(value: Value) -> bool:
    """Tell whether a library may have a value. The user's function would run outside the model."""
    is_code = isinstance(value, Known) or (
        callable(value) and not isinstance(value, type) and not library.is_pure(value)
    )
    return is_concrete(value) and not (is_code or isinstance(value, op.VaryingRange))


def _only_logs(target: Any) -> bool:
    is_logger = isinstance(getattr(target, "__self__", None), logging.Logger)
    from_logging = is_logger or getattr(target, "__module__", None) == "logging"
    return from_logging and getattr(target, "__name__", "") in _LOGGING


def _defaults(kind: Any) -> dict[str, Callable[[Objects], Value]]:
    """Return, for each field of a dataclass or a named tuple, what makes its default."""

    def maker(default: Any, factory: Any = dataclasses.MISSING) -> Callable[[Objects], Value]:
        if factory is not dataclasses.MISSING:
            return lambda objects: objects.call(factory)
        return lambda objects: UNSET if default is dataclasses.MISSING else objects.default(default)

    if dataclasses.is_dataclass(kind):
        return {
            field.name: maker(field.default, field.default_factory)
            for field in dataclasses.fields(kind)
        }
    return {name: maker(kind._field_defaults.get(name)) for name in kind._fields}
