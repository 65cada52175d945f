"""Bad input is refused at once, naming the value and the fix, and no option is accepted and ignored."""

import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from drumbeat import App, ConfigurationError, DrumbeatError, InvalidArgument, MaxRunning, Retry, Window
from tests.engine.support import HOUR, START, nothing_stored

NAIVE = datetime(2027, 1, 5)


def refused(pattern):
    return pytest.raises(DrumbeatError, match=pattern)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"retries": 3}, "retries.*Did you mean 'retry'"),
        ({"delay": 3}, "no option 'delay'"),
        ({"retry": 3}, r"Retry\(attempts=3\)"),
        ({"name": ""}, "name"),
        ({"name": "x" * 201}, "200"),
        ({"name": "double"}, "already declared"),
        ({"aliases": ["double"]}, "already declared"),
        ({"aliases": [1]}, "aliases"),
        ({"queue": ""}, "queue"),
        ({"priority": "urgent"}, "urgent.*high, normal, low"),
        ({"priority": 1}, "priority=1"),
        ({"timeout": 0}, "timeout=0"),
        ({"timeout": "5m"}, "5m.*timedelta"),
        ({"timeout": float("inf")}, "timeout=inf"),
        ({"expires": -1}, "expires=-1"),
        ({"unique": "room_id"}, "True or False"),
        ({"window": "smtp"}, "smtp.*windows="),
        ({"window": Window(1)}, "window"),
        ({"max_running": 0}, "max_running=0"),
        ({"max_running": True}, "max_running=True"),
        ({"max_running": MaxRunning(1, by="acount")}, "Did you mean 'account'"),
        ({"cron": "61 * * * *"}, "61"),
        ({"cron": "hourly"}, "hourly"),
        ({"cron": ""}, "cron"),
        ({"cron": "0 * * * *", "tz": "Europe/Pariss"}, "Europe/Paris"),
        ({"cron": "0 * * * *", "tz": "../../etc/passwd"}, "etc/passwd"),
        ({"cron": "0 * * * *", "misfire": "never"}, "latest, all, skip"),
        ({"tz": "UTC"}, "cron="),
        ({"misfire": "all"}, "cron="),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_a_bad_declaration(jobs, double, options, says):
    def job(account: str = ""): ...

    with refused(says):
        jobs.job(**options)(job)
    assert jobs.job(job).name == "job"


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: App(""), "name"),
        (lambda: App("a", rate=10), "Window"),
        (lambda: App("a", windows={"smtp": 10}), "Window"),
        (lambda: App("a", windows=[Window(1)]), "windows"),
        (lambda: App("a", retention=0), "retention"),
        (lambda: App("a", failed_retention="30d"), "failed_retention"),
        (lambda: App("a", queues=[None]), "queues"),
        (lambda: App("a", connection="AccountKey=secret"), "^(?!.*secret).*setting"),
        (lambda: App("a").job("named"), "name="),
        (lambda: App("a").job(cron="0 * * * *", name="j")(lambda needed: None), "needed"),
        (lambda: App("a").job(name="j")(lambda: (yield)), "producer"),
        (lambda: App("a").producer(print), "not a job"),
        (lambda: Retry(attempts=0), "attempts=0"),
        (lambda: Retry(backoff=-1), "backoff=-1"),
        (lambda: Retry(on=ValueError()), "class"),
        (lambda: Window(0), "limit=0"),
        (lambda: Window(1.5), "limit=1.5"),
        (lambda: Window(1, per=0), "per=0"),
        (lambda: Window(len), "by="),
        (lambda: MaxRunning(1, by=""), "by="),
    ],
)
def test_a_bad_app_or_option_object(make, says):
    with refused(says):
        make()


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"dealy": 1}, "Did you mean 'delay'"),
        ({"timeout": 1}, "no option 'timeout'"),
        ({"at": NAIVE}, "2027-01-05.*time zone"),
        ({"at": 1_800_000_000}, "datetime"),
        ({"at": START, "delay": 1}, "only one"),
        ({"expires": NAIVE}, "time zone"),
        ({"expires": 0}, "expires=0"),
        ({"delay": -1}, "delay=-1"),
        ({"delay": float("nan")}, "delay=nan"),
        ({"delay": timedelta.max}, "1,000 years"),
        ({"delay": START}, "timedelta"),
        ({"after": "an id"}, "handle"),
        ({"key": 42}, "key=42.*str"),
        ({"key": ""}, "key"),
        ({"tenant": "t" * 1001}, "1,000"),
        ({"user": "\ud800"}, "surrogate"),
        ({"queue": "defualt"}, "trigger.*'default'"),
        ({"priority": "top"}, "top"),
        ({"retry": False}, "Retry"),
        ({"spacing": 1}, "enqueue_many"),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_a_bad_option_at_enqueue(double, h, options, says):
    with nothing_stored(h), refused(says):
        double.using(**options).enqueue(1)


