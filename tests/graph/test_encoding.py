import numpy as np
import pytest

from butfor._core.errors import UnsupportedError
from butfor._core.graph.columnwise import Arithmetic, Bin, Cast, Concatenate, Impute, Lookup, Select
from butfor._core.graph.dense import Dense
from butfor._core.graph.encoding import Encoding, encodings, stretches
from butfor._core.graph.graph import Builder
from butfor._core.space.schema import Feature

SINGLE = Cast(np.dtype(np.float32))
BINNED = Encoding(0, (Bin(np.array([2.5, 7])), Lookup(np.array([[1.0], [0], [1], [5]]))))


def test_each_column_of_the_prefix_is_the_graphs_own():
    builder = Builder((3,))
    numbers = builder.add(Select((2, 0)), 0, "numbers")
    numbers = builder.add(Impute(np.array([0.1, 0.7])), builder.add(SINGLE, numbers, ""), "")
    numbers = builder.add(Arithmetic("divide", np.array([3.0, -7.0])), numbers, "")
    levels = builder.add(Lookup(np.eye(4)), builder.add(Select((1,)), 0, ""), "")
    joined = builder.add(Concatenate(), [levels, numbers], "")
    scaled = builder.add(Arithmetic("multiply", np.array([1.1])), joined, "")
    graph = builder.finish(builder.add(Dense(np.ones((6, 1)), np.zeros(1)), scaled, ""))
    rows = np.random.default_rng(0).choice([0, 1, 2, np.nan], (50, 3)) * [0.37, 1, 0.11]
    prefix, values = encodings(graph), graph.trace(rows)
    assert set(prefix) == set(range(scaled + 1))
    for position, columns in prefix.items():
        found = np.column_stack([column(rows[:, column.feature]) for column in columns])
        np.testing.assert_array_equal(found, values[position], strict=True)


def test_an_integer_is_cut_wherever_a_column_changes_side():
    falling = Encoding(0, (Arithmetic("multiply", np.array([-0.5])),))
    feature = Feature(name="x", type="integer", min=-10, max=20)
    edges = {falling: np.array([-99, -6, 2.2]), BINNED: np.empty(0)}
    assert stretches(feature, edges).tolist() == [-10, -4, 3, 7, 12]


@pytest.mark.parametrize("edge", [-0.3, 0, 0.5])
def test_a_real_is_cut_at_the_very_float_that_rounds_past_the_edge(edge):
    feature = Feature(name="x", type="real", min=-1e30, max=1e30)
    _, cut = stretches(feature, {Encoding(0, (SINGLE,)): np.array([edge])})
    assert float(np.float32(np.nextafter(cut, -np.inf))) <= edge < float(np.float32(cut))


def test_an_encoding_that_overflows_is_not_cut():
    feature = Feature(name="x", type="real", min=0, max=1e100)
    with pytest.raises(UnsupportedError, match="overflows"):
        stretches(feature, {Encoding(0, (SINGLE,)): np.array([1.0])})
