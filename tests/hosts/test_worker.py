"""`drumbeat worker`, as real processes on Azurite."""

import json
import math
import os
import re
import signal
import time

import pytest

from drumbeat import App
from drumbeat.bridge import ENGINE_THREAD
from drumbeat.engine import foreign
from tests.hosts.processes import APP, is_running, until
from tests.proxy import Proxy

TEXT = "Zoë <&> 日本"


@pytest.fixture
def client(azure_env):
    """The project's jobs, declared as a deployment that only enqueues would declare them."""
    jobs = App("hosts")

    class Client:
        app = jobs

        @jobs.job
        def note(text: str) -> None: ...

        @jobs.job(queue="mail")
        def mail(text: str) -> None: ...

        @jobs.job
        def hold(number: int) -> None: ...

    return Client


def ready_pids(command):
    return [int(pid) for pid in re.findall(r"\[(\d+)\] Worker ready", command.said)]


@pytest.mark.parametrize("encoding", ["base64", "none"])
def test_a_burst_runs_text_unchanged_and_keeps_a_foreign_message(project, client, encoding):
    def wait(work):
        return ENGINE_THREAD.submit(work).result()

    project.write("host.json", json.dumps({"extensions": {"queues": {"messageEncoding": encoding}}}))
    engine, name = client.app.engine, client.app.names.queue("mail", "normal")
    wait(engine.storage.queue(name).send("not a job"))
    handle = client.mail.enqueue(TEXT)
    project.start("worker", "--burst").ends()
    assert project.ran() == [TEXT]
    assert (handle.info().state, handle.info().attempts) == ("succeeded", 1)
    # A tick may or may not have collected it from the poison queue yet.
    poisoned = [message.text for message in wait(engine.storage.queue(f"{name}-poison").peek(32))]
    assert poisoned + [kept.body.decode() for kept in wait(foreign.newest(engine, 32))] == ["not a job"]


def test_a_burst_on_one_queue_leaves_the_others(project, client):
    client.mail.enqueue("mail")
    left = client.note.enqueue("note")
    project.start("--app", "function_app:jobs", "worker", "--burst", "--queue", "mail").ends()
    assert project.ran() == ["mail"]
    assert left.info().state == "queued"


def test_sigterm_finishes_what_started_hands_back_the_rest_and_repeats_nothing(project, client):
    batch = client.hold.enqueue_many({"number": number} for number in range(40))
    worker = project.start("worker", "--concurrency", "3")
    until(lambda: len(project.ran()) == 3)
    worker.terminate()
    worker.says("Finishing")
    project.write("release", "")
    worker.ends()
    counts = batch.counts()
    assert (len(project.ran()), counts.succeeded, counts.queued) == (3, 3, 37)

    project.start("worker", "--burst", "--processes", "2", "--app", "function_app:jobs").ends()
    assert sorted(int(line.split()[0]) for line in project.ran()) == list(range(40))
    assert batch.counts().succeeded == 40


@pytest.mark.parametrize("options", [(), ("--processes", "1")])
def test_a_second_ctrl_c_exits_at_once(project, client, options):
    client.hold.enqueue(1)
    worker = project.start("worker", *options)
    pid = int(until(project.ran)[0].split()[1])
    worker.signal_group(signal.SIGINT)
    worker.says("Finishing")
    time.sleep(0.2)  # Any sooner, it would be taken for an echo of the first.
    assert is_running(pid)
    worker.signal_group(signal.SIGINT)
    worker.ends(130)
    until(lambda: not is_running(pid))


def test_a_dead_child_is_replaced_and_children_die_with_their_parent(project, azure_env):
    parent = project.start("worker", "--processes", "2")
    parent.says("Worker ready", times=2)
    os.kill(ready_pids(parent)[0], signal.SIGKILL)
    parent.says("Worker ready", times=3)
    assert [is_running(pid) for pid in ready_pids(parent)] == [False, True, True]
    parent.kill()
    until(lambda: not any(map(is_running, ready_pids(parent))))


def test_a_worker_waits_out_an_outage_that_a_burst_reports(project, client, azurite, monkeypatch):
    client.note.enqueue("later")
    with Proxy(azurite.connection_string) as proxy:
        monkeypatch.setenv("AzureWebJobsStorage", proxy.connection_string)
        proxy.answer(times=math.inf)
        worker, burst = project.start("worker"), project.start("worker", "--burst")
        assert "Error: " in burst.ends(4)
        worker.says("Waiting for storage")
        proxy.heal()
        assert until(project.ran) == ["later"]
        worker.terminate()
        worker.ends()


@pytest.mark.parametrize(
    ("arguments", "mode", "message"),
    [
        (["--processes", "2"], "", "Set AzureWebJobsStorage"),
        (["--queue", "male"], "", "no queue named 'male'"),
        ([], "local", "DRUMBEAT_MODE=local"),
    ],
)
def test_a_mistake_is_reported_once_with_no_traceback(project, monkeypatch, arguments, mode, message):
    monkeypatch.setenv("DRUMBEAT_MODE", mode)
    assert project.start("worker", *arguments).ends(1).count(message) == 1


def test_a_jobs_own_log_lines_name_it(project, client):
    project.write("function_app.py", f"{APP}\nimport logging\nrecord = lambda text: logging.info('Noted %s.', text)")
    handle = client.note.enqueue("it")
    assert f'Noted it. job_id="{handle.id}" attempt=1 job="note"' in project.start("worker", "--burst").ends()
