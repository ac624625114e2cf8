"""Finds what an estimator expects of each raw column, by following it through the steps."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from butfor._core.errors import InputError, abridge
from butfor._core.formats.inputs import Input, Inputs, Show, Shown
from butfor._core.formats.sklearn import kinds
from butfor._core.formats.sklearn.binning import binnings, special_codes
from butfor._core.formats.sklearn.kinds import kind

_OF_A_BOOSTER = ("numeric", "text", "known", "takes_unknown", "dtype", "could_be")


@dataclass(frozen=True)
class _Trail:
    """How a column that reaches a step stands to a raw one."""

    input: int
    raw: bool = True  # its values are unchanged
    gaps: bool = True  # it is still missing where the raw one is
    sparse: bool = False


Trails = Sequence[_Trail | None]  # may stop short: the rest follow no raw column


def survey(estimator: Any, show: Show | None = None) -> Inputs:
    if boosted := kinds.booster(_first(estimator)):
        return boosted.inputs
    names = _names(estimator)
    width = getattr(_first(estimator), "n_features_in_", 0) if names is None else len(names)
    plain = Inputs.plain(None if names is None else list(names), width, read=False)
    found = _Survey(list(plain.columns), show)
    found.follow(estimator, [_Trail(place) for place in range(width)])
    settle = (lambda show: survey(estimator, show).columns) if found.guessed else None
    return replace(plain, columns=tuple(found.inputs), settle=settle)


def _names(step: Any) -> Any:
    step = _first(step)
    if kind(step) == "BinningProcess":
        return step.variable_names
    # An ensemble repeats the names of one member, and LightGBM has rewritten their spaces.
    lists = [getattr(step, "feature_names_in_", None), *map(_names, kinds.members(step))]
    given = (names for names in lists if names is not None)
    return max(given, key=lambda names: "".join(map(str, names)).count(" "), default=None)


def _first(step: Any) -> Any:
    """Return the step that meets the raw table."""
    step = kinds.unwrapped(step)
    if kind(step) in kinds.THRESHOLDS:
        return _first(kinds.thresholded(step))
    if kind(step) == "Scorecard":
        return step.binning_process_
    if kind(step) == "CalibratedClassifierCV" and len(folds := kinds.members(step)) == 1:
        return _first(folds[0])
    if kind(step) == "Pipeline":
        return _first(next(part for _, part in kinds.steps(step) if kind(part) != "passthrough"))
    return step


class _Survey:
    def __init__(self, inputs: list[Input], show: Show | None) -> None:
        self.inputs, self.show = inputs, show
        self.guessed = False  # which columns a booster takes as categories

    def follow(self, step: Any, trails: Trails) -> Trails:
        """Note what a step expects, and return what becomes of the columns.

        A column that is not marked as read is taken to be dropped, and a model is proved to ignore
        it. So only a step that drops it may end a trail without that mark.
        """
        step = kinds.unwrapped(step)
        name = kind(step)
        if not any(trails) or name == "passthrough":
            return trails
        if name == "Pipeline":
            for _, part in kinds.steps(step):
                trails = self.follow(part, trails)
            return trails
        if name in kinds.THRESHOLDS:
            return self.follow(kinds.thresholded(step), trails)
        if name == "ColumnTransformer":
            return self._branches(step, trails)
        if name in ("BinningProcess", "Scorecard"):
            return self._binned(_first(step), trails)
        if name == "FeatureUnion":
            for _, part in step.transformer_list:
                self.follow(part, trails)
            self._note(trails, read=True)
            return []
        if name and getattr(step, "_preprocessor", None) is not None:
            self.follow(step._preprocessor, trails)
            self._numbers([t for t, c in zip(trails, step.is_categorical_, strict=False) if not c])
            return []
        self._note(trails, read=True)
        return self._leaf(step, name, trails)

    def _leaf(self, step: Any, name: str | None, trails: Trails) -> Trails:
        if name in kinds.ENCODERS:
            for trail, categories in zip(trails, step.categories_, strict=False):
                self._encoded(trail, categories, takes_unknown(step))
        elif name == "SimpleImputer":
            return self._imputed(step, trails)
        elif name in (*kinds.SCALERS, *kinds.WARPS) or kinds.warp_of(step):
            self._numbers(trails)
            return [trail and replace(trail, raw=False) for trail in trails]
        elif boosted := kinds.booster(step):
            for trail, own in zip(trails, self._settled(boosted.inputs, trails), strict=False):
                if trail and trail.raw and not self.inputs[trail.input].known:
                    self._note([trail], **{trait: getattr(own, trait) for trait in _OF_A_BOOSTER})
                elif trail and trail.raw and own.dtype == "category":  # an encoder takes that too
                    self._note([trail], dtype=own.dtype, known=own.known or self._known(trail))
        elif name and not _holds_others(step):
            self._numbers(trails)
            gapped = [trail for trail in trails if trail and trail.gaps]
            if not _allows_nan(step) or any(trail.sparse for trail in gapped):
                self._note(gapped, takes_missing=False)
            if name in kinds.SELECTORS:
                return _pick(trails, step.get_support(indices=True))
        else:
            for member in kinds.members(step):
                self.follow(member, trails)
        return []

    def _settled(self, inputs: Inputs, trails: Trails) -> Sequence[Input]:
        def show(place: int) -> Shown | None:
            (trail,) = _pick(trails, [place])
            return self.show(trail.input) if self.show and trail and trail.raw else None

        self.guessed |= inputs.settle is not None
        return inputs.settle(show) if inputs.settle and self.show else inputs.columns

    def _branches(self, step: Any, trails: Trails) -> Trails:
        joined: list[_Trail | None] = []
        for name, part, columns in kinds.branches(step):
            after = self.follow(part, _pick(trails, columns))
            place = step.output_indices_[name]
            joined += _pick(after, range(place.stop - place.start))
        return [trail and replace(trail, sparse=step.sparse_output_) for trail in joined]

    def _binned(self, process: Any, trails: Trails) -> Trails:
        for place, binning in binnings(process).items():
            self._note(own := _pick(trails, [place]), read=True)
            if getattr(binning, "dtype", "numerical") == "numerical":
                self._numbers(own)
            else:
                known = [value for group in binning.splits for value in group]
                cells = pd.Series([*known, *special_codes(binning), np.nan], dtype=object)
                texts = str in map(type, known)
                self._encoded(own[0], cells.to_numpy(object if texts else float), tolerant=True)
        return []

    def _encoded(self, trail: _Trail | None, categories: Any, tolerant: bool) -> None:
        if trail is None:
            return
        gaps = categories[pd.isna(categories)].tolist()
        if trail.gaps and not (gaps or tolerant):
            self._note([trail], takes_missing=False)
        elif trail.gaps and not gaps:
            self._note([trail], knows_missing=False)
        if not trail.raw:
            return
        own = self.inputs[trail.input]
        known = [_plain(value) for value in categories[~pd.isna(categories)]]
        typed = own.dtype == "category"  # as a booster beside this encoder needs it
        # An imputer of NaN lets None through. A file has only one kind of gap to stand for both.
        only_none = gaps == [None] and (trail.gaps or own.filler not in known)
        self.inputs[trail.input] = replace(
            own,
            known=tuple(dict.fromkeys([*own.known, *known] if typed else [*known, *own.known])),
            takes_unknown=tolerant,
            gap=None if only_none else own.gap,
            met_nan=any(gap is not None for gap in gaps) or own.filler in known,
            dtype="object" if categories.dtype.kind in "OU" and not typed else own.dtype,
        )

    def _imputed(self, step: Any, trails: Trails) -> Trails:
        marker = step.missing_values
        if step.strategy in ("mean", "median"):
            self._numbers(trails)
        raw = [trail for trail in trails if trail and trail.raw]
        if step.strategy == "constant":
            self._note(raw, filler=_plain(step.statistics_[0]))
        if isinstance(marker, str):
            self._note(raw, known=(marker,), takes_unknown=True, takes_missing=False)
        elif marker is None:
            self._note(raw, gap=None)
        elif not pd.isna(marker):
            self._note([trail for trail in trails if trail and trail.gaps], takes_missing=False)
        filled = [trail and replace(trail, gaps=False) for trail in trails]
        return _pick(filled, kept_by_imputer(step))

    def _known(self, trail: _Trail) -> tuple[Any, ...]:
        return self.inputs[trail.input].known

    def _numbers(self, trails: Trails) -> None:
        self._note([trail for trail in trails if trail and trail.raw], numeric=True)

    def _note(self, trails: Trails, **traits: Any) -> None:
        for trail in filter(None, trails):
            self.inputs[trail.input] = replace(self.inputs[trail.input], **traits)


def check_encoders(estimator: Any, table: Any) -> None:
    """Refuse a table that an encoder would turn into zeros, since it knows none of the texts.

    This runs the steps, for a pipeline in which they cannot be followed on paper.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            _watch(estimator, table)
    except InputError:
        raise
    except Exception:  # the model's own error, which is reported once it is asked to predict
        return


