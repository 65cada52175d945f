import pytest

from drumbeat import App
from drumbeat.testing import harness


@pytest.fixture
def jobs():
    return App("telemetry")


@pytest.fixture
def h(jobs):
    with harness(jobs) as running:
        yield running
