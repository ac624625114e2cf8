"""How each group fares, as a function of groups, decisions, labels and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from butfor._core.groups.shares import p_value, ratio_interval, share_interval
from butfor._core.results.groups import SMALL_GROUP, Group, Grouping
from butfor._core.space.schema import Floats, Indices, Mask, Value

_NONE = -1


@dataclass(frozen=True, eq=False)
class Tally:
    """How many people have each combination of groups, decision and label. Tallies add up."""

    names: Mapping[str, Sequence[str]]  # of the groups, by feature
    counts: pd.DataFrame  # a column for each feature's place, then own, other, label, rows, score

    @classmethod
    def of(
        cls,
        groups: Mapping[str, pd.Categorical],
        decisions: Floats,
        labels: Floats | None = None,
        weights: Floats | None = None,
        *,
        others: Floats | None = None,
        scored: bool = False,
    ) -> "Tally":
        """Count people. Decisions and labels are indices of classes, with NaN for none.

        `others` is the decision that each could have had instead, if any. With `scored`, decisions
        are scores, which are summed.
        """
        none = np.full(len(decisions), np.nan)
        weights = np.ones(len(decisions), np.int64) if weights is None else weights
        classed = {"own": decisions, "other": none if others is None else others}
        if scored:
            classed = {name: outcomes * 0 for name, outcomes in classed.items()}
        keys = {f"g{place}": group.codes for place, group in enumerate(groups.values())}
        for name, outcomes in {**classed, "label": none if labels is None else labels}.items():
            keys[name] = np.nan_to_num(outcomes, nan=_NONE).astype(np.intp)
        frame = pd.DataFrame({**keys, "rows": weights, "score": decisions * weights}, copy=False)
        names = {feature: list(group.categories) for feature, group in groups.items()}
        return cls(names, frame.groupby(list(keys), sort=False, as_index=False).sum())

    def __add__(self, other: "Tally") -> "Tally":
        both = pd.concat([self.counts, other.counts])
        return Tally(self.names, both.groupby(list(both.columns[:-2]), as_index=False).sum())

    def agreement(self) -> tuple[int, int]:
        """Count the rows that are decided as they are labeled, and those that have a label."""
        counts = self.counts
        agreeing, labeled = counts["own"] == counts["label"], counts["label"] != _NONE
        return int(counts["rows"][agreeing].sum()), int(counts["rows"][labeled].sum())

    def kappa(self) -> float | None:
        """Return Cohen's kappa of decisions and labels; None if either is always the same."""
        counts = self.counts[self.counts["label"] != _NONE]
        agreeing, labeled = self.agreement()
        own, label = (counts.groupby(key)["rows"].sum() / labeled for key in ("own", "label"))
        if min(len(own), len(label)) < 2:
            return None
        chance = float((own * label).sum())
        return (agreeing / labeled - chance) / (1 - chance)

    def groupings(
        self, classes: Sequence[Value] | None, favorable: int | None, *, flips: bool = True
    ) -> tuple[Grouping, ...]:
        """Return a grouping for each feature, then their intersections. No classes means scores."""
        if self.counts.empty:
            return ()
        features = list(self.names)
        subsets = [[feature] for feature in features] + [features] * (len(features) > 1)
        groupings = []
        for subset in subsets:
            groups = []
            for key, part in self.counts.groupby([f"g{features.index(name)}" for name in subset]):
                places = zip(subset, np.array(key).tolist(), strict=True)
                values = {name: self.names[name][place] for name, place in places}
                cells = {str(name): part[name].to_numpy() for name in part}
                groups.append(_group(values, cells, classes, favorable, flips))
            groupings.append(_grouping(subset, groups))
        return tuple(groupings)


def _grouping(features: Sequence[str], groups: list[Group]) -> Grouping:
    groups.sort(key=lambda group: group.approval or group.mean_score or 0)
    if len(groups) < 2 or not groups[-1].approval:
        return Grouping(features=tuple(features), groups=tuple(groups))
    approved = [(group.approved, group.rows) for group in groups]
    (few, of_few), (many, of_many) = approved[0], approved[-1]
    return Grouping(
        features=tuple(features),
        groups=tuple(groups),
        ratio=few * of_many / (many * of_few),
        interval=ratio_interval(approved[0], approved[-1], len(groups)),
        p_value=p_value(approved),
    )


def _group(
    values: dict[str, str],
    cells: Mapping[str, Indices],
    classes: Sequence[Value] | None,
    favorable: int | None,
    flips: bool,
) -> Group:
    own, other, label = cells["own"], cells["other"], cells["label"]

    def count(chosen: Mask) -> int:
        return int(cells["rows"][chosen].sum())

    def share(chosen: Mask, among: Mask) -> float | None:
        return count(chosen & among) / count(among) if among.any() else None

    rows = int(cells["rows"].sum())
    flipped = count(other != _NONE) if flips else None
    group = Group(values=values, rows=rows, small=rows < SMALL_GROUP, flipped=flipped)
    if classes is None:
        return group.model_copy(update={"mean_score": float(cells["score"].sum() / rows)})
    figures: dict[str, object] = {
        "decisions": {str(name): count(own == index) for index, name in enumerate(classes)}
    }
    if favorable is not None:
        approved = own == favorable
        figures |= {
            "lose": count(~approved & (other == favorable)) if flips else None,
            "gain": count(approved & (other != _NONE)) if flips else None,
            "approval": count(approved) / rows,
            "interval": share_interval((count(approved), rows)),
            "wrongly_refused": share(~approved, label == favorable),
            "wrongly_approved": share(approved, (label != favorable) & (label != _NONE)),
        }
    return group.model_copy(update=figures)
