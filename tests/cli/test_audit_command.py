import json
import subprocess
import sys
import tomllib

import pandas as pd
import pytest
import tomli_w

from butfor._core.api import lending


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    lending.write_lender(folder := tmp_path_factory.mktemp("lender"), seed=0)
    return folder


@pytest.fixture
def audit(cli, lender):
    def run(*more, model=None, data=None, schema=None, protected="sex"):
        files = ["--data", data or lender / lending.TABLE]
        files += ["--schema", schema or lender / lending.SCHEMA] if schema != "" else []
        model = model or lender / lending.MODEL
        return cli("audit", model, "--protected", protected, "--seconds", 1, *files, *more)

    return run


def test_the_demo_audits_its_lender_and_keeps_the_files_on_request(cli, tmp_path):
    run = cli("demo", "--seconds", 1, "--out", tmp_path, "--html", tmp_path / "report.html")
    assert (run.status, run.out.splitlines()[0]) == (
        0,
        "Unfair: changing only sex changes the decision.",
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<svg" in page and "http:" not in page and "https:" not in page
    (tmp_path / lending.TABLE).write_text("edited")
    assert "exists, with other content" in cli("demo", "--out", tmp_path).err


def test_json_on_standard_output_is_all_that_is_there_and_follows_the_contract(audit):
    report = json.loads(audit("--json", "-").out)
    assert (report["format"], report["verdict"], report["protected"]) == (1, "unfair", ["sex"])
    assert 0 < report["data"]["flipped"] < report["data"]["rows"] == 4_000
    assert 0 <= report["rate"]["lower"] <= report["rate"]["estimate"] <= report["rate"]["upper"] < 1
    witness = report["witnesses"][0]
    assert [name for name in witness["a"] if witness["a"][name] != witness["b"][name]] == ["sex"]
    assert {witness["decision_a"], witness["decision_b"]} == {"approved", "denied"}


@pytest.mark.parametrize(
    ("gates", "status"),
    [
        ("--max-flipped 0.5 --min-ratio 0.3 --max-rate 0.99", 0),
        ("--max-flipped 0.01", 1),
        ("--min-ratio 0.8", 1),
        ("--max-rate 0.1 --seconds 0", 3),
        ("--max-flipped 5", 2),
    ],
)
def test_gates_set_the_status(audit, gates, status):
    assert audit(*gates.split()).status == status


def test_bad_input_gets_one_clear_message_and_status_2(audit, lender, tmp_path):
    (tmp_path / "cut.h5").write_bytes((lender / lending.MODEL).read_bytes()[:3_000])
    (tmp_path / "empty.csv").write_text("")
    lines = (lender / lending.SCHEMA).read_text().splitlines()
    narrow = tomllib.loads("\n".join(lines))
    narrow["features"] = [feature for feature in narrow["features"] if feature["name"] != "months"]
    (tmp_path / "narrow.toml").write_text(tomli_w.dumps(narrow))
    table = pd.read_csv(lender / lending.TABLE)
    table.assign(age=5).to_csv(tmp_path / "young.csv", index=False)
    for run, cause in [
        (audit(protected="sexx"), "Did you mean 'sex'?"),
        (audit(schema=tmp_path / "narrow.toml"), "takes 8 inputs, but the schema has 7"),
        (audit(model=tmp_path / "cut.h5"), "cut.h5: "),
        (audit(model=tmp_path / "none.h5"), "none.h5: cannot be read"),
        (audit(data=tmp_path / "empty.csv"), "empty.csv: is empty"),
        (audit(data=tmp_path / "young.csv"), "4,000 where age is outside 18 to 80"),
        (audit(schema=""), "Give a schema"),
        (audit("--bands", "age"), "such as age=40,62"),
        (audit("--html", lender / lending.TABLE), "is also an input"),
        (audit("--json", tmp_path / "no" / "r.json"), "there is no folder"),
    ]:
        assert (run.status, run.out) == (2, "")
        assert cause in run.err and len(run.err.splitlines()) == 1


def test_a_function_in_a_file_is_audited_and_what_it_prints_stays_out_of_the_json(audit, tmp_path):
    source = "def decide(people):\n    print('hello')\n    return (people.sex == 'male') * 0.9\n"
    (tmp_path / "rule.py").write_text(source)
    report = json.loads(audit("--json", "-", model=f"{tmp_path / 'rule.py'}:decide").out)
    assert report["data"]["flipped"] == report["data"]["rows"] > 0


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from butfor._core.cli.app import build; build();"
        "print([m for m in ('numpy', 'pandas', 'pydantic', 'numba') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
