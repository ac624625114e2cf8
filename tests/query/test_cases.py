"""The three worked cases, through the command, and what a case file can say."""

import json
import math
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
import z3

import butfor
from tests.programs.subjects import question, write

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def examples():
    return butfor.ask(EXAMPLES / "microwave"), butfor.ask(EXAMPLES / "diabetes" / "case.toml")


def test_the_microwave_gives_the_published_answers(examples):
    microwave, _ = examples
    assert [each.answer for each in microwave.answers] == ["no", "yes", "yes", "yes", "yes", "no"]
    assert microwave.cases[0].results == (0, 1, 2, 3, 4)
    example = microwave["always cancels"]
    assert example.changed == {"oven.closed": True, "oven.heat": False}
    assert (example.outputs, example.replayed, example.nearest) == (
        {"result": 0},
        "the compiled program",
        True,
    )
    assert (
        "where the error light is on and the door is closed"
        in microwave["cancels when closed"].question
    )


def test_the_clamp_is_proved_through_the_command(cli):
    run = cli("ask", EXAMPLES / "clamp" / "case.toml", "--json", "-")
    (answer,) = json.loads(run.out)["answers"]
    assert (run.status, answer["kind"], answer["answer"], answer["scenario"]) == (
        0,
        "might",
        "no",
        None,
    )
    assert answer["paths"] >= 1


def test_the_example_tree_is_the_one_that_its_script_writes(examples):
    script = runpy.run_path(str(EXAMPLES / "diabetes" / "train.py"))
    assert (
        script["header"](script["generated_patients"]())
        == (EXAMPLES / "diabetes" / "tree.h").read_text()
    )
    assert not examples[1].unexpected
    assert examples[1]["where weight matters"].boundaries[0] > 100_000


def test_on_the_real_table_the_boundary_shows_the_absurd_weight(shared, tmp_path):
    folder = shutil.copytree(EXAMPLES / "diabetes", tmp_path / "diabetes")
    header = runpy.run_path(str(folder / "train.py"))["header"](
        pd.read_csv(shared / "raw" / "pima.csv")
    )
    assert header.count("},") == 223
    (folder / "tree.h").write_text(header)
    result = butfor.ask(folder)
    assert [each.answer for each in result.answers[:3]] == ["yes", "no", "yes"]
    assert result["any weight"].scenario["weight"] == 123_100
    edges = result["where weight matters"]
    assert edges.boundaries[0] == pytest.approx(123_085, abs=1)
    assert math.nextafter(edges.regions[0].high, math.inf) == edges.boundaries[0]
    (nan,) = butfor.ask(
        folder, question("might", "result == HIGH_RISK", "weight", "not weight > 1e5")
    ).answers
    assert json.loads(nan.model_dump_json())["scenario"]["weight"] == "nan"


RULE = """
    def f(age: int, income: float, member: bool):
        return age >= 18 and (income > 1000.5 or member)
"""
CASE = """
    subject = "rule.py"
    entry = "f"
    {top}
    [facts]
    {facts}
    [[questions]]
    {asked}
"""
FACTS = "age = 30\nincome = 900\nmember = false"


@pytest.fixture
def case(tmp_path):
    def make(asked='kind = "did"\noutcome = "result"', facts=FACTS, top=""):
        write(tmp_path, "rule.py", RULE)
        return write(tmp_path, "case.toml", CASE.format(asked=asked, facts=facts, top=top))

    return make


@pytest.mark.parametrize(
    ("expect", "options", "status"), [("yes", (), 0), ("no", (), 1), ("yes", ("--seconds", 0), 3)]
)
def test_expected_answers_are_a_gate(case, cli, expect, options, status):
    path = case(f'kind = "might"\nvary = ["income"]\noutcome = "result"\nexpect = "{expect}"')
    assert cli("ask", path, "--trust", *options).status == status


