"""The ragged ops agree with TensorFlow on random arguments, some of them wrong."""

import numpy as np
import pytest

import tensorlet as tl
from tests.oracle.ops.array.drawing import NUMBERS, REALS, Cases

cases = Cases()
VALUES = [*NUMBERS, "string", "bool"]


@cases.of("RaggedRange", dtypes=REALS)
def ranges(d, op):
    rows = d.number(0, 4)
    starts, limits, deltas = (d.tensor(d.pick([[], [rows], [rows + d.slip()]])) for _ in "abc")
    if d.dtype.kind == "f":
        deltas = np.asarray(deltas * 0.3, d.dtype)
    return [starts, limits, deltas], {"Tsplits": tl.as_dtype(d.index_dtype)}


@cases.of("RaggedGather", dtypes=VALUES)
def gather(d, op):
    nested, count = d.nested_splits(d.number(1, 3))
    indices = d.below(len(nested[0]) - 1, d.dims(1, 2))
    inputs = [nested, d.tensor([count, *d.dims(0, 2)]), indices]
    return inputs, {"OUTPUT_RAGGED_RANK": len(nested) + indices.ndim - 1}


@cases.of("RaggedTensorToSparse", dtypes=VALUES)
def to_sparse(d, op):
    nested, count = d.nested_splits(d.number(1, 3))
    return [nested, d.tensor([count + d.slip(), *d.dims(0, 2, empty=False)])], {}


@cases.of("RaggedTensorToTensor", dtypes=VALUES)
def to_tensor(d, op):
    (nested, count), inner = d.nested_splits(d.number(1, 3)), d.dims(0, 2, empty=False)
    kinds = [d.pick(["ROW_SPLITS", "VALUE_ROWIDS"]) for _ in nested]
    partitions = [
        s if kind == "ROW_SPLITS" else d.ints(np.arange(len(s) - 1).repeat(np.diff(s)))
        for s, kind in zip(nested, kinds)
    ]
    if kinds[0] == "VALUE_ROWIDS":
        kinds, partitions = ["FIRST_DIM_SIZE", *kinds], [d.ints(len(nested[0]) - 1), *partitions]
    wanted = [d.pick([-1, -1, 1, 2, 5]) for _ in range(len(nested) + 1)]
    wanted += [d.pick([-1, n + abs(d.slip())]) for n in inner]
    default = d.tensor(d.pick([[], [d.pick([1, n]) for n in inner]]))
    inputs = [d.ints(d.pick([-1, wanted])), d.tensor([count, *inner]), default, partitions]
    return inputs, {"row_partition_types": kinds}


@pytest.mark.parametrize("op_type", cases)
def test_agrees_with_tensorflow(op_type):
    cases.check(op_type)
