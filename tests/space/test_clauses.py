import numpy as np
import pytest

from butfor._core.space import sampling
from butfor._core.space.clauses import Clause, meet, uniform_within
from butfor._core.space.condition import Condition
from butfor._core.space.schema import Feature, Schema

SCHEMA = Schema(
    features=(
        Feature(name="month", type="integer", min=-5, max=60, missing=True),
        Feature(name="debt ratio", type="real", min=0, max=2),
        Feature(
            name="class", type="category", values=(" a", 'it\'s "b"', "`c`", "d"), missing=True
        ),
        Feature(name="owner", type="category", values=(False, True)),
    )
)


@pytest.mark.parametrize(
    ("index", "fields", "words"),
    [
        (0, {"start": 30.0, "stop": 49.0}, "month 30 to 48"),
        (0, {"start": -5.0, "stop": -1.0}, "month up to -2"),
        (0, {"start": -5.0, "stop": -4.0}, "month is -5"),
        (0, {"start": 12.0}, "month 12 or more"),
        (0, {"start": -5.0}, "month is not missing"),
        (0, {"start": 0.0, "stop": 0.0, "missing": True}, "month is missing"),
        (1, {"start": 0.25, "stop": 1.0}, "debt ratio 0.25 to under 1"),
        (1, {"start": 0.0, "stop": 0.3}, "debt ratio under 0.3"),
        (2, {"members": (1, 2)}, 'class is it\'s "b" or `c`'),
        (2, {"members": (0,), "missing": True}, "class is a or missing"),
        (2, {"members": (1, 2, 3)}, "class is not a or missing"),
        (2, {"members": (0, 1, 2), "missing": True}, "class is not d"),
        (3, {"members": (1,)}, "owner is True"),
    ],
)
def test_a_clause_means_the_same_in_words_as_an_expression_and_as_a_measure(index, fields, words):
    clause = Clause(index, SCHEMA.features[index], **fields)
    assert clause.words == words
    random = np.random.default_rng(0)
    rows = sampling.uniform(SCHEMA, 20_000, random)
    met = meet([clause], rows)
    condition = Condition.of(SCHEMA, f"{clause.expression} and month != 7", "rule")
    np.testing.assert_array_equal(condition.holds(rows), met & (rows[:, 0] != 7))
    drawn = uniform_within(SCHEMA, [clause]).draw(20_000, random)
    assert meet([clause], drawn).all()
    means = [np.nan_to_num(each[:, index], nan=-9).mean() for each in (drawn, rows[met])]
    assert means[0] == pytest.approx(means[1], rel=0.05, abs=0.05)
