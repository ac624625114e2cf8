"""How groups fare under a model: an audit's rows, as the statistics of groups take them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, abridge, option
from butfor._core.graph.decision import Tolerance
from butfor._core.groups import figures
from butfor._core.groups.gates import Unused
from butfor._core.groups.options import Layout, lay_out
from butfor._core.groups.scores import Scores
from butfor._core.groups.tally import NONE, Codes, Tally
from butfor._core.loading.favorable import unmet_favorable
from butfor._core.loading.problem import Problem
from butfor._core.loading.records import meaning
from butfor._core.loading.records.columns import NO_OUTCOME, outcome_key
from butfor._core.loading.records.log import advise_probabilities
from butfor._core.results.evidence import DataCheck
from butfor._core.results.groups import Group, Grouping, Terms
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.pacing import paced
from butfor._core.search.data_check import RowCheck
from butfor._core.space.dataset import Dataset
from butfor._core.space.groups import Partition
from butfor._core.space.schema import Floats
from butfor._core.space.tables.spelling import fold, is_gap

_PROBABILITY = re.compile(r"^pr?[_ .]|prob|bisg|bifsg")
_STRAY_LABELS = 0.05  # a larger share that is none of the classes is no slip
_ROWS_TO_SCORE_AT_ONCE = 2**16


@dataclass(eq=False)
class GroupCount:
    """The checked rows of a table, counted by group."""

    problem: Problem
    partitions: dict[int, Partition]  # by protected feature
    tally: Tally | None = None
    scores: Scores = field(default_factory=Scores)
    _labels: dict[str | float, str] = field(default_factory=dict)  # where they are no classes
    _worked_out: dict[object, tuple[Grouping, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, problem: Problem) -> "GroupCount":
        assert problem.data is not None
        features, rows = problem.model.schema.features, problem.data.rows
        protected = problem.variants.protected
        return cls(problem, {at: Partition.of(features[at], rows[:, at]) for at in protected})

    @property
    def scored(self) -> bool:
        return isinstance(self.problem.model.rule, Tolerance)

    @property
    def layout(self) -> Layout:
        names = self.problem.model.schema.names
        return lay_out(
            {names[at]: p.names for at, p in self.partitions.items()}, self.problem.groups
        )

    def groups_of(self, data: Dataset) -> dict[str, Codes]:
        names = self.problem.model.schema.names
        return {names[at]: p.group(data.rows[:, at]) for at, p in self.partitions.items()}

    def weights_of(self, data: Dataset) -> Floats | None:
        weights = self.problem.side.weights
        return None if weights is None else weights[data.numbers - 1]

    def add(self, data: Dataset, check: RowCheck) -> None:
        side, rows = self.problem.side, data.numbers - 1
        groups, weights = self.groups_of(data), self.weights_of(data)
        squares = weights**2 if weights is not None and side.sampled else None
        # Under a tolerance, outcomes are scores, and are all of one class.
        own, other = (outcomes * (not self.scored) for outcomes in (check.own, check.other))
        keys = {"other": other, "label": self._label_codes(data)}
        keys["stratum"] = None if side.strata is None else side.strata[rows]
        keys["before"] = None if side.before is None else side.before[rows]
        tally = Tally.of(groups, own, weights, squares, check.own if self.scored else None, **keys)
        self.tally = tally if self.tally is None else self.tally + tally
        if self.scored:
            self.scores.add(groups, check.own, weights)
        self._worked_out.clear()

    def _label_codes(self, data: Dataset) -> Codes | None:
        """Labels are classes, unless the favorable one is named: they then have their own codes."""
        if data.labels is None or self.problem.groups.favorable_label is None:
            return None if data.labels is None else data.outcomes(self.problem.model.classes)
        places, distinct = pd.factorize(data.labels, use_na_sentinel=False)
        keys = [None if is_gap(label, NO_OUTCOME) else outcome_key(label) for label in distinct]
        self._labels |= {k: str(v) for k, v in zip(keys, distinct, strict=True) if k is not None}
        known = {key: place for place, key in enumerate(self._labels)}
        return np.array([NONE if key is None else known[key] for key in keys], np.intp)[places]

    def add_scores(self, data: Dataset, budget: Budget) -> bool:
        """Score labeled rows, for the AUC and calibration. Tell whether there was time for all."""
        model, parts = self.problem.model, [np.empty(0)]
        for batch in paced(len(data), _ROWS_TO_SCORE_AT_ONCE, budget, cost=model.log.cost):
            if (scores := model.predict(data.rows[batch]).scores) is None:
                return True
            parts.append(scores[:, -1].astype(float))
        if len(scores := np.concatenate(parts)) == len(data):
            labels = self._label_codes(data)
            self.scores.add(self.groups_of(data), scores, self.weights_of(data), label=labels)
            self._worked_out.clear()
        return len(scores) == len(data)

    def _deserving(self) -> dict[int, str]:
        problem, stated = self.problem, self.problem.groups.favorable_label
        if stated is None:
            return {index: str(problem.model.classes[index]) for index in problem.favorables}
        labels, column = list(self._labels.values()), problem.model.schema.decision.label or ""
        found = meaning.stated_among(stated, labels, column, "favorable_label") if labels else ()
        return {index: labels[index] for index in sorted(found)}

    def _counts(self, noisy: bool) -> figures.Counts | None:
        problem, tally = self.problem, self.tally
        if tally is None:
            return None
        classes = [] if self.scored else list(map(str, problem.model.classes))
        if earlier := problem.side.earlier:
            # One that the model does not give is a class of its own, and a refusal.
            places = {outcome_key(name): place for place, name in enumerate(classes)}
            codes = [places.get(outcome_key(name), len(classes)) for name in earlier]
            tally = Tally(tally.counts.assign(before=np.array([*codes, NONE])[tally["before"]]))
        return figures.Counts(
            tally=tally,
            classes=classes,
            favorable=problem.favorables or None,
            deserving=list(self._deserving()) if problem.favorables else None,
            scored=self.scored,
            scores=self.scores,
            high_is_better=problem.favorable != 0,
            flips=not noisy,
        )

    def groupings(self, noisy: bool = False) -> tuple[Grouping, ...]:
        if (key := (noisy, self.problem.model.classes)) not in self._worked_out:
            counts = self._counts(noisy)
            self._worked_out[key] = figures.groupings(counts, self.layout) if counts else ()
        return self._worked_out[key]

    def everyone(self, noisy: bool) -> Group | None:
        return figures.everyone(counts) if (counts := self._counts(noisy)) else None

    def terms(self) -> Terms:
        problem, options = self.problem, self.problem.groups
        favorable = [str(problem.model.classes[index]) for index in problem.favorables]
        labeled = self.tally is not None and (self.tally["label"] != NONE).any()
        return Terms(
            **problem.side.names,
            word=options.wording or meaning.word_for(favorable, None, "approved"),
            favorable=tuple(favorable),
            better=("high" if problem.favorable != 0 else "low") if self.scores else None,
            median=self.scores.median if self.scores and self.scored else None,
            label=problem.model.schema.decision.label if labeled else None,
            favorable_labels=tuple(self._deserving().values()) if labeled else (),
            sampled=problem.side.sampled,
            min_group=options.min_group,
            unmatched=self.layout.unmatched,
        )


def unused_in(problem: Problem, data: DataCheck | None, groups: tuple[Grouping, ...]) -> Unused:
    """Say whom the groups' figures leave out, although the question is about them."""
    if data is None or data.unread:
        return Unused(unbounded=True, reasons=gaps_in(data))
    missed: float = data.missed
    if missed and (weights := problem.side.weights) is not None:
        # At most all the weight that was not counted.
        missed = max(0, weights.sum().item() - sum(g.rows for by in groups[:1] for g in by.groups))
    if unmet := unmet_favorable(problem.model, problem.stated_favorable):
        reason = f"The model never answered {abridge(unmet)}, which may be misspelled."
        return Unused(unbounded=True, reasons=[reason])
    return Unused(missed, False, gaps_in(data), problem.groups.min_group or 0.0)


