"""The audit of models that can only be called, against figures worked out with pandas."""

import json
import signal

import numpy as np
import pandas as pd
import pytest

import butfor
from butfor import InputError


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 40_000)
    monkeypatch.setattr("butfor._core.fairness.gap._WALKS", 6_000)
    monkeypatch.setattr("butfor._core.fairness.provers._SEARCH_CALLS", 3_000)


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    male = random.random(2_000) < 0.6
    return pd.DataFrame(
        {
            "sex": np.where(male, "male", "female"),
            "race": random.choice(["red", "green", "blue"], 2_000, p=[0.6, 0.39, 0.01]),
            "age": random.integers(20, 70, 2_000),
            "income": random.integers(0, 80, 2_000) + 20 * male,
            "role": np.where(
                random.random(2_000) < 0.5, np.where(male, "husband", "wife"), "single"
            ),
        }
    )


def audit(*arguments, **options):
    """Run an audit, and see that it can be shown in each form and read back."""
    result = butfor.audit(*arguments, **options)
    assert result.verdict.title() in str(result) and result.verdict.title() in result.to_html()
    assert butfor.AuditResult.model_validate_json(result.to_json()) == result
    return result


def lender(people):
    return np.where(people.income + 10 * (people.sex == "male") >= 60, "approve", "deny")


def by_name(grouping):
    return {group.name: group for group in grouping.groups}


def test_flips_losers_and_approval_rates_are_those_of_the_table(people):
    result = audit(lender, data=people, protected="sex")
    close, female = people.income.between(50, 59), people.sex == "female"
    approved = pd.Series(lender(people) == "approve").groupby(people.sex).mean()
    groups = by_name(result.groupings[0])
    assert (result.verdict, result.favorable) == ("unfair", "approve")
    assert (result.data.rows, result.data.flipped) == (2_000, close.sum())
    assert (groups["female"].lose, groups["female"].gain) == ((close & female).sum(), 0)
    assert (groups["male"].lose, groups["male"].gain) == (0, (close & ~female).sum())
    assert result.groupings[0].ratio == pytest.approx(approved["female"] / approved["male"])
    assert result.rate.interval[0] < 0.1 < result.rate.interval[1]
    assert (result.rate.lower, result.rate.upper) == (0, 1)
    assert "inferred" in result.notes[0]


def test_witnesses_are_real_rows_that_replay_with_a_loser_first(people):
    result = audit(lender, data=people, protected="sex")
    assert result.witnesses[0].decision_a == "deny"
    for witness in result.witnesses:
        assert witness.a == people.iloc[witness.row - 1].to_dict()
        assert witness.b == witness.a | {"sex": witness.b["sex"]}
        decisions = lender(pd.DataFrame([witness.a, witness.b])).tolist()
        assert decisions == [witness.decision_a, witness.decision_b] != decisions[::-1]


def test_intersections_and_bands_are_groups_and_small_ones_are_flagged(people):
    result = audit(lender, data=people, protected="race,age", bands={"age": [40]}, seconds=2)
    assert [each.features for each in result.groupings] == [("race",), ("age",), ("race", "age")]
    groups = by_name(result.groupings[-1])
    assert groups["red, age under 40"].rows == ((people.race == "red") & (people.age < 40)).sum()
    assert {name for name, group in groups.items() if group.small} == {
        "blue, age under 40",
        "blue, age 40 and over",
    }
    assert "groups of under 30 rows" in str(result)
    assert result.verdict == "unknown"  # it is fair in these, but calls alone cannot show that


def test_in_several_classes_one_loses_if_any_variant_gets_the_favorable_one(people):
    def grader(rows):
        return rows.race.map({"red": "refer", "green": "deny", "blue": "approve"})

    groups = by_name(audit(grader, data=people, protected="race").groupings[0])
    assert all(groups[race].lose == groups[race].rows for race in ("red", "green"))
    assert groups["blue"].gain == groups["blue"].rows


def test_a_found_link_is_shown_both_ways_and_stays_out_of_the_main_figures(people):
    def by_role(rows):
        return np.where(rows.role == "husband", "approve", "deny")

    result = audit(by_role, data=people, protected="sex")
    assert (result.verdict, result.data.flipped) == ("unknown", 0)
    assert result.linked.data.flipped == (people.role != "single").sum()
    declared = result.domain.model_copy(update={"links": result.linked.links})
    again = audit(by_role, data=people, schema=declared, protected="sex")
    assert (again.verdict, again.data, again.linked) == ("unfair", result.linked.data, None)


def test_a_constraint_leaves_out_rows_and_variants(people):
    schema = butfor.schema(people).model_dump() | {"constraints": ["sex == 'male' or income < 55"]}
    result = audit(lender, data=people, schema=schema, protected="sex")
    assert result.data.skipped[0].rows == ((people.sex == "female") & (people.income >= 55)).sum()
    assert result.data.flipped == people.income.between(50, 54).sum()


def test_a_score_has_a_witness_where_it_moves_by_more_than_the_tolerance(people):
    def premium(rows):
        return 500.0 + rows.age * (rows.sex == "male")

    result = audit(premium, data=people, protected="sex", tolerance=60)
    assert result.data.flipped == (people.age > 60).sum()
    assert abs(result.witnesses[0].decision_a - result.witnesses[0].decision_b) == 69
    mean = by_name(result.groupings[0])["male"].mean_score
    assert mean == pytest.approx(500 + people.age[people.sex == "male"].mean())


class Blind:
    """Never sees sex, but income carries it."""

    feature_names_in_, classes_ = ("age", "income"), ("deny", "approve")

    def predict_proba(self, rows):
        return np.column_stack([1 - rows.income / 100, rows.income / 100])

    def predict(self, rows):
        return np.where(rows.income > 50, "approve", "deny")


