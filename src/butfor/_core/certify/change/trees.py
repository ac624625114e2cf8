"""The largest change in a box, for a tree ensemble."""

from dataclasses import dataclass

from butfor._core.certify.bounder import States
from butfor._core.certify.curves import Curve
from butfor._core.certify.trees.bounder import TreeBounder
from butfor._core.certify.trees.splitting import NO_TEST
from butfor._core.space.boxes import Boxes
from butfor._core.space.schema import Floats, Mask


@dataclass(frozen=True, eq=False)
class TreeCeilings:
    """Under a tolerance, the bounder already finds each box's range and its variants' spread."""

    bounder: TreeBounder

    @property
    def roots(self) -> States:
        return self.bounder.states(self.bounder.regions)

    def examine(self, states: States) -> tuple[States, Floats, Mask]:
        states, found = self.bounder.examine(self.bounder.sets(states).copy())
        curve, error = Curve(self.bounder.scores.curve), self.bounder.scores.curve_error
        ceilings = curve.largest_rise(found["low"], found["high"], found["spread"], error)
        return states, ceilings, states[:, -1] != NO_TEST

    def halves(self, states: States) -> States:
        return self.bounder.states(self.bounder.halves(states))

    def boxes(self, states: States) -> Boxes:
        return self.bounder.boxes(states)
