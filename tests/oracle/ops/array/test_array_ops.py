"""The array ops agree with TensorFlow on random arguments, some of them wrong."""

import numpy as np
import pytest

import tensorlet as tl
from tests.oracle.ops.array.drawing import NUMBERS, REALS, Cases

cases = Cases()
ALIGNMENTS = ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]


@cases.of("Shape", "Size", "Rank", "ZerosLike")
@cases.of("OnesLike", "Where", dtypes=[*NUMBERS, "bool"])
@cases.of("Diag", "DiagPart", dtypes=NUMBERS)
@cases.of("MatrixDiag", "MatrixDiagPart", dtypes=[*NUMBERS, "bool"])
def one_tensor(d, op):
    dims = d.dims(0, 2) * 2 if op == "DiagPart" else d.dims(op == "Where")
    return [d.tensor(dims)], {}


@cases.of("BroadcastArgs", "BroadcastGradientArgs")
def two_shapes(d, op):
    dims = d.dims()
    variants = ([d.pick([1, abs(n + d.slip())]) for n in dims[d.number(0, 2) :]] for _ in "ab")
    return [d.ints(variant) for variant in variants], {}


@cases.of("UnravelIndex")
def unravel(d, op):
    dims = d.dims(1, 3)
    return [d.below(np.prod(dims), d.dims(0, 1)), d.ints(dims)], {}


@cases.of("DataFormatDimMap", "DataFormatVecPermute")
def data_format(d, op):
    letters = list(d.pick(["NHWC", "NDHWC"]))
    source, target = ("".join(d.rng.permutation(letters)) for _ in "ab")
    shape = [len(letters) - d.pick([0, 2]) + d.slip(), *d.pick([[], [2]])]
    x = d.rng.integers(-len(letters), len(letters), shape)
    return [d.ints(x)], {"src_format": source, "dst_format": target}


@cases.of("Reshape")
def reshape(d, op):
    dims = d.dims()
    wanted = [n + d.slip() for n in d.rng.permutation([*dims, 1])]
    wanted[0] = d.pick([-1, wanted[0]])
    return [d.tensor(dims), d.ints(wanted)], {}


@cases.of("Squeeze")
def squeeze(d, op):
    dims = d.dims()
    axes = [
        i - d.pick([0, len(dims)]) + d.slip() for i, n in enumerate(dims) if n == 1 and d.flag()
    ]
    return [d.tensor(dims)], {"squeeze_dims": axes}


@cases.of("ExpandDims")
def expand_dims(d, op):
    dims = d.dims()
    return [d.tensor(dims), d.ints(d.axis(len(dims) + 1))], {}


@cases.of("Transpose")
@cases.of("ConjugateTranspose", dtypes=NUMBERS)
def transpose(d, op):
    dims = d.dims()
    return [d.tensor(dims), d.ints([i + d.slip() for i in d.rng.permutation(len(dims))])], {}


@cases.of("InvertPermutation")
def permutation(d, op):
    return [d.ints([i + d.slip() for i in d.rng.permutation(d.number(0, 6))])], {}


@cases.of("Bitcast", dtypes=[*REALS, "uint8", "float16", "complex64"])
def bitcast(d, op):
    target = d.pick([tl.uint8, tl.int16, tl.int32, tl.int64])
    return [d.tensor([*d.dims(0, 2), *d.pick([[], [2], [4]])])], {"type": target}


@cases.of("Pack")
def pack(d, op):
    dims = d.dims(0, 3)
    xs = [d.tensor([n + d.slip() for n in dims]) for _ in range(d.number(1, 3))]
    return [xs], {"axis": d.axis(len(dims) + 1)}


@cases.of("Unpack")
def unpack(d, op):
    dims = d.dims(1, 4, empty=False)
    axis = d.number(-len(dims), len(dims) - 1)
    return [d.tensor(dims)], {"axis": axis, "num": dims[axis] + abs(d.slip())}


@cases.of("Concat", "ConcatV2", "ConcatOffset")
def concat(d, op):
    dims = d.dims(1, 4)
    axis, xs = d.axis(len(dims)), []
    for _ in range(d.number(2, 3)):
        dims[(axis + d.slip()) % len(dims)] = d.number(0, 3)
        xs.append(d.ints(dims) if op == "ConcatOffset" else d.tensor(dims))
    return ([xs, d.ints(axis)] if op == "ConcatV2" else [axis, xs]), {}


@cases.of("Split", "SplitV", dtypes=[*NUMBERS, "string", "bool"])
def split(d, op):
    dims, sizes = d.dims(1, 3), d.dims(2, 3)
    axis = d.axis(len(dims))
    dims[axis % len(dims)] = (sum(sizes) if op == "SplitV" else len(sizes) * sizes[0]) + d.slip()
    sizes[-1] = d.pick([-1, sizes[-1]])
    inputs = [d.tensor(dims), d.ints(sizes), axis] if op == "SplitV" else [axis, d.tensor(dims)]
    return inputs, {"num_split": len(sizes)}


