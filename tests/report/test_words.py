import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor._core.report import words


@given(st.floats(1e-12, 1))
def test_certified_bounds_are_rounded_outward(share):
    low, high = (float(words.percent(share, way)[:-1]) / 100 for way in ("down", "up"))
    assert low <= share * (1 + 1e-15) and share * (1 - 1e-15) <= high <= low * 1.011


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (1, "100%"), (0.99999, "over 99.9%"), (4e-6, "0.0004%")]
)
def test_only_none_reads_as_none_and_only_all_as_all(share, text):
    assert words.percent(share) == text
