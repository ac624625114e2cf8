import pytest

from tests.programs import large
from tests.programs.subjects import answers, question, write


def test_thirty_ifs_are_merged_and_not_walked(tmp_path):
    path = write(tmp_path, "ifs.c", large.thirty_ifs())
    bounded, top = answers(
        path,
        {"x": [0] * 30},
        question("would", "result <= 60", "x"),
        question("might", "result == 60", "x"),
    )
    assert (bounded.answer, bounded.paths) == ("yes", 2**30)
    assert list(top.scenario.values()) == list(range(1, 31))


@pytest.mark.parametrize("style", large.STYLES)
def test_a_tree_has_one_path_for_each_leaf_however_it_is_walked(tmp_path, style):
    nodes = large.tree(121)
    path = write(tmp_path, "tree.c", large.tree_source(nodes, style))
    needle, none = answers(
        path,
        {"x": [50] * 8},
        question("might", "result == 2", "x"),
        question("might", "result > 2", "x"),
    )
    assert large.classify(nodes, list(needle.scenario.values())) == 2
    assert none.answer == "no"
    assert 61 <= none.paths <= 2 * 61
