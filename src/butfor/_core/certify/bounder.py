"""What branch and bound asks of a kind of model."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from butfor._core.space.boxes import Boxes
from butfor._core.space.schema import Floats, Indices, Mask

# Boxes in a bounder's own compact form: (boxes, numbers), of one width and dtype throughout.
States = npt.NDArray[Any]


class Status(IntEnum):
    OPEN = 0  # splitting the box may tell more
    FAIR = 1  # proved: nobody in the box has a witness
    UNFAIR = 2  # proved: everybody in the box has one
    STUCK = 3  # undecided, and splitting cannot help, as inside the rounding margin


@dataclass(frozen=True, eq=False)
class Bounded:
    """Boxes, with bounds on the mass of the individuals in each who have a witness.

    Masses are shares of the whole domain under the measure. They may be off by a relative 1e-12,
    for which the totals allow.
    """

    states: States
    parents: Indices  # which of the given regions or boxes each came from
    lower: Floats
    upper: Floats
    status: npt.NDArray[np.int8]

    @classmethod
    def of(
        cls, states: States, parents: Indices, mass: Floats, fair: Floats, unfair: Floats, cut: Mask
    ) -> "Bounded":
        """Take the shares proved fair and unfair, and which boxes are worth a cut."""
        status = np.select(
            [fair == 1, unfair == 1, cut], [Status.FAIR, Status.UNFAIR, Status.OPEN], Status.STUCK
        )
        return cls(states, parents, mass * unfair, mass * (1 - fair), status.astype(np.int8))


class Bounder(Protocol):
    """Bounds boxes for one model, one set of variants and one measure.

    It is picklable, and no method changes it. What it returns for a box does not depend on the
    other boxes of the call. A box spans every value of the protected features.
    """

    def compile(self) -> None:
        """Load or build the kernels, so that later calls are quick."""

    def start(self) -> Bounded:
        """Cover each region with one or more boxes that do not overlap."""

    def refine(self, states: States) -> Bounded:
        """Part each box into one or more boxes. Those proved fair are returned too."""

    def boxes(self, states: States) -> Boxes:
        """Say which individuals each state stands for."""
