"""The execution matrix as a CSV file, written as its lines come."""

import csv
import io
from collections.abc import Iterable, Iterator

import numpy as np

from butfor._core.graph.graph import Tensor
from butfor._core.mutate.matrix import Band
from butfor._core.repair.trial import Trial
from butfor._core.runtime.files import StrPath, replacing


def recorded(bands: Iterable[Band], trial: Trial, path: StrPath) -> Iterator[Band]:
    """Pass the bands on, and write them. The file appears once the last has passed.

    A cell is 1 for impact of type 1, plus 2 for impact of type 2; a nonviable mutant's are empty.
    The first line after the header is the original, with 1 for each test that it fails.
    """
    tests = len(trial.suite)
    names = (f"row {n}" if n else f"made up {i}" for i, n in enumerate(trial.numbers, 1))
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(_text(["layer", "part", "change", *names]) + b"\n")
        file.write(b",,original fails" + _digits(~trial.suite.passing) + b"\n")
        for band in bands:
            for line, mutant in enumerate(band.mutants):
                swapped, changed = (
                    np.unpackbits(bits[line], count=tests) for bits in (band.swapped, band.changed)
                )
                cells = _digits(swapped + 2 * changed) if band.viable[line] else b"," * tests
                file.write(_text([mutant.layer, mutant.part or "", mutant.change]) + cells + b"\n")
            yield band


def _text(cells: Iterable[str]) -> bytes:
    line = io.StringIO()
    # A layer's name comes from someone's file, and a spreadsheet would run one that starts so.
    csv.writer(line).writerow(f"'{c}" if c.lstrip()[:1] in tuple("=+-@") else c for c in cells)
    return line.getvalue().removesuffix("\r\n").encode(errors="replace")


def _digits(cells: Tensor) -> bytes:
    text = np.full((len(cells), 2), ord(","), np.uint8)
    text[:, 1] = ord("0") + cells
    return text.tobytes()
