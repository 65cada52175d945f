import json
import subprocess
import sys

import pytest

from drumbeat.errors import ConfigurationError
from drumbeat.settings import DEV_FILE, SETTINGS_FILE, environment, setting
from drumbeat.storage.azure import open_storage

STORAGE = "AzureWebJobsStorage"
DEVELOPMENT = "UseDevelopmentStorage=true"
KEY = "c2VjcmV0c2VjcmV0"


def save(**values):
    SETTINGS_FILE.write_text(json.dumps({"IsEncrypted": False, "Values": values}))


def test_the_environment_wins_over_the_file(monkeypatch):
    assert (setting("DRUMBEAT_MODE"), environment()) == (None, {})
    save(DRUMBEAT_MODE="file", DRUMBEAT_APP="", count=5, on=True, nothing=None)
    assert environment() == {"DRUMBEAT_MODE": "file", "DRUMBEAT_APP": "", "count": "5", "on": "true"}
    assert (setting("drumbeat_mode"), setting("DRUMBEAT_APP")) == ("file", None)
    monkeypatch.setenv("DRUMBEAT_MODE", "environment")
    assert setting("DRUMBEAT_MODE") == "environment"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_as_people_save_it(encoding):
    text = '{\r\n // a "note"\r\n "Values": {"A": "http://é/*,}\\"", /* b */ "B:c": "d", // e\r\n },\r\n}'
    SETTINGS_FILE.write_bytes(text.encode(encoding))
    assert (setting("A"), setting("B__c")) == ('http://é/*,}"', "d")


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b'{"Values":\n {"A": "secret" "B"}}', "line 2"),
        (b"", "not valid JSON"),
        (b"[]", "JSON object"),
        (b'{"Values": {"A": "secret\xe9"}}', "UTF-8"),
        (b'{"Values": {"A": {"B": "secret"}}}', "Values"),
        (b'{"IsEncrypted": true, "Values": {"A": "secret"}}', "func settings decrypt"),
    ],
)
def test_a_bad_file_is_named_with_its_fix(content, advice):
    SETTINGS_FILE.write_bytes(content)
    with pytest.raises(ConfigurationError, match=rf"local\.settings\.json.*{advice}|{advice}.*local") as raised:
        setting("A")
    assert "secret" not in str(raised.value)


def test_a_running_dev_server_is_found_unless_the_environment_names_an_account(monkeypatch):
    save(**{STORAGE: DEVELOPMENT})
    assert setting(STORAGE) == DEVELOPMENT
    DEV_FILE.parent.mkdir()
    DEV_FILE.write_text('{"connection": "dev"}')
    assert setting(STORAGE) == "dev"
    save()
    assert setting(STORAGE) == "dev"
    save(**{STORAGE: "real"})
    assert setting(STORAGE) == "dev"
    monkeypatch.setenv(f"{STORAGE}__accountName", "other")
    assert setting(STORAGE) is None
    monkeypatch.setenv(STORAGE, "real")  # As when the file's values are copied into the environment.
    assert setting(STORAGE) is None


def test_reading_settings_imports_no_library():
    code = "import sys, types; sys.modules['drumbeat'] = package = types.ModuleType('drumbeat');"
    code += f"package.__path__ = {sys.modules['drumbeat'].__path__}; before = set(sys.modules);"
    code += "import drumbeat.settings; new = {name.split('.')[0] for name in set(sys.modules) - before};"
    code += "print(new - sys.stdlib_module_names)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{'drumbeat'}"


@pytest.mark.parametrize(
    ("values", "table"),
    [
        ({"": DEVELOPMENT}, "http://127.0.0.1:10002/devstoreaccount1"),
        ({"": f"AccountName=abc;AccountKey={KEY}"}, "https://abc.table.core.windows.net"),
        ({"": f" accountname=abc; accountkey={KEY};EndpointSuffix=x.cn;\n"}, "https://abc.table.x.cn"),
        ({"": "QueueEndpoint=https://q/;TableEndpoint=https://t/;SharedAccessSignature=sig=x"}, "https://t"),
        ({"__accountName": "abc"}, "https://abc.table.core.windows.net"),
        ({"__accountName": "abc", "__tableServiceUri": "https://t/"}, "https://t"),
        ({"__queueServiceUri": "https://q", "__tableServiceUri": "https://t"}, "https://t"),
        ({"__queueServiceUri": "https://abc.queue.x.cn/"}, "https://abc.table.x.cn"),
    ],
)
@pytest.mark.parametrize("name", [STORAGE, "Other"])
def test_every_form_of_the_connection(name, values, table):
    save(**{name + suffix: value for suffix, value in values.items()})
    account = open_storage(name).account
    assert account.endpoints["table"] == table
    assert KEY not in repr(account)


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({}, "Set AzureWebJobsStorage to a connection string, or AzureWebJobsStorage__accountName"),
        ({"": KEY}, "not a connection string"),
        ({"": f"AccountKey={KEY}"}, "needs AccountName"),
        ({"": f"AccountName=abc;AccountKey={KEY}x"}, "AccountKey .* is damaged"),
        ({"": f"AccountName=abc,AccountKey={KEY};SharedAccessSignature=x"}, "account name"),
        ({"": f"QueueEndpoint=https://q;SharedAccessSignature={KEY}"}, "Set TableEndpoint"),
        ({"": "@Microsoft.KeyVault(SecretUri=https://vault)"}, "Key Vault"),
        ({"__queueServiceUri": f"https://q?sig={KEY}"}, "__queueServiceUri .* no query"),
        ({"__queueServiceUri": "https://q"}, "__tableServiceUri"),
        ({"__queueServiceUri": "http://q", "__tableServiceUri": "http://t"}, "https"),
    ],
)
def test_a_bad_connection_is_explained_and_not_quoted(values, advice):
    save(**{STORAGE + suffix: value for suffix, value in values.items()})
    with pytest.raises(ConfigurationError, match=advice) as raised:
        open_storage()
    assert KEY not in str(raised.value)
