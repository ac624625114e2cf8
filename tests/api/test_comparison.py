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


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.rates._CALLS", 40_000)
    monkeypatch.setattr("butfor._core.fairness.auditing.gap._WALKS", 100)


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
        (10, ["same", "same", "unclear"], "passed"),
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
    assert len(result.baseline.notes) == 2


def test_the_pytest_helper_passes_only_on_passed_gates_or_a_proof(baseline):
    assert assert_audit(lender(5), **ASKED, baseline=baseline, max_worse=0).verdict == "unfair"
    for model, gates in ((5, {"max_flipped": 0.01}), (5, {"max_rate": 0.5}), (0, {})):
        with pytest.raises(AssertionError, match="In your data"):
            assert_audit(lender(model), **ASKED, **gates)
