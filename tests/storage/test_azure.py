"""The Azure adapter when things go wrong between it and Azurite."""

import asyncio
import logging
import math
import re
import socket
import subprocess
import sys
import time
import traceback
from datetime import UTC, datetime, timedelta

import pytest
from azure.core.settings import settings as sdk_settings
from azure.storage.queue import generate_account_sas

from drumbeat.errors import Unavailable
from drumbeat.runner.azurite import ACCOUNT, KEY
from drumbeat.storage.azure import link, open_storage
from drumbeat.storage.azure.clock import AccountClock
from drumbeat.storage.ports import Rejected, Transient, Write
from drumbeat.storage.retrying import RetryingStorage
from tests.proxy import Proxy


@pytest.fixture
def name(azure_env):
    return azure_env


@pytest.fixture
def proxy(azurite):
    with Proxy(azurite.connection_string) as proxy:
        yield proxy


@pytest.fixture
async def connect(name, monkeypatch):
    opened = []

    def connect(connection_string):
        monkeypatch.setenv("AzureWebJobsStorage", connection_string)
        opened.append(open_storage())
        return opened[-1]

    yield connect
    for storage in opened:
        await storage.close()


@pytest.fixture
def storage(connect, proxy):
    return connect(proxy.connection_string)


def requests_of(storage, name):
    table, queue = storage.table(name), storage.queue(name)
    return [
        lambda: table.write("p", [Write("upmerge", "a")]),
        lambda: table.write("p", [Write("upsert", "a"), Write("upsert", "b")]),
        lambda: table.get("p", "a"),
        lambda: table.query("p", "", None),
        lambda: queue.send("a"),
        lambda: queue.receive(1, 1),
        lambda: queue.peek(1),
        queue.count,
    ]


def with_sas(connection_string, expires_in):
    expiry = datetime.now(UTC) + timedelta(hours=expires_in)
    sas = generate_account_sas(ACCOUNT, KEY, "sco", "rwdlacup", expiry, services="qt")
    return connection_string.replace(f"AccountKey={KEY}", f"SharedAccessSignature={sas}")


@pytest.mark.parametrize(
    ("status", "code", "error", "advice"),
    [
        (503, "ServerBusy", Transient, "503 ServerBusy"),
        (500, "OperationTimedOut", Transient, "busy"),
        (404, "", Transient, "Check the address"),
        (413, "RequestBodyTooLarge", Rejected, "RequestBodyTooLarge"),
        (403, "KeyBasedAuthenticationNotPermitted", Unavailable, "AzureWebJobsStorage__accountName"),
    ],
)
async def test_each_call_is_one_try(storage, proxy, name, status, code, error, advice):
    proxy.answer(status, code, times=math.inf)
    for tries, request in enumerate(requests_of(storage, name), 1):
        with pytest.raises(error, match=advice):
            await request()
        assert proxy.requests.total() == storage.requests.total() == tries


async def test_a_lost_reply_is_transient_though_the_write_landed(storage, proxy, name):
    table, queue = storage.table(name), storage.queue(name)
    await table.write("p", [Write("insert", "a")])
    await queue.send("a")
    proxy.drop_replies(3)
    for request in (
        table.write("p", [Write("insert", "b")]),
        table.write("p", [Write("insert", "c"), Write("insert", "d")]),
        queue.send("b"),
    ):
        with pytest.raises(Transient):
            await request
    assert (len((await table.query("p", "", None)).rows), await queue.count()) == (4, 2)


async def test_a_silent_service_is_given_up_on(storage, proxy, name, monkeypatch):
    monkeypatch.setattr(link, "REQUEST_TIMEOUT", 0.05)
    proxy.delay = 60
    with pytest.raises(Transient, match="did not answer in time"):
        await storage.queue(name).send("a")


async def test_a_name_that_is_being_deleted_is_waited_for(storage, proxy, name):
    patient = RetryingStorage(storage, [0, 0])
    proxy.answer(409, "TableBeingDeleted", 2, lambda request: request.target.endswith("/Tables"))
    proxy.answer(409, "QueueBeingDeleted", 2, lambda request: request.method == "PUT")
    await patient.table(name).write("p", [Write("insert", "a")])
    await patient.queue(name).send("a")
    assert (storage.requests["table.create"], storage.requests["queue.create"]) == (3, 3)
    assert await storage.queue(name).count() == 1


