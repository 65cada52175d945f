import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.scenario import simulate

# A killed process's coroutines are dropped where they stood.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::RuntimeWarning")


@pytest.mark.parametrize("seed", range(150))
def test_the_guarantees_hold(seed):
    assert simulate(seed)


def test_a_seed_replays_exactly_in_another_process():
    program = "from tests.simulation.scenario import simulate; print(*map(simulate, range(8)))"
    replay = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", program],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    digests = [simulate(seed) for seed in range(8)]
    assert replay.stdout.split() == digests
    assert len(set(digests)) == 8
