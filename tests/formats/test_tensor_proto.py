import pickle

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.formats.tensor_proto import decode_tensor, encode_shape, encode_tensor


def decode(dtype, shape, **fields):
    message = tl.proto.TensorProto(dtype=dtype.enum, tensor_shape=encode_shape(shape), **fields)
    return decode_tensor(message)


@pytest.mark.parametrize("dtype", [dtype for dtype in dtypes.ALL if dtype.size], ids=str)
def test_round_trip(dtype):
    for shape in (), (2, 1), (0, 3):
        array = np.ones(shape, dtype.dtype)
        decoded = decode_tensor(pickle.loads(pickle.dumps(encode_tensor(array, dtype))))
        np.testing.assert_array_equal(decoded, array, strict=True)
        assert not decoded.flags.writeable


def test_one_element_goes_in_its_typed_field():
    assert encode_tensor(10, tl.int32).int_val == [10]
    assert encode_tensor(1.0, tl.float16).half_val == [0x3C00]
    assert encode_tensor(1 + 2j, tl.complex64).scomplex_val == [1, 2]


def test_lists_are_stretched_or_cut():
    assert decode(tl.int8, (4,), int_val=[1, -2]).tolist() == [1, -2, -2, -2]
    assert decode(tl.int8, (1,), int_val=[1, -2]).tolist() == [1]
    assert decode(tl.string, (2,)).tolist() == [b"", b""]
    huge = decode(tl.float32, (1 << 20, 1 << 20), float_val=[3])
    assert (huge[5, 5], huge.strides) == (3, (0, 0))


def test_a_short_list_cannot_fill_the_memory():
    with pytest.raises(tl.errors.ResourceExhaustedError):
        decode(tl.float32, (1 << 33,), float_val=[1, 2])


def test_strings_in_raw_content():
    assert decode(tl.string, (2,), tensor_content=b"\1\2ab\0").tolist() == [b"a", b"b\0"]


@pytest.mark.parametrize(
    ("dtype", "shape", "content"),
    [
        (tl.float32, (2,), b"abc"),
        (tl.float32, (None,), b"abcd"),
        (tl.float32, (1 << 40, 1 << 40), b""),
        (tl.string, (1 << 40,), b"\1a"),
        (tl.string, (1,), b"\5a"),
    ],
)
def test_damaged_tensors(dtype, shape, content):
    with pytest.raises(tl.errors.InvalidArgumentError):
        decode(dtype, shape, tensor_content=content)
