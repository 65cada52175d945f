from datetime import UTC, datetime

import pytest

from drumbeat import App
from drumbeat.testing import harness


@pytest.fixture
def jobs():
    return App("test")


@pytest.fixture
def h(jobs):
    with harness(jobs, start=datetime(2027, 1, 4, tzinfo=UTC)) as running:
        yield running