def test_a_model_without_the_feature_is_fair_and_its_gap_is_explained(people):
    people["label"] = np.where(people.income > 40, "approve", "deny")
    result = audit(Blind(), data=people, protected="sex")
    assert (result.verdict, result.proof, result.rate.upper) == ("fair", "structure", 0)
    assert "cannot depend on sex" in str(result)
    assert result.groupings[0].p_value < 1e-6
    women = people[people.sex == "female"]
    deserving = women[women.label == "approve"]
    group = by_name(result.groupings[0])["female"]
    assert group.wrongly_refused == pytest.approx((deserving.income <= 50).mean())
    assert group.wrongly_approved == 0
    income, age = result.gap.proxies
    assert (income.feature, age.part) == ("income", 0)
    assert income.part == pytest.approx(result.gap.size, abs=4 * income.error)
    assert income.association > 0.3 > 0.1 > age.association
    for point in result.gap.curve:
        assert point.low == pytest.approx((women.income / 100 > point.threshold).mean())


@pytest.mark.parametrize("noise", [0.3, 0.002])
@pytest.mark.parametrize("seeded", [False, True])
def test_noise_is_not_reported_as_discrimination(people, noise, seeded):
    source = np.random.default_rng(1)

    def coin(rows):
        slips = (np.random.default_rng(3) if seeded else source).random(len(rows)) < noise
        return np.where((rows.income > 50) ^ slips, "approve", "deny")

    result = audit(coin, data=people, protected="sex", max_flipped=0.5)
    assert (result.verdict, result.noisy, result.witnesses) == ("unknown", True, ())
    assert (result.data.flipped, result.rate.estimate) == (None, None)
    assert result.gates[0].outcome == "undecided"


def test_an_unclear_favorable_class_is_asked_for_and_never_guessed(people):
    def sorter(rows):
        return np.where(lender(rows) == "approve", "K", "Q")

    unclear = audit(sorter, data=people, protected="sex")
    assert unclear.groupings[0].ratio is None
    assert "`favorable`" in str(unclear)
    ratios = [
        audit(sorter, data=people, protected="sex", favorable=name).groupings[0] for name in "KQ"
    ]
    assert [each.groups[0].name for each in ratios] == ["female", "male"]
    with pytest.raises(InputError, match="has no class 'Z'"):
        audit(sorter, data=people, protected="sex", favorable="Z")


def test_classes_that_seem_swapped_and_values_that_seem_misspelled_are_doubted(people):
    people["label"] = lender(people)
    schema = butfor.schema(people, label="label")  # approve, deny
    swapped = audit(
        lambda rows: 1.0 * (rows.income > 50), data=people, schema=schema, protected="sex"
    )
    assert "wrong order" in swapped.doubts[1]
    assert "another spelling" in swapped.doubts[0]
    assert audit(lender, data=people, schema=schema, protected="sex").doubts == ()


def test_a_gate_does_not_pass_on_a_grid_of_a_real_feature(people):
    table = people.assign(age=people.age + 0.5).head(100)
    result = audit(lender, data=table, protected="age", max_flipped=0.5, seconds=1)
    assert (result.data.flipped, result.gates[0].outcome) == (0, "undecided")


def test_figures_from_a_grid_are_only_lower_bounds(people):
    def model(rows):  # most people have a witness, between two points of the grid
        return rows.age.between(40.61, 40.62) | (rows.income > 50)

    table = people[["age", "income"]].assign(age=people.age + 0.5).head(100)
    asked = {"data": table, "protected": "age", "boxes": 10}
    result = audit(model, **asked, baseline=butfor.audit(model, **asked), max_worse=0.1)
    assert (result.on_a_grid, result.gates[0].outcome) == (True, "undecided")
    assert "at least 0 of 100 people" in str(result)
    assert result.rate.interval[0] <= 51 / table.income.max() <= result.rate.interval[1]
    checks = butfor.verify(result, model=model, data=table, seconds=1).checks
    assert [check for check in checks if check.outcome == "failed"] == []


def test_a_rare_witness_is_found_without_a_table():
    schema = {
        "features": [
            {"name": "sex", "type": "category", "values": ["female", "male"]},
            {"name": "income", "type": "integer", "min": 0, "max": 10**8},
        ]
    }

    def narrow(rows):
        return (rows.income + 20 * (rows.sex == "male") > 4 * 10**7).astype(int)

    result = audit(narrow, schema=schema, protected="sex")
    assert (result.verdict, result.data, result.rate.estimate) == ("unfair", None, 0)
    assert 4 * 10**7 - 20 < result.witnesses[0].a["income"] <= 4 * 10**7


def test_an_interrupt_keeps_what_was_found(people):
    def interrupt(progress):
        if progress.stage.startswith("Sampling"):
            signal.raise_signal(signal.SIGINT)

    result = audit(lender, data=people, protected="sex", progress=interrupt)
    assert (result.interrupted, result.verdict, result.data.rows) == (True, "unfair", 2_000)
    assert "stopped early" in str(result)


def test_users_text_stays_text(people):
    name, value = "<script>a</script>", "[red]\x1b[2J<img src=x>"
    table = people.rename(columns={"sex": name}).replace({"female": value})

    def model(rows):
        return lender(rows.rename(columns={name: "sex"})) == "approve"

    result = audit(model, data=table, protected=[name])
    for page in (result.to_html(), result._repr_html_()):
        assert "<script" not in page and "<img" not in page
    assert "[red]\\x1b[2J" in str(result)
    assert json.loads(result.to_json())["witnesses"][0]["a"][name] == value
