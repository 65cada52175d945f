"""A file as people save it, read as one job's arguments a row."""

from drumbeat.cli.rows.reading import read_rows
from drumbeat.cli.rows.shapes import Dialect, Rows

__all__ = ["Dialect", "Rows", "read_rows"]
