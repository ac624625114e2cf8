"""The checker's method is part of the format: a change to it must still confirm stored claims."""

from pathlib import Path

import numpy as np
import pytest

from butfor._core.checker.certificate import read_certificate
from butfor._core.checker.examination import examine
from butfor._core.graph.graph import Builder
from butfor._core.graph.trees import Tree, TreeEnsemble
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.variants import Variants
from tests.certify.ensembles import true_rate
from tests.certify.small_models import integers, model_of, network

SCHEMA = integers(sex=(0, 1), a=(-20, 19), b=(-20, 19), c=(0, 5))
CATEGORY = Feature(name="c", type="category", values=tuple("uvwxyz"))
STORED = sorted(Path(__file__).parent.glob("format-*/*.npz"))


def wavy(*shape):
    """Numbers that look random, and depend on no generator's version."""
    return np.sin(np.arange(1, np.prod(shape) + 1) ** 2).round(2).reshape(shape)


def stacked(hidden, bias):
    layers = [
        (wavy(4, 6) / [[1], [8], [8], [2]], wavy(6)),
        (wavy(6, 5), wavy(5)),
        (wavy(5, 1), [bias]),
    ]
    return network(SCHEMA, layers, hidden=hidden)


def boosted(schema=SCHEMA):
    trees = [
        Tree(
            left=[1, 3, 5, -1, -1, -1, -1],
            right=[2, 4, 6, -1, -1, -1, -1],
            feature=(features := (number + np.arange(7) ** 2 // 2 + np.arange(7)) % 4),
            threshold=np.choose(features, [0.5, 15 * values, -15 * values, 2 + 2 * values]),
            value=values,
        )
        for number, values in enumerate(wavy(12, 7))
    ]
    builder = Builder((4,))
    return model_of(schema, builder, builder.add(TreeEnsemble.of(trees), 0, "trees"))


MODELS = {
    "relu": lambda: stacked("relu", -4.24),
    "tanh": lambda: stacked("tanh", -1.53),
    "trees": boosted,
    "holes": lambda: boosted(Schema(features=(*SCHEMA.features[:3], CATEGORY))),
}


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_certificate_still_passes(path):
    model, stored = MODELS[path.stem](), read_certificate(path)
    variants = Variants.of(model.schema, "sex")
    with open_workers(1) as workers:
        found = examine(stored, model, variants, Budget(), workers)
    assert (found.cover, found.claim) == (None, None)
    assert 0 < found.rate[0] < true_rate(model, variants) < found.rate[1] < 1
