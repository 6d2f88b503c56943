"""MatMul and BatchMatMulV2."""

import math
from functools import partial

from tensorlet.backends.cpu.builder import Builder, Result, has_dense_rows
from tensorlet.backends.cpu.kernels.gemm_config import GemmConfig, gemm_config
from tensorlet.backends.cpu.lowering.gemm import GemmJob, add_gemm, packed_in_each_run, pays_to_pack
from tensorlet.backends.cpu.lowering.paired_gemm import (
    PairedJob,
    Pairing,
    packing_config,
    pairing_share,
)
from tensorlet.backends.cpu.lowering.pruned_gemm import add_pruned_gemm, has_pruned_weights
from tensorlet.backends.cpu.lowering.sparse_gemm import (
    BREAK_EVEN,
    SKIPPING_OVERHEAD,
    add_sparse_gemm,
    by_density,
    may_skip_zeros,
)
from tensorlet.backends.cpu.lowering.tiling import packing_for
from tensorlet.backends.cpu.lowering.trained_layers import add_trained_layer, is_trained_layer
from tensorlet.backends.cpu.primitives import ANCHORS, primitive
from tensorlet.backends.cpu.views import View
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.lengths import example_of, is_open
from tensorlet.core.windows import Window
from tensorlet.executable.packing import Packing, PackMatrices
from tensorlet.executable.reduced import FitsExactly, PackNarrow
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import is_transposed, shape_of

_MOST_SEPARATE_JOBS = 64
_FEW_ROWS = 32
_USUAL_DIVISOR = 32
"""Of lengths and of the sizes of heads."""


def transposed_matrices(view: View) -> View:
    rank = len(view.shape)
    return view.transposed([*range(rank - 2), rank - 1, rank - 2])


def _has_words(op: Operation) -> bool:
    return op.inputs[0].dtype in (dtypes.float32, dtypes.int32)


