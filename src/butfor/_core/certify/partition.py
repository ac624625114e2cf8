"""A partition of the domain into boxes with certified shares, and the bounds that it implies."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np

from butfor._core.certify.bounder import Bounder
from butfor._core.certify.queue import Queue, Records, masses
from butfor._core.certify.regions import Regions
from butfor._core.certify.subtrees import Subtrees
from butfor._core.runtime.checkpoint import Arrays
from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Measure

# Past this, the open boxes that matter least keep their bounds and are split no more.
MAX_QUEUE_BYTES = 600 * 2**20
_SLACK = 1e-9  # relative; far above the float64 rounding of masses and of their sums


class Partition:
    """The boxes that are still open, and the totals of those that are not."""

    def __init__(self, bounder: Bounder, regions: Regions, measure: Measure) -> None:
        self.bounder, self.queue = bounder, Queue()
        mass = measure.mass(regions.boxes)
        self.admitted = (float(mass @ regions.least), float(mass @ regions.most))
        self.bounded = 0  # boxes, those that were split since included
        self.not_fair = 0  # closed boxes that are not proved fair
        self._closed = np.zeros(2)  # their lower and upper mass

    def add(self, subtrees: Subtrees) -> None:
        """Take in what has become of some boxes that had left the queue."""
        self.queue.extend(subtrees.queue)
        self.bounded += subtrees.bounded
        self.not_fair += subtrees.not_fair
        self._closed += subtrees.closed
        if self.queue.nbytes > MAX_QUEUE_BYTES:
            given_up = self.queue.pop(1 + len(subtrees.queue), last=True)
            self._closed += masses(given_up)
            self.not_fair += len(given_up)

    def saved(self, *away: Records) -> Arrays:
        """Return all that `restore` needs. `away` are as for `rate`."""
        open_boxes = {f"open {n}": part for n, part in enumerate([*self.queue.levels(), *away])}
        counts = np.array([self.bounded, self.not_fair])
        return {"counts": counts, "closed": self._closed, **open_boxes}

    def restore(self, saved: Arrays) -> None:
        self.bounded, self.not_fair = saved["counts"].tolist()
        self._closed, self.queue = saved["closed"].copy(), Queue()
        for name, records in saved.items():
            if name.startswith("open "):
                self.queue.push(records)

    def undecided(self, most: int) -> tuple[Boxes, tuple[float, float], float] | None:
        """Return the open boxes, bounds on what the others add to the rate, and the admitted mass.

        None if there are no boxes or over `most`, or if that mass is not known.
        """
        least, admitted = self.admitted
        if not 0 < len(self.queue) <= most or least < admitted * (1 - _SLACK):
            return None
        boxes = Boxes.joined([self.bounder.boxes(part["state"]) for part in self.queue.levels()])
        lower, upper = (self._closed / admitted).tolist()
        return boxes, (lower * (1 - _SLACK), upper * (1 + _SLACK)), admitted

    @property
    def fair(self) -> bool:
        return not self.queue and not self.not_fair

    def rate(self, *away: Records) -> tuple[float, float]:
        """Return bounds on the rate. `away` are boxes that left the queue and are not replaced."""
        lower, upper = self._closed + self.queue.sums + sum(map(masses, away))
        least, most = self.admitted
        if self.fair and not away:
            return 0.0, 0.0
        lower = _settled(lower / most * (1 - _SLACK)) if most > 0 else 0.0
        upper = _settled(upper / least * (1 + _SLACK)) if least > 0 else 1.0
        return lower, max(upper, math.ulp(0))


def _settled(share: float) -> float:
    """Drop the digits that depend on the order of summation. They are far inside the slack."""
    return min(1.0, float(f"{share:.10e}"))


def fingerprint(*parts: object) -> str:
    """Tell one branch and bound from any other, so that saved work never serves a wrong proof.

    The certifier's source is digested too, since it gives saved boxes their meaning.
    """
    digest = hashlib.sha256()
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    for piece in _pieces((sources, parts)):
        digest.update(len(piece).to_bytes(8) + piece)
    return digest.hexdigest()


def _pieces(value: object) -> Iterator[bytes]:
    """Walk through plain data. An object with no telling `repr` only ever fails to match."""
    yield type(value).__name__.encode()
    if isinstance(value, np.ndarray):
        yield from (f"{value.dtype} {value.shape}".encode(), value.tobytes())
    elif is_dataclass(value):
        yield from _pieces([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, Mapping):
        yield from _pieces(list(value.items()))
    elif isinstance(value, list | tuple):
        yield str(len(value)).encode()
        for item in value:
            yield from _pieces(item)
    else:
        yield value if isinstance(value, bytes) else ascii(value).encode()
