"""Tests that come as arrays: inputs of any shape, and the answer that each should get."""

import math
import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import numpy.typing as npt

from butfor._core.errors import InputError, option
from butfor._core.formats.training import Loss
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.graph import Shape, Tensor
from butfor._core.mutate.suite import NearestWhole, Reading, Sign
from butfor._core.runtime.files import StrPath
from butfor._core.space.schema import Floats

ArraySource = StrPath | npt.ArrayLike
Task = Literal["class", "regression"]

MAX_ARRAY_BYTES = 4 * 2**30


def read_array(source: ArraySource, role: str) -> tuple[str, Tensor]:
    """Return a name for messages, and finite numbers with one row for each test."""
    if isinstance(source, str | os.PathLike):
        name, array = os.fspath(source), _load(Path(source))
    else:
        name = role
        try:
            array = np.asarray(source)
            array = array.astype(np.float64) if array.dtype == object else array
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: must be a rectangular array of numbers.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name}: must hold numbers, not {array.dtype}.")
    if not array.ndim or not array.size:
        raise InputError(f"{name}: has no rows.")
    if not np.isfinite([array.min(), array.max()]).all():
        row = int(np.isfinite(array).reshape(len(array), -1).all(axis=1).argmin())
        raise InputError(f"{name}: the row at index {row} holds NaN or an infinity.")
    return name, array


def _load(path: Path) -> Tensor:
    try:
        if path.stat().st_size > MAX_ARRAY_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_ARRAY_BYTES >> 30} GB.")
        if zipfile.is_zipfile(path) and path.suffix != ".npy":
            raise InputError(f"{path}: is an archive. Save each array by itself, with numpy.save.")
        # Mapped, so a header that promises more than the file holds is refused with no allocation.
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    except (ValueError, EOFError, SyntaxError, OverflowError) as error:
        raise InputError(
            f"{path}: is not a whole .npy file of numbers, as numpy.save writes them."
        ) from error


def fit_inputs(name: str, inputs: Tensor, shape: Shape) -> Tensor:
    """Reshape rows for the network, where that cannot put their axes in another order."""
    given, wanted = (tuple(size for size in s if size != 1) for s in (inputs.shape[1:], shape))
    flat = math.prod(given) == math.prod(wanted) and min(len(given), len(wanted)) <= 1
    if given != wanted and not flat:
        raise InputError(
            f"{name}: has rows of shape {inputs.shape[1:]}, but the network takes {shape}."
        )
    return inputs.reshape(len(inputs), *shape)


