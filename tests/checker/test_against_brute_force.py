"""Whatever the checker shows about a box is true of the people in it, counted one by one."""

from dataclasses import replace

import numpy as np
import pytest

from butfor._core.checker.admission import admit
from butfor._core.checker.claims import Checker
from butfor._core.checker.examination import examine
from butfor._core.checker.grid import Boxes, grid_of, may_have_holes
from butfor._core.errors import UnsupportedError
from butfor._core.fairness.certificates.growth import Growth
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.dense import Add, Dense
from butfor._core.graph.graph import Builder
from butfor._core.graph.witness import has_witness
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.variants import Variants
from tests.certify import ensembles, small_models
from tests.certify.small_models import centered, everybody, integers, model_of, random_layers

SMALL = integers(sex=(0, 1), a=(-3, 4), b=(0, 39), c=(0, 4))
NETWORK_HEADS = {
    "sigmoid": (1, "sigmoid", Threshold()),
    "margin": (1, "linear", Threshold(0.0, inclusive=True)),
    "two probabilities": (2, "softmax", Threshold(0.3)),
    "three classes": (3, "softmax", Argmax()),
    "one against all": (3, "sigmoid", Argmax()),
    "regression": (1, "linear", Tolerance(0.5)),
    "probability": (2, "softmax", Tolerance(0.1)),
}
CONDITIONS = [
    "age + hours <= 7",
    "not (job == 'b' and age > 2) or sex == 'f'",
    "role != 'wife' or hours * age < 9",
    "missing(age) or abs(age - 2) / (hours - 3) >= -1",
    "race != 'y' and (hours // 2 if age != 1 else age % 3) ** 2 < 5",
    "max(age, hours - 4) == 2 or -age > min(hours, 1)",
]


def grown(model, variants, boxes):
    growth = Growth(model, variants, Budget())
    with open_workers(1) as workers:
        growth.run(Budget(), workers, boxes)
        found = examine(growth.certificate, model, variants, Budget(), workers)
    assert (found.cover, found.claim, found.rate) == (None, None, growth.rate)
    return growth


def members(grid, boxes, rows):
    cells = np.column_stack([axis.cell_of(codes) for axis, codes in zip(grid, rows.T, strict=True)])
    inside = ((boxes.first[:, None] <= cells) & (cells < boxes.stop[:, None])).all(axis=2)
    return inside & ~(boxes.holes[:, None] >> cells[:, boxes.holed] & 1).any(axis=2)


def random_boxes(rng, grid, variants, count):
    sizes = np.array([len(axis) for axis in grid])
    ends = np.sort(rng.integers(0, sizes, (2, count, len(grid))), axis=0)
    whole = rng.random((count, len(grid))) < rng.random((count, 1)) / 2
    whole[:, variants.protected] = True
    first, stop = np.where(whole, 0, ends[0]), np.where(whole, sizes, ends[1] + 1)
    boxes = Boxes.of(
        first.astype(np.uint16), stop.astype(np.uint16), may_have_holes(grid, variants)
    )
    holes = rng.integers(0, 2**62, (3, *boxes.holes.shape))
    boxes.holes[::2] = (holes[0] & holes[1] & ~(1 << first[:, boxes.holed]))[::2]
    return boxes


def random_grid(rng, variants, kept):
    """Cells of several values, which a forger may choose and the grower does not."""
    starts = []
    for index, feature in enumerate(variants.schema.features):
        codes = np.arange(feature.low, feature.high + 1)
        fixed = bool(feature.values) or index in variants.protected
        starts.append(codes[fixed | (codes == feature.low) | (rng.random(len(codes)) < kept)])
    return grid_of(variants, starts)


