"""PyFair's experiments, proofs, needles, and Marabou's word on exported dual networks.

python -m benchmarks.proving [individual] [dual] [bias] [zeroed] [proofs] [needles] [marabou]

Each time is the CPU seconds of one core, after the model is loaded.
"""

import math
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import butfor
from benchmarks import proving_models as made
from benchmarks.nets import NETS, cases, print_table
from butfor._core.fairness.pipeline import run
from butfor._core.fairness.plans import DECIDE
from butfor._core.fairness.replay import replay
from butfor._core.graph.witness import Pair
from butfor._core.loading.load import load
from butfor._core.loading.problem import Problem
from butfor._core.loading.vetting import vet
from butfor._core.results.evidence import Witness
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.runtime.executor import open_workers
from butfor._core.search import concolic, descent, dual
from butfor._core.search.estimate import estimate_rate
from butfor._core.search.oracle import Oracle
from butfor._core.search.strategies import Strategy, run_to_end
from butfor._core.search.tester import Tester
from butfor._core.space import sampling
from butfor._core.space.schema import Feature, Floats, Schema

Line = tuple[object, ...]


def _numbered(family: str, times: str, first: int = 1) -> dict[str, str]:
    return {f"{family}-{n}": each for n, each in enumerate(times.split("; "), first)}


# Seconds, as published in "Concolic Testing on Individual Fairness of Neural Network Models".
PYFAIR_INDIVIDUAL = {
    "race": _numbered("AC", "33; 34; 34; 408; 107; 467; 2,697; 175; 111; 34; 1,685; 470"),
    "age": _numbered("BM", "1,054; 33; 622; 36,028; 389; 333; 1,186; 2,400"),
    "sex": _numbered("GC", "34; 68; 43; none after 52,217; none after 60,809"),
}
PYFAIR_DUAL = {
    "race,age,sex": _numbered(
        "AC", "143; 48; 149; 333; 147; 1,380; 3,078; 16; 12; 10; 1,414; 1,654"
    )
    | _numbered("AC", "30,490; 24,475; 15,673; 22,035", 13),
    "age,sex": _numbered("GC", "41,043; 171; 11; none; timeout"),
}
PYFAIR_ZEROED = _numbered("GC", "unknown at 1,800; unknown at 1,800; 1,798; 40; unknown at 1,800")
PYFAIR_BIAS = _numbered("AC", "9.33%; 2.61%; 1.00%; 1.24%", 13)

_INDIVIDUALS = 1_500
_STRATEGY_SECONDS = 20
_PROVE_SECONDS = 30
_MARABOU_SECONDS = 10
_GERMAN = NETS / "german.toml"


def _subject(name: str, protected: str) -> Problem:
    files = next(case.files for case in cases() if case.model == name)
    return load(files["model"], protected=protected, schema=files["schema"])


def _strategy(run: Strategy, subject: Problem, tests: int | None = None) -> tuple[str, Tester]:
    answers = Oracle(subject.model, Budget(None if tests else _STRATEGY_SECONDS))
    tester, start = Tester(answers, subject.variants, witnesses=1, tests=tests), time.process_time()
    ending, seconds = run_to_end(run, tester), time.process_time() - start
    said = {"witnesses": "", "proved": "fair in ", "tests": "none after "}
    return f"{said.get(ending, 'unknown at ')}{seconds:.2f}", tester


def _statistics(tester: Tester) -> Line:
    names = ("queue after the first run", "tests", "sat", "unsat")
    return tuple(f"{tester.counts[name]:,}" for name in names)


def _first_witness(subject: Problem) -> str:
    """Time the search that `prove` starts with."""
    model, start = subject.model, time.process_time()
    pairs: list[Pair] = descent.find_witnesses(model, subject.variants, Budget(_PROVE_SECONDS))
    return (
        f"{time.process_time() - start:.3f}"
        if replay(model, [(pair, None) for pair in pairs])
        else "none"
    )


def _prove(model: Path, schema: Path | Schema, protected: str, **options: Any) -> Line:
    """Return the verdict, how it was reached, and the time of the whole call."""
    start = time.process_time()
    result = butfor.prove(
        model, protected=protected, schema=schema, seconds=_PROVE_SECONDS, workers=1, **options
    )
    return result.verdict, result.proof or "", f"{time.process_time() - start:.2f}"


