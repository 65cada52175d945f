"""The host's rules for queue and timer triggers, on storage in memory and a clock that jumps."""

import asyncio
import base64
import selectors
from functools import wraps
from itertools import pairwise

import pytest

from drumbeat.errors import Unavailable
from drumbeat.host_json import HostJson
from drumbeat.runner.appetite import Appetite
from drumbeat.runner.listener import Listener
from drumbeat.runner.shift import Shift
from drumbeat.runner.siblings import Siblings
from drumbeat.runner.slots import Slots
from drumbeat.runner.timer import Timer
from drumbeat.storage.memory import MemoryStorage
from drumbeat.storage.retrying import RetryingStorage


class JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Nothing is left that could wake the test."
        self.now += timeout
        return []


def on_a_jumping_clock(test):
    @wraps(test)
    def run(*args, **kwargs):
        selector = JumpingSelector()
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = lambda: selector.now
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(test(*args, **kwargs))

    return run


def now():
    return asyncio.get_running_loop().time()


class Bench:
    def __init__(self, takes=0, fails=False, slots=1000, **rules):
        self.storage = MemoryStorage(now)
        self.queue = self.storage.queue("work")
        self.shift = Shift()
        self.calls = []
        self.running = self.most_running = 0
        self._takes, self._fails = takes, fails
        self._rules, self._slots = HostJson(**rules), Slots(slots)
        self._listening = []

    async def send(self, *texts, queue="work"):
        for text in texts:
            await self.storage.queue(queue).send(base64.b64encode(text.encode()).decode())

    def listen(self, queue="work", rank=0):
        storage = RetryingStorage(self.storage)
        listener = Listener(storage, queue, self._function, self._rules, self.shift, self._slots, rank=rank)
        self._listening.append(asyncio.create_task(listener.listen()))

    async def stop_after(self, seconds):
        await asyncio.sleep(seconds)
        self.shift.end()
        await asyncio.gather(*self._listening)

    async def poisoned(self):
        return [message.text for message in await self.storage.queue("work-poison").peek(32)]

    @property
    def bodies(self):
        return [message.get_body().decode() for _, message in self.calls]

    async def _function(self, message):
        self.calls.append((now(), message))
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        await asyncio.sleep(self._takes)
        self.running -= 1
        if self._fails:
            raise ValueError("no")


@pytest.mark.parametrize(("batch_size", "threshold"), [(8, 16), (1, 0), (32, 0)])
@on_a_jumping_clock
async def test_it_runs_a_batch_more_than_the_threshold_at_once(batch_size, threshold):
    bench = Bench(takes=1, batch_size=batch_size, new_batch_threshold=threshold)
    await bench.send(*map(str, range(100)))
    bench.listen()
    await bench.stop_after(101)
    assert bench.most_running == batch_size + threshold
    assert sorted(map(int, bench.bodies)) == list(range(100))
    assert await bench.queue.count() == 0


@on_a_jumping_clock
async def test_empty_polls_back_off_to_the_limit_and_a_message_resets_them(monkeypatch):
    bench = Bench(max_polling_interval=10)
    polls, receive = [], bench.queue.receive
    monkeypatch.setattr(bench.queue, "receive", lambda *args: polls.append(now()) or receive(*args))
    bench.listen()
    await asyncio.sleep(60)
    pauses = [later - earlier for earlier, later in pairwise(polls)]
    assert pauses[:4] == pytest.approx([0.1, 0.2, 0.3, 0.5], rel=0.17)
    assert pauses[-2:] == pytest.approx([10, 10])
    await bench.send("one")
    await bench.stop_after(11)
    [(found, _)] = bench.calls
    assert [at - found for at in polls if at >= found][:3] == pytest.approx([0, 0, 0.1])


@on_a_jumping_clock
async def test_a_long_run_keeps_its_message_hidden_and_then_deletes_it():
    bench = Bench(takes=2000, max_polling_interval=20)
    await bench.send("slow")
    bench.listen()
    await bench.stop_after(3000)
    assert bench.bodies == ["slow"]
    assert await bench.queue.count() == 0


@on_a_jumping_clock
async def test_a_failing_message_is_retried_after_the_delay_and_then_poisoned():
    bench = Bench(fails=True, max_dequeue_count=3, visibility_timeout=30)
    await bench.send("bad")
    bench.listen()
    await bench.stop_after(200)
    assert [message.dequeue_count for _, message in bench.calls] == [1, 2, 3]
    assert all(30 <= later - earlier <= 31.1 for (earlier, _), (later, _) in pairwise(bench.calls))
    assert await bench.poisoned() == ["YmFk"]
    assert await bench.queue.count() == 0


@on_a_jumping_clock
async def test_a_message_whose_receivers_all_crashed_is_poisoned_unread():
    bench = Bench(max_dequeue_count=1)
    await bench.send("bad")
    await bench.queue.receive(1, 1)
    bench.listen()
    await bench.stop_after(5)
    assert (bench.calls, await bench.poisoned()) == ([], ["YmFk"])


@pytest.mark.parametrize(
    ("encoding", "bodies", "poisoned"),
    [("base64", ["Zoë"], ["not a job!", "日本"]), ("none", ["not a job!", "日本", "Wm/Dqw=="], [])],
)
@on_a_jumping_clock
async def test_bodies_are_decoded_as_host_json_says(encoding, bodies, poisoned):
    bench = Bench(message_encoding=encoding)
    await bench.queue.send("not a job!")
    await bench.queue.send("日本")
    await bench.send("Zoë")
    bench.listen()
    await bench.stop_after(1)
    assert (bench.bodies, await bench.poisoned()) == (bodies, poisoned)


