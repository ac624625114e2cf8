from random import Random

import pytest

from butfor._core.errors import InputError
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.order import position, value_at, whole_span
from butfor._core.smt.smtlib_reader import from_smtlib
from butfor._core.smt.smtlib_writer import to_smtlib
from butfor._core.smt.solver import OUT_OF_TIME, solve
from butfor._core.smt.terms import BOOL, FLOAT32, bits, constant, node, variable
from tests.smt.random_terms import VARIABLES, point, term


def test_simplifying_never_changes_a_value():
    for seed in range(600):
        sort = list(VARIABLES)[seed % 4]
        raw, simple = (Plan(term(Random(seed), sort, 4, simplified=s)) for s in (False, True))
        for trial in range(5):
            at = point(Random(trial + seed))
            assert constant(raw.at(at), sort) is constant(simple.at(at), sort), seed


@pytest.mark.parametrize("backend", ["bitwuzla", "z3"])
def test_solvers_give_each_operator_the_meaning_that_we_evaluate(backend):
    for seed in range(4):
        random = Random(seed)
        at = point(random)
        terms = [term(random, sort, 2, simplified=False) for sort in VARIABLES for _ in range(40)]
        pinned = [f.equal(each, constant(value, each.sort)) for each, value in at.items()]
        agree = [node("=", BOOL, (each, constant(Plan(each).at(at), each.sort))) for each in terms]
        assert (
            solve(f.both(*pinned, f.negate(f.all_of(agree))), Budget(60), backend).status == "unsat"
        )
        found = solve(f.both(*pinned, *agree), Budget(60), backend)
        assert all(constant(found.values[v], v.sort) is constant(x, v.sort) for v, x in at.items())


def test_a_saved_formula_reads_back_with_the_same_meaning():
    for seed in range(150):
        formula = term(Random(seed), BOOL, 4)
        again = Plan(f.all_of(from_smtlib(to_smtlib([formula]), "saved").assertions))
        for trial in range(4):
            at = point(Random(trial))
            assert again.at({each: at.get(each, 0) for each in again.variables}) == Plan(
                formula
            ).at(at)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(declare-const x Bool)\n(assert y)", "f.smt2:2: 'y' is not declared"),
        ("(assert (and true", "f.smt2:1: a '(' is never closed"),
        ("(declare-const x (Array Int Int))", "is not supported"),
        ("(assert (bvadd #x01 #x0001))", "differ in sort"),
    ],
)
def test_a_faulty_script_is_refused_with_its_line(text, message):
    with pytest.raises(InputError) as error:
        from_smtlib(text, "f.smt2")
    assert message in str(error.value)


def test_a_solver_that_runs_out_of_time_gives_unknown():
    a, b = (f.resize(variable(name, bits(64)), 128, signed=False) for name in "ab")
    semiprime = constant((2**61 - 1) * 4611686018427388039, bits(128))
    solution = solve(f.equal(f.apply("bvmul", a, b), semiprime), Budget(0.2))
    assert (solution.status, solution.reason) == ("unknown", OUT_OF_TIME)


def test_neighboring_floats_have_neighboring_positions():
    low, high = whole_span(FLOAT32)
    values = [value_at(place, FLOAT32) for place in (low, -2, -1, 0, 1, high - 1, high)]
    assert list(map(repr, values[2:4] + values[5:])) == ["-0.0", "0.0", "inf", "nan"]
    assert values[1] == -values[4] == -(2.0**-149)
    assert [position(each, FLOAT32) for each in values] == [low, -2, -1, 0, 1, high - 1, high]
