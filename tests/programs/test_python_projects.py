"""Python as people write it, with libraries and packages, against CPython."""

import datetime
import json
import os
import runpy
from itertools import pairwise

import pytest

import butfor
from tests.programs.subjects import answers, question, verdicts, write

PRELUDE = """
import copy, dataclasses, itertools, json, math, operator, pathlib, random, re, statistics, time
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from enum import Enum
import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, ValidationError, field_validator

HERE = pathlib.Path(__file__).parent
RATES, WEIGHTS = {0: 3, 1: 5}, np.array([0.001, -2.0, 0.5])

@dataclasses.dataclass(frozen=True)
class Loan:
    amount: int
    months: int = 12

class Rule:
    def __init__(self, limit):
        self.__limit = limit
    def allows(self, x):
        return x <= self.__limit

class Strict(Rule):
    def __init__(self):
        super().__init__(30_000)
    def allows(self, x):
        return super().allows(2 * x)

class Person(BaseModel):
    income: float = Field(le=40_000)
    children: int = 2

    @field_validator("income")
    @classmethod
    def taxed(cls, value):
        return value * 0.75

class Housing(Enum):
    RENT = 1
    OWN = 2

def bands(top):
    for edge in range(7_000, 99_000, 7_000):
        if edge > top:
            return
        yield edge

def rate(x):
    try:
        return RATES[x // 20_000]
    except KeyError:
        return 9
    finally:
        x = None

def person(x):
    try:
        return Person(income=x).income > 9_000
    except ValidationError:
        return False

def tally(x):
    counts = defaultdict(int)
    counts["high" if x > 777 else "low"] += 2
    return counts["high"]

def tree(x, cut):
    if x <= cut:
        votes = [1.0, 0.0]
    else:
        votes = [0.25, 0.75]
    return votes

def forest(x):
    total = [0.0, 0.0]
    for cut in range(1_000, 41_000, 2_000):
        total = [sum(i) for i in zip(total, tree(x, cut))]
    return total[1] > total[0]

def limit():
    with open(HERE / "limits.json") as file:
        return json.load(file)["most"]
"""
# Each is what `f(x: int)` returns. Formulas prove these for x from 0 to 50,000.
FOLLOWED = {
    "pd.notnull": "pd.notnull(3) and x > 4_000",
    "timedelta": "x > timedelta(hours=3).total_seconds()",
    "json.loads": "x > json.loads('{\"most\": 4100}')['most']",
    "a file": "x > limit()",
    "np.log": "np.log(x + 1) > 9.3",
    "np.clip": "np.clip(x * 0.5, 100, 9_000) < 9_000",
    "np.dot": "np.dot(WEIGHTS, [x, 3, 1.5]) > 7",
    "arrays": "(np.array([x, 2.0, 3.0]) * WEIGHTS).sum() > 0",
    "no error from NumPy": "np.float64(1) / (x - 900) > 5",
    "round to hundreds": "round(x, -2) > 1_200",
    "float of a text": "float(f'{x / 7_000:.2f}') > 3.14",
    "except": "rate(x)",
    "mean": "statistics.mean([x, 10, 21]) > 5_000",
    "mean of floats": "statistics.mean([x / 3, 10.5]) > 5_000",
    "next": "next((edge for edge in (900, 20_000) if x < edge), -1)",
    "yield": "sum(bands(x)) > 40_000",
    "sorted": "sorted([('a', 9_000), ('b', x), ('c', 200)], key=lambda pair: -pair[1])[1][0]",
    "max": "max({'a': 700, 'b': x}.items(), key=operator.itemgetter(1))[0]",
    "replace": "dataclasses.replace(Loan(5), amount=x).amount // 30_000",
    "super": "Strict().allows(x)",
    "defaultdict": "tally(x)",
    "pydantic": "person(x)",
    "m2cgen": "forest(x)",
    "a small part is split": "Decimal(x // 10_000) / 3 > Decimal('0.7')",
    "dates are split": "(date(2024, 2, 27) + timedelta(days=min(x, 40))).month",
}
# These need a run for each value.
RUN = {
    "Decimal": "(Decimal(x) * Decimal('0.175')).quantize(Decimal(1), ROUND_HALF_UP) > 77",
    "date": "(date(2020, 1, 1) + timedelta(days=x)).year",
    "a text": "len(re.sub('0', '', str(x // 100)))",
}
UNREPEATABLE = {
    "random": "random.random() < 2",
    "NumPy's": "np.random.normal() < 99",
    "a generator of them": "np.random.default_rng().random() < 2",
    "a sample": "len(pd.Series([1, 2]).sample(1))",
    "the clock": "time.time() > 0",
    "today": "date.today().year > 2000",
    "pandas' clock": "pd.Timestamp.now().year > 2000",
    "by way of C": "next(iter(time.time, 0)) > 0",
    "at import": "YEAR > 2000",
    "kept by a function at import": "CUT < 2",
    "kept in a list at import": "DRAWN[0] < 2",
    "kept in a class at import": "Kept.cut < 2",
    "the standard library's clock": "len(email.utils.formatdate())",
    "in a thread": "concurrent.futures.ThreadPoolExecutor().submit(elsewhere).result() > 0",
}
AT_IMPORT = """
import concurrent.futures, email.utils
STARTED = datetime.now()
YEAR = STARTED.year
DRAWN = []
class Kept:
    cut = 0
def keep(value):
    global CUT
    CUT = Kept.cut = value
    DRAWN.append(value)
keep(random.random())
def elsewhere():
    return time.time()
"""
BODIES = FOLLOWED | RUN | UNREPEATABLE


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write(folder, "limits.json", '{"most": 4321}')
    rules = (f"def f{n}(x: int):\n    return {body}" for n, body in enumerate(BODIES.values()))
    path = write(folder, "rules.py", "\n".join([PRELUDE, AT_IMPORT, *rules]))
    return path, runpy.run_path(str(path))


