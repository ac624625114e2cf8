"""Reasons and changes, against brute force on the model's own library."""

import csv
import io
import json
from functools import cache
from itertools import combinations, product
from math import factorial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import butfor
from butfor._core.results.result import checksums

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

VALUES = {
    "income": range(8),
    "debt": range(6),
    "years": range(5),
    "home": ["rents", "owns", "shares"],
    "sex": ["female", "male"],
}
SCHEMA = {
    "features": [
        {"name": "income", "type": "integer", "min": 0, "max": 7},
        {"name": "debt", "type": "integer", "min": 0, "max": 5, "missing": True},
        {"name": "years", "type": "integer", "min": 0, "max": 4, "moves": "up"},
        {"name": "home", "type": "category", "values": VALUES["home"], "reason": "Housing"},
        {"name": "sex", "type": "category", "values": VALUES["sex"]},
    ]
}
ESTIMATORS = {
    "xgboost": lambda: XGBClassifier(n_estimators=20, max_depth=4),
    "lightgbm": lambda: LGBMClassifier(n_estimators=20, verbose=-1),
    "forest": lambda: RandomForestClassifier(7, max_depth=6, random_state=0),
    "logistic": LogisticRegression,
    "network": lambda: MLPClassifier((8,), learning_rate_init=0.03, max_iter=60, random_state=0),
    "opaque": GaussianNB,
}


@cache
def history():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list(own), 900) for name, own in VALUES.items()})
    merit = 0.5 * table.income - 0.6 * table.debt + 0.5 * table.years + 1.2 * (table.home == "owns")
    merit += 1.5 * (table.sex == "male") + 0.15 * table.income * (table.home == "shares")
    table["debt"] = table.debt.where(rng.random(900) > 0.1)
    return table, 1 * (merit + rng.logistic(0, 0.3, 900) > 4.2)


@cache
def trained(kind):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["home", "sex"]),
        remainder="passthrough" if kind in ("xgboost", "lightgbm") else numbers,
    )
    return make_pipeline(columns, ESTIMATORS[kind]()).fit(*history())


@cache
def explained(kind, fixed=None, against="cutoff"):
    asked = {"schema": SCHEMA, "protected": "sex", "fixed": fixed, "against": against, "top": 5}
    return butfor.reasons(trained(kind), data=history()[0][:120], **asked)


def fewest_by_brute_force(model, table, fixed):
    """Return each row's least number of changed features; infinite if no change is approved."""
    domain = pd.DataFrame(
        product(*{**VALUES, "debt": [*VALUES["debt"], np.nan]}.values()), columns=list(VALUES)
    )
    approved = domain[model.predict(domain) == 1]
    sizes = []
    for _, row in table.iterrows():
        changed = (approved != row) & ~(approved.isna() & row.isna())
        allowed = ~changed[["sex", *fixed]].any(axis=1) & ~(changed.debt & approved.debt.isna())
        counts = changed[allowed & (approved.years >= row.years)].sum(axis=1)
        sizes.append(counts.min() if len(counts) else np.inf)
    return sizes


@pytest.mark.parametrize("fixed", [None, "income"])
@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.crossed
def test_each_change_is_approved_and_is_the_fewest_where_it_says_so(kind, fixed):
    model, result, table = trained(kind), explained(kind, fixed), history()[0][:120]
    refused = table[model.predict(table) == 0]
    assert [person.row - 1 for person in result.people] == refused.index.tolist()
    changed = [person for person in result.people if person.change]
    rows = pd.DataFrame([{**table.iloc[p.row - 1], **p.change} for p in changed])
    assert model.predict(rows).all()
    assert not any({"sex", fixed} & set(person.change) for person in changed)
    assert (rows.years.to_numpy() >= table.years[[p.row - 1 for p in changed]]).all()
    sizes = [len(person.change) if person.change else np.inf for person in result.people]
    least = fewest_by_brute_force(model, refused, [fixed] if fixed else [])
    claims = [person.fewest or person.impossible for person in result.people]
    assert [pair for *pair, claim in zip(sizes, least, claims, strict=True) if claim] == [
        [size, size] for size, claim in zip(least, claims, strict=True) if claim
    ]
    assert 3 in least or np.inf in least
    if kind == "opaque":
        assert claims == [size == 1 for size in sizes]
        assert np.mean(np.equal(sizes, least)) > 0.9
    else:
        assert sizes == least
        assert all(claim for claim, size in zip(claims, sizes, strict=True) if size < np.inf)


