"""The dashboard of `drumbeat dev`, as real processes."""

import re

import httpx

from tests.hosts.processes import APP, Project, until


def test_dev_serves_it_at_one_address_as_the_code_changes(tmp_path):
    project = Project(tmp_path)
    try:
        dev = project.start("dev", "--port", "0")
        dev.says("Worker ready")
        address = re.search(r"http://127\.0\.0\.1:\d+/", dev.said)[0]

        def call(method, path, **options):
            return httpx.request(method, f"{address}api/{path}", trust_env=False, timeout=30, **options).json()

        call("POST", "enqueue", json={"job": "note", "rows": [{"text": "from the page"}]})
        until(lambda: project.ran() == ["from the page"])
        project.write("function_app.py", APP.replace("def hold", "def wait"))
        dev.says("Worker ready", times=2)
        assert [job["name"] for job in call("GET", "declared")] == ["mail", "note", "wait"]
        dev.terminate()
        assert "enqueue by" in dev.ends()
    finally:
        project.close()