def edges(project, name, top):
    """Ask for the boundaries up to `top`, and return the answer with the function itself."""
    (path, module), entry = project, f"f{list(BODIES).index(name)}"
    asked = question("boundary", vary="x", assume=f"0 <= x <= {top}")
    return answers(path, {"x": 7}, asked, entry=entry)[0], module[entry]


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("name", FOLLOWED)
def test_a_boundary_through_common_code_is_proved_by_formulas(project, name):
    found, real = edges(project, name, 50_000)
    assert (found.answer, found.proved, found.runs) == ("yes", True, 0), found.reason
    for region in found.regions:
        inside = [region.low, region.high, *range(region.low, region.high, 199)]
        assert {real(x) for x in inside} == {region.decision}
    assert [found.regions[0].low, *(x.high + 1 for x in found.regions)] == [
        0, *found.boundaries, 50_001
    ]  # fmt: skip


@pytest.mark.parametrize("name", RUN)
def test_a_range_that_formulas_cannot_follow_is_proved_by_running_all_of_it(project, name):
    found, real = edges(project, name, 600)
    expected = [x for x in range(1, 601) if real(x) != real(x - 1)]
    assert (found.answer, list(found.boundaries), found.runs) == ("yes", expected, 601)


def test_a_range_too_wide_to_run_is_bisected_and_not_called_proved(project):
    path, _ = project
    asked = question("boundary", vary="x", assume="0 <= x <= 10 ** 9")
    result = butfor.ask(path, asked, entry=f"f{len(FOLLOWED)}", facts={"x": 7})
    (found,) = result.answers
    line = path.read_text().split("ROUND_HALF_UP) >")[0].count("\n") + 1
    assert (found.answer, found.proved, found.boundaries) == ("unknown", False, (443,))
    assert found.reason.startswith(f"rules.py:{line}: ")
    assert "Not proved" in str(result) and "no proof" in result.to_html()
    checked = butfor.verify(result, trust=True)
    assert checked.status == 0 and "is not proved" in str(checked)
    low, high = found.regions
    for regions in (
        (low.model_copy(update={"high": 400}), high),
        (low.model_copy(update={"decision": True}), high),
    ):
        forged = result.model_copy(
            update={"answers": (found.model_copy(update={"regions": regions}),)}
        )
        assert butfor.verify(forged, trust=True).status == 1


