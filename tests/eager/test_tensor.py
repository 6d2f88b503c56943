import copy
import pickle

import numpy as np
import pytest

import tensorlet as tl

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("value", "dtype", "shape", "nbytes"),
    [
        (1.5, tl.float32, [], 4),
        ([[1, 2, 3]], tl.int32, [1, 3], 12),
        (2**40, tl.int64, [], 8),
        ([True], tl.bool, [1], 1),
        ([], tl.float32, [0], 0),
        (["é", b"a\0"], tl.string, [2], 4),
        (np.zeros((1,) * 9, np.float16), tl.float16, [1] * 9, 2),
    ],
)
def test_properties(value, dtype, shape, nbytes):
    t = tl.constant(value)
    assert (t.dtype, t.shape, t.rank, t.nbytes) == (dtype, shape, len(shape), nbytes)


def test_flat_values_and_a_shape():
    assert tl.constant([1, 2, 3, 4], shape=[2, 2]).equals([[1, 2], [3, 4]])
    assert tl.constant(7.0, shape=[1, 2]).equals([[7.0, 7.0]])


def test_equal_literals_of_other_kinds_stay_apart():
    one = tl.constant(1.0)
    assert [np.signbit((one * zero).item()) for zero in (0.0, -0.0)] == [False, True]
    assert [tl.identity(x).dtype for x in (1, 1.0, True, 2**40, 1)] == [
        *(tl.int32, tl.float32, tl.bool, tl.int64, tl.int32)
    ]
    assert (tl.constant(1, tl.uint8) + 2).item() == 3
    with pytest.raises(ValueError, match="300 does not fit"):
        tl.constant(1, tl.uint8) + 300


def test_operators_broadcast():
    column, row = tl.constant([[1.0], [2.0]]), np.float32([10, 20])
    assert (column + row).equals([[11.0, 21.0], [12.0, 22.0]])
    assert (row / column).equals([[10.0, 20.0], [5.0, 10.0]])
    assert (-(column**2) @ row[None] < -15).equals([[False, True], [True, True]])
    assert (column == 2).equals([[False], [True]])
    with pytest.raises(TypeError, match="float32, but is int32"):
        column + tl.constant(1)


@pytest.mark.parametrize(
    "key",
    [
        1,
        (-1, 2),
        np.s_[:, ::-2],
        np.s_[..., None, 1],
        np.s_[:, [2, 0]],
        CUBE > 20,
        np.s_[0, :, [1]],
    ],
)
def test_indexing_is_numpys(key):
    assert tl.constant(CUBE)[key].equals(CUBE[key])


def test_python_protocols():
    t = tl.constant([[3]])
    assert t > 2
    assert not t > 3
    assert (t.item(), float(t), len(t), "abcd"[t[0, 0]], f"{t:03d}") == (3, 3.0, 1, "d", "003")
    assert [item.item() for item in tl.constant([1, 2])] == [1, 2]
    for misuse in (bool, tl.Tensor.item):
        with pytest.raises(ValueError, match=r"int32\[2\]"):
            misuse(tl.constant([1, 2]))


def test_equals_needs_the_same_shape_and_dtype():
    t = tl.constant([1, 1])
    assert t.equals(tl.constant([1, 1])) is True
    assert not any(map(t.equals, ([[1, 1]], 1, [1, 2], tl.constant([1.0, 1.0]), "text")))


def test_repr():
    assert repr(tl.constant([1.5, 2])) == "tl.Tensor([1.5, 2. ], shape=[2], dtype=float32)"
    assert len(repr(tl.zeros([500, 500]))) < 500


def test_a_tensor_never_changes():
    source = np.ones(3, np.float32)
    tensors = [
        tl.constant(source),
        tl.Tensor(source),
        tl.from_dlpack(source),
        tl.reshape(source, [3]),
    ]
    source[:] = 0
    for t in tensors:
        for export in (tl.Tensor.numpy, np.asarray, np.from_dlpack):
            exported = export(t)
            if exported.flags.writeable:
                exported[:] = 5
        assert not np.asarray(t, copy=False).flags.writeable
        assert t.equals([1.0, 1.0, 1.0])


def test_dlpack_both_ways():
    assert tl.from_dlpack(np.from_dlpack(tl.constant(CUBE))).equals(CUBE)
    with pytest.raises(TypeError, match="__dlpack__"):
        tl.from_dlpack([1])


def test_copies_and_pickles():
    t = tl.constant(["a"])
    assert pickle.loads(pickle.dumps(t)).equals(t)
    assert copy.deepcopy(t).equals(t)


def test_a_shape_is_a_sequence():
    shape = tl.zeros([2, 3, 4]).shape
    first, *rest = shape
    assert (len(shape), first, rest, shape[-1]) == (3, 2, [3, 4], 4)
    assert [1, *shape[1:]] == shape[:0] + [1] + shape[1:]  # noqa: RUF005
    assert str([5] + shape[:1] + shape[2:]) == "[5, 2, 4]"  # noqa: RUF005
    assert str(tl.constant(1).shape) == "[]"
