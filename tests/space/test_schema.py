import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor import InputError
from butfor._core.space.condition import Condition
from butfor._core.space.groups import Partition
from butfor._core.space.links import find_links
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.schema_file import read_schema
from butfor._core.space.variants import Variants

TEXT = """
features = [
  { name = "sex", type = "category", values = ["f", "m"] },
  { name = "age", type = "integer", min = 20, max = 23, missing = true },
  { name = "role", type = "category", values = ["wife", "single", "husband"] },
]
links = [{ feature = "role", follows = "sex", values = [{ f = "wife", m = "husband" }] }]

[decision]
classes = ["no", "yes"]
favorable = "yes"
"""


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "s.toml").write_text(text, encoding)
        return read_schema(tmp_path / "s.toml")

    return from_text


def test_a_schema_typed_in_another_way_means_the_same(read):
    assert read(TEXT, "utf-16") == read(TEXT)
    assert read(f"```toml\nformat =\xa0'1'\n{TEXT}```\n") == read(TEXT)
    assert read(TEXT.replace("type", "Type").replace('e = "yes"', 'e = "YES"')) == read(TEXT)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("min = 20", "mni = 20", "item 2, mni: unknown key. Did you mean 'min'?"),
        ("min = 20", "min = 30", "has min 30 above max 23"),
        ("min = 20", "min = 20.5", "needs whole numbers"),
        ('"single"', '"wife"', "repeats 'wife'"),
        ('name = "role"', 'name = "age"', "more than one feature or column is named 'age'"),
        (', m = "husband"', "", "needs every value of 'sex'"),
        ('e = "yes"', 'e = "maybe"', "favorable 'maybe' is not one of"),
        ("links =", "format = 2\nlinks =", "needs a newer butfor"),
        ("links =", 'constraints = ["agee > 1"]\nlinks =', "Did you mean 'age'?"),
        ("links =", "links", "line 7"),
        ("links =", "deep = " + "[" * 5_000, "s.toml"),
    ],
)
def test_a_bad_schema_is_refused_with_the_place_and_cause(read, old, new, cause):
    with pytest.raises(InputError, match=r"s\.toml") as refusal:
        read(TEXT.replace(old, new))
    assert cause in str(refusal.value)


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"])), min_size=1, unique=True))
def test_any_text_survives_being_written(values):
    import tomllib

    schema = Schema(features=[Feature(name="a", type="category", values=values)])
    assert read_schema(tomllib.loads(schema.to_toml())) == schema


def test_a_link_changes_with_its_protected_feature(read):
    variants = Variants.of(read(TEXT), "sex")
    expanded = variants.expand(np.array([[1.0, 20, 2], [0, 21, 1]]))
    assert expanded.tolist() == [[[0, 20, 0], [1, 20, 2]], [[0, 21, 1], [1, 21, 1]]]


def test_each_row_is_found_among_its_variants_unless_it_is_against_a_link(read):
    variants = Variants.of(read(TEXT), "age,sex")
    rows = np.array(list(itertools.product([0, 1], [20, 21, 22, 23, np.nan], [0, 1, 2])))
    for row, expanded, at in zip(rows, variants.expand(rows), variants.position(rows), strict=True):
        same = [i for i, v in enumerate(expanded) if np.array_equal(v, row, equal_nan=True)]
        assert same == ([] if at < 0 else [at])


@pytest.mark.parametrize(
    "text",
    [
        "20 < age <= 22 and sex == 'f'",
        "role in ['wife', 'husband'] or not age % 2",
        "(age if sex != 'm' else -age) // 3 > min(age, 6)",
        "abs(age - 21.5) ** 2 < 1 and role not in ('single',)",
    ],
)
def test_a_condition_means_what_python_means(read, text):
    schema = read(TEXT)
    rows = np.array(list(itertools.product([0, 1], range(20, 24), [0, 1, 2])), float)
    expected = [bool(eval(text, {}, schema.individual(row))) for row in rows]
    assert Condition.of(schema, text, "where").holds(rows).tolist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("age = 3", "Equality is written =="),
        ("sex == 'x'", "sex has no value 'x'"),
        ("sex > 0", "is a category"),
        ("open('f')", "no function 'open'"),
        ("[age for age in age]", "is not allowed here"),
        ("-" * 5_000 + "age", "nested"),
    ],
)
def test_a_bad_condition_is_refused(read, text, cause):
    with pytest.raises(InputError, match="where") as refusal:
        Condition.of(read(TEXT), text, "where")
    assert cause in str(refusal.value)


def test_bands_are_named_for_the_values_that_they_hold():
    age = Feature(name="age", type="integer", min=0, max=99, bands=(25, 40), missing=True)
    partition = Partition.of(age, np.empty(0))
    groups = partition.group(np.array([24, 25, 39, 40, np.nan]))
    names = ["under 25", "25 to 39", "25 to 39", "40 and over", "missing"]
    assert [partition.names[group] for group in groups] == names


def test_a_number_that_is_mostly_zero_still_has_two_groups():
    gain = Feature(name="gain", type="real", min=0, max=99)
    assert Partition.of(gain, np.array([0.0] * 98 + [5, 9])).cuts.tolist() == [5]


def test_links_are_found_where_values_keep_to_one_group_and_only_there(read):
    declared = read(TEXT)
    schema = declared.model_copy(update={"links": ()})
    random = np.random.default_rng(0)
    sex = random.integers(2, size=600)
    rows = np.column_stack([sex, np.full(600, 20), np.where(random.random(600) < 0.5, 2 * sex, 1)])
    rows[0] = (0, 20, 2)  # a slip
    assert find_links(schema, rows, [0]) == list(declared.links)
    assert find_links(declared, rows, [0]) == []
    rows[:, 2] = random.permutation(rows[:, 2])
    assert find_links(schema, rows, [0]) == []
