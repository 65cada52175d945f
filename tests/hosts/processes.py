"""Real `drumbeat` processes in a folder of their own."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]

APP = """
import os
import time
from pathlib import Path

from drumbeat import App
from drumbeat.azure import function_app

jobs = App("hosts")


def record(text):
    with open("ran.txt", "a", encoding="utf-8") as file:
        file.write(f"{text}\\n")


@jobs.job
def note(text: str) -> None:
    record(text)


@jobs.job(queue="mail")
def mail(text: str) -> None:
    record(text)


@jobs.job
def hold(number: int) -> None:
    record(f"{number} {os.getpid()}")
    while not Path("release").exists():
        time.sleep(0.01)


app = function_app(jobs)
"""


def until(condition, timeout=45):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "The condition was never met."
        time.sleep(0.02)
    return found


def is_running(pid):
    """An orphan that nobody reaps, as in a container, stays listed as a zombie."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


class Command(subprocess.Popen):
    def __init__(self, arguments, folder, output):
        self._output = output
        with output.open("wb") as file:
            super().__init__(
                [sys.executable, "-m", "drumbeat", *arguments],
                cwd=folder,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def said(self):
        return self._output.read_text(encoding="utf-8")

    def says(self, text, times=1):
        until(lambda: self.said.count(text) >= times or self.poll() is not None)
        assert self.said.count(text) >= times, self.said

    def ends(self, code=0):
        assert self.wait(45) == code, self.said
        assert "Traceback" not in self.said
        return self.said

    def signal_group(self, number):
        """As a terminal does."""
        os.killpg(self.pid, number)


class Project:
    def __init__(self, tmp_path):
        self.folder = tmp_path / "app"
        self.folder.mkdir()
        self._commands = []
        self.write("function_app.py", APP)

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    def start(self, *arguments):
        output = self.folder.parent / f"{len(self._commands)}.log"
        self._commands.append(Command(arguments, self.folder, output))
        return self._commands[-1]

    def python(self, code):
        """Run code beside the app, in a process of its own."""
        script = f"from function_app import *\n{code}"
        done = subprocess.run([sys.executable, "-c", script], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def ran(self):
        path = self.folder / "ran.txt"
        return path.read_text(encoding="utf-8").splitlines() if path.exists() else []

    def close(self):
        for command in self._commands:
            with suppress(ProcessLookupError, PermissionError):
                command.signal_group(signal.SIGKILL)
            command.wait()
            print(command.said)