@dataclass(frozen=True)
class Targets:
    """What the output has to be."""

    kind: Literal["numbers", "signs", "flags", "classes"]  # signs are −1 or 1, and flags 0 or 1
    width: int  # the units that they need
    steps: int  # how many times a test has that many
    indexed: bool = False  # whether classes came as indices

    @classmethod
    def of(
        cls, expected: Floats, reading: Reading, output: Shape, columns: int, loss: Loss | None
    ) -> "Targets":
        """`columns` is how many numbers each test came with, before any argmax."""
        answers, width = expected.shape[1], output[-1]
        if columns < answers:  # they were stretched to the output
            kind = cls.of(expected, reading, output, answers, loss)
            return replace(kind, steps=1) if columns == width else kind
        if isinstance(reading, Argmax | Threshold) and width > 1:
            return cls("classes", width, answers, indexed=columns == answers)
        if not isinstance(reading, Tolerance):
            if columns > answers:
                return cls("classes", columns // answers, answers)
            if _are_indices(expected, loss):
                return cls("classes", int(expected.max()) + 1, answers, indexed=True)
        steps = math.prod(output[:-1])
        steps = steps if answers % steps == 0 and (answers != width or steps == 1) else 1
        if not isinstance(reading, Tolerance) and np.isin(expected, (0, 1)).all():
            return cls("flags", answers // steps, steps)
        return cls("signs" if reading == Sign(-1) else "numbers", answers // steps, steps)

    def encode(self, expected: Floats) -> Floats:
        """Return the outputs that a perfect network gives, as (tests, steps, width)."""
        if self.kind == "classes":
            return np.asarray(expected[..., None] == np.arange(self.width), np.float64)
        return expected.reshape(len(expected), -1, self.width)


def _are_indices(targets: Floats, loss: Loss | None) -> bool:
    """Tell whether a loss of classes was given more than two of them, counted from 0 or 1."""
    if loss is None or not loss.is_of_classes or (targets != np.rint(targets)).any():
        return False
    values = np.unique(targets)
    return len(values) > 2 and 0 <= values[0] <= 1 and values[-1] <= 2 * len(values)


def guess_task(targets: Tensor, output: Shape, loss: Loss | None) -> Task:
    """Take targets for classes if they are indices, flags, or two whole numbers."""
    numbers = np.asarray(targets, np.float64)
    if (numbers != np.rint(numbers)).any():
        return "regression"
    indices = output[-1] > 1 and targets[0].size == math.prod(output[:-1])
    if indices and loss and not loss.is_of_classes and numbers.max() >= output[-1]:
        return "regression"
    few = len(np.unique(numbers)) <= 2
    return "class" if indices or few or _are_indices(numbers, loss) else "regression"


def default_delta(expected: Floats) -> float:
    """A tenth of the targets' standard deviation, to two digits."""
    spread = math.sqrt(expected.var(axis=0).mean()) or float(np.abs(expected).max()) or 1.0
    return float(f"{spread / 10:.2g}")


def fit_targets(
    name: str,
    targets: Tensor,
    output: Shape,
    task: Task,
    delta: float | None,
    threshold: float | None,
) -> tuple[Floats, Reading]:
    """Return the expected outcomes, (tests, answers), and how to read outcomes from scores.

    Keras trains on targets that it can broadcast against the output, so those are taken too.
    """
    flat, classes = np.asarray(targets, np.float64).reshape(len(targets), -1), output[-1]
    size, steps = flat.shape[1], math.prod(output[:-1])
    as_output = size == steps * classes
    spread = size == 1 or steps * classes == 1
    if not (as_output or spread or (task == "class" and size == steps)):
        if size not in (classes, steps):
            raise InputError(
                f"{name}: has rows of shape {targets.shape[1:]}, but the network gives {output}."
            )
        stretched = flat[:, None] if size == classes else flat[..., None]
        flat = np.broadcast_to(stretched, (len(flat), steps, classes)).reshape(len(flat), -1)
        as_output = True
    if task == "regression":
        return flat, Tolerance(default_delta(flat) if delta is None else delta)
    if steps * classes == 1 < size and np.isin(flat, (0, 1)).all() and (flat.sum(1) == 1).all():
        return flat.argmax(axis=1)[:, None].astype(np.float64), NearestWhole()
    if threshold is None and (as_output or classes == 1) and set(np.unique(flat)) == {-1, 1}:
        return flat, Sign(-1)
    if threshold is not None and classes > 2:
        raise InputError(f"A threshold applies to two classes, but the network has {classes}.")
    reading: Reading = Argmax() if classes > 1 else NearestWhole()
    if as_output and classes > 1:
        shares = flat.reshape(len(flat), -1, classes)
        if np.isin(flat, (0, 1)).all() and (shares.sum(axis=-1) != 1).any():
            return flat, NearestWhole()  # each output is a yes or no of its own
        flat = shares.argmax(axis=-1).astype(np.float64)
    wrong = flat != np.rint(flat)
    if classes > 1 or threshold is not None:
        wrong |= (flat < 0) | (flat >= max(classes, 2))
    if wrong.any():
        raise InputError(
            f"{name}: the row at index {int(wrong.any(axis=1).argmax())} holds {flat[wrong][0]:g}, "
            f"but the network's classes are 0 to {max(classes, 2) - 1}. "
            f"For a score, set {option('task')} to regression."
        )
    return flat, reading if threshold is None else Threshold(threshold)
