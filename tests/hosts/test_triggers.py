import inspect
import json
import subprocess
import sys

import azure.functions as func
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from drumbeat import App, ConfigurationError
from drumbeat.azure import blueprint, function_app
from drumbeat.azure.triggers import Triggers, function_name
from drumbeat.testing import harness
from tests.hosts.host_rules import check_host_rules


def index(app):
    return [
        (function.get_function_name(), [json.loads(raw) for raw in function.get_raw_bindings()])
        for function in app.get_functions()
    ]


def triggers(functions, kind):
    return [binding for _, bindings in functions for binding in bindings if binding["type"] == kind]


def nothing() -> None: ...


def test_there_is_one_timer_and_a_queue_function_for_each_lane():
    jobs = App("hotel", connection="Other")
    jobs.job(queue="mail")(nothing)
    functions = index(function_app(jobs))
    check_host_rules(functions)
    assert [timer["schedule"] for timer in triggers(functions, "timerTrigger")] == ["0 * * * * *"]
    assert [(queue["queueName"], queue["connection"]) for queue in triggers(functions, "queueTrigger")] == [
        (lane.name, "Other") for lane in jobs.host.lanes
    ]
    assert {"drumbeat_hotel_tick", "drumbeat_hotel_mail_high"} <= {name for name, _ in functions}


def test_no_trigger_blocks_the_workers_loop():
    made = Triggers(App("hotel"))
    functions = [made.timer, *(function for _, function in made.queues)]
    assert all(inspect.iscoroutinefunction(function.get_user_function()) for function in functions)


def test_blueprints_join_an_existing_app():
    app = func.FunctionApp()

    @app.route("hello")
    def tick(req): ...

    app.register_functions(blueprint(App("hotel", queues=["send_mail", "send-mail", "Send-Mail"])))
    app.register_functions(blueprint(App("shop", queues=["send_mail"]), route="shop"))
    functions = index(app)
    check_host_rules(functions)
    assert len(triggers(functions, "timerTrigger")) == 2


@settings(derandomize=True, max_examples=50, database=None)
@given(st.sets(st.tuples(st.text(), st.text()), min_size=2))
@example({("a_b", "c"), ("a", "b_c"), ("a-b", "c"), ("A-b", "c"), ("x" * 200, "日本"), ("x" * 201, "日本")})
def test_function_names_are_valid_and_distinct_for_any_names(names):
    check_host_rules([(function_name(app, queue, "normal"), []) for app, queue in names])


def test_a_timeout_must_be_below_the_hosts(tmp_path):
    jobs = App("hotel")
    jobs.job(timeout=1800)(nothing)
    with pytest.raises(ConfigurationError, match=r"timeout=1800 .* functionTimeout .* host\.json"):
        function_app(jobs)
    (tmp_path / "host.json").write_text('{"functionTimeout": "00:30:01"}')
    assert triggers(index(function_app(jobs)), "queueTrigger")


async def test_a_long_timeout_declared_late_fails_the_timer_function():
    jobs = App("hotel")
    tick = Triggers(jobs).timer.get_user_function()
    jobs.job(timeout=3600)(nothing)
    with harness(jobs), pytest.raises(ConfigurationError, match="functionTimeout"):
        await tick(None)


def test_a_queue_declared_too_late_for_a_trigger_is_refused():
    jobs = App("hotel")
    function_app(jobs)
    with pytest.raises(ConfigurationError, match="late"):
        jobs.job(queue="late")(nothing)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("drumbeat.azure", "aiohttp azure.data azure.identity azure.storage jinja2 rich starlette typer"),
        ("drumbeat.cli", "aiohttp azure starlette watchfiles"),
    ],
)
def test_importing_it_leaves_the_heavy_libraries_alone(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert module in loaded
    assert not set(heavy.split()) & set(loaded)
