"""The functions that a Functions host, or Drumbeat's own runner, calls."""

import hashlib
import re
from typing import TYPE_CHECKING

import azure.functions as func
from azure.functions.decorators.function_app import Function

from drumbeat.host_json import HostJson

if TYPE_CHECKING:
    from drumbeat.app import App
    from drumbeat.hosting import Lane

EVERY_MINUTE = "0 * * * * *"

# The apps that have been given triggers, which is how the CLI finds the one behind function_app.py.
served: list["App"] = []


def function_app(jobs: "App") -> func.FunctionApp:
    """A whole Function App that runs `jobs`. Declare the jobs first."""
    app = func.FunctionApp()
    app.register_functions(blueprint(jobs))
    return app


def blueprint(jobs: "App") -> func.Blueprint:
    """The same functions for an existing Function App: `app.register_functions(blueprint(jobs))`."""
    return Triggers(jobs).blueprint


class Triggers:
    """One timer function, and a queue function for each queue and priority.

    They only await the engine, whose own threads run the jobs, so they never block the worker's loop.
    """

    def __init__(self, jobs: "App") -> None:
        self._jobs = jobs
        self.host_json = HostJson.read()
        self.host_json.check_timeout(jobs.host.longest_timeout)
        self.blueprint = func.Blueprint()  # type: ignore[no-untyped-call]
        # Every function is registered here. One for HTTP needs no attribute: the runner does not call it.
        self.timer = self._add_timer()
        self.queues = [(lane, self._add_queue(lane)) for lane in jobs.host.lanes]
        jobs.host.triggers_made = True
        if jobs not in served:
            served.append(jobs)

    def _add_timer(self) -> Function:
        host = self._jobs.host

        # The tick keeps its own record of what it has missed, so the host's monitor would only add requests.
        @self.blueprint.function_name(function_name(self._jobs.name, "tick"))
        @self.blueprint.timer_trigger(arg_name="timer", schedule=EVERY_MINUTE, use_monitor=False)
        async def tick(timer: func.TimerRequest) -> None:
            await host.tick()
            # Again, for jobs that were declared after the triggers were made.
            self.host_json.check_timeout(host.longest_timeout)

        function: Function = tick.build()
        return function

    def _add_queue(self, lane: "Lane") -> Function:
        host = self._jobs.host

        @self.blueprint.function_name(function_name(self._jobs.name, lane.queue, lane.priority))
        @self.blueprint.queue_trigger(arg_name="message", queue_name=lane.name, connection=host.connection)
        async def run(message: func.QueueMessage) -> None:
            await host.handle(lane, message.get_body())

        function: Function = run.build()
        return function


def function_name(*parts: str) -> str:
    """A name that the host accepts, and that differs, even ignoring case, whenever the parts do."""
    return "_".join(["drumbeat", *map(_name_part, parts)])


def _name_part(text: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")
    return slug if slug == text else f"{slug}--{hashlib.sha256(ascii(text).encode()).hexdigest()[:8]}"
