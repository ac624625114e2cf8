"""What a model's file tells of its training, which its graph does not."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from butfor._core.graph.graph import Tensor

Family = Literal["binary", "categorical", "sparse", "log", "hinge", "distance"]

# Keras's and PyTorch's names, in lower case without underscores. A star marks one of logits.
_NAMES: dict[Family, str] = {
    "binary": "binarycrossentropy binaryfocalcrossentropy bce bceloss *bcewithlogitsloss "
    "*binarycrossentropywithlogits",
    "categorical": "categoricalcrossentropy categoricalfocalcrossentropy cce",
    "sparse": "sparsecategoricalcrossentropy *crossentropyloss *crossentropy",
    "log": "nllloss",
    "hinge": "hinge squaredhinge",
    "distance": "mse mae mape msle meansquarederror meanabsoluteerror meanabsolutepercentageerror "
    "meansquaredlogarithmicerror huber logcosh mseloss l1loss smoothl1loss huberloss",
}


@dataclass(frozen=True)
class Loss:
    name: str  # as it was written
    family: Family
    logits: bool  # it applies the sigmoid or the softmax by itself

    @property
    def is_of_classes(self) -> bool:
        return self.family != "distance"


def named_loss(name: str, from_logits: bool = False) -> Loss | None:
    """Return None for a loss of the user's own, or another that nothing is known of."""
    key = name.lower().replace("_", "")
    for family, names in _NAMES.items():
        if {key, f"*{key}"} & set(names.split()):
            return Loss(name, family, from_logits or key not in names.split())
    return None


@dataclass(frozen=True)
class LayerSettings:
    """One layer, also if it adds nothing to the graph."""

    kind: str  # its class
    units: int | None = None  # or filters
    dropout: float = 0.0
    frozen: bool = False
    untouched: bool = False  # its weights look as its initializer left them


@dataclass(frozen=True)
class Training:
    loss: Loss | None = None
    layers: Mapping[str, LayerSettings] = field(default_factory=dict)  # by source, in order
    pytorch: bool = False  # where it is the custom to leave the last sigmoid to the loss


_DIVERGED = ContextVar("diverged", default=False)


@contextmanager
def allowing_divergence() -> Iterator[None]:
    """Let the readers open a network whose weights are not finite, so that it can be told why."""
    token = _DIVERGED.set(True)
    try:
        yield
    finally:
        _DIVERGED.reset(token)


def are_readable(weights: Tensor) -> bool:
    return _DIVERGED.get() or bool(np.isfinite(weights).all())
