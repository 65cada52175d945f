"""Opening an app's engine on the storage that its settings name."""

import atexit
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from drumbeat.bridge import ENGINE_THREAD
from drumbeat.engine.core import Engine
from drumbeat.settings import is_local_mode
from drumbeat.storage.ports import Storage
from drumbeat.storage.retrying import RetryingStorage

if TYPE_CHECKING:
    from drumbeat.app import App


def open_engine(app: "App") -> Engine:
    if is_local_mode():
        from drumbeat.local import open_local

        return open_local(app)
    from drumbeat.storage.azure import open_storage  # The SDKs are slow to import.

    storage = open_storage(app.host.connection)
    atexit.register(_close, storage, os.getpid())
    return Engine(RetryingStorage(storage), app.names, app.catalog)


def _close(storage: Storage, opened_by: int) -> None:
    if opened_by == os.getpid():
        with suppress(RuntimeError, TimeoutError):  # No thread can start once the interpreter is ending.
            ENGINE_THREAD.submit(storage.close()).result(2)
