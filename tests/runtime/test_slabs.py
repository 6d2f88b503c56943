import numpy as np

from tensorlet.runtime.slabs import Slabs


def test_arrays_keep_their_values_and_alignment_side_by_side():
    random, slabs = np.random.default_rng(0), Slabs()
    kinds = zip(random.integers(1, 900_000, 60), [np.int8, np.float32, np.int16] * 20)
    arrays = [random.integers(0, 99, [1, size]).astype(dtype) for size, dtype in kinds]
    copies = [slabs.adopt(array) for array in arrays]
    for array, copy in zip(arrays, copies):
        np.testing.assert_array_equal(copy, array, strict=True)
        assert copy is array or copy.ctypes.data % 64 == 0
    assert sum(copy is array for copy, array in zip(copies, arrays)) < 4


def test_small_models_large_arrays_and_strings_are_left_alone():
    slabs = Slabs()
    for array in np.ones(1000), np.ones(1 << 20), np.full(200_000, b"", object), np.ones(0):
        assert slabs.adopt(array) is array
