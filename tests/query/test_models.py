import numpy as np
import pytest

import butfor
from butfor._core.graph.ranges import Intervals, bound_scores
from butfor._core.loading.load import load_model
from butfor._core.space import sampling
from tests.formats.tabular_cases import CASES
from tests.programs.subjects import answers, question, write

KINDS = [
    "logistic", "every transformer", "MLP", "MLP, 3 classes", "tree", "forest",
    "boosting, 3 classes", "histogram", "XGBoost", "Poisson",
]  # fmt: skip


def assert_bounds_hold(model):
    random, features = np.random.default_rng(0), model.schema.features
    ends = np.stack([sampling.uniform(model.schema, 200, random) for _ in range(2)])
    ends[1] = np.where(random.random(ends[1].shape) < 0.7, ends[0], ends[1])
    low, high, gap = np.fmin(*ends), np.fmax(*ends), np.isnan(ends).any(axis=0)
    bounds = bound_scores(model.graph, Intervals(low, high, gap))
    assert np.isfinite(bounds.low).all()
    for _ in range(30):
        rows = low + (high - low) * random.choice([0, 1, random.random()], low.shape)
        rows = np.clip(
            np.where([each.discrete for each in features], rows.round(), rows), low, high
        )
        scores = model.graph.evaluate(
            np.where(gap & (random.random(low.shape) < 0.3), np.nan, rows)
        )
        assert ((bounds.low <= scores) & (scores <= bounds.high)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_hold_every_score_in_a_box(kind, tmp_path):
    case = CASES[kind](tmp_path)
    assert_bounds_hold(load_model(case.model, data=case.data, schema=case.schema, trust=True).model)


def test_questions_about_a_network_equal_trying_every_amount(shared):
    path, schema = shared / "nets" / "GC-1.h5", shared / "nets" / "german.toml"
    model = load_model(path, schema=schema).model
    assert_bounds_hold(model)
    name, changes = "credit_amount", 0
    index, feature = model.schema.index(name), model.schema[name]
    amounts = np.arange(feature.low, feature.high + 1)
    for row in sampling.uniform(model.schema, 6, np.random.default_rng(1)):
        rows = np.repeat(row[None], len(amounts), axis=0)
        rows[:, index] = amounts
        outcomes, logged = model.decide(rows), model.decide(row[None])[0]
        other = f"result == {model.classes[1 - int(logged)]!r}"
        asked = question("might", other, name), question("boundary", vary=name)
        found, edges = answers(path, model.schema.individual(row), *asked, schema=schema)
        assert list(edges.boundaries) == amounts[1:][np.diff(outcomes) != 0].tolist()
        distances = np.abs(amounts - row[index])[outcomes != logged]
        assert found.answer == ("yes" if len(distances) else "no")
        if len(distances):
            assert abs(found.scenario[name] - row[index]) == distances.min()
            changes += 1
    assert 0 < changes < 6


SCHEMA = """
    constraints = ["income >= 100 or job == 'none'"]
    features = [
      { name = "income", type = "real", min = 0, max = 100000 },
      { name = "age", type = "integer", min = 18, max = 90, missing = true },
      { name = "job", type = "category", values = ["none", "part", "full"] },
    ]
    [decision]
    classes = ["deny", "approve"]
"""
FACTS = {"income": 20_000, "age": 30, "job": "part"}


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    from butfor._core.space.schema_file import read_schema

    schema = write(tmp_path_factory.mktemp("lender"), "schema.toml", SCHEMA)
    table = read_schema(schema).to_frame(
        sampling.uniform(read_schema(schema), 500, np.random.default_rng(0))
    )
    approved = table.income + 30_000 * (table.job == "full") > 70_000
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encode = make_column_transformer((numbers, ["income", "age"]), (OneHotEncoder(), ["job"]))
    return (
        make_pipeline(encode, LogisticRegression()).fit(
            table, np.where(approved, "approve", "deny")
        ),
        schema,
        table,
    )


def test_might_this_applicant_have_been_approved_with_any_income_up_to_60000(lender):
    model, schema, table = lender
    capped, other_job, edge, gap, barred = answers(
        model, FACTS,
        question("might", "result == 'approve'", ["income", "age"], "income <= 60000"),
        question("might", "result == 'approve' and score > 0", ["income", "job"], "income <= 6e4"),
        question("boundary", vary="income"),
        question("might", "missing(age) and result == 'deny'", "age"),
        question("might", "1", "income", "income < 50"),
        schema=schema,
    )  # fmt: skip
    assert (capped.answer, other_job.scenario["job"], gap.scenario["age"]) == ("no", "full", None)
    assert other_job.replayed.startswith("scikit-learn")
    rows = (
        table.iloc[:2]
        .assign(**FACTS)
        .assign(income=[edge.boundaries[0] + step for step in (-0.01, 0.01)])
    )
    assert (
        model.predict(rows).tolist()
        == [each.decision for each in edge.regions]
        == ["deny", "approve"]
    )
    assert (barred.answer, barred.conflict[0]) == ("vacuous", "income >= 100 or job == 'none'")


def test_a_black_box_is_proved_only_by_trying_every_scenario(lender):
    def decide(table):
        return np.where((table.age == 77) | (table.income > 90_000), "approve", "deny")

    needle, jobs = answers(
        decide, FACTS,
        question("might", "result == 'approve'", "age"),
        question("would", "result == 'deny'", "job"),
        schema=lender[1],
    )  # fmt: skip
    continuum = question("would", "result == 'deny'", "income", "income < 50000")
    (incomes,) = answers(decide, FACTS, continuum, schema=lender[1], seconds=0.3)
    assert (needle.scenario["age"], jobs.answer, incomes.answer) == (77, "yes", "unknown")


def test_a_fact_outside_the_schema_is_refused(lender):
    with pytest.raises(
        butfor.InputError, match="age cannot be 17: its type, integer, holds 18 to 90"
    ):
        answers(lender[0], FACTS | {"age": 17}, schema=lender[1])


def test_why_never_names_a_fact_that_the_model_does_not_read(tmp_path):
    import pandas as pd
    from xgboost import XGBClassifier

    rng, names = np.random.default_rng(0), [f"x{i}" for i in range(6)]
    table = pd.DataFrame(rng.uniform(0, 100, (2000, 6)), columns=names).assign(flat=1.0)
    model = XGBClassifier().fit(table, table[names].sum(axis=1) + rng.normal(0, 40, 2000) > 300)
    features = [{"name": name, "type": "real", "min": 0, "max": 100} for name in table]
    features.append({"name": "race", "type": "category", "values": ["a", "b"], "input": False})
    facts = dict.fromkeys(table, 20.0) | {"race": "a"}
    for seconds in (0.2, 1):  # with little time, much is undecided
        (found,) = answers(
            model, facts, question("why"), schema={"features": features}, seconds=seconds
        )
        assert found.forcing.keys() <= set(names)
        assert "race" not in (found.reason or "") and "flat" not in (found.reason or "")
