"""From a strategy's finds to witnesses fit for a report: grouped, moved and replayed."""

from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.fairness.searching.describing import Describer
from butfor._core.graph.decision import Tolerance
from butfor._core.results.search import FoundWitness, Kind, Nearest
from butfor._core.search.auto.training import influence
from butfor._core.search.journal import fingerprints
from butfor._core.search.kinds import LEAST_TO_SPLIT, Group, sort_into_kinds
from butfor._core.search.moving import Mover, move
from butfor._core.search.nearest import RealRows
from butfor._core.search.oracle import Spent
from butfor._core.search.tester import Tester, identities, own_variants
from butfor._core.space.dataset import Dataset
from butfor._core.space.schema import Floats, Indices, Rows, Value

_LOWER_HIGHER = ("lower", "higher")
_SECONDS_TO_SPLIT = 0.2


class Examples:
    """The finds of one search, each as a row and two of its variants, the lower outcome first."""

    def __init__(
        self, tester: Tester, describer: Describer, data: Dataset | None, real: RealRows | None
    ) -> None:
        self._tester, self._variants, self._oracle = tester, tester.variants, tester.oracle
        self._describer, self._data, self._real = describer, data, real
        self._rows = np.array([find.row for find in tester.finds])
        self._places = np.full(len(self._rows), -1)
        self._distances = np.full(len(self._rows), np.inf)
        self._measure(np.arange(len(self._rows)))
        self._among, self._outcomes = self._choose_pairs()
        self._groups = self._group()
        self._examples: list[int] = []
        self.replayed: list[int] = []

    def choose_examples(self, count: int) -> None:
        """Take from each kind in turn, those nearest to a real row first."""
        own = self._own_variants()
        remoteness = self._distances + 1e-9 * (self._among != own[:, None]).all(axis=1)
        if self._real:  # a second witness beside the same row would be a copy
            order = np.argsort(remoteness, kind="stable")
            repeats = pd.Index(self._places[order] * len(self._groups) + self._kind_of()[order])
            remoteness[order[repeats.duplicated()]] += self._rows.shape[1]
        queues = [
            group.members[np.argsort(remoteness[group.members], kind="stable")[:count]].tolist()
            for group in self._groups
        ]
        turns = chain.from_iterable(zip_longest(*queues))
        self._examples = [index for index in turns if index is not None][:count]

    def move_examples(self) -> bool:
        """Bring the examples nearer to real rows, within their kinds. False if cut short."""
        if self._real is None or not self._examples or not self._tester.relation.plain:
            return True
        kinds, steady = self._kind_of(), self._among[:, 1] == self._own_variants()
        movers = [
            Mover(
                self._rows[i].copy(),
                self._among[i],
                self._outcomes[i],
                self._rule(kinds[i]),
                int(steady[i]),
            )
            for i in self._examples
        ]
        finished = move(movers, self._oracle, self._variants, self._real)
        listed = set(identities(self._variants, self._rows))
        for index, mover in zip(self._examples, movers, strict=True):
            (who,) = identities(self._variants, mover.row[None])
            stayed = np.array_equal(mover.row, self._rows[index], equal_nan=True)
            if stayed or who not in listed:  # each individual is listed once
                listed.add(who)
                self._rows[index], self._outcomes[index] = mover.row, mover.outcomes
                self._among[index] = mover.among
        self._measure(np.array(self._examples))
        return finished

    def replay_examples(self) -> list[int]:
        """Ask for the examples again, as far as the budget goes, and return those that fail.

        They come in another order and another batch, since a seeded random model repeats itself
        exactly on the same one.
        """
        failed: list[int] = []
        gap = self._tester.model.rule.gap
        with suppress(Spent):
            while chosen := self._examples[len(self.replayed) :][
                : self._oracle.request_size() // 2
            ]:
                rows = np.stack([self._side(side)[chosen] for side in (0, 1)], axis=1)
                order = self._tester.rng.permutation(2 * len(chosen))
                again = np.empty(len(order))
                again[order] = self._oracle.again(rows.reshape(len(order), -1)[order])
                low, high = again.reshape(-1, 2).T
                failed += np.array(chosen)[high - low <= gap].tolist()
                self.replayed += chosen
        return failed

    def drop(self, indices: Collection[int]) -> None:
        kept = (
            replace(group, members=np.setdiff1d(group.members, list(indices)).astype(np.intp))
            for group in self._groups
        )
        self._groups = [left for left in kept if len(left.members)]
        self._examples = [index for index in self._examples if index not in indices]

    def kinds(self, favorable: int | None) -> tuple[Kind, ...]:
        """Describe each kind by the change that gains the favorable outcome, if one does."""
        schema, sides = self._tester.schema, np.stack([self._side(0), self._side(1)], axis=1)
        labels = self._describer.labels(self._rows)
        kinds = []
        for group in self._groups:
            first = group.members[0]
            changes: dict[str, Any] = {}
            step = -1 if self._outcomes[first, 0] == favorable else 1
            for index in self._variants.protected:
                feature, (a, b) = schema.features[index], sides[first, ::step, index]
                if self._by_direction(index) and abs(a - b) > 0:
                    changes[feature.name] = _LOWER_HIGHER[:: 1 if a < b else -1]
                elif self._by_direction(index) and np.isnan(a) != np.isnan(b):
                    changes[feature.name] = (None, "known")[:: 1 if np.isnan(a) else -1]
                elif feature.value(a) != feature.value(b):
                    changes[feature.name] = (feature.value(a), feature.value(b))
            conditions = [labels[first]] if labels else [s.text(schema) for s in group.splits]
            kinds.append(
                Kind(
                    changes=changes,
                    decisions=self._effect(self._outcomes[first, ::step]),
                    conditions=tuple(conditions),
                    count=len(group.members),
                )
            )
        return tuple(kinds)

    def witnesses(self) -> tuple[FoundWitness, ...]:
        """List the examples, then the others as they were found. `a` is the more real variant."""
        turned = self._among[:, 1] == self._own_variants()
        if not self._tester.relation.plain:  # `a` is the one from whom `b` is reached
            turned = self._among[:, 1] == [find.asked[0] for find in self._tester.finds]
        low, high = self._side(0), self._side(1)
        a = self._describer.individuals(np.where(turned[:, None], high, low))
        b = self._describer.individuals(np.where(turned[:, None], low, high))
        outcomes = np.where(turned[:, None], self._outcomes[:, ::-1], self._outcomes).tolist()
        recorded = self._describer.recorded(self._data.rows, self._places) if self._data else []
        examples, replayed, kinds = set(self._examples), set(self.replayed), self._kind_of()
        witnesses = []
        for index in (
            *self._examples,
            *(i for i in np.flatnonzero(kinds >= 0).tolist() if i not in examples),
        ):
            nearest = None
            if self._data and self._places[index] >= 0:
                own = a[index]
                nearest = Nearest(
                    row=int(self._data.numbers[self._places[index]]),
                    distance=float(f"{self._distances[index]:.4g}"),
                    differences={k: was for k, was in recorded[index].items() if was != own[k]},
                )
            witnesses.append(
                # Its parts are of our own making, and checking them would double the time.
                FoundWitness.model_construct(
                    a=a[index],
                    b=b[index],
                    decision_a=self._tester.model.decision(outcomes[index][0]),
                    decision_b=self._tester.model.decision(outcomes[index][1]),
                    row=nearest.row if nearest and not nearest.differences else None,
                    kind=int(kinds[index]),
                    source=self._tester.finds[index].source,
                    nearest=nearest,
                    example=index in examples,
                    replayed=index in replayed,
                )
            )
        return tuple(witnesses)

    def _measure(self, indices: Indices) -> None:
        if self._real:
            budget = self._tester.budget.portion(0.4)
            found = self._real.nearest(self._rows[indices], budget)
            self._places[indices], self._distances[indices] = found

    def _own_variants(self) -> Indices:
        """Return the variant with the protected values of each nearest real row; -1 for none."""
        if self._real is None:
            return np.full(len(self._rows), -1)
        return own_variants(self._variants, self._real.rows[self._places])

    def _choose_pairs(self) -> tuple[Indices, Floats]:
        """Pair each find's most real variant with the nearest that is decided otherwise."""
        finds = self._tester.finds
        among, decided = np.empty((len(finds), 2), dtype=np.intp), np.empty((len(finds), 2))
        for index, (find, own) in enumerate(zip(finds, self._own_variants(), strict=True)):
            two = [0, 1] if len(find.asked) == 2 else self._simplest(find.asked, find.outcomes, own)
            among[index], decided[index] = find.asked[two], find.outcomes[two]
        order = decided.argsort(axis=1)
        return np.take_along_axis(among, order, 1), np.take_along_axis(decided, order, 1)

    def _simplest(self, asked: Indices, outcomes: Floats, own: int) -> list[int]:
        gap, codes = self._tester.model.rule.gap, self._variants.combinations[asked]
        extreme = (outcomes - np.nanmin(outcomes) > gap) | (np.nanmax(outcomes) - outcomes > gap)
        first = int((extreme * (1 + (asked == own))).argmax())
        apart = np.nan_to_num(np.abs(codes - codes[first]), nan=1)
        cost = (apart > 0).sum(axis=1) + apart.sum(axis=1) / (apart.sum() + 1)
        for place, index in enumerate(self._variants.protected):  # across a band, where one can
            band = np.searchsorted(
                self._tester.schema.features[index].bands, codes[:, place], "right"
            )
            if band.any():
                cost += ((band == band[first]) & (apart[:, place] > 0)) * 4.0 * codes.shape[1]
        return [first, int(np.where(abs(outcomes - outcomes[first]) > gap, cost, np.inf).argmin())]

    def _group(self) -> list[Group]:
        variants, schema = self._variants, self._tester.schema
        low, high = (variants.combinations[self._among[:, side] % len(variants)] for side in (0, 1))
        parts = [] if isinstance(self._tester.model.rule, Tolerance) else [*self._outcomes.T]
        for a, b, index in zip(low.T, high.T, variants.protected, strict=True):
            if self._by_direction(index):
                parts += [np.nan_to_num(np.sign(b - a)), np.isnan(a) * 1.0 - np.isnan(b)]
            else:
                same = (a == b) | (np.isnan(a) & np.isnan(b))
                parts += [np.where(same, np.inf, a), np.where(same, np.inf, b)]
        keys: list[Hashable] = fingerprints(np.column_stack(parts)).tolist()
        weights = np.zeros(len(schema.features))
        if labels := self._describer.labels(self._rows):
            keys = list(zip(keys, labels, strict=True))
        elif len(keys) >= LEAST_TO_SPLIT and self._tester.budget.remaining > _SECONDS_TO_SPLIT:
            weights = influence(self._tester)
            weights[list(variants.changed)] = 0
        return sort_into_kinds(schema, self._rows, keys, weights)

    def _by_direction(self, index: int) -> bool:
        feature = self._tester.schema.features[index]
        return not feature.values and feature.size != 2

    def _effect(self, outcomes: Floats) -> tuple[Value, Value]:
        model = self._tester.model
        if isinstance(model.rule, Tolerance):
            return _LOWER_HIGHER
        return model.decision(outcomes[0]), model.decision(outcomes[1])

    def _rule(self, kind: int) -> Callable[[Floats], bool]:
        schema, splits = self._tester.schema, self._groups[kind].splits
        return lambda row: all(split.accepts(schema, row[None])[0] for split in splits)

    def _kind_of(self) -> Indices:
        kinds = np.full(len(self._rows), -1)  # for those that were dropped
        for kind, group in enumerate(self._groups):
            kinds[group.members] = kind
        return kinds

    def _side(self, side: int) -> Rows:
        return self._tester.relation.relative(self._rows, self._among[:, side])
