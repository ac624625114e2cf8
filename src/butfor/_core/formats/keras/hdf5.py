"""Opening HDF5 content that may come from anyone."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from butfor._core.errors import InputError

MAX_WEIGHT_BYTES = 2**30

SIGNATURE = b"\x89HDF\r\n\x1a\n"
# Any other filter makes HDF5 look for a plugin to load.
_BUILT_IN_FILTERS = frozenset({1, 2, 3, 32000})  # deflate, shuffle, Fletcher-32, LZF


@contextmanager
def open_hdf5(content: bytes) -> Iterator[h5py.File]:
    """Yield the file, once it is known to refer to nothing outside itself."""
    try:
        with h5py.File(io.BytesIO(content), "r") as file:
            _check_links(file)
            _check_datasets(file)
            yield file
    except (OSError, RuntimeError) as error:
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
