"""Checks each row of a table: how is it decided, and how else could it have been?"""

from dataclasses import dataclass

import numpy as np

from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.graph.witness import batch_size, relatives_of
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.pacing import in_order, paced
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Floats, Mask, Rows


@dataclass(frozen=True, eq=False)
class RowCheck:
    """The outcomes of the first rows: all of them, unless the budget ran out."""

    own: Floats  # as recorded
    other: Floats  # of a relative that is decided otherwise; NaN if there is no witness

    def __len__(self) -> int:
        return len(self.own)

    @property
    def flipped(self) -> Mask:
        return ~np.isnan(self.other)


def check_rows(
    model: Model,
    relation: Relation | None,
    rows: Rows,
    budget: Budget,
    workers: Workers | None = None,
    progress: OnProgress = silent,
    favorable: tuple[int, ...] = (),
) -> RowCheck:
    """Decide the rows and their relatives, or with `relation` None, the rows alone.

    `other` is favorable where the row's own class is not, or the reverse, if a relative has such.
    For scores, it is the one farthest from the row's own. Under a one-way rule, a row has a witness
    only if it is in the protected group, and loses by that.
    """
    largest = 2**16 if relation is None else batch_size(relation)
    calls_each = 1 if relation is None else len(relation)
    parts = paced(len(rows), largest, budget, calls_each, model.log.cost)
    jobs = ((model, relation, rows[part], favorable) for part in parts)
    own, other, done = np.empty(len(rows)), np.empty(len(rows)), 0
    with budget.ending_on_error():
        # A user's function may not be safe in threads, and a service has its own rate limit.
        for part in in_order(_check, jobs, workers if model.is_open else None):
            own[done : done + len(part)], other[done : done + len(part)] = part.own, part.other
            done += len(part)
            progress(Progress("Checking the table's rows", done, len(rows)))
    return RowCheck(own[:done], other[:done])


def _check(
    model: Model, relation: Relation | None, rows: Rows, favorable: tuple[int, ...]
) -> RowCheck:
    other, gap = np.full(len(rows), np.nan), model.rule.gap
    if relation is None:
        return RowCheck(model.decide(rows), other)
    outcomes = relatives_of(model, relation, rows)
    itself = relation.variants.position(rows)
    own = outcomes[np.arange(len(rows)), 0, itself]
    if (apart := itself < 0).any():
        own[apart] = model.decide(rows[apart])
    if relation.one_way:
        better = (relation.loss(outcomes, own[:, None, None]) > gap) & relation.sources
        flips = better.any(axis=(1, 2)) & relation.one_way.condition.holds(rows)
        outcomes = np.where(better, outcomes, np.nan)
    else:
        flips = relation.broken(outcomes, gap)
    alternatives = outcomes.reshape(len(rows), -1)[flips]
    appeal = np.nan_to_num(np.abs(alternatives - own[flips, None]), nan=-1.0)
    if favorable and not isinstance(model.rule, Tolerance):
        crosses = np.isin(alternatives, favorable) != np.isin(own[flips, None], favorable)
        appeal[crosses & (appeal > 0)] += len(model.classes)
    other[flips] = alternatives[np.arange(len(alternatives)), appeal.argmax(axis=1)]
    return RowCheck(own, other)
