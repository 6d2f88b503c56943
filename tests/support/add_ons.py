"""The models and results that `scripts/record_add_on_results.py` has recorded."""

import atexit
import json
import os
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

import tensorlet as tl
from tests.support.ops import assert_close

DATA = Path(os.environ.get("ADD_ON_RECORDINGS") or Path(__file__).parents[1] / "data")


def from_json(stored):
    is_text = stored["dtype"] == "object"
    items = [x.encode("latin-1") for x in stored["items"]] if is_text else stored["items"]
    return np.array(items, stored["dtype"]).reshape(stored["shape"])


def recorded_runs(library):
    """For each model and signature, a list of inputs and outputs."""
    with zipfile.ZipFile(DATA / f"{library}.zip") as archive:
        runs = json.loads(archive.read("runs.json"))
    return {
        (model, signature): [
            [{name: from_json(x) for name, x in tensors.items()} for tensors in run]
            for run in found
        ]
        for model, signatures in runs.items()
        for signature, found in signatures.items()
    }


@cache
def _unpacked(library):
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    with zipfile.ZipFile(DATA / f"{library}.zip") as archive:
        archive.extractall(folder.name)
    return Path(folder.name)


def path_of(library, name):
    return _unpacked(library) / name


@cache
def load(library, name, engine="reference"):
    return tl.load(path_of(library, name), engine=engine, threads=1)


def assert_gives(model, signature, inputs, expected):
    found = model.run(inputs, signature=signature)
    assert found.keys() == expected.keys()
    for name, want in expected.items():
        got = np.asarray(found[name], object if want.dtype.hasobject else None)
        assert got.dtype == want.dtype, name
        try:
            assert_close(got, want)
        except AssertionError as error:
            raise AssertionError(f"{name} of {inputs}: {got.tolist()} {want.tolist()}") from error
