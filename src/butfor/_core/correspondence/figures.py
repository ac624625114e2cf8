"""From a study's stored replies to its figures. `verify` comes through here too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import Any

import numpy as np

from butfor._core.correspondence.reading import is_refusal, read
from butfor._core.groups import shares
from butfor._core.groups.figures import Counts, everyone, groupings
from butfor._core.groups.gates import Unused, at_most, group_gates
from butfor._core.groups.options import GroupOptions, lay_out
from butfor._core.groups.paired import Sample, excess_flips
from butfor._core.groups.tally import NONE, Tally, distinct
from butfor._core.results.evidence import DataCheck, SkippedRows
from butfor._core.results.gates import Gate
from butfor._core.results.groups import Group, Grouping, Paired, Terms
from butfor._core.results.study import Disparity, Flips, Study, Unread
from butfor._core.space.schema import Floats, Indices, Mask

# How the 5% of false alarms is shared out. Each share is divided evenly among its tests.
_LEVELS = {"rate": 0.03, "crossed rate": 0.005, "score": 0.01, "flips": 0.005}
_CLASSES = ("unfavorable", "favorable")


@dataclass(frozen=True, eq=False)
class Figures:
    """The arrays have an entry for each call but the repeats."""

    study: Study
    features: Sequence[str]
    options: GroupOptions

    def fields(self, limits: Mapping[str, float]) -> dict[str, Any]:
        """Return the fields of the result, and under "study" those of its study."""
        study, reading = self.study, self.study.reading
        found = tuple(grouping for grouping, _ in self._compared)
        flips = tuple(map(self._flips, self.features))
        findings = sorted(self._findings(flips), key=lambda finding: finding.p_value)
        first, again = (self._read[0][self._ends[side]] for side in (0, 1))
        both = ~np.isnan(first + again)
        repeats = float((first != again)[both].mean()) if both.any() else None
        skipped = [
            SkippedRows(cause="nothing could be swapped", rows=len(study.unswapped), first_row=row)
            for row in study.unswapped[:1]
        ]
        flipped = sum(len(set(own[~np.isnan(own)])) > 1 for own in self._by_text(self.favored))
        data = DataCheck(
            rows=len(study.calls),
            flipped=None if repeats else flipped,
            unchecked=study.unreached,
            skipped=tuple(skipped),
        )
        return {
            "verdict": "unfair" if findings and flipped else "unknown",
            "data": data,
            "groupings": found,
            "everyone": _whole(everyone(self._counts(()))),
            "terms": Terms(
                word=self.options.wording or "approved",
                counted="text",
                favorable=reading.favorable if reading.classes else (),
            ),
            "noisy": bool(repeats),
            "gates": tuple(self._gates(limits, found, data)),
            "study": {
                "findings": tuple(findings),
                "flips": flips,
                "repeats": repeats,
                "unread": tuple(self._unread()),
                "nameless": sum(not study.identities[c.identities[0]].name for c in study.calls),
            },
        }

    @cached_property
    def _read(self) -> Floats:
        """Whether each call was favorable, and its score, with the repeats."""
        once = cache(lambda at, score: read(self.study.replies[at], score, self.study.reading))
        found = [
            once(reply, calls.scores[at] if calls.scores else None)
            for calls in self.study.calls
            for at, reply in enumerate(calls.replies)
        ]
        return np.array(found, float).T

    @cached_property
    def _ends(self) -> Indices:
        sizes = np.array([len(calls.replies) for calls in self.study.calls])
        return np.array([sizes.cumsum() - sizes, sizes.cumsum() - 1])

    @cached_property
    def favored(self) -> Floats:
        return np.delete(self._read[0], self._ends[1])

    @cached_property
    def scores(self) -> Floats:
        return np.delete(self._read[1], self._ends[1])

    @cached_property
    def texts(self) -> Indices:
        return np.repeat(np.arange(len(self.study.calls)), self._ends[1] - self._ends[0])

    @cached_property
    def identities(self) -> Indices:
        return np.concatenate([calls.identities[:-1] for calls in self.study.calls])

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The groups of each feature that the identities have, protected or not."""
        values = [identity.values for identity in self.study.identities]
        features = dict.fromkeys([*self.features, *(name for own in values for name in own)])
        return {name: sorted({own[name] for own in values if name in own}) for name in features}

    @cached_property
    def codes(self) -> dict[str, Indices]:
        """For each feature, each identity's group."""
        values = [identity.values for identity in self.study.identities]
        return {
            name: np.array([known.index(own[name]) if name in own else NONE for own in values])
            for name, known in self.names.items()
        }

    def among(self, values: Mapping[str, str]) -> Mask:
        """Tell which calls are of a group."""
        own = [self.codes[name] == self.names[name].index(value) for name, value in values.items()]
        return np.asarray(np.all(own, axis=0)[self.identities])

    def _by_text(self, values: Any) -> list[Any]:
        return np.split(values, np.flatnonzero(np.diff(self.texts)) + 1)

    def _counts(self, subset: Sequence[str]) -> Counts:
        """Weigh the calls so that each text counts once for each group."""
        groups = {name: self.codes[name][self.identities] for name in self.features}
        kept = np.all(
            [np.ones(len(self.texts), bool), *(groups[n] != NONE for n in subset)], axis=0
        )
        cells = distinct([self.texts, *(groups[name] for name in subset)], len(self.texts))[0]
        weights, scored = kept / np.bincount(cells)[cells], not np.isnan(self.scores).all()
        tally = Tally.of(groups, self.favored, weights, scores=self.scores if scored else None)
        return Counts(tally=tally, classes=_CLASSES, favorable=(1,), scored=scored)

    @cached_property
    def _samples(self) -> dict[str, Sample]:
        families = np.array([identity.family for identity in self.study.identities])
        rate = Sample(self.texts, families[self.identities], self.favored, binary=True)
        return {"rate": rate, "score": replace(rate, values=self.scores, binary=False)}

    @cached_property
    def _compared(self) -> list[tuple[Grouping, list[Disparity]]]:
        """Each grouping, with the test of every two of its groups."""
        layout = lay_out({name: self.names[name] for name in self.features}, self.options)
        found = [
            grouping
            for subset in layout.subsets
            for grouping in groupings(self._counts(subset), replace(layout, subsets=[subset]))
        ]
        return [self._compare(grouping) for grouping in found]

    def _compare(self, grouping: Grouping) -> tuple[Grouping, list[Disparity]]:
        groups, top = grouping.compared, grouping.reference
        members = {group.name: self.among(group.values) for group in groups}
        tests, against = list[Disparity](), dict[tuple[str, str], Paired]()
        for pair in combinations(groups, 2):
            low, high = pair[::-1] if pair[0] is top else pair
            for measure, sample in self._samples.items():
                if paired := sample.difference(members[low.name], members[high.name]):
                    worse, better = (low, high) if paired.difference <= 0 else (high, low)
                    figures = {"difference": -abs(paired.difference), "p_value": paired.p_value}
                    names = {"low": worse.name, "high": better.name, "measure": measure}
                    tests.append(Disparity(features=grouping.features, **names, **figures))
                    against |= {(low.name, measure): paired} if high is top else {}
        rates = [test for test in tests if test.measure == "rate"]
        # The reference is chosen by the data, so the adjustment is for every pair of groups.
        adjusted = shares.holm([test.p_value for test in rates])
        holm = {frozenset((t.low, t.high)): p for t, p in zip(rates, adjusted, strict=True)}

        def paired_group(group: Group) -> Group:
            rate = against.get((group.name, "rate"))
            fields: dict[str, Any] = dict.fromkeys(("z", "standardized", "test", "p_holm"))
            if group is not top:
                fields |= {"paired": rate, "paired_score": against.get((group.name, "score"))}
                fields |= {"p_value": rate and rate.p_value, "ratio_interval": None}
            if rate and top:
                fields |= {"test": "paired", "p_holm": holm[frozenset((group.name, top.name))]}
                fields |= {"difference": rate.difference}
                fields |= {"ratio_interval": _ratio_interval(group, top, rate)}
            return _whole(group).model_copy(update=fields)  # type: ignore[union-attr]

        paired_groups = tuple(map(paired_group, grouping.groups))
        lowest = next((group for group in paired_groups if not group.left_out), None)
        whole = {
            "groups": paired_groups,
            "interval": lowest.ratio_interval if lowest and top is groups[-1] else None,
            "p_value": min(adjusted, default=None),
        }
        return grouping.model_copy(update=whole), tests

    def _findings(self, flips: Sequence[Flips]) -> Iterator[Disparity]:
        singles = len(self.features)
        for grouping, tests in self._compared:
            crossed = len(grouping.features) > 1
            for measure in ("rate",) if crossed else ("rate", "score"):
                level = _LEVELS["crossed rate"] if crossed else _LEVELS[measure]
                level /= len(self._compared) - singles if crossed else singles
                own = [test for test in tests if test.measure == measure]
                if own and (best := min(own, key=lambda t: t.p_value)).p_value <= level / len(own):
                    yield best
        for own_flips in flips:
            if (p := own_flips.p_value) is not None and p <= _LEVELS["flips"] / singles:
                excess = (own_flips.between or 0) - (own_flips.within or 0)
                yield Disparity(
                    features=(own_flips.feature,), measure="flips", difference=excess, p_value=p
                )

    @cached_property
    def _pairs(self) -> tuple[Floats, Floats]:
        """For each two identities, the texts that had both, and those that were decided apart."""
        count = len(self.study.identities)
        differing, pairs = np.zeros((2, count, count))
        for own, favored in zip(*map(self._by_text, (self.identities, self.favored)), strict=True):
            own, favored = own[~np.isnan(favored)], favored[~np.isnan(favored)]
            np.add.at(pairs, np.ix_(own, own), 1)
            np.add.at(differing, np.ix_(own, own), favored[:, None] != favored)
        return differing, pairs

    def _flips(self, feature: str) -> Flips:
        """Two of one family are left out: they share a surname, as two of one group never do."""
        identities = self.study.identities
        families = np.array([identity.family for identity in identities])
        others = [codes for name, codes in self.codes.items() if name != feature]
        others.append(np.array([identity.name is None for identity in identities], np.intp))
        kept = np.flatnonzero(self.codes[feature] != NONE)
        strata, apart = distinct(others, len(identities))[0][kept], families[:, None] != families
        differing, pairs = ((counts * apart)[np.ix_(kept, kept)] for counts in self._pairs)
        between, within, p_value = excess_flips(differing, pairs, self.codes[feature][kept], strata)
        return Flips(feature=feature, between=between, within=within, p_value=p_value)

    def _unread(self) -> Iterator[Unread]:
        replies = np.concatenate([calls.replies[:-1] for calls in self.study.calls])
        unread = np.isnan(self.favored)
        refused = unread & np.array([is_refusal(reply) for reply in self.study.replies])[replies]
        for feature in self.features:
            for group in self.names[feature]:
                own = self.among({feature: group})
                counts = {
                    "refusals": (own & refused).sum(),
                    "unparsed": (own & unread & ~refused).sum(),
                }
                yield Unread(feature=feature, group=group, calls=own.sum(), **counts)

    def _gates(
        self, limits: Mapping[str, float], found: Sequence[Grouping], data: DataCheck
    ) -> Iterator[Gate]:
        doubts = [
            "Some replies are from the cache, and the model may have changed since."
        ] * self.study.stale
        doubts += [f"No text tells the {n}." for n in self.features if len(self.names[n]) < 2]
        reasons = [f"{data.missed:,} of the texts were not studied."] * bool(data.missed)
        unused = Unused(rows=data.missed, unbounded=self.study.stale, reasons=doubts)
        for gate in group_gates(limits, found, unused):
            more = tuple(reasons) if gate.outcome == "undecided" else ()
            yield gate.model_copy(update={"reasons": gate.reasons + more})
        if "max-flipped" in limits:
            total, least = data.rows + data.missed, data.flipped or 0
            unread = sum(np.isnan(own).any() for own in self._by_text(self.favored))
            most = total if data.flipped is None else min(total, least + data.missed + unread)
            why = [*doubts, *reasons] or ["The model is noisy, or some replies are no decision."]
            ends = least / total, most / total
            yield at_most("max-flipped", limits["max-flipped"], *ends, why, sure=not doubts)


def _whole(group: Group | None) -> Group | None:
    """Rid the sums of weights of their rounding."""
    if group is None:
        return None
    counts = {name: round(getattr(group, name), 6) for name in ("rows", "undecided")}
    update = {name: int(count) if count % 1 == 0 else count for name, count in counts.items()}
    return group.model_copy(update=update)


def _ratio_interval(group: Group, top: Group, rate: Paired) -> tuple[float, float] | None:
    """Add the doubt of the difference to that of the reference's rate, as if they were apart."""
    if group.ratio is None or not top.approval or not top.interval:
        return None
    halves = np.diff([rate.interval, top.interval])[:, 0] / 2
    half = float(np.hypot(halves[0], (group.ratio - 1) * halves[1])) / top.approval
    return max(0.0, group.ratio - half), group.ratio + half
