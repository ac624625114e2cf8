"""Audit, prove and search are one pipeline, so they take the same questions and agree."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import butfor

pytestmark = pytest.mark.usefixtures("small_samples")

AGES, INCOMES = range(58, 66), range(30)
PEOPLE = pd.DataFrame(itertools.product(AGES, INCOMES), columns=["age", "income"])[::3]
SCHEMA = {
    "features": [
        {"name": "age", "type": "integer", "min": 58, "max": 65},
        {"name": "income", "type": "integer", "min": 0, "max": 29},
    ]
}
TASKS = [butfor.audit, butfor.prove, butfor.search]


def approves(age, income):
    return income >= 10 + 4 * (age >= 64) - 3 * (age == 62)


def lender(people):
    return approves(people.age, people.income) * 1


def asked(task):
    budget = {"calls": 3_000} if task is butfor.search else {"boxes": 100}
    return {"data": PEOPLE, "schema": SCHEMA, "protected": "age", **budget}


@pytest.mark.parametrize("task", TASKS)
def test_under_a_one_way_rule_only_a_loss_on_joining_counts(task):
    result = task(lender, one_way="age >= 62", **asked(task))
    assert result.witnesses
    for witness in result.witnesses:
        assert witness.a["age"] < 62 <= witness.b["age"]
        assert (approves(**witness.a), approves(**witness.b)) == (True, False)
    assert task(lender, one_way="age == 62", **asked(task)).witnesses == ()
    assert butfor.verify(result, model=lender, data=PEOPLE, seconds=1).passed


@pytest.mark.parametrize("task", TASKS[:2])
def test_a_one_way_count_is_of_those_whom_the_rule_protects(task):
    protected = PEOPLE[PEOPLE.age >= 62]
    losing = ~approves(protected.age, protected.income) & approves(58, protected.income)
    data = task(lender, one_way="age >= 62", **asked(task)).data
    assert (data.rows, data.flipped, data.missed) == (len(protected), losing.sum(), 0)


@pytest.mark.parametrize("task", TASKS)
def test_epsilon_lets_the_two_differ_by_that_much(task):
    def blind(people):
        return (people.income >= 10) * 1

    result = task(blind, epsilon={"income": 1}, **asked(task))
    assert {(w.a["income"], w.b["income"]) for w in result.witnesses} <= {(9, 10), (10, 9)}
    assert (result.verdict, result.epsilon) == ("unfair", {"income": 1})
    assert butfor.verify(result, model=blind, data=PEOPLE, seconds=1).passed


@pytest.mark.parametrize("task", TASKS)
def test_bands_and_where_are_taken_by_all(task):
    result = task(lender, bands={"age": [62]}, where="income >= 12", **asked(task))
    assert result.domain["age"].bands == (62,)
    assert {witness.a["income"] for witness in result.witnesses} <= {12, 13}
    assert result.verdict == "unfair"


@pytest.mark.parametrize("task", TASKS[:2])
def test_a_fair_rule_is_proved_by_audit_as_by_prove(task):
    def rule(age: int, income: int) -> bool:
        return income >= 10 or age > 70

    assert task(rule, **asked(task)).proof == "solver"


@pytest.mark.parametrize("task", TASKS)
def test_a_zero_weight_is_a_proof_for_all(task):
    model = LogisticRegression().fit(PEOPLE, lender(PEOPLE))
    model.coef_ = np.array([[0.0, 1.0]])
    assert task(model, data=PEOPLE, protected="age").proof == "structure"
