"""Settings, read as the Functions host reads them: the environment, else `local.settings.json`."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from drumbeat.errors import ConfigurationError, brief

SETTINGS_FILE = Path("local.settings.json")
DEV_FILE = Path(".drumbeat/dev.json")  # {"connection": "..."}, while `drumbeat dev` runs.

DEFAULT_CONNECTION = "AzureWebJobsStorage"
# What may follow a connection's name and "__", in place of a connection string.
ACCOUNT_PARTS = ("accountName", "blobServiceUri", "queueServiceUri", "tableServiceUri")
IDENTITY_PARTS = ("credential", "clientId", "managedIdentityResourceId", "tenantId", "clientSecret")

SETTING_NAMES = (
    DEFAULT_CONNECTION,
    *(f"{DEFAULT_CONNECTION}__{part}" for part in ACCOUNT_PARTS + IDENTITY_PARTS),
    "APPLICATIONINSIGHTS_CONNECTION_STRING",
    "AZURE_CLIENT_ID",
    "AZURE_TOKEN_CREDENTIALS",
    "DRUMBEAT_APP",
    "DRUMBEAT_DASHBOARD_READ_TOKEN",
    "DRUMBEAT_DASHBOARD_TOKEN",
    "DRUMBEAT_MODE",
    "DRUMBEAT_NAMESPACE",
    "DRUMBEAT_TELEMETRY",
)

# Core Tools accepts comments and trailing commas. Strings are matched so that they are left whole.
_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')


def setting(name: str) -> str | None:
    """Names ignore case, and an empty value counts as unset."""
    if name.lower() == DEFAULT_CONNECTION.lower():
        return connection_string(name)
    return _find(os.environ, name) or _find(environment(), name)


def environment() -> dict[str, str]:
    """The `Values` of `local.settings.json` in the current folder. Empty if there is no such file."""
    content = read_json(SETTINGS_FILE)
    if content.get("IsEncrypted"):
        raise ConfigurationError(f"{SETTINGS_FILE.absolute()} is encrypted. Run `func settings decrypt`.")
    values = content.get("Values", {})
    if not isinstance(values, dict) or any(isinstance(value, dict | list) for value in values.values()):
        raise ConfigurationError(
            f'"Values" in {SETTINGS_FILE.absolute()} must give each name a text, as in {{"NAME": "value"}}.'
        )
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in values.items()
        if value is not None
    }


def connection_string(name: str = DEFAULT_CONNECTION) -> str | None:
    """None if nothing names an account, or if it is named in parts, such as `NAME__accountName`."""
    saved = environment()
    # The file's values may have been copied into the environment, as Core Tools does. They still rank second.
    exported = {key: value for key, value in os.environ.items() if _find(saved, key) != value}
    if _names_account(exported, name):
        return _find(exported, name)
    # While `drumbeat dev` runs here, a command that is meant for it must not reach the file's real account.
    return _dev_connection() or _find(saved, name)


def _names_account(values: Mapping[str, str], name: str) -> bool:
    return any(_find(values, form) for form in (name, *(f"{name}__{part}" for part in ACCOUNT_PARTS)))


def _dev_connection() -> str | None:
    return read_json(DEV_FILE).get("connection")


def _find(values: Mapping[str, str], name: str) -> str | None:
    if value := values.get(name):
        return value
    wanted = name.lower().replace(":", "__")
    return next((values[key] for key in values if key.lower().replace(":", "__") == wanted), None) or None


def read_json(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
        text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
        content = json.loads(_TRAILING_COMMA.sub(r"\1", text))
    except FileNotFoundError:
        return {}
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        problem = "is not UTF-8. Save it as UTF-8"
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON. Correct line {error.lineno}: {error.msg}"
    else:
        if isinstance(content, dict):
            return content
        problem = "must hold a JSON object"
    raise ConfigurationError(f"{path.absolute()} {problem}.")


def is_local_mode() -> bool:
    mode = setting("DRUMBEAT_MODE")
    if mode is not None and mode.lower() != "local":
        raise ConfigurationError(
            f"DRUMBEAT_MODE={brief(mode)} is not a mode. Set it to local, or unset it to use the storage account."
        )
    return mode is not None
