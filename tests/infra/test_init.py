import subprocess
import sys
import zipfile

import pytest

from drumbeat import ConfigurationError
from drumbeat.scaffold import create
from tests.hosts.processes import ROOT


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_app_has_the_repositorys_own_files(tmp_path):
    written = create(tmp_path / "shop")
    made = contents(tmp_path / "shop")
    assert written == sorted(made)
    for name in (".funcignore", ".gitignore", "azure.yaml", "host.json", "local.settings.json.example"):
        assert made[name] == (ROOT / name).read_bytes()
    assert contents(tmp_path / "shop/infra") == contents(ROOT / "infra")
    assert made["local.settings.json"] == made["local.settings.json.example"]


def test_its_own_tests_pass_whatever_the_folder_is_called(tmp_path):
    folder = tmp_path / 'Zoë\'s "shop" 2'
    create(folder)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout
    assert 'App("zo-s-shop-2")' in (folder / "functions/__init__.py").read_text()


def test_drumbeat_is_required_by_path_and_never_by_name(tmp_path):
    create(tmp_path)
    lines = [line for line in (tmp_path / "requirements.txt").read_text().splitlines() if line[:1] not in ("", "#")]
    [wheel] = (line for line in lines if "drumbeat" in line.lower())
    assert wheel.startswith("./wheels/")
    assert all("==" in line for line in lines if line != wheel)
    assert {"drumbeat/app.py", "drumbeat/scaffold/repository/host.json"} <= {
        *zipfile.ZipFile(tmp_path / wheel).namelist()
    }


@pytest.mark.parametrize("name", ["host.json", "infra", "wheels"])
def test_with_a_file_in_the_way_nothing_is_written(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ConfigurationError, match=f"already has {name}, so nothing was written"):
        create(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    create(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(ConfigurationError, match="is a file"):
        create(tmp_path / "notes.txt")


def test_what_holds_a_secret_is_neither_committed_nor_uploaded():
    for file in (".gitignore", ".funcignore"):
        patterns = {line.rstrip("/") for line in (ROOT / file).read_text().split()}
        assert {".azure", ".drumbeat", "local.settings.json"} <= patterns