def _decide(model: Path, schema: Path | Schema, protected: str) -> tuple[list[Witness], float]:
    """Run `prove` up to its verdict, without the sample before it or the rate after it."""
    subject = vet(load(model, protected=protected, schema=schema), Budget(), seed=0)
    with open_workers(1) as workers:
        context, start = Context(Budget(_PROVE_SECONDS), workers), time.process_time()
        findings = run(subject, DECIDE, context)
    return findings.witnesses, time.process_time() - start


def _saved(folder: Path, layers: made.Layers) -> Path:
    path = folder / "model.h5"
    path.write_bytes(made.as_file(layers))
    return path


def _deaf_networks() -> Iterator[tuple[str, Problem, made.Layers, int]]:
    """Yield GC-1 to GC-5 with their layers zeroed for age, and the index of age."""
    for name in PYFAIR_ZEROED:
        subject = _subject(name, "age")
        (age,) = subject.variants.protected
        yield name, subject, made.zeroed(made.layers_of(subject.model), age), age


def individual(_: Path) -> Iterator[Line]:
    yield "Model", "Protected", "PyFair", "`concolic`", "Individuals", "`prove`'s search"
    for protected, times in PYFAIR_INDIVIDUAL.items():
        for name, theirs in times.items():
            subject = _subject(name, protected)
            ours, tester = _strategy(concolic.run, subject, _INDIVIDUALS)
            yield name, protected, theirs, ours, f"{tester.tests:,}", _first_witness(subject)


def whole_domain(_: Path) -> Iterator[Line]:
    yield "Model", "PyFair", "`dual`", "First queue", "Tests", "Sat", "Unsat", "`prove`'s search"
    for protected, times in PYFAIR_DUAL.items():
        for name, theirs in times.items():
            subject = _subject(name, protected)
            ours, tester = _strategy(dual.run, subject)
            yield name, theirs, ours, *_statistics(tester), _first_witness(subject)


def bias(_: Path) -> Iterator[Line]:
    yield "Model", "PyFair", "butfor", "Seconds"
    for name, theirs in PYFAIR_BIAS.items():
        subject, start = _subject(name, "race"), time.process_time()
        estimate = estimate_rate(subject.model, subject.relation, Budget(), seed=0, most=10**6)
        yield name, theirs, f"{estimate.share:.2%}", f"{time.process_time() - start:.2f}"


def zeroed(folder: Path) -> Iterator[Line]:
    yield (
        "Model",
        "PyFair",
        "`prove`",
        "By",
        "Seconds",
        "`dual`",
        "First queue",
        "Tests",
        "Sat",
        "Unsat",
    )
    for name, _, layers, _ in _deaf_networks():
        model = _saved(folder, layers)
        ours, tester = _strategy(dual.run, load(model, protected="age", schema=_GERMAN))
        yield name, PYFAIR_ZEROED[name], *_prove(model, _GERMAN, "age"), ours, *_statistics(tester)


def proofs(folder: Path) -> Iterator[Line]:
    yield "Network", "Approved", "Logit moves with age", "`prove`", "By", "Seconds"
    networks = {}
    subject = _subject("GC-1", "age")
    for name, _, layers, age in _deaf_networks():
        networks[f"{name} with a bonus"] = made.with_bonus(layers, age, 0.1)
    networks["Scorecard"] = made.scorecard(subject.model, age, 0.3)
    rows = sampling.uniform(subject.model.schema, 200_000, np.random.default_rng(0))
    for name, layers in networks.items():
        young, old = (made.logits(layers, x) for x in subject.variants.expand(rows).swapaxes(0, 1))
        shares = f"{np.mean(young > 0):.3%}", f"{np.mean(np.abs(young - old) > 1e-6):.1%}"
        yield name, *shares, *_prove(_saved(folder, layers), _GERMAN, "age")


