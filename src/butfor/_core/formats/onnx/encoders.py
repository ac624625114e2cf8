"""The rules for the operators of ai.onnx.ml that encode, impute and scale columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from butfor._core.formats.onnx.dense import laid_out, with_constant
from butfor._core.formats.onnx.layout import cast, take
from butfor._core.formats.onnx.step import Kind, Step, Stream
from butfor._core.formats.steps import check_size
from butfor._core.graph.columnwise import Bin, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.graph import Builder, Tensor
from butfor._core.graph.sequences import Truncate


def column_of(step: Step, node: int, column: int) -> int:
    return node if step.node(node).shape == (1,) else step.add(Select((column,)), node)


def joined(step: Step, nodes: Sequence[int]) -> int:
    return nodes[0] if len(nodes) == 1 else step.add(Concatenate(), nodes)


def look_up_number(step: Step, node: int, keys: Sequence[Any], table: Tensor, whole: bool) -> int:
    """Give one column its key's row of `table`, whose last row is for any other number.

    If `whole`, a number is matched by its whole part. Bin and Lookup can be certified.
    """
    points, rows = np.unique(np.asarray(keys, np.float64), return_index=True)
    missing = rows[np.isnan(points)][:1].tolist() or [-1]
    points, rows = points[~np.isnan(points)], rows[~np.isnan(points)]
    starts, ends = points, np.nextafter(points, np.inf)
    if whole:
        starts = np.where(points > 0, points, np.nextafter(points - 1, np.inf))
        ends = np.where(points < 0, ends, points + 1)
    places = np.column_stack([np.full(len(rows), -1), rows]).ravel().tolist()
    bins = step.add(Bin(np.column_stack([starts, ends]).ravel()), node)
    return step.add(Lookup(table[[*places, -1, *missing]]), bins)


def _look_up_word(step: Step, node: int, keys: Sequence[str], table: Tensor) -> int:
    rows = {key: row for row, key in enumerate(keys)}
    places = [*(rows.get(word, -1) for word in step.reading.vocabulary), -1, -1]  # unknown, missing
    check_size((len(places), table.shape[1]))
    return step.add(Lookup(table[places]), node)


def _encode(step: Step, keys: Sequence[Any], table: Tensor, takes_unknown: bool) -> int:
    """Encode each column of the input, and return them side by side."""
    x = step.stream()
    if (x.kind == "word") != isinstance(keys[0], str):
        raise step.refuse("whose categories are not of the type of its input")
    node, whole = step.flat(x), not isinstance(keys[0], str | float)
    if whole and isinstance(step.node(node).operation, Truncate):
        (node,) = step.node(node).inputs
    parts = []
    for column in range(step.node(node).shape[0]):
        # A single key is a test for one value, such as a gap, and says nothing of the others.
        if len(keys) > 1 and (origin := _origin(step, node, column)) is not None:
            step.reading.categories.setdefault(origin, (tuple(keys), takes_unknown))
        own = column_of(step, node, column)
        if x.kind == "word":
            parts.append(_look_up_word(step, own, keys, table))
        else:
            parts.append(look_up_number(step, own, keys, table, whole))
    return joined(step, parts)


def _origin(step: Step, position: int, column: int) -> int | None:
    """Return the input column that a node's column is, if it was only moved or converted."""
    while position != Builder.INPUT:
        node = step.node(position)
        position = node.inputs[0]
        if isinstance(node.operation, Select):
            column = node.operation.columns[column]
        elif isinstance(node.operation, Concatenate):
            for position in node.inputs:
                if column < (width := step.node(position).shape[-1]):
                    break
                column -= width
        elif not isinstance(node.operation, Cast | Truncate):
            return None
    return column


def _columns(step: Step, x: Stream) -> int:
    if x.axes[0] != 0 or len(x.axes) > 2:
        raise step.refuse("of something other than columns")
    return int(np.prod(step.node(x).shape))


def _one_hot(step: Step) -> Stream:
    x, keys = step.stream(), step.options.get("cats_strings") or step.options["cats_int64s"]
    count, _ = check_size((len(keys), len(keys)))
    table = np.eye(count + 1, count, dtype=np.float32)
    node = _encode(step, keys, table, bool(step.options.get("zeros", 1)))
    if (columns := _columns(step, x)) == 1:
        return Stream(node, (0, *[None] * (len(x.axes) - 1), 1))
    return Stream(step.reshaped(node, (columns, count)), (0, 1, 2))


def mapping(step: Step) -> tuple[list[Any], list[Any]]:
    """Return a LabelEncoder's keys, and its values followed by its default."""

    def listed(prefix: str) -> list[Any] | None:
        found = [value for key, value in step.options.items() if key.startswith(prefix)]
        return np.ravel(found[0]).tolist() if len(found) == 1 else None

    keys, values = listed("keys_"), listed("values_")
    if not keys or not values:
        raise step.refuse("of the first version")
    kinds = {str: ("string", "_Unused"), int: ("int64", -1), float: ("float", 0.0)}
    suffix, default = kinds[type(values[0])]
    return keys, [*values, *(listed("default_tensor") or listed(f"default_{suffix}") or [default])]


def _label_encoder(step: Step) -> Stream:
    x, (keys, values) = step.stream(), mapping(step)
    _columns(step, x)
    kind: Kind = "real" if isinstance(values[0], float) else "whole"
    if isinstance(values[0], str):
        places = {word: place for place, word in enumerate(step.reading.vocabulary)}
        kind, values = "word", [places.get(value, len(places)) for value in values]
    single = kind == "real" and "values_floats" in step.options
    table = np.array(values, np.float32 if single else np.float64)[:, None]
    return Stream(_encode(step, keys, table, True), (0, 1)[: len(x.axes)], kind)


def _scaler(step: Step) -> Stream:
    x = step.stream(0, ("real", "whole"))
    x = cast(step, x, np.float32) if x.kind == "whole" else x
    x = with_constant(step, "subtract", x, step.options.get("offset", [0.0]))
    return cast(
        step, with_constant(step, "multiply", x, step.options.get("scale", [1.0])), np.float32
    )


def _imputer(step: Step) -> Stream:
    if not np.isnan(step.options.get("replaced_value_float", 0.0)):
        raise step.refuse("of a value other than NaN")
    x, values = laid_out(step, step.numbers(), np.array(step.options["imputed_value_floats"]))
    return step.then(Impute(values), x)


def _binarizer(step: Step) -> Stream:
    x = step.numbers()
    edge = np.nextafter([step.options.get("threshold", 0.0)], np.inf)
    return cast(step, step.then(Bin(edge), x), step.node(x).dtype)


def _feature_vectorizer(step: Step) -> Stream:
    given = [step.stream(index, ("real", "whole")) for index in range(len(step.proto.input))]
    if [_columns(step, x) for x in given] != step.options["inputdimensions"]:
        raise step.refuse("which cuts or pads its inputs")
    return Stream(joined(step, [step.flat(cast(step, x, np.float32)) for x in given]), (0, 1))


def _extract(step: Step) -> Stream:
    return take(step, step.stream(), -1, step.constant(1).ravel().tolist())


ENCODER_RULES: dict[str, Callable[[Step], Any]] = {
    "OneHotEncoder": _one_hot,
    "LabelEncoder": _label_encoder,
    "Scaler": _scaler,
    "Imputer": _imputer,
    "Binarizer": _binarizer,
    "FeatureVectorizer": _feature_vectorizer,
    "ArrayFeatureExtractor": _extract,
}
