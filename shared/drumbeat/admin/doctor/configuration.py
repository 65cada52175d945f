"""The settings, and what a deployment would install. No finding quotes a setting's value."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from drumbeat import settings
from drumbeat.admin.doctor.findings import Finding, from_error, ok, or_ok, problem, warning
from drumbeat.app import App
from drumbeat.errors import ConfigurationError
from drumbeat.options import suggestion
from drumbeat.telemetry.route import chosen_handler

_OURS = ("drumbeat_", f"{settings.DEFAULT_CONNECTION.lower()}_")
_BY_NAME = re.compile(r"^\s*drumbeat\s*(\[[^\]]*\])?\s*([=<>~!;#].*)?$", re.IGNORECASE | re.MULTILINE)


def check_settings() -> list[Finding]:
    return or_ok([*_misspelt(), *_telemetry()], "settings", "Every setting is one that is read.")


def _misspelt() -> Iterator[Finding]:
    known = {name.lower() for name in settings.SETTING_NAMES}
    for name in sorted({*os.environ, *settings.environment()}):
        if name.lower().startswith(_OURS) and name.lower() not in known:
            yield warning("settings", f"Drumbeat does not read {name}.", suggestion(name, settings.SETTING_NAMES))


def _telemetry() -> Iterator[Finding]:
    try:
        if handler := chosen_handler():
            handler.close()
    except ConfigurationError as error:
        yield from_error("settings", error)


def check_requirements() -> Iterator[Finding]:
    path = Path("requirements.txt")
    if path.is_file() and _BY_NAME.search(path.read_text(encoding="utf-8-sig", errors="replace")):
        yield problem(
            "requirements",
            "requirements.txt asks a package index for drumbeat. It is on none, so that would be someone else's code.",
            "Give the path of a wheel, as `drumbeat init` does, or `drumbeat @ git+URL`.",
        )


def check_account(app: App) -> Iterator[Finding]:
    from drumbeat.storage.azure.account import read_account  # The SDKs are slow to import.

    if settings.is_local_mode():
        yield warning(
            "account",
            "DRUMBEAT_MODE=local keeps jobs in memory, so they end with their process. Storage was not checked.",
            "Remove DRUMBEAT_MODE wherever jobs must last.",
        )
        return
    account = read_account(app.host.connection)
    sign_in = "its key" if account.key else "a shared access signature" if account.sas else "an identity"
    yield ok("account", f"{account.endpoints['table']}, reached with {sign_in}.")
    if any(url.startswith("http:") and not account.is_local(service) for service, url in account.endpoints.items()):
        yield warning("account", "Jobs travel unencrypted.", f"Use https endpoints in {account.setting}.")
