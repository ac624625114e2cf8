"""Python gives CPython's answer or unknown, and a proof is checked on real runs."""

import functools
import gc
import os
import sys
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace

import pytest

import butfor
from butfor._core.programs.python import library
from butfor._core.programs.python.subject import PythonSubject
from tests.programs.subjects import answers, question, verdicts, write

LIMIT = 3
seen = []
TALLY = defaultdict(int)


def note(value):
    seen.append(value)
    return value


@functools.cache
def ticket(kind):
    return len(seen) + note(kind)


def zip_twice(x: int):
    pairs = zip([x, 2], [3, 4], strict=True)
    return sum(a * b for a, b in pairs) + 100 * len(list(pairs))


def generator_twice(x: int):
    large = (v for v in (x, 5, 7) if v > 3)
    return len(list(large)) + 10 * sum(large)


def rest_after_any(x: int):
    values = (v for v in (1, 4, 6, 9))
    return 100 * any(v > x for v in values) + sum(values)


def rest_after_in(x: int):
    values = reversed([1, 4, 6, 9])
    return 100 * (x in values) + sum(values)


def rest_after_break(x: int):
    numbered = enumerate([2, 4, 6, 8], 1)
    for _, value in numbered:
        if value > x:
            break
    return sum(index * value for index, value in numbered)


def read_in_a_branch(x: int):
    values = (2 * v for v in (1, 2, 3))
    first = max(values) if x > 4 else 0
    return first + 10 * sum(values)


def effects_in_any(x: int):
    any(note(v) > x for v in (2, 4, 6))
    all(note(v) < x for v in (1, 7))
    return len(seen)


def late_binding(x: int):
    cut = 1
    above = (v for v in (2, 5, 8) if v > cut)
    cut = x
    return len(list(above))


def truth_of_a_generator(x: int):
    return 1 if (v for v in (1, 2) if v > x) else 0


def live_view(x: int):
    table = {"a": 1}
    values = table.values()
    table["a"] = x
    return sum(values)


def order_of_keys(x: int):
    table = {}
    if x > 4:
        table["a"] = 1
    table["b"] = 2
    table["a"] = 3
    for value in table.values():
        return value
    return 0


def cached(x: int):
    return ticket(1) + ticket(1) * x + len(seen)


def key_with_effects(x: int):
    return max([1, 2], key=note) + len(seen) * x


def default_dict(x: int):
    return (TALLY["a"] if x > 4 else 0) + ("a" in TALLY)


def nan_in_a_list(x: int):
    value = float("inf") * x
    return value in [value]


FOLLOWED = [
    zip_twice, generator_twice, rest_after_any, rest_after_in, rest_after_break, read_in_a_branch,
    effects_in_any, late_binding, truth_of_a_generator, live_view, cached, nan_in_a_list,
    key_with_effects, default_dict,
]  # fmt: skip


def fresh(function, x):
    try:
        return function(x)
    finally:
        seen.clear(), TALLY.clear(), ticket.cache_clear()


@pytest.mark.parametrize(
    "function",
    [*FOLLOWED, order_of_keys],
    ids=lambda function: function.__name__,
)
def test_the_answers_are_those_of_cpython(function):
    expected = [fresh(function, x) for x in range(10)]
    exactly = " or ".join(f"(x == {x} and result == {value})" for x, value in enumerate(expected))
    edges, always = answers(
        function,
        {"x": 0},
        question("boundary", vary="x", assume="0 <= x <= 9"),
        question("would", exactly, "x", "0 <= x <= 9"),
    )
    assert always.answer == "yes"
    assert edges.answer != "unknown" and (not edges.runs) == (function in FOLLOWED)
    assert [r.decision for r in edges.regions for _ in range(r.low, r.high + 1)] == expected
    assert not seen and not TALLY


def doubled(x: int):
    return abs(x) * 2