def test_a_search_gives_a_round_witness_where_there_are_no_formulas(tmp_path):
    source = "from decimal import Decimal as D\ndef f(pay: D, n):\n    return pay / n > D('333.33')"
    never, some = answers(
        write(tmp_path, "pay.py", source), {"pay": 100.10, "n": 3},
        question("might", "result", "pay", "pay < 900"),
        question("might", "result", ["pay", "n"], "n >= 3"),
    )  # fmt: skip
    assert (never.answer, never.proved, never.runs > 100) == ("unknown", False, True)
    assert (some.answer, some.scenario, some.nearest) == ("yes", {"pay": 1000.0, "n": 3}, False)


@pytest.mark.parametrize("name", UNREPEATABLE)
def test_chance_and_the_clock_answer_neither_did_nor_would(project, name):
    asked = question("did", "result"), question("would", "result", "x", "0 <= x <= 3")
    for found in answers(project[0], {"x": 1}, *asked, entry=f"f{list(BODIES).index(name)}"):
        assert found.answer == "unknown" and "another run may differ" in found.reason


def test_a_number_that_another_module_drew_is_known_under_any_name(tmp_path):
    write(tmp_path, "lot.py", "import random\nCUT = random.random()\nTOP = 2")
    source = """
        from lot import CUT as DRAWN, TOP as MOST
        def renamed():
            return DRAWN < 2
        def local():
            from lot import CUT
            return CUT < 2
        def fixed():
            return MOST == 2
    """
    path, asked = write(tmp_path, "draw.py", source), question("did", "result")
    found = [answers(path, {}, asked, entry=entry)[0] for entry in ("renamed", "local", "fixed")]
    assert [(x.answer, x.proved) for x in found] == [("unknown", False)] * 2 + [("yes", True)]


def test_a_clock_that_is_not_read_costs_nothing(tmp_path):
    source = """
        import datetime, logging
        TODAY = datetime.date.today()
        def f(born, on=None):
            logging.getLogger("ages").warning("asked")
            return ((on or datetime.date.today()) - born).days >= 6575
        def g(born):
            return f(born, TODAY)
    """
    path, day = write(tmp_path, "age.py", source), datetime.date(2024, 3, 1)
    asked = question("boundary", vary="born", assume='"2006-01-01" <= born <= "2006-12-31"')
    last = max(
        d
        for n in range(365)
        if (day - (d := datetime.date(2006, 1, 1) + datetime.timedelta(n))).days >= 6575
    )
    for entry, name in (("f", "on"), ("g", "TODAY")):
        (found,) = answers(path, {"born": datetime.date(2006, 5, 5), name: day}, asked, entry=entry)
        assert (found.answer, found.regions[0].high) == ("yes", last.isoformat())


def test_a_library_call_with_an_effect_is_never_made_to_build_formulas(tmp_path):
    source = f"""
        import heapq, os, shutil
        def f(x: int):
            if x * x == 2:
                shutil.copy({str(tmp_path / "kept")!r}, {str(tmp_path / "made")!r})
                os.remove({str(tmp_path / "kept")!r})
            heap = [5]
            heapq.heappush(heap, 1)
            return heap[0] == 5
        def g(x: int):
            if x * x == 2:
                os.remove({str(tmp_path / "kept")!r})
    """
    path, kept = write(tmp_path, "effects.py", source), write(tmp_path, "kept", "")
    asked = question("might", "result", "x", "0 <= x <= 9")
    assert [verdicts(path, {}, asked, entry=entry) for entry in "fg"] == [["no"]] * 2
    assert kept.exists() and not (tmp_path / "made").exists()


