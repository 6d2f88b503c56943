import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.conversion import frozen, to_array


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, "int32"),
        (2**40, "int64"),
        ([1, 2.5], "float32"),
        (np.float64(1), "float64"),
        ([], "float32"),
    ],
)
def test_default_dtypes(value, dtype):
    assert to_array(value).dtype == dtype


def test_strings_keep_every_byte():
    assert to_array([["é", b"a\0"]]).tolist() == [["é".encode(), b"a\0"]]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, tl.int32),
        (300, tl.uint8),
        ("1", tl.float32),
        (1, tl.string),
        ([[1], []], None),
        (None, None),
    ],
)
def test_a_loss_of_meaning_is_refused(value, dtype):
    with pytest.raises(tl.errors.InvalidArgumentError):
        to_array(value, dtype)


def test_frozen_copies_only_what_someone_could_change():
    owned = np.arange(4)
    view = owned[:]
    view.flags.writeable = False
    assert not np.shares_memory(frozen(view), owned)
    fixed = np.frombuffer(bytes(8), np.int32)
    assert frozen(fixed) is fixed
