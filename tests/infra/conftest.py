import json
import os
import shutil
import subprocess

import pytest
from platformdirs import user_cache_path

from tests.hosts.processes import ROOT

BICEP = "bicep=0.29.47"


@pytest.fixture(scope="session")
def bicep():
    """Runs real Bicep, from conda-forge. Gives its output and its warnings and errors."""
    if not shutil.which("micromamba") and not os.environ.get("CI"):
        pytest.skip("Bicep is installed with micromamba, which is not on PATH.")
    prefix = user_cache_path("drumbeat") / BICEP.replace("=", "-")
    if not (prefix / "bin/bicep").exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", BICEP]
        subprocess.run(create, check=True)

    def run(command, file, *options):
        done = subprocess.run(
            ["micromamba", "run", "--prefix", prefix, "bicep", command, "--no-restore", file, *options],
            env=os.environ | {"DOTNET_ROLL_FORWARD": "Major", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"},
            capture_output=True,
            text=True,
        )
        return done.stdout, done.stderr.strip() or ("It failed and said nothing." if done.returncode else "")

    return run


@pytest.fixture(scope="session")
def template(bicep):
    compiled, complaints = bicep("build", ROOT / "infra/main.bicep", "--stdout")
    assert not complaints
    return json.loads(compiled)
