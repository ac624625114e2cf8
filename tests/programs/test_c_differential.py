from tests.programs.differential import compare


def test_formulas_of_random_programs_equal_the_native_program(tmp_path):
    counts = compare(tmp_path, range(8), trials=25)
    assert counts["equal"] > 150
    assert counts["solved"] > 5
