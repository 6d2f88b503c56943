"""What each ragged op gives and refuses, and its gradient."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops
from tests.support.graphs import evaluate
from tests.support.ops import assert_close, check_gradient
from tests.support.tables import (
    Call,
    assert_gives,
    assert_gradient_needs_no_static_facts,
    assert_rejects,
    longs,
    noise,
    over,
)

# With these values, the inner splits give [[1, 2], [], [3]], and both [[[1, 2], []], [[3]]].
OUTER, INNER, ITEMS = longs([0, 2, 3]), longs([0, 2, 2, 3]), [1, 2, 3]
BY_SPLITS = {"row_partition_types": ["ROW_SPLITS"]}
BY_IDS = {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]}

VALUES = [
    (Call("RaggedRange", [0, 5, 4], [3, 0, 0], [2, 1, -3]), ([0, 2, 2, 4], [0, 2, 4, 1])),
    (Call("RaggedRange", 0.0, 1.0, 0.4), ([0, 3], [0, 0.4, 0.8])),
    (
        Call("RaggedGather", [OUTER, INNER], ITEMS, [1, 0], OUTPUT_RAGGED_RANK=2),
        ([0, 1, 3], [0, 1, 3, 3], [3, 1, 2]),
    ),
    (Call("RaggedGather", [INNER], ITEMS, 0, OUTPUT_RAGGED_RANK=0), ([1, 2],)),
    (
        Call("RaggedTensorToSparse", [OUTER, INNER], ITEMS),
        ([[0, 0, 0], [0, 0, 1], [1, 0, 0]], ITEMS, [2, 2, 2]),
    ),
    (Call("RaggedTensorToTensor", -1, ITEMS, 9, [INNER], **BY_SPLITS), [[1, 2], [9, 9], [3, 9]]),
    (Call("RaggedTensorToTensor", [-1, 1], ITEMS, 9, [3, [0, 0, 2]], **BY_IDS), [[1], [9], [3]]),
]

FAULTS = [
    (Call("RaggedRange", 0, 3, 0), "must not be 0"),
    (Call("RaggedRange", 0.0, np.inf, 1.0), "cannot count"),
    (Call("RaggedGather", [INNER], ITEMS, [3], OUTPUT_RAGGED_RANK=1), r"3 is not in \[0, 3\)"),
    (Call("RaggedTensorToSparse", [[0, 2, 1, 3]], ITEMS), "fall from 2 to 1"),
    (Call("RaggedTensorToSparse", [[0, 2]], ITEMS), "end at 2, but divide 3"),
    (Call("RaggedTensorToTensor", -1, ITEMS, 0, [3, [1, 0, 2]], **BY_IDS), "must be sorted"),
]

GRADIENTS = [
    (Call("RaggedGather", [INNER], noise(3, 2), [0, 2, 0], OUTPUT_RAGGED_RANK=1), [1], 1),
    (Call("RaggedTensorToSparse", [INNER], noise(3, 2)), [1], 1),
    (
        Call("RaggedTensorToTensor", [4, 1, -1], noise(3, 2), noise(2), [INNER], **BY_SPLITS),
        [1, 2],
        0,
    ),
]


@over("call, expected", VALUES)
def test_value(call, expected):
    assert_gives(call, expected)


@over("call, message", FAULTS)
def test_wrong_arguments_are_refused(call, message):
    assert_rejects(call, message)


@over("call, wrt, output", GRADIENTS)
def test_gradient(call, wrt, output):
    check_gradient(call.op_type, *call.inputs, wrt=wrt, outputs=[output], **call.attrs)
    assert_gradient_needs_no_static_facts(call, wrt, output)


def decoded(encoded, ragged_rank, dtype=tl.float32):
    return raw_ops.RaggedTensorFromVariant(
        encoded, input_ragged_rank=-1, output_ragged_rank=ragged_rank, Tvalues=dtype
    )


def test_rows_in_variants_can_be_picked_and_differentiated():
    with tl.Graph().as_default() as graph:
        values = graph.constant(np.float32(ITEMS))
        rows = raw_ops.RaggedTensorToVariant([OUTER, INNER], values, batched_input=True)
        nested, picked = decoded(rows[::-1], 2)
        (gradient,) = tl.gradients(picked * [10.0, 20.0, 30.0], [values])
        assert [splits.tolist() for splits in evaluate(nested)] == [[0, 1, 3], [0, 1, 3, 3]]
        assert_close(evaluate(picked), [3, 1, 2])
        assert_close(evaluate(gradient), [20, 30, 10])


def test_a_row_that_is_not_used_has_a_zero_gradient():
    with tl.Graph().as_default() as graph:
        values = graph.constant(np.float32(ITEMS))
        rows = raw_ops.RaggedTensorToVariant([INNER], values, batched_input=True)
        (gradient,) = tl.gradients(decoded(rows[2], 0)[1] * 5.0, [values])
        assert_close(evaluate(gradient), [0, 0, 5])


def test_ragged_variants_add_up():
    with tl.Graph().as_default():
        whole = raw_ops.RaggedTensorToVariant([INNER], np.float32(ITEMS), batched_input=False)
        total = raw_ops.AddN([whole, raw_ops.ZerosLike(whole), whole])
        assert_close(evaluate(decoded(total, 1)[1]), [2, 4, 6])
        with pytest.raises(tl.errors.InvalidArgumentError, match="but are int64, float32"):
            evaluate(decoded(whole, 1, tl.int32)[1])


def test_a_composite_variant_passes_values_and_gradients():
    sparse, ragged = b"\n\x02\x08\x01", b"\n\x02\x08\x03"
    with tl.Graph().as_default() as graph:
        values = graph.constant(np.float32(ITEMS))
        packed = raw_ops.CompositeTensorVariantFromComponents([values, INNER], metadata=ragged)

        def unpacked(metadata):
            return raw_ops.CompositeTensorVariantToComponents(
                packed, metadata=metadata, Tcomponents=[tl.float32, tl.int64]
            )

        assert_close(evaluate(unpacked(ragged)[1]), INNER)
        (gradient,) = tl.gradients(unpacked(ragged)[0] * unpacked(ragged)[0], [values])
        assert_close(evaluate(gradient), [2, 4, 6])
        with pytest.raises(tl.errors.InvalidArgumentError, match="another kind"):
            evaluate(unpacked(sparse))


def test_rows_without_a_gradient_get_zeros_if_their_splits_fit():
    unset = raw_ops.TensorListReserve(np.int32([]), 2, element_dtype=tl.variant)
    rows = raw_ops.TensorListStack(unset, np.int32([]), element_dtype=tl.variant)

    def gradient(splits):
        return raw_ops.RaggedTensorToVariantGradient(rows, longs(splits), [3], Tvalues=tl.float32)

    assert gradient([0, 1, 3]).numpy().tolist() == [0, 0, 0]
    with pytest.raises(tl.errors.InvalidArgumentError, match="splits do not fit"):
        gradient([0, 1, 2**40])
