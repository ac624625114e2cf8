"""The statistical bound, the enumerated domain, and the audit that ends once it has its answer."""

import json
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import butfor
from butfor._core.fairness import plans, sampling
from butfor._core.fairness.pipeline import Stage, run
from butfor._core.fairness.provers import BranchAndBound, Outcome
from butfor._core.loading.load import load
from butfor._core.report import render
from butfor._core.results.result import checksums
from butfor._core.runtime.context import open_context

SEX = {"name": "sex", "type": "category", "values": [0, 1]}
INCOME = {"name": "income", "type": "real", "min": 0, "max": 100}
LARGE = {"features": [SEX, INCOME], "decision": {"classes": [0, 1]}}
RULE = "def lender(people):\n    return (people.income + 2 * people.sex > 50).astype(int)\n"


def lender(people):
    return (people.income + 2 * people.sex > 50).astype(int)


def linear(**weights):
    """Approve where the weighted sum is above 50."""
    model = LogisticRegression().fit(
        pd.DataFrame(np.eye(2, len(weights)), columns=[*weights]), [0, 1]
    )
    model.coef_, model.intercept_ = np.array([[*weights.values()]], float), np.array([-50.0])
    return model


def verified(path, document, **more):
    path.write_text(json.dumps(document | {"checksums": checksums(document)}))
    return butfor.verify(path, seconds=2, **more)


def test_a_black_box_is_sampled_until_its_rate_is_known_to_half_a_point():
    result = butfor.audit(lender, schema=LARGE, protected="sex")
    rate, bound = result.rate, result.rate.statistical
    assert bound.lower < 0.02 < bound.upper <= bound.lower + 0.005
    assert (bound.risk, rate.lower, rate.upper) == (1e-9, 0, 1)
    assert rate.samples < 1_000_000
    assert "statistically (risk 1 in a billion)" in str(result)


def test_a_tiny_bound_is_no_proof_and_passes_no_gate(small_samples):
    def blind(people):
        return (people.income > 50).astype(int)

    result = butfor.audit(blind, schema=LARGE, protected="sex", max_rate=0.1, boxes=0)
    assert result.rate.statistical.upper < 0.01
    assert (result.verdict, result.status) == ("unknown", 3)


def test_on_a_grid_only_the_lower_end_is_a_bound(small_samples):
    rate = butfor.audit(lender, schema=LARGE, protected="income", boxes=0).rate
    assert rate.statistical.lower > 0.7
    banded = butfor.audit(
        lambda people: (abs(people.income - 50.5) < 0.1).astype(int),
        schema=LARGE, protected="income", boxes=0,
    )  # fmt: skip
    assert (banded.rate.found, banded.rate.statistical.upper) == (0, 1)  # and everybody has one


def test_a_noisy_model_has_no_bound(small_samples):
    rng = np.random.default_rng(0)
    result = butfor.audit(lambda p: rng.integers(2, size=len(p)), schema=LARGE, protected="sex")
    assert result.noisy
    assert result.rate.statistical is None


def test_noise_that_is_too_rare_for_the_probe_is_found_in_the_flips():
    rng = np.random.default_rng(0)

    def wavers(people):  # for so few that the probe and the table's witnesses miss them
        return lender(people) ^ ((people.income < 1) & (rng.random(len(people)) < 0.5))

    table = pd.DataFrame({"sex": [0, 1] * 50, "income": np.linspace(48.1, 49.9, 100)})
    result = butfor.audit(wavers, schema=LARGE, data=table, protected="sex")
    assert (result.verdict, result.noisy, result.rate.statistical) == ("unfair", True, None)


@pytest.mark.parametrize("risk", [0, 1, -0.5, "small", float("nan")])
def test_a_risk_that_is_no_chance_is_refused(risk):
    with pytest.raises(butfor.InputError, match="`risk` must be above 0 and below 1"):
        butfor.audit(lender, schema=LARGE, protected="sex", risk=risk)


@pytest.mark.parametrize("where", [None, "years > 3 or sex == 1", "income + years < 53"])
def test_a_small_domain_is_counted_and_not_sampled(where):
    def rule(people):
        return (people.income + people.years.fillna(7) * people.sex > 50).astype(int)

    years = {"name": "years", "type": "integer", "min": 0, "max": 5, "missing": True}
    schema = {"features": [SEX, INCOME | {"type": "integer"}, years]}
    values = product([0, 1], range(101), [*range(6), np.nan])
    everybody = pd.DataFrame(values, columns=["sex", "income", "years"])
    everybody = everybody.query(where) if where else everybody
    decided = rule(everybody).groupby([everybody.income, everybody.years], dropna=False)
    flipped = int((decided.transform("nunique") > 1).sum())
    rate = butfor.audit(rule, schema=schema, protected="sex", where=where).rate
    assert (rate.enumerated, rate.samples, rate.found) == (True, len(everybody), flipped)
    assert rate.statistical.lower == rate.statistical.upper == flipped / len(everybody)


def test_a_black_box_that_remembers_its_answers_is_not_called_fair():
    answered = {}

    def cached(people):  # whoever asks first sets the answer, so a second call never differs
        pairs = zip(people.income, lender(people), strict=True)
        return np.array([answered.setdefault(income, own) for income, own in pairs])

    schema = {"features": [SEX, INCOME | {"type": "integer"}]}
    result = butfor.audit(cached, schema=schema, protected="sex", max_rate=0)
    assert (result.rate.enumerated, result.rate.found) == (True, 0)
    assert (result.verdict, result.rate.upper, result.status) == ("unknown", 1, 3)