async def test_processes_may_race_to_create(connect, proxy, name):
    proxy.delay = 0.05
    rivals = [connect(proxy.connection_string) for _ in range(3)]
    await asyncio.gather(
        *(rival.table(name).write("p", [Write("insert", str(n))]) for n, rival in enumerate(rivals)),
        *(rival.queue(name).send("a") for rival in rivals),
    )
    assert len((await rivals[0].table(name).query("p", "", None)).rows) == 3
    assert await rivals[0].queue(name).count() == 3


async def test_a_shared_access_signature_works(connect, azurite, name):
    storage = connect(with_sas(azurite.connection_string, 1))
    for request in requests_of(storage, name):
        await request()
    assert (await storage.table(name).get("p", "b")).key == "b"


async def test_errors_name_the_place_and_the_fix_but_no_secret(connect, azurite, name, caplog):
    caplog.set_level(logging.DEBUG)
    good, wrong_key = azurite.connection_string, KEY[::-1].lstrip("=") + "=="
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        unreachable = re.sub(r":\d+/", f":{deaf.getsockname()[1]}/", with_sas(good, 1))
        for connection, error, advice in [
            (good.replace(KEY, wrong_key), Unavailable, "AccountKey in AzureWebJobsStorage"),
            (with_sas(good, -1), Unavailable, "SharedAccessSignature in AzureWebJobsStorage"),
            (unreachable, Transient, "drumbeat dev"),
        ]:
            secret = re.search(r"(?:AccountKey|sig)=([^;&]+)", connection)[1]
            for request in requests_of(connect(connection), name):
                with pytest.raises(error, match=rf"127\.0\.0\.1.*{advice}") as raised:
                    await request()
                assert raised.value.__context__ is None
                assert secret not in "".join(traceback.format_exception(raised.value)) + caplog.text


async def test_requests_are_neither_logged_nor_traced(storage, name, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    traced = []
    monkeypatch.setattr(sdk_settings.tracing_enabled, "_user_value", True)
    for module in ("tracing.decorator", "tracing.decorator_async", "pipeline.policies._distributed_tracing"):
        tracer = "get_tracer" if "policies" in module else "_get_tracer"
        monkeypatch.setattr(f"azure.core.{module}.{tracer}", lambda **_: traced.append(True))
    for request in requests_of(storage, name):
        await request()
    assert (traced, caplog.messages) == ([], [])


async def test_a_proxy_setting_is_honoured_except_for_loopback(connect, azurite, proxy, name, monkeypatch):
    monkeypatch.setenv("http_proxy", re.search(r"QueueEndpoint=(http://[^/]+)", proxy.connection_string)[1])
    await connect(azurite.connection_string).queue(name).send("a")
    assert not proxy.requests
    # Only the proxy is ever connected to, and it forwards to Azurite whatever the host.
    remote = re.sub(r"127\.0\.0\.1:\d+", "storage", azurite.connection_string)
    assert await connect(remote).queue(name).count() == 1
    assert proxy.requests == {"queue.GET": 1}


async def test_a_wrong_local_clock_is_corrected_by_one_request(connect, azurite, monkeypatch):
    monkeypatch.setattr(link, "AccountClock", lambda: AccountClock(lambda: time.time() + 300))
    storage = connect(azurite.connection_string)
    await storage.sync_clock()
    await storage.sync_clock()
    assert storage.now() == pytest.approx(time.time(), abs=2)
    assert storage.skew() == pytest.approx(300, abs=2)
    assert storage.requests.total() == 1


async def test_only_the_account_can_set_the_clock(storage, proxy):
    proxy.answer(503)
    with pytest.raises(Transient):
        await storage.sync_clock()


FORKING = """
import os, sys
from drumbeat.bridge import ENGINE_THREAD
from drumbeat.storage.azure import open_storage

def run(work):
    return ENGINE_THREAD.submit(work).result()

storage = open_storage()
queue = storage.queue(os.environ["DRUMBEAT_NAMESPACE"])
run(queue.send("parent"))
if not os.fork():
    run(queue.send("child"))
    run(storage.close())
    os._exit(0)
os.wait()
print(run(queue.count()), "azure.identity" in sys.modules)
run(storage.close())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_it_survives_a_fork_and_closes_quietly(azure_env):
    python = sys.executable, "-W", "ignore:This process"  # From 3.12, Python warns of any fork beside a thread.
    done = subprocess.run([*python, "-c", FORKING], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("2 False\n", "")
