"""Enqueueing, handles, delays, priorities and what a job knows about itself."""

import asyncio
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from drumbeat import App, InvalidArgument, JobFailed, MaxRunning, NotFound, Retry, Window, current_job
from drumbeat.testing import harness
from tests.engine.support import DAY, HOUR, START, Hold, elapsed, eventually, messages, nothing_stored, state


def test_a_job_is_stored_then_run(jobs, double, h):
    handle = double.enqueue(21)
    assert (handle.created, state(handle), double.runs) == (True, "queued", [])
    h.drain()
    assert handle.result() == jobs.handle(handle.id).result() == 42
    info = handle.info()
    assert (info.name, info.args, info.state, info.attempts, info.errors) == ("double", {"n": 21}, "succeeded", 1, [])


def test_a_job_is_still_its_function_and_current_job_is_inert_there(jobs, h):
    @jobs.job
    def plain(n: int):
        """Its own words."""
        job = current_job()
        job.progress(50, "half")
        return n, job.id, job.tenant, job.user, job.correlation_id, job.scheduled_for, job.stop_requested

    @jobs.job(name="other")
    async def later(n: int) -> int:
        return n

    assert plain(1) == (1, None, None, None, None, None, False)
    assert asyncio.run(later(2)) == 2
    assert (plain.__name__, plain.__doc__, later.name) == ("plain", "Its own words.", "other")
    assert not h.requests


def test_a_call_is_not_sent_until_it_is_enqueued(double, h):
    with nothing_stored(h):
        call = double.using(tenant="acme").call(4)
    handle = call.enqueue()
    h.drain()
    assert (handle.result(), handle.info().tenant) == (8, "acme")


def test_parameters_may_have_any_name_or_kind(jobs, h):
    @jobs.job
    def odd(a: int, /, self: int, *rest: int, delay: int = 4, **more: int) -> list:
        return [a, self, list(rest), delay, more]

    handle = odd.enqueue(1, 2, 3, key=5)
    h.drain()
    assert handle.result() == [1, 2, [3], 4, {"key": 5}]


def test_info_shows_every_option():
    jobs = App("test", queues=["mail"], windows={"smtp": Window(5)})

    @jobs.job(timeout=20, window="smtp", max_running=3)
    def send(to: str, copies: int = 1): ...

    with harness(jobs, start=START):
        first = send.enqueue("a")
        chosen = {"queue": "mail", "priority": "low", "key": "k", "tenant": "t", "user": "u", "correlation_id": "c"}
        info = send.using(delay=60, expires=90, after=first, retry=Retry(2), **chosen).enqueue("b", 2).info()
    assert {option: getattr(info, option) for option in chosen} == chosen
    assert (info.due, info.expires) == (START + timedelta(seconds=60), START + timedelta(seconds=60 + 90))
    assert (info.after, info.retry.attempts, info.timeout) == (first.id, 2, 20)
    assert (info.window, info.max_running, info.args) == (("smtp",), MaxRunning(3), {"to": "b", "copies": 2})
    assert first.id in info.waiting_for


def test_using_leaves_the_job_as_it_was_and_chains(double, h):
    low = double.using(priority="low", tenant="a")
    info = low.using(tenant="b").enqueue(1).info()
    assert (info.priority, info.tenant, low.enqueue(1).info().tenant) == ("low", "b", "a")
    assert double.enqueue(1).info().priority == "normal"


def test_result_times_out_and_says_what_the_job_is_doing(double, h):
    with pytest.raises(TimeoutError, match=r"double.*scheduled"):
        double.using(delay=HOUR).enqueue(1).result(timeout=timedelta(milliseconds=20))


@pytest.mark.parametrize("job_id", ["", "nonsense", "../x", "0" * 25 + "-0", "0" * 25 + "-9999999999", None])
def test_an_unknown_id_is_not_found(jobs, h, job_id):
    for action in ("info", "result", "cancel", "retry"):
        with pytest.raises(NotFound):
            getattr(jobs.handle(job_id), action)()


@pytest.mark.parametrize("delay", [0.5, 1, 59, 89, 90, 91, 150, 6 * HOUR, 8 * DAY, 400 * DAY])
@pytest.mark.parametrize("option", ["delay", "at"])
def test_case_long_delay(jobs, h, option, delay):
    ran = []
    note = jobs.job(name="note")(lambda: ran.append(elapsed(h)))
    handle = note.using(**{option: delay if option == "delay" else START + timedelta(seconds=delay)}).enqueue()
    assert (state(handle), handle.info().due) == ("scheduled", START + timedelta(seconds=delay))
    h.advance(delay + HOUR)
    assert len(ran) == 1 and delay <= ran[0] <= delay + 1


def test_a_time_in_the_past_is_now(double, h):
    double.using(at=datetime(1960, 1, 1, tzinfo=UTC)).enqueue(1)
    h.drain()
    assert double.runs == [1]


