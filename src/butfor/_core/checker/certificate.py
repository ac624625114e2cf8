"""The certificate and its file: a ZIP of plain NumPy arrays."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from tokenize import TokenError
from typing import Any

import numpy as np
import numpy.typing as npt

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.runtime.files import StrPath, read_bytes, write_atomically
from butfor._core.space.schema import Floats

Cells = npt.NDArray[np.uint16]
Holes = npt.NDArray[np.int64]
Shares = npt.NDArray[np.float32]

# A format names the checker's method too, since another method confirms other claims. Every method
# is sound, and each stays, so that stored certificates pass.
FORMAT = 2
MOST_HOLED_CELLS = 62
MAX_BYTES = 256 * 2**20  # of the file, and of what it unpacks to

# Each array's type and number of axes.
_ARRAYS = {
    "counts": ("<u2", 1),
    "starts": ("<f8", 1),
    "first": ("<u2", 2),
    "stop": ("<u2", 2),
    "depth": ("<u2", 1),
    "lower": ("<f4", 1),
    "upper": ("<f4", 1),
    "holed": ("<u2", 1),
    "holes": ("<i8", 2),
}
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, TokenError, EOFError, KeyError, OSError, OverflowError,
    RuntimeError, SyntaxError, TypeError, ValueError,
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Certificate:
    """Boxes on a grid, each with a claim on the share of its people who have a witness.

    The file is a ZIP of these arrays, and `numpy.load` opens it. It holds no code, and nothing of
    a table's rows. The rate is the mean of the claims, weighted by the mass in each box that meets
    the constraints; a box on a constraint's edge counts against each bound. `fair` needs every
    `upper` to be 0. Messages number the boxes from 1.
    """

    counts: Cells
    """uint16, (features,). How many of `starts` belong to each feature of the report's `domain`."""
    starts: Floats
    """float64. The first value of each cell of the grid, or a category's index. A cell ends where
    the next starts. If the feature can be missing, that is one more cell, the last."""
    first: Cells
    """uint16, (boxes, features). A box's first cell. A box spans every protected value."""
    stop: Cells
    """uint16, (boxes, features). The cell after its last."""
    depth: Cells
    """uint16, (boxes,). How many cuts in two made the box. Boxes come in depth-first order, the
    lower side first."""
    lower: Shares
    """float32, (boxes,). At least this share of the box has a witness."""
    upper: Shares
    """float32, (boxes,). At most this share of it has one."""
    holed: Cells
    """uint16, (some,). The categories, of at most 62 cells, from which a box may leave cells out.
    Format 1 has none."""
    holes: Holes
    """int64, (boxes, some). Bit i is 1 if the box leaves out cell i of that category."""
    format: int = FORMAT
    """uint16, one number: 1 or 2. It names the method by which the claims are checked."""

    def __len__(self) -> int:
        return len(self.depth)


def most_boxes(features: int, holed: int) -> int:
    """Return how many boxes fit the limit on size, beside any grid that butfor makes."""
    return MAX_BYTES // 2 // (4 * features + 10 + 8 * holed)


def write_certificate(path: StrPath, certificate: Certificate) -> None:
    arrays = {name: getattr(certificate, name).astype(kind) for name, (kind, _) in _ARRAYS.items()}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in {"format": np.array(certificate.format, "<u2"), **arrays}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)
    write_atomically(path, packed.getvalue())


def read_certificate(path: StrPath) -> Certificate:
    """Read the arrays, and check their types and shapes. A later format is UnsupportedError."""
    content = read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // 2**20} MB")
            if not 1 <= (stated := int(_array(archive, "format", "<u2", 0))) <= FORMAT:
                raise UnsupportedError(f"{path} is in format {stated}, which needs a newer butfor")
            names = [name for name in _ARRAYS if stated > 1 or not name.startswith("hole")]
            arrays = {name: _array(archive, name, *_ARRAYS[name]) for name in names}
            arrays.setdefault("holed", np.zeros(0, np.uint16))
            arrays.setdefault("holes", np.zeros((len(arrays["depth"]), 0), np.int64))
            read = Certificate(**arrays, format=stated)
    except _DAMAGE as error:
        raise InputError(f"{path}: is not a certificate: {error!s:.200}.") from error
    boxes = (len(read), len(read.counts))
    fit = read.first.shape == read.stop.shape == boxes and read.counts.sum() == len(read.starts)
    fit = fit and read.holes.shape == (len(read), len(read.holed))
    if not (fit and len(read.lower) == len(read.upper) == len(read)):
        raise InputError(f"{path}: is not a certificate: its arrays differ in length.")
    return read


def _array(archive: zipfile.ZipFile, name: str, kind: str, axes: int) -> npt.NDArray[Any]:
    """Read one array, taking no more memory than it holds, whatever its header says."""
    entry = archive.getinfo(f"{name}.npy")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed in an unknown way")
    with archive.open(entry) as member:
        np.lib.format.read_magic(member)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
        if dtype != np.dtype(kind) or len(shape) != axes:
            raise ValueError(f"{name} must have {axes} axes of {np.dtype(kind).name}")
        numbers = np.frombuffer(member.read(entry.file_size), dtype)
    return np.array(numbers.reshape(shape, order="F" if by_column else "C"), order="C")
