"""The gaps between groups: the features that carry each, and the widest one's threshold curve."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from butfor._core.fairness.findings import Findings
from butfor._core.fairness.grouping import GroupCount
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.model import Model
from butfor._core.loading.problem import Problem
from butfor._core.results.groups import FOUR_FIFTHS, AtThreshold, Gap, Group, Grouping, Proxy
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.runtime.pacing import paced
from butfor._core.runtime.progress import Progress
from butfor._core.space.groups import Partition
from butfor._core.space.schema import Feature, Floats, Rows

Ends = tuple[Group, Group]  # the less and the more approved

_WALKS, _WALKS_ON_A_SERVICE = 20_000, 300  # for all gaps together
_FEWEST_WALKS, _USEFUL_WALKS, _BRIEF_WALKS = 30, 1_000, 2_000
_ROWS_TO_SCORE, _ROWS_TO_SCORE_ON_A_SERVICE = 25_000, 1_000  # of each group
_NUMBERS_IN_A_BATCH = 2**20
_CURVE_POINTS = 40
_PROXY = 0.3  # the association from which a feature is said to predict the group
_SHARE_FOR_THE_CURVE = 0.25


class _Effort(NamedTuple):
    """A gap takes more than its share of the time until its walks are enough to be of use.

    So a slow model explains the gaps that matter most, and not all of them too roughly.
    """

    walks: int
    budget: Budget
    share: Budget


def study_gap(findings: Findings, context: Context) -> None:
    """Explain the widest gap, and that of each flagged group, or say what was lacking."""
    problem, people, groupings = findings.problem, findings.people, findings.groupings
    scored = isinstance(problem.model.rule, Tolerance)
    if not (people and groupings and problem.data is not None and (problem.favorables or scored)):
        return
    context.progress(Progress("Finding what carries the gaps"))
    single = [by for by in groupings[: len(problem.variants.protected)] if len(by.sizable) > 1]
    widest = [(by.sizable[0], by.sizable[-1]) for by in single]
    widest = sorted(widest, key=lambda e: e[0].over(e[1]) if e[1].approval else 0)[:1]
    flagged = list(_flagged(groupings, max(FOUR_FIFTHS, findings.options.min_ratio or 0)))
    flagged.sort(key=lambda ends: (ends[0].small or ends[1].small, -_size(ends) * ends[0].rows))
    wanted = {_names(ends): ends for ends in (*widest, *flagged)}
    walks = _WALKS_ON_A_SERVICE if problem.model.remote else _WALKS
    turns = min(len(wanted), max(1, walks // _USEFUL_WALKS))
    if findings.options.brief and not findings.proved:  # else the gap is the whole question
        walks = min(walks, turns * _BRIEF_WALKS)
    if problem.model.remote and problem.depends_on_protected:
        turns = 0  # its calls are dear, and go to the witnesses
    gaps, budget, rng = {}, context.budget, np.random.default_rng(context.seed)
    for turn, (names, ends) in enumerate(wanted.items()):
        lacking = "calls" if problem.model.remote and turn >= turns else "time"
        gap = Gap(
            low=ends[0].name, high=ends[1].name, size=_size(ends), proxies=(), lacking=lacking
        )
        if turn < turns and not budget.spent:
            low, high = (_members(people.groups, problem, end, rng) for end in ends)
            effort = _Effort(walks // turns, budget, budget.portion(1 / (turns - turn)))
            gap = _explained(gap, problem, low, high, effort, turn < len(widest), rng)
        gaps[names] = gap
    findings.parts["gap"] = gaps[_names(widest[0])] if widest else None
    uncurved = {"curve": (), "threshold": None}
    findings.parts["gaps"] = tuple(gaps[_names(e)].model_copy(update=uncurved) for e in flagged)


def _flagged(groupings: tuple[Grouping, ...], limit: float) -> Iterator[Ends]:
    """Pair each group whose ratio is below the limit with the one that it is below."""
    for grouping in groupings:
        for group in grouping.compared:
            tops = (top for top in (grouping.standard, grouping.reference) if top and top.approval)
            if top := next((top for top in tops if group.over(top) < limit), None):
                yield group, top


def _names(ends: Ends) -> tuple[tuple[str, str], ...]:
    return (*ends[0].values.items(), *ends[1].values.items())


def _size(ends: Ends) -> float:
    least, most = (end.approval or end.mean_score or 0.0 for end in ends)
    return most - least


def _members(count: GroupCount, problem: Problem, group: Group, rng: np.random.Generator) -> Rows:
    """Return the group's rows in a random order or, if they have weights, drawn by those."""
    assert problem.data is not None
    data, inside = problem.data, np.ones(len(problem.data), bool)
    for name, value in group.values.items():
        partition = count.partitions[index := problem.model.schema.index(name)]
        inside &= (np.array(partition.names) == value)[partition.group(data.rows[:, index])]
    if (weights := count.weights_of(data)) is None or not (total := weights[inside].sum()):
        return rng.permutation(data.rows[inside])
    size = min(_ROWS_TO_SCORE, max(_WALKS, int(inside.sum())))
    return rng.choice(data.rows[inside], size, p=weights[inside] / total)


