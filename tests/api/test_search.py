import csv
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import butfor
from butfor import InputError
from butfor._core.space import sampling
from butfor._core.space.schema import Schema
from tests.search.lenders import FEATURES, SCHEMA, Logged, applicants, lend, merit

TABLE = SCHEMA.to_frame(applicants())
LENDER = """
import numpy as np

def old(frame):
    return np.where(frame.income + 60 * (frame.sex == "male") > 450, "approved", "denied")

def new(frame):
    return np.where(frame.income > 450, "approved", "denied")
"""


def search(model=lend, **settings):
    usual = {"protected": "sex", "data": TABLE, "schema": SCHEMA, "calls": 2_000}
    return butfor.search(model, **usual | settings)


def without_effort(result):
    return result.model_dump(
        exclude={
            "seconds": True,
            "checksums": True,
            "provenance": True,
            "search": {"calls", "reused"},
        }
    )


@pytest.fixture(scope="module")
def logged():
    model = Logged()
    return model, search(model)


def test_every_witness_is_listed_and_true_and_every_call_is_counted(logged):
    model, result = logged
    assert result.verdict == "unfair"
    assert result.search.calls == len(model.sent) <= 2_000
    assert result.search.found == len(result.witnesses) > 300
    a, b = (pd.DataFrame([getattr(w, side) for w in result.witnesses]) for side in "ab")
    assert list(lend(a)) == [witness.decision_a for witness in result.witnesses]
    assert list(lend(b)) == [witness.decision_b for witness in result.witnesses]
    assert (lend(a) != lend(b)).all()
    assert a.drop(columns="sex").equals(b.drop(columns="sex"))
    assert not a.drop(columns="sex").duplicated().any()


def test_only_the_examples_are_sent_twice(logged):
    model, result = logged
    assert model.sent.duplicated().sum() == 2 * sum(w.replayed for w in result.witnesses) == 24
    silent = Logged()
    assert "No witness was replayed" in str(search(silent, calls=400, examples=0))
    assert not silent.sent.duplicated().any()


def test_the_success_ratio_is_not_given_as_the_rate(logged):
    _, result = logged
    assert result.search.found / result.search.tests > 0.3
    assert result.rate.interval[0] <= 0.02 <= result.rate.interval[1] < 0.2
    assert (result.rate.lower, result.rate.upper) == (0, 1)
    assert search(strategy=butfor.SG(samples=30)).rate.estimate is None


def test_each_witness_names_its_nearest_row_and_how_they_differ(logged):
    records = TABLE.to_dict("records")
    for witness in logged[1].witnesses:
        assert witness.a | witness.nearest.differences == records[witness.nearest.row - 1]
        assert (witness.row is None) == bool(witness.nearest.differences)


def test_each_witness_is_of_exactly_the_kind_whose_conditions_it_meets(logged):
    _, result = logged
    people = pd.DataFrame([witness.a for witness in result.witnesses])
    own = np.array([witness.kind for witness in result.witnesses])
    assert len(result.kinds) == 6
    for number, kind in enumerate(result.kinds):
        assert (kind.changes, kind.decisions) == (
            {"sex": ("female", "male")},
            ("denied", "approved"),
        )
        assert (people.eval(" and ".join(kind.conditions)) == (own == number)).all()
        assert kind.count == (own == number).sum()
        assert not any("role" in text for text in kind.conditions)  # which the model ignores
    assert {witness.kind for witness in result.witnesses if witness.example} == set(range(6))


def test_a_made_up_witness_is_moved_until_only_what_matters_differs_from_a_real_row():
    def model(frame):
        return (frame.debt > 40) & (frame.sex == "male")  # no real row has such a debt

    result = search(model, strategy="themis", tests=25, calls=None)
    assert 2 <= len(result.witnesses) < 8
    for witness in result.witnesses:
        assert list(witness.nearest.differences) == ["debt"]
        assert 40 < witness.a["debt"] < 40.02


def test_a_protected_number_changes_no_more_than_it_must():
    result = search(lambda frame: frame.age >= 40, protected="age", calls=None, tests=7)
    assert [kind.changes for kind in result.kinds] == [{"age": ("lower", "higher")}]
    for witness in result.witnesses:
        assert witness.b["age"] == (40 if witness.a["age"] < 40 else 39)


@pytest.mark.parametrize(
    "strategy", ["auto", "themis", butfor.SG(samples=20)], ids=["auto", "themis", "sg"]
)
@pytest.mark.parametrize("calls", [0, 3, 4, 30, 301])
def test_the_budget_holds_with_the_report_included(strategy, calls):
    model = Logged(lambda frame: merit(frame, bias=400) > 0)
    result = search(model, strategy=strategy, calls=calls)
    assert len(model.sent) == result.search.calls <= calls
    assert result.verdict == ("unfair" if result.witnesses else "unknown")
    assert not result.witnesses or result.witnesses[0].replayed