@on_a_jumping_clock
async def test_a_stop_settles_what_is_in_hand_and_takes_no_more():
    bench = Bench(takes=10, batch_size=2, new_batch_threshold=0)
    await bench.send(*"abcde")
    bench.listen()
    await bench.stop_after(1)
    assert bench.bodies == ["a", "b"]
    assert len(await bench.queue.peek(32)) == await bench.queue.count() == 3


@on_a_jumping_clock
async def test_an_outage_is_ridden_out_and_logged_once(caplog):
    bench = Bench(takes=5)
    await bench.send("before")
    bench.listen()
    await asyncio.sleep(1)
    bench.storage.down = True
    await asyncio.sleep(50)
    bench.storage.down = False
    await bench.send("after")
    await bench.stop_after(20)
    assert bench.bodies == ["before", "after"]
    assert await bench.queue.count() == 0
    assert caplog.text.count("Waiting for storage") == 1


@on_a_jumping_clock
async def test_a_stop_during_an_outage_does_not_wait_for_its_end():
    bench = Bench()
    bench.storage.down = True
    bench.listen()
    await bench.stop_after(20)
    assert now() < 27


@on_a_jumping_clock
async def test_shared_slots_cap_all_queues_and_go_to_the_higher_priority():
    bench = Bench(takes=1, slots=2)
    await bench.send(*["low"] * 6, queue="low")
    await bench.send(*["high"] * 6, queue="high")
    bench.listen("low", rank=2)
    bench.listen("high", rank=0)
    await bench.stop_after(10)
    assert bench.most_running == 2
    assert bench.bodies == ["low"] * 2 + ["high"] * 6 + ["low"] * 4


@on_a_jumping_clock
async def test_an_idle_higher_priority_leaves_every_slot_to_a_lower_one():
    bench = Bench(takes=1, slots=2)
    await bench.send(*["low"] * 6, queue="low")
    bench.listen("high", rank=0)
    bench.listen("low", rank=2)
    await bench.stop_after(2.5)
    assert [at for at, _ in bench.calls] == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (0, [25, 60, 120, 180]),
        (ValueError("no"), [25, 60, 120, 180]),
        (Unavailable("down"), [25, 26, 60, 120, 180]),
        (110, [25, 135, 180]),
    ],
    ids=["quick", "failing", "storage down", "overrunning"],
)
@on_a_jumping_clock
async def test_the_timer_ticks_at_once_and_then_on_the_minute(first, expected):
    ticks, shift = [], Shift()

    async def tick(timer):
        ticks.append(now())
        if len(ticks) == 1:
            if isinstance(first, Exception):
                raise first
            await asyncio.sleep(first)

    await asyncio.sleep(25)
    asyncio.get_running_loop().call_at(200, shift.end)
    await Timer(tick, shift, now).listen()
    assert ticks == pytest.approx(expected)


def using(share, when_full=lambda: None):
    """With one message in hand, which never ends."""
    appetite = Appetite(lambda: True, when_full, lambda: (0, share * now()))
    appetite.took([asyncio.Future()])
    return appetite


@on_a_jumping_clock
async def test_a_process_whose_jobs_wait_fetches_whole_batches():
    assert await Appetite(lambda: False, lambda: None).room(4) == 1  # Nothing is known yet.
    assert await using(0.01).room(4) == 4 and now() < 0.1


@on_a_jumping_clock
async def test_a_process_whose_jobs_hold_the_gil_takes_another_message_when_one_ends_or_proves_long(monkeypatch):
    monkeypatch.setattr("sys.getswitchinterval", lambda: 0)  # So every timer counts as late.
    appetite = using(1)
    assert await appetite.room(4) == 1 and 2 < now() < 2.1
    appetite.took([asyncio.create_task(asyncio.sleep(0.5))])
    assert await appetite.room(4) == 1 and 2.5 < now() < 2.7


@on_a_jumping_clock
async def test_jobs_that_compute_outside_the_gil_hold_back_no_message_for_long():
    assert await using(1).room(4) == 1 and now() < 0.3


@on_a_jumping_clock
async def test_a_full_process_cuts_short_its_siblings_pause_on_that_queue(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1000 + now())
    monkeypatch.setattr("sys.getswitchinterval", lambda: 0)
    shift = Shift(Siblings())
    full = asyncio.create_task(using(1, lambda: shift.call_siblings("busy")).room(4))
    await shift.rest_unless_called("busy", 1)
    assert now() == pytest.approx(0.1)
    await shift.rest_unless_called("quiet", 1)
    assert now() == pytest.approx(1.1)
    await full


@pytest.mark.parametrize(("share", "waits"), [(0.9, True), (0.1, False)])
@on_a_jumping_clock
async def test_late_timers_hold_a_fetch_back_only_while_the_engine_is_busy(share, waits, monkeypatch):
    monkeypatch.setattr("sys.getswitchinterval", lambda: 0)
    appetite = Appetite(lambda: True, lambda: None, lambda: (share * now(), 0))
    appetite.took([asyncio.Future()])
    assert await appetite.room(4) == 4 and (now() > 0.5) == waits
