"""Small models that log every row that they are sent, and the truth about them by brute force."""

import numpy as np
import pandas as pd

from butfor._core.graph.decision import Threshold
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.runtime.budget import Budget
from butfor._core.search.oracle import Oracle
from butfor._core.search.tester import Tester
from butfor._core.space import sampling
from butfor._core.space.schema import Schema
from butfor._core.space.variants import Variants

FEATURES = [
    {"name": "income", "type": "integer", "min": 0, "max": 999},
    {"name": "debt", "type": "real", "min": 0, "max": 50},
    {"name": "age", "type": "integer", "min": 18, "max": 70},
    {"name": "job", "type": "category", "values": ["clerk", "nurse", "pilot", "none"]},
    {"name": "role", "type": "category", "values": ["Wife", "Husband", "Single"]},
    {"name": "sex", "type": "category", "values": ["female", "male"]},
]
SCHEMA = Schema.model_validate({"features": FEATURES})


def merit(frame, bias=20):
    job = frame["job"].map({"clerk": 0, "nurse": 60, "pilot": 150, "none": -120}).astype(float)
    plain = frame["income"] - 6 * frame["debt"].fillna(9) + 2 * frame["age"] + job - 450
    return (plain + bias * (frame["sex"] == "male")).to_numpy(float)


def lend(frame):
    """Favors men by 20 points of about 1,000, so that 2% of the domain has a witness."""
    return np.where(merit(frame) > 0, "approved", "denied")


class Logged:
    def __init__(self, function=lend):
        self.function, self.frames = function, []

    def __call__(self, frame):
        self.frames.append(frame.copy())
        return self.function(frame)

    @property
    def sent(self):
        return pd.concat(self.frames) if self.frames else pd.DataFrame()


def applicants(count=300, seed=0):
    """Real rows fill only a corner of the domain."""
    random = np.random.default_rng(seed)
    rows = sampling.uniform(SCHEMA, count, random)
    rows[:, 0] = np.clip(random.normal(400, 120, count), 0, 999).round()
    rows[:, 1] = random.uniform(0, 15, count).round(1)
    return rows


def start(
    function=lend, schema=SCHEMA, protected="sex", *, calls=None, scores=True, rule=None, **settings
):
    model = OpaqueModel(
        name="lender",
        schema=schema,
        rule=rule or Threshold(),
        own_rule=rule is None,
        named_classes=(),
        function=function,
        reason="",
    )
    answers = Oracle(model, Budget(), calls, scores=scores)
    return Tester(answers, Variants.of(schema, protected), **settings)