def test_no_time_gives_no_calls_and_no_verdict():
    result = search(seconds=0)
    assert (result.verdict, result.search.calls, result.search.ending) == ("unknown", 0, "seconds")


@pytest.mark.parametrize("seeded", [False, True])
def test_a_model_that_answers_at_random_has_no_witness(seeded):
    random = np.random.default_rng(0)

    def coin(frame):
        return (np.random.default_rng(0) if seeded else random).integers(2, size=len(frame))

    result = search(coin, calls=800)
    assert (result.verdict, result.noisy, result.witnesses) == ("unknown", True, ())
    assert result.rate.estimate is None


def test_of_a_slightly_noisy_model_only_witnesses_that_repeat_are_listed():
    def fickle(frame):
        answers = lend(frame)
        if model.sent.duplicated().any():  # the replay
            answers[0] = {"approved": "denied", "denied": "approved"}[answers[0]]
        return answers

    model = Logged(fickle)
    result = search(model, strategy="themis")
    assert (result.verdict, result.noisy, result.search.found) == ("unfair", True, 11)
    assert all(witness.replayed for witness in result.witnesses)
    assert sum(kind.count for kind in result.kinds) == 11


def test_a_feature_that_the_model_is_not_given_needs_no_calls():
    features = [*FEATURES[:-1], FEATURES[-1] | {"input": False}]
    result = search(lambda frame: frame.income > 400, schema={"features": features})
    assert (result.verdict, result.search.calls) == ("fair", 0)


def test_an_object_with_two_methods_gets_each_row_through_one():
    class Lender:
        classes_ = ("approved", "denied")
        predict = Logged()
        predict_proba = Logged(lambda frame: np.full((len(frame), 2), 0.5))

    result = search(Lender(), calls=300)
    assert len(Lender.predict.sent) + len(Lender.predict_proba.sent) == result.search.calls


def test_a_score_that_moves_too_far_is_a_witness():
    def price(frame):
        return frame.income + (frame.sex == "male") * frame.debt

    result = search(price, tolerance=30, calls=600)
    assert {kind.decisions for kind in result.kinds} == {("lower", "higher")}
    for witness in result.witnesses:
        assert abs(witness.decision_a - witness.decision_b) == pytest.approx(witness.a["debt"])
        assert witness.a["debt"] > 30


def test_a_proof_counts_only_once_it_is_checked_against_the_library():
    table = TABLE[["income", "age"]].assign(sex=(TABLE.sex == "male").astype(int))
    fitted = LogisticRegression().fit(table, table.income > 400)
    fitted.coef_[:], fitted.intercept_[:] = [1, 0, 0.1], -400.5
    settings = {"protected": "sex", "data": table, "strategy": "dual"}
    assert butfor.search(fitted, **settings).verdict == "fair"
    thrifty = butfor.search(fitted, **settings, calls=500)
    assert (thrifty.verdict, thrifty.rate.upper) == ("unknown", 1)
    assert thrifty.search.calls <= 500


def test_an_estimator_is_searched_on_its_own_library():
    table = TABLE[["income", "debt"]].assign(sex=(TABLE.sex == "male").astype(int))
    fitted = LogisticRegression().fit(table, merit(TABLE, bias=150) > 0)
    result = butfor.search(fitted, protected="sex", data=table, calls=500)
    a, b = (pd.DataFrame([getattr(w, side) for w in result.witnesses]) for side in "ab")
    assert len(a) > 50
    assert (fitted.predict(a) != fitted.predict(b)).all()


@pytest.mark.parametrize(
    "strategy", ["auto", "themis", butfor.SG(samples=40)], ids=["auto", "themis", "sg"]
)
@pytest.mark.parametrize("stop", ["crash", "interrupt"])
def test_a_search_resumes_without_paying_again(tmp_path, strategy, stop):
    def failing(frame):
        if len(first.frames) == 3 + 9 * (strategy != "themis"):
            if stop == "crash":
                first.frames.pop()
                raise ConnectionError("the service went away")
            signal.raise_signal(signal.SIGINT)
        return lend(frame)

    first, second, whole = Logged(failing), Logged(), Logged()
    settings = {"strategy": strategy, "calls": 900, "checkpoint": tmp_path}
    if stop == "crash":
        with pytest.raises(InputError, match="went away"):
            search(first, **settings)
    else:
        assert search(first, **settings).search.ending == "interrupt"
    with next(tmp_path.iterdir()).open("ab") as file:
        file.write(b'{"classes": ["appr')  # a line that was being written
    settings["resume"] = True
    resumed, unbroken = search(second, **settings), search(whole, strategy=strategy, calls=900)

    assert without_effort(resumed) == without_effort(unbroken)
    assert resumed.search.reused >= len(first.sent) > 0
    assert len(first.sent) + len(second.sent) <= len(whole.sent)
    again = search(Logged(), **settings)
    assert again.search.calls == 2 * sum(witness.replayed for witness in again.witnesses)


