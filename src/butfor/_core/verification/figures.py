"""Works out a report's figures again: those of the table, and the rate."""

import secrets
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import bdtr, bdtrc

from butfor._core.fairness.evidence import DataCheck, Rate, Witness
from butfor._core.fairness.groups import Group, Grouping
from butfor._core.fairness.people import check_people
from butfor._core.fairness.proving.related import check_related, ignores, sample_related
from butfor._core.loading.vetting import Vetted
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress
from butfor._core.search.estimate import Estimate
from butfor._core.space.relation import Relation
from butfor._core.verification.check import Check, judged, unchecked

_ROWS_AT_A_TIE = 2  # which another processor's order of summation may decide otherwise
_BY_CHANCE = 1e-9  # how seldom a sample may fail a true claim
_STANDARD_ERRORS = 6


def check_table(
    subject: Vetted,
    data: DataCheck,
    groupings: Sequence[Grouping] | None,
    budget: Budget,
    workers: Workers,
    progress: OnProgress,
) -> Iterator[Check]:
    """Check every row again, and compare the counts."""
    if why := _not_countable(subject, data):
        yield why
        return
    people = check_people(subject, budget, workers, progress)
    if people.unchecked or people.unread:
        yield unchecked("data.flipped", "the table was not finished")
        return
    yield _same_count(people.summary(), data)
    if groupings is not None:
        faults = list(_group_faults(groupings, people.groupings(), _slack(people.rows)))
        yield judged("groupings", faults, "each group has the counts and ratio shown")


def check_related_rows(
    subject: Vetted, relation: Relation, data: DataCheck, progress: OnProgress
) -> Check:
    """Count again under a one-way rule or an epsilon."""
    if why := _not_countable(subject, data):
        return why
    assert subject.data is not None
    return _same_count(check_related(subject, subject.data, relation, Budget(), progress)[0], data)


def _not_countable(subject: Vetted, data: DataCheck) -> Check | None:
    if subject.data is None:
        return unchecked("data.flipped", "needs the table")
    if data.unchecked or data.unread or data.flipped is None:
        return unchecked("data.flipped", "the report has no count for the whole table")
    return None


def _slack(rows: int) -> int:
    return _ROWS_AT_A_TIE if rows > 10_000 else 0


def _same_count(actual: DataCheck, stated: DataCheck) -> Check:
    count = f"{actual.flipped:,} of {actual.rows:,} rows have a witness"
    apart = abs((actual.flipped or 0) - (stated.flipped or 0))
    agrees = actual.rows == stated.rows and apart <= _slack(actual.rows)
    wrong = [] if agrees else [f"{count}, not {stated.flipped:,} of {stated.rows:,}"]
    return judged("data.flipped", wrong, count)


def _group_faults(
    stated: Sequence[Grouping], actual: Sequence[Grouping], slack: int
) -> Iterator[str]:
    if [each.features for each in stated] != [each.features for each in actual]:
        yield "the table has other groupings"
        return
    for old, new in zip(stated, actual, strict=True):
        claimed = {group.name: group for group in old.groups}
        for group in new.groups:
            other = claimed.get(group.name)
            if other is None or np.abs(_counts(other) - _counts(group)).max() > slack + 1e-6:
                yield f"the group {group.name!r} has other counts"
        if abs((old.ratio or 0) - (new.ratio or 0)) > 1e-9 + slack / min(
            g.rows for g in new.groups
        ):
            yield f"the ratio is {new.ratio}, not {old.ratio}"


def _counts(group: Group) -> np.ndarray:
    approved = (group.approval or 0) * group.rows
    return np.array([group.rows, group.flipped or 0, group.lose or 0, group.gain or 0, approved])


def check_rows_named(subject: Vetted, witnesses: Sequence[Witness]) -> Iterator[Check]:
    """Check that a witness which is said to be a row of the table is that row."""
    real = {number: w for number, w in enumerate(witnesses, 1) if w.row is not None}
    if subject.data is None or not real:
        return
    schema, wanted = subject.model.schema, [witness.row or 0 for witness in real.values()]
    people = {
        int(part.numbers[at]): schema.individual(part.rows[at])
        for part in subject.stream or [subject.data]
        for at in np.flatnonzero(np.isin(part.numbers, wanted))
    }
    fixed = [name for i, name in enumerate(schema.names) if i not in subject.variants.changed]
    faults = [
        f"witness {number} is not row {witness.row:,}"
        for number, witness in real.items()
        if witness.row not in people
        or any(people[witness.row][name] != witness.a.get(name) for name in fixed)
    ]
    yield judged("witnesses.row", faults, f"{len(real):,} are the rows that they name")


def check_against_sample(
    subject: Vetted,
    relation: Relation,
    rate: Rate,
    budget: Budget,
    workers: Workers,
    progress: OnProgress,
) -> Check:
    """Draw a sample that the report's author could not foresee. It can refute, and not prove."""
    if ignores(subject, relation):
        faults = ["the model ignores them, so it is 0"] if rate.lower or rate.estimate else []
        return judged("rate", faults, "is 0: the model cannot depend on the protected features")
    sample = sample_related(subject, relation, budget, workers, secrets.randbits(32), progress)
    if not sample.samples:
        return unchecked("rate", "no sample was drawn")
    drawn = f"{sample.found:,} of {sample.samples:,} new draws have a witness"
    faults = [f"{drawn}, which {what}" for what in _conflicts(rate, sample)]
    return judged("rate", faults, f"{drawn}, which fits the report")


def _conflicts(rate: Rate, sample: Estimate) -> Iterator[str]:
    found, count = sample.found, sample.samples
    if not 0 <= rate.lower <= rate.upper <= 1:
        yield f"cannot lie between {rate.lower:g} and {rate.upper:g}"
        return
    if found and bdtrc(found - 1, count, rate.upper) < _BY_CHANCE:
        yield f"is above the upper bound {rate.upper:g}"
    if bdtr(found, count, rate.lower) < _BY_CHANCE:
        yield f"is below the lower bound {rate.lower:g}"
    if rate.estimate is not None and rate.samples > 0:
        pooled = (found + rate.estimate * rate.samples) / (count + rate.samples)
        weight = 1 / count + 1 / rate.samples
        error = max(0.0, pooled * (1 - pooled) * weight) ** 0.5 + weight
        if abs(found / count - rate.estimate) > _STANDARD_ERRORS * error:
            yield f"is far from the estimate {rate.estimate:g}"
