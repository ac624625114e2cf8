"""What the readers of XGBoost, LightGBM and CatBoost share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from butfor._core.errors import InputError
from butfor._core.formats.flow import Flow, Head, Matrix
from butfor._core.formats.inputs import Input, Inputs
from butfor._core.formats.releases import Origin
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance
from butfor._core.graph.graph import Tensor
from butfor._core.runtime.extras import optional, require
from butfor._core.space.schema import Value

MAX_MODEL_BYTES = 2**30
MAX_INPUTS = 1_000_000
MAX_OUTPUTS = 10_000


class Booster(Protocol):
    """A boosted model that is read, alone or at the end of a pipeline."""

    @property
    def inputs(self) -> Inputs: ...

    def translate(self, flow: Flow, matrix: Matrix, source: str) -> Head: ...


@dataclass(frozen=True)
class Predictor:
    """Gives a bare booster scikit-learn's methods."""

    scores: Callable[[Any], Any]  # its probabilities, or the value of a regression
    classes: tuple[Value, ...]  # empty for a regression
    choose: Callable[[Any], Any] | None = None  # each class's index, if not by the probabilities

    def predict_proba(self, table: Any) -> Tensor:
        return np.asarray(self.scores(table)).reshape(len(table), -1)

    def predict(self, table: Any) -> Tensor:
        if self.choose:
            return np.take(np.array(self.classes), np.asarray(self.choose(table), int))
        scores = self.predict_proba(table)
        if not self.classes:
            return scores
        chosen = rule_for(len(self.classes), scores.shape[1]).decide(scores)
        return np.take(np.array(self.classes), chosen.astype(int))


def rule_for(classes: int, width: int) -> Rule:
    """Return how probabilities decide, or with no classes a regression."""
    return Tolerance(0.0) if not classes else Threshold() if width == 1 else Argmax()


def coded(flow: Flow, matrix: Matrix, inputs: Sequence[Input], source: str) -> int:
    """Return the node that a booster reads, in which a pandas category is its code."""
    if matrix is flow.start:  # matching may have found lists that the model itself lacks
        inputs = [fed.input for fed in flow.feed.columns]
    lanes = [
        flow.category_codes(lane, own.known, source)
        for lane, own in zip(matrix.lanes, inputs, strict=True)
    ]
    return flow.gather(lanes, source)


def must(holds: object, part: str) -> None:
    if not holds:
        raise InputError(f"is damaged, in {part}.")


def indices_below(indices: Any, limit: Any) -> bool:
    """Tell whether these are a flat list of whole numbers from 0 up to, but not at, `limit`."""
    given = np.asarray(indices)
    whole = given.ndim == 1 and (given.dtype.kind in "iu" or not given.size)
    return whole and bool(((given >= 0) & (given < limit)).all())


def import_library(name: str, origin: Origin, reason: str | None) -> ModuleType | None:
    """Import a library that can be trusted for a file: if at hand or, given why, without fail."""
    if reason is None:
        library = optional(name)
        return None if library is None or origin.outdates(library.__version__) else library
    library = require(name, extra=name, purpose=f"{reason}, so running it")
    if fault := origin.outdates(library.__version__):
        raise InputError(f"{reason}, so its library must run it. But {fault}. Upgrade it.")
    return library