@pytest.mark.parametrize(
    ("name", "text", "row"),
    [
        ("log.csv", "id,Age,income,member,note\nA,17,5,no,x\nB,30,1000.75,no,y\n", "row = 2"),
        ("log.csv", "id;age;income;member\nA;17;5,5;0\nB;30;1000,75;FALSE\n", 'row = { id = "B" }'),
        (
            "log.json",
            '[{"age": 1}, {"age": 30, "income": 1000.75, "member": false}]',
            "row = { age = 30 }",
        ),
        ("log.json", '{"age": 30, "income": 1000.75, "member": false, "at": {"day": 1}}', ""),
        ("log.jsonl", '{"age": 1}\n{"age": 30, "income": 1000.75, "member": 0}\n', "row = 2"),
    ],
)
def test_facts_come_from_a_row_of_a_log(case, tmp_path, name, text, row):
    write(tmp_path, name, text)
    (answer,) = butfor.ask(case(facts="", top=f'log = "{name}"\n{row}'), trust=True).answers
    assert (answer.answer, answer.scenario) == (
        "yes",
        {"age": 30, "income": 1000.75, "member": False},
    )


def test_questions_are_ordered_and_skipped_and_the_transcript_asks_the_same_again(case, tmp_path):
    asked = [
        question("might", "result", "income", ["income < inf"], name='late "one"', order=2),
        question("did", "result", skip=True),
        question("would", "not result", "member", exclude_logged=True, facts={"income": math.nan}),
    ]
    first = butfor.ask(
        case(), asked, labels={"member": ["guest", "member"]}, names={"age": "Âge"}, trust=True
    )
    assert [(each.name, each.answer) for each in first.answers] == [
        ("question 3", "no"),
        ('late "one"', "yes"),
    ]
    assert first.answers[0].question.startswith("Suppose that income is nan. Varying member away")
    again = butfor.ask(write(tmp_path, "again.toml", first.cases[0].toml), trust=True)
    kept = {"name", "answer", "question", "scenario"}
    assert [a.model_dump_json(include=kept) for a in again.answers] == [
        a.model_dump_json(include=kept) for a in first.answers
    ]


def test_saved_formulas_give_the_same_answers_in_another_solver(case, tmp_path):
    asked = [
        question("might", "result", ["age", "income"], "age < 18"),
        question("might", "result", "income"),
    ]
    butfor.ask(case(), asked, smtlib=tmp_path / "formulas", trust=True)
    found = {}
    for path in (tmp_path / "formulas").iterdir():
        solver = z3.Solver()
        solver.from_string(path.read_text())
        found[path.name[:2], "outcome is true" in path.read_text()] = str(solver.check())
    assert found == {
        ("01", False): "sat",
        ("01", True): "unsat",
        ("02", False): "sat",
        ("02", True): "sat",
    }


def test_another_engine_joins_by_handing_over_smtlib():
    subject = butfor.Subject.from_smtlib("""
        (set-info :unsigned "speed")
        (declare-const speed (_ BitVec 8))
        (declare-const wet Bool)
        (assert (bvule speed #xf0))
        (define-fun result () Bool (bvugt speed (ite wet #x50 #xa0)))
        (define-fun after.wet () Bool false)
        (define-fun crash () Bool (= speed #x07))
    """)
    asked = [
        question("might", "result and not wet", "speed"),
        question("might", "speed > 240", "speed"),
    ]
    found, beyond = butfor.ask(subject, asked, facts={"speed": 20, "wet": True}).answers
    assert (found.scenario["speed"], found.findings[0].scenario["speed"], beyond.answer) == (
        81,
        7,
        "no",
    )


