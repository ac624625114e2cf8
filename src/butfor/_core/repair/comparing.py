"""How versions of a model, and other models, stand on the same held-out rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.grouping import GroupCount
from butfor._core.fairness.people import People
from butfor._core.fairness.pipeline import Stage, run
from butfor._core.fairness.provers import Structure
from butfor._core.groups.scores import Scores
from butfor._core.groups.shares import Counted, Z
from butfor._core.groups.tally import Split, Tally
from butfor._core.loading.problem import Problem
from butfor._core.repair.frontier import cut_for
from butfor._core.results.alternatives import Alternative
from butfor._core.results.groups import SMALL_GROUP, Auc
from butfor._core.results.repair import Standing
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.search.data_check import RowCheck, check_rows
from butfor._core.space.dataset import Dataset
from butfor._core.space.schema import Floats, Indices, Rows
from butfor._core.space.tables.spelling import Matcher


@dataclass(frozen=True, eq=False)
class Comparison:
    problem: Problem  # the original, with the whole table, by which numbers are cut into groups
    seen: Dataset
    held_out: Dataset

    @property
    def approving(self) -> int:
        return 1 if self.problem.favorable is None else self.problem.favorable

    @cached_property
    def approvals(self) -> int:
        """How many of the rows that were seen the original approves."""
        return int((self.problem.model.decide(self.seen.rows) == self.approving).sum())

    @cached_property
    def labels(self) -> Floats:
        return self.held_out.outcomes(self.problem.model.classes)

    @cached_property
    def before(self) -> Floats:
        return self.problem.model.decide(self.held_out.rows)

    @cached_property
    def min_group(self) -> float:
        """The share under which a group is left off the frontier, as its rate is mostly noise."""
        stated, count = self.problem.groups.min_group or 0.0, GroupCount.of(self.problem)
        sizes = map(np.bincount, count.groups_of(self.held_out).values())
        if any((own >= SMALL_GROUP).sum() < 2 for own in sizes):
            return stated  # or nothing would be left to compare
        return max(stated, (SMALL_GROUP - 0.5) / len(self.held_out))

    def rows_for(self, other: Problem, part: Dataset) -> Rows:
        """Return the same people as another model's schema codes them."""
        assert other.data is not None
        if len(lost := np.setdiff1d(part.numbers, other.data.numbers)):
            raise InputError(
                f"{other.model.name}: cannot be compared, as it cannot take row {lost[0]:,} of "
                f"{other.data.origin}. Rows left out: {'; '.join(map(str, other.data.skipped))}."
            )
        places: Indices = np.searchsorted(other.data.numbers, part.numbers)
        return other.data.rows[places]

    def standing(self, version: Problem, file: str, context: Context) -> tuple[Standing, Floats]:
        """Return how the original or its repair does, and its decisions."""
        relation = version.relation if version.depends_on_protected else None
        rows = self.rows_for(version, self.held_out)
        # The rows are checked however little time is left: a repair must not go out unmeasured.
        check = check_rows(version.model, relation, rows, Budget(), context.workers)
        people = People(self.problem, GroupCount.of(self.problem))
        people.add(self.held_out, np.arange(len(rows)), check)
        findings = run(version, [Stage(Structure(), always=True)], context)
        standing = Standing(
            file=file,
            accuracy=self._accuracy(check.own).rate,
            data=people.summary(),
            rate=findings.rate if findings.proved else None,
            proof=findings.certified.proof,
            groupings=people.groupings(),
        )
        return standing, check.own

    def alternative(self, outcomes: Floats, scores: Floats | None, **fields: Any) -> Alternative:
        """A higher score is for the second class."""
        options = self.problem.groups.model_copy(update={"min_group": self.min_group})
        count = GroupCount.of(replace(self.problem, groups=options))
        count.add(self.held_out, RowCheck(outcomes, np.full(len(outcomes), np.nan)))
        rated = [grouping for grouping in count.groupings() if grouping.ratio is not None]
        worst = min(rated, key=lambda grouping: grouping.ratio or 0, default=None)
        labeled = ~np.isnan(self.labels)
        gains = ((outcomes == self.labels).astype(float) - (self.before == self.labels))[labeled]
        gain, reach = float(gains.mean()), float(Z * gains.std() / np.sqrt(len(gains)))
        return Alternative(
            approval=Counted(int((outcomes == self.approving).sum()), len(outcomes)).share,
            ratio=worst.ratio if worst else None,
            ratio_interval=worst.interval if worst else None,
            accuracy=self._accuracy(outcomes).share,
            gain=gain,
            gain_interval=(gain - reach, gain + reach),
            auc=None if scores is None else self._auc(scores),
            **fields,
        )

    def candidate(self, other: Problem, name: str) -> Alternative:
        """Cut another model's scores where it approves as many as the original."""
        model, classes = other.model, self.problem.model.classes
        seen, unseen = (model.predict(self.rows_for(other, p)) for p in (self.seen, self.held_out))
        places = [Matcher(classes).index(own) for own in model.classes]
        if model.classes == (0, 1) and None in places:  # as a booster's file calls any classes
            places = [0, 1]
        if None in places or not places:
            raise InputError(
                f"{name}: cannot be compared: it gives {abridge(model.classes) or 'no classes'}, "
                f"and {self.problem.model.name} gives {abridge(classes)}."
            )
        blind = model.is_open and not other.depends_on_protected
        fields = {"name": name, "kind": "candidate", "blind": blind}
        if seen.scores is None or unseen.scores is None:
            outcomes = np.array(places, float)[unseen.outcomes.astype(np.intp)]
            return self.alternative(outcomes, None, own_rate=True, **fields)
        sign = 1 if places[-1] == self.approving else -1
        cut = cut_for(sign * seen.scores[:, -1].astype(float), self.approvals)
        scores = unseen.scores[:, -1].astype(float)
        outcomes = np.where(sign * scores > cut, self.approving, 1.0 - self.approving)
        return self.alternative(outcomes, scores if places[-1] else -scores, **fields)

    def _accuracy(self, outcomes: Floats) -> Counted:
        return Counted(int((outcomes == self.labels).sum()), int((~np.isnan(self.labels)).sum()))

    def _auc(self, values: Floats) -> Auc | None:
        scores = Scores()
        scores.add({}, values, label=self.labels)
        return scores.auc(Split(Tally.of({}, self.before), []), [1], high=True)[0]
