"""The functions that a Functions host, or Drumbeat's own runner, calls."""

import hashlib
import re
from functools import cache
from typing import TYPE_CHECKING

import azure.functions as func
from azure.functions.decorators.function_app import Function

from drumbeat.dashboard import Authorize, dashboard
from drumbeat.errors import ConfigurationError
from drumbeat.host_json import HostJson

if TYPE_CHECKING:
    from drumbeat.app import App
    from drumbeat.hosting import Lane

EVERY_MINUTE = "0 * * * * *"
DEFAULT_ROUTE = "drumbeat"

# The host keeps routes that start with these words for itself.
_ROUTE = re.compile(r"(?!admin|runtime)[\w-]+(/[\w-]+)*", re.ASCII | re.IGNORECASE)

# The apps that have been given triggers, which is how the CLI finds the one behind function_app.py.
served: list["App"] = []


def function_app(jobs: "App", authorize: Authorize | None = None, *, route: str = DEFAULT_ROUTE) -> func.FunctionApp:
    """A whole Function App that runs `jobs`, with their dashboard under `route`. Declare the jobs first."""
    app = func.FunctionApp()
    app.register_functions(blueprint(jobs, authorize, route=route))
    return app


def blueprint(jobs: "App", authorize: Authorize | None = None, *, route: str = DEFAULT_ROUTE) -> func.Blueprint:
    """The same functions for an existing Function App: `app.register_functions(blueprint(jobs))`.

    A second app's needs a `route` of its own, or the host leaves its dashboard out.
    """
    return Triggers(jobs, authorize, route).blueprint


class Triggers:
    """One timer function, a queue function for each queue and priority, and the dashboard's HTTP function.

    They only await the engine, whose own threads run the jobs, so they never block the worker's loop.
    """

    def __init__(self, jobs: "App", authorize: Authorize | None = None, route: str = DEFAULT_ROUTE) -> None:
        self._jobs = jobs
        self.host_json = HostJson.read()
        self.host_json.check_timeout(jobs.host.longest_timeout)
        jobs.host.allow(self.host_json.messages_at_once)
        self.blueprint = func.Blueprint()  # type: ignore[no-untyped-call]
        self.timer = self._add_timer()
        self.queues = [(lane, self._add_queue(lane)) for lane in jobs.host.lanes]
        self.http = self._add_http(authorize, route)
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

    def _add_http(self, authorize: Authorize | None, route: str) -> Function:
        if not _ROUTE.fullmatch(route):
            raise ConfigurationError(
                f"route={route!r} will not do. Use words and slashes, such as 'ops/jobs', "
                "that do not start with 'admin' or 'runtime'."
            )
        if not (authorize is None or callable(authorize)):
            raise ConfigurationError("authorize= takes a function of the request. Tokens go in settings.")
        app = cache(lambda: dashboard(self._jobs, authorize))

        # The dashboard does its own sign-in, since a function key would have to go in the address.
        @self.blueprint.function_name(function_name(self._jobs.name, "dashboard"))
        @self.blueprint.route(
            route=f"{route}/{{*path}}",
            trigger_arg_name="request",
            methods=[func.HttpMethod.GET, func.HttpMethod.HEAD, func.HttpMethod.POST],
            auth_level=func.AuthLevel.ANONYMOUS,
        )
        async def serve(request: func.HttpRequest) -> func.HttpResponse:
            from drumbeat.azure.http import answer

            return await answer(app(), route, request)

        function: Function = serve.build()
        return function


def function_name(*parts: str) -> str:
    """A name that the host accepts, and that differs, even ignoring case, whenever the parts do."""
    return "_".join(["drumbeat", *map(_name_part, parts)])


def _name_part(text: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")
    return slug if slug == text else f"{slug}--{hashlib.sha256(ascii(text).encode()).hexdigest()[:8]}"
