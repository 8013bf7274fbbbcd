"""The stress tests, at a size that takes seconds."""

import pytest

from tests.stress.test_endurance import *  # noqa: F403
from tests.stress.test_full_disk import *  # noqa: F403
from tests.stress.test_kills import *  # noqa: F403
from tests.stress.test_overload import *  # noqa: F403
from tests.stress.test_restart import *  # noqa: F403


@pytest.fixture
def scale():
    return 0.01
