import math
from itertools import product
from random import Random

import pytest

from butfor._core.programs.floats import from_math
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.bisection import Bisection
from butfor._core.smt.elementary import BOUNDS
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.order import position, range_of, value_at
from butfor._core.smt.ranges import exactly
from butfor._core.smt.refinement import Refinement
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.terms import BOOL, FLOAT64, constant, variable
from tests.smt.random_terms import BYTE, VARIABLES, point, term, value

X, Y = variable("x", FLOAT64), variable("y", FLOAT64)


def assert_bounded(plan, sort, random, trials):
    sorts = [each.sort for each in plan.variables]
    spans = [sorted(position(value(random, each), each) for _ in range(2)) for each in sorts]
    spans = [(low, low if random.random() < 0.2 else high) for low, high in spans]
    (bound,) = plan.bound([list(map(range_of, spans, sorts))])
    for _ in range(trials):
        inner = [
            min(max(position(value(random, s), s), a), b)
            for s, (a, b) in zip(sorts, spans, strict=True)
        ]
        places = [
            random.choice([*span, each, each]) for span, each in zip(spans, inner, strict=True)
        ]
        found = exactly(plan.evaluate([list(map(value_at, places, sorts))])[0], sort)
        assert bound.nan if found.nan else bound.low <= found.low <= bound.high, (spans, places)


def test_a_range_holds_every_value_of_its_term():
    for seed in range(3000):
        random, sort = Random(seed), list(VARIABLES)[seed % 4]
        assert_bounded(Plan(term(random, sort, 1 + seed % 3, simplified=False)), sort, random, 8)


@pytest.mark.parametrize("name", BOUNDS)
def test_a_range_holds_every_value_of_a_function_of_math(name):
    plan = Plan(from_math(name, *(X, Y)[: 1 + (name in ("pow", "atan2", "hypot", "fmod"))]))
    for seed in range(150):
        assert_bounded(plan, FLOAT64, Random(seed), 10)


def test_bisection_agrees_with_brute_force():
    (x, _), flags, statuses = VARIABLES[BYTE], VARIABLES[BOOL], set()
    for seed in range(150):
        random = Random(seed)
        fixed = {v: constant(c, v.sort) for v, c in point(random).items() if v not in (x, *flags)}
        (formula,) = f.substitute([f.both(*(term(random, BOOL, 3) for _ in range(3)))], fixed)
        plan = Plan(formula)
        domains = [range(256) if each is x else (False, True) for each in plan.variables]
        solution = Bisection(formula, plan).run(Budget(), math.inf)
        assert (solution.status == "sat") == any(plan.evaluate(list(product(*domains))))
        assert solution.status == "unsat" or plan.at(solution.values)
        statuses.add(solution.status)
    assert statuses == {"sat", "unsat"}


def between(term, low, high):
    ends = [constant(end, FLOAT64) for end in (low, high)]
    return f.both(f.apply("fp.leq", ends[0], term), f.apply("fp.leq", term, ends[1]))


@pytest.mark.parametrize(("least", "status"), [(0.64, "sat"), (0.645, "unsat")])
def test_a_sine_is_decided_by_bounds_alone_or_by_what_a_solver_learns(least, status):
    formula = f.both(between(X, 0.1, 0.7), between(from_math("sin", X), least, 2.0))
    for solution in (
        satisfy(formula, Budget(60)),
        Refinement(formula, Plan(formula)).run(Budget(60)),
    ):
        assert solution.status == status
        assert status == "unsat" or math.sin(solution.values[X]) >= least
