"""Finding the user's app from the current folder."""

import importlib
import os
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import drumbeat
from drumbeat import settings
from drumbeat.app import App
from drumbeat.errors import ConfigurationError

_DEFAULT_MODULE = "function_app"
_HOW_TO_NAME = "Name the app with --app module:attribute, or set DRUMBEAT_APP."


def load_app(spec: str | None = None) -> App:
    """The app named by `spec`, or else by DRUMBEAT_APP, or else the one that function_app.py uses."""
    # Jobs read their own settings from the environment, where the Functions host puts them.
    for key, value in settings.environment().items():
        os.environ.setdefault(key, value)
    name, attribute = locate(spec)
    module = _import(name)
    if not attribute:
        return _only_app(module)
    found = getattr(module, attribute, None)
    if isinstance(found, App):
        return found
    problem = "does not exist" if found is None else f"is a {type(found).__name__}, not a drumbeat.App"
    known = [f"{module.__name__}:{name}" for name in _apps_in(module)]
    advice = f"Try {' or '.join(known)}." if known else _HOW_TO_NAME
    raise ConfigurationError(f"{name}:{attribute} {problem}. {advice}")


def locate(spec: str | None) -> tuple[str, str]:
    """The module's name, and the attribute's if one is given. It runs none of the user's code."""
    spec = spec or settings.setting("DRUMBEAT_APP") or _DEFAULT_MODULE
    path, _, attribute = spec.partition(":")
    name = ".".join(Path(path.removesuffix(".py")).parts)
    if not all(name.split(".")) or Path(path).is_absolute():
        raise ConfigurationError(f"{spec!r} does not name a module under this folder. {_HOW_TO_NAME}")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    if find_spec(name.partition(".")[0]) is None:
        raise _missing(name)
    return name, attribute


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise _missing(name) from None
        raise ConfigurationError(f"{name} could not be imported:\n{_in_users_code(error)}") from error


def _missing(name: str) -> ConfigurationError:
    file = f"{name.replace('.', '/')}.py"
    return ConfigurationError(f"There is no {file} in {os.getcwd()}. Is this the app's folder? {_HOW_TO_NAME}")


def _in_users_code(error: BaseException) -> str:
    plumbing = ("<frozen", *(str(Path(*package.__path__)) + os.sep for package in (importlib, drumbeat)))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame[0].startswith(plumbing)]
    return "".join(traceback.format_list(frames) + traceback.format_exception_only(error)).rstrip()


def _apps_in(module: ModuleType) -> dict[str, App]:
    return {name: value for name, value in vars(module).items() if isinstance(value, App)}


def _only_app(module: ModuleType) -> App:
    from drumbeat.azure.triggers import served  # Slow to import, and needless when the app is named.

    named = list(dict.fromkeys(_apps_in(module).values()))
    apps = [app for app in named if app in served] or served or named
    if len(apps) == 1:
        return apps[0]
    found = f"several apps ({', '.join(app.name for app in apps)})" if apps else "no drumbeat.App"
    raise ConfigurationError(f"{module.__name__} has {found}. {_HOW_TO_NAME}")
