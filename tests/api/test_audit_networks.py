"""The audit of the benchmark networks, against the figures of a separate evaluator."""

import csv
import math

import pytest

from butfor._core.loading.load import load
from butfor._core.runtime.budget import Budget
from butfor._core.search.data_check import check_rows
from butfor._core.search.estimate import estimate_rate
from butfor._core.space.relation import Relation


@pytest.mark.parametrize("schema", ["german", "bank", "adult", "adult-binned"])
def test_flipped_rows_and_sampled_rates_are_as_expected(shared, schema):
    nets = shared / "nets"
    with (nets / "expected.csv").open(newline="") as file:
        lines = [line for line in csv.DictReader(file) if line["schema"] == schema]
    # A third of the larger cases keeps this quick; benchmarks.expected runs them all.
    for line in lines[:: 3 if schema.startswith("adult") else 1]:
        files = {"schema": nets / f"{schema}.toml", "data": nets / f"{schema}.csv"}
        subject = load(nets / f"{line['model']}.h5", protected=line["protected"], **files)
        model, variants = subject.model, subject.variants
        check = check_rows(model, Relation(variants), subject.data.rows, Budget())
        assert len(check) == int(line["rows"])
        assert abs(check.flipped.sum() - int(line["rows_flipped"])) <= 2, line
        estimate = estimate_rate(
            model, Relation(variants), Budget(), seed=0, most=60_000 // len(variants)
        )
        rate = float(line["sampled_rate"])
        error = math.sqrt(rate * (1 - rate) / estimate.samples)
        assert abs(estimate.share - rate) <= 4 * error + 1 / estimate.samples, line
