import math
from itertools import product
from random import Random

import pytest

import butfor
from butfor._core.programs.python.subject import PythonSubject
from butfor._core.programs.subject import Cause, Mention, Stop
from butfor._core.runtime.budget import Budget
from butfor._core.smt.terms import TRUE, constant, variable
from tests.programs import python_rules
from tests.programs.subjects import Formulas, answers, question, verdicts, write

INTS = [0, 1, -1, 2, 3, -7, 12, 2**53 + 1, -(2**63), 2**63 - 1]
FLOATS = [0.0, -0.0, 0.5, 2.5, -3.25, 7.0, 5e-324, 2.0**53, 1e308, math.inf, -math.inf, math.nan]


def values_of(scalar):
    if scalar.kind == "float":
        return FLOATS
    if scalar.closed or scalar.kind == "bool":
        return [scalar.at(code) for code in scalar.labels or (0, 1)]
    return [scalar.at(each) for each in (*INTS[:7] * 2, *INTS[7:])]


@pytest.mark.parametrize("function", python_rules.RULES, ids=lambda each: each.__name__)
def test_formulas_equal_the_real_function(function):
    subject = PythonSubject(function, {"xs[2]": Mention()})
    free = {
        n: variable(n, each.type.sort) for n, each in subject.inputs.items() if each.initial is None
    }
    formulas, random, compared = Formulas(subject.encode(free, TRUE, (), Budget(60))), Random(0), 0
    for _ in range(150):
        point = {term: random.choice(values_of(subject.inputs[n].type)) for n, term in free.items()}
        found = formulas.at(point)
        if isinstance(found, Stop) and found.cause is Cause.LIMIT:
            continue
        run = subject.run({n: constant(point[v], v.sort) for n, v in free.items()}, (), Budget(60))
        if isinstance(found, Stop):
            assert list(map(str, run.stops)) == [str(found)], point
        else:
            real = {name: run.outputs[name].plain for name in found}
            assert found and all(map(same, found.values(), real.values())), (point, found, real)
        compared += 1
    assert compared > 75


def same(a, b):
    return repr(a) == repr(b) if type(a) is type(b) else a == b or (a is None and b != b)


def test_answers_about_a_rule_over_a_dataclass_equal_brute_force():
    rule, kinds = python_rules.loan, python_rules.Housing
    people = [
        python_rules.Applicant(age, housing, 30_000.0, late)
        for age, housing, late in product(range(18, 40), kinds, (False, True))
    ]
    seen = {rule(each) for each in people}
    facts = {"who": people[0]}
    for decision in python_rules.Decision:
        vary = ["who.age", "who.housing", "who.late"]
        (found,) = answers(
            rule, facts, question("might", f"result == {decision.name}", vary, "18 <= who.age < 40")
        )
        assert (found.answer == "yes") == (decision in seen)
    assert len(seen) == 2


def test_state_in_globals_and_in_an_object_is_read_after_the_call_and_never_leaks(tmp_path):
    path = write(
        tmp_path,
        "gate.py",
        """
        LIMIT = 3
        settings = {"fee": 1.5}
        history = []

        class Gate:
            def __init__(self):
                self.opened = 0

            def admit(self, size, note="none"):
                global LIMIT
                history.append(size)
                if size * settings["fee"] > LIMIT or len(history) > 1:
                    return "refuse"
                self.opened += 1
                LIMIT -= 1
                return "admit" if note != "vip" else "escort"
    """,
    )
    assert verdicts(
        path, {"size": 2, "opened": 4},
        question("did", "result == 'admit' and opened == 5 and LIMIT == 2"),
        question("did", "result == 'admit' and before.LIMIT == 3"),
        question("would", "opened == 4", "settings.fee", "settings.fee > 1.5"),
        question("might", "result == 'escort'", "note"),
        entry="Gate.admit",
    ) == ["yes"] * 4  # fmt: skip


def test_thirty_ifs_in_python_are_merged(tmp_path):
    tests = "".join(f"    if x[{i}] > {i}:\n        score += 1\n" for i in range(30))
    path = write(
        tmp_path, "ifs.py", f"def f(x: list[int]):\n    score = 0\n{tests}    return score\n"
    )
    (found,) = answers(path, {"x": [0] * 30}, question("would", "0 <= result <= 30", "x"))
    assert (found.answer, found.paths) == ("yes", 2**30)


def test_what_python_cannot_decide_is_unknown_with_its_line(tmp_path):
    path = write(
        tmp_path,
        "odd.py",
        """
        import time

        def f(mode: int, x: int):
            if mode == 0:
                return x > 3 and time.time() < 0
            if mode == 1:
                while x > 3:
                    pass
            return 10 // x == 99
    """,
    )
    clock, endless, crash = (
        answers(
            path,
            {"mode": mode},
            question("would", "not result", "x", "mode == 2 or x > 0"),
            seconds=1 if mode == 1 else None,
        )[0]
        for mode in range(3)
    )
    assert (clock.answer, clock.reason) == (
        "unknown",
        "odd.py:5: it uses the clock, so another run may differ",
    )
    assert endless.answer == "unknown"
    assert endless.reason.startswith(("odd.py:7: this loop", "odd.py:8: this loop"))
    assert (crash.answer, crash.scenario["x"]) == ("no", 0)
    assert (crash.findings[0].place, crash.findings[0].reason) == (
        "odd.py:9",
        "it raises ZeroDivisionError",
    )


def test_a_parameter_with_no_type_and_no_fact_is_refused():
    with pytest.raises(butfor.InputError, match="x has no annotation"):
        butfor.ask(lambda x: x, question("might", "result", "x"))


def by_state(state: str, loose: bool):
    return (
        state in ("CA", "NY")
        or {"TX": False}.get(state)
        or (loose and state.startswith("W") and len(state) > 9)
    )


def test_a_varied_text_is_proved_about_only_where_it_is_just_compared():
    asked = [
        question("would", "not result", "state", "state not in ['CA', 'NY']", facts={"loose": each})
        for each in (False, True)
    ]
    assert verdicts(by_state, {"state": "OR"}, *asked) == ["yes", "unknown"]
