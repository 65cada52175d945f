"""Append-only files, one for each process, in which jobs record their runs and the havoc records its faults."""

import json
import os
import time
from functools import cache
from pathlib import Path

SETTING = "CHAOS_JOURNAL"


@cache
def _file():
    return os.open(Path(os.environ[SETTING], f"{os.getpid()}.jsonl"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def write(event, **facts):
    """Unbuffered, so that a SIGKILL loses nothing."""
    os.write(_file(), json.dumps({"event": event, "time": time.time(), "pid": os.getpid(), **facts}).encode() + b"\n")


def read(folder):
    # What follows a file's last newline is a write that a kill cut short.
    lines = (line for file in folder.glob("*.jsonl") for line in file.read_text().split("\n")[:-1])
    return sorted(map(json.loads, lines), key=lambda entry: entry["time"])
