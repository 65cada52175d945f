"""The template as real Bicep compiles it, held against the code that will run in it."""

import json
import re
import shutil

import pytest

from drumbeat import settings
from drumbeat.storage.azure.account import read_account
from drumbeat.storage.azure.failures import _ROLES
from tests.hosts.processes import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

READ_BY_THE_HOST = {"APPLICATIONINSIGHTS_AUTHENTICATION_STRING"}


def module(template, name):
    [found] = (resource for resource in template["resources"] if resource["name"] == name)
    return found["properties"]["template"]


def properties(template, name, kind):
    [found] = (resource for resource in module(template, name)["resources"] if resource["type"] == kind)
    return found["properties"]


def app_settings(template):
    """Bicep writes the settings into one expression, as createObject('NAME', value, ...)."""
    expression = properties(template, "app", "Microsoft.Web/sites")["siteConfig"]["appSettings"]
    return set(re.findall(r"'([A-Z][A-Za-z]+_\w+)', ", expression))


def test_it_lints_with_no_warning(bicep):
    assert bicep("lint", ROOT / "infra/main.bicep") == ("", "")


@pytest.mark.parametrize("command", ["build", "lint"])
def test_a_misspelt_property_in_a_module_is_noticed(bicep, tmp_path, command):
    app = shutil.copytree(ROOT / "infra", tmp_path / "infra") / "app.bicep"
    app.write_text(app.read_text().replace("maximumInstanceCount", "mostInstances"))
    assert "BCP037" in bicep(command, app.with_name("main.bicep"))[1]


def test_every_setting_is_one_that_is_read(template):
    names = app_settings(template)
    assert names - READ_BY_THE_HOST <= set(settings.SETTING_NAMES)
    assert {"DRUMBEAT_DASHBOARD_TOKEN", "DRUMBEAT_DASHBOARD_READ_TOKEN", "AzureWebJobsStorage__clientId"} <= names


def test_the_settings_name_an_account_that_is_reached_with_an_identity(template, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AzureWebJobsStorage", raising=False)
    for name in app_settings(template):
        if found := re.fullmatch(r"\w+__(\w+)ServiceUri", name):
            monkeypatch.setenv(name, f"https://shop.{found[1]}.example.test/")
    account = read_account(settings.DEFAULT_CONNECTION)
    assert account.endpoints == {"queue": "https://shop.queue.example.test", "table": "https://shop.table.example.test"}
    assert not account.key


def test_storage_takes_no_key_and_no_plain_http(template):
    account = properties(template, "storage", "Microsoft.Storage/storageAccounts")
    assert (account["allowSharedKeyAccess"], account["allowBlobPublicAccess"]) == (False, False)
    assert (account["supportsHttpsTrafficOnly"], account["minimumTlsVersion"]) == (True, "TLS1_2")
    assert "listKeys" not in json.dumps(template)


def test_the_app_is_python_on_flex_and_takes_no_plain_http(template):
    site = properties(template, "app", "Microsoft.Web/sites")
    assert site["httpsOnly"] is True
    assert site["functionAppConfig"]["runtime"] == {"name": "python", "version": "3.12"}
    assert {"name": "FC1", "tier": "FlexConsumption"} in [r.get("sku") for r in module(template, "app")["resources"]]


def test_the_roles_are_those_that_errors_ask_for_and_the_hosts_two(template):
    variables = module(template, "access")["variables"]
    assert set(variables["roles"]) == {*_ROLES.values(), "Storage Blob Data Owner", "Monitoring Metrics Publisher"}
    assert variables["drumbeatRoles"] == [f"[variables('roles')['{role}']]" for role in _ROLES.values()]


def test_the_accounts_redundancy_is_a_parameter(template):
    [storage] = (resource for resource in template["resources"] if resource["name"] == "storage")
    assert storage["properties"]["parameters"]["sku"] == {"value": "[parameters('storageSku')]"}
    assert {"name": "[parameters('sku')]"} in [r.get("sku") for r in module(template, "storage")["resources"]]


def test_secrets_are_secure_parameters_and_no_output(template):
    for part in (template, module(template, "app")):
        secret = ("dashboardToken", "dashboardReadToken", "appSettings")
        assert all(part["parameters"][name]["type"].startswith("secure") for name in secret)
        assert not re.search(r"token|settings|connection", json.dumps(part["outputs"]), re.IGNORECASE)


def test_azd_gives_every_parameter_with_the_templates_own_default(template):
    given = json.loads((ROOT / "infra/main.parameters.json").read_text())["parameters"]
    assert given.keys() == template["parameters"].keys()
    for name, declared in template["parameters"].items():
        value, default = given[name]["value"], declared.get("defaultValue", "")
        if isinstance(value, str):
            written = default if isinstance(default, str) else json.dumps(default)
            assert re.fullmatch(r"\$\{\w+=?(.*)\}", value)[1] == written, name
        else:
            assert value == default


def test_azd_finds_the_app_by_its_tag(template):
    [service] = re.findall(r"services:\n  (\w+):", (ROOT / "azure.yaml").read_text())
    assert f"'azd-service-name', '{service}'" in json.dumps(module(template, "app"))
