import os

import pytest


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    """Nothing that this machine has set can point a test at a real account, identity or proxy."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.upper().startswith(("AZURE", "DRUMBEAT_", "IDENTITY_", "MSI_")) or "_PROXY" in name.upper():
            monkeypatch.delenv(name)
