from dataclasses import replace

import numpy as np
import pytest

from butfor._core.certify.bounder import Status
from butfor._core.certify.regions import Regions
from butfor._core.certify.trees.bounder import tree_bounder
from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Cast
from butfor._core.graph.decision import Threshold
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Builder
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import Tree, TreeEnsemble
from butfor._core.graph.witness import decide_variants, flipped, has_witness
from butfor._core.loading.load import load
from butfor._core.space import sampling
from butfor._core.space.measure import Marginal, Measure
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.variants import Variants
from tests.certify.ensembles import (
    FEATURES,
    HEADS,
    LINK,
    everybody,
    random_model,
    true_rate,
    weights_of,
)
from tests.certify.rates import certify
from tests.formats.tabular_cases import CASES
from tests.graph.forests import random_tree

SEX = Feature(name="sex", type="category", values=("f", "m"))
REAL = Feature(name="x", type="real", min=0, max=1)


def check_every_box(model, variants, measure=None):
    """Split to the end, holding each box against brute force. Return the mass left undecided."""
    measure = measure or Measure.uniform(model.schema)
    rows = everybody(model.schema)
    weights, flips = weights_of(rows, measure), has_witness(model, variants, rows)
    bounder = tree_bounder(model, variants, Regions.of(variants, measure), measure)
    bounded, covered, undecided = bounder.start(), np.zeros(len(rows), int), 0.0
    while len(bounded.states):
        inside = bounder.boxes(bounded.states).contains(rows)
        truth, status = inside @ (weights * flips), bounded.status
        assert (bounded.lower <= truth * (1 + 1e-12)).all()
        assert (truth <= bounded.upper * (1 + 1e-12)).all()
        assert not (inside[status == Status.FAIR] & flips).any()
        assert not (inside[status == Status.UNFAIR] & ~flips).any()
        covered += inside[status != Status.OPEN].sum(axis=0)
        undecided += (bounded.upper - bounded.lower)[status == Status.STUCK].sum()
        bounded = bounder.refine(bounded.states[status == Status.OPEN])
    assert (covered == 1).all()
    return undecided


def plain_model(features, trees, *tail, rule=None, dtype=np.float64):
    builder = Builder((len(features),))
    node = builder.add(Cast(np.dtype(dtype)), 0, "input")
    for step in (TreeEnsemble.of(trees, dtype=dtype), *tail):
        node = builder.add(step, node, type(step).__name__)
    schema, graph = Schema(features=features), builder.finish(node)
    return GraphModel(
        name="m", schema=schema, rule=rule or Threshold(0), named_classes=(0, 1), graph=graph
    )


def stump(feature, threshold, left, right):
    return Tree(
        left=[1, -1, -1], right=[2, -1, -1], feature=feature, threshold=threshold,
        value=[0, left, right],
    )  # fmt: skip


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("protected", ["sex", "race,sex", "age"])
@pytest.mark.crossed
def test_every_box_holds_its_true_share_and_all_are_decided_in_the_end(head, protected):
    for seed in range(6):
        model = random_model(seed, head, links=(LINK,) * (seed in (1, 2, 3)))
        assert check_every_box(model, Variants.of(model.schema, protected)) == 0


@pytest.mark.parametrize("head", HEADS)
def test_ties_in_single_precision_are_never_decided_wrongly(head):
    for seed in range(10, 14):
        model = random_model(seed, head, step=0.25, dtype=np.float32)
        assert check_every_box(model, Variants.of(model.schema, "sex")) < 0.6


def lopsided(seed):
    rng = np.random.default_rng(seed)
    marginals = []
    for feature in FEATURES:
        shares = rng.dirichlet(np.full(feature.size + feature.missing, 0.1))
        shares[shares.argmin()] = 0
        shares /= shares.sum()
        starts, missing = feature.low + np.arange(feature.size), shares[-1] * feature.missing
        marginals.append(Marginal(feature, starts, shares[: feature.size], missing))
    return Measure(tuple(marginals))


@pytest.mark.parametrize("seed", range(8))
def test_a_measure_may_be_lopsided_or_leave_people_out(seed):
    model = random_model(seed, ["sigmoid", "regression"][seed % 2])
    assert check_every_box(model, Variants.of(model.schema, "sex"), lopsided(seed)) == 0


@pytest.mark.parametrize(
    "constraint",
    [
        "hours > 2 and not missing(age)",
        'role != "wife" or hours < 3',
        'race != "x" or age + hours > 5',
        'job in ["a", "d"] or sex == "m"',
    ],
)
def test_constraints_leave_out_people_and_variants(constraint):
    for seed in range(4):
        model = random_model(seed, "sigmoid", constraints=(constraint,), links=(LINK,))
        variants = Variants.of(model.schema, "sex,race")
        truth = true_rate(model, variants)
        early, last = certify(model, variants, max_boxes=20), certify(model, variants)
        assert early.lower <= last.lower + 1e-9 and last.upper <= early.upper + 1e-9
        assert last.lower <= truth <= last.upper < last.lower + 1e-6


def wide_model():
    rng = np.random.default_rng(3)
    code = Feature(name="code", type="category", values=tuple(range(70)))
    features = (code, Feature(name="age", type="integer", min=-5, max=75), SEX)
    candidates = [np.arange(69.0), np.arange(-5.0, 75), [0.5]]
    trees = [random_tree(rng, candidates, 4) for _ in range(20)]
    trees += [stump(1, age, 0, 0.001) for age in range(75)]
    return plain_model(features, trees)


