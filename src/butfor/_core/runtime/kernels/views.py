"""Hands a kernel a named tuple of arrays, numbers and more such tuples, as one pointer.

Numba passes a tuple field by field, and an array as seven or more words with a reference count.
For steps that take a fraction of a microsecond that costs more than the work, and it triples the
time to compile. So `packed` lays the tuple out as a C struct, in which each array is a *view*: an
address and a shape.

A view offers `len`, `shape`, and indexing by whole numbers or by `lanes.at`. Fewer indices than
axes give a view. There are no slices, and no index may be negative.
"""

import functools
import math
import operator
import struct
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.extending import (
    NativeValue,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, BlockType, LanesType, types

Fields = TypeVar("Fields", bound=tuple[Any, ...])


@dataclass(frozen=True)
class _Blank:
    shape: tuple[str | int, ...]
    dtype: npt.DTypeLike


def floats(*shape: str | int, dtype: npt.DTypeLike = np.float64) -> Any:
    """Declare, as the default of a named tuple's field, an array for `allocate` to make."""
    return _Blank(shape, dtype)


integers = functools.partial(floats, dtype=np.int64)


def allocate(blank: Fields, **sizes: int) -> Fields:
    """Give each declared array its zeros. `sizes` has the length of each axis that is a name."""

    def made(field: Any) -> Any:
        if isinstance(field, _Blank):
            return aligned(*(sizes.get(axis, axis) for axis in field.shape), dtype=field.dtype)  # type: ignore[arg-type]
        return type(field)(*map(made, field)) if isinstance(field, tuple) else field

    return cast(Fields, made(blank))


def aligned(*shape: int, dtype: npt.DTypeLike = np.float64) -> npt.NDArray[Any]:
    """Return zeros that start on a cache line, so that no block of lanes lies in two."""
    size, line = math.prod(shape) * np.dtype(dtype).itemsize, 8 * WIDTH
    memory = np.zeros(size + line, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % line)


@step
def fill(vector: npt.NDArray[Any], value: float) -> None:
    for place in range(len(vector)):
        vector[place] = value


def packed(fields: Fields) -> Fields:
    """Return what to pass to a kernel, which reads it like the tuple.

    An array that is not in C order is copied, so a kernel should write only what `allocate` made.
    """
    return fields if numba.config.DISABLE_JIT else cast(Fields, _Packed(fields))


class _Packed:
    def __init__(self, fields: tuple[Any, ...]) -> None:
        self._words: list[bytes] = []
        self._arrays: list[npt.NDArray[Any]] = []  # which must outlive the call
        self.kind = _struct_type(self._lay_out(fields))[0]
        self._memory = np.frombuffer(b"".join(self._words))
        self.address = self._memory.ctypes.data

    def _lay_out(self, value: Any) -> Any:
        """Append a value's words, and return a key from which `_struct_type` finds its type."""
        if isinstance(value, tuple):
            return type(value), *map(self._lay_out, value)
        if isinstance(value, np.ndarray):
            self._arrays.append(array := np.ascontiguousarray(value))
            self._words.append(struct.pack(f"Q{array.ndim}q", array.ctypes.data, *array.shape))
            return array.dtype, array.ndim
        self._words.append(struct.pack("d" if isinstance(value, float) else "q", value))
        return types.float64 if isinstance(value, float) else types.int64


# The rest teaches Numba the structs and the views.


class _Struct(types.Record):  # type: ignore[misc]
    @property
    def dtype(self) -> np.dtype[np.void]:
        """To NumPy, which has no type for a view, it is plain bytes."""
        return np.dtype((np.void, self.size))


class _View(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"view({dtype}, {ndim}d)")


@functools.cache
def _struct_type(key: Any) -> tuple[Any, int]:
    """Return the type of what `_lay_out` wrote, and its size in bytes."""
    if not isinstance(key, tuple):
        return key, 8
    if isinstance(key[0], np.dtype):
        return _View(numba.from_dtype(key[0]), key[1]), 8 + 8 * key[1]
    fields, offset = [], 0
    for name, (kind, size) in zip(key[0]._fields, map(_struct_type, key[1:]), strict=True):
        fields.append((name, {"type": kind, "offset": offset}))
        offset += size
    return _Struct(fields, offset, True), offset


def _view_model(known: Any, view: _View) -> Any:
    shape = types.UniTuple(types.int64, view.ndim)
    return models.StructModel(known, view, [("data", types.CPointer(view.dtype)), ("shape", shape)])


def _unbox(kind: _Struct, value: Any, c: Any) -> Any:
    attribute = c.pyapi.object_getattr_string(value, "address")
    address = c.unbox(types.uint64, attribute).value
    c.pyapi.decref(attribute)
    return NativeValue(c.builder.inttoptr(address, c.context.get_value_type(kind)))


def _places(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, types.BaseTuple) else (index,)


def _item_type(view: Any, index: Any) -> Any:
    *leading, last = places = _places(index) or (None,)
    if not isinstance(view, _View) or not all(isinstance(p, types.Integer) for p in leading):
        return None
    left = view.ndim - len(places)
    if isinstance(last, BlockType) and left == 0 and view.dtype == last.lanes.dtype:
        return last.lanes
    if isinstance(last, types.Integer) and left >= 0:
        return _View(view.dtype, left) if left else view.dtype
    return None


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return a pointer to the first number that an index names."""
    # Loops over views are short, or vectorized by hand. Unrolling them would gain up to a tenth
    # in speed, and take a third more time to compile.
    builder.function.attributes.add("optsize")
    (view, index), offset = signature.args[:2], context.get_constant(types.int64, 0)
    for axis in range(view.ndim):
        offset = builder.mul(offset, builder.extract_value(values[0], [1, axis]), flags=["nsw"])
        for kind in _places(index)[axis : axis + 1]:
            place = values[1] if kind is index else builder.extract_value(values[1], axis)
            if not isinstance(kind, BlockType):
                place = context.cast(builder, place, kind, types.int64)
            offset = builder.add(offset, place, flags=["nsw"])
    return builder.gep(builder.extract_value(values[0], 0), [offset], inbounds=True)


def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, item = _address(context, builder, signature, values), signature.return_type
    if isinstance(item, LanesType):
        vector = builder.bitcast(address, context.get_value_type(item).as_pointer())
        return builder.load(vector, align=item.dtype.bitwidth // 8)
    if not isinstance(item, _View):
        return context.unpack_value(builder, item, address)
    part = builder.insert_value(context.get_constant_null(item), address, 0)
    for axis, own in enumerate(range(signature.args[0].ndim)[-item.ndim :]):
        part = builder.insert_value(part, builder.extract_value(values[0], [1, own]), [1, axis])
    return part


def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, item = _address(context, builder, signature, values), _item_type(*signature.args[:2])
    value = context.cast(builder, values[2], signature.args[2], item)
    if isinstance(item, LanesType):
        vector = builder.bitcast(address, value.type.as_pointer())
        builder.store(value, vector, align=item.dtype.bitwidth // 8)
    else:
        context.pack_value(builder, item, value, address)
    return context.get_dummy_value()


typeof_impl.register(_Packed)(lambda value, _: value.kind)
register_model(_Struct)(models.RecordModel)
unbox(_Struct)(_unbox)
register_model(_View)(_view_model)
make_attribute_wrapper(_View, "shape", "shape")
type_callable(len)(lambda _: lambda view: types.int64 if isinstance(view, _View) else None)
lower_builtin(len, _View)(lambda _, builder, __, values: builder.extract_value(values[0], [1, 0]))
type_callable(operator.getitem)(lambda _: _item_type)
lower_builtin(operator.getitem, _View, types.Any)(_get)
type_callable(operator.setitem)(
    lambda _: lambda view, index, value: types.none if _item_type(view, index) else None
)
lower_builtin(operator.setitem, _View, types.Any, types.Any)(_set)