def test_the_page_is_a_transcript_in_which_names_stay_text(case):
    result = butfor.ask(
        case(),
        question("might", "result", "income", name="<script>"),
        names={"income": "<b>pay"},
        trust=True,
    )
    page = result.to_html()
    assert "<script>" not in page and "<b>" not in page
    assert "Varying &lt;b&gt;pay, might it be that the result is true?" in page
    assert "<b>pay: 900 → 1001" in str(result)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"facts": FACTS + "\nagee = 3"},
            "case.toml: facts: f in rule.py has no input 'agee'. Did you mean 'age'?",
        ),
        ({"facts": "age = 1"}, "question 1: 'income', 'member' must be in facts or in vary"),
        (
            {"facts": FACTS.replace("30", "30.5")},
            "age cannot be 30.5: its type, int, holds whole numbers",
        ),
        ({"facts": FACTS.replace("false", "2")}, "member cannot be 2"),
        ({"facts": FACTS.replace("900", '"lots"')}, "income cannot be 'lots': its type is float"),
        (
            {"asked": 'kind = "did"\noutcome = "result = 1"'},
            "outcome: in 'result = 1', at column 8",
        ),
        ({"asked": 'kind = "did"\noutcome = "reslt"'}, "no name 'reslt'. Did you mean 'result'?"),
        ({"asked": 'kind = "did"\noutcome = "__import__(\'os\')"'}, "no function '__import__'"),
        (
            {"asked": 'kind = "might"\nvary = ["incme"]\noutcome = "1"'},
            "vary: f in rule.py has no input 'incme'",
        ),
        (
            {"asked": 'kind = "might"\nassume = "result"\noutcome = "1"'},
            "result belongs in the outcome",
        ),
        ({"asked": 'kind = "could"\noutcome = "1"'}, "questions, item 1, kind"),
        ({"asked": 'kind = "might"'}, "needs an outcome"),
        ({"asked": 'kind = "did"\nvary = ["age"]\noutcome = "1"'}, "cannot vary anything"),
        ({"asked": 'kind = "boundary"\nvary = ["age", "income"]'}, "varies one input, not 2"),
        ({"top": 'log = "none.csv"'}, "none.csv: cannot be read"),
        ({"top": "format = 2"}, "case.toml: format"),
        ({"top": "entry = 3"}, "is not valid TOML"),
    ],
)
def test_bad_input_is_refused_with_its_place(case, cli, changes, message):
    run = cli("ask", case(**changes), "--trust")
    assert (run.status, run.out) == (2, "")
    assert message in run.err


@pytest.mark.parametrize(
    ("source", "entry", "facts", "message"),
    [
        (
            "int f(int x) {\n  return x +;\n}",
            "f",
            {},
            r"does not compile\.\n.*bad\.c:2:13: error: expected expression",
        ),
        (
            "int decide(int x) { return x; }",
            "decde",
            {},
            "has no function 'decde'. Did you mean 'decide'",
        ),
        (
            "int f(unsigned char x) { return x; }",
            "f",
            {"x": 256},
            "x cannot be 256: its type, unsigned char, holds 0 to 255",
        ),
        ("int f(float x) { return x; }", "f", {"x": 1e39}, "too large for its type, float"),
        ("enum E { A, B }; int f(enum E x) { return x; }", "f", {"x": "C"}, "x cannot be 'C'"),
        ("extern int limit; int f(void) { return limit; }", "f", {}, "no file defines limit"),
        ("int f(void) { return 0; }", "f; int g", {}, "is not the name of a function"),
    ],
)
def test_bad_c_is_refused_with_its_place(tmp_path, source, entry, facts, message):
    with pytest.raises(butfor.InputError, match=message):
        butfor.ask(
            write(tmp_path, "bad.c", source), question("did", "result"), entry=entry, facts=facts
        )


@pytest.mark.parametrize(
    ("source", "top", "message"),
    [
        ('#include "../secret.h"', "", "file not found"),
        ('#define NAME "{secret}"\n#include NAME', "", "file not found"),
        ('const char t[] = {{\n#embed "{secret}"\n}};', "", "file not found"),
        ('__asm__(".incbin \\"{secret}\\"");', "", "inline assembly is disabled"),
        ("", 'log = "../secret.h"', "not a path within the case's folder"),
        ("", 'include = [".."]', "not a path within the case's folder"),
    ],
)
def test_an_untrusted_case_reads_nothing_outside_its_folder(tmp_path, source, top, message):
    secret, upload = write(tmp_path, "secret.h", "#error private words\n"), tmp_path / "upload"
    upload.mkdir()
    write(upload, "a.c", source.format(secret=secret) + "\nint f(void) { return 1; }")
    with pytest.raises(butfor.InputError, match=message) as error:
        butfor.ask(
            write(upload, "case.toml", f'subject = "a.c"\nentry = "f"\n{top}'), untrusted=True
        )
    assert "private words" not in str(error.value)


def test_an_untrusted_case_may_use_its_own_headers_and_the_compilers_but_not_python(case, tmp_path):
    with pytest.raises(butfor.InputError, match="outside the sandbox"):
        butfor.ask(case(), untrusted=True, trust=True)
    write(tmp_path, "own.h", "#include <math.h>\n#define LIMIT M_PI\n")
    path = write(tmp_path, "a.c", '#include "own.h"\nint f(int x) { return x > LIMIT; }')
    (found,) = butfor.ask(path, question("might", "result", "x"), entry="f", untrusted=True).answers
    assert found.scenario == {"x": 4}
