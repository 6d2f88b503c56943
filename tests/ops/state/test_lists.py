import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tensorlet.ops.state.persistent import PersistentVector
from tests.support.state import check_linear, run

DOUBLES = {"element_dtype": tl.float64}
GROW = {"resize_if_index_out_of_bounds": True}


def listed(x):
    return raw.TensorListFromTensor(x, [2])


def stacked(handle):
    return raw.TensorListStack(handle, -1, **DOUBLES)


def split(x):
    return raw.TensorListSplit(x, [-1, 2], np.int64([2, 0, 1]))


def nested(x):
    outer = raw.TensorListReserve(np.int32([]), 2, element_dtype=tl.variant)
    outer = raw.TensorListSetItem(outer, 1, listed(x))
    return stacked(raw.TensorListGetItem(outer, 1, np.int32([]), element_dtype=tl.variant))


def scattered_again(x):
    return stacked(raw.TensorListScatterIntoExistingList(listed(x), x[:2], [3, 0]))


def through_a_map(x):
    held = raw.EmptyTensorMap()
    for key, value in [("a", x[0]), ("b", x[1]), ("a", x[2]), ("c", x[0])]:
        held = raw.TensorMapInsert(held, key, value)
    held = raw.TensorMapErase(held, "c", value_dtype=tl.float64)
    return raw.Pack([raw.TensorMapLookup(held, key, value_dtype=tl.float64) for key in "aab"])


def through_an_optional(x):
    optional = raw.OptionalFromValue([x[0], x[2]])
    types = {"output_types": [tl.float64] * 2, "output_shapes": [[2], None]}
    return raw.Pack([raw.OptionalGetValue(optional, **types)[index] for index in (1, 0)])


# Each function of a matrix of three rows, and the rows that it gives; None is a row of zeros.
CASES = [
    (lambda x: stacked(listed(x)), [0, 1, 2]),
    (lambda x: stacked(raw.TensorListPushBack(raw.EmptyTensorList(-1, 1, **DOUBLES), x[1])), [1]),
    (lambda x: stacked(raw.TensorListPopBack(listed(x), -1, **DOUBLES)[0]), [0, 1]),
    (lambda x: raw.TensorListPopBack(listed(x), -1, **DOUBLES)[1][None], [2]),
    (lambda x: raw.TensorListGetItem(listed(x), 1, -1, **DOUBLES)[None], [1]),
    (lambda x: stacked(raw.TensorListSetItem(listed(x), 0, x[2])), [2, 1, 2]),
    (lambda x: stacked(raw.TensorListSetItem(listed(x), 4, x[0], **GROW)), [0, 1, 2, None, 0]),
    (lambda x: stacked(raw.TensorListResize(listed(x), 2)), [0, 1]),
    (lambda x: stacked(raw.TensorListResize(listed(x), 4)), [0, 1, 2, None]),
    (lambda x: raw.TensorListGather(listed(x), [2, 0, 2], -1, **DOUBLES), [2, 0, 2]),
    (lambda x: stacked(raw.TensorListScatter(x, [3, 0, 1], -1)), [1, 2, None, 0]),
    (lambda x: stacked(raw.TensorListScatterV2(x[:1], [1], -1, 3)), [None, 0, None]),
    (lambda x: raw.TensorListConcat(split(x), **DOUBLES)[0], [0, 1, 2]),
    (lambda x: raw.TensorListConcatV2(split(x), -1, np.int64([]), **DOUBLES)[0], [0, 1, 2]),
    (scattered_again, [1, 1, 2, 0]),
    (nested, [0, 1, 2]),
    (through_a_map, [2, 2, 1]),
    (through_an_optional, [2, 0]),
]


@pytest.mark.parametrize(("function", "rows"), CASES)
def test_value_and_gradient(session, function, rows):
    check_linear(session, function, rows)


def test_batches_of_lists(session):
    x = session.graph.constant(np.arange(6.0).reshape(3, 2))
    both = raw.TensorListPushBackBatch(raw.Pack([listed(x), listed(x[:1])]), x[1:])
    joined = raw.TensorListConcatLists(both[1], both[0], **DOUBLES)
    assert run(session, stacked(joined)[:, 0]) == [0, 4, 0, 2, 4, 2]


def test_measures(session):
    huge = raw.TensorListReserve([-1, 3], 2**31 - 1, **DOUBLES)
    shape = raw.TensorListElementShape(huge, shape_type=tl.int32)
    assert run(session, raw.TensorListLength(huge), shape) == [2**31 - 1, [-1, 3]]
    assert stacked(huge).spec.shape == (None, None, 3)

    held = raw.TensorMapInsert(raw.EmptyTensorMap(), 5, "five")
    size, keys = raw.TensorMapSize(held), raw.TensorMapStackKeys(held, key_dtype=tl.int32)
    assert run(session, size, raw.TensorMapHasKey(held, 6), keys) == [1, False, [5]]
    optionals = raw.OptionalNone(), raw.OptionalFromValue([1])
    assert run(session, *map(raw.OptionalHasValue, optionals)) == [False, True]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda h: raw.TensorListGetItem(h, -1, -1, **DOUBLES), "index -1 is outside a list of 2"),
        (lambda h: raw.TensorListGetItem(h, 0, -1, element_dtype=tl.int32), "holds float64"),
        (lambda h: stacked(raw.TensorListSetItem(h, 0, np.float64(1))), "does not fit"),
        (stacked, r"only known as \[\?\]"),
        (raw.TensorMapSize, "expected a handle to a TensorMap"),
    ],
)
def test_faults(session, function, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=message):
        run(session, function(raw.TensorListReserve([-1], 2, **DOUBLES)))


@given(st.integers(0, 70), st.lists(st.tuples(st.booleans(), st.integers(0, 1100))))
def test_a_persistent_vector_behaves_as_copies_of_a_list(length, edits):
    history = [(PersistentVector.of(range(length)), list(range(length)))]
    for is_resize, number in edits:
        vector, items = history[-1]
        padded = items + [None] * (number + 1 - len(items))
        if is_resize:
            history.append((vector.resized(number + 1).resized(number), padded[:number]))
        else:
            history.append((vector.set(number, -1), [*padded[:number], -1, *padded[number + 1 :]]))
    for vector, items in history:
        assert vector.to_list() == items
        assert [vector[index] for index in range(0, len(vector), 31)] == items[::31]
