"""A bounder that waits where a real one computes, so that many workers fit on one core."""

import time
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from butfor._core.certify.bounder import Bounded, Bounder, States
from butfor._core.space.boxes import Boxes


def start_up() -> None:
    """Import what a job needs, as the first job on a new cluster would."""
    import_module("butfor._core.certify.networks.bounder")


@dataclass(frozen=True, eq=False)
class SimulatedBounder:
    """Its boxes are as large and as slow as a real model's, and none is ever decided.

    A state is padding, after the box's mass and the share of it that is undecided.
    """

    real: Bounder
    seconds: float  # for each box

    def compile(self) -> None:
        pass

    def start(self) -> Bounded:
        numbers = 2 + self.real.start().states[0].nbytes // 4
        return self._bounded(np.ones((1, numbers), np.float32), np.zeros(1, np.intp))

    def boxes(self, states: States) -> Boxes:
        """Give the whole domain for each, in which to look for a witness."""
        return self.real.boxes(self.real.start().states[np.zeros(len(states), np.intp)])

    def refine(self, states: States) -> Bounded:
        parents = np.arange(len(states)).repeat(2)
        halves, rng = states[parents], np.random.default_rng()
        halves[:, 0] /= 2
        halves[:, 1] = np.minimum(halves[:, 1] * rng.uniform(0.4, 1.2, len(halves)), 1)
        time.sleep(len(halves) * self.seconds)
        return self._bounded(halves, parents)

    def _bounded(self, states: States, parents: np.ndarray) -> Bounded:
        mass, undecided = states[:, :2].T.astype(float)
        return Bounded.of(states, parents, mass, 1 - undecided, 0 * mass, mass > 0)
