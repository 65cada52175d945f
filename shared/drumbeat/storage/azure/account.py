"""Where an account is and how to sign in to it, from a connection's settings."""

import base64
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from drumbeat import settings
from drumbeat.errors import ConfigurationError
from drumbeat.storage import emulator

Service = Literal["queue", "table"]
SERVICES: tuple[Service, ...] = ("queue", "table")

_ACCOUNT_NAME = re.compile(r"[A-Za-z0-9]{3,24}")
_DEVELOPMENT = {
    "accountname": emulator.ACCOUNT,
    "accountkey": emulator.KEY,
    "queueendpoint": "http://127.0.0.1:10001/devstoreaccount1",
    "tableendpoint": "http://127.0.0.1:10002/devstoreaccount1",
}
_WHERE_TO_COPY = "Copy the connection string from the storage account's Access keys page."


@dataclass(frozen=True)
class Account:
    """With neither `key` nor `sas`, it is reached with an identity."""

    setting: str
    endpoints: dict[Service, str]  # These hold no secret, so errors may name them.
    name: str = ""
    key: str = field(default="", repr=False)
    sas: str = field(default="", repr=False)

    def is_local(self, service: Service) -> bool:
        return urlsplit(self.endpoints[service]).hostname in ("127.0.0.1", "localhost", "::1")


def read_account(setting: str, *, has_credential: bool = False) -> Account:
    text = settings.connection_string(setting)
    account = _from_string(setting, text, has_credential) if text else _from_parts(setting)
    if not (account.key or account.sas) and any(url.startswith("http:") for url in account.endpoints.values()):
        raise ConfigurationError(
            f"{setting} signs in with an identity, which needs https endpoints. "
            "For Azurite over http, use a connection string."
        )
    return account


def _from_string(setting: str, text: str, has_credential: bool) -> Account:
    # No error quotes the text: any part of a mangled connection string may be its key.
    if text.startswith("@Microsoft.KeyVault"):
        raise ConfigurationError(
            f"{setting} is a Key Vault reference that was not resolved. Let the app's identity read the secret."
        )
    pairs = [part.partition("=") for part in text.strip().strip("\"'").split(";") if part.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ConfigurationError(f"{setting} is not a connection string. {_WHERE_TO_COPY}")
    parts = {name.strip().lower(): value.strip() for name, _, value in pairs}
    if parts.get("usedevelopmentstorage", "").lower() == "true":
        parts = _DEVELOPMENT | parts
    name, key, sas = (parts.get(part, "") for part in ("accountname", "accountkey", "sharedaccesssignature"))
    if has_credential:
        key = sas = ""
    elif not (sas or (name and key)):
        raise ConfigurationError(
            f"{setting} needs AccountName and AccountKey, or SharedAccessSignature. {_WHERE_TO_COPY} "
            f"To use an identity, set {setting}__accountName in its place."
        )
    try:
        base64.b64decode(key, validate=True)
    except ValueError:
        raise ConfigurationError(f"The AccountKey in {setting} is damaged. {_WHERE_TO_COPY}") from None
    scheme, suffix = parts.get("defaultendpointsprotocol"), parts.get("endpointsuffix")
    endpoints = {
        service: _checked(
            parts.get(f"{service}endpoint") or _standard(setting, name, service, scheme, suffix),
            f"{service.title()}Endpoint in {setting}",
        )
        for service in SERVICES
    }
    return Account(setting, endpoints, name, key, sas.lstrip("?"))


def _from_parts(setting: str) -> Account:
    parts = {part: settings.setting(f"{setting}__{part}") or "" for part in settings.ACCOUNT_PARTS}
    if not any(parts.values()):
        raise ConfigurationError(
            f"No storage account is set. Set {setting} to a connection string, or {setting}__accountName "
            "to use an identity, in the environment or in local.settings.json. "
            "On your own machine, run `drumbeat dev` in this folder, or set DRUMBEAT_MODE=local."
        )
    endpoints = {
        service: _checked(
            parts[f"{service}ServiceUri"]
            or _standard(setting, parts["accountName"], service)
            or _beside([uri for part, uri in parts.items() if part.endswith("Uri")], service),
            f"{setting}__{service}ServiceUri",
        )
        for service in SERVICES
    }
    return Account(setting, endpoints, parts["accountName"])


def _standard(setting: str, name: str, service: Service, scheme: str | None = None, suffix: str | None = None) -> str:
    if name and not _ACCOUNT_NAME.fullmatch(name):
        raise ConfigurationError(f"The account name for {setting} must be 3 to 24 letters or digits.")
    return name and f"{scheme or 'https'}://{name.lower()}.{service}.{suffix or 'core.windows.net'}"


def _beside(uris: list[str], service: Service) -> str:
    """The host needs no table endpoint, so an app's settings often give only the others."""
    found = (re.fullmatch(r"(https://\w+)\.(?:blob|queue|table)\.(.+)", uri) for uri in uris)
    return next((f"{match[1]}.{service}.{match[2]}" for match in found if match), "")


def _checked(url: str, source: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w./-]*)?", url):
        raise ConfigurationError(
            f"Set {source} to the service's address, such as https://NAME.queue.core.windows.net, "
            "with no query. Drumbeat needs both the queue and the table service."
        )
    return url.rstrip("/")
