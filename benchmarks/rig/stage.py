"""The servers and worker processes of one measurement, which has a process of its own."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path

import psutil

from benchmarks.rig import tally
from drumbeat.runner.azurite import Azurite

ROOT = Path(__file__).parents[2]
WORKERS = 2
_PATIENCE = 60


class Missing(Exception):
    """A program or package that a scenario needs is not installed."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class Lap:
    """`counts` has all `requests`, those to a `queue`, and among those the `polls` and the `messages` sent."""

    seconds: float = 0
    counts: dict[str, int] = field(default_factory=dict)

    def per(self, count: int) -> dict[str, float]:
        each = {kind: requests / count for kind, requests in self.counts.items()}
        return {"rate": count / self.seconds, "seconds": self.seconds, **each}


class Stage(ExitStack):
    """An empty folder with the shipped host.json, and none of the caller's settings."""

    def __enter__(self) -> "Stage":
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="drumbeat-bench-")))
        self.enter_context(chdir(self.folder))
        shutil.copy(ROOT / "host.json", self.folder)
        for name in list(os.environ):
            if name.upper().startswith(
                ("AZURE", "DRUMBEAT", "APPLICATIONINSIGHTS", "OTEL", "CELERY", "PYTHONDONTWRITE")
            ):
                del os.environ[name]
        os.environ.update(PYTHONPATH=str(ROOT), DRUMBEAT_APP="benchmarks.app:jobs", no_proxy="127.0.0.1")
        os.environ[tally.SETTING] = str(self.folder / "tally")
        self.tally = tally.Tally.create(self.folder / "tally")
        self.azurite: Azurite | None = None
        self._log = self.enter_context((self.folder / "output.log").open("ab"))
        self.push(self._explain)
        return self

    def start_azurite(self) -> Azurite:
        os.environ["NODE_OPTIONS"] = f'--require "{Path(__file__).with_name("meter.cjs")}"'
        self.azurite = Azurite()
        self.azurite.start()
        self.callback(self.azurite.stop)
        self.callback(psutil.Process(self.azurite.pid).kill)  # It has nothing to save.
        os.environ["AzureWebJobsStorage"] = self.azurite.connection_string  # noqa: SIM112
        return self.azurite

    def start_redis(self) -> None:
        port = free_port()
        options = ["--bind", "127.0.0.1", "--port", str(port), "--save", ""]  # In memory alone, as Azurite is.
        self.spawn(redis_server(), *options, ready="Ready to accept connections")
        os.environ["BENCH_BROKER"] = f"redis://127.0.0.1:{port}"

    def python(self, *arguments: str, ready: str, copies: int = 1, each_says: int = 1) -> list[psutil.Process]:
        return self.spawn(sys.executable, "-m", *arguments, ready=ready, copies=copies, each_says=each_says)

    def spawn(self, *command: str, ready: str, copies: int = 1, each_says: int = 1) -> list[psutil.Process]:
        """Return once every copy has printed `ready`."""
        expected, deadline = self._output().count(ready) + copies * each_says, time.monotonic() + _PATIENCE
        started = [
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log)
            for _ in range(copies)
        ]
        for process in started:
            self.callback(_kill, process)
        while self._output().count(ready) < expected:
            if time.monotonic() > deadline or any(process.poll() is not None for process in started):
                raise RuntimeError(f"{' '.join(command)} did not start.")
            time.sleep(0.02)
        return [psutil.Process(process.pid) for process in started]

    def delay_requests(self, milliseconds: int) -> None:
        self._meter(f"?delay={milliseconds}")

    @contextmanager
    def timed(self) -> Iterator[Lap]:
        lap, before = Lap(), self._meter()
        began = time.perf_counter()
        yield lap
        lap.seconds = time.perf_counter() - began
        lap.counts = {kind: count - before[kind] for kind, count in self._meter().items()}

    def _meter(self, query: str = "") -> Counter[str]:
        if not self.azurite:
            return Counter()
        connection = HTTPConnection("127.0.0.1", self.azurite.ports.blob, timeout=_PATIENCE)
        connection.request("GET", f"/meter{query}")
        counts = Counter(json.load(connection.getresponse()))
        connection.close()
        return counts

    def _output(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def _explain(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error and (output := self._output()):
            error.add_note(f"The last output of its processes:\n{output[-3000:]}")


def redis_server() -> str:
    if path := shutil.which("redis-server"):
        return path
    raise Missing(
        "The Redis peers need redis-server on PATH. "
        "Install it with `apt install redis-server` or `conda install -c conda-forge redis-server`."
    )


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()
