"""Repeating a measurement, each time in a new process and on a new stage."""

import multiprocessing
from collections.abc import Callable, Hashable
from concurrent.futures import ProcessPoolExecutor

from benchmarks.rig.figures import Spread
from benchmarks.rig.stage import Stage

Sample = dict[str, float]
Figures = dict[str, Spread]
Measure = Callable[..., Sample]


class Bench:
    def __init__(self, runs: int, scale: float) -> None:
        self.runs = runs
        self.scale = scale
        self._taken: dict[Hashable, Figures] = {}
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["benchmarks.scenarios", "drumbeat.storage.azure"])

    def sized(self, count: int, least: int = 10) -> int:
        return max(least, round(count * self.scale))

    def repeat(self, measure: Measure, *arguments: Hashable) -> Figures:
        """Call `measure(stage, *arguments)` for each run. Scenarios that ask for the same share its figures."""
        return self._take(self.runs, measure, arguments)

    def once(self, measure: Measure, *arguments: Hashable) -> Figures:
        """For a count that does not vary, or a run that is long enough to be its own average."""
        return self._take(1, measure, arguments)

    def _take(self, runs: int, measure: Measure, arguments: tuple[Hashable, ...]) -> Figures:
        key = runs, measure, arguments
        if key not in self._taken:
            samples = [self._sample(measure, arguments) for _ in range(runs)]
            self._taken[key] = {name: Spread(tuple(sample[name] for sample in samples)) for name in samples[0]}
        return self._taken[key]

    def _sample(self, measure: Measure, arguments: tuple[Hashable, ...]) -> Sample:
        with ProcessPoolExecutor(1, self._context) as process:
            return process.submit(_staged, measure, arguments).result()


def _staged(measure: Measure, arguments: tuple[Hashable, ...]) -> Sample:
    with Stage() as stage:
        return measure(stage, *arguments)
