"""An audit beside an earlier one: what got better, what got worse, and what cannot be compared."""

from collections.abc import Iterator
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.caveats import describe_unvaried
from butfor._core.fairness.gates import ON_A_GRID, share_flipped
from butfor._core.fairness.grouping import gaps_in
from butfor._core.groups.gates import at_most
from butfor._core.loading.problem import Problem
from butfor._core.results.fairness import AuditResult
from butfor._core.results.gates import Baseline, Change, Comparison, Gate, GroupChange, NamedGroup
from butfor._core.results.groups import Count, Group, Grouping, Terms
from butfor._core.results.stored import read_document, read_report
from butfor._core.runtime.files import StrPath, validate

Interval = tuple[float, float]

_ROUNDING = 1e-12
_UNKNOWN = (-1.0, 1.0)
# A model that approves nearly everyone, or nobody, has few flips and level ratios. So figures are
# compared only while the share approved moves less than this, and its odds less than this factor.
_APPROVAL_SHIFT, _APPROVAL_ODDS = 0.05, 2.0


def read_baseline(source: StrPath | AuditResult | Baseline) -> Baseline:
    """Read a baseline, or make one of an audit's report."""
    if isinstance(source, Baseline):
        return source
    if not hasattr(source, "task") and (document := read_document(source))["command"] == "baseline":
        return validate(Baseline, document, source)
    return read_report(source, AuditResult).to_baseline()


def check_comparable(old: Baseline, problem: Problem) -> None:
    relation = problem.relation
    one_way = relation.one_way.condition.text if relation.one_way else None
    then = {"where": old.where, "epsilon": old.epsilon, "one-way": old.one_way}
    now = {"where": problem.where, "epsilon": relation.reaches, "one-way": one_way}
    if set(old.protected) != set(problem.variants.names) or then != now:
        only = "".join(f" {name} {value!r}" for name, value in then.items() if value)
        raise InputError(
            f"The baseline is an audit of {abridge(old.protected)}{only}. "
            "Ask the same question, to compare the answers."
        )


def beside(old: Baseline, result: AuditResult, limit: float | None) -> AuditResult:
    """Return the result with its comparison and, given a limit, the gate on that."""
    comparison = compare(old, result.to_baseline())
    gates = [] if limit is None else [max_worse(comparison, result, limit)]
    return result.model_copy(update={"baseline": comparison, "gates": (*result.gates, *gates)})


def compare(old: Baseline, new: Baseline) -> Comparison:
    changes, groups, obstacles = list[Change](), list[GroupChange](), list(_other_rule(old, new))
    before, after = _approval(old), _approval(new)
    approval = None if before is None or after is None else (before, after)
    if approval and _has_shifted(*approval):
        obstacles.append(f"The share approved went from {before:.1%} to {after:.1%}.")
    like_for_like = not obstacles
    if old.data and new.data and old.data.rows and new.data.rows:
        was, now_is = ((data.flipped or 0) / data.rows for data in (old.data, new.data))
        worse_by = _difference(share_flipped(new.data), share_flipped(old.data))
        changes.append(Change(figure="flipped", **_moved(was, now_is, worse_by, like_for_like)))
        missed = gaps_in(new.data) + [f"In the baseline: {gap}" for gap in gaps_in(old.data)]
        if None in (old.data.flipped, new.data.flipped):
            obstacles.append("A noisy model's flips are not counted.")
        earlier = {frozenset(grouping.features): grouping for grouping in old.groupings}
        for grouping in new.groupings if old.favorable == new.favorable else ():
            then = earlier.get(frozenset(grouping.features))
            obstacles += _not_compared(then, grouping, scored=new.tolerance is not None)
            if then and then.ratio is not None and grouping.ratio is not None:
                moved = _fall(then.ratio, grouping.ratio, not missed, like_for_like)
                changes.append(Change(figure="ratio", features=grouping.features, **moved))
                groups += _group_changes(then, grouping, not missed, like_for_like)
        obstacles += missed
    elif old.data or new.data:
        obstacles.append("Only one of the two audits has figures from a table.")
    if old.domain_sha256 != new.domain_sha256:
        obstacles.append("The domain differs from the baseline's, so the rates are not compared.")
    elif old.rate.estimate is None or new.rate.estimate is None:
        obstacles.append("One of the two audits has no estimate, so the rates are not compared.")
    else:
        now, then_ = (rate.interval or (rate.lower, rate.upper) for rate in (new.rate, old.rate))
        moved = _moved(old.rate.estimate, new.rate.estimate, _difference(now, then_), like_for_like)
        changes.append(Change(figure="rate", **moved))
    accuracy: Any = _accuracy(old), _accuracy(new)
    other_table = old.data_sha256 and new.data_sha256 and old.data_sha256 != new.data_sha256
    note = "The table differs from the baseline's, which may itself move the figures."
    return Comparison(
        model=old.model,
        verdict=old.verdict,
        changes=tuple(changes),
        groups=tuple(groups),
        approval=approval,
        accuracy=None if None in accuracy else accuracy,
        changed_at_least=_fewest_changed(old, new),
        obstacles=tuple(obstacles),
        notes=(note,) if other_table else (),
        earlier=old,
    )