def assert_sound(model, variants, seed, kept=1.0):
    """Return how many of some random boxes got a bound that says something."""
    rng, rows = np.random.default_rng(seed), everybody(model.schema)
    grid = random_grid(rng, variants, kept)
    boxes = random_boxes(rng, grid, variants, 150)
    shown, inside = Checker.of(model, variants, grid).show(boxes), members(grid, boxes, rows)
    admitted = variants.admits(rows)
    unfair = inside @ (1.0 * (admitted & has_witness(model, variants, rows))) / inside.sum(axis=1)
    assert (shown.lower * shown.least <= unfair + 1e-12).all()
    assert (unfair <= shown.upper * shown.most + 1e-12).all()
    return np.count_nonzero(shown.upper - shown.lower < 1)


@pytest.mark.parametrize("head", NETWORK_HEADS)
@pytest.mark.parametrize("style", ["plain", "ties", "huge", "tiny", "mixed"])
def test_bounds_hold_on_networks(head, style):
    outputs, last, rule = NETWORK_HEADS[head]
    telling = 0
    for seed, hidden in enumerate(["relu", "relu", "leaky_relu", "tanh", "sigmoid"]):
        layers = random_layers(np.random.default_rng(seed), [4, 6, 4, outputs], style=style)
        dtype = np.float64 if seed == 1 else np.float32
        model = centered(SMALL, layers, hidden=hidden, last=last, rule=rule, dtype=dtype)
        protected = "c" if seed == 2 else "sex"
        telling += assert_sound(model, Variants.of(SMALL, protected), seed, 1 - seed % 2 / 2)
    assert telling > 100


@pytest.mark.parametrize("style", ["plain", "ties", "mixed"])
def test_branching_on_kinks_is_sound_and_shows_more_than_format_1(style):
    schema = integers(sex=(0, 1), a=(-3, 4), b=(-150, 149), c=(0, 4))
    variants, widths = Variants.of(schema, "sex"), np.zeros(2)
    for seed, hidden in enumerate(["relu", "leaky_relu", "relu"]):
        rng = np.random.default_rng(seed)
        layers = random_layers(rng, [4, *[16, 10, 6][: 1 + seed], 1], style=style)
        layers[0][0][2] /= 32
        model = centered(schema, layers, hidden=hidden)
        assert_sound(model, variants, seed, 1 - seed % 2 / 2)
        grid = random_grid(rng, variants, 1.0)
        boxes = random_boxes(rng, grid, variants, 150)
        for format in (1, 2):
            shown = Checker.of(model, variants, grid, format).show(boxes)
            widths[format - 1] += (shown.upper - shown.lower).sum()
    assert widths[1] < 0.5 * widths[0]


@pytest.mark.parametrize(
    "sizes", [(8, 6, 9, 4, 5, 4, 3), (263, 12, 7), (2 * 3 * 263, 11), (17, 19, 23, 3)], ids=str
)
def test_bounds_hold_in_boxes_of_several_bundles(sizes):
    """A large prime is cut into slices. Inputs near 2**20 round coarsely."""
    for seed, style in enumerate(["plain", "plain", "ties", "mixed"]):
        model = small_models.on_a_lattice(sizes, seed, style)
        variants, rng = Variants.of(model.schema, "sex"), np.random.default_rng(seed)
        grid, flips = (
            random_grid(rng, variants, 1.0),
            has_witness(model, variants, everybody(model.schema)),
        )
        flips = flips.reshape(-1, *sizes)
        first, stop = np.zeros((40, len(grid)), int), np.tile(flips.shape, (40, 1))
        for box in range(1, 40):  # parts that are large enough to fill bundles
            for feature in rng.integers(1, len(grid), 1 + box % 3):
                cut = rng.integers(first[box, feature], stop[box, feature])
                first[box, feature], stop[box, feature] = (
                    (0, cut + 1) if box % 2 else (cut, stop[box, feature])
                )
        shown = Checker.of(model, variants, grid).show(
            Boxes.of(first.astype("u2"), stop.astype("u2"))
        )
        shares = np.array(
            [flips[tuple(map(slice, *ends))].mean() for ends in zip(first, stop, strict=True)]
        )
        assert ((shown.lower <= shares) & (shares <= shown.upper)).all()
        assert (shown.upper - shown.lower).min() < 0.5 or seed == 1


