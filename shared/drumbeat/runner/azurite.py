"""Azurite, Microsoft's storage emulator, as a child process that never outlives its parent."""

import logging
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock
from platformdirs import user_cache_path

from drumbeat.errors import ConfigurationError, Unavailable
from drumbeat.storage.emulator import ACCOUNT, KEY

VERSION = "3.35.0"  # The last release that runs on Node.js 20.

_TETHER = Path(__file__).with_name("azurite_tether.cjs")
_LISTENING = re.compile(r"Azurite (\w+) service is successfully listening at (\S+:(\d+))\s")
_PORT_IN_USE = re.compile(r"EADDRINUSE.*:(\d+)")
_PATIENCE = 90

log = logging.getLogger(__name__)


class Ports(NamedTuple):
    """0 takes a free port."""

    blob: int = 0
    queue: int = 0
    table: int = 0


class Azurite:
    """Blob, queue and table services on loopback. Data is kept in `data`, or else in memory."""

    def __init__(self, data: Path | None = None, extra_args: Sequence[str] = (), *, ports: Ports | None = None) -> None:
        self.data = data
        self.ports = ports or Ports()
        self.endpoints: dict[str, str] = {}
        self._extra_args = extra_args
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def connection_string(self) -> str:
        scheme = self.endpoints["queue"].partition(":")[0]
        endpoints = "".join(f"{service.title()}Endpoint={url};" for service, url in self.endpoints.items())
        return f"DefaultEndpointsProtocol={scheme};AccountName={ACCOUNT};AccountKey={KEY};{endpoints}"

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def start(self) -> None:
        """Return once it is listening: after `stop`, on the same ports as before."""
        if self.pid:
            return
        command = [_program("node"), "--require", str(_TETHER), str(_install()), *self._arguments()]
        # Its output goes to a file, since a pipe would break it when this process dies.
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            Path(scratch, "azurite.log").open("ab") as output,
        ):
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                bufsize=0,
                start_new_session=True,  # The terminal's SIGHUP would lose its latest writes.
            )
            try:
                self._wait_until_listening(Path(output.name))
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        """Return once it has saved its data and exited."""
        process, self._process = self._process, None
        if process is None:
            return
        with suppress(subprocess.TimeoutExpired):
            process.communicate(b"stop", timeout=_PATIENCE)
        process.kill()
        process.wait()

    def _arguments(self) -> list[str]:
        arguments = ["--silent", "--disableTelemetry", "--skipApiVersionCheck"]
        for service, port in self.ports._asdict().items():
            arguments += [f"--{service}Host", "127.0.0.1", f"--{service}Port", str(port)]
        arguments += ["--location", str(self.data.resolve())] if self.data else ["--inMemoryPersistence"]
        return [*arguments, *self._extra_args]

    def _wait_until_listening(self, output: Path) -> None:
        deadline = time.monotonic() + _PATIENCE
        while True:
            alive = self.pid is not None
            said = output.read_text(errors="replace")
            if len(listening := _LISTENING.findall(said)) == len(self.ports):
                self.endpoints = {service.lower(): f"{url}/{ACCOUNT}" for service, url, _ in listening}
                self.ports = Ports(**{service.lower(): int(port) for service, _, port in listening})
                return
            if taken := _PORT_IN_USE.search(said):
                raise ConfigurationError(
                    f"Azurite cannot start: port {taken[1]} is in use. "
                    "Stop the program that has it, or choose another port."
                )
            if not alive or time.monotonic() > deadline:
                raise Unavailable(f"Azurite did not start. It said:\n{said.strip()[-2000:]}")
            time.sleep(0.02)


def _program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise ConfigurationError(
            f"Azurite, the local storage emulator, needs Node.js, and `{name}` is not on PATH. "
            "Install Node.js 20 or later, with npm, from https://nodejs.org."
        )
    return path


def _install() -> Path:
    """Azurite's main script, installed into the user's cache folder if it is not there yet."""
    cache = user_cache_path("drumbeat", ensure_exists=True)
    home = cache / f"azurite-{VERSION}"
    script = home / "node_modules/azurite/dist/src/azurite.js"
    with FileLock(cache / "azurite.lock"):
        if not script.exists():
            log.warning("Installing Azurite %s from npm into %s. This happens once.", VERSION, home)
            # Renamed into place, so that an interrupted installation is never taken for a whole one.
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                staged = Path(scratch, "azurite")
                _npm_install(staged)
                shutil.rmtree(home, ignore_errors=True)
                staged.rename(home)
    return script


def _npm_install(folder: Path) -> None:
    options = ["--prefix", str(folder), "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    command = [_program("npm"), "install", *options, f"azurite@{VERSION}"]
    npm = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if npm.returncode:
        raise Unavailable(
            f"npm could not install Azurite {VERSION}. Check that it can reach its registry. "
            f"It said:\n{npm.stderr.strip()[-2000:]}"
        )
