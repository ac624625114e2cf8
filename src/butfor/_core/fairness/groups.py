"""How each protected group fares: who is approved, who flips, and for whom the model errs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pydantic import Field

from butfor._core.fairness.shares import p_value, ratio_interval, share_interval
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.model import Model
from butfor._core.results.result import Frozen
from butfor._core.search.data_check import RowCheck
from butfor._core.space.dataset import Dataset
from butfor._core.space.groups import Partition

SMALL_GROUP = 30
_NONE = -1
_SAYS_LITTLE = re.compile(r"\d|^(.|yes|no|true|false|other|missing|any)$", re.IGNORECASE)


class Group(Frozen):
    """The rows of the table that share a value, or a band, of each feature of a grouping."""

    values: dict[str, str]
    rows: int
    small: bool  # too few rows for its figures to say much
    flipped: int | None  # have a witness; None for a noisy model
    decisions: dict[str, int] = Field(default_factory=dict)
    mean_score: float | None = None  # under a tolerance, where there are no decisions
    # The rest needs to know which decision is favorable.
    lose: int | None = None  # are refused, but would be approved with other protected values
    gain: int | None = None  # are approved, but could be refused
    approval: float | None = None
    interval: tuple[float, float] | None = None
    wrongly_refused: float | None = None  # the share refused, of those whose label is favorable
    wrongly_approved: float | None = None  # the share approved, of the others

    @property
    def name(self) -> str:
        """The group's values, with the feature's name where a value says too little alone."""
        return ", ".join(
            f"{feature} {value}" if _SAYS_LITTLE.search(value) else value
            for feature, value in self.values.items()
        )


class Grouping(Frozen):
    """The groups of one protected feature, or the intersections of all of them."""

    features: tuple[str, ...]
    groups: tuple[Group, ...]  # the least approved first
    ratio: float | None = None  # the lowest approval rate over the highest
    interval: tuple[float, float] | None = None
    p_value: float | None = None  # of approval rates this far apart, were they all the same


@dataclass(eq=False)
class Tally:
    """Counts rows by group and outcome, a part of the table at a time."""

    model: Model
    partitions: dict[int, Partition]  # by protected feature
    _parts: list[pd.DataFrame] = field(default_factory=list)

    def add(self, data: Dataset, check: RowCheck) -> None:
        rows, scored = data.rows[: len(check)], isinstance(self.model.rule, Tolerance)
        keys = {f"g{index}": part.group(rows[:, index]) for index, part in self.partitions.items()}
        for name, outcomes in {
            "own": np.zeros(len(check)) if scored else check.own,
            "other": check.other * 0 if scored else check.other,
            "label": data.outcomes(self.model.classes)[: len(check)],
        }.items():
            keys[name] = np.where(np.isnan(outcomes), _NONE, outcomes).astype(np.intp)
        frame = pd.DataFrame({**keys, "score": check.own}, copy=False)
        counted = frame.groupby(list(keys), sort=False)["score"].agg(rows="size", score="sum")
        self._parts.append(counted.reset_index())

    def agreement(self) -> tuple[int, int]:
        """Count the rows that are decided as they are labeled, and those that have a label."""
        counts = pd.concat(self._parts)
        agreeing, labeled = counts["own"] == counts["label"], counts["label"] != _NONE
        return int(counts["rows"][agreeing].sum()), int(counts["rows"][labeled].sum())

    def kappa(self) -> float | None:
        """Return Cohen's kappa of decisions and labels; None if either is always the same."""
        counts = pd.concat(self._parts)
        counts = counts[counts["label"] != _NONE]
        agreeing, labeled = self.agreement()
        own, label = (counts.groupby(key)["rows"].sum() / labeled for key in ("own", "label"))
        if min(len(own), len(label)) < 2:
            return None
        chance = float((own * label).sum())
        return (agreeing / labeled - chance) / (1 - chance)

    def groupings(self, favorable: int | None, noisy: bool) -> tuple[Grouping, ...]:
        """Return a grouping for each protected feature, then their intersections."""
        if not any(len(part) for part in self._parts):
            return ()
        counts = pd.concat(self._parts)
        subsets = [[index] for index in self.partitions]
        subsets += [list(self.partitions)] if len(subsets) > 1 else []
        return tuple(self._grouping(counts, subset, favorable, noisy) for subset in subsets)

    def _grouping(
        self, counts: pd.DataFrame, features: Sequence[int], favorable: int | None, noisy: bool
    ) -> Grouping:
        names = tuple(self.model.schema.names[index] for index in features)
        groups = []
        for key, part in counts.groupby([f"g{index}" for index in features]):
            labels = (self.partitions[i].names[k] for i, k in zip(features, key, strict=True))  # type: ignore[call-overload]
            cells = {str(name): part[name].to_numpy() for name in part}
            groups.append(self._group(dict(zip(names, labels, strict=True)), cells, favorable))
        if noisy:
            uncounted = dict.fromkeys(("flipped", "lose", "gain"))
            groups = [group.model_copy(update=uncounted) for group in groups]
        groups.sort(key=lambda group: group.approval or group.mean_score or 0)
        approved = [(round((group.approval or 0) * group.rows), group.rows) for group in groups]
        if len(groups) < 2 or not groups[-1].approval:
            return Grouping(features=names, groups=tuple(groups))
        (few, of_few), (many, of_many) = approved[0], approved[-1]
        return Grouping(
            features=names,
            groups=tuple(groups),
            ratio=few * of_many / (many * of_few),
            interval=ratio_interval(approved[0], approved[-1], len(groups)),
            p_value=p_value(approved),
        )

    def _group(
        self, values: dict[str, str], cells: dict[str, np.ndarray], favorable: int | None
    ) -> Group:
        own, other, label = cells["own"], cells["other"], cells["label"]

        def count(chosen: np.ndarray) -> int:
            return int(cells["rows"][chosen].sum())

        def share(chosen: np.ndarray, among: np.ndarray) -> float | None:
            return count(chosen & among) / count(among) if among.any() else None

        rows = int(cells["rows"].sum())
        group = Group(
            values=values, rows=rows, small=rows < SMALL_GROUP, flipped=count(other != _NONE)
        )
        if isinstance(self.model.rule, Tolerance):
            return group.model_copy(update={"mean_score": float(cells["score"].sum() / rows)})
        figures: dict[str, object] = {
            "decisions": {str(name): count(own == i) for i, name in enumerate(self.model.classes)}
        }
        if favorable is not None:
            approved = own == favorable
            figures |= {
                "lose": count(~approved & (other == favorable)),
                "gain": count(approved & (other != _NONE)),
                "approval": count(approved) / rows,
                "interval": share_interval((count(approved), rows)),
                "wrongly_refused": share(~approved, label == favorable),
                "wrongly_approved": share(approved, (label != favorable) & (label != _NONE)),
            }
        return group.model_copy(update=figures)
