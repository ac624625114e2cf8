"""Calls and attributes: finding what a function, a class or a name after a dot stands for."""

import copy
import dataclasses
import inspect
import logging
import operator
import typing
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from butfor._core.errors import UnsupportedError
from butfor._core.programs.exploration import UNBOUNDED_LOOP
from butfor._core.programs.numbers import Number
from butfor._core.programs.python import library, outside
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import DeadEndError, Flow
from butfor._core.programs.python.generators import generated
from butfor._core.programs.python.validation import validated
from butfor._core.programs.python.values import (
    UNSET,
    Fields,
    Items,
    Known,
    Lazy,
    Opaque,
    Record,
    Value,
    concrete,
    is_concrete,
    is_number,
    is_table,
    is_users,
    kind_of,
    merge,
    merge_all,
    options,
)
from butfor._core.programs.subject import Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term

_LOGGING = ("debug", "info", "warning", "error", "exception", "critical", "log")


@dataclass(frozen=True)
class Super(Opaque):
    kind: type
    owner: Value


@dataclass
class OpenFile(Opaque):
    """A file that is open for reading. A library may have it once."""

    content: str | bytes | None

    def take(self) -> Any:
        content, self.content = self.content, None
        if content is None:
            raise UnsupportedError("a file that is read in parts cannot be followed")
        return content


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
        flow.call = self.call
        self._rules: dict[Any, Callable[..., Value]] = {
            copy.copy: partial(self._copied, None), copy.deepcopy: lambda x: self._copied({}, x),
            dataclasses.asdict: self._as_dict, BaseModel.model_dump: self._as_dict,
            dataclasses.replace: self._replaced, getattr: self._get, hasattr: self._has,
            setattr: lambda x, name, value: self.set_attribute(x, concrete(name), value),
            vars: lambda x: self.attribute(x, "__dict__"), open: self._open, Path.open: self._open,
        }  # fmt: skip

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
        if type(target) is partial:
            first, fixed = flow.copies.of(target.args), flow.copies.of(target.keywords).entries
            return self.call(target.func, *first, *given, **{**fixed, **named})
        if type(target) in (operator.itemgetter, operator.attrgetter) and len(given) == 1:
            get = partial(op.item, flow) if type(target) is operator.itemgetter else self.attribute
            found = tuple(get(given[0], key) for key in target.__reduce__()[1])
            return found[0] if len(found) == 1 else found
        if isinstance(target, Fields):
            return self.call(self.attribute(target, "__call__"), *given, **named)
        if isinstance(target, MethodType) and (
            is_users(target.__func__) or target.__func__ is Path.open
        ):
            return self._call(target.__func__, [flow.copies.of(target.__self__), *given], named)
        if isinstance(target, FunctionType) and is_users(target):
            return self._interpret(target, given, named)
        if isinstance(target, type) and issubclass(target, Enum):
            return self._member(target, *given)
        is_class = isinstance(target, type)
        if is_class and (is_users(target) or issubclass(target, BaseException | Record)):
            return self._instance(target, given, named)
        if isinstance(target, Hashable) and target in self._rules:
            return flow.over(partial(_apply, self._rules[target], **named), *given)
        if any(target is function for function in (enumerate, iter, zip)):  # each takes a choice
            return _apply(library.RULES[target], flow, *given, **named)
        return flow.over(partial(self._of_a_library, target, named), *given)

    def _of_a_library(self, target: Any, named: Mapping[str, Value], *given: Value) -> Value:
        """Make a call for real if its arguments are fixed, else by a rule, else by splitting."""
        flow, name = self._flow, getattr(target, "__name__", kind_of(target).__name__)
        rule = library.RULES.get(target) if isinstance(target, Hashable) else None
        if any(target is function for function in library.ALWAYS):
            return _apply(rule, flow, *given, **named)
        is_blind = outside.is_blind_to_order(target)
        if is_blind or name in (
            "join",
            "fsum",
            "mean",
            "fmean",
            "prod",
            "median",
        ):  # take all items
            with flow.in_any_order() if is_blind and not named else nullcontext():
                is_lazy = target not in (bool, isinstance, len) and "key" not in named
                given = tuple(
                    Items(list(x.pull()), flow.here) if is_lazy and isinstance(x, Lazy) else x
                    for x in given
                )
        given = tuple(outside.Stream(x.take()) if isinstance(x, OpenFile) else x for x in given)
        if not all(map(_is_real, (*given, *named.values()))):
            if isinstance(getattr(target, "__self__", None), str) and name in ("format", "join"):
                return op.text_of(flow, target, *given, **named)
            if rule and _takes(rule, flow, *given, **named):
                return rule(flow, *given, **named)
        result = flow.natively(target, *given, **named)
        return flow.over(
            lambda x: self._drained(x, given) if isinstance(x, outside.Drained) else x, result
        )

    def _drained(self, found: outside.Drained, given: Sequence[Value]) -> Lazy:
        def run(hand: Callable[[Value], None]) -> None:
            for item in found.items:
                hand(self._flow.copies.of(item))
            self._flow.stop(Cause.LIMIT, UNBOUNDED_LOOP, FALSE if found.is_whole else TRUE)

        return generated(self._flow, lambda: given, run)

    def _open(self, file: Value, mode: Value = "r", **named: Value) -> OpenFile:
        if concrete(mode) not in ("r", "rt", "rb"):
            self._flow.give_up(Cause.UNMODELED, "it writes a file")
        return OpenFile(concrete(self._flow.natively(outside.read_file, file, mode, **named)))

    def _get(self, owner: Value, name: Value, default: Value = UNSET) -> Value:
        if default is UNSET:
            return self._attribute(owner, concrete(name))
        flow, raised = self._flow, list[tuple[Value, Term]]()
        with flow.catching(lambda *thrown: raised.append(thrown)):
            found = flow.under(TRUE, lambda: self._attribute(owner, concrete(name)))
        cases = [(runs, default) for error, runs in raised if kind_of(error) is AttributeError]
        for error, runs in raised:
            flow.throw(error, FALSE if kind_of(error) is AttributeError else runs)
        if not cases + found:
            raise DeadEndError
        return merge_all(cases + found)

    def _has(self, owner: Value, name: Value) -> Value:
        absent = object()
        return self._flow.over(lambda x: x is not absent, self._get(owner, name, absent))

    def _copied(self, memo: dict[Items | Fields, Value] | None, value: Value) -> Value:
        """Copy an object and, with `memo`, all that it holds."""
        flow = self._flow
        inner: Callable[[Value], Value] = (
            (lambda x: x) if memo is None else partial(flow.over, partial(self._copied, memo))
        )
        if not isinstance(value, Items | Fields):
            if type(value) is tuple:
                return tuple(map(inner, value))
            is_kept = value is UNSET or kind_of(value) is str or is_number(value)
            return (
                value
                if is_kept
                else flow.natively(copy.copy if memo is None else copy.deepcopy, value)
            )
        if any(hasattr(kind_of(value), hook) for hook in ("__deepcopy__", "__setstate__")):
            raise UnsupportedError(f"a copy of a {kind_of(value).__name__} cannot be followed")
        if memo is not None and value in memo:
            raise UnsupportedError("a copy of objects that share a part cannot be followed")
        (memo if memo is not None else {})[value] = None
        if isinstance(value, Items):
            return Items([(there, inner(item)) for there, item in value.entries], flow.here)
        entries = {key: inner(entry) for key, entry in value.entries.items()}
        return dataclasses.replace(value, entries=entries, born=flow.here)

    def _as_dict(self, value: Value) -> Fields:
        """Only of a record that holds no other."""
        kind: Any = kind_of(value)
        names = kind.model_fields if issubclass(kind, BaseModel) else _defaults(kind)
        entries = {name: self._attribute(value, name) for name in names}
        parts = [x for entry in entries.values() for _, x in options(entry)]
        hooks = vars(kind.__pydantic_decorators__) if issubclass(kind, BaseModel) else {}
        is_odd = any(
            found for key, found in hooks.items() if "serializer" in key or "computed" in key
        )
        if is_odd or any(isinstance(part, Items | Fields | tuple) for part in parts):
            raise UnsupportedError(f"a {kind.__name__} as a dict cannot be followed")
        return Fields(dict, entries, self._flow.here)

    def _replaced(self, record: Value, /, **changes: Value) -> Value:
        kept = (field.name for field in dataclasses.fields(kind_of(record)) if field.init)
        named = {name: self._attribute(record, name) for name in kept}
        return self._instance(kind_of(record), (), named | changes)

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
        self._caches[target, arguments] = f.either(known, flow.here), merge(known, before, result)
        return result

    def _member(self, kind: type[Enum], value: Value) -> Value:
        if is_concrete(value):
            return self._flow.natively(kind, value)
        cases = [(op.compare(self._flow, "==", value, member.value), member) for member in kind]
        other = f.negate(f.any_of(test for test, _ in cases))
        self._flow.stop(Cause.LIMIT, f"a value may be no member of {kind.__name__}", other)
        return self._flow.among(cases, lambda each: each)

    def _instance(self, kind: type, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
        flow = self._flow
        if kind is Record:
            return Fields(kind, dict(named), flow.here)
        if typing.is_typeddict(kind):
            return self.call(dict, *given, **named)
        if issubclass(kind, BaseModel) and not given:
            return validated(flow, kind, named)
        is_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
        is_error, own = issubclass(kind, BaseException), list(filter(is_users, kind.__mro__))
        others = {base for base in kind.__mro__ if base not in own and base is not object}
        hooks = [vars(base).get(name) for base in own for name in ("__new__", "__getattribute__")]
        if is_users(type(kind)) or any(map(_is_written, hooks)) or not (
            is_tuple or is_error or all(base.__module__ in ("abc", "typing") for base in others)
        ):  # fmt: skip
            raise UnsupportedError(f"the way in which a {kind.__name__} is made is not followed")
        flow.throw(TypeError, TRUE if inspect.isabstract(kind) else FALSE)
        made = Fields(kind, {}, flow.here)
        maker = next(base for base in kind.__mro__ if "__init__" in vars(base))
        self._initialize(kind if is_tuple else maker, made, *given, **named)
        return made

    def _initialize(self, kind: type, made: Fields, /, *given: Value, **named: Value) -> None:
        """Do what the `__init__` of one class does."""
        if _is_written(maker := vars(kind).get("__init__")):
            self._call(maker, [made, *given], named)
        elif issubclass(kind, tuple) or dataclasses.is_dataclass(kind):
            try:
                bound = inspect.signature(kind).bind(*given, **named).arguments
            except TypeError:
                self._flow.throw(TypeError)
            defaults = _defaults(kind)
            if bound.keys() - defaults.keys():
                raise UnsupportedError("an InitVar cannot be followed")
            for name, default in defaults.items():
                value = bound[name] if name in bound else default(self)
                made.entries[name] = merge(
                    self._flow.change(made), value, made.entries.get(name, UNSET)
                )
            if hasattr(kind, "__post_init__"):
                self.call(self.attribute(made, "__post_init__"))
        elif (given or named) and not issubclass(kind, BaseException):
            self._flow.throw(TypeError)

    def default(self, value: Any) -> Value:
        return self._flow.copies.of(value)

    def attribute(self, owner: Value, name: str) -> Value:
        return self._flow.over(lambda each: self._attribute(each, name), owner)

    def _attribute(self, owner: Value, name: str) -> Value:
        flow, kind = self._flow, kind_of(owner)
        if isinstance(owner, Super):
            return self._inherited(owner, name)
        if isinstance(owner, OpenFile) and name in ("read", "close"):
            return Known(partial(_apply, owner.take if name == "read" else lambda: None))
        if isinstance(owner, ModuleType) and name in vars(owner):
            return self._read_global(vars(owner), name)
        if rule := library.METHODS.get((dict if is_table(owner) else kind, name)):
            return Known(
                lambda *given, **named: flow.over(
                    partial(_apply, rule, flow, owner, **named), *given
                )
            )
        if issubclass(kind, np.generic | np.ndarray) and not is_concrete(owner):
            return self._of_numpy(owner, name)
        member = inspect.getattr_static(kind, name, UNSET) if name in dir(kind) else UNSET
        if not isinstance(owner, Fields) or kind in (dict, defaultdict):
            if isinstance(member, property) and is_users(kind):
                return self.call(member.fget, owner)
            if isinstance(owner, Items | Fields):  # a method that changes nothing, or none at all
                return Known(partial(self.call, flow.natively(getattr, kind, name), owner))
            return flow.natively(getattr, owner, name)
        if name == "__dict__" and kind is not Record:
            return Fields(dict, owner.entries, owner.born, in_order=False)
        held = UNSET if isinstance(member, property) else owner.entries.get(name, UNSET)
        return flow.over(lambda x: self._of_class(owner, name, member) if x is UNSET else x, held)

    def _of_class(self, owner: Value, name: str, member: Any) -> Value:
        """Return what an object, or a class, gets from a member of a class."""
        kind = owner if isinstance(owner, type) else kind_of(owner)
        if isinstance(member, cached_property):
            value = self.call(member.func, owner)
            owner.entries[name] = merge(
                self._flow.change(owner), value, owner.entries.get(name, UNSET)
            )
            return value
        if isinstance(member, property):
            return self.call(member.fget, owner)
        if isinstance(member, FunctionType) or hasattr(member, "cache_info"):
            return Known(partial(self.call, member, owner))
        if isinstance(member, staticmethod | classmethod):
            return member.__get__(None, kind)
        if name == "__class__":
            return kind
        is_absent = member is UNSET or isinstance(member, MemberDescriptorType)
        is_dynamic = kind is not Record and hasattr(kind, "__getattr__")
        if issubclass(kind, BaseException) or (
            is_dynamic if is_absent else hasattr(member, "__get__")
        ):
            raise UnsupportedError(f"{kind.__name__}.{name} cannot be followed")
        self._flow.throw(AttributeError, TRUE if is_absent else FALSE)
        return self.default(member)

    def _inherited(self, above: Super, name: str) -> Value:
        owner = above.owner
        bases = (owner if isinstance(owner, type) else kind_of(owner)).__mro__
        rest = bases[bases.index(above.kind) + 1 :] if above.kind in bases else ()
        if (base := next((base for base in rest if name in vars(base)), None)) is None:
            raise UnsupportedError(f"super().{name} cannot be followed")
        if name == "__init__" and isinstance(owner, Fields):
            return Known(partial(self._initialize, base, owner))
        return self._of_class(owner, name, vars(base)[name])

    def _of_numpy(self, owner: Value, name: str) -> Value:
        if name in ("clip", "dot", "mean", "round", "sum"):
            return Known(partial(self.call, getattr(np, name), owner))
        if name == "item" and is_number(owner):
            return Known(lambda: Number(owner.term, owner.low, owner.high))
        raise UnsupportedError(f"NumPy's {name} cannot be followed on a value that varies")

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        def assign(one: Value) -> None:
            kind: Any = kind_of(one)
            member = inspect.getattr_static(kind, name, UNSET)
            hooked = any(
                "__setattr__" in vars(base)
                for base in kind.__mro__[:-1]
                if base not in (BaseModel, BaseException)
            )
            if issubclass(kind, BaseModel):
                hooked |= name not in kind.model_fields or bool(kind.model_config)
            if isinstance(one, Fields) and not hooked and getattr(member, "fset", None):
                self.call(member.fset, one, value)
                return
            is_managed = hasattr(member, "__set__") and not isinstance(member, MemberDescriptorType)
            if (
                not isinstance(one, Fields)
                or hooked
                or is_managed
                or issubclass(kind, tuple | dict)
            ):
                raise UnsupportedError(f"setting {kind.__name__}.{name} cannot be followed")
            one.entries[name] = merge(self._flow.change(one), value, one.entries.get(name, UNSET))

        self._flow.over(assign, owner)


def _is_written(member: object) -> bool:
    """Tell the user's own method from one that is inherited from C, or that a decorator made."""
    function = getattr(member, "__func__", member)
    return isinstance(function, FunctionType) and not function.__code__.co_filename.startswith(
        "<string"
    )


def _takes(rule: Any, /, *given: Value, **named: Value) -> bool:
    try:
        inspect.signature(rule).bind(*given, **named)
    except TypeError:
        return False
    return True


def _apply(rule: Any, /, *given: Value, **named: Value) -> Value:
    if not _takes(rule, *given, **named):
        raise UnsupportedError("this form of the call cannot be followed")
    return rule(*given, **named)


def _is_real(value: Value) -> bool:
    """Tell whether a library may have a value. The user's function would run outside the model."""
    return is_concrete(value) and not (isinstance(value, FunctionType) and is_users(value))


def _only_logs(target: Any) -> bool:
    is_logger = isinstance(getattr(target, "__self__", None), logging.Logger)
    from_logging = is_logger or getattr(target, "__module__", None) == "logging"
    return target is warnings.warn or (from_logging and getattr(target, "__name__", "") in _LOGGING)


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
