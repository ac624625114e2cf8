"""How long questions take, compiling aside. With `differential [COUNT]`, random programs."""

import runpy
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import butfor
from benchmarks.nets import DATA, NETS, print_table
from butfor._core.space import sampling
from butfor._core.space.schema_file import read_schema
from tests.programs import differential, generated, large
from tests.programs.subjects import answers, question, write

EXAMPLES = Path(__file__).parents[1] / "examples"
PROGRAMS, INPUTS = 200, 25

Row = tuple[str, ...]


def cpu_seconds() -> float:
    """Of this process and its solvers, whether they have ended or not."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children()))


def asked(name: str, *arguments, **options) -> Iterator[Row]:
    marks = []

    def mark(progress) -> None:
        if progress.stage.startswith("Asking"):
            marks.append(cpu_seconds())

    result = butfor.ask(*arguments, progress=mark, **options)
    for each, (start, end) in zip(result.answers, pairwise([*marks, cpu_seconds()]), strict=True):
        nearest = {None: "", True: ", nearest", False: ", not proved nearest"}[each.nearest]
        edge = f", from {each.boundaries[0]:,.7g}" if each.boundaries else ""
        said = each.answer + nearest + edge
        yield name, each.name, said, f"{each.paths:,}", f"{end - start:.2f}", f"{each.seconds:.2f}"


def worked_cases(folder: Path) -> Iterator[Row]:
    diabetes = shutil.copytree(EXAMPLES / "diabetes", folder / "diabetes")
    header = runpy.run_path(str(diabetes / "train.py"))["header"]
    (diabetes / "tree.h").write_text(header(pd.read_csv(DATA / "raw" / "pima.csv")))
    yield from asked("Diabetes", diabetes)
    ranges = "50 <= weight <= 1000 and 40 <= height <= 90"
    both = question("would", "result == 0", ["weight", "height"], ranges, name="any build")
    yield from asked("Diabetes", diabetes, both)
    yield from asked("Clamp", EXAMPLES / "clamp")
    yield from asked("Microwave", EXAMPLES / "microwave")


def many_paths(folder: Path) -> Iterator[Row]:
    questions = [
        question("would", "result <= 60", "x", name="never above 60"),
        question("might", "result == 41", "x", name="exactly 41"),
    ]
    path = write(folder, "ifs.c", large.thirty_ifs())
    yield from asked("30 ifs", path, questions, entry="f", facts={"x": [0] * 30})
    nodes = large.tree(5001)
    questions = [
        question("might", "result > 2", "x", name="a class that no leaf has"),
        question("might", "result == 2", "x", name="the class of one leaf"),
    ]
    for style in large.STYLES:
        path = write(folder, "tree.c", large.tree_source(nodes, style))
        yield from asked(f"Tree, {style}", path, questions, entry="f", facts={"x": [50] * 8})


def network() -> Iterator[Row]:
    schema = read_schema(NETS / "german.toml")
    facts = schema.individual(sampling.uniform(schema, 1, np.random.default_rng(1))[0])
    (logged,) = answers(NETS / "GC-1.h5", facts, question("did", "1"), schema=schema)
    other = f"result != {logged.outputs['result']!r}"
    questions = [
        question("might", other, vary, name=f"another class, {len(vary)} varied")
        for vary in (["credit_amount"], ["credit_amount", "month"], list(schema.names))
    ]
    yield from asked("Network GC-1", NETS / "GC-1.h5", questions, facts=facts, schema=schema)


def random_programs(folder: Path, programs: int = PROGRAMS) -> None:
    counts: Counter[str] = Counter()
    for first in range(1000, 1000 + programs, 20):
        (folder / str(first)).mkdir()  # a library is loaded once for each path
        counts += differential.compare(
            folder / str(first), range(first, min(first + 20, 1000 + programs)), INPUTS
        )
    header = ("Programs", "Runs equal to native", "Undefined, at the same line", "Solved again")
    print_table(header, [(programs, counts["equal"], counts["undefined"], counts["solved"])])
    rows = []
    for language, compare in (
        ("Python", generated.compare_python),
        ("C", generated.compare_c),
        ("C89, with flags", partial(generated.compare_c, old=True)),
    ):
        counts = Counter()
        for first in range(1000, 1000 + programs, 20):
            counts += compare(folder / str(first), range(first, min(first + 20, 1000 + programs)))
        rows.append((language, programs, counts["proved"], counts["shown"], counts["unknown"]))
    print_table(("Language", "Programs", "Proved", "Shown by a scenario", "Unknown"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["differential"]:
            random_programs(Path(scratch), *map(int, sys.argv[2:]))
        else:
            rows = [*worked_cases(Path(scratch)), *many_paths(Path(scratch)), *network()]
            print_table(("Subject", "Question", "Answer", "Paths", "CPU seconds", "Seconds"), rows)
