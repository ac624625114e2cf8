"""Over small domains, each answer is that of trying every input on the native program."""

import math
from itertools import combinations, pairwise, product
from random import Random

import pytest

import butfor
from tests.programs import random_c
from tests.programs.subjects import answers, question, write

SEEDS = (100, 102, 103, 106)
DOMAINS = {"a": range(-3, 4), "c": range(5), "x": (-0.5, 2.5, math.inf, math.nan)}
ASSUME = ["-3 <= a <= 3", "c in [0, 1, 2, 3, 4]", "x in [-0.5, 2.5, inf] or isnan(x)"]
FACTS = {"a": 1, "b": -4, "u": 9, "w": 5, "c": 2, "x": 2.5, "y": 0.75}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("random"), "random.c", random_c.source(SEEDS))
    return path, random_c.native(path)


@pytest.mark.parametrize("seed", SEEDS)
def test_would_might_nearest_and_boundary_equal_brute_force(programs, seed):
    path, native = programs
    scenarios = [dict(zip(DOMAINS, each, strict=True)) for each in product(*DOMAINS.values())]
    scenarios = [each for each in scenarios if each["a"] + each["c"] != 4]
    results = [native(seed, FACTS | each)["result.whole"] for each in scenarios]
    goals = [Random(seed).choice(results), max(results), max(results) + 1]
    assume = [*ASSUME, "a + c != 4"]
    *found, every, edges = answers(
        path, {"which": seed, **FACTS},
        *(question("might", f"result.whole == {goal}", list(DOMAINS), assume) for goal in goals),
        question("would", f"result.whole >= {min(results)}", list(DOMAINS), assume),
        question("boundary", "result.whole % 3 == 0", "a", "-20 <= a <= 20"),
    )  # fmt: skip

    def cost(scenario):
        return not math.isfinite(scenario["x"]), sum(scenario[k] != FACTS[k] for k in DOMAINS)

    assert [each.answer for each in (*found, every)] == ["yes", "yes", "no", "yes"]
    for answer, goal in zip(found[:2], goals, strict=False):
        assert native(seed, {name: answer.scenario[name] for name in FACTS})["result.whole"] == goal
        assert cost(answer.scenario) == min(
            cost(s) for s, r in zip(scenarios, results, strict=True) if r == goal
        )
    line = [(a, native(seed, FACTS | {"a": a})["result.whole"] % 3 == 0) for a in range(-20, 21)]
    assert list(edges.boundaries) == [
        a for (_, before), (a, now) in pairwise(line) if now != before
    ]


def grant(a: int, b: int, c: int, d: bool):
    return (a > 1 and (b < 3 or d)) or a + c == 5


def test_why_gives_facts_that_force_the_decision_and_none_to_spare():
    domains = {"a": range(4), "b": range(4), "c": range(4), "d": (False, True)}
    people = [dict(zip(domains, each, strict=True)) for each in product(*domains.values())]
    for facts in Random(0).sample(people, 8):
        (found,) = answers(
            grant, facts, question("why", assume=[f"0 <= {name} < 4" for name in "abc"])
        )

        def forces(names, facts=facts):
            return all(
                grant(**p) == grant(**facts) for p in people if all(p[n] == facts[n] for n in names)
            )

        assert forces(found.forcing)
        assert not any(map(forces, combinations(found.forcing, len(found.forcing) - 1)))


def reach(x: float, n: int):
    return x < -3 or x > 9.5 or n % 17 == 5 or x + n > 48


def test_the_nearest_scenario_is_on_the_nearer_side_and_changes_as_little_as_it_can():
    left, right, scattered, either, together = answers(
        reach, {"x": 2.0, "n": 30},
        question("might", "result", "x"),
        question("might", "result", "x", facts={"x": 4}),
        question("might", "result", "n"),
        question("might", "result", ["x", "n"]),
        question("might", "result", ["x", "n"], "x == n / 4 - 5"),
    )  # fmt: skip
    assert (left.scenario["x"], right.scenario["x"]) == (-3.01, 9.51)
    assert scattered.scenario == either.scenario == {"x": 2.0, "n": 22}
    assert together.scenario == {"x": 0.5, "n": 22}


@pytest.mark.parametrize(
    ("vary", "assume", "options", "conflict"),
    [
        (["x", "n"], "x > 0 and n > 5 and x < 9 and n < 3", {}, ("n > 5", "n < 3")),
        (["x"], "x > 1 and n < 3", {}, ("n < 3", "n = 30, as logged")),
        (
            ["n"],
            "n == 30",
            {"exclude_logged": True},
            ("n == 30", "the logged scenario is left out"),
        ),
        (["n"], "n > 2 ** 70", {}, ("n > 2 ** 70", "n is of type int")),
        (["x"], "x == nan", {}, ("x == nan", "x is of type float")),
    ],
)
def test_assumptions_that_cannot_hold_are_vacuous_and_named(vary, assume, options, conflict):
    asked = [question(kind, "result", vary, assume, **options) for kind in ("would", "might")]
    for found in answers(reach, {"x": 2.0, "n": 30}, *asked):
        assert (found.answer, found.conflict, found.scenario) == ("vacuous", conflict, None)


def test_a_free_float_can_be_nan_and_unsigned_integers_compare_as_unsigned(tmp_path):
    path = write(
        tmp_path, "u.c", "int f(unsigned u, float x) { return (u > 5) + 2 * !(x < 1 || x >= 1); }"
    )
    top, nan, typed = answers(
        path, {"u": 0, "x": 0.1},
        question("would", "result == 1 and u + 1 > u", "u", "u > 3000000000"),
        question("would", "result == 0", "x"),
        question("did", "x == 0.1 and x != 0.10000000001"),
    )  # fmt: skip
    assert (top.answer, typed.answer, typed.scenario["x"]) == ("yes", "yes", 0.1)
    assert math.isnan(nan.scenario["x"])
    assert butfor.AskResult(answers=(nan,), cases=()).to_json().count('"x": "nan"') == 1
