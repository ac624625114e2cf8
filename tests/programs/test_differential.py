"""Longer runs of the same: `python -m benchmarks.ask differential`."""

from tests.programs.differential import compare
from tests.programs.generated import compare_c, compare_python
from tests.programs.subjects import needs_x86_linux


def test_formulas_of_random_programs_equal_the_native_program(tmp_path):
    counts = compare(tmp_path, range(8), trials=25)
    assert counts["equal"] > 150
    assert counts["solved"] > 5


def test_no_answer_about_generated_python_differs_from_cpython(tmp_path):
    counts = compare_python(tmp_path, range(8))
    assert counts["points"] > 200
    assert counts["proved"] > 10


@needs_x86_linux
def test_no_answer_about_generated_c_differs_from_a_native_build(tmp_path):
    counts = compare_c(tmp_path, range(5))
    assert counts["proved"] > 5
    assert counts["unknown"]
