"""An account's tables, queues and clock."""

from drumbeat.errors import Unavailable
from drumbeat.settings import DEFAULT_CONNECTION
from drumbeat.storage.azure.account import Account, read_account
from drumbeat.storage.azure.credentials import Credential
from drumbeat.storage.azure.link import Link
from drumbeat.storage.azure.queue import AzureQueue
from drumbeat.storage.azure.table import AzureTable
from drumbeat.storage.ports import Transient


class AzureStorage:
    """Connects on its first request, and belongs to that request's event loop until it is closed."""

    def __init__(self, account: Account, credential: Credential | None = None) -> None:
        self.account = account
        self._link = Link(account, credential)
        self.requests = self._link.requests

    def table(self, name: str) -> AzureTable:
        return AzureTable(self._link, name)

    def queue(self, name: str) -> AzureQueue:
        return AzureQueue(self._link, name)

    def now(self) -> float:
        return self._link.clock.now()

    def skew(self) -> float:
        """The seconds by which this machine's clock is ahead of the account's, to within a second."""
        return self._link.clock.skew()

    async def sync_clock(self) -> None:
        clock = self._link.clock
        if clock.trusted:
            return
        async with self._link.clients.syncing:
            try:
                if not clock.trusted:
                    await self.table("drumbeatclock").get("any", "any")
            except (Transient, Unavailable):
                if not clock.trusted:  # Even a refusal is dated.
                    raise

    async def close(self) -> None:
        await self._link.close()


def open_storage(connection: str = DEFAULT_CONNECTION, credential: Credential | None = None) -> AzureStorage:
    """The account that the setting named `connection` describes. `credential` replaces its own sign-in."""
    return AzureStorage(read_account(connection, has_credential=credential is not None), credential)
