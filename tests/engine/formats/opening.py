"""Opening a fixture on the harness."""

import json
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from drumbeat.testing import harness
from tests.engine.formats.app import make

FIXTURES = sorted(Path(__file__).parent.glob("format-*.json"))


def read(path):
    return json.loads(path.read_text())


@contextmanager
def opened(fixture):
    stored = make()
    with harness(stored.app, start=datetime.fromisoformat(fixture["now"])) as h:
        h.engine.random.seed(0)
        h.storage.load(fixture["storage"])
        h.outage(5)  # The engine forgets what it read of the empty account.
        yield stored, h
