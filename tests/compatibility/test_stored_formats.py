"""What users stored with a release opens whole, and what they wrote against it still works."""

import inspect
import json
import shutil
import tomllib

import jsonschema
import pytest
from typer.main import get_command

import butfor
from butfor._core.cli.app import build
from butfor._core.results.stored import read_report
from tests.compatibility.formats import JOURNALED, ROOT, SAMPLES
from tests.reference import PUBLISHED, REPORTS


def published(name):
    return json.loads((PUBLISHED / f"{name}.json").read_text())


def holds(new, old):
    """Tell whether all of `old` is in `new`, which may have more fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("command", REPORTS)
def test_a_stored_report_opens_whole_and_can_be_shown(command):
    stored = json.loads((SAMPLES / f"{command}.json").read_text())
    jsonschema.validate(stored, published(command))
    result = read_report(SAMPLES / f"{command}.json", REPORTS[command])
    del stored["checksums"]  # which a field added later changes
    assert holds(json.loads(result.to_json()), stored)
    assert str(result).splitlines()[0].partition(":")[0] in result.to_html()


@pytest.mark.parametrize("command", ["audit", "disparity", "prove", "search", "reasons", "ask"])
def test_a_stored_report_still_verifies(command):
    result = butfor.verify(SAMPLES / f"{command}.json", seconds=0.5, trust=True)
    assert result.passed, str(result)
    assert sum(check.outcome == "confirmed" for check in result.checks) >= 3


@pytest.mark.parametrize(("name", "file"), [("schema", "applicants.toml"), ("case", "case.toml")])
def test_a_stored_input_fits_its_published_schema(name, file):
    jsonschema.validate(tomllib.loads((SAMPLES / file).read_text()), published(name))


def test_the_example_cases_fit_the_published_schema():
    for path in (ROOT / "examples").rglob("case.toml"):
        jsonschema.validate(tomllib.loads(path.read_text("utf-8")), published("case"))


def test_a_stored_journal_is_not_paid_for_again(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "copy"))
    asked = {"data": "applicants.csv", "schema": "applicants.toml", "protected": "sex"}
    result = butfor.search("lender.h5", **asked, **JOURNALED, checkpoint="journal", resume=True)
    assert result.search.reused > 50


def test_no_released_name_argument_or_flag_is_gone():
    released = json.loads((SAMPLES.parent / "surface.json").read_text())
    commands = get_command(build()).commands
    for name, arguments in released["python"].items():
        assert name in butfor.__all__
        if arguments:
            assert set(arguments.split()) <= set(
                inspect.signature(getattr(butfor, name)).parameters
            )
    for name, flags in released["command"].items():
        assert set(flags.split()) <= {flag for each in commands[name].params for flag in each.opts}
