"""Limits that turn an audit into a check that can fail a build.

A gate passes or fails only if it would whatever the rows that were not checked hold.
"""

from collections.abc import Mapping, Sequence

from butfor._core.errors import InputError, abridge, option
from butfor._core.fairness.caveats import describe_unvaried
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.grouping import gaps_in, unused_in
from butfor._core.fairness.options import Options
from butfor._core.graph.decision import Tolerance
from butfor._core.groups.gates import GROUP_GATES, Unused, at_most, check_shares, group_gates, named
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import DataCheck, Rate
from butfor._core.results.gates import Gate
from butfor._core.results.groups import Grouping
from butfor._core.runtime.context import Context

ON_A_GRID = "Only a grid of the relatives was tried."


def check_limits(options: Options, problem: Problem) -> None:
    """Refuse, before any work is done, a gate that this question cannot have."""
    model = problem.model
    check_shares(options.limits)
    for name in options.limits:
        if model.unconfirmed:
            raise InputError(f"{option(name)} cannot be decided, because {model.unconfirmed}.")
        if name in ("max-flipped", *GROUP_GATES) and problem.data is None:
            raise InputError(
                f"{option(name)} is about the rows of a table. Give one with {option('data')}."
            )
        if name in GROUP_GATES and isinstance(model.rule, Tolerance):
            raise InputError(f"{option(name)} is about approvals, and a tolerance gives none.")
        if name in GROUP_GATES and model.classes and not problem.favorables:
            raise InputError(
                f"{option(name)} needs to know which of {abridge(model.classes)} is the decision "
                f"that people want. Name it with {option('favorable')}."
            )
        if name == "max-error-gap" and problem.data is not None and problem.data.labels is None:
            raise InputError(f"{option(name)} needs the true outcomes. Give {option('label')}.")


def judge(findings: Findings, context: Context) -> None:
    problem = findings.problem
    on_a_grid = not (problem.relation.complete or findings.certified.proof)
    findings.parts["gates"] = gates_for(
        findings.options.limits,
        findings.data,
        findings.groupings,
        findings.rate,
        unused=unused_in(problem, findings.data, findings.groupings),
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
    unused: Unused,
    blind_spots: Sequence[str],
    on_a_grid: bool,
    misread: str | None,
) -> tuple[Gate, ...]:
    """Judge every gate but the one against a baseline.

    `blind_spots` say how the protected features may act unseen, so that flips are undercounted.
    """
    gates = []
    if (limit := limits.get("max-flipped")) is not None:
        unseen = [*blind_spots, *[ON_A_GRID] * on_a_grid]
        gates.append(_max_flipped(limit, data, groupings, unseen))
    if (limit := limits.get("max-rate")) is not None:
        upper = 1.0 if blind_spots else rate.upper
        reasons = blind_spots or ["The limit lies between the certified bounds."]
        gates.append(at_most("max-rate", limit, rate.lower, upper, reasons))
    gates += group_gates(limits, groupings, unused)
    if misread:
        unknown = [f"No figure can be relied on, because {misread}."]
        return tuple(
            at_most(gate.name, gate.limit, 0.0, 1.0, unknown, sure=False) for gate in gates
        )
    return tuple(gates)


def share_flipped(data: DataCheck | None) -> tuple[float, float]:
    if data is None or data.flipped is None or data.unread or not data.rows:
        return 0.0, 1.0
    total = data.rows + data.missed
    return data.flipped / total, (data.flipped + data.missed) / total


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