@pytest.mark.parametrize(
    ("args", "kwargs", "says"),
    [
        ((), {}, r"\bn\b"),
        ((1, 2), {}, "double"),
        ((1,), {"m": 2}, r"\bm\b"),
        (("1",), {}, r"\bn\b"),
        ((1.5,), {}, r"\bn\b"),
    ],
)
def test_a_wrong_argument(double, h, args, kwargs, says):
    for send in (double.enqueue, double.call):
        with nothing_stored(h), pytest.raises(InvalidArgument, match=says):
            send(*args, **kwargs)


@pytest.mark.parametrize(
    ("misuse", "says"),
    [
        ("double.enqueue_many({'n': 1})", "iterable of dicts"),
        ("double.enqueue_many(5)", "iterable of dicts"),
        ("double.enqueue_many([1])", "dict"),
        ("double.enqueue_many([{'n': 1}], then=double)", "batch's id"),
        ("double.enqueue_many([{'n': 1}], then=print)", "not a job"),
        ("double.enqueue_many([{'n': 1}], then=room.call('x'))", "not a job"),
        ("double.enqueue_many([{'n': 1}], then=note.using(key='k'))", "key="),
        ("double.enqueue_many([foreign.call()])", "other"),
        ("double.using(key='k').enqueue_many([{'n': 1}])", "key="),
        ("double.using(spacing=1).call(1)", "enqueue_many"),
        ("double.using(after=jobs.handle('0' * 25 + '-0')).enqueue(1)", "no job"),
        ("double.using(after=jobs.handle('0' * 25 + '-0')).enqueue_many([{'n': 1}])", "no job"),
        ("double.enqueue_many([double.using(after=jobs.handle('0' * 25 + '-0')).call(1)])", "no job"),
        ("double.enqueue_many([], then=note.using(after=jobs.handle('0' * 25 + '-0')))", "after="),
        ("room.using(key='k').enqueue('x')", "unique"),
        ("room.using(delay=1).latest('x')", "delay="),
        ("jobs.producer(double, spacing=-1)", "spacing"),
        ("jobs.producer(double, then=double)", "batch's id"),
        ("jobs.producer(double.using(key='k'), name='p')(lambda: [])", "key="),
        ("jobs.producer(double, every=5, name='p')(lambda: [])", "every"),
        ("jobs.schedules.put('s', double, cron='0 * * * *')", "call"),
        ("jobs.schedules.put('', double.call(1), cron='0 * * * *')", "id"),
        ("jobs.schedules.put('s', double.call(1), cron='* * *')", r"\* \* \*"),
        ("jobs.schedules.put('s', double.call(1), cron='0 * * * *', tz='Mars')", "Mars"),
        ("jobs.schedules.put('s', double.call(1), cron='0 * * * *', misfire='no')", "misfire"),
        ("jobs.schedules.put('s', foreign.call(), cron='0 * * * *')", "other"),
        ("jobs.schedules.put('s', double.using(key='k').call(1), cron='0 * * * *')", "key="),
        ("jobs.schedules.put('s', double.using(at=START).call(1), cron='0 * * * *')", "at="),
        ("jobs.schedules.put('s', double.using(expires=START).call(1), cron='0 * * * *')", "expires="),
        ("jobs.pause()", "exactly one"),
        ("jobs.pause(queue='default', tenant='a')", "exactly one"),
        ("jobs.pause(queue='defualt')", "'default'"),
        ("jobs.pause(job='duble')", "'double'"),
        ("jobs.resume(job='duble')", "'double'"),
        ("jobs.resume(queue='defualt')", "'default'"),
        ("jobs.find(state='done')", "succeeded"),
        ("jobs.find(state=[])", "state"),
        ("jobs.find(text='')", "text"),
        ("jobs.find(tenant='')", "tenant"),
        ("jobs.find(limit=0)", "limit"),
        ("jobs.find(since=NAIVE)", "time zone"),
        ("jobs.find(batch='')", "batch"),
    ],
)
def test_a_misuse_is_refused(jobs, double, h, misuse, says):
    names = {
        "jobs": jobs,
        "double": double,
        "note": jobs.job(name="note")(lambda text: None),
        "room": jobs.job(name="room", unique=True)(lambda text: None),
        "foreign": App("other").job(name="foreign")(lambda: None),
    }
    with nothing_stored(h), refused(says):
        eval(misuse, globals() | names)


@pytest.mark.parametrize("option", ["delay", "spacing"])
def test_a_jobs_own_expiry_does_not_silently_doom_a_delayed_call(jobs, h, option):
    job = jobs.job(name="job", expires=HOUR)(lambda: None)
    try:
        batch = job.using(**{option: 2 * HOUR}).enqueue_many([{}, {}])
    except ConfigurationError:
        return
    h.advance(3 * HOUR)
    assert batch.counts().succeeded == 2


def test_a_missing_account_says_what_to_set(double, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AzureWebJobsStorage", raising=False)
    monkeypatch.delenv("DRUMBEAT_MODE", raising=False)
    with pytest.raises(ConfigurationError, match="AzureWebJobsStorage"):
        double.enqueue(1)


@pytest.mark.skipif(sys.platform != "linux", reason="It caps memory with RLIMIT_DATA.")
def test_input_past_a_limit_is_refused_under_a_memory_and_cpu_cap():
    script = Path(__file__).with_name("oversized.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.split()) == (0, ["refused"] * 14), done.stdout + done.stderr[-2000:]
