import json
import os
import sys

import pytest

from drumbeat.azure import triggers
from drumbeat.errors import ConfigurationError
from drumbeat.runner.loading import load_app

TWO_APPS = "from drumbeat import App\none = App('one')\ntwo = App('two')\ntext = ''\n"


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    """Writes a file in the current folder. What is imported from there is forgotten afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(triggers, "served", [])
    monkeypatch.delitem(sys.modules, "function_app", raising=False)
    (tmp_path / "apps.py").write_text(TWO_APPS)
    yield lambda name, text: (tmp_path / name).write_text(text)
    for name in ("apps", "function_app"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "source",
    [
        "from apps import one, two\napp = function_app(two)",
        "import apps\napp = function_app(apps.two)",
        "import apps\nfrom apps import one\napp = FunctionApp()\napp.register_functions(blueprint(apps.two))",
    ],
)
def test_by_default_it_is_the_app_that_function_app_uses(write, source):
    imports = "from azure.functions import FunctionApp\nfrom drumbeat.azure import blueprint, function_app\n"
    write("function_app.py", imports + source)
    assert load_app(None).name == "two"


def test_the_option_wins_over_the_setting(monkeypatch):
    monkeypatch.setenv("DRUMBEAT_APP", "apps:one")
    assert [load_app(spec).name for spec in (None, "apps:two", "./apps.py:two")] == ["one", "two", "two"]


def test_local_settings_are_in_the_environment_before_the_import(write, monkeypatch):
    monkeypatch.setenv("SECOND", "b")
    values = {"DRUMBEAT_APP": "apps", "FIRST": "a", "SECOND": "overridden"}
    write("local.settings.json", json.dumps({"Values": values}))
    write("apps.py", "import os, drumbeat\njobs = drumbeat.App(os.environ['FIRST'] + os.environ['SECOND'])")
    assert load_app(None).name == "ab"
    assert os.environ["FIRST"] == "a"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("nowhere:jobs", "There is no nowhere.py in"),
        ("apps.inner:jobs", "There is no apps/inner.py in"),
        (":jobs", "does not name a module"),
        ("apps:three", "apps:three does not exist. Try apps:one or apps:two"),
        ("apps:text", "is a str, not a drumbeat.App"),
        ("apps", r"several apps \(one, two\).*--app"),
    ],
)
def test_a_wrong_name_gets_its_fix(spec, message):
    with pytest.raises(ConfigurationError, match=message):
        load_app(spec)


@pytest.mark.parametrize(("line", "error"), [("import not_installed", "ModuleNotFoundError"), ("def (", "SyntaxError")])
def test_a_broken_app_is_shown_at_its_own_line(write, line, error):
    write("function_app.py", f"\n{line}\n")
    with pytest.raises(ConfigurationError, match=rf'(?s)function_app\.py", line 2.*{error}') as raised:
        load_app(None)
    assert "importlib" not in str(raised.value)
