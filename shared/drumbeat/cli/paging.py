"""Lists that the admin API gives a page at a time."""

from collections.abc import Callable, Sequence
from typing import Any

from drumbeat.cli.terminal import print_json, progress, table, tell


def collect(read_page: Callable[..., Any], key: str, limit: int | None) -> list[Any]:
    """The `key` of each page, up to `limit` in all. It says so if there are more."""
    from drumbeat.admin.jobs import LARGEST_PAGE

    found: list[Any] = []
    cursor = None
    with progress("Searching") as update:
        while limit is None or len(found) <= limit:
            page = read_page(cursor=cursor, limit=min(LARGEST_PAGE, limit + 1 - len(found)) if limit else LARGEST_PAGE)
            found += page[key]
            update(len(found))
            if not (cursor := page["cursor"]):
                break
    if limit and len(found) > limit:
        tell(f"Showing the first {limit:,}. For more, raise --limit or add --all.")
    return found[:limit]


def print_list(
    found: Sequence[Any], as_json: bool, none: str, columns: dict[str, Callable[[Any], object]], cut: Sequence[str] = ()
) -> None:
    if as_json:
        print_json(found)
    elif found:
        table(list(columns), ([column(one) for column in columns.values()] for one in found), cut)
    else:
        tell(none)
