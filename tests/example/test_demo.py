import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(*arguments):
    # The demo must use its own Azurite, whatever the settings say.
    environment = os.environ | {"AzureWebJobsStorage": "not a connection string", "COLUMNS": "120"}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_demo_runs_and_its_totals_are_right():
    done = python("-m", "functions.demo")
    assert (done.returncode, done.stderr) == (0, "")
    for shown in ("drumbeat_example_tick", "1200/1200", "300 were duplicates", "refused", "accepted", "Total"):
        assert shown in done.stdout


def test_the_demo_fails_if_a_total_is_wrong():
    done = python(
        "-c",
        "from functions import demo, hotel, sites;"
        "hotel.ROOMS, right = range(4), sites.SiteMetrics;"
        "sites.SiteMetrics = lambda **fields: right(**fields | {'total_cents': 1});"
        "raise SystemExit(demo.main())",
    )
    assert done.returncode == 1
    assert "Cents in the table" in done.stderr