def gaps_in(data: DataCheck | None) -> list[str]:
    """Say which of the table's people the figures leave out."""
    if data is None or data.unread:
        return ["The table was not read to its end."]
    return [f"{data.missed:,} of {data.rows + data.missed:,} rows were not checked."] * bool(
        data.missed
    )


def check_groups(problem: Problem, label_named: bool) -> None:
    """Refuse options about groups that do not fit the table, or the model's classes so far."""
    if problem.data is None:
        if asked := sorted(
            problem.groups.model_fields_set - {*problem.groups.filing().model_fields_set}
        ):
            raise InputError(
                f"{option(asked[0])} is about the rows of a table. Give one with {option('data')}."
            )
        return
    for cause in _misfits(problem, problem.data, label_named):
        raise InputError(cause)
    count = GroupCount.of(problem)
    count.layout  # noqa: B018
    if problem.groups.favorable_label is not None and not problem.stream:
        count._label_codes(problem.data)
        count._deserving()


def _misfits(problem: Problem, data: Dataset, label_named: bool) -> Iterator[str]:
    model, options = problem.model, problem.groups
    for feature in (model.schema.features[index] for index in problem.variants.protected):
        if (
            not (feature.discrete or feature.bands)
            and 0 <= feature.low <= feature.high <= 1
            and _PROBABILITY.search(fold(feature.name))
        ):
            yield advise_probabilities(data.origin, feature.name)
    if options.favorable_label is not None and data.labels is None:
        yield f"{option('favorable_label')} needs {option('label')}."
    if isinstance(model.rule, Tolerance):
        for name in {"within", "previous"}.intersection(problem.side.names):
            yield f"{option(name)} is about decisions, and a tolerance gives none."
    if len(model.classes) < 2 or not problem.favorables:
        return
    keys = set(map(outcome_key, model.classes))
    odd = [name for name in problem.side.earlier if outcome_key(name) not in keys]
    if odd and (model.named_classes or len(odd) == len(problem.side.earlier)):
        yield (
            f"{data.origin}: column {options.previous!r} has {abridge(odd, 5)}, and the model's "
            f"decisions are {abridge(model.classes)}. Write both versions' decisions alike."
        )
    if label_named and data.labels is not None and options.favorable_label is None:
        strays = pd.Series(data.labels[np.isnan(data.outcomes(model.classes))]).value_counts()
        strays = strays[[not is_gap(label, NO_OUTCOME) for label in strays.index]]
        # An opaque model may yet give a class that it has not so far, if it has over two.
        unseen = not model.named_classes and len(set(data.labels.tolist())) > len(model.classes)
        # A column of identifiers is named as the label only to keep it from the model.
        if len(strays) < 0.9 * len(data) and strays.sum() > (
            0.5 if unseen else _STRAY_LABELS
        ) * len(data):
            yield (
                f"The label does not fit the decision: column {model.schema.decision.label!r} has "
                f"{abridge(strays.index, 5)}, and the decisions are {abridge(model.classes)}. Name "
                f"the label that deserves a favorable one with {option('favorable_label')}."
            )
