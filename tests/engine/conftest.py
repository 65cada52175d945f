import pytest

from drumbeat import App
from drumbeat.testing import harness
from tests.engine.support import START


@pytest.fixture
def jobs():
    return App("test")


@pytest.fixture
def h(jobs):
    with harness(jobs, start=START) as running:
        running.engine.random.seed(0)
        yield running


@pytest.fixture
def double(jobs):
    """A job that lists its runs in `double.runs`."""

    @jobs.job
    def double(n: int) -> int:
        double.runs.append(n)
        return 2 * n

    double.runs = []
    return double