def needles(folder: Path) -> Iterator[Line]:
    yield "Network", "Unfair on one input in", "Found", "Seconds"
    random = np.random.default_rng(0)
    plain = _whole_numbers(age=1, **{f"x{n}": 99 for n in range(6)})
    weights = np.array([[0.0], *random.normal(size=(6, 1))])
    hosts = [("Linear", plain, [(weights, -49.5 * weights.sum(axis=0))], 0)]
    hosts += [(n, s.model.schema, layers, age) for n, s, layers, age in _deaf_networks()]
    for name, schema, layers, age in hosts:
        spot, others = (
            sampling.uniform(schema, 1, random)[0],
            np.delete(np.arange(len(layers[0][0])), age),
        )
        size = math.prod(schema.features[feature].size for feature in others)
        model = _saved(folder, made.with_needle(layers, age, spot, others))
        found, seconds = _decide(model, schema, "age")
        exact = bool(found) and (schema.row(found[0].a) == spot)[others].all()
        yield name, f"{size:.1e}", "yes" if exact else "no", f"{seconds:.2f}"


def marabou(folder: Path) -> Iterator[Line]:
    """Needs `pip install maraboupy`."""
    yield "Network", "Question", "`prove`", "Marabou", "Logits apart at its input"
    for name, schema, layers, question in _questions_to_export():
        model, export = _saved(folder, layers), folder / "dual.onnx"
        result = butfor.prove(
            model, protected="age", schema=schema, export=export, boxes=2_000, **question
        )
        text = ", ".join(f"{key.replace('_', '-')} `{value}`" for key, value in question.items())
        answer, row = _ask_marabou(export)
        apart = ""
        if len(row):
            a, b = row[:-1], row[:-1].copy()
            b[result.domain.index("age")] = row[-1]
            apart = f"{np.ptp(made.logits(layers, np.array([a, b]))):.1e}"
        yield name, text, result.verdict, answer, apart


def _questions_to_export() -> Iterator[tuple[str, Path | Schema, made.Layers, dict[str, Any]]]:
    for name, subject, layers, age in _deaf_networks():
        if name in ("GC-3", "GC-4"):
            own = made.layers_of(subject.model)
            yield name, _GERMAN, own, {}
            yield name, _GERMAN, own, {"where": "credit_amount >= 15000 and month <= 24"}
            yield name, _GERMAN, own, {"one_way": "age == 'under 26'"}
            yield name, _GERMAN, own, {"one_way": "age == '26 or over'"}
            yield f"{name} zeroed", _GERMAN, layers, {}
            yield f"{name} with a bonus", _GERMAN, made.with_bonus(layers, age, 0.1), {}
    small = _whole_numbers(age=1, x=9, y=9)
    for seed in range(8):
        random = np.random.default_rng(seed)
        layers = [
            (random.normal(size=size), random.normal(size=size[1])) for size in [(3, 6), (6, 1)]
        ]
        layers[0][0][0] *= 0.03 if seed % 2 else 1
        layers[1][1][:] -= made.logits(layers, sampling.uniform(small, 99, random)).mean()
        yield f"Random, 6 units, seed {seed}", small, layers, {}


def _whole_numbers(**greatest: int) -> Schema:
    features = (Feature(name=name, type="integer", min=0, max=n) for name, n in greatest.items())
    return Schema(features=tuple(features))


def _ask_marabou(export: Path) -> tuple[str, Floats]:
    command = ["Marabou", export, export.with_suffix(".vnnlib"), "--verbosity", "0"]
    # It can overrun its own timeout and ignores SIGTERM, so its whole process group is killed.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        try:
            output = run.communicate(timeout=_MARABOU_SECONDS)[0]
        except subprocess.TimeoutExpired:
            os.killpg(run.pid, signal.SIGKILL)
            return "timeout", np.empty(0)
    answer = re.search(r"^(un)?sat$", output, re.MULTILINE)
    return answer[0] if answer else "error", np.array(re.findall(r"x\d+ = (\S+)", output), float)


PARTS: dict[str, Callable[[Path], Iterator[Line]]] = {
    "individual": individual,
    "dual": whole_domain,
    "bias": bias,
    "zeroed": zeroed,
    "proofs": proofs,
    "needles": needles,
    "marabou": marabou,
}

if __name__ == "__main__":
    with TemporaryDirectory() as scratch, threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            lines = PARTS[part](Path(scratch))
            print_table(list(map(str, next(lines))), lines)
            print()
