"""The models that are searched, each as an opaque model that gives only decisions."""

import time
import warnings
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import nets
from butfor._core.graph.decision import Threshold
from butfor._core.graph.model import Model, Prediction
from butfor._core.loading.load import load_model
from butfor._core.space import sampling
from butfor._core.space.schema_file import read_schema
from butfor._core.space.variants import Variants

TABLES = (
    ("credit", "sex"),
    ("credit", "age"),
    ("census", "race"),
    ("census", "sex"),
    ("bank", "age"),
)
LEARNERS = {
    "logistic": LogisticRegression,
    "forest": lambda: RandomForestClassifier(50, max_depth=12, random_state=0),
    "MLP": lambda: make_pipeline(
        StandardScaler(), MLPClassifier((32, 16), max_iter=60, random_state=0)
    ),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class BlackBox(Model):
    """Hides a scorer behind its decisions, and keeps the CPU time that it takes."""

    score: object
    times: list[float] = field(default_factory=list)

    @property
    def seconds(self):
        return sum(self.times)

    def predict(self, rows):
        start = time.process_time()
        self.log.rows += len(rows)
        scores = self.score(rows)
        self.times.append(time.process_time() - start)
        return Prediction(self.rule.decide(scores), scores)


@dataclass(frozen=True)
class Case:
    group: str  # a learner, or the family of a network
    source: str  # a coded table, or a network
    protected: str

    @property
    def name(self):
        model = f"{self.source}, {self.group}" if self.group in LEARNERS else self.source
        return f"{model}, {self.protected}"

    @cached_property
    def _parts(self):
        if self.group in LEARNERS:
            return _fitted(self.source, self.group)
        subject = nets.case(self.source, self.protected).load()
        return subject.model.schema, subject.data.rows, subject.model.graph.evaluate

    @property
    def rows(self):
        return self._parts[1]

    @cached_property
    def variants(self):
        return Variants.of(self._parts[0], self.protected)

    def model(self):
        schema, _, score = self._parts
        return BlackBox(
            name=self.name, schema=schema, rule=Threshold(), named_classes=(0, 1), score=score
        )

    @cached_property
    def influential(self):
        """The three features, protected ones aside, that most move the score when drawn anew."""
        schema, _, score = self._parts
        random = np.random.default_rng(0)
        rows, others = (sampling.uniform(schema, 10_000, random) for _ in range(2))
        before, effects = score(rows), {}
        for index in set(range(rows.shape[1])) - set(self.variants.protected):
            changed = rows.copy()
            changed[:, index] = others[:, index]
            effects[index] = np.abs(score(changed) - before).mean()
        return sorted(effects, key=effects.get)[-3:]

    def cells(self, rows, features):
        """Count the cells that hold a row, when each of these features is cut in ten."""
        low, high = np.array([(f.low, f.high) for f in self._parts[0].features]).T
        tenths = np.minimum((rows - low) / (high - low) * 10, 9).astype(int)
        return len(np.unique(tenths[:, features], axis=0))


@cache
def _fitted(table, learner):
    schema = read_schema(nets.DATA / "coded" / f"{table}.toml")
    frame = pd.read_csv(nets.DATA / "coded" / f"{table}.csv")
    rows = frame[list(schema.names)].to_numpy(float)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LEARNERS[learner]().fit(rows, frame["label"])
    if learner == "forest":  # the same scores, several times sooner
        return schema, rows, load_model(fitted, schema=schema).model.graph.evaluate
    return schema, rows, lambda rows: fitted.predict_proba(rows)[:, 1:]


def all_cases():
    coded = [Case(learner, *table) for learner in LEARNERS for table in TABLES]
    return coded + [Case(each.model[:2], each.model, each.protected) for each in nets.usual_cases()]
