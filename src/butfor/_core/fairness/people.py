"""The question put to the table's real people: who flips, and how each group fares."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, islice, zip_longest

import numpy as np

from butfor._core.errors import InputError
from butfor._core.fairness.grouping import GroupCount
from butfor._core.fairness.replay import WITNESSES_SHOWN, Found
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair, decide_relatives, nearest_pair
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import DataCheck, SkippedRows
from butfor._core.results.groups import Grouping
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.checkpoint import INTERVAL_SECONDS, Checkpoint
from butfor._core.runtime.context import Context
from butfor._core.runtime.progress import Progress
from butfor._core.search.data_check import RowCheck, check_rows
from butfor._core.search.estimate import Estimate, Sample
from butfor._core.space.condition import Condition
from butfor._core.space.dataset import Dataset, Reservoir, Skipped
from butfor._core.space.schema import Floats, Indices, Rows

SAMPLE_ROWS = 100_000
_CANDIDATES = 2_000  # flipped rows from which those to show are chosen


@dataclass(frozen=True, eq=False)
class _Flip:
    number: int
    row: Floats
    own: float
    other: float


@dataclass(eq=False)
class People:
    """What the check of a table found."""

    problem: Problem
    groups: GroupCount
    rows: int = 0
    flipped: int = 0
    unchecked: int = 0
    unread: bool = False
    sample: Dataset | None = None  # of a streamed table
    skipped: dict[str, Skipped] = field(default_factory=dict)
    seed: int | None = None  # of the order in which rows were taken; None for the table's own
    checked: Sample | None = None  # a random part of the rows, for explanations
    listed: list[Floats] = field(default_factory=list)  # all who flip, as `Flips` has them
    _flips: list[_Flip] = field(default_factory=list)

    def add(self, data: Dataset, order: Indices, check: RowCheck) -> None:
        """Count the rows that were checked, which are the first of `order`."""
        taken = order[: len(check)]
        if self.seed is not None:
            self.checked = Sample(data.rows[taken[:SAMPLE_ROWS]], check.flipped[:SAMPLE_ROWS])
            outcomes = np.full((2, len(data)), np.nan)
            outcomes[:, taken] = check.own, check.other
            check = RowCheck(*outcomes[:, taken := np.sort(taken)])
        checked = data.take(taken)
        self.groups.add(checked, check)
        codes = checked.rows[:, self.problem.variants.protected]
        listed = np.column_stack([checked.numbers, check.own, check.other, codes])
        self.listed.append(listed[check.flipped])
        if one_way := self.problem.relation.one_way:  # it counts only those whom it protects
            checked = checked.only(one_way.condition.holds(checked.rows), unmet(one_way.condition))
        self.rows += len(checked)
        self.flipped += int(check.flipped.sum())
        self.unchecked += len(data) - len(check)
        for skipped in (*data.skipped, *checked.skipped):
            first = self.skipped.get(skipped.cause, replace(skipped, rows=0))
            self.skipped[skipped.cause] = replace(first, rows=first.rows + skipped.rows)
        self._flips += [
            _Flip(int(data.numbers[at]), data.rows[at].copy(), check.own[i], check.other[i])
            for i in np.flatnonzero(check.flipped)[: _CANDIDATES - len(self._flips)]
            for at in [taken[i]]
        ]

    @property
    def decided(self) -> int:
        return 0 if self.groups.tally is None else int(self.groups.tally["lines"].sum())

    def summary(self, noisy: bool = False) -> DataCheck:
        one_way = self.problem.relation.one_way
        asked = [*self.problem.variants.constraints[-1:]] * (self.problem.where is not None)
        requested = [
            unmet(condition) for condition in asked + ([one_way.condition] if one_way else [])
        ]
        sampled = self.unchecked and self.seed is not None
        return DataCheck(
            seed=self.seed if sampled else None,
            interval=Estimate(self.rows, self.flipped).interval if sampled and not noisy else None,
            rows=self.rows,
            flipped=None if noisy else self.flipped,
            unchecked=self.unchecked,
            unread=self.unread,
            skipped=tuple(
                SkippedRows(**asdict(skipped), by_request=skipped.cause in requested)
                for skipped in self.skipped.values()
            ),
        )

    def groupings(self, noisy: bool = False) -> tuple[Grouping, ...]:
        return self.groups.groupings(noisy)

    def witnesses(self, count: int = WITNESSES_SHOWN) -> Found:
        """Return pairs with their row numbers: one of each kind in turn, those who lose first."""
        if not (chosen := list(islice(self._by_turns(), count))):
            return []
        model, relation = self.problem.model, self.problem.relation
        outcomes = decide_relatives(model.decide, relation, np.array([f.row for f in chosen]))
        found = (self._pair(*both) for both in zip(chosen, outcomes, strict=True))
        return [pair for pair in found if pair]

    def _pair(self, flip: _Flip, outcomes: Floats) -> tuple[Pair, int | None] | None:
        model, relation = self.problem.model, self.problem.relation
        gap = model.rule.gap
        if relation.one_way:  # the row is `b`, who loses
            better = (relation.loss(outcomes, np.array(flip.own)) > gap) & relation.sources
            others = relation.expand(flip.row[None])[0][better]
            apart = np.nan_to_num(np.abs(others - flip.row)).sum(axis=1)
            return (Pair(others[apart.argmin()], flip.row), flip.number) if len(others) else None
        if not relation.broken(outcomes[None], gap)[0]:
            return None
        pair = nearest_pair(relation, flip.row, outcomes, gap)
        if relation.epsilon:
            return pair, flip.number if np.array_equal(pair.a, flip.row, equal_nan=True) else None
        # A person between the points of a grid stands in for the nearest of them.
        if not relation.complete and abs(model.decide(pair.b[None])[0] - flip.own) > gap:
            pair = Pair(flip.row, pair.b)
        return pair, flip.number

    def _by_turns(self) -> Iterable[_Flip]:
        favorable, scored = self.problem.favorables, isinstance(self.problem.model.rule, Tolerance)
        kinds: dict[tuple[object, ...], list[_Flip]] = {}
        flips = sorted(self._flips, key=lambda flip: -abs(flip.other - flip.own) * scored)
        places = (
            partition.group(np.array([flip.row[index] for flip in flips])).tolist()
            for index, partition in self.groups.partitions.items()
        )
        for flip, *groups in zip(flips, *places, strict=True):
            kinds.setdefault((flip.other > flip.own, *groups), []).append(flip)
        ranked = sorted(
            kinds.values(), key=lambda kind: (kind[0].other not in favorable, -len(kind))
        )
        return filter(None, chain.from_iterable(zip_longest(*ranked)))


def _resumably(
    check: Callable[[Rows, Budget], RowCheck],
    model: Model,
    rows: Rows,
    budget: Budget,
    checkpoint: Checkpoint,
    stage: str,
) -> RowCheck:
    """Check the rows that the checkpoint lacks, a stretch at a time, and keep each stretch."""
    own, other = np.empty(0), np.empty(0)
    if saved := checkpoint.load(stage, checkpoint.question):
        own, other = saved["own"], saved["other"]
        # Outcomes count classes in the order that a function first gave them.
        model.log.classes = max(model.classes, tuple(json.loads(str(saved["classes"]))), key=len)
    while len(own) < len(rows) and not budget.spent:
        stretch = min(INTERVAL_SECONDS, budget.remaining) if checkpoint.folder else budget.remaining
        more = check(rows[len(own) :], budget.limited(stretch))
        own, other = np.append(own, more.own), np.append(other, more.other)
        if checkpoint.is_long or checkpoint.wants_last(budget):
            arrays = {"own": own, "other": other, "classes": np.array(json.dumps(model.classes))}
            checkpoint.save(stage, checkpoint.question, arrays)
    return RowCheck(own, other)


def check_people(problem: Problem, context: Context, stop_at: DataCheck | None = None) -> People:
    """Check every row of the problem's table or, to verify a count, those that `stop_at` did.

    Rows come in random order, so that those which there is time for are a fair sample. A streamed
    table cannot be shuffled.
    """
    assert problem.data is not None
    model, budget = problem.model, context.budget
    seed = stop_at.seed if stop_at and stop_at.unchecked else context.seed
    people = People(problem, GroupCount.of(problem), seed=None if problem.stream else seed)
    relation = problem.relation if problem.depends_on_protected else None
    reservoir, parts = Reservoir(SAMPLE_ROWS, seed=0), iter(problem.stream or [problem.data])

    def report(update: Progress) -> None:
        total = None if problem.stream else update.total
        context.progress(Progress(update.stage, people.decided + (update.done or 0), total))

    def check(rows: Rows, within: Budget) -> RowCheck:
        return check_rows(
            model, relation, rows, within, context.workers, report, problem.favorables
        )

    most = None if stop_at is None else _decided_by(stop_at, problem)
    kept = context.checkpoint if context.checkpoint.question else Checkpoint()
    for number, part in enumerate(parts):
        order = _order(len(part), people.seed)[
            : None if most is None else max(0, most - people.decided)
        ]
        rows, stage = part.rows, f"rows-{number}"
        if people.seed is not None:
            rows, stage = rows[order], f"rows-shuffled-{people.seed}"
        people.add(part, order, _resumably(check, model, rows[: len(order)], budget, kept, stage))
        if problem.stream:
            reservoir.add(part)
        reached = (
            stop_at
            and stop_at.unread
            and people.decided + people.unchecked >= (most or 0) + stop_at.unchecked
        )
        if budget.spent or reached:
            people.unread = next(parts, None) is not None
            break
    if not (people.decided or people.unchecked or people.unread):
        worst = max(people.skipped.values(), key=lambda cause: cause.rows)
        raise InputError(f"{problem.data.origin}: no row is left to check: {worst}.")
    people.sample = reservoir.sample
    return people


def _order(count: int, seed: int | None) -> Indices:
    """Shuffle by the generator's raw bits, which unlike `permutation` no NumPy release changes."""
    if seed is None:
        return np.arange(count)
    bits = np.uint64(count.bit_length())
    lots = np.random.PCG64(seed).random_raw(count) << bits | np.arange(count, dtype=np.uint64)
    return np.asarray(np.sort(lots) % (np.uint64(1) << bits), np.intp)


def unmet(condition: Condition) -> str:
    return f"{condition.text} is not true"


def _decided_by(count: DataCheck, problem: Problem) -> int | None:
    """Return how many rows were put to the model for this count, or None if all were."""
    if not (count.unchecked or count.unread):
        return None
    one_way = problem.relation.one_way
    outside = (s.rows for s in count.skipped if one_way and s.cause == unmet(one_way.condition))
    return count.rows + sum(outside)