def test_answers_are_reused_only_for_the_same_model(tmp_path):
    model = tmp_path / "lender.py"
    model.write_text(LENDER)

    def reused(**settings):
        return search(
            f"{model}:old", calls=50, checkpoint=tmp_path / "kept", **settings
        ).search.reused

    assert reused() == reused(resume=False) == 0 < reused() < reused(resume=True)
    (journal,) = (tmp_path / "kept").iterdir()
    model.write_text(LENDER.replace("60", "600"))
    assert reused(resume=True) == 0

    model.write_text(LENDER)
    journal.write_bytes(journal.read_bytes().replace(b'"entries":"', b'"entries":"!', 1))
    with pytest.raises(InputError, match="line 2 is damaged"):
        reused(resume=True)


def test_a_repeated_search_pays_only_to_see_that_the_model_is_the_same(tmp_path):
    model, limit = tmp_path / "lender.py", tmp_path / "limit"
    model.write_text(
        "import pathlib\n"
        "def decide(frame):\n"
        f"    limit = int(pathlib.Path({str(limit)!r}).read_text())\n"
        "    return (frame.income + 90 * (frame.sex == 'male') > limit) * 1\n"
    )
    settings = {"calls": 2000, "strategy": "themis", "checkpoint": tmp_path / "kept"}
    limit.write_text("500")
    first, second = (search(f"{model}:decide", **settings) for _ in range(2))
    assert second.witnesses == first.witnesses and second.search.calls < first.search.calls / 4
    for journal in (tmp_path / "kept").iterdir():
        os.utime(journal, (0, 0))
    assert search(f"{model}:decide", **settings).search.reused == 0  # old answers are not trusted
    limit.write_text("300")  # as a service changes behind its address
    changed = search(f"{model}:decide", **settings)
    assert changed.search.reused == 0 and changed.search.calls <= 2000
    assert all(210 < witness.a["income"] <= 300 for witness in changed.witnesses)


def test_a_crashed_search_resumes_from_the_cache_which_is_then_cleared(tmp_path):
    model, outage = tmp_path / "lender.py", tmp_path / "outage"
    model.write_text(
        f"{LENDER}\nimport os\nsent = []\n"
        "def flaky(frame):\n"
        "    sent.append(len(frame))\n"
        f"    assert len(sent) < 4 or not os.path.exists({str(outage)!r})\n"
        "    return old(frame)\n"
    )
    outage.touch()
    with pytest.raises(InputError, match="AssertionError"):
        search(f"{model}:flaky", calls=400)
    outage.unlink()
    assert search(f"{model}:flaky", calls=400, resume=True).search.reused > 90
    assert "started afresh" in str(search(f"{model}:flaky", calls=400, resume=True))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "temis"}, "Did you mean 'themis'"),
        ({"calls": -1}, "`calls` must be"),
        ({"tests": 2.5}, "`tests` must be"),
        ({"seconds": -1}, "seconds must be"),
        ({"words": {"lists": {"sex": ["he", "she"]}}}, "takes no `schema`"),
    ],
)
def test_bad_arguments_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        search(**settings)


AWKWARD = ["=1+1", " +2", "-x", "@SUM(A1)", "\t=3", "＝4", "'''\"\"\"\n$model", "<b>{{ 7 }}</b>"]


@pytest.fixture(scope="module")
def awkward():
    schema = {
        "features": [
            {"name": "=job", "type": "category", "values": AWKWARD},
            {"name": "kind", "type": "integer", "min": -3, "max": -3},
            {"name": "sex", "type": "category", "values": ["<f>", "m"]},
        ]
    }
    model = lambda frame: np.where(frame.sex == "m", "=yes", "no")  # noqa: E731
    return butfor.search(model, protected="sex", schema=schema, strategy="themis")


def test_no_cell_of_the_table_can_become_a_formula(awkward):
    header, *lines = csv.reader(io.StringIO(awkward.to_csv()), quoting=csv.QUOTE_NONNUMERIC)
    assert len(set(header)) == len(header)
    assert len(lines) == 2 * len(AWKWARD)
    cells = {line[header.index("'=job")] for line in lines}
    assert cells == {f"'{text}" for text in AWKWARD[:6]} | set(AWKWARD[6:])
    assert {line[header.index("decision")] for line in lines} == {"'=yes", "no"}
    assert {line[header.index("kind")] for line in lines} == {-3}  # a number stays a number


