"""The seam to HiGHS, which makes its "infeasible" safe to use as a proof.

HiGHS works in float64 with tolerances, so it may go wrong on a solution that only just meets an
inequality. Each inequality is therefore scaled, and then loosened by ten times the tolerance: a
real witness meets all of them with room to spare. Only those with small whole weights stay as
they are, since nothing rounds there. An infeasible integer program is solved again without
presolve, and counts only if both runs agree.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import highspy
import numpy as np

from butfor._core.certify.milp.forms import Forms, Inequalities
from butfor._core.certify.milp.program import OWN_ROUNDING, Milp
from butfor._core.runtime.budget import Budget
from butfor._core.space.schema import Floats, Mask

_TOLERANCE = 1e-7
_LOOSENING = 10 * _TOLERANCE
_SMALLEST_WEIGHT = 1e-8  # HiGHS drops smaller ones silently, so we do it first, and soundly
_MOST_STEPS = 2**20  # a whole variable with more values is taken as real, which only adds solutions
_SMALL_WHOLE = 64
_QUERY_SECONDS = 2.0  # which is how long Ctrl-C may have to wait
_QUERY_NODES = 2_000  # in its place, where the result must not depend on the clock


class Feasibility(Enum):
    SAT = "sat"
    UNSAT = "unsat"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class MilpSolution:
    status: Feasibility
    values: Floats | None = None  # of each variable, if SAT


@dataclass(frozen=True, eq=False)
class Aim:
    """Forms that are to be at least some lead: as great as can be, from `least` to `enough`."""

    forms: Forms
    least: float
    enough: float


def query_seconds(budget: Budget) -> float:
    """Return how long one query may take; infinite, for a limit in counts, if the budget is."""
    return min(budget.remaining, _QUERY_SECONDS) if budget.timed or budget.spent else math.inf


def solve(
    program: Milp,
    inequalities: Sequence[Inequalities],
    aim: Aim,
    seconds: float,
    *,
    whole: bool = True,
) -> MilpSolution:
    """Look for values that meet the inequalities; with `whole` false, in real numbers."""
    lead, budget = Forms.of(np.array([len(program)])), Budget(seconds)
    low, high = np.append(program.low, aim.least), np.append(program.high, aim.enough)
    discrete = np.append(program.whole, False) & (high - low <= _MOST_STEPS)
    unit = np.where(discrete, np.minimum(high - low, 1), high - low)
    steps = np.divide(high - low, unit, out=np.zeros(len(low)), where=unit > 0)
    given = Inequalities.joined([*inequalities, Inequalities.of(aim.forms - lead)])
    if (scaled := _scaled(given, low, unit, steps)) is None:
        return MilpSolution(Feasibility.UNSAT)
    integers = discrete & (steps > 0) & whole
    solution = _run(*scaled, steps, integers, budget, presolve=bool(integers.any()))
    if solution.status is Feasibility.UNSAT and integers.any():
        solution = _run(*scaled, steps, integers, budget, presolve=False)
    if solution.values is None:
        return solution
    found = low + unit * np.where(integers, np.rint(solution.values), solution.values)
    return MilpSolution(Feasibility.SAT, np.clip(found, low, high)[:-1])


def _run(
    rows: Inequalities, least: Floats, steps: Floats, integers: Mask, budget: Budget, presolve: bool
) -> MilpSolution:
    """Maximize the last variable, subject to rows >= least and 0 <= variables <= steps."""
    highs = highspy.Highs()
    options = {
        "output_flag": False,
        "threads": 1,
        "presolve": "on" if presolve else "off",
        "primal_feasibility_tolerance": _TOLERANCE,
        "mip_feasibility_tolerance": _TOLERANCE,
        "mip_max_improving_sols": 3,  # any solution that replays will do
        "mip_max_nodes": highspy.kHighsIInf if budget.timed else _QUERY_NODES,
        "time_limit": budget.remaining,
    }
    for name, value in options.items():
        highs.setOptionValue(name, value)
    cost = np.zeros(len(steps))
    cost[-1] = -1
    starts = np.searchsorted(rows.form, np.arange(rows.count)).astype(np.int32)
    loaded = highs.passModel(
        len(steps), rows.count, len(rows.weight), int(highspy.MatrixFormat.kRowwise),
        int(highspy.ObjSense.kMinimize), 0.0, cost, np.zeros(len(steps)), steps, least,
        np.full(rows.count, np.inf), starts, rows.variable.astype(np.int32), rows.weight,
        integers.astype(np.int32),
    )  # fmt: skip
    if highspy.HighsStatus.kError in (loaded, highs.run()):
        return MilpSolution(Feasibility.UNKNOWN)
    if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        return MilpSolution(Feasibility.UNSAT)
    if highs.getInfo().primal_solution_status != highspy.kSolutionStatusFeasible:
        return MilpSolution(Feasibility.UNKNOWN)
    return MilpSolution(Feasibility.SAT, np.array(highs.getSolution().col_value))


def _scaled(
    given: Inequalities, low: Floats, unit: Floats, steps: Floats
) -> tuple[Inequalities, Floats] | None:
    """Restate inequalities as weights @ y >= least, where x = low + unit * y and 0 <= y <= steps.

    No weight is then above 1. Those that always hold are left out; None if one never does.
    """
    places, entry = np.unique(given.form * len(low) + given.variable, return_inverse=True)
    form, variable = np.divmod(places, len(low))
    raw = np.bincount(entry, given.weight, len(places))

    def by_form(entries: Floats | Mask) -> Floats:
        return np.bincount(form, entries, given.count).astype(np.float64)

    shift, weight = raw * low[variable], raw * unit[variable]
    reach = weight * steps[variable]
    size = by_form(np.abs(shift) + np.abs(reach))
    odd = (shift % 1 != 0) | (weight % 1 != 0) | (np.abs(weight) > _SMALL_WHOLE)
    exact = (by_form(odd) == 0) & (size < 2**40)
    least = -by_form(shift) - np.where(exact, 0, OWN_ROUNDING * size)
    if (by_form(np.maximum(reach, 0)) < least).any():
        return None
    binding = ~(by_form(np.minimum(reach, 0)) >= least)
    scale = np.zeros(given.count)
    np.maximum.at(scale, form, np.abs(weight))
    scale[exact | ~binding] = 1
    tiny = np.abs(weight) < _SMALLEST_WEIGHT * scale[form]
    least = (least - by_form(np.maximum(reach, 0) * tiny)) / scale - _LOOSENING * ~exact
    kept = binding[form] & ~tiny
    number = np.cumsum(binding) - 1
    rows = Inequalities(
        int(binding.sum()), number[form[kept]], variable[kept], (weight / scale[form])[kept]
    )
    return rows, least[binding]
