"""What every strategy works through: it tests individuals, and keeps the count and the finds."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from butfor._core.graph.witness import Pair, batches, flipped, nearest_relatives, simplest_pair
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.search.journal import fingerprints
from butfor._core.search.oracle import Oracle, Spent
from butfor._core.space import sampling
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Indices, Mask, Rows
from butfor._core.space.variants import Variants

MAX_WITNESSES = 100_000


@dataclass(frozen=True, eq=False)
class Find:
    """An individual who has a witness."""

    row: Floats
    asked: Indices  # the variants whose outcomes are known; if the relation is not plain, a and b
    outcomes: Floats
    source: str  # the part of the strategy that proposed the individual
    calls: int  # used by the end of the batch that found it

    def pair(self, relation: Relation, gap: float) -> Pair:
        if not relation.plain:
            return Pair(*relation.relative(np.array([self.row, self.row]), self.asked))
        outcomes = np.full(len(relation), np.nan)
        outcomes[self.asked] = self.outcomes
        return simplest_pair(relation.variants, self.row, outcomes, gap)


def own_variants(variants: Variants, rows: Rows) -> Indices:
    """Return the variant with each row's own protected values or, on a grid, the next above."""
    codes = [np.unique(column) for column in variants.combinations.T]  # rising, with missing last
    places = [
        np.searchsorted(known, rows[:, index])
        for known, index in zip(codes, variants.protected, strict=True)
    ]
    return np.asarray(np.ravel_multi_index(places, [len(known) for known in codes], mode="clip"))


def identities(variants: Variants, rows: Rows) -> list[int]:
    """Return a number for each row that is the same for all variants of one individual."""
    return list(fingerprints(variants.one(rows, 0)).tolist())


class Tester:
    """One search in progress. Any method that needs the model may raise `Spent`."""

    __test__ = False  # pytest would take it for a class of tests

    def __init__(
        self,
        oracle: Oracle,
        relation: Relation | Variants,
        *,
        rows: Rows | None = None,
        seed: int = 0,
        tests: int | None = None,
        witnesses: int = MAX_WITNESSES,
        progress: OnProgress = silent,
    ) -> None:
        self.relation = relation if isinstance(relation, Relation) else Relation(relation)
        self.oracle, self.variants, self.progress = oracle, self.relation.variants, progress
        self.model, self.budget, self.schema = oracle.model, oracle.budget, relation.schema
        self.rows = np.empty((0, len(self.schema.features))) if rows is None else rows  # real ones
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.finds: list[Find] = []
        self.tests_by_source: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()  # a strategy's own figures, for the report
        self.notes: list[str] = []  # a strategy's own remarks, for the report
        self.sampled = self.sampled_found = 0  # the unbiased sample, from which alone a rate comes
        self.has_witness: dict[int, bool] = {}  # of everybody tested, by identity
        self.on_finds: Callable[[int], None] = lambda count: None  # may hold back some budget
        self._most_tests = math.inf if tests is None else tests
        self._most_witnesses = witnesses

    @property
    def tests(self) -> int:
        return len(self.has_witness)

    @property
    def tests_left(self) -> float:
        return self._most_tests - self.tests

    def is_new(self, rows: Rows) -> Mask:
        """Tell which rows are individuals not yet tested, nor met earlier among these rows."""
        new, met = np.zeros(len(rows), dtype=bool), set()
        for index, identity in enumerate(identities(self.variants, rows)):
            new[index] = identity not in self.has_witness and identity not in met
            met.add(identity)
        return new

    def check(self, rows: Rows, source: str, among: Indices | None = None) -> Mask:
        """Test individuals in order, and tell which have a witness. None is paid for twice.

        `among`, of shape (rows, 2 or more), limits each test to some of the variants. It is a
        guess at a plain witness, so under any other relation all relatives are tried.
        """
        found = np.zeros(len(rows), dtype=bool)
        every, among = np.arange(len(self.relation)), among if self.relation.plain else None
        for batch in batches(self.relation, len(rows)):
            asked = np.tile(every, (len(rows[batch]), 1)) if among is None else among[batch]
            found[batch], _, spent = self._check(rows[batch], asked, source)
            if spent:
                raise spent
        return found

    def sample(self, count: int) -> None:
        """Test up to `count` individuals drawn uniformly, and add them to the rate's sample."""
        rows = sampling.uniform(self.schema, count, self.rng)
        rows = rows[self.variants.admits(rows)]
        for batch in batches(self.relation, len(rows)):
            asked = np.tile(np.arange(len(self.relation)), (len(rows[batch]), 1))
            found, done, spent = self._check(rows[batch], asked, "uniform")
            found = found[np.logical_and.accumulate(done)]  # a later one may be done by its luck
            self.sampled += len(found)
            self.sampled_found += int(found.sum())
            if spent:
                raise spent

    def _check(self, rows: Rows, asked: Indices, source: str) -> tuple[Mask, Mask, Spent | None]:
        """Return who has a witness, whose test was finished, and what cut the rest short."""
        who = identities(self.variants, rows)
        within = self._within_tests(who)
        spent = None if within == len(rows) else Spent("tests")
        repeated = np.repeat(rows[:within], asked.shape[1], axis=0)
        expanded = self.relation.relative(repeated, asked[:within].ravel())
        admitted = self.variants.admits(expanded)
        outcomes = np.full(len(expanded), np.nan)
        try:
            self.oracle.check_time()
            outcomes[admitted] = self.oracle.decide(expanded[admitted])
        except Spent as error:
            outcomes[admitted], spent = self.oracle.known(expanded[admitted]), error
        by_row = outcomes.reshape(within, asked.shape[1])
        found, done = np.zeros((2, len(rows)), dtype=bool)
        relation, gap = self.relation, self.model.rule.gap
        by_shift = by_row.reshape(
            within, len(relation.shifts), asked.shape[1] // len(relation.shifts)
        )
        found[:within] = flipped(by_row, gap) if relation.plain else relation.broken(by_shift, gap)
        done[:within] = ~(admitted & np.isnan(outcomes)).reshape(by_row.shape).any(axis=1)
        for index in np.flatnonzero((found | done)[:within] & ~np.isnan(by_row).all(axis=1)):
            before = self.has_witness.get(who[index])
            self.tests_by_source[source] += before is None
            self.has_witness[who[index]] = bool(before or found[index])
            if found[index] and not before:
                row, known, decided = rows[index].copy(), asked[index], by_row[index]
                if not relation.plain:
                    known = nearest_relatives(relation, row, by_shift[index], gap)
                    decided = decided[known]
                self.finds.append(Find(row, known, decided, source, self.oracle.used))
        self.progress(Progress(f"{len(self.finds):,} witnesses; tests", self.tests))
        self.on_finds(len(self.finds))
        if len(self.finds) >= self._most_witnesses:
            return found, done, spent or Spent("witnesses")
        return found, done, spent or (None if self.tests_left else Spent("tests"))

    def _within_tests(self, who: list[int]) -> int:
        """Return how many of these individuals, from the first, the budget of tests allows."""
        if len(who) > self.tests_left:
            new: set[int] = set()
            for index, identity in enumerate(who):
                if identity not in self.has_witness:
                    new.add(identity)
                if len(new) > self.tests_left:
                    return index
        return len(who)
