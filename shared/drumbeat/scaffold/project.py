"""The files of a new app, and writing them without replacing any."""

import re
from collections.abc import Iterator
from pathlib import Path

from drumbeat.declaring import LONGEST_NAME
from drumbeat.errors import ConfigurationError
from drumbeat.scaffold.wheel import repack

_HERE = Path(__file__).parent
_STARTER = _HERE / "starter"
# A wheel carries the repository's files. An editable install is in the repository.
_REPOSITORY = _HERE / "repository" if (_HERE / "repository").is_dir() else _HERE.parents[2]
_REQUIREMENTS = """\
# Drumbeat is on no package index, so it travels with the app. Keep the path: a bare name would install another package.
./{wheel}

# What Drumbeat needs, pinned. Add your own packages below.
{pins}
"""


def create(folder: Path) -> list[str]:
    """Gives the names of the files written. If any is in the way, none is written."""
    folder = folder.resolve()
    files = _files(re.sub(r"[^a-z0-9]+", "-", folder.name.lower())[:LONGEST_NAME].strip("-") or "jobs")
    try:
        _check_clear(folder, files)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                file.write(content)
    except OSError as error:
        raise ConfigurationError(f"{error.filename} cannot be written: {error.strerror}.") from None
    return sorted(files)


def _check_clear(folder: Path, files: dict[str, bytes]) -> None:
    taken = {name for name in files if (folder / name).exists() or (folder / name).is_symlink()}
    taken |= {str(parent) for name in files for parent in Path(name).parents if (folder / parent).is_file()}
    if "." in taken:
        raise ConfigurationError(f"{folder} is a file. Name a new or empty folder.")
    if taken:
        named = ", ".join(sorted(taken)[:5]) + (f" and {len(taken) - 5} more" if len(taken) > 5 else "")
        raise ConfigurationError(f"{folder} already has {named}, so nothing was written. Name a new or empty folder.")


def _files(app_name: str) -> dict[str, bytes]:
    shared = dict(_from_repository())
    wheel_name, wheel = repack({f"drumbeat/scaffold/repository/{name}": content for name, content in shared.items()})
    wheel_path = f"wheels/{wheel_name}"
    pins = "\n".join(line for line in shared["requirements.txt"].decode().splitlines() if "==" in line)
    starter = {
        path.relative_to(_STARTER).with_suffix("").as_posix(): path.read_bytes().replace(b"APP_NAME", app_name.encode())
        for path in _STARTER.rglob("*.template")
    }
    return {
        **shared,
        **starter,
        "local.settings.json": shared["local.settings.json.example"],
        "requirements.txt": _REQUIREMENTS.format(wheel=wheel_path, pins=pins).encode(),
        wheel_path: wheel,
    }


def _from_repository() -> Iterator[tuple[str, bytes]]:
    for name in (_HERE / "from_repository.txt").read_text().split():
        source = _REPOSITORY / name
        if not source.exists():
            raise ConfigurationError(f"This Drumbeat was built without {name}. Install it from a whole checkout.")
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if path.is_file():
                yield path.relative_to(_REPOSITORY).as_posix(), path.read_bytes()
