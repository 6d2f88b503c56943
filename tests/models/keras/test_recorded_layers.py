"""The built-in layers give what Keras 3 gave. scripts/record_keras_results.py records that."""

import io
import zipfile

import numpy as np
import pytest

import tensorlet as tl
from tests.support.keras_files import RECORDED

with zipfile.ZipFile(RECORDED) as archive:
    FAMILIES = sorted({name.partition("/")[0] for name in archive.namelist()})


@pytest.mark.parametrize("family", FAMILIES)
def test_layers_give_the_recorded_numbers(family):
    with zipfile.ZipFile(RECORDED) as archive:
        model = tl.load(archive.read(f"{family}/model.keras"), engine="reference")
        inputs, expected = (
            list(np.load(io.BytesIO(archive.read(f"{family}/{name}.npz"))).values())
            for name in ("inputs", "results")
        )
    results = model.run(dict(zip(model.inputs, inputs, strict=True)))
    for (name, got), want in zip(results.items(), expected, strict=True):
        if want.dtype.kind == "f":
            bound = 1e-4 * max(abs(want).max(), 0.01)
            np.testing.assert_allclose(got, want, 1e-4, bound, err_msg=name, strict=True)
        else:
            assert got.tolist() == want.tolist(), name
