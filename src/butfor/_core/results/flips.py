"""Everyone in a table whose decision changes. It stays in memory, and is in no report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.space.schema import Feature, Floats, Value


@dataclass(frozen=True)
class Flips:
    """No field is compared, so that a result still equals the one read back from its report."""

    # Each (people, 3 + protected): the row's number, its outcome, another, and its codes.
    parts: Sequence[Floats] | None = field(default=None, compare=False)
    protected: Sequence[Feature] = field(default=(), compare=False)
    classes: Sequence[Value] = field(default=(), compare=False)  # empty for scores
    index: "pd.Index[Any] | None" = field(default=None, compare=False)

    def frame(self) -> pd.DataFrame:
        none = np.empty((0, 3 + len(self.protected)))
        numbers, own, other, *codes = np.concatenate([none, *(self.parts or ())]).T
        places = numbers.astype(np.intp) - 1
        columns: dict[str, Any] = {"row": places + 1}
        for name, outcomes in (("decision", own), ("otherwise", other)):
            named = pd.Index(self.classes)[outcomes.astype(np.intp)] if self.classes else outcomes
            columns[name] = np.asarray(named)
        for feature, column in zip(self.protected, codes, strict=True):
            name = f"own {feature.name}" if feature.name in columns else feature.name
            columns[name] = list(map(feature.value, column))
        return pd.DataFrame(columns, places if self.index is None else self.index[places])
