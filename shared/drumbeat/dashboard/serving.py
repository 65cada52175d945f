"""Drumbeat's own server for the dashboard: the only one that may be open without a token, and only on loopback."""

import getpass
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from drumbeat.app import App
from drumbeat.dashboard.application import Dashboard
from drumbeat.dashboard.guard import is_loopback, tokens
from drumbeat.errors import ConfigurationError

DEFAULT_PORT = 8321


def listen(host: str = "127.0.0.1", port: int | None = None) -> socket.socket:
    """With no port, the usual one or else any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((host, DEFAULT_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise ConfigurationError(
            f"The dashboard cannot listen on {host}, port {port or 0}: {cause}. Choose another address or --port."
        ) from None


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _local_user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return f"{getpass.getuser()} (local)"
    return "local user"


class Server(uvicorn.Server):
    """`run([listener])` serves until a signal, or until `until()` is true."""

    def __init__(self, jobs: App, listener: socket.socket, until: Callable[[], bool] = lambda: False) -> None:
        # asyncio leaves this off for a socket that it did not make, and each page would wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = Dashboard(jobs, local_user=_local_user() if is_loopback(listener.getsockname()[0]) else None)
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
        )
        super().__init__(config)
        self._until = until

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._until()


def serve(jobs: App, host: str = "127.0.0.1", port: int | None = None) -> None:
    """Print the address, and serve until Ctrl-C."""
    _ = jobs.engine  # A missing storage setting is better reported here than on every page.
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        print(f"The dashboard is at {address(listener)}", flush=True)
        if not (is_loopback(listener.getsockname()[0]) or tokens()):
            print("That is not a loopback address, so it refuses everyone. Set DRUMBEAT_DASHBOARD_TOKEN.", flush=True)
        Server(jobs, listener).run([listener])
