"""The graph of what a CatBoost model computes."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError, UnsupportedError, abridge
from butfor._core.formats.boosters import must
from butfor._core.formats.catboost.hashing import combine, hash_text
from butfor._core.formats.catboost.parts import Column, Combination, Counter, Parts
from butfor._core.formats.catboost.unfolding import unfolded
from butfor._core.formats.flow import Coded, Flow, Head, Lane, Matrix, Number
from butfor._core.formats.inputs import Input, Inputs
from butfor._core.formats.releases import Origin
from butfor._core.graph.columnwise import Arithmetic, Bin, Impute
from butfor._core.graph.crossing import Cross
from butfor._core.graph.decision import Argmax, Rule, Threshold, Tolerance
from butfor._core.graph.graph import Builder, Tensor
from butfor._core.graph.trees import Tree, TreeEnsemble
from butfor._core.space.schema import Floats, Value
from butfor._core.space.tables.spelling import other_spellings

MAX_COMBINATIONS = 2**24  # of the values in all counters together
MAX_CODES = 100_000  # of a range of numbers that is taken as a category

_NEWEST_KNOWN = (1, 2)
_CLASSIFYING = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"), "sigmoid"),
    "MultiClass": "softmax",
}
_LINKS = {
    **_CLASSIFYING,
    **dict.fromkeys(("Poisson", "Tweedie"), "exponential"),
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh")),
    **dict.fromkeys(("LogLinQuantile", "Cox", "SurvivalAft", "QueryRMSE", "QuerySoftMax")),
    **dict.fromkeys(("YetiRank", "YetiRankPairwise", "PairLogit", "PairLogitPairwise")),
    **dict.fromkeys(("LambdaMart", "StochasticRank", "PythonUserDefinedPerObject")),
}

Axis = int | tuple[int, float]  # a category, or a number and its border


@dataclass(frozen=True, eq=False)
class CatBoost:
    parts: Parts
    classifies: bool | None = None  # as a live model's class says; else its loss does

    def _info(self, key: str) -> Any:
        stored = self.parts.info.get(key) or {}
        return json.loads(stored) if isinstance(stored, str) else stored

    @cached_property
    def loss(self) -> str:
        described = self._info("params").get("loss_function") or self._info("loss_function")
        return str(described.get("type", ""))

    @cached_property
    def classes(self) -> tuple[Value, ...]:
        if self.loss in ("MultiLogloss", "MultiCrossEntropy"):
            raise InputError("predicts several things at once, but a decision is one.")
        stored = self._info("class_params") or self._info("multiclass_params")
        by_loss = self.loss in _CLASSIFYING or bool(stored)
        if not (by_loss if self.classifies is None else self.classifies):
            return ()
        options = self._info("params").get("data_processing_options", {})
        classes = tuple(
            stored.get("class_names")
            or range(min(stored.get("classes_count", 0), MAX_CODES))
            or [int(label) for label in stored.get("class_to_label", ())]
            or options.get("class_names")
            or range(max(2, self.parts.outputs))
        )
        must(all(isinstance(name, str | int | float) for name in classes), "its classes")
        return classes

    @property
    def origin(self) -> Origin:
        found = re.search(r"tags/v(\d+)\.(\d+)", self.parts.info.get("catboost_version_info", ""))
        release = (int(found[1]), int(found[2])) if found else (0, 0)
        return Origin("CatBoost", release, _NEWEST_KNOWN, self.parts.unknown)

    @cached_property
    def inputs(self) -> Inputs:
        parts, stored = self.parts, {column.place: column for column in self.parts.columns}
        numbers = {column.place for column in parts.numbers.values()}
        # A model whose unused features were dropped keeps their places.
        columns = tuple(
            Input(stored[at].name or str(at), numeric=at in numbers, text=at not in numbers)
            if at in stored
            else Input(str(at), read=False)
            for at in range(max(stored) + 1)
        )
        return Inputs(columns, named=any(own.name != str(at) for at, own in enumerate(columns)))

    @cached_property
    def _asked(self) -> list[Column | tuple[int, int] | Counter]:
        """The columns that the trees read: numbers, a category with one hash, and counters."""
        parts = self.parts
        matches = [(at, h) for at in parts.compared for h in parts.categories[at].splits.tolist()]
        return [*parts.numbers.values(), *matches, *parts.counters]

    def _trees(self, columns: Sequence[int]) -> list[Tree]:
        """Return the trees, where `columns` has the place of each of those in their input."""
        borders = [[0.5] if isinstance(own, tuple) else own.splits for own in self._asked]
        counts = [len(own) for own in borders]
        lowest = [not (isinstance(own, Column) and own.missing_above) for own in self._asked]
        feature, missing_left = (np.append(np.repeat(own, counts), 0) for own in (columns, lowest))
        threshold = np.concatenate([*borders, [0.0]])
        return [
            Tree(
                left=tree.left,
                right=tree.right,
                feature=feature[split].astype(np.intp),
                threshold=threshold[split],
                value=tree.value,
                missing_left=missing_left[split],
            )
            for tree in self.parts.trees
            for split in [np.where(tree.left < 0, -1, tree.split)]
        ]

    def translate(self, flow: Flow, matrix: Matrix, source: str) -> Head:
        parts, link = self.parts, self._link(source)
        coded = {
            at: _coded(flow, matrix.lanes[parts.categories[at].place], parts.categories[at].name)
            for at in self._categories_read
        }
        hashes = {at: _hashes(own.cells, parts.categories[at].name) for at, own in coded.items()}
        tables = self._tabulate({at: own[:-1] for at, own in hashes.items()}, coded)
        given = [matrix.lanes[column.place] for column in parts.numbers.values()]
        numbers = (
            flow.lanes(flow.cast(flow.gather(given, source), np.float32, source)) if given else []
        )

        def by_code(category: int, values: Tensor) -> Coded:
            return Coded(coded[category].codes, np.append(values, values[0]).astype(np.float64))

        lanes: dict[object, Lane] = dict(zip(parts.numbers.values(), numbers, strict=True))
        crossed: dict[Counter, list[Axis]] = {}
        for own in self._asked[len(numbers) :]:
            if isinstance(own, tuple):
                lanes["match", own] = by_code(own[0], hashes[own[0]][:-1] == own[1])
            elif isinstance(own, Counter) and len(axes := _axes(own.combination)) > 1:
                crossed[own] = axes
            elif isinstance(own, Counter):
                lanes[own] = by_code(own.combination.categories[0], tables[own])
        read = dict.fromkeys(axis for axes in crossed.values() for axis in axes)
        lanes |= {at: by_code(at, np.arange(len(hashes[at]) - 1)) for at in coded if at in read}
        lanes |= self._above(
            flow, lanes, [axis for axis in read if isinstance(axis, tuple)], source
        )

        places = {key: place for place, key in enumerate([*lanes, *crossed])}
        trees = self._trees(
            [places[("match", a) if isinstance(a, tuple) else a] for a in self._asked]
        )
        node = flow.cast(flow.gather([*lanes.values()], source), np.float64, source)
        stored = None
        if crossed:
            axes_read = tuple(tuple(places[axis] for axis in own) for own in crossed.values())
            cross = Cross(axes_read, tuple(tables[counter] for counter in crossed))
            if plain := unfolded(trees, cross, len(lanes)):
                trees, stored = plain, (cross, trees)
            else:
                node = flow.add(cross, node, source)
        ensemble = TreeEnsemble.of(trees, np.zeros(parts.outputs))
        node = flow.add(replace(ensemble, stored=stored), node, source)
        if parts.scale != 1:
            node = flow.add(Arithmetic("multiply", np.array([parts.scale])), node, source)
        if parts.bias.any():
            node = flow.add(Arithmetic("add", parts.bias), node, source)
        method = "predict_proba" if self.classes else "predict"
        return Head(flow.activate(link, node, source), self._rule, method)

    def _link(self, source: str) -> str | None:
        outputs = self.parts.outputs
        if self.parts.others:
            raise UnsupportedError(f"{source} reads texts or embeddings")
        if not self.classes:
            if self.loss not in _LINKS or outputs > 1:
                raise UnsupportedError(f"{source} has the loss {self.loss!r}")
            return None if self.loss in _CLASSIFYING else _LINKS[self.loss]
        order = self._info("class_params").get("class_to_label", [])
        if len(self.classes) != max(2, outputs) or (outputs > 1 and order != sorted(order)):
            raise UnsupportedError(f"{source} has classes that it was not trained on")
        return "sigmoid" if outputs == 1 or self.loss == "MultiClassOneVsAll" else "softmax"

    @property
    def _rule(self) -> Rule:
        if not self.classes:
            return Tolerance(0.0)
        cut = float(self.parts.info.get("binclass_probability_threshold", 0.5))
        return Threshold(cut, on_logits=True) if self.parts.outputs == 1 else Argmax(on_logits=True)

    @cached_property
    def _categories_read(self) -> list[int]:
        read = {at for at in self.parts.compared if len(self.parts.categories[at].splits)}
        return sorted(read.union(*(own.combination.categories for own in self.parts.counters)))

    def _above(
        self, flow: Flow, lanes: Mapping[object, Lane], tests: list[tuple[int, float]], source: str
    ) -> dict[object, Lane]:
        """Add a column for each number and border: 1 where it is above that, and else 0."""
        if not tests:
            return {}
        columns = [self.parts.numbers[at] for at, _ in tests]
        node = flow.cast(flow.gather([lanes[own] for own in columns], source), np.float64, source)
        gaps = np.array([np.inf if own.missing_above else -np.inf for own in columns])
        borders = Arithmetic("subtract", np.array([border for _, border in tests]))
        for step in (Impute(gaps), borders, Bin(np.array([math.ulp(0)]))):
            node = flow.add(step, node, source)
        return dict(zip(tests, flow.lanes(node), strict=True))

    def _entries(self, hashes: Mapping[int, Tensor]) -> Iterator[tuple[Counter, Tensor]]:
        """Yield each counter's entry for every combination of these values, and of its borders."""
        total, found = 0, {}
        for counter in self.parts.counters:
            axes = _axes(counter.combination)
            values = [hashes[a] if isinstance(a, int) else np.arange(2) for a in axes]
            if (total := total + math.prod(map(len, values))) > MAX_COMBINATIONS:
                raise UnsupportedError(
                    f"its counters cover more than {MAX_COMBINATIONS:,} combinations of values"
                )
            if counter.counts not in found:
                grid = dict(zip(axes, np.ix_(*values), strict=True))
                found[counter.counts] = counter.counts.find(_key(counter.combination, grid))
            yield counter, found[counter.counts]

    def _known(self, hashes: Mapping[int, Tensor]) -> set[int]:
        """Return the categories in which the model knows one of these values."""
        own = self.parts.categories
        known = {at for at in hashes if np.isin(hashes[at], own[at].splits).any()}
        met = (c.combination.categories for c, found in self._entries(hashes) if (found >= 0).any())
        return known.union(*met)

    def _tabulate(
        self, hashes: Mapping[int, Tensor], coded: Mapping[int, Coded]
    ) -> dict[Counter, Floats]:
        """Refuse a column of which the model knows no value: it would seem to be ignored."""
        known = self._known(hashes)
        if unknown := [at for at in hashes if at not in known and len(set(hashes[at])) > 1]:
            for at in unknown:
                name, values = self.parts.categories[at].name, coded[at].cells[:-1].tolist()
                for other in other_spellings(values):
                    if at in self._known({**hashes, at: _hashes(np.array(other, object), name)}):
                        raise InputError(
                            f"knows {name!r} as {abridge(other, 6)}, not as {abridge(values, 6)}. "
                            "Use the model's own spelling."
                        )
            at = unknown[0]
            raise InputError(
                f"knows none of {abridge(coded[at].cells[:-1].tolist(), 6)} in "
                f"{self.parts.categories[at].name!r}. Use the model's own spelling or, if the "
                "table lacks some values, give a schema that lists them all."
            )
        return {counter: counter.values[found] for counter, found in self._entries(hashes)}

    def margins(self, table: pd.DataFrame) -> Floats:
        """Score any table of the model's columns, as CatBoost would if it were installed."""
        parts, read = self.parts, dict[Axis, Tensor]()
        for at in self._categories_read:
            codes, cells = pd.factorize(table.iloc[:, parts.categories[at].place], False, False)
            read[at] = _hashes(np.asarray(cells, object), parts.categories[at].name)[codes]
        places = [column.place for column in parts.numbers.values()]
        numbers = table.iloc[:, places].to_numpy(np.float32, na_value=np.nan).T
        for (at, column), x in zip(parts.numbers.items(), numbers, strict=True):
            gaps = np.isnan(x) & column.missing_above
            read |= {(at, border): (x > border) | gaps for border in column.splits.tolist()}
        columns = [
            read[own[0]] == own[1]
            if isinstance(own, tuple)
            else own.values[own.counts.find(_key(own.combination, read))]
            for own in self._asked
            if not isinstance(own, Column)
        ]
        totals = self.ensemble.apply(np.column_stack([*numbers, *columns]).astype(np.float64))
        return np.asarray(parts.scale * totals + (parts.bias if len(parts.bias) else 0.0))

    @cached_property
    def ensemble(self) -> TreeEnsemble:
        """The trees as they are stored, on one column for each thing that they ask about."""
        return TreeEnsemble.of(self._trees(range(len(self._asked))), np.zeros(self.parts.outputs))


