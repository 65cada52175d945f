"""The user's app, and the admin API on it."""

import getpass
import platform
import sys
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING

from drumbeat.cli.options import AppOption, spread

if TYPE_CHECKING:
    from drumbeat.admin import Admin
    from drumbeat.app import App


def load(app: AppOption = None) -> "App":
    from drumbeat.runner.loading import load_app

    with redirect_stdout(sys.stderr):  # What the app prints as it loads would spoil --json.
        return load_app(app)


def actor() -> str:
    user = "unknown"
    with suppress(KeyError, OSError):  # A container's user may have no name.
        user = getpass.getuser()
    return f"{user}@{platform.node()}"


def _open_admin(app: AppOption = None) -> "Admin":
    from drumbeat.admin import Admin

    return Admin(load(app), actor())


with_admin = spread(admin=_open_admin)
