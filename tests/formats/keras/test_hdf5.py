import io

import h5py
import numpy as np
import pytest

from tensorlet.formats.keras import hdf5

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 7


def read_back(values, userblock_size=0, **storage):
    stream = io.BytesIO()
    with h5py.File(stream, "w", userblock_size=userblock_size) as file:
        file.create_dataset("w", data=values, **storage)
    data = memoryview(stream.getvalue())
    with hdf5.opened(data) as file:
        array = file.array("w")
    np.testing.assert_array_equal(array, values)
    return np.shares_memory(array, np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("userblock_size", [0, 512])
@pytest.mark.parametrize("values", [VALUES, VALUES.astype(np.float16), np.float64(0.3)])
def test_plain_floats_are_not_copied(values, userblock_size):
    assert read_back(values, userblock_size)


@pytest.mark.parametrize(
    "storage", [{"chunks": (1, 3, 2)}, {"compression": "gzip"}, {"dtype": ">f4"}]
)
def test_other_layouts_are_read_by_the_library(storage):
    assert not read_back(VALUES, **storage)


def test_an_empty_weight_has_no_place_in_the_file():
    assert not read_back(VALUES[:0])
