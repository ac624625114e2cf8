"""What may be concluded about a model, settled before any engine runs."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from butfor._core.graph.model import GraphModel, Library, Model, Prediction
from butfor._core.loading.checks import compare_with_library
from butfor._core.loading.problem import Loaded
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.space import sampling
from butfor._core.space.schema import Floats, Rows

Asked = TypeVar("Asked", bound=Loaded)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Sealed(Model):
    """A model whose graph no prover may see. It runs on its own library, where there is one."""

    inner: GraphModel

    @property
    def library(self) -> Library | None:
        return self.inner.library

    def decide(self, rows: Rows) -> Floats:
        return self.inner.replay(rows)

    def predict(self, rows: Rows) -> Prediction:
        scores = None if self.library else self.inner.graph.evaluate(rows)
        return Prediction(self.decide(rows), scores)


def vet(problem: Asked, budget: Budget, seed: int, progress: OnProgress = silent) -> Asked:
    """Return the problem with a model that is open only if its graph agrees with its library."""
    model = problem.model
    if not model.is_open:
        reason = "; and ".join(filter(None, [model.reason, model.unconfirmed]))
        return (
            replace(problem, model=replace(model, reason=reason)) if model.unconfirmed else problem
        )
    progress(Progress("Comparing with the model's own library"))
    with budget.paused():  # importing a library, and compiling the graph's loop, are start-up
        _ = model.library
        model.decide(sampling.uniform(model.schema, 1, np.random.default_rng(seed)))
    if not (fault := model.unconfirmed or compare_with_library(problem, seed)):
        return problem
    shared: dict[str, Any] = {own.name: getattr(model, own.name) for own in fields(Model)}
    shared["reason"] = fault
    return replace(problem, model=_Sealed(**shared, inner=model.opened()))


def confirm_for_proof(problem: Loaded, budget: Budget, seed: int) -> str | None:
    """Return None if `fair` or a certificate may be stated, and else why not, to follow "because".

    The problem need not be vetted. This may import Keras, so call it only once a proof is at hand
    or a certificate is asked for. The budget's clock stands still meanwhile.
    """
    if problem.model.unconfirmed or not problem.model.is_open:
        return problem.model.unconfirmed
    with budget.paused():
        model = problem.model.opened()
        library = model.library or model.load_slow_library()
        compared = replace(model, load_library=lambda: library)
        return compare_with_library(replace(problem, model=compared), seed)
