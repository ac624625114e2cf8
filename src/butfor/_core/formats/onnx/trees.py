"""The tree ensembles of ai.onnx.ml, in their older and their newer form."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from butfor._core.formats.onnx.encoders import column_of, joined, look_up_number
from butfor._core.formats.onnx.step import Step
from butfor._core.graph.trees import Tree, TreeEnsemble, below

_MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")  # in the order of their numbers


@dataclass(eq=False)
class _Node:
    mode: str = "LEAF"
    feature: int = 0
    values: tuple[float, ...] = (0.0,)  # a threshold, or the members of a set
    missing_true: bool = False
    children: tuple[int, int] = (-1, -1)  # in its tree, where the test is true and where false
    weights: dict[int, float] = field(default_factory=dict)  # by output


Forest = list[list[_Node]]


def read_forest(step: Step, prefix: str) -> Forest:
    """`prefix` starts the names of the attributes that list the leaves."""
    newer = step.proto.op_type == "TreeEnsemble"
    forest = _newer_forest(step.options) if newer else _older_forest(step.options, prefix)
    return [_without_chains(step, nodes) for nodes in forest]


def always_scored(forest: Forest) -> set[int]:
    """Return the outputs to which some tree adds at every one of its leaves."""
    leaves = ([set(node.weights) for node in tree if node.mode == "LEAF"] for tree in forest)
    return {output for own in leaves for output in set.intersection(*own)}


def add_trees(step: Step, node: int, forest: Forest, outputs: int) -> int:
    """Add the sum of the leaves."""
    aggregate = step.options.get("aggregate_function", "SUM")
    if aggregate not in ("SUM", 1, "AVERAGE", 0):
        raise step.refuse("that takes the least or the greatest of its trees")
    (width,), dtype = step.node(node).shape, step.node(node).dtype
    # A test for equality becomes a column of 0 and 1, since the graph's trees only compare.
    tests = {(n.feature, n.values): 0 for tree in forest for n in tree if n.mode in _MODES[4:]}
    columns = [node]
    for feature, members in tests:
        tests[feature, members] = width + len(columns) - 1
        keys, table = [*members, np.nan], np.array([*[1] * len(members), np.nan, 0], dtype)[:, None]
        columns.append(look_up_number(step, column_of(step, node, feature), keys, table, False))
    narrow = all(len({key for n in tree for key in n.weights}) <= 1 for tree in forest)
    trees = [_convert(tree, tests, 1 if narrow else outputs) for tree in forest]
    divisor = len(trees) if aggregate in ("AVERAGE", 0) else 1
    ensemble = TreeEnsemble.of(trees, np.zeros(outputs), dtype=dtype, divisor=divisor)
    return step.add(ensemble, joined(step, columns))


def _without_chains(step: Step, nodes: list[_Node]) -> list[_Node]:
    """Return the nodes that the root leads to, with each chain of tests for equality as one test.

    A set of categories is exported as "x == 1, else x == 4, else ...", with one child for them all.
    """
    tree, waiting = [], [0]
    for place in waiting:  # grows as it is read
        if len(waiting) > 2 * len(nodes) + 1:
            splits = {at: own.children for at, own in enumerate(nodes) if own.mode != "LEAF"}
            TopologicalSorter(splits).prepare()  # a cycle is damage, which no library should meet
            raise step.refuse("whose trees share nodes")
        node = nodes[place]
        if node.mode == "EQ":
            node = _joined_chain(nodes, node)
        if node.mode != "LEAF":
            waiting += node.children
            node = replace(node, children=(len(waiting) - 2, len(waiting) - 1))
        tree.append(node)
    return tree


def _joined_chain(nodes: list[_Node], first: _Node) -> _Node:
    chain, link = [first], (first.mode, first.feature, first.children[0])
    while len(chain) <= len(nodes):
        after = nodes[chain[-1].children[1]]
        if (after.mode, after.feature, after.children[0]) != link:
            break
        chain.append(after)
    values = tuple(sorted({node.values[0] for node in chain}))
    return replace(chain[-1], values=values, missing_true=any(n.missing_true for n in chain))


def _older_forest(options: dict[str, Any], prefix: str) -> Forest:
    def listed(*names: str) -> Any:
        return zip(*(np.asarray(options[name]).tolist() for name in names), strict=True)

    places: dict[int, dict[int, int]] = defaultdict(dict)  # by tree, then by the node's id
    for tree, node in listed("nodes_treeids", "nodes_nodeids"):
        places[tree][node] = len(places[tree])
    missing = options.get("nodes_missing_value_tracks_true") or [0] * len(options["nodes_modes"])
    forest: dict[int, list[_Node]] = defaultdict(list)
    fields = ("treeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
    described = listed(*(f"nodes_{name}" for name in fields))
    for (tree, mode, feature, value, true, false), gap in zip(described, missing, strict=True):
        own, test = places[tree], mode.removeprefix("BRANCH_")
        split = mode != "LEAF" and _Node(
            test, feature, (value,), bool(gap), (own[true], own[false])
        )
        forest[tree].append(split or _Node())
    leaves = listed(*(f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")))
    for tree, node, output, weight in leaves:
        weights = forest[tree][places[tree][node]].weights
        weights[output] = weights.get(output, 0.0) + weight
    return list(forest.values())


def _newer_forest(options: dict[str, Any]) -> Forest:
    modes = [_MODES[number] for number in options["nodes_modes"].tolist()]
    values: list[tuple[float, ...]] = [(split,) for split in options["nodes_splits"].tolist()]
    members = iter(np.asarray(options.get("membership_values", ())).tolist())
    for index in (index for index, mode in enumerate(modes) if mode == "MEMBER"):
        values[index] = ()
        while not np.isnan(member := next(members, np.nan)):
            values[index] += (member,)
    missing = options.get("nodes_missing_value_tracks_true") or [0] * len(modes)
    forest, visits = [], 0
    for root in options["tree_roots"]:
        tree, waiting, places = [], [(root, 0)], {(root, 0): 0}
        for index, is_leaf in waiting:  # grows as it is read
            if is_leaf:
                weight = float(options["leaf_weights"][index])
                tree.append(_Node(weights={options["leaf_targetids"][index]: weight}))
                continue
            if (visits := visits + 1) > len(modes):
                raise ValueError("its nodes do not form trees")
            true, false = (
                (options[f"nodes_{side}nodeids"][index], options[f"nodes_{side}leafs"][index])
                for side in ("true", "false")
            )
            for child in (true, false):
                if places.setdefault(child, len(waiting)) == len(waiting):
                    waiting.append(child)
            feature, children = options["nodes_featureids"][index], (places[true], places[false])
            tree.append(_Node(modes[index], feature, values[index], bool(missing[index]), children))
        forest.append(tree)
    return forest


def _convert(
    nodes: list[_Node], tests: dict[tuple[int, tuple[float, ...]], int], width: int
) -> Tree:
    first = min((key for node in nodes for key in node.weights), default=0) if width == 1 else 0
    value = np.zeros((len(nodes), width))
    splits = []
    for place, node in enumerate(nodes):
        for output, weight in node.weights.items():
            value[place, output - first] = weight
        if node.mode not in (*_MODES, "LEAF"):
            raise ValueError(f"a split has the mode {node.mode!r}")
        feature, threshold = node.feature, node.values[0]
        if node.mode in _MODES[4:]:
            feature, threshold = tests[node.feature, node.values], 0.5
        elif node.mode in ("LT", "GTE"):
            threshold = float(below(threshold))
        true_is_left = node.mode in ("LEQ", "LT", "NEQ")
        left, right = node.children if true_is_left else node.children[::-1]
        missing_true = node.missing_true or node.mode == "NEQ"  # NaN differs from everything
        splits.append((left, right, feature, threshold, missing_true == true_is_left))
    names = ("left", "right", "feature", "threshold", "missing_left")
    fields: dict[str, Any] = dict(zip(names, zip(*splits, strict=True), strict=True))
    return Tree(**fields, value=value, output=first)
