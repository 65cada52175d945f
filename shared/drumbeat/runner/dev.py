"""`drumbeat dev`: Azurite, and a worker and a dashboard that are restarted when the code changes."""

import json
import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import cache_from_source
from pathlib import Path

from filelock import FileLock, Timeout
from watchfiles import PythonFilter, watch

from drumbeat import settings
from drumbeat.app import App
from drumbeat.dashboard import serving
from drumbeat.errors import ConfigurationError
from drumbeat.runner.azurite import Azurite, Ports
from drumbeat.runner.loading import locate
from drumbeat.runner.logs import Repeats, configure_logs
from drumbeat.runner.processes import CANNOT_START, SHORTEST_LIFE, Child, WorkerOptions, kill_all, stop_all
from drumbeat.runner.signals import on_stop_signal
from drumbeat.runner.worker import Worker

_FOLDER = settings.DEV_FILE.parent

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DevOptions(WorkerOptions):
    """Its methods run in the child process. The parent owns `listener`, so the address outlives each restart."""

    connection: str = ""
    listener: socket.socket | None = None

    def load(self) -> App:
        os.environ.setdefault("AZURE_FUNCTIONS_ENVIRONMENT", "Development")
        # Replaced before the import as well as after it, since the app's own code may use storage.
        default = settings.connection_string()
        os.environ[settings.DEFAULT_CONNECTION] = self.connection
        jobs = super().load()
        name = jobs.host.connection
        configured = default if name == settings.DEFAULT_CONNECTION else settings.connection_string(name)
        os.environ[name] = self.connection
        if configured != self.connection:
            configure_logs(self.log_level)
            log.warning(
                "%s names another storage account. `drumbeat dev` leaves it alone, but other commands "
                "in this folder use it. Remove that setting to point them at the emulator.",
                name,
            )
        return jobs

    def worker(self, jobs: App) -> Worker:
        worker, engine = super().worker(jobs), jobs.engine
        logging.getLogger("drumbeat").addFilter(Repeats())
        if self.listener:
            # A child that is finishing its jobs leaves the pages to the one with the new code.
            server = serving.Server(jobs, self.listener, until=lambda: engine.stopping)
            threading.Thread(target=server.run, args=([self.listener],), name="dashboard", daemon=True).start()
        return worker


def run_dev(options: DevOptions, storage_port: int | None = None, port: int | None = None) -> None:
    locate(options.app)
    configure_logs(options.log_level)
    ports = Ports(storage_port, storage_port + 1, storage_port + 2) if storage_port else None
    with _own_folder(), serving.listen(port=port) as listener, Azurite(_FOLDER / "azurite", ports=ports) as azurite:
        try:
            _announce(azurite.connection_string)
            log.info("Azurite is running, with its data in %s. Press Ctrl-C to stop.", _FOLDER.absolute())
            print(f"The dashboard is at {serving.address(listener)}", flush=True)
            _serve(replace(options, connection=azurite.connection_string, listener=listener), azurite)
        finally:
            _withdraw()


def _serve(options: DevOptions, azurite: Azurite) -> None:
    # The last is the current one. Earlier ones are finishing the jobs that they had started.
    children: list[Child] = []
    stopping = threading.Event()

    def abort() -> None:
        _withdraw()
        kill_all(children)

    on_stop_signal(stopping.set, abort)
    waiting_for_a_fix = False
    try:
        for changed in _changes(stopping):
            azurite.start()  # Again, if it has died.
            current = children[-1] if children else None
            if current and changed:
                log.info("%s changed. Restarting the app.", ", ".join(changed[:3]))
                current.stop()
            elif current and current.exit_code == CANNOT_START:
                if not waiting_for_a_fix:
                    log.warning("The app will start again when a file changes.")
                waiting_for_a_fix = True
                continue
            elif current and (current.exit_code is None or current.age < SHORTEST_LIFE):
                continue
            elif current:
                log.warning("The app ended with code %s. Restarting it.", current.exit_code)
            waiting_for_a_fix = False
            children[:] = [child for child in children if child.exit_code is None]
            children.append(Child(options, on_orphaned=_withdraw))
    finally:
        stop_all(children)


def _changes(stopping: threading.Event) -> Iterator[list[str]]:
    """Several times a second, the code and settings files that have changed: usually none."""
    matters = PythonFilter(extra_extensions=("host.json", settings.SETTINGS_FILE.name))
    for events in watch(
        os.getcwd(),
        watch_filter=None,
        debounce=300,
        rust_timeout=100,
        yield_on_timeout=True,
        stop_event=stopping,
        ignore_permission_denied=True,
    ):
        paths = ((change, os.path.relpath(path)) for change, path in events)
        changed = sorted({path for change, path in paths if matters(change, path)})
        for path in changed:
            # Python would trust the cached bytecode of a file edited twice in a second to the same size.
            with suppress(OSError):
                os.remove(cache_from_source(path))
        yield changed


@contextmanager
def _own_folder() -> Iterator[None]:
    lock = FileLock(_FOLDER / "dev.lock")
    try:
        _FOLDER.mkdir(exist_ok=True)
        (_FOLDER / ".gitignore").write_text("*\n")
        lock.acquire(timeout=0)
    except Timeout:
        raise ConfigurationError(
            f"`drumbeat dev` is already running in {Path.cwd()}. Stop it, or add a `drumbeat worker`."
        ) from None
    except OSError as error:
        raise ConfigurationError(f"{_FOLDER.absolute()} cannot hold data: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _announce(connection: str) -> None:
    """Renamed into place, so that another command never reads half of it."""
    draft = settings.DEV_FILE.with_suffix(".tmp")
    draft.write_text(json.dumps({"connection": connection}))
    draft.replace(settings.DEV_FILE)


def _withdraw() -> None:
    settings.DEV_FILE.unlink(missing_ok=True)