@pytest.mark.parametrize("protected", ["sex", "code", "age"])
def test_an_axis_may_have_more_cells_than_a_word_has_bits(protected):
    model = wide_model()
    assert check_every_box(model, Variants.of(model.schema, protected)) == 0


@pytest.mark.parametrize("head", ["sigmoid", "three votes", "probability"])
def test_a_box_gets_the_same_bounds_alone_as_among_others(head):
    model = random_model(1, head, links=(LINK,), constraints=('race != "x" or hours > 3',))
    variants, measure = Variants.of(model.schema, "race,sex"), lopsided(1)
    bounder = tree_bounder(model, variants, Regions.of(variants, measure), measure)
    bounded = bounder.start()
    for _ in range(3):
        states = bounded.states[bounded.status == Status.OPEN][:12]
        bounded = bounder.refine(states)
        for parent, state in enumerate(states):
            alone, own = bounder.refine(state[None]), bounded.parents == parent
            for name in ("states", "lower", "upper"):
                np.testing.assert_array_equal(getattr(alone, name), getattr(bounded, name)[own])


def test_a_real_feature_is_weighed_by_length():
    trees = [stump(0, 0.3, -3, 0), stump(0, 0.55, 0, 3), stump(1, 0.5, -1, 1)]
    model = plain_model((REAL, SEX), trees)
    bounds = certify(model, Variants.of(model.schema, "sex"))
    assert (bounds.lower, bounds.upper) == pytest.approx((0.25, 0.25))


@pytest.mark.parametrize(("dtype", "fair"), [(np.float64, False), (np.float32, True)])
def test_a_witness_at_a_single_float_is_not_lost(dtype, fair):
    trees = [stump(0, 0.3, -3, 0), stump(0, np.nextafter(0.3, 1), 0, 3), stump(1, 0.5, -1, 1)]
    model = plain_model((REAL, SEX), trees, dtype=dtype)
    bounds = certify(model, Variants.of(model.schema, "sex"))
    assert bounds.fair == fair and bool(bounds.witnesses) != fair and bounds.upper < 1e-9


@pytest.mark.parametrize(
    ("trees", "tail", "rule"),
    [
        # Exactly, both sums are positive. In single precision, 1e8 + 1 - 1e8 is zero.
        ([stump(0, 2, 1e8, 0), stump(1, 0.5, 1, 9), stump(0, 2, -1e8, 0)], (), Threshold(0)),
        # And the sigmoid of 1e-8 is not above a half.
        ([stump(1, 0.5, 1e-8, 1e-5)], (Activation("sigmoid"),), Threshold(0.5)),
    ],
)
def test_a_flip_that_only_rounding_causes_is_not_called_fair(trees, tail, rule):
    model = plain_model((REAL, SEX), trees, *tail, rule=rule, dtype=np.float32)
    bounds = certify(model, Variants.of(model.schema, "sex"))
    assert bounds.witnesses and bounds.upper == 1


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_trees_that_use_sex_too_little_to_matter_are_proved_fair(scale):
    trees = [stump(0, 0.5, -2 * scale, 2 * scale), stump(1, 0.5, -scale, scale)]
    model = plain_model((REAL, SEX), trees, dtype=np.float32)
    assert certify(model, Variants.of(model.schema, "sex")).fair


def test_a_tie_is_fair_where_no_tree_asks_for_sex():
    tree = Tree(
        left=[1, -1, 3, -1, -1], right=[2, -1, 4, -1, -1], feature=[0, 0, 1, 0, 0],
        threshold=0.5, value=[0, 0, 0, 1, 2],
    )  # fmt: skip
    model = plain_model((REAL, SEX), [tree])
    assert certify(model, Variants.of(model.schema, "sex")).fair


def test_a_step_that_cannot_be_bounded_is_named():
    model = plain_model((REAL, SEX), [stump(1, 0.5, -1, 1)], Activation("gelu"))
    variants = Variants.of(model.schema, "sex")
    with pytest.raises(UnsupportedError, match="'Activation' cannot be bounded after trees"):
        certify(model, variants)
    builder = Builder((2,))
    mixed = builder.add(Dense(np.ones((2, 2)), np.zeros(2)), 0, "pca")
    with pytest.raises(UnsupportedError, match="'pca' mixes columns"):
        graph = builder.finish(builder.include(model.graph, mixed))
        certify(replace(model, graph=graph), variants)


@pytest.mark.parametrize(
    "name", ["forest", "histogram, 3 classes", "XGBoost, sparse", "LightGBM, categories passed on"]
)
def test_bounds_on_raw_columns_hold_the_librarys_own_sampled_rate(name, tmp_path):
    case = CASES[name](tmp_path)
    subject = load(case.model, protected="sex", data=case.data, trust=case.trust)
    model, variants = subject.model, subject.variants
    people = sampling.uniform(model.schema, 20_000, np.random.default_rng(0))
    rate = flipped(decide_variants(model.replay, variants, people), 0).mean()
    bounds, error = certify(model, variants, max_boxes=2000), 4 * np.sqrt(rate / len(people))
    assert bounds.lower - error < rate < bounds.upper + error
    assert bounds.upper - bounds.lower < 0.02