def test_case_delays_that_trigger_autoscale(double, h):
    double.using(delay=DAY).enqueue_many({"n": n} for n in range(9_900))
    for n in range(9_900, 10_000):
        double.using(delay=DAY).enqueue(n)
    double.enqueue(-1)
    assert len(messages(h)) == 1
    h.advance(DAY - HOUR)
    assert not messages(h)
    h.advance(HOUR - 1)
    assert double.runs == [-1]
    h.advance(1)
    assert sorted(double.runs) == list(range(-1, 10_000))


def test_a_backlog_never_holds_up_a_higher_priority(double, h):
    for n, priority in enumerate(["low"] * 40 + ["normal"] * 40 + ["high"]):
        double.using(priority=priority).enqueue(n)
    assert len(h.storage.dump()["queues"]) == 3
    h.drain()
    assert double.runs[0] == 80 and double.runs.index(40) < double.runs.index(0)


def test_jobs_that_a_job_enqueues_inherit_its_context(jobs, h):
    @jobs.job
    async def child(batch_id: str = "") -> list:
        job = current_job()
        return [job.tenant, job.user, job.correlation_id]

    @jobs.job
    def parent() -> str:
        child.enqueue()
        child.using(user="other").enqueue()
        child.enqueue_many([{}, child.call()], then=child)
        return current_job().id

    handle = parent.using(tenant="t", user="u", correlation_id="c", priority="low").enqueue()
    h.drain()
    assert handle.result() == handle.id
    assert sorted(found.result() for found in jobs.find(job=child)) == [["t", "other", "c"]] + [["t", "u", "c"]] * 4
    assert child.enqueue().info().tenant is None


def test_neighbours_in_a_batch_share_no_context(jobs, h):
    left_behind = ContextVar("left_behind", default="clean")

    @jobs.job
    def peek() -> list:
        seen = left_behind.get()
        left_behind.set("dirty")
        return [seen, current_job().tenant, current_job().user]

    who = [("a", "1"), ("a", "2"), ("b", None), (None, None)]
    batch = peek.enqueue_many(peek.using(tenant=tenant, user=user).call() for tenant, user in who)
    h.drain()
    assert list(batch.results()) == [["clean", *pair] for pair in who]


def test_progress_shows_while_the_job_runs_and_never_blocks_it(jobs, h):
    hold = Hold()

    @jobs.job
    def slow():
        for _ in range(1000):
            current_job().progress(40, "row 4")
        hold()

    handle = slow.enqueue()
    with hold.during(h.drain):
        eventually(lambda: handle.info().progress == 40)
        info = handle.info()
        assert (info.state, info.message, info.attempts) == ("running", "row 4", 1)
    assert h.requests["table.merge"] < 10


@pytest.mark.parametrize(
    "value",
    [1970670598291982290, Decimal("0.10"), UUID(int=7), datetime(2027, 1, 2, 3, 4, 5, 678901, UTC), "Zoë <&> 日本"],
    ids=repr,
)
def test_case_types(jobs, h, value):
    kind, seen = type(value), []

    @jobs.job(unique=True)
    def echo(given: kind) -> kind:
        seen.append(given)
        if current_job().attempt == 1:
            raise ValueError
        return given

    batch = echo.enqueue_many([{"given": value}])
    h.advance(HOUR)
    (handle,) = jobs.find()
    seen += [handle.result(), handle.info().args["given"], echo.latest(value).value, *batch.results()]
    assert [(type(one), one, str(one)) for one in seen] == [(kind, value, str(value))] * 6


@pytest.mark.parametrize("character", ["a", "🥁"], ids=["ascii", "emoji"])
@pytest.mark.parametrize("length", [32_768, 32_769, 49_153, 65_537, 2_000_000])
def test_case_size_edges(jobs, h, length, character):
    text = character * length

    @jobs.job
    def same(given: str) -> bool:
        return given == text

    @jobs.job(unique=True)
    def make() -> str:
        return text

    @jobs.job(retry=Retry(attempts=2))
    def complain():
        raise ValueError(text)

    made, complained = make.enqueue(), complain.enqueue()
    if len(text.encode()) < 256 * 1024:
        compared = same.enqueue(text)
        h.advance(HOUR)
        assert compared.result() and made.result() == make.latest().value == text
    else:
        with nothing_stored(h), pytest.raises(InvalidArgument, match=r"given.*256 KiB"):
            same.enqueue(text)
        h.advance(HOUR)
        with pytest.raises(JobFailed, match="256 KiB"):
            made.result()
        assert made.info().attempts == 1
    errors = complained.info().errors
    assert [(error.type, error.text[:9]) for error in errors] == [("ValueError", text[:9])] * 2


def test_a_result_of_the_wrong_type_fails_the_job_once(jobs, h):
    @jobs.job
    def wrong() -> int:
        return "seven"

    handle = wrong.enqueue()
    h.advance(HOUR)
    assert (state(handle), handle.info().attempts) == ("failed", 1)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_plain_decorator_around_an_async_job_is_awaited_or_fails_loudly(jobs, h):
    ran = []

    async def body():
        ran.append(1)

    handle = jobs.job(name="wrapped")(lambda: body()).enqueue()
    h.drain()
    assert ran or state(handle) == "failed"
