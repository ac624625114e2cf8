"""The arguments of audit, prove and search, as one frozen object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from butfor._core.groups.options import GroupOptions, Values
from butfor._core.results.fairness import AuditResult
from butfor._core.results.gates import Baseline
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.search.confidence import RISK
from butfor._core.search.sg_settings import SG
from butfor._core.space.relation import Epsilon
from butfor._core.space.schema_file import SchemaSource
from butfor._core.space.tables import TableSource
from butfor._core.space.wording import WordsSource

_FOR_LOADING = (
    *("protected", "data", "schema", "label", "favorable", "threshold", "tolerance", "bands"),
    *("where", "epsilon", "one_way", "trust", "inputs", "calls", "groups"),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    # The problem.
    model: object = None
    protected: str | Sequence[str] = ()
    data: TableSource | None = None
    schema: SchemaSource | None = None
    inputs: str | Sequence[str] | None = None
    label: str | None = None
    favorable: Values | None = None
    threshold: float | None = None
    tolerance: float | None = None
    bands: Mapping[str, Sequence[float]] | None = None
    where: str | None = None
    epsilon: Epsilon | None = None
    one_way: str | None = None
    words: WordsSource | None = None
    text: str = "text"
    trust: bool = False
    groups: GroupOptions = field(default_factory=GroupOptions)
    # Gates.
    max_flipped: float | None = None
    max_rate: float | None = None
    min_ratio: float | None = None
    max_error_gap: float | None = None
    baseline: StrPath | AuditResult | Baseline | None = None
    max_worse: float | None = None
    # Files to write.
    certificate: StrPath | None = None
    export: StrPath | None = None
    # How to search.
    strategy: str | SG = "auto"
    decisions_only: bool = False
    examples: int = 12
    # Budgets, and where the work runs.
    seconds: float | None = None
    brief: bool = False  # there is no budget to spend, so the work ends once it has the answer
    risk: float = RISK
    boxes: int | None = None
    tests: int | None = None
    calls: int | None = None
    seed: int = 0
    workers: int | None = None
    scheduler: str | None = None
    checkpoint: StrPath | None = None
    resume: bool | None = False
    progress: OnProgress = silent

    @property
    def for_loading(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FOR_LOADING}

    @property
    def limits(self) -> dict[str, float]:
        """The gates that were asked for, by their names."""
        names = ("max_flipped", "max_rate", "min_ratio", "max_error_gap", "max_worse")
        given = {name.replace("_", "-"): getattr(self, name) for name in names}
        return {name: limit for name, limit in given.items() if limit is not None}

    @property
    def files(self) -> tuple[object, ...]:
        """What no output may overwrite."""
        return self.model, self.data, self.schema, self.baseline, self.words
