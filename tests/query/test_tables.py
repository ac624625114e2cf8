"""One question about many logged decisions."""

import json
import math

import pandas as pd
import pytest

import butfor
from butfor._core.space.rounding import round_numbers
from tests.programs.subjects import question, write
from tests.query.test_reports import verified

RULE = """
    def f(income, debt, state):
        return debt / income < (0.3 if state == "NY" else 0.4)
"""
LOG = "id,income,debt,state\n=A,1000,350.5,NY\nB,1000,350,TX\nC,500,900,WA\nD,2000,0,NY\n"
CASE = """
    subject = "rule.py"
    entry = "f"
    log = "log.csv"
    questions = [
      { name = "granted", kind = "did", outcome = "result" },
      { kind = "might", vary = "debt", assume = "debt >= 250", outcome = "result" },
    ]
"""


def test_a_log_with_no_row_chosen_gives_a_table_of_answers(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    for name, text in (("rule.py", RULE), ("log.csv", LOG), ("case.toml", CASE)):
        write(tmp_path, name, text)
    run = cli("ask", "case.toml", "--trust", "--json", "out.json", "--csv", "out.csv")
    report, table = json.loads((tmp_path / "out.json").read_text()), pd.read_csv("out.csv")
    assert run.status == 0 and "Of 4 rows: yes for 3 (75%), no for 1 (25%)." in run.out
    assert list(table.answer) == ["no", "yes", "no", "yes", "yes", "yes", "no", "yes"]
    assert (list(table.row), table["scenario.debt"][4]) == ([1, 2, 3, 4] * 2, 299.9)
    assert [(x["name"], x["yes"]) for x in report["shares"]] == [
        ("granted", 0.5),
        ("question 2", 0.75),
    ]
    assert verified(report).status == 0
    assert verified({**report, "shares": report["shares"][::-1]}).status == 1
    report["answers"][0]["facts"]["debt"] = 351.0
    assert verified(report).status == 1


def test_the_facts_can_be_a_data_frame():
    def rule(age: int, score: float):
        return age >= 18 and score > 0.5

    frame = pd.DataFrame({"age": [17, 30, 40], "score": [0.9, 0.1, 0.7], "name": list("abc")})
    result = butfor.ask(rule, question("boundary", vary="age"), facts=frame)
    assert list(result.to_frame().answer) == ["yes", "no", "yes"]
    assert result.shares[0].no == 1 / 3 and butfor.verify(result, model=rule).status == 0
    with pytest.raises(butfor.InputError, match=r"facts, row 2: age cannot be 30\.5"):
        butfor.ask(rule, question("did", "result"), facts=frame.assign(age=[1, 30.5, 2]))


@pytest.mark.parametrize(
    ("edge", "origin", "expected"),
    [
        (0.969999998807907, 1.05, 0.969),
        (math.nextafter(30_000, math.inf), 21_000, 30_010),
        (math.nextafter(3, 0), 0, 3),
        (5e-324, -3, 0.001),
        (-2.55, 0, -2.55),
    ],
)
def test_the_first_round_number_is_just_past_the_edge(edge, origin, expected):
    assert next(round_numbers(edge, origin)) == expected