@cases.of("Slice")
def box(d, op):
    dims = d.dims()
    begin = [d.number(0, n) for n in dims]
    size = [d.number(-1, n - b) + d.slip() for n, b in zip(dims, begin)]
    return [d.tensor(dims), d.ints([b + d.slip() for b in begin]), d.ints(size)], {}


@cases.of("StridedSlice", "StridedSliceGrad", "TensorStridedSliceUpdate")
def strided(d, op):
    x, count = d.tensor(d.dims(1, 4)), d.number(0, 3)
    begin, end = (d.ints(d.rng.integers(-4, 5, count)) for _ in "ab")
    strides = d.ints([d.pick([1, 1, 1, 2, -1, -2]) + d.slip() for _ in range(count)])
    masks = {f"{name}_mask": d.number(0, 7) for name in ("begin", "end")}
    for name in ("ellipsis", "new_axis", "shrink_axis"):
        masks[f"{name}_mask"] = d.pick([0, 0, 0, 1, 2, 4])
    if op == "StridedSlice":
        return [x, begin, end, strides], masks
    try:
        value = d.tensor(tl.raw_ops.StridedSlice(x, begin, end, strides, **masks).shape)
    except tl.errors.InvalidArgumentError:
        value = x
    return [d.ints(x.shape) if op == "StridedSliceGrad" else x, begin, end, strides, value], masks


@cases.of("Pad", "PadV2")
@cases.of("MirrorPad", "MirrorPadGrad", dtypes=NUMBERS)
def pad(d, op):
    dims, mode = d.dims(empty="Mirror" not in op), d.pick(["REFLECT", "SYMMETRIC"])
    margins = [[d.number(0, max(n - d.pick([0, 1, 1]), 0)) for _ in "ab"] for n in dims]
    if op == "MirrorPadGrad":
        dims = [n + sum(pair) for n, pair in zip(dims, margins)]
    inputs = [d.tensor(dims), d.ints(margins).reshape(-1, 2) + d.slip()]
    return inputs + [d.tensor([])] * (op == "PadV2"), {"mode": mode} if "Mirror" in op else {}


@cases.of("Fill")
def fill(d, op):
    return [d.ints(d.dims()) + d.slip(), d.tensor([])], {}


@cases.of("BroadcastTo")
def broadcast_to(d, op):
    dims = d.dims(empty=False)
    return [d.tensor([d.pick([1, n]) for n in dims[d.number(0, 2) :]]), d.ints(dims) + d.slip()], {}


@cases.of("Tile")
def tile(d, op):
    dims = d.dims(0, 3)
    return [d.tensor(dims), d.ints([d.number(0, 3) + d.slip() for _ in dims])], {}


@cases.of("OneHot")
def one_hot(d, op):
    dims = d.dims(0, 3)
    inputs = [d.below(6, dims) - 1, d.number(0, 4) + d.slip(), d.tensor([]), d.tensor([])]
    return inputs, {"axis": d.number(-1, len(dims)) + d.slip()}


@cases.of("Gather", "GatherV2")
def gather(d, op):
    dims = d.dims(1, 4)
    if op == "Gather":
        return [d.tensor(dims), d.below(dims[0], d.dims(0, 2))], {}
    axis = d.number(0, len(dims) - 1)
    batched = d.number(0, axis)
    indices = d.below(dims[axis], dims[:batched] + d.dims(0, 2))
    batched -= d.pick([0, indices.ndim]) * (0 < batched < indices.ndim)
    return [d.tensor(dims), indices, d.ints(axis - d.pick([0, len(dims)]))], {"batch_dims": batched}


@cases.of("GatherNd", "TensorScatterUpdate")
@cases.of("ScatterNd", dtypes=[*NUMBERS, "bool"])
@cases.of("TensorScatterAdd", "TensorScatterSub", "ScatterNdNonAliasingAdd", dtypes=NUMBERS)
@cases.of("TensorScatterMax", "TensorScatterMin", dtypes=REALS)
def coordinates(d, op):
    dims, outer = d.dims(1, 4), d.dims(op != "GatherNd", 2)
    depth = d.number(op != "GatherNd", len(dims))
    x, indices = d.tensor(dims), d.below(dims[:depth], [*outer, depth])
    updates = d.tensor([n + d.slip() for n in outer + dims[depth:]])
    inputs = {"GatherNd": [x, indices], "ScatterNd": [indices, updates, d.ints(dims)]}
    return inputs.get(op, [x, indices, updates]), {"bad_indices_policy": d.pick(["", "IGNORE"])}


@cases.of("InplaceUpdate", "InplaceAdd", "InplaceSub", dtypes=NUMBERS)
def inplace(d, op):
    dims, count = d.dims(1, 3, empty=False), d.number(0, 3)
    rows = d.rng.integers(-6, 6, count).astype(np.int32)
    return [d.tensor(dims), rows, d.tensor([count + d.slip(), *dims[1:]])], {}


