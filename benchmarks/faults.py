"""How often `locate` finds the bug of a training script, and how often one that is not there.

python -m benchmarks.faults reports on the half of the scripts that was held back, and with --tuning
on the half that set the thresholds. Trained Keras models are kept in the user's cache folder.
"""

import hashlib
import os
import runpy
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import butfor
from benchmarks.nets import print_table
from benchmarks.programs import FIRST_LINE, Program, arrays, half, script

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # compiling outlasts training

_ACTIVATIONS = ("Activation", "Softmax", "Sigmoid", "ReLU")


@dataclass(frozen=True)
class Outcome:
    program: Program
    result: butfor.LocateResult
    first: bool  # the faulty layer is first, by itself
    last: bool  # it is the last layer
    seconds: float  # of CPU, for the findings


def trained(program: Program) -> tuple[Any, Path, list[str]]:
    """Return the model or its file, the script, and the layers' names."""
    text = script(program)
    stamp = hashlib.sha256((program.data + text).encode()).hexdigest()[:12]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    source = home / "butfor" / "programs" / f"{stamp}.py"
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(text)
    file, names = source.with_suffix(".keras"), source.with_suffix(".txt")
    if not names.exists():
        with warnings.catch_warnings(action="ignore"):
            model = runpy.run_path(str(source), dict(zip("xy", arrays(program.data), strict=False)))
        if program.is_torch:
            return model["model"], source, [str(index) for index in range(len(program.calls))]
        model["model"].save(file)
        names.write_text("\n".join(layer.name for layer in model["model"].layers))
    return file, source, names.read_text().split()


def _one_layer(program: Program, index: int) -> set[int]:
    """Return a layer's place, with that of its activation where that is written apart."""
    apart = [call.startswith(_ACTIVATIONS) for call in (*program.calls, "")]
    index -= apart[index]
    return {index, index + apart[index + 1]}


def judge(program: Program) -> Outcome:
    model, source, names = trained(program)
    times: dict[str, float] = {}
    result = butfor.locate(
        model,
        **dict(zip(("inputs", "targets"), arrays(program.data)[2:], strict=True)),
        source=source,
        workers=1,
        progress=lambda update: times.setdefault(update.stage, time.process_time()),
    )
    assert all(layer.line == FIRST_LINE + names.index(layer.name) for layer in result.layers)
    faulty = set() if program.faulty is None else _one_layer(program, program.faulty)
    top = result.layers[0]
    first = names.index(top.name) in faulty and not top.tied
    seconds = times["Running mutants"] - times["Checking the network"]
    return Outcome(program, result, first, len(names) - 1 in faulty, seconds)


def _confirmed(outcome: Outcome) -> bool:
    """Count an edit only if it is that of the first finding, and at the faulty layer."""
    return outcome.first and any(finding.confirmed for finding in outcome.result.findings[:1])


def main() -> None:
    outcomes = [judge(program) for program in half("--tuning" not in sys.argv)]
    print_table(
        ["Script", "Faulty layer first", "Confirmed", "Findings"],
        (
            [o.program.name, o.first, _confirmed(o), " ".join(f.cause for f in o.result.findings)]
            for o in outcomes
        ),
    )
    bugs = [outcome for outcome in outcomes if outcome.program.faulty is not None]
    sound = [outcome for outcome in outcomes if outcome.program.faulty is None]
    groups = {"All bugs": bugs, "Outside the last layer": [o for o in bugs if not o.last]}
    print()
    print_table(
        ["", "Scripts", "Faulty layer first", "Always the last layer", "Confirmed edit"],
        (
            [
                name,
                len(own),
                *map(sum, zip(*((o.first, o.last, _confirmed(o)) for o in own), strict=True)),
            ]
            for name, own in groups.items()
        ),
    )
    accused = sum(bool(outcome.result.findings) for outcome in sound)
    print(f"\nSound models with a finding: {accused} of {len(sound)}.")
    print(f"The slowest findings took {max(o.seconds for o in outcomes):.2f} CPU seconds.")


if __name__ == "__main__":
    main()
