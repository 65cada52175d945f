"""Result tables: typed rows that are never overwritten unseen."""

from drumbeat.results.table import ResultTable

__all__ = ["ResultTable"]