def max_worse(comparison: Comparison, result: AuditResult, limit: float) -> Gate:
    """Limit how much worse any figure is known to be. Sampling error alone never fails it."""
    assert comparison.earlier is not None
    changes = (*comparison.changes, *comparison.groups)
    reasons = [*comparison.obstacles, *map(describe_unvaried, result.unvaried)]
    if result.on_a_grid and not result.proof:
        reasons.append(ON_A_GRID)
    least = max((change.worse_by[0] for change in changes), default=-1.0)
    counted = (change.worse_by[1] for change in changes if change.figure != "rate")
    most = 1.0 if reasons else max([least, *counted])
    worst = sorted(comparison.groups, key=lambda group: group.after - group.before)
    over = sorted((g for g in worst if g.worse_by[0] > limit), key=lambda group: -group.rows)
    groups = [
        NamedGroup(name=group.name, rows=group.rows, figure=group.before - group.after)
        for group in over or worst[:1]
    ]
    same_rule = not any(_other_rule(comparison.earlier, result.to_baseline()))
    gate = at_most("max-worse", limit, least, most, reasons, groups, sure=same_rule)
    if same_rule and limit == 0 and (comparison.verdict, result.verdict) == ("fair", "unfair"):
        return gate.model_copy(update={"outcome": "failed", "reasons": ()})  # however rare
    return gate


def _other_rule(old: Baseline, new: Baseline) -> Iterator[str]:
    for what, then, now in (
        ("threshold", old.threshold, new.threshold),
        ("tolerance", old.tolerance, new.tolerance),
        ("favorable class", old.favorable, new.favorable),
        ("column of weights", (old.terms or Terms()).weight, (new.terms or Terms()).weight),
    ):
        if then != now:
            was, has_become = ("not set" if value is None else repr(value) for value in (then, now))
            yield f"The {what} is {has_become}, and in the baseline it was {was}."


def _approval(audit: Baseline) -> float | None:
    groups = audit.groupings[0].groups if audit.groupings else ()
    if not groups or groups[-1].approval is None:
        return None
    return sum(group.approved for group in groups) / sum(group.rows for group in groups)


def _accuracy(audit: Baseline) -> float | None:
    groups = (group for grouping in audit.groupings[:1] for group in grouping.groups)
    shares = [group.errors.accuracy for group in groups if group.errors and group.errors.accuracy]
    return sum(s.count for s in shares) / sum(s.of for s in shares) if shares else None


