"""The stated limits are the real ones, and input past them is refused under a cap on memory."""

import re
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from butfor._core.api import lending

CONSTANTS = {
    "A table that is read whole": "space.tables.read.MAX_TABLE_BYTES",
    "Cells of a sheet": "space.tables.read.MAX_CELLS",
    "Columns of a table": "space.tables.delimited.MAX_COLUMNS",
    "Values of one category": "space.infer.MAX_VALUES",
    "Combinations": "space.variants.MAX_COMBINATIONS",
    "Classes": "graph.opaque.MAX_CLASSES",
    "A schema, a case": "runtime.files.MAX_TEXT_BYTES",
    "A report": "results.stored.MAX_REPORT_BYTES",
    "A certificate": "checker.certificate.MAX_BYTES",
    "Characters of a condition": "space.expression.MAX_LENGTH",
    "Nesting of a condition": "space.expression.MAX_DEPTH",
    "Nesting of facts": "results.case.MAX_NESTING",
    "Inputs of a program": "programs.c.layout.MAX_INPUTS",
    "A network's file": "formats.bare.MAX_FILE_BYTES",
    "The weights": "formats.keras.hdf5.MAX_WEIGHT_BYTES",
    "A `.keras`": "formats.keras.files.MAX_CONFIG_BYTES",
    "Numbers in one row": "formats.steps.MAX_ROW_NUMBERS",
    "Constants": "formats.onnx.constants.MAX_COMPUTED_NUMBERS",
    "An XGBoost": "formats.boosters.MAX_MODEL_BYTES",
    "A `.skops`": "formats.skops.MAX_SKOPS_BYTES",
    "A pickle": "formats.pickles.MAX_PICKLE_BYTES",
    "An array": "repair.arrays.MAX_ARRAY_BYTES",
    "A service's": "formats.services.endpoint.MAX_ANSWER_BYTES",
    "Groups that": "repair.alternatives.MAX_GROUPS",
    "Texts": "space.wording.MAX_TEXTS",
    "Characters of one": "loading.texts.MAX_CHARACTERS",
    "Identities": "correspondence.design.MAX_IDENTITIES",
    "A search's": "search.journal.MAX_JOURNAL_BYTES",
    "An upload": "web.workspace.MAX_UPLOAD_BYTES",
    "Values of a protected": "space.variants.MAX_VALUES_IN_FULL",
    "Units of a network": "certify.networks.lowering.MAX_UNITS",
    "Its input columns": "certify.networks.lowering.MAX_COLUMNS",
    "Units of a model with a certificate": "checker.circuit.MAX_UNITS",
    "Units in an integer": "certify.milp.interpreter.MAX_UNITS",
    "Turns of a loop": "programs.exploration.MAX_TURNS",
    "Depth of calls": "programs.exploration.MAX_DEPTH",
    "A program's memory": "programs.wasm.machine.MAX_MEMORY",
    "Memory for open boxes": "certify.partition.MAX_QUEUE_BYTES",
}
UNITS = {"": 1, " MB": 2**20, " GB": 2**30}

# Runs each command in turn, in less memory and processor time than reading any of them would take.
CAPPED = """
import resource, shlex, sys
from butfor._core.cli.app import main
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for line in sys.stdin:
    try:
        main(shlex.split(line))
    except SystemExit as stop:
        print(stop.code)
"""


def test_the_page_of_limits_states_the_constants():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text("utf-8")
    rows = re.findall(r"^\| (.+) \| ([\d,]+)( [MG]B)? \|$", page, re.MULTILINE)
    assert len(rows) == len(CONSTANTS)
    for what, number, unit in rows:
        (home,) = (home for start, home in CONSTANTS.items() if what.startswith(start))
        module, _, name = f"butfor._core.{home}".rpartition(".")
        assert int(number.replace(",", "")) * UNITS[unit] == getattr(import_module(module), name), (
            what
        )


def write_bomb(path, members):
    """Write an archive whose directory says that each member unpacks to 3 GB."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in members:
            archive.writestr(name, bytes(1_000))
            archive.getinfo(name).file_size = 3 * 2**30


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_input_past_a_limit_is_refused_within_the_caps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lending.write_lender(tmp_path, seed=0)
    for name, start in {
        "big.h5": b"",
        "big.toml": b"",
        "big.json": b'{"',
        "big.xlsx": b"PK\3\4",
    }.items():
        with Path(name).open("wb") as file:
            file.write(start)
            file.truncate(5 * 2**30)  # sparse
    write_bomb("bomb.xlsx", ["xl/workbook.xml"])
    write_bomb("bomb.keras", ["config.json", "metadata.json", "model.weights.h5"])
    write_bomb("bomb.skops", ["schema.json"])
    Path("wide.csv").write_text("a," * 20_000 + "\n" + "1," * 20_000)
    Path("deep.toml").write_text("features = " + "[" * 100_000)
    Path("deep.json").write_text('{"a":' * 100_000)
    pd.DataFrame({"a": range(200), "b": range(200)}).to_csv("many.csv", index=False)
    Path("rule.py").write_text("def rule(people): return people.a > 1\n")
    asked = f"--protected sex --schema {lending.SCHEMA}"
    causes = {
        **{f"audit {m} {asked}": "limit" for m in ("big.h5", "big.json", "bomb.keras")},
        f"audit bomb.skops {asked}": "MB",
        f"audit deep.json {asked}": "deep.json",
        f"audit {lending.MODEL} {asked} --where '{'(' * 300}age{')' * 300}'": "where",
        f"audit {lending.MODEL} --protected sex --schema big.toml": "limit of 64 MB",
        f"audit {lending.MODEL} --protected sex --schema deep.toml": "nested too deeply",
        "audit rule.py:rule --protected a,b --data many.csv": "40,000 combinations",
        "schema big.xlsx": "limit",
        "schema bomb.xlsx": "unpacks to over",
        "schema wide.csv": "the limit is 10,000",
        "ask big.toml": "limit of 64 MB",
        "verify big.json": "limit of 256 MB",
        "verify deep.json": "nested too deeply",
    }
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves memory
    run = subprocess.run(
        [sys.executable, "-c", CAPPED], input="\n".join(causes), text=True, capture_output=True
    )
    assert run.stdout.split() == ["2"] * len(causes), run.stderr
    for message, cause in zip(run.stderr.splitlines(), causes.values(), strict=True):
        assert cause in message
