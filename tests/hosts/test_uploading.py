import shutil

from tests.hosts.processes import ROOT
from tests.hosts.uploading import upload


def test_an_apps_code_is_uploaded_whatever_its_packages_are_called_and_its_secrets_are_not(project, tmp_path):
    kept = {"function_app.py", "functions/demo.py", "functions/docs/render.py", "functions/infra/db.py"}
    left = {"local.settings.json", ".azure/prod/.env", ".drumbeat/dev.json", "tests/test_jobs.py", "venv/pyvenv.cfg"}
    for name in kept | left:
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        project.write(name, "")
    shutil.copy(ROOT / ".funcignore", project.folder)
    folder = upload(project.folder, tmp_path / "wwwroot")
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - {
        ".funcignore"
    } == kept
