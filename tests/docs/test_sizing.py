from benchmarks import sizing


def test_the_sizing_table_follows_from_the_costs():
    assert sizing.table() in sizing.PAGE.read_text(), "run python -m benchmarks.sizing"
