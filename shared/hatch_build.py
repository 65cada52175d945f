"""Puts the repository's own deployment files into the wheel, for `drumbeat init`."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class DeploymentFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        root = Path(self.root)
        for name in (root / "shared/drumbeat/scaffold/from_repository.txt").read_text().split():
            # A remote build has only what was uploaded, and force-include in pyproject.toml would fail it.
            if (root / name).exists():
                build_data["force_include"][name] = f"drumbeat/scaffold/repository/{name}"
