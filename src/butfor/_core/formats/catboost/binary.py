"""Reads a .cbm file: "CBM1", a FlatBuffer of the trees, and one for each table of counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from butfor._core.formats.boosters import MAX_OUTPUTS, indices_below, must
from butfor._core.formats.catboost.flatbuffer import Buffer, Table
from butfor._core.formats.catboost.parts import (
    COUNTER_TYPES,
    MAX_DEPTH,
    MEANS,
    NO_HASH,
    Column,
    Combination,
    Counter,
    Counts,
    Parts,
    StoredTree,
)

MAGIC = b"CBM1"

_CORE = "FormatVersion ModelTrees InfoMap ModelPartIds"
_TREES = """ApproxDimension TreeSplits TreeSizes TreeStartOffsets CatFeatures FloatFeatures
    OneHotFeatures CtrFeatures LeafValues LeafWeights NonSymmetricStepNodes
    NonSymmetricNodeIdToLeafId TextFeatures EstimatedFeatures Scale Bias MultiBias RepackedBins
    EmbeddingFeatures"""
_NUMBER = "HasNans Index FlatIndex Borders FeatureId NanValueTreatment"
_CATEGORY = "Index FlatIndex FeatureId UsedInModel"
_EMBEDDING = "Index FlatIndex FeatureId Dimension UsedInModel"
_COUNTER = "Base TargetBorderIdx PriorNum PriorDenom Shift Scale"
_COUNTS = "ModelCtrBase IndexHashRaw CTRBlob CounterDenominator TargetClassesCount"
_COUNTS_PART, _VERSION = "static_provider_v1", "FlabuffersModel_v1"  # spelled so by CatBoost
_MISSING_ABOVE = 2

Key = tuple[Combination, str, int]


def parse(content: bytes) -> Parts:
    buffer = Buffer(content)
    core, end = _sized(buffer, len(MAGIC), _CORE)
    trees, further = core.table("ModelTrees", _TREES), core.texts("ModelPartIds")
    counts = dict(_counts(buffer, end)) if further[:1] == [_COUNTS_PART] else {}
    compared = {
        own.number("Index", default=-1): own.vector("Values", "<i4")
        for own in trees.tables("OneHotFeatures", "Index Values StringValues")
    }
    others = trees.tables("TextFeatures", _CATEGORY) + trees.tables("EmbeddingFeatures", _EMBEDDING)
    numbers = {
        own.number("Index", default=-1): _number(own)
        for own in trees.tables("FloatFeatures", _NUMBER)
    }
    categories = {
        (index := own.number("Index", default=-1)): _column(own, compared.get(index, ()))
        for own in trees.tables("CatFeatures", _CATEGORY)
    }
    counters = [_counter(own, counts) for own in trees.tables("CtrFeatures", "Ctr Borders")]
    info = {own.text("Key"): own.text("Value") for own in core.tables("InfoMap", "Key Value")}
    bias = trees.vector("MultiBias", "<f8")
    strange = {core.text("FormatVersion"), *(() if others else further)} - {_VERSION, _COUNTS_PART}
    return Parts(
        info=info,
        numbers=numbers,
        categories=categories,
        others=[_column(own, ()) for own in others],
        compared=list(compared),
        counters=counters,
        trees=list(_trees(trees)),
        scale=trees.number("Scale", "d", 1.0),
        bias=bias if len(bias) else np.array([trees.number("Bias", "d", 0.0)]),
        unknown=tuple(sorted(buffer.unknown | strange)),
    )


def _sized(buffer: Buffer, at: int, fields: str) -> tuple[Table, int]:
    """Read a FlatBuffer that follows its size, and return where it ends."""
    return Table(buffer, buffer.follow(at + 4), fields), buffer.follow(at) + 4


def _column(table: Table, splits: Any, missing_above: bool = False) -> Column:
    place = table.number("FlatIndex", default=-1)
    return Column(place, table.text("FeatureId"), np.asarray(splits), missing_above)


def _number(table: Table) -> Column:
    treatment = table.number("NanValueTreatment", "B")
    must(treatment <= _MISSING_ABOVE, "how it treats missing numbers")
    above = table.number("HasNans", "B") and treatment == _MISSING_ABOVE
    return _column(table, table.vector("Borders", "<f4"), bool(above))


def _key(owner: Table, field: str) -> Key:
    base = owner.table(field, "FeatureCombination CtrType TargetBorderClassifierIdx")
    own = base.table("FeatureCombination", "CatFeatures FloatSplits OneHotSplits")
    combination = Combination(
        tuple(own.vector("CatFeatures", "<i4").tolist()),
        tuple(own.vector("FloatSplits", "<i4,<f4").tolist()),
        tuple(own.vector("OneHotSplits", "<i4,<i4").tolist()),
    )
    kind = COUNTER_TYPES[base.number("CtrType", "B")]
    return combination, kind, base.number("TargetBorderClassifierIdx")


def _counts(buffer: Buffer, start: int) -> Iterator[tuple[Key, Counts]]:
    at = start + 4
    for _ in range(buffer.number("I", start)):
        table, at = _sized(buffer, at, _COUNTS)
        key, blob = _key(table, "ModelCtrBase"), table.vector("CTRBlob", np.uint8)
        slots = table.vector("IndexHashRaw", np.uint8).view([("hash", "<u8"), ("entry", "<u4")])
        # CatBoost looks for a hash until it meets an empty slot, counting modulo a power of two.
        taken = slots[slots["hash"] != np.uint64(NO_HASH)]
        must(len(taken) < len(slots) and len(slots).bit_count() == 1, "its counters")
        if key[1] in MEANS:
            entries = np.column_stack([blob.view("<f4")[::2], blob.view("<i4")[1::2]])
        else:
            entries = blob.view("<i4").reshape(-1, max(1, table.number("TargetClassesCount")))
        denominator = table.number("CounterDenominator")
        yield key, Counts.of(taken["hash"], entries[taken["entry"]], denominator)


def _counter(feature: Table, counts: dict[Key, Counts]) -> Counter:
    own = feature.table("Ctr", _COUNTER)
    must((key := _key(own, "Base")) in counts, "its counters")
    defaults = {"PriorNum": 0, "PriorDenom": 1, "Shift": 0, "Scale": 1}
    constants = np.array([own.number(n, "f", usual) for n, usual in defaults.items()], np.float32)
    target, borders = own.number("TargetBorderIdx"), feature.vector("Borders", "<f4")
    return Counter(key[0], key[1], counts[key], target, constants, borders)


def _trees(table: Table) -> Iterator[StoredTree]:
    outputs = table.number("ApproxDimension")
    must(0 < outputs <= MAX_OUTPUTS, "its leaves")
    splits, sizes = table.vector("TreeSplits", "<i4"), table.vector("TreeSizes", "<i4")
    leaves = table.vector("LeafValues", "<f8").reshape(-1, outputs)
    starts, steps = np.cumsum([0, *sizes]), table.vector("NonSymmetricStepNodes", "<u2,<u2")
    must(indices_below(sizes, len(splits) + 1) and starts[-1] == len(splits), "its trees")
    must(np.array_equal(table.vector("TreeStartOffsets", "<i4"), starts[:-1]), "its trees")
    if not len(steps):
        must(indices_below(sizes, MAX_DEPTH + 1), "its trees")
        must((ends := np.cumsum([0, *2**sizes]))[-1] == len(leaves), "its leaves")
        own = np.split(splits, starts[1:]), np.split(leaves, ends[1:])
        yield from map(StoredTree.symmetric, own[0][:-1], own[1])
        return
    places = table.vector("NonSymmetricNodeIdToLeafId", "<u4")
    must(len(steps) == len(places) == len(splits) and sizes.all(), "its trees")
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=False):
        # A step of 0 ends at the node's own value, which gets a leaf after the tree's nodes.
        span, nodes = slice(start, start + size), np.arange(size)
        moves = np.array(steps[span].tolist()).T
        ends = (moves == 0).any(axis=0)
        must((nodes + moves < size).all() and not (places[span][ends] % outputs).any(), "its trees")
        value = leaves[np.where(ends, places[span] // outputs, 0)]
        children = np.where(moves.any(axis=0), nodes + np.where(moves, moves, size), -1)
        left, right = np.pad(children, ((0, 0), (0, size)), constant_values=-1)
        yield StoredTree(left, right, np.pad(splits[span], (0, size)), np.vstack([value, value]))
