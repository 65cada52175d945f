import os

import pytest

from tests.hosts.processes import Project


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """No setting of the developer's reaches these tests, and none of theirs is left behind."""
    before = dict(os.environ)
    for name in before:
        if name.lower().startswith(("azurewebjobs", "azurefunctions", "azure_functions", "drumbeat_")):
            del os.environ[name]
    monkeypatch.chdir(tmp_path)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()
