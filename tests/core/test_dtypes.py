import pickle

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import dtypes


@pytest.mark.parametrize(
    "spelling", [tl.float32, np.float32, np.dtype("f4"), "float32", 1, 101, float]
)
def test_spellings(spelling):
    assert tl.as_dtype(spelling) is tl.float32
    assert tl.float32 == spelling


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_sizes_and_pickles(dtype):
    assert dtype.size == (0 if dtype.dtype.hasobject else dtype.dtype.itemsize)
    assert pickle.loads(pickle.dumps(dtype)) is dtype


@pytest.mark.parametrize("value", [None, 0, 99, "floot32", np.dtype("datetime64[s]"), [1]])
def test_what_is_no_dtype_is_refused(value):
    with pytest.raises(tl.errors.InvalidArgumentError):
        tl.as_dtype(value)
