"""Run as plain Python, which checks every index, the kernels give the same bounds."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from butfor._core.checker.claims import Checker
from butfor._core.graph.decision import Argmax, Tolerance
from butfor._core.space.variants import Variants
from tests.certify import ensembles
from tests.certify.rates import certify
from tests.certify.small_models import centered, random_layers
from tests.certify.test_network_bounds import PEOPLE, SMALL, pipeline
from tests.checker.test_against_brute_force import random_boxes, random_grid


def cases():
    rng = np.random.default_rng(0)
    yield centered(SMALL, random_layers(rng, [6, 9, 5, 1])), "sex", None
    yield centered(SMALL, random_layers(rng, [6, 4, 3, 1]), hidden="tanh"), "b", None
    layers = random_layers(rng, [6, 5, 3])
    yield centered(SMALL, layers, hidden="leaky_relu", last="softmax", rule=Argmax()), "sex", None
    yield centered(SMALL, random_layers(rng, [6, 5, 1]), rule=Tolerance(0.5)), "sex", None
    yield pipeline(rng, (5,), schema=PEOPLE), "race,sex", "debt > 2"
    for seed, head in enumerate(("sigmoid", "three classes", "probability", "count")):
        yield ensembles.random_model(seed, head, links=(ensembles.LINK,)), "sex", None


def bounds():
    """Return, for each case, the engine's bounds on the rate and the checker's on some boxes."""
    found = []
    for model, protected, where in cases():
        variants, rng = Variants.of(model.schema, protected, where), np.random.default_rng(1)
        rate, claims = certify(model, variants, max_boxes=24), []
        if model.graph.output.operation.name != "exponential":
            grid = random_grid(rng, variants, 1.0)
            shown = Checker.of(model, variants, grid).show(random_boxes(rng, grid, variants, 4))
            claims = [*shown.lower.tolist(), *shown.upper.tolist()]
        found.append({"rate": [rate.lower, rate.upper], "claims": claims})
    return found


def test_the_kernels_give_the_same_bounds_without_the_compiler():
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.certify.test_uncompiled"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "NUMBA_DISABLE_JIT": "1"},
    )
    for plain, compiled in zip(json.loads(printed), bounds(), strict=True):
        assert compiled["rate"] != [0, 1]
        # The engine's sums may be reordered, which can move a value across the edge of a bin.
        np.testing.assert_allclose(plain["rate"], compiled["rate"], atol=1e-6)
        assert plain["claims"] == compiled["claims"]


if __name__ == "__main__":
    print(json.dumps(bounds()))
