"""What a host calls: the Functions triggers, and so the local runner too."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drumbeat.bridge import on_engine
from drumbeat.engine import dispatch, outlook, tick
from drumbeat.engine.capacity import Capacity
from drumbeat.options import Priority
from drumbeat.telemetry import events, relay, route

if TYPE_CHECKING:
    from drumbeat.app import App


@dataclass(frozen=True)
class Lane:
    """One priority of one queue. `name` is its storage queue's."""

    queue: str
    priority: Priority
    name: str


class Host:
    def __init__(self, app: "App", connection: str) -> None:
        self._app = app
        self.connection = connection
        self.triggers_made = False
        self._capacities: dict[Lane, Capacity] = {}

    def allow(self, jobs_at_once: int, *, in_all: bool = False) -> None:
        """Say how many messages the host runs at once for each lane, or for all of them together."""
        shared = Capacity(jobs_at_once)
        self._capacities = {lane: shared if in_all else Capacity(jobs_at_once) for lane in self.lanes}

    @property
    def lanes(self) -> list[Lane]:
        names = self._app.names
        return [Lane(queue, priority, names.queue(queue, priority)) for queue, priority in self._app.catalog.lanes]

    @property
    def longest_timeout(self) -> float:
        return max((definition.timeout for definition in self._app.catalog.jobs.values()), default=0)

    async def handle(self, lane: Lane, body: bytes) -> None:
        await relay.relaying(self._handle(lane, body))

    async def _handle(self, lane: Lane, body: bytes) -> None:
        route.start()
        await on_engine(dispatch.handle(self._app.engine, lane.queue, lane.priority, body, self._capacities.get(lane)))

    async def tick(self) -> None:
        await relay.relaying(self._tick())

    async def _tick(self) -> None:
        route.start()
        if report := await on_engine(tick.tick(self._app.engine)):
            events.ticked(report)

    async def busy(self, queues: Collection[str]) -> bool:
        return await on_engine(outlook.is_busy(self._app.engine, queues))

    def is_running_jobs(self) -> bool:
        return bool(self._app.engine.nudges)

    def stop(self) -> None:
        """Start no more jobs. Those that are running finish, and the rest are handed back."""
        self._app.engine.stopping = True
