"""Record what Keras gives for the models of the layer tests, for the tests that run without it.

Needs TensorFlow. Run it from the repository's root, as `python -m scripts.record_keras_results`.
"""

import os

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from tests.oracle.keras_files import randomize, results_of, save
from tests.oracle.models.keras.test_layers import FAMILIES, Bench
from tests.support.keras_files import RECORDED


def as_npz(arrays: list[np.ndarray]) -> bytes:
    plain = [
        np.char.encode(x.astype(str)) if _holds_text(x) else _without_objects(x) for x in arrays
    ]
    np.savez(buffer := io.BytesIO(), *plain)
    return buffer.getvalue()


def _holds_text(array: np.ndarray) -> bool:
    return array.dtype == object and isinstance(array.flat[0], str)


def _without_objects(array: np.ndarray) -> np.ndarray:
    return array.astype(bytes) if array.dtype == object else array


def main() -> None:
    with zipfile.ZipFile(RECORDED, "w", zipfile.ZIP_LZMA) as archive:
        for family in FAMILIES:
            bench = Bench("keras", seed=0)
            family(bench)
            model = bench.keras.Model(bench.inputs, bench.outputs)
            randomize(model, bench.rng)
            name = family.__name__
            archive.writestr(f"{name}/inputs.npz", as_npz(bench.arrays))
            archive.writestr(f"{name}/results.npz", as_npz(results_of(model, bench.arrays)))
            with tempfile.TemporaryDirectory() as folder:
                archive.write(save(model, Path(folder), "keras"), f"{name}/model.keras")


if __name__ == "__main__":
    main()
