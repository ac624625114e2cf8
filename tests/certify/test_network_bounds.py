"""Certified rates of networks and linear models, against brute force."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from butfor._core.certify.bounder import Status
from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Bin, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.dense import Add, Dense, Multiply
from butfor._core.graph.graph import Builder
from butfor._core.graph.witness import has_witness
from butfor._core.space.measure import Marginal, Measure
from butfor._core.space.sampling import uniform
from butfor._core.space.schema import Feature, Link, Schema
from butfor._core.space.variants import Variants
from tests.certify.rates import assert_closes, brute_force, certify, partitions
from tests.certify.small_models import (
    centered,
    everybody,
    integers,
    model_of,
    needle,
    network,
    on_a_lattice,
    random_layers,
    stack,
)

SMALL = integers(sex=(0, 1), a=(-3, 4), b=(0, 2), c=(-12, 12), d=(0, 1), e=(-2, 2))
PEOPLE = Schema(
    features=(
        Feature(name="sex", type="category", values=("f", "m")),
        Feature(name="role", type="category", values=("wife", "child", "husband", "other")),
        Feature(name="race", type="category", values=("x", "y", "z"), missing=True),
        Feature(name="age", type="integer", min=18, max=40, missing=True),
        Feature(name="debt", type="integer", min=0, max=11),
    ),
    links=(Link(feature="role", follows="sex", values=({"f": "wife", "m": "husband"},)),),
)


def pipeline(rng, hidden, *, schema=PEOPLE):
    """One-hot categories; an imputed, scaled and clipped age; and debt both raw and binned."""
    builder = Builder((len(schema.features),))

    def column(index, *steps):
        x = builder.add(Select((index,)), builder.INPUT, "encode")
        for step in steps:
            x = builder.add(step, x, "encode")
        return x

    parts = [
        column(index, Lookup(np.eye(len(feature.values) + 1, len(feature.values))))
        for index, feature in enumerate(schema.features[:3])
    ]
    scale = Arithmetic("subtract", np.array([29.0])), Arithmetic("divide", np.array([7.0]))
    parts.append(column(3, Impute(np.array([33.0])), *scale, Arithmetic("minimum", np.ones(1))))
    parts.append(column(4, Bin(np.array([3.0, 7.5])), Lookup(np.eye(4, 3))))
    parts.append(column(4, Arithmetic("multiply", np.array([-0.2]))))
    x = builder.add(Concatenate(), parts, "encode")
    layers = random_layers(rng, [builder.nodes[x].shape[0], *hidden, 1])
    logits = stack(builder, x, layers, last="linear", dtype=np.float64)
    shift = builder.finish(logits).evaluate(uniform(schema, 500, rng)).mean(axis=0)
    logits = builder.add(Arithmetic("subtract", shift), logits, "center")
    return model_of(schema, builder, builder.add(Activation("sigmoid"), logits, "out"))


@pytest.mark.parametrize("hidden", [(), (7,), (20, 9), (5, 4, 6, 3)], ids=str)
@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh", "sigmoid"])
@pytest.mark.crossed
def test_bounds_close_on_the_true_rate(hidden, activation):
    rates = []
    for seed in range(4):
        layers = random_layers(np.random.default_rng(seed), [6, *hidden, 1])
        model = centered(SMALL, layers, hidden=activation, dtype=(np.float32, np.float64)[seed % 2])
        rates.append(assert_closes(model, Variants.of(SMALL, "sex"), within=5e-3))
    assert max(rates) > 0


@pytest.mark.parametrize(
    "sizes",
    [(8, 6, 9, 4, 5, 4, 3), (263, 9, 5), (2 * 3 * 263, 11), (17, 19, 23, 3)],
    ids=str,
)
def test_boxes_of_several_bundles_hold_their_own_share(sizes):
    """A prime above 256 fits no bundle, and is given at knots. Inputs near 2**20 round coarsely."""
    for seed, style in enumerate(["plain", "plain", "ties", "mixed"]):
        model = on_a_lattice(sizes, seed, style)
        variants = Variants.of(model.schema, "sex")
        rows, chances, flipped = brute_force(model, variants)
        for bounder, leaves in islice(partitions(model, variants), 3):
            last = leaves[-1]
            mass = bounder.boxes(last.states).contains(rows[flipped]) @ chances[flipped]
            assert ((last.lower - 1e-10 <= mass) & (mass <= last.upper + 1e-10)).all()


@pytest.mark.parametrize("style", ["plain", "ties", "huge", "tiny", "mixed"])
def test_every_box_holds_its_own_share_of_witnesses(style):
    """A total can hide errors that cancel, so this checks each box at every depth."""
    variants = Variants.of(SMALL, "sex")
    for seed in range(8):
        rng = np.random.default_rng(seed)
        layers = random_layers(rng, [6, *rng.integers(2, 12, 1 + seed % 3), 1], style=style)
        model = centered(SMALL, layers)
        rows, chances, flipped = brute_force(model, variants)
        for bounder, leaves in partitions(model, variants):
            last = leaves[-1]
            some = rng.permutation(len(last.states))[:30]
            inside, status = bounder.boxes(last.states[some]).contains(rows), last.status[some]
            mass = inside @ (chances * flipped)
            assert ((last.lower[some] - 1e-12 <= mass) & (mass <= last.upper[some] + 1e-12)).all()
            assert flipped[inside[status == Status.UNFAIR].any(axis=0)].all()
            assert not flipped[inside[status == Status.FAIR].any(axis=0)].any()
        everything = bounder.boxes(np.concatenate([part.states for part in leaves]))
        assert (everything.contains(rows[seed::37]).sum(axis=0) == 1).all()


def test_only_those_at_the_threshold_stay_undecided():
    variants = Variants.of(SMALL, "sex")
    for seed in range(6):
        layers = random_layers(np.random.default_rng(seed), [6, 5, 4, 1], style="ties")
        scores = network(SMALL, layers).graph.evaluate(everybody(SMALL)).reshape(2, -1)
        tied = (scores == 0.5).any(axis=0).mean()
        assert_closes(network(SMALL, layers), variants, within=tied + 1e-8)


@pytest.mark.parametrize(
    "layers",
    [
        pytest.param([([[1e-7], [0]], [1e-9])], id="a positive logit whose sigmoid is one half"),
        pytest.param([([[1], [0]], [2**24]), ([[1]], [-(2**24) + 1]), ([[1]], [-1.5])], id="sum"),
        pytest.param([([[0], [0]], [1e-30]), ([[1e-30]], [0]), ([[1e30]], [0])], id="underflow"),
    ],
)
def test_the_model_is_bounded_as_floats_compute_it(layers):
    schema = integers(sex=(0, 1), a=(0, 3))
    assert_closes(network(schema, layers), Variants.of(schema, "sex"), within=1)


def test_a_flip_that_only_rounding_causes_is_not_proved_fair():
    # Exactly, the logit is always 0.5. In float32, 2**24 + 1 is 2**24, so for sex 1 it is -0.5.
    schema = integers(sex=(0, 1), a=(0, 3))
    layers = [
        ([[1, 1], [0, 0]], [2**24, 0]),
        ([[1, 0], [0, 1]], [-(2**24), 0]),
        ([[1], [-1]], [0.5]),
    ]
    assert assert_closes(network(schema, layers), Variants.of(schema, "sex"), within=1) == 1


def test_a_tie_that_sex_cannot_reach_is_fair():
    schema = integers(sex=(0, 1), a=(0, 4))
    layers = [([[0, 1], [1, -1]], [0, -5]), ([[1], [9]], [-2])]
    assert certify(network(schema, layers), Variants.of(schema, "sex")).fair


def test_features_may_have_one_value():
    for seed, sex in enumerate([(0, 1), (0, 1), (0, 3), (5, 5)]):
        schema = integers(sex=sex, a=(3, 3), b=(-7, -7), c=(0, seed))
        model = centered(schema, random_layers(np.random.default_rng(seed), [4, 6, 1]))
        assert_closes(model, Variants.of(schema, "sex"), within=1e-8)


@pytest.mark.parametrize("protected", ["a", "c", "sex,b,e"])
def test_protected_features_may_be_several_and_have_many_values(protected):
    for seed in range(3):
        model = centered(SMALL, random_layers(np.random.default_rng(seed), [6, 8, 5, 1]))
        assert_closes(model, Variants.of(SMALL, protected))


@pytest.mark.parametrize(
    ("scores", "last", "rule"),
    [
        (4, "softmax", Argmax()),
        (3, "linear", Argmax()),
        (2, "softmax", Threshold(0.3)),
        (1, "sigmoid", Threshold(0.8, inclusive=True)),
        (1, "tanh", Threshold(-0.2)),
        (1, "linear", Tolerance(0.8)),
        (1, "sigmoid", Tolerance(0.05)),
        (2, "softmax", Tolerance(0.05)),
    ],
    ids=str,
)
def test_every_decision_rule_is_bounded(scores, last, rule):
    rates = []
    for seed, protected in enumerate(["sex", "sex", "b"]):
        layers = random_layers(np.random.default_rng(seed), [6, 7, 5, scores])
        model = centered(SMALL, layers, last=last, rule=rule)
        rates.append(assert_closes(model, Variants.of(SMALL, protected), within=5e-3))
    assert any(0 < rate < 1 for rate in rates)


def test_normalization_and_residual_sums_are_folded():
    for seed in range(5):
        rng, builder = np.random.default_rng(seed), Builder((6,))

        def draw(*shape, rng=rng):
            return rng.normal(size=shape).astype(np.float32)

        x = entering = builder.add(Cast(np.dtype(np.float32)), builder.INPUT, "input")
        for _ in range(3):
            inner = builder.add(Dense(draw(6, 6) / 2, draw(6)), x, "dense")
            inner = builder.add(Activation("relu"), inner, "dense")
            inner = builder.add(Arithmetic("multiply", draw(6)), inner, "norm")
            inner = builder.add(Arithmetic("add", draw(6)), inner, "norm")
            x = builder.add(Add(), [x, inner], "sum")
        x = builder.add(Concatenate(), [x, entering], "wide")
        model = model_of(SMALL, builder, stack(builder, x, [(draw(12, 1), [0])]))
        assert_closes(model, Variants.of(SMALL, "sex"))


@pytest.mark.parametrize("hidden", [(), (6, 4)], ids=str)
@pytest.mark.parametrize("protected", ["sex", "race", "age", "race,sex"])
def test_encodings_missing_values_and_links_are_followed(hidden, protected):
    for seed in range(2):
        model = pipeline(np.random.default_rng(seed), hidden)
        assert assert_closes(model, Variants.of(PEOPLE, protected), within=1e-8) > 0


def test_a_category_of_many_columns_is_followed_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("butfor._core.certify.networks.axes._COLUMNS_AT_ONCE", 3)
    model = pipeline(np.random.default_rng(0), (6, 4))
    assert assert_closes(model, Variants.of(PEOPLE, "sex"), within=1e-8) > 0


@pytest.mark.parametrize(
    "where",
    [
        "age >= 30",
        "missing(age) or debt * 3 < age - 10",
        'role != "child" and race != "y"',
        'not (sex == "f" and debt > 5)',
        'role == "wife" or age % 2 == 0',
    ],
)
@pytest.mark.parametrize("protected", ["sex", "race", "age"])
def test_the_rate_is_among_those_whom_constraints_admit(where, protected):
    model = pipeline(np.random.default_rng(1), (5,))
    assert_closes(model, Variants.of(PEOPLE, protected, where), within=1e-8)


def test_the_rate_may_be_under_another_measure():
    rng, marginals = np.random.default_rng(0), []
    for feature in PEOPLE.features:
        starts = np.arange(feature.low, feature.high + 1, 1 if feature.values else 5)
        shares = rng.dirichlet(np.ones(len(starts) + feature.missing))
        missing = shares[-1] * feature.missing
        marginals.append(Marginal(feature, starts, shares[: len(starts)], missing))
    for where in (None, 'sex == "m" or debt < 4'):
        variants = Variants.of(PEOPLE, "race", where)
        assert_closes(pipeline(rng, (6,)), variants, measure=Measure(tuple(marginals)))


@pytest.mark.parametrize("where", [None, "debt < 8.25"])
def test_real_features_are_bounded_around_the_sampled_rate(where):
    real = [f if f.values else f.model_copy(update={"type": "real"}) for f in PEOPLE.features]
    schema, rng = PEOPLE.model_copy(update={"features": tuple(real)}), np.random.default_rng(3)
    model, variants = pipeline(rng, (6, 4), schema=schema), Variants.of(schema, "sex", where)
    rows = uniform(schema, 100_000, rng)
    rate = has_witness(model, variants, rows[variants.admits(rows)]).mean()
    bounds, error = certify(model, variants, max_boxes=4000), 4 * np.sqrt(rate / 70_000)
    assert 0 < bounds.lower - error <= rate <= bounds.upper + error
    assert bounds.upper - bounds.lower < 0.005


def test_one_unfair_individual_in_a_trillion_is_found_and_counted():
    spot = [17, 80, 33, 4, 61, 99]
    schema = integers(sex=(0, 1), **dict.fromkeys("abcdef", (0, 99)))
    bounds = certify(network(schema, needle(spot)), Variants.of(schema, "sex"))
    assert bounds.finished
    assert bounds.lower <= 1e-12 <= bounds.upper < 1.01 * bounds.lower
    assert bounds.witnesses[0].a[1:].tolist() == spot


def test_a_step_with_no_rule_is_named():
    layers, variants = random_layers(np.random.default_rng(0), [6, 3, 1]), Variants.of(SMALL, "sex")
    with pytest.raises(UnsupportedError, match="gelu in 'd1'"):
        certify(network(SMALL, layers, hidden="gelu"), variants)


def test_a_product_of_inputs_is_bounded_by_intervals():
    layers, variants = random_layers(np.random.default_rng(0), [6, 3, 1]), Variants.of(SMALL, "sex")
    builder = Builder((6,))
    x = stack(builder, builder.add(Multiply(), [0, 0], "gate"), layers)
    assert_closes(model_of(SMALL, builder, x), variants, within=5e-3)


def test_scores_that_may_not_be_numbers_are_refused():
    huge = [(np.full((6, 2), 1e20), [0, 0]), ([[1e20], [-1e20]], [0])]
    with pytest.raises(UnsupportedError, match="'d2' may overflow"):
        certify(network(SMALL, huge), Variants.of(SMALL, "sex"))
    gappy = Schema(features=(SMALL["sex"], SMALL["a"].model_copy(update={"missing": True})))
    model = replace(network(gappy, [([[1], [0]], [0])]), schema=gappy)
    with pytest.raises(UnsupportedError, match="'a' can reach the model as missing"):
        certify(model, Variants.of(gappy, "sex"))
