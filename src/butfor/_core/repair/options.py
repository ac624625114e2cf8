"""The arguments that say what a network is tested on, checked against each other."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property

from butfor._core.errors import InputError, option
from butfor._core.formats.network import Network
from butfor._core.formats.registry import imported, read_network
from butfor._core.groups.options import GroupOptions
from butfor._core.loading.load import load
from butfor._core.loading.problem import Problem
from butfor._core.repair.arrays import (
    ArraySource,
    Task,
)
from butfor._core.results.provenance import question
from butfor._core.results.result import Provenance
from butfor._core.runtime.context import Context, open_context
from butfor._core.runtime.files import StrPath
from butfor._core.runtime.progress import OnProgress, silent
from butfor._core.space.schema import Value
from butfor._core.space.schema_file import SchemaSource
from butfor._core.space.tables import TableSource

DEFAULT_DELTA = 0.001  # between a person's variants
DEFAULT_LOSS = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The arguments of locate and repair."""

    model: object
    data: TableSource | None
    schema: SchemaSource | None
    label: str | None
    inputs: ArraySource | None
    targets: ArraySource | None
    task: str | None
    delta: float | None
    threshold: float | None
    protected: str | Sequence[str] | None
    trust: bool
    source: StrPath | None = None
    seconds: float | None = None
    seed: int = 0
    workers: int | None = None
    scheduler: str | None = None
    checkpoint: StrPath | None = None
    resume: bool = False
    progress: OnProgress = silent
    # Of locate alone.
    formula: str | None = None
    select: float = 1.0
    matrix: StrPath | None = None
    # Of repair alone.
    out: StrPath = ""
    blind_out: StrPath | None = None
    favorable: Value | None = None
    max_loss: float = DEFAULT_LOSS
    min_ratio: float | None = None
    min_group: float | None = None
    bands: Mapping[str, Sequence[float]] | None = None
    candidates: Sequence[object] | Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        arrays = self.inputs is not None or self.targets is not None
        table = (self.data, self.schema, self.label, self.protected)
        if arrays and any(argument is not None for argument in table):
            raise InputError(
                f"{option('inputs')} and {option('targets')} do not go with {option('data')}, "
                f"{option('schema')}, {option('label')} or {option('protected')}."
            )
        complete = self.inputs is not None and self.targets is not None
        if not complete and self.data is None and (self.protected is None or self.schema is None):
            raise InputError(
                f"Give the tests: a table ({option('data')}), or both {option('inputs')} and "
                f"{option('targets')}."
            )
        if self.task not in (None, "class", "regression"):
            raise InputError(f"The task must be 'class' or 'regression', not {self.task!r}.")
        if self.delta is not None and not 0 <= self.delta < math.inf:
            raise InputError(f"{option('delta')} must be zero or more, not {self.delta}.")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"The threshold must be a number, not {self.threshold}.")
        if self.threshold is not None and self.stated_task == "regression":
            raise InputError("A threshold is for classes, not for a regression or a delta.")

    @property
    def files(self) -> tuple[object, ...]:
        others = self.named_candidates.values()
        return self.model, self.data, self.schema, self.inputs, self.targets, self.source, *others

    @property
    def named_candidates(self) -> dict[str, object]:
        given = () if self.candidates is None else self.candidates
        if isinstance(given, Mapping):
            return {str(name): model for name, model in given.items()}
        return {
            str(model)
            if isinstance(model, str | os.PathLike)
            else f"{type(model).__name__} {at}": model
            for at, model in enumerate(given if isinstance(given, list | tuple) else [given], 1)
        }

    @cached_property
    def imported_model(self) -> object:
        """The model, with "file.py:name" run once, as it need not make the same weights twice."""
        return imported(self.model)

    @cached_property
    def network(self) -> Network | None:
        """The model as a network that can be written back, if it is one."""
        with suppress(InputError):  # it has been opened already, so it is of another kind
            return read_network(self.imported_model)
        return None

    @property
    def stated_task(self) -> Task | None:
        if self.task == "regression" or (self.task is None and self.delta is not None):
            return "regression"
        return "class" if self.task or self.threshold is not None else None

    @property
    def gap(self) -> float:
        return DEFAULT_DELTA if self.delta is None else self.delta

    def open(self, provenance: Provenance) -> AbstractContextManager[Context]:
        names = ("seconds", "seed", "workers", "scheduler", "checkpoint", "resume", "progress")
        return open_context(question(provenance), **{name: getattr(self, name) for name in names})

    def subject(self) -> Problem:
        assert self.protected is not None
        return load(
            self.imported_model,
            protected=self.protected,
            data=self.data,
            schema=self.schema,
            label=self.label,
            favorable=self.favorable,
            threshold=self.threshold,
            tolerance=self.gap if self.stated_task == "regression" else None,
            bands=self.bands,
            trust=self.trust,
            groups=GroupOptions(min_group=self.min_group),
        )
