"""Argument and result types survive using(), call(), .aio, then= and producers."""

import re
import subprocess
import sys
from pathlib import Path

PLANTED = Path(__file__).with_name("planted_mistakes.py")


def test_mypy_reports_each_planted_mistake_and_nothing_else(pytestconfig):
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", PLANTED]
    output = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False).stdout
    reported = {int(line) for line in re.findall(r"planted_mistakes\.py:(\d+): error", output)}
    planted = {number for number, line in enumerate(PLANTED.read_text().splitlines(), 1) if line.endswith("# wrong")}
    assert planted and reported == planted, output
