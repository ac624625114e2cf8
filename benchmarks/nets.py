"""The benchmark networks and tables, and how a benchmark prints its figures.

docs/results.md says where the data comes from. The folder that BUTFOR_DATA names holds:

- nets/AC-1.h5 and so on: the networks.
- nets/NAME.toml and NAME.csv, for adult (AC-1 to 12), adult-binned (AC-13 to 16), bank and german:
  a schema with the features in the order of the networks' inputs, and the rows in its values. Make
  them by the preprocessing that is published with the networks.
- nets/expected.csv: a line for each `Case` below, with its figures from an evaluator of your own.
- coded/NAME.toml and NAME.csv, for census, credit and bank: ADF's tables, with every feature an
  integer in the range that ADF gives it.
- raw/adult.data, german.data, bank-additional.csv and pima.csv, as they are published.
"""

import csv
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from butfor._core.loading.load import load
from butfor._core.loading.problem import Problem

DATA = Path(os.environ.get("BUTFOR_DATA") or Path(__file__).resolve().parents[2] / "shared/data")
NETS = DATA / "nets"


@dataclass(frozen=True)
class Case:
    """One line of expected.csv: a network, its protected features, and independent figures."""

    model: str
    schema: str
    protected: str
    rows: int
    rows_flipped: int
    sampled_rate: float
    samples: int

    @property
    def files(self) -> dict[str, Path]:
        """The arguments that name its model, schema and table."""
        return {
            "model": NETS / f"{self.model}.h5",
            "schema": NETS / f"{self.schema}.toml",
            "data": NETS / f"{self.schema}.csv",
        }

    def load(self, *, data: bool = True) -> Problem:
        files = self.files
        table = files["data"] if data else None
        return load(files["model"], protected=self.protected, schema=files["schema"], data=table)


def cases() -> list[Case]:
    """Return every line of expected.csv."""
    if not NETS.is_dir():
        sys.exit(f"The benchmark networks are not in {NETS}.")
    with (NETS / "expected.csv").open(newline="") as file:
        return [
            Case(
                line["model"],
                line["schema"],
                line["protected"],
                int(line["rows"]),
                int(line["rows_flipped"]),
                float(line["sampled_rate"]),
                int(line["samples"]),
            )
            for line in csv.DictReader(file)
        ]


def case(model: str, protected: str) -> Case:
    return next(each for each in cases() if (each.model, each.protected) == (model, protected))


def usual_cases() -> list[Case]:
    """Return the 25 networks of the literature: AC for sex, BM and GC for age."""
    usual = {("adult", "sex"), ("bank", "age"), ("german", "age")}
    return [each for each in cases() if (each.schema, each.protected) in usual]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
