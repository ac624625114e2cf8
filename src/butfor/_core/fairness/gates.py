"""Limits that turn an audit into a check that can fail a build.

A gate passes or fails only if it would whatever the rows that were not checked hold.
"""

from collections.abc import Iterable, Mapping, Sequence

from butfor._core.errors import InputError, abridge, option
from butfor._core.fairness.caveats import describe_unvaried
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.options import Options
from butfor._core.graph.decision import Tolerance
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import DataCheck, Rate
from butfor._core.results.gates import Gate, NamedGroup
from butfor._core.results.groups import Group, Grouping
from butfor._core.runtime.context import Context

_GROUPS_NAMED = 20


def check_limits(options: Options, problem: Problem) -> None:
    """Refuse, before any work is done, a gate that this question cannot have."""
    model = problem.model
    for name, limit in options.limits.items():
        if not 0 <= limit <= 1:
            raise InputError(f"{option(name)} must be from 0 to 1 (5% is 0.05), not {limit:g}.")
        if model.unconfirmed:
            raise InputError(f"{option(name)} cannot be decided, because {model.unconfirmed}.")
        if name in ("max-flipped", "min-ratio") and problem.data is None:
            raise InputError(
                f"{option(name)} is about the rows of a table. Give one with {option('data')}."
            )
    if options.min_ratio is not None and isinstance(model.rule, Tolerance):
        raise InputError(f"{option('min_ratio')} is about approvals, and a tolerance gives none.")
    if options.min_ratio is not None and model.classes and problem.favorable is None:
        raise InputError(
            f"{option('min_ratio')} needs to know which of {abridge(model.classes)} is the "
            f"decision "
            f"that people want. Name it with {option('favorable')}."
        )


def judge(findings: Findings, context: Context) -> None:
    problem = findings.problem
    on_a_grid = not (problem.relation.complete or findings.certified.proof)
    findings.parts["gates"] = gates_for(
        findings.options.limits,
        findings.data,
        findings.groupings,
        findings.rate,
        blind_spots=[describe_unvaried(feature) for feature in findings.unvaried],
        on_a_grid=on_a_grid,
        misread=findings.veto,
    )


def gates_for(
    limits: Mapping[str, float],
    data: DataCheck | None,
    groupings: Sequence[Grouping],
    rate: Rate,
    *,
    blind_spots: Sequence[str],
    on_a_grid: bool,
    misread: str | None,
) -> tuple[Gate, ...]:
    """Judge every gate but the one against a baseline.

    `blind_spots` say how the protected features may act unseen, so that flips are undercounted.
    """
    gates = []
    if (limit := limits.get("max-flipped")) is not None:
        unseen = [*blind_spots, *["Only a grid of the relatives was tried."] * on_a_grid]
        gates.append(_max_flipped(limit, data, groupings, unseen))
    if (limit := limits.get("max-rate")) is not None:
        upper = 1.0 if blind_spots else rate.upper
        reasons = blind_spots or ["The limit lies between the certified bounds."]
        gates.append(at_most("max-rate", limit, rate.lower, upper, reasons))
    if (limit := limits.get("min-ratio")) is not None:
        gates.append(_min_ratio(limit, data, groupings))
    if misread:
        unknown = [f"No figure can be relied on, because {misread}."]
        return tuple(
            at_most(gate.name, gate.limit, 0.0, 1.0, unknown, sure=False) for gate in gates
        )
    return tuple(gates)


def at_most(
    name: str,
    limit: float,
    lower: float,
    upper: float,
    reasons: Sequence[str],
    groups: Iterable[NamedGroup] = (),
    *,
    sure: bool = True,
) -> Gate:
    passed, failed = sure and upper <= limit, sure and lower > limit
    return Gate(
        name=name,
        limit=limit,
        lower=lower,
        upper=upper,
        outcome="passed" if passed else "failed" if failed else "undecided",
        groups=tuple(groups)[:_GROUPS_NAMED],
        reasons=() if passed or failed else tuple(reasons),
    )


def share_flipped(data: DataCheck | None) -> tuple[float, float]:
    if data is None or data.flipped is None or data.unread or not data.rows:
        return 0.0, 1.0
    total = data.rows + data.missed
    return data.flipped / total, (data.flipped + data.missed) / total


def gaps_in(data: DataCheck | None) -> list[str]:
    """Say which of the table's people the figures leave out."""
    if data is None or data.unread:
        return ["The table was not read to its end."]
    return [f"{data.missed:,} of {data.rows + data.missed:,} rows were not checked."] * bool(
        data.missed
    )


def named(group: Group, figure: float, against: NamedGroup | None = None) -> NamedGroup:
    return NamedGroup(name=group.name, rows=group.rows, figure=figure, against=against)


def _max_flipped(
    limit: float, data: DataCheck | None, groupings: Sequence[Grouping], unseen: Sequence[str]
) -> Gate:
    lower, upper = share_flipped(data)
    reasons = [*gaps_in(data), *unseen]
    if data and data.flipped is None:
        reasons.append("The model is noisy, so flips are not counted.")
    groups = [group for group in (groupings[-1].groups if groupings else ()) if group.flipped]
    groups.sort(key=lambda group: -(group.flipped or 0))
    shares = [named(group, (group.flipped or 0) / group.rows) for group in groups]
    above = [group for group in shares if group.figure > limit] or shares[:1]
    reasons = reasons or ["No row is in the group that the rule protects."]
    return at_most("max-flipped", limit, lower, 1.0 if unseen else upper, reasons, above)


def _min_ratio(limit: float, data: DataCheck | None, groupings: Sequence[Grouping]) -> Gate:
    """Each ratio is one division of whole numbers, so exactly 0.8 is never below 0.8."""
    missed = data.missed if data else 0
    reasons = gaps_in(data) + [
        f"There is no ratio by {abridge(grouping.features)}: it has one group, or nobody approved."
        for grouping in groupings
        if grouping.ratio is None
    ]
    upper, ratios = 1.0, []
    for grouping in groupings:
        top = grouping.groups[-1]
        for group in grouping.groups[:-1] if grouping.ratio is not None else ():
            ratio = group.approved * top.rows / (top.approved * group.rows)
            ratios.append(named(group, ratio, named(top, 1.0)))
            # At best, each missed row is an approval in this group or a refusal in the top one.
            best = (group.approved + missed) * (top.rows + missed)
            upper = min(upper, best / (top.approved * (group.rows + missed)))
    if data is None or data.unread:
        upper = 1.0
    lower = 0.0 if reasons else upper  # missed rows can be a group of their own
    ratios.sort(key=lambda group: group.figure)
    below = sorted((g for g in ratios[1:] if g.figure < limit), key=lambda group: -group.rows)
    passed, failed = lower >= limit, upper < limit
    return Gate(
        name="min-ratio",
        limit=limit,
        lower=lower,
        upper=upper,
        outcome="passed" if passed else "failed" if failed else "undecided",
        groups=(*ratios[:1], *below[: _GROUPS_NAMED - 1]),
        reasons=() if passed or failed else tuple(reasons),
    )