def _fewest_changed(old: Baseline, new: Baseline) -> Count | None:
    """Bound the changes from totals alone: a person who changes moves one count to another."""
    if not (old.groupings and new.groupings and old.data_sha256) or any(_other_rule(old, new)):
        return None
    then, now = (
        {frozenset(group.values.items()): group for group in audit.groupings[-1].groups}
        for audit in (old, new)
    )
    sizes = [{key: group.rows for key, group in groups.items()} for groups in (then, now)]
    missed = gaps_in(old.data) or gaps_in(new.data)
    if old.data_sha256 != new.data_sha256 or sizes[0] != sizes[1] or missed or new.tolerance:
        return None
    labels = [(a.terms.label, a.terms.favorable_labels) for a in (old, new) if a.terms]
    same_labels = len(labels) == 2 and labels[0] == labels[1]
    return sum(_moved_within(then[key], now[key], same_labels) for key in now)


def _moved_within(then: Group, now: Group, same_labels: bool) -> Count:
    by_class = sum(max(0, count - then.decisions.get(c, 0)) for c, count in now.decisions.items())
    if not (same_labels and then.errors and now.errors):
        return by_class
    # The approved with a favorable label, with another and with none are three counts.
    moves = [
        sign * ((after.count if after else 0) - (before.count if before else 0))
        for sign, before, after in (
            (-1, then.errors.wrongly_refused, now.errors.wrongly_refused),
            (1, then.errors.wrongly_approved, now.errors.wrongly_approved),
        )
    ]
    return max(by_class, sum(map(abs, [*moves, now.approved - then.approved - sum(moves)])))


def _has_shifted(before: float, after: float) -> bool:
    odds = before * (1 - after), after * (1 - before)
    return abs(after - before) > _APPROVAL_SHIFT + _ROUNDING or max(odds) > _APPROVAL_ODDS * min(
        odds
    )


def _not_compared(then: Grouping | None, now: Grouping, scored: bool) -> Iterator[str]:
    if not scored and (then is None or then.ratio is None or now.ratio is None):
        yield f"There is no approval ratio by {abridge(now.features)} to compare."
    elif then is not None:
        for one, other, which in ((then, now, "the baseline"), (now, then, "this audit")):
            shared = {frozenset(group.values.items()) for group in other.compared}
            sizable = (group for group in one.compared if not group.small)
            if alone := [g.name for g in sizable if frozenset(g.values.items()) not in shared]:
                yield f"Only {which} has {abridge(alone, 5)}."


def _group_changes(
    then: Grouping, now: Grouping, whole: bool, like_for_like: bool
) -> Iterator[GroupChange]:
    """Compare each group with the most approved of the sizable ones, which no tiny one can hide."""
    before, after = _ratios(then), _ratios(now)
    for group in now.groups:
        if (key := frozenset(group.values.items())) in before and key in after:
            moved = _fall(before[key], after[key], whole, like_for_like)
            yield GroupChange(
                figure="ratio", features=now.features, name=group.name, rows=group.rows, **moved
            )


def _ratios(grouping: Grouping) -> dict[frozenset[tuple[str, str]], float]:
    top = grouping.sizable[-1].approval or grouping.compared[-1].approval or 1.0
    groups = grouping.compared
    return {frozenset(g.values.items()): min(1.0, (g.approval or 0) / top) for g in groups}


def _fall(before: float, after: float, whole: bool, like_for_like: bool) -> dict[str, Any]:
    worse_by = (before - after, before - after) if whole else _UNKNOWN
    return _moved(before, after, worse_by, like_for_like)


def _difference(one: Interval, other: Interval) -> Interval:
    return one[0] - other[1], one[1] - other[0]


def _moved(before: float, after: float, worse_by: Interval, like_for_like: bool) -> dict[str, Any]:
    least, most = (round(end, 12) + 0.0 for end in worse_by)
    trend = "same" if least == most == 0 else "unclear"
    trend = "worse" if least > 0 else "better" if most < 0 and like_for_like else trend
    return {"before": before, "after": after, "trend": trend, "worse_by": (least, most)}