def _watch(step: Any, table: Any) -> None:
    step = kinds.unwrapped(step)
    if kinds.kind(step) in kinds.THRESHOLDS:
        _watch(kinds.thresholded(step), table)
    elif isinstance(step, Pipeline):
        for place, (_, part) in enumerate(steps := kinds.steps(step), 1):
            _watch(part, table)
            if place < len(steps) and hasattr(part, "transform"):
                table = part.transform(table)
    elif isinstance(step, ColumnTransformer):
        for _, part, columns in kinds.branches(step):
            _watch(part, _safe_indexing(table, columns, axis=1))
    elif kinds.kind(step) in kinds.ENCODERS:
        for given, categories in zip(np.asarray(table, object).T, step.categories_, strict=True):
            texts = {cell for cell in given if isinstance(cell, str)}
            known = categories[~pd.isna(categories)].tolist()
            if len(texts) > 1 and texts.isdisjoint(known):
                raise InputError(
                    f"its {type(step).__name__} gets {abridge(sorted(texts), 6)}, but was trained "
                    f"on {abridge(known, 6)}. Give a schema with the model's own spelling."
                )


def takes_unknown(encoder: Any) -> bool:
    return bool(getattr(encoder, "handle_unknown", "ignore") != "error")


def kept_by_imputer(step: Any) -> list[int]:
    """Return the columns that an imputer keeps: it drops one that it never saw a value of."""
    filled = step.statistics_ == step.statistics_  # false for NaN, but not for None
    return np.flatnonzero(filled | step.keep_empty_features).tolist()


def _pick(trails: Trails, columns: Any) -> Trails:
    return [trails[column] if column < len(trails) else None for column in columns]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _holds_others(step: Any) -> bool:
    """Tell whether a step may hand its columns, as they are, to code that takes text."""
    module = type(step).__module__
    open_ended = ("_function_transformer", "feature_extraction", "dummy", "impute")
    if any(part in module for part in open_ended):
        return True
    own_trees = module.endswith(("_forest", "_gb"))
    inner = (getattr(step, name, None) for name in ("estimator", "estimators", "regressor"))
    return not own_trees and kind(step) not in kinds.SELECTORS and any(i is not None for i in inner)


def _allows_nan(step: Any) -> bool:
    if hasattr(step, "__sklearn_tags__"):
        return bool(step.__sklearn_tags__().input_tags.allow_nan)
    return bool(step._get_tags()["allow_nan"])  # before scikit-learn 1.6
