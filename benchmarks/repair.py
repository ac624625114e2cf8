"""The guided repair of unfair networks, against the blind one and against random weights.

python -m benchmarks.repair [MODEL ...] runs only the named networks.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.nets import Case, case, print_table
from butfor._core.formats.registry import read_network
from butfor._core.graph.graph import Graph
from butfor._core.loading.vetting import vet
from butfor._core.mutate.blind import blind_network
from butfor._core.mutate.guided import guided_network
from butfor._core.mutate.pairs import drawn_pairs, farthest_pairs
from butfor._core.mutate.problem import dense_layers
from butfor._core.repair.retuning import Retuning, as_in_file
from butfor._core.runtime.budget import Budget

os.environ.setdefault("KERAS_BACKEND", "jax")

SAMPLES = 1_000_000


def _start(found: Case) -> tuple[Retuning, np.random.Generator]:
    """Begin as `butfor repair --seed 0` does, so that the guided network is the one it writes."""
    random = np.random.default_rng(0)
    return Retuning.of(vet(found.load(), Budget(), 0), 0.01, random), random


def _measure(retuning: Retuning, graph: Graph) -> tuple[float, int, float]:
    """Return the sampled rate, then the flipped rows and the accuracy of the held-out rows."""
    rule, variants, random = (
        retuning.tuning.rule,
        retuning.tuning.variants,
        np.random.default_rng(1),
    )
    parts = (drawn_pairs(graph, rule, variants, SAMPLES // 10, random) for _ in range(10))
    flipped = farthest_pairs(graph, rule, variants, retuning.held_out.rows).witness.sum()
    return (
        np.mean([part.witness.mean() for part in parts]),
        int(flipped),
        retuning.held_out.accuracy(graph, rule),
    )


def _gap_to_keras(found: Case, graph: Graph, rows: np.ndarray) -> float:
    import keras

    network = read_network(found.files["model"])
    with tempfile.TemporaryDirectory() as folder:
        network.write(as_in_file(network, graph), file := Path(folder) / "repaired.h5")
        theirs = keras.saving.load_model(file, compile=False).predict(rows, len(rows), verbose=0)
    return float(np.abs(theirs - graph.evaluate(rows)).max())


def _lines(found: Sequence[Case]) -> Iterator[list[object]]:
    for each in found:
        retuning, random = _start(each)
        problem, start = retuning.tuning, time.process_time()
        guided = guided_network(problem, Budget(), random)
        seconds = time.process_time() - start
        blind = blind_network(problem, Budget(), random)
        _, random = _start(each)
        shuffle = np.random.default_rng(2).permutation
        control = guided_network(problem, Budget(), random, rank=shuffle)
        before, after, by_chance = (
            _measure(retuning, graph) for graph in (problem.graph, guided, control)
        )
        old, new = (
            np.concatenate([layer.weights.ravel() for layer in dense_layers(graph).values()])
            for graph in (problem.graph, guided)
        )
        rows = retuning.held_out.rows
        yield [
            each.model,
            f"{(old != new).sum():,} of {old.size:,}",
            *(f"{figures[0]:.4%}" for figures in (before, after, by_chance)),
            " / ".join(str(figures[1]) for figures in (before, after, by_chance)),
            " / ".join(
                f"{100 * (accuracy - before[2]):+.2f}"
                for accuracy in (
                    after[2],
                    by_chance[2],
                    retuning.held_out.accuracy(blind, problem.rule),
                )
            ),
            f"{seconds:.0f} s",
            f"{max(_gap_to_keras(each, graph, rows) for graph in (guided, blind)):.0e}",
        ]


def main(names: Sequence[str]) -> None:
    found = [*(case(f"AC-{number}", "sex") for number in range(1, 13)), case("AC-13", "race")]
    print_table(
        [
            "Network",
            "Weights tuned",
            "Rate before",
            "Guided",
            "Random",
            "Rows flipped: before / guided / random",
            "Points of accuracy: guided / random / blind",
            "CPU, guided",
            "Gap to Keras",
        ],
        _lines([each for each in found if each.model in names or not names]),
    )


if __name__ == "__main__":
    main(sys.argv[1:])
