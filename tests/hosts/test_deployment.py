"""What a deployment would upload, built as a remote build does, and run by Microsoft's Python worker."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hosts.host_rules import check_host_rules
from tests.hosts.processes import ROOT
from tests.hosts.uploading import upload

# Its interface is internal, so the version is fixed.
WORKER = "azure-functions-runtime==1.3.0"
TEXT = "Zoë <&> 日本"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(sys.version_info[:2] != (3, 13), reason=f"{WORKER} is the worker for Python 3.13."),
]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip_install(target, *arguments, **options):
    run(sys.executable, "-m", "pip", "install", "--no-compile", "--target", target, *arguments, **options)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = upload(ROOT, tmp_path_factory.mktemp("deployment") / "wwwroot")
    packages = folder / ".python_packages/lib/site-packages"
    pip_install(packages, "--requirement", "requirements.txt", cwd=folder)
    return folder, packages


def test_the_wheel_holds_the_package_and_the_command(deployment):
    _, packages = deployment
    [record] = packages.glob("drumbeat-*.dist-info/RECORD")
    files = [line.partition(",")[0] for line in record.read_text().splitlines()]
    assert {"drumbeat/py.typed", "drumbeat/runner/azurite_tether.cjs", "../../bin/drumbeat"} <= set(files)
    assert all(file.startswith(("drumbeat", "../../bin/")) for file in files)


def test_every_package_is_pinned(deployment):
    folder, packages = deployment
    pins = {line.partition(";")[0] for line in (folder / "requirements.txt").read_text().splitlines()}
    installed = (path.stem.lower().split("-") for path in packages.glob("*.dist-info"))
    assert {f"{name.replace('_', '-')}=={version}" for name, version in installed if name != "drumbeat"} <= pins


def test_the_python_worker_indexes_the_app_and_invokes_its_functions(deployment, azure_env, tmp_path):
    folder, packages = deployment
    pip_install(tmp_path, WORKER)
    environment = {name: value for name, value in os.environ.items() if "APPLICATIONINSIGHTS" not in name}
    environment["PYTHONPATH"] = os.pathsep.join([str(packages), str(tmp_path)])
    host = Path(__file__).with_name("python_worker.py")
    # -S and -P leave out this environment's packages and the script's folder.
    report = json.loads(run(sys.executable, "-S", "-P", host, TEXT, cwd=folder, env=environment).splitlines()[-1])

    assert Path(report["library"]).is_relative_to(packages)
    check_host_rules(report["functions"])
    assert (report["ticks"], report["echo"]) == (1, TEXT)
    # With no token set, a page may refuse its caller, but may not fail.
    assert 500 not in report["statuses"]
