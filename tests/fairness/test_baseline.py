import numpy as np
import pandas as pd
import pytest

import butfor
from butfor.testing import assert_audit

PEOPLE = pd.DataFrame(
    [(sex, income) for sex in ("female", "male") for income in range(100)],
    columns=["sex", "income"],
)
ASKED = {"data": PEOPLE, "protected": "sex"}

pytestmark = pytest.mark.usefixtures("small_samples")


def lender(bonus):
    return lambda p: np.where(p.income + bonus * (p.sex == "male") >= 60, "approve", "deny")


@pytest.fixture
def baseline(tmp_path):
    (tmp_path / "old.json").write_text(butfor.audit(lender(10), **ASKED).to_json(), "utf-8")
    return tmp_path / "old.json"


@pytest.mark.parametrize(
    ("bonus", "trends", "outcome"),
    [
        (5, ["better"] * 3, "passed"),
        (10, ["same"] * 3, "passed"),
        (20, ["worse"] * 3, "failed"),
    ],
)
def test_each_figure_is_compared_and_can_be_gated(baseline, bonus, trends, outcome):
    result = butfor.audit(lender(bonus), **ASKED, baseline=baseline, max_worse=0, seed=1)
    flipped, ratio, _ = changes = result.baseline.changes
    assert [change.trend for change in changes] == trends
    assert (flipped.before, flipped.after) == (0.1, bonus / 100)
    assert (ratio.before, ratio.after) == pytest.approx((40 / 50, 40 / (40 + bonus)))
    assert result.gates[0].outcome == outcome
    assert "Against the earlier audit" in result.to_html()
    assert f"10% → {bonus}%" in str(result)


def test_a_baseline_must_answer_the_same_question(baseline):
    with pytest.raises(butfor.InputError, match="is an audit of 'sex'"):
        butfor.audit(lender(1), data=PEOPLE, protected="income", baseline=baseline)
    wider = pd.concat([PEOPLE, PEOPLE.assign(income=PEOPLE.income + 100)])
    result = butfor.audit(lender(10), data=wider, protected="sex", baseline=baseline)
    assert [change.figure for change in result.baseline.changes] == ["flipped", "ratio"]
    assert "The domain differs" in result.baseline.obstacles[-1]


def test_the_pytest_helper_passes_only_on_passed_gates_or_a_proof(baseline):
    assert assert_audit(lender(5), **ASKED, baseline=baseline, max_worse=0).verdict == "unfair"
    for model, gates in ((5, {"max_flipped": 0.01}), (5, {"max_rate": 0.5}), (0, {})):
        with pytest.raises(AssertionError, match="In your data"):
            assert_audit(lender(model), **ASKED, **gates)


def scored(approved):
    """Groups of 3,000, 3,000 and 20, whose scores put these shares of them above one half."""
    rows = [
        (race, 0.9 if n < share * size else 0.1 + 0.3 * (n % 2))
        for race, size, share in zip(("ann", "bo", "cy"), (3000, 3000, 20), approved, strict=True)
        for n in range(size)
    ]
    people = pd.DataFrame(rows, columns=["race", "score"])
    return {"model": lambda p: p.score, "data": people, "protected": "race", "boxes": 0}


def test_a_small_group_does_not_hide_the_fall_of_a_large_one():
    old = butfor.audit(**scored([0.8, 0.8, 0.4]))
    result = butfor.audit(**scored([0.8, 0.42, 0.4]), baseline=old, max_worse=0)
    (gate,) = result.gates
    assert (gate.outcome, gate.lower) == ("failed", pytest.approx(1 - 0.42 / 0.8))
    assert [(group.name, group.rows) for group in gate.groups] == [("bo", 3000)]


@pytest.mark.parametrize(
    ("approved", "change", "cause"),
    [
        ([1, 1, 1], {}, "The share approved went from 69.9% to 100.0%"),
        ([0.8, 0.6, 0.4], {"threshold": 0.45}, "The threshold is 0.45"),
        ([0.8, 0.6, 0.4], {"favorable": 0}, "The favorable class is 0"),
        ([0.8, 0.6, 0.4], {"bands": {"score": [0.5]}}, "The domain differs"),
    ],
)
def test_a_comparison_that_is_not_like_for_like_is_named_and_undecided(approved, change, cause):
    old = butfor.audit(**scored([0.8, 0.6, 0.4]))
    result = butfor.audit(**scored(approved), **change, baseline=old, max_worse=0)
    assert (result.gates[0].outcome, result.status) == ("undecided", 3)
    assert cause in " ".join(result.gates[0].reasons)
    assert "better" not in {change.trend for change in result.baseline.changes}


def test_a_baseline_holds_no_persons_row(cli, tmp_path):
    people = PEOPLE.assign(income=PEOPLE.income + 7654000, name=[f"Name{n}" for n in range(200)])
    people.to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "m.py").write_text(
        "def f(p): return (p.income + 9 * (p.sex == 'male') > 7654050) * 1"
    )
    audit = (
        "audit",
        f"{tmp_path / 'm.py'}:f",
        "--data",
        tmp_path / "people.csv",
        "--protected",
        "sex",
    )
    saved = tmp_path / "baseline.json"
    assert cli(*audit, "--boxes", 0, "--save-baseline", saved).status == 0
    assert "Name" not in saved.read_text() and "76540" not in saved.read_text()
    assert cli(*audit, "--boxes", 0, "--baseline", saved, "--max-worse", 0).status == 0
