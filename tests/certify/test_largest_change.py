from dataclasses import replace

import numpy as np
import pytest

from butfor._core.certify.change.largest import bound_change, change_bounder
from butfor._core.certify.trees.cells import WORDS, to_boxes, unpack
from butfor._core.graph.activations import Activation
from butfor._core.graph.change import spreads, variant_scores
from butfor._core.graph.columnwise import Bin, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.decision import Threshold
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.graph import Builder
from butfor._core.graph.model import GraphModel
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.variants import Variants
from tests.certify.ensembles import FEATURES, LINK, everybody, random_model
from tests.certify.test_tree_bounds import REAL, SEX, plain_model, stump, wide_model


def random_network(seed, hidden, last, *, scale=1.0, dtype=np.float32, **schema):
    rng, builder = np.random.default_rng(seed), Builder((len(FEATURES),))

    def add(node, *steps):
        for step in steps:
            node = builder.add(step, node, type(step).__name__)
        return node

    def dense(node, width):
        weights = rng.normal(size=(builder.nodes[node].shape[0], width)) * 0.6 * scale
        return add(node, Dense(weights.astype(dtype), rng.normal(size=width).astype(dtype)))

    parts = [
        add(0, Select((0,)), Impute(np.array([9.0]))),
        add(0, Select((1,)), Bin(np.array([2.0, 5.0])), Lookup(rng.normal(size=(4, 1)))),
        add(0, Select((2,)), Lookup(np.eye(5))),
        add(0, Select((1, 3, 4, 5))),
    ]
    node = add(parts, Concatenate(), Cast(np.dtype(dtype)))
    for depth, function in enumerate(hidden):
        following = add(dense(node, 5), Activation(function, 0.1))
        node = add([node, following], Add()) if depth and seed % 2 else following
    node = add(dense(node, 2 if last == "softmax" else 1), Activation(last))
    schema, graph = Schema(features=FEATURES, **schema), builder.finish(node)
    return GraphModel(
        name="net", schema=schema, rule=Threshold(), named_classes=(0, 1), graph=graph
    )


def largest(model, variants, **options):
    with open_workers(1) as workers:
        bounder = change_bounder(model, variants, Budget())
        return bound_change(bounder, model, variants, Budget(), workers, **options)


def check_against_brute_force(model, protected):
    variants = Variants.of(model.schema, protected)
    truth = spreads(variant_scores(model, variants, everybody(model.schema))).max()
    assert truth <= largest(model, variants, max_boxes=30)[1]
    found, upper = largest(model, variants)
    assert truth <= upper <= truth * 1.002 + 2e-3
    assert found.size <= truth * (1 + 1e-5) + 1e-6
    lowest, highest = model.graph.evaluate(np.array([found.pair.a, found.pair.b]))[:, -1]
    assert highest - lowest == pytest.approx(truth, rel=2e-3, abs=2e-3)


def options_for(seed):
    constraints = ('role != "wife" or hours < 3', "age != 4") * (seed == 2)
    return {"links": (LINK,) * (seed > 0), "constraints": constraints}


@pytest.mark.parametrize("head", ["margin", "sigmoid", "two probabilities", "votes", "count"])
def test_the_bound_for_trees_closes_on_the_largest_change(head):
    for seed, protected in enumerate(["age", "sex", "race,sex"]):
        check_against_brute_force(random_model(seed, head, **options_for(seed)), protected)


def check_every_ceiling(model, variants):
    """Split to the end with nothing found, holding each box's bound against brute force."""
    rows = everybody(model.schema)
    scores = variant_scores(model, variants, rows)
    bounder = change_bounder(model, variants, Budget())
    lowered, states = bounder.lowered, bounder.roots
    while len(states):
        states, own, divisible = bounder.examine(states, 0.0)
        sets = np.array([box.sets for box in states])
        inside = to_boxes(model.schema, lowered.cells, sets).contains(rows)
        first, second = (
            unpack(sets[:, axis, WORDS:], len(variants))[:, lowered.kinds] for axis in (-2, -1)
        )
        for people, a, b, upper in zip(inside, first, second, own, strict=True):
            changes = scores[people][:, a, None] - scores[people][:, None, b]
            assert not (changes > upper).any()
        states = bounder.halves(states[divisible][:40]) if divisible.any() else []


