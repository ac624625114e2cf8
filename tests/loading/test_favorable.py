import pytest

from butfor._core.loading.favorable import favorable_by_name


@pytest.mark.parametrize("label", ["readmitted", "high_cost", "charged_off", "violent_recid"])
def test_one_is_not_taken_as_good_news_under_a_label_that_names_a_harm(label):
    assert favorable_by_name((0, 1), label) is None
    assert favorable_by_name((0, 1), "repaid") == 1
