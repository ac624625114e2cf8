"""What a pydantic model does to the values that it is made from."""

import typing
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from butfor._core.errors import UnsupportedError
from butfor._core.programs.numbers import is_whole
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.flow import Flow
from butfor._core.programs.python.values import (
    Fields,
    Formatted,
    Items,
    Value,
    concrete,
    is_concrete,
    kind_of,
)
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import Term

LIMITS = {"Ge": ">=", "Gt": ">", "Le": "<=", "Lt": "<"}  # by their classes in annotated_types

_HARMLESS = frozenset(
    ["title", "frozen", "json_schema_extra", "from_attributes", "arbitrary_types_allowed",
     "populate_by_name", "validate_by_name", "validate_by_alias", "protected_namespaces", "extra"]
)  # fmt: skip


def validated(flow: Flow, kind: type[BaseModel], named: Mapping[str, Value]) -> Value:
    """Make a model from its fields. Its checks of limits are followed, and its own validators."""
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
        done = flow.under(f.both(), lambda: _fill(flow, made, keys, named))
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
            flow.throw(ValidationError, f.both() if field.is_required() else f.either())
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


def _checked(flow: Flow, hint: Any, limits: list[Any], values: Value) -> Value:
    inner = typing.get_args(hint)
    is_union = typing.get_origin(hint) in (typing.Union, UnionType)
    kinds = [kind for kind in inner if kind is not NoneType] if is_union else [hint]

    def check(value: Value) -> Value:
        kind = kind_of(value)
        only = kinds[0] if len(kinds) == 1 else kind if kind in kinds else None
        if "Validator" in repr((hint, limits)):
            raise UnsupportedError("a validator in an annotation cannot be followed")
        if isinstance(value, Items) and typing.get_origin(only) is list and not limits:
            (item,) = typing.get_args(only)
            return flow.listed([_checked(flow, item, [], x) for x in op.fixed_items(flow, value)])
        if is_concrete(value) and not hasattr(only, "model_fields"):
            try:
                adapter: Any = TypeAdapter(Annotated[hint, None, *limits])
                return flow.copies.of(adapter.validate_python(concrete(value)))
            except ValidationError:
                flow.throw(ValidationError)
        is_number = {only, kind} <= {int, float} or only is kind is bool
        if is_number and all(type(limit).__name__ in LIMITS for limit in limits):
            if (only, kind) == (int, float):
                flow.throw(ValidationError, f.negate(op.is_finite(value)))
                flow.throw(ValidationError, f.negate(is_whole(value.term)))
            value = flow.call(only, value)
            for limit in limits:
                name = type(limit).__name__
                holds = op.compare(flow, LIMITS[name], value, getattr(limit, name.lower()))
                flow.throw(ValidationError, f.negate(holds))
            return value
        is_kept = isinstance(value, Fields | Formatted) and kind is only and kind is not dict
        if not (is_kept or (value is None and is_union)) or limits:
            raise UnsupportedError(f"validating a {kind.__name__} cannot be followed")
        return value

    return flow.over(check, values)
