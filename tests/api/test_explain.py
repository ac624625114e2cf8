from dataclasses import replace

import numpy as np
import pytest

import butfor
from butfor._core.fairness.explaining.explain import explain
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.provers import Outcome
from butfor._core.graph.activations import Activation
from butfor._core.graph.change import spreads, variant_scores
from butfor._core.graph.witness import has_witness
from butfor._core.loading.load import load
from butfor._core.loading.problem import Problem
from butfor._core.loading.vetting import vet
from butfor._core.report import domain as view
from butfor._core.results.explanation import Explanation
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.runtime.executor import open_workers
from butfor._core.space.condition import Condition
from butfor._core.space.dataset import Dataset
from butfor._core.space.population import fit_mixture
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.variants import Variants
from tests.certify.ensembles import LINK, everybody, random_model, weights_of
from tests.certify.test_largest_change import random_network

SCHEMA = Schema(
    features=(
        Feature(name="month", type="integer", min=1, max=40),
        Feature(name="savings", type="category", values=("<b>low</b>", "some", "much", "more")),
        Feature(name="income", type="real", min=0, max=1),
        Feature(name="sex", type="category", values=("f", "m")),
    )
)


def lender(people):
    hit = people["month"].between(20, 28) & (people["savings"] == "<b>low</b>")
    return 0.7 - 0.4 * (hit & (people["sex"] == "f")) + 0.1 * people["income"]


def subject_of(model, protected="sex"):
    variants, rows = Variants.of(model.schema, protected), everybody(model.schema)
    rows = rows[variants.admits(rows)]
    chances = np.exp(-np.abs(rows[:, 1] - 2 * rows[:, 3]))
    rows = rows[np.random.default_rng(0).choice(len(rows), 400, p=chances / chances.sum())]
    data = Dataset("table", rows, np.arange(len(rows)) + 1, None)
    return Problem(model=model, relation=Relation(variants), data=data)


def explained(subject, seconds=None, workers=1, boxes=20_000, fair=False):
    findings = Findings(vet(subject, Budget(), 0))
    findings.outcomes[object] = Outcome(proof="bounds" if fair else None)
    with open_workers(workers) as pool:
        explain(findings, Context(Budget(seconds), pool, boxes=None if seconds else 5 * boxes))
    return findings.parts["explanation"]


@pytest.mark.parametrize("boxes", [30, 60_000])
@pytest.mark.parametrize(
    "make",
    [
        lambda: random_model(2, "sigmoid", links=(LINK,)),
        lambda: random_model(7, "regression", constraints=('hours < 6 or race == "x"',)),
        lambda: random_network(1, ("relu", "relu"), "sigmoid", links=(LINK,)),
    ],
    ids=["trees", "constrained regression", "network"],
)
@pytest.mark.crossed
def test_every_certified_figure_holds_and_closes_on_brute_force(make, boxes):
    subject = subject_of(make())
    model, variants, table = subject.model, subject.variants, subject.data.rows
    explanation = explained(subject, boxes=boxes)
    rows = everybody(model.schema)
    rows = rows[variants.admits(rows)]
    flips = has_witness(model, variants, rows)

    def check(rate, truth):
        assert rate.lower <= truth <= rate.upper
        assert rate.estimate == pytest.approx(truth, abs=0.02)
        assert boxes < 100 or rate.upper - rate.lower < 0.02

    assert explanation.rules and not explanation.notes
    for rule in explanation.rules:
        inside = Condition.of(model.schema, rule.where, "rule").holds
        check(rule.rate, flips[inside(rows)].mean())
        assert rule.data.people == inside(table).sum()
        assert rule.data.flipped == has_witness(model, variants, table[inside(table)]).sum()
    assert explanation.rules[0].rate.estimate > flips.mean()

    mixture = fit_mixture(model.schema, table, Budget(), 0)
    weights = mixture.weights @ [weights_of(rows, each) for each in mixture.components]
    check(explanation.population.rate, np.average(flips, weights=weights))

    change, truth = explanation.largest_change, spreads(variant_scores(model, variants, rows)).max()
    assert change.found == pytest.approx(truth, abs=1e-6) and truth <= change.upper


def test_with_a_budget_in_boxes_the_workers_do_not_matter():
    subject = subject_of(random_model(2, "sigmoid"))
    assert explained(subject, boxes=300) == explained(subject, workers=3, boxes=300)


def test_a_planted_rule_is_found_in_an_opaque_model_and_nothing_is_certified():
    explanation = explained(load(lender, protected="sex", schema=SCHEMA))
    (rule,) = explanation.rules
    assert rule.clauses == ("month 20 to 28", "savings is <b>low</b>")
    assert (rule.rate.lower, rule.rate.estimate, rule.rate.upper) == (0, 1, 1)
    assert explanation.population is None and explanation.largest_change.upper is None
    assert explanation.largest_change.found == pytest.approx(0.4)


def test_a_model_with_no_single_score_has_no_largest_change():
    assert explained(subject_of(random_model(1, "three classes")), boxes=30).largest_change is None
    decides = load(lambda people: lender(people) > 0.5, protected="sex", schema=SCHEMA)
    assert explained(decides, fair=True) == Explanation()


def test_a_step_that_stops_the_certifier_is_named_and_estimates_remain():
    model = random_network(1, ("relu", "relu"), "sigmoid")
    nodes = [
        replace(node, operation=Activation("gelu"))
        if getattr(node.operation, "function", "") == "relu"
        else node
        for node in model.graph.nodes
    ]
    explanation = explained(subject_of(replace(model, graph=replace(model.graph, nodes=nodes))))
    assert len(explanation.notes) == 2 and all("gelu" in note for note in explanation.notes)
    assert explanation.population.rate.upper == 1 and explanation.population.rate.estimate > 0


@pytest.mark.parametrize("seconds", [0, 1e-4, 0.003, 0.03])
def test_too_little_time_gives_less_and_nothing_false(seconds):
    subject = subject_of(random_model(2, "sigmoid"))
    truth = spreads(
        variant_scores(subject.model, subject.variants, everybody(subject.model.schema))
    )
    explanation = explained(subject, seconds)
    change = explanation.largest_change
    assert change is None or change.upper is None or change.upper >= truth.max()


def test_an_audit_shows_the_explanation_with_users_text_as_text():
    people = SCHEMA.to_frame(np.array([[m, m % 4, 0.5, m % 2] for m in range(1, 41)] * 10))
    result = butfor.audit(lender, protected="sex", schema=SCHEMA, data=people, boxes=100)
    assert "month 20 to 28; savings is <b>low</b>" in str(result)
    assert "In your data 30 of 30 people" in " ".join(str(result).split())
    page = result.to_html()
    assert "savings is &lt;b&gt;low" in page and "<b>low" not in page
    assert type(result).model_validate_json(result.to_json()).explanation == result.explanation


def test_a_limit_is_rounded_up_and_a_find_down():
    assert (view.size(0.12341, up=True), view.size(0.12399)) == ("0.124", "0.123")
    assert (view.size(12_301.0, up=True), view.size(0.25, up=True)) == ("12,400", "0.25")
