"""Drumbeat installed outside its checkout, as a user installs it."""

import os
import signal
import subprocess
import sys

import pytest

from tests.hosts.processes import ROOT, until
from tests.hosts.uploading import upload

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in os.environ.copy():
        if name.lower().startswith(("azurewebjobs", "drumbeat_", "applicationinsights", "pythonpath")):
            monkeypatch.delenv(name)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment_with(folder, *requirements, **options):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "--no-compile",
        *requirements,
        **options,
    )
    return folder / "bin/drumbeat"


def built_wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", ROOT)
    [wheel] = (tmp_path / "dist").iterdir()
    return wheel


def git_url(tmp_path):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_init_then_dev_runs_a_job(tmp_path, source):
    drumbeat = environment_with(tmp_path / "venv", source(tmp_path))
    run(drumbeat, "init", "shop", cwd=tmp_path)
    app = tmp_path / "shop"
    with subprocess.Popen([drumbeat, "dev", "--port", "0"], cwd=app) as dev:
        try:
            until(lambda: (app / ".drumbeat/dev.json").exists() or dev.poll() is not None, timeout=300)
            assert dev.poll() is None
            said = run(drumbeat, "enqueue", "greet", "name=Ada", "--wait", "--timeout", "60", cwd=app)
            assert said == "Hello, Ada!\n"
        finally:
            dev.send_signal(signal.SIGINT)
    assert dev.returncode == 0


def test_the_upload_of_a_new_app_installs_as_a_remote_build_does(tmp_path):
    run(sys.executable, "-m", "drumbeat", "init", "shop", cwd=tmp_path)
    uploaded = upload(tmp_path / "shop", tmp_path / "wwwroot")
    drumbeat = environment_with(tmp_path / "venv", "--requirement", "requirements.txt", cwd=uploaded)
    script = (
        "import drumbeat, function_app\n"
        "print(drumbeat.__file__, *(found.get_function_name() for found in function_app.app.get_functions()))"
    )
    library, functions = run(drumbeat.with_name("python"), "-c", script, cwd=uploaded).split(maxsplit=1)
    assert library.startswith(str(tmp_path / "venv"))
    assert "drumbeat_shop_tick" in functions
    # The Drumbeat that travels with an app is whole: it can make another.
    run(drumbeat, "init", "second", cwd=tmp_path)
    assert (tmp_path / "second/infra/main.bicep").read_bytes() == (ROOT / "infra/main.bicep").read_bytes()
