"""The question put to the table's real people: who flips, and how each group fares."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, islice, zip_longest

import numpy as np

from butfor._core.errors import InputError
from butfor._core.fairness.evidence import DataCheck, SkippedRows
from butfor._core.fairness.groups import Grouping, Tally
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.graph.witness import Pair, decide_variants, flipped, simplest_pair
from butfor._core.loading.vetting import Vetted
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.checkpoint import INTERVAL_SECONDS, Checkpoint
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.search.data_check import RowCheck, check_rows
from butfor._core.space.dataset import Dataset, Reservoir, Skipped
from butfor._core.space.groups import Partition
from butfor._core.space.schema import Floats, Rows
from butfor._core.space.variants import Variants

WITNESSES_SHOWN = 10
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

    subject: Vetted
    variants: Variants
    tally: Tally
    rows: int = 0
    flipped: int = 0
    unchecked: int = 0
    unread: bool = False
    sample: Dataset | None = None  # of a streamed table
    skipped: dict[str, Skipped] = field(default_factory=dict)
    _flips: list[_Flip] = field(default_factory=list)

    def add(self, data: Dataset, check: RowCheck) -> None:
        self.tally.add(data, check)
        self.rows += len(check)
        self.flipped += int(check.flipped.sum())
        self.unchecked += len(data) - len(check)
        for skipped in data.skipped:
            first = self.skipped.get(skipped.cause, replace(skipped, rows=0))
            self.skipped[skipped.cause] = replace(first, rows=first.rows + skipped.rows)
        self._flips += [
            _Flip(int(data.numbers[i]), data.rows[i].copy(), check.own[i], check.other[i])
            for i in np.flatnonzero(check.flipped)[: _CANDIDATES - len(self._flips)]
        ]

    def summary(self, noisy: bool = False) -> DataCheck:
        return DataCheck(
            rows=self.rows,
            flipped=None if noisy else self.flipped,
            unchecked=self.unchecked,
            unread=self.unread,
            skipped=tuple(SkippedRows(**asdict(each)) for each in self.skipped.values()),
        )

    def groupings(self, noisy: bool = False) -> tuple[Grouping, ...]:
        return self.tally.groupings(self.subject.favorable, noisy)

    def witnesses(self, count: int = WITNESSES_SHOWN) -> list[tuple[Pair, int]]:
        """Return pairs with their row numbers: one of each kind in turn, those who lose first."""
        chosen = list(islice(self._by_turns(), count))
        if not chosen:
            return []
        model, gap = self.subject.model, self.subject.model.rule.gap
        outcomes = decide_variants(model.decide, self.variants, np.array([f.row for f in chosen]))
        found = []
        for flip, decided, again in zip(chosen, outcomes, flipped(outcomes, gap), strict=True):
            if again:
                pair = simplest_pair(self.variants, flip.row, decided, gap)
                # A person between the points of a grid stands in for the nearest of them.
                if (
                    not self.variants.complete
                    and abs(model.decide(pair.b[None])[0] - flip.own) > gap
                ):
                    pair = Pair(flip.row, pair.b)
                found.append((pair, flip.number))
        return found

    def _by_turns(self) -> Iterable[_Flip]:
        favorable, scored = self.subject.favorable, isinstance(self.subject.model.rule, Tolerance)
        kinds: dict[tuple[object, ...], list[_Flip]] = {}
        for flip in sorted(self._flips, key=lambda flip: -abs(flip.other - flip.own) * scored):
            groups = (int(p.group(flip.row[i])) for i, p in self.tally.partitions.items())
            kinds.setdefault((flip.other > flip.own, *groups), []).append(flip)
        ranked = sorted(kinds.values(), key=lambda kind: (kind[0].other != favorable, -len(kind)))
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
        model.classes = max(model.classes, tuple(json.loads(str(saved["classes"]))), key=len)
    while len(own) < len(rows) and not budget.spent:
        stretch = min(INTERVAL_SECONDS, budget.remaining) if checkpoint.folder else budget.remaining
        more = check(rows[len(own) :], budget.limited(stretch))
        own, other = np.append(own, more.own), np.append(other, more.other)
        if checkpoint.is_long or checkpoint.wants_last(budget):
            arrays = {"own": own, "other": other, "classes": np.array(json.dumps(model.classes))}
            checkpoint.save(stage, checkpoint.question, arrays)
    return RowCheck(own, other)


def check_people(
    subject: Vetted,
    budget: Budget,
    workers: Workers,
    progress: OnProgress = silent,
    variants: Variants | None = None,
    checkpoint: Checkpoint | None = None,
) -> People:
    """Check every row of the subject's table, for its own variants unless others are given."""
    assert subject.data is not None
    model, variants = subject.model, variants or subject.variants
    partitions = {
        index: Partition.of(model.schema.features[index], subject.data.rows[:, index])
        for index in variants.protected
    }
    people = People(subject, variants, Tally(model, partitions))
    to_try = None if subject.ignores(variants) else variants
    reservoir, parts = Reservoir(SAMPLE_ROWS, seed=0), iter(subject.stream or [subject.data])

    def report(update: Progress) -> None:
        total = None if subject.stream else update.total
        progress(Progress(update.stage, people.rows + (update.done or 0), total))

    def check(rows: Rows, within: Budget) -> RowCheck:
        return check_rows(model, to_try, rows, within, workers, report, subject.favorable)

    kept = checkpoint if checkpoint and checkpoint.question else Checkpoint()
    for number, part in enumerate(parts):
        people.add(part, _resumably(check, model, part.rows, budget, kept, f"rows-{number}"))
        if subject.stream:
            reservoir.add(part)
        if budget.spent:
            people.unread = next(parts, None) is not None
            break
    if not (people.rows or people.unchecked or people.unread):
        worst = max(people.skipped.values(), key=lambda cause: cause.rows)
        raise InputError(f"{subject.data.origin}: no row is left to check: {worst}.")
    people.sample = reservoir.sample
    return people
