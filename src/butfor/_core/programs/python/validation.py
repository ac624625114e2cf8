"""What a pydantic model does to the values that it is made from."""

import typing
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from butfor._core.errors import UnsupportedError
from butfor._core.programs.numbers import is_whole
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    Fields,
    Items,
    Value,
    as_number,
    is_concrete,
    is_table,
    kind_of,
)
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term

LIMITS = {"Ge": ">=", "Gt": ">", "Le": "<=", "Lt": "<"}  # by their classes in annotated_types

_HARMLESS = frozenset(
    ["title", "frozen", "json_schema_extra", "from_attributes", "arbitrary_types_allowed",
     "populate_by_name", "validate_by_name", "validate_by_alias", "protected_namespaces", "extra"]
)  # fmt: skip


def validated(flow: Flow, kind: type[BaseModel], named: Mapping[str, Value]) -> Value:
    """Make a model from its fields. Its checks of limits are followed, and its own validators."""
    if all(map(is_concrete, named.values())):
        with suppress(UnsupportedError):  # which says that it has validators
            return flow.natively(kind, **named)
    hooks, fields = kind.__pydantic_decorators__, kind.model_fields
    checks: list[Any] = [*hooks.field_validators.values(), *hooks.model_validators.values()]
    keys = {field.alias or name: name for name, field in fields.items()}
    if (
        hooks.validators or hooks.root_validators or kind.__pydantic_post_init__
        or kind.__pydantic_custom_init__ or kind.model_config.keys() - _HARMLESS
        or named.keys() - keys.keys() or any(check.info.mode != "after" for check in checks)
    ):  # fmt: skip
        raise UnsupportedError(f"the way in which {kind.__name__} is validated cannot be followed")
    made, refused = Fields(kind, {}, flow.here), list[tuple[Value, Term]]()
    # Pydantic goes on to the next field after an error. That shows only if a validator has effects.
    changes = flow.changes
    with flow.catching(lambda *thrown: refused.append(thrown)):
        done = flow.under(TRUE, lambda: _fill(flow, made, keys, named))
    if flow.changes != changes:
        raise UnsupportedError("a validator with effects cannot be followed")
    for error, condition in refused:
        is_invalid = issubclass(kind_of(error), ValueError | AssertionError)
        flow.throw(ValidationError if is_invalid else error, condition)
    return flow.among(done, lambda result: result)


def _fill(flow: Flow, made: Fields, keys: Mapping[str, str], named: Mapping[str, Value]) -> Value:
    kind: Any = made.kind
    hooks = kind.__pydantic_decorators__
    for key, name in keys.items():
        field = kind.model_fields[name]
        if key not in named:
            flow.throw(ValidationError, TRUE if field.is_required() else FALSE)
            factory = field.default_factory
            made.entries[name] = (
                flow.call(factory) if factory else flow.copies.of(field.get_default())
            )
            continue
        value = _checked(flow, field.annotation, field.metadata, named[key])
        for check in hooks.field_validators.values():
            if {name, "*"} & {*check.info.fields}:
                if check.func.__code__.co_argcount != 1 + hasattr(check.func, "__self__"):
                    raise UnsupportedError("a validator that reads other fields cannot be followed")
                value = flow.call(check.func, value)
        made.entries[name] = value
    for check in hooks.model_validators.values():
        flow.call(check.func, made)
    return made


def _validate(hint: Any, limits: tuple[Any, ...], value: Any) -> Any:
    return TypeAdapter(Annotated[hint, None, *limits]).validate_python(value)


def _checked(flow: Flow, hint: Any, limits: list[Any], values: Value) -> Value:
    inner = typing.get_args(hint)
    is_union = typing.get_origin(hint) in (typing.Union, UnionType)
    kinds = [kind for kind in inner if kind is not NoneType] if is_union else [hint]

    def check(value: Value) -> Value:
        kind = kind_of(value)
        only = kinds[0] if len(kinds) == 1 else kind if kind in kinds else None
        is_number = {only, kind} <= {int, float} or only is kind is bool
        is_number &= all(type(limit).__name__ in LIMITS for limit in limits)
        is_kept = kind is only and kind not in (dict, list, set, tuple) and not limits
        if is_kept or (value is None and NoneType in inner and is_union):
            return value
        if is_concrete(value) and not is_number:
            with suppress(UnsupportedError):
                return flow.natively(_validate, hint, tuple(limits), value)
        origin, parts = typing.get_origin(only), typing.get_args(only)
        if origin is Annotated:
            return _checked(flow, parts[0], [*parts[1:], *limits], value)
        if isinstance(value, Items) and origin is list and not limits:
            return flow.listed(
                [_checked(flow, parts[0], [], x) for x in op.fixed_items(flow, value)]
            )
        if (
            is_table(value)
            and not limits
            and all(op.is_set(x) is TRUE for x in value.entries.values())
        ):
            if hasattr(only, "model_fields"):
                return validated(flow, only, value.entries)  # type: ignore[arg-type]
            if origin is dict:
                pairs = (
                    map(partial(_checked, flow), parts, ([], []), x) for x in value.entries.items()
                )
                return flow.call(dict, tuple(map(tuple, pairs)))
        if is_number:
            if (only, kind) == (int, float):
                flow.throw(ValidationError, f.negate(op.is_finite(as_number(value))))
                flow.throw(ValidationError, f.negate(is_whole(as_number(value).term)))
            value = flow.call(only, value)
            for limit in limits:
                name = type(limit).__name__
                holds = op.compare(flow, LIMITS[name], value, getattr(limit, name.lower()))
                flow.throw(ValidationError, f.negate(holds))
            return value
        raise UnsupportedError(f"validating a {kind.__name__} cannot be followed")

    return flow.over(check, values)
