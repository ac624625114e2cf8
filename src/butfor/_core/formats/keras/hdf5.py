"""Opening HDF5 content that may come from anyone."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from butfor._core.errors import InputError

MAX_WEIGHT_BYTES = 2**30

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAP_ENTRY = struct.Struct("<H6xQ")  # its index and its size
# Any other filter makes HDF5 look for a plugin to load.
_BUILT_IN_FILTERS = frozenset({1, 2, 3, 32000})  # deflate, shuffle, Fletcher-32, LZF


@contextmanager
def open_hdf5(content: bytes) -> Iterator[h5py.File]:
    """Yield the file, once it is known to refer to nothing outside itself."""
    try:
        _check_heaps(content)
        with h5py.File(io.BytesIO(content), "r") as file:
            _check_links(file)
            _check_datasets(file)
            yield file
    except (OSError, RuntimeError, SystemError) as error:  # h5py raises each of these
        raise InputError(
            "is cut short or damaged, and cannot be read as HDF5. Copy or save it again."
        ) from error


def datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Return every dataset by its path."""
    found: dict[str, Any] = {}
    file.visititems(found.__setitem__)
    return {path: item for path, item in found.items() if isinstance(item, h5py.Dataset)}


def text(value: Any) -> str:
    """Return an attribute, which is bytes or text depending on the h5py that wrote it."""
    return value.decode() if isinstance(value, bytes) else str(value)


def _check_heaps(content: bytes) -> None:
    """Raise OSError for a damaged heap of strings, which the HDF5 library would walk forever."""
    entries_left = len(content) // _HEAP_ENTRY.size  # sound heaps do not overlap
    for heap in re.finditer(rb"GCOL\x01", content):
        end = heap.start() + int.from_bytes(content[heap.start() + 8 : heap.start() + 16], "little")
        place = heap.start() + _HEAP_ENTRY.size
        while place + _HEAP_ENTRY.size <= end <= len(content):
            index, size = _HEAP_ENTRY.unpack_from(content, place)
            # Entry 0 is the free space, whose size counts its own header.
            step = _HEAP_ENTRY.size + -(-size // 8) * 8 if index else size
            if not 0 < step <= end - place or (entries_left := entries_left - 1) < 0:
                raise OSError("an entry does not fit its heap")
            place += step


def _check_links(file: h5py.File) -> None:
    link = file.visititems_links(lambda path, to: None if isinstance(to, h5py.HardLink) else path)
    if link is not None:
        raise InputError(f"{link!r} is a link, which could lead out of the file.")


def _check_datasets(file: h5py.File) -> None:
    total = 0
    for path, dataset in datasets(file).items():
        if dataset.external or dataset.is_virtual:
            raise InputError(
                f"{path!r} keeps its data in another file, which butfor does not open."
            )
        settings = dataset.id.get_create_plist()
        if {settings.get_filter(i)[0] for i in range(settings.get_nfilters())} - _BUILT_IN_FILTERS:
            raise InputError(f"{path!r} is compressed in a way that needs a plugin.")
        total += (dataset.size or 0) * dataset.dtype.itemsize
    if total > MAX_WEIGHT_BYTES:
        raise InputError(
            f"holds more than the limit of {MAX_WEIGHT_BYTES // 2**20:,} MB of weights."
        )
