import pytest

from drumbeat.dashboard import dashboard
from tests.admin.conftest import busy, h, hotel  # noqa: F401
from tests.dashboard.serving import READ_TOKEN, TOKEN, client_of


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DRUMBEAT_DASHBOARD_TOKEN", raising=False)
    monkeypatch.delenv("DRUMBEAT_DASHBOARD_READ_TOKEN", raising=False)


@pytest.fixture
def tokens(no_settings, monkeypatch):
    monkeypatch.setenv("DRUMBEAT_DASHBOARD_TOKEN", TOKEN)
    monkeypatch.setenv("DRUMBEAT_DASHBOARD_READ_TOKEN", READ_TOKEN)


@pytest.fixture
def client(hotel, h, tokens):  # noqa: F811
    """Signed in with the right to act."""
    return client_of(dashboard(hotel.jobs), TOKEN)
