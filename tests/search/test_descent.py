"""The search that reads scores, and the check of relatives, against brute force."""

import numpy as np
import pytest

from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.logits import Logits
from butfor._core.loading.load import load
from butfor._core.runtime.budget import Budget
from butfor._core.search.descent import find_witnesses
from butfor._core.search.estimate import estimate_rate
from butfor._core.search.tester import identities
from butfor._core.space.relation import Relation
from butfor._core.space.variants import Variants
from tests.certify import small_models as small

SCHEMA = small.integers(s=(0, 2), x=(-3, 4), y=(0, 5))
RULES = [
    (1, {}),
    (1, {"rule": Threshold(0.7)}),
    (2, {"last": "softmax", "rule": Threshold(0.3)}),
    (3, {"last": "softmax", "rule": Argmax()}),
    (1, {"last": "linear", "rule": Tolerance(0.3)}),
]
QUESTIONS = [
    {},
    {"epsilon": "x=1,y=2"},
    {"one_way": "s == 1"},
    {"one_way": "s < 2", "epsilon": "y=1"},
]


def random_network(outputs, options):
    layers = small.random_layers(np.random.default_rng(1), [3, 6, outputs])
    return small.centered(SCHEMA, layers, **options)


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
@pytest.mark.parametrize(("outputs", "options"), RULES, ids=str)
def test_both_searches_give_the_witnesses_of_the_definition(outputs, options, question):
    model, variants = random_network(outputs, options), Variants.of(SCHEMA, "s", "x + s != 3")
    relation = Relation.of(variants, favorable=1 if model.classes else None, **question)
    expected = small.witnesses(model, relation)

    pairs = find_witnesses(model, relation, Budget(), count=3, rounds=1)
    people = small.everybody(SCHEMA)[: 8 * 6]  # each individual once
    sample = estimate_rate(
        model, relation, Budget(), seed=0, most=len(people), draw=in_turn(people)
    )

    assert sample.found == len({tuple(a[1:]) for a, _ in expected})
    assert len(set(identities(variants, np.array([p.a for p in pairs]).reshape(-1, 3)))) == min(
        3, sample.found
    )
    assert all(small.is_among(pair, expected) for pair in [*pairs, *sample.pairs])


def in_turn(people):
    """Draw each of these people once, as a variant that meets the constraint."""
    admitted = iter([[(s + (x + s == 3)) % 3, x, y] for s, x, y in people])
    return lambda count, rng: np.array([next(admitted) for _ in range(count)])


@pytest.mark.parametrize(("outputs", "options"), RULES[:-1], ids=str)
def test_the_greatest_merit_of_the_logits_is_the_decision(outputs, options):
    model, rows = random_network(outputs, options), small.everybody(SCHEMA)
    logits = Logits.of(model.graph, model.rule)
    values = logits.graph.evaluate(rows)
    assert logits.squash is not None
    np.testing.assert_array_equal(logits.decide(values), model.decide(rows))
    np.testing.assert_array_equal(logits.merits(values).argmax(axis=1), model.decide(rows))


def test_a_witness_of_four_in_a_million_is_found_in_a_few_rounds(shared):
    subject = load(shared / "nets/GC-5.h5", protected="age", schema=shared / "nets/german.toml")
    (pair,) = find_witnesses(subject.model, subject.variants, Budget(), rounds=4)
    assert sorted(subject.model.decide(np.array([pair.a, pair.b]))) == [0, 1]