@pytest.mark.parametrize("kind", ["real", "integer"])
def test_verify_works_the_bound_out_and_tests_it(tmp_path, kind, small_samples):
    (tmp_path / "rule.py").write_text(RULE)
    schema = LARGE | {"features": [SEX, INCOME | {"type": kind}]}
    model, path = f"{tmp_path / 'rule.py'}:lender", tmp_path / "report.json"
    honest = json.loads(butfor.audit(model, schema=schema, protected="sex", boxes=0).to_json())
    assert verified(path, honest, trust=True).passed
    bound = honest["rate"]["statistical"]
    for edit in ({"upper": bound["upper"] * 0.99}, {"risk": 1e-12}):
        narrower = honest | {"rate": honest["rate"] | {"statistical": bound | edit}}
        assert verified(path, narrower, trust=True).status == 1
    # These figures agree with each other, but are those of another model.
    other = butfor.audit(
        lambda p: lender(p.assign(sex=p.sex / 10)), schema=schema, protected="sex", boxes=0
    )
    borrowed = honest | {"rate": other.rate.model_dump(mode="json")}
    assert verified(path, borrowed, trust=True).status == 1


@pytest.mark.parametrize("where", [None, "income <= 80"])
def test_a_sample_of_the_open_boxes_is_tighter_and_still_right(where, small_samples):
    people = pd.DataFrame(np.indices((2, 100, 40, 40)).reshape(4, -1).T)
    people.columns = ["sex", "income", "years", "savings"]
    some = people.sample(5_000, random_state=0)
    model = XGBClassifier(n_estimators=30).fit(some, 1 * (some @ [1.5, 1, 1, 1] > 90))
    flipped = np.ptp(model.predict(people).reshape(2, -1), axis=0)
    truth = flipped[people.income[: len(flipped)] <= (80 if where else 100)].mean()
    problem = load(model, schema=butfor.schema(people), protected="sex", where=where)
    plan = [Stage(sampling.sample), Stage(BranchAndBound()), Stage(sampling.sample_open_boxes)]
    with open_context(seconds=None, boxes=1_000, workers=1) as context:
        findings = run(problem, plan, context)
    boxes = findings.open_boxes
    estimate = boxes.settled[0] + boxes.share * boxes.found / boxes.samples
    assert estimate == pytest.approx(truth, rel=0.15) and boxes.found
    # Loosen the certified bounds, which would otherwise decide.
    history = findings.certified.history
    findings.outcomes[BranchAndBound] = Outcome(history=history)
    tighter = findings.rate.statistical
    findings.open_boxes = None
    whole = findings.rate.statistical
    assert tighter.lower < truth < tighter.upper
    assert tighter.upper - tighter.lower < 0.6 * (whole.upper - whole.lower)


def test_a_sample_that_rules_out_the_certified_bounds_withdraws_them(small_samples):
    problem = load(linear(sex=2, income=1), schema=LARGE, protected="sex")
    with open_context(seconds=None, workers=1) as context:
        findings = run(problem, [Stage(sampling.sample)], context)
    findings.outcomes[BranchAndBound] = Outcome(0.0, 0.001)
    assert findings.rate.upper == 1
    assert findings.rate.statistical.lower < 0.02 < findings.rate.statistical.upper


@pytest.mark.parametrize(("limit", "status"), [(0.021, 0), (0.019, 1)])
def test_a_gate_on_the_rate_is_certified_and_then_the_audit_ends(limit, status, monkeypatch):
    monkeypatch.setattr(plans, "AUDIT_SECONDS", 600.0)
    debt = INCOME | {"name": "debt", "max": 10}
    model, schema = linear(sex=2, income=1, debt=1), {"features": [SEX, INCOME, debt]}
    result = butfor.audit(model, schema=schema, protected="sex", max_rate=limit)
    assert result.status == status
    assert result.rate.lower <= result.rate.statistical.lower <= 0.02 <= result.rate.upper
    assert any("Give `seconds`" in note for note in result.notes)


def test_what_is_known_is_shown_before_the_end_but_no_proof_is(small_samples):
    def shown(model):
        seen, table = [], pd.DataFrame({"sex": [0, 1] * 50, "income": np.arange(100) + 0.5})

        def progress(update):
            if update.so_far:
                console = render.Console(record=True, width=100)
                console.print(render.so_far(update.so_far()))
                seen.append((update.stage, console.export_text()))

        butfor.audit(model, data=table, protected="sex", progress=progress)
        return seen

    sampling_began = next(text for stage, text in shown(lender) if stage.startswith("Sampling"))
    assert "Unfair" in sampling_began
    assert "2 of 100 people" in sampling_began
    assert "In the domain" not in sampling_began
    assert all("No witness so far" in text for _, text in shown(linear(sex=0, income=1)))


def test_a_default_audit_of_boosted_trees_imports_no_compiler_and_no_solver(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((3_000, 3)) * 100, columns=["income", "debt", "rent"])
    table["sex"] = rng.integers(2, size=len(table))
    XGBClassifier().fit(table, rng.random(len(table)) < 0.5).save_model(tmp_path / "model.json")
    table.to_csv(tmp_path / "table.csv", index=False)
    script = (
        "import sys, butfor\n"
        "result = butfor.audit('model.json', data='table.csv', protected='sex', risk=0.1)\n"
        "print(result.verdict, *sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    verdict, *modules = ran.stdout.decode().split()
    assert verdict == "unfair"
    unwanted = "numba z3 highspy h5py onnx httpx jinja2 clevercsv butfor._core.programs.rule"
    assert not set(unwanted.split()).intersection(modules)
