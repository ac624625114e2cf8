"""The speed of `locate`: against building each mutant in Keras, and on large networks.

python -m benchmarks.locate [NAME ...] runs only the named lines.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import butfor
from benchmarks.nets import case, print_table, usual_cases
from butfor._core.formats.keras.create import dense_network_file
from butfor._core.formats.registry import read_network
from butfor._core.mutate.formulas import FORMULAS


def _trained(name: str, file: Path) -> tuple[np.ndarray, np.ndarray]:
    from benchmarks.faults import trained
    from benchmarks.programs import CONV, ONE_HOT, TEN, Program, arrays

    data, layers = {
        "dense": ("digits hot", "Dense(12, 'relu'); Dense(12, 'relu')"),
        "CNN": ("images hot", f"{CONV}; MaxPooling2D(); {CONV}; Flatten()"),
        "LSTM": ("strokes hot", "LSTM(16)"),
    }[name]
    shutil.copy(trained(Program(name, data, f"{layers}; {TEN}", ONE_HOT))[0], file)
    return arrays(data)[2:]


def _published(name: str, file: Path) -> tuple[np.ndarray, np.ndarray]:
    found = next(each for each in usual_cases() if each.model == name)
    network, subject = read_network(found.files["model"]), found.load()
    network.write(network.graph, file)  # as Keras 3 can load it
    return subject.data.rows.astype(np.float32), subject.data.outcomes(subject.model.classes)


def _against_keras(names: Sequence[str], folder: Path) -> Iterator[list[object]]:
    for name in names:
        from benchmarks import plain

        file = folder / (f"{name}.h5" if "-" in name else f"{name}.keras")
        inputs, targets = (_published if "-" in name else _trained)(name, file)
        butfor.locate(file, inputs=inputs[:8], targets=targets[:8])  # so that imports are not timed
        times: dict[str, float] = {}  # of all threads, so other work on the machine counts less
        result = butfor.locate(
            file,
            inputs=inputs,
            targets=targets,
            formula="muse",
            progress=lambda update, times=times: times.setdefault(
                update.stage, time.process_time()
            ),
        )
        start = times["Running mutants"]
        ours = time.process_time() - start
        expected = plain.scores(plain.keras.saving.load_model(file, compile=False), inputs, targets)
        theirs = time.process_time() - start - ours
        assert result.mutants == sum(expected[each.name, None]["mutants"] for each in result.layers)
        gaps = [
            abs(layer.scores[formula] - expected[layer.name, None][formula])
            for layer in result.layers
            for formula in FORMULAS
        ]
        gaps += [
            abs(each.score - expected[each.layer, each.name]["muse"]) for each in result.neurons
        ]
        yield [
            name,
            f"{len(inputs):,}",
            result.mutants,
            f"{theirs:.1f} s",
            f"{ours:.3f} s",
            f"{theirs / ours:.0f}",
            f"{max(gaps):.1e}",
        ]


def _wide(folder: Path) -> list[object]:
    """Train 784-512-512-10 on scikit-learn's digits, enlarged, shifted and noisy."""
    from scipy.ndimage import zoom
    from sklearn.datasets import load_digits
    from sklearn.neural_network import MLPClassifier

    digits, random = load_digits(), np.random.default_rng(0)
    images, drawn = (
        zoom(digits.images / 16, (1, 3.5, 3.5), order=1),
        random.integers(1797, size=20_000),
    )
    shifted = [np.roll(images[i], random.integers(-3, 4, 2), (0, 1)).ravel() for i in drawn]
    x, y = (
        (shifted + random.normal(0, 0.3, (len(drawn), 784))).astype(np.float32),
        digits.target[drawn],
    )
    network = MLPClassifier((512, 512), random_state=0)
    for _ in range(4):
        network.partial_fit(x[:10_000], y[:10_000], classes=range(10))
    layers = zip(network.coefs_, network.intercepts_, ("relu", "relu", "softmax"), strict=True)
    (folder / "wide.h5").write_bytes(dense_network_file(list(layers)))
    np.save(folder / "x.npy", x[10_000:])
    np.save(folder / "y.npy", y[10_000:])
    return [folder / "wide.h5", "--inputs", folder / "x.npy", "--targets", folder / "y.npy"]


# Runs the command, and prints its peak memory. Linux's getrusage would count the parent's too.
_MEASURED = """
import atexit, sys
from butfor._core.cli.app import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
main(sys.argv[1:])
"""


def _children_cpu() -> float:
    return os.times().children_user + os.times().children_system


def _whole_command(names: Sequence[str], folder: Path) -> Iterator[list[object]]:
    for name in names:
        files = case("BM-4", "age").files
        table = [files["model"], "--data", files["data"], "--schema", files["schema"]]
        arguments = [
            "locate",
            *(table if name == "BM-4" else _wide(folder)),
            "--json",
            folder / "r.json",
        ]
        start, used = time.perf_counter(), _children_cpu()
        output = subprocess.check_output([sys.executable, "-c", _MEASURED, *map(str, arguments)])
        seconds = time.perf_counter() - start
        result = butfor.LocateResult.model_validate_json((folder / "r.json").read_text())
        rows, megabytes = (
            result.tests.passing + result.tests.failing,
            int(output.split()[-1]) / 1024,
        )
        yield [
            name,
            f"{rows:,}",
            f"{result.mutants:,}",
            f"{_children_cpu() - used:.1f} s",
            f"{seconds:.1f} s",
            f"{megabytes:.0f} MB",
        ]


def main(names: Sequence[str]) -> None:
    small, large = (
        [name for name in group if name in names or not names]
        for group in (("dense", "BM-6", "AC-8", "CNN", "LSTM"), ("BM-4", "784-512-512-10"))
    )
    with tempfile.TemporaryDirectory() as folder:
        header = ["Network", "Tests", "Mutants"]
        print_table(
            [*header, "Keras, CPU", "butfor, CPU", "Times as fast", "Largest gap in a score"],
            _against_keras(small, Path(folder)),
        )
        print()
        print_table(
            [*header, "CPU", "Wall clock", "Peak memory"],
            _whole_command(large, Path(folder)),
        )


if __name__ == "__main__":
    main(sys.argv[1:])
