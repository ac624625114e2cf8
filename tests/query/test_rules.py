"""`prove` on a rule in C or Python."""

from dataclasses import dataclass

import pytest

import butfor
from tests.programs.subjects import write

SCHEMA = """
    features = [
      { name = "sex", type = "category", values = ["female", "male"] },
      { name = "age", type = "integer", min = 18, max = 90 },
      { name = "income", type = "integer", min = 0, max = 1000000 },
      { name = "role", type = "category", values = ["wife", "husband", "single"] },
    ]
    [decision]
    classes = ["deny", "approve"]
    favorable = "approve"
"""
LINK = (
    '[[links]]\nfeature = "role"\nfollows = "sex"\nvalues = [{ female = "wife", male = "husband" }]'
)
RULES = """
    typedef enum { MALE, FEMALE } Sex;
    typedef enum { DENY, APPROVE } Decision;
    typedef struct { Sex sex; int age; float income; } Person;
    Decision needle(const Person *p) {
      return p->income > 5e5 || (p->sex == MALE && p->age == 41 && p->income == 77777);
    }
    int harmless(int sex, int age, int income) { return 2 * (income + age) + sex > 90001; }
    int risky(int sex, int age, int income) { return 9 / (income - 123456) > sex + 100; }
"""


pytestmark = pytest.mark.usefixtures("small_samples")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    return write(folder, "rules.c", RULES), write(folder, "schema.toml", SCHEMA)


def prove(rule, schema, protected="sex", **options):
    return butfor.prove(rule, protected=protected, schema=schema, seconds=6, **options)


def test_a_needle_in_c_is_found_and_replayed(files):
    result = prove(f"{files[0]}:needle", files[1])
    (witness,) = result.witnesses
    approved = witness.a if witness.decision_a == "approve" else witness.b
    assert (result.verdict, approved["sex"], approved["age"], approved["income"]) == (
        "unfair",
        "male",
        41,
        77777,
    )
    assert prove(f"{files[0]}:needle", files[1], where="age != 41").verdict == "fair"


def test_a_rule_that_reads_sex_to_no_effect_is_proved_fair_and_verified(files):
    result = prove(f"{files[0]}:harmless", files[1])
    assert (result.verdict, result.proof, result.rate.upper) == ("fair", "solver", 0)
    assert "fair was proved again (solver)" in [c.detail for c in butfor.verify(result).checks]


def test_a_rule_that_can_crash_is_not_called_fair(files):
    result = prove(f"{files[0]}:risky", files[1])
    assert result.verdict == "unknown"
    assert "'income': 123456" in result.obstacle and "rules.c:8" in result.obstacle


@dataclass
class Person:
    age: int
    income: int
    role: str


def pension(person: Person):
    bonus = 1 if person.age >= 62 or (person.role == "husband" and person.income == 1234) else 0
    return "approve" if person.income + 500_000 * bonus > 500_000 else "deny"


def test_python_rules_follow_links_epsilon_and_one_way_questions(files, tmp_path):
    linked = write(tmp_path, "linked.toml", SCHEMA + LINK)
    assert prove(pension, files[1]).verdict == "fair"
    assert {w.a["income"] for w in prove(pension, linked).witnesses} == {1234}
    assert prove(pension, files[1], epsilon="income=1").verdict == "unfair"
    assert prove(pension, files[1], "age", one_way="age >= 62").verdict == "fair"
    assert prove(pension, files[1], "age", one_way="age < 62").verdict == "unfair"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int f(int gender) { return 1; }", "takes gender, which is none of 'sex'"),
        ("int f(short income) { return 1; }", "income cannot be 1000000"),
        ("enum S { FEMALE, MAN }; int f(enum S sex) { return 1; }", "sex cannot be 'male'"),
    ],
)
def test_a_rule_that_does_not_fit_its_schema_is_refused(files, tmp_path, source, message):
    with pytest.raises(butfor.InputError, match=message):
        prove(f"{write(tmp_path, 'f.c', source)}:f", files[1])


WIDE = """
    #include <stdlib.h>
    #include <string.h>
    typedef struct { const char *sex; int income; } Form;
    static int bonus[2] = {0, 0}, beside[4] = {9};
    int wide(int sex, int income) { return sex && income * 100000UL > 5e9; }
    int named(const char *sex, int income) { return !strcmp(sex, "male") && income == 4321; }
    int field(const Form *form) { return form->sex[0] == 'f' && form->income == 4321; }
    int always(int sex) { return sex && rand() % 2; }
    int past(int sex, int income) { int *p = bonus; return p[sex + (income == 4321)]; }
    int unset(int sex, int income) { int x; if (!sex || income != 4321) x = 0; return x > 0; }
"""


@pytest.mark.parametrize(
    ("entry", "verdict", "cause"),
    [
        ("wide", "unfair", None),
        ("named", "unfair", None),
        ("field", "unfair", None),
        ("always", "unknown", "rand"),
        ("past", "unknown", "outside its object"),
        ("unset", "unknown", "never set"),
    ],
)
def test_a_rule_is_not_fair_by_the_luck_of_one_build(files, tmp_path, entry, verdict, cause):
    result = prove(f"{write(files[0].parent, 'wide.c', WIDE)}:{entry}", files[1])
    assert result.verdict == verdict
    assert cause is None or cause in result.obstacle


def test_a_category_of_letters_reaches_c_as_its_letters(files, tmp_path):
    rule = write(tmp_path, "f.c", "int f(char sex) { return sex == 'M'; }")
    letters = write(tmp_path, "s.toml", SCHEMA.replace('"female", "male"', '"F", "M"'))
    assert prove(f"{rule}:f", letters).verdict == "unfair"
    with pytest.raises(butfor.InputError, match="each value must be one letter"):
        prove(f"{rule}:f", files[1])


def twice(sex: str, income: int):
    pairs = zip([1, 2], [income, 0], strict=True)
    return sum(a * b for a, b in pairs) == 4321 and (len(list(pairs)) > 0 or sex == "male")


def test_a_rule_that_reads_an_iterator_twice_is_judged_as_cpython_runs_it(files):
    assert {witness.a["income"] for witness in prove(twice, files[1]).witnesses} == {4321}
