import secrets

import pytest

from drumbeat.runner.azurite import Azurite


@pytest.fixture(scope="session")
def azurite():
    """One in-memory Azurite for each test process."""
    with Azurite(data=None) as running:
        yield running


@pytest.fixture
def azure_env(azurite, monkeypatch):
    """Points the settings at Azurite, in a namespace of this test's own. Gives that namespace."""
    namespace = f"t{secrets.token_hex(6)}"
    monkeypatch.setenv("AzureWebJobsStorage", azurite.connection_string)
    monkeypatch.setenv("DRUMBEAT_NAMESPACE", namespace)
    monkeypatch.delenv("DRUMBEAT_MODE", raising=False)
    return namespace
