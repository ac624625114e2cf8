"""Relations, the space of their pairs, and conditions as linear requirements."""

import re

import numpy as np
import pytest

from butfor._core.errors import InputError
from butfor._core.space.boxes import Boxes
from butfor._core.space.condition import Condition
from butfor._core.space.pairs import PairSpace
from butfor._core.space.relation import Relation
from butfor._core.space.requirements import All, AtLeast, Some, Within, narrowed, requirements
from butfor._core.space.schema import Feature, Link, Schema
from butfor._core.space.variants import Variants

SCHEMA = Schema(
    features=(
        Feature(name="sex", type="category", values=("f", "m")),
        Feature(name="role", type="category", values=("wife", "husband", "child")),
        Feature(name="month", type="integer", min=0, max=9000, missing=True),
        Feature(name="pay", type="real", min=-5, max=5, missing=True),
    ),
    links=(Link(feature="role", follows="sex", values=({"f": "wife", "m": "husband"},)),),
)
VARIANTS = Variants.of(SCHEMA, "sex", "not month > 24")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": "month"}, "a distance of zero or more"),
        ({"epsilon": "month=-1"}, "a distance of zero or more"),
        ({"epsilon": {"pay": float("nan")}}, "a distance of zero or more"),
        ({"epsilon": "mnth=1"}, "Did you mean 'month'?"),
        ({"epsilon": "month=0.5"}, "cannot move by 0.5"),
        ({"epsilon": "role=1"}, "already changes"),
        ({"one_way": "month > 3"}, "protected features alone"),
        ({"one_way": "sex == 'f' or sex == 'm'"}, "true of everybody"),
    ],
)
def test_a_relation_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Relation.of(VARIANTS, **options)


@pytest.mark.parametrize(
    ("options", "a", "b", "related"),
    [
        ({}, (0, 0, 5, 1), (1, 1, 5, 1), True),
        ({}, (0, 2, np.nan, 1), (1, 2, np.nan, 1), True),
        ({}, (0, 0, 5, 1), (1, 0, 5, 1), False),  # the link was not followed
        ({}, (0, 0, 5, 1), (0, 0, 5, 1), False),
        ({}, (0, 0, 5, 1), (1, 1, 6, 1), False),
        ({}, (0, 0, 25, 1), (1, 1, 25, 1), False),
        ({}, (0, 0, 5, 6), (1, 1, 5, 6), False),
        ({"epsilon": "month=2"}, (0, 0, 5, 1), (1, 1, 7, 1), True),
        ({"epsilon": "month=2"}, (0, 0, 5, 1), (1, 1, 8, 1), False),
        ({"epsilon": "month=2"}, (0, 0, 24, 1), (1, 1, 25, 1), False),
        ({"epsilon": "month=2"}, (0, 0, 5, 1), (0, 0, 6, 1), False),
        ({"epsilon": "month=2"}, (0, 0, 5, 1), (1, 1, np.nan, 1), False),
        ({"one_way": "sex == 'm'"}, (0, 0, 5, 1), (1, 1, 5, 1), True),
        ({"one_way": "sex == 'm'"}, (1, 1, 5, 1), (0, 0, 5, 1), False),
    ],
)
def test_which_rows_are_a_pair(options, a, b, related):
    pairs = PairSpace(Relation.of(VARIANTS, **options))
    assert pairs.relates(np.array(a, float), np.array(b, float)) == related


def test_rounding_never_takes_a_relative_past_epsilon():
    relation = Relation.of(VARIANTS, epsilon="pay=0.1")
    rows = np.zeros((500, 4))
    rows[:, 3] = np.random.default_rng(0).uniform(-4, 4, len(rows))
    moved = np.abs(relation.expand(rows)[..., 3] - rows[:, 3, None, None])
    assert 0.1 - 1e-12 < moved.max() <= 0.1


def meets(required, rows):
    match required:
        case All(parts):
            return np.all([np.ones(len(rows), bool), *(meets(p, rows) for p in parts)], axis=0)
        case Some(parts):
            return np.any([np.zeros(len(rows), bool), *(meets(p, rows) for p in parts)], axis=0)
        case AtLeast(weights, bound):
            return np.nan_to_num(rows) @ weights >= bound
        case Within(feature, intervals, missing):
            codes = rows[:, [feature]]
            inside = ((intervals[:, 0] <= codes) & (codes <= intervals[:, 1])).any(axis=1)
            return inside | (np.isnan(codes[:, 0]) & missing)


@pytest.mark.parametrize(
    "text",
    [
        "month < 3.5 and pay > 1",
        "not (month <= 3 or 1 <= pay)",
        "month != 4 and pay != 1",
        "month == 2.5 or role in ['wife', 'child']",
        "2 * month - 3 < month + 1 or missing(pay)",
        "not month - 1 >= pay / 4 + 0.1",
        "(pay + 0.3 > -month) and sex == 'f'",
    ],
)
def test_requirements_hold_where_a_linear_condition_does(text):
    condition, box = Condition.of(SCHEMA, text, "test"), Boxes.domain(SCHEMA)
    values = [0, 1], [0, 1, 2], [*range(7), np.nan], [-5, 0, 1, np.nextafter(1, 2), 5, np.nan]
    rows = np.array(np.meshgrid(*values)).reshape(4, -1).T
    expected = condition.holds(rows)
    np.testing.assert_array_equal(meets(All(requirements([condition], box)), rows), expected)
    assert narrowed(box, [condition]).contains(rows[expected]).all()
