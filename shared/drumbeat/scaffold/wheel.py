"""The installed Drumbeat as a wheel again, however it was installed, with no network and no build tools."""

import base64
import hashlib
import io
import zipfile
from importlib.metadata import distribution
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_TAG = "py3-none-any"


def repack(extra: dict[str, bytes]) -> tuple[str, bytes]:
    """The wheel's file name and content. `extra` holds files that an editable install keeps elsewhere."""
    installed = distribution("drumbeat")
    stem = f"drumbeat-{installed.version}"
    files = extra | {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in _PACKAGE.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    for file in installed.files or ():
        is_metadata = file.parts[0] == f"{stem}.dist-info"
        if is_metadata and file.parts[1] in ("METADATA", "WHEEL", "entry_points.txt", "licenses"):
            files[file.as_posix()] = file.read_binary()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in sorted(files.items())]
    files[record] = "\n".join([*lines, f"{record},,", ""]).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)  # Undated, so that the same code gives the same bytes.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"{stem}-{_TAG}.whl", packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
