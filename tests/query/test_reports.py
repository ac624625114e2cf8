"""`verify` on a report of `ask`: whatever is edited, it fails or says that it did not check."""

import copy
import json
import shutil
from pathlib import Path

import pytest

import butfor
from butfor._core.results.result import checksums
from tests.programs.subjects import question, write
from tests.verification.test_every_field import among, edited

RULE = """
    def f(age: int, debt: int):
        return age >= 18 and 100 // debt > 3
"""
CASE = """
    subject = "rule.py"
    entry = "f"
    facts = { age = 30, debt = 5 }
    questions = [
      { name = "as logged", kind = "did", outcome = "result", expect = "yes" },
      { kind = "might", vary = "debt", outcome = "not result", assume = "0 <= debt <= 26" },
      { kind = "would", vary = "age", outcome = "result", assume = "age > 20" },
      { kind = "would", vary = "age", outcome = "result", assume = "9 < age < 3" },
      { kind = "boundary", vary = "age", assume = "0 <= age <= 99" },
      { kind = "why", facts = { debt = 6 } },
    ]
"""


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cases").mkdir()
    write(tmp_path, "cases/rule.py", RULE)
    write(tmp_path, "cases/case.toml", CASE)
    return json.loads(butfor.ask("cases", trust=True).to_json())


def verified(document, **options):
    Path("report.json").write_text(json.dumps({**document, "checksums": checksums(document)}))
    return butfor.verify("report.json", workers=1, **{"trust": True} | options)


def leaves(value, keys=()):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    return [leaf for key, item in items for leaf in leaves(item, (*keys, key))] or [keys]


def test_no_edit_of_any_kind_of_answer_passes(report):
    honest = verified(report)
    assert [answer["answer"] for answer in report["answers"]] == ["yes"] * 3 + [
        "vacuous",
        "yes",
        "yes",
    ]
    assert honest.status == 0, str(honest)
    excused = [field for c in honest.checks if c.outcome == "unchecked" for field in c.fields]
    unnoticed = [
        keys
        for keys in leaves(report["answers"], ("answers",))
        if not among(".".join(key for key in keys if isinstance(key, str)), excused)
        and verified(edited(report, keys)).passed
    ]
    assert unnoticed == []


@pytest.mark.parametrize(
    ("index", "changes"),
    [
        (0, {"answer": "no"}),
        (0, {"scenario": None, "outputs": {}}),
        (1, {"answer": "no", "scenario": None, "outputs": {}, "changed": {}}),
        (2, {"answer": "no"}),
        (2, {"answer": "unknown"}),
        (2, {"kind": "did", "scenario": {"age": 30, "debt": 5}, "outputs": {"result": True}}),
        (3, {"answer": "yes", "reason": None, "conflict": []}),
        (4, {"boundaries": [], "regions": [], "answer": "no"}),
        (4, {"answer": "unknown", "reason": "the time ran out", "boundaries": [21]}),
        (5, {"answer": "unknown", "reason": "the time ran out", "forcing": {"race": 1}}),
    ],
)
def test_an_answer_cannot_choose_its_own_checks(report, index, changes):
    report["answers"][index] |= changes
    assert not verified(report).passed


def test_the_report_must_hold_the_cases_of_its_files(report):
    other = json.loads(butfor.ask("cases", facts={"age": 31}, trust=True).to_json())
    said = [check.detail for check in verified(other).checks if check.outcome == "unchecked"]
    assert verified(other).passed and any("other 'facts'" in detail for detail in said)
    assert verified({**other, "provenance": report["provenance"]}).status == 1
    silent = copy.deepcopy(other)
    del silent["provenance"]["options"]["replaced"]
    assert verified(silent).status == 3
    assert verified({**report, "answers": [], "cases": []}).status == 1
    assert verified({**report, "answers": report["answers"][1:]}).status == 1


def test_a_check_that_cannot_be_made_is_no_pass(report):
    with pytest.raises(butfor.InputError, match="trust"):
        verified(report, trust=False)
    unhashed = copy.deepcopy(report)
    unhashed["cases"][0]["files"] = {}
    assert verified(unhashed).status == 3
    assert verified(report, seconds=0).status == 3
    Path("cases/rule.py").unlink()
    assert verified(report).status == 3
    shutil.rmtree("cases")
    assert verified(report).status == 3


def test_a_changed_subject_is_named(report):
    write(Path("cases"), "rule.py", RULE.replace("> 3", "> 30"))
    failed = [check.detail for check in verified(report).checks if check.outcome == "failed"]
    assert failed[0] == "rule.py has changed"
    assert "its scenario gives {'result': False}" in failed[1]


def test_a_subject_that_the_caller_named_verifies_too(tmp_path):
    def rule(age: int):
        return age > 3

    asked = question("might", "result", "age")
    live = butfor.ask(rule, asked)
    assert (butfor.verify(live, model=rule).status, butfor.verify(live).status) == (0, 3)
    from_file = butfor.ask(write(tmp_path, "r.py", RULE), asked, entry="f", facts={"debt": 1})
    assert butfor.verify(from_file, trust=True).status == 0