def margins(model, table):
    chances = model.predict_proba(table).astype(float)
    forest = isinstance(model[-1], RandomForestClassifier)
    return chances[:, 1] - chances[:, 0] if forest else np.log(chances[:, 1] / chances[:, 0])


def shapley(model, row, reference):
    names = list(VALUES)
    sets = [own for size in range(len(names) + 1) for own in combinations(names, size)]
    blends = pd.concat([reference.assign(**{name: row[name] for name in own}) for own in sets])
    means = margins(model, blends).reshape(len(sets), -1).mean(axis=1)
    worth = dict(zip(map(frozenset, sets), means, strict=True))
    return {
        name: sum(
            factorial(len(own)) * factorial(4 - len(own)) / 120 * (worth[own] - worth[own | {name}])
            for own in worth
            if name not in own
        )
        for name in names
    }


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "forest", "logistic", "network"])
def test_points_are_the_shapley_values_of_the_raw_columns(kind):
    result, table = explained(kind, against="everyone"), history()[0][:120]
    assert result.ranking.method == {"logistic": "additive", "network": "sampled"}.get(
        kind, "trees"
    )
    for person in result.people[:6]:
        exact = shapley(trained(kind), table.iloc[person.row - 1], table)
        for reason in person.reasons:
            slack = 1e-3 + 4 * (reason.error or 0)
            assert reason.points == pytest.approx(exact[reason.feature], abs=slack)
        if kind != "network":
            lost = sorted(
                (name for name in exact if exact[name] > max(1e-6, 0.01 * max(exact.values()))),
                key=exact.get,
            )
            assert [reason.feature for reason in person.reasons] == lost[::-1]


def points_of(table):
    home = table.home.map({"rents": 0, "owns": 30, "shares": 10})
    terms = {"income": 10 * table.income, "years": 12 * (table.years >= 2), "home": home}
    return pd.DataFrame(terms | {"debt": -8 * table.debt.fillna(3)})


def test_a_scorecard_gives_the_hand_calculation():
    table = history()[0]
    result = butfor.reasons(
        lambda rows: points_of(rows).sum(axis=1), data=table, threshold=49.5, top=2
    )
    points = points_of(table)
    total = points.sum(axis=1)
    near = points[(total > 49.5) & (total <= total[total > 49.5].nsmallest(30).max())]
    assert (result.ranking.method, result.ranking.people) == ("additive", len(near))
    for person in result.people[:100]:
        lost = (near.mean() - points.iloc[person.row - 1]).sort_values(ascending=False)
        lost = lost[lost > 0.01 * lost.max()]
        expected = lost[lost >= 0.9 * lost[:2].min()].to_dict()
        assert {r.feature: r.points for r in person.reasons} == pytest.approx(expected)


def test_a_factor_that_refuses_automatically_is_given_whatever_its_rank():
    def decide(rows):
        return (points_of(rows).sum(axis=1) + 40).where(rows.years > 0, lambda s: s.clip(upper=49))

    result = butfor.reasons(decide, data=history()[0][:200], threshold=49.5, top=1)
    new = [p for p in result.people if history()[0].years[p.row - 1] == 0]
    assert all([r.feature for r in p.reasons if r.automatic] == ["years"] for p in new)
    assert any(person.reasons[0].feature != "years" for person in new)


def test_a_protected_reason_is_kept_and_raises_an_alarm():
    result = explained("logistic")
    women = [p for p in result.people if history()[0].sex[p.row - 1] == "female"]
    assert all([r.feature for r in p.reasons if r.protected] == ["sex"] for p in women)
    assert [(alarm.feature, alarm.people) for alarm in result.alarms] == [("sex", len(women))]
    assert str(result).startswith("Alarm: sex is among the reasons")
    female, male = result.groups
    assert (female.refused, female.cost > male.cost) == (len(women), True)
    assert female.cost == pytest.approx(np.mean([p.cost for p in women if p.change]))


def test_a_change_is_round_and_works_as_printed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"ltv": rng.uniform(0.5, 1.2, 300), "income": rng.uniform(1e4, 9e4, 300)})
    good = (table.ltv < 0.8713) & (table.income > 31_234)
    for model in (
        XGBClassifier(n_estimators=10),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ):
        people = butfor.reasons(model.fit(table, 1 * good), data=table).people
        rows = pd.DataFrame([{**table.iloc[p.row - 1], **p.change} for p in people])
        assert model.predict(rows).all()
        digits = [
            len(f"{v:.15g}".replace(".", "").strip("0")) for p in people for v in p.change.values()
        ]
        assert np.quantile(digits, 0.9) <= 4


