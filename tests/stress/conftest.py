import os

import pytest


@pytest.fixture
def scale():
    """The share of its full size at which each stress test runs."""
    return float(os.environ.get("STRESS_SCALE", "1"))