def _explained(
    gap: Gap,
    problem: Problem,
    low: Rows,
    high: Rows,
    effort: _Effort,
    curved: bool,
    rng: np.random.Generator,
) -> Gap:
    if not (len(low) and len(high)):
        return gap.model_copy(update={"lacking": "rows"})  # in the sample of a streamed table
    model, favorable, curve = problem.model, problem.favorable, tuple[AtThreshold, ...]()
    if curved and favorable is not None:
        curve = _curve(model, favorable, low, high, effort.budget.portion(_SHARE_FOR_THE_CURVE))
    cut = model.rule.cut if curve and isinstance(model.rule, Threshold) else None
    proxies, walks = _proxies(problem, low, high, effort, rng)
    lacking = None if walks >= min(effort.walks, _USEFUL_WALKS) else "time"
    return gap.model_copy(
        update={"proxies": proxies, "curve": curve, "threshold": cut, "lacking": lacking}
    )


def _curve(
    model: Model, favorable: int, low: Rows, high: Rows, budget: Budget
) -> tuple[AtThreshold, ...]:
    if len(model.classes) != 2:
        return ()
    most = _ROWS_TO_SCORE_ON_A_SERVICE if model.remote else _ROWS_TO_SCORE
    scored = []
    for rows, share in ((low[:most], 0.5), (high[:most], 1.0)):
        parts = []
        for batch in paced(len(rows), len(rows), budget.portion(share), 1, model.log.cost):
            if (scores := model.predict(rows[batch]).scores) is None:
                return ()
            parts.append(scores[:, -1].astype(float))
        if not parts:
            return ()
        scored.append(np.concatenate(parts))
    cuts = np.quantile(np.concatenate(scored), np.linspace(0.01, 0.99, _CURVE_POINTS))
    own = [model.rule.cut] if isinstance(model.rule, Threshold) else []
    return tuple(
        AtThreshold(threshold=cut, low=approval[0], high=approval[1])
        for cut in np.union1d(cuts, own)
        for approval in [[float(((scores > cut) == favorable).mean()) for scores in scored]]
    )


def _proxies(
    problem: Problem, low: Rows, high: Rows, effort: _Effort, rng: np.random.Generator
) -> tuple[tuple[Proxy, ...], int]:
    """Estimate each feature's Shapley value in the gap, and count the walks that it took.

    A walk turns a member of the low group into one of the high group, a feature at a time in a
    random order, and credits each change in benefit to the feature that was just changed.
    """
    model, favorable = problem.model, problem.favorables
    read = [index for index, feature in enumerate(model.schema.features) if feature.input]
    largest = max(1, _NUMBERS_IN_A_BATCH // ((len(read) + 1) * low.shape[1]))
    steps = np.arange(len(read) + 1)[:, None]
    credits = []
    for batch in paced(effort.walks, largest, effort.budget, len(steps), model.log.cost):
        if batch.start >= _USEFUL_WALKS and effort.share.spent:
            break
        walks = np.arange(batch.start, batch.stop)
        turn = np.zeros((len(walks), low.shape[1]), np.intp)  # the step that changes each feature
        turn[:, read] = rng.random((len(walks), len(read))).argsort(axis=1)
        start, end = low[walks % len(low)], high[rng.integers(len(high), size=len(walks))]
        new = np.ones((len(walks), len(steps)), bool)  # a step that changes nothing needs no call
        np.put_along_axis(new[:, 1:], turn[:, read], (start != end)[:, read], axis=1)
        walk, step = np.nonzero(new)
        # One walk of a very wide table is itself too large for a batch.
        parts = np.array_split(
            np.arange(len(walk)), -(-len(walk) * low.shape[1] // _NUMBERS_IN_A_BATCH)
        )
        path = (
            np.where(turn[walk[at]] < steps[step[at]], end[walk[at]], start[walk[at]])
            for at in parts
        )
        outcomes = np.concatenate([*map(model.decide, path)])[np.cumsum(new) - 1].reshape(new.shape)
        gains = np.diff(np.isin(outcomes, favorable) * 1.0 if favorable else outcomes)
        credits.append(np.take_along_axis(gains, turn[:, read], axis=1))
    if not credits or len(credit := np.concatenate(credits)) < min(effort.walks, _FEWEST_WALKS):
        return (), 0
    proxies, count = [], len(credit)
    # Two more walks, with the largest gain and loss, keep a rare effect from seeming sure to be 0.
    unseen = 2 * np.abs(credit).max(initial=1.0 if favorable else 0.0) ** 2 / count
    for index, column in zip(read, credit.T, strict=True):
        part, variance = float(column.mean()), float(column.var(ddof=1))
        reach = stdtrit(count - 1, 0.975) * math.sqrt((variance + unseen) / count)
        reach *= index in problem.read
        association = _association(model.schema.features[index], low[:, index], high[:, index])
        proxies.append(
            Proxy(
                feature=model.schema.features[index].name,
                part=part,
                error=math.sqrt(variance / count),
                association=association,
                interval=(part - reach, part + reach),
                predicts_group=association >= _PROXY and index not in problem.variants.protected,
            )
        )
    return tuple(sorted(proxies, key=lambda proxy: -proxy.part)), count


def _association(feature: Feature, low: Floats, high: Floats) -> float:
    """Return Cramér's V between the feature and the group, less what chance alone would give."""
    partition = Partition.of(feature, np.concatenate([low, high]), parts=10)
    table = np.array(
        [
            np.bincount(partition.group(codes), minlength=len(partition.names))
            for codes in (low, high)
        ]
    )
    table = table[:, table.any(axis=0)]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    excess = ((table - expected) ** 2 / expected).sum() - (table.shape[1] - 1)
    return float(np.sqrt(max(0.0, excess) / table.sum()))
