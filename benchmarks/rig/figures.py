"""A figure, its peer's, and whether it meets its target."""

import operator
import statistics
from dataclasses import dataclass

_TESTS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Spread:
    """One value for each run."""

    values: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __str__(self) -> str:
        low, high = number(min(self.values)), number(max(self.values))
        return low if low == high else f"{number(self.median)} ({low} to {high})"


@dataclass(frozen=True)
class Row:
    """The target bounds the ratio if there is a peer, and otherwise the figure."""

    path: str
    figure: Spread
    unit: str
    peer: str = ""
    peer_figure: Spread | None = None
    target: tuple[str, float] | None = None

    @property
    def ratio(self) -> float | None:
        return self.figure.median / self.peer_figure.median if self.peer_figure else None

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        test, bound = self.target
        return "met" if _TESTS[test](self.ratio if self.peer_figure else self.figure.median, bound) else "missed"

    def cells(self) -> tuple[str, ...]:
        peer = f"{self.peer}: {self.peer_figure}" if self.peer_figure else ""
        ratio = f"{number(self.ratio)}x" if self.peer_figure else ""
        target = f"{self.target[0]} {number(self.target[1])}{'x' if peer else ''}" if self.target else ""
        return self.path, f"{self.figure} {self.unit}".strip(), peer, ratio, target, self.verdict


def at_least(bound: float) -> tuple[str, float]:
    return "at least", bound


def at_most(bound: float) -> tuple[str, float]:
    return "at most", bound


def under(bound: float) -> tuple[str, float]:
    return "under", bound
