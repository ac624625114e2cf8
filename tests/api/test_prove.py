"""`prove`, as a user meets it."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import butfor
from benchmarks import proving_models as made
from butfor._core.loading.load import load
from butfor._core.results.result import checksums
from butfor._core.space import sampling
from butfor._core.space.schema import Decision, Feature, Schema
from tests.certify import small_models as small

PEOPLE = Schema(
    features=(
        Feature(name="age", type="integer", min=18, max=80),
        Feature(name="income", type="integer", min=0, max=60),
        Feature(name="job", type="category", values=("none", "<b>clerk</b>", "chief")),
    ),
    decision=Decision(classes=("deny", "approve"), favorable="approve"),
)
EVERYBODY = PEOPLE.to_frame(small.everybody(PEOPLE))
QUICK = {"boxes": 500, "workers": 1}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 200_000)


def saved(folder, layers):
    path = folder / "model.h5"
    path.write_bytes(made.as_file([tuple(map(np.array, layer)) for layer in layers]))
    return path


def rule(frame):
    """Age never hurts."""
    points = frame.income + 10 * (frame.job == "chief") + 8 * (frame.age >= 62)
    return np.where(points > 30, "approve", "deny")


def fitted(estimator):
    steps = make_column_transformer(
        (OneHotEncoder(), ["job"]), (StandardScaler(), ["age", "income"])
    )
    rows = EVERYBODY.sample(600, random_state=0)
    return make_pipeline(steps, estimator).fit(rows, rule(rows))


def decisions(model, witness):
    return model.predict(pd.DataFrame([witness.a, witness.b])).tolist()


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        RandomForestClassifier(5, max_depth=5, random_state=0),
        HistGradientBoostingClassifier(max_iter=8, monotonic_cst=[0, 0, 0, 1, 0]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_each_kind_of_question_gets_the_answer_of_the_models_own_library(estimator):
    model = fitted(estimator)
    approved = (model.predict(EVERYBODY) == "approve").reshape(63, 61, 3)  # by age, income, job
    young, old = approved[: 62 - 18], approved[62 - 18 :]
    differs, rich = approved.any(axis=0) & ~approved.all(axis=0), approved[:, 50:]
    questions = [
        ({}, differs),
        ({"where": "income >= 50"}, differs[50:]),
        ({"one_way": "age >= 62"}, young.any(axis=0) & ~old.all(axis=0)),
        ({"one_way": "age < 62"}, old.any(axis=0) & ~young.all(axis=0)),
        ({"where": "income >= 50", "epsilon": {"income": 3}}, ~rich.all(axis=0)),
    ]
    for question, affected in questions:
        result = butfor.prove(model, protected="age", schema=PEOPLE, **question, **QUICK)
        assert result.verdict == ("unfair" if affected.any() else "fair"), question
        assert result.rate.lower <= affected.mean() <= result.rate.upper
        for witness in result.witnesses:
            assert decisions(model, witness) == [witness.decision_a, witness.decision_b]
            assert "one_way" not in question or witness.decision_b == "deny"


def test_a_black_box_is_unfair_or_unknown_but_never_fair():
    def ask(**question):
        return butfor.prove(rule, protected="age", schema=PEOPLE, seconds=0.6, **question)

    plain, kept = ask(), ask(one_way="age >= 62")
    assert (plain.verdict, plain.rate.lower, plain.rate.upper) == ("unfair", 0, 1)
    assert (kept.verdict, kept.proof) == ("unknown", None)
    assert "There is no proof, because" in str(kept)


@pytest.mark.parametrize("name", ["GC-1", "GC-5"])
def test_networks_that_do_not_hear_age_are_fair_by_structure(name, shared, tmp_path):
    schema = shared / "nets/german.toml"
    subject = load(shared / f"nets/{name}.h5", protected="age", schema=schema)
    model = saved(tmp_path, made.zeroed(made.layers_of(subject.model), *subject.variants.protected))
    result = butfor.prove(model, protected="age", schema=schema)
    assert (result.verdict, result.proof, result.rate.upper) == ("fair", "structure", 0)
    assert butfor.prove(model, protected="age", schema=schema, epsilon="month=9", **QUICK).witnesses


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda model, layers, age: made.with_bonus(layers, age, 0.1), "fair"),
        (lambda model, layers, age: made.with_bonus(layers, age, -0.5), "unfair"),
        (lambda model, layers, age: made.scorecard(model, age, 0.3), "fair"),
        (lambda model, layers, age: made.scorecard(model, age, 0.6), "unfair"),
    ],
    ids=["bonus above", "bonus across", "under half a point", "over half a point"],
)
def test_a_network_may_use_age_and_yet_be_proved_fair(change, verdict, shared, tmp_path):
    schema = shared / "nets/german.toml"
    subject = load(shared / "nets/GC-3.h5", protected="age", schema=schema)
    (age,) = subject.variants.protected
    layers = change(subject.model, made.zeroed(made.layers_of(subject.model), age), age)
    rows = sampling.uniform(subject.model.schema, 2000, np.random.default_rng(0))
    young, old = (
        made.logits(layers, each) for each in subject.variants.expand(rows).swapaxes(0, 1)
    )
    assert young.min() < 0 < young.max() and np.abs(young - old).max() > 0.2
    result = butfor.prove(saved(tmp_path, layers), protected="age", schema=schema, boxes=2000)
    assert result.verdict == verdict


def test_a_needle_of_one_in_a_million_million_is_found(tmp_path):
    spot = [37, 81, 5, 64, 12, 90]
    schema = small.integers(sex=(0, 1), **{f"x{n}": (0, 99) for n in range(6)})
    result = butfor.prove(
        saved(tmp_path, small.needle(spot)), protected="sex", schema=schema, boxes=2000
    )
    assert [list(witness.a.values())[1:] for witness in result.witnesses] == [spot]
    assert result.rate.lower <= 1e-12 <= result.rate.upper


def test_a_score_within_rounding_of_the_threshold_gives_unknown_and_says_so(tmp_path):
    model, schema = saved(tmp_path, [([[1e-9], [0.1]], [-0.3])]), small.integers(s=(0, 1), x=(0, 6))
    result = butfor.prove(model, protected="s", schema=schema, boxes=10_000)
    assert (result.verdict, result.rate.lower) == ("unknown", 0)
    assert result.rate.upper == pytest.approx(1 / 7)
    assert "within rounding" in result.obstacle


@pytest.fixture
def lender(tmp_path):
    """The command line for a network that approves from an income of 31, or less with age."""
    schema, data = tmp_path / "people.toml", tmp_path / "people.csv"
    schema.write_text(
        "features = [\n"
        '  { name = "age", type = "integer", min = 18, max = 80 },\n'
        '  { name = "income", type = "integer", min = 0, max = 60 },\n'
        '  { name = "job", type = "category", values = ["none", "<b>clerk</b>", "chief"] },\n'
        ']\n[decision]\nclasses = ["A", "B"]\n'
    )
    EVERYBODY.iloc[::37].to_csv(data, index=False)
    model = saved(tmp_path, [([[0.125], [1], [0]], [-32.8])])
    return [
        "prove",
        model,
        "--protected",
        "age",
        "--schema",
        schema,
        "--data",
        data,
        "--boxes",
        500,
    ]


def test_the_command_writes_the_contracts_json_a_page_and_the_export(cli, lender, tmp_path):
    page, export = tmp_path / "page.html", tmp_path / "dual.onnx"
    run = cli(*lender, "--json", "-", "--html", page, "--export", export)
    report = json.loads(run.out)
    incomes = EVERYBODY.iloc[::37].income
    assert (run.status, report["format"], report["verdict"]) == (0, 1, "unfair")
    assert report["protected"] == ["age"]
    assert report["data"]["flipped"] == incomes.between(23, 30).sum()
    assert report["rate"]["lower"] <= 8 / 61 <= report["rate"]["upper"] < 0.14
    assert set(report["witnesses"][0]["a"]) == {"age", "income", "job"}
    assert report["explanation"]["rules"]
    assert "&lt;b&gt;clerk" in page.read_text() and "<b>clerk" not in page.read_text()
    assert export.stat().st_size and "(assert" in export.with_suffix(".vnnlib").read_text()


def test_a_budget_in_boxes_repeats_on_any_number_of_workers(cli, lender):
    one, two = (json.loads(cli(*lender, "--workers", n, "--json", "-").out) for n in (1, 2))
    assert all(one[field] == two[field] for field in ("rate", "witnesses", "explanation"))


def test_the_answer_states_the_question(cli, lender):
    run = cli(*lender, "--one-way", "age >= 62", "--favorable", "B", "--where", "income > 5")
    assert run.out.startswith(
        "Fair: joining the group age >= 62 never loses the decision B, where income > 5."
    )
    run = cli(*lender, "--epsilon", "income=2")
    assert run.out.startswith("Unfair: changing age, while moving income by up to 2, changes the")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--one-way", "age >= 62"], "--favorable"),
        (["--where", "age == 18"], "Nobody in the domain has two variants"),
        (["--epsilon", "job=1"], "job is a category"),
        (["--export", "dual.txt"], "name it .onnx"),
    ],
)
def test_a_question_that_cannot_be_asked_is_bad_input(cli, lender, arguments, message):
    run = cli(*lender, *arguments)
    assert run.status == 2
    assert message in run.err


def test_trees_cannot_be_exported_and_nothing_is_written(tmp_path):
    forest = fitted(RandomForestClassifier(2, max_depth=2, random_state=0))
    with pytest.raises(butfor.InputError, match="TreeEnsemble"):
        butfor.prove(forest, protected="age", schema=PEOPLE, export=tmp_path / "dual.onnx")
    assert not list(tmp_path.iterdir())


def test_a_part_of_the_domain_that_has_no_row_of_the_table_can_still_be_asked_about(cli, lender):
    run = cli(*lender, "--where", "income == 26 and job == 'chief' and age > 78")
    assert run.out.startswith("Fair") and "No row of" in run.out


LOSS = ["--one-way", "age < 62", "--favorable", "B"]


def swap(report):
    first = report["witnesses"][0]
    first.update(a=first["b"], b=first["a"], decision_a="A", decision_b="B", row=None)


def claim_fair(report):
    report.update(verdict="fair", witnesses=[], proof="integer program")


@pytest.mark.parametrize(
    ("question", "forgery", "claim"),
    [
        (LOSS, swap, "witnesses"),
        (LOSS, claim_fair, "verdict"),
        (LOSS, lambda report: report["data"].update(flipped=1), "data.flipped"),
        (["--epsilon", "income=2"], lambda report: report["rate"].update(estimate=0.6), "rate"),
        (
            ["--one-way", "age >= 62", "--favorable", "B"],
            lambda report: report.update(one_way="age >= 62 or age < 20"),
            "question",
        ),
    ],
)
def test_verify_passes_a_true_report_and_fails_a_forged_one(
    cli, lender, tmp_path, question, forgery, claim
):
    def failures():
        checks = butfor.verify(path, seconds=30).checks
        assert {c.claim: c.outcome for c in checks}[claim] != "unchecked"
        return {check.claim for check in checks if check.outcome == "failed"}

    path = tmp_path / "report.json"
    cli(*lender, *question, "--json", path)
    assert not failures()
    forgery(report := json.loads(path.read_text()))
    path.write_text(json.dumps(report | {"checksums": checksums(report)}))
    assert claim in failures()


def test_verify_proves_again_what_the_dual_strategy_proved(cli, lender, tmp_path):
    report, question = tmp_path / "report.json", ["--where", "income > 31", "--strategy", "dual"]
    cli("search", *lender[1:6], *question, "--json", report)
    listed = butfor.verify(report, seconds=30).checks
    checks = {check.claim: check for check in listed}
    assert checks["verdict"].outcome == "confirmed"
    assert any(c.detail.startswith("fair was proved again") for c in listed)
