"""Background jobs on an Azure Function App and a storage account alone."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drumbeat.app import App as App
    from drumbeat.batch import Batch as Batch
    from drumbeat.batch import BatchInfo as BatchInfo
    from drumbeat.batch import Counts as Counts
    from drumbeat.cached import AsyncCached as AsyncCached
    from drumbeat.cached import Cached as Cached
    from drumbeat.cached import Read as Read
    from drumbeat.context import JobContext as JobContext
    from drumbeat.context import current_job as current_job
    from drumbeat.errors import ConfigurationError as ConfigurationError
    from drumbeat.errors import Conflict as Conflict
    from drumbeat.errors import DrumbeatError as DrumbeatError
    from drumbeat.errors import Expired as Expired
    from drumbeat.errors import Incompatible as Incompatible
    from drumbeat.errors import InvalidArgument as InvalidArgument
    from drumbeat.errors import JobCancelled as JobCancelled
    from drumbeat.errors import JobFailed as JobFailed
    from drumbeat.errors import NotFound as NotFound
    from drumbeat.errors import Permanent as Permanent
    from drumbeat.errors import Snooze as Snooze
    from drumbeat.errors import Unavailable as Unavailable
    from drumbeat.errors import WorkerLost as WorkerLost
    from drumbeat.finding import Found as Found
    from drumbeat.handle import Handle as Handle
    from drumbeat.info import JobError as JobError
    from drumbeat.info import JobInfo as JobInfo
    from drumbeat.job import AsyncJob as AsyncJob
    from drumbeat.job import Call as Call
    from drumbeat.job import Job as Job
    from drumbeat.job import Producer as Producer
    from drumbeat.job import Sender as Sender
    from drumbeat.options import MaxRunning as MaxRunning
    from drumbeat.options import Retry as Retry
    from drumbeat.options import Window as Window
    from drumbeat.results import ResultTable as ResultTable
    from drumbeat.row import Row as Row
    from drumbeat.schedules import Schedule as Schedule
    from drumbeat.telemetry import job_logger as job_logger
else:
    # Each name is imported on first use, so that the command line starts without pydantic.
    _EXPORTS = {
        "app": "App",
        "batch": "Batch BatchInfo Counts",
        "cached": "AsyncCached Cached Read",
        "context": "JobContext current_job",
        "errors": "ConfigurationError Conflict DrumbeatError Expired Incompatible InvalidArgument "
        "JobCancelled JobFailed NotFound Permanent Snooze Unavailable WorkerLost",
        "finding": "Found",
        "handle": "Handle",
        "info": "JobError JobInfo",
        "job": "AsyncJob Call Job Producer Sender",
        "options": "MaxRunning Retry Window",
        "results": "ResultTable",
        "row": "Row",
        "schedules": "Schedule",
        "telemetry": "job_logger",
    }
    _MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'drumbeat' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"drumbeat.{_MODULES[name]}"), name)
        return value

    def __dir__():
        return __all__
