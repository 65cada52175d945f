import pytest

from drumbeat.admin import Admin
from drumbeat.testing import harness
from tests.admin import hotel as example


@pytest.fixture
def hotel():
    return example.make()


@pytest.fixture
def h(hotel):
    with harness(hotel.jobs, start=example.START) as running:
        yield running


@pytest.fixture
def busy(hotel, h):
    return example.make_busy(hotel, h)


@pytest.fixture
def admin(hotel, h):
    return Admin(hotel.jobs, "ada")
