"""The models that `scripts/record_jax_exports.py` has exported."""

import zipfile
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parents[1] / "data" / "jax_exports.zip"
SAVED_MODELS = ("jax2tf", "call_tf", "keras")


def unpack(folder):
    """Puts each model there under its name. Gives the input, `x`, and the results by name."""
    with zipfile.ZipFile(RECORDED) as archive:
        archive.extractall(folder)
    with np.load(folder / "results.npz") as results:
        return dict(results)
