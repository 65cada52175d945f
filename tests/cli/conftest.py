import json
import os
import sys
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from drumbeat.cli import main
from drumbeat.testing import harness
from tests.cli import shop
from tests.hosts.processes import ROOT


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """Commands copy settings into the environment and the folder onto the path."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().startswith(("azurewebjobs", "azurefunctions", "drumbeat_", "no_color"))
    }
    saved = dict(os.environ)
    os.environ.clear()
    os.environ.update(environment, DRUMBEAT_APP="tests.cli.shop:jobs", PYTHONPATH=str(ROOT))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    yield
    os.environ.clear()
    os.environ.update(saved)


@pytest.fixture
def h():
    with harness(shop.jobs, start=datetime(2030, 1, 1, tzinfo=UTC)) as running:
        yield running


@pytest.fixture
def drumbeat(monkeypatch, capsys):
    """Runs a command in this process, and checks its exit code."""

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["drumbeat", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        ran = Ran(ended.value.code, *capsys.readouterr())
        assert ran.code == code, ran
        return ran

    return run