def _axes(combination: Combination) -> list[Axis]:
    matched = (category for category, _ in combination.matches)
    return list(dict.fromkeys([*combination.categories, *combination.borders, *matched]))


def _key(combination: Combination, read: Mapping[Axis, Tensor]) -> Tensor:
    direct = [read[at] for at in combination.categories] + [read[b] for b in combination.borders]
    return combine([*direct, *(read[at] == value for at, value in combination.matches)])


def _coded(flow: Flow, lane: Lane, name: str) -> Coded:
    """Return a category's values. The last, for a missing one, is never read if there is none."""
    codes = lane.codes if isinstance(lane, Coded) else lane
    feature = flow.feed.schema.features[codes.column] if codes.node == Builder.INPUT else None
    if isinstance(lane, Number):
        if feature is None or not feature.discrete or (feature.size or math.inf) > MAX_CODES:
            raise UnsupportedError(f"the category {name!r} is given as a wide range of numbers")
        shift = Arithmetic("subtract", np.array([feature.low]))
        codes = Number(flow.add(shift, flow.gather([lane], name), name), 0)
        lane = Coded(codes, np.append(np.arange(feature.low, feature.high + 1), np.nan))
    if feature is None or not feature.missing:
        return replace(lane, cells=np.append(lane.cells[:-1], lane.cells[:1]))
    # A gap that has a text, such as "", is one more value.
    filled = flow.add(Impute(np.array([len(lane.cells) - 1])), flow.gather([codes], name), name)
    return Coded(Number(filled, 0), np.append(lane.cells, lane.cells[:1]))


def _hashes(cells: Tensor, name: str) -> Tensor:
    """CatBoost hashes a whole number by its digits, and True as 1."""
    texts = []
    for cell in cells.tolist():
        if not isinstance(cell, str) and (pd.isna(cell) or cell % 1):
            raise InputError(
                f"takes only texts and whole numbers in {name!r}, not {cell!r}. Write such cells "
                "as they were written for training."
            )
        texts.append(cell if isinstance(cell, str) else str(int(cell)))
    return np.array([*map(hash_text, texts)], np.int32)
