"""One module a scenario. Its `run(bench)` yields rows, and the first line of its docstring is its title."""

from importlib import import_module

HEADLINE = ("bulk", "unique", "concurrent", "single", "waiting", "cpu", "failing", "latency", "idle_tick", "imports")
OTHERS = (
    "shapes",
    "spread",
    "window",
    "gate",
    "priority",
    "million",
    "flat",
    "tables",
    "cached",
    "replay",
    "wide",
    "scale_out",
    "cost",
)

SCENARIOS = {name: import_module(f"{__name__}.{name}") for name in (*HEADLINE, *OTHERS)}


def title(name: str) -> str:
    return SCENARIOS[name].__doc__.splitlines()[0]
