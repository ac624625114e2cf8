"""Parsing an ONNX file that may come from anyone."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto, NodeProto, TensorProto, defs, helper, numpy_helper

from butfor._core.errors import InputError
from butfor._core.formats.bare import MAX_FILE_BYTES
from butfor._core.formats.releases import Origin
from butfor._core.formats.steps import check_size
from butfor._core.graph.graph import Shape, Tensor
from butfor._core.runtime.files import read_bytes

ML = "ai.onnx.ml"

_NEWEST = {"": 29, ML: 5}  # of the operator sets, as far as the rules were checked against them
_WEIGHTS_NAME = re.compile(r"[^/\\:]+\.onnx[._]data")


@dataclass(frozen=True)
class Entry:
    """One input of a model."""

    name: str
    dtype: np.dtype[Any]  # object for text
    shape: Shape  # for one row
    batch: int | None  # the count of rows, where the file fixes it

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def read_model(path: Path, content: bytes) -> ModelProto:
    """Return the model with all its weights inside, so that no library looks for any on disk."""
    if not content:
        raise InputError("is empty.")
    damaged = InputError("is cut short or damaged, and cannot be read as ONNX. Export it again.")
    try:
        model: ModelProto = ModelProto.FromString(content)
    except DecodeError as error:
        raise damaged from error
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise damaged
    read_weights, total = cache(partial(_weights_beside, path)), len(content)
    for tensor in _tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
            place = {entry.key: entry.value for entry in tensor.external_data}
            stored, start = read_weights(place["location"]), int(place.get("offset", 0))
            length = int(place.get("length", len(stored) - start))
            if not 0 <= start <= start + length <= len(stored):
                raise InputError(f"{place['location']} is cut short: it lacks {tensor.name!r}.")
            if (total := total + length) > MAX_FILE_BYTES:
                raise InputError(
                    f"has more than the limit of {MAX_FILE_BYTES >> 20:,} MB of weights."
                )
            tensor.raw_data, tensor.data_location = (
                stored[start : start + length],
                TensorProto.DEFAULT,
            )
            del tensor.external_data[:]
    return model


def _weights_beside(path: Path, location: str) -> bytes:
    """Read the file of weights that PyTorch puts beside a model. A model may name no other."""
    beside = path.parent / location
    if not _WEIGHTS_NAME.fullmatch(location) or beside.is_symlink():
        raise InputError(
            f"keeps weights in {location!r}, but butfor opens only a file NAME.onnx.data in the "
            "model's own folder. Export the model as one file."
        )
    return read_bytes(beside, MAX_FILE_BYTES)


def _tensors(message: Any) -> Iterator[TensorProto]:
    """Yield every tensor, in whichever field: attributes, subgraphs and functions have them too."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part)


def entries(model: ModelProto) -> list[Entry]:
    given = {tensor.name for tensor in model.graph.initializer}
    found = [_entry(value) for value in model.graph.input if value.name not in given]
    if not found:
        raise InputError("has no input.")
    return found


def _entry(value: onnx.ValueInfoProto) -> Entry:
    tensor = value.type.tensor_type
    if not tensor.shape.dim:
        raise InputError(f"its input {value.name!r} is not a tensor of a stated shape.")
    batch, *sizes = (axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
    shape: Any = tuple(sizes)
    check_size((batch or 1, *check_size(shape)))
    return Entry(value.name, helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape, batch)


def attributes(node: NodeProto) -> dict[str, Any]:
    """Return a node's attributes as plain values, without the suffix of a tensor's name."""
    return {
        attribute.name.removesuffix("_as_tensor"): _plain(helper.get_attribute_value(attribute))
        for attribute in node.attribute
    }


def _plain(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return [item.decode() for item in value]
    if isinstance(value, TensorProto):
        return array(value)
    return value.decode() if isinstance(value, bytes) else value


def array(tensor: TensorProto) -> Tensor:
    return numpy_helper.to_array(tensor)


def opset(model: ModelProto) -> int:
    """Return the version of the standard operators."""
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=13)


def origin_of(model: ModelProto) -> Origin:
    """ONNX Runtime refuses a set or an attribute that it does not know, so any release will do."""
    versions = {"": opset(model), ML: 1} | {o.domain: o.version for o in model.opset_import}
    unknown: dict[str, None] = {}
    for node in model.graph.node:
        domain = ML if node.domain == ML else ""
        try:
            schema = defs.get_schema(node.op_type, min(versions[domain], _NEWEST[domain]), domain)
        except defs.SchemaError:
            continue  # no rule reads it
        unknown |= dict.fromkeys(
            f"{node.op_type}.{own.name}"
            for own in node.attribute
            if own.name not in schema.attributes
        )
    domain = ML if versions[ML] > _NEWEST[ML] else ""
    title = f"{domain or 'ONNX'} operator set"
    return Origin(title, (versions[domain],), (_NEWEST[domain],), tuple(unknown), "ONNX Runtime")