def test_more_kinks_and_variants_than_there_is_room_for_are_still_bounded():
    schema = integers(sex=(0, 11), a=(-8, 7), b=(-20, 19))
    layers = random_layers(np.random.default_rng(0), [3, 300, 1])
    layers[0] = layers[0][0] * [[0.02], [1], [0.4]], layers[0][1] / 4
    assert assert_sound(centered(schema, layers), Variants.of(schema, "sex"), 0) > 75


@pytest.mark.parametrize("head", sorted(ensembles.HEADS.keys() - {"count"}))
def test_bounds_hold_on_trees(head):
    for seed in range(6):
        options = {"links": (ensembles.LINK,), "step": 0.25 if seed % 2 else None}
        model = ensembles.random_model(seed, head, dtype=[np.float32, float][seed % 2], **options)
        where = CONDITIONS[seed] if seed % 3 else None
        variants = Variants.of(model.schema, ["sex", "race,sex", "job"][seed // 2], where)
        assert assert_sound(model, variants, seed, 0.6 if seed % 4 else 1.0) > 0


def encoded_network(seed):
    """One-hot, imputed and scaled columns, some read twice, and a residual connection."""
    rng, schema = (
        np.random.default_rng(seed),
        Schema(features=ensembles.FEATURES, links=(ensembles.LINK,)),
    )
    builder = Builder((len(schema.features),))

    def add(operation, *given):
        return builder.add(operation, given, "step")

    def dense(given, units):
        weights = rng.normal(size=(builder.nodes[given].shape[0], units))
        return add(Dense(weights.astype("f4"), rng.normal(size=units).astype("f4")), given)

    age = add(Arithmetic("divide", np.array([-3.0])), add(Impute(np.ones(1)), add(Select((0,)), 0)))
    job = add(Lookup(np.eye(5)), add(Select((2,)), 0))
    x = add(Cast(np.dtype("f4")), add(Concatenate(), age, job, add(Select((1, 3, 4, 5)), 0)))
    first = dense(x, 5)
    scaled = add(Arithmetic("multiply", rng.normal(size=5).astype("f4")), first)
    hidden = add(Add(), add(Activation("relu"), first), add(Activation("relu"), scaled))
    logit = dense(add(Concatenate(), hidden, x, hidden), 1)
    middle = np.median(builder.finish(logit).evaluate(everybody(schema)))
    logit = add(Arithmetic("subtract", middle + 0.01), logit)
    return model_of(schema, builder, add(Activation("sigmoid"), logit))


@pytest.mark.parametrize("seed", range(len(CONDITIONS)))
def test_a_grown_certificate_closes_in_on_the_true_rate(seed):
    trees = ensembles.random_model(seed, "sigmoid", links=(ensembles.LINK,))
    for model in (encoded_network(seed), trees):
        variants = Variants.of(model.schema, "sex", CONDITIONS[seed])
        assert_sound(model, variants, seed)
        truth = ensembles.true_rate(model, variants)
        early, late = (grown(model, variants, boxes).rate for boxes in (40, 10_000))
        assert early[0] <= truth <= early[1]
        slack = 0.1 if " / " in CONDITIONS[seed] else 1e-3  # a division by zero stays open
        assert truth - slack < late[0] <= truth <= late[1] < truth + slack


def test_forged_holes_are_caught():
    model = ensembles.random_model(0, "sigmoid")
    variants = Variants.of(model.schema, "sex")
    true = grown(model, variants, 200).certificate
    box, place = np.argwhere(true.holes > 0)[-1]
    left_out, nothing = true.holes[box, place], np.zeros_like(true.holes)

    def with_holes(bits):
        holes = true.holes.copy()
        holes[box, place] = bits
        return replace(true, holes=holes)

    whole = grown(model, variants, 1).certificate
    for forged, why in (
        (with_holes(0), "boxes"),
        (with_holes(-1), "is empty"),
        (with_holes(left_out ^ (left_out & -left_out)), "boxes"),
        (replace(true, holes=nothing), "overlap"),
        (replace(true, holed=true.holed * 0), "cannot have any"),
        (replace(whole, holes=whole.holes + 1), "there is a gap in"),
    ):
        with open_workers(1) as workers:
            assert why in examine(forged, model, variants, Budget(), workers).cover


@pytest.mark.parametrize("condition", CONDITIONS)
def test_who_is_admitted_is_bounded_in_any_box_and_known_at_a_point(condition):
    schema = Schema(features=ensembles.FEATURES, links=(ensembles.LINK,))
    variants, rng = Variants.of(schema, "sex", condition), np.random.default_rng(0)
    grid, rows = random_grid(rng, variants, 1.0), everybody(schema)
    boxes = random_boxes(rng, grid, variants, 400)
    first, stop = boxes.first, boxes.stop
    free = [index not in variants.protected for index in range(len(grid))]
    stop[:100, free] = first[:100, free] + 1
    found, inside = admit(variants, grid, first, stop), 1.0 * members(grid, boxes, rows)
    people = inside.sum(axis=1)
    own, each = (
        inside @ variants.admits(rows) / people,
        inside @ variants.admits(variants.expand(rows)),
    )
    assert (found.least - 1e-12 <= own).all() and (own <= found.most + 1e-12).all()
    assert (found.surely <= (each == people[:, None])).all() and ((each > 0) <= found.maybe).all()
    assert (found.least == found.most)[:100].mean() > 0.85  # all but a division by zero


def test_a_single_witness_is_never_called_fair():
    schema = integers(sex=(0, 1), a=(0, 99), b=(0, 99))
    model = small_models.network(schema, small_models.needle([70, 13]))
    lower, upper = grown(model, Variants.of(schema, "sex"), 20_000).rate
    assert 0.99e-4 < lower <= 1e-4 <= upper < 1.01e-4


@pytest.mark.parametrize(("dtype", "fair"), [(np.float32, False), (np.float64, True)])
def test_a_witness_that_only_rounding_makes_is_not_proved_away(dtype, fair):
    # Exactly, the score is 0.5 for both. In float32, adding 2**24 to it loses the half.
    layers = [([[2.0**24, 2.0**24], [0.5, 0.0]], [0, 0]), ([[1.0], [-1.0]], [0])]
    schema = integers(sex=(0, 1), one=(1, 1))
    model = small_models.network(schema, layers, last="linear", rule=Threshold(0.25), dtype=dtype)
    variants = Variants.of(schema, "sex")
    assert has_witness(model, variants, everybody(schema)).all() != fair
    assert (grown(model, variants, 10).rate[1] == 0) == fair


def test_real_features_are_weighed_by_length_with_missing_apart():
    income = Feature(name="income", type="real", min=-1, max=3, missing=True)
    schema = Schema(features=(SMALL.features[0], income))
    builder = Builder((2,))
    x = builder.add(Impute(np.zeros(2)), 0, "impute")
    score = builder.add(Dense(np.ones((2, 1)), np.zeros(1)), x, "score")
    model = model_of(schema, builder, score, Threshold(0.7))  # a witness from -0.3 to 0.7
    for where, truth in ((None, 0.99 / 4 + 0.01), ("income > 0.1", 0.6 / 2.9)):
        lower, upper = grown(model, Variants.of(schema, "sex", where), 500).rate
        assert truth - 0.003 < lower <= truth <= upper < truth + 0.003


def test_overflow_proves_nothing_and_an_unknown_step_is_named():
    layers = [(np.full((4, 1), 1e38), [0]), ([[1.0]], [0])]
    variants = Variants.of(SMALL, "sex")
    assert grown(small_models.network(SMALL, layers), variants, 20).rate == (0, 1)
    with pytest.raises(UnsupportedError, match="no rule for gelu in 'd1'"):
        Growth(small_models.network(SMALL, layers, hidden="gelu"), variants, Budget())
