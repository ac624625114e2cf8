"""What the common loader suite is told about a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Case:
    """`scores` and `decisions` ask the model's own library about a DataFrame, without butfor."""

    model: Any  # a path or a live object
    scores: Callable  # of which the last columns are compared with the graph's
    decisions: Callable | None = None  # classes; None for a regression
    data: Any = None
    schema: Any = None
    rounding: float = 1e-9  # relative and absolute
    trust: bool = False