def test_a_file_of_a_package_is_run_from_the_folder_of_its_case(tmp_path):
    for name, text in {
        "src/aid/__init__.py": "",
        "src/aid/data/__init__.py": "",
        "src/aid/data/limits.json": "[0, 900, 1200, 1500, 1800, 2100, 2400, 2700]",
        "src/aid/types.py": "import json\nBONUS = json.load(open('bonus.json'))",
        "src/aid/rules.py": """
            import json, pkgutil
            from .types import BONUS
            def eligible(size, income):
                limits = json.loads(pkgutil.get_data("aid.data", "limits.json"))
                return income <= limits[size] + BONUS
        """,
        "bonus.json": "50",
        "log.csv": "id,size,income\nA,2,1600\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(tmp_path, name, text)
    case = write(
        tmp_path, "case.toml", 'subject = "src/aid/rules.py"\nentry = "eligible"\nlog = "log.csv"'
    )
    asked = [
        question("boundary", vary="size", assume="1 <= size <= 7"),
        question("boundary", vary="income"),
    ]
    here, result = os.getcwd(), butfor.ask(case, asked, trust=True)  # noqa: PTH109
    assert (result.answers[0].answer, result.answers[0].boundaries) == ("yes", (4,))
    assert result.answers[1].boundaries == (1251,)
    assert {"bonus.json", "src/aid/data/limits.json"} <= result.cases[0].files.keys()
    assert butfor.verify(result, trust=True).status == 0 and os.getcwd() == here  # noqa: PTH109
    write(
        tmp_path,
        "src/aid/data/limits.json",
        json.dumps([0, 901, 1200, 1500, 1800, 2100, 2400, 2700]),
    )
    assert butfor.verify(result, trust=True).status == 1


def test_a_module_finds_a_file_beside_it(tmp_path):
    write(tmp_path, "most.txt", "12")
    path = write(tmp_path, "m.py", "MOST = int(open('most.txt').read())\nf = lambda x: x > MOST")
    assert answers(path, {"x": 1.0}, question("might", "result", "x"))[0].scenario == {"x": 12.01}


def test_arguments_reach_the_code_as_what_they_were(project, tmp_path):
    source = f"""{PRELUDE}
class Applicant(BaseModel):
    age: int = Field(ge=18, lt=130)
    homes: list[Housing]
    guarantor: Person | None = None

def typed(who: Applicant):
    return who.age > 20 and who.homes[0] is Housing.OWN and who.guarantor is None

def untyped(homes, extras, note):
    return Housing.OWN in homes and not extras and note is None
"""
    path, kinds = write(tmp_path, "people.py", source), project[1]["Housing"]
    facts = {"who": {"age": 30, "homes": ["OWN"], "guarantor": None}}
    (found,) = answers(path, facts, question("boundary", vary="who.age"), entry="typed")
    assert [(x.low, x.high) for x in found.regions] == [(18, 20), (21, 129)]
    for home in (kinds.OWN, "Housing.OWN", "OWN"):
        facts = {"homes": [home], "extras": [], "note": None}
        asked = question("did", "result"), question("would", "result", "homes")
        assert verdicts(path, facts, *asked, entry="untyped") == ["yes", "no"]


def status(age: int, state):
    if age < 0:
        return {"error": f"{age} is no age"}
    return {"approved": age >= 21 if state != "ZZ" else None}


def test_a_part_that_only_some_results_have_is_missing_from_the_others():
    asked = [
        question("would", "result.approved", "age", "age >= 21"),
        question("would", "result.approved", ["age", "state"], "age >= 21"),
        question("might", "missing(result.approved)", "age"),
        question("would", "result.approved", "state", "state in ['AK', 'WY']"),
    ]
    assert verdicts(status, {"age": 30, "state": "CA"}, *asked) == ["yes", "no", "yes", "yes"]
    with pytest.raises(butfor.InputError, match=r"no name 'result.aproved'.*result.approved"):
        verdicts(status, {"age": 30, "state": "CA"}, question("might", "result.aproved", "age"))


def test_a_few_scenarios_through_hard_arithmetic_are_proved():
    def grown(rate: float, years: int):
        total = 1.0
        for year in range(21):
            total = total * (1.0 + rate * (year < years)) * (rate + 0.99)
        return total

    rates, spans = (0.01, 0.02, 0.035, 0.05), (10, 21)
    values = sorted(grown(rate, years) for rate in rates for years in spans)
    gap = max(pairwise(values), key=lambda pair: pair[1] - pair[0])
    assume = f"rate in {list(rates)} and years in {list(spans)}"
    asked = question("might", f"{gap[0]} < result < {gap[1]}", ["rate", "years"], assume)
    assert verdicts(grown, {}, asked) == ["no"]