def test_a_formula_that_disagrees_with_a_run_proves_nothing(monkeypatch):
    asked = [
        question("would", "result % 2 == 0", "x"),
        question("boundary", "result % 2 == 0", "x"),
        question("why", "result % 2 == 0"),
    ]
    assert verdicts(doubled, {"x": 3}, *asked) == ["yes", "no", "yes"]
    monkeypatch.setitem(library.RULES, abs, lambda flow, x: x)
    for answer in answers(doubled, {"x": 3}, *asked):
        assert answer.answer == "unknown" and "disagrees with a run" in answer.reason
        assert answer.kind == "why" or answer.replayed is None


def test_the_logged_run_is_checked_even_where_it_is_not_assumed(monkeypatch):
    encode = PythonSubject.encode

    def wrong_on_constants(self, inputs, *rest):
        found = encode(self, inputs, *rest)
        return (
            replace(found, outputs={"other": found.outputs["result"]})
            if inputs["x"].is_constant
            else found
        )

    monkeypatch.setattr(PythonSubject, "encode", wrong_on_constants)
    assert verdicts(doubled, {"x": 3}, question("would", "result > 9", "x", "x > 5")) == ["unknown"]


def test_a_rule_whose_formula_disagrees_with_a_run_is_not_fair(monkeypatch, tmp_path):
    def rule(sex: int, income: int):
        return abs(income) * 2 + sex > 901

    schema = """features = [
      { name = "sex", type = "integer", min = 0, max = 1 },
      { name = "income", type = "integer", min = -999, max = 999 },
    ]"""
    asked = {"protected": "sex", "schema": write(tmp_path, "s.toml", schema), "seconds": 2}
    assert butfor.prove(rule, **asked).verdict == "fair"
    monkeypatch.setitem(library.RULES, abs, lambda flow, x: x)
    result = butfor.prove(rule, **asked)
    assert result.verdict == "unknown" and "disagrees with a run" in result.obstacle


class Clock:
    read = os.times


def bare(x: int):
    return os.path.exists("no such file") and x > 0  # noqa: PTH110


def within_with(x: int):
    with nullcontext():
        return os.path.exists("no such file") and x > 0  # noqa: PTH110


def within_finally(x: int):
    try:
        return Clock.read()[0] < 0
    finally:
        x += 1


def within_map(x: int):
    with nullcontext():
        return any(map(os.getenv, ["no such name"]))


def over_a_set(x: int):
    for name in {"a", "b"}:
        return name == "c"
    return False


def harmless_with(x: int):
    with nullcontext():
        return sorted({"a": x}.values())[0] > 99


@pytest.mark.parametrize("function", [bare, within_with, within_finally, within_map, over_a_set])
def test_runs_that_may_differ_next_time_are_no_proof(function):
    asked = question("might", "result", "x", "0 <= x <= 9")
    assert verdicts(function, {"x": 1}, asked) == ["unknown"]
    assert verdicts(harmless_with, {"x": 1}, asked) == ["no"]


def test_what_the_process_does_when_it_collects_garbage_is_no_part_of_a_run(tmp_path):
    source = """
        def f(x: int):
            cycles = [[] for _ in range(2_000 if x else 101_000)]
            return len(cycles) < len(str(x))
    """
    path, times = write(tmp_path, "litter.py", source), []

    def timer(*_):
        times.append(os.times())

    gc.callbacks.append(timer)  # as Hypothesis and Dask do
    try:
        assert verdicts(path, {"x": 1}, question("did", "result")) == ["no"]
        assert verdicts(path, {"x": 0}, question("did", "result")) == ["no"]
    finally:
        gc.callbacks.remove(timer)
    assert times and gc.isenabled()


def test_one_run_that_reads_a_file_answers_did_but_proves_nothing():
    asked = question("did", "result"), question("might", "result")
    assert verdicts(within_with, {"x": 1}, *asked) == ["no", "unknown"]


