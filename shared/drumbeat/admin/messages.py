"""Messages that were set aside: not Drumbeat's own, or given up on by the host."""

from drumbeat.admin.jobs import check_page_size
from drumbeat.admin.operator import Section
from drumbeat.admin.views import KeptMessage, iso
from drumbeat.bridge import dual, on_engine
from drumbeat.engine import foreign
from drumbeat.engine.ids import is_group
from drumbeat.errors import NotFound


class Messages(Section):
    @dual
    async def discard(self, message_id: str) -> None:
        """One that is gone already counts as discarded."""
        if not is_group(message_id):
            raise NotFound(f"{message_id!r:.80} is not a message id. Take one from the list of messages.")
        with self._acting("discard message", id=message_id):
            await on_engine(foreign.discard(self._app.engine, message_id))

    @dual
    async def list(self, *, limit: int = 100) -> list[KeptMessage]:
        """Newest first."""
        check_page_size(limit)
        return [
            {
                "id": kept.id,
                "kind": kept.kind,
                "queue": kept.queue,
                "priority": kept.priority,
                "time": iso(kept.time),
                "body": kept.body.decode(errors="backslashreplace"),
            }
            for kept in await on_engine(foreign.newest(self._app.engine, limit))
        ]
