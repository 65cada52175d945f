"""The jobs that match a filter, read as they are needed."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from drumbeat.bridge import dual, dual_stream, on_engine, pages_on_engine
from drumbeat.engine import control, lookup, search
from drumbeat.engine.search import Filter
from drumbeat.engine.span import Item, Span
from drumbeat.errors import ConfigurationError
from drumbeat.handle import Handle
from drumbeat.info import JobInfo, describe

if TYPE_CHECKING:
    from drumbeat.app import App


_JOBS_A_PAGE = 50


async def _in_pages(groups: AsyncIterator[list[tuple[Span, Item]]]) -> AsyncIterator[list[tuple[Span, Item]]]:
    """Lone jobs come one by one, and each page costs a change of thread."""
    page: list[tuple[Span, Item]] = []
    async for jobs in groups:
        page += jobs
        if len(page) >= _JOBS_A_PAGE:
            yield page
            page = []
    yield page


class Found:
    """Iterate it, with `for` or `async for`, to get handles: newest first, and a batch in input order."""

    def __init__(self, app: "App", wanted: Filter, limit: int | None = None) -> None:
        self._app = app
        self.filter = wanted
        self.limit = limit

    def _jobs(self) -> AsyncIterator[list[tuple[Span, Item]]]:
        matches = (match async for page in search.matches(self._app.engine, self.filter, self.limit) for match in page)
        return pages_on_engine(_in_pages(lookup.in_input_order(matches)))

    @dual_stream
    async def handles(self) -> AsyncIterator[list[Handle[Any]]]:
        async for jobs in self._jobs():
            yield [Handle(self._app, span.job_id(item.position), seen_in=span.key) for span, item in jobs]

    @dual_stream
    async def infos(self) -> AsyncIterator[list[JobInfo]]:
        """Each job's `info()`, with no further request."""
        async for jobs in self._jobs():
            yield [describe(self._app.catalog, span, item) for span, item in jobs]

    def __iter__(self) -> Iterator[Handle[Any]]:
        return self.handles()

    def __aiter__(self) -> AsyncIterator[Handle[Any]]:
        return aiter(self.handles.aio())

    @dual
    async def count(self) -> int:
        return await on_engine(search.count(self._app.engine, self.filter, self.limit))

    @dual
    async def retry(self, *, all: bool = False, progress: control.Report | None = None) -> int:
        """Retry the failed jobs, and the cancelled ones if the filter names that state. Returns how many."""
        self._check_scope("retry", all)
        return await on_engine(control.retry_all(self._app.engine, self.filter, self.limit, progress))

    @dual
    async def cancel(self, *, all: bool = False, progress: control.Report | None = None) -> int:
        """Cancel the jobs that have not ended. Returns how many."""
        self._check_scope("cancel", all)
        return await on_engine(control.cancel_all(self._app.engine, self.filter, self.limit, progress))

    def _check_scope(self, verb: str, everything: bool) -> None:
        if self.filter == Filter() and not everything:
            raise ConfigurationError(
                f"With no filter this would {verb} every job. Give find() a filter, or call {verb}(all=True)."
            )