@cases.of("DynamicPartition")
def partition(d, op):
    dims = d.dims(0, 3)
    owners = d.below(3, dims[: d.number(0, len(dims))]).astype(np.int32)
    return [d.tensor(dims), owners], {"num_partitions": 3}


@cases.of("DynamicStitch", "ParallelDynamicStitch")
def stitch(d, op):
    inner, rows = d.dims(0, 2), d.rng.permutation(7).astype(np.int32)
    indices = [rows[0], rows[1:3], rows[3:].reshape(2, 2)]
    return [indices, [d.tensor([*part.shape, *inner]) for part in indices]], {}


@cases.of("Reverse", "ReverseV2")
def reverse(d, op):
    dims = d.dims(1, 4, empty=False)
    if op == "Reverse":
        return [d.tensor(dims), d.rng.random(len(dims) + d.slip()) < 0.5], {}
    return [d.tensor(dims), d.ints([d.axis(len(dims)) for _ in range(d.number(0, 2))])], {}


@cases.of("ReverseSequence")
def reverse_sequence(d, op):
    dims = d.dims(2, 4)
    batch, steps = d.rng.permutation(len(dims))[:2].tolist()
    lengths = d.below(dims[steps] + 1, [dims[batch]])
    return [d.tensor(dims), lengths], {"batch_dim": batch, "seq_dim": steps}


@cases.of("Roll")
def roll(d, op):
    dims, count = d.dims(1, 3), d.number(1, 3)
    axes = d.ints([d.axis(len(dims)) for _ in range(count)])
    return [d.tensor(dims), d.ints(d.rng.integers(-7, 8, count)), axes], {}


@cases.of("Unique", "UniqueWithCounts", dtypes=[*REALS, "string", "bool", "bfloat16"])
@cases.of("UniqueV2", "UniqueWithCountsV2", "ListDiff", dtypes=[*REALS, "string"])
def unique(d, op):
    if op.endswith("V2"):
        dims = d.dims(1, 3)
        return [d.tensor(dims, 0, 1), d.ints([d.axis(len(dims))])], {"out_idx": tl.int64}
    vectors = [d.tensor([d.number(0, 9)]) for _ in range(1 + (op == "ListDiff"))]
    if d.dtype.kind == "f":
        vectors = [np.where(x > 6, np.nan, x) for x in vectors]
    return vectors, {}


@cases.of("DepthToSpace", "SpaceToDepth")
def depth_blocks(d, op):
    size, (n, h, w, c) = d.number(2, 3), d.dims(4, 4, empty=False)
    dims = [n, h, w, c * size**2] if op == "DepthToSpace" else [n, h * size, w * size, c]
    return [d.tensor([n + d.slip() for n in dims])], {"block_size": size}


@cases.of("SpaceToBatch", "SpaceToBatchND", "BatchToSpace", "BatchToSpaceND", dtypes=REALS)
def batch_blocks(d, op):
    is_general = op.endswith("ND")
    blocks = d.dims(0, 3, empty=False) if is_general else [d.number(2, 3)] * 2
    grid = [d.number(2, 3) for _ in blocks]
    margins = d.rng.integers(0, 2, (len(blocks), 2))
    rest = d.dims(0, 2) if is_general else [2]
    if op.startswith("Space"):
        dims = [2, *(np.multiply(grid, blocks) - margins.sum(1)).astype(int), *rest]
    else:
        dims = [2 * int(np.prod(blocks)), *grid, *rest]
    x = d.tensor([n + d.slip() for n in dims])
    if is_general:
        return [x, d.ints(blocks), d.ints(margins)], {}
    return [x, d.ints(margins)], {"block_size": blocks[0]}


@cases.of("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", dtypes=[*NUMBERS, "bool"])
@cases.of("MatrixDiagV2", "MatrixDiagV3", "MatrixDiagPartV2", "MatrixDiagPartV3", dtypes=NUMBERS)
def band(d, op):
    batch, (rows, columns) = d.dims(0, 2), d.dims(2, 2, empty=False)
    low, high = sorted(d.number(1 - rows, columns - 1) * ("V" in op) for _ in "ab")
    longest = min(rows + min(high, 0), columns - max(low, 0))
    diagonals = d.tensor([*batch, *[high - low + 1] * (low < high), longest + abs(d.slip())])
    x, k = d.tensor([*batch, rows, columns]), [low, high + d.slip()]
    attrs = {"align": d.pick(ALIGNMENTS)} if op.endswith("V3") else {}
    if "Part" in op:
        return [x, k, d.tensor([])], attrs
    if "Set" in op:
        return [x, diagonals, k][: 2 + ("V" in op)], attrs
    return [diagonals, k, d.pick([-1, rows]), d.pick([-1, columns]), d.tensor([])], attrs


@cases.of("MatrixBandPart", dtypes=[*NUMBERS, "bool"])
def band_part(d, op):
    return [d.tensor(d.dims(2, 4)), d.ints(d.number(-1, 2)), d.ints(d.number(-1, 2))], {}


@pytest.mark.parametrize("op_type", cases)
def test_agrees_with_tensorflow(op_type):
    cases.check(op_type)
