"""The execution matrix reduced to counts, which is all that the formulas need."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from butfor._core.graph.graph import Tensor
from butfor._core.mutate.edits import Mutant
from butfor._core.mutate.matrix import Band, Bits
from butfor._core.space.schema import Mask

Place = tuple[str, str | None]  # a layer, and one part of it; None for all of it


@dataclass(frozen=True)
class Counts:
    """How many tests one mutant impacts."""

    mutant: Mutant
    viable: bool
    fixed: int  # failing, and now passing
    broken: int  # passing, and now failing
    changed_failing: int  # with another outcome
    changed_passing: int
    gain: int  # fixed less broken, without the tests that are held out
    saved: float = 0.0  # how much a regression's squared errors fall, in all


@dataclass(frozen=True)
class Evidence:
    """What the mutants of one layer, neuron or gate did."""

    counts: list[Counts]
    ever_fixed: int  # tests that any of them turns to passing
    ever_broken: int
    failing: int  # of all the tests
    passing: int


@dataclass(eq=False)
class MutantTally:
    """Takes bands as they come. It keeps a few numbers for a mutant, and a bit for a test."""

    passing: Mask
    held_out: Mask
    _counts: dict[Place, list[Counts]] = field(default_factory=lambda: defaultdict(list))
    _turned: dict[Place, tuple[int, int]] = field(default_factory=dict)
    _swapped: dict[str, Bits] = field(default_factory=dict)  # by any mutant of a layer so far

    def add(self, band: Band) -> None:
        good, bad, seen = map(np.packbits, (self.passing, ~self.passing, ~self.held_out))
        columns = (
            _ones(band.swapped & bad),
            _ones(band.swapped & good),
            _ones(band.changed & bad),
            _ones(band.changed & good),
            _ones(band.swapped & bad & seen) - _ones(band.swapped & good & seen),
        )
        lines: dict[Place, list[int]] = defaultdict(list)
        for line, (mutant, numbers) in enumerate(
            zip(band.mutants, np.transpose(columns).tolist(), strict=True)
        ):
            counts = replace(Counts(mutant, band.viable[line], *numbers), saved=band.saved[line])
            for place in self._keep(counts):
                lines[place].append(line)
        for (layer, part), own in lines.items():
            self._turn(layer, part, np.bitwise_or.reduce(band.swapped[own]))

    def take(self, bands: Iterable[Band]) -> "MutantTally":
        for band in bands:
            self.add(band)
        return self

    def state(self, mutants: Sequence[Mutant]) -> dict[str, Tensor]:
        """Return plain arrays for a checkpoint, in which a mutant is its place in `mutants`."""
        places = {mutant: place for place, mutant in enumerate(mutants)}
        lines = [
            (
                places[c.mutant],
                *self._turned[c.mutant.layer, c.mutant.part],
                *list(vars(c).values())[1:-1],
            )
            for c in self.counts
        ]
        return {
            "lines": np.array(lines),
            "saved": np.array([c.saved for c in self.counts]),
            "swapped": np.array(
                [self._swapped[layer] for layer, part in self._counts if part is None]
            ),
        }

    def restore(self, state: Mapping[str, Tensor], mutants: Sequence[Mutant]) -> None:
        savings = state.get("saved", np.zeros(len(state["lines"]))).tolist()
        for line, saved in zip(state["lines"].tolist(), savings, strict=True):
            place, ever_fixed, ever_broken, viable, *numbers = line
            mutant = mutants[place]
            self._keep(replace(Counts(mutant, bool(viable), *numbers), saved=saved))
            self._turned[mutant.layer, mutant.part] = ever_fixed, ever_broken
        layers = [layer for layer, part in self._counts if part is None]
        for layer, swapped in zip(layers, state["swapped"], strict=True):
            self._turn(layer, None, swapped)

    def _keep(self, counts: Counts) -> list[Place]:
        layer = counts.mutant.layer
        places = list(dict.fromkeys([(layer, None), (layer, counts.mutant.part)]))
        for place in places:
            self._counts[place].append(counts)
        return places

    def _turn(self, layer: str, part: str | None, swapped: Bits) -> None:
        if part is None:
            swapped = self._swapped[layer] = swapped | self._swapped.get(layer, swapped)
        good = int(_ones(swapped & self._good))
        self._turned[layer, part] = int(_ones(swapped)) - good, good

    @cached_property
    def _good(self) -> Bits:
        return np.packbits(self.passing)

    @property
    def counts(self) -> list[Counts]:
        return [one for (_, part), own in self._counts.items() if part is None for one in own]

    def evidence(self) -> dict[Place, Evidence]:
        """Return what is known of each layer and each part that had a mutant run."""
        passing = int(self.passing.sum())
        return {
            place: Evidence(counts, *self._turned[place], len(self.passing) - passing, passing)
            for place, counts in self._counts.items()
        }


def _ones(bits: Bits) -> np.ndarray[tuple[int, ...], np.dtype[np.int64]]:
    return np.asarray(np.bitwise_count(bits).sum(axis=-1, dtype=np.int64))