def test_state_anywhere_in_the_users_modules_is_put_back_after_each_run(tmp_path):
    write(tmp_path, "store.py", "import collections\nqueue = collections.deque()\ncount = 0")
    path = write(
        tmp_path,
        "leaky.py",
        """
        import store

        class ActionContext:
            served = 0

        def f(x: int, memory=[]):
            memory.append(x)
            store.queue.append(x)
            store.count += 1
            ActionContext.served += 1
            return len(memory) + len(store.queue) + store.count + ActionContext.served
    """,
    )
    assert verdicts(path, {"x": 0}, *[question("did", "result == 4")] * 3) == ["yes"] * 3


@pytest.mark.parametrize("is_model", [False, True])
def test_each_case_has_its_own_modules(tmp_path, monkeypatch, is_model):
    monkeypatch.setitem(sys.modules, "limits", os)  # one that the session already has
    for name, limit in (("a", 10), ("b", 20)):
        (folder := tmp_path / name).mkdir()
        write(folder, "limits.py", f"MOST = {limit}")
        write(folder, "late.py", f"MORE = {limit}")
        given, age = ("rows", "rows.age") if is_model else ("age: int", "age")
        rule = f"def f({given}):\n import late\n return {age} > limits.MOST + late.MORE"
        write(folder, "rule.py", f"import limits\n{rule}")
        write(
            folder, "s.toml", 'features = [{ name = "age", type = "integer", min = 0, max = 50 }]'
        )
        schema = 'schema = "s.toml"' * is_model
        asked = '[[questions]]\nkind = "boundary"\nvary = "age"'
        write(folder, "case.toml", f'subject = "rule.py"\nentry = "f"\n{schema}\n{asked}')
    path = list(sys.path)
    result = butfor.ask(tmp_path, trust=True)
    assert [answer.boundaries for answer in result.answers] == [(21,), (41,)]
    assert "limits.py" in result.cases[0].files
    assert (sys.modules["limits"], "late" in sys.modules, sys.path) == (os, False, path)


def teen(age):
    return 19 < age < 20


def indexed(age, rank):
    return [False, True][rank] and 19 < age < 20


def adult(age):
    return age >= 18


def over_limit(x: int):
    return 3 < LIMIT < 4 and x > 0


@pytest.mark.parametrize(
    ("function", "facts", "asked", "answer"),
    [
        (teen, {"age": 30}, question("might", "result", "age"), "unknown"),
        (teen, {"age": 30}, question("boundary", vary="age"), "unknown"),
        (teen, {"age": 30}, question("why"), "unknown"),
        (teen, {"age": 30}, question("might", "result", "age", "age % 1 == 0"), "no"),
        (teen, {"age": 30.0}, question("might", "result", "age"), "yes"),
        (adult, {"age": 30}, question("might", "19 < age < 20", "age"), "unknown"),
        (adult, {"age": 30}, question("might", "result", "age", "19 < age < 20"), "unknown"),
        (adult, {"age": 30}, question("would", "result", "age", "age >= 18"), "yes"),
        (adult, {"age": 30}, question("boundary", vary="age"), "yes"),
        (indexed, {"age": 30, "rank": 0}, question("might", "result", ["age", "rank"]), "unknown"),
        (over_limit, {"x": 1}, question("might", "result", "LIMIT"), "unknown"),
    ],
)
def test_a_number_of_no_stated_type_is_not_proved_whole(function, facts, asked, answer):
    (found,) = answers(function, facts, asked)
    assert found.answer == answer
    assert answer != "unknown" or "whole numbers only" in found.reason


def test_an_unknown_boundary_does_not_claim_to_have_been_replayed():
    def rule(x: int):
        return x > 3 and os.getpid() > 0

    result = butfor.ask(rule, question("boundary", vary="x"), facts={"x": 0})
    assert result.answers[0].answer == "unknown" and result.answers[0].regions
    assert "Replayed" not in str(result) + result.to_html()
