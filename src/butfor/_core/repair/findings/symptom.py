"""What a check reports, before any refit."""

from dataclasses import dataclass
from typing import Literal

from butfor._core.mutate.rebuild import Rewrite
from butfor._core.mutate.suite import Reading
from butfor._core.results.repair import Defect


@dataclass(frozen=True, kw_only=True)
class Symptom:
    kind: Defect
    layer: str
    cause: str
    evidence: str
    edit: str
    rewrite: Rewrite | None  # the edit, if butfor can make it
    # A certain one is a fault in any network. The others are found in sound ones too, so they are
    # reported only if their edit gains much, or if a strong one's network has hardly learned.
    weight: Literal["certain", "strong", "weak"]
    # What the edit must also beat, lest more training or a new start be all that helps.
    control: Rewrite | None = None
    reading: Reading | None = None  # of the output after the edit, if that changes

    @property
    def is_effect(self) -> bool:
        """Whether almost any other fault could have led to it."""
        return self.kind in ("constant", "untrained") and self.control is None


def figure(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e9 else f"{number + 0.0:.3g}"
