"""How long questions take, compiling aside. With `differential`, many random C programs instead."""

import runpy
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import butfor
from benchmarks.nets import DATA, NETS, print_table
from butfor._core.space import sampling
from butfor._core.space.schema_file import read_schema
from tests.programs import differential, large
from tests.programs.subjects import answers, question, write

EXAMPLES = Path(__file__).parents[1] / "examples"
PROGRAMS, INPUTS = 300, 40

Row = tuple[str, str, str, str, str]


def row(subject: str, answer) -> Row:
    nearest = {None: "", True: ", nearest", False: ", not proved nearest"}[answer.nearest]
    edge = f", from {answer.boundaries[0]:,.7g}" if answer.boundaries else ""
    return (
        subject,
        answer.name,
        answer.answer + nearest + edge,
        f"{answer.paths:,}",
        f"{answer.seconds:.2f}",
    )


def worked_cases(folder: Path) -> Iterator[Row]:
    diabetes = shutil.copytree(EXAMPLES / "diabetes", folder / "diabetes")
    header = runpy.run_path(str(diabetes / "train.py"))["header"]
    (diabetes / "tree.h").write_text(header(pd.read_csv(DATA / "raw" / "pima.csv")))
    cases = {"Diabetes": diabetes, "Clamp": EXAMPLES / "clamp", "Microwave": EXAMPLES / "microwave"}
    for name, case in cases.items():
        yield from (row(name, each) for each in butfor.ask(case).answers)
    ranges = "50 <= weight <= 1000 and 40 <= height <= 90"
    both = question(
        "would", "result == 0", ["weight", "height"], ranges, name="any weight and height"
    )
    yield row("Diabetes", butfor.ask(diabetes, both).answers[0])


def many_paths(folder: Path) -> Iterator[Row]:
    asked = [
        question("would", "result <= 60", "x", name="never above 60"),
        question("might", "result == 41", "x", name="exactly 41"),
    ]
    for each in answers(write(folder, "ifs.c", large.thirty_ifs()), {"x": [0] * 30}, *asked):
        yield row("30 ifs", each)
    nodes = large.tree(5001)
    asked = [
        question("might", "result > 2", "x", name="a class that no leaf has"),
        question("might", "result == 2", "x", name="the class of one leaf"),
    ]
    for style in large.STYLES:
        path = write(folder, "tree.c", large.tree_source(nodes, style))
        for each in answers(path, {"x": [50] * 8}, *asked):
            yield row(f"Tree of 5,001 nodes, {style}", each)


def network() -> Iterator[Row]:
    schema = read_schema(NETS / "german.toml")
    facts = schema.individual(sampling.uniform(schema, 1, np.random.default_rng(1))[0])
    (logged,) = answers(NETS / "GC-1.h5", facts, question("did", "1"), schema=schema)
    other = f"result != {logged.outputs['result']!r}"
    for vary in (["credit_amount"], ["credit_amount", "month"], list(schema.names)):
        asked = question("might", other, vary, name=f"another class, {len(vary)} varied")
        yield row("Network GC-1", answers(NETS / "GC-1.h5", facts, asked, schema=schema)[0])


def random_programs(folder: Path) -> None:
    counts: Counter[str] = Counter()
    for first in range(1000, 1000 + PROGRAMS, 20):
        (folder / str(first)).mkdir()  # a library is loaded once for each path
        counts += differential.compare(folder / str(first), range(first, first + 20), INPUTS)
    header = ("Programs", "Runs equal to native", "Undefined, at the same line", "Solved again")
    print_table(header, [(PROGRAMS, counts["equal"], counts["undefined"], counts["solved"])])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["differential"]:
            random_programs(Path(scratch))
        else:
            rows = [*worked_cases(Path(scratch)), *many_paths(Path(scratch)), *network()]
            print_table(("Subject", "Question", "Answer", "Paths", "Seconds"), rows)