@primitive(ANCHORS, "MatMul", "BatchMatMulV2", accepts=_has_words, is_strided=True)
def _matmul(builder: Builder, op: Operation, result: Result) -> None:
    flips_a, flips_b = is_transposed(op, 0), is_transposed(op, 1)
    *batch, rows, columns = shape_of(op.outputs[0])
    a = builder.view(op.inputs[0])
    a = transposed_matrices(a) if flips_a else a
    depth, second = a.shape[-1], op.inputs[1]
    items, own_items = math.prod(batch), math.prod(shape_of(second)[:-2])
    # Two batch axes, such as examples and heads, can have any strides; more may need a copy.
    outer = batch[0] if len(batch) > 1 else 1
    apart = int(is_open(outer))
    count = items // outer if apart else outer
    if is_open(count) or count > _MOST_SEPARATE_JOBS or own_items == 1:
        outer, apart = 1, 0
    if own_items == 1:
        items, rows = 1, items * rows
    is_layer = own_items == 1 and a.dtype.is_floating
    if is_layer and has_pruned_weights(builder, op):
        add_pruned_gemm(builder, a, second, result, is_transposed=flips_b)
        return
    if is_layer and builder.precision != "float32" and _add_reduced(builder, op, a, result):
        return
    if is_layer and builder.is_weight(second):
        _add_layer(builder, op, a, result)
        return
    if is_layer and is_trained_layer(builder, op, rows):
        b = builder.view(second)
        add_trained_layer(builder, op, a, transposed_matrices(b) if flips_b else b, result)
        return
    stack = (outer, items // outer)

    config = gemm_config(builder.target, a.dtype)
    is_packed = builder.is_weight(second) and own_items == items
    # Unless it is a weight, the number of columns may change from one plan to the next.
    packing = _packing(builder, config, columns if is_packed else _USUAL_DIVISOR)
    width = packing.width
    if is_packed:
        size = packing.item_size(depth, columns)
        b = builder.weight(PackMatrices(packing, flips_b), [second], (*stack, size), a.dtype)
    else:
        b = builder.view(second)
        b = transposed_matrices(b) if flips_b else b
        is_packed = own_items == items and pays_to_pack(builder, b, rows)
        if is_packed:
            b = packed_in_each_run(builder, builder.reshape(b, *stack, depth, columns), width)
        else:
            b = _stacked(builder, b, batch if items > 1 else b.shape[:-2], *stack, depth, columns)
    a = _stacked(builder, a, batch, *stack, rows, depth)
    epilogue = result.epilogue(*stack, rows, columns, dtype=a.dtype, takes_bias=True)
    jobs = [
        GemmJob(
            config, a.pick(apart, i), b.pick(apart, i), epilogue.pick(apart, i), width, is_packed
        )
        for i in range(stack[apart])
    ]
    add_gemm(builder, *jobs)


def _packing(
    builder: Builder, config: GemmConfig, columns: int, skips_zeros: bool = False
) -> Packing:
    vectors = builder.chosen("panel vectors")
    return packing_for(
        config, columns, has_open_rows=True, skips_zeros=skips_zeros, vectors=vectors
    )


def _add_layer(builder: Builder, op: Operation, a: View, result: Result) -> None:
    """All rows meet one matrix of float weights."""
    target, weights, flips_b = builder.target, op.inputs[1], is_transposed(op, 1)
    *batch, _, columns = shape_of(op.outputs[0])
    rows, depth = math.prod(a.shape[:-1]), a.shape[-1]
    skips_zeros = not is_transposed(op, 0) and may_skip_zeros(builder, *op.inputs, *op.outputs)
    packing = _packing(builder, packing_config(target, depth, columns), columns, skips_zeros)
    stored = None if skips_zeros else _narrow_dtype(builder, weights, rows)
    pack = PackNarrow(packing, stored, flips_b) if stored else PackMatrices(packing, flips_b)
    shape = (1, packing.item_size(depth, columns))
    plain = partial(builder.weight, pack, [weights], shape, stored or a.dtype)
    a = _stacked(builder, a, batch, 1, rows, depth)
    epilogue = result.epilogue(1, rows, columns, takes_bias=True)
    job_of = partial(GemmJob, gemm_config(target), a, epilogue=epilogue, width=packing.width)

    pairing = None
    # No example's zeros may choose how another is rounded.
    if builder.precision == "float32" and not (skips_zeros and _has_examples(builder, op)):
        pairing = Pairing.of(builder, op, depth, is_transposed=flips_b)
    if pairing is None:
        dense, density = job_of(plain()), BREAK_EVEN
    else:
        terms, b = pairing.weights(builder, packing, columns, plain)
        dense = PairedJob.of(job_of(b), terms)
        density = pairing_share(target, depth, columns) - SKIPPING_OVERHEAD
    if skips_zeros:
        skipping = partial(add_sparse_gemm, builder, job_of(plain()))
        by_density(builder, a, result, skipping, partial(add_gemm, builder, dense), density)
    else:
        add_gemm(builder, dense)


def _has_examples(builder: Builder, op: Operation) -> bool:
    """Whether the rows may come from more than one."""
    x = builder.wholes.get(op, op).inputs[0]
    while x.op.type in ("Reshape", "Relu", "Relu6") and x.rank == 2:
        x = x.op.inputs[0]
    return shape_of(x)[0] > 1


def _add_reduced(builder: Builder, op: Operation, a: View, result: Result) -> bool:
    from tensorlet.backends.cpu.lowering.reduced_gemm import add_reduced, config_for

    depth = a.shape[-1]
    if (config := config_for(builder, op, depth)) is not None:
        x, windows = builder.reshape(a, a.size // depth, 1, 1, depth), [Window.of(1, 1)] * 2
        add_reduced(builder, config, op, x, windows, result)
    return config is not None


def _narrow_dtype(builder: Builder, weights: Output, rows: int) -> DType | None:
    """Few rows spend their time waiting for the weights, so those are best held in 16 bits."""
    target = builder.target
    if not target.has_fma or 4 * (weights.spec.size or 0) < target.cache_bytes:
        return None
    if builder.precision == "bfloat16":
        return dtypes.bfloat16
    narrow = (dtypes.bfloat16, dtypes.float16) if example_of(rows) <= _FEW_ROWS else ()
    return next((x for x in narrow if builder.weight_passes(FitsExactly(x), weights)), None)


def _stacked(builder: Builder, view: View, batch: list[int] | tuple[int, ...], *shape: int) -> View:
    """The matrices, broadcast over the batch, in `shape` and with dense rows."""
    if not has_dense_rows(view):
        view = builder.dense(view)
    return builder.rows(view.broadcast([*batch, *view.shape[-2:]]), *shape)
