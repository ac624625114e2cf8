"""Each field of each kind of report is worked out again, or is listed as not checked."""

import copy
import json
import shutil
import typing
from pathlib import Path

import pytest
from pydantic import BaseModel

import butfor
from butfor._core.api import lending
from butfor._core.results.result import checksums
from butfor._core.verification.report import CHECKERS, UNKNOWN_FIELDS
from tests.compatibility.formats import SAMPLES

KINDS = {kind.task: kind for kind in CHECKERS}
ASKED = {"data": lending.TABLE, "schema": lending.SCHEMA, "protected": "sex"}

# Large parts that one comparison covers, of which one edit each is enough.
COMPARED_WHOLE = ["everyone", "terms", "gates.groups.against"] + [
    f"groupings.groups.{name}"
    for name in ("errors", "auc", "calibration", "above_median", "standardized")
]


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 8_000)
    monkeypatch.setattr("butfor._core.verification.witnesses._SHARE_TO_CLIMB", 0.0)
    monkeypatch.setattr("butfor._core.verification.fairness.confirm_for_proof", lambda *_: None)


@pytest.fixture
def reports(tmp_path, monkeypatch):
    """Make a report of a kind, with all of its parts, beside its files."""
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "files"))

    def audit():
        gates = {"max_flipped": 0.1, "max_rate": 0.5, "min_ratio": 0.8, "max_worse": 0}
        old = butfor.audit(lending.MODEL, **ASKED, boxes=0)
        return butfor.audit(lending.MODEL, **ASKED, boxes=100, baseline=old, **gates)

    makers = {
        "audit": audit,
        "disparity": lambda: butfor.disparity(
            lending.TABLE, protected="sex", decision="loan", score="income", min_ratio=0.8
        ),
        "prove": lambda: butfor.prove(lending.MODEL, **ASKED, boxes=100, epsilon={"age": 1}),
        "search": lambda: butfor.search(lending.MODEL, **ASKED, strategy="themis", calls=100),
        "reasons": lambda: butfor.reasons(
            lending.MODEL, **{**ASKED, "data": first_rows(lending.TABLE, 12)}
        ),
        "ask": lambda: butfor.ask("case.toml"),
    }

    def make(command):
        stored = command not in makers  # nothing of these is worked out again
        return json.loads(
            (SAMPLES / f"{command}.json").read_text() if stored else makers[command]().to_json()
        )

    return make


def first_rows(table, count):
    Path("few.csv").write_text("".join(Path(table).read_text().splitlines(True)[: count + 1]))
    return "few.csv"


def verified(document):
    document["checksums"] = checksums(document)
    with open("edited.json", "w") as file:  # noqa: PTH123
        json.dump(document, file)
    return butfor.verify("edited.json", workers=1)


def declared(kind, above=""):
    """Yield the path of each field that a result can have."""
    for name, field in kind.model_fields.items():
        inner = [part for part in parts_of(field.annotation) if issubclass(part, BaseModel)]
        deeper = inner and inner[0] is not kind
        yield from declared(inner[0], f"{above}{name}.") if deeper else [above + name]


def parts_of(annotation):
    if isinstance(annotation, type) and not typing.get_args(annotation):
        return [annotation]
    return [part for argument in typing.get_args(annotation) for part in parts_of(argument)]


def among(path, fields):
    return any(f"{path}.".startswith(f"{field}.") for field in fields)


def leaves(value, keys=()):
    """Yield the keys that lead to each value, in the first item of each list."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, (*keys, key))
    elif isinstance(value, list) and value:
        yield from leaves(value[0], (*keys, 0))
    else:
        yield keys


def edited(document, keys):
    changed = place = copy.deepcopy(document)
    for key in keys[:-1]:
        place = place[key]
    old = place[keys[-1]]
    place[keys[-1]] = {
        bool: lambda: not old,
        int: lambda: old + 3,  # more than the epsilon, within which a pair is a witness still
        float: lambda: old * 0.97 + 0.001,
        str: lambda: {"passed": "failed", "failed": "passed", "unfair": "fair"}.get(old, old + "x"),
        list: lambda: [1],
        dict: lambda: {"age": 1},
        type(None): lambda: 1,
    }[type(old)]()
    return changed


@pytest.mark.parametrize("command", KINDS)
def test_every_field_that_a_report_can_have_is_accounted_for(reports, command):
    result = verified(reports(command))
    assert result.status == 0, str(result)
    known = [check for check in result.checks if check.detail != UNKNOWN_FIELDS]
    fields = {field for check in known for field in check.fields}
    assert [path for path in declared(KINDS[command]) if not among(path, fields)] == []


@pytest.mark.parametrize("command", KINDS)
def test_an_edit_of_any_field_fails_unless_it_is_named_as_not_checked(reports, command):
    document = reports(command)
    unchecked = [c for c in verified(document).checks if c.outcome == "unchecked"]
    excused = {"checksums", *(field for check in unchecked for field in check.fields)}
    unnoticed = []
    for keys in leaves(document):
        if not among(path := ".".join(key for key in keys if key != 0), excused):
            excused.update(part for part in COMPARED_WHOLE if among(path, [part]))
            try:
                unnoticed += [path] * verified(edited(document, keys)).passed
            except butfor.InputError:
                continue  # which is status 2
    assert unnoticed == []


def test_a_field_of_a_later_version_is_listed(reports):
    document = reports("search")
    document["rate"]["forecast"] = 0.5
    listed = [check.claim for check in verified(document).checks if check.detail == UNKNOWN_FIELDS]
    assert listed == ["rate.forecast"]
