"""Whatever bytes a message or a row holds, workers and the tick go on with everything else."""

import base64
import json
import math
from contextlib import suppress
from random import Random

import msgspec
import pytest

from drumbeat import App
from drumbeat.engine import foreign
from drumbeat.storage.memory import Faults
from drumbeat.testing import harness
from tests.engine.formats.opening import FIXTURES, opened, read
from tests.engine.support import DAY, HOUR, MINUTE, START, deliver, messages, run, state, take_messages, tick

ODD = [None, True, -1, 0, 2**63, 1e300, -1e300, math.nan, math.inf, "", "x", "a|b/#", b"", b"\xff", [], [[]], {}]


def mutated(random, value):
    """Still well formed, with one part replaced."""
    if isinstance(value, dict) and value and random.random() < 0.95:
        key = random.choice(list(value))
        return {**value, key: mutated(random, value[key])}
    if isinstance(value, list) and value and random.random() < 0.9:
        at = random.randrange(len(value))
        return [*value[:at], mutated(random, value[at]), *value[at + 1 :]]
    alike = [odd for odd in ODD if type(odd) is type(value)]
    return random.choice(alike if alike and random.random() < 0.7 else ODD)


def spoiled(random, data):
    for header in (0, 1):
        try:
            record = msgspec.msgpack.decode(data[header:])
        except (msgspec.DecodeError, ValueError):
            continue
        if random.random() < 0.7:
            return data[:header] + msgspec.msgpack.encode(mutated(random, record))
    return random.choice([b"", random.randbytes(len(data)), data[: len(data) // 2], b"\x01" + b"\x91" * 50_000])


def spoil(random, row):
    fields = row["fields"]
    if not fields or random.random() < 0.1:
        row["key"] = row["key"][: random.randint(1, len(row["key"]))] + random.choice(["", "x", "|", "0|x"])
        return
    binary = [name for name, value in fields.items() if isinstance(value, list) and value[0] == "bytes"]
    if binary and random.random() < 0.7:
        name = random.choice(binary)
        fields[name] = ["bytes", base64.b64encode(spoiled(random, base64.b64decode(fields[name][1]))).decode()]
    elif random.random() < 0.3:
        del fields[random.choice(list(fields))]
    else:
        fields[random.choice(list(fields))] = random.choice(["", "x", -1, True, ["float", "nan"], ["bytes", "/w=="]])


def test_any_bytes_as_a_message_are_handled(jobs, double, h):
    random, lane = Random(0), jobs.host.lanes[0]
    bodies = [b"", b"{", b"{}", b"null", b"[" * 40_000, b'{"type":' + b"[" * 40_000, b"\xff" * 60_000]
    bodies += [random.randbytes(random.randrange(200)) for _ in range(50)]
    for body in bodies + [base64.b64encode(body)[:60_000] for body in bodies]:
        deliver(jobs, (lane, body))
    double.enqueue(1)
    h.drain()
    assert double.runs == [1] and len(run(foreign.newest(h.engine, 999))) == 2 * len(bodies)


@pytest.mark.parametrize("seed", range(4))
def test_a_message_of_drumbeats_own_with_a_part_spoiled_is_handled(seed):
    random = Random(seed)
    with opened(read(FIXTURES[-1])) as (stored, h):
        originals = [json.loads(base64.b64decode(message["text"])) for message in messages(h)]
        for _ in range(150):
            message = random.choice(originals)
            if "carried" in message and random.random() < 0.5:
                carried = spoiled(random, base64.b64decode(message["carried"]))
                message = message | {"carried": base64.b64encode(carried).decode()}
            else:
                message = mutated(random, message)
            deliver(stored.app, (stored.app.host.lanes[0], msgspec.json.encode(message)))
        handle = stored.echo.enqueue("sound")
        h.advance(MINUTE)
        assert handle.result(0) == "sound"


class Fuse(Faults):
    """Takes storage down under an engine that loops, so that the test fails and does not hang."""

    def __init__(self, h):
        super().__init__()
        self.h = h

    def strikes(self, chance):
        self.h.storage.down = self.h.requests.total() > 8000
        return False


def work_as_a_host_does(app):
    """A host outlives a function that raises."""
    for _ in range(30):
        for message in take_messages(app):
            with suppress(Exception):
                deliver(app, message)


@pytest.mark.parametrize("seed", [None, *range(24)])  # None spoils nothing.
def test_spoiled_rows_hold_up_no_sound_job_and_no_schedule(seed):
    random, fixture = Random(seed), read(FIXTURES[-1])
    for name, table in fixture["storage"]["tables"].items():
        for row in random.sample(table, 0 if seed is None else len(table) // 3):
            spoil(random, row)
        fixture["storage"]["tables"][name] = list({(row["partition"], row["key"]): row for row in table}.values())
    with opened(fixture) as (stored, h):
        jobs, h.storage.faults = stored.app, Fuse(h)
        sound = [stored.echo.using(delay=200 * (n % 2), tenant="sound").enqueue("sound") for n in range(40)]
        take_messages(jobs)  # Lost, so that every one of these jobs needs the tick.
        jobs.schedules.put("sound", stored.echo.using(tenant="sound").call("on time"), cron="35 * * * *")
        for _ in range(7):
            h.outage(MINUTE)
            tick(jobs)
            work_as_a_host_does(jobs)
        assert {state(handle) for handle in sound} == {"succeeded"}
        assert jobs.find(text="on time", state="succeeded").count() == 1
        jobs.schedules.remove("sound")
        for _ in range(2):
            h.outage(8 * DAY)
            tick(jobs)
        assert jobs.find(tenant="sound").count() == 0


@pytest.mark.parametrize("missing", ["l", "x", "k", "i", "t", "b"])
def test_jobs_can_be_steered_and_purged_after_rows_beside_them_are_deleted(missing):
    jobs = App("test")
    plain, unique = jobs.job(name="plain")(lambda: 1), jobs.job(name="unique", unique=True)(lambda: 1)
    with harness(jobs, start=START) as h:
        senders = [plain.using(key="k"), unique]
        handles = [sender.using(delay=HOUR).enqueue() for sender in senders]
        handles += jobs.find(batch=plain.using(delay=HOUR).enqueue_many([{}]))
        h.advance(5 * MINUTE)
        dump = h.storage.dump()
        for table in dump["tables"].values():
            table[:] = [row for row in table if not row["key"].startswith(missing)]
        h.storage.load(dump)
        h.storage.faults = Fuse(h)
        assert all(handle.cancel() and handle.retry() for handle in handles)
        h.advance(HOUR)
        assert [handle.result(0) for handle in handles] == [1] * 3
        h.advance(8 * DAY)
        assert set(jobs.find()) <= ({handles[2]} if missing == "b" else set())
