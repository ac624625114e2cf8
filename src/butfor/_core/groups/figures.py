"""From counts to each group's figures. Audit and disparity both come through here."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.groups import shares
from butfor._core.groups.means import means, standardized
from butfor._core.groups.options import Layout
from butfor._core.groups.probable import Probable, estimated
from butfor._core.groups.scores import Scores
from butfor._core.groups.strata import within
from butfor._core.groups.tally import NONE, Split, Tally
from butfor._core.results.groups import (
    FOUR_FIFTHS,
    SMALL_GROUP,
    Changed,
    Errors,
    Group,
    Grouping,
    Rated,
    ratio_of,
)

MAX_GROUPS = 100_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Counts:
    """All that was counted, and what its codes mean."""

    tally: Tally
    classes: Sequence[str] = ()  # the decisions; none for scores
    favorable: Collection[int] | None = None  # None where that is unclear
    deserving: Collection[int] | None = None  # the favorable labels
    scored: bool = False  # whether the tally has sums of scores
    scores: Scores | None = None
    high_is_better: bool = True
    probable: Probable | None = None
    flips: bool = False  # whether other decisions were sought
    ties_by_name: bool = False  # where the order of the codes is only that of the rows


def groupings(counts: Counts, layout: Layout) -> tuple[Grouping, ...]:
    if (whole := everyone(counts)) is None:
        return ()
    return tuple(_Figures(counts, layout, subset, whole).grouping() for subset in layout.subsets)


def everyone(counts: Counts) -> Group | None:
    groups = _Figures(counts, Layout(names={}, subsets=()), (), None).grouping().groups
    return groups[0] if groups else None


class _Figures:
    """The fields of one grouping's groups, as they are filled in."""

    def __init__(
        self, counts: Counts, layout: Layout, subset: Sequence[str], whole: Group | None
    ) -> None:
        self.counts, self.layout, self.subset, self.whole = counts, layout, subset, whole
        probable, features = counts.probable, list(layout.names)
        self.probable = probable if probable and probable.feature in subset else None
        tally = (self.probable and self.probable.tally) or counts.tally
        self.split = split = Split(tally, [f"g{features.index(name)}" for name in subset])
        if len(split) > MAX_GROUPS:
            raise InputError(
                f"{abridge(subset)} make {len(split):,} groups, and the limit is {MAX_GROUPS:,}."
            )
        self.codes = [dict(zip(subset, key, strict=True)) for key in split.keys]
        self.fields: list[dict[str, Any]] = [
            {"values": {name: layout.names[name][code] for name, code in codes.items()}}
            for codes in self.codes
        ]
        self.approved = split.among("own", counts.favorable or ())
        self.rates = split.counted(self.approved, split.decided)
        self.means = means(split) if counts.scored else [None] * len(split)

    def put(self, name: str, values: Iterable[object]) -> None:
        for fields, value in zip(self.fields, values, strict=True):
            fields[name] = value

    def level(self, place: int) -> float:
        if self.counts.favorable is not None:
            return self.rates[place].rate if self.rates[place].of else 0.0
        return mean.value if (mean := self.means[place]) else 0.0

    def grouping(self) -> Grouping:
        counts, places = self.counts, list(range(len(self.fields)))
        if counts.ties_by_name:
            places.sort(key=lambda at: [v.casefold() for v in self.fields[at]["values"].values()])
        places.sort(key=self.level)
        self._sizes()
        compared = [at for at in places if self.subset and not self.fields[at]["left_out"]]
        named = [at for at in compared if self._is_named(at)]
        reference = None
        if compared and (counts.favorable is not None or counts.scored):
            reference = max(named or compared, key=lambda at: (self.level(at), self.rates[at].of))
            self.fields[reference]["reference"] = True
        if counts.favorable is not None:
            self._rates(compared, reference)
            self._labels()
            self._previous()
        if len(counts.classes) > 2:
            self._classes(compared, named)
        self._scores(compared, reference)
        groups = tuple(Group(**self.fields[at]) for at in places)
        unknown = sum(g.rows + g.undecided for g in groups if g.left_out == "unknown")
        figures: dict[str, Any] = {"unknown": unknown, "named_reference": bool(named)}
        if len(compared) > 1 and (high := self.rates[compared[-1]]).some:
            low = self.rates[compared[0]]
            figures |= {
                "ratio": ratio_of(low.some, low.of, high.some, high.of),
                "interval": shares.ratio_interval(low.evidence, high.evidence, len(compared)),
                "p_value": shares.p_value([self.rates[at].evidence for at in compared]),
            }
        return Grouping(features=tuple(self.subset), groups=groups, **figures)

    def _is_named(self, place: int) -> bool:
        """In a crossing, the reference is the highest of those that have every named value."""
        named = [name for name in self.subset if name in self.layout.references]
        return bool(named) and all(self.codes[place][n] == self.layout.references[n] for n in named)

    def _sizes(self) -> None:
        split, counts, layout = self.split, self.counts, self.layout
        self.put("rows", (rate.of for rate in self.rates))
        # Sampling weights may be on any scale. Probabilities are not, and sum to fewer people.
        sizes = (min(r.evidence[1], r.of) if self.probable else r.evidence[1] for r in self.rates)
        self.put("small", (size < SMALL_GROUP - 1e-9 for size in sizes))
        self.put("undecided", split.count(~split.decided))
        flipped = split.count(split.tally["other"] != NONE)
        self.put("flipped", flipped if counts.flips else [None] * len(split))
        each = [split.count(split.tally["own"] == own) for own in range(len(counts.classes))]
        total = self.whole.rows + self.whole.undecided if self.whole else 1
        for place, (fields, codes) in enumerate(zip(self.fields, self.codes, strict=True)):
            fields["decisions"] = {n: of[place] for n, of in zip(counts.classes, each, strict=True)}
            share = (fields["rows"] + fields["undecided"]) / total
            if any(code in layout.unknown.get(name, ()) for name, code in codes.items()):
                fields["left_out"] = "unknown"
            elif share < (layout.min_group or 0) and not self._is_reference(codes):
                fields["left_out"] = "small"
            else:
                fields["left_out"] = None if fields["rows"] else "undecided"

    def _is_reference(self, codes: dict[str, int]) -> bool:
        return all(self.layout.references.get(name) == code for name, code in codes.items())

    def _rates(self, compared: list[int], reference: int | None) -> None:
        split, counts = self.split, self.counts
        self.put("selected", (rate.some for rate in self.rates))
        if counts.flips:
            other = split.among("other", counts.favorable or ())
            self.put("lose", split.count(~self.approved & other))
            self.put("gain", split.count(self.approved & ~other & (split.tally["other"] != NONE)))
        top, inside = None if reference is None else self.rates[reference], set(compared)
        for place, (fields, rate) in enumerate(zip(self.fields, self.rates, strict=True)):
            if rate.of:
                fields |= vars(shares.against(rate, top if place in inside else None))
            if top and place in inside:
                fields["shortfall"] = (rate.of * top.some - rate.some * top.of) / top.of
                fields["z"] = shares.pooled_z(rate.evidence, top.evidence)
        if top is None or reference is None:
            return
        others = [place for place in compared if place != reference]
        for place in others:
            self.fields[place]["test"] = shares.test_for(self.rates[place].evidence, top.evidence)
        if self.probable:
            self._estimates(self.probable, inside, reference)
        adjusted = shares.holm([self.fields[place]["p_value"] for place in others])
        for place, p_value in zip(others, adjusted, strict=True):
            fields = self.fields[place]
            ratios = fields["ratio"], fields.get("linear") and fields["linear"].ratio
            flagged = any(ratio is not None and ratio < FOUR_FIFTHS for ratio in ratios)
            fields |= {"p_holm": p_value, "flagged": flagged}
        if (split.tally["stratum"] != NONE).any():
            alike = within(split, self.approved, reference)
            for place in others:
                self.fields[place]["within"] = alike[place]

    def _estimates(self, probable: Probable, compared: set[int], reference: int) -> None:
        position = list(self.layout.names).index(probable.feature)
        found = probable.estimates(self.split, position, self.counts.favorable or ())
        for place, (fields, own) in enumerate(zip(self.fields, found, strict=True)):
            if own is None or not fields["rows"]:
                continue
            top = found[reference] if place in compared else None
            sure = not (fields["small"] or self.fields[reference]["small"])
            weighted = estimated(own[0], top and top[0], sure)
            if weighted.ratio_interval and place != reference:
                fields |= weighted.model_dump(include={"ratio_interval", "p_value"})
                fields["test"] = "robust z"
            plain = {name: fields[name] for name in Rated.model_fields}
            fields["weighted"] = weighted.model_copy(update=plain)
            fields["linear"] = own[1] and estimated(own[1], top and top[1], sure)

    def _classes(self, compared: list[int], named: list[int]) -> None:
        split, inside = self.split, set(compared)
        for own, name in enumerate(self.counts.classes):
            rates = split.counted(split.tally["own"] == own, split.decided)
            among = [rates[place] for place in named or compared]
            top = max(among, key=lambda rate: (rate.rate, rate.of), default=None)
            for place, (fields, rate) in enumerate(zip(self.fields, rates, strict=True)):
                if rate.of:
                    rated = shares.against(rate, top if place in inside else None)
                    fields.setdefault("classes", {})[name] = rated

    def _labels(self) -> None:
        split, approved = self.split, self.approved
        labeled = split.decided & (split.tally["label"] != NONE)
        if self.counts.deserving is None or not labeled.any():
            return
        good = split.among("label", self.counts.deserving)
        rates = {
            "base_rate": split.counted(good, labeled),
            "wrongly_refused": split.counted(~approved, labeled & good),
            "wrongly_approved": split.counted(approved, labeled & ~good),
            "precision": split.counted(good, labeled & approved),
            "accuracy": split.counted(good == approved, labeled),
        }
        for place, unlabeled in enumerate(split.count(split.decided & ~labeled)):
            found = {name: counted[place].share for name, counted in rates.items()}
            self.fields[place]["errors"] = Errors(unlabeled=unlabeled, **found)
            for name in ("wrongly_refused", "wrongly_approved"):
                self.fields[place][name] = (share := found[name]) and share.share

    def _previous(self) -> None:
        split, now, tally = self.split, self.approved, self.split.tally
        if not (both := split.decided & (tally["before"] != NONE)).any():
            return
        then = split.among("before", self.counts.favorable or ())
        good = split.among("label", self.counts.deserving or ())
        labeled = both & (tally["label"] != NONE)
        changed = split.counted(tally["own"] != tally["before"], both)
        gained, lost = split.count(both & now & ~then), split.count(both & then & ~now)
        right_then, right_now = (split.counted(good == side, labeled) for side in (then, now))
        for place, before in enumerate(split.counted(then, both)):
            if share := changed[place].share:
                self.fields[place]["previous"] = Changed(
                    changed=share,
                    gained=gained[place],
                    lost=lost[place],
                    approval_before=before.rate,
                    accuracy_before=right_then[place].share,
                    accuracy_after=right_now[place].share,
                )

    def _scores(self, compared: list[int], reference: int | None) -> None:
        counts, split = self.counts, self.split
        self.put("mean_score", (mean and mean.value for mean in self.means))
        self.put("deviation", (mean and mean.deviation for mean in self.means))
        top = None if reference is None else self.means[reference]
        for place in compared:
            if (mean := self.means[place]) and top and self.whole and self.whole.deviation:
                self.fields[place]["standardized"] = standardized(mean, top, self.whole.deviation)
        if not counts.scores or self.probable:
            return
        if counts.scored:
            self.put("above_median", (rate.share for rate in counts.scores.above_median(split)))
        if counts.deserving is not None:
            self.put("auc", counts.scores.auc(split, counts.deserving, counts.high_is_better))
            self.put("calibration", counts.scores.calibration(split, counts.deserving))
