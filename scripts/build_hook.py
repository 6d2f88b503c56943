"""Hatch's hook that writes the bytecode of an editable install, as pip does for any other.

Python would do so on first import, but not under PYTHONDONTWRITEBYTECODE, which many containers
set. Each start would then compile the sources again, and take three times as long.
"""

import compileall
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WriteBytecode(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            compileall.compile_dir(Path(self.root, "src"), quiet=2)
