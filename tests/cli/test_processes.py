"""The command as a real process, on Azurite and on a terminal."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from drumbeat.cli.main import cli
from tests.hosts.processes import ROOT

DRUMBEAT = [sys.executable, "-m", "drumbeat"]


def run(*arguments, **options):
    done = subprocess.run([*DRUMBEAT, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def on_terminal(*arguments, typed=b""):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([*DRUMBEAT, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        with suppress(OSError):  # Linux's way of saying that the other end has closed.
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *DRUMBEAT[1:], "--help"], capture_output=True, text=True)
    imported = set(re.findall(r"\| +([\w.]+)", done.stderr))
    assert "typer" in imported
    assert not imported & {"azure", "pydantic", "rich", "starlette", "aiohttp", "drumbeat.engine"}


def test_version(drumbeat):
    assert drumbeat("--version").out == f"drumbeat {version('drumbeat')}\n"


def test_the_reference_names_every_command_and_option(drumbeat):
    reference = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")
    commands = [[command.name or command.callback.__name__] for command in cli.registered_commands]
    for group in (added.typer_instance for added in cli.registered_groups):
        commands += ([group.info.name, one.name or one.callback.__name__] for one in group.registered_commands)
    for command in commands:
        assert f"`{' '.join(command)}" in reference
        options = re.findall(r"^  (?:-\w, )?(--[\w-]+)", drumbeat(*command, "--help").out, re.MULTILINE)
        assert [option for option in options if option not in reference] == []


def test_rows_from_stdin_run_on_a_worker_and_are_waited_for(azure_env):
    with subprocess.Popen([*DRUMBEAT, "worker"], stderr=subprocess.DEVNULL) as worker:
        try:
            rows = "Text\n" + "Zoë\n" * 300
            batch = json.loads(run("enqueue", "echo", "--from", "-", "--wait", "--json", input=rows))
        finally:
            worker.terminate()
    assert batch["counts"]["succeeded"] == 300


def test_a_terminal_gets_colour_a_question_and_lines_that_fit(azure_env):
    run("enqueue", "echo", "text=\x1b[2J[red]" + "日本" * 200)
    listed = on_terminal("jobs", "list")
    assert "\x1b[1mID" in listed
    assert "\x1b[2J" not in listed
    [row] = (line for line in listed.splitlines() if "[red]" in line)
    assert len(row) + len(re.findall("[日本]", row)) <= 120
    refused = on_terminal("jobs", "cancel", "--all", typed=b"n\n")
    assert "Cancel 1 job?" in refused
    assert "Cancelled" not in refused


def test_local_mode_runs_the_job_and_the_apps_own_output_spoils_no_json(monkeypatch):
    monkeypatch.setenv("DRUMBEAT_MODE", "local")
    Path("chatty.py").write_text("print('loading')\nfrom tests.cli.shop import jobs")
    assert json.loads(run("--app", "chatty", "enqueue", "echo", "text=hi", "--json"))["result"] == "hi"


def test_dashboard_serves_until_it_is_interrupted(azure_env):
    with subprocess.Popen([*DRUMBEAT, "dashboard", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=30) as page:
                assert b"shop" in page.read()
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
