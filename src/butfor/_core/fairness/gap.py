"""The gap between the least and the most approved group: its proxies, and its threshold curve."""

from collections.abc import Callable

import numpy as np

from butfor._core.fairness.findings import Findings
from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.model import Model
from butfor._core.loading.problem import Problem
from butfor._core.results.groups import AtThreshold, Gap, Group, Grouping, Proxy
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.runtime.pacing import paced
from butfor._core.runtime.progress import Progress
from butfor._core.space.groups import Partition
from butfor._core.space.schema import Feature, Floats, Mask, Rows

_WALKS, _WALKS_ON_A_SERVICE = 20_000, 300
_ROWS_TO_SCORE, _ROWS_TO_SCORE_ON_A_SERVICE = 25_000, 1_000  # of each group
_NUMBERS_IN_A_BATCH = 2**20
_CURVE_POINTS = 40


def study_gap(findings: Findings, context: Context) -> None:
    """Explain the widest gap. Where the model ignores the feature, that is the whole question."""
    problem, people, groupings = findings.problem, findings.people, findings.groupings
    dear = problem.model.remote and problem.depends_on_protected
    if people and groupings and problem.data is not None and not (context.budget.spent or dear):
        context.progress(Progress("Looking for proxies"))
        single = groupings[: len(problem.variants.protected)]
        widest = min(single, key=lambda grouping: grouping.ratio or 0)
        findings.parts["gap"] = _gap(
            problem, widest, people.partitions, context.budget, context.seed
        )


def _gap(
    problem: Problem,
    grouping: Grouping,
    partitions: dict[int, Partition],
    budget: Budget,
    seed: int,
) -> Gap | None:
    """Compare the ends of a grouping, leaving small groups aside if two others remain."""
    assert problem.data is not None
    model, favorable, rows = problem.model, problem.favorable, problem.data.rows
    groups = grouping.sizable
    if len(groups) < 2 or (favorable is None and not isinstance(model.rule, Tolerance)):
        return None
    ends = groups[0], groups[-1]
    random = np.random.default_rng(seed)
    low, high = (random.permutation(rows[_members(model, end, partitions, rows)]) for end in ends)
    if not len(low) or not len(high):
        return None

    def benefit(people: Rows) -> Floats:
        outcomes = model.decide(people)
        return outcomes if favorable is None else (outcomes == favorable).astype(float)

    least, most = (end.approval or end.mean_score or 0.0 for end in ends)
    curve = () if favorable is None else _curve(model, favorable, low, high, budget.portion(0.5))
    return Gap(
        low=ends[0].name,
        high=ends[1].name,
        size=most - least,
        proxies=_proxies(model, benefit, low, high, budget, random),
        threshold=model.rule.cut if curve and isinstance(model.rule, Threshold) else None,
        curve=curve,
    )


def _members(model: Model, group: Group, partitions: dict[int, Partition], rows: Rows) -> Mask:
    inside = np.ones(len(rows), bool)
    for name, value in group.values.items():
        partition = partitions[index := model.schema.index(name)]
        inside &= (np.array(partition.names) == value)[partition.group(rows[:, index])]
    return inside


def _curve(
    model: Model, favorable: int, low: Rows, high: Rows, budget: Budget
) -> tuple[AtThreshold, ...]:
    if len(model.classes) != 2:
        return ()
    most = _ROWS_TO_SCORE_ON_A_SERVICE if model.remote else _ROWS_TO_SCORE
    scored = []
    for rows, share in ((low[:most], 0.5), (high[:most], 1.0)):
        parts = []
        for batch in paced(len(rows), len(rows), budget.portion(share)):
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
    model: Model,
    benefit: Callable[[Rows], Floats],
    low: Rows,
    high: Rows,
    budget: Budget,
    random: np.random.Generator,
) -> tuple[Proxy, ...]:
    """Estimate each feature's Shapley value in the gap.

    A walk turns a member of the low group into one of the high group, a feature at a time in a
    random order, and credits each change in benefit to the feature that was just changed.
    """
    read = [index for index, feature in enumerate(model.schema.features) if feature.input]
    most = _WALKS_ON_A_SERVICE if model.remote else _WALKS
    largest = max(1, _NUMBERS_IN_A_BATCH // ((len(read) + 1) * low.shape[1]))
    steps = np.arange(len(read) + 1)[:, None]
    credits = []
    for batch in paced(most, largest, budget, len(steps)):
        walks = np.arange(batch.start, batch.stop)
        turn = np.zeros((len(walks), low.shape[1]), np.intp)  # the step that changes each feature
        turn[:, read] = random.random((len(walks), len(read))).argsort(axis=1)
        start, end = low[walks % len(low), None], high[random.integers(len(high), size=len(walks))]
        path = np.where(turn[:, None] < steps, end[:, None], start)
        gains = np.diff(benefit(path.reshape(-1, low.shape[1])).reshape(len(walks), -1))
        credits.append(np.take_along_axis(gains, turn[:, read], axis=1))
    if not credits or len(credit := np.concatenate(credits)) < 2:
        return ()
    proxies = (
        Proxy(
            feature=model.schema.names[index],
            part=float(column.mean()),
            error=float(column.std(ddof=1) / len(column) ** 0.5),
            association=_association(model.schema.features[index], low[:, index], high[:, index]),
        )
        for index, column in zip(read, credit.T, strict=True)
    )
    return tuple(sorted(proxies, key=lambda proxy: -proxy.part))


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
