"""SG: symbolic generation for a black box (Agarwal, Lohia, Nagar, Dey and Saha).

Symbolic execution needs a path, which SG borrows from a local decision tree. Negating its
predicates gives new inputs: near a witness (directed), or down other paths (undirected).
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from butfor._core.graph.decision import Tolerance
from butfor._core.search.sg.local_tree import Predicate, Sampler
from butfor._core.search.sg.seeds import seeds
from butfor._core.search.sg.solving import solve
from butfor._core.search.sg_settings import SG
from butfor._core.search.tester import Tester
from butfor._core.space.schema import Floats

_TRIES = 16  # to meet the schema's constraints, where features are free

Constraint = list[Predicate]


def run(tester: Tester, settings: SG | None = None) -> bool:
    _Generation(tester, settings or SG()).run()
    return False


@dataclass
class _Tested:
    """An input, with random choices of its own: it does not matter when its tree is fitted."""

    row: Floats
    rng: np.random.Generator
    path: Constraint | None = None


@dataclass
class _Queue:
    """The constraints of one class, lowest priority first. None enters twice."""

    heap: list[tuple[float, int, Constraint, _Tested]] = field(default_factory=list)
    visited: set[tuple[tuple[int, float, bool], ...]] = field(default_factory=set)

    def push(self, priority: float, constraint: Constraint, origin: _Tested) -> None:
        key = tuple(predicate.key for predicate in constraint)
        if key not in self.visited:
            self.visited.add(key)
            heapq.heappush(self.heap, (priority, len(self.visited), constraint, origin))

    def drain(self) -> Iterator[tuple[Constraint, _Tested]]:
        while self.heap:
            yield heapq.heappop(self.heap)[2:]


class _Generation:
    def __init__(self, tester: Tester, settings: SG) -> None:
        self._tester, self._settings, self._variants = tester, settings, tester.variants
        self._sampler = Sampler(tester.schema, tester.rows, tester.rng)
        self._seeds = seeds(tester, settings)
        self._directed, self._undirected = _Queue(), _Queue()
        self._waiting: list[_Tested] = []  # for their undirected search

    def run(self) -> None:
        tester, settings = self._tester, self._settings
        for source, row in self._inputs():
            tester.oracle.check_time()
            if not tester.is_new(row[None])[0]:
                continue
            found = tester.check(row[None], source)[0]
            tested = _Tested(row, np.random.default_rng([tester.seed, tester.tests]))
            if found and settings.directed:
                self._search_directed(tested)
            if settings.undirected:
                self._waiting.append(tested)
            if not settings.lazy:
                self._search_undirected()

    def _inputs(self) -> Iterator[tuple[str, Floats]]:
        classes = [
            ("directed", self._next_directed),
            ("seed", lambda: next(self._seeds, None)),
            ("undirected", self._next_undirected),
        ]
        if self._settings.undirected_first:
            classes.insert(0, classes.pop())
        while True:
            for source, take in classes:
                if (row := take()) is not None:
                    yield source, row
                    break
            else:
                return

    def _next_directed(self) -> Floats | None:
        """Solve the best constraint, keeping as much of its witness as it allows."""
        for constraint, origin in self._directed.drain():
            row = solve(constraint, origin.row[None], self._variants, origin.rng)
            if row is not None:
                return row
        return None

    def _next_undirected(self) -> Floats | None:
        """Solve the best constraint, with the features outside it drawn anew."""
        self._search_undirected()
        for constraint, origin in self._undirected.drain():
            free = self._sampler.rows(self._sampler.draw(_TRIES, origin.rng))
            if (row := solve(constraint, free, self._variants, origin.rng)) is not None:
                return row
        return None

    def _search_directed(self, tested: _Tested) -> None:
        """Negate one doubtful predicate, and keep all the others."""
        path = self._path(tested)
        for place, predicate in enumerate(path):
            doubtful = predicate.confidence < self._settings.directed_below
            if doubtful and predicate.feature not in self._variants.protected:
                constraint = [*path[:place], predicate.negated(), *path[place + 1 :]]
                self._directed.push(_mean_confidence(constraint), constraint, tested)

    def _search_undirected(self) -> None:
        """Walk down each waiting path while it is confident, and branch off at every step."""
        for tested in self._waiting:
            prefix: Constraint = []
            for predicate in self._path(tested):
                if predicate.confidence < self._settings.undirected_from:
                    break
                if predicate.feature in self._variants.protected:
                    continue
                constraint = [*prefix, predicate.negated()]
                self._undirected.push(-_mean_confidence(constraint), constraint, tested)
                prefix.append(predicate)
        self._waiting.clear()

    def _path(self, tested: _Tested) -> Constraint:
        if tested.path is None:
            oracle = self._tester.oracle
            places = self._sampler.draw(self._settings.samples - 1, tested.rng)
            if self._variants.constraints:
                places = places[self._variants.admits(self._sampler.rows(places))]
            outcomes = np.append(
                oracle.decide(tested.row[None]), oracle.survey(self._sampler.rows(places))
            )
            by_score = isinstance(self._tester.model.rule, Tolerance)  # a tree needs classes
            labels = (outcomes > np.median(outcomes) if by_score else outcomes).astype(np.intp)
            tested.path = self._sampler.path(tested.row, labels[0], places, labels[1:])
            self._tester.counts["local trees"] += 1
        return tested.path


def _mean_confidence(constraint: Constraint) -> float:
    return sum(predicate.confidence for predicate in constraint) / len(constraint)
