"""All that an operator can see and do, as plain data with secrets masked. The CLI and the dashboard are its faces."""

from drumbeat.admin.api import Admin
from drumbeat.admin.enqueueing import BadRows
from drumbeat.admin.operator import ReadOnly
from drumbeat.admin.query import Query

__all__ = ["Admin", "BadRows", "Query", "ReadOnly"]
