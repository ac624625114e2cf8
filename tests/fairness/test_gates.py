"""No gate passes by accident, and no headline claims more than was shown."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import butfor
from butfor.testing import assert_audit

pytestmark = pytest.mark.usefixtures("small_samples")

PEOPLE = pd.DataFrame(
    [(sex, income) for income in range(500) for sex in ("female", "male")],
    columns=["sex", "income"],
)


def schema(most):
    sex = {"name": "sex", "type": "category", "values": ["female", "male"]}
    return {"features": [sex, {"name": "income", "type": "integer", "min": 0, "max": most}]}


def lender(people):
    above = people.income >= np.where(people.sex == "male", 300, 400)
    return np.where(above | (people.income < 20), "approve", "deny")


def outcomes(result):
    return {gate.name: gate.outcome for gate in result.gates}


def headline(result):
    return " ".join(str(result).split("\n\n")[0].split())


def blind_to_all_but(column, frame, labels):
    chosen = make_column_transformer(("passthrough", [column]))
    return make_pipeline(chosen, LogisticRegression()).fit(frame, labels)


def test_rows_outside_the_schema_leave_gates_undecided():
    asked = {"data": PEOPLE, "schema": schema(50), "protected": "sex", "boxes": 0}
    result = butfor.audit(lender, **asked, max_flipped=0.01, min_ratio=0.8)
    assert (result.data.rows, result.data.flipped, result.status) == (102, 0, 3)
    assert outcomes(result) == {"max-flipped": "undecided", "min-ratio": "undecided"}
    assert result.gates[0].reasons == ("898 of 1,000 rows were not checked.",)
    assert headline(result).startswith("Undecided: the max-flipped and min-ratio gates.")


def test_a_gate_is_decided_where_the_missed_rows_cannot_tip_it():
    asked = {"data": PEOPLE, "schema": schema(498), "protected": "sex", "boxes": 0}
    result = butfor.audit(lender, **asked, max_flipped=0.25, min_ratio=0.8)
    assert outcomes(result) == {"max-flipped": "passed", "min-ratio": "failed"}
    assert (result.gates[0].lower, result.gates[0].upper) == (0.2, 0.202)


def test_rows_that_the_question_excludes_are_not_missed():
    asked = {"data": PEOPLE, "protected": "sex", "where": "income <= 50", "boxes": 0}
    assert butfor.audit(lender, **asked, max_flipped=0, min_ratio=1).status == 0


def test_the_ratio_gate_names_each_group_below_it_with_its_size():
    sizes = {"a": (300, 240), "b": (300, 126), "c": (1, 0)}
    rows = [
        (race, int(n < approved)) for race, (size, approved) in sizes.items() for n in range(size)
    ]
    people = pd.DataFrame(rows, columns=["race", "score"])
    result = butfor.audit(lambda p: p.score, data=people, protected="race", min_ratio=0.8, boxes=0)
    (gate,) = result.gates
    assert [(g.name, g.rows, g.figure) for g in gate.groups] == [
        ("race c", 1, 0),
        ("race b", 300, 0.525),
    ]
    assert gate.groups[0].against.name == "race a"
    assert "race c (1 person)" in " ".join(str(result).split())


def test_a_grouping_without_a_ratio_is_not_dropped_from_the_gate():
    people = PEOPLE[PEOPLE.sex == "male"].assign(race=lambda p: p.income % 2)
    described = schema(499)
    described["features"].append({"name": "race", "type": "category", "values": [0, 1]})
    asked = {"data": people, "schema": described, "protected": "sex,race", "boxes": 0}
    assert butfor.audit(lender, **asked, min_ratio=0.8).status == 3


def test_a_failed_gate_leads_even_over_a_proof():
    people = PEOPLE.assign(income=PEOPLE.income + 200 * (PEOPLE.sex == "male"))
    model = blind_to_all_but("income", people, people.income > 400)
    result = butfor.audit(model, data=people, protected="sex", min_ratio=0.8, boxes=0)
    assert (result.verdict, result.status) == ("fair", 1)
    assert headline(result).startswith("Failed: the min-ratio gate.")
    assert '<header class="bad">' in result.to_html()


@pytest.mark.parametrize("task", [butfor.audit, butfor.prove, butfor.search])
def test_an_input_made_from_the_protected_one_stands_in_the_headline(task):
    people = PEOPLE.assign(sex_code=(PEOPLE.sex == "male") * 1)
    model = blind_to_all_but("sex_code", people, people.sex_code)
    result = task(model, data=people, protected="sex")
    assert [(u.feature, u.kind, u.source) for u in result.unvaried] == [
        ("sex_code", "derived", "sex")
    ]
    assert headline(result).endswith("while sex_code stays the same.")
    assert '<header class="good">' not in result.to_html()


def test_such_an_input_leaves_the_gates_on_flips_undecided():
    people = PEOPLE.assign(sex_code=(PEOPLE.sex == "male") * 1)
    model, asked = (
        blind_to_all_but("sex_code", people, people.sex_code),
        {"data": people, "protected": "sex"},
    )
    result = butfor.audit(model, **asked, max_flipped=0, max_rate=0, boxes=0)
    assert outcomes(result) == {"max-flipped": "undecided", "max-rate": "undecided"}
    with pytest.raises(AssertionError):
        assert_audit(model, **asked, boxes=0)


def test_a_proof_over_inferred_ranges_says_so_in_its_headline():
    def rule(sex: str, income: int) -> bool:
        return income > (1000 if sex == "female" else 600) or income < 20

    result = butfor.audit(rule, data=PEOPLE.iloc[::7], protected="sex", boxes=0)
    assert (result.verdict, result.proof) == ("fair", "solver")
    assert headline(result).endswith("within the ranges of the table's values.")


@pytest.mark.parametrize(
    ("column", "cells", "kind"),
    [
        ("applicant_id", range(7, 207), "identifier"),
        ("letter", [f"I am applicant number {n}" for n in range(200)], "text"),
    ],
)
def test_what_was_not_varied_is_named(column, cells, kind):
    people = PEOPLE[:200].assign(**{column: cells})
    log = dict(zip(people[column], (people.sex == "male") * 1, strict=True))
    asked = {"data": people, "protected": "sex", "max_flipped": 0, "boxes": 0}
    result = butfor.audit(lambda p: p[column].map(log), **asked)
    assert [(u.feature, u.kind) for u in result.unvaried] == [(column, kind)]
    assert (result.data.flipped, result.status) == (0, 3)
    assert f"while {column} stays the same" in headline(result)


def test_an_identifier_that_the_model_ignores_is_no_doubt():
    asked = {"data": PEOPLE.assign(id=range(1000)), "protected": "sex", "boxes": 0}
    assert butfor.audit(lambda p: p.income > 9, **asked).unvaried == ()


def test_a_model_that_fails_midway_loses_no_findings(cli, tmp_path):
    PEOPLE[::-1].to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "flaky.py").write_text(
        "rows = []\n"
        "def decide(people):\n"
        "    rows.append(len(people))\n"
        "    if len(rows) == 5: raise RuntimeError('the database is gone')\n"
        "    return (people.sex == 'male') * 1\n"
    )
    model, report = f"{tmp_path / 'flaky.py'}:decide", tmp_path / "report.json"
    run = cli(
        "audit", model, "--data", tmp_path / "people.csv", "--protected", "sex", "--json", report
    )
    assert (run.status, "the database is gone" in run.err) == (2, True)
    document = json.loads(report.read_text())
    assert run.out.startswith("Unfair") and document["interrupted"]
    assert document["data"]["flipped"] == document["data"]["rows"] > 0


def test_an_output_that_cannot_be_written_is_refused_before_the_run(cli, tmp_path):
    folder = "/proc" if os.path.isdir("/proc") else pytest.skip("needs a folder that takes no file")  # noqa: PTH112
    run = cli("audit", "no.py:model", "--protected", "sex", "--json", f"{folder}/report.json")
    assert (run.status, "cannot be written" in run.err) == (2, True)


def test_the_findings_are_shown_although_the_disk_is_full(cli, tmp_path):
    if not os.path.exists("/dev/full"):  # noqa: PTH110
        pytest.skip("needs /dev/full")
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "m.py").write_text("def decide(people): return (people.sex == 'male') * 1\n")
    asked = "--data", tmp_path / "people.csv", "--protected", "sex", "--boxes", 0
    outputs = "--json", "/dev/full", "--html", tmp_path / "page.html"
    run = cli("audit", f"{tmp_path / 'm.py'}:decide", *asked, *outputs)
    assert (run.status, "No space" in run.err, run.out[:6]) == (2, True, "Unfair")
    assert (tmp_path / "page.html").exists()


def test_a_value_cannot_reverse_a_line():
    people = PEOPLE.replace({"female": "fe\u202emale"})
    result = butfor.audit(lender, data=people, protected="sex", min_ratio=0.9, boxes=0)
    assert "\u202e" not in str(result) + result.to_html()
    assert "fe\\u202emale" in str(result)
