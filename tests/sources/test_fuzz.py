from tests.sources.fuzzing import PARSERS, run_with_bounds_checks


def test_no_edit_of_a_body_crashes_a_parser_or_makes_it_read_out_of_bounds():
    assert run_with_bounds_checks(timeout=900).count("passed") == len(PARSERS)
