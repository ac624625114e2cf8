"""How groups fare in a log of decisions or scores. There is no model, and so no but-for verdict."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, abridge, option
from butfor._core.groups.figures import Counts, everyone, groupings
from butfor._core.groups.gates import Unused, check_shares, group_gates
from butfor._core.groups.options import lay_out
from butfor._core.groups.probable import Probable
from butfor._core.groups.scores import Scores
from butfor._core.groups.tally import NONE, Codes, Split, Tally
from butfor._core.loading.records import meaning
from butfor._core.loading.records.log import Log, LogOptions, Records
from butfor._core.results.disparity import DisparityResult
from butfor._core.results.evidence import DataCheck, SkippedRows
from butfor._core.results.groups import Group, Terms
from butfor._core.results.provenance import record
from butfor._core.runtime.budget import Budget, interruptible
from butfor._core.runtime.files import validate
from butfor._core.runtime.progress import OnProgress, Progress
from butfor._core.space.schema import Floats
from butfor._core.space.tables import TableSource
from butfor._core.space.tables.spelling import fold

MAX_COMBINATIONS = 2_000_000  # of groups, decision, label and stratum
_LEAST_AGREEMENT, _LEAST_LABELS = 0.4, 30
_DIRECTIONS = {"high": True, "higher": True, "low": False, "lower": False}


def disparity(arguments: Mapping[str, Any]) -> DisparityResult:
    arguments["progress"](Progress("Reading the table"))
    provenance = record(arguments)
    options = validate(LogOptions, provenance.options, "disparity")
    with interruptible(budget := Budget()):
        result = study(arguments["data"], options, budget, arguments["progress"])
    return result.model_copy(update={"provenance": provenance})


def study(
    source: TableSource,
    options: LogOptions,
    budget: Budget,
    progress: OnProgress,
    most_rows: float = math.inf,
) -> DisparityResult:
    """Work out all figures: from every row, or to verify a report, from as many as that read."""
    _check(options)
    log, high = Log(source, options), _direction(options)
    count = _Count(log, options.threshold, high is not False).run(budget, progress, most_rows)
    median = count.scores.median if count.scores else None
    cut = median if options.threshold is None and options.decision is None else options.threshold
    if count.stale or (log.probable and cut != count.cut):
        count = _Count(log, cut, count.high, count.sampled).run(
            Budget(), progress, count.rows, count
        )
    if not (count.tally["rows"] * (count.tally["own"] != NONE)).any():
        column = log.column.get("decision") or log.column["score"]
        raise InputError(f"{log.origin}: no row has a value in {column!r}, and a weight above 0.")
    counts = _interpret(count, cut)
    names = log.names()
    layout = lay_out(names, options, blanks=True)
    found, whole = groupings(counts, layout), everyone(counts)
    assert whole is not None
    terms = _terms(log, counts, count.sampled, median, high is None).model_copy(
        update={"unmatched": tuple(v for v in layout.unmatched if v not in log.met_unknowns)}
    )
    unknowns = ["The table was not read to its end."] * count.unread
    unknowns += [f"Nobody said whether a high {terms.score} is good."] * terms.better_in_doubt
    unused = Unused(unbounded=bool(unknowns), reasons=unknowns)
    return DisparityResult(
        protected=tuple(log.protected),
        table=log.origin,
        data=count.summary(),
        groupings=found,
        everyone=whole,
        terms=terms,
        filing=options.filing(),
        gates=tuple(group_gates(options.limits, found, unused)),
        doubts=tuple(_doubts(whole, terms)),
        notes=tuple(log.notes),
    )


def _check(options: LogOptions) -> None:
    check_shares(options.limits)
    if options.decision is None and options.score is None:
        raise InputError(
            f"Name the column of decisions with {option('decision')}, or that of scores with "
            f"{option('score')}."
        )
    for name, needed in (
        ("previous", "decision"),
        ("threshold", "score"),
        ("max_error_gap", "label"),
        ("favorable_label", "label"),
    ):
        if getattr(options, name) is not None and getattr(options, needed) is None:
            raise InputError(f"{option(name)} needs {option(needed)}.")
    if options.threshold is not None and options.decision is not None:
        raise InputError(f"Give {option('decision')} or {option('threshold')}, not both.")
    if not math.isfinite(options.threshold or 0):
        raise InputError(f"{option('threshold')} must be a number, not {options.threshold}.")


def _direction(options: LogOptions) -> bool | None:
    """Tell whether the user said that a high score is good, or a low one."""
    if options.decision is not None or options.favorable is None:
        return None
    high = _DIRECTIONS.get(fold(str(options.favorable)))
    if high is None and (options.label is None or options.favorable_label is not None):
        raise InputError(
            f"For a score, {option('favorable')} is high or low, not {options.favorable!r}."
        )
    return high  # anything else names the label


@dataclass(eq=False)
class _Count:
    """One pass over the log. A second is needed only if the first learns too late how to count."""

    log: Log
    cut: float | None  # on the score; the median is not known in the first pass
    high: bool
    sampled: bool = False  # weights have fractions
    stale: bool = False  # which showed only after some rows had been counted
    rows: int = 0
    unread: bool = False
    empty: int = 0
    first_empty: int = 0
    scores: Scores = field(default_factory=Scores)
    probable: Probable | None = None
    tally: Tally = field(init=False)

    def run(
        self, budget: Budget, progress: OnProgress, most: float, first: "_Count | None" = None
    ) -> "_Count":
        if first:
            first.scores = Scores()  # to free its memory
        self.probable = self.log.probable and Probable(self.log.probable[0])
        for records in self.log:
            if self.rows and (budget.cancelled or self.rows >= most):
                self.unread = True
                break
            self._add(records)
            progress(Progress("Counting the table's rows", self.rows))
        return self

    def favored(self, scores: Floats) -> Codes:
        """A score at the median is never favorable. One at a threshold is below it."""
        if self.cut is None:
            return np.zeros(len(scores), int)
        if self.high or self.log.options.threshold is not None:
            return np.asarray((scores > self.cut) == self.high, int)
        return np.asarray(scores < self.cut, int)

    def _add(self, records: Records) -> None:
        weights, scores, own = records.weights, records.scores, records.decisions
        if not self.sampled and (weights % 1).any():
            self.sampled, self.stale = True, self.rows > 0
        if own is None:
            assert scores is not None
            own = np.where(np.isnan(scores), NONE, self.favored(scores))
        elif scores is not None:
            scores = np.where(own == NONE, np.nan, scores)
        groups, keys, squares = (
            records.groups,
            records.keys,
            weights**2 if self.sampled else weights,
        )
        part = Tally.of(groups, own, weights, squares, scores, **keys)
        self.tally = self.tally + part if self.rows else part
        if len(self.tally.counts) > MAX_COMBINATIONS:
            raise InputError(
                f"{self.log.origin}: has over {MAX_COMBINATIONS:,} combinations of groups, "
                f"decisions and strata. Protect fewer columns, or use {option('bands')}."
            )
        if scores is not None:
            self.scores.add(groups, scores, weights, **keys)
        if self.probable and records.chances is not None:
            self.probable.add(groups, own, records.chances, weights, squares, scores, **keys)
        if len(empty := np.flatnonzero(own == NONE)):
            self.first_empty = self.first_empty or self.rows + int(empty[0]) + 1
        self.rows, self.empty = self.rows + len(own), self.empty + len(empty)

    def summary(self) -> DataCheck:
        cause = f"{self.log.column.get('decision') or self.log.column['score']} is empty"
        skipped = [SkippedRows(cause=cause, rows=self.empty, first_row=self.first_empty)]
        return DataCheck(
            rows=self.rows - self.empty,
            flipped=None,
            unread=self.unread,
            skipped=tuple(skipped if self.empty else ()),
        )


def _interpret(count: _Count, cut: float | None) -> Counts:
    """Settle what is favorable, now that every value has been seen."""
    log, options, tally, high = count.log, count.log.options, count.tally, count.high
    classes, favorable, stated_label = log.classes.names, {1}, options.favorable_label
    if options.decision is not None:
        _check_previous(log, tally)
        favorable = meaning.favorable_decisions(options.favorable, classes, log.column["decision"])
        high = _high_goes_with(tally, favorable)
    else:
        if stated_label is None and _direction(options) is None:
            stated_label = options.favorable
        if cut != count.cut and cut is not None:
            tally = _parted(tally, count.scores, cut, high)
    deserving = None
    if "label" in log.column:
        if not (labels := log.labels.names):
            raise InputError(f"{log.origin}: column {log.column['label']!r} is empty.")
        column = log.column["label"]
        deserving = meaning.favorable_labels(stated_label, labels, column, classes, favorable)
    return Counts(
        tally=tally,
        classes=classes,
        favorable=favorable,
        deserving=deserving,
        scored="score" in log.column,
        scores=count.scores,
        high_is_better=high,
        probable=count.probable,
        ties_by_name=True,
    )


def _check_previous(log: Log, tally: Tally) -> None:
    now, then = ({*tally[key].tolist()} - {NONE} for key in ("own", "before"))
    if then and len(now | then) > max(2, len(now), len(then)):
        odd = [log.classes.names[place] for place in sorted(then - now)]
        raise InputError(
            f"{log.origin}: column {log.column['previous']!r} has {abridge(odd, 5)}, which "
            f"{log.column['decision']!r} has not. Write both versions' decisions alike."
        )


def _high_goes_with(tally: Tally, favorable: set[int]) -> bool:
    """Tell whether those with a favorable decision have the higher mean score."""
    split = Split(tally, ())
    chosen = split.among("own", favorable)
    rows, score = (
        [split.sum(m, c)[0] for m in (chosen, split.decided)] for c in ("scored", "score")
    )
    return bool(score[0] * rows[1] >= score[1] * rows[0] - 1e-9 * abs(score[1] * rows[0]))


def _parted(tally: Tally, scores: Scores, median: float, high: bool) -> Tally:
    """Move those past the median to the favorable decision. All were counted under the other."""
    past = scores.above(median)[0 if high else 2]
    keys = list(scores.cells.columns)
    moved = tally.counts[tally["own"] == 0].merge(scores.cells.assign(past=past), "left", on=keys)
    past = np.minimum(moved.pop("past").fillna(0).to_numpy(), moved["rows"])
    sides = [
        moved.assign(rows=moved["rows"] - past),
        Tally.filled(moved[keys].assign(own=1, rows=past)).counts,
    ]
    return Tally(pd.concat([tally.counts[tally["own"] == NONE], *sides]))


def _terms(log: Log, counts: Counts, sampled: bool, median: float | None, assumed: bool) -> Terms:
    options, column = log.options, log.column
    favorable = sorted(counts.classes[at] for at in counts.favorable or () if counts.classes)
    word = meaning.word_for(favorable, column.get("decision"), "selected")
    if by_score := "decision" not in column:
        side = "above" if counts.high_is_better else "below"
        word = f"{side} the median" if options.threshold is None else "selected"
    return Terms(
        **column,
        word=options.wording or word,
        favorable=tuple(favorable),
        better=("high" if counts.high_is_better else "low") if "score" in column else None,
        better_in_doubt=by_score and assumed and meaning.low_may_be_better(column["score"]),
        cutoff=options.threshold,
        median=median,
        favorable_labels=tuple(sorted(log.labels.names[at] for at in counts.deserving or ())),
        sampled=sampled,
        min_group=options.min_group,
    )


def _doubts(whole: Group, terms: Terms) -> Iterator[str]:
    if whole.undecided and terms.decision and whole.approval == 1:
        yield (
            f"Every decision that is filled in is favorable. If an empty {terms.decision} means a "
            "refusal, write that in the table."
        )
    accuracy = whole.errors and whole.errors.accuracy
    if (
        terms.decision
        and accuracy
        and accuracy.of >= _LEAST_LABELS
        and accuracy.share < _LEAST_AGREEMENT
    ):
        yield (
            f"The decisions agree with only {accuracy.share:.0%} of the labels. If "
            f"{abridge(terms.favorable_labels)} in {terms.label} is the bad outcome, the error "
            "rates are upside down."
        )
    if whole.auc and whole.auc.interval[1] < 0.5:
        yield (
            f"A {terms.better} {terms.score} goes with the bad outcome in {terms.label}. One of "
            "the two may be read the wrong way around."
        )
