"""Whether a model takes the cell 45% as 0.45 or as 45, where no schema says."""

from collections.abc import Iterator

import numpy as np

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.opened import Opened
from butfor._core.graph.columnwise import Arithmetic, Bin, Cast, Impute
from butfor._core.graph.encoding import Encoding, encodings, stretches
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.space.dataset import numbers_in
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.tables import Table
from butfor._core.space.tables.numbers import has_percents


def settle_percents(table: Table, opened: Opened, schema: Schema) -> tuple[Schema, list[str]]:
    """Take a schema with fractions. Return it with the model's own scale, and what was assumed."""
    features, notes = list(schema.features), []
    for index, feature in enumerate(schema.features):
        if feature.values or not (feature.input and has_percents(table[feature.name].distinct)):
            continue
        points = numbers_in(table, feature.name, points=True)
        ends = {"min": float(np.nanmin(points)), "max": float(np.nanmax(points))}
        in_points = Feature(**{**feature.model_dump(), **ends, "type": "real"})
        span = {"min": min(feature.low, in_points.low), "max": max(feature.high, in_points.high)}
        features[index] = in_points.model_copy(update=span)
        model = opened.bind(schema.model_copy(update={"features": tuple(features)}))
        marks = [*_landmarks(model.opened(), index)] if model.is_open else []
        middle = np.median(marks) if marks else np.nan
        # Ranges that overlap, as from 0 to 1 and from 0 to 100, are parted at the fractions' end.
        if abs(middle) <= max(-feature.low, feature.high):
            features[index], reading = feature, 0.45
        elif in_points.low <= middle <= in_points.high:
            features[index], reading = in_points, 45
        else:
            raise InputError(
                f"{table.origin}: column {feature.name!r} holds percentages, and {opened.name} "
                "does not show whether it takes 45% as 0.45 or as 45. Save them as those numbers, "
                "or give a schema, whose range tells."
            )
        notes.append(f"In {feature.name!r}, 45% is {reading}, as the model's own numbers show.")
    return schema.model_copy(update={"features": tuple(features)}), notes


def _landmarks(model: GraphModel, index: int) -> Iterator[float]:
    """Yield values from the model's training: where it splits a feature, centers it or fills it."""
    prefix, feature = encodings(model.graph), model.schema.features[index]
    for node in model.graph.nodes[1:]:
        step, edges = node.operation, dict[Encoding, np.ndarray]()
        for place, column in enumerate(prefix.get(node.inputs[0], ())):
            if column.feature != index:
                continue
            raw = all(isinstance(own, Cast | Impute) for own in column.steps)
            match step:
                case TreeEnsemble() if raw:
                    own = (step.left != LEAF) & (step.feature == place)
                    edges[column] = np.unique(step.threshold[own])
                case Bin(own):
                    edges[column] = own
                case Arithmetic("subtract", own) | Impute(own) if raw:
                    yield from filter(None, np.broadcast_to(own, node.shape)[[place]].tolist())
        try:
            yield from stretches(feature, edges)[1:].tolist()
        except UnsupportedError:
            continue
