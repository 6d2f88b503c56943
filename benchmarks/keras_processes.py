"""Runs a benchmark's `measure` in a fresh process, on one of Keras's back ends."""

import json
import os
import subprocess
import sys
from pathlib import Path


def measured(backend: str, python: str, module: str, name: str, *arguments: object) -> dict:
    """The JSON that `measure(*arguments)` prints last. `name` is the model's, for a failure."""
    program = f"import sys, {module}; {module}.measure(*sys.argv[1:])"
    settings = {"KERAS_BACKEND": backend, "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1"}
    done = subprocess.run(
        [python, "-c", program, *map(str, arguments)],
        cwd=Path(__file__).parent,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{name} failed on {backend}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])