@pytest.mark.parametrize("head", ["margin", "sigmoid", "votes", "count"])
def test_no_pair_in_a_box_of_trees_is_above_its_ceiling(head):
    for seed, protected in enumerate(["age", "sex", "race,sex", "job", "sex", "race"]):
        ties = {"step": 0.25, "dtype": np.float32} if seed % 2 else {}
        model = random_model(seed, head, links=(LINK,) * (seed in (1, 2)), **ties)
        check_every_ceiling(model, Variants.of(model.schema, protected))


@pytest.mark.parametrize("protected", ["sex", "code", "age"])
def test_the_largest_change_is_found_among_more_cells_than_a_word_has_bits(protected):
    check_against_brute_force(wide_model(), protected)


def test_a_change_that_only_rounding_causes_is_within_the_bound():
    trees = [stump(0, 2, 1e8, 0), stump(1, 0.5, 3, 5), stump(0, 2, -1e8, 0)]
    model = plain_model((REAL, SEX), trees, dtype=np.float32)
    found, upper = largest(model, Variants.of(model.schema, "sex"))
    assert found.size == 8 <= upper


def test_trees_that_never_come_to_the_protected_feature_change_by_nothing():
    model = plain_model((REAL, SEX), [stump(0, 0.5, -1, 1)], Activation("sigmoid"))
    assert largest(model, Variants.of(model.schema, "sex"))[1] == 0


@pytest.mark.parametrize(
    ("hidden", "last"),
    [
        ((), "sigmoid"),
        (("relu", "relu"), "sigmoid"),
        (("leaky_relu", "relu"), "linear"),
        (("tanh", "sigmoid"), "softmax"),
    ],
)
def test_the_bound_for_a_network_closes_on_the_largest_change(hidden, last):
    for seed, protected in enumerate(["age", "sex", "race,sex"]):
        check_against_brute_force(
            random_network(seed, hidden, last, **options_for(seed)), protected
        )


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
@pytest.mark.parametrize("hidden", [("relu", "relu", "relu"), ("tanh", "leaky_relu")])
@pytest.mark.parametrize("last", ["linear", "sigmoid"])
@pytest.mark.crossed
def test_no_one_in_a_networks_box_is_above_its_ceiling(scale, hidden, last):
    model = random_network(5, hidden, last, scale=scale, links=(LINK,))
    variants, rows = Variants.of(model.schema, "sex"), everybody(model.schema)
    changes = spreads(variant_scores(model, variants, rows))
    bounder = change_bounder(model, variants, Budget())
    states, covered = bounder.roots, np.zeros(len(rows), int)
    while len(states):
        states, own, divisible = bounder.examine(states, 0.0)
        inside = bounder.boxes(states).contains(rows)
        assert ((inside * changes).max(axis=1) <= own).all()
        covered += inside[~divisible].sum(axis=0)
        states = bounder.halves(states[divisible]) if divisible.any() else []
    assert (covered == 1).all()


def test_a_linear_model_of_a_real_feature_moves_most_at_the_threshold():
    features = (Feature(name="x", type="real", min=-50, max=9), FEATURES[4])
    builder = Builder((2,))
    logit = builder.add(Dense(np.array([[1.0], [0.8]]), np.zeros(1)), 0, "linear")
    graph = builder.finish(builder.add(Activation("sigmoid"), logit, "sigmoid"))
    model = replace(random_model(0, "sigmoid"), schema=Schema(features=features), graph=graph)
    found, upper = largest(model, Variants.of(model.schema, "sex"))
    assert np.tanh(0.2) * 0.998 < found.size <= np.tanh(0.2) <= upper < np.tanh(0.2) + 1e-9