def test_the_reasons_come_as_a_frame_under_the_users_index():
    table = history()[0][:120].rename(index="applicant {}".format)
    frame = explained("logistic").to_frame(table.index)
    assert frame.index.tolist() == table.index[trained("logistic").predict(table) == 0].tolist()
    assert "Housing" in set(frame.reason_3)


def test_a_change_keeps_to_the_constraints():
    schema, table = {**SCHEMA, "constraints": ["income <= 3 + years"]}, history()[0][:120]
    table = table[table.income <= 3 + table.years].reset_index(drop=True)
    for kind in ("xgboost", "logistic"):
        people = butfor.reasons(trained(kind), data=table, schema=schema).people
        rows = pd.DataFrame([{**table.iloc[p.row - 1], **p.change} for p in people if p.change])
        assert (rows.income <= 3 + rows.years).all() and len(rows) > 0.9 * len(people)


def test_a_model_that_gives_only_decisions_gets_reasons_and_changes():
    def decide(rows):
        return np.where((rows.income >= 5) & (rows.home == "owns"), "approved", "denied")

    table = history()[0][:100]
    for person in butfor.reasons(decide, data=table).people:
        row = table.iloc[person.row - 1]
        lacks = {"income": 5} if row.income < 5 else {}
        lacks |= {"home": "owns"} if row.home != "owns" else {}
        assert ({r.feature for r in person.reasons}, person.change) == (set(lacks), lacks)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, labels = history()
    table = table.drop(columns="home").assign(sex=1 * (table.sex == "male"))
    XGBClassifier(n_estimators=10).fit(table, labels).save_model("model.json")
    table[:60].to_csv("people.csv", index=False)
    return "reasons", "model.json", "--data", "people.csv"


def test_the_command_writes_the_users_words_as_text(files, cli):
    words = "=1+1 <b>Income</b>"
    outputs = ("--csv", "out.csv", "--html", "out.html", "--json", "out.json")
    run = cli(*files, "--protected", "sex", "--wording", f"Income={words}", *outputs)
    with open("out.csv", encoding="utf-8-sig") as file, open("out.html") as page:  # noqa: PTH123
        lines, html = list(csv.DictReader(io.StringIO(file.read()))), page.read()
    assert run.status == 0
    assert {line["reason_1"] for line in lines if line["feature_1"] == "income"} == {f"'{words}"}
    assert "&lt;b&gt;Income" in html and "<b>Income" not in html
    assert cli("verify", "out.json").status == 0


def test_verify_finds_a_change_that_is_not_the_fewest(files, cli, tmp_path):
    document = json.loads(cli(*files, "--json", "-").out)
    person = next(p for p in document["people"] if list(p["change"] or ()) == ["income"])
    person["change"]["years"] = 4
    document["checksums"] = checksums(document)
    (tmp_path / "out.json").write_text(json.dumps(document))
    failed = {
        check.claim for check in butfor.verify("out.json").checks if check.outcome == "failed"
    }
    assert "proofs" in failed


def test_no_time_gives_an_unfinished_result(files, cli):
    run = cli(*files, "--seconds", 0)
    assert (run.status, run.out.startswith("Unfinished: 0 of")) == (3, True)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--fixed", "incme"), "no feature 'incme' to keep fixed. Did you mean 'income'"),
        (("--wording", "income"), "must be a feature and words"),
        (("--against", "best"), "'cutoff' or 'everyone'"),
        (("--threshold", 1), "nobody is approved"),
    ],
)
def test_bad_input_is_refused_with_its_cause(files, cli, more, message):
    run = cli(*files, *more)
    assert (run.status, message in run.err) == (2, True), run.err


def test_ask_names_no_feature_that_the_model_does_not_read():
    table = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 1.2, (300, 2)), columns=["ltv", "x"])
    model = XGBClassifier(n_estimators=2).fit(table.assign(x=1.0), 1 * (table.ltv < 0.97))
    questions = [
        {"name": "way out", "kind": "might", "vary": ["x", "ltv"], "outcome": "result == 1"},
        {"name": "cause", "kind": "why"},
    ]
    facts, schema = {"ltv": 1.05, "x": 0.7}, butfor.schema(table)
    might, why = butfor.ask(model, questions, facts=facts, schema=schema).answers
    assert (might.answer, might.scenario["x"], len(str(might.scenario["ltv"])) <= 5) == (
        "yes",
        0.7,
        True,
    )
    assert model.predict(pd.DataFrame([might.scenario])[["ltv", "x"]])[0] == 1
    assert list(why.forcing) == ["ltv"]
