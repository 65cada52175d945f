"""The rows that most scenarios give: a rate beside each peer's, and the requests that it took."""

from collections.abc import Iterator, Mapping

from benchmarks.rig.bench import Figures
from benchmarks.rig.figures import Row, at_least


def rates(
    path: str, ours: Figures, peers: Mapping[str, Figures], times: Mapping[str, float], unit: str = "jobs/s"
) -> Iterator[Row]:
    """`times` says how many times as fast as a peer Drumbeat should be, for those that have a target."""
    for name, theirs in peers.items():
        yield Row(path, ours["rate"], unit, name, theirs["rate"], at_least(times[name]) if name in times else None)


def requests(path: str, figures: Figures, target: tuple[str, float] | None = None) -> Row:
    return Row(path, figures["requests"], "requests a job", target=target)
