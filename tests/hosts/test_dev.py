"""`drumbeat dev`, as real processes."""

import json
import re
import signal
import socket
import subprocess

import pytest

from drumbeat.storage.emulator import KEY
from tests.hosts.processes import APP, is_running, until


def descendants(command):
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,args="], capture_output=True, text=True).stdout
    rows = (line.split(None, 2) for line in listing.splitlines())
    return {int(pid): args for pid, parent, args in rows if int(parent) == command.pid}


def test_it_serves_the_folder_and_follows_the_code_through_a_syntax_error(project):
    project.write("local.settings.json", '{"Values": {"AzureWebJobsStorage": "UseDevelopmentStorage=true"}}')
    dev = project.start("dev")
    dev.says("Worker ready")
    second = project.start("dev")
    project.python("note.enqueue('first').result(timeout=30)")
    assert "already running" in second.ends(1)

    project.write("function_app.py", APP + "def (")
    dev.says("SyntaxError")
    project.write("function_app.py", APP.replace("    record(text)", "    record(text.upper())"))
    dev.says("Worker ready", times=2)
    project.python("note.enqueue('second').result(timeout=30)")
    assert project.ran() == ["first", "SECOND"]

    started = descendants(dev)
    dev.signal_group(signal.SIGINT)
    assert "another storage account" not in dev.ends()
    until(lambda: not any(map(is_running, started)))
    assert not (project.folder / ".drumbeat/dev.json").exists()
    assert (project.folder / ".drumbeat/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("ending", ["killed", "terminal closed"])
def test_however_it_ends_nothing_is_left_running_and_the_data_is_kept(project, ending):
    dev = project.start("dev")
    dev.says("Worker ready")
    started = descendants(dev)
    assert any("node" in args for args in started.values())
    job_id = project.python("print(note.using(delay=3600).enqueue('kept').id)")
    if ending == "killed":
        dev.kill()
    else:
        dev.signal_group(signal.SIGHUP)
    until(lambda: not any(map(is_running, started)))
    assert not (project.folder / ".drumbeat/dev.json").exists()

    project.start("dev").says("Azurite is running")
    assert project.python(f"print(jobs.handle({job_id!r}).info().args)") == "{'text': 'kept'}"


def test_it_and_other_commands_leave_a_configured_account_alone(project):
    with socket.create_server(("127.0.0.1", 0)) as account:
        url = f"http://127.0.0.1:{account.getsockname()[1]}/real"
        connection = f"AccountName=real;AccountKey={KEY};QueueEndpoint={url};TableEndpoint={url}"
        project.write("local.settings.json", json.dumps({"Values": {"Other": connection}}))
        project.write("function_app.py", APP.replace('App("hosts")', 'App("hosts", connection="Other")'))
        dev = project.start("dev")
        dev.says("Worker ready")
        assert project.python("print(jobs.find().count())") == "0"
        dev.terminate()
        dev.ends()
        account.setblocking(False)
        with pytest.raises(BlockingIOError):
            account.accept()


def test_in_the_wrong_folder_it_makes_nothing(project):
    assert re.search(r"no nowhere\.py", project.start("dev", "--app", "nowhere:jobs").ends(1))
    assert not (project.folder / ".drumbeat").exists()
