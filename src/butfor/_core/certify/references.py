"""Lets kernels hand named tuples of arrays to each other as one pointer.

Numba passes a tuple field by field, and an array as seven or more words. For steps that take a
fraction of a microsecond, that costs more than the work, and it triples the time to compile.
A reference offers a tuple's fields, and of a C-ordered array `len`, `shape` and single items or
`lanes.at`. No index may be negative. In plain Python, a reference is the thing itself.
"""

import operator
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from butfor._core.certify.kernels import types
from butfor._core.certify.lanes import BLOCK, LANES, VECTOR

Thing = TypeVar("Thing")


def by_reference(thing: Thing) -> Thing:
    """Return a reference, which lasts until the calling kernel returns."""
    return thing


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        named = getattr(kind, "instance_class", None)
        self.label = named.__name__ if named else str(kind)
        super().__init__(f"&{kind}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.label, ()


register_model(_Reference)(
    lambda known, kind: models.PrimitiveModel(
        known, kind, known.lookup(kind.kind).get_value_type().as_pointer()
    )
)


def _take(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place = cgutils.alloca_once_value(builder, values[0])
    # Reads through a reference are marked as unchanging, so that they leave loops. An empty
    # instruction hides where it points, which keeps them after the write above.
    kind = ir.FunctionType(place.type, [place.type])
    return builder.asm(kind, "", "=r,0,~{memory}", [place], side_effect=True)


def _read(builder: Any, pointer: Any, *path: int) -> Any:
    value = builder.load(cgutils.gep_inbounds(builder, pointer, 0, *path))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _size(context: Any, builder: Any, array: _Reference, pointer: Any, axis: int) -> Any:
    place = context.data_model_manager[array.kind].get_field_position("shape")
    return _read(builder, pointer, place, axis)


class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        if isinstance(reference.kind, types.Array):
            return types.UniTuple(types.intp, reference.kind.ndim) if name == "shape" else None
        field = dict(zip(reference.kind.fields, reference.kind, strict=True)).get(name)
        return _Reference(field) if isinstance(field, types.Array | types.BaseTuple) else field


def _field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    kind = reference.kind
    if isinstance(kind, types.Array):
        sizes = [_size(context, builder, reference, pointer, axis) for axis in range(kind.ndim)]
        return cgutils.pack_array(builder, sizes)
    place = kind.fields.index(name)
    if isinstance(kind[place], types.Array | types.BaseTuple):
        return cgutils.gep_inbounds(builder, pointer, 0, place)
    return _read(builder, pointer, place)


def _item_type(array: Any, index: Any) -> Any:
    places = tuple(index) if isinstance(index, types.BaseTuple) else (index,)
    if not isinstance(array, _Reference) or (array.kind.ndim, array.kind.layout) != (
        len(places),
        "C",
    ):
        return None
    if places[-1] == BLOCK:
        places, item = places[:-1], LANES if array.kind.dtype == types.float64 else None
    else:
        item = array.kind.dtype
    return item if all(isinstance(place, types.Integer) for place in places) else None


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (array, index), given = signature.args[:2], [values[1]]
    kinds = tuple(index) if isinstance(index, types.BaseTuple) else (index,)
    if isinstance(index, types.BaseTuple):
        given = cgutils.unpack_tuple(builder, values[1])
    offset = None
    for axis, (kind, value) in enumerate(zip(kinds, given, strict=True)):
        place = value if kind == BLOCK else context.cast(builder, value, kind, types.intp)
        if offset is not None:
            size = _size(context, builder, array, values[0], axis)
            place = builder.add(builder.mul(offset, size, flags=["nsw"]), place, flags=["nsw"])
        offset = place
    data = _read(
        builder, values[0], context.data_model_manager[array.kind].get_field_position("data")
    )
    first = builder.gep(data, [offset], inbounds=True)
    return builder.bitcast(first, VECTOR.as_pointer()) if kinds[-1] == BLOCK else first


def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = _address(context, builder, signature, values)
    if signature.return_type == LANES:
        return builder.load(address, align=8)
    return context.unpack_value(builder, signature.return_type, address)


def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, item = _address(context, builder, signature, values), _item_type(*signature.args[:2])
    value = context.cast(builder, values[2], signature.args[2], item)
    if item == LANES:
        builder.store(value, address, align=8)
    else:
        context.pack_value(builder, item, value, address)
    return context.get_dummy_value()


type_callable(by_reference)(lambda _: lambda thing: _Reference(thing))
lower_builtin(by_reference, types.Any)(_take)
infer_getattr(_Fields)
lower_getattr_generic(_Reference)(_field)
type_callable(len)(lambda _: lambda array: types.intp if isinstance(array, _Reference) else None)
lower_builtin(len, _Reference)(
    lambda context, builder, given, values: _size(context, builder, given.args[0], values[0], 0)
)
type_callable(operator.getitem)(lambda _: _item_type)
lower_builtin(operator.getitem, _Reference, types.Any)(_get)
type_callable(operator.setitem)(
    lambda _: lambda array, index, value: types.none if _item_type(array, index) else None
)
lower_builtin(operator.setitem, _Reference, types.Any, types.Any)(_set)