def test_text_stays_text_in_the_tests_and_on_the_page(awkward, monkeypatch):
    monkeypatch.delenv("BUTFOR_MODEL", raising=False)
    names = {}
    exec(awkward.to_pytest(AWKWARD[6]), names)
    assert names["MODEL"] == AWKWARD[6]
    assert {a["=job"] for a, _ in names["PAIRS"]} == set(AWKWARD)
    page = awkward.to_html()
    assert "&lt;b&gt;{{ 7 }}&lt;/b&gt;" in page
    assert "<f>" not in page


def test_the_command_writes_tests_that_fail_on_the_old_model_and_pass_on_the_new(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lender.py").write_text(LENDER)
    TABLE.to_csv("people.csv", index=False)
    run = cli(
        *("search", "lender.py:old", "--protected", "sex", "--data", "people.csv", "--json", "-"),
        *("--strategy", "sg", "--sg-samples", 50, "--tests", 60),
        *("--csv", "found.csv", "--pytest", "test_guard.py", "--html", "report.html"),
    )
    result = json.loads(run.out)
    found = result["search"]["found"]
    assert (run.status, result["verdict"], result["search"]["tests"]) == (0, "unfair", 60)
    assert len(pd.read_csv("found.csv")) == 2 * found == 2 * len(result["witnesses"])
    assert "sex: female → male turns denied into approved" in (tmp_path / "report.html").read_text()

    (tmp_path / "report.json").write_text(run.out)
    assert cli("verify", "report.json", "--trust", "--seconds", 1).status == 0
    result["witnesses"][0]["b"]["income"] = 0
    del result["checksums"]["witnesses"]
    (tmp_path / "report.json").write_text(json.dumps(result))
    forged = cli("verify", "report.json", "--trust", "--seconds", 1)
    assert forged.status == 1
    assert "witness 1 " in forged.out

    guard = "import os, pytest\nfor name in ('old', 'new'):\n" + (
        "    import sys; sys.modules.pop('test_guard', None)\n"
        "    pytest.main(['-q', '--tb=no', '-r', 'N', 'test_guard.py'])\n"
        "    os.environ['BUTFOR_MODEL'] = 'lender.py:new'\n"
    )
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    out = subprocess.run([sys.executable, "-c", guard], capture_output=True, text=True).stdout
    assert out.index(f"{found} failed") < out.index(f"{found} passed")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--sg-lazy",), "need --strategy sg"),
        (("--csv", "people.csv"), "also an input"),
        (("--pytest", "lender.py"), "also an input"),
        (("--csv", "a", "--json", "a"), "another output"),
    ],
)
def test_the_command_refuses_before_any_call(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    run = cli("search", "lender.py:old", "--protected", "sex", "--data", "people.csv", *arguments)
    assert run.status == 2
    assert message in run.err


def _number(name, low, high, kind="integer", **more):
    return {"name": name, "type": kind, "min": low, "max": high, **more}


SEX = FEATURES[-1]
ODD_DOMAINS = {
    "nothing but the protected feature": ([SEX], "sex", lambda f: f.sex == "male"),
    "a real protected feature": (
        [_number("x", 0, 1, "real"), _number("p", -1, 1, "real", missing=True)],
        "p",
        lambda f: f.x + f.p.fillna(5) / 10 > 0.5,
    ),
    "vast ranges": (
        [_number("x", -(2**52), 2**52), _number("y", -1e30, 1e30, "real"), SEX],
        "sex",
        lambda f: f.x / 2**52 + f.y / 1e30 + (f.sex == "male") / 2 > 0,
    ),
    "constant and missing features": (
        [
            _number("x", 0, 9, missing=True),
            _number("y", 2.5, 2.5, "real"),
            _number("z", 0, 99),
            SEX,
        ],
        "sex",
        lambda f: f.x.isna() & (f.sex == "male"),
    ),
    "many features and values": (
        [
            *(_number(f"x{i}", 0, 5) for i in range(120)),
            SEX,
            {"name": "town", "type": "category", "values": list(range(900))},
        ],
        "sex",
        lambda f: f.x0 + 2 * (f.sex == "male") > 4,
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("strategy", ["auto", butfor.SG(samples=20)], ids=["auto", "sg"])
@pytest.mark.parametrize("domain", ODD_DOMAINS)
@pytest.mark.crossed
def test_odd_domains_are_searched_within_their_bounds(domain, strategy):
    features, protected, model = ODD_DOMAINS[domain]
    schema = Schema(features=features)
    table = schema.to_frame(sampling.uniform(schema, 20, np.random.default_rng(0)))
    result = search(
        model, protected=protected, schema=schema, data=table, strategy=strategy, calls=900
    )
    rows = np.array([schema.row(each) for w in result.witnesses for each in (w.a, w.b)])
    decisions = model(schema.to_frame(rows)).to_numpy().reshape(-1, 2)
    assert (decisions[:, 0] != decisions[:, 1]).all()
    assert str(result).startswith("Unfair")
