import json
import math
import os

import pytest

from drumbeat.errors import ConfigurationError
from drumbeat.host_json import HostJson
from tests.hosts.processes import ROOT


def read(folder, **document):
    (folder / "host.json").write_text(json.dumps(document))
    return HostJson.read(folder)


def test_with_no_file_the_values_are_those_of_the_shipped_one():
    assert HostJson.read() == HostJson.read(ROOT)


def test_what_a_file_leaves_out_takes_azures_default(tmp_path):
    assert read(tmp_path, version="2.0") == HostJson(16, 8 * os.cpu_count(), 60, 5, 0, "base64", 1800)


def test_the_classic_consumption_plan_allows_five_minutes_by_default(tmp_path, monkeypatch):
    monkeypatch.setenv("WEBSITE_SKU", "Dynamic")
    assert read(tmp_path).function_timeout == 300


def test_a_development_host_polls_more_often(tmp_path, monkeypatch):
    monkeypatch.setenv("AZURE_FUNCTIONS_ENVIRONMENT", "Development")
    assert read(tmp_path).max_polling_interval == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_is_read_as_people_save_it(tmp_path, encoding):
    text = """{ // "functionTimeout": "00:00:01",
        "$schema": "https://example.test/host.json", /* Größe */
        "FunctionTimeout": "1.02:00:00",
        "extensions": {"Queues": {"batchSize": "4", "newBatchThreshold": 0, "messageEncoding": "None",
                                  "maxPollingInterval": "00:00:00.250",},},
    }"""
    (tmp_path / "host.json").write_text(text, encoding=encoding, newline="\r\n")
    assert HostJson.read() == HostJson(4, 0, 0.25, 5, 0, "none", 26 * 3600)


@pytest.mark.parametrize("unlimited", ["-1", -1])
def test_the_timeout_can_be_unlimited(tmp_path, unlimited):
    assert read(tmp_path, functionTimeout=unlimited).function_timeout == math.inf


def test_an_app_setting_wins_over_the_file(monkeypatch):
    monkeypatch.setenv("AzureFunctionsJobHost__extensions__queues__batchSize", "3")
    assert HostJson.read(ROOT).batch_size == HostJson.read().batch_size == 3


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("batchSize", 33, "from 1 to 32"),
        ("batchSize", True, "from 1 to 32"),
        ("newBatchThreshold", -1, "0 or more"),
        ("maxDequeueCount", 0, "1 or more"),
        ("maxPollingInterval", 2000, "hh:mm:ss"),
        ("maxPollingInterval", "00:00:00.05", "at least 0.1 s"),
        ("messageEncoding", "utf8", '"base64" or "none"'),
    ],
)
def test_a_wrong_value_is_named_with_its_fix(tmp_path, name, value, advice):
    with pytest.raises(ConfigurationError, match=f"{name} is '{value}'.*{advice}"):
        read(tmp_path, extensions={"queues": {name: value}})


def test_a_broken_file_is_named_with_the_line(tmp_path):
    (tmp_path / "host.json").write_text('{\n"version" "2.0"}')
    with pytest.raises(ConfigurationError, match=r"host\.json.*line 2"):
        HostJson.read()
