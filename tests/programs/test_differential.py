"""Longer runs of the same: `python -m benchmarks.ask differential`."""

from tests.programs.differential import compare
from tests.programs.generated import compare_c, compare_python
from tests.programs.subjects import needs_x86_linux


def test_formulas_of_random_programs_equal_the_native_program(tmp_path):
    counts = compare(tmp_path, range(3), trials=20)
    assert counts["equal"] > 40
    assert counts["solved"] > 1


def test_no_answer_about_generated_python_differs_from_cpython(tmp_path):
    counts = compare_python(tmp_path, range(14), asked=(0, 1, 5))
    assert counts["points"] > 600
    assert counts["proved"] > 6


@needs_x86_linux
def test_no_answer_about_generated_c_differs_from_a_native_build(tmp_path):
    counts = compare_c(tmp_path, range(2)) + compare_c(tmp_path, [2, 3], old=True)
    assert counts["proved"] > 5
    assert counts["unknown"]
